//! Tells whether the user has seen a stop, or gdb has passed over it.
//!
//! gdb reads the thread list when it shows a stop. But a Python `stop()` method or an IDE can make it
//! read the list too, so at a wave's breakpoint, where lanes are at stake, a second sign is needed:
//!
//! | Mode | Second sign |
//! |---|---|
//! | All-stop | gdb removes its other breakpoints, unless it has been seen to leave them in |
//! | Non-stop, where gdb passes over some hits | It tests the lane before the list, and reads the frame's arguments after it |
//! | Non-stop, otherwise | It reads a byte at the PC after the list, if it did so for the last hit shown |
//!
//! In non-stop mode without displaced stepping gdb also reads the list while it halts the other
//! threads for a step over a breakpoint, and once more to restart them. Those lists do not count.
//! Nor does one for a stop that gdb has yet to receive, or after which it prints another thread's frame.
use std::collections::{BTreeMap, BTreeSet};

use super::breakpoints::{Breakpoints, Showing};
use super::events::{Census, Event, Hint, Read, ReadKind};
use crate::debugger::{Action, ResumeKind, StopReason};
use crate::host::ThreadId;

/// How many bytes gdb copies for a displaced step.
const COPY_SIZE: usize = 16;

/// What has come of a stop, by the time that gdb resumes its thread.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub thread: ThreadId,
    pub is_shown: bool,
    /// The address of the breakpoint at which a wave has stopped.
    pub breakpoint: Option<u64>,
    pub showing: Showing,
    /// gdb has read the lane's own variables in order to decide whether to show the stop.
    pub has_tested_lane: bool,
}

/// What gdb has done since it was sent a stop.
#[derive(Clone, Copy, Debug, Default)]
struct Signs {
    breakpoint: Option<u64>,
    is_hit: bool,
    /// The stop may have ended a step of the user's, or answered an interrupt.
    may_be_for_user: bool,
    /// The stop is a wave's, at a watchpoint.
    is_watch_hit: bool,
    has_tested: bool,
    has_tested_lane: bool,
    is_listed: bool,
    /// The list is the latest, and gdb has printed no frame since.
    is_just_listed: bool,
    /// Other breakpoints were in when the list was read.
    had_others_in: bool,
    has_removed_others: bool,
    has_read_after_list: bool,
    /// gdb has looked at the frame since the list, for which it reads one byte at the PC.
    has_looked_after_list: bool,
    /// The user has interrupted the thread before gdb could resume it.
    is_interrupted: bool,

    /// What the script has said, if the stop was shown.
    hint: Option<Census>,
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
    is_calling: bool,
    /// In all-stop mode there is at most one.
    open: BTreeMap<ThreadId, Signs>,

    /// The threads whose next stop may end a step of the user's.
    stepped: BTreeSet<ThreadId>,
    /// gdb has read the frame's arguments for the last hit that it has shown.
    prints_arguments: bool,
    /// gdb has looked at the frame after the list, for the last hit that it has shown.
    looks_at_frames: bool,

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

    /// gdb has read a watched value, which says something only of a stop at a watchpoint.
    pub fn note_watched_read(&mut self, thread: ThreadId) {
        if let Some(signs) = self.open.get_mut(&thread) {
            signs.has_tested |= signs.is_watch_hit && !signs.is_listed;
        }
    }

    pub fn note_user_step(&mut self, thread: ThreadId) {
        self.stepped.insert(thread);
    }

