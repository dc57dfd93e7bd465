//! Watchpoints: on the processor, on the GPU, or on both where both can reach the memory.

use super::gpu::Reach;
use super::{Debugger, Result};
use crate::gpu::Access;
use crate::host::{HardwarePoint, Pid, Trigger};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Watchpoint {
    pub access: Access,
    pub address: u64,
    pub length: u64,
}

impl Watchpoint {
    /// The processor cannot watch for reads alone; gdb tells them apart by the value.
    fn on_processor(&self) -> HardwarePoint {
        let trigger =
            if self.access == Access::Write { Trigger::Write } else { Trigger::ReadOrWrite };
        HardwarePoint { trigger, address: self.address, length: self.length }
    }
}

impl Debugger {
    pub fn insert_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let (process, host) = self.process_and_host(pid)?;
        let reach = match &mut process.gpu {
            Some(gpu) => gpu.insert_watchpoint(watchpoint, host)?,
            None => Reach::Host,
        };
        if reach == Reach::DeviceOnly {
            return Ok(());
        }
        process.hardware_watchpoints.push(watchpoint.on_processor());
        self.install_hardware_points(pid)
            .inspect_err(|_| drop(self.remove_watchpoint(pid, watchpoint)))
    }

    pub fn remove_watchpoint(&mut self, pid: Pid, watchpoint: Watchpoint) -> Result<()> {
        let process = self.process_mut(pid)?;
        if let Some(gpu) = &mut process.gpu {
            gpu.remove_watchpoint(watchpoint)?;
        }
        let points = &mut process.hardware_watchpoints;
        let Some(index) = points.iter().position(|point| *point == watchpoint.on_processor())
        else {
            return Ok(());
        };
        points.remove(index);
        self.install_hardware_points(pid)
    }
}
