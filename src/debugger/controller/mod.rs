//! Drives host threads: starts those that the client has resumed, and turns what they do into
//! pending stops.
//!
//! The controller knows nothing of all-stop and non-stop mode, and reports nothing by itself. This
//! file keeps the process table, the pending stops and the ready threads in step. `events` decides
//! what each host event means, and never waits. `resume` starts and stops threads, and waits only
//! for threads that it has told to stop or step.

mod events;
mod resume;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use super::Result;
use super::api_calls;
use super::backend_choice::BackendChooser;
use super::breakpoint_sites::is_trap;
use super::description::Description;
use super::driver_attach::DriverAttachments;
use super::events::{ForeignEvent, ResumeKind, StopEvent, StopReason};
use super::messages::Messages;
use super::pending_stops::{PendingStop, PendingStops};
use super::process::{Origin, Process};
use super::process_table::ProcessTable;
use super::settings::Settings;
use super::thread::{Thread, ThreadState};
use crate::gpu::{AttachKind, BackendId, Backends, Wakeups};
use crate::host::{Host, Pid, Signal, ThreadId};

pub struct Controller {
    host: Box<dyn Host>,
    chooser: BackendChooser,
    drivers: DriverAttachments,
    processes: ProcessTable,
    pending: PendingStops,
    /// The threads that are stopped although the client believes that they run.
    ready: BTreeSet<ThreadId>,
    /// What has happened to traced processes that are not in the table, oldest first.
    foreign: VecDeque<ForeignEvent>,
    /// A thread has ended since [`Controller::take_thread_ended`] was last called.
    thread_ended: bool,
    settings: Settings,
    messages: Messages,
}

impl Controller {
    pub fn new(host: Box<dyn Host>, backends: Backends) -> Self {
        let messages = Messages::default();
        Self {
            chooser: BackendChooser::new(backends, messages.clone()),
            drivers: DriverAttachments::new(messages.clone()),
            processes: ProcessTable::new(Description::new(host.features(), None)),
            host,
            pending: PendingStops::default(),
            ready: BTreeSet::new(),
            foreign: VecDeque::new(),
            thread_ended: false,
            settings: Settings::default(),
            messages,
        }
    }

    pub fn host(&mut self) -> &mut dyn Host {
        self.host.as_mut()
    }

    pub fn host_ref(&self) -> &dyn Host {
        self.host.as_ref()
    }

    pub fn backends(&self) -> &Backends {
        self.chooser.backends()
    }

    pub fn backends_mut(&mut self) -> &mut Backends {
        self.chooser.backends_mut()
    }

    pub fn chooser_and_host(&mut self) -> (&mut BackendChooser, &mut dyn Host) {
        (&mut self.chooser, self.host.as_mut())
    }

    pub fn processes(&self) -> &ProcessTable {
        &self.processes
    }

    pub fn processes_mut(&mut self) -> &mut ProcessTable {
        &mut self.processes
    }

    pub fn processes_and_host(&mut self) -> (&mut ProcessTable, &mut dyn Host) {
        (&mut self.processes, self.host.as_mut())
    }

    pub fn process_and_host(&mut self, pid: Pid) -> Result<(&mut Process, &mut dyn Host)> {
        Ok((self.processes.get_mut(pid)?, self.host.as_mut()))
    }

    pub fn pending_stops(&self) -> &PendingStops {
        &self.pending
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut self.settings
    }

    pub fn messages(&self) -> &Messages {
        &self.messages
    }

    pub fn foreign_events(&mut self) -> &mut VecDeque<ForeignEvent> {
        &mut self.foreign
    }

    pub fn take_thread_ended(&mut self) -> bool {
        std::mem::take(&mut self.thread_ended)
    }

