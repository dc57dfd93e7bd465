//! Turns the finding that is due into a stop of a thread, with the right lane in focus.

use super::Gpu;
use super::findings::{Finding, Kind, Offer};
use super::queue::Ticket;
use crate::debugger::{ResumeKind, StopEvent, StopReason};
use crate::gpu::{Fault, FaultKind};
use crate::host::{Host, Signal};
use crate::isa::{LaneMask, WaveId, WaveInfo, WaveState};

/// The fault that the client last heard of, until the device goes on.
#[derive(Debug)]
pub struct LastFault {
    pub text: String,
    pub waves: Vec<WaveId>,
    /// It is only a check's report, and the wave can go on.
    pub is_survived: bool,
}

impl Gpu {
    pub fn take_report(&mut self, host: &dyn Host) -> Option<StopEvent> {
        let ticket = self.due(host)?;
        let Finding { wave, kind, .. } = self.findings.remove(ticket)?;
        self.hold();
        let info = match self.roster.get(wave) {
            Some(listed) => listed.info,
            None => self.device.wave(wave).ok()?.info(),
        };
        let pc = self.pc(wave).unwrap_or_default();
        let active = self.active_lanes(wave).unwrap_or_default();
        let breakpoint = self.breakpoints.set.get(&pc).cloned();
        let (reason, wanted) = match &kind {
            Kind::Match { lane, .. } => {
                (StopReason::Breakpoint { hardware: false }, LaneMask::only(*lane))
            }
            Kind::Launched => {
                let kernel = self.kernel_name(info.entry);
                let (grid, block) = (info.grid_dim, info.block_dim);
                self.messages.push(format!("launch of {kernel}: grid {grid}, block {block}"));
                (StopReason::Signal(Signal::TRAP), active)
            }
            Kind::Hit { .. } | Kind::Moved | Kind::Stepped | Kind::Ended => {
                (StopReason::Stepped, LaneMask(0))
            }
            Kind::Watch { watchpoint, lanes } => (
                StopReason::Watch { access: watchpoint.access, address: watchpoint.address },
                *lanes,
            ),
            Kind::Fault(fault) => {
                let explained = self.explain(fault, &info);
                self.messages.push(explained.text.clone());
                self.last_fault = Some(explained);
                (
                    StopReason::Signal(signal(fault.kind)),
                    if fault.lanes.is_empty() { active } else { fault.lanes },
                )
            }
            Kind::Halted(signal) => {
                (signal.map_or(StopReason::Halted, StopReason::Signal), LaneMask(0))
            }
        };
        if matches!(kind, Kind::Stepped) {
            self.enter_stub(wave, pc);
        }
        let listed = self.enlist(info);
        let origin = listed.offer.map_or(listed.lane, |offer| offer.origin);
        if !wanted.contains(listed.lane) {
            listed.lane = wanted.first().unwrap_or(listed.lane);
        }
        let hit = match kind {
            Kind::Match { address, rest, .. } => Some((address, rest)),
            _ => breakpoint.as_ref().map(|_| (pc, active.without(listed.lane))),
        };
        listed.offer = Some(Offer { hit, is_cause: matches!(kind, Kind::Match { .. }), origin });
        listed
            .displaced
            .take_if(|displaced| displaced.is_jump && !matches!(reason, StopReason::Signal(_)));
        let was_halting = matches!(listed.goal.take(), Some(ResumeKind::Stop(_)));
        let reason =
            if was_halting && reason == StopReason::Stepped { StopReason::Halted } else { reason };
        self.choose_reporter(wave, &kind);
        let thread = self.roster.get(wave)?.thread;
        if let Some(breakpoint) = breakpoint {
            self.control.offered = breakpoint;
        }
        self.control.was_reported(wave);
        Some(StopEvent { thread, reason })
    }

    /// Puts a fault into words. The same one in other waves of the launch needs no stop.
    fn explain(&mut self, fault: &Fault, info: &WaveInfo) -> LastFault {
        let mut waves = vec![info.id];
        if let Some(violation) = &fault.violation {
            let text = self.violations.describe(fault);
            return LastFault { text, waves, is_survived: !violation.is_fatal };
        }
        let (device, pc) = (&mut self.device, |state: &mut dyn WaveState| state.pc().ok());
        let place = device.wave(info.id).ok().and_then(|mut state| pc(state.as_mut()));
        let is_same = |(_, other): &(Ticket, &Finding)| {
            let is_alike = matches!(&other.kind, Kind::Fault(other) if other.kind == fault.kind);
            let is_here = |mut state: Box<dyn WaveState + '_>| {
                state.info().launch == info.launch && pc(state.as_mut()) == place
            };
            is_alike
                && fault.kind != FaultKind::DebugTrap
                && device.wave(other.wave).is_ok_and(is_here)
        };
        let same = self.findings.from(Ticket::MIN).filter(is_same);
        let same: Vec<_> = same.map(|(ticket, _)| ticket).collect();
        waves.extend(same.iter().filter_map(|ticket| Some(self.findings.remove(*ticket)?.wave)));
        let mut text = format!("{}: {}", self.wave_name(info), fault.text);
        if fault.lanes.is_empty() {
            text += " (the device does not say in which lane)";
        }
        if let others @ 1.. = same.len() {
            text += &format!("; {others} more of this launch's waves did the same here");
        }
        LastFault { text, waves, is_survived: false }
    }
}

fn signal(fault: FaultKind) -> Signal {
    match fault {
        FaultKind::BadAccess => Signal::SEGV,
        FaultKind::Abort => Signal::ABRT,
        FaultKind::BadInstruction => Signal::ILL,
        FaultKind::Arithmetic => Signal::FPE,
        FaultKind::DebugTrap => Signal::TRAP,
    }
}
