//! Fetches with one call the memory that a breakpoint's condition and instruction keep needing.
//!
//! A thread is reported before it has quite left its processor, and ptrace then waits for that. A
//! read of memory need not, so at that moment it costs next to nothing.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use crate::host::{Pid, ThreadId};

/// Only so many reads are remembered, each of at most `MAX_READ_SIZE` bytes.
const MAX_READS: usize = 8;
const MAX_READ_SIZE: usize = 16;

#[derive(Debug, Default)]
pub struct ReadAhead {
    is_allowed: bool,
    /// The thread whose trap is being dealt with.
    trapped: Option<ThreadId>,
    /// What has been read since the last trap, and what was read after the one before.
    asked: Vec<RemoteIoVec>,
    asked_before: Vec<RemoteIoVec>,
    /// Places that were fetched at the present trap, and their bytes.
    places: Vec<RemoteIoVec>,
    bytes: [[u8; MAX_READ_SIZE]; MAX_READS],
}

impl ReadAhead {
    pub fn allow(&mut self, is_allowed: bool) {
        self.is_allowed = is_allowed;
        self.forget();
    }

    /// Must follow whatever may have changed memory, or let the trapped thread move.
    pub fn forget(&mut self) {
        self.trapped = None;
    }

    /// Fetches what was read after both of the last two traps, with the program's own rights.
    pub fn at_trap(&mut self, id: ThreadId) {
        self.trapped = self.is_allowed.then_some(id);
        self.places.clear();
        self.places.extend(self.asked.iter().filter(|place| self.asked_before.contains(place)));
        std::mem::swap(&mut self.asked, &mut self.asked_before);
        self.asked.clear();
        if !self.is_allowed || self.places.is_empty() {
            return;
        }
        let buffers = self.bytes.iter_mut().zip(&self.places);
        let mut buffers: Vec<_> =
            buffers.map(|(bytes, place)| IoSliceMut::new(&mut bytes[..place.len])).collect();
        let wanted = self.places.iter().map(|place| place.len).sum();
        if process_vm_readv(id.tid, &mut buffers, &self.places) != Ok(wanted) {
            self.places.clear();
            self.asked_before.clear();
        }
    }

    /// Fills the buffer if just these bytes were fetched, and says whether it did.
    pub fn serve(&mut self, pid: Pid, address: u64, buffer: &mut [u8]) -> bool {
        if self.trapped.is_none_or(|id| id.pid != pid) || buffer.len() > MAX_READ_SIZE {
            return false;
        }
        let place = RemoteIoVec { base: address as usize, len: buffer.len() };
        if self.asked.len() < MAX_READS && !self.asked.contains(&place) {
            self.asked.push(place);
        }
        let index = self.places.iter().position(|fetched| *fetched == place);
        index.inspect(|index| buffer.copy_from_slice(&self.bytes[*index][..place.len])).is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    #[test]
    fn only_bytes_from_the_present_trap_are_served() {
        let (id, word) = (ThreadId::leader(Pid::this()), AtomicU64::new(0));
        let read = |ahead: &mut ReadAhead| {
            let mut bytes = [0; 8];
            let address = word.as_ptr().expose_provenance() as u64;
            ahead.serve(id.pid, address, &mut bytes).then(|| u64::from_ne_bytes(bytes))
        };
        let mut ahead = ReadAhead::default();
        ahead.allow(true);
        let values = [1, 2, 3, 4].map(|value| {
            word.store(value, Relaxed);
            ahead.at_trap(id);
            read(&mut ahead)
        });
        assert_eq!(values, [None, None, Some(3), Some(4)]);
        ahead.forget();
        assert_eq!(read(&mut ahead), None);
        ahead.allow(false);
        ahead.at_trap(id);
        assert_eq!(read(&mut ahead), None);
    }
}
