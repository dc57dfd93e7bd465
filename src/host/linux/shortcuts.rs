//! Ways to move a thread that cost fewer stops than single steps would.

use std::io::{IoSlice, IoSliceMut};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};

use super::Ptrace;
use crate::host::arch::{self, Data, RegisterSet};
use crate::host::{Host, Motion, Pid, ThreadId, maps};

/// The memory of the process that has this thread.
struct OwnMemory(Pid);

impl Data for OwnMemory {
    fn load(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let place = RemoteIoVec { base: address as usize, len: buffer.len() };
        let count = process_vm_readv(self.0, &mut [IoSliceMut::new(buffer)], &[place]);
        (count == Ok(place.len)).then_some(())
    }

    fn store(&self, address: u64, bytes: &[u8]) -> Option<()> {
        let place = RemoteIoVec { base: address as usize, len: bytes.len() };
        (process_vm_writev(self.0, &[IoSlice::new(bytes)], &[place]) == Ok(place.len)).then_some(())
    }
}

impl Ptrace {
    pub(super) fn imitate_instruction(&mut self, id: ThreadId, code: &[u8]) -> Option<()> {
        // Only the processor itself would set off a watchpoint.
        self.processes.get(&id.pid).filter(|process| process.debug_registers.is_empty())?;
        let imitate = |thread: &mut super::Thread, file: &_| {
            thread.edit_registers(file, RegisterSet::General, |registers| {
                let after = arch::imitate(code, registers, &OwnMemory(id.tid))?;
                registers.copy_from_slice(&after);
                Some(())
            })
        };
        self.with_thread(id, imitate).ok()
    }

    /// The bounds go in the thread's own debug registers, so no other thread meets them, no child
    /// inherits them, and the program's memory stays as it is.
    pub(super) fn run_to_bounds(&mut self, id: ThreadId, start: u64, code: &[u8]) -> Option<()> {
        let pc = self.pc(id).ok()?;
        let bounds = Some(arch::bounds(code, start, pc)).filter(|bounds| !bounds.contains(&pc))?;
        let registers = self.processes.get(&id.pid)?.debug_registers.with_bounds(&bounds)?;
        let end = start + code.len() as u64;
        let may_change = |mapping: &maps::Mapping| {
            let overlaps = mapping.range.start < end && start < mapping.range.end;
            overlaps && (mapping.is_writable || mapping.is_shared)
        };
        // A signal of ours would take the thread to a handler with no event.
        let thread = self.threads.get_mut(&id.tid).filter(|thread| thread.sent.is_empty())?;
        if maps::read(id.tid).iter().any(may_change) {
            return None;
        }
        thread.install(&registers).ok().filter(|()| thread.has_debug_registers())?;
        matches!(thread.resume(Motion::Run, None), Ok(()) | Err(Errno::ESRCH)).then_some(())
    }
}
