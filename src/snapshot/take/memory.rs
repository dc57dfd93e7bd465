//! The host's memory and the device's.
//!
//! No driver lists a program's allocations. So device memory is found by its pointers: a word that
//! could be one is tried, and the memory around it is read for as far as the device allows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::files::Files;
use super::store::{Need, Store};
use crate::gpu::{self, Device};
use crate::host::maps::{self, Mapping};
use crate::host::{Host, ThreadId};
use crate::snapshot::archive::{Blob, CHUNK};
use crate::snapshot::index::Region;
use crate::snapshot::{Result, size_text};

/// Host mappings up to this size go before the bulk of the waves and of the device's memory.
const SMALL: u64 = 16 << 20;
const PAGE: u64 = 4096;
/// Words that differ only in their low bits, this many, are likely to point to the same kind of memory.
const NEIGHBOURHOOD: u32 = 32;
/// Pointers to one place of this size count as one. Allocations are aligned to it.
const GRAIN: u64 = 256;
/// How many pointers wait at most, and how many may lead nowhere: each costs a call of the driver.
const MOST_POINTERS: usize = 1 << 18;

/// In place of a region's blob: it is not to be stored.
const HOLE: usize = usize::MAX;

/// Regions that do not overlap, by their addresses.
#[derive(Default)]
struct Regions(BTreeMap<u64, Region>);

impl Regions {
    fn at(&self, address: u64) -> Option<&Region> {
        self.0.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end())
    }

    /// The first part of a range that no region has.
    fn gap(&self, mut range: Range<u64>) -> Option<Range<u64>> {
        while let Some(region) = self.at(range.start) {
            range.start = region.end();
        }
        let next = self.0.range(range.start..).next().map_or(u64::MAX, |(start, _)| *start);
        Some(range.start..range.end.min(next)).filter(|gap| !gap.is_empty())
    }

    /// Stores the gaps in a range up to the first byte that cannot be read. Says whether that has
    /// fitted.
    fn fill(
        &mut self,
        store: &mut Store,
        range: Range<u64>,
        need: Need,
        mut read: impl FnMut(u64, &mut [u8]) -> usize,
    ) -> Result<bool> {
        let mut buffer = Vec::new();
        while let Some(gap) = self.gap(range.clone()) {
            let (mut blob, mut fits) =
                (Blob::default(), need == Need::Required || !store.is_full());
            while fits && blob.size.is_multiple_of(CHUNK as u64) && gap.start + blob.size < gap.end
            {
                let at = gap.start + blob.size;
                buffer.resize((gap.end - at).min(CHUNK as u64) as usize, 0);
                let count @ 1.. = read(at, &mut buffer) else { break };
                fits = store.extend(&mut blob, &buffer[..count], need)?;
            }
            let (address, size) = (gap.start, blob.size);
            if size > 0 {
                self.0.insert(address, Region { address, size, blob: store.keep(blob), offset: 0 });
            }
            if address + size < gap.end {
                return Ok(fits);
            }
        }
        Ok(true)
    }
}

/// Words that may be addresses of device memory.
#[derive(Default)]
struct Pointers {
    /// In order: the host's mappings that are not the host's memory, where drivers put a GPU's.
    reserved: Vec<Range<u64>>,
    /// The high bits of the addresses that were the device's.
    neighbourhoods: BTreeSet<u64>,
    /// In the order in which they were met.
    found: Vec<u64>,
    seen: BTreeSet<u64>,
}

impl Pointers {
    fn add(&mut self, address: u64) {
        if self.found.len() < MOST_POINTERS && self.seen.insert(address / GRAIN) {
            self.found.push(address);
        }
    }

    fn scan(&mut self, address: u64, bytes: &[u8]) {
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
                self.add(word);
            }
        }
    }
}

/// No GPU has memory at a small number, nor at most pairs of floats or of negative numbers.
fn could_be_address(word: u64) -> bool {
    word >> 32 != 0 && matches!(word >> 48, 0..0x100 | 0xff00 | 0xffff) && word >> 32 != 0xffff_ffff
}

pub struct Memory<'a> {
    host: &'a dyn Host,
    thread: ThreadId,
    hide_traps: &'a dyn Fn(u64, &mut [u8]),
    /// Those that are the host's own memory, in address order.
    mappings: Vec<Mapping>,
    on_host: Regions,
    on_device: Regions,
    pointers: Pointers,
    /// The pointers that the device has refused.
    strays: BTreeSet<u64>,
    device_overflows: bool,
}

