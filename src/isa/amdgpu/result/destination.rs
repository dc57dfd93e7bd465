//! Finds the private address that a call was given in `v0`, once the callee has overwritten that.
//!
//! It is a place in the caller's frame or the caller's own such address, so the instructions that
//! lead up to the call tell it. They are read backwards, along every path.

use super::super::convention::FRAME_POINTER;
use super::super::decode::{
    Instruction, Logic, Op, Operand, Scalar, Segment, Transfer, Vector, Width,
};
use super::super::listing::Item;
use crate::isa::{FastMap, FastSet, Flow, Register};

const ARGUMENT: Register = Register::Vector(0);
/// No more instructions than this are looked at, and no value is followed through more.
const MOST_STEPS: usize = 1 << 20;
const MOST_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    At(u32),
    /// The address that the function was given for its own result.
    Inherited,
}

/// For the call that returns to `address`. A kernel has no `frame_pointer`.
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
    search.value(Cell::Register(ARGUMENT), None, call)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cell {
    Register(Register),
    /// A spill slot, by its offset from this scalar register or from nothing.
    Slot(Option<Register>, i32),
}

struct Search<'i> {
    items: &'i [Item],
    /// By an instruction's index, those that branch to it.
    branches: FastMap<usize, Vec<usize>>,
    frame_pointer: Option<u32>,
    steps: usize,
    depth: usize,
}

impl Search<'_> {
    /// What a cell holds before an instruction. A `lane` of it may hold a spilled scalar.
    fn value(&mut self, cell: Cell, lane: Option<u64>, before: usize) -> Option<Destination> {
        if let (Cell::Register(Register::Scalar(FRAME_POINTER)), Some(value)) =
            (cell, self.frame_pointer)
        {
            return Some(Destination::At(value));
        }
        self.depth = Some(self.depth + 1).filter(|depth| *depth < MOST_DEPTH)?;
        let (mut pending, mut seen, mut found) = (vec![before], FastSet::default(), None);
        let mut agree = |value| (*found.get_or_insert(value) == value).then_some(());
        while let Some(index) = pending.pop() {
            self.steps = Some(self.steps + 1).filter(|steps| *steps < MOST_STEPS)?;
            if index == 0 {
                let is_argument = cell == Cell::Register(ARGUMENT) && lane.is_none();
                agree(self.frame_pointer.filter(|_| is_argument).map(|_| Destination::Inherited)?)?;
            }
            let previous = index.checked_sub(1).filter(|at| self.items[*at].flow.goes_on());
            let branches = self.branches.get(&index).cloned().unwrap_or_default();
            for earlier in previous.into_iter().chain(branches).filter(|at| seen.insert(*at)) {
                let item = &self.items[earlier];
                let instruction = item.instruction.as_ref()?;
                if item.flow == Flow::Call && cell == Cell::Register(ARGUMENT) && lane.is_none() {
                    return None;
                }
                match self.written(instruction, cell, lane, earlier) {
                    Some(value) => agree(value?)?,
                    None => pending.push(earlier),
                }
            }
        }
        self.depth -= 1;
        found
    }

    /// `None` if the instruction leaves the cell alone, and otherwise the value, if that is known.
    fn written(
        &mut self,
        instruction: &Instruction,
        cell: Cell,
        lane: Option<u64>,
        index: usize,
    ) -> Option<Option<Destination>> {
        let Cell::Register(register) = cell else {
            let Op::Memory(_, Transfer::Store(Width::Words(count))) = instruction.op else {
                return None;
            };
            let word = (0..count).find(|word| slot(instruction, *word) == Some(cell))?;
            return Some(self.operand(instruction.data(), word, lane, index));
        };
        if !instruction.writes_to(register) {
            return None;
        }
        if instruction.op == Op::WriteLane {
            let is_other =
                matches!((instruction.src[1], lane), (Operand::Constant(a), Some(b)) if a != b);
            let value = |search: &mut Self| search.operand(instruction.src[0], 0, None, index);
            return (!is_other).then(|| lane.and_then(|_| value(self)));
        }
        let operations = instruction.operations();
        let operation = operations.iter().find(|one| one.dst.contains(register));
        Some(operation.and_then(|one| self.result(one, register, lane, index)))
    }

    fn result(
        &mut self,
        instruction: &Instruction,
        register: Register,
        lane: Option<u64>,
        index: usize,
    ) -> Option<Destination> {
        let word = instruction.dst.registers().position(|one| one == register)? as u8;
        let [first, second, ..] = instruction.src;
        let mut number = |operand| match self.operand(operand, 0, None, index)? {
            Destination::At(number) => Some(number),
            Destination::Inherited => None,
        };
        let value = match instruction.op {
            Op::Memory(_, Transfer::Load(Width::Words(_))) => {
                return self.value(slot(instruction, word)?, lane, index);
            }
            _ if instruction.modifiers != Default::default() => return None,
            Op::Scalar(Scalar::Move) | Op::Vector(Vector::Move) => {
                return self.operand(first, word, lane, index);
            }
            _ if word > 0 || lane.is_some() => return None,
            Op::ReadLane => {
                let Operand::Constant(lane) = second else { return None };
                return self.operand(first, 0, Some(lane), index);
            }
            // A cast between private and generic addresses keeps the null pointer apart.
            Op::Vector(Vector::Select) if matches!(number(first), Some(0 | u32::MAX)) => {
                return self.operand(second, 0, None, index);
            }
            Op::Scalar(Scalar::Select) if matches!(number(second), Some(0 | u32::MAX)) => {
                return self.operand(first, 0, None, index);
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
        Some(Destination::At(value))
    }

    fn operand(
        &mut self,
        operand: Operand,
        word: u8,
        lane: Option<u64>,
        index: usize,
    ) -> Option<Destination> {
        match operand {
            Operand::Constant(bits) => {
                Some(Destination::At(bits.checked_shr(32 * u32::from(word))? as u32))
            }
            _ => self.value(Cell::Register(operand.register(word)?), lane, index),
        }
    }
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
