//! Watchpoints on memory that waves can reach.

use std::collections::VecDeque;
use std::ops::Range;

use super::code::{CodeObject, Storage};
use super::comparisons::Comparisons;
use super::inspector::Inspector;
use super::router::{self, Location};
use crate::debugger::{Error, Result, Watchpoint};
use crate::gpu::{self, Access, Watch, WatchId};
use crate::host::{Host, Pid, ThreadId};
use crate::isa::{Space, memory};
use crate::shadow::address_map::{Content, Region};

/// More than this would slow each launch by milliseconds.
const MAX_COMPARED: u64 = 1 << 20;

/// Who can touch watched memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The host's threads too, at this address.
    Host(u64),
    DeviceOnly,
}

/// A copy or fill that has touched watched memory, and whose stream the device holds, or a change that
/// a comparison has found.
#[derive(Clone, Debug)]
pub struct TransferHit {
    pub watchpoints: Vec<Watchpoint>,
    pub issuer: Option<Pid>,
    /// The host thread that has been stopped for the hit.
    pub reported_in: Option<ThreadId>,
}

/// How the device keeps one of the client's watchpoints.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Keeping {
    Set(WatchId),
    /// The device has no watchpoints, so the memory is among the [`Comparisons`].
    Compared(Range<u64>),
    /// The watchpoint is on the double of a variable that is not loaded yet.
    Waiting,
    /// Nothing on the device can touch the memory.
    Needless,
}

#[derive(Debug, Default)]
pub struct Watchpoints {
    set: Vec<(Watchpoint, Keeping)>,
    /// Oldest first.
    transfer_hits: VecDeque<TransferHit>,
    pub comparisons: Comparisons,
}

impl Watchpoints {
    pub fn named(&self, id: WatchId) -> Option<Watchpoint> {
        let found = self.set.iter().find(|(_, keeping)| *keeping == Keeping::Set(id));
        found.map(|(watchpoint, _)| *watchpoint)
    }

    pub fn contains(&self, watchpoint: &Watchpoint) -> bool {
        self.set.iter().any(|(other, _)| other == watchpoint)
    }

    pub fn insert(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        watchpoint: Watchpoint,
    ) -> Result<Reach> {
        let Watchpoint { access, address, length } = watchpoint;
        let (keeping, reach) = match inspector.locate(host, None, address)? {
            Location::Region(region, offset) => {
                (watch_region(inspector, watchpoint, region, offset)?, Reach::DeviceOnly)
            }
            // The client sets a watchpoint anew at each resume, also after its copy has ceased to exist.
            Location::Expired => (Keeping::Needless, Reach::DeviceOnly),
            Location::Relative(Content::Memory(space), offset) => {
                let range = offset..offset.saturating_add(length);
                (set(inspector, Watch { space, range, access, owner: None })?, Reach::DeviceOnly)
            }
            Location::Relative(..) | Location::Window | Location::Code => {
                return Err(not_in_memory());
            }
            Location::Placeholder(_) => (await_load(inspector, watchpoint)?, Reach::DeviceOnly),
            Location::Global { address, storage } => {
                watch_global(inspector, host, watchpoint, address, storage)?
            }
        };
        match &keeping {
            Keeping::Compared(range) => {
                self.comparisons.insert(inspector, host, watchpoint, Some(range.clone()))
            }
            Keeping::Waiting if is_compared(inspector) => {
                self.comparisons.insert(inspector, host, watchpoint, None)
            }
            _ => {}
        }
        self.set.push((watchpoint, keeping));
        Ok(reach)
    }

    pub fn remove(&mut self, inspector: &mut Inspector, watchpoint: Watchpoint) -> Result<()> {
        let Some(index) = self.set.iter().position(|(other, _)| *other == watchpoint) else {
            return Ok(());
        };
        let (_, keeping) = self.set.remove(index);
        if !self.contains(&watchpoint) {
            self.comparisons.remove(watchpoint);
        }
        if let Keeping::Set(id) = keeping
            && let Some(device) = inspector.device.raw_mut().watchpoints()
        {
            device.remove(id)?;
        }
        Ok(())
    }

    pub fn clear(&mut self, inspector: &mut Inspector) {
        while let Some(&(watchpoint, _)) = self.set.last() {
            if let Err(error) = self.remove(inspector, watchpoint) {
                log::warn!("cannot remove a watchpoint from the GPU: {error}");
            }
        }
        self.comparisons.confirm_removals(false);
    }

    /// Sets the watchpoints whose variables have just been loaded.
    pub fn follow_code(&mut self, inspector: &mut Inspector) {
        for (watchpoint, keeping) in self.set.iter_mut().filter(|(_, it)| *it == Keeping::Waiting) {
            let storage = inspector.code.doubles().storage(watchpoint.address, &mut |_| None);
            let Ok(Some(Storage { address, .. })) = storage else { continue };
            if !inspector.code.at(address).is_some_and(CodeObject::is_on_device) {
                continue;
            }
            *keeping = set(inspector, global_watch(*watchpoint, address)).unwrap_or_else(|why| {
                inspector.device.add_message(format!("cannot watch: {why}"));
                Keeping::Needless
            });
            if let Keeping::Compared(range) = keeping {
                self.comparisons.place(*watchpoint, range.clone());
            }
        }
    }

    pub fn note_transfer_hit(&mut self, gpu::TransferHit { watches, issuer }: gpu::TransferHit) {
        let watchpoints = watches.iter().filter_map(|id| self.named(*id)).collect();
        self.note_change(watchpoints, issuer);
    }

