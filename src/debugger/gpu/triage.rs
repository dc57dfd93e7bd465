//! Takes in a device's stops, and finds the one that the client should hear of next.
//!
//! A hit keeps its wave in place, and its condition is tested only when it is next in the queue.

use super::conditions::{Test, find_lane};
use super::hits::Hit;
use super::inspector::Inspector;
use super::run_control::{Mode, RunControl};
use super::schedule::Untracked;
use super::stores::Hits;
use super::wave_stops::{Kind, PendingWaveStop, Ticket, WaveStops};
use super::waves::{Life, WaveRun};
use crate::debugger::{Error, Result, StopReason};
use crate::gpu::{Landmark, Reason, Stop};
use crate::host::{Host, Signal};
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};

impl RunControl {
    /// Queues the stops that the device has made since the last call.
    pub(super) fn take_device_stops(&mut self, inspector: &mut Inspector) {
        if inspector.device.is_lost() {
            return self.note_lost_device();
        }
        let mut fatal = Vec::new();
        for Stop { wave, reason } in inspector.device.take_stops() {
            if self.past.is_some() {
                self.note_stop_in_past(wave, &reason);
            }
            self.stores.note_stop(wave);
            if let Some(hits) = self.stores.finish_step(wave).filter(|_| reason == Reason::Stepped)
            {
                self.note_store(inspector, wave, hits);
                continue;
            }
            match self.kind_of(inspector, wave, reason) {
                Some(kind @ Kind::Fault(_)) if inspector.device.raw().has_failed() => {
                    fatal.push(PendingWaveStop::new(wave, kind));
                }
                Some(kind) => self.stops.push_back(wave, kind),
                None => {}
            }
        }
        for stop in fatal.into_iter().rev() {
            self.stops.push_front(stop);
            self.schedule.drop_priority();
        }
    }

    /// A wave has been stepped over a store to watched memory.
    fn note_store(&mut self, inspector: &mut Inspector, wave: WaveId, hits: Hits) {
        for (watchpoint, lanes) in hits {
            self.watchpoints.comparisons.note_known_write(&watchpoint.range());
            self.stops.push_back(wave, Kind::Watch(watchpoint, lanes));
        }
        if let Some(tracked) = self.waves.get_mut(wave) {
            tracked.tested_at = None;
        }
        // The device will not report a breakpoint that a step has ended on.
        if let Ok(pc) = inspector.pc(wave) {
            self.stops.push_back(wave, Kind::Hit(Hit::new(pc)));
        }
    }

    fn note_stop_in_past(&mut self, wave: WaveId, reason: &Reason) {
        // The wave may have been taken for ended at another moment.
        self.waves.retain(|tracked| tracked.info.id != wave || tracked.life == Life::Alive);
        // Another wave's access cannot wait for the step to end.
        if matches!(reason, Reason::Watch { .. }) && self.schedule.untracked == Untracked::Free {
            self.schedule.drop_priority();
        }
    }

    pub(super) fn note_landmark(&mut self, inspector: &mut Inspector, landmark: Landmark) {
        let Some(past) = &mut self.past else { return };
        match landmark {
            Landmark::Present(again) => {
                inspector.invalidate_view();
                past.forget_moved(inspector, &mut self.waves);
                self.stops = std::mem::take(&mut past.present_stops);
                again.into_iter().for_each(|wave| self.stops.remove_of(wave));
                self.waves.retain(|tracked| tracked.life != Life::Exited);
                self.past = None;
            }
            Landmark::Change(_) if self.schedule.untracked != Untracked::Free => {}
            Landmark::Change(watches) => {
                let watchpoint = watches.into_iter().find_map(|id| self.watchpoints.named(id));
                past.host_stop = watchpoint
                    .map(|it| StopReason::Watch { access: it.access, address: it.address });
                inspector.device.add_message(
                    "no wave changes the watched memory here, but a copy, a fill or the host; the \
                     host thread is shown as it is at present"
                        .into(),
                );
            }
            Landmark::Start | Landmark::StartOfWave => {
                if landmark == Landmark::StartOfWave {
                    let text = "the wave starts here; `reverse-continue` goes on to earlier work";
                    inspector.device.add_message(text.into());
                }
                self.waves.retain(|tracked| tracked.life != Life::Exited);
                let first = || inspector.device.waves().first().map(|info| info.id);
                match self.schedule.priority_wave().or_else(first) {
                    Some(wave) => self.stops.push_back(wave, Kind::HistoryStart),
                    None => past.host_stop = Some(StopReason::HistoryStart),
                }
            }
        }
    }

