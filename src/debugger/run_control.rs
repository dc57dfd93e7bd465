//! Run control as the client sees it: it resumes threads, and hears of one stop at a time.

use super::events::{
    Action, Report, ResumeKind, Resumption, Selector, StopEvent, StopReason, ThreadRef,
};
use super::gpu::{Gpu, Untracked};
use super::process::Process;
use super::thread::Thread;
use super::{Debugger, compared_watches, transfer_hits};
use crate::gpu::{Direction, Wakeups};
use crate::host::{Pid, Signal, ThreadId, arch};

impl Debugger {
    /// Records what the client wants of each thread: the first of `actions` that covers the thread.
    /// A thread that none covers stays as it is, and so does one that is already resumed, unless it
    /// is told to stop. Nothing runs until the next [`Debugger::advance`].
    ///
    /// In all-stop mode exactly one stop answers this. In non-stop mode any number may.
    pub fn resume(&mut self, actions: &[Action]) {
        self.resume_with(Resumption { actions: actions.to_vec(), ..Resumption::default() });
    }

    /// As [`Debugger::resume`], for a request that may name waves.
    pub fn resume_with(&mut self, resumption: Resumption) {
        log::debug!("{resumption:x?}");
        let traveller = self.gpus_mut().find(|gpu| gpu.control.is_in_past());
        if let Some(gpu) = traveller {
            gpu.resume(&resumption, false, None);
            self.exchange.postponed = Some(resumption.clone());
        } else {
            self.resume_all(&resumption, |_| true);
        }
        self.exchange.note_resume(&resumption, self.controller.processes());
    }

    fn resume_all(&mut self, resumption: &Resumption, is_meant: impl Fn(&Gpu) -> bool) {
        self.controller.attach_inherited_drivers();
        for id in self.host_threads_meant(&resumption.actions) {
            if let Some(action) = Action::for_thread(&resumption.actions, id) {
                self.controller.request(id, action.goal.clone(), action.signal);
            }
        }
        for gpu in self.controller.processes_mut().gpus_mut().filter(|gpu| is_meant(gpu)) {
            gpu.resume(resumption, self.exchange.is_non_stop(), self.exchange.in_flight());
        }
    }

    /// Sets the direction in which the next resume takes a process's GPU. While that is in its past,
    /// nothing else runs. Says whether it is.
    pub fn turn(&mut self, pid: Pid, direction: Direction) -> bool {
        for gpu in self.gpus_mut().filter(|gpu| gpu.inspector.pid != pid) {
            gpu.return_to_present();
        }
        self.gpu_mut(pid).is_some_and(|gpu| gpu.control.turn(&mut gpu.inspector, direction))
    }

    fn is_in_past(&self) -> bool {
        self.controller.processes().gpus().any(|gpu| gpu.control.is_in_past())
    }

    /// The host threads that a resume may be about. The client cannot mean a thread whose stop is
    /// still on its way, or the child of such a fork.
    fn host_threads_meant(&self, actions: &[Action]) -> Vec<ThreadId> {
        let one = |action: &Action| match action.threads {
            Selector::Thread(id) => Some(id),
            _ => None,
        };
        // A step of one thread among thousands need not look at them all.
        let named: Option<Vec<_>> = actions.iter().map(one).collect();
        let all = || self.controller.processes().threads().map(|(id, _)| id).collect();
        let mut threads = named.unwrap_or_else(all);
        if let Some(in_flight) = self.exchange.in_flight() {
            let child = match self.exchange.last_stop().map(|stop| &stop.reason) {
                Some(StopReason::Forked { child, .. }) => Some(*child),
                _ => None,
            };
            threads.retain(|id| ThreadRef::Host(*id) != in_flight && Some(id.pid) != child);
        }
        threads
    }

    /// Ctrl-C. In all-stop mode it stays pending until it is reported or the user has seen another
    /// stop. In non-stop mode it stops one thread.
    pub fn interrupt(&mut self) {
        log::debug!("interrupt");
        crate::interruption::note();
        let processes = self.controller.processes_mut();
        if !self.exchange.is_non_stop() {
            return self.exchange.set_interrupted(!processes.is_empty());
        }
        let stop = ResumeKind::Stop(Some(Signal::INT));
        match processes.find_thread(|_, thread| thread.is_resumed()) {
            Some(id) => self.controller.request(id, stop, None),
            None => _ = processes.gpus_mut().any(Gpu::interrupt_one),
        }
    }

    /// All-stop: drops a pending Ctrl-C, since the user has seen another stop in its place.
    pub fn cancel_interrupt(&mut self) {
        self.exchange.set_interrupted(false);
    }

