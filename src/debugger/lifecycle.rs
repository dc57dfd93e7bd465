//! How processes and clients come to the debugger, and how they leave it.

use super::controller::Controller;
use super::events::{Action, ForeignEvent, Report, Selector, StopEvent, StopReason, ThreadRef};
use super::exchange::Exchange;

use super::gpu::Gpu;
use super::process::{Origin, Process};
use super::settings::Settings;
use super::{Debugger, Result, Stacks, driver_calls, placement, refuse, snapshots};
use crate::gpu::{AttachKind, Backends, Kind};
use crate::host::{Event, Launch, Pid, Signal, ThreadId};
use crate::snapshot::Opened;

/// A stopped process that another user of the same host traces, and hands to the debugger.
#[derive(Debug)]
pub struct Adoption {
    pub pid: Pid,
    /// Every thread, with the signal that it is about to get.
    pub threads: Vec<(ThreadId, Option<Signal>)>,
    /// The process's crash, which is among those signals and becomes its first stop.
    pub crash: Option<(ThreadId, Signal)>,
    pub arrival: Arrival,
}

/// How far a process has got when the debugger takes it over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arrival {
    /// It is at its program's first instruction.
    AtStart,
    /// It has mapped a GPU's driver, and has yet to run that.
    AtDriver,
    #[default]
    Running,
    /// It is inside the driver, destroying its GPU's state.
    PastGpu,
}

impl Debugger {
    /// A debugger whose one process is a snapshot's, stopped as it was when that was taken.
    pub fn of_snapshot(opened: Opened) -> Result<Self> {
        let Opened { host, backend, pid, stop, listed, stacks, .. } = opened;
        let mut backends = Backends::idle(Kind::None.into());
        let backend = backend.map(|backend| backends.adopt(backend));
        let mut debugger = Self::new(host, backends);
        debugger.stored_stacks = Some(Stacks::of_frames(stacks));
        let controller = &mut debugger.controller;
        let threads = controller.host().attach(pid)?;
        let process = controller.add_process(pid, Origin::Attached, backend);
        for (id, _) in threads {
            process.add_thread(id.tid);
        }
        driver_calls::open_late(controller, pid, None);
        if let Some(stop) = snapshots::restore_stop(controller.processes_mut(), pid, &stop, listed)
        {
            debugger.commit_stop(stop);
        }
        Ok(debugger)
    }

    /// Starts a program, and returns its stop at the first instruction.
    pub fn launch(&mut self, mut launch: Launch) -> Result<Report> {
        let (chooser, host) = self.controller.chooser_and_host();
        let mut backend = chooser.for_launch(&mut launch)?;
        let pid = host.launch(&launch)?;
        // A wrapper may have dropped the variables, or started another program.
        if !launch.wrapper.is_empty() {
            backend = chooser.for_new_program(host, pid, backend);
        }
        self.forget_earlier_programs();
        self.controller.add_process(pid, Origin::Launched, backend).add_thread(pid);
        self.controller.open_gpu(pid, AttachKind::Early);
        let reason = StopReason::Signal(Signal::TRAP);
        Ok(self.commit_stop(StopEvent { thread: ThreadId::leader(pid), reason }))
    }

    /// Attaches to a running program, and returns its stop. In non-stop mode there is none: the
    /// program runs on until the client stops it, which gdb does once it knows the registers.
    pub fn attach(&mut self, pid: Pid) -> Result<Option<Report>> {
        let (chooser, host) = self.controller.chooser_and_host();
        chooser.admit_running_program(host, pid)?;
        let events = host.attach(pid)?;
        let backend = chooser.for_running_program(pid);
        self.forget_earlier_programs();
        let controller = &mut self.controller;
        // All threads are known before any event, or one that ends might seem to be the last.
        let process = controller.add_process(pid, Origin::Attached, backend);
        for (id, event) in &events {
            if id.pid == pid && !matches!(event, Event::Exited(_)) {
                process.add_thread(id.tid);
            }
        }
        for (id, event) in events {
            controller.handle_event(id, event);
        }
        // Of what happened before the client knew the process, only signals matter to it.
        controller.release_children(pid);
        controller.remove_pending_stops(|stop| {
            stop.thread.pid == pid && !matches!(stop.reason, StopReason::Signal(_))
        });
        driver_calls::open_late(controller, pid, None);
        let Some(thread) = self.first_thread(pid) else {
            return refuse(format!("Cannot attach to process {pid}: it ended meanwhile"));
        };
        if self.is_non_stop() {
            self.resume(&[Action::continuing(Selector::Process(pid), None)]);
            return Ok(None);
        }
        let own = self.controller.remove_pending_stops(|stop| stop.thread == thread);
        let stop = own.into_iter().next().map_or_else(|| self.first_stop(thread), Report::from);
        Ok(Some(self.commit_stop(stop)))
    }

