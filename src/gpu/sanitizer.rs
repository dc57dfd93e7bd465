//! The bugs that a device can be asked to look for, and how it tells of one.

use std::fmt;

use super::LoadedCode;
use crate::isa::{Lane, WaveInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Check {
    /// Accesses outside an allocation or the block's shared memory, or to freed memory
    Memory,
    /// Races on shared memory, and barriers that not all of a block can reach
    Races,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    pub memory: bool,
    pub races: bool,
}

impl Checks {
    pub fn any(self) -> bool {
        self.memory || self.races
    }
}

impl From<&[Check]> for Checks {
    fn from(checks: &[Check]) -> Self {
        Self { memory: checks.contains(&Check::Memory), races: checks.contains(&Check::Races) }
    }
}

/// What a check has found. The wave has not executed the instruction at its PC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The work-items that take part, of which the first is the stopped wave's.
    pub sites: Vec<Site>,
    /// The code that the sites are in.
    pub code: Vec<LoadedCode>,
    /// Whether the launch fails. If not, the wave goes on when resumed, as it would have with no
    /// check.
    pub is_fatal: bool,
}

/// One work-item's part in a violation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub act: Act,
    pub wave: WaveInfo,
    pub lane: Lane,
    /// The address of the instruction, and then one within each call that led to it.
    pub call_stack: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    /// A read. An atomic load is the same instruction as a plain one, so only the source can tell
    /// them apart.
    Read,
    /// A write, which may be an atomic store for the same reason.
    Write,
    Atomic,
    Wait,
    Spin,
    /// The end of a work-item that has not come to a barrier. Only the source can tell whether it
    /// has returned early.
    End,
}

impl fmt::Display for Act {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Atomic => "atomic operation",
            Self::Wait => "wait at a barrier",
            Self::Spin => "spin",
            Self::End => "end",
        })
    }
}
