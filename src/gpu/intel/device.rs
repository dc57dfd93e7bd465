//! All the Intel GPUs of one process, which run and stop together.

use std::time::Duration;

use nix::unistd::Pid;

use super::attach::{Attempts, Trigger, has_variable};
use super::hooks::Hooks;
use super::loader::{self, AttachedGpu, Location, Outcome};
use super::queues::QUEUES;
use super::session::Session;
use super::state::StoppedThread;
use super::{Shared, VARIABLE, VENDOR};
use crate::gpu::driver::connection::Connection;
use crate::gpu::driver::run_loop;
use crate::gpu::{
    AttachKind, Device, Error, Event, Launch, Program, Queues, Result, Resume, Stop, Wakeups,
    complaints,
};
use crate::host::maps;
use crate::isa::intel::{APERTURES, Kernel, other_form, untagged};
use crate::isa::{Apertures, Bundle, WaveId, WaveInfo, WaveState};

/// No access crosses a page of this size, since one that leaves an allocation fails whole.
const PAGE: u64 = 1 << 12;

enum Stage {
    AwaitsLoader,
    AwaitsGpu(Attempts, Hooks),
    /// The connection has a session, or never will.
    Settled,
}

pub struct IntelDevice {
    pid: Pid,
    readiness: Shared,
    stage: Stage,
    /// The address of `exit`, at which a fault that has yet to be polled for is not too late.
    exit: Option<u64>,
    connection: Connection<Session>,
}

impl IntelDevice {
    pub fn new(pid: Pid, readiness: Shared) -> Self {
        Self {
            pid,
            readiness,
            stage: Stage::AwaitsLoader,
            exit: None,
            connection: Connection::new(),
        }
    }

    fn report(&mut self, text: String) {
        self.connection.raise(Event::Message(text));
    }

    fn attach(&mut self, trigger: Trigger) -> Result<()> {
        let Stage::AwaitsGpu(attempts, _) = &mut self.stage else { return Ok(()) };
        let Some((gpus, complaint)) = attempts.make(&self.readiness.gpus, self.pid, trigger) else {
            return Ok(());
        };
        self.stage = Stage::Settled;
        if let Some(text) = complaint {
            self.report(text);
        }
        self.connection.raise(Event::Hooks(Vec::from_iter(self.exit.filter(|_| !gpus.is_empty()))));
        if !gpus.is_empty() {
            self.connection.begin(Session::new(gpus))?;
        }
        if self.connection.is_resumed() { Ok(()) } else { self.connection.control(run_loop::halt) }
    }

    /// Makes an access to as many leading bytes as a GPU has and the host does not.
    fn access_device_memory(
        &mut self,
        address: u64,
        size: usize,
        mut access: impl FnMut(&AttachedGpu, Location, usize) -> Outcome<()>,
    ) -> Result<usize> {
        let pid = self.pid;
        self.connection.with(|session| {
            if maps::is_readable(pid, address) {
                return Ok(0);
            }
            let location = Location::global(untagged(address));
            let size = size.min((PAGE - address % PAGE) as usize);
            // Two GPUs may each have something there. The client means that of the wave in hand.
            let (before, from) = session.gpus.split_at(session.examined);
            for gpu in from.iter().chain(before) {
                match access(gpu, location, size).map_err(Error::from) {
                    Ok(()) => return Ok(size),
                    Err(Error::Request(_)) => {}
                    Err(lost) => return Err(lost),
                }
            }
            Ok(0)
        })
    }
}