    /// Takes over a process, stopped and with its GPU open. A detach gives it back, as a
    /// [`ForeignEvent::Returned`].
    pub fn adopt(&mut self, adoption: Adoption) -> Result<()> {
        let Adoption { pid, threads, crash, arrival } = adoption;
        self.drop_late_interrupt();
        let (chooser, host) = self.controller.chooser_and_host();
        let backend = match arrival {
            Arrival::AtStart => chooser.for_new_program(host, pid, chooser.backends().software()),
            Arrival::AtDriver | Arrival::Running => chooser.for_running_program(pid),
            Arrival::PastGpu => None,
        };
        let process = self.controller.add_process(pid, Origin::Adopted, backend);
        for (id, signal) in threads {
            let thread = process.add_thread(id.tid);
            if let Some(signal) = signal.filter(|signal| crash != Some((id, *signal))) {
                thread.queue_signal(signal);
            }
        }
        if arrival != Arrival::Running {
            self.controller.open_gpu(pid, AttachKind::Early);
        } else {
            driver_calls::open_late(&mut self.controller, pid, crash.map(|(id, _)| id));
        }
        let stop = match (crash, self.first_thread(pid)) {
            (Some((thread, signal)), _) => {
                StopEvent { thread, reason: StopReason::Signal(signal) }.into()
            }
            (None, Some(thread)) => self.first_stop(thread),
            (None, None) => return refuse("the program has ended"),
        };
        self.commit_stop(stop);
        Ok(())
    }

    /// Readies a process that is not the debugger's, at the first instruction after an `exec`, to
    /// run with its GPU left alone, or if it `is_watched`, to have that opened when the driver comes.
    /// Returns false, having told the user why, if it wants a GPU and cannot have the one meant.
    pub fn prepare_undebugged(&mut self, pid: Pid, is_watched: bool) -> bool {
        let (chooser, host) = self.controller.chooser_and_host();
        let is_served = chooser.prepare_undebugged(host, pid);
        if is_watched && chooser.backends().software().is_none() {
            chooser.for_new_program(host, pid, None);
        }
        is_served
    }

    /// Lets a fault that a back end holds for a debugger take its course.
    pub fn release_fault(&mut self, pid: Pid) {
        self.controller.backends_mut().release_fault(pid);
    }

    /// The oldest thing that has happened to a traced process that is not the debugger's. Its
    /// thread stays stopped until the caller sees to it.
    pub fn next_foreign_event(&mut self) -> Option<ForeignEvent> {
        self.controller.foreign_events().pop_front()
    }

    /// Takes in all the host events that are there, and starts no thread. If there is none, first
    /// sleeps until one may have come, or until `deadline`.
    pub fn wait_for_events(&mut self, deadline: std::time::Instant) {
        self.controller.wait_for_events(deadline);
    }

    /// Where a client finds a running program: in a kernel if one runs, or else in this thread.
    fn first_stop(&mut self, thread: ThreadId) -> Report {
        let wave = self.gpu_mut(thread.pid).and_then(Gpu::first_wave);
        let thread = wave.map_or(ThreadRef::Host(thread), |wave| ThreadRef::Wave(thread.pid, wave));
        Report { thread, reason: StopReason::Halted }
    }

    fn first_thread(&self, pid: Pid) -> Option<ThreadId> {
        self.controller.processes().get(pid).ok().and_then(Process::first_thread)
    }

    /// The processes that have ended, and whose exits the client has not heard of.
    pub fn unreported_exits(&self) -> impl Iterator<Item = Pid> {
        self.controller.pending_stops().exits()
    }

    /// Forgets the processes whose exits the client has heard of, as it starts on another.
    fn forget_earlier_programs(&mut self) {
        self.drop_late_interrupt();
        let unreported = Vec::from_iter(self.unreported_exits());
        self.controller.processes_mut().retain_exited(|pid| unreported.contains(&pid));
    }

