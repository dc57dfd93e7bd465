//! Runs programs with their GPUs open and no client, so that a kernel's fault is caught as it happens.
//!
//! Such a program is an ordinary process of the debugger's, for which this stands in as the client.

use std::collections::BTreeSet;

use super::gpu::{Gpu, is_wave};
use super::tending::is_crash;
use super::{Action, Cause, Debugger, Goal, Report, Selector, Settings};
use crate::host::{Pid, Signal, ThreadId};

#[derive(Debug, Default)]
pub struct Vigil {
    /// Programs are to be watched.
    pub is_wanted: bool,
    /// They are, and there is no client.
    pub(super) is_kept: bool,
    /// Those that have had their fault, or cannot be watched.
    pub(super) done: BTreeSet<Pid>,
    /// Those that a check has found a bug in.
    reported: BTreeSet<Pid>,
    /// What ended the vigil, until a client comes or the program is let go.
    pub(super) crash: Option<(ThreadId, Signal)>,
}

/// What the vigil has stopped everything at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incident {
    /// The program cannot go on, and the vigil is over.
    Crash(Signal),
    /// A check's first report that the program survives. [`Debugger::resume_vigil`] is due next.
    Report,
}

impl Debugger {
    pub fn keeps_vigil(&self) -> bool {
        self.vigil.is_kept
    }

    /// For when there is no client.
    pub fn keep_vigil(&mut self) -> Option<(ThreadId, Incident)> {
        if !self.vigil.is_wanted || !self.vigil.is_kept && !self.processes.is_empty() {
            return None;
        }
        let mut has_more = false;
        while let Some(pid) = self.unwatched_program() {
            has_more = true;
            if let Err(error) = self.take_over(pid) {
                self.messages.push(format!("cannot watch process {pid} for faults: {error}"));
                self.vigil.done.insert(pid);
            }
        }
        if has_more {
            let harmless = (1..=libc::SIGRTMAX()).map(Signal).filter(|it| !it.is_crash());
            self.settings.passed_signals = harmless.collect();
            self.vigil.is_kept = true;
            self.go_on(None);
        }
        let Report { thread, cause } = self.vigil.is_kept.then(|| self.advance(true))??;
        let signal = match cause {
            Cause::Signal(signal) => Some(signal),
            // It has a trap instruction of its own.
            Cause::Breakpoint { .. } if !is_wave(thread) => {
                self.skip_trap(thread);
                Some(Signal::TRAP)
            }
            _ => None,
        };
        let Some(signal) = signal.filter(|it| is_wave(thread) || is_crash(thread, *it)) else {
            self.go_on(signal.map(|signal| (thread, signal)));
            return None;
        };
        self.tell(Report { thread, cause: Cause::Signal(signal) });
        if self.backends.request().has_checks() && is_wave(thread) {
            self.fail_command(thread.pid);
        }
        let gpu = self.process(thread.pid).ok().and_then(|process| process.gpu.as_ref());
        if is_wave(thread) && gpu.is_some_and(Gpu::survives_last_fault) {
            if self.vigil.reported.insert(thread.pid) {
                return Some((thread, Incident::Report));
            }
            self.resume_vigil();
            return None;
        }
        self.vigil.done.insert(thread.pid);
        self.end_vigil();
        self.vigil.crash = Some((thread, signal));
        Some((thread, Incident::Crash(signal)))
    }

    pub fn resume_vigil(&mut self) {
        self.go_on(None);
    }

    /// Stops the programs, and leaves them to a client.
    pub fn end_vigil(&mut self) {
        self.vigil.crash = None;
        if std::mem::take(&mut self.vigil.is_kept) {
            if self.is_awaited() {
                self.stop_everything();
                self.turn.last = None;
            }
            self.settings = Settings::default();
        }
    }

    fn go_on(&mut self, signalled: Option<(ThreadId, Signal)>) {
        let action = |threads, signal| Action { threads, goal: Goal::Continue, signal };
        let first = signalled.map(|(id, signal)| action(Selector::Thread(id), Some(signal)));
        self.stop_was_shown();
        self.resume(&Vec::from_iter(first.into_iter().chain([action(Selector::All, None)])));
    }
}