    fn note_lost_device(&mut self) {
        let is_over = |stop: &PendingWaveStop| matches!(stop.kind, Kind::Ended | Kind::Halted(_));
        if !self.stops.from(Ticket::MIN).all(|(_, stop)| is_over(stop)) {
            self.stops = WaveStops::default();
        }
        self.note_ended_waves(&[]);
    }

    fn kind_of(&mut self, inspector: &mut Inspector, wave: WaveId, reason: Reason) -> Option<Kind> {
        match reason {
            Reason::Breakpoint => {
                self.schedule.count_hit(wave);
                self.at_breakpoint(inspector, wave)
                    .unwrap_or_else(|it| Some(unreadable(inspector, &it)))
            }
            Reason::Stepped => {
                self.schedule.count_step(wave, inspector.device.raw().steps_per_turn());
                if let Some(tracked) = self.waves.get_mut(wave) {
                    tracked.tested_at = None;
                }
                Some(Kind::Moved)
            }
            Reason::Ended => {
                self.waves.get_mut(wave)?.life = Life::OnTombstone;
                Some(Kind::Ended)
            }
            Reason::Watch { id, lanes } => Some(Kind::Watch(self.watchpoints.named(id)?, lanes)),
            Reason::Fault(fault) => self.violations.is_news(&fault).then_some(Kind::Fault(fault)),
        }
    }

    fn at_breakpoint(&mut self, inspector: &mut Inspector, wave: WaveId) -> Result<Option<Kind>> {
        let mut state = inspector.device.wave(wave)?;
        let (address, info) = (state.pc()?, state.info());
        self.watchpoints.comparisons.note_breakpoint(address, &info);
        let repeat = WaveRun::SteppingOver { address, is_tested: true };
        if self.waves.get(wave).is_some_and(|tracked| tracked.run == repeat) {
            return Ok(None);
        }
        // A graph's kernel can keep its launch's number. Then another wave comes in the same place.
        let is_relaunch = |first: &WaveInfo| {
            info.is_placed()
                && (first.block, first.index) == (info.block, info.index)
                && first.id != wave
        };
        if self.breakpoints.is_at_launch(address)
            && self.launches_met.get(&info.launch).is_none_or(is_relaunch)
        {
            self.launches_met.insert(info.launch, info);
            return Ok(Some(Kind::Launched));
        }
        Ok(Some(Kind::Hit(Hit::new(address))))
    }

    /// Suspends the device, and returns all its waves.
    pub fn refresh_waves(&mut self, inspector: &mut Inspector) -> Vec<WaveInfo> {
        let all = inspector.device.waves();
        self.take_device_stops(inspector);
        self.note_ended_waves(&all);
        all
    }

    fn note_ended_waves(&mut self, alive: &[WaveInfo]) {
        for tracked in self.waves.iter_mut().filter(|tracked| tracked.life == Life::Alive) {
            let wave = tracked.info.id;
            if alive.iter().any(|info| info.id == wave) {
                continue;
            }
            if matches!(tracked.run, WaveRun::Stopped | WaveRun::Running) {
                tracked.life = Life::Exited;
            } else {
                tracked.life = Life::OnTombstone;
                self.stops.remove_of(wave);
                self.stops.push_back(wave, Kind::Ended);
            }
        }
    }

    /// The waves that ran have had their turn, or wait at a barrier for others.
    pub(super) fn note_stall(&mut self, inspector: &mut Inspector, at_barrier: bool) {
        let all = self.refresh_waves(inspector);
        if self.stores.drop_step() {
            return inspector.device.unblock();
        }
        // The others must not be run past this same breakpoint for the sake of one step over it.
        if at_barrier
            && let Some(wave) = self.schedule.runs_alone()
            && let Some(address) = self.waves.stepped_over(wave)
            && inspector.pc(wave).is_ok_and(|pc| pc != address)
        {
            return self.stops.push_back(wave, Kind::Stepped);
        }
        if self.schedule.widen(&all, &mut self.stops, at_barrier) {
            inspector.device.unblock();
        }
    }

