//! Tells from a function's code which registers hold its result.
//!
//! A value that a function writes and does not read again is of use only as a result.

use super::super::convention::RETURN_ADDRESS;
use super::super::decode::{Instruction, Op, Type};
use super::super::listing::Item;
use super::super::masks::Masks;
use super::MAX_REGISTERS;
use super::lowering::Slot;
use crate::isa::{Flow, Register};

/// What a function's code does with vector registers. Each field is a set of them.
#[derive(Default)]
pub struct Evidence {
    /// The registers that are left unread.
    left: u64,
    /// The unread registers that are written after the last branch or call.
    left_at_end: u64,
}

impl Evidence {
    pub fn new(items: &[Item]) -> Self {
        let (masks, mut evidence) = (Masks::new(items), Self::default());
        // For each register, the address of the latest instruction that reads it.
        let mut reads = [None; MAX_REGISTERS];
        // Under a borrowed mask a function only saves and restores registers.
        for item in items.iter().filter(|item| masks.loan(item.address).is_none()) {
            let Some(instruction) = &item.instruction else { return Self::default() };
            for (number, read) in (0..).zip(&mut reads) {
                let (register, bit) = (Register::Vector(number), 1 << number);
                if instruction.reads(register) {
                    *read = Some(item.address);
                }
                // A branch backwards may lead to an earlier read.
                let from = item.flow.target().map_or(item.address, |to| to.min(item.address));
                if instruction.writes_to(register) && !may_be_waste(instruction, register) {
                    evidence.left |= bit;
                    evidence.left_at_end |= bit;
                } else if instruction.writes_to(register) || *read >= Some(from) {
                    evidence.left &= !bit;
                }
            }
            let is_return = instruction.src[0].contains(Register::Scalar(RETURN_ADDRESS));
            match item.flow {
                Flow::Next => {}
                Flow::Leave if is_return => {}
                Flow::Jump(_) | Flow::Branch(_) => evidence.left_at_end = 0,
                Flow::Call | Flow::Leave => evidence = Self::default(),
            }
        }
        evidence.left_at_end &= evidence.left;
        evidence
    }

    /// Keeps the layouts that the code bears out.
    pub fn sift(&self, layouts: &mut Vec<Vec<Slot>>, is_optimized: bool) {
        if is_optimized {
            // Had a member been removed, those after it would have moved down.
            let highest = self.left.checked_ilog2().map(|number| number as usize);
            layouts.retain(|slots| {
                let last_data = slots.iter().rposition(|slot| matches!(slot, Slot::Data(_)));
                highest.is_some() && [last_data, slots.len().checked_sub(1)].contains(&highest)
            });
        } else {
            // Such code ends by loading every register, those for padding too.
            let loaded = self.left_at_end.trailing_ones() as usize;
            let most = layouts.iter().map(Vec::len).filter(|count| *count <= loaded).max();
            layouts.retain(|slots| Some(slots.len()) == most);
        }
    }
}

/// Whether a register gets a spilled scalar, or the upper half of an integer of which only the lower
/// may be wanted.
fn may_be_waste(instruction: &Instruction, register: Register) -> bool {
    let is_wide = !matches!(instruction.op, Op::Memory(..))
        && matches!(instruction.dst_type, Type::U64 | Type::I64);
    instruction.op == Op::WriteLane || (is_wide && instruction.dst.register(1) == Some(register))
}
