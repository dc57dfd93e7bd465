//! The packets that say something about what the user is doing.

use crate::debugger::StopReason;
use crate::host::{Pid, ThreadId};
use crate::isa::WaveId;
use crate::shadow::address_map::{Content, Owner};

/// Threads have the ids by which gdb knows them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    NonStop(bool),
    ThreadEvents(bool),
    /// The server has sent a stop. Only a wave's has a `pc`.
    Stopped {
        thread: ThreadId,
        reason: StopReason,
        pc: Option<u64>,
    },
    /// gdb has read the list of threads, before it has received the stop of `in_flight`.
    ThreadList {
        in_flight: Option<ThreadId>,
    },
    LibraryList,
    Read(Read),
    /// gdb has asked which lane a wave's thread shows.
    LaneRead(ThreadId),
    /// gdb has moved the PC of a wave's thread away from the wave's code.
    Displaced(ThreadId),

    /// gdb calls a function in this wave's thread, or has finished with that.
    Calling(Option<ThreadId>),

    BreakpointInserted(Pid, u64),
    BreakpointRemoved(Pid, u64),
    WatchpointRemoved(u64),
    Interrupt,
    /// A process has ended or become another program, and gdb's breakpoints in it are gone.
    ProgramEnded(Pid),
    /// The client is one that leaves its breakpoints in while the program is stopped.
    KeepsBreakpoints,
    Hint(Hint),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    /// The selected thread.
    pub thread: ThreadId,
    /// For a lane's or a block's memory, the address that names that lane or block.
    pub address: u64,
    pub length: usize,
    pub kind: ReadKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadKind {
    /// Of GPU code, perhaps where the selected wave stands.
    Code { is_at_pc: bool },
    /// Of the made-up stack.
    Stack,
    /// Of a window that leads to a variable, of a lane's or of a block's.
    Slot { is_of_lane: bool },
    /// Of a lane's or a block's copy of a variable.
    Copy(Variable),
    /// Of memory that all threads share.
    Global,
}

/// One lane's or block's copy of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub owner: Owner,
    pub content: Content,
    pub offset: u64,
    /// Whether this is the copy that the selected thread sees.
    pub is_selected: bool,
}

impl Variable {
    /// Whether gdb may come from one of these copies to the other by evaluating an expression again.
    /// It evaluates one on a local variable only in the thread in which it was given.
    pub(super) fn is_namesake_of(&self, other: &Self) -> bool {
        (self.wave(), self.content, self.offset) == (other.wave(), other.content, other.offset)
    }

    pub(super) fn wave(&self) -> Option<WaveId> {
        match self.owner {
            Owner::Lane(wave, _) => Some(wave),
            Owner::Block { .. } => None,
        }
    }
}

/// What the script says outright.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hint {
    /// The script is there, and will say the other things.
    Loaded,
    /// gdb has shown the user this thread's stop.
    Shown(ThreadId, Census),
    /// The user has just made a watchpoint.
    NewWatchpoint,
}

/// The breakpoints that the script finds at a stop's address. gdb hides a `dprintf` from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    pub count: usize,
    /// One of them has an ignore count or a `stop` method.
    pub has_filter: bool,
    pub has_condition: bool,
}
