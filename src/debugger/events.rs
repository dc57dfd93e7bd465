//! What a client asks threads to do, and what it hears back.

use std::ops::Range;
use std::path::PathBuf;

use crate::gpu::Access;
use crate::host::{Event, Exit, Pid, Signal, ThreadId};
use crate::isa::WaveId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    All,
    Process(Pid),
    Thread(ThreadId),
}

impl Selector {
    pub fn covers(self, thread: ThreadId) -> bool {
        self == Self::Thread(thread) || self.covers_all_of(thread.pid)
    }

    pub fn covers_all_of(self, pid: Pid) -> bool {
        self == Self::All || self == Self::Process(pid)
    }

    /// Whether any thread of this process is covered.
    pub fn touches(self, pid: Pid) -> bool {
        self.covers_all_of(pid) || matches!(self, Self::Thread(id) if id.pid == pid)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResumeKind {
    Continue,
    Step,
    /// Step, and go on while the PC stays in here.
    RangeStep(Range<u64>),
    /// Stop running, and report this signal or none. Only in non-stop mode.
    Stop(Option<Signal>),
}

impl ResumeKind {
    pub fn is_step(&self) -> bool {
        matches!(self, Self::Step | Self::RangeStep(_))
    }

    /// Whether a step that has come to `pc` must go on.
    pub fn goes_on_at(&self, pc: u64) -> bool {
        matches!(self, Self::RangeStep(range) if range.contains(&pc))
    }
}

/// One part of a request to resume. Each thread follows the first part that covers it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub threads: Selector,
    pub goal: ResumeKind,
    pub signal: Option<Signal>,
}

impl Action {
    pub fn continuing(threads: Selector, signal: Option<Signal>) -> Self {
        Self { threads, goal: ResumeKind::Continue, signal }
    }

    pub fn for_thread(actions: &[Self], thread: ThreadId) -> Option<&Self> {
        actions.iter().find(|action| action.threads.covers(thread))
    }
}

/// What the client asks of one wave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaveResume {
    Continue,
    /// Run one instruction, and go on while the PC stays in the range.
    Step(Range<u64>),
    /// As `Step`, for a wave that has run the first instruction already.
    FinishStep(Range<u64>),
    /// Run the instruction under this breakpoint, once all lanes have been tested there.
    StepOver(u64),
    /// Stop running, and report this signal or none. Only in non-stop mode.
    Stop(Option<Signal>),
}

/// A whole request to resume.
#[derive(Clone, Debug, Default)]
pub struct Resumption {
    /// What host threads do. An action for a whole process is also for the waves that are not named.
    pub actions: Vec<Action>,
    pub waves: Vec<(Pid, WaveId, WaveResume)>,
    /// If a process that this stops then ends, the client hears of that only when it resumes it.
    pub withholds_exits: bool,
    /// All-stop: no change in a GPU's code may answer this request.
    pub defers_library_stops: bool,
}

impl Resumption {
    /// Whether anything of this process is named.
    pub fn touches(&self, pid: Pid) -> bool {
        self.actions.iter().any(|action| action.threads.touches(pid))
            || self.waves.iter().any(|(of, ..)| *of == pid)
    }

    /// Whether all that this asks of a process is to stop.
    pub fn only_stops(&self, pid: Pid) -> bool {
        let mut actions = self.actions.iter().filter(|action| action.threads.touches(pid));
        let mut waves = self.waves.iter().filter(|(of, ..)| *of == pid);
        actions.all(|action| matches!(action.goal, ResumeKind::Stop(_)))
            && waves.all(|(.., resume)| matches!(resume, WaveResume::Stop(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The thread was stopped on request.
    Halted,
    Stepped,
    Signal(Signal),
    Breakpoint {
        hardware: bool,
    },
    Watch {
        access: Access,
        address: u64,
    },
    /// The list of libraries has changed.
    Libraries,
    Syscall {
        number: u64,
        entry: bool,
    },
    Forked {
        child: Pid,
        vfork: bool,
    },
    VforkDone,
    Exec(PathBuf),
    ThreadCreated,
    ThreadExited(u8),
    Exited(Exit),
    /// Every thread that was resumed has ended.
    NothingRuns,
    /// Nothing can run backwards from here.
    HistoryStart,
}

impl StopReason {
    /// Whether a client tests its breakpoints at such a stop. It does at any trap, but not when a
    /// thread has been halted or has got another signal.
    pub fn is_trap(&self) -> bool {
        !matches!(self, Self::Halted | Self::Signal(_) | Self::HistoryStart)
            || *self == Self::Signal(Signal::TRAP)
    }
}

/// A stop of a thread that has an id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopEvent {
    pub thread: ThreadId,
    pub reason: StopReason,
}

/// Anything that can stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadRef {
    Host(ThreadId),
    Wave(Pid, WaveId),
}

impl ThreadRef {
    pub fn pid(self) -> Pid {
        match self {
            Self::Host(id) => id.pid,
            Self::Wave(pid, _) => pid,
        }
    }

    pub fn host(self) -> Option<ThreadId> {
        match self {
            Self::Host(id) => Some(id),
            Self::Wave(..) => None,
        }
    }
}

/// A stop of a host thread or of a wave, as the client hears of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub thread: ThreadRef,
    pub reason: StopReason,
}

impl From<StopEvent> for Report {
    fn from(StopEvent { thread, reason }: StopEvent) -> Self {
        Self { thread: ThreadRef::Host(thread), reason }
    }
}

/// What the debugger leaves to another user of the same host, which traces processes of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ForeignEvent {
    /// An event of a process that is not the debugger's.
    Host(ThreadId, Event),
    /// The debugger has detached from a process that it had adopted. The process has nothing of the
    /// debugger's in it, and its threads are stopped and are owed these signals.
    Returned { pid: Pid, threads: Vec<ThreadId>, signals: Vec<(ThreadId, Signal)> },
}
