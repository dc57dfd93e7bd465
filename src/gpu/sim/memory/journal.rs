//! What memory has held, for a history that is divided into epochs.
//!
//! A page is saved before an epoch first changes it. The host can change shared pages unseen, so
//! such a page is saved at a wave's first access, and each load is held against what waves have
//! seen. Whatever reaches waves from outside becomes a [`Patch`], for a replay to repeat.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::PAGE;
use crate::isa::FastMap;

pub type Bytes = [u8; PAGE as usize];
pub type Page = Arc<Bytes>;

const ZEROS: Bytes = [0; _];
static ZERO_PAGE: LazyLock<Page> = LazyLock::new(|| ZEROS.into());
/// What it takes to keep a page, beyond its bytes.
const OVERHEAD: u64 = 128;
/// A longer write of the server's ends the epoch, and so need not be kept.
const MAX_PATCH: usize = 256;

#[derive(Clone, Debug)]
pub struct Patch {
    pub address: u64,
    pub bytes: Box<[u8]>,
}

/// What the journal has of one epoch.
#[derive(Default)]
struct Record {
    saved: Vec<u64>,
    size: u64,
    /// By their number in the epoch, the atomic operations that have found a value of the host's.
    found: FastMap<u64, u64>,
    /// The pages that were allocated, with `true`, or freed.
    mappings: Vec<(Range<u64>, bool)>,
}

#[derive(Default)]
pub struct Journal {
    /// The last is the present epoch. With none, nothing is kept.
    records: VecDeque<Record>,
    /// The number of the first record's epoch.
    first: u64,
    /// What a page has held at the start of some epochs, oldest first.
    versions: FastMap<u64, VecDeque<(u64, Page)>>,
    last_saved: Option<u64>,
    size: u64,
    pub limit: u64,
    /// The shared pages as waves know them, in this epoch and at the end of the one before.
    seen: FastMap<u64, Page>,
    seen_before: FastMap<u64, Page>,
    /// The patches that the log has yet to take, each with the count of instructions that its
    /// wave had executed before it, if it came within a turn.
    pub patches: Vec<(Option<u64>, Patch)>,
    updates: u64,
    /// Something has happened that no replay repeats, so the next wave to run begins an epoch.
    pub is_disturbed: bool,
}

/// The pages that some bytes are in, each with its part of the page and of the bytes.
pub fn pieces(
    address: u64,
    size: usize,
) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (at, from) = (address + done as u64, done);
        let offset = (at % PAGE) as usize;
        let length = (size - done).min(PAGE as usize - offset);
        done += length;
        (length > 0).then_some((at - offset as u64, offset..offset + length, from..done))
    })
}

impl Journal {
    #[inline]
    pub fn is_on(&self) -> bool {
        !self.records.is_empty()
    }

