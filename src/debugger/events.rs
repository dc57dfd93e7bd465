//! What a client asks threads to do, and what it hears back.

use std::ops::Range;
use std::path::PathBuf;

use crate::gpu::Access;
use crate::host::{Event, Exit, Pid, Signal, ThreadId};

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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StopEvent {
    pub thread: ThreadId,
    pub reason: StopReason,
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

/// A thread as the client lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadEntry {
    pub id: ThreadId,
    pub name: Option<String>,
    pub core: Option<u32>,
    /// The thread's `pthread_t`.
    pub handle: Option<u64>,
    /// More to say, shown after the name.
    pub remark: Option<String>,
}
