//! A host thread: what it has been asked to do, and what it is really doing.

use std::collections::{BTreeMap, VecDeque};

use super::events::{ResumeKind, StopReason};
use crate::host::{Pid, Signal};

/// The host threads of one process, by thread id.
pub type Threads = BTreeMap<Pid, Thread>;

/// What a thread is really doing. The debugger stops and starts threads for reasons of its own, so
/// this is independent of [`Thread::resume_kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadState {
    #[default]
    Stopped,
    /// Stopped at a breakpoint that has been dealt with, and that needs a step-over.
    AtBreakpoint(u64),
    /// Stopped until this child of its `vfork` gives their memory back. If the thread were resumed,
    /// it would wait in the kernel, where it cannot be stopped again.
    InVfork(Pid),
    Running,
}

#[derive(Debug, Default)]
pub struct Thread {
    state: ThreadState,
    resume_kind: Option<ResumeKind>,
    reported_stop: Option<StopReason>,
    /// The signals to deliver, one at each resume.
    signals: VecDeque<Signal>,
    /// How many single steps the present range step has taken.
    steps_in_range: u32,
    /// The thread was told to stop in the middle of a single step.
    is_step_interrupted: bool,
    /// The signal of a Ctrl-C that came too late for a step, and stops the thread's next resume.
    late_interrupt: Option<Signal>,
}

impl Thread {
    pub fn state(&self) -> ThreadState {
        self.state
    }

    pub fn set_state(&mut self, state: ThreadState) {
        self.state = state;
    }

    pub fn is_running(&self) -> bool {
        self.state == ThreadState::Running
    }

    /// What the client believes the thread to be doing. `None` means stopped.
    pub fn resume_kind(&self) -> Option<&ResumeKind> {
        self.resume_kind.as_ref()
    }

    pub fn is_resumed(&self) -> bool {
        self.resume_kind.is_some()
    }

    pub fn is_stepping(&self) -> bool {
        self.resume_kind().is_some_and(ResumeKind::is_step)
    }

    /// Takes in that a single step has ended. Says whether the thread was told to stop during it.
    pub fn finish_interrupted_step(&mut self) -> bool {
        let is_interrupted = std::mem::take(&mut self.is_step_interrupted);
        if is_interrupted && let Some(ResumeKind::Stop(signal)) = self.resume_kind {
            self.late_interrupt = signal;
        }
        is_interrupted
    }

    /// Whether a request applies: only a stopped thread can be resumed, and only a resumed one
    /// stopped.
    pub fn accepts(&self, kind: &ResumeKind) -> bool {
        matches!(kind, ResumeKind::Stop(_)) == self.is_resumed()
    }

    pub fn mark_resumed(&mut self, kind: ResumeKind) {
        self.is_step_interrupted =
            self.resume_kind == Some(ResumeKind::Step) && matches!(kind, ResumeKind::Stop(_));
        let late = self.late_interrupt.take().map(|signal| ResumeKind::Stop(Some(signal)));
        self.resume_kind = late.or(Some(kind));
        self.reported_stop = None;
        self.steps_in_range = 0;
    }

    /// Records that the client now believes the thread to be stopped.
    pub fn mark_stopped(&mut self) {
        self.is_step_interrupted = false;
        self.resume_kind = None;
    }

    /// The stop that the client last heard of, until it resumes the thread.
    pub fn reported_stop(&self) -> Option<&StopReason> {
        self.reported_stop.as_ref()
    }

    pub fn set_reported_stop(&mut self, reason: Option<StopReason>) {
        self.reported_stop = reason;
    }

    /// Counts one more single step of a range step, and returns the count.
    pub fn count_step_in_range(&mut self) -> u32 {
        self.steps_in_range = self.steps_in_range.wrapping_add(1);
        self.steps_in_range
    }

    pub fn signals(&self) -> &VecDeque<Signal> {
        &self.signals
    }

    pub fn queue_signal(&mut self, signal: Signal) {
        self.signals.push_back(signal);
    }

    /// Puts back the signal that the thread was about to get, ahead of all others.
    pub fn return_signal(&mut self, signal: Signal) {
        self.signals.push_front(signal);
    }

    pub fn take_signal(&mut self) -> Option<Signal> {
        self.signals.pop_front()
    }

    pub fn replace_signals(&mut self, signals: Vec<Signal>) {
        self.signals = signals.into();
    }
}
