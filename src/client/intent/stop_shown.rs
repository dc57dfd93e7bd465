//! Tells whether the user has seen a stop, or gdb has passed over it.
//!
//! gdb reads the thread list when it shows a stop. But a Python `stop()` method or an IDE can make it
//! read the list too, so at a wave's breakpoint, where lanes are at stake, a second sign is needed:
//!
//! | Mode | Second sign |
//! |---|---|
//! | All-stop | gdb removes its other breakpoints, unless it has been seen to leave them in |
//! | Non-stop, where gdb passes over some hits | It tests the lane before the list, and reads the frame's arguments after it |
//!
//! In non-stop mode without displaced stepping gdb also reads the list while it halts the other
//! threads for a step over a breakpoint, and once more to restart them. Those lists do not count.

use std::collections::BTreeMap;

use super::breakpoints::Breakpoints;
use super::events::{Event, Hint, Read, ReadKind};
use crate::debugger::{Action, ResumeKind, StopReason};
use crate::host::ThreadId;

/// What has come of a stop, by the time that gdb resumes its thread.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub thread: ThreadId,
    pub is_shown: bool,
    /// The address of the breakpoint at which a wave has stopped.
    pub breakpoint: Option<u64>,
    /// gdb has read variables in order to decide whether to show the stop.
    pub has_tested: bool,
    /// Some of those variables were the lane's own.
    pub has_tested_lane: bool,
    /// How many breakpoints the script has counted at the stop.
    pub counted: usize,
}

/// What gdb has done since it was sent a stop.
#[derive(Clone, Copy, Debug, Default)]
struct Signs {
    breakpoint: Option<u64>,
    has_tested: bool,
    has_tested_lane: bool,
    is_listed: bool,
    /// Other breakpoints were in when the list was read.
    had_others_in: bool,
    has_removed_others: bool,
    has_read_after_list: bool,
    /// If the script has said that the stop was shown, how many breakpoints it has counted.
    hint: Option<usize>,
}

/// How far gdb has got with halting all threads for a step over a breakpoint, in non-stop mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Halt {
    #[default]
    None,
    Halting,
    Halted,
    /// The breakpoint is out.
    Ready,
    /// The step has begun. gdb will read the list to restart the other threads.
    Stepping,
}

#[derive(Debug, Default)]
pub struct Stops {
    is_non_stop: bool,
    has_script: bool,
    /// In all-stop mode there is at most one.
    open: BTreeMap<ThreadId, Signs>,
    halt: Halt,
    thread_events: bool,
    /// gdb leaves its breakpoints in at a stop, as with `breakpoint always-inserted`.
    keeps_breakpoints: bool,
    /// gdb has inserted a breakpoint since the list. Unless it leaves them in, it now only resumes.
    has_inserted: bool,
    is_interrupted_since_list: bool,
}

impl Stops {
    pub fn is_non_stop(&self) -> bool {
        self.is_non_stop
    }

    pub fn keeps_breakpoints_in(&self) -> bool {
        self.is_non_stop || self.keeps_breakpoints
    }

    pub fn has_halted_threads(&self) -> bool {
        matches!(self.halt, Halt::Halting | Halt::Halted | Halt::Ready)
    }

    pub fn is_interrupted_since_list(&self) -> bool {
        self.is_interrupted_since_list
    }

    /// Whether a request stops threads for a purpose of gdb's own. It turns thread events on for
    /// that, and not for the user.
    pub fn is_own_halt(&self, actions: &[Action]) -> bool {
        self.thread_events
            && actions.iter().any(|action| matches!(action.goal, ResumeKind::Stop(_)))
    }

    /// `breakpoints` is as it was before the event.
    pub fn observe(&mut self, event: &Event, breakpoints: &Breakpoints) {
        match *event {
            Event::NonStop(enabled) => self.is_non_stop = enabled,
            Event::KeepsBreakpoints => self.keeps_breakpoints = true,
            Event::ThreadEvents(enabled) => {
                self.thread_events = enabled;
                match (enabled, self.halt) {
                    (true, Halt::None | Halt::Halted | Halt::Stepping) => self.halt = Halt::Halting,
                    (false, Halt::Halting) => self.halt = Halt::Halted,
                    _ => {}
                }
            }
            Event::Stopped { thread, ref reason, pc } => {
                if !self.is_non_stop {
                    self.open.clear();
                }
                if !matches!(reason, StopReason::Exited(_) | StopReason::ThreadExited(_))
                    || !self.is_non_stop
                {
                    let is_hit = matches!(reason, StopReason::Breakpoint { .. });
                    let breakpoint = pc.filter(|pc| is_hit || breakpoints.is_in(thread.pid, *pc));
                    self.open.insert(thread, Signs { breakpoint, ..Signs::default() });
                }
            }
            Event::ThreadList => self.note_list(breakpoints),
            Event::Read(Read { thread, kind, .. }) => {
                self.keeps_breakpoints |= self.has_inserted;
                match kind {
                    ReadKind::Code { .. } | ReadKind::Stack => {}
                    ReadKind::Slot { is_of_lane } => self.note_read(thread, is_of_lane),
                    ReadKind::Copy(variable) => self.note_read(thread, variable.wave().is_some()),
                    ReadKind::Global => self.note_read(thread, false),
                }
            }
            Event::LaneRead(thread) => self.note_read(thread, true),
            Event::BreakpointInserted(..) => {
                self.has_inserted = !self.is_non_stop && self.open.values().any(|it| it.is_listed);
            }
            Event::BreakpointRemoved(_, address) => self.note_removal(address),
            Event::Interrupt => self.is_interrupted_since_list = true,
            Event::Hint(ref hint) => {
                self.has_script = true;
                if let Hint::Shown(thread, count) = hint
                    && let Some(signs) = self.open.get_mut(thread)
                {
                    signs.hint = Some(*count);
                }
            }
            _ => {}
        }
    }

