//! Decodes and disassembles AMD GPU machine code.

mod effects;
mod encoding;
mod fields;
mod instruction;
mod op;
mod opcodes;
mod operand;
mod table;
mod text;
mod types;

pub use effects::ControlFlow;
pub use encoding::Encoding;
pub use instruction::{
    Broadcast, Dpp, DppControl, Glance, Instruction, Operand, ResultModifiers, SourceModifiers,
    Unused, scalar,
};
pub use op::{
    Atomic, Condition, Element, Logic, Matrix, Op, Predicate, Program, Scalar, Segment, Select,
    Shuffle, Transfer, Type, Vector, Width,
};

use super::target::Target;
use crate::isa::{Error, Result};
use fields::Fields;

/// The most bytes that an instruction has.
pub const MAX_LENGTH: usize = 20;

/// Decodes the instruction at the start of `bytes`.
pub fn decode(target: Target, bytes: &[u8]) -> Result<Instruction> {
    known(target, bytes).ok_or_else(|| refusal(target, bytes))
}

/// Decodes an instruction, for a caller that needs no reason for a failure.
#[inline]
pub fn known(target: Target, bytes: &[u8]) -> Option<Instruction> {
    Fields::new(target, bytes).decode(bytes.len())
}

fn refusal(target: Target, bytes: &[u8]) -> Error {
    let fields = Fields::new(target, bytes);
    let Some(bytes) = bytes.get(..fields.length()) else {
        return Error::Malformed("the code ends in the middle of an instruction".into());
    };
    let words = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let words: Vec<_> = words.map(|word| format!("{word:#010x}")).collect();
    let kind = match fields.graphics_kind() {
        _ if !target.can_decode() => "of a generation that wavestub cannot decode".into(),
        Some(kind) => format!("{kind}, which is not supported"),
        None => "no known compute instruction".into(),
    };
    Error::Unsupported(format!("on {target}, {} is {kind}", words.join(" ")))
}

/// Gives a function that glances at the instruction at the start of some bytes, if they have all
/// of it and its opcode is known. [`decode`] may yet refuse its operands.
pub fn glancer(target: Target) -> impl Fn(&[u8]) -> Option<Glance> {
    let table = opcodes::of(target);
    move |bytes| {
        let glance = Fields::new(target, bytes).glance(table);
        glance.filter(|glance| usize::from(glance.length) <= bytes.len())
    }
}

/// The size of the instruction that `bytes` start with, even if [`decode`] refuses it. Its first
/// eight bytes tell.
pub fn length(target: Target, bytes: &[u8]) -> usize {
    Fields::new(target, bytes).length()
}

/// The name of every instruction that [`decode`] knows.
pub fn mnemonics(target: Target) -> impl Iterator<Item = &'static str> {
    opcodes::of(target).names()
}
