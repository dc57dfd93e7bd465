//! All the NVIDIA GPUs of one process, which run and stop together.

mod events;
mod running;
mod stage;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::api::Api;
use super::code::Code;
use super::faults::{EndedWarp, Search};
use super::handshake::{Libcuda, Pending, has_started_cuda};
use super::hooks::Hooks;
use super::queues::QUEUES;
use super::rendezvous::POLL_INTERVAL;
use super::run_control::WarpRun;
use super::state::{Cache, StoppedWarp};
use super::warps::Warps;
use crate::gpu::driver::events::EventQueue;
use crate::gpu::{
    AttachKind, Device, Error, Event, Keeper, Launch, Launcher, Program, Queues, Result, Resume,
    Stop, Wakeups, Waves,
};
use crate::isa::{Apertures, Bundle, WaveId, WaveInfo, WaveState};
use stage::Stage;

/// How often running devices are asked for the faults of warps that have ended. That takes the driver
/// some tens of microseconds, and does not hold the GPU up.
const FAULT_INTERVAL: Duration = Duration::from_millis(20);

/// What the debugger has asked for.
#[derive(Debug, Default)]
enum Activity {
    #[default]
    Suspended,
    /// Everything runs, and the warps that step stop by themselves.
    Running(WarpRun),
    /// The devices are suspended, and a few warps are being moved.
    Moving(WarpRun),
}

/// The worst that a warp has been found to have done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Sound,
    /// A warp is stopped at `__brkpt()`, which with no debugger would be a fault.
    AtBrkpt,
    /// A kernel has failed, and the driver would forget that if the devices were resumed.
    Faulted,
}

pub struct NvidiaDevice {
    pid: Pid,
    /// The process that the server's own copy of the driver's library serves.
    owner: Rc<Cell<Option<Pid>>>,
    stage: Stage,
    /// The device of each context.
    contexts: BTreeMap<u64, u32>,
    /// The number of SMs of each device that has a context.
    sm_counts: BTreeMap<u32, u32>,
    /// The devices that really run. A read there succeeds with stale data, and a step hangs.
    running: BTreeSet<u32>,
    kinds: BTreeSet<String>,
    activity: Activity,
    code: Code,
    warps: Warps,
    cache: Cache,
    events: EventQueue,
    /// Whether the driver waits for an acknowledgement. One call acknowledges all of its events.
    owes_acknowledgement: bool,
    /// Whether there may be events that the notifier will not tell of again.
    must_drain: bool,
    health: Health,
    keeper: Option<Weak<Keeper>>,
    /// The warps whose faults were found only after they had ended.
    ended_warps: Vec<EndedWarp>,
    next_fault_poll: Instant,
    hooks: Hooks,
}

impl NvidiaDevice {
    pub fn new(pid: Pid, owner: Rc<Cell<Option<Pid>>>) -> Self {
        Self {
            pid,
            owner,
            stage: Stage::AwaitsLibrary,
            contexts: BTreeMap::new(),
            sm_counts: BTreeMap::new(),
            running: BTreeSet::new(),
            kinds: BTreeSet::new(),
            activity: Activity::Suspended,
            code: Code::default(),
            warps: Warps::default(),
            cache: Cache::default(),
            events: EventQueue::default(),
            owes_acknowledgement: false,
            must_drain: false,
            health: Health::Sound,
            keeper: None,
            ended_warps: Vec::new(),
            next_fault_poll: Instant::now(),
            hooks: Hooks::default(),
        }
    }

    /// Whether a running device has a fault, if it is time to ask.
    fn is_fault_due(&mut self) -> Result<bool> {
        let now = Instant::now();
        if self.running.is_empty() || now < self.next_fault_poll {
            return Ok(false);
        }
        self.next_fault_poll = now + FAULT_INTERVAL;
        Ok(!self.hidden_faults(Search::Quick)?.is_empty())
    }

