//! Decodes and disassembles AMD GPU machine code.

mod effects;
mod gfx9;
mod instruction;
mod op;
mod operand;
mod table;
mod text;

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
    let size = bytes.first_chunk().map_or(4, |word| length(target, u32::from_le_bytes(*word)));
    let Some(bytes) = bytes.get(..size) else {
        return Err(Error::Malformed("the code ends in the middle of an instruction".into()));
    };
    let mut padded = [0; MAX_LENGTH];
    padded[..size].copy_from_slice(bytes);
    let bits = u64::from_le_bytes(padded);
    gfx9::decode(target, bits).ok_or_else(|| {
        let words = [bits as u32, (bits >> 32) as u32].map(|word| format!("{word:#010x}"));
        let kind = match bits as u32 >> 26 {
            0x31 => "an export instruction, which is not supported",
            0x3c => "an image or texture instruction, which is not supported",
            _ => "no known compute instruction",
        };
        Error::Unsupported(format!("on {target}, {} is {kind}", words[..size / 4].join(" ")))
    })
}

/// The size of the instruction that starts with this word, even if [`decode`] refuses it.
pub fn length(target: Target, word: u32) -> usize {
    gfx9::length(target, word)
}

/// The name of every instruction that [`decode`] knows.
pub fn mnemonics(target: Target) -> impl Iterator<Item = &'static str> {
    table::Table::of(target).names()
}