    pub fn note_change(&mut self, watchpoints: Vec<Watchpoint>, issuer: Option<Pid>) {
        self.transfer_hits.push_back(TransferHit { watchpoints, issuer, reported_in: None });
    }

    /// Whether a comparison is due, or the client is looking at what one has found.
    pub fn holds_device(&self) -> bool {
        let is_shown = self.transfer_hits.front().is_some_and(|hit| hit.reported_in.is_some());
        self.comparisons.is_due() || (is_shown && self.comparisons.is_active())
    }

    /// The oldest hit whose transfer is still held, without the watchpoints that are not set now.
    pub fn oldest_transfer_hit(&self) -> Option<TransferHit> {
        let mut hit = self.transfer_hits.front()?.clone();
        hit.watchpoints.retain(|watchpoint| self.contains(watchpoint));
        Some(hit)
    }

    pub fn note_transfer_hit_reported(&mut self, thread: ThreadId) {
        if let Some(hit) = self.transfer_hits.front_mut() {
            hit.reported_in = Some(thread);
        }
    }

    /// Lets the stream of the oldest hit go on.
    pub fn release_transfer(&mut self, inspector: &mut Inspector) {
        self.transfer_hits.pop_front();
        if let Some(device) = inspector.device.raw_mut().watchpoints() {
            device.release_transfer();
        }
    }
}

fn watch_region(
    inspector: &mut Inspector,
    watchpoint: Watchpoint,
    region: Region,
    offset: u64,
) -> Result<Keeping> {
    let Ok(owner) = inspector.holder(region, None) else { return Ok(Keeping::Needless) };
    let (space, start, length) = match (region.content, region.content.space()) {
        (Content::Float { format, address }, _) => {
            let (space, start) =
                memory::resolve(inspector.device.wave(owner.0)?.as_mut(), address)?;
            (space, start, format.size().into())
        }
        (Content::Builtins, _) | (_, Some(Space::Constant))
            if watchpoint.access == Access::Write =>
        {
            return Ok(Keeping::Needless);
        }
        (_, Some(space @ (Space::Private | Space::Shared))) => (space, offset, watchpoint.length),
        _ => return Err(not_in_memory()),
    };
    let (range, owner) =
        (start..start.saturating_add(length), (space != Space::Global).then_some(owner));
    set(inspector, Watch { space, range, access: watchpoint.access, owner })
}

fn watch_global(
    inspector: &mut Inspector,
    host: &dyn Host,
    watchpoint: Watchpoint,
    address: u64,
    storage: Option<Storage>,
) -> Result<(Keeping, Reach)> {
    router::check_live(storage)?;
    if inspector.code.at(address).is_some_and(|object| !object.is_on_device()) {
        return Ok((await_load(inspector, watchpoint)?, Reach::DeviceOnly));
    }
    let is_owned = inspector.device.raw_mut().read(address, &mut [0]) != Ok(0);
    // The program may have yet to map a managed variable.
    let is_shared = host.can_access(inspector.pid, address)
        || inspector.managed_variables(host).iter().any(|variable| variable.contains(&address));
    let reach = if is_owned && !is_shared { Reach::DeviceOnly } else { Reach::Host(address) };
    let device = inspector.device.raw_mut();
    if device.watchpoints().is_none() && !device.reaches(address) {
        return Ok((Keeping::Needless, reach));
    }
    Ok((set(inspector, global_watch(watchpoint, address))?, reach))
}

/// For a variable whose code is not loaded.
fn await_load(inspector: &mut Inspector, watchpoint: Watchpoint) -> Result<Keeping> {
    if inspector.device.raw_mut().watchpoints().is_none() {
        // The launch that loads the code must be followed already.
        return compare(inspector, global_watch(watchpoint, 0)).map(|_| Keeping::Waiting);
    }
    // The client sets one that is in a shadow again, at the true address, when the code is loaded.
    let is_in_shadow = inspector.code.at(watchpoint.address).is_some();
    Ok(if is_in_shadow { Keeping::Needless } else { Keeping::Waiting })
}

fn set(inspector: &mut Inspector, watch: Watch) -> Result<Keeping> {
    match inspector.device.raw_mut().watchpoints() {
        Some(device) => Ok(Keeping::Set(device.insert(watch)?)),
        None => compare(inspector, watch),
    }
}

fn is_compared(inspector: &Inspector) -> bool {
    inspector.device.raw().queues().is_some()
}

fn compare(inspector: &Inspector, Watch { space, range, access, .. }: Watch) -> Result<Keeping> {
    let is_private = inspector.addresses.borrow().is_private(range.start);
    let can = match (if is_private { Space::Private } else { space }, access) {
        _ if !is_compared(inspector) => "cannot watch memory".into(),
        (Space::Global, Access::Write) if range.end - range.start <= MAX_COMPARED => {
            return Ok(Keeping::Compared(range));
        }
        (Space::Global, Access::Write) => format!("can watch at most {MAX_COMPARED} bytes"),
        _ => "can watch only for writes, and only global memory".into(),
    };
    let name = inspector.device.raw().name();
    Err(Error::Refused(format!(
        "the {name} {can}; a breakpoint with a condition can take its place"
    )))
}

fn global_watch(watchpoint: Watchpoint, start: u64) -> Watch {
    let range = start..start.saturating_add(watchpoint.length);
    Watch { space: Space::Global, range, access: watchpoint.access, owner: None }
}

fn not_in_memory() -> Error {
    Error::Refused(
        "this value is not in memory that the GPU can watch; \
         `set can-use-hw-watchpoints 0` makes gdb watch it by stepping"
            .into(),
    )
}