    /// Makes an access to as many leading bytes as the driver takes. It takes an access whole or
    /// not at all, so ever smaller pieces are tried.
    fn access_leading_bytes(
        &mut self,
        address: u64,
        size: usize,
        mut access: impl FnMut(&mut Api, usize) -> Result<()>,
    ) -> Result<usize> {
        let Some(api) = self.stage.api_mut().filter(|_| !self.contexts.is_empty()) else {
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

    /// Any image will do to set breakpoints in, since lines and scopes are the same in all.
    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        bundle.images.len().checked_sub(1)
    }

    fn awaits_library(&self) -> bool {
        matches!(self.stage, Stage::AwaitsLibrary)
    }

    fn attach_driver(&mut self, program: &mut dyn Program, attach_kind: AttachKind) -> Result<()> {
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        self.stage = Stage::Refused;
        if attach_kind == AttachKind::Inherited && has_started_cuda(self.pid) {
            return libcuda.disown(program);
        }
        let is_free = self.owner.get().is_none();
        let connected = libcuda.connect(program, self.pid, attach_kind, is_free);
        // After a failure the library may be in the middle of a call.
        self.owner.set(self.owner.get().or(Some(self.pid)));
        let (api, pending) = connected.map_err(Error::lost)?;
        self.must_drain = true;
        self.hooks = Hooks::find(program);
        self.events.push(Event::Hooks(self.hooks.addresses()));
        // The driver's events do not wait for these hooks, which only the program's end reaches.
        self.events.release();
        match pending {
            Pending::Nothing => self.stage = Stage::Attached(api),
            Pending::Start(rendezvous) => self.stage = Stage::AwaitsRendezvous(api, rendezvous),
            Pending::Attach => {
                self.stage = Stage::Attached(api);
                self.await_handshake(program)?;
                self.require_suspended()?;
            }
        }
        Ok(())
    }

    fn keep_fault(&mut self, keeper: Weak<Keeper>) {
        self.keeper = Some(keeper);
    }

    fn hit_hook(&mut self, address: u64) -> Result<()> {
        if self.hooks.hit(address) && !self.running.is_empty() {
            self.collect_stops()?;
        }
        Ok(())
    }

    fn holds_host(&self) -> bool {
        self.has_failed()
    }

    fn exit_hook(&self) -> Option<u64> {
        self.hooks.of_exit()
    }

    fn has_failed(&self) -> bool {
        self.health == Health::Faulted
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
        let api = match &self.stage {
            Stage::AwaitsLibrary | Stage::Refused => return,
            Stage::AwaitsRendezvous(..) => return wakeups.no_later_than(POLL_INTERVAL),
            Stage::Attached(api) => api,
        };
        wakeups.readable.extend(api.driver.notifier());
        if !self.running.is_empty() {
            let now = Instant::now();
            wakeups.no_later_than(self.next_fault_poll.saturating_duration_since(now));
        }
        let is_moving = matches!(self.activity, Activity::Moving(_));
        if is_moving
            || self.must_drain
            || !self.events.is_empty()
            || api.driver.is_ready()
            || api.check().is_err()
        {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
        match &self.stage {
            Stage::AwaitsRendezvous(_, rendezvous) if !rendezvous.is_due() => return Ok(None),
            Stage::AwaitsRendezvous(..) => self.stage.end_rendezvous()?,
            Stage::Attached(api) => api.check()?,
            Stage::AwaitsLibrary | Stage::Refused => {}
        }
        if self.events.is_empty() {
            let has_stopped = self.drain()?.has_stopped && !self.running.is_empty();
            if has_stopped || self.is_fault_due()? {
                self.collect_stops()?;
            }
        }
        if self.events.is_empty() {
            self.advance_run()?;
        }
        Ok(self.events.pop())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.events.acknowledge();
        self.acknowledge_if_due()
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        let mut stops = self.halt()?;
        self.activity = Activity::Suspended;
        self.cache.forget_warps();
        stops.extend(self.events.take_stops());
        Ok(stops)
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        if self.has_failed() {
            let message = self.end_failed_program();
            self.events.push(Event::Message(message));
            return Ok(());
        }
        self.health = Health::Sound;
        self.cache.forget_warps();
        match &resume.waves {
            Waves::Only(waves) => {
                self.activity = Activity::Moving(WarpRun::new(waves.clone(), resume.steps.clone()))
            }
            Waves::AllBut(held) if held.is_empty() => {
                self.run_all(WarpRun::new(Vec::new(), resume.steps.clone()))?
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
        self.require_suspended()?;
        let resident = self.warps.iter().map(|(_, info, _)| info);
        Ok(resident.chain(self.ended_warps.iter().map(|warp| warp.info)).collect())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        self.require_suspended()?;
        if let Some(ended) = self.ended_warps.iter().find(|warp| warp.info.id == id) {
            return Ok(Box::new(*ended));
        }
        let (slot, info, warp) = self.warps.get(id)?;
        let context = self.warps.context(slot, warp);
        Ok(Box::new(StoppedWarp {
            api: self.stage.require_api()?,
            cache: &mut self.cache,
            code: &mut self.code,
            warps: &self.warps,
            pid: self.pid,
            slot,
            context,
            info,
            warp,
        }))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.waves().map(|waves| Launch::of(&waves))
    }

    fn launcher(&self, launch: u64) -> Launcher {
        self.warps.launcher(launch)
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.access_leading_bytes(address, buffer.len(), |api, count| {
            api.read_global(address, count).map(|bytes| buffer[..count].copy_from_slice(&bytes))
        })
    }

    /// Driver 580 keeps the last megabyte that was read, until the device is next suspended.
    fn caches_reads(&self) -> bool {
        true
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        self.access_leading_bytes(address, data.len(), |api, count| {
            api.write_global(address, &data[..count])
        })
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.code.insert_breakpoint(self.stage.require_api()?, address)?;
        self.code.wanted.insert(address);
        Ok(())
    }

    /// The breakpoint is removed from the driver before anything next moves.
    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.code.wanted.remove(&address);
        Ok(())
    }

    fn queues(&self) -> Option<&'static Queues> {
        Some(&QUEUES)
    }

    fn detach_driver(&mut self, program: &mut dyn Program) -> Result<()> {
        // A failure to halt comes up again below.
        let _ = self.suspend();
        if self.keeper.is_some() {
            return Libcuda::find(program).map_or(Ok(()), |libcuda| libcuda.disown(program));
        } else if self.health != Health::Sound {
            return Err(Error::Request(self.end_failed_program()));
        }
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        match self.stage {
            Stage::AwaitsLibrary => return libcuda.disown(program),
            Stage::Refused => return Ok(()),
            Stage::AwaitsRendezvous(..) | Stage::Attached(_) => {}
        }
        let mut leave = || {
            self.stage.end_rendezvous()?;
            self.suspend()?;
            self.code.wanted.clear();
            self.events.release();
            self.acknowledge_if_due()?;
            self.code.sync(self.stage.require_api()?, &BTreeSet::new())?;
            let must_run = libcuda.begin_detach(program, self.stage.require_api()?)?;
            self.run_all(WarpRun::default())?;
            if must_run && !self.contexts.is_empty() {
                self.await_handshake(program)
            } else {
                Ok(())
            }
        };
        leave().and(libcuda.end_detach(program, self.stage.require_api()?))
    }

    /// To finalize the API would let a failed kernel run on, and can crash the driver in the program.
    fn detach(self: Box<Self>) -> Result<()> {
        if let Some(keeper) = self.keeper.as_ref().and_then(Weak::upgrade) {
            keeper.set(Some(self));
        }
        Ok(())
    }
}

impl Drop for NvidiaDevice {
    fn drop(&mut self) {
        let is_free = match &mut self.stage {
            Stage::AwaitsLibrary | Stage::Refused => false,
            Stage::AwaitsRendezvous(..) => true,
            Stage::Attached(api) => api.finalize().is_ok(),
        };
        if is_free && self.owner.get() == Some(self.pid) {
            self.owner.set(None);
        }
    }
}
