//! The host threads and GPU waves of some processes, with run control, breakpoints and memory over both.
//!
//! A caller resumes threads with [`Debugger::resume_with`], then calls [`Debugger::advance`] whenever
//! [`Debugger::wakeups`] says so, until that returns a [`Report`].
//!
//! No call waits for a resumed program to stop by itself, but some block for seconds: those that
//! attach to a GPU's driver or detach from it, finish a lost client's inferior call, build shadows
//! or write a snapshot. The caller must keep its client waiting meanwhile.
//!
//! [`Debugger`] decides which stop is reported when (`run_control`), and how processes come and go
//! (`lifecycle`). Under it, `controller` drives host threads, and `gpu` each process's waves.

mod access;
mod agent;
mod api_calls;
mod backend_choice;
mod breakpoint_sites;
mod breakpoints;
mod callers;
mod compared_watches;
mod controller;
mod description;
mod driver_attach;
mod driver_calls;
mod events;
mod exchange;
mod gpu;
mod lifecycle;
mod messages;
mod pending_stops;
pub(crate) mod placement;
mod process;
mod process_table;
mod program_access;
mod run_control;
mod settings;
mod snapshots;
mod stacks;
#[cfg(test)]
mod tests;
mod thread;
mod transfer_hits;
mod watchpoints;
mod wide_watch;

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

pub use agent::{Context, Expression};
pub use breakpoints::Breakpoint;
pub use controller::Controller;
pub use description::{Description, InWave, RegisterInfo};
pub use events::{
    Action, ForeignEvent, Report, ResumeKind, Resumption, Selector, StopEvent, StopReason,
    ThreadRef, WaveResume,
};
pub use gpu::{
    Cause, Filter, Gpu, IgnoreCount, KernelStack, Life, LoadState, LocatedArray, Question, Removal,
    Subject, TrackedWave, Untracked, Viewer,
};
pub use lifecycle::{Adoption, Arrival};
pub use process::Origin;
pub(crate) use process_table::ProgramId;
pub use settings::{Settings, Syscalls};
pub use stacks::{Stacks, ThreadStack};
pub(crate) use thread::Thread;
pub use watchpoints::Watchpoint;

