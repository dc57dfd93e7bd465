//! What the client's requests to resume and stop mean for waves.

use std::collections::{BTreeMap, HashMap};

use super::breakpoints::Breakpoints;
use super::conditions::candidates;
use super::device_control::DeviceState;
use super::hits::{Cause, Culprits, Hit};
use super::inspector::Inspector;
use super::past::Past;
use super::request::Request;
use super::schedule::{Command, Schedule, Untracked};
use super::stores::Stores;
use super::watchpoints::Watchpoints;
use super::wave_stops::{Kind, PendingWaveStop, WaveStops};
use super::waves::{Life, TrackedWave, TrackedWaves, WaveRun};
use crate::debugger::breakpoints::Breakpoint;
use crate::debugger::events::WaveResume;
use crate::debugger::watchpoints::Watchpoint;
use crate::gpu::{Direction, Resume, Waves};
use crate::host::Signal;
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};
use crate::sanitizer::Violations;

/// The fault that the client last heard of, until the device goes on.
#[derive(Debug)]
pub struct LastFault {
    pub text: String,
    pub waves: Vec<WaveId>,
    /// The fault is only a check's report, and the wave can go on.
    pub is_survived: bool,
}

/// How far the client lets the process run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Stopped,
    AllStop,
    NonStop,
}

#[derive(Default)]
pub struct RunControl {
    pub breakpoints: Breakpoints,
    pub watchpoints: Watchpoints,
    pub(super) stores: Stores,
    pub(super) mode: Mode,
    pub(super) waves: TrackedWaves,
    pub(super) stops: WaveStops,
    pub(super) schedule: Schedule,
    /// The wave that has last been reported, until the client shows that stop or passes over it.
    pub(super) in_question: Option<WaveId>,
    /// By address, the breakpoints at which the user has seen a wave stop.
    pub(super) seen: HashMap<u64, Culprits>,
    /// How many waves have been let past each breakpoint, to open a barrier.
    pub(super) let_past: BTreeMap<u64, usize>,
    /// The wave in which each launch was stopped at its start.
    pub(super) launches_met: HashMap<u64, WaveInfo>,
    pub(super) violations: Violations,
    pub(super) last_fault: Option<LastFault>,
    pub(super) past: Option<Past>,
}

impl RunControl {
    pub fn waves(&self) -> &TrackedWaves {
        &self.waves
    }

    pub fn last_fault(&self) -> Option<&LastFault> {
        self.last_fault.as_ref()
    }

    pub fn untracked(&self) -> Untracked {
        self.schedule.untracked
    }

    /// The wave that the present command steps, be that by steps or by breakpoints.
    pub fn stepped_wave(&self) -> Option<WaveId> {
        self.schedule.command.stepped_wave()
    }

    pub fn has_priority_wave(&self) -> bool {
        self.schedule.priority_wave().is_some()
    }

    /// Whether the client believes that any tracked wave runs.
    pub fn has_resumed_waves(&self) -> bool {
        self.waves.iter().any(|tracked| !tracked.is_stopped() && tracked.life != Life::Exited)
    }

    pub fn stopped_waves(&self) -> impl Iterator<Item = WaveId> {
        let stopped = self.waves.iter().filter(|it| it.is_stopped() && it.life != Life::Exited);
        stopped.map(|tracked| tracked.info.id)
    }

    /// Controls a wave by itself from now on, with an active lane in focus if it is new.
    pub fn track(&mut self, inspector: &mut Inspector, info: WaveInfo) {
        let is_new = self.waves.get(info.id).is_none();
        let active = if is_new { inspector.active_lanes(info.id).ok() } else { None };
        let tracked = self.track_as_it_is(info);
        tracked.lane = active.and_then(LaneMask::first).unwrap_or(tracked.lane);
    }

