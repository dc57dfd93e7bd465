//! Run control: gives threads their goals, keeps them going, and picks what to report.

use std::time::Duration;

use super::gpu::{Gpu, is_wave};
use super::{Action, Cause, Debugger, Goal, Report, Selector, Syscalls};
use crate::gpu::{Arrival, Wakeups};
use crate::host::{Motion, Pid, Signal, ThreadId};

/// How many host events are taken at once, so that a busy program cannot keep the client out.
const EVENTS_AT_ONCE: usize = 256;

/// A report that waits its turn.
#[derive(Debug)]
pub(super) struct News {
    pub report: Report,
    /// For a breakpoint, its address: the hit goes stale if it is removed or the thread is moved.
    pub breakpoint: Option<u64>,
}

/// Where the exchange with the client stands.
#[derive(Debug, Default)]
pub(super) struct Turn {
    /// All-stop: the client has resumed threads, and waits for one report.
    awaited: bool,
    pub interrupted: bool,
    /// The client's last request.
    actions: Vec<Action>,
    /// The last report was about libraries, after which gdb forgets the steps of all threads
    /// but the one named. Unless the user has seen that stop, the last request still stands.
    repeat: bool,
    /// Non-stop: the report on its way to the client, which cannot mean to resume that thread.
    in_flight: Option<ThreadId>,
    /// Non-stop: a thread has ended, and it may have been the last that ran.
    pub thread_ended: bool,
    pub last: Option<Report>,
}

impl Turn {
    pub fn forget_client(&mut self) {
        *self = Self { awaited: self.awaited, last: self.last.take(), ..Self::default() };
    }
}

impl Debugger {
    pub fn resume(&mut self, actions: &[Action]) {
        if std::mem::take(&mut self.turn.repeat) {
            self.turn.actions.iter_mut().for_each(|action| action.signal = None);
        } else {
            self.turn.actions = actions.to_vec();
        }
        let actions = self.turn.actions.clone();
        self.meet_inherited_drivers();
        let in_flight = self.turn.in_flight;
        // Nor can the client mean the child of a fork that it has yet to hear of.
        let unknown = match self.turn.last.as_ref().filter(|_| in_flight.is_some()) {
            Some(Report { cause: Cause::Forked { child, .. }, .. }) => Some(*child),
            _ => None,
        };
        let is_meant = |id: &ThreadId| Some(*id) != in_flight && Some(id.pid) != unknown;
        for id in self.host_threads_named(&actions).into_iter().filter(is_meant) {
            if let Some(action) = Action::for_thread(&actions, id) {
                self.set_goal(id, action.goal.clone(), action.signal);
            }
        }
        self.decoy.take_if(|decoy| Some(decoy.thread) != in_flight);
        let (non_stop, selected) = (self.settings.non_stop, self.selected);
        for gpu in self.gpus() {
            gpu.resume(&actions, non_stop, selected, in_flight);
        }
        self.turn.awaited = !non_stop;
    }

    /// Spares a step of one thread among thousands from looking at them all.
    fn host_threads_named(&self, actions: &[Action]) -> Vec<ThreadId> {
        let one = |action: &Action| match action.threads {
            Selector::Thread(id) => Some(id),
            _ => None,
        };
        let named: Option<Vec<_>> = actions.iter().map(one).collect();
        named.unwrap_or_else(|| self.host_threads().map(|(id, _)| id).collect())
    }

    pub(super) fn set_goal(&mut self, id: ThreadId, goal: Goal, signal: Option<Signal>) {
        let Some(thread) = self.thread_mut(id) else { return };
        // Only a stopped thread can be resumed, and only a running one halted.
        if matches!(goal, Goal::Halt(_)) != thread.goal.is_some() {
            return;
        }
        thread.goal = Some(goal);
        thread.stopped_by = None;
        thread.steps = 0;
        thread.signals.extend(signal);
        if thread.running {
            self.host.pause(id);
        } else {
            self.idle.insert(id);
        }
    }

