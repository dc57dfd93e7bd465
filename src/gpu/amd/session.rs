//! One process that the library is attached to, and the library's events about it.

use std::collections::VecDeque;
use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::Pid;

use super::abi::{self, EventId};
use super::architecture::Architecture;
use super::client::{self, Client};
use super::code::Code;
use super::library::{Attachment, Library};
use super::memory::Owners;
use super::poller::Poller;
use super::run_control::Activity;
use super::watch::Watches;
use super::waves::Waves;
use crate::gpu::driver::connection::Attached;
use crate::gpu::driver::resume;
use crate::gpu::{Error, Event, Result, Resume, Stop, Wakeups};

pub struct Session {
    pub process: Attachment,
    /// The kinds of GPU that are debugged.
    pub agents: Vec<Architecture>,
    /// Whether a wave stops just after the access that faults or is watched.
    pub is_precise: bool,
    pub code: Code,
    pub waves: Waves,
    pub watches: Watches,
    pub owners: Owners,
    pub activity: Activity,
    pub poller: Poller,
    /// Those that have not been reported.
    pub stops: Vec<Stop>,
    pub events: VecDeque<Event>,
    /// The library may have events that its notifier will not tell of.
    pub must_drain: bool,
    /// For each of our events that waits to be acknowledged, the library's to finish then.
    owed: VecDeque<Option<EventId>>,
    /// The host breakpoints that the debugger has been asked for.
    hooks: Vec<u64>,
    /// How many host threads wait at them.
    held_threads: usize,
}

impl Session {
    pub fn new(library: Rc<Library>, pid: Pid) -> Result<Self> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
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
            activity: Activity::Suspended,
            poller: Poller::new(),
            stops: Vec::new(),
            events: VecDeque::new(),
            must_drain: true,
            owed: VecDeque::new(),
            hooks: Vec::new(),
            held_threads: 0,
            process,
        };
        session.load_agents()?;
        let precision = session
            .library()
            .info(session.process.id, abi::PROCESS_INFO_PRECISE_MEMORY_SUPPORTED)?;
        session.is_precise = precision == abi::MEMORY_PRECISION_PRECISE
            && session.process.make_memory_precise().is_ok();
        session.halt()?;
        session.report_stops();
        Ok(session)
    }

    pub fn library(&self) -> &Library {
        &self.process.library
    }

    /// The library ignores a GPU that it cannot debug, without a word.
    fn load_agents(&mut self) -> Result<()> {
        let library = &self.process.library;
        for agent in self.process.agents()? {
            if library.info(agent, abi::AGENT_INFO_STATE)? != abi::AGENT_STATE_SUPPORTED {
                let name = library.text(agent, abi::AGENT_INFO_NAME)?;
                let name = String::from_utf8_lossy(&name);
                let text =
                    format!("kernels on the {name} will not stop; `monitor doctor` says why");
                self.events.push_back(Event::Message(text));
                continue;
            }
            let kind = library.info(agent, abi::AGENT_INFO_ARCHITECTURE)?;
            if self.agents.iter().all(|known| known.id != kind) {
                self.agents.push(Architecture::new(library, kind)?);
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
        let has_work = self.must_drain || !self.events.is_empty();
        wakeups.no_later_than(if has_work { Duration::ZERO } else { self.poller.remaining() });
    }

    fn take_notification(&self) -> bool {
        let Some(notifier) = self.process.notifier() else { return false };
        let reads = std::iter::repeat_with(|| nix::unistd::read(notifier, &mut [0; 4096]));
        reads.take_while(|count| matches!(count, Ok(1..))).count() > 0
    }

    /// Takes all of the library's events. Returns whether any was not of our own asking.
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
                    self.announce_code(event)?;
                }
                abi::EVENT_KIND_CODE_OBJECT_LIST_UPDATED => self.announce_code(event)?,
                _ => {
                    let is_release = kind == abi::EVENT_KIND_BREAKPOINT_RESUME;
                    self.held_threads = self.held_threads.saturating_sub(is_release.into());
                    self.library().finish_event(event)?;
                }
            }
        }
        Ok(has_activity)
    }

    /// The runtime waits until `event` is finished, which must be after the breakpoints are set.
    fn announce_code(&mut self, event: EventId) -> Result<()> {
        let mut events = self.code.refresh(&self.process, &self.agents)?;
        let hooks: Vec<_> = self.process.client.hooks.borrow().iter().map(|(_, at)| *at).collect();
        if hooks != self.hooks {
            self.hooks.clone_from(&hooks);
            events.push(Event::Hooks(hooks));
        }
        match events.iter().filter(|event| !matches!(event, Event::Message(_))).count() {
            0 => self.library().finish_event(event)?,
            count => self.owed.extend(std::iter::repeat_n(None, count - 1).chain([Some(event)])),
        }
        self.events.extend(events);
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
}

impl Attached for Session {
    fn poll(&mut self) -> Result<Option<Event>> {
        self.library().check()?;
        if self.events.is_empty() {
            let is_expected = self.take_notification() | std::mem::take(&mut self.must_drain);
            if is_expected || self.poller.remaining().is_zero() {
                self.serve(!is_expected)?;
            }
            let complaints = client::take_complaints().into_iter();
            self.events
                .extend(complaints.map(|text| Event::Message(format!("amd-dbgapi: {text}"))));
        }
        Ok(self.events.pop_front())
    }

    fn acknowledge(&mut self) -> Result<()> {
        if let Some(event) = self.owed.pop_front().flatten() {
            self.library().finish_event(event)?;
            self.must_drain = true;
            self.poller.restart();
        }
        Ok(())
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        if !matches!(self.activity, Activity::Suspended) {
            self.halt()?;
            self.activity = Activity::Suspended;
        }
        self.stops.extend(resume::take_unreported(&mut self.events));
        Ok(self.take_stops())
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.stops.extend(resume::assign(resume, &mut self.waves.all, |wave| &mut wave.goal));
        self.owners.forget();
        self.watches.look(&self.process);
        self.poller.restart();
        self.activity = Activity::of(resume);
        self.serve(false)
    }

    fn leave(mut self) -> Result<()> {
        let halted = self.halt();
        self.code.remove_all_breakpoints(&self.process);
        halted?;
        while !self.owed.is_empty() {
            self.acknowledge()?;
            self.drain()?;
        }
        self.watches.clear(&self.process.library);
        self.release_waves()
    }
}

fn restriction() -> String {
    let said = client::take_complaints().pop().map(|text| format!(" ({text})"));
    format!(
        "amd-dbgapi refuses this process{}. Either another debugger has its GPU, or the library, \
         the program's ROCm and the driver are of releases too far apart; `wavestub doctor --gpu \
         amd` shows which are in use",
        said.unwrap_or_default()
    )
}
