//! Makes LLVM's formulas for optimized-away values give what the program would have computed.
//!
//! They copy the program's operations but not their widths, so DWARF would do them all in 64 bits.

use gimli::{DW_OP_div, DW_OP_eq, DW_OP_ge, DW_OP_gt, DW_OP_le, DW_OP_lt, DW_OP_minus, DW_OP_mod};
use gimli::{DW_OP_mul, DW_OP_ne, DW_OP_or, DW_OP_shl, DW_OP_shr, DW_OP_shra, DwOp};

use crate::isa::expression::Op;

const EQUALITIES: [DwOp; 2] = [DW_OP_eq, DW_OP_ne];
const ORDERINGS: [DwOp; 4] = [DW_OP_lt, DW_OP_le, DW_OP_gt, DW_OP_ge];

/// `bits` is the size of the result. `None` if the formula needs more than a register holds.
pub fn with_widths(ops: &[Op], bits: u8) -> Option<Vec<Op>> {
    let mut exact = Vec::new();
    for (index, op) in ops.iter().enumerate() {
        let bits = width(&ops[index + 1..], bits);
        match *op {
            Op::RegisterValue(..) if bits > 32 => return None,
            // What is compared comes from registers, whatever the size of the result.
            Op::Binary(op) if EQUALITIES.contains(&op) => exact.extend(in_width(op, 32)),
            Op::Binary(op) => exact.extend(in_width(op, bits)),
            _ => exact.push(op.clone()),
        }
    }
    Some(exact)
}

/// Whether the low bits of an operator's result depend on the high bits of its operands.
pub fn needs_width(op: DwOp) -> bool {
    in_width(op, 32).len() > 1
}

/// Applies an operator to two numbers of this many bits.
pub fn in_width(op: DwOp, bits: u8) -> Vec<Op> {
    let prepare: &[Op] = match op {
        _ if op == DW_OP_shr || EQUALITIES.contains(&op) => &[extend(bits, false)],
        _ if [DW_OP_shra, DW_OP_div, DW_OP_mod].contains(&op) => &[extend(bits, true)],
        _ if ORDERINGS.contains(&op) => &refuse_top_bit(),
        _ => return vec![Op::Binary(op)],
    };
    let mut ops = on_both(prepare);
    if op == DW_OP_mod {
        // LLVM means the signed remainder.
        ops.extend([Op::Pick(1), Op::Pick(1)]);
        ops.extend([DW_OP_div, DW_OP_mul, DW_OP_minus].map(Op::Binary));
    } else {
        ops.push(Op::Binary(op));
    }
    ops
}

/// Pushes the 64 bits whose halves these push.
pub fn joined(low: Vec<Op>, high: Vec<Op>) -> Vec<Op> {
    [low, high, vec![Op::Constant(32), Op::Binary(DW_OP_shl), Op::Binary(DW_OP_or)]].concat()
}

/// The width of the number on top of the stack, judged by what `rest` does with it.
fn width(rest: &[Op], result: u8) -> u8 {
    let mut above = 0usize;
    for op in rest {
        match op {
            Op::Convert { bits, .. } if above == 0 => return *bits,
            Op::Binary(op) if above <= 1 && (EQUALITIES.contains(op) || ORDERINGS.contains(op)) => {
                return 32;
            }
            Op::Binary(_) => above = above.saturating_sub(1),
            Op::Constant(_) | Op::RegisterValue(..) | Op::Pick(_) => above += 1,
            _ => {}
        }
    }
    result
}

fn extend(bits: u8, signed: bool) -> Op {
    Op::Convert { bits, signed }
}

fn on_both(ops: &[Op]) -> Vec<Op> {
    [ops, &[Op::Swap], ops, &[Op::Swap]].concat()
}

/// Signed and unsigned comparisons look the same. Where that matters, this divides by zero.
fn refuse_top_bit() -> [Op; 4] {
    [Op::Pick(0), Op::Constant(1 << 31), Op::Binary(DW_OP_lt), Op::Binary(DW_OP_div)]
}