    /// The place in the queue of the stop to report next. Stops that come to nothing are dropped on
    /// the way, which frees their waves.
    pub(super) fn next_reportable(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
    ) -> Option<Ticket> {
        self.take_device_stops(inspector);
        if let Some(wave) = self.schedule.priority_wave() {
            self.stops.bring_forward(wave);
        }
        let mut first = Ticket::MIN;
        while let Some((ticket, stop)) =
            self.schedule.next_to_examine(&self.waves, &self.stops, first)
        {
            first = ticket + 1;
            let mut stop = stop.clone();
            let examined = self.examine(inspector, host, &stop);
            self.take_device_stops(inspector);
            let Some(kind) = examined.unwrap_or_else(|error| Some(unreadable(inspector, &error)))
            else {
                self.stops.remove(ticket);
                if !self.stops.holds(stop.wave) {
                    self.return_focus(stop.wave);
                }
                inspector.device.unblock();
                continue;
            };
            stop.kind = kind.clone();
            self.stops.set_kind(ticket, kind);
            if self.stops.get(ticket).is_none() {
                continue;
            }
            if let Some(ticket) = self.end_blocked_step(inspector, &stop) {
                return Some(ticket);
            } else if self.may_report(&stop) {
                return Some(ticket);
            }
        }
        None
    }

    /// What a pending stop comes to, if anything.
    fn examine(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        stop: &PendingWaveStop,
    ) -> Result<Option<Kind>> {
        let kind = match &stop.kind {
            Kind::Hit(hit) => self.test_hit(inspector, host, stop.wave, hit)?,
            Kind::Moved => self.after_move(inspector, host, stop.wave)?,
            Kind::Match(_, hit) if self.breakpoint_of(hit).is_none() => None,
            Kind::Watch(watchpoint, _) if !self.watchpoints.contains(watchpoint) => None,
            kind => Some(kind.clone()),
        };
        match kind {
            Some(kind) if stop.is_in_the_way => self.make_way(inspector, host, stop.wave, kind),
            kind => Ok(kind),
        }
    }

    /// Finds a lane that a breakpoint stops, beginning with the one in focus.
    fn test_hit(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        wave: WaveId,
        hit: &Hit,
    ) -> Result<Option<Kind>> {
        if self.breakpoint_of(hit).is_none() {
            return Ok(None);
        } else if !self.is_testable(wave, hit.address) {
            return Ok(Some(Kind::Hit(hit.clone())));
        }
        let focus = self.waves.get(wave).map(|tracked| tracked.lane);
        let lanes = hit.lanes.map_or_else(|| inspector.active_lanes(wave), Ok)?;
        let awaits_focus =
            hit.lanes.is_none() && self.schedule.command.awaits_own_lane(wave, hit.address);
        if awaits_focus && focus.is_some_and(|lane| !lanes.contains(lane)) {
            return Ok(None);
        }
        let unfiltered = match focus.filter(|lane| lanes.contains(*lane)) {
            Some(lane) if self.may_be_awaited(inspector, (wave, lane), hit.address)? => {
                LaneMask::only(lane)
            }
            _ => LaneMask(0),
        };
        let Some(breakpoint) = self.breakpoint_of(hit) else { return Ok(None) };
        let test = Test { breakpoint, filter: self.breakpoints.filter(hit.address), unfiltered };
        let found = find_lane(inspector, host, wave, test, lanes, focus)?;
        Ok(found.map(|(lane, rest)| Kind::Match(lane, Hit { lanes: Some(rest), ..hit.clone() })))
    }

    /// Whether the client may have a breakpoint of its own for a wave beside the filtered ones, as it
    /// does for `advance`, or for `next` over a call. That would stop the first arrival in its frame.
    fn may_be_awaited(
        &mut self,
        inspector: &mut Inspector,
        (wave, lane): (WaveId, Lane),
        address: u64,
    ) -> Result<bool> {
        if self.breakpoints.filter(address).is_none() {
            return Ok(false);
        } else if self.mode == Mode::NonStop || self.stepped_wave() == Some(wave) {
            return Ok(true);
        }
        let command = &mut self.schedule.command;
        Ok(command.subject == Some(wave)
            && command.arrivals.insert((address, inspector.return_addresses(wave, lane)?.len())))
    }

    /// Whether the breakpoint at an address is inserted, or is out for this wave's step-over.
    fn is_testable(&self, wave: WaveId, address: u64) -> bool {
        self.breakpoints.get(address).is_some() || self.waves.stepped_over(wave) == Some(address)
    }

    fn return_focus(&mut self, wave: WaveId) {
        if let Some(tracked) = self.waves.get_mut(wave) {
            tracked.return_focus();
        }
    }

