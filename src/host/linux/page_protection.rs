//! Takes a process's right to write some of its pages, and gives it back.
//!
//! Only a process can change its own mappings, so one of its threads is made to call `mprotect`.

use std::ops::Range;

use memchr::memmem;
use nix::errno::Errno;

use super::Ptrace;
use super::sys::{self, Status};
use crate::host::arch::{PAGE, RegisterSet, SYSCALL, general};
use crate::host::{Error, Host, Memory, Result, ResumeMode, Signal, ThreadId, maps};

/// Pages of one mapping, and the rights that they had.
pub type ProtectedPages = (Range<u64>, i32);

/// The kind of SIGSEGV that an access without the right gives.
const FORBIDDEN_ACCESS: i32 = 2;

pub fn protect_pages(host: &mut Ptrace, id: ThreadId, pages: &[Range<u64>]) -> Result<()> {
    // The kernel writes near each thread's pointer unasked, and kills a thread if it cannot.
    let threads = host.threads.values_mut().filter(|thread| thread.id.pid == id.pid);
    let mut pointers = threads.filter_map(|thread| thread.handle(&host.registers));
    let is_near =
        |pointer: u64| pages.iter().any(|it| it.start < pointer + PAGE && pointer < it.end + PAGE);
    if pointers.any(is_near) {
        return Err(Error::request("the pages hold a thread's own storage"));
    }
    // A stack would grow on from a read-only page with more of the same. A look below grows it now.
    for it in pages.iter() {
        _ = host.read(id.pid, it.start.wrapping_sub(1), &mut [0]);
    }
    let mappings = maps::read(id.tid);
    let mut stacks = mappings.iter().filter(|mapping| mapping.name.as_os_str() == "[stack]");
    if stacks.any(|stack| pages.iter().any(|pages| pages.contains(&stack.range.start))) {
        return Err(Error::request("the pages are at the end of the stack"));
    }
    let instruction = find_call_instruction(host, id, &mappings)?;
    for mapping in mappings.iter().filter(|mapping| mapping.is_writable) {
        let rights = libc::PROT_READ | if mapping.is_executable { libc::PROT_EXEC } else { 0 };
        let Range { start, end } = mapping.range;
        let parts = pages.iter().map(|pages| pages.start.max(start)..pages.end.min(end));
        for part in parts.filter(|part| !part.is_empty()) {
            call_mprotect(host, id, instruction, &part, rights)?;
            let Some(process) = host.processes.get_mut(&id.pid) else { break };
            process.protected.push((part, rights | libc::PROT_WRITE));
            process.call_instruction = instruction;
        }
    }
    Ok(())
}

pub fn unprotect_pages(host: &mut Ptrace, id: ThreadId) -> Result<()> {
    let Some(process) = host.processes.get_mut(&id.pid) else { return Ok(()) };
    let (protected, instruction) =
        (std::mem::take(&mut process.protected), process.call_instruction);
    let results =
        protected.iter().map(|(at, rights)| call_mprotect(host, id, instruction, at, *rights));
    results.fold(Ok(()), Result::and)
}

/// Whether the SIGSEGV at which a thread is stopped is for an access to a protected page.
pub fn is_protection_fault(host: &Ptrace, id: ThreadId) -> bool {
    let protected = host.processes.get(&id.pid).map_or(&[][..], |process| &process.protected);
    !protected.is_empty()
        && sys::signal_info(id.tid).is_ok_and(|info| {
            info.code() == FORBIDDEN_ACCESS
                && protected.iter().any(|(pages, _)| pages.contains(&info.address()))
        })
}

/// A call cannot be skipped, since a seccomp filter would take that for a forbidden one. So the
/// thread makes a harmless one in its place.
pub fn back_out(host: &mut Ptrace, id: ThreadId) -> Result<()> {
    let (number, pc) = (host.word(id, general::SYSCALL_NUMBER)?, host.pc(id)?);
    host.with_thread(id, |thread, _| {
        thread.set_word(general::SYSCALL_NUMBER, libc::SYS_getpid as u64)?;
        thread.resume(ResumeMode::RunToSyscall, None)
    })?;
    let status = sys::wait_for_stop(id.tid);
    if status != Some((id.tid, Status::Syscall)) {
        host.put_back = status;
        return Err(Error::request(format!("thread {id} has ended")).with_errno(Errno::ESRCH));
    }
    host.with_thread(id, |thread, _| {
        thread.set_word(general::SYSCALL_NUMBER, u64::MAX)?;
        thread.set_word(general::SYSCALL_RESULT, number)?;
        thread.set_word(general::PC, pc.wrapping_sub(SYSCALL.len() as u64))
    })
}

/// Finds a `syscall` instruction in the process, which can be used while other threads run. The
/// vDSO has one.
fn find_call_instruction(host: &Ptrace, id: ThreadId, mappings: &[maps::Mapping]) -> Result<u64> {
    let search = |mapping: &maps::Mapping| {
        let mut code = vec![0; (mapping.range.end - mapping.range.start).min(1 << 20) as usize];
        host.read_exact(id.pid, mapping.range.start, &mut code).ok()?;
        Some(mapping.range.start + memmem::find(&code, &SYSCALL)? as u64)
    };
    let code = mappings.iter().filter(|it| it.is_executable && !it.is_writable);
    let vdso = code.clone().filter(|mapping| mapping.name.as_os_str() == "[vdso]");
    vdso.chain(code).find_map(search).ok_or_else(|| Error::request("it makes no system calls"))
}

/// Has a thread call `mprotect`. The thread keeps its registers, and the signal that it was about
/// to get.
fn call_mprotect(
    host: &mut Ptrace,
    id: ThreadId,
    at: u64,
    pages: &Range<u64>,
    rights: i32,
) -> Result<()> {
    let (registers, info, mask) = host.with_thread(id, |thread, file| {
        let registers = thread.registers(file, RegisterSet::General)?.to_vec();
        let (info, mask) = (sys::signal_info(id.tid).ok(), sys::signal_mask(id.tid)?);
        sys::set_signal_mask(id.tid, !(1 << (Signal::TRAP.0 - 1)))?;
        thread.set_word(general::SYSCALL_NUMBER, u64::MAX)?;
        thread.set_word(general::PC, at)?;
        Ok((registers, info, mask))
    })?;
    let length = pages.end - pages.start;
    host.set_call(id, [libc::SYS_mprotect as u64, pages.start, length, rights as u64])?;
    // A SIGTRAP that was sent to the thread would come before the instruction.
    let mut traps = 0;
    while host.pc(id)? == at {
        host.step_quietly(id)?;
        traps += 1;
    }
    let result = host.word(id, general::SYSCALL_RESULT)?;
    host.with_thread(id, |thread, file| {
        let restore = |bytes: &mut [u8]| {
            bytes.copy_from_slice(&registers);
            Some(())
        };
        thread.edit_registers(file, RegisterSet::General, restore)?;
        sys::set_signal_mask(id.tid, mask)?;
        (1..traps).try_for_each(|_| sys::send_signal(id.tid, Signal::TRAP))?;
        info.map_or(Ok(()), |info| sys::set_signal_info(id.tid, info))
    })?;
    let errno = Errno::from_raw(-(result as i32));
    if result != 0 {
        return Err(Error::request(format!("mprotect: {}", errno.desc())).with_errno(errno));
    }
    Ok(())
}
