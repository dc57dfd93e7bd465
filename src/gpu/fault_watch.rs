//! Hears of the faults of a process's kernels with no debugger attached, which would slow each launch.

use std::cell::Cell;
use std::os::fd::OwnedFd;

use super::{Device, Result};
use crate::host::shim::IoctlFilter;

/// Must be `1` in a process that is to have a [`FaultWatch`]. By itself it changes nothing.
pub const FAULT_WATCH_VARIABLE: &str = "WAVESTUB_SNAPSHOT";

/// Where a device that has been detached from holds its failed kernel still, until the process has ended.
pub type Keeper = Cell<Option<Box<dyn Device>>>;

/// A sign that a kernel has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    /// Only a debugger can tell: a wave has trapped, which an earlier debugger may have left behind.
    Trap,
    Fault,
    /// The fault's context is being destroyed, so no debugger can attach to it.
    LastChance,
}

/// Has a driver hold a failed kernel's waves, where it would throw them away. The program hears
/// nothing of the failure before [`FaultWatch::deliver`].
///
/// After an error the process needs an open device, or its faults would go unseen.
pub trait FaultWatch {
    /// Readies the driver's library, if it is there. Call it at each library that the process maps.
    fn prepare(&mut self) -> Result<()>;

    /// The process's calls that [`FaultWatch::on_ioctl`] must hear of from now on.
    fn filters(&self) -> Vec<IoctlFilter>;

    /// Takes in a call that the process is about to make.
    fn on_ioctl(&mut self, file: OwnedFd, request: u32, argument: u64) -> Result<Option<Alarm>>;

    /// Whether the process has run its driver.
    fn has_started(&self) -> bool;

    /// Whether the process has contexts that are being watched.
    fn is_active(&self) -> bool;

    /// No check follows the one that `is_last`, since the process is ending.
    fn check(&mut self, is_last: bool) -> Result<Option<Alarm>>;

    /// Takes in that the present state is no fault.
    fn dismiss(&mut self);

    /// Lets the program's calls fail, as they would have at once.
    fn deliver(&mut self) -> Result<()>;
}
