//! Tells whether the user has seen a stop, which gdb does not say.
//!
//! gdb reads the thread list when it shows a stop, and not when it passes over one. The exception
//! is non-stop mode without displaced stepping: there it also reads the list while it halts the
//! other threads for a step past a breakpoint, and once more to restart them.

use crate::debugger::{Action, ResumeKind};

#[derive(Debug, Default)]
pub struct Attention {
    /// gdb has turned thread events on, and resumed nothing since.
    is_halting: bool,
    /// It has taken a breakpoint out, and resumed nothing since.
    has_lifted: bool,
    will_restart: bool,
}

impl Attention {
    pub fn thread_events_set(&mut self, enabled: bool) {
        self.is_halting = enabled;
    }

    pub fn breakpoint_removed(&mut self) {
        self.has_lifted = true;
    }

    pub fn resumed(&mut self, actions: &[Action]) {
        if actions.iter().any(|action| !matches!(action.goal, ResumeKind::Stop(_))) {
            let steps_alone = actions.iter().all(|action| action.goal == ResumeKind::Step);
            *self = Self { will_restart: self.has_lifted && steps_alone, ..Self::default() };
        }
    }

    /// Whether this reading of the list means that the last stop was shown.
    pub fn list_read(&mut self, non_stop: bool) -> bool {
        self.has_lifted = false;
        !non_stop || !self.is_halting && !std::mem::take(&mut self.will_restart)
    }
}
