//! The host's memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::files::Files;
use super::global::Global;
use super::pages::{Pages, Use};
use super::regions::Regions;
use super::store::{Need, Store};
use crate::gpu::{self, Device};
use crate::host::maps::{Flags, Mapping};
use crate::host::{Host, ThreadId};
use crate::snapshot::archive::CHUNK;
use crate::snapshot::index::Region;
use crate::snapshot::{Result, size_text};

/// Seeing that memory is blank counts as reading this small a part of it.
const COST_OF_BLANKS: u64 = 64;
/// Used memory goes in parts of this size, so that no more is looked at than can be stored.
const MAX_PART_SIZE: u64 = 64 << 20;

pub struct Memory<'a> {
    host: &'a dyn Host,
    thread: ThreadId,
    hide_traps: &'a dyn Fn(u64, &mut [u8]),
    /// The mappings that are the host's own memory, in address order.
    mappings: Vec<Mapping>,
    pages: Pages<'a>,
    regions: Regions,
    /// The device's memory, which hears of the pointers in what is stored here.
    pub global: Global,
}

impl<'a> Memory<'a> {
    pub fn list(
        host: &'a dyn Host,
        thread: ThreadId,
        hide_traps: &'a dyn Fn(u64, &mut [u8]),
        mut mappings: Vec<Mapping>,
        mut device: Option<&mut dyn Device>,
    ) -> Self {
        let (mut global, flags) = (Global::default(), Flags::read(thread.tid));
        mappings.retain(|mapping| {
            let start = mapping.range.start;
            // A debugger would read zeros in the host's mapping of what is the device's.
            let is_devices = device.as_mut().is_some_and(|device| {
                matches!(device.read(start, &mut [0]), Ok(1..) | Err(gpu::Error::Request(_)))
            });
            // Those that the program wants in no core dump, and devices' registers.
            let is_private = flags.has(mapping, "dd") || flags.has(mapping, "io");
            let is_hosts = !is_devices && mapping.is_readable && !is_private;
            if !is_hosts && device.is_some() {
                global.reserved.push(mapping.range.clone());
            }
            is_hosts
        });
        let (pages, regions) = (Pages::new(host, thread, flags), Regions::default());
        Self { host, thread, hide_traps, mappings, pages, regions, global }
    }

    /// Keeps some memory out.
    pub fn exclude(&mut self, range: Range<u64>) {
        self.regions.done.insert(range);
    }

    /// Stores what the host has of these addresses.
    pub fn store(&mut self, store: &mut Store, range: Range<u64>, need: Need) -> Result<()> {
        let first = self.mappings.partition_point(|it| it.range.end <= range.start);
        for mapping in self.mappings[first..].iter().take_while(|it| it.range.start < range.end) {
            let (mut at, end) =
                (mapping.range.start.max(range.start), mapping.range.end.min(range.end));
            let use_of = self.pages.of(mapping);
            let piece = |at: u64| at..end.min(at.saturating_add(CHUNK as u64));
            while at < end && (need == Need::Required || !store.is_full()) {
                let (start, kind) = (at, use_of(&piece(at)));
                let most =
                    if kind == Use::Used { start.saturating_add(MAX_PART_SIZE) } else { end };
                at = piece(at).end;
                while at < end.min(most) && !store.is_full() && use_of(&piece(at)) == kind {
                    store.count(CHUNK as u64 / COST_OF_BLANKS)?;
                    at = piece(at).end;
                }
                if kind == Use::Blank {
                    let gaps: Vec<_> = self.regions.done.gaps(start..at).collect();
                    for gap in gaps {
                        self.regions.add(gap, None, 0);
                    }
                } else if kind == Use::Used {
                    self.regions.fill(store, start..at, need, |address, buffer| {
                        let count = self.host.read(self.thread.pid, address, buffer).unwrap_or(0);
                        (self.hide_traps)(address, &mut buffer[..count]);
                        if mapping.is_writable {
                            self.global.scan(address, &buffer[..count]);
                        }
                        count
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Stores a managed variable, although a runtime keeps its memory out of core dumps.
    pub fn store_variable(&mut self, store: &mut Store, range: Range<u64>) -> Result<()> {
        let (host, pid) = (self.host, self.thread.pid);
        if host.can_access(pid, range.start) {
            let read = |address, buffer: &mut [u8]| host.read(pid, address, buffer).unwrap_or(0);
            self.regions.fill(store, range, Need::Wanted, read)?;
        }
        Ok(())
    }

    /// Stores the mappings of at most this size, the writable and the small ones first.
    pub fn store_mappings(&mut self, store: &mut Store, files: &Files, most: u64) -> Result<()> {
        let size = |mapping: &Mapping| mapping.range.end - mapping.range.start;
        let mut mappings: Vec<_> =
            self.mappings.iter().filter(|it| size(it) <= most).cloned().collect();
        mappings.sort_by_key(|mapping| (!mapping.is_writable, size(mapping)));
        for mapping in mappings {
            store.show_progress()?;
            let gaps: Vec<_> = self.regions.done.gaps(mapping.range.clone()).collect();
            let may_be_alike = !mapping.is_writable && !gaps.is_empty();
            if let Some((blob, file)) = may_be_alike.then(|| files.behind(&mapping)).flatten() {
                for gap in gaps {
                    let offset = mapping.offset + (gap.start - mapping.range.start);
                    let size = self.likeness(gap.clone(), &file, offset);
                    self.regions.add(gap.start..gap.start + size, Some(blob), offset);
                }
            }
            self.store(store, mapping.range, Need::Wanted)?;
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

    /// What has been left out of the host's memory, in words for the user.
    pub fn left_out(&self) -> Option<String> {
        let gaps = self.mappings.iter().flat_map(|it| self.regions.done.gaps(it.range.clone()));
        let readable =
            gaps.filter(|gap| self.host.read(self.thread.pid, gap.start, &mut [0]).is_ok());
        let missing: u64 = readable.map(|gap| gap.end - gap.start).sum();
        (missing > 0).then(|| format!("{} of host memory", size_text(missing)))
    }

    /// The host's regions and the device's.
    pub fn finish(self) -> (Vec<Region>, Vec<Region>) {
        (self.regions.finish(), self.global.finish())
    }
}