impl<'a> Memory<'a> {
    pub fn survey(
        host: &'a dyn Host,
        thread: ThreadId,
        hide_traps: &'a dyn Fn(u64, &mut [u8]),
        mut device: Option<&mut dyn Device>,
    ) -> Self {
        let (mut pointers, private) = (Pointers::default(), maps::not_for_dumps(thread.tid));
        let mut mappings = maps::read(thread.tid);
        mappings.retain(|mapping| {
            let start = mapping.range.start;
            // A debugger would read zeros in the host's mapping of what is the device's.
            let is_devices = device.as_mut().is_some_and(|device| {
                matches!(device.read(start, &mut [0]), Ok(1..) | Err(gpu::Error::Request(_)))
            });
            let is_hosts = !is_devices && mapping.is_readable && !private.contains(&start);
            if !is_hosts && device.is_some() {
                pointers.reserved.push(mapping.range.clone());
            }
            is_hosts
        });
        let (on_host, on_device, strays) = Default::default();
        let device_overflows = false;
        Self {
            host,
            thread,
            hide_traps,
            mappings,
            on_host,
            on_device,
            pointers,
            strays,
            device_overflows,
        }
    }

    /// Keeps some of the host's memory out.
    pub fn exclude(&mut self, range: Range<u64>) {
        while let Some(Range { start: address, end }) = self.on_host.gap(range.clone()) {
            let hole = Region { address, size: end - address, blob: HOLE, offset: 0 };
            self.on_host.0.insert(address, hole);
        }
    }

    /// A wave has this word, so it is tried wherever it points.
    pub fn follow(&mut self, word: u64) {
        if could_be_address(word) {
            self.pointers.add(word);
        }
    }

    pub fn scan(&mut self, bytes: &[u8]) {
        self.pointers.scan(0, bytes);
    }

    /// Stores what the host has of these addresses.
    pub fn store_host(&mut self, store: &mut Store, range: Range<u64>, need: Need) -> Result<()> {
        let first = self.mappings.partition_point(|it| it.range.end <= range.start);
        for mapping in self.mappings[first..].iter().take_while(|it| it.range.start < range.end) {
            let part = mapping.range.start.max(range.start)..mapping.range.end.min(range.end);
            self.on_host.fill(store, part, need, |address, buffer| {
                let count = self.host.read(self.thread.pid, address, buffer).unwrap_or(0);
                (self.hide_traps)(address, &mut buffer[..count]);
                if mapping.is_writable {
                    self.pointers.scan(address, &buffer[..count]);
                }
                count
            })?;
        }
        Ok(())
    }

    pub fn store_small_mappings(&mut self, store: &mut Store, files: &Files) -> Result<()> {
        self.store_mappings_up_to(store, files, SMALL)
    }

    pub fn store_mappings(&mut self, store: &mut Store, files: &Files) -> Result<()> {
        self.store_mappings_up_to(store, files, u64::MAX)
    }

    fn store_mappings_up_to(&mut self, store: &mut Store, files: &Files, most: u64) -> Result<()> {
        let size = |mapping: &Mapping| mapping.range.end - mapping.range.start;
        let mut mappings: Vec<_> =
            self.mappings.iter().filter(|it| size(it) <= most).cloned().collect();
        mappings.sort_by_key(|mapping| (!mapping.is_writable, size(mapping)));
        for mapping in mappings {
            let file = (!mapping.is_writable).then(|| files.behind(&mapping)).flatten();
            let (mut rest, start) = (mapping.range.clone(), mapping.range.start);
            while let Some(((blob, file), gap)) = file.as_ref().zip(self.on_host.gap(rest.clone()))
            {
                let (address, offset) = (gap.start, mapping.offset + (gap.start - start));
                let size = self.likeness(gap.clone(), file, offset);
                if size > 0 {
                    self.on_host.0.insert(address, Region { address, size, blob: *blob, offset });
                }
                rest.start = gap.end;
            }
            self.store_host(store, mapping.range, Need::Wanted)?;
        }
        Ok(())
    }