    /// Stops a process that the client is giving up, and says whether it is still there. If not,
    /// the client need not hear of its exit.
    fn stop_to_give_up(&mut self, pid: Pid) -> bool {
        self.controller.pause(Selector::Process(pid));
        let has_exited = self.controller.processes().has_exited(pid)
            || self.unreported_exits().any(|other| other == pid);
        if has_exited {
            self.controller.remove_pending_stops(|stop| stop.thread.pid == pid);
        }
        !has_exited
    }

    /// Leaves a process running, with nothing of ours in it and the signals that it is owed.
    pub fn detach(&mut self, pid: Pid) -> Result<()> {
        if !self.stop_to_give_up(pid) {
            return Ok(());
        }
        let controller = &mut self.controller;

        let process = controller.processes().get(pid)?;
        if process.gpu.is_some() {
            // The program may run for the driver, and must meet nothing of ours.
            if !process.shares_memory() {
                placement::clear_breakpoints(controller, pid);
            }
            driver_calls::detach(controller, pid);
        }
        let signals = controller.signals_owed(pid);
        let Some(mut process) = controller.remove_process(pid) else { return Ok(()) };
        // While two processes share memory, the breakpoints in it belong to the one that stays.
        if !process.shares_memory() {
            process.sites.borrow_mut().remove_all(controller.host(), pid);
        }
        if let Some(Err(error)) = process.gpu.take().map(Gpu::detach) {
            controller.messages().push(format!("cannot release the GPU: {error}"));
        }
        if process.origin() != Origin::Adopted {
            return Ok(controller.host().detach(pid, &signals)?);
        }
        let threads = process.threads().map(|(id, _)| id).collect();
        controller.foreign_events().push_back(ForeignEvent::Returned { pid, threads, signals });
        Ok(())
    }

    /// Kills a process, and the children of its that the client has not heard of.
    pub fn kill(&mut self, pid: Pid) -> Result<()> {
        // Stopping the process first brings to light any child that it has just made.
        if !self.stop_to_give_up(pid) {
            return Ok(());
        }
        self.controller.processes().get(pid)?;
        for child in self.controller.pending_stops().children_of(pid) {
            self.kill(child)?;
        }
        self.controller.host().kill(pid)?;
        self.controller.remove_process(pid);
        Ok(())
    }

    /// Kills the programs that were launched, and detaches from the others.
    pub fn release_all(&mut self) {
        for pid in self.processes() {
            if self.was_attached(pid) == Ok(true) {
                let _ = self.detach(pid);
            } else {
                let _ = self.kill(pid);
            }
        }
    }

    /// Releases all processes, and forgets all that a client has asked for or had yet to hear.
    pub fn reset(&mut self) {
        *self.settings_mut() = Settings::default();
        self.release_all();
        self.controller.remove_pending_stops(|_| true);
        self.controller.take_thread_ended();
        self.controller.set_break_on_launch(false);
        self.exchange = Exchange::default();
    }

    /// Takes out what a client that has gone has put in. Threads stay stopped or running as they are,
    /// and of the client's breakpoints only those remain that are meant to outlast it. `finish` is
    /// called for each process while that has no breakpoint at all.
    pub fn remove_client(&mut self, finish: &mut dyn FnMut(&mut Controller, Pid)) {
        for pid in self.processes() {
            let controller = &mut self.controller;
            let lasting = controller.processes().get(pid).map(|it| it.sites.borrow().lasting());
            placement::clear_breakpoints(controller, pid);
            finish(controller, pid);
            for (address, breakpoint) in lasting.unwrap_or_default() {
                let _ = placement::insert_breakpoint(controller, pid, address, false, breakpoint);
            }
            controller.restore_driver_breakpoints(pid);
        }
        self.controller.set_break_on_launch(false);
        self.controller.processes_mut().gpus_mut().for_each(Gpu::remove_client);
        self.controller.processes_mut().retain_exited(|_| false);
        self.controller.take_thread_ended();
        self.exchange.forget_client();
        // The list of signals is for a detach, which may yet come.
        let program_signals = self.settings_mut().program_signals.take();
        *self.settings_mut() = Settings { program_signals, ..Settings::default() };
    }
}

impl Drop for Debugger {
    /// No way out of the server, a panic included, may leave a trap in a program.
    fn drop(&mut self) {
        self.release_all();
        while let Some(event) = self.next_foreign_event() {
            if let ForeignEvent::Returned { pid, signals, .. } = event {
                let _ = self.host().detach(pid, &signals);
            }
        }
    }
}
