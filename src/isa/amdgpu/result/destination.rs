//! Finds the private address that a call was given in `v0`, once the callee has overwritten that.
//!
//! It is a place in the caller's frame or the caller's own such address, so the instructions that
//! lead up to the call tell it. They are read backwards, along every path.

use super::super::convention::FRAME_POINTER;
use super::super::decode::{
    Instruction, Logic, Op, Operand, Scalar, Segment, Transfer, Vector, Width, scalar,
};
use super::super::listing::Item;
use crate::isa::{FastMap, FastSet, Flow, Register};

const ARGUMENT: Register = Register::Vector(0);
/// The most instructions that are looked at.
const MAX_STEPS: usize = 1 << 20;
const MAX_DEPTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    At(u32),
    /// The address that the function was given for its own result.
    Inherited,
    /// The upper half of any address in shared memory.
    Shared,
}

/// The private address that was passed to the call that returns to `address`. A kernel has no
/// `frame_pointer`.
pub fn destination(
    items: &[Item],
    address: u64,
    frame_pointer: Option<u32>,
) -> Option<Destination> {
    let index_of = |address| items.binary_search_by_key(&address, |item| item.address).ok();
    let mut branches = FastMap::<usize, Vec<usize>>::default();
    for (index, item) in items.iter().enumerate() {
        if let Some(target) = item.flow.target().and_then(index_of) {
            branches.entry(target).or_default().push(index);
        }
    }
    let call = index_of(address)?.checked_sub(1).filter(|call| items[*call].flow == Flow::Call)?;
    let mut search = Search { items, branches, frame_pointer, steps: 0, depth: 0 };
    let mut argument =
        |number| search.value(Source::In(Cell::Register(Register::Vector(number)), None), call);
    // A class that cannot be copied gets a generic address, with its upper half in `v1`.
    argument(0).filter(|_| argument(1) != Some(Destination::Shared))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Register(Register),
    /// A spill slot, by its offset from this scalar register or from nothing.
    Slot(Option<Register>, i32),
}

/// Where a value comes from.
#[derive(Clone, Copy)]
enum Source {
    /// A cell, or the lane of it that holds a spilled scalar.
    In(Cell, Option<u64>),
    Known(Destination),
}

struct Search<'i> {
    items: &'i [Item],
    /// The instructions that branch to each instruction, by its index.
    branches: FastMap<usize, Vec<usize>>,
    frame_pointer: Option<u32>,
    steps: usize,
    depth: usize,
}

