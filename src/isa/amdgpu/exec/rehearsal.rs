//! Executes an instruction of the scalar or the vector unit on a copy of its operands.

use super::rows::Row;
use super::wave::Wave;
use super::{LANES, scalar, vector};
use crate::isa::amdgpu::decode::{self, Instruction, Op, Operand};

/// A register of any file: scalars have their operand numbers, and the other two files follow.
pub type Slot = usize;

pub const SCC: Slot = decode::scalar::SCC as Slot;
pub const VECTORS: Slot = 256;
const ACCUMULATORS: Slot = 512;
pub const SLOTS: usize = 768;

#[inline]
pub fn slots(operand: Operand) -> std::ops::Range<Slot> {
    let (first, count) = match operand {
        Operand::Scalar { first, count } => (Slot::from(first), count),
        Operand::Vector { first, count } => (VECTORS + Slot::from(first), count),
        Operand::Accumulator { first, count } => (ACCUMULATORS + Slot::from(first), count),
        Operand::Computed(decode::scalar::SCC) => (SCC, 1),
        _ => (0, 0),
    };
    first..first + Slot::from(count)
}

/// A scalar has the same value in every lane.
pub fn get(wave: &Wave, slot: Slot) -> Row {
    match slot {
        SCC => [wave.scc.into(); LANES],
        ..VECTORS => [wave.scalar(slot as u16); LANES],
        VECTORS..ACCUMULATORS => *wave.vectors.row(slot - VECTORS),
        _ => *wave.accumulators.row(slot - ACCUMULATORS),
    }
}

#[derive(Default)]
pub struct Rehearsal(Option<Box<Wave>>);

impl Rehearsal {
    /// Returns the copy afterwards, in which only the instruction's own registers mean anything.
    /// `changes` replace some of the operands.
    pub(super) fn run(
        &mut self,
        it: &Instruction,
        wave: &Wave,
        changes: impl IntoIterator<Item = (Slot, Row)>,
    ) -> Option<&Wave> {
        let copy = self.0.get_or_insert_with(|| Box::new(Wave::new(wave.target, 0, 0)));
        (copy.scalars, copy.scc, copy.mode) = (wave.scalars, wave.scc, wave.mode);
        let operations = it.operations();
        let operands = operations.iter().flat_map(|one| one.src.into_iter().chain([one.dst]));
        let rows = operands.flat_map(slots).filter(|slot| *slot >= VECTORS);
        for (slot, row) in rows.map(|slot| (slot, get(wave, slot))).chain(changes) {
            match slot {
                SCC => copy.scc = row[0] & 1 != 0,
                ..VECTORS => copy.set_scalar(slot as u16, row[0]),
                VECTORS..ACCUMULATORS => *copy.vectors.row_mut(slot - VECTORS) = row,
                _ => *copy.accumulators.row_mut(slot - ACCUMULATORS) = row,
            }
        }
        match it.op {
            Op::Scalar(op) => scalar::execute(it, op, copy),
            _ => vector::execute(it, copy).ok()?,
        }
        Some(copy)
    }
}
