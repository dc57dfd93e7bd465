//! AMD's extensions to DWARF expressions, under which the stack holds locations.
//!
//! The evaluator can run them as they are. But those that AMD's compiler emits are first brought
//! into the plain form that upstream clang's end up in: gdb can then evaluate a stack slot by
//! itself, and the same checks against the code apply.

mod simplify;
mod term;
mod writer;

use gimli::{EndianSlice, LittleEndian, Reader as _};

use super::convention::Convention;
use super::numbering;
use crate::isa::expression::{Location, Op, Variable};
use crate::isa::{Error, Result, WaveState, memory};

/// The prefix of AMD's operations from ROCm 6, which a number follows. Before, an operation was
/// `OLD_BASE` plus one less than that number.
const USER: u8 = 0xe9;
const OLD_BASE: u8 = 0xe0;

/// See [`crate::isa::Code::vendor_operator`].
pub fn operator(opcode: u8, operands: &mut &[u8]) -> Result<Vec<Op>> {
    let mut rest = EndianSlice::new(operands, LittleEndian);
    let number = match opcode {
        USER => rest.read_uleb128()?,
        0xe1..USER => u64::from(opcode - OLD_BASE) + 1,
        0xea..=0xec => u64::from(opcode - OLD_BASE),
        _ => return Err(Error::Unsupported(format!("unknown DWARF operator {opcode:#x}"))),
    };
    let ops = match number {
        1 => Vec::new(),
        2 => vec![Op::InNumberedSpace],
        3 => vec![Op::Lane],
        4 => vec![Op::Offset],
        5 => vec![Op::Constant(rest.read_uleb128()?), Op::Offset],
        6 => vec![Op::BitOffset],
        7 => vec![Op::EntryRegister(rest.read_uleb128()?)],
        8 => vec![Op::Undefined],
        9 => {
            let address = Op::RegisterValue(rest.read_uleb128()?, rest.read_sleb128()?);
            vec![address, Op::Swap, Op::InNumberedSpace]
        }
        10 => vec![Op::PieceEnd],
        11 => vec![Op::Extend { bits: rest.read_uleb128()?, count: rest.read_uleb128()? }],
        12 => vec![Op::Select { bits: rest.read_uleb128()?, count: rest.read_uleb128()? }],
        _ => return Err(Error::Unsupported(format!("unknown DW_OP_LLVM_user operation {number}"))),
    };
    *operands = rest.slice();
    Ok(ops)
}

/// See [`crate::isa::Code::in_space`].
pub fn in_space(number: u64, address: u64, wave: &mut dyn WaveState) -> Result<Location> {
    let offset = u64::from(address as u32);
    match (number, numbering::narrow_space(number)) {
        (_, Some(space)) => memory::generic(wave, space, offset).map(Location::Memory),
        (numbering::GLOBAL | numbering::GENERIC, _) => Ok(Location::Memory(address)),
        (numbering::WAVE_PRIVATE, _) => Ok(Location::Interleaved(offset)),
        _ => Err(Error::Unsupported(format!("DWARF address space {number} is not known"))),
    }
}

/// Whether an expression needs the extensions. AMD's compiler emits the other kind too, for
/// front ends that do not ask for them, and then with upstream's faults.
pub fn is_used_by(ops: &[Op]) -> bool {
    let is_new = |op: &Op| {
        matches!(
            op,
            Op::InNumberedSpace
                | Op::Lane
                | Op::Offset
                | Op::BitOffset
                | Op::EntryRegister(_)
                | Op::Undefined
                | Op::PieceEnd
                | Op::Extend { .. }
                | Op::Select { .. }
        )
    };
    // Standard DWARF lets only a piece follow these.
    let computes_with_location = |pair: &[Op]| {
        matches!(pair[0], Op::Register(_) | Op::StackValue) && !matches!(pair[1], Op::Piece { .. })
    };
    // In ROCm 10, an address in a kernel's frame needs nothing new.
    let is_in_first_frame = matches!(
        ops,
        [Op::Constant(0), Op::Constant(_), Op::Binary(_), Op::StackValue]
            | [Op::Constant(0), Op::Constant(_), _, Op::Constant(_), Op::Binary(_), Op::StackValue]
    );
    is_in_first_frame || ops.iter().any(is_new) || ops.windows(2).any(computes_with_location)
}

/// An empty result means nowhere.
pub fn interpret(ops: Vec<Op>, variable: &Variable, convention: Convention) -> Vec<Op> {
    // LLVM ends so a formula that it could not finish.
    if ops.last() == Some(&Op::Undefined) && !ops.iter().any(Op::jumps) {
        return Vec::new();
    }
    simplify::simplify(&ops, variable, convention).unwrap_or_else(|| {
        let mut ops = literal(ops);
        ops.push(Op::PieceEnd);
        ops
    })
}

/// What the extensions' definition makes of an expression: a register is that of all lanes.
pub fn literal(ops: Vec<Op>) -> Vec<Op> {
    let whole = |op| match op {
        Op::Register(number) => Op::Lanes(number),
        op => op,
    };
    ops.into_iter().map(whole).collect()
}
