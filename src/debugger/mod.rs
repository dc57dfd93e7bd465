//! One list of host threads and GPU waves, with run control, breakpoints and focus over both.
//!
//! A client resumes threads with [`Debugger::resume`], then calls [`Debugger::advance`] whenever
//! [`Debugger::wakeups`] says so, until that has a [`StopEvent`]. Nothing here blocks for longer than
//! it takes to stop a thread.

mod access;
mod agent;
mod breakpoint_sites;
mod breakpoints;
mod checks;
mod description;
mod driver_attach;
mod events;
mod fast_paths;
mod fault_capture;
mod gdb_recovery;
mod gpu;
mod hooks;
mod host_events;
mod libraries;
mod lifecycle;
mod motion;
mod page_watch;
mod pending_stops;
mod process;
mod run;
mod settings;
mod snapshots;
mod stacks;
mod supervisor;
mod threads;
mod transfer_hits;
mod watchpoints;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

pub use agent::{Context, Expression};
pub use breakpoints::Breakpoint;
pub use description::Description;
pub use events::{Action, ResumeKind, Selector, StopEvent, StopReason, ThreadEntry};
pub use fault_capture::CaptureEvent;
pub use gpu::{Command as GpuCommand, KernelStack};
pub use libraries::LibraryList;
pub use settings::{Settings, Syscalls};
pub use stacks::Stacks;
pub use supervisor::{Halt, Supervision};
pub use watchpoints::Watchpoint;

use crate::gpu::Backends;
use crate::host::{Host, Pid, ThreadId};
use process::{ExitedProcess, Process, Thread};

