//! Global memory: what is allocated where, and who may touch it.

mod arena;
mod atomics;
mod history;
mod journal;
mod past;
mod program;
mod quarantine;
mod store_buffer;
mod transfer;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};

use super::wire::{DEVICE_ONLY, HOST_VISIBLE, Mailbox};
use crate::bytes::overlap;
use arena::Arena;
use atomics::{AtomicsThread, Operation};
pub use journal::{Journal, Patch};
pub use past::PastMemory;
pub use program::ProgramMemory;
use quarantine::Quarantine;
pub use store_buffer::{StoreBuffer, Stores};
pub use transfer::{Region, Source, Transfer};

pub const PAGE: u64 = 4096;
/// How much device memory a program may allocate. Only pages that it touches cost anything.
pub const CAPACITY: u64 = 16 << 30;
/// Allocations of this size or more are aligned to it, as the device's `malloc` requires.
const HUGE_PAGE: u64 = 2 << 20;
/// The least and the most that a guarded allocation has free on either side, while there is room.
const RED_ZONE: (u64, u64) = (64 << 10, 64 << 20);

/// Code, the runtime's own blocks, device memory and host memory each have addresses to
/// themselves, so that where one lands does not depend on the timing of the others.
const ZONES: [Range<u64>; 4] = [
    DEVICE_ONLY.start..DEVICE_ONLY.start + (3 << 30),
    DEVICE_ONLY.start + (3 << 30)..DEVICE_ONLY.start + (4 << 30),
    DEVICE_ONLY.start + (4 << 30)..DEVICE_ONLY.end,
    HOST_VISIBLE,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A loaded code object, of which so many leading bytes are read-only to waves.
    Code {
        read_only: u64,
    },
    /// Kernel arguments and the like.
    Runtime,
    Device,
    Pinned,
    Managed,
    /// What the runtime itself keeps for host code: its strings and `__managed__` variables.
    Static,
    /// The program's own memory, outside the arena.
    Registered,
    /// The program's own memory from `host` on, which waves reach at other addresses.
    Alias {
        host: u64,
    },
}

impl Kind {
    fn zone(self) -> usize {
        match self {
            Self::Code { .. } => 0,
            Self::Runtime => 1,
            Self::Device => 2,
            _ => 3,
        }
    }

    /// What the user is told that such an allocation is.
    pub fn title(self) -> &'static str {
        match self {
            Self::Code { .. } => "code object",
            Self::Runtime => "block of the runtime's",
            Self::Device => "device allocation",
            Self::Pinned => "pinned host allocation",
            Self::Managed => "managed allocation",
            Self::Static => "managed variable",
            Self::Registered | Self::Alias { .. } => "registered host memory",
        }
    }

    /// Whether the program allocated it, and so may free it.
    pub fn is_heap(self) -> bool {
        matches!(self, Self::Device | Self::Pinned | Self::Managed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub start: u64,
    /// The size that was asked for. Waves can reach the rest of the last page too.
    pub size: u64,
    pub kind: Kind,
    /// The flags of the call that made it.
    pub flags: u32,
}

impl Allocation {
    /// The flags of memory that kernels' `malloc` deals out.
    pub const FOR_KERNELS: u32 = u32::MAX;

    pub fn end(&self) -> u64 {
        self.start + self.size
    }

    /// Where the program has the first byte, unless the arena has it.
    fn host(&self) -> Option<u64> {
        match self.kind {
            Kind::Registered => Some(self.start),
            Kind::Alias { host } => Some(host),
            _ => None,
        }
    }

    fn pages(&self) -> Range<u64> {
        self.start / PAGE * PAGE..self.end().next_multiple_of(PAGE)
    }
}

/// An allocation's pages.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u64,
    writable_from: u64,
    end: u64,
    /// Where the program has the first page, unless the arena has it.
    host: Option<u64>,
}

impl Span {
    /// Whether the host's threads can write here without a call.
    #[inline]
    fn is_shared(self) -> bool {
        !DEVICE_ONLY.contains(&self.start)
    }

