//! All the NVIDIA GPUs of one process, which run and stop together.

mod events;
mod running;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::api::Api;
use super::code::Code;
use super::faults::{EndedWarp, Search};
use super::handshake::{Libcuda, Pending};
use super::hooks::Hooks;
use super::rendezvous::{POLL_INTERVAL, Rendezvous};
use super::run_control::Motion;
use super::state::{Cache, StoppedWarp};
use super::warps::Warps;
use crate::gpu::driver::resume;
use crate::gpu::{
    AttachKind, Device, Error, Event, Launch, Program, Result, Resume, Stop, Wakeups, Waves,
};
use crate::isa::{Apertures, Bundle, WaveId, WaveInfo, WaveState};

/// How often running devices are asked for the faults of warps that have ended. That takes the driver
/// some tens of microseconds, and does not hold the GPU up.
const FAULT_INTERVAL: Duration = Duration::from_millis(20);

/// What the debugger has asked for.
#[derive(Debug, Default)]
enum Activity {
    #[default]
    Suspended,
    /// Everything runs. The motion says which warps stop by themselves.
    Running(Motion),
    /// The devices are suspended, and a few warps are being moved.
    Moving(Motion),
}

pub struct NvidiaDevice {
    pid: Pid,
    owner: Rc<Cell<Option<Pid>>>,
    /// Before the program has loaded the driver, it has no GPU.
    awaits_library: bool,
    api: Option<Api>,
    /// While this lasts the API is not initialized, and the program can have no context.
    rendezvous: Option<Rendezvous>,
    /// The device of each context.
    contexts: BTreeMap<u64, u32>,
    /// For each device that has a context.
    sm_counts: BTreeMap<u32, u32>,
    /// The devices that really run. A read there succeeds with stale data, and a step hangs.
    running: BTreeSet<u32>,
    kinds: BTreeSet<String>,
    activity: Activity,
    code: Code,
    warps: Warps,
    cache: Cache,
    events: VecDeque<Event>,
    /// Events of the driver's that have been read and wait to be acknowledged, and how many of
    /// ours must be acknowledged first.
    owed: Option<usize>,
    /// There may be events that no doorbell will ring for again.
    must_drain: bool,
    has_faulted: bool,
    /// A warp has stopped at `__brkpt()`, which with no debugger would be a fault.
    is_at_brkpt: bool,
    /// The warps whose faults were found only after they had ended.
    ended_warps: Vec<EndedWarp>,
    next_look_for_faults: Instant,
    hooks: Hooks,
    /// [`Event::Hooks`], which is the first event, has yet to be acknowledged.
    hooks_are_unanswered: bool,
    handshake_is_done: bool,
}

fn connected(api: &mut Option<Api>) -> Result<&mut Api> {
    api.as_mut()
        .ok_or_else(|| Error::Request("the program has not loaded the NVIDIA driver".into()))
}

impl NvidiaDevice {
    pub fn new(pid: Pid, owner: Rc<Cell<Option<Pid>>>) -> Self {
        Self {
            pid,
            owner,
            awaits_library: true,
            api: None,
            rendezvous: None,
            contexts: BTreeMap::new(),
            sm_counts: BTreeMap::new(),
            running: BTreeSet::new(),
            kinds: BTreeSet::new(),
            activity: Activity::Suspended,
            code: Code::default(),
            warps: Warps::default(),
            cache: Cache::default(),
            events: VecDeque::new(),
            owed: None,
            must_drain: false,
            has_faulted: false,
            is_at_brkpt: false,
            ended_warps: Vec::new(),
            next_look_for_faults: Instant::now(),
            hooks: Hooks::default(),
            hooks_are_unanswered: false,
            handshake_is_done: false,
        }
    }

    fn end_rendezvous(&mut self) -> Result<()> {
        let Some(api) = self.rendezvous.take().and(self.api.as_mut()) else { return Ok(()) };
        api.initialize().map_err(Error::lost)
    }

