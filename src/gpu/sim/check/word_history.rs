//! Who has last written and read each word of a page of global memory.
//!
//! A word has an entry for its last write and for two reads that nothing orders. Each kind takes
//! memory only in the pages that have had it. An entry names a record, which all lanes of an
//! instruction share.

use std::sync::Arc;

use super::block_order::{BlockOrder, BlockTrace, Gap, Role};
use super::defect::Part;
use super::races::Access;
use super::sites::{SiteId, Sites};
use crate::gpu::sim::memory::PAGE;
use crate::isa::Lane;
use crate::isa::amdgpu::exec::{AccessKind, Run};

pub const WORDS: usize = PAGE as usize / 4;

/// From the top: a record's number, whether an unordered store has had the same value, a bit for each
/// byte, and the lane of the first of those. Zero is no access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Entry(pub u32);

impl Entry {
    pub const MAX_RECORDS: usize = 1 << 21;
    pub const AGREED: u32 = 1 << 10;

    #[inline]
    pub fn new(record: u32, bytes: u32, lane: Lane) -> Self {
        Self(record << 11 | bytes << 6 | u32::from(lane.0))
    }

    #[inline]
    pub fn record(self) -> u32 {
        self.0 >> 11
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.0 >> 6 & 15
    }

    /// The lane that has touched the first of these bytes, if each touches `size`.
    #[inline]
    pub fn lane(self, bytes: u32, size: usize) -> Lane {
        let distance = bytes.trailing_zeros().wrapping_sub(self.bytes().trailing_zeros());
        Lane((self.0 & 63).wrapping_add(distance / size as u32) as u8 & 63)
    }

    /// Takes this entry's place. Neighbouring lanes that share a word share an entry.
    #[inline]
    pub fn replace(&mut self, new: Self, size: usize) {
        let is_next = size < 4
            && self.record() == new.record()
            && self.lane(new.bytes(), size) == new.lane(new.bytes(), size);
        self.0 = if is_next { self.0 | new.bytes() << 6 } else { new.0 };
    }
}

pub type Page = Option<Box<[Entry; WORDS]>>;

#[derive(Default)]
pub struct Pages {
    pub writes: Page,
    pub reads: [Page; 2],
}

pub fn made(page: &mut Page) -> &mut [Entry; WORDS] {
    page.get_or_insert_with(|| Box::new([Entry(0); WORDS]))
}

impl Pages {
    /// Enters a run of whole words if those have all been treated alike, and it races with nothing.
    #[inline]
    pub fn enter_whole(
        &mut self,
        run: Run,
        record: u32,
        kind: AccessKind,
        gaps: &mut Gaps<'_>,
    ) -> Option<()> {
        let (first, each) = (run.address as usize / 4 % WORDS, usize::from(run.size) / 4);
        let words = first..first + each * usize::from(run.count);
        if !(run.address | u64::from(run.size)).is_multiple_of(4) || words.end > WORDS {
            return None;
        }
        let common = |page: &Page| {
            let Some(page) = page else { return Some(Entry(0)) };
            let differences =
                page[words.clone()].iter().fold(0, |all, it| all | it.0 ^ page[first].0);
            (Entry(differences).record() == 0).then_some(page[first])
        };
        let (write, reads) =
            (common(&self.writes)?, [common(&self.reads[0])?, common(&self.reads[1])?]);
        let page = match kind {
            _ if gaps.after(write, 0).is_some() => return None,
            AccessKind::Read => match gaps.place_of_read(reads) {
                Some(plane) => &mut self.reads[plane],
                None => return Some(()),
            },
            _ if gaps.after(reads[0], 1).or(gaps.after(reads[1], 2)).is_some() => return None,
            _ => &mut self.writes,
        };
        let (entries, start) = (&mut made(page)[words], Entry::new(record, 15, run.lane).0);
        match each {
            1 => (start..).zip(entries).for_each(|(new, entry)| entry.0 = new),
            _ => {
                (start..).zip(entries.chunks_mut(each)).for_each(|(new, all)| all.fill(Entry(new)))
            }
        }
        Some(())
    }
}

/// One wave's accesses from one site, within one tick.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Note {
    pub site: SiteId,
    tick: u32,
    pub wave: u8,
    pub role: Role,
    pub size: u8,
}

impl Note {
    pub fn of(access: &Access<'_>, order: &BlockOrder) -> Self {
        let (Access { site, role, .. }, wave) = (access, access.actor.index);
        Self {
            site: *site,
            tick: order.tick(wave),
            wave: wave as u8,
            role: *role,
            size: access.data.size as u8,
        }
    }
}

#[derive(Clone)]
pub struct Record {
    pub block: Arc<BlockTrace>,
    pub note: Note,
}

impl Record {
    pub fn part(&self, entry: Entry, bytes: u32, sites: &Sites) -> Part {
        Part {
            act: self.note.role.act(),
            block: Some(Arc::clone(&self.block)),
            wave: self.note.wave.into(),
            lane: entry.lane(bytes & entry.bytes(), self.note.size.into()),
            call_stack: sites.call_stack(self.note.site).clone(),
        }
    }
}

/// Answers what is missing between records and one access. Most questions are the same as the last.
pub struct Gaps<'a> {
    /// A record's number is one more than its place.
    records: &'a [Record],
    order: &'a BlockOrder,
    wave: usize,
    last: [(u32, Option<Gap>); 3],
}

impl<'a> Gaps<'a> {
    pub fn new(records: &'a [Record], order: &'a BlockOrder, wave: u8) -> Self {
        Self { records, order, wave: wave.into(), last: [(0, None); 3] }
    }

    /// The planes are those of the write and of the two reads.
    #[inline]
    pub fn after(&mut self, entry: Entry, plane: usize) -> Option<Gap> {
        if entry.record() != self.last[plane].0 {
            let record = self.records.get((entry.record() as usize).wrapping_sub(1));
            let gap = record.and_then(|Record { block, note }| {
                self.order.gap(block, (note.wave.into(), note.tick, note.role), self.wave)
            });
            self.last[plane] = (entry.record(), gap);
        }
        self.last[plane].1
    }

    /// Which of a word's two reads a new one replaces. One should be another block's, since a barrier
    /// may order the rest.
    #[inline]
    pub fn place_of_read(&mut self, [first, second]: [Entry; 2]) -> Option<usize> {
        match self.after(first, 1) {
            None => Some(0),
            Some(Gap::Barrier) if self.after(second, 2).is_some_and(|it| it != Gap::Barrier) => {
                None
            }
            Some(_) => Some(1),
        }
    }
}
