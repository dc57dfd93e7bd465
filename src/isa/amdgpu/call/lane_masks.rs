//! Notices where a function looks at other lanes. A lane that runs alone would get wrong answers.

use super::super::decode::{Instruction, Op, Operand, Scalar, Vector};
use crate::isa::Registers;

/// The scalar registers that hold a bit for each lane, and have not been used since. After that,
/// unoptimized code may copy one where any value would do.
pub struct LaneMasks(Registers);

impl LaneMasks {
    pub fn new() -> Self {
        Self(Registers::NONE)
    }

    /// Takes in the next instruction, and says whether it involves other lanes. A mask may choose
    /// lanes and be combined with others, but to take it for a number is a vote.
    pub fn involves_others(&mut self, it: &Instruction) -> bool {
        let is_mask = |operand: &Operand| {
            operand.registers().any(|one| self.0.contains(one) || it.exec().contains(one))
        };
        let reads_mask = it.src.iter().any(is_mask);
        let (is_vote, gives_mask) = match it.op {
            Op::Shuffle(_) | Op::Matrix(_) | Op::WaveMatrix(..) => return true,
            _ if it.modifiers.dpp.is_some() => return true,
            Op::Scalar(Scalar::Count(_) | Scalar::FindFirst(_) | Scalar::Compare(_)) => {
                (reads_mask, false)
            }
            Op::Scalar(Scalar::Move | Scalar::Logic(_)) => (false, reads_mask),
            Op::Scalar(_) | Op::Vector(Vector::Select) | Op::Dual(_) | Op::WriteLane => {
                (false, false)
            }
            // A third source may be a carry.
            _ => (it.src[..2].iter().any(is_mask), false),
        };
        let is_comparison = matches!(it.op, Op::Compare(_));
        let used = it.src.into_iter().map(|operand| (operand, false));
        for (operand, is_mask) in used.chain([(it.dst, gives_mask), (it.mask_dst, is_comparison)]) {
            operand.registers().for_each(|one| self.0.set(one, is_mask));
        }
        is_vote
    }
}
