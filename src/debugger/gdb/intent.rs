//! Guesses at what gdb means by its requests to resume host threads.

use std::collections::BTreeSet;

use crate::debugger::events::{Action, ResumeKind, StopReason};
use crate::debugger::process_table::ProcessTable;
use crate::host::Pid;

/// gdb's last request to resume.
#[derive(Debug, Default)]
pub struct LastResume {
    actions: Vec<Action>,
    /// The last stop was about libraries, and the user has not seen it. After such a stop gdb
    /// forgets the steps of all threads but the one named.
    still_stands: bool,
}

impl LastResume {
    /// What gdb means by a new request: that request, or the last one again if it still stands.
    pub fn interpret(&mut self, actions: &[Action]) -> &[Action] {
        if std::mem::take(&mut self.still_stands) {
            log::debug!("guess: gdb means the resume from before its stop for libraries");
            self.actions.iter_mut().for_each(|action| action.signal = None);
        } else {
            self.actions = actions.to_vec();
        }
        &self.actions
    }

    /// Records the stop that answers the request, in all-stop mode.
    pub fn note_stop(&mut self, reason: &StopReason) {
        self.still_stands = *reason == StopReason::Libraries;
    }

    pub fn stop_was_shown(&mut self) {
        self.still_stands = false;
    }

    /// All-stop: whether gdb may have a breakpoint out to step over it. It then asks for nothing
    /// but single steps.
    pub fn may_be_step_over(&self) -> bool {
        self.actions.iter().all(|action| action.goal == ResumeKind::Step)
    }
}

/// Whether gdb stops threads for a purpose of its own. It turns thread events on for that, and not
/// for the user.
fn is_own_halt(kind: &ResumeKind, thread_events: bool) -> bool {
    matches!(kind, ResumeKind::Stop(_)) && thread_events
}

/// The processes that gdb has stopped for a purpose of its own, and has resumed none of since.
#[derive(Debug, Default)]
pub struct OwnHalts(BTreeSet<Pid>);

impl OwnHalts {
    pub fn note(&mut self, actions: &[Action], thread_events: bool, processes: &ProcessTable) {
        for Action { threads, goal, .. } in actions {
            // No second request to stop releases the exit of a process that has ended.
            let is_stop = matches!(goal, ResumeKind::Stop(_));
            self.0.retain(|pid| !threads.touches(*pid) || (is_stop && processes.has_exited(*pid)));
            if is_own_halt(goal, thread_events) {
                log::debug!("guess: gdb stops {threads:?} for a purpose of its own");
                self.0
                    .extend(processes.iter().map(|it| it.pid()).filter(|it| threads.touches(*it)));
            }
        }
    }

    /// The processes whose exits gdb hears of only when it resumes them, as in all-stop mode.
    /// gdb 13 loses count of its stops if a process that it has stopped for itself gives another.
    pub fn withheld_exits(&self, processes: &ProcessTable) -> Vec<Pid> {
        self.0.iter().copied().filter(|pid| processes.has_exited_while_stopped(*pid)).collect()
    }
}
