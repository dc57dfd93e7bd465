//! What the location expressions of Intel's compiler mean.
//!
//! A variable is part of a register that the lane picks, or in memory at an address made of such
//! parts. Compilers up to 2022 have other operators for this, and tag addresses with their space.

use super::SHARED_MARK;
use super::registers::DWARF_SCRATCH;
use crate::isa::expression::{Kind, Op, Subject, Variable};
use crate::isa::{Error, Result, Space};

const REGS: u8 = 0xeb;
const PUSH_BIT_PIECE_STACK: u8 = 0xec;
const PUSH_SIMD_LANE: u8 = 0xed;
const REGVAL_BITS: u8 = 0xfe;

/// The `DW_AT_address_class` of what is in shared local memory, and of a pointer to it.
pub const CLASS_SHARED: u64 = 1;
const OLD_SHARED_TAG: u64 = 0x0a;

pub fn operator(opcode: u8, operands: &mut &[u8]) -> Result<Vec<Op>> {
    Ok(match opcode {
        // A register stays a number until a part of it is asked for.
        REGS => Vec::new(),
        PUSH_BIT_PIECE_STACK => vec![Op::RegisterPart, Op::Contents],
        PUSH_SIMD_LANE => vec![Op::Lane],
        REGVAL_BITS => {
            let bits = operands.split_off_first().ok_or_else(|| malformed("ends too soon"))?;
            vec![Op::Constant((*bits).into()), Op::RegisterPart, Op::Contents]
        }
        _ => return Err(Error::Unsupported(format!("unknown DWARF operator {opcode:#x}"))),
    })
}

fn malformed(fault: &str) -> Error {
    Error::Malformed(format!("the compiler wrote a location that {fault}"))
}

/// Rewrites an expression in place. Operations keep their indices, which branches go by.
pub fn normalize(ops: &mut [Op]) {
    for at in 0..ops.len() {
        match ops[at..] {
            [Op::Register(number), Op::Constant(_), Op::Constant(_), Op::RegisterPart, ..] => {
                ops[at] = Op::Constant(number);
            }
            [Op::StackValue, Op::StackValue, ..] => ops[at + 1] = Op::Nothing,
            _ => {}
        }
    }
}

pub fn interpret(mut ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>> {
    normalize(&mut ops);
    let Subject::Variable(variable) = subject else { return Ok(ops) };
    let shared = |at: u64| Ok(vec![Op::Constant(at % SHARED_MARK), Op::InSpace(Space::Shared)]);
    let is_old_shared = |op: &Op| matches!(op, Op::Constant(at) if at >> 56 == OLD_SHARED_TAG);
    let is_in_class = variable.address_class == Some(CLASS_SHARED);
    match ops[..] {
        [] if variable.body.is_none() => return Ok(vec![Op::AtSymbol]),
        [Op::Address(at) | Op::Constant(at)] if is_in_class => return shared(at),
        _ if is_in_class && (ops.iter().any(is_old_shared) || !variable.is_narrow) => {
            return Err(malformed("names no lane for a __local pointer"));
        }
        [Op::RegisterValue(base, _), Op::StackValue] if DWARF_SCRATCH.contains(&base) => {
            return Err(malformed("gives the address of a spilled value in place of the value"));
        }
        _ => {}
    }
    if variable.is_narrow && ops.iter().any(|op| matches!(op, Op::Deref(_))) {
        return Err(malformed("takes a spilled __local pointer for 64 bits"));
    }
    if ops.windows(2).any(|pair| matches!(pair, [Op::Piece { .. }, Op::Skip(_)])) {
        return Err(malformed("has a piece inside a branch"));
    }
    drop_misplaced_pieces(&mut ops, variable);
    Ok(ops)
}

/// Pieces that do not fill a structure have had the holes between them left out.
fn drop_misplaced_pieces(ops: &mut Vec<Op>, variable: &Variable) {
    let bits = |op: &Op| if let Op::Piece { bits, .. } = op { Some(*bits) } else { None };
    let total = ops.iter().filter_map(bits).fold(0, u64::saturating_add);
    if variable.kind != Kind::Vector
        && variable.size.is_some_and(|size| total / 8 < size)
        && let Some(first) = ops.iter().position(|op| bits(op).is_some())
    {
        ops.truncate(first + 1);
    }
}

/// Turns the location of a `__local` pointer into the generic pointer's value.
pub fn widen(is_optimized: bool) -> Vec<Op> {
    use gimli::{DW_OP_div, DW_OP_mod, DW_OP_mul, DW_OP_ne};
    // The optimizer may leave the mark out, and then zero is null or the first byte. Dividing by
    // it makes the value unknown.
    let is_set: &[Op] = match is_optimized {
        true => &[Op::Pick(0), Op::Pick(0), Op::Binary(DW_OP_div)],
        false => &[Op::Pick(0), Op::Constant(0), Op::Binary(DW_OP_ne)],
    };
    let offset = [Op::Swap, Op::Constant(SHARED_MARK), Op::Binary(DW_OP_mod)];
    [is_set, &offset, &[Op::InSpace(Space::Shared), Op::Binary(DW_OP_mul)]].concat()
}
