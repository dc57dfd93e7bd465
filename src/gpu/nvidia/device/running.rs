//! Lets the devices run, halts them, and finds out why their warps have stopped.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};

use super::{Activity, NvidiaDevice, connected};
use crate::gpu::nvidia::motion::{Exits, Motion, Parts};
use crate::gpu::nvidia::state;
use crate::gpu::{Error, Event, Fault, FaultKind, Reason, Result, Stop};

impl NvidiaDevice {
    fn parts(&mut self) -> Result<Parts<'_>> {
        Ok(Parts { api: connected(&mut self.api)?, code: &mut self.code, warps: &mut self.warps })
    }

    /// Suspends the devices that run, and finds out which of their warps have stopped.
    pub(super) fn halt(&mut self) -> Result<Vec<Stop>> {
        let halted = std::mem::take(&mut self.running);
        let Some(api) = self.api.as_mut().filter(|_| !halted.is_empty()) else {
            return Ok(Vec::new());
        };
        halted.iter().try_for_each(|device| api.suspend(*device))?;
        halted.iter().try_for_each(|device| self.warps.refresh(api, *device, false))?;
        self.cache.forget_warps();
        let idle = Motion::default();
        let motion = if let Activity::Running(motion) = &self.activity { motion } else { &idle };
        let mut stops = Vec::new();
        for (_, info, warp) in self.warps.iter().filter(|(slot, ..)| halted.contains(&slot.device))
        {
            let reason = match state::fault(warp) {
                Some(fault) => Some(Reason::Fault(fault)),
                None if !warp.is_broken => None,
                None if self.code.ever_planted.contains(&warp.pc()) => {
                    motion.reason(&mut self.code, &info, warp)
                }
                None => Some(Reason::Fault(Fault::new(
                    FaultKind::DebugTrap,
                    warp.active,
                    "the kernel has a breakpoint instruction of its own",
                ))),
            };
            stops.extend(reason.map(|reason| Stop { wave: info.id, reason }));
        }
        let ended = motion.steppers().filter(|wave| self.warps.get(*wave).is_err());
        stops.extend(ended.map(|wave| Stop { wave, reason: Reason::Ended }));
        self.note_faults(&stops);
        Ok(stops)
    }

    fn note_faults(&mut self, stops: &[Stop]) {
        let is_fatal = |stop: &Stop| matches!(&stop.reason, Reason::Fault(f) if f.kind != FaultKind::DebugTrap);
        self.has_faulted |= stops.iter().any(is_fatal);
    }

    /// The driver forgets a fault when it resumes, and would tell the program that all went well.
    pub(super) fn end_failed_program(&mut self) -> String {
        let _ = kill(self.pid, Signal::SIGKILL);
        "the program is killed, since after a stop the driver would report its failed kernel as a success".into()
    }

    /// Lets all devices run, once the warps that step are where a breakpoint can catch them.
    pub(super) fn run_all(&mut self, mut motion: Motion) -> Result<()> {
        let frontier = loop {
            let Ok(mut parts) = self.parts() else { break BTreeSet::new() };
            match motion.exits(&mut parts)? {
                Exits::At(frontier) => break frontier,
                Exits::AfterStepOf(wave) => {
                    if let Some(event) = motion.advance_with_block(&mut parts, wave)? {
                        self.stop_with(event);
                        return Ok(());
                    }
                }
            }
        };
        let devices: BTreeSet<_> = self.contexts.values().copied().collect();
        if let Some(api) = &mut self.api {
            self.code.sync(api, &frontier)?;
            devices.difference(&self.running).try_for_each(|device| api.resume(*device))?;
        }
        (self.running, self.activity) = (devices, Activity::Running(motion));
        Ok(())
    }

    pub(super) fn stop_with(&mut self, event: Event) {
        if let Event::Stopped(stops) = &event {
            self.note_faults(stops);
        }
        self.cache.forget_warps();
        self.activity = Activity::Suspended;
        self.events.push_back(event);
    }

    pub(super) fn suspended(&mut self) -> Result<()> {
        if !matches!(self.activity, Activity::Suspended) {
            return Err(Error::running());
        }
        // A device that has got its first context meanwhile started out running.
        let stops = self.halt()?;
        self.events.extend((!stops.is_empty()).then_some(Event::Stopped(stops)));
        Ok(())
    }
}
