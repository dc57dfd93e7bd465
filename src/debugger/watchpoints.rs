//! Watchpoints, and what a process has in the processor's debug registers.

use std::collections::HashMap;
use std::ops::Range;

use super::breakpoints::Breakpoint;
use super::events::StopReason;
use crate::gpu::Access;
use crate::host::{HardwarePoint, Host, Pid, Result, Trigger};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watchpoint {
    pub access: Access,
    pub address: u64,
    pub length: u64,
}

impl Watchpoint {
    pub(super) fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.length)
    }

    pub(super) fn on_processor(&self) -> HardwarePoint {
        let trigger =
            if self.access == Access::Write { Trigger::Write } else { Trigger::ReadOrWrite };
        HardwarePoint { trigger, address: self.address, length: self.length }
    }
}

/// A watchpoint in the processor's debug registers.
#[derive(Clone, Debug)]
struct HostWatch {
    watchpoint: Watchpoint,
    /// The same as the client has it, which for a managed variable is at another address.
    asked: Watchpoint,
    /// The processor cannot watch for reads alone, so an access that changes this is a write.
    value: Vec<u8>,
}

impl HostWatch {
    /// Says whether a read watchpoint's value has changed since the last look.
    fn refresh(&mut self, host: &dyn Host, pid: Pid) -> bool {
        let old = self.value.clone();
        let _ = host.read(pid, self.watchpoint.address, &mut self.value);
        old != self.value
    }
}

/// More than the debug registers of any processor cover.
const MAX_KEPT_LENGTH: u64 = 4096;

/// The hardware breakpoints and watchpoints of one process. No change takes effect before
/// [`HardwarePoints::install`].
#[derive(Clone, Debug, Default)]
pub struct HardwarePoints {
    breakpoints: HashMap<u64, Breakpoint>,
    /// One entry for each request, so that equal ones are counted.
    watchpoints: Vec<HostWatch>,
}

impl HardwarePoints {
    /// Gives the points to the host. If the debug registers cannot hold them, the host keeps the old.
    pub fn install(&self, host: &mut dyn Host, pid: Pid) -> Result<()> {
        let watchpoints = self.watchpoints.iter().map(|watch| watch.watchpoint.on_processor());
        let breakpoints = self.breakpoints.keys().copied().map(HardwarePoint::breakpoint);
        host.set_hardware_points(pid, &Vec::from_iter(watchpoints.chain(breakpoints)))
    }

    pub fn breakpoint(&self, address: u64) -> Option<&Breakpoint> {
        self.breakpoints.get(&address)
    }

    pub fn insert_breakpoint(&mut self, address: u64, breakpoint: Breakpoint) {
        self.breakpoints.insert(address, breakpoint);
    }

    pub fn remove_breakpoint(&mut self, address: u64) {
        self.breakpoints.remove(&address);
    }

    /// Adds the client's watchpoint `asked`, whose bytes the host has at `address`.
    pub fn insert_watchpoint(
        &mut self,
        host: &dyn Host,
        pid: Pid,
        asked: Watchpoint,
        address: u64,
    ) {
        let kept = if asked.access == Access::Read { asked.length } else { 0 };
        let value = vec![0; kept.min(MAX_KEPT_LENGTH) as usize];
        let mut watch = HostWatch { watchpoint: Watchpoint { address, ..asked }, asked, value };
        watch.refresh(host, pid);
        self.watchpoints.push(watch);
    }

    /// Says whether there was such a watchpoint.
    pub fn remove_watchpoint(&mut self, asked: Watchpoint) -> bool {
        let index = self.watchpoints.iter().position(|watch| watch.asked == asked);
        index.map(|index| self.watchpoints.remove(index)).is_some()
    }

    /// Takes what memory holds now for the values of the read watchpoints.
    pub fn refresh_values(&mut self, host: &dyn Host, pid: Pid) {
        for watch in &mut self.watchpoints {
            watch.refresh(host, pid);
        }
    }

    /// What the client must hear of a hit in this piece of a watchpoint.
    pub fn on_watchpoint(
        &mut self,
        host: &dyn Host,
        pid: Pid,
        piece: HardwarePoint,
    ) -> Option<StopReason> {
        let mut is_write = piece.trigger == Trigger::Write;
        let mut wanted = Vec::new();
        let mut named = piece.address;
        for watch in &mut self.watchpoints {
            let Watchpoint { access, address, length } = watch.watchpoint;
            if address < piece.address + piece.length && piece.address < address + length {
                is_write |= watch.refresh(host, pid);
                wanted.push(access);
                named = piece.address.wrapping_add(watch.asked.address.wrapping_sub(address));
            }
        }
        let kinds = [if is_write { Access::Write } else { Access::Read }, Access::Any];
        let access = kinds.into_iter().find(|access| wanted.contains(access))?;
        Some(StopReason::Watch { access, address: named })
    }
}
