//! All the AMD GPUs of one process, which run and stop together.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;

use super::readiness::ReadinessCache;
use super::session::Session;
use super::{VENDOR, is_runtime};
use crate::gpu::driver::connection::Connection;
use crate::host::maps;

use crate::gpu::{
    AttachKind, Device, Error, Event, Launch, Program, Result, Resume, Stop, Wakeups, Watchpoints,
    complaints,
};
use crate::isa::amdgpu::metadata;
use crate::isa::amdgpu::{APERTURES, Amdgpu, decode};
use crate::isa::{Apertures, Bundle, Isa, WaveId, WaveInfo, WaveState};

pub struct AmdDevice {
    pid: Pid,
    readiness: ReadinessCache,
    awaits_runtime: bool,
    has_tried_attach: bool,
    targets: Vec<String>,
    /// The connection has no session until the program has its runtime, nor once the GPU is lost.
    connection: Connection<Session>,
}

impl AmdDevice {
    pub fn new(pid: Pid, readiness: ReadinessCache, awaits_runtime: bool) -> Self {
        let (targets, connection) = (super::targets(), Connection::new());
        Self { pid, readiness, awaits_runtime, has_tried_attach: false, targets, connection }
    }

    /// The file of the program's runtime. Another user's program has no say in what the server loads.
    fn runtime(&self) -> Option<PathBuf> {
        let owner = std::fs::metadata(format!("/proc/{}", self.pid)).ok()?.uid();
        let mut files = maps::read(self.pid).into_iter().map(|mapping| mapping.name);
        files.find(|file| is_runtime(file)).filter(|_| owner == nix::unistd::geteuid().as_raw())
    }
}

impl Device for AmdDevice {
    fn name(&self) -> String {
        let mut targets = self.targets.clone();
        targets.sort();
        targets.dedup();
        format!("AMD GPU ({})", targets.join(", "))
    }

    /// The driver has put the apertures at the same addresses for every GPU that can be debugged.
    fn apertures(&self) -> Option<Apertures> {
        Some(APERTURES)
    }

    /// Failing an image that the GPU can run, any will do to set breakpoints in.
    fn choose(&self, bundle: &Bundle) -> Option<usize> {
        let first = |fits: &dyn Fn(&str, &str) -> bool| {
            bundle.images.iter().position(|i| self.targets.iter().any(|gpu| fits(&i.target, gpu)))
        };
        let fitting = first(&|code, gpu| code == gpu)
            .or_else(|| first(&|code, gpu| Amdgpu.runs_on(code, gpu)));
        fitting.or(bundle.images.len().checked_sub(1))
    }

    fn awaits_library(&self) -> bool {
        !self.has_tried_attach
    }

    fn attach_driver(&mut self, program: &mut dyn Program, _: AttachKind) -> Result<()> {
        if self.awaits_runtime && VENDOR.libraries().all(|name| program.library(name).is_none()) {
            return Ok(());
        }
        self.has_tried_attach = true;
        let readiness = self.readiness.for_runtime(self.runtime().as_deref());
        let Some(library) = readiness.library else {
            if let Some(text) = complaints(VENDOR.title, false, &readiness.findings) {
                self.connection.raise(Event::Message(text));
            }
            return Ok(());
        };
        self.connection.begin(Session::new(library, self.pid).map_err(Error::lost)?)
    }

    fn hit_hook(&mut self, address: u64) -> Result<()> {
        self.connection.with(|session| session.hit_hook(address))
    }

    fn holds_host(&self) -> bool {
        self.connection.session().is_some_and(Session::holds_host)
    }

    fn is_runtime_kernel(&self, symbol: &str) -> bool {
        metadata::is_runtime_kernel(symbol)
    }

    fn steps_per_turn(&self) -> usize {
        self.connection.session().map_or(0, |session| session.run.steps_per_turn())
    }

    fn hides_in_host(&self) -> bool {
        self.has_tried_attach
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        if let Some(session) = self.connection.session() {
            session.wakeups(wakeups);
        }
        if self.connection.has_events() {
            wakeups.no_later_than(Duration::ZERO);
        }
    }

    fn poll(&mut self) -> Result<Option<Event>> {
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
        Ok(Box::new(self.connection.suspended()?.wave(id)?))
    }

    /// The library knows only the launches that have waves.
    fn launches(&mut self) -> Result<Vec<Launch>> {
        self.waves().map(|waves| Launch::of(&waves))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<usize> {
        self.connection.with(|session| session.read(address, buffer))
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<usize> {
        self.connection.with(|session| session.write(address, data))
    }

    fn disassemble(&mut self, address: u64) -> Option<(usize, String)> {
        let session = self.connection.session()?;
        let architecture = session.code.architecture_at(address).ok()?;
        let bytes = session.code.read(&session.process, address, architecture.max_instruction_size);
        let bytes =
            bytes.ok().filter(|bytes| decode::decode(architecture.target, bytes).is_err())?;
        let found = session.library().disassemble(architecture.id, address, &bytes).ok();
        found.filter(|(length, _)| *length <= bytes.len())
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        self.connection.with(|session| session.insert_breakpoint(address))
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        if let Some(session) = self.connection.session_mut() {
            session.code.remove_breakpoint(&session.process, address);
        }
        Ok(())
    }

    fn watchpoints(&mut self) -> Option<&mut dyn Watchpoints> {
        self.connection
            .session_mut()
            .filter(|session| session.can_watch())
            .map(|session| session as _)
    }

    fn detach(mut self: Box<Self>) -> Result<()> {
        self.connection.detach()
    }
}
