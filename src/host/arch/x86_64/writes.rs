//! Which memory a thread is about to write.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess};

use super::general::{PC, SYSCALL_ARGUMENTS, SYSCALL_NUMBER, SYSCALL_RESULT};
use super::operands::Registers;
use crate::host::{ANYWHERE, Effect};

/// What the kernel leaves as the result of a call that it will make again.
const RESTARTS: Range<i64> = -516..-511;
/// The calls whose second and third arguments are a buffer to fill, and its size.
const READS: [i64; 3] = [libc::SYS_read, libc::SYS_pread64, libc::SYS_recvfrom];

/// `code` is what the PC points to.
pub fn effect_of_instruction(code: &[u8], registers: &[u8]) -> Option<Effect> {
    let registers = Registers::new(registers)?;
    let restarts = registers.word(SYSCALL_NUMBER) as i64 >= 0
        && RESTARTS.contains(&(registers.word(SYSCALL_RESULT) as i64));
    if restarts || super::is_syscall(code) {
        let number = registers.word(if restarts { SYSCALL_NUMBER } else { SYSCALL_RESULT });
        let [_, start, size, ..] = SYSCALL_ARGUMENTS.map(|argument| registers.word(argument));
        let buffer = READS.contains(&(number as i64)).then(|| start..start.saturating_add(size));
        return Some(Effect::Call(buffer));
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
