//! One process that the library is attached to, and the library's events about it.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::Pid;

use super::abi::{self, EventId};
use super::architecture::Architecture;
use super::client::{self, Client};
use super::code::Code;
use super::library::{Attachment, Library, Location};
use super::memory::{Owner, Owners};
use super::poller::Poller;
use super::state::StoppedWave;
use super::stops::{self, StopDecoder};
use super::watch::Watches;
use super::waves::Waves;
use crate::gpu::driver::connection::Attached;
use crate::gpu::driver::run_loop::{self, RunState};
use crate::gpu::{Error, Event, Result, Resume, Wakeups, Watch, WatchId, Watchpoints};
use crate::isa::amdgpu::target::Generation;
use crate::isa::{Space, WaveId, WaveInfo};

/// Turns precise memory on or off, in place of the default for the GPU.
const PRECISION_VARIABLE: &str = "WAVESTUB_AMD_PRECISE_MEMORY";

pub struct Session {
    pub process: Attachment,
    /// The kinds of GPU that are debugged.
    pub agents: Vec<Architecture>,

    /// Whether a wave stops just after the access that faults or is watched.
    is_precise: bool,
    pub code: Code,
    pub waves: Waves,
    watches: Watches,
    owners: Owners,
    pub run: RunState<EventId>,
    pub poller: Poller,
    /// Whether the library may have events that its notifier will not tell of.
    must_drain: bool,
    /// The host breakpoints that the debugger has been asked for.
    hooks: Vec<u64>,
    /// How many host threads wait at the hooks.
    held_threads: usize,
    /// What the library has warned of. It may do so again at each access.
    complaints: HashSet<String>,
}

impl Session {
    pub fn new(library: Rc<Library>, pid: Pid) -> Result<Self> {
        let memory = crate::host::procfs::memory(pid);
        let memory = memory.map_err(|e| Error::Lost(format!("cannot open its memory: {e}")))?;
        let client = Client { pid, memory, hooks: Default::default() };
        let process = Attachment::new(library, client).map_err(|failure| match failure.status {
            abi::STATUS_ERROR_RESTRICTION => Error::Lost(restriction()),
            _ => Error::Lost(failure.text),
        })?;
        let mut session = Self {
            agents: Vec::new(),

            is_precise: false,
            code: Code::default(),
            waves: Waves::default(),
            watches: Watches::default(),
            owners: Owners::new(pid),
            run: RunState::default(),
            poller: Poller::new(),
            must_drain: true,
            hooks: Vec::new(),
            held_threads: 0,
            complaints: HashSet::new(),
            process,
        };
        session.load_agents()?;
        let precision = session
            .library()
            .info(session.process.id, abi::PROCESS_INFO_PRECISE_MEMORY_SUPPORTED)?;
        session.is_precise = precision == abi::MEMORY_PRECISION_PRECISE
            && session.wants_precision()
            && session.process.make_memory_precise().is_ok();
        run_loop::halt(&mut session)?;
        run_loop::report_stops(&mut session);
        Ok(session)
    }

    /// Whether the program's runtime is up. At other times the driver refuses to suspend queues and
    /// to watch, and the library takes that for fatal.
    pub fn has_runtime(&self) -> bool {
        self.watches.is_started
    }

    pub fn library(&self) -> &Library {
        &self.process.library
    }

    /// Drivers before spring 2025 offer precise memory on gfx11 and gfx12 too, where it hangs kernels.
    fn wants_precision(&mut self) -> bool {
        match std::env::var(PRECISION_VARIABLE).unwrap_or_default().as_str() {
            "0" => return false,
            "1" => return true,
            "" => {}
            other => {
                let text =
                    format!("{PRECISION_VARIABLE} is {other:?}, and is ignored; give 0 or 1");
                self.run.events.push(Event::Message(text));
            }
        }
        self.agents.iter().all(|agent| agent.target.generation() == Generation::Gfx9)
    }

