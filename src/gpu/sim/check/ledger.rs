//! Who has touched each byte of a block's shared memory since its last barrier.
//!
//! For each kind of access a cell keeps the first that it has had, and the first from another wave.
//! So whichever wave comes next, one of the two is not its own if any earlier one was not.

use std::collections::{BTreeMap, BTreeSet};

use super::{Actor, DEPTH, Finding, Part, Settled, Suspicion, Trail, trail};
use crate::gpu::sim::exec::{AccessKind, DataAccess};
use crate::isa::Lane;

/// An access: from the top, one more than the number of its [`Origin`], its wave and its lane.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Entry(u32);

impl Entry {
    const NONE: Self = Self(0);
    const MOST_ORIGINS: usize = (1 << 21) - 1;

    fn new(origin: usize, wave: usize, lane: Lane) -> Self {
        Self((origin as u32 + 1) << 11 | (wave as u32) << 6 | u32::from(lane.0))
    }

    fn origin(self) -> usize {
        (self.0 >> 11) as usize - 1
    }

    fn wave(self) -> usize {
        (self.0 >> 6 & 31) as usize
    }

    fn lane(self) -> Lane {
        Lane(self.0 as u8 & 63)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    /// The rest is void unless this is the ledger's.
    page: u32,
    /// A bit for each [`AccessKind`] that has entries.
    kinds: u32,
    entries: [[Entry; 2]; 3],
}

/// An instruction, as reached through certain calls.
struct Origin {
    trail: Trail,
    /// A load that starts an atomic operation counts as that.
    kind: AccessKind,
}

pub struct Ledger {
    size: u64,
    /// As many as have been needed. Each is for `1 << shift` bytes: a word, until one is split.
    cells: Vec<Cell>,
    shift: u32,
    page: u32,
    origins: Vec<Origin>,
    numbers: BTreeMap<Trail, usize>,
    /// Pairs of origins that are known to be [`Settled`].
    settled: BTreeSet<(usize, usize)>,
}

impl Ledger {
    pub fn new(size: u64) -> Self {
        let (cells, origins, numbers, settled) = Default::default();
        Self { size, cells, shift: 2, page: 0, origins, numbers, settled }
    }

    /// Forgets all accesses so far.
    pub fn turn_page(&mut self) {
        self.page = self.page.wrapping_add(1);
    }

    /// Enters an access, unless it races with an earlier one. `loads` is as in [`super::Checker`].
    pub fn enter(
        &mut self,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        loads: &BTreeMap<Trail, bool>,
        settled: &Settled,
    ) -> Option<Suspicion> {
        let Some(origin) = self.origin(access.kind, actor, loads) else {
            return Some(Suspicion::NewLoad);
        };
        let (kind, size) = (self.origins[origin].kind, access.size);
        let rivals = match kind {
            AccessKind::Write => 0b111,
            _ => 0b111 & !(1 << kind as u32),
        };
        for lane in access.distinct().iter() {
            let address = access.addresses[usize::from(lane.0)];
            if address.saturating_add(size as u64) > self.size {
                continue;
            }
            let (entry, page) = (Entry::new(origin, actor.index, lane), self.page);
            for index in self.cover(address as usize, size) {
                let cell = &mut self.cells[index];
                if cell.page != page {
                    *cell = Cell { page, ..Cell::default() };
                }
                if cell.kinds & rivals != 0
                    && let Some(finding) = self.race(index, rivals, entry, settled)
                {
                    return Some(Suspicion::Certain(finding));
                }
                let cell = &mut self.cells[index];
                cell.kinds |= 1 << kind as u32;
                match &mut cell.entries[kind as usize] {
                    [first @ Entry::NONE, _] => *first = entry,
                    [first, second @ Entry::NONE] if first.wave() != actor.index => *second = entry,
                    _ => {}
                }
            }
        }
        None
    }

    /// The cells of exactly these bytes.
    #[inline]
    fn cover(&mut self, address: usize, size: usize) -> std::ops::Range<usize> {
        if self.shift != 0 && (address | size) & 3 != 0 {
            self.cells = self.cells.iter().flat_map(|cell| [*cell; 4]).collect();
            self.shift = 0;
        }
        let cells = address >> self.shift..(address + size) >> self.shift;
        if self.cells.len() < cells.end {
            self.cells.resize(cells.end.next_multiple_of(128), Cell::default());
        }
        cells
    }

    /// `None` for a load that has yet to be judged.
    fn origin(
        &mut self,
        kind: AccessKind,
        actor: Actor<'_>,
        loads: &BTreeMap<Trail, bool>,
    ) -> Option<usize> {
        let mut addresses = [0; DEPTH + 1];
        let count = addresses.iter_mut().zip(trail(actor.wave)).map(|(to, at)| *to = at).count();
        let whole = &addresses[..count];
        if let Some(number) = self.numbers.get(whole) {
            return Some(*number);
        }
        let is_seed = kind == AccessKind::Read && *loads.get(whole)?;
        let kind = if is_seed { AccessKind::Update } else { kind };
        // Only recursion makes so many, and then its calls are left out.
        let trail = if self.origins.len() < Entry::MOST_ORIGINS / 2 { whole } else { &whole[..1] };
        Some(*self.numbers.entry(trail.into()).or_insert_with(|| {
            self.origins.push(Origin { trail: trail.into(), kind });
            self.origins.len() - 1
        }))
    }

    /// `rivals` has a bit for each kind of access that `entry` may race with.
    fn race(
        &mut self,
        cell: usize,
        rivals: u32,
        entry: Entry,
        settled: &Settled,
    ) -> Option<Finding> {
        let kinds = self.cells[cell].entries.into_iter().enumerate();
        let earlier = kinds.filter(|(kind, _)| rivals >> kind & 1 != 0).flat_map(|(_, both)| both);
        for other in earlier.filter(|other| *other != Entry::NONE && other.wave() != entry.wave()) {
            let pair = (entry.origin(), other.origin());
            if self.settled.contains(&pair) {
                continue;
            }
            let parts = [entry, other].map(|entry| self.part(entry));
            if !settled.has(&parts) {
                let offset = cell << self.shift;
                let text = format!(
                    "race on shared memory at offset {offset}, with no barrier between two waves"
                );
                return Some(Finding::trap(text, parts.into()));
            }
            self.settled.insert(pair);
        }
        None
    }

    fn part(&self, entry: Entry) -> Part {
        let Origin { trail, kind } = &self.origins[entry.origin()];
        let action = kind.name();
        Part { action, wave: entry.wave(), lane: entry.lane(), trail: trail.clone() }
    }
}
