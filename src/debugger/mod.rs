//! One list of host threads and GPU waves, with run control, breakpoints and memory over both.
//!
//! A client resumes threads with [`Debugger::resume`], then calls [`Debugger::advance`] whenever
//! [`Debugger::wakeups`] says so, until that returns a [`StopEvent`].
//!
//! No call waits for a resumed program to stop by itself, but some block for seconds: those that
//! attach to a GPU's driver or detach from it, finish a lost client's inferior call, build shadows
//! or write a snapshot. The caller must keep its client waiting meanwhile.
//!
//! [`Debugger`] decides which stop is reported when (`run_control`), and how processes come and go
//! (`lifecycle`). Under it, `controller` drives host threads, `gpu` drives each process's waves, and
//! `gdb` holds what is done only for the sake of gdb's ways.

mod access;
mod agent;
mod backend_choice;
mod breakpoint_sites;
mod breakpoints;
mod controller;
mod description;
mod driver_attach;
mod driver_calls;
mod events;
mod exchange;
mod gdb;
mod gpu;
mod lifecycle;
mod messages;
mod page_watch;
mod pending_stops;
mod placement;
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

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

pub use agent::{Context, Expression};
pub use breakpoints::Breakpoint;
pub use description::Description;
pub use events::{Action, ForeignEvent, ResumeKind, Selector, StopEvent, StopReason, ThreadEntry};
pub use gdb::{LibraryList, Quirks};
pub use gpu::{Command as GpuCommand, KernelStack, is_wave};
pub use lifecycle::Adoption;
pub use process::Origin;
pub use settings::{Settings, Syscalls};
pub use stacks::Stacks;
pub use watchpoints::Watchpoint;

use crate::gpu::{Backends, Fault};
use crate::host::{Host, Pid, ThreadId, tls};
use crate::snapshot::Summary;
use controller::Controller;
use exchange::Exchange;
use gdb::{GdbState, Selection};
use gpu::Gpu;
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
    Snapshot(#[from] crate::snapshot::Error),
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Error::Refused(reason.into()))
}

pub struct Debugger {
    controller: Controller,
    exchange: Exchange,
    selection: Selection,
    gdb: GdbState,
}

impl Debugger {
    pub fn new(host: Box<dyn Host>, backends: Backends) -> Self {
        Self {
            controller: Controller::new(host, backends),
            exchange: Exchange::default(),
            selection: Selection::default(),
            gdb: GdbState::default(),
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

    pub fn quirks(&self) -> &Quirks {
        &self.gdb.quirks
    }

    pub fn quirks_mut(&mut self) -> &mut Quirks {
        &mut self.gdb.quirks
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
        self.controller.processes().gpu(pid).map(Gpu::regions).unwrap_or_default()
    }

    /// Whether a program of this server has a GPU, or one that is yet to be started could.
    pub fn may_have_gpu(&self) -> bool {
        let processes = self.controller.processes();
        processes.gpus().next().is_some() || (processes.is_empty() && self.backends().may_be_used())
    }

    /// Whether the wave whose fault was last reported in this process can go on.
    pub fn survives_last_fault(&self, pid: Pid) -> bool {
        self.controller.processes().gpu(pid).is_some_and(Gpu::survives_last_fault)
    }

    /// Host threads, then the waves worth listing, process by process.
    pub fn list_threads(&mut self) -> Vec<ThreadEntry> {
        let has_one_view = self.quirks().has_one_view;
        let may_list_lanes = !self.is_non_stop() && !has_one_view;
        let (processes, host) = self.controller.processes_and_host();
        let mut entries = self.selection.list_threads(processes, host, may_list_lanes);
        if has_one_view {
            let sole_wave = Selection::sole_wave(self.exchange.last_stop());
            entries.retain(|entry| !is_wave(entry.id) || Some(entry.id) == sole_wave);
        }
        entries
    }

    /// The thread whose view of memory the client means when it has selected this one.
    fn viewer(&self, selected: ThreadId) -> ThreadId {
        match Selection::sole_wave(self.exchange.last_stop()) {
            Some(wave) if self.quirks().has_one_view && wave.pid == selected.pid => wave,
            _ => selected,
        }
    }

    /// Lists as threads the lanes of the selected wave, and then of each wave that stops.
    pub fn list_lanes(&mut self, enabled: bool) {
        self.selection.set_lists_lanes(enabled, self.controller.processes_mut());
    }

    /// Why lanes are no threads although the user wants that.
    pub fn refusal_of_lanes(&self) -> Option<&'static str> {
        self.selection.refusal_of_lanes(self.is_non_stop())
    }

    pub fn is_alive(&mut self, id: ThreadId) -> bool {
        self.gdb.solib_thread_id() == Some(id) || self.controller.processes_mut().is_alive(id)
    }

    /// Picks the thread that later requests are about, and keeps the present one if it will do.
    pub fn select(&mut self, wanted: Selector) -> Result<()> {
        self.selection.select(wanted, self.controller.processes_mut(), self.gdb.solib_thread_id())
    }

    /// The selected thread. It may have ended since, which still names its process.
    pub fn selected(&mut self) -> Result<ThreadId> {
        self.selection.resolve(self.controller.processes())
    }

    pub fn has_selected_ended(&mut self) -> bool {
        self.selected().is_ok_and(|id| self.controller.processes().has_ended(id.pid))
    }

    /// The process of a thread that a client without multiprocess support has named.
    pub fn process_of(&mut self, tid: Pid) -> Option<Pid> {
        let host_thread = self.controller.processes().find_thread(|id, _| id.tid == tid);
        host_thread.or_else(|| self.selected().ok()).map(|id| id.pid)
    }

    /// `None` if this thread has no such register, or its value cannot be known.
    pub fn read_register(&mut self, id: ThreadId, number: usize) -> Result<Option<Vec<u8>>> {
        if let Some(thread) = self.gdb.solib_thread.as_ref().filter(|thread| thread.id() == id) {
            let description = self.description(Some(id.pid));
            return Ok(thread.register(access::find_register(&description, number, None)?));
        }
        let (processes, host) = self.controller.processes_and_host();
        access::read_register(processes, host, id, number)
    }

    pub fn write_register(&mut self, id: ThreadId, number: usize, value: &[u8]) -> Result<()> {
        let description = self.description(Some(id.pid));
        let register = access::find_register(&description, number, Some(value.len()))?;
        if is_wave(id) && self.quirks().keeps_memory {
            refuse("the client would go on showing the old lane; turn its memory cache off")
        } else if is_wave(id) {
            access::gpu_of(self.controller.processes_mut(), id)?.write_register(id, register, value)
        } else if register.in_host {
            self.gdb.recovery.write_register(&mut self.controller, id, number, value)
        } else {
            refuse("only a wave has this register; select one with `thread`")
        }
    }

    /// The client has finished with what it has written to a thread's registers, if anything.
    pub fn accept_edit(&mut self, id: ThreadId) {
        self.gdb.recovery.accept_edit(&mut self.controller, id);
    }

    /// Returns how many leading bytes could be read; none is an error.
    pub fn read_memory(&mut self, id: ThreadId, address: u64, buffer: &mut [u8]) -> Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let viewer = self.viewer(id);
        let (process, host) = self.controller.process_and_host(id.pid)?;
        self.gdb.link_maps.prepare(process, host, buffer.len());
        if let Some(count) = self.gdb.link_maps.read(id.pid, address, buffer) {
            return Ok(count);
        }
        let count = process.read_memory(host, viewer, address, buffer)?;
        self.gdb.link_maps.patch(id.pid, address, &mut buffer[..count]);
        Ok(count)
    }

