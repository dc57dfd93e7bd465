//! Which memory a thread is about to write, by an instruction or by a system call.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, OpAccess};

use super::general::{PC, SYSCALL_ARGUMENTS, SYSCALL_NUMBER, SYSCALL_RESULT};
use super::operands::Registers;
use crate::host::{ANYWHERE, Effect};

/// What the kernel leaves as the result of a call that it will make again.
const RESTARTS: Range<i64> = -516..-511;

fn from(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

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
        start.filter(|_| size > 0).map_or(ANYWHERE, |start| from(start, size as u64))
    };
    Some(Effect::Writes(writes.map(place).collect()))
}

/// The memory that may be written by the system call at whose start a thread is. Only calls that
/// are frequent, or that threads wait in, are worth knowing; any other may write, map or copy
/// anything.
pub fn writes_of_call(registers: &[u8]) -> Option<Vec<Range<u64>>> {
    let registers = Registers::new(registers)?;
    let [a, b, c, d, e, _] = SYSCALL_ARGUMENTS.map(|offset| registers.word(offset));
    let (time, files) = (|at| from(at, 16), from(a, 8 * u64::from(b as u32)));
    let only_waits_or_wakes = matches!(
        b as i32 & libc::FUTEX_CMD_MASK,
        libc::FUTEX_WAIT | libc::FUTEX_WAKE | libc::FUTEX_WAIT_BITSET | libc::FUTEX_WAKE_BITSET
    );
    Some(match registers.word(SYSCALL_NUMBER) as i64 {
        libc::SYS_write | libc::SYS_writev | libc::SYS_pwrite64 | libc::SYS_sendto => vec![],
        libc::SYS_openat | libc::SYS_close | libc::SYS_lseek => vec![],
        libc::SYS_getpid | libc::SYS_gettid | libc::SYS_sched_yield | libc::SYS_pause => vec![],
        libc::SYS_futex if only_waits_or_wakes && b as i32 & libc::FUTEX_PRIVATE_FLAG != 0 => {
            vec![]
        }
        // The kernel takes no read-only word for one that processes share.
        libc::SYS_futex if only_waits_or_wakes => vec![from(a, 4)],
        libc::SYS_read | libc::SYS_pread64 => vec![from(b, c)],
        libc::SYS_recvfrom if e == 0 => vec![from(b, c)],
        libc::SYS_accept | libc::SYS_accept4 if b == 0 => vec![],
        libc::SYS_nanosleep => vec![time(b)],
        libc::SYS_clock_nanosleep => vec![time(d)],
        libc::SYS_poll => vec![files],
        libc::SYS_ppoll if d == 0 => vec![files, time(c)],
        libc::SYS_epoll_wait => vec![from(b, 12 * u64::from(c as u32))],
        libc::SYS_wait4 if d == 0 => vec![from(b, 4)],
        // It goes on with one of the sleeps above, whose arguments are still there.
        libc::SYS_restart_syscall => vec![from(a, 4), files, time(b), time(d)],
        _ => vec![ANYWHERE],
    })
}
