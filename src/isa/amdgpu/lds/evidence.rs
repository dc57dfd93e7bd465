//! What a function's code tells about its use of shared memory.
//!
//! One pass in address order follows constants to where they become shared addresses. It may find
//! offsets that are not there, so it serves to rule layouts out and never to build one.

use std::collections::BTreeSet;

use crate::isa::amdgpu::decode::{
    ControlFlow, Instruction, Op, Operand, Program, Scalar, Segment, Transfer, Vector, scalar,
};
use crate::isa::amdgpu::listing::{self, Item};
use crate::isa::{FastMap, Register, Registers};

/// The field of `s_getreg_b32` that holds the top of the shared aperture's address.
const SHARED_BASE_FIELD: i32 = 0x7c0f;
const MAX_OFFSET: u32 = 1 << 18;

#[derive(Debug, Default)]
pub struct Evidence {
    /// The constant parts of the shared addresses that the function forms.
    pub offsets: BTreeSet<u64>,
    /// The constant parts of the addresses whose other part is from memory: an index, or an entry
    /// in a table that has a variable's address for each kernel.
    pub after_loads: BTreeSet<u64>,
    /// The addresses that the function calls or takes.
    pub references: Vec<u64>,
    pub calls: usize,
}

impl Evidence {
    pub fn touches_shared_memory(&self) -> bool {
        self.looks_up() || !self.offsets.is_empty()
    }

    pub fn looks_up(&self) -> bool {
        !self.after_loads.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Constant(u32),
    /// Something unknown, plus this.
    Sum(u32),
    Loaded,
    /// The high half of the shared aperture's address.
    Aperture,
}

struct Tracker {
    /// What each register holds, by [`Registers::index`].
    values: [Option<Value>; Registers::COUNT],
    /// The values of scalars that are spilled to a lane of a register.
    spilled: FastMap<(Register, u8), Value>,
    /// The lanes to which the aperture was spilled last. Their register may be saved, and come back as
    /// another.
    aperture_lanes: u64,
    evidence: Evidence,
}

pub fn gather(items: &[Item]) -> Evidence {
    let mut tracker = Tracker {
        values: [None; _],
        spilled: FastMap::default(),
        aperture_lanes: 0,
        evidence: Evidence::default(),
    };
    for (index, item) in items.iter().enumerate() {
        let Some(instruction) = &item.instruction else { continue };
        let evidence = &mut tracker.evidence;
        evidence.references.extend(listing::relative_address(&items[index..]).map(|(_, to)| to));
        if let ControlFlow::Call(callee) = instruction.control_flow(item.address) {
            evidence.references.extend(callee);
            evidence.calls += 1;
        }
        tracker.step(instruction);
    }
    tracker.evidence
}

impl Tracker {
    fn step(&mut self, instruction: &Instruction) {
        if let Op::Memory(Segment::Shared, transfer) = instruction.op {
            self.access(instruction, transfer);
        }
        if let Op::Memory(Segment::Flat, _) = instruction.op
            && self.value(instruction.address(), 1) == Some(Value::Aperture)
        {
            self.note(self.value(instruction.address(), 0).unwrap_or(Value::Sum(0)), 0);
        }
        let lane = match (instruction.op, instruction.src[1]) {
            (Op::WriteLane, Operand::Constant(lane)) => Some(lane as u8),
            _ => None,
        };
        // Both halves of a dual instruction read before either writes.
        let (operations, mut results) = (instruction.operations(), [[None; 2]; 2]);
        for (one, results) in operations.iter().zip(&mut results) {
            *results = [self.result(one, 0), self.result(one, 1)];
        }
        for operand in instruction.written() {
            operand.registers().for_each(|register| self.set(register, lane, None));
        }
        for (one, results) in operations.iter().zip(results) {
            one.dst.registers().zip(results).for_each(|(it, value)| self.set(it, lane, value));
        }
        for (&Instruction { op, dst, .. }, results) in operations.iter().zip(results) {
            match (op, results) {
                (
                    Op::Scalar(Scalar::Move | Scalar::Select)
                    | Op::Vector(Vector::Move | Vector::Select | Vector::Add | Vector::Or),
                    [Some(Value::Aperture), _],
                ) if dst.count() == 1 => self.pair(dst),
                (Op::Vector(Vector::ShiftAdd), [Some(low), Some(Value::Aperture)]) => {
                    self.note(low, 0);
                }
                _ => {}
            }
        }
    }

    fn get(&self, register: Register) -> Option<Value> {
        self.values[Registers::index(register)?]
    }

    fn set(&mut self, register: Register, lane: Option<u8>, value: Option<Value>) {
        if let Some(bit) = lane.map(|lane| 1 << (lane & 63)) {
            let is_aperture = value == Some(Value::Aperture);
            self.aperture_lanes = self.aperture_lanes & !bit | if is_aperture { bit } else { 0 };
        }
        match (lane, value, Registers::index(register)) {
            (Some(lane), Some(value), _) => _ = self.spilled.insert((register, lane), value),
            (Some(lane), None, _) => _ = self.spilled.remove(&(register, lane)),
            (None, _, Some(index)) => self.values[index] = value,
            (None, _, None) => {}
        }
    }