use crate::gpu::{Backends, Fault};
use crate::host::libraries::LinkMaps;
use crate::host::{Host, Pid, ThreadId, tls};
use crate::isa::{Lane, WaveInfo};
use crate::shadow::DummyFrame;
use crate::shadow::expression::{Syntax, Value};
use crate::snapshot::Summary;
use exchange::Exchange;
use process::Process;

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
    Expression(#[from] crate::shadow::expression::Error),
    #[error(transparent)]
    Snapshot(#[from] crate::snapshot::Error),
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

pub struct Debugger {
    controller: Controller,
    exchange: Exchange,
    /// The stacks that a snapshot has kept, since its process cannot be asked.
    stored_stacks: Option<Stacks>,
}

impl Debugger {
    pub fn new(host: Box<dyn Host>, backends: Backends) -> Self {
        Self {
            controller: Controller::new(host, backends),
            exchange: Exchange::default(),
            stored_stacks: None,
        }
    }

    pub fn host(&mut self) -> &mut dyn Host {
        self.controller.host()
    }

    pub fn backends(&self) -> &Backends {
        self.controller.backends()
    }

    /// Serves the programs whose GPUs are not being debugged, and returns what checks have found in
    /// them. A program hears what has come of such a kernel only at the next call.
    pub fn serve_backends(&mut self) -> Vec<(Pid, Fault)> {
        let backends = self.controller.backends_mut();
        backends.serve();
        backends.take_violations()
    }

    /// What the checks of the GPUs in use have found.
    pub fn findings(&mut self) -> Vec<crate::diagnosis::Finding> {
        self.controller.backends_mut().findings()
    }

    pub fn settings(&self) -> &Settings {
        self.controller.settings()
    }

    pub fn settings_mut(&mut self) -> &mut Settings {
        self.controller.settings_mut()
    }

    /// The host threads, for a client that must run one behind the back of run control.
    pub(crate) fn controller(&mut self) -> &mut Controller {
        &mut self.controller
    }

    pub fn gpu(&self, pid: Pid) -> Option<&Gpu> {
        self.controller.processes().gpu(pid)
    }

    pub fn gpu_mut(&mut self, pid: Pid) -> Option<&mut Gpu> {
        self.controller.processes_mut().gpu_mut(pid)
    }

    pub fn gpus_mut(&mut self) -> impl Iterator<Item = &mut Gpu> {
        self.controller.processes_mut().gpus_mut()
    }

    /// Adds a line to those that [`Debugger::take_messages`] returns.
    pub fn notify(&self, line: impl ToString) {
        self.controller.messages().push(line);
    }

    /// The lines for the user that have gathered since the last call.
    pub fn take_messages(&mut self) -> Vec<String> {
        let mut messages = self.controller.messages().take();
        messages.extend(self.controller.processes_mut().gpus_mut().flat_map(Gpu::take_messages));
        messages
    }

    /// Why nothing here can be resumed or changed, if that is so.
    pub fn refusal_to_run(&self) -> Option<&'static str> {
        self.controller.host_ref().refusal_to_run()
    }

    /// The processes that the client knows of.
    pub fn processes(&self) -> Vec<Pid> {
        self.controller.processes().visible().map(Process::pid).collect()
    }

    /// How a live process came under the debugger. `None` if it is not the debugger's.
    pub fn origin(&self, pid: Pid) -> Option<Origin> {
        self.controller.processes().get(pid).ok().map(Process::origin)
    }

    pub fn was_attached(&self, pid: Pid) -> Result<bool> {
        Ok(self.controller.processes().get(pid)?.origin() != Origin::Launched)
    }

    pub fn description(&self, pid: Option<Pid>) -> Rc<Description> {
        self.controller.processes().description(pid)
    }

    /// The parts of a process's addresses that are not the host's.
    pub fn regions(&self, pid: Pid) -> Vec<Range<u64>> {
        self.gpu(pid).map(|gpu| gpu.inspector.ranges()).unwrap_or_default()
    }

    /// Whether a program of this server has a GPU, or one that is yet to be started could.
    pub fn may_have_gpu(&self) -> bool {
        let processes = self.controller.processes();
        processes.gpus().next().is_some() || (processes.is_empty() && self.backends().may_be_used())
    }

    /// Whether the wave whose fault was last reported in this process can go on.
    pub fn survives_last_fault(&self, pid: Pid) -> bool {
        self.gpu(pid).and_then(|gpu| gpu.control.last_fault()).is_some_and(|it| it.is_survived)
    }

    pub fn host_threads(&self, pid: Pid) -> Vec<ThreadId> {
        self.controller.processes().threads_of(pid).map(|(id, _)| id).collect()
    }

    pub fn has_thread(&self, id: ThreadId) -> bool {
        self.controller.processes().thread(id).is_some()
    }

    /// The first host thread that is wanted.
    pub fn find_thread(&self, is_wanted: impl Fn(ThreadId) -> bool) -> Option<ThreadId> {
        self.controller.processes().find_thread(|id, _| is_wanted(id))
    }

    /// Whether a process has ended or is about to, though the client may not know.
    pub fn has_ended(&self, pid: Pid) -> bool {
        self.controller.processes().has_ended(pid)
    }

    /// `None` if a host thread has no such register, or its value cannot be known.
    pub fn read_register(&mut self, id: ThreadId, number: usize) -> Result<Option<Vec<u8>>> {
        let (processes, host) = self.controller.processes_and_host();
        access::read_register(processes, host, id, number)
    }

    /// What a host thread's register must be given for these bytes, which may be a made-up address.
    pub fn register_for_program(&mut self, pid: Pid, value: &[u8]) -> Result<Vec<u8>> {
        let (process, host) = self.controller.process_and_host(pid)?;
        match &mut process.gpu {
            Some(gpu) => Ok(gpu.inspector.for_program(host, None, None, value)?.into()),
            None => Ok(value.into()),
        }
    }

    /// Returns how many leading bytes could be read; none is an error. `viewer` is the lane whose own
    /// memory is meant by an address that does not say.
    pub fn read_memory(
        &mut self,
        pid: Pid,
        viewer: Option<Viewer>,
        address: u64,
        buffer: &mut [u8],
    ) -> Result<usize> {
        let (process, host) = self.controller.process_and_host(pid)?;
        process.read_memory(host, viewer, address, buffer)
    }

    pub fn write_memory(
        &mut self,
        pid: Pid,
        viewer: Option<Viewer>,
        address: u64,
        data: &[u8],
    ) -> Result<()> {
        let (process, host) = self.controller.process_and_host(pid)?;
        process.write_memory(host, viewer, address, data)
    }

    /// Interprets a call in a lane, which stays as it is. The frame gets the result.
    pub fn call_in_wave(
        &mut self,
        pid: Pid,
        viewer: Viewer,
        function: u64,
        frame: &mut DummyFrame,
    ) -> Result<()> {
        let (process, host) = self.controller.process_and_host(pid)?;
        let Some(gpu) = &mut process.gpu else { return refuse("the process has no GPU") };
        gpu::call(&mut gpu.inspector, host, viewer, function, frame)
    }

    /// What an expression is about in one of a lane's frames, or outside any lane.
    pub fn subject(
        &mut self,
        pid: Pid,
        viewer: Option<Viewer>,
        frame: Option<usize>,
        syntax: Syntax,
        is_test: bool,
    ) -> Result<Subject> {
        let (process, host) = self.controller.process_and_host(pid)?;
        let lane = process.gpu.as_mut().map(|gpu| &mut gpu.inspector).zip(viewer);
        gpu::subject(lane, host, frame, syntax, is_test)
    }

    /// The answer of each of a wave's lanes that has one.
    pub fn ask_wave(
        &mut self,
        pid: Pid,
        question: &mut Question,
        wave: &WaveInfo,
    ) -> Result<Vec<Option<Value>>> {
        let (process, host) = self.controller.process_and_host(pid)?;
        let Some(gpu) = &mut process.gpu else { return refuse("the process has no GPU") };
        Ok(question.ask(&mut gpu.inspector, host, wave))
    }

    /// Where a thread keeps byte `offset` of a module's thread-local variables.
    pub fn thread_local_address(
        &mut self,
        id: ThreadId,
        link_map: u64,
        offset: u64,
    ) -> Result<u64> {
        self.controller.pause(Selector::Thread(id));
        Ok(tls::address(self.host(), id, link_map, offset)?)
    }

    /// Inserting again replaces the conditions and commands.
    pub fn insert_breakpoint(
        &mut self,
        pid: Pid,
        address: u64,
        hardware: bool,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        placement::insert_breakpoint(&mut self.controller, pid, address, hardware, breakpoint)
    }

    pub fn remove_breakpoint(
        &mut self,
        pid: Pid,
        address: u64,
        hardware: bool,
        removal: Removal,
    ) -> Result<()> {
        placement::remove_breakpoint(&mut self.controller, pid, address, hardware, removal)
    }

    pub fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        placement::insert_watchpoint(&mut self.controller, pid, watchpoint)
    }

    pub fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        placement::remove_watchpoint(&mut self.controller, pid, watchpoint)
    }

    /// Whether a process has commands that are meant to run with no client.
    pub fn has_lasting_commands(&self, pid: Pid) -> bool {
        let process = self.controller.processes().get(pid);
        process.is_ok_and(|process| !process.sites.borrow().lasting().is_empty())
    }

    pub fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()> {
        self.controller.processes_mut().get_mut(pid)?.set_syscalls(syscalls);
        self.controller.pause(Selector::Process(pid));
        Ok(())
    }

    /// Makes every GPU stop at each kernel's launch, until the client has gone.
    pub fn break_on_launch(&mut self, enabled: bool) {
        self.controller.set_break_on_launch(enabled);
    }

    /// The loader's list of a process. Its GPU takes in the code of the files that are on it.
    pub fn libraries(&mut self, pid: Pid) -> Result<LinkMaps> {
        let (process, host) = self.controller.process_and_host(pid)?;
        let maps = process.libraries(host)?;
        self.controller.chooser_and_host().0.note_libraries(pid, &maps.libraries);
        Ok(maps)
    }

    /// The stacks of a process's host threads and kernels. Whatever was running goes on afterwards.
    pub fn stacks(&mut self, pid: Pid) -> Stacks {
        let stacks = self.host_stacks(pid);
        Stacks { kernels: self.kernel_stacks(pid), ..stacks }
    }

    pub fn host_stacks(&mut self, pid: Pid) -> Stacks {
        if let Some(stored) = &self.stored_stacks {
            return stored.clone();
        }
        self.controller.pause(Selector::Process(pid));
        let threads = self.host_threads(pid);
        Stacks::of_host(self.host(), pid, &threads, &[])
    }

    pub fn kernel_stacks(&mut self, pid: Pid) -> Vec<KernelStack> {
        self.gpu_mut(pid).map(|gpu| gpu::kernel_stacks(&mut gpu.inspector)).unwrap_or_default()
    }

    /// Writes a snapshot that will open in `thread`, and in `lane` if that is given. It leaves
    /// the process as it was.
    pub fn snapshot(
        &mut self,
        thread: ThreadRef,
        lane: Option<Lane>,
        path: &Path,
        limit: Option<u64>,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Summary> {
        if self.refusal_to_run().is_some() {
            return refuse("this is a snapshot already; copy its file");
        }
        self.controller.pause(Selector::Process(thread.pid()));
        let (process, host) = self.controller.process_and_host(thread.pid())?;
        // Without the list, only the GPU code that is loaded is stored.
        let _ = process.libraries(host);
        let halted = Report { thread, reason: StopReason::Halted };
        let stop = self.exchange.last_stop().filter(|stop| stop.thread == thread);
        snapshots::take(process, host, stop.unwrap_or(&halted), lane, path, limit, progress)
    }
}
