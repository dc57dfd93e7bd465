//! The host's functions at whose start the devices are searched for faults, while they can still tell.

use std::collections::BTreeMap;

use super::handshake::LIBCUDA;
use crate::gpu::Program;

/// What a function is about to do. The driver's events for these come too late, or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    /// Destroys a context, and with it the fault that an SM remembers.
    Context,
    /// Unloads code, after which a fault's address names no line.
    Module,
    /// Runs the program's exit handlers, which unload all its modules one by one.
    Exit,
    /// Ends the process at once.
    Process,
}

const IN_LIBCUDA: &[(&str, Ending)] = &[
    ("cuCtxDestroy", Ending::Context),
    ("cuCtxDestroy_v2", Ending::Context),
    ("cuCtxDetach", Ending::Context),
    ("cuDevicePrimaryCtxRelease", Ending::Context),
    ("cuDevicePrimaryCtxRelease_v2", Ending::Context),
    ("cuDevicePrimaryCtxReset", Ending::Context),
    ("cuDevicePrimaryCtxReset_v2", Ending::Context),
    ("cuGreenCtxDestroy", Ending::Context),
    ("cuLibraryUnload", Ending::Module),
    ("cuModuleUnload", Ending::Module),
];
const IN_LIBC: &[(&str, Ending)] = &[("exit", Ending::Exit), ("_exit", Ending::Process)];

#[derive(Debug, Default)]
pub struct Hooks {
    endings: BTreeMap<u64, Ending>,
    is_exiting: bool,
}

impl Hooks {
    pub fn find(program: &mut dyn Program) -> Self {
        let mut endings = BTreeMap::new();
        for (library, functions) in [(LIBCUDA, IN_LIBCUDA), ("libc.so", IN_LIBC)] {
            let Some((file, bias)) = program.library(library) else { continue };
            for (name, ending) in functions {
                if let Some(address) = file.symbol(name) {
                    endings.insert(address.wrapping_add(bias), *ending);
                }
            }
        }
        Self { endings, is_exiting: false }
    }

    pub fn addresses(&self) -> Vec<u64> {
        self.endings.keys().copied().collect()
    }

    /// The address of `_exit`.
    pub fn of_exit(&self) -> Option<u64> {
        self.endings.iter().find(|(_, ending)| **ending == Ending::Process).map(|(at, _)| *at)
    }

    /// Takes in that a thread has reached a hook. Says whether the devices must be searched, which
    /// holds them up for some milliseconds.
    pub fn hit(&mut self, address: u64) -> bool {
        let ending = self.endings.get(&address).copied();
        self.is_exiting |= ending == Some(Ending::Exit);
        !(self.is_exiting && ending == Some(Ending::Module))
    }
}
