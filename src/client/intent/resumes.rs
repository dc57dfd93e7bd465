//! What a request to resume means beyond what it says.

use std::ops::Range;

use crate::debugger::{Action, Cause, ResumeKind};
use crate::host::{Pid, ThreadId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intent {
    pub actions: Vec<Action>,
    /// The user has seen a stop, so the request begins a new command.
    pub is_new_command: bool,
    /// A Ctrl-C that is still pending came before that stop, and has had its answer.
    pub cancels_interrupt: bool,
    /// The request stops threads for a purpose of gdb's own.
    pub is_own_halt: bool,
    pub shown: Vec<ShownStop>,
    /// The threads in whose lane a condition of gdb's may have failed.
    pub failed_in_lane: Vec<ThreadId>,
    /// What the steps of waves are for.
    pub steps: Vec<(ThreadId, StepMeaning)>,
    /// The breakpoints that gdb has set since it last resumed anything. `finish`, `advance` and
    /// `next` over a call show only as such.
    pub new_breakpoints: Vec<(Pid, u64)>,
    /// The thread in which the user has set one of those. gdb may have selected others since.
    pub setter: Option<ThreadId>,
}

impl Intent {
    /// The breakpoints that waves are stepped over.
    pub(super) fn stepped_over(&self) -> impl Iterator<Item = (Pid, u64)> {
        self.steps.iter().filter_map(|(thread, meaning)| match meaning {
            StepMeaning::OverBreakpoint(address) => Some((thread.pid, *address)),
            _ => None,
        })
    }

    pub fn steps_over_breakpoint(&self, thread: ThreadId) -> bool {
        self.steps
            .iter()
            .any(|(of, meaning)| *of == thread && matches!(meaning, StepMeaning::OverBreakpoint(_)))
    }

    /// All-stop: whether gdb may have a breakpoint out to step over it, and must not be disturbed.
    /// It then asks for nothing but single steps.
    pub fn may_be_step_over(&self) -> bool {
        self.actions.iter().all(|action| action.goal == ResumeKind::Step)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShownStop {
    pub thread: ThreadId,

    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepMeaning {
    Instruction,
    /// A step through this row of a line.
    Row(Range<u64>),
    /// One instruction of an inlined call that the command passes over, having left this row.
    OverInlinedCall(Range<u64>),
    /// A step over the breakpoint at this address.
    OverBreakpoint(u64),
}

/// gdb's last request to resume, in all-stop mode.
#[derive(Debug, Default)]
pub struct LastResume {
    actions: Vec<Action>,
    /// The last stop was about libraries. After such a stop gdb forgets the steps of all threads
    /// but the one named.
    was_cut_short: bool,
}

impl LastResume {
    pub fn note_stop(&mut self, is_for_libraries: bool) {
        self.was_cut_short = is_for_libraries;
    }

    /// What gdb means by a new request: that request, or the last one again if it still stands.
    pub fn interpret(&mut self, actions: &[Action], is_new_command: bool) -> Vec<Action> {
        if std::mem::take(&mut self.was_cut_short) && !is_new_command {
            log::debug!("gdb means the resume from before its stop for libraries");
            for action in &mut self.actions {
                action.signal = None;
            }
        } else {
            self.actions = actions.to_vec();
        }
        self.actions.clone()
    }
}

/// The steps of waves so far in the present command.
#[derive(Debug, Default)]
pub struct Steps {
    /// All-stop: the thread and the addresses of the last step through a row.
    row: Option<(ThreadId, Range<u64>)>,
    /// The part of an inlined call that the command was last passing over.
    inlined_call: Option<Range<u64>>,
    /// The threads whose PC gdb has moved to a copy of their instruction. In non-stop mode it steps
    /// over a breakpoint in that way.
    displaced: Vec<ThreadId>,
    /// gdb has done that at some time.
    pub displaces: bool,
}

impl Steps {
    pub fn begin_command(&mut self) {
        self.row = None;
        self.inlined_call = None;
    }

    pub fn note_displaced(&mut self, thread: ThreadId) {
        self.displaced.retain(|other| *other != thread);
        self.displaced.push(thread);
        self.displaces = true;
    }

    pub fn note_inlined_call(&mut self, call: Range<u64>) {
        self.inlined_call = Some(call);
    }

    /// `is_out` says whether gdb has taken out a breakpoint at `pc`.
    pub fn meaning(
        &mut self,
        thread: ThreadId,
        step: &ResumeKind,
        pc: u64,
        is_out: bool,
        is_all_stop: bool,
    ) -> StepMeaning {
        let is_displaced = self.displaced.extract_if(.., |other| *other == thread).count() > 0;
        if let ResumeKind::RangeStep(row) = step {
            self.row = is_all_stop.then(|| (thread, row.clone()));
            self.inlined_call = None;
            return StepMeaning::Row(row.clone());
        }
        let row = self.row.clone().filter(|(stepped, _)| *stepped == thread);
        if is_displaced || is_out {
            // gdb may have a new row by now, and does not tell it with this step. It has none if the
            // wave has only come back from a function that the inlined one has called.
            if row.is_some() && !self.inlined_call.as_ref().is_some_and(|call| call.contains(&pc)) {
                self.row = None;
            }
            return StepMeaning::OverBreakpoint(pc);
        }
        // gdb goes over an inlined call one instruction at a time. That is the only other reason why
        // a command that has left a row goes on with a single step.
        match row {
            Some((_, row)) if !row.contains(&pc) => StepMeaning::OverInlinedCall(row),
            _ => StepMeaning::Instruction,
        }
    }
}