impl Device for IntelDevice {
    fn name(&self) -> String {
        let mut names: Vec<_> = self.readiness.gpus.iter().map(|gpu| gpu.name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        format!("Intel GPU ({})", names.join(", "))
    }

    fn apertures(&self) -> Option<Apertures> {
        Some(APERTURES)
    }

    fn choose(&self, _: &Bundle) -> Option<usize> {
        None
    }

    fn other_form(&self, address: u64) -> Option<u64> {
        other_form(address)
    }

    fn awaits_library(&self) -> bool {
        matches!(self.stage, Stage::AwaitsLoader | Stage::AwaitsGpu(..))
    }

    fn attach_driver(&mut self, program: &mut dyn Program, attach_kind: AttachKind) -> Result<()> {
        if let Stage::AwaitsLoader = self.stage {
            if program.library(loader::NAME).is_none() {
                return Ok(());
            }
            if self.readiness.gpus.is_empty() {
                self.stage = Stage::Settled;
                if let Some(text) = complaints(VENDOR.title, false, &self.readiness.findings) {
                    self.report(text);
                }
                return Ok(());
            }
            if attach_kind == AttachKind::Late && !has_variable(self.pid) {
                self.report(format!(
                    "the program was started without {VARIABLE}=1, so the driver will show none \
                     of its kernels; start it again with that, or under wavestub"
                ));
            }
            let libc = program.library("libc.so");
            self.exit = libc.and_then(|(file, bias)| Some(file.symbol("exit")?.wrapping_add(bias)));
            self.stage = Stage::AwaitsGpu(Attempts::new(), Hooks::default());
        }
        if let Stage::AwaitsGpu(_, hooks) = &mut self.stage
            && let Some(all) = hooks.update(program)
        {
            self.connection.raise(Event::Hooks(all));
        }
        self.attach(if attach_kind == AttachKind::Late {
            Trigger::LateAttach
        } else {
            Trigger::Library
        })
    }

    fn hit_hook(&mut self, _: u64) -> Result<()> {
        self.attach(Trigger::Hook)?;
        self.connection.control(Session::serve)
    }

    fn holds_host(&self) -> bool {
        self.connection.session().is_some_and(|session| session.has_stray_fault)
    }

    fn steps_per_turn(&self) -> usize {
        self.connection.session().map_or(0, |session| session.run.steps_per_turn())
    }

    /// Shared allocations that have moved to the GPU leave stale pages behind.
    fn hides_in_host(&self) -> bool {
        self.connection.session().is_some()
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        match (&self.stage, self.connection.session()) {
            _ if self.connection.has_events() => wakeups.no_later_than(Duration::ZERO),
            (Stage::AwaitsGpu(attempts, _), _) if self.connection.is_resumed() => {
                wakeups.no_later_than(attempts.time_to_next());
            }
            (_, Some(session)) => wakeups.no_later_than(session.poll_interval()),
            _ => {}
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
        self.attach(Trigger::Poll)?;
        self.connection.poll()
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.connection.acknowledge()
    }

    fn suspend(&mut self) -> Result<Vec<Stop>> {
        self.connection.suspend()
    }

    fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.connection.resume(resume)
    }

    fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        self.connection.waves()
    }

    fn wave(&mut self, id: WaveId) -> Result<Box<dyn WaveState + '_>> {
        let session = self.connection.suspended()?;
        let thread = session.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
        if !thread.is_stopped() {
            return Err(Error::Request("the wave is running".into()));
        }
        session.examined = thread.position.0;
        Ok(Box::new(StoppedThread { gpu: &session.gpus[thread.position.0], thread }))
    }

    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.waves().map(|waves| Launch::of(&waves))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        let size = buffer.len();
        let count =
            self.access_device_memory(address, size, |gpu, at, n| gpu.read(at, &mut buffer[..n]))?;
        if let Some(session) = self.connection.session() {
            session.modules.hide(address, &mut buffer[..count]);
        }
        Ok(count)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        if self.connection.session().is_some_and(|session| session.modules.find(address).is_some())
        {
            return Err(Error::Request("GPU code cannot be changed".into()));
        }
        self.access_device_memory(address, data.len(), |gpu, at, n| gpu.write(at, &data[..n]))
    }

    fn disassemble(&mut self, address: u64) -> Option<(usize, String)> {
        self.connection
            .session()
            .and_then(|session| session.modules.disassemble(&session.gpus, address))
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.connection.with(|session| {
            session.modules.insert_breakpoint(&session.gpus, address)?;
            let found = session.modules.find(address);
            let kernel =
                found.and_then(|(it, own)| it.zebin.kernel_at(own).filter(|k| own < k.start));
            if let Some(Kernel { name, .. }) = kernel {
                let text = format!(
                    "a GPU may start {name} past {address:#x}; `break {name}` is never skipped"
                );
                session.run.events.push(Event::Message(text));
            }
            Ok(())
        })
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.connection.with(|session| session.modules.remove_breakpoint(&session.gpus, address))
    }

    fn queues(&self) -> Option<&'static Queues> {
        Some(&QUEUES)
    }

    fn reaches(&mut self, address: u64) -> bool {
        let location = Location::global(untagged(address));
        let mut gpus = self.connection.session().into_iter().flat_map(|session| &session.gpus);
        gpus.any(|gpu| gpu.read(location, &mut [0]).is_ok())
    }

    fn detach(mut self: Box<Self>) -> Result<()> {
        self.connection.detach()
    }
}
