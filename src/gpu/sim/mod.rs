//! The software GPU: it runs a HIP program's real gfx code inside the server.
//!
//! A stand-in for `libamdhip64` (`standin`, `preload`) forwards the program's calls (`wire`,
//! `socket`) to a `process`, where `hip` answers them. By `choice`, a program runs on AMD's own runtime
//! instead, whose calls [`kfd`] answers. Both act on a `machine`, which has `memory`,
//! `code`, `streams` of work and a `scheduler` of waves; `isa::amdgpu::exec` interprets the instructions.
//! `check` looks for bugs in kernels. `device` and `state` are the debugger's view. All of it runs
//! in short slices, within the caller's calls.

mod check;
mod choice;
mod code;
mod copy_engine;
mod device;
#[allow(dead_code, reason = "the stand-in uses the rest")]
mod files;
mod hip;
mod hostcall;
pub mod kfd;
mod machine;
mod memory;
mod preload;
mod process;
mod scheduler;
mod socket;
mod state;
mod streams;
mod ticket;
#[allow(dead_code, reason = "the stand-in uses the other half")]
mod wire;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;

use nix::unistd::Pid;

use super::{Backend, Checks, Device, Error, Fault, Result, Tally, Wakeups};
use crate::diagnosis::{Check, Finding};
use crate::host::elf::Elf;
use crate::isa::Isa;
use crate::isa::amdgpu::target::Target;
use crate::isa::amdgpu::{Amdgpu, bundle};
use device::SimDevice;
pub use hip::HIP;
use preload::Preload;
use process::Process;
use socket::Listener;

pub(super) const TITLE: &str = "software GPU";
/// The library that the software GPU stands in for.
pub(super) const RUNTIME: &str = "libamdhip64.so";
pub(super) const WHY_CHOSEN: &str =
    "this machine has no AMD GPU, so kernels run on the software GPU";
pub(super) const HOW_TO_CHOOSE: &str = "the program has loaded HIP while it ran, and this machine has no AMD GPU; give --gpu sim to run and debug its kernels on the software GPU";
pub(super) const HOW_TO_BUILD: &str = "build it with HIP for gfx90a";
pub(super) const CHECK: Check<'_> =
    Check { name: "sim.start", needed: "a socket and a sparse file in memory" };
const RUNTIME_CHECK: Check<'_> = Check { name: "sim.rocr", needed: "libhsa-runtime64.so" };

/// Whether this is the soname, or file name, of HIP's runtime library.
pub(super) fn is_runtime_library(soname: &str) -> bool {
    files::alias_for(soname.as_bytes()).is_some()
}

/// Whether a program gives an AMD GPU work with no HIP in between, as with OpenMP.
pub(super) fn is_for_own_runtime(program: &Elf) -> bool {
    let is_driver = |name: &&OsStr| name.as_encoded_bytes().starts_with(files::ROCR.as_bytes());
    program.needed().iter().any(is_driver) || bundle::for_openmp(program.bytes()).is_some()
}

/// The back end. Each process that calls on it gets a GPU of its own.
pub struct Sim {
    listener: Listener,
    preload: Preload,
    processes: BTreeMap<Pid, Rc<Process>>,
    checks: Checks,
    violations: Vec<(Pid, Fault)>,
    /// A fault in a process with no debugger waits for one.
    holds_faults: bool,
    tally: Tally,
    /// The program that is about to start needs ROCr, which is not installed.
    lacks_runtime: bool,
}

impl Sim {
    pub fn new(checks: Checks) -> Result<Self> {
        let listener = Listener::new().map_err(cannot_start)?;
        let preload = Preload::new(listener.name()).map_err(cannot_start)?;
        Ok(Self {
            listener,
            preload,
            processes: BTreeMap::new(),
            checks,
            violations: Vec::new(),
            holds_faults: false,
            tally: Tally::default(),
            lacks_runtime: false,
        })
    }

    pub fn holding_faults(self, holds_faults: bool) -> Self {
        Self { holds_faults, ..self }
    }

    /// The abstract socket that the stand-in connects to.
    pub fn socket_name(&self) -> &str {
        self.listener.name()
    }

    fn process(&mut self, pid: Pid) -> Result<&Rc<Process>> {
        Ok(match self.processes.entry(pid) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Rc::new(
                Process::new(pid, self.checks, self.holds_faults).map_err(cannot_start)?,
            )),
        })
    }

    fn undebugged(&self) -> impl Iterator<Item = &Rc<Process>> {
        self.processes.values().filter(|process| !process.is_debugged())
    }
}

