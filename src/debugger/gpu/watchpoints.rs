//! Watchpoints on memory that waves can reach.
//!
//! gdb names only an address, and each lane or block has its own memory at a private or shared one.
//! It reads the value before it sets the watchpoint, which shows whose copy it means.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use super::Gpu;
use super::catalog::Entry;
use crate::debugger::{Error, Result, Watchpoint, refuse};
use crate::gpu::{self, Watch, WatchId};
use crate::host::{Host, Pid, ThreadId};
use crate::isa::{Lane, Space, WaveId};
use crate::shadow::window;

const READS_KEPT: usize = 256;

type Owner = (WaveId, Lane);

/// Who can touch watched memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The host's threads too, at this address.
    Host(u64),
    DeviceOnly,
}

/// A copy or fill that has touched watched memory, and whose stream the device holds.
#[derive(Clone, Debug)]
pub struct TransferHit {
    pub watchpoints: Vec<Watchpoint>,
    pub issuer: Option<Pid>,
    /// The host thread that has been stopped for the hit.
    pub reported_in: Option<ThreadId>,
}

#[derive(Debug, Default)]
pub struct Watchpoints {
    /// Oldest first.
    transfer_hits: VecDeque<TransferHit>,
    set: Vec<(Watchpoint, Vec<WatchId>)>,
    /// Those of them that are on the double of a variable which is not loaded yet.
    early: Vec<Watchpoint>,
    /// Whose copy each was first set on. gdb sets it anew at each resume, from any thread.
    owners: HashMap<Watchpoint, Owner>,
    /// The client's last reads of private and shared memory, newest first.
    reads: VecDeque<(Range<u64>, Owner)>,
    /// The memory of each small float that the client has read, by the address that it has for it.
    storage: HashMap<u64, Range<u64>>,
}

impl Watchpoints {
    pub fn note_read(&mut self, range: Range<u64>, owner: Owner) {
        self.reads.truncate(READS_KEPT);
        self.reads.push_front((range, owner));
    }

    pub fn note_storage(&mut self, address: u64, storage: Option<Range<u64>>, owner: Owner) {
        if let Some(storage) = storage {
            self.note_read(address..address + 1, owner);
            self.storage.insert(address, storage);
        } else {
            self.storage.remove(&address);
        }
    }

    /// The address and the length of the memory that a watchpoint is on.
    fn memory(&self, watchpoint: &Watchpoint) -> (u64, u64) {
        let storage = self.storage.get(&watchpoint.address);
        storage.map_or((watchpoint.address, watchpoint.length), |it| (it.start, it.end - it.start))
    }

    pub fn named(&self, id: WatchId) -> Option<Watchpoint> {
        self.set.iter().find(|(_, ids)| ids.contains(&id)).map(|(watchpoint, _)| *watchpoint)
    }

    pub fn contains(&self, watchpoint: &Watchpoint) -> bool {
        self.set.iter().any(|(other, _)| other == watchpoint)
    }

    pub fn is_owner(&self, owner: Owner) -> bool {
        self.owners.values().any(|other| *other == owner)
    }

    /// One that is not set while threads run has been deleted.
    pub fn forget_deleted(&mut self) {
        self.owners.retain(|watchpoint, _| self.set.iter().any(|(other, _)| other == watchpoint));
    }
}

impl Gpu {
    pub fn insert_watchpoint(&mut self, watchpoint: Watchpoint, host: &dyn Host) -> Result<Reach> {
        let (address, _) = self.watchpoints.memory(&watchpoint);
        if window::contains(address) {
            return refuse(
                "this value is not in memory that the GPU can watch; \
                 `set can-use-hw-watchpoints 0` makes gdb watch it by stepping",
            );
        }
        let (watches, reach) = match self.locate_own(&watchpoint) {
            Some(watches) => (watches, Reach::DeviceOnly),
            None => self.locate_global(&watchpoint, host)?,
        };
        let ids = match self.device.watchpoints() {
            Some(_) if watches.is_empty() => Vec::new(),
            Some(device) => {
                // A copy that has ceased to exist needs no watching.
                let may_be_gone = self.watchpoints.owners.contains_key(&watchpoint);
                let results = watches.iter().map(|watch| device.insert(watch.clone()));
                let results = results.filter(|result| result.is_ok() || !may_be_gone);
                results.collect::<std::result::Result<_, _>>()?
            }
            None if watches.is_empty() => Vec::new(),
            None => return Err(self.cannot_watch()),
        };
        if let Some(owner) = watches.first().and_then(|watch| watch.owner) {
            self.watchpoints.owners.entry(watchpoint).or_insert(owner);
        }
        self.watchpoints.set.push((watchpoint, ids));
        Ok(reach)
    }

    fn cannot_watch(&self) -> Error {
        let name = self.device.name();
        Error::Refused(format!(
            "the {name} cannot watch memory; a breakpoint with a condition can take its place"
        ))
    }