    /// Non-stop: the thread or wave whose stop the client has yet to receive.
    pub fn stop_in_flight(&self) -> Option<ThreadRef> {
        self.exchange.in_flight()
    }

    /// Non-stop: the client has received the last stop, and is ready for another.
    pub fn report_arrived(&mut self) {
        self.exchange.set_in_flight(None);
    }

    pub fn is_non_stop(&self) -> bool {
        self.exchange.is_non_stop()
    }

    pub fn set_non_stop(&mut self, enabled: bool) {
        self.exchange.set_non_stop(enabled);
    }

    /// Whether a host thread has done anything that the client has not heard of.
    pub fn has_pending_stop(&self) -> bool {
        !self.controller.pending_stops().is_empty()
    }

    /// Takes host threads' pending stops out of the queue, so that they are never reported.
    pub fn take_pending_stops(&mut self, is_meant: impl Fn(&StopEvent) -> bool) -> Vec<StopEvent> {
        self.controller.remove_pending_stops(is_meant)
    }

    /// Whether the client has left no thread stopped.
    pub fn is_all_running(&self) -> bool {
        let processes = self.controller.processes();
        self.is_awaited()
            || (processes.threads().all(|(_, thread)| thread.is_resumed())
                && processes.gpus().all(|gpu| gpu.control.stopped_waves().next().is_none()))
    }

    /// Whether the client believes that any host thread or tracked wave runs.
    pub fn has_resumed_threads(&self) -> bool {
        let processes = self.controller.processes();
        processes.threads().any(|(_, thread)| thread.is_resumed())
            || processes.gpus().any(|gpu| gpu.control.has_resumed_waves())
    }

    /// All-stop: whether the client has resumed threads, and waits for their stop.
    pub fn is_awaited(&self) -> bool {
        self.exchange.is_awaiting()
    }