    pub fn write_memory(&mut self, id: ThreadId, address: u64, data: &[u8]) -> Result<()> {
        let viewer = self.viewer(id);
        let (process, host) = self.controller.process_and_host(id.pid)?;
        process.write_memory(host, viewer, address, data)
    }

    /// Where a thread keeps byte `offset` of a module's thread-local variables.
    pub fn thread_local_address(
        &mut self,
        id: ThreadId,
        link_map: u64,
        offset: u64,
    ) -> Result<u64> {
        if is_wave(id) {
            return refuse("a wave has no thread-local storage; select a host thread");
        }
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

    pub fn remove_breakpoint(&mut self, pid: Pid, address: u64, hardware: bool) -> Result<()> {
        placement::remove_breakpoint(&mut self.controller, pid, address, hardware)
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

    /// Carries out one of the user's commands about the selected process's GPU.
    pub fn gpu_command(&mut self, command: &GpuCommand) -> Result<String> {
        let thread = self.selected()?;
        let (process, host) = self.controller.process_and_host(thread.pid)?;
        gdb::scan_libraries(process, host);
        match &mut process.gpu {
            Some(gpu) => gpu.command(command, thread),
            None => refuse(
                "no GPU is being debugged in this process; if the program loads its GPU code at \
                 run time, name the back end with --gpu",
            ),
        }
    }

    /// The loader's libraries and the shadows, which the client counts as knowing from now on.
    pub fn list_libraries(&mut self, pid: Pid) -> Result<LibraryList> {
        let (process, host) = self.controller.process_and_host(pid)?;
        gdb::list_libraries(process, host)
    }

    /// The contents of a shadow, by the name that the list of libraries gave it.
    pub fn shadow_file(&self, name: &Path) -> Option<Arc<crate::shadow::File>> {
        let (processes, host) = (self.controller.processes(), self.controller.host_ref());
        gdb::shadow_file(processes, host, name, self.quirks().knows_bfloat16)
    }

    /// Lets a gdb without XML find the shadows in the loader's list. Call it at each stop.
    pub fn refresh_fake_link_map(&mut self, pid: Pid) {
        if !self.quirks().reads_xml {
            let (processes, host) = self.controller.processes_and_host();
            self.gdb.link_maps.refresh(processes, host, pid);
        }
    }

    /// The stacks of a process's host threads and kernels. Whatever was running goes on afterwards.
    pub fn stacks(&mut self, pid: Pid) -> Stacks {
        self.controller.pause(Selector::Process(pid));
        let threads = Vec::from_iter(self.controller.processes().threads_of(pid).map(|(id, _)| id));
        let stacks = Stacks::of_host(self.host(), pid, &threads, &[]);
        Stacks { kernels: self.kernel_stacks(pid), ..stacks }
    }

    pub fn kernel_stacks(&mut self, pid: Pid) -> Vec<KernelStack> {
        self.controller.processes_mut().gpu_mut(pid).map(Gpu::stacks).unwrap_or_default()
    }

    /// Writes a snapshot that will open in `thread`, and leaves the process as it was.
    pub fn snapshot(
        &mut self,
        thread: ThreadId,
        path: &Path,
        limit: u64,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Summary> {
        if self.refusal_to_run().is_some() {
            return refuse("this is a snapshot already; copy its file");
        }
        self.controller.pause(Selector::Process(thread.pid));
        let (process, host) = self.controller.process_and_host(thread.pid)?;
        gdb::scan_libraries(process, host);
        let halted = StopEvent { thread, reason: StopReason::Halted };
        let stop = self.exchange.last_stop().filter(|stop| stop.thread == thread);
        snapshots::take(process, host, stop.unwrap_or(&halted), path, limit, progress)
    }
}
