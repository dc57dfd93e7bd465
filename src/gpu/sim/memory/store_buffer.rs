//! Global memory for a block that runs at the same time as others.

use std::ops::Range;

use super::{Memory, Recent, Span};
use crate::bytes::overlap;
use crate::isa::amdgpu::exec;

/// Beyond so many stores, a load from among them is refused, since each would have to be searched.
const MAX_SEARCHED_STORES: usize = 32;
/// Beyond so many bytes, stores are refused.
const MAX_BYTES: usize = 256 << 10;

/// Stores that have yet to reach memory, oldest first.
#[derive(Default)]
pub struct Stores {
    places: Vec<Range<u64>>,
    bytes: Vec<u8>,
    /// Holds all of `places`.
    extent: Range<u64>,
}

impl Stores {
    /// Whether there are so many that accesses may soon be refused.
    pub fn is_crowded(&self) -> bool {
        self.places.len() > MAX_SEARCHED_STORES / 2 || self.bytes.len() > MAX_BYTES / 2
    }

    pub fn commit(&self, memory: &mut Memory) {
        for (address, data) in self.iter() {
            memory.store(address, data);
        }
    }

    fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.places.iter().scan(&self.bytes[..], |rest, place| {
            Some((place.start, rest.split_off(..(place.end - place.start) as usize)?))
        })
    }

    fn push(&mut self, address: u64, data: &[u8]) {
        let end = address + data.len() as u64;
        let start = if self.places.is_empty() { address } else { self.extent.start.min(address) };
        self.extent = start..self.extent.end.max(end);
        match self.places.last_mut() {
            Some(last) if last.end == address => last.end = end,
            _ => self.places.push(address..end),
        }
        self.bytes.extend(data);
    }

    /// Brings what was read from memory up to date. Returns false if that would take too long.
    #[cold]
    fn overlay(&self, address: u64, buffer: &mut [u8]) -> bool {
        if self.places.len() > MAX_SEARCHED_STORES {
            return false;
        }
        for (at, data) in self.iter() {
            let start = at.max(address);
            let end = (at + data.len() as u64).min(address + buffer.len() as u64);
            if start < end {
                let from = |base: u64| (start - base) as usize..(end - base) as usize;
                buffer[from(address)].copy_from_slice(&data[from(at)]);
            }
        }
        true
    }
}

/// Shows a block its own stores, and keeps them from everyone else. It may refuse a valid access,
/// so a fault only means that the instruction must be tried on the [`Memory`] itself. It must not
/// be used for atomics.
pub struct StoreBuffer<'a> {
    pub memory: &'a Memory,
    recent: Recent,
    pub stores: Stores,
}

impl<'a> StoreBuffer<'a> {
    pub fn new(memory: &'a Memory) -> Self {
        Self { memory, recent: memory.recent, stores: Stores::default() }
    }
}

impl exec::Memory for StoreBuffer<'_> {
    #[inline(always)]
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        let span = self.recent.find(&self.memory.allocations, address);
        if span.is_none_or(|s| s.host.is_some() || s.end - address < buffer.len() as u64) {
            return false;
        }
        self.memory.arena.read(address, buffer);
        let journal = &self.memory.journal;
        if journal.is_on()
            && span.is_some_and(Span::is_shared)
            && journal.first_unseen(address, buffer).is_some()
        {
            return false;
        }
        !overlap(&self.stores.extent, &(address..address + buffer.len() as u64))
            || self.stores.overlay(address, buffer)
    }

    #[inline]
    fn is_writable(&mut self, address: u64, size: usize) -> bool {
        let span = self.recent.find(&self.memory.allocations, address);
        span.is_some_and(|span| span.host.is_none() && span.can_store(address, size))
            && self.stores.bytes.len() < MAX_BYTES
    }

    #[inline]
    fn write(&mut self, address: u64, data: &[u8]) {
        self.stores.push(address, data);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::sim::memory::Kind;
    use crate::isa::amdgpu::exec::Memory as _;

    #[test]
    fn stores_show_to_their_block_at_once_and_to_others_when_committed() {
        let mut memory = Memory::new().unwrap();
        let start = memory.allocate(Kind::Device, 8, 0).unwrap();
        memory.write(start, &[9; 8]);
        let (mut store_buffer, mut bytes) = (StoreBuffer::new(&memory), [0; 6]);
        store_buffer.write(start, &[1, 2]);
        store_buffer.write(start + 2, &[3, 4]);
        store_buffer.write(start + 3, &[5, 6]);
        assert!(store_buffer.read(start + 1, &mut bytes));
        assert_eq!(bytes, [2, 3, 5, 6, 9, 9]);
        assert!(StoreBuffer::new(&memory).read(start + 1, &mut bytes));
        assert_eq!(bytes, [9; 6]);
        let stores = store_buffer.stores;
        stores.commit(&mut memory);
        assert!(memory.read(start + 1, &mut bytes));
        assert_eq!(bytes, [2, 3, 5, 6, 9, 9]);
    }
}
