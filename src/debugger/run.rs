//! Run control as the client sees it: it gives threads their goals, and hears one report at a time.

use std::time::Duration;

use super::gpu::Gpu;
use super::{Action, Cause, Debugger, Goal, Report, Selector};
use crate::gpu::{Arrival, Wakeups};
use crate::host::{Signal, ThreadId};

/// How many host events are taken at once, so that a busy program cannot keep the client out.
const EVENTS_AT_ONCE: usize = 256;

/// Where the exchange with the client stands.
#[derive(Debug, Default)]
pub(super) struct Turn {
    /// All-stop: the client has resumed threads, and waits for one report.
    pub awaited: bool,
    pub interrupted: bool,
    /// The client's last request.
    pub actions: Vec<Action>,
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
        self.note_what_is_set_aside(&actions);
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
        let (non_stop, selected) =
            (self.settings.non_stop, self.selected.map(|id| self.viewer(id)));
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
        if thread.goal.is_none() {
            self.review_errands(id);
        }
        let Some(thread) = self.thread_mut(id) else { return };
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
        self.absorb_host_events();
        self.poll_gpus();
        let mut report = self.next_report(listening);
        if report.is_none() || self.settings.non_stop {
            self.set_going(listening);
            report = report.or_else(|| self.next_report(listening));
        }
        report
    }

    fn absorb_host_events(&mut self) {
        self.host.allow_read_ahead(true);
        let mut hurried = None;
        for _ in 0..EVENTS_AT_ONCE {
            let event = hurried.and_then(|id| self.early_event(id));
            let Some((id, event)) = event.or_else(|| self.host.next_event(false)) else { break };
            self.absorb(id, event);
            hurried = self.hurry(id).then_some(id);
        }
        self.host.allow_read_ahead(false);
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
            self.gpus().for_each(Gpu::hold);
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
}
