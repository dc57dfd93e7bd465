//! Tells the GPU's memory from the host's, and both from addresses that are only reserved.
//!
//! The library reads all three through `/proc/PID/mem`, where the last kind gives zeros.

use std::ops::Range;

use nix::unistd::Pid;

use crate::host::maps;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Host,
    /// The device owns the memory up to `end`.
    Device {
        end: u64,
    },
    Nobody,
}

pub struct Owners {
    pid: Pid,
    /// The device's mapping that was last found, since the list of them may be long.
    recent: Range<u64>,
}

impl Owners {
    pub fn new(pid: Pid) -> Self {
        Self { pid, recent: 0..0 }
    }

    pub fn forget(&mut self) {
        self.recent = 0..0;
    }

    pub fn of(&mut self, address: u64) -> Owner {
        if maps::is_readable(self.pid, address) {
            return Owner::Host;
        }
        if !self.recent.contains(&address) {
            // The driver's memory is a shared mapping of its device file.
            let is_it =
                |mapping: &maps::Mapping| mapping.is_shared && mapping.range.contains(&address);
            let Some(mapping) = maps::read(self.pid).into_iter().find(is_it) else {
                return Owner::Nobody;
            };
            self.recent = mapping.range;
        }
        Owner::Device { end: self.recent.end }
    }
}
