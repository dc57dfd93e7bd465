//! The trap instructions in a process's memory, and the bytes that they hide.

use std::collections::BTreeMap;
use std::ops::Range;

use super::breakpoints::Breakpoint;
use crate::host::arch::TRAP;
use crate::host::{Host, Pid, Result};

#[derive(Clone, Debug)]
struct Trap {
    original: [u8; TRAP.len()],
    breakpoint: Breakpoint,
}

#[derive(Clone, Debug, Default)]
pub struct Traps(BTreeMap<u64, Trap>);

impl Traps {
    pub fn get(&self, address: u64) -> Option<&Breakpoint> {
        self.0.get(&address).map(|trap| &trap.breakpoint)
    }

    /// Inserting again replaces the conditions.
    pub fn insert(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        address: u64,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        let mut original = [0; TRAP.len()];
        host.read_exact(pid, address, &mut original)?;
        self.hide(address, &mut original);
        host.write(pid, address, &TRAP)?;
        self.0.insert(address, Trap { original, breakpoint });
        Ok(())
    }

    pub fn remove(&mut self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<()> {
        let result = self.lift(host, pid, address);
        self.0.remove(&address);
        result
    }

    /// Memory that has been unmapped since needs no mending.
    pub fn remove_all(&mut self, host: &mut dyn Host, pid: Pid) {
        for address in self.0.keys() {
            let _ = self.lift(host, pid, *address);
        }
        self.0.clear();
    }

    /// Puts the original bytes back until [`Traps::lower`].
    pub fn lift(&self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<()> {
        match self.0.get(&address) {
            // Another library may have been mapped here since, and must not get our old bytes.
            Some(trap) if is_trap(host, pid, address) => host.write(pid, address, &trap.original),
            _ => Ok(()),
        }
    }

    pub fn lower(&self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<()> {
        self.0.get(&address).map_or(Ok(()), |_| host.write(pid, address, &TRAP))
    }

    /// Turns bytes read from `address` into those that the program would have.
    pub fn hide(&self, address: u64, bytes: &mut [u8]) {
        for (at, trap) in self.0.range(reach(address, bytes.len())) {
            for (index, original) in indices(*at, address).zip(trap.original) {
                if let Some(byte) = bytes.get_mut(index) {
                    *byte = original;
                }
            }
        }
    }

    /// Writes to the program's memory, keeping the traps there.
    pub fn write(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        address: u64,
        data: &[u8],
    ) -> Result<()> {
        let mut trapped = data.to_vec();
        for at in self.0.range(reach(address, data.len())).map(|(at, _)| *at) {
            for (index, trap) in indices(at, address).zip(TRAP).filter(|(i, _)| *i < data.len()) {
                trapped[index] = trap;
            }
        }
        host.write(pid, address, &trapped)?;
        for (at, trap) in self.0.range_mut(reach(address, data.len())) {
            for (index, original) in indices(*at, address).zip(&mut trap.original) {
                *original = data.get(index).copied().unwrap_or(*original);
            }
        }
        Ok(())
    }
}

/// Whether memory holds a trap instruction here, ours or not.
pub fn is_trap(host: &dyn Host, pid: Pid, address: u64) -> bool {
    let mut bytes = [0; TRAP.len()];
    host.read_exact(pid, address, &mut bytes).is_ok() && bytes == TRAP
}

/// Where a trap must start to overlap these bytes.
fn reach(address: u64, length: usize) -> Range<u64> {
    address.saturating_sub(TRAP.len() as u64 - 1)..address.saturating_add(length as u64)
}

/// The place of each of a trap's bytes in a buffer that starts at `start`; huge if before it.
fn indices(trap: u64, start: u64) -> impl Iterator<Item = usize> {
    (0..TRAP.len() as u64).map(move |index| (trap + index).wrapping_sub(start) as usize)
}