/// A failed request. The text is shown to the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Host(#[from] crate::host::Error),
    #[error(transparent)]
    Gpu(#[from] crate::gpu::Error),
    #[error(transparent)]
    Isa(#[from] crate::isa::Error),
    #[error(transparent)]
    Snapshot(#[from] crate::snapshot::Error),
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

fn no_process(pid: Pid) -> Error {
    Error::Refused(format!("process {pid} is not being debugged"))
}

pub struct Debugger {
    pub settings: Settings,
    pub supervision: Supervision,
    pub fault_capture: fault_capture::FaultCapture,
    supervised: BTreeMap<Pid, supervisor::Supervised>,
    unattended: checks::Unattended,
    host: Box<dyn Host>,
    backends: Backends,
    processes: BTreeMap<Pid, Process>,
    /// Those that have ended, which the client may go on asking about until it starts another.
    exited: BTreeMap<Pid, ExitedProcess>,
    /// The description of a process with no GPU.
    plain: Rc<Description>,
    /// What host threads have done that the client has not heard, oldest first.
    pending_stops: VecDeque<pending_stops::PendingStop>,
    /// Host threads that are stopped although the client believes that they run.
    idle: BTreeSet<ThreadId>,
    /// Host threads that wait until their GPU has been given the client's breakpoints.
    held: BTreeSet<ThreadId>,
    resume_state: run::ResumeState,
    /// The thread that the client last looked at.
    selected: Option<ThreadId>,
    solib_thread: Option<libraries::SolibEventThread>,
    break_on_launch: bool,
    /// The user wants the lanes of the wave in focus as threads.
    lane_threads: bool,
    /// Lines for the user.
    messages: Vec<String>,
}

impl Debugger {
    pub fn new(host: Box<dyn Host>, backends: Backends) -> Self {
        Self {
            settings: Settings::default(),
            supervision: Supervision::default(),
            fault_capture: Default::default(),
            supervised: BTreeMap::new(),
            unattended: Default::default(),
            plain: Rc::new(Description::new(host.features(), None)),
            host,
            backends,
            processes: BTreeMap::new(),
            exited: BTreeMap::new(),
            pending_stops: VecDeque::new(),
            idle: BTreeSet::new(),
            held: BTreeSet::new(),
            resume_state: run::ResumeState::default(),
            selected: None,
            solib_thread: None,
            break_on_launch: false,
            lane_threads: false,
            messages: Vec::new(),
        }
    }

    pub fn host(&mut self) -> &mut dyn Host {
        self.host.as_mut()
    }

    /// The processes that the client knows of.
    pub fn processes(&self) -> Vec<Pid> {
        self.processes.iter().filter(|(_, process)| !process.hidden).map(|(pid, _)| *pid).collect()
    }

    pub fn was_attached(&self, pid: Pid) -> Result<bool> {
        Ok(self.process(pid)?.attached)
    }

    pub fn description(&self, pid: Option<Pid>) -> Rc<Description> {
        let process = pid.and_then(|pid| self.processes.get(&pid));
        let description = process.map(|process| &process.description);
        let exited = || Some(&self.exited.get(&pid?)?.description);
        Rc::clone(description.or_else(exited).unwrap_or(&self.plain))
    }

    /// Whether a process has ended or is about to, though the client may not know.
    pub fn has_ended(&self, pid: Pid) -> bool {
        self.process(pid).map_or(self.exited.contains_key(&pid), |process| process.ending)
    }

    pub fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()> {
        self.process_mut(pid)?.syscalls = syscalls;
        self.refresh_threads(pid);
        Ok(())
    }

    pub fn take_messages(&mut self) -> Vec<String> {
        let gpus = self.processes.values_mut().filter_map(|process| process.gpu.as_mut());
        self.messages.extend(gpus.flat_map(gpu::Gpu::take_messages));
        std::mem::take(&mut self.messages)
    }

    /// What the checks of the GPUs in use have found.
    pub fn findings(&mut self) -> Vec<crate::diagnosis::Finding> {
        self.backends.findings()
    }

    pub fn break_on_launch(&mut self, enabled: bool) {
        self.break_on_launch = enabled;
        self.gpus().for_each(|gpu| gpu.break_on_launch(enabled));
    }

    /// Carries out one of the user's commands about the selected process's GPU.
    pub fn gpu_command(&mut self, command: &GpuCommand) -> Result<String> {
        let thread = self.selected()?;
        self.list_libraries_quietly(thread.pid);
        match &mut self.process_mut(thread.pid)?.gpu {
            Some(gpu) => gpu.command(command, thread),
            None => refuse(
                "no GPU is being debugged in this process; if the program loads its GPU code at \
                 run time, name the back end with --gpu",
            ),
        }
    }

    /// The parts of a process's addresses that are not the host's.
    pub fn regions(&self, pid: Pid) -> Vec<std::ops::Range<u64>> {
        let gpu = self.processes.get(&pid).and_then(|process| process.gpu.as_ref());
        gpu.map(gpu::Gpu::regions).unwrap_or_default()
    }

    /// Whether a program of this server has a GPU, or one that is yet to be started could.
    pub fn may_have_gpu(&self) -> bool {
        let has_gpu = self.processes.values().any(|process| process.gpu.is_some());
        has_gpu || self.processes.is_empty() && self.backends.may_be_used()
    }

    fn process(&self, pid: Pid) -> Result<&Process> {
        self.processes.get(&pid).ok_or_else(|| no_process(pid))
    }

    fn process_mut(&mut self, pid: Pid) -> Result<&mut Process> {
        self.processes.get_mut(&pid).ok_or_else(|| no_process(pid))
    }

    /// A process together with the host, for work that needs both.
    fn process_and_host(&mut self, pid: Pid) -> Result<(&mut Process, &mut dyn Host)> {
        Ok((self.processes.get_mut(&pid).ok_or_else(|| no_process(pid))?, self.host.as_mut()))
    }

    fn thread(&self, id: ThreadId) -> Option<&Thread> {
        self.processes.get(&id.pid)?.threads.get(&id.tid)
    }

    fn thread_mut(&mut self, id: ThreadId) -> Option<&mut Thread> {
        self.processes.get_mut(&id.pid)?.threads.get_mut(&id.tid)
    }

    fn host_threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.processes.iter().filter(|(_, process)| !process.hidden).flat_map(|(pid, process)| {
            process.threads.iter().map(|(tid, thread)| (ThreadId { pid: *pid, tid: *tid }, thread))
        })
    }

    fn gpus(&mut self) -> impl Iterator<Item = &mut gpu::Gpu> {
        self.processes.values_mut().filter_map(|process| process.gpu.as_mut())
    }
}
