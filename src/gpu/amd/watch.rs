//! Watchpoints. The hardware's cover 64 bytes or more, so their hits have to be filtered.

use std::collections::BTreeMap;
use std::ops::Range;

use super::abi::{self, EventId, WatchpointId};
use super::access::MemoryAccess;
use super::library::{Attachment, Library, Location};
use super::waves::Waves;
use crate::bytes::overlap;
use crate::gpu::driver::events::EventQueue;
use crate::gpu::{Access, Error, Event, Reason, Result, Watch, WatchId};
use crate::isa::{LaneMask, Space, WaveId};

struct Entry {
    watch: Watch,
    /// The watched bytes, as the library reaches them.
    location: Location,
    /// How many bytes the hardware watches.
    breadth: u64,
    /// What the watched bytes held when they were last read.
    value: Vec<u8>,
}

impl Entry {
    /// Reads the watched bytes, and returns whether they have changed.
    fn refresh(&mut self, process: &Attachment) -> bool {
        let mut now = vec![0; (self.watch.range.end - self.watch.range.start) as usize];
        let is_read = process.read(self.location, &mut now).is_ok_and(|count| count == now.len());
        is_read && std::mem::replace(&mut self.value, now) != self.value
    }

    /// The lanes that touched the watched bytes, if that can be known.
    fn lanes(&self, access: &MemoryAccess) -> Option<LaneMask> {
        let Watch { space, range, owner, .. } = &self.watch;
        let touches = |&&(lane, other, at): &&_| {
            other == *space
                && (*space != Space::Private || owner.is_some_and(|(_, own)| own == lane))
                && overlap(range, &(at..u64::saturating_add(at, access.size)))
        };
        Some(access.addresses.as_ref()?.iter().filter(touches).map(|(lane, ..)| *lane).collect())
    }
}

#[derive(Default)]
pub struct Watches(BTreeMap<WatchpointId, Entry>);

impl Watches {
    /// Reads the watched values again, which the host or the user may have written. All waves must
    /// be stopped.
    pub fn refresh(&mut self, process: &Attachment) {
        for entry in self.0.values_mut() {
            entry.refresh(process);
        }
    }

    pub fn clear(&mut self, library: &Library) {
        for id in std::mem::take(&mut self.0).into_keys() {
            if let Err(failure) = library.unwatch(id) {
                log::debug!("{}", failure.text);
            }
        }
    }

    /// The watchpoints that a stopped wave has hit, or may have. `access` is what it has just done.
    pub fn hits(
        &mut self,
        process: &Attachment,
        wave: WaveId,
        access: Option<MemoryAccess>,
        events: &mut EventQueue<EventId>,
    ) -> Result<Vec<Reason>> {
        let mut reasons = Vec::new();
        for id in process.library.triggered_watchpoints(abi::WaveId(wave.0))? {
            let Some(entry) = self.0.get_mut(&id) else { continue };
            let owner = entry.watch.owner.filter(|_| entry.watch.space == Space::Private);
            let known = access.as_ref().and_then(|access| entry.lanes(access));
            if owner.is_some_and(|(own, _)| own != wave) || known.is_some_and(LaneMask::is_empty) {
                continue;
            }
            let has_changed = entry.refresh(process);
            if known.is_none() && entry.watch.access == Access::Write && !has_changed {
                continue;
            }
            let own = owner.filter(|_| has_changed).map(|(_, lane)| LaneMask::only(lane));
            let lanes = known.or(own).unwrap_or_else(|| {
                events.push(Event::Message(format!(
                    "this wave made an access within the {} bytes around the watched value; the \
                     GPU does not say exactly where, or in which lane",
                    entry.breadth
                )));
                LaneMask::default()
            });
            reasons.push(Reason::Watch { id: WatchId(id.0), lanes });
        }
        Ok(reasons)
    }

    pub fn insert(&mut self, process: &Attachment, waves: &Waves, watch: Watch) -> Result<WatchId> {
        let library = &process.library;
        let (location, range) = locate(library, waves, &watch)?;
        let kind = match watch.access {
            Access::Write => abi::WATCHPOINT_KIND_STORE_AND_RMW,
            Access::Read => abi::WATCHPOINT_KIND_LOAD,
            Access::Any => abi::WATCHPOINT_KIND_ALL,
        };
        let id = process.watch(&range, kind).map_err(|failure| match failure.status {
            abi::STATUS_ERROR_NO_WATCHPOINT_AVAILABLE => {
                Error::Request("all of the GPU's watchpoints are in use; delete one".into())
            }
            _ => failure.into(),
        })?;

        let start = library.info(id, abi::WATCHPOINT_INFO_ADDRESS)?;
        let breadth = library.info(id, abi::WATCHPOINT_INFO_SIZE)?;
        if range.start < start || range.end > start.saturating_add(breadth) {
            library.unwatch(id)?;
            return Err(Error::Request("the GPU cannot watch all of this; watch a part".into()));
        }
        let mut entry = Entry { watch, location, breadth, value: Vec::new() };
        entry.refresh(process);
        self.0.insert(id, entry);
        Ok(WatchId(id.0))
    }

    pub fn remove(&mut self, library: &Library, id: WatchId) -> Result<()> {
        let id = WatchpointId(id.0);
        self.0.remove(&id).map_or(Ok(()), |_| Ok(library.unwatch(id)?))
    }
}

/// Where the watched bytes are, and global addresses that cover them.
fn locate(library: &Library, waves: &Waves, watch: &Watch) -> Result<(Location, Range<u64>)> {
    let (start, last) = (watch.range.start, watch.range.end.max(watch.range.start + 1) - 1);
    match (watch.space, watch.owner) {
        (Space::Global, _) => Ok((Location::global(start), start..last + 1)),
        (Space::Private, Some((wave, lane))) => {
            let wave = waves.get(wave)?;
            let (lane, space) = (lane.0.into(), wave.architecture.private);
            let location = |address| Location { wave: wave.handle(), lane, space, address };
            let global = |address| library.convert(location(address), abi::ADDRESS_SPACE_GLOBAL);
            Ok((location(start), global(start)?..global(last)? + 1))
        }
        _ => Err(Error::Request(
            "an AMD GPU watches only global memory and one lane's locals; \
                 `set can-use-hw-watchpoints 0` makes gdb watch this by stepping"
                .into(),
        )),
    }
}