    /// What to watch for an address in private or shared memory.
    fn locate_own(&mut self, watchpoint: &Watchpoint) -> Option<Vec<Watch>> {
        let mut reads = self.watchpoints.reads.iter();
        let reader =
            reads.find(|(range, _)| range.contains(&watchpoint.address)).map(|read| read.1);
        let first = self.watchpoints.owners.get(watchpoint).copied();
        let mut owners: Vec<_> = first.into_iter().chain(reader).map(Some).collect();
        let of_wave = |(wave, _): Owner| self.device.wave(wave).ok()?.apertures().ok();
        let apertures = reader.and_then(of_wave).or_else(|| self.device.apertures())?;
        let (address, length) = self.watchpoints.memory(watchpoint);
        let (space, start) = apertures.resolve(address);
        owners.dedup();
        owners.resize(owners.len().max(1), None);
        let range = start..start.saturating_add(length);
        let watch = |owner| Watch { space, range: range.clone(), access: watchpoint.access, owner };
        (space != Space::Global).then(|| owners.into_iter().map(watch).collect())
    }

    fn locate_global(
        &mut self,
        watchpoint: &Watchpoint,
        host: &dyn Host,
    ) -> Result<(Vec<Watch>, Reach)> {
        let (address, length) = self.watchpoints.memory(watchpoint);
        let watchpoint = &Watchpoint { address, length, ..*watchpoint };
        let start = self.live_storage(host, address)?.map_or(address, |storage| storage.address);
        if self.catalog.at(start).is_some_and(|entry| !entry.is_on_device()) {
            if self.device.watchpoints().is_none() {
                return Err(self.cannot_watch());
            }
            // gdb sets one in a shadow again, at the true address, when the code is loaded.
            if self.catalog.at(watchpoint.address).is_none() {
                self.watchpoints.early.push(*watchpoint);
            }
            return Ok((Vec::new(), Reach::DeviceOnly));
        }
        let is_owned = self.device.read(start, &mut [0]) != Ok(0);
        // The program may have yet to map a managed variable.
        let is_shared = host.can_access(self.pid, start)
            || self.managed_variables(host).iter().any(|variable| variable.contains(&start));
        let watch = global_watch(watchpoint, start);
        let reaches = self.device.watchpoints().is_some();
        let reach = if is_owned && !is_shared { Reach::DeviceOnly } else { Reach::Host(start) };
        Ok(((is_owned || reaches).then_some(watch).into_iter().collect(), reach))
    }

    /// Sets those that were given by a double before its variable was loaded.
    pub(super) fn plant_early_watchpoints(&mut self) {
        for watchpoint in std::mem::take(&mut self.watchpoints.early) {
            let storage = self.catalog.storage(watchpoint.address, &mut |_| None).ok().flatten();
            let is_loaded = |start: &u64| self.catalog.at(*start).is_some_and(Entry::is_on_device);
            let start = storage.map(|storage| storage.address).filter(is_loaded);
            let Some((start, device)) = start.zip(self.device.watchpoints()) else {
                self.watchpoints.early.push(watchpoint);
                continue;
            };
            let mut set = self.watchpoints.set.iter_mut();
            let ids = set.find(|(other, ids)| *other == watchpoint && ids.is_empty());
            match (ids, device.insert(global_watch(&watchpoint, start))) {
                (Some((_, ids)), Ok(id)) => ids.push(id),
                (_, result) => {
                    self.messages.extend(result.err().map(|why| format!("cannot watch: {why}")));
                }
            }
        }
    }

    pub fn remove_watchpoint(&mut self, watchpoint: Watchpoint) -> Result<()> {
        let set = &mut self.watchpoints.set;
        let Some(index) = set.iter().position(|(other, _)| *other == watchpoint) else {
            return Ok(());
        };
        let (_, ids) = set.remove(index);
        let early = &mut self.watchpoints.early;
        if let Some(index) = early.iter().position(|other| *other == watchpoint) {
            early.remove(index);
        }
        let Some(device) = self.device.watchpoints() else { return Ok(()) };
        Ok(ids.into_iter().try_for_each(|id| device.remove(id))?)
    }

    pub(super) fn note_transfer_hit(
        &mut self,
        gpu::TransferHit { watches, issuer }: gpu::TransferHit,
    ) {
        let watchpoints = watches.iter().filter_map(|id| self.watchpoints.named(*id)).collect();
        self.watchpoints.transfer_hits.push_back(TransferHit {
            watchpoints,
            issuer,
            reported_in: None,
        });
    }

    /// The oldest hit whose transfer is still held, without the watchpoints that are not set now.
    pub fn oldest_transfer_hit(&self) -> Option<TransferHit> {
        let mut hit = self.watchpoints.transfer_hits.front()?.clone();
        hit.watchpoints.retain(|watchpoint| self.watchpoints.contains(watchpoint));
        Some(hit)
    }

    pub fn note_transfer_hit_reported(&mut self, thread: ThreadId) {
        if let Some(hit) = self.watchpoints.transfer_hits.front_mut() {
            hit.reported_in = Some(thread);
        }
    }

    /// Lets the stream of the oldest hit go on.
    pub fn release_transfer(&mut self) {
        self.watchpoints.transfer_hits.pop_front();
        if let Some(device) = self.device.watchpoints() {
            device.release_transfer();
        }
    }

    pub(super) fn clear_watchpoints(&mut self) {
        while let Some(&(watchpoint, _)) = self.watchpoints.set.last() {
            let _ = self.remove_watchpoint(watchpoint);
        }
    }
}

fn global_watch(watchpoint: &Watchpoint, start: u64) -> Watch {
    let range = start..start.saturating_add(watchpoint.length);
    Watch { space: Space::Global, range, access: watchpoint.access, owner: None }
}
