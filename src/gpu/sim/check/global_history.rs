//! Who has last written and read each word of global memory.
//!
//! A word has an entry for its last write and for two reads that nothing orders. Each kind takes
//! memory only for the pages that have had it. An entry names a record, which all lanes of an
//! instruction share.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::block_order::{BlockOrder, BlockTrace, Gap, Role, channels_of};
use super::defect::Part;
use super::races::Access;
use super::sites::{SiteId, Sites};
use super::stream_order::Issued;
use crate::gpu::Check;
use crate::gpu::sim::memory::{Memory, PAGE};
use crate::isa::Lane;
use crate::isa::amdgpu::exec::AccessKind;

const WORDS: usize = PAGE as usize / 4;
/// Records are sifted when there are so many, or twice as many as were left the last time.
const MIN_RECORDS: usize = 1 << 15;

/// From the top: a record's number, whether an unordered store has had the same value, a bit for each
/// byte, and the lane of the first of those. Zero is no access.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry(u32);

impl Entry {
    const MAX_RECORDS: usize = 1 << 21;
    const AGREED: u32 = 1 << 10;

    #[inline]
    fn new(record: u32, bytes: u32, lane: Lane) -> Self {
        Self(record << 11 | bytes << 6 | u32::from(lane.0))
    }

    #[inline]
    fn record(self) -> u32 {
        self.0 >> 11
    }

    #[inline]
    fn bytes(self) -> u32 {
        self.0 >> 6 & 15
    }

    /// The lane that has touched the first of these bytes, if each touches `size`.
    #[inline]
    fn lane(self, bytes: u32, size: usize) -> Lane {
        let distance = bytes.trailing_zeros().wrapping_sub(self.bytes().trailing_zeros());
        Lane((self.0 & 63).wrapping_add(distance / size as u32) as u8 & 63)
    }

    /// Takes this entry's place. Neighbouring lanes that share a word share an entry.
    #[inline]
    fn replace(&mut self, new: Self, size: usize) {
        let is_next = size < 4
            && self.record() == new.record()
            && self.lane(new.bytes(), size) == new.lane(new.bytes(), size);
        self.0 = if is_next { self.0 | new.bytes() << 6 } else { new.0 };
    }
}

type Page = Option<Box<[Entry; WORDS]>>;

#[derive(Default)]
struct Pages {
    writes: Page,
    reads: [Page; 2],
}

fn made(page: &mut Page) -> &mut [Entry; WORDS] {
    page.get_or_insert_with(|| Box::new([Entry(0); WORDS]))
}

/// One wave's accesses from one site, within one tick.
#[derive(Clone)]
struct Record {
    block: Arc<BlockTrace>,
    site: SiteId,
    tick: u32,
    wave: u8,
    role: Role,
    size: u8,
}

/// A block's latest record for each wave and site, and the sifting that those numbers are from.
#[derive(Default)]
pub struct RecentRecords(u32, HashMap<(u8, SiteId), u32, FixedState>);

pub struct Race {
    pub address: u64,
    pub parts: Vec<Part>,
    pub gap: Gap,
}

#[derive(Default)]
pub struct GlobalHistory {
    pages: HashMap<u64, Pages, FixedState>,
    /// A record's number is one more than its place.
    records: Vec<Record>,
    limit: usize,
    siftings: u32,
    /// The number of the latest work that has records.
    latest: u64,
    /// Pairs of sites that are known to be [`KnownSites`](super::defect::KnownSites).
    known: HashSet<(SiteId, SiteId), FixedState>,
}

/// Answers what is missing between records and one access. Most questions are the same as the last.
struct Gaps<'a> {
    records: &'a [Record],
    order: &'a BlockOrder,
    wave: usize,
    last: [(u32, Option<Gap>); 3],
}

impl Gaps<'_> {
    #[inline]
    fn after(&mut self, entry: Entry, plane: usize) -> Option<Gap> {
        if entry.record() != self.last[plane].0 {
            let record = self.records.get((entry.record() as usize).wrapping_sub(1));
            let gap = record.and_then(|it| {
                self.order.gap(&it.block, (it.wave.into(), it.tick, it.role), self.wave)
            });
            self.last[plane] = (entry.record(), gap);
        }
        self.last[plane].1
    }
}