impl Search<'_> {
    /// What a source holds before an instruction, if that is the same on all paths.
    fn value(&mut self, source: Source, before: usize) -> Option<Destination> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let value = self.follow_copies(source, before);
        self.depth -= 1;
        value
    }

    fn follow_copies(&mut self, source: Source, before: usize) -> Option<Destination> {
        let (mut pending, mut seen, mut found) = (vec![(source, before)], FastSet::default(), None);
        let mut agree = |value| (*found.get_or_insert(value) == value).then_some(());
        while let Some((source, index)) = pending.pop() {
            self.steps = Some(self.steps + 1).filter(|steps| *steps < MAX_STEPS)?;
            let (cell, lane) = match (source, self.frame_pointer) {
                (Source::Known(value), _) => {
                    agree(value)?;
                    continue;
                }
                (Source::In(Cell::Register(Register::Scalar(FRAME_POINTER)), _), Some(value)) => {
                    agree(Destination::At(value))?;
                    continue;
                }
                (Source::In(cell, lane), _) => (cell, lane),
            };
            let is_argument = cell == Cell::Register(ARGUMENT) && lane.is_none();
            if index == 0 {
                agree(self.frame_pointer.filter(|_| is_argument).map(|_| Destination::Inherited)?)?;
            }
            let previous = index.checked_sub(1).filter(|at| self.items[*at].flow.goes_on());
            let branches = self.branches.get(&index).cloned().unwrap_or_default();
            for earlier in previous.into_iter().chain(branches) {
                let item = &self.items[earlier];
                if item.flow == Flow::Call && is_argument {
                    return None;
                } else if seen.insert((cell, lane, earlier)) {
                    let source = self.source(item.instruction.as_ref()?, cell, lane, earlier)?;
                    pending.push((source, earlier));
                }
            }
        }
        found
    }

    /// Where the value was before an instruction, that is in this cell after it.
    fn source(
        &mut self,
        instruction: &Instruction,
        cell: Cell,
        lane: Option<u64>,
        index: usize,
    ) -> Option<Source> {
        let unchanged = Some(Source::In(cell, lane));
        match (cell, instruction.op) {
            (Cell::Slot(..), Op::Memory(_, Transfer::Store(Width::Words(count)))) => {
                let word = (0..count).find(|word| slot(instruction, *word) == Some(cell));
                word.map_or(unchanged, |word| operand(instruction.data(), word, lane))
            }
            (Cell::Register(register), op) if instruction.writes_to(register) => {
                if op != Op::WriteLane {
                    let operations = instruction.operations();
                    let writer = operations.iter().find(|one| one.dst.contains(register))?;
                    return self.result(writer, register, lane, index);
                }
                let Operand::Constant(written) = instruction.src[1] else { return None };
                if written == lane? { operand(instruction.src[0], 0, None) } else { unchanged }
            }
            _ => unchanged,
        }
    }

    fn result(
        &mut self,
        instruction: &Instruction,
        register: Register,
        lane: Option<u64>,
        index: usize,
    ) -> Option<Source> {
        let word = instruction.dst.registers().position(|one| one == register)? as u8;
        let [first, second, ..] = instruction.src;
        let mut number = |source| match self.value(operand(source, 0, None)?, index)? {
            Destination::At(number) => Some(number),
            _ => None,
        };
        let value = match instruction.op {
            Op::Memory(_, Transfer::Load(Width::Words(_))) => {
                return Some(Source::In(slot(instruction, word)?, lane));
            }
            _ if instruction.modifiers != Default::default() => return None,
            Op::Scalar(Scalar::Move) | Op::Vector(Vector::Move) => {
                return operand(first, word, lane);
            }
            _ if word > 0 || lane.is_some() => return None,
            Op::ReadLane => {
                let Operand::Constant(lane) = second else { return None };
                return operand(first, 0, Some(lane));
            }
            // A cast between private and generic addresses keeps the null pointer apart.
            Op::Vector(Vector::Select) if matches!(number(first), Some(0 | u32::MAX)) => {
                return operand(second, 0, None);
            }
            Op::Scalar(Scalar::Select) if matches!(number(second), Some(0 | u32::MAX)) => {
                return operand(first, 0, None);
            }
            Op::Scalar(Scalar::Add) | Op::Vector(Vector::Add) => {
                number(first)?.wrapping_add(number(second)?)
            }
            Op::Scalar(Scalar::Logic(Logic::Or)) | Op::Vector(Vector::Or) => {
                number(first)? | number(second)?
            }
            Op::Scalar(Scalar::ShiftRight) => number(first)?.checked_shr(number(second)?)?,
            Op::Vector(Vector::ShiftRight) => number(second)?.checked_shr(number(first)?)?,
            _ => return None,
        };
        Some(Source::Known(Destination::At(value)))
    }
}

/// One word of an operand.
fn operand(operand: Operand, word: u8, lane: Option<u64>) -> Option<Source> {
    Some(match operand {
        Operand::Constant(bits) => {
            Source::Known(Destination::At(bits.checked_shr(32 * u32::from(word))? as u32))
        }
        Operand::Computed(scalar::SHARED_BASE) => Source::Known(Destination::Shared),
        _ => Source::In(Cell::Register(operand.register(word)?), lane),
    })
}

/// The slot of one word of a spill or a reload.
fn slot(instruction: &Instruction, word: u8) -> Option<Cell> {
    let base = match instruction.op {
        _ if instruction.address().is_some() => return None,
        Op::Memory(Segment::Scratch, _) => instruction.base(),
        Op::Memory(Segment::Buffer, _) => instruction.scalar_offset(),
        _ => return None,
    };
    // Any other register may have changed between the spill and the reload.
    let base = base.register(0);
    let is_fixed = base.is_none_or(|base| base == Register::Scalar(FRAME_POINTER));
    is_fixed.then(|| Cell::Slot(base, instruction.immediate + 4 * i32::from(word)))
}
