//! What a hardware back end tells of itself before it is started.

use std::fmt;

use super::{Backend, CoreFormat, FaultWatch};
use crate::diagnosis::Machine;
use crate::host::Pid;

/// Has the vendor's name, in a process that a back end has started to call its driver.
pub const HELPER_VARIABLE: &str = "WAVESTUB_HELPER";

/// A maker of GPUs, and how to recognize its machines and programs. Libraries go by how their file
/// names begin.
pub struct Vendor {
    /// The value of `--gpu`.
    pub name: &'static str,
    /// The GPU's name for the user, to follow "an" or "the".
    pub title: &'static str,
    /// The libraries that only a program with kernels for these GPUs links to.
    pub apis: &'static [&'static str],
    /// The libraries that reach these GPUs too, but that any program may link to, as through MPI.
    pub drivers: &'static [&'static str],
    /// A section that only such a program has, for one that has its runtime linked in.
    pub section: Option<&'static str>,
    /// How the names of these libraries' functions begin, before a capital.
    pub calls: &'static [&'static str],
    /// Whether there is such a GPU at all, usable or not.
    pub has_gpu: fn(&Machine) -> bool,
    /// Whether this machine's GPU is set up for debugging, for a vendor whose GPUs mostly drive a
    /// screen.
    pub is_set_up: Option<fn(&Machine) -> bool>,
    pub core_format: Option<CoreFormat>,
    pub fault_watch: Option<fn(Pid) -> Box<dyn FaultWatch>>,
    /// What this executable does when the back end has started it, with [`HELPER_VARIABLE`] set.
    pub helper: Option<fn()>,
    /// Starts the back end, doing nothing slow. Unless it `is_a_guess`, the user has asked for it
    /// by name.
    pub start: fn(is_a_guess: bool) -> Box<dyn Backend>,
}

impl Vendor {
    pub fn is_api(&self, library: &str) -> bool {
        self.apis.iter().any(|start| library.starts_with(start))
    }

    /// All the libraries through which a program reaches these GPUs.
    pub(super) fn libraries(&self) -> impl Iterator<Item = &'static str> {
        self.apis.iter().chain(self.drivers).copied()
    }

    pub(super) fn is_library(&self, library: &str) -> bool {
        self.libraries().any(|start| library.starts_with(start))
    }

    pub fn is_present(&self) -> bool {
        (self.has_gpu)(&Machine::here())
    }

    /// Whether this machine has such a GPU that is there to run kernels.
    pub(super) fn is_for_kernels(&self) -> bool {
        self.is_set_up.unwrap_or(self.has_gpu)(&Machine::here())
    }
}

impl PartialEq for Vendor {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Vendor {}

impl fmt::Debug for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
