//! How processes come under the debugger and leave it.

use std::cell::RefCell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use memchr::memmem;

use super::gpu::Gpu;
use super::process::{Process, Thread};
use super::{
    Debugger, Description, Result, ResumeKind, Selector, Settings, StopEvent, StopReason, refuse,
};
use crate::gpu::{AttachKind, BackendId, Choice};
use crate::host::{Event, Launch, Pid, Signal, ThreadId, find_program};

impl Debugger {
    /// Starts a program, and returns its stop at the first instruction.
    pub fn launch(&mut self, mut launch: Launch) -> Result<StopEvent> {
        let directory = launch.directory.clone().unwrap_or_default();
        let program = find_program(&launch.program, &directory, &launch.environment);
        let program = program.unwrap_or_default();
        self.backends.request().admit(&program, &launch.environment)?;
        let choice = self.backends.for_program(&program, &launch.environment);
        self.messages.extend(choice.notes);
        if let Some(backend) = choice.backend {
            self.inject_environment(backend, &mut launch.environment)?;
        }
        let pid = self.host.launch(&launch)?;
        self.forget_exited();
        // A wrapper may have dropped the variables, or started another program.
        let is_direct = launch.wrapper.is_empty();
        let backend =
            if is_direct { choice.backend } else { self.choose_again(pid, choice.backend) };
        self.add_process(pid, false, backend).threads.insert(pid, Thread::default());
        self.open_gpu(pid, AttachKind::Early);
        Ok(self.commit_stop(StopEvent {
            thread: ThreadId::leader(pid),
            reason: StopReason::Signal(Signal::TRAP),
        }))
    }

    /// Adds the variables that a back end needs, and says whether any was missing.
    fn inject_environment(
        &mut self,
        backend: BackendId,
        environment: &mut Vec<(OsString, OsString)>,
    ) -> Result<bool> {
        let backend = self.backends.get(backend);
        let is_there = |(name, part): &(OsString, OsString)| {
            let value = environment.iter().rfind(|(other, _)| other == name);
            value
                .is_some_and(|(_, value)| memmem::find(value.as_bytes(), part.as_bytes()).is_some())
        };
        if backend.environment(&[])?.iter().all(is_there) {
            return Ok(false);
        }
        let added = backend.environment(environment)?;
        environment.retain(|(name, _)| added.iter().all(|(other, _)| other != name));
        environment.extend(added);
        Ok(true)
    }

    /// The back end for a program that another has just started, as a script or `env` does.
    pub(super) fn choose_again(
        &mut self,
        pid: Pid,
        so_far: Option<BackendId>,
    ) -> Option<BackendId> {
        let mut environment = self.host.environment(pid);
        let program = self.host.executable(pid).unwrap_or_default();
        let admitted = self.backends.request().admit(&program, &environment);
        self.messages.extend(admitted.err().map(|error| error.to_string()));
        let mut choice = self.backends.for_program(&program, &environment);
        if so_far.is_some() && choice.backend == so_far {
            choice.notes.clear();
        }
        choice.backend = choice.backend.or(so_far);
        self.restart_with_environment(pid, choice, &mut environment)
    }

    /// Starts a program over, at its first instruction, if it lacks what the back end needs.
    pub(super) fn restart_with_environment(
        &mut self,
        pid: Pid,
        choice: Choice,
        environment: &mut Vec<(OsString, OsString)>,
    ) -> Option<BackendId> {
        self.messages.extend(choice.notes);
        let result =
            self.inject_environment(choice.backend?, environment).and_then(|has_changed| {
                match has_changed {
                    true => Ok(self.host.set_environment(pid, environment)?),
                    false => Ok(()),
                }
            });
        self.messages.extend(result.err().map(|error| format!("cannot debug the GPU: {error}")));
        choice.backend
    }