    /// `breakpoints` is as it was before the event.
    pub fn observe(&mut self, event: &Event, breakpoints: &Breakpoints) {
        match *event {
            Event::Calling(thread) => {
                self.is_calling = thread.is_some();
                if let Some(thread) = thread {
                    self.note_read(thread, true);
                }
            }
            // gdb prepares to resume for a call, but nothing will run.
            Event::Read(_) | Event::BreakpointInserted(..) if self.is_calling => {}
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
                    let breakpoint = pc.filter(|pc| {
                        is_hit || (reason.is_trap() && breakpoints.is_in(thread.pid, *pc))
                    });

                    let may_be_for_user = self.stepped.remove(&thread);
                    let is_watch_hit = pc.is_some() && matches!(reason, StopReason::Watch { .. });
                    let signs = Signs {
                        breakpoint,
                        is_hit,
                        may_be_for_user,
                        is_watch_hit,
                        ..Signs::default()
                    };
                    self.open.insert(thread, signs);
                }
            }
            Event::ThreadList { in_flight } => self.note_list(in_flight, breakpoints),
            Event::Read(Read { thread, kind, length, .. }) => {
                self.keeps_breakpoints |= self.has_inserted;
                match kind {
                    ReadKind::Code { is_at_pc: true } if length == 1 => {
                        self.open
                            .entry(thread)
                            .and_modify(|it| it.has_looked_after_list |= it.is_listed);
                    }
                    ReadKind::Code { .. } | ReadKind::Stack => {}
                    ReadKind::Slot { is_of_lane } => self.note_read(thread, is_of_lane),
                    ReadKind::Copy(variable) => self.note_read(thread, variable.wave().is_some()),
                    // gdb saves the place to which it copies an instruction for a displaced step.
                    ReadKind::Global if self.is_non_stop && length == COPY_SIZE => {}
                    ReadKind::Global => self.note_read(thread, false),
                }
            }
            Event::LaneRead(thread) if self.open.get(&thread).is_some_and(|it| !it.is_listed) => {
                self.note_read(thread, true)
            }
            Event::BreakpointInserted(..) => {
                self.has_inserted = !self.is_non_stop && self.open.values().any(|it| it.is_listed);
            }
            Event::BreakpointRemoved(_, address) => self.note_removal(address),
            Event::Interrupt => self.is_interrupted_since_list = true,
            Event::Hint(ref hint) => {
                self.has_script = true;
                if let Hint::Shown(thread, census) = hint
                    && let Some(signs) = self.open.get_mut(thread)
                {
                    signs.hint = Some(*census);
                }
            }
            _ => {}
        }
    }

    fn note_list(&mut self, in_flight: Option<ThreadId>, breakpoints: &Breakpoints) {
        if self.is_non_stop {
            match self.halt {
                Halt::Halting => return,
                Halt::Stepping => return self.halt = Halt::None,
                Halt::None | Halt::Halted | Halt::Ready => self.halt = Halt::None,
            }
        }
        let keeps_breakpoints = self.keeps_breakpoints_in();
        for (thread, signs) in &mut self.open {
            let is_test_due = signs.is_watch_hit
                || signs.breakpoint.and_then(|it| breakpoints.filter_reads_variables(it))
                    == Some(true);
            signs.is_just_listed = false;
            if self.is_non_stop
                && (in_flight == Some(*thread) || (is_test_due && !signs.has_tested))
            {
                // gdb has yet to look at the stop, so this list is an IDE's.
                continue;
            } else if !signs.is_listed {
                signs.is_listed = true;
                signs.is_just_listed = true;

                signs.had_others_in = breakpoints.has_any_but(thread.pid, signs.breakpoint);
                self.is_interrupted_since_list = false;
            } else if (!keeps_breakpoints && breakpoints.has_any_but(thread.pid, None))
                || (self.is_non_stop && self.has_script && signs.hint.is_none())
            {
                // The first list was a `stop` method's, and so were the reads since.
                signs.has_tested |= std::mem::take(&mut signs.has_read_after_list);
            }
        }
    }

    fn note_read(&mut self, thread: ThreadId, is_of_lane: bool) {
        if is_of_lane && self.open.get(&thread).is_some_and(|signs| signs.is_listed) {
            for (other, signs) in &mut self.open {
                if std::mem::take(&mut signs.is_just_listed) && *other != thread {
                    signs.is_listed = false;
                }
            }
        }
        let Some(signs) = self.open.get_mut(&thread) else { return };
        if signs.is_listed {
            // In non-stop mode gdb evaluates watchpoints through any thread that it has selected.
            signs.has_read_after_list |= is_of_lane || !self.is_non_stop;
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
            // gdb shows any stop of a thread that the user has interrupted, if it has yet to.
            let unseen = self.open.iter_mut().filter(|(_, signs)| signs.hint.is_none());
            for (thread, signs) in unseen.filter(|_| !self.thread_events) {
                signs.is_interrupted |= Action::for_thread(actions, *thread).is_some();
                signs.may_be_for_user |= signs.is_interrupted;
            }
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
        if !self.is_non_stop {
            self.stepped.clear();
        }
        closed.into_iter().map(|(thread, signs)| self.judge(thread, &signs, breakpoints)).collect()
    }

    fn judge(&mut self, thread: ThreadId, signs: &Signs, breakpoints: &Breakpoints) -> Verdict {
        let has_signs = self.is_shown(signs, breakpoints);
        let is_shown = has_signs || signs.is_interrupted;
        if is_shown && signs.is_hit && !signs.may_be_for_user && signs.breakpoint.is_some() {
            self.prints_arguments = signs.has_read_after_list;
            self.looks_at_frames = signs.has_looked_after_list;
        }
        let showing = Showing {
            is_hit: signs.is_hit,
            may_be_for_user: signs.may_be_for_user,
            has_tested: signs.has_tested || (!is_shown && signs.has_read_after_list),
            has_printed_frame: signs.hint.is_some()
                || (has_signs && (signs.has_read_after_list || !self.prints_arguments)),
            census: signs.hint,
        };
        let Signs { breakpoint, has_tested_lane, .. } = *signs;
        Verdict { thread, is_shown, breakpoint, showing, has_tested_lane }
    }

    fn is_shown(&self, signs: &Signs, breakpoints: &Breakpoints) -> bool {
        if signs.hint.is_some() {
            return true;
        }
        let Some(address) = signs.breakpoint else {
            // In non-stop mode the list may have been for another thread's stop.
            let needs_frame = signs.is_watch_hit && self.is_non_stop;
            return signs.is_listed
                && (!needs_frame || (signs.has_read_after_list && !self.has_script));
        };
        if !signs.is_listed || (self.has_script && self.keeps_breakpoints_in()) {
            false
        } else if !self.is_non_stop {
            signs.has_removed_others || !signs.had_others_in || self.keeps_breakpoints
        } else {
            let is_filtered =
                signs.has_tested || breakpoints.filter_reads_variables(address).is_some();
            let has_looked = signs.has_looked_after_list || !self.looks_at_frames;
            signs.has_read_after_list || (!is_filtered && has_looked)
        }
    }
}
