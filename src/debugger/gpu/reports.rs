//! Turns the pending stop that is due into a report, with the right lane in focus.

use super::conditions::holding_in;
use super::hits::{Hit, ReportedHit};
use super::inspector::Inspector;
use super::run_control::{LastFault, RunControl};
use super::wave_stops::{Kind, PendingWaveStop, Ticket};
use super::waves::{Life, WaveRun};
use crate::debugger::{StopReason, Watchpoint};
use crate::gpu::{Fault, FaultKind};
use crate::host::{Host, Signal};
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};

impl RunControl {
    /// The stop that is due, if any. Its wave counts as stopped from now on.
    pub fn take_report(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
    ) -> Option<(WaveId, StopReason)> {
        let ticket = self.next_reportable(inspector, host)?;
        let PendingWaveStop { wave, kind, .. } = self.stops.remove(ticket)?;
        let info = self.track_for_report(inspector, wave);
        let is_alive = self.waves.get(wave).is_some_and(|tracked| tracked.life == Life::Alive);
        let pc = is_alive.then(|| inspector.pc(wave).ok()).flatten();
        let active = pc.and_then(|_| inspector.active_lanes(wave).ok()).unwrap_or_default();
        let (mut reason, guilty) = self.describe(inspector, &info, &kind, active);

        let tracked = self.waves.get_mut(wave)?;
        if !guilty.contains(tracked.lane)
            && let Some(lane) = guilty.first()
        {
            tracked.home_lane.get_or_insert(tracked.lane);
            tracked.lane = lane;
        }
        let lane = tracked.lane;
        let was_stopping =
            std::mem::replace(&mut tracked.run, WaveRun::Stopped) == WaveRun::Stopping;
        if was_stopping && reason == StopReason::Stepped {
            reason = StopReason::Halted;
        }
        let arrival = match (&kind, pc) {
            (Kind::Match(_, hit), _) => Some(hit.clone()),
            (_, Some(pc)) if reason.is_trap() => self.arrival_at(wave, pc, active, lane),
            (Kind::Stepped, Some(pc)) => {
                self.stops.push_back(wave, Kind::Hit(Hit::new(pc)));
                None
            }
            _ => None,
        };
        let is_cause = matches!(kind, Kind::Match(..));
        let hit = arrival
            .and_then(|hit| self.reported_hit(inspector, host, (wave, lane), &hit, is_cause));
        let tracked = self.waves.get_mut(wave)?;
        tracked.hit = hit;
        if let Kind::Watch(watchpoint, lanes) = kind {
            tracked.watch_hit = Some((watchpoint, lanes));
        }
        self.note_report(wave);
        log::debug!("reporting wave {} in lane {lane}, at {pc:x?}: {reason:x?}", wave.0);
        Some((wave, reason))
    }

    pub(super) fn note_report(&mut self, wave: WaveId) {
        self.in_question = Some(wave);
        self.schedule.note_report(wave);
    }

    /// Tracks a wave that has a stop to report. One that cannot be read is shown on a tombstone.
    fn track_for_report(&mut self, inspector: &mut Inspector, wave: WaveId) -> WaveInfo {
        let known = self.waves.get(wave).map(|tracked| tracked.info);
        let Some(info) = known.or_else(|| Some(inspector.device.wave(wave).ok()?.info())) else {
            let tracked = self.track_as_it_is(WaveInfo::unplaced(wave, 1));
            tracked.life = Life::OnTombstone;
            return tracked.info;
        };
        self.track_as_it_is(info).info
    }

