//! The reports that the client has yet to hear, and which of them comes next.

use super::gpu::Gpu;
use super::{Action, Debugger, ResumeKind, Selector, StopEvent, StopReason};
use crate::host::{Pid, Signal, ThreadId};

/// A report that waits its turn.
#[derive(Debug)]
pub(super) struct PendingStop {
    pub report: StopEvent,
    /// For a breakpoint, its address: the hit goes stale if it is removed or the thread is moved.
    pub breakpoint: Option<u64>,
}

impl Debugger {
    pub(super) fn add_pending_stop(
        &mut self,
        id: ThreadId,
        reason: StopReason,
        breakpoint: Option<u64>,
    ) {
        if let Some(thread) = self.thread_mut(id) {
            thread.has_pending_stop = true;
        }
        self.pending_stops
            .push_back(PendingStop { report: StopEvent { thread: id, reason }, breakpoint });
    }

    fn take_pending_stop(&mut self, index: usize) -> Option<PendingStop> {
        let pending = self.pending_stops.remove(index)?;
        let has_more =
            self.pending_stops.iter().any(|other| other.report.thread == pending.report.thread);
        if let Some(thread) = self.thread_mut(pending.report.thread) {
            thread.has_pending_stop = has_more;
            if thread.goal.is_some() {
                self.idle.insert(pending.report.thread);
            }
        }
        Some(pending)
    }

    pub(super) fn drop_pending_stops(&mut self, unwanted: impl Fn(&StopEvent) -> bool) {
        while let Some(index) =
            self.pending_stops.iter().position(|pending| unwanted(&pending.report))
        {
            self.take_pending_stop(index);
        }
    }

    /// The place in the queue of the news to report next. Stale news is dropped on the way.
    fn next_due_stop(&mut self) -> Option<usize> {
        loop {
            let goal = |pending: &PendingStop| match (
                self.thread(pending.report.thread),
                &pending.report.reason,
            ) {
                (None, StopReason::Exited(_)) if self.withholds_exit(pending.report.thread.pid) => {
                    None
                }
                (None, _) | (_, StopReason::Exec(_)) => Some(&ResumeKind::Continue),
                (Some(thread), _) => thread.goal.as_ref(),
            };
            // A thread that was stepped goes first: gdb is waiting for just that.
            let stepped = self
                .pending_stops
                .iter()
                .position(|pending| goal(pending).is_some_and(ResumeKind::is_step));
            let index = stepped.or_else(|| {
                self.pending_stops.iter().position(|pending| goal(pending).is_some())
            })?;
            let PendingStop { report, breakpoint } = &self.pending_stops[index];
            let (id, reason) = (report.thread, report.reason.clone());
            if breakpoint.is_none_or(|address| self.still_at_breakpoint(id, address, &reason)) {
                return Some(index);
            }
            self.take_pending_stop(index);
        }
    }

    fn withholds_exit(&self, pid: Pid) -> bool {
        self.exited.get(&pid).is_some_and(|exited| exited.is_withheld)
    }

    /// gdb turns thread events on while it halts threads for itself, and not for the user.
    pub(super) fn note_stops_by_gdb(&mut self, actions: &[Action]) {
        for Action { threads, goal, .. } in actions {
            let is_meant = |pid: &Pid| {
                threads.covers_all_of(*pid)
                    || matches!(threads, Selector::Thread(id) if id.pid == *pid)
            };
            let halts = matches!(goal, ResumeKind::Stop(_));
            for (_, process) in self.processes.iter_mut().filter(|(pid, _)| is_meant(pid)) {
                process.stopped_by_gdb = halts && self.settings.thread_events;
            }
            for (_, exited) in self.exited.iter_mut().filter(|(pid, _)| is_meant(pid)) {
                exited.is_withheld &= halts;
            }
        }
    }

    pub(super) fn has_report(&mut self) -> bool {
        let host = self.host.as_ref();
        let mut gpus = self.processes.values_mut().filter_map(|process| process.gpu.as_mut());
        self.resume_state.interrupted
            || gpus.any(|gpu| gpu.has_report(host))
            || self.next_due_stop().is_some()
            || self.library_messenger().is_some()
            || self.nothing_runs()
    }

    pub(super) fn choose_report(&mut self) -> Option<StopEvent> {
        let waves_go_first = self.gpus().any(|gpu| gpu.is_stepping() || gpu.has_failed());
        let from_waves = |this: &mut Self| {
            let host = this.host.as_ref();
            let mut gpus = this.processes.values_mut().filter_map(|process| process.gpu.as_mut());
            gpus.find_map(|gpu| gpu.take_report(host))
        };
        let from_host = |this: &mut Self| {
            let index = this.next_due_stop()?;
            Some(this.take_pending_stop(index)?.report)
        };
        let report = if waves_go_first { from_waves(self) } else { None };
        let report = report.or_else(|| from_host(self)).or_else(|| from_waves(self));
        report.or_else(|| self.announce_libraries()).or_else(|| {
            let may_be_due =
                std::mem::take(&mut self.resume_state.thread_ended) || self.resume_state.awaited;
            let thread = ThreadId::leader(Pid::from_raw(0));
            (may_be_due && self.nothing_runs())
                .then_some(StopEvent { thread, reason: StopReason::NothingRuns })
        })
    }

    fn nothing_runs(&self) -> bool {
        let runs = |process: &super::Process| {
            process.ending
                || process.threads.values().any(|thread| thread.goal.is_some())
                || process.gpu.as_ref().is_some_and(Gpu::has_goals)
        };
        self.settings.nothing_runs_events
            && !self.processes.values().any(runs)
            && self.unreported_exits().all(|pid| self.withholds_exit(pid))
    }

    /// The stop for a pending Ctrl-C: in the thread being stepped, else in a kernel if one runs.
    pub(super) fn interruption(&mut self) -> Option<StopEvent> {
        if !self.resume_state.interrupted {
            return None;
        }
        let with_goal = |this: &Self, wanted: fn(&Option<ResumeKind>) -> bool| {
            let mut threads = this.host_threads().filter(|(_, thread)| wanted(&thread.goal));
            threads.next().map(|(id, _)| id)
        };
        let thread = with_goal(self, |goal| goal.as_ref().is_some_and(ResumeKind::is_step))
            .or_else(|| self.gpus().find_map(Gpu::interrupt))
            .or_else(|| with_goal(self, Option::is_some))
            .or_else(|| with_goal(self, |_| true))?;
        self.resume_state.interrupted = false;
        Some(StopEvent { thread, reason: StopReason::Signal(Signal::INT) })
    }
}
