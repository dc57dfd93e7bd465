//! The bugs that a device can be asked to look for, and how it tells of one.

use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use super::LoadedCode;
use crate::host::symbols::Frame;
use crate::isa::{Isa, Lane, Space, WaveInfo, WaveState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// Accesses outside an object or to freed memory, and bad copies, fills, frees and launches
    Memory,
    /// Accesses with nothing to order them, and barriers and waits that cannot end
    Races,
    /// Uses of memory that nothing has written, and of shuffles from lanes that are not there
    Uninit,
    /// The place where a NaN or an infinity is made from finite numbers
    Nans,
    /// What is still allocated at the end
    Leaks,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    pub memory: bool,
    pub races: bool,
    pub uninit: bool,
    pub nans: bool,
    pub leaks: bool,
    /// Varies the order of blocks and waves.
    pub seed: Option<u64>,
}

impl Checks {
    pub fn any(self) -> bool {
        self.looks_at_waves() || self.leaks
    }

    pub fn looks_at_waves(self) -> bool {
        self.memory || self.races || self.uninit || self.nans
    }
}

impl From<&[Check]> for Checks {
    fn from(checks: &[Check]) -> Self {
        let all = [Check::Memory, Check::Races, Check::Uninit, Check::Nans, Check::Leaks];
        let [memory, races, uninit, nans, leaks] = all.map(|check| checks.contains(&check));
        Self { memory, races, uninit, nans, leaks, seed: None }
    }
}

/// What a check has found. If a wave has stopped for it, that has not executed the instruction at
/// its PC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    /// The work-items that take part, of which the first is the stopped wave's.
    pub sites: Vec<Site>,
    /// The host's calls that take part.
    pub calls: Vec<HostCall>,
    /// The code that the sites are in.
    pub code: Vec<LoadedCode>,
    /// Whether the launch fails. If not, the wave goes on when resumed, as it would have with no
    /// check.
    pub is_fatal: bool,
    pub proviso: Proviso,
}

/// What the source must show for a violation to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Proviso {
    #[default]
    None,
    InOwnCode,
    InMathsLibrary,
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
    /// What makes an undefined value matter.
    Use,
    Shuffle,
    Arithmetic,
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
            Self::Use => "use",
            Self::Shuffle => "shuffle",
            Self::Arithmetic => "arithmetic",
        })
    }
}

/// One call's part in a violation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostCall {
    pub deed: Deed,
    /// Innermost first, each with the number of the call that it is in.
    pub frames: Vec<(usize, Frame)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Deed {
    Launch,
    Allocation,
    Free,
    Copy,
    Fill,
    /// A call that has failed.
    Call,
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Launch => "launched",
            Self::Allocation => "allocated",
            Self::Free => "freed",
            Self::Copy => "copied",
            Self::Fill => "filled",
            Self::Call => "called",
        })
    }
}

/// Tells a device what only the source shows. That takes the layers above, which put a maker here.
pub static SOURCE_READER: OnceLock<fn() -> Box<dyn SourceReader>> = OnceLock::new();

pub trait SourceReader {
    /// The answer holds for every access with this call stack.
    fn subscript(
        &mut self,
        query: &SubscriptQuery<'_>,
        wave: &mut dyn WaveState,
    ) -> Option<Subscript>;
}

/// An access that a lane is about to make.
#[derive(Clone, Copy)]
pub struct SubscriptQuery<'a> {
    pub isa: &'static dyn Isa,
    pub code: &'a [LoadedCode],
    pub call_stack: &'a [u64],
    pub act: Act,
    pub space: Space,
    pub lane: Lane,
}

/// What an access goes through in the source.
pub struct Subscript {
    pub array: Option<NamedArray>,
    /// That of a pointer's target.
    pub alignment: Option<u64>,
}

pub struct NamedArray {
    pub name: String,
    pub space: Space,
    pub range: Range<u64>,
}