    /// Attaches to a running program. In non-stop mode it runs on until the client halts it, which
    /// gdb does once it knows the registers.
    pub fn attach(&mut self, pid: Pid) -> Result<Option<StopEvent>> {
        if self.backends.request().has_checks()
            && let Some(software) = self.backends.software()
            && self.inject_environment(software, &mut self.host.environment(pid))?
        {
            return refuse(format!(
                "Cannot attach to process {pid}: --check works only in programs that this server \
                 has started; attach without it, or start the program with `wavestub run --check`"
            ));
        }
        let events = self.host.attach(pid)?;
        self.forget_exited();
        let choice = self.backends.for_running_program(pid);
        self.messages.extend(choice.notes);
        // All are known before any event, or a thread that ends might seem to be the last.
        let own = events.iter().filter(|(id, it)| id.pid == pid && !matches!(it, Event::Exited(_)));
        let threads = own.map(|(id, _)| (id.tid, Thread::default()));
        self.add_process(pid, true, choice.backend).threads.extend(threads);
        events.into_iter().for_each(|(id, event)| self.handle_event(id, event));
        // What happened before the client knew the process is not news to it.
        self.adopt_early_history(pid);
        self.open_gpu(pid, AttachKind::Late);
        let Some(thread) = self.first_thread(pid) else {
            return refuse(format!("Cannot attach to process {pid}: it ended meanwhile"));
        };
        if !self.settings.non_stop {
            let signal = self.pending_stops.iter().find(|pending| pending.report.thread == thread);
            let reason = signal.map_or(StopReason::Halted, |pending| pending.report.reason.clone());
            self.drop_pending_stops(|report| report.thread == thread);
            return Ok(Some(self.commit_stop(StopEvent { thread, reason })));
        }
        self.set_running(pid);
        Ok(None)
    }

    fn adopt_early_history(&mut self, pid: Pid) {
        for child in self.unreported_children(pid) {
            let _ = self.detach(child);
        }
        self.drop_pending_stops(|report| {
            report.thread.pid == pid && !matches!(report.reason, StopReason::Signal(_))
        });
    }

    pub(super) fn add_process(
        &mut self,
        pid: Pid,
        attached: bool,
        backend: Option<BackendId>,
    ) -> &mut Process {
        let description = match backend {
            Some(id) => {
                Rc::new(Description::new(self.host.features(), Some(self.backends.get(id).isa())))
            }
            None => Rc::clone(&self.plain),
        };
        let process = Process { backend, ..Process::new(attached, description) };
        self.exited.remove(&pid);
        self.processes.entry(pid).insert_entry(process).into_mut()
    }

