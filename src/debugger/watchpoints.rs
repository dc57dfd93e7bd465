//! Watchpoints: on the processor, on the GPU, or on both where both can reach the memory.

use super::gpu::Reach;
use super::page_watch::PageWatch;
use super::{Debugger, Result, StopReason};
use crate::gpu::Access;
use crate::host::{HardwarePoint, Host, Pid, Trigger};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watchpoint {
    pub access: Access,
    pub address: u64,
    pub length: u64,
}

impl Watchpoint {
    pub(super) fn on_processor(&self) -> HardwarePoint {
        let trigger =
            if self.access == Access::Write { Trigger::Write } else { Trigger::ReadOrWrite };
        HardwarePoint { trigger, address: self.address, length: self.length }
    }
}

/// A watchpoint in the processor's debug registers.
#[derive(Clone, Debug)]
pub struct HostWatch {
    pub watchpoint: Watchpoint,
    /// The same as the client has it, which for a managed variable is at another address.
    asked: Watchpoint,
    /// The processor cannot watch for reads alone, so an access that changes this is a write.
    value: Vec<u8>,
}

impl HostWatch {
    /// Says whether a read watchpoint's value has changed since the last look.
    pub fn look(&mut self, host: &dyn Host, pid: Pid) -> bool {
        let old = self.value.clone();
        let _ = host.read(pid, self.watchpoint.address, &mut self.value);
        old != self.value
    }
}

/// More than the debug registers of any processor cover.
const LONGEST: u64 = 4096;

impl Debugger {
    /// What the client must hear of a hit in this piece of a watchpoint.
    pub(super) fn at_watchpoint(&mut self, pid: Pid, piece: HardwarePoint) -> Option<StopReason> {
        let (process, host) = self.process_and_host(pid).ok()?;
        let (mut is_write, mut wanted) = (piece.trigger == Trigger::Write, Vec::new());
        let mut named = piece.address;
        for watch in &mut process.hardware_watchpoints {
            let Watchpoint { access, address, length } = watch.watchpoint;
            if address < piece.address + piece.length && piece.address < address + length {
                is_write |= watch.look(host, pid);
                wanted.push(access);
                named = piece.address.wrapping_add(watch.asked.address.wrapping_sub(address));
            }
        }
        let kinds = [if is_write { Access::Write } else { Access::Read }, Access::Any];
        let access = kinds.into_iter().find(|access| wanted.contains(access))?;
        Some(StopReason::Watch { access, address: named })
    }

    pub fn insert_watchpoint(&mut self, pid: Pid, asked: Watchpoint) -> Result<()> {
        let (process, host) = self.process_and_host(pid)?;
        let reach = match &mut process.gpu {
            Some(gpu) => gpu.insert_watchpoint(asked, host)?,
            None => Reach::Host(asked.address),
        };
        let Reach::Host(address) = reach else { return Ok(()) };
        let watchpoint = Watchpoint { address, ..asked };
        let kept = if watchpoint.access == Access::Read { watchpoint.length } else { 0 };
        let mut watch = HostWatch { watchpoint, asked, value: vec![0; kept.min(LONGEST) as usize] };
        watch.look(host, pid);
        process.hardware_watchpoints.push(watch);
        let Err(error) = self.install_hardware_points(pid) else { return Ok(()) };
        let _ = self.remove_watchpoint(pid, asked);
        let (process, host) = self.process_and_host(pid)?;
        let watch = process.may_be_fenced().then(|| PageWatch::new(host, pid, watchpoint));
        let watch = watch.flatten().ok_or(error)?;
        self.change_page_watches(pid, |all| all.push(watch))
    }

    pub fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let process = self.process_mut(pid)?;
        if let Some(gpu) = &mut process.gpu {
            gpu.remove_watchpoint(watchpoint)?;
        }
        let points = &mut process.hardware_watchpoints;
        let Some(index) = points.iter().position(|watch| watch.asked == watchpoint) else {
            let index = process.page_watches.iter().position(|it| it.watchpoint == watchpoint);
            let remove = |index| self.change_page_watches(pid, |all| drop(all.remove(index)));
            return index.map_or(Ok(()), remove);
        };
        points.remove(index);
        self.install_hardware_points(pid)
    }
}
