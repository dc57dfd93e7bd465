//! Lets the devices run, halts them, and finds out why their warps have stopped.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};

use super::{Activity, Health, NvidiaDevice};
use crate::gpu::nvidia::faults::{self, EndedWarp, Search};
use crate::gpu::nvidia::mover::Mover;
use crate::gpu::nvidia::run_control::{Exits, WarpRun};
use crate::gpu::{Error, Event, Fault, FaultKind, Reason, Result, Stop};
use crate::isa::nvidia::INSTRUCTION_SIZE;

impl NvidiaDevice {
    fn mover(&mut self) -> Result<Mover<'_>> {
        Ok(Mover { api: self.stage.require_api()?, code: &mut self.code, warps: &mut self.warps })
    }

    /// Suspends the devices that run, and finds out which of their warps have stopped.
    pub(super) fn halt(&mut self) -> Result<Vec<Stop>> {
        let halted = std::mem::take(&mut self.running);
        let Some(api) = self.stage.api_mut().filter(|_| !halted.is_empty()) else {
            return Ok(Vec::new());
        };
        halted.iter().try_for_each(|device| api.suspend(*device))?;
        halted.iter().try_for_each(|device| self.warps.refresh(api, *device, None))?;
        self.cache.forget_warps();
        let idle = WarpRun::default();
        let run = if let Activity::Running(run) = &self.activity { run } else { &idle };
        let (mut stops, mut broken, mut trapped) = (Vec::new(), BTreeSet::new(), Vec::new());
        for (slot, info, warp) in
            self.warps.iter().filter(|(slot, ..)| halted.contains(&slot.device))
        {
            let pc = warp.pc();
            if warp.is_broken {
                broken.insert(info.id);
            }
            let executed = (warp.is_broken && !self.code.is_inserted(pc))
                .then(|| self.code.fatal_trap(pc.wrapping_sub(INSTRUCTION_SIZE)))
                .flatten();
            let reason = match (faults::of_warp(warp), executed) {
                (Some(fault), _) => Some(Reason::Fault(fault)),
                (None, Some(trap)) => {
                    let fault = faults::of_trap(api, slot, warp, trap)?;
                    if fault.is_some() {
                        trapped.push(info.id);
                    }
                    fault.map(Reason::Fault)
                }
                _ if !warp.is_broken => None,
                _ if self.code.ever_inserted.contains(&pc) => {
                    run.reason(&mut self.code, &info, warp)
                }
                _ => Some(Reason::Fault(Fault::new(
                    FaultKind::DebugTrap,
                    warp.active,
                    faults::OWN_BREAKPOINT,
                ))),
            };
            if let Some(reason) = reason {
                stops.push(Stop { wave: info.id, reason });
            }
        }
        let ended = run.steppers().filter(|wave| self.warps.get(*wave).is_err());
        stops.extend(ended.map(|wave| Stop { wave, reason: Reason::Ended }));
        for wave in trapped {
            self.warps.rewind(wave);
        }
        // While warps keep hitting breakpoints, the program is not about to end.
        let search = if broken.is_empty() { Search::Full } else { Search::Quick };
        self.warps.unblocked.extend(broken);
        self.note_faults(&stops);
        stops.extend(self.faults_of_ended_warps(search)?);
        Ok(stops)
    }

    fn note_faults(&mut self, stops: &[Stop]) {
        for stop in stops {
            if let Reason::Fault(fault) = &stop.reason {
                let is_brkpt = fault.kind == FaultKind::DebugTrap;
                self.health =
                    self.health.max(if is_brkpt { Health::AtBrkpt } else { Health::Faulted });
            }
        }
    }

    /// The faults that SMs remember, each with its instruction, unless one has been reported.
    pub(super) fn hidden_faults(&mut self, search: Search) -> Result<Vec<(Fault, u64)>> {
        let mut found = Vec::new();
        let Some(api) = self.stage.api_mut().filter(|_| self.health != Health::Faulted) else {
            return Ok(found);
        };
        for (&device, &sm_count) in &self.sm_counts {
            found.extend(faults::of_sms(api, device, sm_count, search)?);
        }
        Ok(found)
    }

    /// Finds the faults that the driver raises no event for, because their warps have ended.
    fn faults_of_ended_warps(&mut self, search: Search) -> Result<Vec<Stop>> {
        let mut stops = Vec::new();
        for (fault, pc) in self.hidden_faults(search)? {
            let wave = self.warps.new_id();
            self.ended_warps.push(EndedWarp::new(wave, pc));
            stops.push(Stop { wave, reason: Reason::Fault(fault) });
        }
        self.note_faults(&stops);
        Ok(stops)
    }

    /// Halts the devices that run, and reports their stops, or lets them go on if they have none.
    pub(super) fn collect_stops(&mut self) -> Result<()> {
        let stops = self.halt()?;
        match std::mem::take(&mut self.activity) {
            Activity::Running(run) if stops.is_empty() => self.run_all(run)?,
            activity if stops.is_empty() => self.activity = activity,
            _ => self.stop_with(Event::Stopped(stops)),
        }
        Ok(())
    }

    /// Makes the next move of the few warps that run, if any do.
    pub(super) fn advance_run(&mut self) -> Result<()> {
        let (Activity::Moving(run), Some(api)) = (&mut self.activity, self.stage.api_mut()) else {
            return Ok(());
        };
        let mut mover = Mover { api, code: &mut self.code, warps: &mut self.warps };
        match run.advance(&mut mover)? {
            Some(Event::Stopped(mut stops)) => {
                self.note_faults(&stops);
                let has_ended = stops.iter().any(|stop| stop.reason == Reason::Ended);
                let search = if has_ended { Search::Full } else { Search::Quick };
                stops.extend(self.faults_of_ended_warps(search)?);
                self.stop_with(Event::Stopped(stops));
            }
            Some(event) => self.stop_with(event),
            None => {}
        }
        Ok(())
    }

    /// Kills a program whose kernel has failed, and returns what to tell the user. The driver
    /// forgets a fault when it resumes, and would tell the program that all went well.
    pub(super) fn end_failed_program(&mut self) -> String {
        let _ = kill(self.pid, Signal::SIGKILL);
        "the program is killed, since after a stop the driver would report its failed kernel as a success".into()
    }

    /// Lets all devices run, once the warps that step are where a breakpoint can catch them.
    pub(super) fn run_all(&mut self, mut run: WarpRun) -> Result<()> {
        let frontier = loop {
            let Ok(mut mover) = self.mover() else { break BTreeSet::new() };
            match run.exits(&mut mover)? {
                Exits::At(frontier) => break frontier,
                Exits::AfterStepOf(wave) => {
                    if let Some(event) = run.advance_with_block(&mut mover, wave)? {
                        self.stop_with(event);
                        return Ok(());
                    }
                }
            }
        };
        if let Ok(mut mover) = self.mover() {
            let stopped = Vec::from_iter(mover.warps.unblocked.iter().copied());
            let traps = mover.coming_traps(&stopped)?;
            if !traps.is_empty() {
                self.stop_with(Event::Stopped(traps));
                return Ok(());
            }
        }
        self.warps.unblocked.clear();
        self.warps.in_trap_handler.clear();
        let devices: BTreeSet<_> = self.sm_counts.keys().copied().collect();
        if let Some(api) = self.stage.api_mut() {
            self.code.sync(api, &frontier)?;
            devices.difference(&self.running).try_for_each(|device| api.resume(*device))?;
        }
        self.running = devices;
        self.activity = Activity::Running(run);
        Ok(())
    }

    pub(super) fn stop_with(&mut self, event: Event) {
        if let Event::Stopped(stops) = &event {
            self.note_faults(stops);
        }
        self.cache.forget_warps();
        self.activity = Activity::Suspended;
        self.events.push(event);
    }

    /// Fails unless the debugger has suspended the devices.
    pub(super) fn require_suspended(&mut self) -> Result<()> {
        if !matches!(self.activity, Activity::Suspended) {
            return Err(Error::running());
        }
        // A device that has got its first context meanwhile started out running.
        let stops = self.halt()?;
        if !stops.is_empty() {
            self.events.push(Event::Stopped(stops));
        }
        Ok(())
    }
}
