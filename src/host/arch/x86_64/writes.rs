//! Which memory a thread is about to write.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess};

use super::general::{PC, SYSCALL_NUMBER, SYSCALL_RESULT};
use super::operands::Registers;
use crate::host::{ANYWHERE, Effect};

/// What the kernel leaves as the result of a call that it will make again.
const RESTARTS: Range<i64> = -516..-511;

/// `code` is what the PC points to.
pub fn effect_of_instruction(code: &[u8], registers: &[u8]) -> Option<Effect> {
    let registers = Registers::new(registers)?;
    let restarts = registers.word(SYSCALL_NUMBER) as i64 >= 0
        && RESTARTS.contains(&(registers.word(SYSCALL_RESULT) as i64));
    if restarts || super::is_syscall(code) {
        return Some(Effect::Call);
    }
    let instruction = Decoder::with_ip(64, code, registers.word(PC), DecoderOptions::NONE).decode();
    let mut factory = InstructionInfoFactory::new();
    let accesses = factory.info(&instruction).used_memory().iter();
    let writes = accesses.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
    let place = |access: &iced_x86::UsedMemory| {
        let start = access.virtual_address(0, |register, _, _| registers.get(register));
        // A step takes a string instruction through one element.
        let is_string = instruction.is_string_instruction();
        let size = if is_string { instruction.memory_size() } else { access.memory_size() }.size();
        start
            .filter(|_| size > 0)
            .map_or(ANYWHERE, |start| start..start.saturating_add(size as u64))
    };
    Some(Effect::Writes(writes.map(place).collect()))
}