    pub(super) fn track_as_it_is(&mut self, info: WaveInfo) -> &mut TrackedWave {
        let is_free = self.schedule.untracked == Untracked::Free;
        let needed =
            [self.schedule.command.subject, self.schedule.priority_wave(), self.in_question];
        let is_spare = |tracked: &TrackedWave| {
            let is_awaited = self.mode == Mode::NonStop && tracked.run != WaveRun::Running;
            !is_awaited && tracked.hit.is_none() && !needed.contains(&Some(tracked.info.id))
        };
        self.waves.track(info, if is_free { WaveRun::Running } else { WaveRun::Stopped }, is_spare)
    }

    /// Stops tracking the waves whose end the client need not hear of.
    pub fn forget_exited_waves(&mut self) {
        self.waves.retain(|tracked| tracked.life != Life::Exited);
    }

    pub fn set_focus(&mut self, wave: WaveId, lane: Lane) {
        if let Some(tracked) = self.waves.get_mut(wave) {
            tracked.lane = lane;
            tracked.home_lane = None;
        }
    }

    /// The user has given a new command, with this wave selected.
    pub fn begin_command(&mut self, subject: Option<WaveId>) {
        self.schedule.command = Command::new(subject);
        if let Some(past) = &mut self.past {
            past.has_mark = false;
        }
    }

    /// The command has set these breakpoints, and may mean to take its subject to one of them.
    pub fn run_to(&mut self, inspector: &mut Inspector, lane: Option<Lane>, addresses: &[u64]) {
        let Some(subject) = self.schedule.command.subject.and_then(|it| self.waves.get(it)) else {
            return;
        };
        let is_ahead = |address: &&u64| {
            let lanes = |it| candidates(it, &subject.info, subject.info.lanes);
            self.breakpoints.get(**address).is_some_and(|it| !lanes(it).is_empty())
        };
        let ahead = Vec::from_iter(addresses.iter().filter(is_ahead).copied());
        let (wave, lane) = (subject.info.id, lane.unwrap_or(subject.lane));
        let ends = match &self.past {
            _ if ahead.is_empty() => return,
            Some(Past { direction: Direction::Backward, .. }) => inspector.entries(wave, lane),
            _ => inspector.return_addresses(wave, lane),
        };
        let Ok(mut ends) = ends else { return };
        ends.retain(|at| ahead.contains(at));
        // In the past, the hits of other waves would not wait for this one's.
        if !ends.is_empty() || self.past.is_none() {
            self.schedule.command.run_to(ends.into_iter());
        }
    }

    /// Sets the direction of the requests that follow. Says whether the device is in its past.
    pub fn turn(&mut self, inspector: &mut Inspector, direction: Direction) -> bool {
        if self.past.is_none() && direction == Direction::Forward {
            return false;
        }
        self.take_device_stops(inspector);
        if let Some(history) = inspector.device.raw_mut().history() {
            history.turn(direction);
        }
        if inspector.device.raw().is_in_past() {
            let new = || Past { present_stops: std::mem::take(&mut self.stops), ..Past::default() };
            let past = self.past.get_or_insert_with(new);
            past.has_mark &= std::mem::replace(&mut past.direction, direction) == direction;
        }
        self.past.is_some()
    }

    pub fn is_in_past(&self) -> bool {
        self.past.is_some()
    }

    /// The client is ready for the stop of another wave.
    pub fn end_question(&mut self) {
        self.in_question = None;
    }

    /// The user has seen a wave's last stop. The focus stays, and the breakpoint that has caused the
    /// stop is done with the wave.
    pub fn accept_stop(&mut self, wave: WaveId, cause: Cause) {
        let Some(tracked) = self.waves.get_mut(wave) else { return };
        tracked.home_lane = None;
        let Some(hit) = &mut tracked.hit else { return };
        let Some(culprits) = hit.culprits(cause) else { return };
        match culprits.remove_from(&hit.breakpoint) {
            Some(left) => hit.breakpoint = left,
            None => hit.untested = LaneMask(0),
        }
        if hit.is_cause {
            self.seen.entry(hit.address).or_insert(Culprits::All).add(culprits);
        }
    }

