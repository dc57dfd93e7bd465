//! Which addresses have been dealt with, and the regions that hold them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::store::{Need, Store};
use crate::snapshot::Result;
use crate::snapshot::archive::{Blob, CHUNK};
use crate::snapshot::index::{BlobId, Region};

/// A set of addresses, as the ends of its longest runs by their starts.
#[derive(Default)]
pub struct Runs(BTreeMap<u64, u64>);

impl Runs {
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        let (start, end) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(*start..*end)
    }

    pub fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        while let Some((&other, &its_end)) = self.0.range(..=end).next_back()
            && its_end >= start
        {
            self.0.remove(&other);
            start = start.min(other);
            end = end.max(its_end);
        }
        self.0.insert(start, end);
    }

    /// The first part of a range that is not in the set.
    pub fn gap(&self, range: Range<u64>) -> Option<Range<u64>> {
        let start = self.around(range.start).map_or(range.start, |run| run.end);
        let next = self.0.range(start..).next().map_or(u64::MAX, |(next, _)| *next);
        Some(start..range.end.min(next)).filter(|gap| !gap.is_empty())
    }

    pub fn gaps(&self, mut range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        std::iter::from_fn(move || self.gap(range.clone()).inspect(|gap| range.start = gap.end))
    }
}

#[derive(Default)]
pub struct Regions {
    /// The addresses of the regions, and those that are to be in none.
    pub done: Runs,
    all: Vec<Region>,
}

impl Regions {
    /// The range must be a gap. With no blob it holds zeros.
    pub fn add(&mut self, range: Range<u64>, blob: Option<BlobId>, offset: u64) {
        if !range.is_empty() {
            self.all.push(Region {
                address: range.start,
                size: range.end - range.start,
                blob,
                offset,
            });
            self.done.insert(range);
        }
    }

    /// Stores the gaps in a range up to the first byte that cannot be read. Says whether that has
    /// fitted.
    pub fn fill(
        &mut self,
        store: &mut Store,
        range: Range<u64>,
        need: Need,
        mut read: impl FnMut(u64, &mut [u8]) -> usize,
    ) -> Result<bool> {
        let mut buffer = Vec::new();
        while let Some(gap) = self.done.gap(range.clone()) {
            let (mut blob, mut at) = (Blob::default(), gap.start);
            let mut fits = need == Need::Required || !store.is_full();
            while fits && blob.size.is_multiple_of(CHUNK as u64) && at < gap.end {
                buffer.resize((gap.end - at).min(CHUNK as u64) as usize, 0);
                let count @ 1.. = read(at, &mut buffer) else { break };
                fits = store.extend(&mut blob, &buffer[..count], need)?;
                at = gap.start + blob.size;
            }
            self.add(gap.start..at, (at > gap.start).then(|| store.keep(blob)), 0);
            if at < gap.end {
                return Ok(fits);
            }
        }
        Ok(true)
    }

    /// Returns the regions in order.
    pub fn finish(mut self) -> Vec<Region> {
        self.all.sort_by_key(|region| region.address);
        self.all
    }
}

#[cfg(test)]
mod tests {
    use super::Runs;

    #[test]
    fn runs_that_touch_become_one() {
        let mut runs = Runs::default();
        for run in [10..20, 30..40, 50..60, 20..25, 35..55] {
            runs.insert(run);
        }
        assert_eq!([24, 25, 45].map(|at| runs.around(at)), [Some(10..25), None, Some(30..60)]);
        assert_eq!(Vec::from_iter(runs.gaps(0..70)), [0..10, 25..30, 60..70]);
    }
}
