//! Who has touched each byte of a block's shared memory since its last barrier.
//!
//! For each kind of access a cell keeps the first that it has had, and the first from another wave.
//! So whichever wave comes next, one of the two is not its own if any earlier one was not.

use std::collections::{BTreeSet, HashMap};

use foldhash::fast::FixedState;

use super::block_order::{BlockOrder, Role};
use super::defect::{Defect, Part};
use super::races::Access;
use super::sites::SiteId;
use crate::gpu::Check;
use crate::isa::amdgpu::exec::{AccessKind, LANES};
use crate::isa::{Lane, LaneMask};

/// The most accesses that wait to be put into cells.
const BACKLOG: usize = 1024;
/// Further origins have no ticks, so there are at most a few for each site.
const MAX_TIMED_ORIGINS: usize = 1 << 16;

/// An access: from the top, the number of its [`Origin`], its wave and its lane.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Entry(u32);

impl Entry {
    fn new(origin: usize, wave: usize, lane: Lane) -> Self {
        Self((origin as u32) << 11 | (wave as u32) << 6 | u32::from(lane.0))
    }

    fn origin(self) -> usize {
        (self.0 >> 11) as usize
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
    /// The rest of the cell is void unless this is the history's current epoch.
    epoch: u32,
    /// A bit for each [`AccessKind`] that has entries.
    kinds: u32,
    /// Two entries for each [`AccessKind`], which are the same until there has been another wave.
    entries: [[Entry; 2]; 3],
}

impl Cell {
    /// Records an access, and returns the kinds that the cell had before.
    #[inline(always)]
    fn enter(&mut self, epoch: u32, kind: AccessKind, entry: Entry) -> u32 {
        let (before, bit) = (if self.epoch == epoch { self.kinds } else { 0 }, 1 << kind as u32);
        let [first, second] = &mut self.entries[kind as usize];
        if before & bit == 0 {
            *first = entry;
            *second = entry;
            self.epoch = epoch;
            self.kinds = before | bit;
        } else if first == second && first.wave() != entry.wave() {
            *second = entry;
        }
        before
    }
}

/// A site in one role, so many of its wave's ticks after the last barrier.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Origin {
    site: SiteId,
    role: Role,
    ticks: u32,
}

/// An access that has yet to reach the cells.
struct Record {
    origin: usize,
    wave: usize,
    lanes: LaneMask,
    size: usize,
    offsets: [u32; LANES],
}

/// A bit for each kind of access that this one can race with.
fn rivals(kind: AccessKind) -> u32 {
    if kind == AccessKind::Write { 0b111 } else { 0b111 & !(1 << kind as u32) }
}

#[derive(Default)]
pub struct SharedHistory {
    size: u64,
    /// A bit for each kind of access since the last barrier.
    kinds: u32,
    /// Accesses that no earlier one can race with. Between many barriers there are only reads, and
    /// those then need no cells at all.
    backlog: Vec<Record>,
    /// As many cells as have been needed. Each is for `1 << shift` bytes: a word, until one is
    /// split.
    cells: Vec<Cell>,
    shift: u32,
    epoch: u32,
    origins: Vec<Origin>,
    numbers: HashMap<Origin, usize, FixedState>,
    /// The latest origin, after which the next one usually comes.
    latest: usize,
    /// Pairs of origins that are known to be [`KnownSites`](super::defect::KnownSites).
    known: BTreeSet<(usize, usize)>,
}

impl SharedHistory {
    pub fn new(size: u64) -> Self {
        Self { size, shift: 2, ..Self::default() }
    }