    fn note_list(&mut self, breakpoints: &Breakpoints) {
        if self.is_non_stop {
            match self.halt {
                Halt::Halting => return,
                Halt::Stepping => return self.halt = Halt::None,
                Halt::None | Halt::Halted | Halt::Ready => self.halt = Halt::None,
            }
        }
        for (thread, signs) in &mut self.open {
            let is_test_due =
                signs.breakpoint.and_then(|it| breakpoints.filter_reads_variables(it));
            if self.is_non_stop && is_test_due == Some(true) && !signs.has_tested {
                // gdb has yet to look at the stop, so this list is an IDE's.
                continue;
            } else if !signs.is_listed {
                signs.is_listed = true;
                signs.had_others_in = breakpoints.has_any_but(thread.pid, signs.breakpoint);
                self.is_interrupted_since_list = false;
            }
        }
    }

    fn note_read(&mut self, thread: ThreadId, is_of_lane: bool) {
        let Some(signs) = self.open.get_mut(&thread) else { return };
        if signs.is_listed {
            signs.has_read_after_list = true;
        } else {
            signs.has_tested = true;
            signs.has_tested_lane |= is_of_lane;
        }
    }

    fn note_removal(&mut self, address: u64) {
        if matches!(self.halt, Halt::Halting | Halt::Halted) {
            self.halt = Halt::Ready;
        }
        for signs in self.open.values_mut().filter(|_| !self.is_non_stop) {
            signs.has_removed_others |= signs.is_listed && signs.breakpoint != Some(address);
        }
    }

    /// Judges the stops that a request to resume leaves behind.
    pub fn resume(
        &mut self,
        actions: &[Action],
        in_flight: Option<ThreadId>,
        breakpoints: &Breakpoints,
    ) -> Vec<Verdict> {
        if actions.iter().all(|action| matches!(action.goal, ResumeKind::Stop(_))) {
            return Vec::new();
        }
        let steps_alone = actions.iter().all(|action| action.goal == ResumeKind::Step);
        self.halt =
            if self.halt == Halt::Ready && steps_alone { Halt::Stepping } else { Halt::None };
        let has_inserted = std::mem::take(&mut self.has_inserted);
        let is_over = |thread: &ThreadId, _: &mut Signs| {
            !self.is_non_stop
                || (Some(*thread) != in_flight && Action::for_thread(actions, *thread).is_some())
        };
        let closed = Vec::from_iter(self.open.extract_if(.., is_over));
        for (_, signs) in
            closed.iter().filter(|(_, signs)| signs.had_others_in && !self.is_non_stop)
        {
            if signs.has_removed_others && has_inserted {
                self.keeps_breakpoints = false;
            } else if !signs.has_removed_others && signs.breakpoint.is_none() {
                self.keeps_breakpoints = true;
            }
        }
        let verdict = |(thread, signs): (ThreadId, Signs)| {
            let is_shown = self.is_shown(&signs, breakpoints);
            Verdict {
                thread,
                is_shown,
                breakpoint: signs.breakpoint,
                has_tested: signs.has_tested || (!is_shown && signs.has_read_after_list),
                has_tested_lane: signs.has_tested_lane,
                counted: signs.hint.unwrap_or(0),
            }
        };
        closed.into_iter().map(verdict).collect()
    }

    fn is_shown(&self, signs: &Signs, breakpoints: &Breakpoints) -> bool {
        let Some(address) = signs.breakpoint else { return signs.is_listed };
        if signs.hint.is_some() {
            true
        } else if !signs.is_listed || (self.has_script && self.keeps_breakpoints_in()) {
            false
        } else if !self.is_non_stop {
            signs.has_removed_others || !signs.had_others_in || self.keeps_breakpoints
        } else {
            let is_filtered =
                signs.has_tested || breakpoints.filter_reads_variables(address).is_some();
            !is_filtered || signs.has_read_after_list
        }
    }
}