    /// Ctrl-C. In all-stop mode it stays pending until the user has seen a stop.
    pub fn interrupt(&mut self) {
        if !self.settings.non_stop {
            self.turn.interrupted = !self.processes.is_empty();
            return;
        }
        let halt = Goal::Halt(Some(Signal::INT));
        let running =
            self.host_threads().find(|(_, thread)| thread.goal.is_some()).map(|(id, _)| id);
        match running {
            Some(id) => self.set_goal(id, halt, None),
            None => drop(self.gpus().any(|gpu| gpu.halt_any(&halt))),
        }
    }

    /// The client has shown the last stop to the user, and has not just passed over it.
    pub fn stop_was_shown(&mut self) {
        self.turn.interrupted = false;
        self.turn.repeat = false;
        self.gpus().for_each(Gpu::stop_was_shown);
    }

    /// Non-stop: the client has received the last report, and is ready for another.
    pub fn report_arrived(&mut self) {
        self.turn.in_flight = None;
    }

    /// Whether anything has happened that the client has not heard of.
    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    /// Whether the client has left no thread stopped.
    pub fn is_all_running(&self) -> bool {
        let has_stopped_waves = |process: &super::Process| {
            process.gpu.as_ref().is_some_and(|gpu| !gpu.stopped_waves().is_empty())
        };
        self.turn.awaited
            || self.host_threads().all(|(_, thread)| thread.goal.is_some())
                && !self.processes.values().any(has_stopped_waves)
    }

    pub fn is_awaited(&self) -> bool {
        self.turn.awaited
    }