    /// How many leading bytes of some memory are those of a file, and need no copy.
    fn likeness(&self, range: Range<u64>, file: &File, offset: u64) -> u64 {
        let (mut ours, mut theirs, mut done) = (vec![0; CHUNK], vec![0; CHUNK], 0);
        loop {
            let (address, wanted) = (range.start + done, range.end - range.start - done);
            let ours = &mut ours[..wanted.min(CHUNK as u64) as usize];
            let count = self.host.read(self.thread.pid, address, ours).unwrap_or(0);
            let count = count.min(file.read_at(&mut theirs, offset + done).unwrap_or(0));
            (self.hide_traps)(address, ours);
            if count == 0 || ours[..count] != theirs[..count] {
                return done;
            }
            done += count as u64;
        }
    }

    /// Stores up to `reach` bytes on both sides of each pointer. With no bound on that, the
    /// pointers that are found on the way are followed too.
    pub fn store_device(
        &mut self,
        store: &mut Store,
        device: &mut dyn Device,
        reach: u64,
    ) -> Result<()> {
        let known = if reach == u64::MAX { usize::MAX } else { self.pointers.found.len() };
        let mut next = 0;
        while let Some(&pointer) = self.pointers.found.get(next).filter(|_| next < known) {
            next += 1;
            store.show_progress();
            let is_stored = self.on_device.at(pointer).is_some();
            if !is_stored
                && (self.strays.contains(&pointer) || read(device, pointer, &mut [0]) == 0)
            {
                self.strays.insert(pointer);
                continue;
            }
            self.pointers.neighbourhoods.insert(pointer >> NEIGHBOURHOOD);
            let start = self.first_address(device, pointer, reach);
            for range in [pointer..pointer.saturating_add(reach), start..pointer] {
                let fits = self.on_device.fill(store, range, Need::Wanted, |address, buffer| {
                    let count = read(device, address, buffer);
                    self.pointers.scan(address, &buffer[..count]);
                    count
                })?;
                self.device_overflows |= !fits;
            }
            if self.device_overflows && store.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Where the device's memory around an address begins, but no further back than `reach`.
    fn first_address(&self, device: &mut dyn Device, address: u64, reach: u64) -> u64 {
        let (mut start, lowest) = (address, address.saturating_sub(reach));
        let (mut step, mut buffer) = (PAGE, Vec::new());
        while step > 0 && start > lowest {
            if let Some(region) = self.on_device.at(start - 1) {
                start = region.address.max(lowest);
                continue;
            }
            let before = start.saturating_sub(step).max(lowest);
            buffer.resize((start - before) as usize, 0);
            if read(device, before, &mut buffer) == buffer.len() {
                (start, step) = (before, (2 * step).min(CHUNK as u64));
            } else {
                step = if read(device, start - 1, &mut [0]) == 0 { 0 } else { step / 2 };
            }
        }
        start
    }

    /// For the user.
    pub fn left_out(&self) -> impl Iterator<Item = String> {
        let readable = |range: &Range<u64>| self.host.read(self.thread.pid, range.start, &mut [0]);
        let missing = |mapping: &Mapping| {
            let mut rest = mapping.range.clone();
            let gaps = std::iter::from_fn(move || {
                self.on_host.gap(rest.clone()).inspect(|gap| rest.start = gap.end)
            });
            gaps.filter(|gap| readable(gap).is_ok()).map(|gap| gap.end - gap.start).sum::<u64>()
        };
        let missing: u64 = self.mappings.iter().map(missing).sum();
        let host = (missing > 0).then(|| format!("{} of host memory", size_text(missing)));
        self.device_overflows.then(|| "some device memory".into()).into_iter().chain(host)
    }

    /// The host's regions and the device's.
    pub fn finish(self) -> (Vec<Region>, Vec<Region>) {
        (
            self.on_host.0.into_values().filter(|region| region.blob != HOLE).collect(),
            self.on_device.0.into_values().collect(),
        )
    }
}

/// As many leading bytes as the device has, across its allocations.
fn read(device: &mut dyn Device, address: u64, buffer: &mut [u8]) -> usize {
    let mut done = 0;
    while done < buffer.len()
        && let Ok(count @ 1..) = device.read(address.wrapping_add(done as u64), &mut buffer[done..])
    {
        done += count;
    }
    done
}
