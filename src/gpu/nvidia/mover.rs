//! The driver's ways to move warps, and what must be known about a warp before using them.

use std::collections::BTreeSet;

use super::api::Api;
use super::code::Code;
use super::faults;
use super::warps::Warps;
use crate::gpu::{Reason, Result, Stop};
use crate::isa::WaveId;
use crate::isa::nvidia::Control;

/// The parts of a suspended device that it takes to move warps.
pub struct Mover<'a> {
    pub api: &'a mut Api,
    pub code: &'a mut Code,
    pub warps: &'a mut Warps,
}

impl Mover<'_> {
    pub fn pc(&self, wave: WaveId) -> Result<u64> {
        Ok(self.warps.get(wave)?.2.pc())
    }

    pub fn control(&mut self, wave: WaveId) -> Result<Control> {
        self.code.control(self.api, self.pc(wave)?)
    }

    /// The address of the barrier at which a warp may be waiting. The driver does not tell if it is.
    pub fn awaited_barrier(&mut self, wave: WaveId) -> Result<Option<u64>> {
        if self.warps.unblocked.contains(&wave) {
            return Ok(None);
        }
        self.code.barrier_before(self.api, self.pc(wave)?)
    }

    /// The fault of each of these warps that is about to execute a trap. The driver would take a
    /// warp that has stopped there past the trap, as if that were a breakpoint.
    pub fn coming_traps(&mut self, waves: &[WaveId]) -> Result<Vec<Stop>> {
        let mut stops = Vec::new();
        for &wave in waves {
            let Ok((slot, _, warp)) = self.warps.get(wave) else { continue };
            let Some(trap) = self.code.fatal_trap(warp.pc()) else { continue };
            if let Some(fault) = faults::of_trap(self.api, slot, warp, trap)? {
                stops.push(Stop { wave, reason: Reason::Fault(fault) });
            }
        }
        Ok(stops)
    }

    pub fn step(&mut self, wave: WaveId) -> Result<()> {
        self.api.step(self.warps.get(wave)?.0)
    }

    /// Runs warps of one SM until one of them meets the frontier. Says whether the driver would.
    pub fn run(&mut self, waves: &[WaveId], mut frontier: BTreeSet<u64>) -> Result<bool> {
        let (slot, _, _) = self.warps.get(waves[0])?;
        let (mut mask, mut pcs) = (0, Vec::new());
        for &wave in waves {
            mask |= 1 << self.warps.get(wave)?.0.warp;
            pcs.push(self.pc(wave)?);
        }
        // The call sets a breakpoint of its own at the target, and takes it out afterwards.
        let is_spare = |address: &u64| {
            !pcs.contains(address)
                && !self.code.wanted.contains(address)
                && self.code.fatal_trap(*address).is_none()
        };
        let target = frontier.iter().copied().find(is_spare);
        let Some(target) = target.or_else(|| self.code.padding_after(pcs[0])) else {
            return Ok(false);
        };
        frontier.remove(&target);
        self.code.sync(self.api, &frontier)?;
        self.api.run_until(slot.device, slot.sm, mask, target)
    }
}