    /// What to sleep on until there is more work.
    pub fn wakeups(&self) -> Wakeups<'_> {
        let mut wakeups = Wakeups { readable: vec![self.host.notifier()], within: None };
        self.backends().wakeups(&mut wakeups);
        for gpu in self.processes.gpus() {
            gpu.wakeups(&mut wakeups);
        }
        if self.processes.iter().any(|it| it.api_calls.submissions.is_active() && it.is_resumed()) {
            wakeups.no_later_than(api_calls::TICK);
        }
        if !self.ready.is_empty() {
            wakeups.no_later_than(std::time::Duration::ZERO);
        }
        wakeups
    }

    /// Records what the client wants of a thread, if the thread [accepts](Thread::accepts) that.
    /// A stopped thread becomes ready, and a running one is told to stop. Nothing is waited for.
    pub fn request(&mut self, id: ThreadId, kind: ResumeKind, signal: Option<Signal>) {
        let Some(thread) = self.processes.thread_mut(id) else { return };
        if !thread.accepts(&kind) {
            return;
        }
        thread.mark_resumed(kind);
        if let Some(signal) = signal {
            thread.queue_signal(signal);
        }
        if thread.is_running() {
            self.host.pause(id);
        } else {
            self.ready.insert(id);
        }
    }

    /// Makes a stopped thread ready again, if the client believes that it runs.
    fn make_ready(&mut self, id: ThreadId) {
        if self.processes.thread(id).is_some_and(Thread::is_resumed) {
            self.ready.insert(id);
        }
    }

    /// Records that the client is hearing of a stop. A fork's child becomes visible with that.
    pub fn mark_reported(&mut self, event: &StopEvent) {
        if let Some(thread) = self.processes.thread_mut(event.thread) {
            thread.mark_stopped();
            thread.set_reported_stop(Some(event.reason.clone()));
            self.ready.remove(&event.thread);
        }
        if let StopReason::Forked { child, vfork } = event.reason
            && let Ok(process) = self.processes.get_mut(child)
        {
            process.reveal();
            // After `vfork` the child only borrows its parent's memory, until its `exec`.
            if !vfork {
                self.open_gpu(child, AttachKind::Inherited);
            }
        }
    }

    /// Queues a stop for a thread that is not running.
    pub fn add_pending_stop(&mut self, thread: ThreadId, reason: StopReason) {
        let is_breakpoint = matches!(reason, StopReason::Breakpoint { .. });
        let breakpoint = if is_breakpoint { self.host.pc(thread).ok() } else { None };
        self.pending.push(PendingStop { event: StopEvent { thread, reason }, breakpoint });
    }

    fn remove_pending_stop(&mut self, index: usize) -> Option<StopEvent> {
        let event = self.pending.remove(index)?;
        self.make_ready(event.thread);
        Some(event)
    }

    /// Takes pending stops out of the queue, so that their threads go on as they were resumed.
    pub fn remove_pending_stops(
        &mut self,
        is_meant: impl Fn(&StopEvent) -> bool,
    ) -> Vec<StopEvent> {
        let mut removed = Vec::new();
        loop {
            let Some(index) = self.pending.events().position(&is_meant) else { return removed };
            removed.extend(self.remove_pending_stop(index));
        }
    }

    /// Whether [`Controller::take_due_stop`] would return a stop.
    pub fn has_due_stop(&mut self, withheld_exits: &[Pid]) -> bool {
        self.find_due_stop(withheld_exits).is_some()
    }

    /// The pending stop to report next: the oldest of a thread that is being stepped, since the
    /// client is waiting for just that, or else the oldest of any resumed thread. Stale hits of
    /// breakpoints are dropped on the way, and the exits of `withheld_exits` stay in the queue.
    pub fn take_due_stop(&mut self, withheld_exits: &[Pid]) -> Option<StopEvent> {
        let index = self.find_due_stop(withheld_exits)?;
        self.remove_pending_stop(index)
    }

    fn find_due_stop(&mut self, withheld_exits: &[Pid]) -> Option<usize> {
        loop {
            let kind =
                |event: &StopEvent| match (self.processes.thread(event.thread), &event.reason) {
                    (None, StopReason::Exited(_)) if withheld_exits.contains(&event.thread.pid) => {
                        None
                    }
                    (None, _) | (_, StopReason::Exec(_)) => Some(&ResumeKind::Continue),
                    (Some(thread), _) => thread.resume_kind(),
                };
            let kinds = || self.pending.events().map(kind);
            let stepped = kinds().position(|kind| kind.is_some_and(ResumeKind::is_step));
            let index = stepped.or_else(|| kinds().position(|kind| kind.is_some()))?;
            let PendingStop { event, breakpoint } = self.pending.get(index)?;
            let Some(address) = *breakpoint else { return Some(index) };
            let (id, hardware) =
                (event.thread, event.reason == StopReason::Breakpoint { hardware: true });
            if self.has_breakpoint(id.pid, address, hardware) && self.host.pc(id) == Ok(address) {
                return Some(index);
            }
            log::debug!("{id}: the hit at {address:#x} is stale");
            self.remove_pending_stop(index);
        }
    }

    /// Whether the client has a breakpoint here, or the program a trap instruction of its own.
    fn has_breakpoint(&self, pid: Pid, address: u64, hardware: bool) -> bool {
        let Ok(process) = self.processes.get(pid) else { return false };
        if hardware {
            return process.hardware.breakpoint(address).is_some();
        }
        let sites = process.sites.borrow();
        match sites.contains(address) {
            true => sites.get(address).is_some(),
            false => is_trap(self.host.as_ref(), pid, address),
        }
    }

    /// The signals that a process would have had by now with no debugger.
    pub fn signals_owed(&self, pid: Pid) -> Vec<(ThreadId, Signal)> {
        // A SIGTRAP is taken for the debugger's own, unless it is the crash of a program that ran alone.
        let is_adopted = self.processes.get(pid).is_ok_and(|it| it.origin() == Origin::Adopted);
        let owes_trap = is_adopted && self.settings.program_signals.is_none();
        let mut owed = Vec::new();
        for (id, thread) in self.processes.threads_of(pid) {
            let pending = self.pending.events().filter(|event| event.thread == id);
            for reason in thread.reported_stop().into_iter().chain(pending.map(|it| &it.reason)) {
                if let StopReason::Signal(signal) = reason
                    && (self.settings.program_may_get(*signal)
                        || (owes_trap && *signal == Signal::TRAP))
                {
                    owed.push((id, *signal));
                }
            }
            owed.extend(thread.signals().iter().map(|signal| (id, *signal)));
        }
        owed
    }

    /// Records a process that the host traces, with no threads and no GPU yet.
    pub fn add_process(
        &mut self,
        pid: Pid,
        origin: Origin,
        backend: Option<BackendId>,
    ) -> &mut Process {
        let isa = backend.map(|id| self.chooser.backends_mut().get(id).isa());
        let description = match isa {
            Some(_) => Rc::new(Description::new(self.host.features(), isa)),
            None => self.processes.description(None),
        };
        self.processes.insert(Process::new(pid, origin, description, backend))
    }

    /// Forgets a process and its pending stops, and lets go of its unreported children.
    pub fn remove_process(&mut self, pid: Pid) -> Option<Process> {
        self.release_children(pid);
        self.remove_pending_stops(|event| event.thread.pid == pid);
        self.ready.retain(|id| id.pid != pid);
        let parent = self.processes.find_thread(|_, it| it.state() == ThreadState::InVfork(pid));
        if let Some(id) = parent {
            self.processes.thread_mut(id)?.set_state(ThreadState::Stopped);
            self.ready.insert(id);
        }
        self.processes.remove(pid)
    }

    /// Lets go of the children of a process whose forks are pending.
    pub fn release_children(&mut self, parent: Pid) {
        for child in self.pending.children_of(parent) {
            self.release_child(child);
        }
    }

    /// Lets go of a hidden child, which has never run. If it is being killed, its exit removes it.
    fn release_child(&mut self, pid: Pid) {
        if self.processes.has_ended(pid) {
            return;
        }
        let Some(child) = self.remove_process(pid) else { return };
        if !child.shares_memory() {
            child.sites.borrow_mut().remove_all(self.host.as_mut(), pid);
        }
        let _ = self.host.detach(pid, &[]);
    }

    /// Opens a process's GPU, if it has a back end. See [`DriverAttachments::open`].
    pub fn open_gpu(&mut self, pid: Pid, kind: AttachKind) {
        let Ok(process) = self.processes.get_mut(pid) else { return };
        self.drivers.open(self.host.as_mut(), self.chooser.backends_mut(), process, kind);
        if process.gpu.is_some() && kind != AttachKind::Late {
            self.poll_gpus();
        }
    }

    /// Takes in what the devices have done.
    pub fn poll_gpus(&mut self) {
        for id in self.drivers.poll(self.host.as_mut(), &mut self.processes) {
            self.make_ready(id);
        }
    }

    /// Brings the traps in GPUs' runtimes into step with the settings and the libraries.
    pub fn update_api_calls(&mut self) {
        for process in self.processes.iter_mut() {
            let (pid, is_new) = (process.pid(), process.origin() == Origin::Launched);
            let runs_unfollowed = !self.settings.calls.launches && process.is_resumed();
            let Some(gpu) = &mut process.gpu else { continue };
            if !is_new || runs_unfollowed {
                gpu.inspector.launch_log.has_gaps = true;
                process.api_calls.submissions.backlog().note_gap();
            }
            let sites = &mut process.sites.borrow_mut();
            process.api_calls.update(self.host.as_mut(), pid, sites, self.settings.calls);
        }
    }

    pub fn set_break_on_launch(&mut self, enabled: bool) {
        self.drivers.set_break_on_launch(&mut self.processes, enabled);
    }

    pub fn attach_inherited_drivers(&mut self) {
        self.drivers.attach_inherited(self.host.as_mut(), &mut self.processes);
    }

    pub fn update_loader_breakpoint(&mut self, pid: Pid) {
        if let Ok(process) = self.processes.get(pid) {
            self.drivers.update_loader_breakpoint(self.host.as_mut(), process);
        }
    }

    /// Inserts again the breakpoints that a process's device needs, after all have been removed.
    pub fn restore_driver_breakpoints(&mut self, pid: Pid) {
        if let Ok(process) = self.processes.get_mut(pid) {
            self.drivers.on_libraries_changed(self.host.as_mut(), process, AttachKind::Early);
            self.drivers.update_hooks(self.host.as_mut(), process);
        }
    }
}