    /// Reports a stopped wave's hit of a watchpoint once more, in the first of these lanes.
    pub fn repeat_watch_hit(&mut self, wave: WaveId, watchpoint: Watchpoint, lanes: LaneMask) {
        self.stops.push_front(PendingWaveStop::new(wave, Kind::Watch(watchpoint, lanes)));
    }

    pub fn resume(&mut self, inspector: &mut Inspector, request: Request) {
        log::debug!("resuming waves: {request:x?}");
        self.mode = if request.non_stop { Mode::NonStop } else { Mode::AllStop };
        self.schedule.untracked = request.untracked.unwrap_or(self.schedule.untracked);
        inspector.device.unblock();
        if let Some(past) = &mut self.past {
            past.note_request(inspector, &request);
            for tracked in self.waves.iter_mut() {
                // A step backwards leads from the tombstone to the wave's last instruction.
                if past.direction == Direction::Backward && tracked.life == Life::OnTombstone {
                    tracked.life = Life::Alive;
                }
                // A breakpoint that is out while all threads are resumed has been deleted, as gdb's
                // own is at the end of `reverse-finish`.
                if request.untracked == Some(Untracked::Free) {
                    tracked.hit.take_if(|hit| self.breakpoints.get(hit.address).is_none());
                }
            }
        }
        for (wave, resume) in request.waves {
            match resume {
                WaveResume::Stop(signal) => self.halt(inspector, wave, signal),
                resume => self.resume_wave(inspector, wave, resume),
            }
        }
        if let Some(past) = &mut self.past {
            past.note_unresumed(inspector, &self.waves);
        }
        let is_stepped_over = |at| self.waves.iter().any(|it| it.stepped_over() == Some(at));
        self.breakpoints.confirm_removals(is_stepped_over);
        self.seen.retain(|address, _| self.breakpoints.get_or_removed(*address).is_some());
        let device = inspector.device.raw();
        if self.mode == Mode::AllStop && !device.has_failed() {
            self.schedule.choose_priority(&self.waves, device.steps_per_turn());
        }
    }

    fn resume_wave(&mut self, inspector: &Inspector, wave: WaveId, resume: WaveResume) {
        let Some(tracked) = self.waves.get_mut(wave).filter(|it| it.is_stopped()) else { return };
        self.in_question.take_if(|other| *other == wave);
        let hit = tracked.hit.take();
        tracked.watch_hit = None;
        let tested_at = tracked.tested_at.take();
        tracked.run = match resume.clone() {
            WaveResume::Step(range) | WaveResume::FinishStep(range) => WaveRun::Stepping(range),
            WaveResume::StepOver(address) => {
                let is_tested = hit.is_some() || tested_at == Some(address);
                tracked.tested_at = is_tested.then_some(address);
                WaveRun::SteppingOver { address, is_tested }
            }
            WaveResume::Continue | WaveResume::Stop(_) => WaveRun::Running,
        };
        let has_moved = matches!(resume, WaveResume::FinishStep(_));
        let is_lost = inspector.device.is_lost();
        if is_lost || tracked.life != Life::Alive {
            // A client may step a wave before it resumes anything else, and waits for just that.
            if has_moved || (is_lost && tracked.is_stepping()) {
                tracked.life = Life::OnTombstone;
                self.stops.push_back(wave, Kind::Ended);
            } else {
                tracked.life = Life::Exited;
            }
            return;
        }
        let is_step = matches!(tracked.run, WaveRun::Stepping(_));
        let remainder = hit.and_then(|hit| hit.remainder());
        if remainder.is_none() && !self.stops.holds(wave) {
            tracked.return_focus();
        }
        if is_step {
            self.skip_seen_breakpoints(wave);
        }
        if let Some(remainder) = remainder {
            self.stops.push_back(wave, Kind::Hit(remainder));
        }
        if has_moved {
            self.stops.push_back(wave, Kind::Moved);
        }
    }

