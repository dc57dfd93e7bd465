//! The host process, for a device whose driver must be told from inside that it is being debugged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Result;
use crate::host::elf::Elf;

/// The process that a device attaches to. Only the thread that is loading a library, or else every
/// thread, is stopped.
pub trait Program {
    /// The program's own file and its libraries, each with its bias.
    fn files(&mut self) -> Vec<(PathBuf, u64)>;

    fn open(&mut self, file: &Path) -> Option<Elf>;

    /// The loaded library whose file name begins so, and its bias.
    fn library(&mut self, name: &str) -> Option<(Elf, u64)> {
        let is_named = |(path, _): &(PathBuf, u64)| {
            path.file_name()
                .is_some_and(|file| file.as_encoded_bytes().starts_with(name.as_bytes()))
        };
        let (path, bias) = self.files().into_iter().find(is_named)?;
        Some((self.open(&path)?, bias))
    }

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