    /// Forgets all accesses so far.
    pub fn next_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
        self.kinds = 0;
        self.backlog.clear();
    }

    /// Enters an access, as far as the first lane that races. `shared` is the block's memory.
    pub fn enter(
        &mut self,
        access: &Access<'_>,
        order: &BlockOrder,
        shared: &[u8],
    ) -> Option<Defect> {
        let Access { data, actor, site, role, .. } = *access;
        if role == Role::Poll {
            return None;
        }
        let (wave, kind) = (actor.index, role.kind());
        let origin =
            self.origin(Origin { site, role, ticks: order.tick(wave) - order.floor(wave) });
        let record =
            Record { origin, wave, lanes: data.lanes, size: data.size, offsets: data.offsets() };
        let is_alone = self.kinds & rivals(kind) == 0;
        self.kinds |= 1 << kind as u32;
        if is_alone && self.backlog.len() < BACKLOG {
            self.backlog.push(record);
            return None;
        }
        let mut backlog = std::mem::take(&mut self.backlog);
        backlog.drain(..).for_each(|earlier| drop(self.post(&earlier, |_, _, _| None)));
        self.backlog = backlog;
        self.post(&record, |this, cell, entry| this.race(cell, entry, access, order, shared))
    }

    /// Puts an access into its cells, until `race` finds one in a cell that has had a rival kind.
    fn post(
        &mut self,
        record: &Record,
        race: impl Fn(&mut Self, usize, Entry) -> Option<Defect>,
    ) -> Option<Defect> {
        let Record { origin, wave, size, .. } = *record;
        let (kind, mut previous) = (self.origins[origin].role.kind(), None);
        let rivals = rivals(kind);
        for lane in record.lanes.iter() {
            let address = record.offsets[usize::from(lane.0)];
            if previous.replace(address) == Some(address)
                || u64::from(address) + size as u64 > self.size
            {
                continue;
            }
            let (entry, epoch) = (Entry::new(origin, wave, lane), self.epoch);
            let cells = self.cover(address as usize, size);
            let mut kinds = 0;
            for cell in &mut self.cells[cells.clone()] {
                kinds |= cell.enter(epoch, kind, entry);
            }
            if kinds & rivals != 0
                && let Some(defect) = cells.into_iter().find_map(|at| race(self, at, entry))
            {
                return Some(defect);
            }
        }
        None
    }

    /// The cells of exactly these bytes.
    #[inline]
    fn cover(&mut self, address: usize, size: usize) -> std::ops::Range<usize> {
        if (address | size) & 3 != 0 && self.shift != 0 {
            self.split();
        }
        let cells = address >> self.shift..(address + size) >> self.shift;
        if self.cells.len() < cells.end {
            self.grow(cells.end);
        }
        cells
    }

    #[cold]
    fn split(&mut self) {
        self.cells = self.cells.iter().flat_map(|cell| [*cell; 4]).collect();
        self.shift = 0;
    }

    #[cold]
    fn grow(&mut self, count: usize) {
        self.cells.resize(count.next_multiple_of(128), Cell::default());
    }

    /// An origin with no ticks counts as made just after the barrier, which can only hide a race.
    fn origin(&mut self, mut origin: Origin) -> usize {
        if self.origins.len() >= MAX_TIMED_ORIGINS || origin.role == Role::Atomic {
            origin.ticks = 0;
        }
        let guess = [self.latest + 1, self.latest]
            .into_iter()
            .find(|at| self.origins.get(*at) == Some(&origin));
        self.latest = guess.unwrap_or_else(|| {
            *self.numbers.entry(origin).or_insert_with(|| {
                self.origins.push(origin);
                self.origins.len() - 1
            })
        });
        self.latest
    }

    /// `entry` is the access's own, and is in the cell already.
    fn race(
        &mut self,
        at: usize,
        entry: Entry,
        access: &Access<'_>,
        order: &BlockOrder,
        shared: &[u8],
    ) -> Option<Defect> {
        let (cell, kind) = (self.cells[at], access.role.kind());
        let kinds = cell.entries.into_iter().enumerate();
        let rivals = kinds.filter(|(other, _)| (rivals(kind) & cell.kinds) >> other & 1 != 0);
        for other in rivals.flat_map(|(_, both)| both).filter(|it| it.wave() != entry.wave()) {
            let (pair, earlier) = ((entry.origin(), other.origin()), self.origins[other.origin()]);
            let tick = order.floor(other.wave()) + earlier.ticks;
            if order.gap_within((other.wave(), tick, earlier.role), entry.wave()).is_none()
                || self.known.contains(&pair)
            {
                continue;
            }
            // Once two waves have stored the same value, it does not matter whose is read.
            let [first, second] = cell.entries[AccessKind::Write as usize];
            let has_two_writers =
                cell.kinds >> AccessKind::Write as u32 & 1 != 0 && first != second;
            let address = access.data.addresses[usize::from(entry.lane().0)] as usize;
            let repeats = || access.repeats(entry.lane(), &shared[address..][..access.data.size]);
            let is_harmless = match kind {
                AccessKind::Read => has_two_writers && earlier.role == Role::Write,
                _ => (has_two_writers || earlier.role.act() == access.role.act()) && repeats(),
            };
            if is_harmless {
                continue;
            }
            let parts = [entry, other].map(|entry| self.part(entry, access));
            if !access.known.has(Check::Races, &parts) {
                let place = place((at << self.shift) as u64);
                let text = format!("race on {place}, with no barrier between two waves");
                return Some(Defect::new(Check::Races, text, parts.into()));
            }
            self.known.insert(pair);
        }
        None
    }

    fn part(&self, entry: Entry, access: &Access<'_>) -> Part {
        let Origin { site, role, .. } = self.origins[entry.origin()];
        let call_stack = access.sites.call_stack(site).clone();
        Part { act: role.act(), block: None, wave: entry.wave(), lane: entry.lane(), call_stack }
    }
}

pub fn place(offset: u64) -> String {
    format!("shared memory at offset {offset}")
}