    /// A step is done only where the lane in focus is active.
    fn after_move(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        wave: WaveId,
    ) -> Result<Option<Kind>> {
        let (pc, active) = (inspector.pc(wave)?, inspector.active_lanes(wave)?);
        let at_breakpoint = self.breakpoints.get(pc).is_some();
        let Some(tracked) = self.waves.get_mut(wave) else { return Ok(None) };
        let has_focus = active.contains(tracked.lane);
        match tracked.run.clone() {
            WaveRun::SteppingOver { .. } if has_focus || !at_breakpoint => {
                return Ok(Some(Kind::Stepped));
            }
            WaveRun::Stepping(range) | WaveRun::AwaitingLane(range) if range.contains(&pc) => {
                tracked.run = WaveRun::Stepping(range);
            }
            WaveRun::Stepping(_) | WaveRun::AwaitingLane(_) if has_focus => {
                return Ok(Some(Kind::Stepped));
            }
            WaveRun::Stepping(range) => tracked.run = WaveRun::AwaitingLane(range),
            _ => {}
        }
        // The device will not report a breakpoint that a step has ended on.
        let hit = Hit { lanes: Some(active), ..Hit::new(pc) };
        if at_breakpoint { self.test_hit(inspector, host, wave, &hit) } else { Ok(None) }
    }

    /// Lets a wave that keeps a barrier shut go past its breakpoint, if reporting that would only
    /// take the user back to where they began to step. Any other breakpoint there still counts.
    fn make_way(
        &mut self,
        inspector: &mut Inspector,
        host: &dyn Host,
        wave: WaveId,
        kind: Kind,
    ) -> Result<Option<Kind>> {
        let (address, left) = match &kind {
            // The priority wave is stepped over this very breakpoint, which is on the barrier.
            Kind::Hit(hit) => (hit.address, None),
            Kind::Match(lane, hit) if self.stepped_wave().is_some() => {
                let Some((culprits, breakpoint)) =
                    self.seen.get(&hit.address).zip(self.breakpoint_of(hit))
                else {
                    return Ok(Some(kind));
                };

                match culprits.remove_from(breakpoint) {
                    Some(left) => {
                        let hit = Hit { breakpoint: Some(left), ..hit.clone().with_lane(*lane) };
                        (hit.address, self.test_hit(inspector, host, wave, &hit)?)
                    }
                    None => (hit.address, None),
                }
            }
            _ => return Ok(Some(kind)),
        };
        if left.is_none() {
            *self.let_past.entry(address).or_default() += 1;
        }
        Ok(left)
    }

    /// Ends a step that waits at a barrier for a wave whose hit cannot be reported, since the client
    /// has resumed no other. Returns the place of the stop that says so.
    fn end_blocked_step(
        &mut self,
        inspector: &mut Inspector,
        stop: &PendingWaveStop,
    ) -> Option<Ticket> {
        let is_locked = stop.is_in_the_way && self.schedule.untracked != Untracked::Free;
        let wave = self.schedule.priority_wave().filter(|wave| is_locked && *wave != stop.wave)?;
        inspector.device.add_message(
            "the barrier waits for another wave of this block, which has a stop to report; \
             let the other threads run to see it"
                .into(),
        );
        self.stops.push_front(PendingWaveStop::new(wave, Kind::Halted(None)));
        self.stops.of(wave).next().map(|(ticket, _)| ticket)
    }

    fn may_report(&self, stop: &PendingWaveStop) -> bool {
        let is_held_back = match &stop.kind {
            Kind::Hit(_) => true,
            Kind::Match(_, hit) if !self.is_testable(stop.wave, hit.address) => true,
            // One new hit at a time, since a client does not say which stop it has shown.
            Kind::Match(..)
                if self.mode == Mode::NonStop && self.waves.stepped_over(stop.wave).is_none() =>
            {
                let is_cause = |it| {
                    self.waves.get(it).and_then(|it| it.hit.as_ref()).is_some_and(|it| it.is_cause)
                };
                self.in_question.is_some_and(is_cause) || self.waves.is_full()
            }
            _ => false,
        };
        !is_held_back && self.schedule.allows(&self.waves, stop)
    }
}

/// The stop that stands for one which cannot be looked into.
fn unreadable(inspector: &mut Inspector, error: &Error) -> Kind {
    inspector.device.add_message(format!("cannot examine a stopped wave: {error}"));
    Kind::Halted(Some(Signal::TRAP))
}