    /// A generic address is made by putting the aperture in the register above the offset.
    fn pair(&mut self, high: Operand) {
        let low = match high {
            Operand::Scalar { first, .. } => Register::Scalar(first.wrapping_sub(1)),
            Operand::Vector { first, .. } => Register::Vector(first.wrapping_sub(1)),
            _ => return,
        };
        if let Some(value) = self.get(low) {
            self.note(value, 0);
        }
    }

    fn access(&mut self, instruction: &Instruction, transfer: Transfer) {
        let base = self.value(instruction.address(), 0).unwrap_or(Value::Sum(0));
        let offset = instruction.immediate as u32;
        let (Transfer::LoadPair(stride)
        | Transfer::StorePair(stride)
        | Transfer::ExchangePair(stride)) = transfer
        else {
            return self.note(base, offset);
        };
        let words = instruction.data().count().max(instruction.dst.count() / 2);
        for index in [offset & 0xff, offset >> 8 & 0xff] {
            self.note(base, index * 4 * u32::from(words) * u32::from(stride));
        }
    }

    fn note(&mut self, base: Value, offset: u32) {
        match base {
            Value::Loaded => _ = self.evidence.after_loads.insert(offset.into()),
            // The constant may as well be part of an index.
            Value::Constant(base) | Value::Sum(base) => {
                let sums = [base.wrapping_add(offset), if offset == 0 { base } else { offset }];
                self.evidence
                    .offsets
                    .extend(sums.into_iter().filter(|sum| *sum < MAX_OFFSET).map(u64::from));
            }
            Value::Aperture => {}
        }
    }

    #[inline(always)]
    fn result(&self, instruction: &Instruction, word: u8) -> Option<Value> {
        let source = |index: usize| self.value(instruction.src[index], word);
        match instruction.op {
            Op::Scalar(Scalar::Move)
            | Op::Vector(Vector::Move)
            | Op::WriteLane
            | Op::ReadFirstLane => source(0),
            Op::Memory(Segment::Scalar | Segment::Global, Transfer::Load(_)) => Some(Value::Loaded),
            // `v_lshl_add_u64`, which adds to a pointer in either of its terms.
            Op::Vector(Vector::ShiftAdd) if instruction.dst.count() == 2 => match word {
                0 if instruction.src[1] == Operand::Constant(0) => sum([source(0), source(2)]),
                0 => sum([source(2)]),
                _ => [0, 2].map(source).into_iter().flatten().find(|it| *it == Value::Aperture),
            },
            _ if word > 0 => None,
            Op::ReadLane => match instruction.src[1] {
                Operand::Constant(lane) => {
                    let known = self.spilled.get(&(instruction.src[0].register(0)?, lane as u8));
                    let is_aperture = self.aperture_lanes >> (lane & 63) & 1 != 0;
                    known.copied().or(is_aperture.then_some(Value::Aperture))
                }
                _ => None,
            },
            // The other choice is the null pointer.
            Op::Scalar(Scalar::Select) => source(0),
            Op::Vector(Vector::Select) => source(1),
            Op::Program(Program::GetRegister) => {
                (instruction.immediate & 0xffff == SHARED_BASE_FIELD).then_some(Value::Aperture)
            }
            Op::Scalar(Scalar::ShiftLeft) => source(0).filter(|value| *value == Value::Aperture),
            Op::Scalar(Scalar::ShiftRight) => {
                self.value(instruction.src[0], 1).filter(|value| *value == Value::Aperture)
            }
            // The high half of a 64-bit sum.
            Op::Vector(Vector::Add | Vector::Or)
                if [0, 1].map(source).contains(&Some(Value::Aperture)) =>
            {
                Some(Value::Aperture)
            }
            Op::Scalar(Scalar::Add) | Op::Vector(Vector::Add | Vector::Or) => {
                sum([source(0), source(1)])
            }
            Op::Vector(Vector::Add3 | Vector::Or3) => sum([source(0), source(1), source(2)]),
            Op::Scalar(Scalar::ShiftAdd(_)) => sum([source(1)]),
            Op::Vector(Vector::Sub) => sum([source(0)]),
            Op::Vector(
                Vector::ShiftAdd
                | Vector::ShiftOr
                | Vector::AndOr
                | Vector::Mad24
                | Vector::MadWide,
            ) => sum([source(2)]),
            _ => None,
        }
    }

    fn value(&self, operand: Operand, word: u8) -> Option<Value> {
        match operand {
            Operand::Constant(bits) => Some(Value::Constant((bits >> (32 * word)) as u32)),
            Operand::Computed(scalar::SHARED_BASE) => (word == 1).then_some(Value::Aperture),
            _ => self.get(operand.register(word)?),
        }
    }
}

fn sum<const N: usize>(terms: [Option<Value>; N]) -> Option<Value> {
    terms.into_iter().flatten().try_fold(Value::Sum(0), |total, term| match (total, term) {
        (_, Value::Aperture) => None,
        (Value::Sum(total), Value::Constant(term) | Value::Sum(term)) => {
            Some(Value::Sum(total.wrapping_add(term)))
        }
        _ => Some(Value::Loaded),
    })
}
