//! The jobs that x86-64 registers have in a wave, and the call frame information that follows.

use std::ops::Range;

use gimli::write::{
    self, Address, CallFrameInstruction, CommonInformationEntry, DebugFrame, EndianVec,
    FrameDescriptionEntry, FrameTable,
};
use gimli::{Encoding, Format, LittleEndian, Register, X86_64};

use super::bytecode::Expression;
use super::window::RECORD_SIZE;

/// The address of the frame's base.
pub const FRAME_BASE: Register = X86_64::RBP;
/// The address of the frame's first slot.
pub const FRAME_SLOTS: Register = X86_64::RBX;
/// Never available, so an expression that reads it makes gdb print `<unavailable>`.
const NOTHING: Register = X86_64::R13;
pub const LANE: Register = X86_64::R15;

pub const RESULTS: [Register; 4] = [X86_64::RAX, X86_64::RDX, X86_64::XMM0, X86_64::XMM1];
/// gdb writes half of each, and silently nothing if the rest is unavailable. So they read as zero.
pub const FLOAT_ARGUMENTS: [Register; 8] = [
    X86_64::XMM0,
    X86_64::XMM1,
    X86_64::XMM2,
    X86_64::XMM3,
    X86_64::XMM4,
    X86_64::XMM5,
    X86_64::XMM6,
    X86_64::XMM7,
];

/// The caller's registers in a stack record, 8 bytes each. Zero stands for an unknown value.
pub const RECORD: [Register; 3] = [X86_64::RA, FRAME_BASE, FRAME_SLOTS];

/// Reads the address on top of the stack, and makes the result unavailable if it is zero.
pub fn deref_or_unavailable(expression: &mut Expression) {
    expression.op(gimli::DW_OP_deref);
    expression.op(gimli::DW_OP_dup);
    expression.if_zero(|expression| {
        expression.register(NOTHING, 0);
        expression.op(gimli::DW_OP_plus);
    });
    // gdb 13 aborts when it compiles a condition with a branch to the very end.
    expression.op(gimli::DW_OP_nop);
}

/// `.debug_frame` for these ranges of code, each marked with whether its frame is the outermost.
pub fn debug_frame(functions: impl Iterator<Item = (Range<u64>, bool)>) -> write::Result<Vec<u8>> {
    let mut table = FrameTable::default();
    let (outermost, called) = (table.add_cie(rules(true)), table.add_cie(rules(false)));
    for (range, is_outermost) in functions {
        let length = u32::try_from(range.end - range.start).unwrap_or(u32::MAX);
        let entry = FrameDescriptionEntry::new(Address::Constant(range.start), length);
        table.add_fde(if is_outermost { outermost } else { called }, entry);
    }
    let mut section = DebugFrame(EndianVec::new(LittleEndian));
    table.write_debug_frame(&mut section)?;
    Ok(section.0.into_vec())
}

fn rules(is_outermost: bool) -> CommonInformationEntry {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut rules = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    rules.add_instruction(CallFrameInstruction::Cfa(X86_64::RSP, RECORD_SIZE as i32));
    if is_outermost {
        rules.add_instruction(CallFrameInstruction::Undefined(X86_64::RA));
        return rules;
    }
    // A register that is said to be saved at an address goes through gdb's stack cache, which
    // outlives a change of lane. One that an expression computes does not.
    for (register, offset) in RECORD.into_iter().zip((0..).step_by(8)) {
        let mut value = Expression::default();
        value.constant(RECORD_SIZE - offset);
        value.op(gimli::DW_OP_minus);
        deref_or_unavailable(&mut value);
        let value = write::Expression::raw(value.0);
        rules.add_instruction(CallFrameInstruction::ValExpression(register, value));
    }
    rules
}