    pub fn wakeups(&self) -> Wakeups<'_> {
        let mut wakeups = Wakeups { readable: vec![self.host.notifier()], within: None };
        self.backends.wakeups(&mut wakeups);
        for gpu in self.processes.values().filter_map(|process| process.gpu.as_ref()) {
            gpu.wakeups(&mut wakeups);
        }
        if !self.idle.is_empty() {
            wakeups.no_later_than(Duration::ZERO);
        }
        wakeups
    }

    /// Does the work that is due. With `listening`, returns the next report if there is one.
    pub fn advance(&mut self, listening: bool) -> Option<Report> {
        self.backends.serve();
        self.report_violations();
        let mut hurried = None;
        for _ in 0..EVENTS_AT_ONCE {
            let event = hurried.and_then(|id| self.early_event(id));
            let Some((id, event)) = event.or_else(|| self.host.next_event(false)) else { break };
            self.absorb(id, event);
            hurried = self.hurry(id).then_some(id);
        }
        self.poll_gpus();
        let mut report = self.next_report(listening);
        if report.is_none() || self.settings.non_stop {
            self.set_going(listening);
            report = report.or_else(|| self.next_report(listening));
        }
        report
    }

    /// Non-stop, with no client: lets the programs have their signals, and returns their exits.
    /// A thread that meets anything else waits for the next client.
    pub fn advance_unattended(&mut self) -> Vec<Report> {
        let mut exits = Vec::new();
        for _ in 0..EVENTS_AT_ONCE {
            self.report_arrived();
            let Some(report) = self.advance(true) else { break };
            match report.cause {
                Cause::Exited(_) => exits.push(report),
                Cause::Signal(signal) => self.set_goal(report.thread, Goal::Continue, Some(signal)),
                Cause::Halted | Cause::Stepped | Cause::Breakpoint { .. } | Cause::Watch { .. } => {
                }
                _ => {
                    if let Cause::Forked { child, .. } = report.cause {
                        let _ = self.detach(child);
                    }
                    self.set_goal(report.thread, Goal::Continue, None);
                }
            }
        }
        self.report_arrived();
        exits
    }

    fn next_report(&mut self, listening: bool) -> Option<Report> {
        if !listening {
            return None;
        }
        let report = if self.settings.non_stop {
            if self.turn.in_flight.is_some() {
                return None;
            }
            let report = self.choose_report()?;
            self.turn.in_flight = Some(report.thread);
            report
        } else {
            if !self.turn.awaited || !self.has_report() {
                return None;
            }
            self.pause(Selector::All);
            let report = self.interruption().or_else(|| self.choose_report())?;
            self.stop_everything();
            self.turn.repeat = report.cause == Cause::Libraries;
            report
        };
        Some(self.tell(report))
    }

    /// Records that the client is hearing of a stop.
    pub(super) fn tell(&mut self, report: Report) -> Report {
        if let Some(thread) = self.thread_mut(report.thread) {
            thread.goal = None;
            thread.stopped_by = Some(report.cause.clone());
            self.idle.remove(&report.thread);
        }
        if let Cause::Forked { child, vfork } = report.cause
            && let Ok(process) = self.process_mut(child)
        {
            process.hidden = false;
            // After `vfork` the child only borrows its parent's memory, until its `exec`.
            if !vfork {
                self.open_gpu(child, Arrival::Inherited);
            }
        }
        // In all-stop mode gdb takes it that a stop selects its thread.
        if !self.settings.non_stop && self.is_alive(report.thread) {
            self.selected = Some(report.thread);
        }
        self.turn.last = Some(report.clone());
        report
    }

    /// Stops all that runs, and makes that the client's view too.
    pub fn stop_everything(&mut self) {
        self.pause(Selector::All);
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.lower_fence(pid);
        }
        for process in self.processes.values_mut() {
            process.threads.values_mut().for_each(|thread| thread.goal = None);
            process.gpu.iter_mut().for_each(Gpu::stop);
        }
        self.idle.clear();
        self.turn.awaited = false;
        // gdb sees for itself that a thread whose step it did not hear of has moved.
        self.drop_news(|report| report.cause == Cause::Stepped);
    }

    /// Returns once these host threads have really stopped. Their goals stay.
    pub(super) fn pause(&mut self, threads: Selector) {
        self.pause_where(|id, _| threads.covers(id));
        self.leave_entries(threads);
        // A process that is half way through its exit or exec is no state to show to anyone.
        let is_ending =
            |(pid, process): (&Pid, &super::Process)| process.ending && threads.covers_all_of(*pid);
        while self.processes.iter().any(is_ending) {
            let Some((id, event)) = self.host.next_event(true) else { break };
            self.absorb(id, event);
        }
    }

    pub(super) fn pause_where(&mut self, is_meant: impl Fn(ThreadId, &super::Thread) -> bool) {
        let running = self.host_threads().filter(|(id, it)| it.running && is_meant(*id, it));
        let running: Vec<_> = running.map(|(id, _)| id).collect();
        running.iter().for_each(|id| self.host.pause(*id));
        running.into_iter().for_each(|id| self.wait_for(id));
    }

    pub(super) fn wait_for(&mut self, id: ThreadId) {
        while self.thread(id).is_some_and(|thread| thread.running) {
            let event = self.host.event_of(id).or_else(|| self.host.next_event(true));
            let Some((id, event)) = event else { break };
            self.absorb(id, event);
        }
    }

    /// Makes a process's running threads pick up settings that apply when a thread is resumed.
    pub(super) fn refresh_threads(&mut self, pid: Pid) {
        self.pause(Selector::Process(pid));
    }

    fn set_going(&mut self, listening: bool) {
        // Passing a breakpoint and moving a fence need other threads stopped, so they go first.
        loop {
            while let Some(id) = self.idle.iter().copied().find(|id| self.must_pass_breakpoint(*id))
            {
                self.pass_breakpoint(id);
            }
            if listening && self.turn.awaited && self.has_report() {
                return;
            }
            if !self.adjust_a_fence() {
                break;
            }
        }
        for id in std::mem::take(&mut self.idle) {
            self.start_thread(id);
        }
        self.gpus().for_each(Gpu::set_going);
    }

    pub(super) fn start_thread(&mut self, id: ThreadId) {
        let Some(process) = self.processes.get_mut(&id.pid) else { return };
        let Some(thread) = process.threads.get_mut(&id.tid) else { return };
        let motion = match &thread.goal {
            _ if thread.running || thread.has_news => return,
            None => return,
            Some(Goal::Halt(signal)) => {
                let cause = signal.map_or(Cause::Halted, Cause::Signal);
                self.leave_entries(Selector::Thread(id));
                return self.add_news(id, cause, None);
            }
            // It could not be stopped again while it waits in the kernel for its child.
            Some(_) if thread.lent_to.is_some() => return,
            Some(Goal::Continue | Goal::Leave(_)) if self.held.contains(&id) => return,
            Some(Goal::Continue) if process.syscalls == Syscalls::None => Motion::Run,
            Some(Goal::Continue) => Motion::RunToSyscall,
            Some(Goal::Step | Goal::Leave(_)) => Motion::Step,
        };
        let signal = thread.signals.pop_front();
        // With no client to decide, a job that has been stopped stays so.
        if self.vigil.is_kept && signal.is_none() && self.host.park(id) {
            thread.running = true;
            return;
        }
        if signal.is_some() || !self.stride(id) {
            self.move_thread(id, motion, signal);
        }
    }

    pub(super) fn move_thread(&mut self, id: ThreadId, motion: Motion, signal: Option<Signal>) {
        let motion = self.watchful(id, motion, signal.is_some());
        match self.host.resume(id, motion, signal) {
            Ok(()) => self.thread_mut(id).into_iter().for_each(|thread| thread.running = true),
            Err(error) => {
                self.messages.push(error.to_string());
                self.add_news(id, Cause::Halted, None);
            }
        }
    }

    pub(super) fn add_news(&mut self, id: ThreadId, cause: Cause, breakpoint: Option<u64>) {
        if let Some(thread) = self.thread_mut(id) {
            thread.has_news = true;
        }
        self.news.push_back(News { report: Report { thread: id, cause }, breakpoint });
    }

    fn take_news(&mut self, index: usize) -> Option<News> {
        let news = self.news.remove(index)?;
        let has_more = self.news.iter().any(|other| other.report.thread == news.report.thread);
        if let Some(thread) = self.thread_mut(news.report.thread) {
            thread.has_news = has_more;
            if thread.goal.is_some() {
                self.idle.insert(news.report.thread);
            }
        }
        Some(news)
    }

    pub(super) fn drop_news(&mut self, unwanted: impl Fn(&Report) -> bool) {
        while let Some(index) = self.news.iter().position(|news| unwanted(&news.report)) {
            self.take_news(index);
        }
    }

    /// The place in the queue of the news to report next. Stale news is dropped on the way.
    fn due_news(&mut self) -> Option<usize> {
        loop {
            let goal = |news: &News| match (self.thread(news.report.thread), &news.report.cause) {
                (None, _) | (_, Cause::Exec(_)) => Some(&Goal::Continue),
                (Some(thread), _) => thread.goal.as_ref(),
            };
            // A thread that was stepped goes first: gdb is waiting for just that.
            let stepped = self.news.iter().position(|news| goal(news).is_some_and(Goal::is_step));
            let index =
                stepped.or_else(|| self.news.iter().position(|news| goal(news).is_some()))?;
            let News { report, breakpoint } = &self.news[index];
            let (id, cause) = (report.thread, report.cause.clone());
            if breakpoint.is_none_or(|address| self.still_at_breakpoint(id, address, &cause)) {
                return Some(index);
            }
            self.take_news(index);
        }
    }

    fn has_report(&mut self) -> bool {
        let host = self.host.as_ref();
        let mut gpus = self.processes.values_mut().filter_map(|process| process.gpu.as_mut());
        self.turn.interrupted
            || gpus.any(|gpu| gpu.has_report(host))
            || self.due_news().is_some()
            || self.library_messenger().is_some()
            || self.nothing_runs()
    }

    fn choose_report(&mut self) -> Option<Report> {
        let wave_steps = self.gpus().any(|gpu| gpu.is_stepping());
        let from_waves = |this: &mut Self| {
            let host = this.host.as_ref();
            let mut gpus = this.processes.values_mut().filter_map(|process| process.gpu.as_mut());
            gpus.find_map(|gpu| gpu.take_report(host))
        };
        let from_host = |this: &mut Self| {
            let index = this.due_news()?;
            Some(this.take_news(index)?.report)
        };
        let report = if wave_steps { from_waves(self) } else { None };
        let report = report.or_else(|| from_host(self)).or_else(|| from_waves(self));
        report.or_else(|| self.announce_libraries()).or_else(|| {
            let may_be_due = std::mem::take(&mut self.turn.thread_ended) || self.turn.awaited;
            let thread = ThreadId::leader(Pid::from_raw(0));
            (may_be_due && self.nothing_runs())
                .then_some(Report { thread, cause: Cause::NothingRuns })
        })
    }

    fn nothing_runs(&self) -> bool {
        let runs = |process: &super::Process| {
            process.ending
                || process.threads.values().any(|thread| thread.goal.is_some())
                || process.gpu.as_ref().is_some_and(Gpu::has_goals)
        };
        self.settings.nothing_runs_events && !self.processes.values().any(runs)
    }

    /// The stop for a pending Ctrl-C: in the thread being stepped, else in a kernel if one runs.
    fn interruption(&mut self) -> Option<Report> {
        if !self.turn.interrupted {
            return None;
        }
        let with_goal = |this: &Self, wanted: fn(&Option<Goal>) -> bool| {
            let mut threads = this.host_threads().filter(|(_, thread)| wanted(&thread.goal));
            threads.next().map(|(id, _)| id)
        };
        let thread = with_goal(self, |goal| goal.as_ref().is_some_and(Goal::is_step))
            .or_else(|| self.gpus().find_map(Gpu::interrupt))
            .or_else(|| with_goal(self, Option::is_some))
            .or_else(|| with_goal(self, |_| true))?;
        self.turn.interrupted = false;
        Some(Report { thread, cause: Cause::Signal(Signal::INT) })
    }

    /// Why things stand still, for a client that has just connected: one report in all-stop mode,
    /// and one for each stopped thread in non-stop mode.
    pub fn current_stops(&mut self) -> Vec<Report> {
        // What happened to libraries and children was the last client's business.
        let lasting = |cause: Option<&Cause>| match cause {
            Some(Cause::Signal(signal)) => Cause::Signal(*signal),
            Some(Cause::Halted) | None => Cause::Halted,
            Some(_) => Cause::Signal(Signal::TRAP),
        };
        if self.settings.non_stop {
            let stopped = self.host_threads().filter(|(_, thread)| thread.goal.is_none());
            let mut reports: Vec<_> = stopped
                .map(|(thread, state)| Report { thread, cause: lasting(state.stopped_by.as_ref()) })
                .collect();
            let waves = self.gpus().flat_map(|gpu| gpu.stopped_waves());
            reports.extend(waves.map(|thread| Report { thread, cause: Cause::Halted }));
            return reports;
        }
        let is_resumed = |last: &Report| self.thread(last.thread).is_some_and(|t| t.goal.is_some());
        let was_running = self.turn.awaited || self.turn.last.as_ref().is_some_and(is_resumed);
        self.stop_everything();
        let last = self.turn.last.clone().filter(|last| !was_running && self.is_alive(last.thread));
        let report = match last {
            Some(last) => Some(Report { cause: lasting(Some(&last.cause)), ..last }),
            None => self
                .host_threads()
                .next()
                .map(|(thread, _)| Report { thread, cause: Cause::Halted }),
        };
        self.selected = report.as_ref().map(|report| report.thread);
        report.into_iter().collect()
    }

    /// A host thread that can tell the client of a change in the GPU's code, if one is due.
    pub(super) fn library_messenger(&self) -> Option<ThreadId> {
        let changed =
            |process: &super::Process| process.gpu.as_ref().is_some_and(Gpu::has_new_code);
        let pid = *self.processes.iter().find(|(_, process)| changed(process))?.0;
        // gdb must not be disturbed while it has a breakpoint out to step over it.
        let single_step = |action: &Action| action.goal == Goal::Step;
        if !self.settings.non_stop && self.turn.actions.iter().all(single_step) {
            return None;
        }
        let is_free = |thread: &super::Thread| {
            !thread.has_news
                && match thread.goal {
                    Some(Goal::Continue | Goal::Leave(_)) => true,
                    Some(Goal::Step) => !self.settings.non_stop,
                    Some(Goal::Halt(_)) | None => false,
                }
        };
        let mut threads = self.host_threads().filter(|(id, _)| id.pid == pid && !is_wave(*id));
        threads.find(|(_, thread)| is_free(thread)).map(|(id, _)| id)
    }
}