impl GlobalHistory {
    /// Forgets all if the host had waited for it before it issued this work.
    pub fn begin(&mut self, launch: &Issued) {
        if launch.floor() >= self.latest {
            self.clear();
        }
        self.latest = self.latest.max(launch.number);
    }

    fn clear(&mut self) {
        (self.pages, self.records, self.limit) = Default::default();
        self.siftings += 1;
    }

    pub fn forget(&mut self, range: &Range<u64>) {
        let pages = range.start / PAGE..range.end.div_ceil(PAGE);
        if pages.end - pages.start < self.pages.len() as u64 {
            pages.for_each(|page| drop(self.pages.remove(&page)));
        } else {
            self.pages.retain(|page, _| !pages.contains(page));
        }
    }

    /// Drops the records that no entry names. If too many are left, all is forgotten.
    fn sift(&mut self) {
        let (old, mut count) = (std::mem::take(&mut self.records), 0);
        let mut numbers = vec![0; old.len() + 1];
        let planes =
            self.pages.values_mut().flat_map(|it| it.reads.iter_mut().chain([&mut it.writes]));
        for page in planes.flatten() {
            count += WORDS;
            for entry in page.iter_mut().filter(|entry| entry.0 != 0) {
                let number = &mut numbers[entry.record() as usize];
                if *number == 0 {
                    self.records.push(old[entry.record() as usize - 1].clone());
                    *number = self.records.len() as u32;
                }
                entry.0 = *number << 11 | entry.0 & 0x7ff;
            }
        }
        self.limit = (2 * self.records.len()).max(count / 32).min(Entry::MAX_RECORDS - 1);
        self.siftings += 1;
        if self.records.len() > Entry::MAX_RECORDS / 4 * 3 {
            self.clear();
        }
    }

    fn record(
        &mut self,
        access: &Access<'_>,
        order: &BlockOrder,
        recent: &mut RecentRecords,
    ) -> u32 {
        let Access { site, role, .. } = *access;
        let (wave, tick) = (access.actor.index as u8, order.tick(access.actor.index));
        if self.records.len() >= self.limit.max(MIN_RECORDS) {
            self.sift();
        }
        if std::mem::replace(&mut recent.0, self.siftings) != self.siftings {
            recent.1.clear();
        }
        let number = recent.1.entry((wave, site)).or_default();
        let last = self.records.get((*number as usize).wrapping_sub(1));
        if last.is_none_or(|last| (last.tick, last.role) != (tick, role)) {
            let (block, size) = (Arc::clone(&order.trace), access.data.size as u8);
            self.records.push(Record { block, site, tick, wave, role, size });
            *number = self.records.len() as u32;
        }
        *number
    }

    /// A poll or an atomic that reads what a plain store has written shows that to be a signal.
    pub fn observe(&self, access: &Access<'_>, order: &mut BlockOrder) {
        for (_, address) in access.data.iter() {
            let page = self.pages.get(&(address / PAGE)).and_then(|it| it.writes.as_ref());
            let number = page.map_or(0, |page| page[address as usize / 4 % WORDS].record());
            if let Some(record) = self.records.get((number as usize).wrapping_sub(1))
                && record.role == Role::Write
            {
                let channels = channels_of(access.data);
                record.block.publish_all(channels);
                return order.acquire(channels);
            }
        }
    }

