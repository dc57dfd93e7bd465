//! The trap instructions in a process's memory, and the bytes that they hide.

use std::collections::BTreeMap;
use std::ops::Range;

use super::breakpoints::Breakpoint;
use crate::host::arch::TRAP;
use crate::host::{Host, Pid, Result};

#[derive(Clone, Debug)]
struct Trap {
    original: [u8; TRAP.len()],
    /// The client's breakpoint, if it has one here.
    breakpoint: Option<Breakpoint>,
    /// What the debugger itself has the trap for.
    purposes: Vec<Purpose>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Client,
    /// To hear of new libraries.
    Loader,
    /// To hear of new GPU code, or to look for faults.
    Hook,
    /// To hear of a call into a GPU's runtime, and of its return.
    Call,
    Return,
    /// To follow the work that is given to a GPU.
    Work,
}

impl Purpose {
    pub fn is_for_api_call(&self) -> bool {
        matches!(self, Self::Call | Self::Return | Self::Work)
    }
}

#[derive(Clone, Debug, Default)]
pub struct BreakpointSites(BTreeMap<u64, Trap>);

impl BreakpointSites {
    pub fn get(&self, address: u64) -> Option<&Breakpoint> {
        self.0.get(&address)?.breakpoint.as_ref()
    }

    pub fn contains(&self, address: u64) -> bool {
        self.0.contains_key(&address)
    }

    /// Whether the program has a trap of its own under ours.
    pub fn is_permanent(&self, address: u64) -> bool {
        self.0.get(&address).is_some_and(|trap| trap.original == TRAP)
    }

    /// The breakpoints that outlast the client.
    pub fn lasting(&self) -> Vec<(u64, Breakpoint)> {
        let all = self.0.iter().filter_map(|(at, trap)| Some((*at, trap.breakpoint.clone()?)));
        all.filter(|(_, breakpoint)| breakpoint.outlasts_client).collect()
    }

    /// Where the debugger has traps for this purpose.
    pub fn serving(&self, purpose: Purpose) -> Vec<u64> {
        self.0
            .keys()
            .copied()
            .filter(|address| self.purposes(*address).contains(&purpose))
            .collect()
    }

    /// What the debugger has a trap here for, besides any breakpoint of the client's.
    pub fn purposes(&self, address: u64) -> &[Purpose] {
        self.0.get(&address).map_or(&[], |trap| &trap.purposes)
    }

    /// Inserting again replaces the conditions.
    pub fn insert(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        address: u64,
        breakpoint: Breakpoint,
    ) -> Result<()> {
        self.arm(host, pid, address).map(|trap| trap.breakpoint = Some(breakpoint))
    }

    /// Inserts a trap for a purpose of the debugger's own.
    pub fn add(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        address: u64,
        purpose: Purpose,
    ) -> Result<()> {
        let purposes = &mut self.arm(host, pid, address)?.purposes;
        if !purposes.contains(&purpose) {
            purposes.push(purpose);
        }
        Ok(())
    }

    fn arm(&mut self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<&mut Trap> {
        let mut original = [0; TRAP.len()];
        host.read_exact(pid, address, &mut original)?;
        self.hide(address, &mut original);
        host.write(pid, address, &TRAP)?;
        Ok(self.0.entry(address).or_insert(Trap {
            original,
            breakpoint: None,
            purposes: Vec::new(),
        }))
    }

    /// The trap stays while it has another purpose.
    pub fn remove(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        address: u64,
        purpose: Purpose,
    ) -> Result<()> {
        let Some(trap) = self.0.get_mut(&address) else { return Ok(()) };
        match purpose {
            Purpose::Client => trap.breakpoint = None,
            own => trap.purposes.retain(|other| *other != own),
        }
        if !trap.purposes.is_empty() || trap.breakpoint.is_some() {
            return Ok(());
        }
        // The user must hear of code that has vanished, but not of a process that has.
        let result = match host.read_exact(pid, address, &mut [0; TRAP.len()]) {
            Err(error) if !host.can_access(pid, address) => Err(error),
            _ => self.disarm(host, pid, address),
        };
        self.0.remove(&address);
        result
    }

    /// Memory that has been unmapped since needs no mending.
    pub fn remove_all(&mut self, host: &mut dyn Host, pid: Pid) {
        for address in self.0.keys() {
            let _ = self.disarm(host, pid, *address);
        }
        self.0.clear();
    }

    /// Puts the original bytes back until [`BreakpointSites::rearm`].
    pub fn disarm(&self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<()> {
        match self.0.get(&address) {
            // Another library may have been mapped here since, and must not get our old bytes.
            Some(trap) if is_trap(host, pid, address) => host.write(pid, address, &trap.original),
            _ => Ok(()),
        }
    }

    pub fn rearm(&self, host: &mut dyn Host, pid: Pid, address: u64) -> Result<()> {
        self.0.get(&address).map_or(Ok(()), |_| host.write(pid, address, &TRAP))
    }

    /// As much of the program's own code at `address` as can be read.
    pub fn read_code<'a>(
        &self,
        host: &dyn Host,
        pid: Pid,
        address: u64,
        buffer: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let count = host.read(pid, address, buffer).ok()?;
        self.hide(address, &mut buffer[..count]);
        Some(&buffer[..count])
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
