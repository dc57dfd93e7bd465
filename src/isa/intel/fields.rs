//! Finds the parts of general registers that a location expression reads.

use std::ops::Range;

use gimli::{DW_OP_and, DW_OP_minus, DW_OP_mul, DW_OP_plus, DW_OP_shr};

use super::registers::general;
use crate::isa::expression::Op::{self, Binary, Constant, Lane};

/// Where 32 lanes do not fit one instruction, each half has registers of its own.
pub const HALF: u64 = 16;

/// One value, or one for each lane. Bytes count from the start of `r0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub start: u64,
    pub size: u64,
    /// The distance from one lane's value to the next.
    pub stride: Option<u64>,
    /// The lane whose value comes first.
    pub first_lane: u64,
    /// The index of the operation that gives its location.
    pub at: usize,
}

impl Field {
    pub fn bytes(&self, lanes: u64) -> Range<u64> {
        self.start..self.start + self.stride.unwrap_or(0) * lanes.saturating_sub(1) + self.size
    }

    /// Makes the expression find the lanes' values at another stride, and says whether it can.
    pub fn restride(&self, ops: &mut [Op], stride: u64, register_size: u64) -> bool {
        let in_one = register_size / stride;
        if !stride.is_power_of_two() || !self.first_lane.is_multiple_of(in_one) || in_one == 0 {
            return false;
        }
        ops[self.at - 10] = Constant(in_one.ilog2().into());
        ops[self.at - 5] = Constant(in_one - 1);
        ops[self.at - 3] = Constant(8 * stride);
        ops[self.at - 1] = Constant(8 * self.size.min(stride));
        true
    }
}

/// `size` is the variable's.
#[expect(non_upper_case_globals, reason = "the names are DWARF's")]
pub fn all(ops: &[Op], size: u64, register_size: u64) -> Vec<Field> {
    let field = |at: usize| {
        let (number, offset, bits, stride, first_lane) = match (&ops[..=at], ops.get(at + 1)) {
            (&[.., Op::Register(number)], Some(&Op::Piece { bits, offset })) => {
                (number, offset, bits, None, 0)
            }
            (&[.., Op::Register(number)], _) => (number, 0, size.saturating_mul(8), None, 0),
            (&[.., Constant(number), Constant(offset), Constant(bits), Op::RegisterPart], _) => {
                (number, offset, bits, None, 0)
            }
            (
                &[
                    ref lane @ ..,
                    Constant(_),
                    Binary(DW_OP_shr),
                    Constant(number),
                    Binary(DW_OP_plus),
                    Lane,
                    Constant(_),
                    Binary(DW_OP_and),
                    Constant(stride),
                    Binary(DW_OP_mul),
                    Constant(bits),
                    Op::RegisterPart,
                ],
                _,
            ) => {
                let is_upper = lane.ends_with(&[Constant(HALF), Binary(DW_OP_minus)]);
                (number, 0, bits, Some(stride), if is_upper { HALF } else { 0 })
            }
            _ => return None,
        };
        let bytes = |bits: u64| (bits / 8).min(register_size);
        let start = u64::from(general(number)?) * register_size + bytes(offset);
        Some(Field { start, size: bytes(bits), stride: stride.map(bytes), first_lane, at })
    };
    (0..ops.len()).filter_map(field).collect()
}