    #[inline]
    fn in_program(self, address: u64) -> Option<u64> {
        Some(self.host?.wrapping_add(address - self.start))
    }
    #[inline]
    fn can_store(self, address: u64, size: usize) -> bool {
        self.writable_from <= address && size as u64 <= self.end - address
    }
}

/// The spans that were last looked up, newest first.
#[derive(Clone, Copy, Default)]
struct Recent([Span; 6]);

impl Recent {
    #[inline]
    fn find(&mut self, allocations: &BTreeMap<u64, Allocation>, address: u64) -> Option<Span> {
        let known = self.0.iter().find(|span| span.start <= address && address < span.end);
        known.copied().or_else(|| self.look_up(allocations, address))
    }

    #[cold]
    fn look_up(&mut self, allocations: &BTreeMap<u64, Allocation>, address: u64) -> Option<Span> {
        let (_, allocation) = allocations.range(..=address | (PAGE - 1)).next_back()?;
        let Range { start, end } = Some(allocation.pages()).filter(|p| p.contains(&address))?;
        let read_only = if let Kind::Code { read_only } = allocation.kind { read_only } else { 0 };
        self.0.rotate_right(1);
        let host = allocation.host().map(|host| host / PAGE * PAGE);
        self.0[0] = Span { start, writable_from: start + read_only, end, host };
        Some(self.0[0])
    }
}

pub struct Memory {
    arena: Arena,
    pub program: ProgramMemory,
    atomics: Option<AtomicsThread>,
    /// The debugger has a watchpoint, which the atomics thread must not set off.
    pub is_watched: bool,
    allocations: BTreeMap<u64, Allocation>,
    /// Where each zone's next search starts. Freed addresses are reused as late as possible, so
    /// that a stale pointer faults.
    cursors: [u64; ZONES.len()],
    device_bytes: u64,
    /// The freed allocations, which are kept only while the program's allocations are guarded.
    quarantine: Option<Quarantine>,
    recent: Recent,
    pub journal: Journal,
    /// What waves and the debugger see in place of the present.
    pub past: Option<PastMemory>,
    /// The shared page for whose sake a wave's load has been refused, and those for which the same
    /// instruction's have been before.
    unseen: Option<u64>,
    caught_up: Vec<u64>,
}

