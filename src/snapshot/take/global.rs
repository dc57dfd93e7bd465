//! The device's global memory.
//!
//! No driver lists a program's allocations. So they are found by their pointers: a word that could be
//! one is tried, and the memory around it is read for as far as the device allows.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::regions::{Regions, Runs};
use super::store::{Need, Store};
use crate::gpu::{self, Device};
use crate::snapshot::Result;
use crate::snapshot::archive::CHUNK;
use crate::snapshot::index::Region;

/// Words that differ only in their low bits, this many, are likely to point to the same kind of memory.
const NEIGHBOURHOOD: u32 = 32;
/// Pointers to one place of this size count as one. Allocations are aligned to it.
const GRAIN: u64 = 256;
/// How many pointers wait at most.
const MAX_POINTERS: usize = 1 << 20;
/// Only so many, the first that were met, have their surroundings stored early.
const MAX_NEAR_POINTERS: usize = 4096;

#[derive(Default)]
pub struct Global {
    /// The host's mappings that are not the host's memory, in order. Drivers put a GPU's memory
    /// there.
    pub reserved: Vec<Range<u64>>,
    /// The high bits of the addresses that were the device's.
    neighbourhoods: BTreeSet<u64>,
    /// The pointers to follow, in the order in which they were met.
    pointers: Vec<u64>,
    seen: HashSet<u64>,
    regions: Regions,
    /// What has been read from end to end.
    whole: Runs,
    is_partial: bool,
}

impl Global {
    /// A wave has this word, so it is tried wherever it points.
    pub fn follow(&mut self, word: u64) {
        if !could_be_address(word) || self.whole.around(word).is_some() {
            return;
        }
        if self.pointers.len() == MAX_POINTERS {
            self.is_partial = true;
        } else if self.seen.insert(word / GRAIN) {
            self.pointers.push(word);
        }
    }

    /// Looks for pointers in the bytes at an address.
    pub fn scan(&mut self, address: u64, bytes: &[u8]) {
        if self.reserved.is_empty() && self.neighbourhoods.is_empty() {
            return;
        }
        let aligned = bytes.get(address.wrapping_neg() as usize % 8..).unwrap_or_default();
        for word in aligned.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)) {
            if !could_be_address(word) {
                continue;
            }
            let after = self.reserved.partition_point(|range| range.end <= word);
            if self.reserved.get(after).is_some_and(|range| range.contains(&word))
                || self.neighbourhoods.contains(&(word >> NEIGHBOURHOOD))
            {
                self.follow(word);
            }
        }
    }

    /// Stores `reach` bytes on both sides of the first pointers.
    pub fn store_near(
        &mut self,
        store: &mut Store,
        device: &mut dyn Device,
        reach: u64,
    ) -> Result<()> {
        // What does not fit now is tried again with all the rest.
        let was_partial = self.is_partial;
        for pointer in Vec::from_iter(self.pointers.iter().copied().take(MAX_NEAR_POINTERS)) {
            if self.regions.done.around(pointer).is_none() {
                self.store_around(store, device, pointer, reach)?;
            }
        }
        self.is_partial = was_partial;
        Ok(())
    }

    /// Stores all that the pointers lead to, through other pointers too.
    pub fn store_all(&mut self, store: &mut Store, device: &mut dyn Device) -> Result<()> {
        while !self.pointers.is_empty() {
            self.seen.clear();
            for pointer in std::mem::take(&mut self.pointers) {
                if self.whole.around(pointer).is_none() {
                    self.store_around(store, device, pointer, u64::MAX)?;
                    self.regions
                        .done
                        .around(pointer)
                        .into_iter()
                        .for_each(|it| self.whole.insert(it));
                }
            }
        }
        Ok(())
    }

    fn store_around(
        &mut self,
        store: &mut Store,
        device: &mut dyn Device,
        pointer: u64,
        reach: u64,
    ) -> Result<()> {
        store.show_progress()?;
        if self.is_partial && store.is_full() {
            return Ok(());
        }
        let first = device.read(pointer, &mut [0]);
        self.is_partial |= matches!(first, Err(gpu::Error::Lost(_)));
        let Ok(1..) = first else { return Ok(()) };
        self.neighbourhoods.insert(pointer >> NEIGHBOURHOOD);
        // What follows a pointer matters more than what comes before it.
        self.fill(store, device, pointer..pointer.saturating_add(reach))?;
        let start = self.first_address(store, device, pointer, reach)?;
        self.fill(store, device, start..pointer)
    }

    fn fill(
        &mut self,
        store: &mut Store,
        device: &mut dyn Device,
        range: Range<u64>,
    ) -> Result<()> {
        let mut regions = std::mem::take(&mut self.regions);
        let fits = regions.fill(store, range, Need::Wanted, |address, buffer| {
            let count = read(device, address, buffer);
            self.scan(address, &buffer[..count]);
            count
        });
        self.regions = regions;
        fits.map(|fits| self.is_partial |= !fits)
    }

    /// Where the device's memory around an address begins, but no further back than `reach`.
    fn first_address(
        &self,
        store: &mut Store,
        device: &mut dyn Device,
        address: u64,
        reach: u64,
    ) -> Result<u64> {
        let (mut start, lowest) =
            (address, address.saturating_sub(reach.min(store.room_to_read())));
        let (mut step, mut buffer) = (GRAIN, Vec::new());
        while step > 0 && start > lowest {
            store.show_progress()?;
            if let Some(stored) = self.regions.done.around(start - 1) {
                start = stored.start.max(lowest);
                continue;
            }
            let before = start.saturating_sub(step).max(lowest);
            buffer.resize((start - before) as usize, 0);
            if read(device, before, &mut buffer) == buffer.len() {
                start = before;
                step = (2 * step).min(CHUNK as u64);
            } else {
                step = if read(device, start - 1, &mut [0]) == 0 { 0 } else { step / 2 };
            }
        }
        Ok(start)
    }

    /// What has been left out of global memory, in words for the user.
    pub fn left_out(&self) -> Option<String> {
        self.is_partial.then(|| "some device memory".into())
    }

    pub fn finish(self) -> Vec<Region> {
        self.regions.finish()
    }
}

/// No GPU has memory at a small number, nor at most pairs of floats or of negative numbers.
fn could_be_address(word: u64) -> bool {
    word >> 32 != 0 && matches!(word >> 48, 0..0x100 | 0xff00 | 0xffff) && word >> 32 != 0xffff_ffff
}

/// Reads as many leading bytes as the device has, across its allocations.
fn read(device: &mut dyn Device, address: u64, buffer: &mut [u8]) -> usize {
    let mut done = 0;
    while done < buffer.len()
        && let Ok(count @ 1..) = device.read(address.wrapping_add(done as u64), &mut buffer[done..])
    {
        done += count;
    }
    done
}
