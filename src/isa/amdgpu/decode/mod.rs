//! Decodes and disassembles AMD GPU machine code.

mod effects;
mod instruction;
mod op;

pub use effects::ControlFlow;
pub use instruction::{
    Broadcast, Dpp, DppControl, Encoding, Instruction, MemoryFlags, Modifiers, Operand,
    ResultModifiers, SourceModifiers, Unused, scalar,
};
pub use op::{
    Atomic, Condition, Element, Logic, Matrix, Op, Predicate, Program, Scalar, Segment, Select,
    Shuffle, Transfer, Type, Vector, Width,
};

use super::target::Target;
use crate::isa::{Error, Result};

/// No instruction has more bytes than this.
pub const MAX_LENGTH: usize = 8;

/// Decodes the instruction at the start of `bytes`.
pub fn decode(target: Target, bytes: &[u8]) -> Result<Instruction> {
    Err(Error::Unsupported(format!("no opcode tables for {target}: {bytes:02x?}")))
}

/// The size of the instruction that starts with this word, even if [`decode`] refuses it.
pub fn length(_target: Target, _word: u32) -> usize {
    4
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.mnemonic)
    }
}