impl Backend for Sim {
    fn isa(&self) -> &'static dyn Isa {
        &Amdgpu
    }

    fn expect(&mut self, program: &Path) {
        self.lacks_runtime = choice::lacks_runtime(program);
    }

    fn check(&mut self) -> Vec<Finding> {
        let started =
            CHECK.ok(format!("it runs HIP programs built for {}", self.targets().join(", ")));
        let found = "the program has OpenMP target regions, which run on the host without ROCr";
        let remedy = "install ROCr with its development files, as Debian's libhsa-runtime-dev, or put it on LD_LIBRARY_PATH";
        [started]
            .into_iter()
            .chain(self.lacks_runtime.then(|| RUNTIME_CHECK.warning(found, remedy)))
            .collect()
    }

    fn targets(&self) -> Vec<String> {
        Target::SIMULATED.map(|target| target.name().into()).into()
    }

    fn environment(
        &mut self,
        inherited: &[(OsString, OsString)],
    ) -> Result<Vec<(OsString, OsString)>> {
        Ok(self.preload.environment(inherited))
    }

    fn open(&mut self, pid: Pid) -> Result<Box<dyn Device>> {
        let process = self.process(pid)?;
        if process.is_debugged() {
            return Err(Error::Request(format!("process {pid} already has its GPU open")));
        }
        Ok(Box::new(SimDevice::open(Rc::clone(process))))
    }

    fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        self.listener.wakeups(wakeups);
        self.undebugged().for_each(|process| process.wakeups(wakeups));
        self.preload.wakeups(wakeups);
    }

    fn serve(&mut self) {
        while let Some((pid, connection)) = self.listener.accept() {
            match self.process(pid) {
                Ok(process) => process.adopt(connection),
                Err(error) => log::error!("{error}"),
            }
        }
        self.undebugged().for_each(|process| process.serve());
        for (pid, process) in &self.processes {
            self.violations.extend(process.machine().violations.drain(..).map(|it| (*pid, it)));
            self.tally += std::mem::take(&mut process.machine().tally);
        }
        self.processes.retain(|_, process| process.is_debugged() || process.is_connected());
    }

    fn take_violations(&mut self) -> Vec<(Pid, Fault)> {
        std::mem::take(&mut self.violations)
    }

    fn take_leaks(&self, ending: Option<Pid>) -> Vec<Fault> {
        let machines = self.processes.iter().map(|(pid, process)| (*pid, process.machine()));
        let ended =
            machines.filter(|(pid, it)| ending == Some(*pid) || it.memory.program.is_gone());
        ended.flat_map(|(_, mut machine)| machine.take_leaks()).collect()
    }

    fn progress(&self) -> Option<String> {
        self.undebugged().find_map(|process| process.machine().scheduler.progress())
    }

    fn tally(&self) -> Tally {
        let mut tally = self.tally;
        self.processes.values().for_each(|process| tally += process.machine().tally);
        tally
    }

    fn users(&self) -> Vec<Pid> {
        let live = self.processes.iter().filter(|(_, it)| !it.machine().memory.program.is_gone());
        live.map(|(pid, _)| *pid).collect()
    }

    fn held_faults(&self) -> Vec<Pid> {
        let held =
            self.processes.iter().filter(|(_, process)| process.machine().is_holding_fault());
        held.map(|(pid, _)| *pid).collect()
    }

    fn release_fault(&mut self, pid: Pid) {
        if let Some(process) = self.processes.get(&pid) {
            process.machine().pass_stops();
            process.wake();
        }
    }

    fn reaches(&self, pid: Pid) -> bool {
        self.preload.reaches(pid)
    }

    fn is_needed(&self) -> bool {
        self.processes.values().any(|process| process.is_connected())
            || self.preload.has_descendants()
    }
}

fn cannot_start(error: std::io::Error) -> Error {
    let remedy = match error.raw_os_error() {
        Some(libc::EFBIG) => "; its memory is a large sparse file, so raise `ulimit -f`",
        Some(libc::EMFILE) => "; raise `ulimit -Hn`",
        _ => "",
    };
    Error::Lost(format!("cannot start the software GPU: {error}{remedy}"))
}
