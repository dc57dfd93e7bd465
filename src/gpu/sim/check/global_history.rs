//! Holds each access to global memory against the earlier ones to its words.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::block_order::{BlockOrder, Gap, Role, channels_of};
use super::defect::Part;
use super::host_stacks::HostStack;
use super::races::Access;
use super::sites::{SiteId, Sites};
use super::stream_order::Issued;
use super::word_history::{Entry, Gaps, Note, Page, Pages, Record, WORDS, made};
use crate::gpu::sim::memory::{Memory, PAGE};
use crate::gpu::{Act, Check, Deed};
use crate::isa::Lane;
use crate::isa::amdgpu::exec::{AccessKind, DataAccess, Run};

/// Records are sifted when there are so many, or twice as many as were left the last time.
const MIN_RECORDS: usize = 1 << 15;
const MAX_EARLY_RUNS: usize = 1 << 10;

/// What a block keeps for the history.
#[derive(Default)]
pub struct BlockRecords {
    /// The latest record for each wave and site, and the sifting that those numbers are from.
    latest: HashMap<(u8, SiteId), u32, FixedState>,
    sifting: u32,
    /// The reads that the block has made ahead of its turn, each with the number of its runs.
    early: Vec<(Note, u8)>,
    runs: Vec<Run>,
}

impl BlockRecords {
    /// Whether there are so many early reads that more may soon be refused.
    pub fn is_crowded(&self) -> bool {
        self.runs.len() > MAX_EARLY_RUNS / 2
    }
}

/// A race on global memory, which has yet to be put into words.
pub struct Clash {
    pub address: u64,
    pub gap: Gap,
    pub parts: Vec<Part>,
    pub calls: Vec<(Deed, Arc<HostStack>)>,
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

    fn record(&mut self, note: Note, order: &BlockOrder, own: &mut BlockRecords) -> u32 {
        if self.records.len() >= self.limit.max(MIN_RECORDS) {
            self.sift();
        }
        if std::mem::replace(&mut own.sifting, self.siftings) != self.siftings {
            own.latest.clear();
        }
        let number = own.latest.entry((note.wave, note.site)).or_default();
        if self.records.get((*number as usize).wrapping_sub(1)).is_none_or(|last| last.note != note)
        {
            self.records.push(Record { block: Arc::clone(&order.trace), note });
            *number = self.records.len() as u32;
        }
        *number
    }

    /// A poll that reads what a plain store has written shows that to be a signal.
    pub fn observe(&mut self, access: &DataAccess<'_>, order: &mut BlockOrder) {
        for (_, address) in access.iter() {
            let page = self.pages.get(&(address / PAGE)).and_then(|it| it.writes.as_ref());
            let number = page.map_or(0, |page| page[address as usize / 4 % WORDS].record());
            if let Some(record) = self.records.get_mut((number as usize).wrapping_sub(1))
                && record.note.role == Role::Write
            {
                let channels = channels_of(access);
                record.note.role = Role::Signal;
                record.block.publish_all(channels);
                return order.acquire(channels);
            }
        }
    }

    /// Keeps a read for [`Self::enter_early_reads`], unless it may race.
    pub fn put_off(&self, access: &Access<'_>, order: &BlockOrder, own: &mut BlockRecords) -> bool {
        let (note, before) = (Note::of(access, order), own.runs.len());
        let mut gaps = Gaps::new(&self.records, order, note.wave);
        own.runs.extend(access.data.runs());
        let is_safe = |run: &Run| {
            let Range { start, end } = run.bytes();
            (start / PAGE..end.div_ceil(PAGE)).all(|number| {
                let Some(writes) = self.pages.get(&number).and_then(|it| it.writes.as_ref()) else {
                    return true;
                };
                let within = |at: u64| at.saturating_sub(number * PAGE).min(PAGE) as usize;
                writes[within(start) / 4..within(end).div_ceil(4)]
                    .iter()
                    .all(|it| gaps.after(*it, 0).is_none())
            })
        };
        let is_kept = before < MAX_EARLY_RUNS && own.runs[before..].iter().all(is_safe);
        match is_kept {
            true => own.early.push((note, (own.runs.len() - before) as u8)),
            false => own.runs.truncate(before),
        }
        is_kept
    }

