//! Why an instruction has not been executed.

use crate::isa::LaneMask;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    /// The faulting lanes, or none if no single lane is to blame.
    pub lanes: LaneMask,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    BadAccess,
    BadInstruction,
}
