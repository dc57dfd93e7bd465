//! Runs programs with their GPUs open and no client, so that a kernel's fault is caught as it happens.
//!
//! Such a program is an ordinary process of the debugger's, for which this stands in as the client.

use std::collections::BTreeSet;

use super::gpu::{Gpu, is_wave};
use super::supervisor::is_crash;
use super::{Action, Debugger, ResumeKind, Selector, Settings, StopEvent, StopReason};
use crate::host::{Pid, Signal, ThreadId};

#[derive(Debug, Default)]
pub struct FaultCapture {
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
pub enum CaptureEvent {
    /// The program cannot go on, and the vigil is over.
    Crash(Signal),
    /// A check's first report that the program survives. [`Debugger::resume_capture`] is due next.
    CheckFailed,
}

impl Debugger {
    pub fn is_capturing(&self) -> bool {
        self.fault_capture.is_kept
    }

    /// For when there is no client.
    pub fn capture_faults(&mut self) -> Option<(ThreadId, CaptureEvent)> {
        if !self.fault_capture.is_wanted
            || !self.fault_capture.is_kept && !self.processes.is_empty()
        {
            return None;
        }
        let mut has_more = false;
        while let Some(pid) = self.unwatched_program() {
            has_more = true;
            if let Err(error) = self.begin_debugging(pid) {
                self.messages.push(format!("cannot watch process {pid} for faults: {error}"));
                self.fault_capture.done.insert(pid);
            }
        }
        if has_more {
            let harmless = (1..=libc::SIGRTMAX()).map(Signal).filter(|it| !it.is_crash());
            self.settings.passed_signals = harmless.collect();
            self.fault_capture.is_kept = true;
            self.go_on(None);
        }
        let StopEvent { thread, reason } =
            self.fault_capture.is_kept.then(|| self.advance(true))??;
        let signal = match reason {
            StopReason::Signal(signal) => Some(signal),
            // It has a trap instruction of its own.
            StopReason::Breakpoint { .. } if !is_wave(thread) => {
                self.skip_trap(thread);
                Some(Signal::TRAP)
            }
            _ => None,
        };
        let Some(signal) = signal.filter(|it| is_wave(thread) || is_crash(thread, *it)) else {
            self.go_on(signal.map(|signal| (thread, signal)));
            return None;
        };
        self.commit_stop(StopEvent { thread, reason: StopReason::Signal(signal) });
        if self.backends.request().has_checks() && is_wave(thread) {
            self.fail_command(thread.pid);
        }
        let gpu = self.process(thread.pid).ok().and_then(|process| process.gpu.as_ref());
        if is_wave(thread) && gpu.is_some_and(Gpu::survives_last_fault) {
            if self.fault_capture.reported.insert(thread.pid) {
                return Some((thread, CaptureEvent::CheckFailed));
            }
            self.resume_capture();
            return None;
        }
        self.fault_capture.done.insert(thread.pid);
        self.end_capture();
        self.fault_capture.crash = Some((thread, signal));
        Some((thread, CaptureEvent::Crash(signal)))
    }

    pub fn resume_capture(&mut self) {
        self.go_on(None);
    }

    /// Stops the programs, and leaves them to a client.
    pub fn end_capture(&mut self) {
        self.fault_capture.crash = None;
        if std::mem::take(&mut self.fault_capture.is_kept) {
            if self.is_awaited() {
                self.stop_everything();
                self.resume_state.last = None;
            }
            self.settings = Settings::default();
        }
    }

    fn go_on(&mut self, signalled: Option<(ThreadId, Signal)>) {
        let action = |threads, signal| Action { threads, goal: ResumeKind::Continue, signal };
        let first = signalled.map(|(id, signal)| action(Selector::Thread(id), Some(signal)));
        self.stop_was_shown();
        self.resume(&Vec::from_iter(first.into_iter().chain([action(Selector::All, None)])));
    }
}