    /// Lists the GPUs, and warns of any that the library or wavestub cannot debug.
    fn load_agents(&mut self) -> Result<()> {
        let library = &self.process.library;
        for agent in self.process.agents()? {
            let is_supported =
                library.info(agent, abi::AGENT_INFO_STATE)? == abi::AGENT_STATE_SUPPORTED;
            let architecture = match is_supported {
                true => {
                    Architecture::new(library, library.info(agent, abi::AGENT_INFO_ARCHITECTURE)?)?
                }
                false => None,
            };
            let Some(architecture) = architecture else {
                let name = library.text(agent, abi::AGENT_INFO_NAME)?;
                let name = String::from_utf8_lossy(&name);
                let text =
                    format!("kernels on the {name} will not stop; `monitor doctor` says why");
                self.run.events.push(Event::Message(text));
                continue;
            };
            if self.agents.iter().all(|known| known.id != architecture.id) {
                self.agents.push(architecture);
            }
        }
        if self.agents.is_empty() {
            let text = "amd-dbgapi finds no GPU that it can debug; see `wavestub doctor --gpu amd`";
            return Err(Error::Lost(text.into()));
        }
        Ok(())
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        wakeups.readable.extend(self.process.notifier());
        let has_work = self.must_drain || !self.run.events.is_empty();
        wakeups.no_later_than(if has_work { Duration::ZERO } else { self.poller.remaining() });
    }

    /// Empties the notifier, and returns whether it had been signalled.
    fn take_notification(&self) -> bool {
        let Some(notifier) = self.process.notifier() else { return false };
        let reads = std::iter::repeat_with(|| nix::unistd::read(notifier, &mut [0; 4096]));
        reads.take_while(|count| matches!(count, Ok(1..))).count() > 0
    }

    /// Takes the library's events ahead of a call that needs the runtime, which may just have gone.
    fn catch_up(&mut self) -> Result<()> {
        self.must_drain |= self.drain()?;
        Ok(())
    }

    /// Takes all of the library's events. Returns whether any came unrequested.
    pub fn drain(&mut self) -> Result<bool> {
        let mut has_activity = false;
        while let Some((event, kind)) = self.process.next_event()? {
            match kind {
                abi::EVENT_KIND_WAVE_STOP | abi::EVENT_KIND_WAVE_COMMAND_TERMINATED => {
                    let wave = self.library().info(event, abi::EVENT_INFO_WAVE)?;
                    self.library().finish_event(event)?;
                    has_activity |= self.note_stop(wave)?;
                }
                abi::EVENT_KIND_RUNTIME => {
                    let state = self.library().info(event, abi::EVENT_INFO_RUNTIME_STATE)?;
                    if state == abi::RUNTIME_STATE_LOADED_ERROR_RESTRICTION {
                        self.library().finish_event(event)?;
                        return Err(Error::Lost(restriction()));
                    }
                    has_activity = true;
                    self.note_runtime(state == abi::RUNTIME_STATE_LOADED_SUCCESS)?;
                    self.announce_code(event)?;
                }
                abi::EVENT_KIND_CODE_OBJECT_LIST_UPDATED => self.announce_code(event)?,
                _ => {
                    if kind == abi::EVENT_KIND_BREAKPOINT_RESUME {
                        self.held_threads = self.held_threads.saturating_sub(1);
                    }
                    self.library().finish_event(event)?;
                }
            }
        }
        Ok(has_activity)
    }

    fn note_runtime(&mut self, is_up: bool) -> Result<()> {
        if is_up {
            return self.watches.start(&self.process, &mut self.run.events);
        }
        self.watches.stop();
        for (id, wave) in std::mem::take(&mut self.waves.all) {
            self.run.note_end(id, &wave.goal);
        }
        Ok(())
    }

    /// Takes in that a wave has stopped or ended. Returns whether it stopped by itself.
    fn note_stop(&mut self, handle: abi::WaveId) -> Result<bool> {
        let id = WaveId(handle.0);
        if !self.waves.add(&self.process, &self.agents, handle)? {
            if let Some(wave) = self.waves.all.remove(&id) {
                self.run.note_end(id, &wave.goal);
            } else if let Ok(causes) = self.library().info(handle, abi::WAVE_INFO_STOP_REASON) {
                // The wave's GPU is not debugged.
                self.library().resume(handle, abi::RESUME_MODE_NORMAL, stops::exception(causes))?;
            }
            return Ok(false);
        }
        let Self { process, code, owners, watches, run, .. } = self;
        let (wave, is_precise) = (self.waves.get_mut(id)?, self.is_precise);
        StopDecoder { wave, process, code, owners, watches, run, is_precise }.decode()
    }

    /// Raises the changes to the code objects and hooks. The runtime waits until `event` is
    /// finished, which must be after the breakpoints are set.
    fn announce_code(&mut self, event: EventId) -> Result<()> {
        for change in self.code.refresh(&self.process, &self.agents)? {
            self.run.events.push(change);
        }
        let hooks: Vec<_> = self.process.client.hooks.borrow().iter().map(|(_, at)| *at).collect();
        if hooks != self.hooks {
            self.hooks.clone_from(&hooks);
            self.run.events.push(Event::Hooks(hooks));
        }
        if let Some(event) = self.run.events.hold(event) {
            self.library().finish_event(event)?;
        }
        Ok(())
    }