    /// The numbers of the epochs that are kept.
    pub fn epochs(&self) -> Range<u64> {
        self.first..self.first + self.records.len() as u64
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn size_of_epoch(&self) -> u64 {
        self.records.back().map_or(0, |record| record.size)
    }

    pub fn begin_epoch(&mut self) {
        self.records.push_back(Record::default());
        self.seen_before = std::mem::take(&mut self.seen);
        self.patches.clear();
        (self.last_saved, self.updates, self.is_disturbed) = (None, 0, false);
    }

    /// Counts bytes towards the present epoch, and forgets the oldest ones that are then too many.
    pub fn charge(&mut self, bytes: u64) {
        let Some(record) = self.records.back_mut() else { return };
        record.size += bytes;
        self.size += bytes;
        while self.size > self.limit && self.records.len() > 1 {
            self.forget_oldest();
        }
        if self.size > self.limit {
            self.forget_all();
        }
    }

    fn forget_oldest(&mut self) {
        let Some(record) = self.records.pop_front() else { return };
        self.first += 1;
        self.size -= record.size;
        for page in record.saved {
            if self
                .versions
                .get_mut(&page)
                .is_some_and(|it| it.pop_front().is_some() && it.is_empty())
            {
                self.versions.remove(&page);
            }
        }
    }

    pub fn forget_all(&mut self) {
        *self = Self { first: self.epochs().end, limit: self.limit, ..Self::default() };
    }

    #[inline]
    pub fn has_saved(&self, page: u64) -> bool {
        let latest = || Some(self.versions.get(&page)?.back()?.0 + 1);
        self.last_saved == Some(page) || latest() == Some(self.epochs().end)
    }

    /// Keeps what a page holds, which this epoch has not saved yet.
    pub fn save(&mut self, page: u64, bytes: &Bytes) -> Page {
        let known = [Some(&*ZERO_PAGE), self.seen_before.get(&page)];
        let same = known.into_iter().flatten().find(|other| ***other == *bytes).cloned();
        let is_new = same.as_ref().is_none_or(|same| Arc::strong_count(same) <= 2);
        let (content, epoch) = (same.unwrap_or_else(|| Arc::new(*bytes)), self.epochs().end);
        if let Some(record) = self.records.back_mut() {
            record.saved.push(page);
            self.versions.entry(page).or_default().push_back((epoch - 1, content.clone()));
            self.last_saved = Some(page);
            self.charge(OVERHEAD + if is_new { PAGE } else { 0 });
        }
        content
    }

    /// The first content that has been saved of a page from an epoch on, and its epoch.
    pub fn version(&self, page: u64, epoch: u64) -> Option<&(u64, Page)> {
        let versions = self.versions.get(&page)?;
        versions.get(versions.partition_point(|(saved, _)| *saved < epoch))
    }

    pub fn has_seen(&self, page: u64) -> bool {
        self.seen.contains_key(&page)
    }

    /// Takes in what waves will find in a shared page. `executed` counts the instructions of the wave
    /// that is about to.
    pub fn see(&mut self, page: u64, bytes: &Bytes, executed: Option<u64>) {
        let content = if self.has_saved(page) {
            self.patches.push((executed, Patch { address: page, bytes: (*bytes).into() }));
            Arc::new(*bytes)
        } else {
            self.save(page, bytes)
        };
        self.seen.insert(page, content);
    }

    /// Gives a wave what it has seen of shared memory. Returns false if that is not all there.
    pub fn read_seen(&self, address: u64, buffer: &mut [u8]) -> bool {
        pieces(address, buffer.len()).all(|(page, within, part)| {
            self.seen.get(&page).map(|seen| buffer[part].copy_from_slice(&seen[within])).is_some()
        })
    }

    /// The first page in which these bytes of shared memory are news to waves.
    #[inline]
    pub fn first_unseen(&self, address: u64, bytes: &[u8]) -> Option<u64> {
        let is_new = |(page, within, part): &(u64, Range<usize>, Range<usize>)| {
            self.seen.get(page).is_none_or(|seen| seen[within.clone()] != bytes[part.clone()])
        };
        pieces(address, bytes.len()).find(is_new).map(|(page, ..)| page)
    }

    pub fn write_seen(&mut self, address: u64, data: &[u8]) {
        for (page, within, part) in pieces(address, data.len()) {
            if let Some(seen) = self.seen.get_mut(&page) {
                Arc::make_mut(seen)[within].copy_from_slice(&data[part]);
            }
        }
    }

    /// Takes in a write of the server's, whose pages have been saved.
    pub fn note_write(&mut self, address: u64, data: &[u8]) {
        self.is_disturbed |= data.len() > MAX_PATCH;
        if !self.is_disturbed {
            self.write_seen(address, data);
            self.patches.push((None, Patch { address, bytes: data.into() }));
        }
    }

    /// Counts an atomic operation of a wave's. `found` is the old value, if waves had not seen it.
    pub fn note_update(&mut self, found: Option<u64>) {
        if let Some((record, found)) = self.records.back_mut().zip(found) {
            record.found.insert(self.updates, found);
            self.charge(2 * size_of::<[u64; 2]>() as u64);
        }
        self.updates += 1;
    }

    pub fn found_by_update(&self, epoch: u64, number: u64) -> Option<u64> {
        self.records.get((epoch - self.first) as usize)?.found.get(&number).copied()
    }

    pub fn note_mapping(&mut self, pages: Range<u64>, is_allocated: bool) {
        if let Some(record) = self.records.back_mut() {
            record.mappings.push((pages, is_allocated));
            self.charge(OVERHEAD);
        }
    }

    /// Whether an address was allocated in an epoch, if that may differ from now.
    pub fn was_allocated(&self, address: u64, epoch: u64) -> Option<bool> {
        self.records.range((epoch - self.first) as usize..).enumerate().find_map(
            |(later, record)| {
                let (_, is_allocation) =
                    record.mappings.iter().find(|it| it.0.contains(&address))?;
                Some(!is_allocation || later == 0)
            },
        )
    }
}