    /// A GPU that cannot be debugged costs a message, and host debugging goes on.
    pub(super) fn open_gpu(&mut self, pid: Pid, attach_kind: AttachKind) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(backend) = process.backend.map(|id| self.backends.get(id)) else { return };
        match backend.open(pid) {
            Ok(device) => {
                let mut gpu = Gpu::new(pid, backend.isa(), device, Rc::clone(&process.description));
                gpu.break_on_launch(self.break_on_launch);
                process.gpu = Some(gpu);
                process.has_inherited = attach_kind == AttachKind::Inherited;
                if !process.has_inherited {
                    self.on_libraries_changed(pid, attach_kind);
                }
                self.poll_gpus();
            }
            Err(error) => self.messages.push(format!("cannot debug the GPU: {error}")),
        }
    }

    /// Records the child of a fork, hidden until the client hears of it.
    pub(super) fn add_child(&mut self, parent: Pid, child: Pid, vfork: bool) {
        let Some(parent) = self.processes.get(&parent) else { return };
        let copy = || Rc::new(RefCell::new(parent.sites.borrow().clone()));
        let process = Process {
            hidden: true,
            threads: [(child, Thread::default())].into(),
            syscalls: parent.syscalls.clone(),
            sites: if vfork { Rc::clone(&parent.sites) } else { copy() },
            // The kernel gives a child no debug registers, but gdb removes or keeps them itself.
            hardware_breakpoints: parent.hardware_breakpoints.clone(),
            hardware_watchpoints: parent.hardware_watchpoints.clone(),
            page_watches: parent.page_watches.clone(),
            backend: parent.backend,
            ..Process::new(parent.attached, Rc::clone(&parent.description))
        };
        self.exited.remove(&child);
        self.processes.insert(child, process);
        let _ = self.install_hardware_points(child);
    }

    /// Starts afresh with a process that has become another program.
    pub(super) fn replace_program(&mut self, pid: Pid) {
        let is_interrupted = self.resume_state.interrupted;
        let Some(old) = self.remove_process(pid) else { return };
        self.resume_state.interrupted = is_interrupted;
        let (attached, backend, syscalls) = (old.attached, old.backend, old.syscalls.clone());
        let was_supervised = old.was_supervised;
        // The back end must see the old device go before it opens the new one.
        drop(old);
        let backend =
            if attached && !was_supervised { backend } else { self.choose_again(pid, backend) };
        let process = self.add_process(pid, attached, backend);
        (process.syscalls, process.was_supervised) = (syscalls, was_supervised);
        process.threads.insert(pid, Thread::default());
        self.open_gpu(pid, AttachKind::Early);
    }

    pub(super) fn remove_process(&mut self, pid: Pid) -> Option<Process> {
        for child in self.unreported_children(pid) {
            let _ = self.detach(child);
        }
        self.drop_pending_stops(|report| report.thread.pid == pid);
        self.idle.retain(|id| id.pid != pid);
        let lender = self.host_threads().find(|(_, thread)| thread.lent_to == Some(pid));
        if let Some(id) = lender.map(|(id, _)| id) {
            self.thread_mut(id)?.lent_to = None;
            self.idle.insert(id);
        }
        let process = self.processes.remove(&pid);
        // A Ctrl-C that came too late is not meant for the next program.
        self.resume_state.interrupted &= !self.processes.is_empty();
        process
    }

    fn unreported_children(&self, pid: Pid) -> Vec<Pid> {
        let reports = self
            .pending_stops
            .iter()
            .map(|pending| &pending.report)
            .filter(|r| r.thread.pid == pid);
        let child = |report: &StopEvent| match report.reason {
            StopReason::Forked { child, .. } => Some(child),
            _ => None,
        };
        reports.filter_map(child).collect()
    }

    /// The processes that have ended while the client believes them to be stopped.
    pub fn unreported_exits(&self) -> impl Iterator<Item = Pid> {
        let reports = self.pending_stops.iter().map(|pending| &pending.report);
        reports
            .filter(|r| matches!(r.reason, StopReason::Exited(_)))
            .map(|report| report.thread.pid)
    }

    /// Keeps those whose end the client has yet to hear of.
    fn forget_exited(&mut self) {
        let unreported = Vec::from_iter(self.unreported_exits());
        self.exited.retain(|pid, _| unreported.contains(pid));
    }

    /// A client that gives a process up need not hear that it has ended. Says whether it had.
    fn forget_exit(&mut self, pid: Pid) -> bool {
        let has_ended =
            self.exited.contains_key(&pid) || self.unreported_exits().any(|other| other == pid);
        self.drop_pending_stops(|report| has_ended && report.thread.pid == pid);
        has_ended
    }

    /// Leaves a process running, with nothing of ours in it.
    pub fn detach(&mut self, pid: Pid) -> Result<()> {
        self.pause(Selector::Process(pid));
        if self.forget_exit(pid) {
            return Ok(());
        }
        self.change_page_watches(pid, Vec::clear)?;
        if self.process(pid).is_ok_and(|process| process.gpu.is_some()) {
            // The program may run for this, and must meet nothing of ours.
            if self.process(pid).is_ok_and(|process| Rc::strong_count(&process.sites) == 1) {
                self.clear_breakpoints(pid);
            }
            self.leave_driver(pid);
        }
        let signals = self.signals_owed(pid);
        let Some(process) = self.remove_process(pid) else { return Ok(()) };
        // While two processes share memory, the traps in it belong to the one that stays.
        if let Some(sites) = Rc::into_inner(process.sites) {
            sites.into_inner().remove_all(self.host.as_mut(), pid);
        }
        if let Some(Err(error)) = process.gpu.map(Gpu::detach) {
            self.messages.push(format!("cannot release the GPU: {error}"));
        }
        if process.was_supervised {
            let threads = process.threads.into_keys().map(|tid| ThreadId { pid, tid });
            self.supervise_again(pid, &Vec::from_iter(threads), &signals);
            return Ok(());
        }
        Ok(self.host.detach(pid, &signals)?)
    }

    /// Sets a process going for good, but keeps it, for the sake of its lasting commands.
    pub fn leave_running(&mut self, pid: Pid) {
        self.settings.non_stop = true;
        self.set_running(pid);
    }

    fn set_running(&mut self, pid: Pid) {
        let threads = Selector::Process(pid);
        self.resume(&[super::Action { threads, goal: ResumeKind::Continue, signal: None }]);
    }

    /// The signals that a process would have had by now with no debugger.
    pub(super) fn signals_owed(&self, pid: Pid) -> Vec<(ThreadId, Signal)> {
        let threads = self.host_threads().filter(|(id, _)| id.pid == pid);
        let mut owed = Vec::new();
        for (id, thread) in threads {
            let unreported =
                self.pending_stops.iter().filter(|pending| pending.report.thread == id);
            for reason in
                thread.stopped_by.iter().chain(unreported.map(|pending| &pending.report.reason))
            {
                if let StopReason::Signal(signal) = reason
                    && self.settings.program_may_get(*signal)
                {
                    owed.push((id, *signal));
                }
            }
            owed.extend(thread.signals.iter().map(|signal| (id, *signal)));
        }
        owed
    }

    pub fn kill(&mut self, pid: Pid) -> Result<()> {
        // Stopping it first brings to light any child that it has just made.
        self.pause(Selector::Process(pid));
        if self.forget_exit(pid) {
            return Ok(());
        }
        self.process(pid)?;
        for child in self.unreported_children(pid) {
            self.kill(child)?;
        }
        self.host.kill(pid)?;
        self.remove_process(pid);
        Ok(())
    }

    /// Kills the programs that were started, and lets go of those that were attached to.
    pub fn release_all(&mut self) {
        for pid in self.processes() {
            let attached = self.was_attached(pid) == Ok(true);
            if attached {
                self.roll_back_threads(pid);
            }
            let _ = if attached { self.detach(pid) } else { self.kill(pid) };
        }
    }

    /// Forgets a client that has gone. Threads stay as they are, and of the client's breakpoints
    /// only those remain that are meant to.
    pub fn forget_client(&mut self) {
        for pid in self.processes() {
            let lasting = self.process(pid).map(|process| process.sites.borrow().lasting());
            self.clear_breakpoints(pid);
            self.roll_back_threads(pid);
            for (address, breakpoint) in lasting.unwrap_or_default() {
                let _ = self.insert_breakpoint(pid, address, false, breakpoint);
            }
            self.on_libraries_changed(pid, AttachKind::Early);
            self.plant_hooks(pid);
        }
        self.gpus().for_each(Gpu::forget_client);
        self.solib_thread = None;
        self.exited.clear();
        self.resume_state.forget_client();
        self.settings = Settings {
            non_stop: self.settings.non_stop,
            program_signals: self.settings.program_signals.take(),
            ..Settings::default()
        };
    }

    /// Whether programs that are no longer debugged still need this server for their kernels.
    pub fn serves_others(&self) -> bool {
        self.backends.are_needed()
    }
}

impl Drop for Debugger {
    /// No way out of the server, a panic included, may leave a trap in a program.
    fn drop(&mut self) {
        self.release_all();
        self.detach_supervised();
    }
}