    /// Whether a running device has a fault, if it is time to ask.
    fn is_fault_due(&mut self) -> Result<bool> {
        let now = Instant::now();
        if self.running.is_empty() || now < self.next_look_for_faults {
            return Ok(false);
        }
        self.next_look_for_faults = now + FAULT_INTERVAL;
        Ok(!self.hidden_faults(Search::Quick)?.is_empty())
    }

    /// Tries ever smaller pieces, since the driver takes an access whole or not at all.
    fn leading(
        &mut self,
        address: u64,
        size: usize,
        mut access: impl FnMut(&mut Api, usize) -> Result<()>,
    ) -> Result<usize> {
        let Some(api) = self.api.as_mut().filter(|_| !self.contexts.is_empty()) else {
            return Ok(0);
        };
        let mut count = size;
        while count > 0 {
            match access(api, count) {
                Ok(()) => break,
                Err(Error::Request(_))
                    if count == size && size > 1 && api.read_global(address, 1).is_err() =>
                {
                    return Ok(0);
                }
                Err(Error::Request(_)) => count /= 2,
                Err(error) => return Err(error),
            }
        }
        Ok(count)
    }
}

impl Device for NvidiaDevice {
    fn name(&self) -> String {
        match self.kinds.iter().map(String::as_str).collect::<Vec<_>>().join(", ") {
            kinds if kinds.is_empty() => "NVIDIA GPU".into(),
            kinds => format!("NVIDIA GPU ({kinds})"),
        }
    }

    fn apertures(&self) -> Option<Apertures> {
        None
    }

