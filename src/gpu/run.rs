//! What a device is told to run, and why its waves stop.

use std::ops::Range;

use super::Violation;
use crate::host::Signal;
use crate::isa::{Lane, LaneMask, Space, WaveId};

/// Which waves run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waves {
    /// Only these waves run, of which the first matters most; no new wave starts. The run ends in a
    /// stop or in [`super::Event::Stalled`], which also comes when all of them have ended and none
    /// was stepping.
    Only(Vec<WaveId>),
    /// All waves but these run, and new ones as they start.
    AllBut(Vec<WaveId>),
}

/// How far a wave should go. A breakpoint, watchpoint or fault on the way stops it sooner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Instruction,
    /// At least one instruction, and on until its PC is outside these addresses.
    Leave(Range<u64>),
    /// At least one instruction, and at most until this lane is active.
    Rejoin(Lane),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resume {
    pub waves: Waves,
    /// The running waves that stop by themselves. A wave that has to wait at a barrier finishes its
    /// step only when the barrier opens.
    pub steps: Vec<(WaveId, Step)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub wave: WaveId,
    pub reason: Reason,
}

impl Stop {
    pub fn is_fault(&self) -> bool {
        matches!(self.reason, Reason::Fault(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The wave is at a breakpoint, and has not executed the instruction there.
    Breakpoint,
    /// The wave's step is done. It may stand on a breakpoint, which is then not reported apart.
    Stepped,
    /// The wave ended during its step.
    Ended,
    /// The wave's `lanes` made the watched access, in the instruction just executed.
    Watch {
        id: WatchId,
        lanes: LaneMask,
    },
    Fault(Fault),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The faulting lanes, or none if the device cannot name them.
    pub lanes: LaneMask,
    /// What happened, for the user: `store to 0x0, which is not device memory`.
    pub text: String,
    /// The sanitizer's report, if the fault is one and nothing that the hardware would raise.
    pub violation: Option<Box<Violation>>,
}

impl Fault {
    pub fn new(kind: FaultKind, lanes: LaneMask, text: impl Into<String>) -> Self {
        Self { kind, lanes, text: text.into(), violation: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    BadAccess,
    /// A failed assertion, or a trap that the program asked for.
    Abort,
    BadInstruction,
    /// An exception that the kernel has switched on, such as for a division by zero.
    Arithmetic,
    /// A breakpoint instruction in the program's own code. The wave goes on when resumed.
    DebugTrap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Write,
    Read,
    Any,
}

/// A copy or fill of the runtime's that has touched watched memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransferHit {
    pub watches: Vec<WatchId>,
    /// The host thread that asked for the transfer, if that is known.
    pub issuer: Option<nix::unistd::Pid>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watch {
    pub space: Space,
    pub range: Range<u64>,
    pub access: Access,
    /// Whose copy is watched: this lane's private memory, or the shared memory of this wave's
    /// block (even after the wave itself has ended). `None` watches every copy.
    pub owner: Option<(WaveId, Lane)>,
}

impl FaultKind {
    pub fn signal(self) -> Signal {
        match self {
            Self::BadAccess => Signal::SEGV,
            Self::Abort => Signal::ABRT,
            Self::BadInstruction => Signal::ILL,
            Self::Arithmetic => Signal::FPE,
            Self::DebugTrap => Signal::TRAP,
        }
    }
}