    /// What to sleep on before the next [`Debugger::advance`].
    pub fn wakeups(&self) -> Wakeups<'_> {
        self.controller.wakeups()
    }

    /// Takes in what threads and devices have done, and starts those that are to run.
    ///
    /// With `listening`, returns the next stop if one is due, and counts it as reported. In all-stop
    /// mode everything has then stopped. In non-stop mode no other stop follows until
    /// [`Debugger::report_arrived`]. Without `listening`, stops stay pending.
    pub fn advance(&mut self, listening: bool) -> Option<Report> {
        self.controller.handle_events();
        self.controller.poll_gpus();
        if !self.is_in_past() {
            if let Some(resumption) = self.exchange.postponed.take() {
                self.resume_all(&resumption, |gpu| !gpu.control.is_released());
            }
            compared_watches::advance(&mut self.controller, self.exchange.is_awaiting());
            transfer_hits::advance(&mut self.controller, self.exchange.is_awaiting());
        }
        let next = |this: &mut Self| if listening { this.next_stop() } else { None };
        let stop = next(self);
        if stop.is_none() || self.is_non_stop() {
            self.start_threads(listening);
        }
        stop.or_else(|| next(self))
    }

    /// Starts the ready host threads and the devices, unless an all-stop client is due a stop.
    fn start_threads(&mut self, listening: bool) {
        self.controller.step_over_breakpoints();
        if listening && self.is_awaited() && self.has_due_stop() {
            return;
        }
        self.controller.update_api_calls();
        self.controller.start_ready_threads();
        self.controller.processes_mut().gpus_mut().for_each(Gpu::start);
    }

    fn next_stop(&mut self) -> Option<Report> {
        if self.is_non_stop() {
            if self.exchange.in_flight().is_some() {
                return None;
            }
            let stop = self.choose_stop()?;
            self.exchange.set_in_flight(Some(stop.thread));
            return Some(self.commit_stop(stop));
        }
        if !self.is_awaited() || !self.has_due_stop() {
            return None;
        }
        self.controller.pause(Selector::All);
        self.controller.processes_mut().gpus_mut().for_each(Gpu::suspend);
        compared_watches::compare_before_stop(&mut self.controller);
        let stop = self.take_interrupt().or_else(|| self.choose_stop())?;
        self.stop_everything();

        Some(self.commit_stop(stop))
    }

    /// All-stop: whether it is worth stopping everything to choose a stop.
    fn has_due_stop(&mut self) -> bool {
        self.drop_late_interrupt();
        let withheld = self.withheld_exits();
        let (processes, host) = self.controller.processes_and_host();
        self.exchange.is_interrupted()
            || processes.gpus_mut().any(|gpu| gpu.has_report(host) || gpu.has_host_stop())
            || self.controller.has_due_stop(&withheld)
            || self.library_messenger().is_some()
            || self.nothing_runs()
    }

    /// Takes the stop to report next. A wave goes first if it is being stepped or its device has
    /// failed, and otherwise a host thread does. With neither come changes in the libraries, and
    /// last the news that nothing is left running.
    fn choose_stop(&mut self) -> Option<Report> {
        if self.controller.processes().gpus().any(Gpu::is_urgent)
            && let Some(stop) = self.take_wave_stop()
        {
            return Some(stop);
        }
        let withheld = self.withheld_exits();
        let stop = self
            .controller
            .take_due_stop(&withheld)
            .map(Report::from)
            .or_else(|| self.take_wave_stop());
        stop.or_else(|| self.announce_libraries().map(Report::from)).or_else(|| {
            let may_be_due = self.controller.take_thread_ended() || self.is_awaited();
            let thread = ThreadId::leader(Pid::from_raw(0));
            (may_be_due && self.nothing_runs())
                .then_some(StopEvent { thread, reason: StopReason::NothingRuns }.into())
        })
    }

    fn take_wave_stop(&mut self) -> Option<Report> {
        let (processes, host) = self.controller.processes_and_host();
        processes.gpus_mut().find_map(|gpu| {
            if let Some(reason) = gpu.take_host_stop() {
                return Some(
                    StopEvent { thread: ThreadId::leader(gpu.inspector.pid), reason }.into(),
                );
            }
            let (wave, reason) = gpu.take_report(host)?;
            Some(Report { thread: ThreadRef::Wave(gpu.inspector.pid, wave), reason })
        })
    }

    fn withheld_exits(&self) -> Vec<Pid> {
        self.exchange.withheld_exits(self.controller.processes())
    }

    /// Whether the client wants to hear that nothing runs, and that is so.
    fn nothing_runs(&self) -> bool {
        let runs = |process: &Process| {
            process.is_ending()
                || process.is_resumed()
                || process.gpu.as_ref().is_some_and(|Gpu { control, .. }| {
                    control.has_resumed_waves()
                        || (control.is_in_past() && control.untracked() != Untracked::Held)
                })
        };
        self.controller.settings().nothing_runs_events
            && !self.controller.processes().iter().any(runs)
            && self.unreported_exits().all(|pid| self.withheld_exits().contains(&pid))
    }

    /// Forgets a Ctrl-C if no program is left. It is not meant for the next program.
    pub(super) fn drop_late_interrupt(&mut self) {
        if self.controller.processes().is_empty() {
            self.exchange.set_interrupted(false);
        }
    }

    /// The stop for a pending Ctrl-C: in the thread being stepped, else in a kernel if one runs.
    fn take_interrupt(&mut self) -> Option<Report> {
        if !self.exchange.is_interrupted() {
            return None;
        }
        let processes = self.controller.processes_mut();
        let in_wave = |gpu: &mut Gpu| Some(ThreadRef::Wave(gpu.inspector.pid, gpu.interrupt()?));
        let thread = (processes.find_thread(|_, thread| thread.is_stepping()).map(ThreadRef::Host))
            .or_else(|| processes.gpus_mut().find_map(in_wave))
            .or_else(|| processes.find_thread(|_, thread| thread.is_resumed()).map(ThreadRef::Host))
            .or_else(|| processes.find_thread(|_, _| true).map(ThreadRef::Host))?;
        // The client would step the thread over its breakpoint, and never hear of the hit.
        let is_its_hit = |stop: &StopEvent| {
            ThreadRef::Host(stop.thread) == thread
                && matches!(stop.reason, StopReason::Breakpoint { .. })
        };
        let is_resumed =
            thread.host().and_then(|id| processes.thread(id)).is_some_and(Thread::is_resumed);
        if is_resumed && self.controller.pending_stops().events().any(is_its_hit) {
            return None;
        }
        self.exchange.set_interrupted(false);
        Some(Report { thread, reason: StopReason::Signal(Signal::INT) })
    }

    /// A host thread that can tell the client of a change in its GPU's code, if one is due.
    fn library_messenger(&self) -> Option<ThreadId> {
        let mut processes = self.controller.processes().iter();
        let process = processes.find(|it| it.gpu.as_ref().is_some_and(Gpu::has_new_code))?;
        if self.exchange.defers_library_stops() {
            return None;
        }
        let is_free = |(id, thread): &(ThreadId, &Thread)| {
            let may_stop = match thread.resume_kind() {
                Some(ResumeKind::Continue | ResumeKind::RangeStep(_)) => true,
                Some(ResumeKind::Step) => !self.is_non_stop(),
                Some(ResumeKind::Stop(_)) | None => false,
            };
            may_stop && !self.controller.pending_stops().has_stop_of(*id)
        };
        process.threads().find(is_free).map(|(id, _)| id)
    }

    /// The stop that makes the client read the list of libraries again, if that is due.
    fn announce_libraries(&mut self) -> Option<StopEvent> {
        let messenger = self.library_messenger()?;
        let made_up = self
            .settings()
            .library_thread
            .and_then(|name| name(self.controller.host_ref(), messenger.pid));
        if made_up.is_none() {
            self.controller.pause(Selector::Thread(messenger));
            self.controller.processes().thread(messenger)?;
            if self.controller.pending_stops().has_stop_of(messenger) {
                return None;
            }
        }
        let thread = made_up.unwrap_or(messenger);
        self.controller.processes_mut().gpu_mut(thread.pid)?.code_was_announced(thread);
        Some(StopEvent { thread, reason: StopReason::Libraries })
    }

    /// Records that the client is hearing of a stop, and returns that stop.
    pub(super) fn commit_stop(&mut self, stop: impl Into<Report>) -> Report {
        let stop = stop.into();
        log::debug!("reporting {stop:x?}");
        if let Some(thread) = stop.thread.host().filter(|_| !self.is_in_past()) {
            self.controller.mark_reported(&StopEvent { thread, reason: stop.reason.clone() });
        }
        self.exchange.set_last_stop(Some(stop.clone()));
        stop
    }

    /// Turns a host thread's stop at a trap instruction of the program's own into what it would be
    /// with no debugger: SIGTRAP, with the thread past the instruction.
    pub fn turn_trap_into_signal(&mut self, thread: ThreadId) {
        let host = self.host();
        let _ = host.pc(thread).and_then(|pc| host.set_pc(thread, pc + arch::TRAP.len() as u64));
        self.commit_stop(StopEvent { thread, reason: StopReason::Signal(Signal::TRAP) });
    }

    /// Stops all host threads and devices, and makes that the client's view too.
    fn stop_everything(&mut self) {
        self.controller.stop_all();
        self.controller.processes_mut().gpus_mut().for_each(Gpu::stop);
        self.exchange.set_awaiting(false);
        self.exchange.postponed = None;
    }

    /// All-stop: ends a resume with no stop reported. The next client finds all threads halted.
    pub fn cancel_resume(&mut self) {
        if self.is_awaited() {
            self.stop_everything();
            self.exchange.set_last_stop(None);
        }
    }

    /// Why things stand still, for a client that has just connected. In all-stop mode this stops
    /// everything and gives one stop. In non-stop mode it gives one for each stopped thread.
    pub fn current_stops(&mut self) -> Vec<Report> {
        // What happened to libraries and children was the last client's business.
        let stop = |thread, reason: Option<&StopReason>| {
            let reason = match reason {
                Some(StopReason::Signal(signal)) => StopReason::Signal(*signal),
                Some(StopReason::Halted) | None => StopReason::Halted,
                Some(_) => StopReason::Signal(Signal::TRAP),
            };
            Report { thread, reason }
        };
        let processes = self.controller.processes();
        if self.is_non_stop() {
            let stopped = processes.threads().filter(|(_, thread)| !thread.is_resumed());
            let threads =
                stopped.map(|(id, thread)| stop(ThreadRef::Host(id), thread.reported_stop()));
            let waves = processes.gpus().flat_map(|gpu| {
                gpu.control.stopped_waves().map(|wave| ThreadRef::Wave(gpu.inspector.pid, wave))
            });
            return threads.chain(waves.map(|wave| stop(wave, None))).collect();
        }
        let last = self.exchange.last_stop().cloned();
        let last_thread = last.as_ref().and_then(|last| processes.thread(last.thread.host()?));
        let was_running = self.is_awaited() || last_thread.is_some_and(Thread::is_resumed);
        self.stop_everything();
        let is_alive = |thread| match thread {
            ThreadRef::Host(id) => self.has_thread(id),
            ThreadRef::Wave(pid, wave) => {
                self.gpu(pid).is_some_and(|gpu| gpu.control.stopped_waves().any(|it| it == wave))
            }
        };
        let current = match last {
            Some(last) if !was_running && is_alive(last.thread) => {
                Some(stop(last.thread, Some(&last.reason)))
            }
            _ => self.find_thread(|_| true).map(|id| stop(ThreadRef::Host(id), None)),
        };
        Vec::from_iter(current)
    }
}