    /// Any will do to set breakpoints in, since lines and scopes are the same in all.
    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        bundle.images.len().checked_sub(1)
    }

    fn awaits_library(&self) -> bool {
        self.awaits_library
    }

    fn attach_driver(&mut self, program: &mut dyn Program, attach_kind: AttachKind) -> Result<()> {
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        self.awaits_library = false;
        if let Some(owner) = self.owner.get() {
            if attach_kind == AttachKind::Inherited {
                return libcuda.disown(program);
            }
            return Err(Error::Request(format!(
                "the kernels of process {} are not debugged: the driver lets a server have one \
                 process at a time, and this one has {owner}",
                self.pid
            )));
        }
        let (api, pending) =
            libcuda.connect(program, self.pid, attach_kind).map_err(Error::lost)?;
        self.owner.set(Some(self.pid));
        (self.api, self.must_drain) = (Some(api), true);
        self.hooks = Hooks::find(program);
        self.events.push_back(Event::Hooks(self.hooks.addresses()));
        self.hooks_are_unanswered = true;
        match pending {
            Pending::Nothing => {}
            Pending::Start(rendezvous) => self.rendezvous = Some(rendezvous),
            Pending::Attach => {
                self.await_handshake(program)?;
                self.suspended()?;
            }
        }
        Ok(())
    }

    fn hit_hook(&mut self, address: u64) -> Result<()> {
        if self.hooks.hit(address) && !self.running.is_empty() {
            self.collect_stops()?;
        }
        Ok(())
    }

    fn holds_host(&self) -> bool {
        self.has_faulted
    }

    fn exit_hook(&self) -> Option<u64> {
        self.hooks.of_exit()
    }

    fn has_failed(&self) -> bool {
        self.has_faulted
    }

    fn steps_per_turn(&self) -> usize {
        80
    }

    fn can_hold_waves(&self) -> bool {
        false
    }

    fn hides_in_host(&self) -> bool {
        !self.contexts.is_empty()
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        let Some(api) = &self.api else { return };
        if self.rendezvous.is_some() {
            return wakeups.no_later_than(POLL_INTERVAL);
        }
        wakeups.readable.extend(api.driver.notifier());
        if !self.running.is_empty() {
            let now = Instant::now();
            wakeups.no_later_than(self.next_look_for_faults.saturating_duration_since(now));
        }
        let is_moving = matches!(self.activity, Activity::Moving(_));
        if is_moving
            || self.must_drain
            || !self.events.is_empty()
            || api.driver.is_ready()
            || api.lost.is_some()
        {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
        self.api.as_ref().and_then(|api| api.lost.clone()).map_or(Ok(()), Err)?;
        if self.rendezvous.as_ref().is_some_and(|rendezvous| !rendezvous.is_due()) {
            return Ok(None);
        }
        self.end_rendezvous()?;
        if self.events.is_empty()
            && (self.drain()? && !self.running.is_empty() || self.is_fault_due()?)
        {
            self.collect_stops()?;
        }
        if self.events.is_empty() {
            self.advance_motion()?;
        }
        Ok(self.events.pop_front())
    }

    fn acknowledge(&mut self) -> Result<()> {
        if std::mem::take(&mut self.hooks_are_unanswered) {
            return Ok(());
        }
        self.owed = self.owed.map(|count| count.saturating_sub(1));
        self.settle()
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        let mut stops = self.halt()?;
        self.activity = Activity::Suspended;
        self.cache.forget_warps();
        stops.extend(resume::take_unreported(&mut self.events));
        Ok(stops)
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        if self.has_faulted {
            let message = self.end_failed_program();
            self.events.push_back(Event::Message(message));
            return Ok(());
        }
        self.is_at_brkpt = false;
        self.cache.forget_warps();
        match &resume.waves {
            Waves::Only(waves) => {
                self.activity = Activity::Moving(Motion::new(waves.clone(), resume.steps.clone()))
            }
            Waves::AllBut(held) if held.is_empty() => {
                self.run_all(Motion::new(Vec::new(), resume.steps.clone()))?
            }
            Waves::AllBut(_) => {
                return Err(Error::Request(
                    "this GPU cannot hold some warps while all others run".into(),
                ));
            }
        }
        Ok(())
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        self.suspended()?;
        let resident = self.warps.iter().map(|(_, info, _)| info);
        Ok(resident.chain(self.ended_warps.iter().map(|warp| warp.info)).collect())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        self.suspended()?;
        if let Some(ended) = self.ended_warps.iter().find(|warp| warp.info.id == id) {
            return Ok(Box::new(*ended));
        }
        let (slot, info, warp) = self.warps.get(id)?;
        let context = self.warps.context(slot, warp);
        Ok(Box::new(StoppedWarp {
            api: connected(&mut self.api)?,
            cache: &mut self.cache,
            warps: &self.warps,
            slot,
            context,
            info,
            warp,
        }))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.waves().map(|waves| Launch::of(&waves))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.leading(address, buffer.len(), |api, count| {
            api.read_global(address, count).map(|bytes| buffer[..count].copy_from_slice(&bytes))
        })
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        self.leading(address, data.len(), |api, count| api.write_global(address, &data[..count]))
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.code.plant(connected(&mut self.api)?, address)?;
        self.code.wanted.insert(address);
        Ok(())
    }

    /// The driver loses it before anything next moves.
    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.code.wanted.remove(&address);
        Ok(())
    }

    fn detach_driver(&mut self, program: &mut dyn Program) -> Result<()> {
        // A failure to halt comes up again below.
        let _ = self.suspend();
        if self.has_faulted || self.is_at_brkpt {
            return Err(Error::Request(self.end_failed_program()));
        }
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        if self.api.is_none() {
            return if self.awaits_library { libcuda.disown(program) } else { Ok(()) };
        }
        let mut leave = || {
            self.end_rendezvous()?;
            self.suspend()?;
            self.code.wanted.clear();
            self.owed = self.owed.map(|_| 0);
            self.settle()?;
            self.code.sync(connected(&mut self.api)?, &BTreeSet::new())?;
            let must_run = libcuda.begin_detach(program, connected(&mut self.api)?)?;
            self.run_all(Motion::default())?;
            if must_run && !self.contexts.is_empty() {
                self.await_handshake(program)
            } else {
                Ok(())
            }
        };
        leave().and(libcuda.end_detach(program, connected(&mut self.api)?))
    }

    fn detach(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Drop for NvidiaDevice {
    fn drop(&mut self) {
        if let Some(api) = &mut self.api {
            api.lost = None;
            if self.rendezvous.is_some() || api.finalize().is_ok() {
                self.owner.set(None);
            }
        }
    }
}