    /// Why the wave has stopped, and the lanes of which one should have the focus.
    fn describe(
        &mut self,
        inspector: &mut Inspector,
        info: &WaveInfo,
        kind: &Kind,
        active: LaneMask,
    ) -> (StopReason, LaneMask) {
        match kind {
            Kind::Match(lane, _) => {
                (StopReason::Breakpoint { hardware: false }, LaneMask::only(*lane))
            }
            Kind::Launched => {
                let (kernel, grid, block) =
                    (inspector.code.kernel_name(info.entry), info.grid_dim, info.block_dim);
                inspector
                    .device
                    .add_message(format!("launch of {kernel}: grid {grid}, block {block}"));
                (StopReason::Signal(Signal::TRAP), active)
            }
            Kind::Hit(_) | Kind::Moved | Kind::Stepped | Kind::Ended => {
                (StopReason::Stepped, LaneMask(0))
            }
            Kind::Watch(Watchpoint { access, address, .. }, lanes) => {
                (StopReason::Watch { access: *access, address: *address }, *lanes)
            }
            Kind::Fault(fault) => {
                let mut explained = self.explain(inspector, fault, info);
                let names_calls = fault.violation.as_ref().is_some_and(|it| !it.calls.is_empty());
                if !names_calls
                    && let Some(origin) = inspector.origins(&info.into()).and_then(|it| it.places())
                {
                    explained.text += &format!("\n  launched from {origin}");
                }
                inspector.device.add_message(explained.text.clone());
                self.last_fault = Some(explained);
                let guilty = if fault.lanes.is_empty() { active } else { fault.lanes };
                (StopReason::Signal(fault.kind.signal()), guilty)
            }
            Kind::HistoryStart => (StopReason::HistoryStart, active),
            Kind::Halted(signal) => {
                (signal.map_or(StopReason::Halted, StopReason::Signal), LaneMask(0))
            }
        }
    }

    /// The rest of an arrival at a breakpoint that a wave stands on, though it has stopped for
    /// another reason. That takes the place of whatever else would test the same lanes.
    fn arrival_at(&mut self, wave: WaveId, pc: u64, active: LaneMask, lane: Lane) -> Option<Hit> {
        self.breakpoints.get_or_removed(pc)?;
        let mut arrival = Hit::new(pc);
        for ticket in self.stops.tickets_of(wave) {
            match self.stops.get(ticket).map(|stop| &stop.kind) {
                Some(Kind::Hit(hit)) if hit.address == pc => arrival = hit.clone(),
                Some(Kind::Moved | Kind::Stepped) => {}
                _ => continue,
            }
            self.stops.remove(ticket);
        }
        Some(Hit { lanes: Some(arrival.lanes.unwrap_or(active).without(lane)), ..arrival })
    }

    fn reported_hit(
        &self,
        inspector: &mut Inspector,
        host: &dyn Host,
        lane: (WaveId, Lane),
        hit: &Hit,
        is_cause: bool,
    ) -> Option<ReportedHit> {
        let breakpoint = self.breakpoint_of(hit)?.clone();
        let holding = if is_cause && breakpoint.conditions.len() <= 1 {
            breakpoint.conditions.to_vec()
        } else {
            holding_in(inspector, host, lane, &breakpoint).unwrap_or_default()
        };
        Some(ReportedHit {
            address: hit.address,
            untested: hit.lanes?,
            breakpoint,
            holding,
            is_cause,
        })
    }

    /// Puts a fault into words. The same one in other waves of the launch needs no stop.
    fn explain(&mut self, inspector: &mut Inspector, fault: &Fault, info: &WaveInfo) -> LastFault {
        let mut waves = vec![info.id];
        if let Some(violation) = &fault.violation {
            let text = self.violations.report(fault);
            return LastFault { text, waves, is_survived: !violation.is_fatal };
        }
        let place = inspector.pc(info.id).ok();
        let is_same = |(_, other): &(Ticket, &PendingWaveStop)| {
            matches!(&other.kind, Kind::Fault(other) if other.kind == fault.kind)
                && fault.kind != FaultKind::DebugTrap
                && inspector.device.wave(other.wave).is_ok_and(|mut state| {
                    state.info().launch == info.launch && state.pc().ok() == place
                })
        };
        let same =
            Vec::from_iter(self.stops.from(Ticket::MIN).filter(is_same).map(|(ticket, _)| ticket));
        waves.extend(same.iter().filter_map(|ticket| Some(self.stops.remove(*ticket)?.wave)));
        let mut text = format!("{}: {}", inspector.code.wave_name(info), fault.text);
        if fault.lanes.is_empty() {
            text += " (the device does not say in which lane)";
        }
        if let others @ 1.. = same.len() {
            text += &format!("; {others} more of this launch's waves did the same here");
        }
        LastFault { text, waves, is_survived: false }
    }

    /// The waves that have had a fault, reported or not.
    pub(super) fn faulting_waves(&self) -> Vec<WaveId> {
        let pending = self.stops.from(Ticket::MIN).map(|(_, stop)| stop);
        let pending = pending.filter(|it| matches!(it.kind, Kind::Fault(_))).map(|it| it.wave);
        self.last_fault
            .iter()
            .flat_map(|fault| fault.waves.iter().copied())
            .chain(pending)
            .collect()
    }
}
