//! Watchpoints. The hardware's cover 64 bytes or more, so their hits have to be filtered.
//!
//! A wave may reach the host's memory too, so that is watched where the GPU can. But the host's own
//! watchpoint is the one that matters there, and gives way to those on the GPU's memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::abi::{self, EventId, WatchpointId};
use super::access::MemoryAccess;
use super::library::{Attachment, Library, Location};
use super::waves::Waves;
use crate::bytes::overlap;
use crate::gpu::driver::events::EventQueue;
use crate::gpu::{Access, Error, Event, Reason, Result, Watch, WatchId};
use crate::isa::{LaneMask, Space, WaveId};

const ALL_IN_USE: &str = "all of the GPU's watchpoints are in use; delete one";

struct Entry {
    watch: Watch,
    /// The watched bytes, as the library reaches them.
    location: Location,
    /// Global addresses that cover them.
    range: Range<u64>,
    is_of_host: bool,
    /// The hardware's watchpoint, and how many bytes it watches.
    register: Option<(WatchpointId, u64)>,
    /// What the watched bytes held when they were last read.
    value: Vec<u8>,
}

impl Entry {
    fn arm(&mut self, process: &Attachment) -> Result<()> {
        let kind = match self.watch.access {
            Access::Write => abi::WATCHPOINT_KIND_STORE_AND_RMW,
            Access::Read => abi::WATCHPOINT_KIND_LOAD,
            Access::Any => abi::WATCHPOINT_KIND_ALL,
        };
        let id = process.watch(&self.range, kind).map_err(|failure| match failure.status {
            abi::STATUS_ERROR_NO_WATCHPOINT_AVAILABLE => Error::Request(ALL_IN_USE.into()),
            _ => failure.into(),
        })?;
        let library = &process.library;
        let start = library.info(id, abi::WATCHPOINT_INFO_ADDRESS)?;
        let breadth = library.info(id, abi::WATCHPOINT_INFO_SIZE)?;
        if self.range.start < start || self.range.end > start.saturating_add(breadth) {
            library.unwatch(id)?;
            return Err(Error::Request("the GPU cannot watch all of this; watch a part".into()));
        }
        self.register = Some((id, breadth));
        Ok(())
    }

    fn disarm(&mut self, library: &Library) -> Result<()> {
        self.register.take().map_or(Ok(()), |(id, _)| Ok(library.unwatch(id)?))
    }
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
pub struct Watches {
    entries: BTreeMap<u64, Entry>,
    issued: u64,
    /// The driver takes watchpoints only while the program's runtime is up.
    pub is_started: bool,
    /// The host's addresses of which the user has been told that the GPU does not watch them.
    told: BTreeSet<u64>,
}

impl Watches {
    pub fn start(&mut self, process: &Attachment, events: &mut EventQueue<EventId>) -> Result<()> {
        self.is_started = true;
        self.refresh(process, events)
    }

    /// The runtime has gone, and the hardware's watchpoints with it.
    pub fn stop(&mut self) {
        self.is_started = false;
        self.entries.values_mut().for_each(|entry| entry.register = None);
    }

    /// Reads the watched values again, which the host or the user may have written, and gives the
    /// registers that are left to the host's memory. All waves must be stopped.
    pub fn refresh(
        &mut self,
        process: &Attachment,
        events: &mut EventQueue<EventId>,
    ) -> Result<()> {
        for entry in self.entries.values_mut() {
            entry.refresh(process);
            if !self.is_started || entry.register.is_some() {
                continue;
            }
            match (entry.arm(process), entry.range.start) {
                (Err(Error::Request(why)), at) if self.told.insert(at) => {
                    let text =
                        format!("only host threads will stop for the memory at {at:#x}: {why}");
                    events.push(Event::Message(text));
                }
                (Err(lost @ Error::Lost(_)), _) => return Err(lost),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn clear(&mut self, library: &Library) {
        for mut entry in std::mem::take(&mut self.entries).into_values() {
            if let Err(error) = entry.disarm(library) {
                log::debug!("{error}");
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
        let triggered = process.library.triggered_watchpoints(abi::WaveId(wave.0))?;
        for (id, entry) in &mut self.entries {
            let Some((_, breadth)) = entry.register.filter(|(it, _)| triggered.contains(it)) else {
                continue;
            };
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
                    "this wave made an access within the {breadth} bytes around the watched value; \
                     the GPU does not say exactly where, or in which lane"
                )));
                LaneMask::default()
            });
            reasons.push(Reason::Watch { id: WatchId(*id), lanes });
        }
        Ok(reasons)
    }

    pub fn insert(
        &mut self,
        process: &Attachment,
        waves: &Waves,
        watch: Watch,
        is_of_host: bool,
    ) -> Result<WatchId> {
        let (location, range) = locate(process, waves, &watch)?;
        let mut entry =
            Entry { watch, location, range, is_of_host, register: None, value: Vec::new() };
        let mut armed = if self.is_started { entry.arm(process) } else { Ok(()) };
        if !is_of_host
            && armed == Err(Error::Request(ALL_IN_USE.into()))
            && let Some(lesser) =
                self.entries.values_mut().find(|it| it.is_of_host && it.register.is_some())
        {
            lesser.disarm(&process.library)?;
            armed = entry.arm(process);
        }
        match armed {
            Err(Error::Request(_)) if is_of_host => {}
            armed => armed?,
        }
        entry.refresh(process);
        self.issued += 1;
        self.entries.insert(self.issued, entry);
        Ok(WatchId(self.issued))
    }

    pub fn remove(&mut self, library: &Library, id: WatchId) -> Result<()> {
        self.entries.remove(&id.0).map_or(Ok(()), |mut entry| entry.disarm(library))
    }
}

/// Where the watched bytes are, and global addresses that cover them.
fn locate(process: &Attachment, waves: &Waves, watch: &Watch) -> Result<(Location, Range<u64>)> {
    let (start, last) = (watch.range.start, watch.range.end.max(watch.range.start + 1) - 1);
    match (watch.space, watch.owner) {
        (Space::Global, _) => Ok((Location::global(start), start..last + 1)),
        (Space::Private, Some((wave, lane))) => {
            let wave = waves.get(wave)?;
            let (lane, space) = (lane.0.into(), wave.architecture.private);
            let location = |address| Location { wave: wave.handle(), lane, space, address };
            let global = |address| process.convert(location(address), abi::ADDRESS_SPACE_GLOBAL);
            Ok((location(start), global(start)?..global(last)? + 1))
        }
        _ => Err(Error::Request(
            "an AMD GPU watches only global memory and one lane's locals; \
                 `set can-use-hw-watchpoints 0` makes gdb watch this by stepping"
                .into(),
        )),
    }
}
