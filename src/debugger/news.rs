//! The reports that the client has yet to hear, and which of them comes next.

use super::gpu::Gpu;
use super::{Action, Cause, Debugger, Goal, Report, Selector};
use crate::host::{Pid, Signal, ThreadId};

/// A report that waits its turn.
#[derive(Debug)]
pub(super) struct News {
    pub report: Report,
    /// For a breakpoint, its address: the hit goes stale if it is removed or the thread is moved.
    pub breakpoint: Option<u64>,
}

impl Debugger {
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
                (None, Cause::Exited(_)) if self.withholds_exit(news.report.thread.pid) => None,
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

    fn withholds_exit(&self, pid: Pid) -> bool {
        self.departed.get(&pid).is_some_and(|departed| departed.is_withheld)
    }

    /// gdb turns thread events on while it halts threads for itself, and not for the user.
    pub(super) fn note_what_is_set_aside(&mut self, actions: &[Action]) {
        for Action { threads, goal, .. } in actions {
            let is_meant = |pid: &Pid| {
                threads.covers_all_of(*pid)
                    || matches!(threads, Selector::Thread(id) if id.pid == *pid)
            };
            let halts = matches!(goal, Goal::Halt(_));
            for (_, process) in self.processes.iter_mut().filter(|(pid, _)| is_meant(pid)) {
                process.is_set_aside = halts && self.settings.thread_events;
            }
            for (_, departed) in self.departed.iter_mut().filter(|(pid, _)| is_meant(pid)) {
                departed.is_withheld &= halts;
            }
        }
    }

    pub(super) fn has_report(&mut self) -> bool {
        let host = self.host.as_ref();
        let mut gpus = self.processes.values_mut().filter_map(|process| process.gpu.as_mut());
        self.turn.interrupted
            || gpus.any(|gpu| gpu.has_report(host))
            || self.due_news().is_some()
            || self.library_messenger().is_some()
            || self.nothing_runs()
    }

    pub(super) fn choose_report(&mut self) -> Option<Report> {
        let waves_go_first = self.gpus().any(|gpu| gpu.is_stepping() || gpu.has_failed());
        let from_waves = |this: &mut Self| {
            let host = this.host.as_ref();
            let mut gpus = this.processes.values_mut().filter_map(|process| process.gpu.as_mut());
            gpus.find_map(|gpu| gpu.take_report(host))
        };
        let from_host = |this: &mut Self| {
            let index = this.due_news()?;
            Some(this.take_news(index)?.report)
        };
        let report = if waves_go_first { from_waves(self) } else { None };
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
        self.settings.nothing_runs_events
            && !self.processes.values().any(runs)
            && self.unreported_exits().all(|pid| self.withholds_exit(pid))
    }

    /// The stop for a pending Ctrl-C: in the thread being stepped, else in a kernel if one runs.
    pub(super) fn interruption(&mut self) -> Option<Report> {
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
}