    /// The user steps a wave from a breakpoint that it has yet to report, but that another has.
    fn skip_seen_breakpoints(&mut self, wave: WaveId) {
        for ticket in self.stops.tickets_of(wave) {
            let Some(Kind::Hit(hit)) = self.stops.get(ticket).map(|stop| &stop.kind) else {
                continue;
            };
            let Some((culprits, breakpoint)) =
                self.seen.get(&hit.address).zip(self.breakpoint_of(hit))
            else {
                continue;
            };
            match culprits.remove_from(breakpoint) {
                Some(left) => {
                    let hit = Hit { breakpoint: Some(left), ..hit.clone() };
                    self.stops.set_kind(ticket, Kind::Hit(hit));
                }
                None => _ = self.stops.remove(ticket),
            }
        }
    }

    /// What a hit's lanes are tested against. `None` if the client has deleted its breakpoint.
    pub(super) fn breakpoint_of<'a>(&'a self, hit: &'a Hit) -> Option<&'a Breakpoint> {
        let current = self.breakpoints.get_or_removed(hit.address)?;
        Some(hit.breakpoint.as_ref().unwrap_or(current))
    }

    fn halt(&mut self, inspector: &mut Inspector, wave: WaveId, signal: Option<Signal>) {
        let Some(tracked) = self.waves.get_mut(wave).filter(|it| !it.is_stopped()) else { return };
        tracked.run = WaveRun::Stopping;
        if inspector.device.wave(wave).is_err() {
            tracked.life = Life::OnTombstone;
        }
        self.stops.push_front(PendingWaveStop::new(wave, Kind::Halted(signal)));
    }

    /// All-stop: the client is about to hear of a stop, after which nothing runs.
    pub fn stop(&mut self, inspector: &mut Inspector) {
        inspector.device.suspend();
        self.take_device_stops(inspector);
        self.stores.cancel_step();
        self.announce_waves_let_past(inspector);
        if let Some(past) = &mut self.past {
            past.forget_moved(inspector, &mut self.waves);
        }
        self.mode = Mode::Stopped;
        self.schedule.untracked = Untracked::Held;
        self.schedule.drop_priority();
        for tracked in self.waves.iter_mut() {
            tracked.run = WaveRun::Stopped;
            if self.stops.of(tracked.info.id).any(|(_, stop)| matches!(stop.kind, Kind::Ended)) {
                tracked.life = Life::Exited;
            }
        }
        self.stops.revise_recent(|wave, kind| match kind {
            // The device will not report a breakpoint that a step has ended on.
            Kind::Moved | Kind::Stepped => {
                let pc = inspector.pc(wave).ok()?;
                self.breakpoints.get_or_removed(pc).map(|_| Kind::Hit(Hit::new(pc)))
            }
            Kind::Ended | Kind::Halted(_) => None,
            // The user may change the condition, or what it reads.
            Kind::Match(lane, hit) => Some(Kind::Hit(hit.with_lane(lane))),
            kind => Some(kind),
        });
    }

    fn announce_waves_let_past(&mut self, inspector: &mut Inspector) {
        for (address, count) in std::mem::take(&mut self.let_past) {
            let line = inspector.code.place(address).line;
            let place =
                line.map_or(format!("{address:#x}"), |(file, line)| format!("{file}:{line}"));
            let waves = if count == 1 { "wave" } else { "waves" };
            inspector.device.add_message(format!(
                "{count} {waves} of this block ran past the breakpoint at {place}, to open the barrier"
            ));
        }
    }

    /// The wave to stop for Ctrl-C, if any runs: for choice the one that the user is following.
    pub fn running_wave(&mut self, inspector: &mut Inspector) -> Option<WaveId> {
        let all = self.refresh_waves(inspector);
        let resumed =
            Vec::from_iter(self.waves.iter().filter(|it| it.is_resumed()).map(|it| it.info.id));
        let preferred = [self.schedule.priority_wave(), self.schedule.command.subject];
        let preferred = preferred.into_iter().flatten().find(|wave| resumed.contains(wave));
        if let Some(wave) = preferred.or(resumed.first().copied()) {
            return Some(wave);
        }
        let info = *all.iter().find(|info| self.schedule.is_resumed(&self.waves, info.id))?;
        self.track(inspector, info);
        Some(info.id)
    }

