//! Ways to move a thread that cost fewer stops than single steps would.

use std::cell::RefCell;
use std::io::{IoSlice, IoSliceMut};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};

use super::Ptrace;
use super::read_ahead::ReadAhead;
use crate::host::arch::{self, Data, RegisterSet};
use crate::host::{Host, ResumeMode, ThreadId, maps};

/// The memory of the process that has this thread.
struct OwnMemory<'a>(ThreadId, &'a RefCell<ReadAhead>);

impl Data for OwnMemory<'_> {
    fn load(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let place = RemoteIoVec { base: address as usize, len: buffer.len() };
        let is_read = self.1.borrow_mut().serve(self.0.pid, address, buffer)
            || process_vm_readv(self.0.tid, &mut [IoSliceMut::new(buffer)], &[place])
                == Ok(place.len);
        is_read.then_some(())
    }

    fn store(&self, address: u64, bytes: &[u8]) -> Option<()> {
        self.1.borrow_mut().forget();
        let place = RemoteIoVec { base: address as usize, len: bytes.len() };
        let count = process_vm_writev(self.0.tid, &[IoSlice::new(bytes)], &[place]);
        (count == Ok(place.len)).then_some(())
    }
}

pub fn emulate(host: &mut Ptrace, id: ThreadId, code: &[u8]) -> Option<()> {
    // Only the processor itself would set off a watchpoint.
    host.processes.get(&id.pid).filter(|process| process.debug_registers.is_empty())?;
    let memory = OwnMemory(id, &host.read_ahead);
    let emulate = |registers: &mut [u8]| {
        arch::emulate(code, registers, &memory).map(|after| registers.copy_from_slice(&after))
    };
    let thread = host.threads.get_mut(&id.tid)?;
    thread.edit_registers(&host.registers, RegisterSet::General, emulate).ok()
}

/// The bounds go in the thread's own debug registers, so no other thread meets them, no child
/// inherits them, and the program's memory stays as it is.
pub fn run_to_bounds(host: &mut Ptrace, id: ThreadId, start: u64, code: &[u8]) -> Option<()> {
    let pc = host.pc(id).ok()?;
    let bounds = Some(arch::bounds(code, start, pc)).filter(|bounds| !bounds.contains(&pc))?;
    let registers = host.processes.get(&id.pid)?.debug_registers.with_bounds(&bounds)?;
    let end = start + code.len() as u64;
    let may_change = |mapping: &maps::Mapping| {
        let overlaps = mapping.range.start < end && start < mapping.range.end;
        overlaps && (mapping.is_writable || mapping.is_shared)
    };
    // A signal of ours would take the thread to a handler with no event.
    let thread = host.threads.get_mut(&id.tid).filter(|thread| thread.sent.is_empty())?;
    if maps::read(id.tid).iter().any(may_change) {
        return None;
    }
    thread.install(&registers).ok().filter(|()| thread.has_debug_registers())?;
    matches!(thread.resume(ResumeMode::Run, None), Ok(()) | Err(Errno::ESRCH)).then_some(())
}
