//! Works out from gdb's packets what its user meant.
//!
//! gdb never says which command it is carrying out, whether it has shown a stop, or how many
//! breakpoints one packet stands for. Every guess at such things is in this module, as a function of
//! the [`Event`]s so far, and is logged under `--debug`. Where the script of `wavestub gdbinit` is
//! loaded, its [`Hint`]s replace the guesses that are least sure.

mod breakpoints;
pub mod calls;
mod events;
pub mod lldb;
mod resumes;
mod stop_shown;
#[cfg(test)]
mod traces;
mod watches;

pub use events::{Census, Event, Hint, Read, ReadKind, Variable};
pub use resumes::{Intent, ShownStop, StepMeaning};

use crate::debugger::{Action, Removal, ResumeKind, Selector, StopReason};
use crate::host::{Pid, ThreadId};
use breakpoints::Breakpoints;
use resumes::{LastResume, Steps};
use stop_shown::{Stops, Verdict};
use watches::Watches;

/// The name under which guesses are logged.
pub const LOG_TARGET: &str = module_path!();

#[derive(Debug, Default)]
pub struct IntentTracker {
    stops: Stops,
    breakpoints: Breakpoints,
    watches: Watches,
    steps: Steps,
    last_resume: LastResume,
    /// The last read, if it was of the first byte of a wave's next instruction.
    opcode_read: Option<u64>,
    is_decoding: bool,
}

impl IntentTracker {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Read(read) if self.stops.is_non_stop() && self.watches.explains(read) => {
                self.stops.note_watched_read(read.thread);
            }
            _ => self.stops.observe(event, &self.breakpoints),
        }
        self.breakpoints.observe(event);
        self.watches.observe(event);
        match event {
            Event::Stopped { reason, .. } if !self.stops.is_non_stop() => {
                self.last_resume.note_stop(*reason == StopReason::Libraries);
            }
            Event::Displaced(thread) => self.steps.note_displaced(*thread),
            Event::Read(Read { address, length, kind, .. }) => {
                let is_code_byte = *length == 1 && matches!(kind, ReadKind::Code { .. });
                self.is_decoding =
                    is_code_byte && self.opcode_read == Some(address.wrapping_sub(1));
                let is_opcode = is_code_byte && *kind == ReadKind::Code { is_at_pc: true };
                // gdb tries a read that has failed once more.
                if !self.is_decoding {
                    self.opcode_read = is_opcode.then_some(*address);
                }
            }
            _ => {}
        }
    }

    /// Whether the last read shows that gdb is decoding a wave's next instruction byte by byte, which
    /// it does only to `record` it.
    pub fn is_recording(&self) -> bool {
        if self.is_decoding {
            log::debug!("gdb decodes a wave's instruction, in order to record it");
        }
        self.is_decoding
    }

    /// Whether a breakpoint that gdb removes now may come back. In all-stop mode gdb removes all at
    /// each stop. In non-stop mode it does so once no thread runs, and removes one to step over it,
    /// after it has halted all threads.
    pub fn removal(&self, is_any_thread_resumed: bool) -> Removal {
        if self.stops.is_non_stop() && is_any_thread_resumed && !self.stops.has_halted_threads() {
            Removal::Final
        } else {
            Removal::Provisional
        }
    }

    /// Whether gdb has taken a breakpoint out here, as it does to step over it.
    pub fn is_out(&self, pid: Pid, address: u64) -> bool {
        self.breakpoints.is_out(pid, address)
    }

    /// The address that a watchpoint is meant to be on, given that gdb now sets it at `asked`.
    /// `target` is the address that `asked` stands for, and `variable` what is there.
    pub fn watched_address(&mut self, asked: u64, target: u64, variable: Option<Variable>) -> u64 {
        self.watches.insert(asked, target, variable, self.stops.keeps_breakpoints_in())
    }

    /// Whether the watchpoint that gdb has set at `asked` would be elsewhere in another lane.
    pub fn watch_depends_on_lane(&self, asked: u64) -> bool {
        self.watches.depends_on_lane(asked)
    }

    /// What gdb means by a request to resume. `in_flight` is a thread whose stop gdb has yet to
    /// receive, and `pc_of` gives the PC of a stopped wave's thread.
    pub fn resume(
        &mut self,
        actions: &[Action],
        in_flight: Option<ThreadId>,
        pc_of: &mut dyn FnMut(ThreadId) -> Option<u64>,
    ) -> Intent {
        let is_own_halt = self.stops.is_own_halt(actions);
        // Otherwise a breakpoint that is out has been deleted, since gdb would displace the step.
        let steps_in_place =
            !self.stops.is_non_stop() || !self.steps.displaces || self.stops.has_halted_threads();
        let cancels_interrupt = !self.stops.is_interrupted_since_list();
        let verdicts = self.stops.resume(actions, in_flight, &self.breakpoints);
        let is_new_command = verdicts.iter().any(|verdict| verdict.is_shown);
        let passed = verdicts.iter().filter(|verdict| !verdict.is_shown);
        let passed = Vec::from_iter(passed.map(|verdict| verdict.thread));
        let mut intent = Intent {
            actions: self.last_resume.interpret(actions, is_new_command),
            is_new_command,
            cancels_interrupt: cancels_interrupt && is_new_command,
            is_own_halt,
            ..Intent::default()
        };
        for verdict in verdicts {
            self.take_verdict(verdict, &mut intent);
        }
        if is_new_command {
            self.steps.begin_command();
        }
        for action in &intent.actions {
            if let Selector::Thread(thread) = action.threads
                && action.goal.is_step()
                && let Some(pc) = pc_of(thread)
            {
                let is_out = steps_in_place && self.breakpoints.is_out(thread.pid, pc);
                let is_all_stop = !self.stops.is_non_stop();
                let meaning = self.steps.meaning(thread, &action.goal, pc, is_out, is_all_stop);
                // A step-over that follows a stop which gdb has passed over is gdb's own.
                let is_own =
                    matches!(meaning, StepMeaning::OverBreakpoint(_)) && passed.contains(&thread);
                if !is_own {
                    self.stops.note_user_step(thread);
                }
                intent.steps.push((thread, meaning));
            }
        }
        if intent.actions.iter().any(|action| !matches!(action.goal, ResumeKind::Stop(_))) {
            let stepped_over = Vec::from_iter(intent.stepped_over());
            (intent.new_breakpoints, intent.setter) = self.breakpoints.resume(&stepped_over);
            self.watches.resume();
        }
        log::debug!("gdb means {intent:x?}");
        intent
    }

    fn take_verdict(&mut self, verdict: Verdict, intent: &mut Intent) {
        let Verdict { thread, is_shown, breakpoint, showing, has_tested_lane } = verdict;
        if is_shown {
            let cause = breakpoint.map(|address| self.breakpoints.cause(address, showing));
            intent.shown.push(ShownStop { thread, cause: cause.unwrap_or_default() });
        } else if let Some(address) = breakpoint {
            self.breakpoints.note_passed_hit(address, showing.has_tested);
        }
        if has_tested_lane && (!is_shown || showing.may_be_for_user) {
            intent.failed_in_lane.push(thread);
        }
    }

    /// The part of an inlined call that a step has been taken to pass over.
    pub fn note_inlined_call(&mut self, call: std::ops::Range<u64>) {
        self.steps.note_inlined_call(call);
    }
}