    pub fn hit_hook(&mut self, address: u64) -> Result<()> {
        let hook =
            self.process.client.hooks.borrow().iter().find(|(_, at)| *at == address).copied();
        if let Some((hook, _)) = hook {
            self.held_threads += usize::from(self.library().report_hook(hook)?);
            self.must_drain = true;
        }
        Ok(())
    }

    pub fn holds_host(&self) -> bool {
        self.held_threads > 0
    }

    pub fn wave(&mut self, id: WaveId) -> Result<StoppedWave<'_>> {
        let wave = self.waves.get(id)?;
        Ok(StoppedWave { process: &self.process, owners: &mut self.owners, wave })
    }

    pub fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let count = self.access_device_memory(address, buffer.len(), |process, size| {
            Ok(process.read(Location::global(address), &mut buffer[..size])?)
        })?;
        self.code.hide(address, &mut buffer[..count]);
        Ok(count)
    }

    pub fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        self.access_device_memory(address, data.len(), |process, size| {
            Ok(process.write(Location::global(address), &data[..size])?)
        })
    }

    /// Makes an access to as many leading bytes as the device owns, and returns how many that is.
    fn access_device_memory(
        &mut self,
        address: u64,
        size: usize,
        access: impl FnOnce(&Attachment, usize) -> Result<usize>,
    ) -> Result<usize> {
        let Owner::Device { end } = self.owners.of(address) else { return Ok(0) };
        match access(&self.process, size.min((end - address) as usize))? {
            0 => Err(Error::Request(format!("no device memory is allocated at {address:#x}"))),
            count => Ok(count),
        }
    }

    pub fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.code.insert_breakpoint(&self.process, address)?;
        // Waves see the breakpoint only once their queue has been preempted.
        if !self.run.is_suspended() {
            self.look()?;
            self.must_drain = true;
        }
        Ok(())
    }

    pub fn can_watch(&self) -> bool {
        let count = self.library().info(self.process.id, abi::PROCESS_INFO_WATCHPOINT_COUNT);
        count.is_ok_and(|count| count > 0)
    }
}

impl Attached for Session {
    fn poll(&mut self) -> Result<Option<Event>> {
        self.library().check()?;
        if self.run.events.is_empty() {
            let is_expected = self.take_notification() | std::mem::take(&mut self.must_drain);
            if is_expected || self.poller.remaining().is_zero() {
                self.serve(!is_expected)?;
            }
            for text in client::take_complaints() {
                if self.complaints.insert(text.clone()) {
                    self.run.events.push(Event::Message(format!("amd-dbgapi: {text}")));
                }
            }
        }
        Ok(self.run.events.pop())
    }

    fn acknowledge(&mut self) -> Result<()> {
        for event in self.run.events.acknowledge() {
            self.library().finish_event(event)?;
            self.must_drain = true;
            self.poller.restart();
        }
        Ok(())
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.run.begin(resume, &mut self.waves.all, |wave| &mut wave.goal);
        self.owners.forget();
        self.watches.refresh(&self.process, &mut self.run.events)?;
        self.serve(false)?;
        self.poller.restart();
        Ok(())
    }

    fn stopped_waves(&self) -> Vec<WaveInfo> {
        self.waves.all.values().map(|wave| wave.info).collect()
    }

    fn detach(mut self) -> Result<()> {
        let halted = run_loop::halt(&mut self);
        self.code.remove_all_breakpoints(&self.process);
        halted?;
        while self.run.events.holds_replies() {
            self.acknowledge()?;
            self.drain()?;
        }
        self.watches.clear(&self.process.library);
        self.deliver_faults()
    }
}

impl Watchpoints for Session {
    fn insert(&mut self, watch: Watch) -> Result<WatchId> {
        self.catch_up()?;
        let is_of_host = watch.space == Space::Global
            && !matches!(self.owners.of(watch.range.start), Owner::Device { .. });
        self.watches.insert(&self.process, &self.waves, watch, is_of_host)
    }

    fn remove(&mut self, id: WatchId) -> Result<()> {
        self.catch_up()?;
        self.watches.remove(&self.process.library, id)
    }
}

/// What to tell the user when the library refuses a process.
fn restriction() -> String {
    let said = client::take_complaints().pop().map(|text| format!(" ({text})"));
    format!(
        "amd-dbgapi refuses this process{}. Either another debugger has its GPU, or the library, \
         the program's ROCm and the driver are of releases too far apart; `wavestub doctor --gpu \
         amd` shows which are in use",
        said.unwrap_or_default()
    )
}
