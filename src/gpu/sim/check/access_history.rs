//! Who has touched each byte of a block's shared memory since its last barrier.
//!
//! For each kind of access a cell keeps the first that it has had, and the first from another wave.
//! So whichever wave comes next, one of the two is not its own if any earlier one was not.

use std::collections::{BTreeMap, BTreeSet};

use super::{Actor, CallStack, DEPTH, Defect, KnownSites, Part, Suspicion, call_stack};
use crate::gpu::Act;
use crate::isa::amdgpu::exec::{AccessKind, DataAccess, LANES};
use crate::isa::{Lane, LaneMask};

/// The most accesses that wait to be put into cells.
const BACKLOG: usize = 1024;

/// An access: from the top, the number of its [`Origin`], its wave and its lane.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Entry(u32);

impl Entry {
    const MAX_ORIGINS: usize = 1 << 21;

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

/// An instruction, as reached through certain calls.
struct Origin {
    call_stack: CallStack,
    /// A load that starts an atomic operation counts as that.
    kind: AccessKind,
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
pub struct AccessHistory {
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
    numbers: BTreeMap<CallStack, usize>,
    /// Pairs of origins that are known to be [`KnownSites`].
    known: BTreeSet<(usize, usize)>,
}

impl AccessHistory {
    pub fn new(size: u64) -> Self {
        Self { size, shift: 2, ..Self::default() }
    }

    /// Forgets all accesses so far.
    pub fn next_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
        self.kinds = 0;
        self.backlog.clear();
    }

    /// Enters an access. `loads` is as in [`super::Checker`].
    pub fn enter(
        &mut self,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        loads: &BTreeMap<CallStack, bool>,
        known: &KnownSites,
    ) -> Option<Suspicion> {
        let Some(origin) = self.origin(access.kind, actor, loads) else {
            return Some(Suspicion::NewLoad);
        };
        let (kind, lanes, size) = (self.origins[origin].kind, access.lanes, access.size);
        let record = Record { origin, wave: actor.index, lanes, size, offsets: access.offsets() };
        let is_alone = self.kinds & rivals(kind) == 0;
        self.kinds |= 1 << kind as u32;
        if is_alone && self.backlog.len() < BACKLOG {
            self.backlog.push(record);
            return None;
        }
        let mut backlog = std::mem::take(&mut self.backlog);
        backlog.drain(..).for_each(|earlier| drop(self.post(&earlier, known)));
        self.backlog = backlog;
        self.post(&record, known).map(Suspicion::Certain)
    }

    /// Puts an access into its cells, as far as the first lane that races.
    fn post(&mut self, record: &Record, known: &KnownSites) -> Option<Defect> {
        let Record { origin, wave, size, .. } = *record;
        let (kind, mut previous) = (self.origins[origin].kind, None);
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
                && let Some(defect) =
                    cells.into_iter().find_map(|at| self.race(at, rivals, entry, known))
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

    /// The number of an access's origin, or `None` for a load that has yet to be examined.
    fn origin(
        &mut self,
        kind: AccessKind,
        actor: Actor<'_>,
        loads: &BTreeMap<CallStack, bool>,
    ) -> Option<usize> {
        let mut addresses = [0; DEPTH + 1];
        let count =
            addresses.iter_mut().zip(call_stack(actor.wave)).map(|(to, at)| *to = at).count();
        let whole = &addresses[..count];
        if let Some(number) = self.numbers.get(whole) {
            return Some(*number);
        }
        let is_seed = kind == AccessKind::Read && *loads.get(whole)?;
        let kind = if is_seed { AccessKind::Update } else { kind };
        // Only recursion makes so many, and then its calls are left out.
        let call_stack =
            if self.origins.len() < Entry::MAX_ORIGINS / 2 { whole } else { &whole[..1] };
        Some(*self.numbers.entry(call_stack.into()).or_insert_with(|| {
            self.origins.push(Origin { call_stack: call_stack.into(), kind });
            self.origins.len() - 1
        }))
    }

    /// `rivals` has a bit for each kind of access that `entry` may race with.
    fn race(
        &mut self,
        cell: usize,
        rivals: u32,
        entry: Entry,
        known: &KnownSites,
    ) -> Option<Defect> {
        let rivals = rivals & self.cells[cell].kinds;
        let kinds = self.cells[cell].entries.into_iter().enumerate();
        let earlier = kinds.filter(|(kind, _)| rivals >> kind & 1 != 0).flat_map(|(_, both)| both);
        for other in earlier.filter(|other| other.wave() != entry.wave()) {
            let pair = (entry.origin(), other.origin());
            if self.known.contains(&pair) {
                continue;
            }
            let parts = [entry, other].map(|entry| self.part(entry));
            if !known.has(&parts) {
                let offset = cell << self.shift;
                let text = format!(
                    "race on shared memory at offset {offset}, with no barrier between two waves"
                );
                return Some(Defect::trap(text, parts.into()));
            }
            self.known.insert(pair);
        }
        None
    }

    fn part(&self, entry: Entry) -> Part {
        let Origin { call_stack, kind } = &self.origins[entry.origin()];
        let act = Act::from(*kind);
        Part { act, wave: entry.wave(), lane: entry.lane(), call_stack: call_stack.clone() }
    }
}