    pub fn enter_early_reads(&mut self, order: &BlockOrder, own: &mut BlockRecords) {
        let mut runs = std::mem::take(&mut own.runs).into_iter();
        for (note, count) in std::mem::take(&mut own.early) {
            self.post(note, runs.by_ref().take(count.into()), order, own, None);
        }
    }

    /// Enters an access, as far as the first lane that races.
    pub fn enter(
        &mut self,
        access: &Access<'_>,
        order: &BlockOrder,
        own: &mut BlockRecords,
        memory: &Memory,
    ) -> Option<Clash> {
        self.post(Note::of(access, order), access.data.runs(), order, own, Some((access, memory)))
    }

    /// Looks for a race only if the `live` access is given.
    fn post(
        &mut self,
        note: Note,
        runs: impl Iterator<Item = Run>,
        order: &BlockOrder,
        own: &mut BlockRecords,
        live: Option<(&Access<'_>, &Memory)>,
    ) -> Option<Clash> {
        let (record, size, kind) =
            (self.record(note, order, own), usize::from(note.size), note.role.kind());
        let Self { pages, records, known, .. } = self;
        let mut gaps = Gaps::new(records, order, note.wave);
        let mut race = |(lane, address): (Lane, u64), bytes: u32, other: Entry, gap: Gap| {
            let ((access, _), earlier) = (live?, &records[other.record() as usize - 1]);
            let pair = (note.site, earlier.note.site);
            if (kind == AccessKind::Update && earlier.note.role.kind() == kind)
                || known.contains(&pair)
            {
                return None;
            }
            let parts = vec![
                access.actor.part(note.role.act(), lane),
                earlier.part(other, bytes, access.sites),
            ];
            if access.known.has(Check::Races, &parts) {
                known.insert(pair);
                return None;
            }
            Some(Clash { address, gap, parts, calls: Vec::new() })
        };
        let repeats = |lane: Lane, address: u64| {
            let old = &mut [0; 16][..size.min(16)];
            live.is_some_and(|(access, memory)| {
                memory.read_in_place(address, old) && access.repeats(lane, old)
            })
        };
        for run in runs {
            let mut number = run.address / PAGE;
            let mut page = pages.entry(number).or_default();
            if page.enter_whole(run, record, kind, &mut gaps).is_some() {
                continue;
            }
            for (lane, address) in run.iter() {
                for (word, bytes) in words(address, size) {
                    if word / WORDS as u64 != number {
                        number = word / WORDS as u64;
                        page = pages.entry(number).or_default();
                    }
                    let (at, mut new) = (word as usize % WORDS, Entry::new(record, bytes, lane));
                    let entry = |page: &Page| page.as_ref().map_or(Entry(0), |page| page[at]);
                    let (write, reads) =
                        (entry(&page.writes), [entry(&page.reads[0]), entry(&page.reads[1])]);
                    if write.bytes() & bytes != 0
                        && let Some(gap) = gaps.after(write, 0)
                    {
                        if note.role.act() == Act::Write && repeats(lane, address) {
                            new.0 |= Entry::AGREED;
                        } else if (kind != AccessKind::Read || write.0 & Entry::AGREED == 0)
                            && let Some(race) = race((lane, address), bytes, write, gap)
                        {
                            return Some(race);
                        }
                    }
                    if kind == AccessKind::Read {
                        if let Some(plane) = gaps.place_of_read(reads) {
                            made(&mut page.reads[plane])[at].replace(new, size);
                        }
                        continue;
                    }
                    for (plane, read) in (1..).zip(reads).filter(|(_, it)| it.bytes() & bytes != 0)
                    {
                        if new.0 & Entry::AGREED == 0
                            && let Some(gap) = gaps.after(read, plane)
                            && let Some(race) = race((lane, address), bytes, read, gap)
                        {
                            return Some(race);
                        }
                    }
                    made(&mut page.writes)[at].replace(new, size);
                }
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

/// The number of each word that some bytes are in, and a bit for each of those.
#[inline]
fn words(address: u64, size: usize) -> impl Iterator<Item = (u64, u32)> {
    let end = address.saturating_add(size as u64);
    (address / 4..end.div_ceil(4)).map(move |word| {
        let (before, within) = (address.saturating_sub(4 * word), (end - 4 * word).min(4));
        (word, ((1 << within) - 1) >> before << before)
    })
}