impl Memory {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            arena: Arena::new()?,
            program: ProgramMemory::default(),
            atomics: None,
            is_watched: false,
            allocations: BTreeMap::new(),
            cursors: ZONES.map(|zone| zone.start),
            device_bytes: 0,
            quarantine: None,
            recent: Default::default(),
            journal: Journal::default(),
            past: None,
            unseen: None,
            caught_up: Vec::new(),
        })
    }

    /// From now on allocations lie far apart, and freed ones are remembered.
    pub fn guard(&mut self) {
        self.quarantine.get_or_insert_default();
    }

    pub fn arena_file(&self) -> BorrowedFd<'_> {
        self.arena.as_fd()
    }

    pub fn available(&self) -> u64 {
        CAPACITY - self.device_bytes
    }

    /// Returns zeroed pages with an unmapped one on either side.
    pub fn allocate(&mut self, kind: Kind, size: u64, flags: u32) -> Option<u64> {
        if !self.can_hold(kind, size) {
            return None;
        }
        let start = self.find_room(kind, size)?;
        self.insert(Allocation { start, size, kind, flags });
        Some(start)
    }

    fn can_hold(&self, kind: Kind, size: u64) -> bool {
        (1..=if kind == Kind::Device { self.available() } else { CAPACITY }).contains(&size)
    }

    /// Addresses for an allocation, which are not offered again until all others have been.
    pub fn find_room(&mut self, kind: Kind, size: u64) -> Option<u64> {
        let is_guarded = self.quarantine.is_some() && kind.is_heap();
        let red_zone = if is_guarded { size.clamp(RED_ZONE.0, RED_ZONE.1) } else { 0 };
        let (zone, next) = (&ZONES[kind.zone()], self.cursors[kind.zone()] + red_zone);
        if size > zone.end - zone.start {
            return None;
        }
        let gap = |from: u64| self.find_fresh_gap(from.min(zone.end)..zone.end, size);
        let start = gap(next).or_else(|| gap(zone.start)).or_else(|| {
            *self.quarantine.as_mut()? = Quarantine::default();
            self.find_gap(zone.clone(), size)
        })?;
        self.cursors[kind.zone()] = start + size.next_multiple_of(PAGE) + PAGE + red_zone;
        Some(start)
    }

    /// Makes an allocation within what [`Memory::find_room`] has offered, if that is still free.
    pub fn allocate_at(&mut self, allocation: Allocation) -> bool {
        let Allocation { start, size, kind, .. } = allocation;
        let Some(zone) = ZONES.iter().find(|zone| zone.contains(&start)) else { return false };
        if !self.can_hold(kind, size) || allocation.end() > zone.end {
            return false;
        }
        let pages = allocation.pages();
        let last = self.allocations.range(..pages.end).next_back();
        let is_free = last.is_none_or(|(_, last)| last.pages().end <= pages.start);
        if is_free {
            self.insert(allocation);
        }
        is_free
    }

    fn insert(&mut self, allocation: Allocation) {
        self.device_bytes += if allocation.kind == Kind::Device { allocation.size } else { 0 };
        self.allocations.insert(allocation.start, allocation);
        self.journal.note_mapping(allocation.pages(), true);
    }

    /// Takes note that the runtime has put a code object in one of its own blocks.
    pub fn mark_as_code(&mut self, start: u64) {
        if let Some(block) = self.allocations.get_mut(&start).filter(|it| it.kind == Kind::Runtime)
        {
            block.kind = Kind::Code { read_only: 0 };
        }
    }

    /// The other addresses at which waves reach parts of a range of the program's own memory.
    pub fn aliases(&self, range: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.allocations.values().filter_map(move |allocation| {
            let Kind::Alias { host } = allocation.kind else { return None };
            let (start, end) = (range.start.max(host), range.end.min(host + allocation.size));
            (start < end)
                .then(|| allocation.start + (start - host)..allocation.start + (end - host))
        })
    }

    /// A gap that is not in quarantine.
    fn find_fresh_gap(&self, mut within: Range<u64>, size: u64) -> Option<u64> {
        loop {
            let start = self.find_gap(within.clone(), size)?;
            let freed = self
                .quarantine
                .iter()
                .flat_map(|it| it.allocations.range(..start + size).next_back());
            match freed.map(|(_, freed)| freed.pages().end + PAGE).find(|end| *end > start) {
                Some(end) => within.start = end.min(within.end),
                None => return Some(start),
            }
        }
    }

    fn find_gap(&self, within: Range<u64>, size: u64) -> Option<u64> {
        let alignment = if size >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let needed = size.next_multiple_of(PAGE) + PAGE;
        let mut start = within.start.next_multiple_of(alignment);
        let before = self.allocations.range(..within.start).next_back();
        for taken in before
            .into_iter()
            .chain(self.allocations.range(within.clone()))
            .map(|(_, taken)| taken.pages())
        {
            if start + needed <= taken.start {
                break;
            }
            start = start.max((taken.end + PAGE).next_multiple_of(alignment));
        }
        (start + needed <= within.end).then_some(start)
    }

    /// Lets waves reach some of the program's own memory, unless they already can.
    pub fn register(&mut self, range: Range<u64>, flags: u32) -> bool {
        let is_free = !self.overlaps(&range);
        if is_free {
            let (start, size) = (range.start, range.end - range.start);
            self.insert(Allocation { start, size, kind: Kind::Registered, flags });
        }
        is_free
    }

    /// Whether any of these addresses is in the arena or registered.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let last = self.allocations.range(..range.end).next_back();
        [DEVICE_ONLY, HOST_VISIBLE].iter().any(|part| overlap(range, part))
            || last.is_some_and(|(_, allocation)| range.start < allocation.end())
    }

    pub fn free(&mut self, start: u64) {
        let Some(&allocation) = self.allocations.get(&start) else { return };
        if allocation.host().is_none() {
            self.preserve(allocation.pages());
        }
        self.journal.note_mapping(allocation.pages(), false);
        self.allocations.remove(&start);
        self.recent = Default::default();
        self.device_bytes -= if allocation.kind == Kind::Device { allocation.size } else { 0 };
        if allocation.host().is_none() {
            self.arena.release(allocation.pages());
        }
        if let Some(quarantine) = self.quarantine.as_mut().filter(|_| allocation.kind.is_heap()) {
            quarantine.add(allocation);
        }
    }

    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.allocations.values()
    }

    /// The allocation that holds this byte, by its exact size.
    pub fn find(&self, address: u64) -> Option<Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        (address < allocation.end()).then_some(*allocation)
    }

    /// The allocations on either side of an address, and the freed ones, which come with `true`.
    pub fn neighbours(&self, address: u64) -> impl Iterator<Item = (Allocation, bool)> {
        let freed = self.quarantine.iter().map(|it| (&it.allocations, true));
        [(&self.allocations, false)].into_iter().chain(freed).flat_map(move |(all, is_freed)| {
            let both = [all.range(..address).next_back(), all.range(address..).next()];
            both.into_iter().flatten().map(move |(_, allocation)| (*allocation, is_freed))
        })
    }

    /// Whether waves can read the whole range.
    pub fn is_mapped(&self, address: u64, size: u64) -> bool {
        let span = Recent::default().find(&self.allocations, address);
        span.is_some_and(|span| size <= span.end - address)
    }

    #[inline]
    fn span(&mut self, address: u64) -> Option<Span> {
        self.recent.find(&self.allocations, address)
    }

    /// How many bytes from this address on lie in one allocation's pages.
    #[inline]
    pub fn mapped(&mut self, address: u64) -> u64 {
        self.span(address).map_or(0, |span| span.end - address)
    }

    /// Whether waves may store to the whole range.
    #[inline]
    pub fn is_writable(&mut self, address: u64, size: usize) -> bool {
        let span = self.span(address).filter(|span| span.can_store(address, size));
        let is_there = |host| self.program.read(host, &mut vec![0; size]);
        span.is_some_and(|span| span.in_program(address).is_none_or(is_there))
    }

    #[inline]
    fn span_with(&mut self, address: u64, size: usize) -> Option<Span> {
        self.span(address).filter(|span| size as u64 <= span.end - address)
    }

    /// Reads what waves can read, whole or not at all.
    #[inline]
    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        self.span_with(address, buffer.len()).is_some_and(|it| self.read_in(it, address, buffer))
    }

    #[inline]
    fn read_in(&self, span: Span, address: u64, buffer: &mut [u8]) -> bool {
        if let Some(host) = span.in_program(address) {
            return self.program.read(host, buffer);
        }
        self.arena.read(address, buffer);
        true
    }

    /// As [`Memory::read`], with a search for the allocation each time.
    pub fn read_in_place(&self, address: u64, buffer: &mut [u8]) -> bool {
        let span = Recent::default().find(&self.allocations, address);
        span.is_some_and(|it| {
            buffer.len() as u64 <= it.end - address && self.read_in(it, address, buffer)
        })
    }

    pub fn words<const N: usize>(&mut self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut()).then(|| words.map(u64::from_le_bytes))
    }

    /// As [`Memory::read`], for a debugger, which may read much that was never used.
    pub fn peek(&mut self, address: u64, buffer: &mut [u8]) -> bool {
        match self.span_with(address, buffer.len()) {
            Some(Span { host: None, .. }) => self.arena.peek(address, buffer),
            _ => return self.read(address, buffer),
        }
        true
    }

    /// Writes what waves can read, even where they may not write.
    #[inline]
    pub fn write(&mut self, address: u64, data: &[u8]) -> bool {
        let Some(span) = self.span_with(address, data.len()) else { return false };
        if self.journal.is_on() {
            self.save_for_store(span, address, data.len());
            self.journal.note_write(address, data);
        }
        self.write_in(span, address, data)
    }

    #[inline]
    fn write_in(&mut self, span: Span, address: u64, data: &[u8]) -> bool {
        if let Some(host) = span.in_program(address) {
            return self.program.write(host, data);
        }
        self.arena.write(address, data);
        true
    }

    pub fn has_atomics_thread(&self) -> bool {
        self.atomics.is_some()
    }

    /// The address of a mailbox for a thread that makes atomic operations on registered memory, unless
    /// there is such a thread already.
    pub fn first_mailbox(&mut self) -> Option<u64> {
        if self.atomics.is_some() {
            return None;
        }
        let mailbox = self.allocate(Kind::Static, size_of::<Mailbox>() as u64, 0)?;
        self.atomics = Some(AtomicsThread::new(mailbox));
        Some(mailbox)
    }

    /// Changes a writable value of 4 or 8 bytes and returns the old one. This is atomic with respect
    /// to host threads, and the journal is not told. `addend` is given if the change is a sum, which
    /// need never be tried again.
    pub fn update(
        &mut self,
        address: u64,
        size: usize,
        addend: Option<u64>,
        change: impl Fn(u64) -> u64,
    ) -> u64 {
        let is_aligned = address.is_multiple_of(size as u64);
        let Some(span) = self.span_with(address, size) else { return 0 };
        if span.host.is_none() && is_aligned {
            return self.arena.update(address, size, change);
        }
        let host = span.in_program(address).unwrap_or(address);
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size]);
        let mut old = u64::from_le_bytes(bytes);
        while let Some(thread) = self.atomics.as_mut().filter(|_| is_aligned && !self.is_watched) {
            let operation =
                addend.map_or_else(|| Operation::Exchange(old, change(old)), Operation::Add);
            match thread.operate(&self.arena, host, size, operation) {
                Some(found) if addend.is_some() || found == old => return found,
                Some(found) => old = found,
                None => break,
            }
        }
        self.write_in(span, address, &change(old).to_le_bytes()[..size]);
        old
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn only_an_allocations_own_pages_can_be_reached() {
        let mut memory = Memory::new().unwrap();
        let first = memory.allocate(Kind::Device, 100, 0).unwrap();
        let second = memory.allocate(Kind::Device, 100, 0).unwrap();
        assert!(memory.write(first + PAGE - 4, &[1; 4]));
        assert!(!memory.write(first + PAGE - 2, &[1; 4]));
        assert!(!memory.read(second - 1, &mut [0]));
        memory.free(first);
        assert!(!memory.read(first, &mut [0]));
        assert_ne!(memory.allocate(Kind::Device, 100, 0), Some(first));
    }

    #[test]
    fn addresses_are_reused_once_they_run_out() {
        let mut memory = Memory::new().unwrap();
        let kept = memory.allocate(Kind::Device, 1 << 30, 0).unwrap();
        for _ in 0..20 {
            let start = memory.allocate(Kind::Device, 5 << 30, 0).unwrap();
            assert!(start > kept + (1 << 30) && start + (5 << 30) < DEVICE_ONLY.end);
            memory.free(start);
        }
        assert_eq!(memory.allocate(Kind::Device, CAPACITY, 0), None);
    }

    #[test]
    fn a_guarded_allocation_is_not_reused_when_addresses_run_out() {
        let mut memory = Memory::new().unwrap();
        memory.guard();
        let kept = memory.allocate(Kind::Device, 100, 0).unwrap();
        let mut freed = Vec::new();
        for _ in 0..100 {
            let start = memory.allocate(Kind::Device, 1 << 30, 0).unwrap();
            assert!(!freed.iter().rev().take(8).any(|old: &u64| old.abs_diff(start) < 1 << 30));
            memory.free(start);
            assert!(
                memory.neighbours(start + 8).any(|(it, is_freed)| is_freed && it.start == start)
            );
            freed.push(start);
        }
        assert!(memory.find(kept).is_some());
        // The quarantine gives way where it must.
        for _ in 0..3 {
            let start = memory.allocate(Kind::Device, 15 << 30, 0).unwrap();
            memory.free(start);
        }
    }

    #[test]
    fn freed_memory_goes_back_to_the_system() {
        let mut memory = Memory::new().unwrap();
        let file = std::fs::File::from(memory.arena_file().try_clone_to_owned().unwrap());
        let start = memory.allocate(Kind::Pinned, 1 << 20, 0).unwrap();
        assert!(memory.write(start, &vec![1; 1 << 20]));
        assert!(file.metadata().unwrap().blocks() >= 2048);
        memory.free(start);
        assert_eq!(file.metadata().unwrap().blocks(), 0);
    }
}
