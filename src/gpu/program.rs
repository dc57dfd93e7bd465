//! The host process, for a device whose driver must be told from inside that it is being debugged.

use std::time::Duration;

use super::Result;
use crate::host::elf::Elf;

/// The process that a device attaches to. Only the thread that is loading a library, or else every
/// thread, is stopped.
pub trait Program {
    /// The loaded library whose file name begins so, and its bias.
    fn library(&mut self, name: &str) -> Option<(Elf, u64)>;

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Result<()>;

    fn write(&mut self, address: u64, data: &[u8]) -> Result<()>;

    /// Has one thread call a function that takes no arguments, while the others run, and puts its
    /// registers back.
    fn call(&mut self, function: u64) -> Result<()>;

    /// Lets every thread run until `is_done`, and says whether that came in time.
    fn run_until(&mut self, limit: Duration, is_done: &mut dyn FnMut() -> bool) -> bool;
}

/// How the debugger came to have a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachKind {
    /// The debugger has seen all that the process has done with its libraries.
    Early,
    /// The process is the child of a fork, and has yet to run.
    Inherited,
    /// The process may have been using its GPU for some time.
    Late,
}