    fn plan(&self, inspector: &Inspector) -> Option<Resume> {
        if self.watchpoints.holds_device() {
            return None;
        }
        let can_hold_waves = inspector.device.raw().can_hold_waves();
        self.stores.plan().or_else(|| self.schedule.plan(&self.waves, &self.stops, can_hold_waves))
    }

    /// Whether the client lets anything of the process run.
    pub fn is_released(&self) -> bool {
        self.mode != Mode::Stopped
    }

    /// Whether [`Self::apply_plan`] has something to do.
    pub fn has_work(&self, inspector: &Inspector) -> bool {
        self.is_released()
            && (inspector.device.has_stops()
                || self.breakpoints.has_unneeded()
                || self.watchpoints.comparisons.is_due()
                || !is_carried_out(self.plan(inspector).as_ref(), inspector.device.state()))
    }

    /// The program runs, so the watchpoints that are out have been deleted.
    pub fn confirm_watch_removals(&mut self) {
        self.watchpoints.comparisons.confirm_removals(self.mode == Mode::NonStop);
    }

    /// Sets the breakpoints that take the place of watchpoints.
    pub(super) fn update_watch_breakpoints(&mut self, inspector: &mut Inspector) {
        let comparisons = &mut self.watchpoints.comparisons;
        if comparisons.take_alteration() {
            let mut addresses = self.stores.choose(inspector, comparisons.kernel()).clone();
            addresses.extend(comparisons.choose_starts(inspector));
            self.breakpoints.set_for_watches(inspector, addresses);
            comparisons.note_running(inspector);
            let tracked = self.waves.iter().map(|tracked| tracked.info.id);
            tracked.chain(self.stops.waves()).for_each(|wave| self.stores.note_stop(wave));
        }
    }

    /// Makes the device run the waves that should run now.
    pub fn apply_plan(&mut self, inspector: &mut Inspector) {
        self.take_device_stops(inspector);
        let mut plan = self.plan(inspector);
        if is_carried_out(plan.as_ref(), inspector.device.state()) {
            return;
        }
        if inspector.device.is_running() {
            inspector.device.suspend();
            self.take_device_stops(inspector);
            plan = self.plan(inspector);
        }
        let Some(plan) = plan.filter(|_| !inspector.device.is_lost()) else { return };
        if self.past.is_some() {
            self.stops = WaveStops::default();
            self.waves.iter_mut().for_each(|tracked| tracked.hit = None);
        }
        // The client would keep showing the registers of a wave that it has not resumed.
        if let Waves::Only(moving) = &plan.waves {
            let mut dragged = Vec::new();
            for tracked in self.waves.iter_mut().filter(|it| it.is_stopped()) {
                if moving.contains(&tracked.info.id) {
                    dragged.push((
                        tracked.info.id,
                        tracked.hit.take().and_then(|hit| hit.remainder()),
                    ));
                }
            }
            self.waves.retain(|tracked| dragged.iter().all(|(wave, _)| *wave != tracked.info.id));
            let untested =
                Vec::from_iter(dragged.into_iter().filter_map(|(wave, hit)| Some((wave, hit?))));
            if !untested.is_empty() {
                for (wave, hit) in untested {
                    self.stops.push_back(wave, Kind::Hit(hit));
                }
                return self.apply_plan(inspector);
            }
        }
        self.last_fault = None;
        self.stores.examine(inspector, &self.watchpoints.comparisons, &plan.waves);
        inspector.resume(self.stores.plan().unwrap_or(plan));
    }
}

fn is_carried_out(plan: Option<&Resume>, state: &DeviceState) -> bool {
    match state {
        DeviceState::Suspended => plan.is_none(),
        DeviceState::Running(resume) => plan == Some(resume),
        DeviceState::Blocked(resume) => plan.is_none_or(|plan| plan == resume),
        DeviceState::Lost => true,
    }
}
