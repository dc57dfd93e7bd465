//! All the NVIDIA GPUs of one process, which run and stop together.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::api::{self, Api, Queue};
use super::code::Code;
use super::handshake::Libcuda;
use super::motion::{Motion, Parts};
use super::request::status;
use super::state::{self, Cache, StoppedWarp};
use super::warps::Warps;
use crate::gpu::{
    Arrival, Device, Error, Event, Fault, FaultKind, Launch, Program, Reason, Result, Resume, Stop,
    Wakeups, Waves,
};
use crate::isa::{Apertures, Bundle, WaveId, WaveInfo, WaveState};

/// How long the program may run for an attach or a detach, which takes a tenth of a second.
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(20);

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
    /// The device of each context.
    contexts: BTreeMap<u64, u32>,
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
            contexts: BTreeMap::new(),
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
            handshake_is_done: false,
        }
    }

    fn parts(&mut self) -> Result<Parts<'_>> {
        Ok(Parts { api: connected(&mut self.api)?, code: &mut self.code, warps: &mut self.warps })
    }

    /// Reads the driver's events. Returns whether one says that the devices have stopped.
    fn drain(&mut self) -> Result<bool> {
        let mut has_stopped = false;
        let Some(api) = &mut self.api else { return Ok(false) };
        if !(api.driver.has_rung() | std::mem::take(&mut self.must_drain)) {
            return Ok(false);
        }
        for queue in [Queue::Synchronous, Queue::Asynchronous] {
            while let Some(event) = connected(&mut self.api)?.next_event(queue)? {
                if queue == Queue::Synchronous {
                    self.owed.get_or_insert(0);
                }
                has_stopped |= event == api::Event::Suspended;
                match self.absorb(event) {
                    Err(Error::Request(text)) => self.events.push_back(Event::Message(text)),
                    result => result?,
                }
            }
        }
        self.settle()?;
        Ok(has_stopped)
    }

    fn settle(&mut self) -> Result<()> {
        if self.owed.take_if(|count| *count == 0).is_some() {
            self.must_drain = true;
            connected(&mut self.api)?.acknowledge()?;
        }
        Ok(())
    }

    fn absorb(&mut self, event: api::Event) -> Result<()> {
        let api = connected(&mut self.api)?;
        let (mut loaded, mut unloaded) = (None, Vec::new());
        match event {
            api::Event::ImageLoaded { image, is_system: false } => loaded = Some(image),
            api::Event::FunctionsLoaded { context, module } => {
                loaded = self.code.find(context, module).map(|(_, image)| image)
            }
            api::Event::ImageUnloaded(image) => {
                unloaded.extend(self.code.find(image.context, image.module))
            }
            api::Event::ContextCreated { device, context } => {
                if self.contexts.values().all(|other| *other != device) {
                    self.running.insert(device);
                    self.kinds.extend(api.sm_type(device));
                }
                self.contexts.insert(context, device);
            }
            api::Event::ContextDestroyed { context } => {
                unloaded.extend(self.code.modules_of(context));
                self.cache.forget_context(context);
                if let Some(device) = self
                    .contexts
                    .remove(&context)
                    .filter(|d| self.contexts.values().all(|other| other != d))
                {
                    self.running.remove(&device);
                    self.warps.forget_device(device);
                }
            }
            api::Event::InternalError(code) => {
                return Err(Error::Lost(format!(
                    "the driver has failed: {}",
                    status::meaning(code)
                )));
            }
            api::Event::AttachComplete | api::Event::DetachComplete => {
                self.handshake_is_done = true
            }
            api::Event::ImageLoaded { .. } | api::Event::Suspended | api::Event::Other => {}
        }
        let before = self.events.len();
        for (id, _) in unloaded {
            self.code.unload(api, id);
            self.events.push_back(Event::CodeUnloaded(id));
        }
        if let Some(image) = loaded {
            self.events.push_back(Event::CodeLoaded(self.code.load(api, image)?));
        }
        if let count @ 1.. = self.events.len() - before {
            *self.owed.get_or_insert(0) += count;
        }
        Ok(())
    }

    /// Suspends the devices that run, and finds out which of their warps have stopped.
    fn halt(&mut self) -> Result<Vec<Stop>> {
        let halted = std::mem::take(&mut self.running);
        let Some(api) = self.api.as_mut().filter(|_| !halted.is_empty()) else {
            return Ok(Vec::new());
        };
        halted.iter().try_for_each(|device| api.suspend(*device))?;
        halted.iter().try_for_each(|device| self.warps.refresh(api, *device, false))?;
        self.cache.forget_warps();
        let idle = Motion::new(Vec::new(), Vec::new());
        let motion = if let Activity::Running(motion) = &self.activity { motion } else { &idle };
        let mut stops = Vec::new();
        for (_, info, warp) in self.warps.iter().filter(|(slot, ..)| halted.contains(&slot.device))
        {
            let reason = match state::fault(warp) {
                Some(fault) => Some(Reason::Fault(fault)),
                None if !warp.is_broken => None,
                None if self.code.ever_planted.contains(&warp.pc()) => {
                    motion.reason(&mut self.code, &info, warp)
                }
                None => Some(Reason::Fault(Fault {
                    kind: FaultKind::DebugTrap,
                    lanes: warp.active,
                    text: "the kernel has a breakpoint instruction of its own".into(),
                })),
            };
            stops.extend(reason.map(|reason| Stop { wave: info.id, reason }));
        }
        let ended = motion.steppers().filter(|wave| self.warps.get(*wave).is_err());
        stops.extend(ended.map(|wave| Stop { wave, reason: Reason::Ended }));
        self.note_faults(&stops);
        Ok(stops)
    }

    fn note_faults(&mut self, stops: &[Stop]) {
        let is_fatal = |stop: &Stop| matches!(&stop.reason, Reason::Fault(f) if f.kind != FaultKind::DebugTrap);
        self.has_faulted |= stops.iter().any(is_fatal);
    }

    /// The driver forgets a fault when it resumes, and would tell the program that all went well.
    fn end_failed_program(&mut self) -> String {
        let _ = kill(self.pid, Signal::SIGKILL);
        "the program is killed, since after a stop the driver would report its failed kernel as a success".into()
    }

    /// Lets all devices run, once the warps that step are where a breakpoint can catch them.
    fn run_all(&mut self, mut motion: Motion) -> Result<()> {
        let frontier = loop {
            let Ok(mut parts) = self.parts() else { break BTreeSet::new() };
            match motion.exits(&mut parts)? {
                Ok(frontier) => break frontier,
                Err(wave) => {
                    if let Some(event) = motion.advance_with_block(&mut parts, wave)? {
                        self.stop_with(event);
                        return Ok(());
                    }
                }
            }
        };
        let devices: BTreeSet<_> = self.contexts.values().copied().collect();
        if let Some(api) = &mut self.api {
            self.code.sync(api, &frontier)?;
            devices.difference(&self.running).try_for_each(|device| api.resume(*device))?;
        }
        (self.running, self.activity) = (devices, Activity::Running(motion));
        Ok(())
    }

    fn stop_with(&mut self, event: Event) {
        if let Event::Stopped(stops) = &event {
            self.note_faults(stops);
        }
        self.cache.forget_warps();
        self.activity = Activity::Suspended;
        self.events.push_back(event);
    }

    /// Serves the driver while the program runs, until it says that an attach or detach is done.
    fn await_handshake(&mut self, program: &mut dyn Program) -> Result<()> {
        let mut result = Ok(());
        self.handshake_is_done = false;
        let is_done = program.run_until(HANDSHAKE_LIMIT, &mut || {
            // Nobody has breakpoints to set in what is loaded meanwhile.
            self.owed = self.owed.map(|_| 0);
            result = self.settle().and_then(|()| self.drain()).map(drop);
            result.is_err() || self.handshake_is_done && self.owed.is_none()
        });
        result?;
        if is_done {
            Ok(())
        } else {
            Err(Error::Lost("the driver in the program does not answer".into()))
        }
    }

    fn suspended(&mut self) -> Result<()> {
        if !matches!(self.activity, Activity::Suspended) {
            return Err(Error::Request("the GPU is running".into()));
        }
        // A device that has got its first context meanwhile started out running.
        let stops = self.halt()?;
        self.events.extend((!stops.is_empty()).then_some(Event::Stopped(stops)));
        Ok(())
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

    fn meet(&mut self, program: &mut dyn Program, arrival: Arrival) -> Result<()> {
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        self.awaits_library = false;
        if let Some(owner) = self.owner.get() {
            if arrival == Arrival::Inherited {
                return libcuda.disown(program);
            }
            return Err(Error::Request(format!(
                "the kernels of process {} are not debugged: the driver lets a server have one \
                 process at a time, and this one has {owner}",
                self.pid
            )));
        }
        let lost = |error: Error| Error::Lost(error.to_string());
        let (api, must_run) = libcuda.connect(program, arrival).map_err(lost)?;
        self.owner.set(Some(self.pid));
        (self.api, self.must_drain) = (Some(api), true);
        if must_run {
            self.await_handshake(program)?;
            self.suspended()?;
        }
        Ok(())
    }

    fn can_hold_waves(&self) -> bool {
        false
    }

    fn hides_in_host(&self) -> bool {
        !self.contexts.is_empty()
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        let Some(api) = &self.api else { return };
        wakeups.readable.extend(api.driver.doorbell());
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
        if self.events.is_empty() && self.drain()? && !self.running.is_empty() {
            let stops = self.halt()?;
            match std::mem::take(&mut self.activity) {
                Activity::Running(motion) if stops.is_empty() => self.run_all(motion)?,
                activity if stops.is_empty() => self.activity = activity,
                _ => self.stop_with(Event::Stopped(stops)),
            }
        }
        if self.events.is_empty()
            && let (Activity::Moving(motion), Some(api)) = (&mut self.activity, &mut self.api)
            && let Some(event) =
                motion.advance(&mut Parts { api, code: &mut self.code, warps: &mut self.warps })?
        {
            self.stop_with(event);
        }
        Ok(self.events.pop_front())
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.owed = self.owed.map(|count| count.saturating_sub(1));
        self.settle()
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        let mut stops = self.halt()?;
        self.activity = Activity::Suspended;
        self.cache.forget_warps();
        self.events.retain_mut(|event| match event {
            Event::Stopped(unreported) => {
                stops.append(unreported);
                false
            }
            event => !matches!(event, Event::Stalled { .. }),
        });
        Ok(stops)
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        if self.has_faulted {
            let message = self.end_failed_program();
            self.events.push_back(Event::Message(message));
            return Ok(());
        }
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
        Ok(self.warps.iter().map(|(_, info, _)| info).collect())
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        self.suspended()?;
        let (slot, info, warp) = self.warps.get(id)?;
        let context = self.warps.context(slot, warp);
        Ok(Box::new(StoppedWarp {
            api: connected(&mut self.api)?,
            cache: &mut self.cache,
            slot,
            context,
            info,
            warp,
        }))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.suspended()?;
        Ok(self.warps.launches())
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

    fn release(&mut self, program: &mut dyn Program) -> Result<()> {
        if self.has_faulted {
            return Err(Error::Request(self.end_failed_program()));
        }
        let Some(libcuda) = Libcuda::find(program) else { return Ok(()) };
        if self.api.is_none() {
            return if self.awaits_library { libcuda.disown(program) } else { Ok(()) };
        }
        let mut leave = || {
            self.suspend()?;
            self.code.wanted.clear();
            self.owed = self.owed.map(|_| 0);
            self.settle()?;
            self.code.sync(connected(&mut self.api)?, &BTreeSet::new())?;
            let must_run = libcuda.begin_detach(program, connected(&mut self.api)?)?;
            self.run_all(Motion::new(Vec::new(), Vec::new()))?;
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
            if api.finalize().is_ok() {
                self.owner.set(None);
            }
        }
    }
}