    /// Enters an access, as far as the first lane that races.
    pub fn enter(
        &mut self,
        access: &Access<'_>,
        order: &BlockOrder,
        recent: &mut RecentRecords,
        memory: &Memory,
    ) -> Option<Race> {
        let (record, size, kind) =
            (self.record(access, order, recent), access.data.size, access.role.kind());
        let Self { pages, records, known, .. } = self;
        let mut gaps = Gaps { records, order, wave: access.actor.index, last: [(0, None); 3] };
        let mut race = |(lane, address): (Lane, u64), bytes: u32, other: Entry, gap: Gap| {
            let earlier = &records[other.record() as usize - 1];
            let both_mark = kind == AccessKind::Update && earlier.role.kind() == kind;
            if both_mark || known.contains(&(access.site, earlier.site)) {
                return None;
            }
            let own = access.actor.part(access.role.act(), lane);
            let parts = vec![own, earlier.part(other, bytes, access.sites)];
            if access.known.has(Check::Races, &parts) {
                known.insert((access.site, earlier.site));
                return None;
            }
            Some(Race { address, parts, gap })
        };
        let (mut number, mut page, mut previous) = (u64::MAX, &mut Pages::default(), None);
        for (lane, address) in access.data.iter() {
            if previous.replace(address) == Some(address) {
                continue;
            }
            for (word, bytes) in words(address, size) {
                if word / WORDS as u64 != number {
                    number = word / WORDS as u64;
                    page = pages.entry(number).or_default();
                }
                let (at, mut own) = (word as usize % WORDS, Entry::new(record, bytes, lane));
                let entry = |page: &Page| page.as_ref().map_or(Entry(0), |page| page[at]);
                let is_same = || {
                    let mut old = [0; 16];
                    let old = &mut old[..size.min(16)];
                    memory.read_in_place(address, old) && access.repeats(lane, old)
                };
                let write = entry(&page.writes);
                if write.bytes() & bytes != 0
                    && let Some(gap) = gaps.after(write, 0)
                {
                    if is_same() {
                        own.0 |= Entry::AGREED;
                    } else if (kind != AccessKind::Read || write.0 & Entry::AGREED == 0)
                        && let Some(race) = race((lane, address), bytes, write, gap)
                    {
                        return Some(race);
                    }
                }
                let reads = [entry(&page.reads[0]), entry(&page.reads[1])];
                if kind == AccessKind::Read {
                    // One of the two should be another block's, since a barrier may order the rest.
                    let plane = match gaps.after(reads[0], 1) {
                        None => 0,
                        Some(Gap::Barrier)
                            if gaps.after(reads[1], 2).is_some_and(|it| it != Gap::Barrier) =>
                        {
                            continue;
                        }
                        Some(_) => 1,
                    };
                    made(&mut page.reads[plane])[at].replace(own, size);
                    continue;
                }
                for (plane, read) in (1..).zip(reads).filter(|(_, it)| it.bytes() & bytes != 0) {
                    if own.0 & Entry::AGREED == 0
                        && let Some(gap) = gaps.after(read, plane)
                        && let Some(race) = race((lane, address), bytes, read, gap)
                    {
                        return Some(race);
                    }
                }
                made(&mut page.writes)[at].replace(own, size);
            }
        }
        None
    }

    /// An access to these bytes that nothing orders with a copy, a fill or a free.
    pub fn rival_of(
        &self,
        (work, writes): (&Issued, bool),
        range: Range<u64>,
        sites: &Sites,
    ) -> Option<(u64, Part)> {
        if work.floor() >= self.latest {
            return None;
        }
        let mut harmless = 0;
        let numbers = range.start / PAGE..range.end.div_ceil(PAGE);
        for (number, page) in numbers.filter_map(|it| Some((it, self.pages.get(&it)?))) {
            let reads = page.reads.iter().filter(|_| writes);
            for plane in [&page.writes].into_iter().chain(reads).flatten() {
                let (start, end) =
                    (range.start.max(number * PAGE), range.end.min((number + 1) * PAGE));
                for (word, bytes) in words(start, (end - start) as usize) {
                    let entry = plane[word as usize % WORDS];
                    if entry.bytes() & bytes == 0 || entry.record() == harmless {
                        continue;
                    }
                    let record = &self.records[entry.record() as usize - 1];
                    if !record.block.launch.is_ordered_with(work) {
                        return Some((start.max(4 * word), record.part(entry, bytes, sites)));
                    }
                    harmless = entry.record();
                }
            }
        }
        None
    }
}

impl Record {
    fn part(&self, entry: Entry, bytes: u32, sites: &Sites) -> Part {
        Part {
            act: self.role.act(),
            block: Some(Arc::clone(&self.block)),
            wave: self.wave.into(),
            lane: entry.lane(bytes & entry.bytes(), self.size.into()),
            call_stack: sites.call_stack(self.site).clone(),
        }
    }
}

/// The number of each word that some bytes are in, and a bit for each of those.
#[inline]
fn words(address: u64, size: usize) -> impl Iterator<Item = (u64, u32)> {
    let end = address.saturating_add(size as u64);
    (address / 4..end.div_ceil(4)).map(move |word| {
        let (before, within) = (address.saturating_sub(4 * word), (end - 4 * word).min(4));
        (word, ((1 << within) - 1) >> before << before)
    })
}
