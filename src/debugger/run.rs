//! Run control as the client sees it: it gives threads their goals, and hears one report at a time.

use std::time::Duration;

use super::gpu::Gpu;
use super::{Action, Debugger, ResumeKind, Selector, StopEvent, StopReason};
use crate::gpu::{AttachKind, Wakeups};
use crate::host::{Signal, ThreadId};

/// How many host events are taken at once, so that a busy program cannot keep the client out.
const EVENTS_AT_ONCE: usize = 256;

/// Where the exchange with the client stands.
#[derive(Debug, Default)]
pub(super) struct ResumeState {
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
    pub last: Option<StopEvent>,
}

impl ResumeState {
    pub fn forget_client(&mut self) {
        *self = Self { awaited: self.awaited, last: self.last.take(), ..Self::default() };
    }
}

impl Debugger {
    pub fn resume(&mut self, actions: &[Action]) {
        if std::mem::take(&mut self.resume_state.repeat) {
            self.resume_state.actions.iter_mut().for_each(|action| action.signal = None);
        } else {
            self.resume_state.actions = actions.to_vec();
        }
        let actions = self.resume_state.actions.clone();
        self.note_stops_by_gdb(&actions);
        self.meet_inherited_drivers();
        let in_flight = self.resume_state.in_flight;
        // Nor can the client mean the child of a fork that it has yet to hear of.
        let unknown = match self.resume_state.last.as_ref().filter(|_| in_flight.is_some()) {
            Some(StopEvent { reason: StopReason::Forked { child, .. }, .. }) => Some(*child),
            _ => None,
        };
        let is_meant = |id: &ThreadId| Some(*id) != in_flight && Some(id.pid) != unknown;
        for id in self.host_threads_named(&actions).into_iter().filter(is_meant) {
            if let Some(action) = Action::for_thread(&actions, id) {
                self.set_goal(id, action.goal.clone(), action.signal);
            }
        }
        self.solib_thread.take_if(|solib_thread| Some(solib_thread.thread) != in_flight);
        let (non_stop, selected) =
            (self.settings.non_stop, self.selected.map(|id| self.viewer(id)));
        for gpu in self.gpus() {
            gpu.resume(&actions, non_stop, selected, in_flight);
        }
        self.resume_state.awaited = !non_stop;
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

    pub(super) fn set_goal(&mut self, id: ThreadId, goal: ResumeKind, signal: Option<Signal>) {
        let Some(thread) = self.thread_mut(id) else { return };
        // Only a stopped thread can be resumed, and only a running one halted.
        if matches!(goal, ResumeKind::Stop(_)) != thread.goal.is_some() {
            return;
        }
        if thread.goal.is_none() {
            self.update_recovery(id);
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
            self.resume_state.interrupted = !self.processes.is_empty();
            return;
        }
        let halt = ResumeKind::Stop(Some(Signal::INT));
        let running =
            self.host_threads().find(|(_, thread)| thread.goal.is_some()).map(|(id, _)| id);
        match running {
            Some(id) => self.set_goal(id, halt, None),
            None => drop(self.gpus().any(|gpu| gpu.halt_any(&halt))),
        }
    }

    /// The client has shown the last stop to the user, and has not just passed over it.
    pub fn stop_was_shown(&mut self) {
        self.resume_state.interrupted = false;
        self.resume_state.repeat = false;
        self.gpus().for_each(Gpu::stop_was_shown);
    }

    /// Non-stop: the client has received the last report, and is ready for another.
    pub fn report_arrived(&mut self) {
        self.resume_state.in_flight = None;
    }

    /// Whether anything has happened that the client has not heard of.
    pub fn has_pending_stop(&self) -> bool {
        !self.pending_stops.is_empty()
    }

    /// Whether the client has left no thread stopped.
    pub fn is_all_running(&self) -> bool {
        let has_stopped_waves = |process: &super::Process| {
            process.gpu.as_ref().is_some_and(|gpu| !gpu.stopped_waves().is_empty())
        };
        self.resume_state.awaited
            || self.host_threads().all(|(_, thread)| thread.goal.is_some())
                && !self.processes.values().any(has_stopped_waves)
    }

    pub fn is_awaited(&self) -> bool {
        self.resume_state.awaited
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
    pub fn advance(&mut self, listening: bool) -> Option<StopEvent> {
        self.backends.serve();
        self.report_violations();
        self.handle_host_events();
        self.poll_gpus();
        let mut report = self.next_report(listening);
        if report.is_none() || self.settings.non_stop {
            self.resume_ready_threads(listening);
            report = report.or_else(|| self.next_report(listening));
        }
        report
    }

    fn handle_host_events(&mut self) {
        self.host.allow_read_ahead(true);
        let mut hurried = None;
        for _ in 0..EVENTS_AT_ONCE {
            let event = hurried.and_then(|id| self.early_event(id));
            let Some((id, event)) = event.or_else(|| self.host.next_event(false)) else { break };
            self.handle_event(id, event);
            hurried = self.resume_eagerly(id).then_some(id);
        }
        self.host.allow_read_ahead(false);
    }

    /// Non-stop, with no client: lets the programs have their signals, and returns their exits.
    /// A thread that meets anything else waits for the next client.
    pub fn advance_unattended(&mut self) -> Vec<StopEvent> {
        let mut exits = Vec::new();
        for _ in 0..EVENTS_AT_ONCE {
            self.report_arrived();
            let Some(report) = self.advance(true) else { break };
            match report.reason {
                StopReason::Exited(_) => exits.push(report),
                StopReason::Signal(signal) => {
                    self.set_goal(report.thread, ResumeKind::Continue, Some(signal))
                }
                StopReason::Halted
                | StopReason::Stepped
                | StopReason::Breakpoint { .. }
                | StopReason::Watch { .. } => {}
                _ => {
                    if let StopReason::Forked { child, .. } = report.reason {
                        let _ = self.detach(child);
                    }
                    self.set_goal(report.thread, ResumeKind::Continue, None);
                }
            }
        }
        self.report_arrived();
        exits
    }

    fn next_report(&mut self, listening: bool) -> Option<StopEvent> {
        if !listening {
            return None;
        }
        let report = if self.settings.non_stop {
            if self.resume_state.in_flight.is_some() {
                return None;
            }
            let report = self.choose_report()?;
            self.resume_state.in_flight = Some(report.thread);
            report
        } else {
            if !self.resume_state.awaited || !self.has_report() {
                return None;
            }
            self.pause(Selector::All);
            self.gpus().for_each(Gpu::hold);
            let report = self.interruption().or_else(|| self.choose_report())?;
            self.stop_everything();
            self.resume_state.repeat = report.reason == StopReason::Libraries;
            report
        };
        Some(self.commit_stop(report))
    }

    /// Records that the client is hearing of a stop.
    pub(super) fn commit_stop(&mut self, report: StopEvent) -> StopEvent {
        if let Some(thread) = self.thread_mut(report.thread) {
            thread.goal = None;
            thread.stopped_by = Some(report.reason.clone());
            self.idle.remove(&report.thread);
        }
        if let StopReason::Forked { child, vfork } = report.reason
            && let Ok(process) = self.process_mut(child)
        {
            process.hidden = false;
            // After `vfork` the child only borrows its parent's memory, until its `exec`.
            if !vfork {
                self.open_gpu(child, AttachKind::Inherited);
            }
        }
        // In all-stop mode gdb takes it that a stop selects its thread.
        if !self.settings.non_stop && self.is_alive(report.thread) {
            self.selected = Some(report.thread);
        }
        self.resume_state.last = Some(report.clone());
        report
    }

    /// Stops all that runs, and makes that the client's view too.
    pub fn stop_everything(&mut self) {
        self.pause(Selector::All);
        for pid in Vec::from_iter(self.processes.keys().copied()) {
            self.unprotect_pages(pid);
        }
        for process in self.processes.values_mut() {
            process.threads.values_mut().for_each(|thread| thread.goal = None);
            process.gpu.iter_mut().for_each(Gpu::stop);
        }
        self.idle.clear();
        self.resume_state.awaited = false;
        // gdb sees for itself that a thread whose step it did not hear of has moved.
        self.drop_pending_stops(|report| report.reason == StopReason::Stepped);
    }

    /// Why things stand still, for a client that has just connected: one report in all-stop mode,
    /// and one for each stopped thread in non-stop mode.
    pub fn current_stops(&mut self) -> Vec<StopEvent> {
        // What happened to libraries and children was the last client's business.
        let lasting = |reason: Option<&StopReason>| match reason {
            Some(StopReason::Signal(signal)) => StopReason::Signal(*signal),
            Some(StopReason::Halted) | None => StopReason::Halted,
            Some(_) => StopReason::Signal(Signal::TRAP),
        };
        if self.settings.non_stop {
            let stopped = self.host_threads().filter(|(_, thread)| thread.goal.is_none());
            let mut reports: Vec<_> = stopped
                .map(|(thread, state)| StopEvent {
                    thread,
                    reason: lasting(state.stopped_by.as_ref()),
                })
                .collect();
            let waves = self.gpus().flat_map(|gpu| gpu.stopped_waves());
            reports.extend(waves.map(|thread| StopEvent { thread, reason: StopReason::Halted }));
            return reports;
        }
        let is_resumed =
            |last: &StopEvent| self.thread(last.thread).is_some_and(|t| t.goal.is_some());
        let was_running =
            self.resume_state.awaited || self.resume_state.last.as_ref().is_some_and(is_resumed);
        self.stop_everything();
        let last = self
            .resume_state
            .last
            .clone()
            .filter(|last| !was_running && self.is_alive(last.thread));
        let report = match last {
            Some(last) => Some(StopEvent { reason: lasting(Some(&last.reason)), ..last }),
            None => self
                .host_threads()
                .next()
                .map(|(thread, _)| StopEvent { thread, reason: StopReason::Halted }),
        };
        self.selected = report.as_ref().map(|report| report.thread);
        report.into_iter().collect()
    }
}
