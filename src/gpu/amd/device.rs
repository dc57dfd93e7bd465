//! All the AMD GPUs of one process, which run and stop together.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::Pid;

use super::library::Spot;
use super::motion::Activity;
use super::session::Session;
use super::{RUNTIMES, Shared, waves};
use crate::gpu::{
    Arrival, Device, Error, Event, Kind, Launch, Program, Result, Resume, Stop, Wakeups,
    Watchpoints, complaints,
};
use crate::isa::amdgpu::{APERTURES, Amdgpu, decode};
use crate::isa::{Apertures, Bundle, Isa, WaveId, WaveInfo, WaveState};

pub struct AmdDevice {
    pid: Pid,
    readiness: Shared,
    awaits_runtime: bool,
    has_met: bool,
    targets: Vec<String>,
    /// There is none until the program has its runtime, nor once the GPU is lost.
    session: Option<Session>,
    /// What the device would be running if it had a session.
    orders: Option<Resume>,
    events: VecDeque<Result<Event>>,
}

impl AmdDevice {
    pub fn new(pid: Pid, readiness: Shared, awaits_runtime: bool) -> Self {
        let (targets, events) = (super::targets(), VecDeque::new());
        Self {
            pid,
            readiness,
            awaits_runtime,
            has_met: false,
            targets,
            session: None,
            orders: None,
            events,
        }
    }

    /// A session that fails badly is ended at once, so that the program does not wait for it.
    fn with<T: Default>(&mut self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let result = self.session.as_mut().map_or(Ok(T::default()), work);
        if let Err(error @ Error::Lost(_)) = &result {
            self.session.take().map(Session::leave);
            self.events.push_back(Err(error.clone()));
        }
        result
    }

    fn suspended(&mut self) -> Result<&mut Session> {
        match &mut self.session {
            Some(session) if matches!(session.activity, Activity::Suspended) => Ok(session),
            Some(_) => Err(Error::Request("the GPU is running".into())),
            None => Err(Error::Request("the GPU is not being debugged".into())),
        }
    }
}

impl Device for AmdDevice {
    fn name(&self) -> String {
        let mut targets = self.targets.clone();
        targets.sort();
        targets.dedup();
        format!("AMD GPU ({})", targets.join(", "))
    }

    /// The driver has put them at the same addresses for every GPU that can be debugged.
    fn apertures(&self) -> Option<Apertures> {
        Some(APERTURES)
    }

    /// Failing one that the GPU can run, any will do to set breakpoints in.
    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        let first = |fits: &dyn Fn(&str, &str) -> bool| {
            bundle.images.iter().position(|i| self.targets.iter().any(|gpu| fits(&i.target, gpu)))
        };
        let fitting = first(&|code, gpu| code == gpu)
            .or_else(|| first(&|code, gpu| Amdgpu.runs_on(code, gpu)));
        fitting.or(bundle.images.len().checked_sub(1))
    }

    fn awaits_library(&self) -> bool {
        !self.has_met
    }

    fn meet(&mut self, program: &mut dyn Program, _: Arrival) -> Result<()> {
        if self.awaits_runtime && RUNTIMES.iter().all(|name| program.library(name).is_none()) {
            return Ok(());
        }
        self.has_met = true;
        let Some(library) = &self.readiness.library else {
            let text = complaints(Kind::Amd, false, &self.readiness.findings);
            self.events.extend(text.map(|text| Ok(Event::Message(text))));
            return Ok(());
        };
        self.session = Some(Session::new(Rc::clone(library), self.pid).map_err(Error::lost)?);
        self.orders.clone().map_or(Ok(()), |orders| self.resume(&orders))
    }

    fn hit_hook(&mut self, address: u64) -> Result<()> {
        self.with(|session| session.hit_hook(address))
    }

    fn holds_host(&self) -> bool {
        self.session.as_ref().is_some_and(Session::holds_host)
    }

    fn hides_in_host(&self) -> bool {
        self.has_met
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        self.session.iter().for_each(|session| session.wakeups(wakeups));
        if !self.events.is_empty() {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
        match self.events.pop_front() {
            Some(event) => event.map(Some),
            None => self.with(|session| session.poll().map_err(Error::lost)),
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.with(|session| session.acknowledge().map_err(Error::lost))
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        self.orders = None;
        self.with(|session| session.suspend().map_err(Error::lost))
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.orders = Some(resume.clone());
        self.with(|session| session.resume(resume).map_err(Error::lost))
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        if self.session.is_none() {
            return Ok(Vec::new());
        }
        let mut all: Vec<_> = self.suspended()?.waves.all.values().map(|wave| wave.info).collect();
        all.sort_by_key(waves::rank);
        Ok(all)
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        Ok(Box::new(self.suspended()?.stopped(id)?))
    }

    /// The library knows only those that have waves.
    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.waves().map(|waves| Launch::of(&waves))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.with(|session| {
            session.on_own_memory(address, buffer.len(), |session, size| {
                let count = session.process.read(Spot::global(address), &mut buffer[..size])?;
                session.code.hide(address, &mut buffer[..count]);
                Ok(count)
            })
        })
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        self.with(|session| {
            session.on_own_memory(address, data.len(), |session, size| {
                Ok(session.process.write(Spot::global(address), &data[..size])?)
            })
        })
    }

    fn disassemble(&mut self, address: u64) -> Option<(usize, String)> {
        let session = self.session.as_ref()?;
        let architecture = session.code.architecture_at(address).ok()?;
        let bytes = session.code.read(&session.process, address, architecture.longest_instruction);
        let bytes =
            bytes.ok().filter(|bytes| decode::decode(architecture.target, bytes).is_err())?;
        session.library().disassemble(architecture.id, address, &bytes).ok()
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.with(|session| {
            session.code.plant(&session.process, address)?;
            // Waves see it only once their queue has been preempted.
            if !matches!(session.activity, Activity::Suspended) {
                session.process.waves()?;
                session.must_drain = true;
            }
            Ok(())
        })
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.session.iter_mut().for_each(|session| session.code.lift(&session.process, address));
        Ok(())
    }

    fn watchpoints(&mut self) -> Option<&mut dyn Watchpoints> {
        self.session.as_mut().filter(|session| session.can_watch()).map(|session| session as _)
    }

    fn detach(self: Box<Self>) -> Result<()> {
        self.session.map_or(Ok(()), Session::leave)
    }
}
