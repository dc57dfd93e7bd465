//! Decides which waves run, and whose stops may be reported. Nothing here touches a device.
//!
//! A client resumes everything while it steps one thread, and expects that thread to get there. So
//! the wave that a command is about runs first and alone. Its block joins in when it waits at a
//! barrier, then its cluster, and all the others only when it takes long.

use std::collections::HashSet;

use super::wave_stops::{PendingWaveStop, Ticket, WaveStops};
use super::waves::{Life, TrackedWave, TrackedWaves, WaveRun};
use crate::gpu::{Resume, Step, Waves};
use crate::isa::{WaveId, WaveInfo};

/// A wave that keeps stopping never uses up its turn on the device, so its hits are counted.
const MAX_HITS_ALONE: usize = 500;

/// What the waves do that are not tracked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Untracked {
    #[default]
    Held,
    /// Running, for the sake of a host thread that may wait for them, but reporting nothing.
    Silent,
    Free,
}

/// The waves that run with the priority wave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RunSet {
    Alone,
    /// The waves of its block, or of its cluster.
    Block(Vec<WaveId>),
    Everyone,
}

/// The wave that a command is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Followed {
    wave: WaveId,
    /// The command is surely one that steps, and not `continue` with a new breakpoint.
    is_stepped: bool,
    /// The wave has had its turn alone, and has not got there.
    takes_long: bool,
}

/// One command of the user's, which may take many resumes and stops.
#[derive(Debug, Default)]
pub struct Command {
    /// The wave that was selected when the user gave the command.
    pub subject: Option<WaveId>,
    followed: Option<Followed>,
    /// The breakpoints that the command has set where the subject's lane returns to.
    returns: HashSet<u64>,
    /// The filtered breakpoints that the subject has come to, each with the depth of its calls.
    pub arrivals: HashSet<(u64, usize)>,
    /// How many steps the priority wave has taken.
    steps: usize,
    /// How often the priority wave has met a breakpoint.
    hits: usize,
}

impl Command {
    pub fn new(subject: Option<WaveId>) -> Self {
        Self { subject, ..Self::default() }
    }

    /// The wave that the command steps, be that by steps or by breakpoints.
    pub fn stepped_wave(&self) -> Option<WaveId> {
        self.followed.filter(|followed| followed.is_stepped).map(|followed| followed.wave)
    }

    /// Whether this is where the user's lane will return to, which other lanes may reach before it.
    pub fn awaits_own_lane(&self, wave: WaveId, address: u64) -> bool {
        self.subject == Some(wave) && self.returns.contains(&address)
    }

    /// The subject has new breakpoints ahead of it, of which these are its return addresses.
    pub fn run_to(&mut self, returns: impl Iterator<Item = u64>) {
        self.returns.extend(returns);
        if let Some(wave) = self.subject {
            self.follow(wave, !self.returns.is_empty());
        }
    }

    fn follow(&mut self, wave: WaveId, is_stepped: bool) {
        if self.stepped_wave().is_none() {
            self.followed = Some(Followed { wave, is_stepped, takes_long: false });
        }
    }
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub untracked: Untracked,
    pub command: Command,
    /// The wave that runs first, in all-stop mode, and those that run with it.
    priority: Option<(WaveId, RunSet)>,
}

impl Schedule {
    pub fn priority_wave(&self) -> Option<WaveId> {
        self.priority.as_ref().map(|(wave, _)| *wave)
    }

    pub fn drop_priority(&mut self) {
        self.priority = None;
    }

    /// Picks the priority wave for a request that has just resumed these waves.
    pub fn choose_priority(&mut self, waves: &TrackedWaves, steps_per_turn: usize) {
        let resumed = || waves.iter().filter(|tracked| tracked.is_resumed());
        let stepper = resumed().find(|tracked| tracked.is_stepping());
        if let Some(stepper) = stepper.filter(|stepper| stepper.stepped_over().is_none()) {
            self.command.follow(stepper.info.id, true);
        }
        let is_resumed = |it: &Followed| waves.get(it.wave).is_some_and(TrackedWave::is_resumed);
        let followed = self.command.followed.filter(is_resumed);
        let only = resumed().next().filter(|_| self.untracked != Untracked::Free);
        let first = stepper.or(only).map(|tracked| tracked.info.id);
        self.priority = first.or(followed.map(|it| it.wave)).map(|wave| {
            let has_had_turn = followed.is_some_and(|followed| {
                followed.wave == wave
                    && (followed.takes_long || self.command.steps >= steps_per_turn)
            });
            let is_open = has_had_turn && self.untracked == Untracked::Free;
            (wave, if is_open { RunSet::Everyone } else { RunSet::Alone })
        });
    }

    pub fn count_hit(&mut self, wave: WaveId) {
        if self.priority_wave() == Some(wave) {
            self.command.hits += 1;
            self.end_turn_if(self.command.hits >= MAX_HITS_ALONE);
        }
    }

    /// Counts a step of the priority wave, which could wait for another in a loop for ever.
    pub fn count_step(&mut self, wave: WaveId, steps_per_turn: usize) {
        if self.priority_wave() == Some(wave) {
            self.command.steps += 1;
            self.end_turn_if(self.command.steps >= steps_per_turn);
        }
    }

    fn end_turn_if(&mut self, is_over: bool) {
        if is_over
            && self.untracked == Untracked::Free
            && let Some((_, run_set)) = &mut self.priority
        {
            *run_set = RunSet::Everyone;
        }
    }

    /// A wave has got to a stop, so it earns another turn alone.
    pub fn note_report(&mut self, wave: WaveId) {
        if let Some(followed) = self.command.followed.as_mut().filter(|it| it.wave == wave) {
            followed.takes_long = false;
        }
    }

    pub fn runs_alone(&self) -> Option<WaveId> {
        self.priority
            .as_ref()
            .filter(|(_, run_set)| *run_set == RunSet::Alone)
            .map(|(wave, _)| *wave)
    }

    /// Lets more waves run, now that those which ran have had their turn or wait at a barrier.
    /// Says whether anything has changed.
    pub fn widen(&mut self, all: &[WaveInfo], stops: &mut WaveStops, at_barrier: bool) -> bool {
        let Some((wave, run_set)) = self.priority.take() else { return false };
        let Some(info) = all.iter().find(|info| info.id == wave) else { return true };
        let with_mates = |is_mate: fn(&WaveInfo, &WaveInfo) -> bool| {
            let mates = all.iter().filter(|other| other.id != wave && is_mate(other, info));
            Vec::from_iter([wave].into_iter().chain(mates.map(|other| other.id)))
        };
        let cluster = with_mates(WaveInfo::shares_cluster_with);
        let mut mark =
            |block: &[WaveId]| block.iter().filter(|it| stops.mark_in_the_way(**it)).count();
        let run_set = match run_set {
            RunSet::Alone if at_barrier => RunSet::Block(with_mates(WaveInfo::shares_block_with)),
            RunSet::Block(block) if at_barrier && mark(&block) > 0 => RunSet::Block(block),
            RunSet::Block(block) if at_barrier && block.len() < cluster.len() => {
                RunSet::Block(cluster)
            }
            RunSet::Alone | RunSet::Block(_) if self.untracked == Untracked::Free => {
                if let Some(followed) = &mut self.command.followed {
                    followed.takes_long = true;
                }
                RunSet::Everyone
            }
            run_set => {
                self.priority = Some((wave, run_set));
                return false;
            }
        };
        log::debug!("wave {} now runs with {run_set:?}", wave.0);
        self.priority = Some((wave, run_set));
        true
    }

    /// What the device should run, if anything. A wave with a pending stop stays where it is.
    pub fn plan(
        &self,
        waves: &TrackedWaves,
        stops: &WaveStops,
        can_hold_waves: bool,
    ) -> Option<Resume> {
        let alive = || waves.iter().filter(|tracked| tracked.life == Life::Alive);
        let movable = || alive().filter(|it| !it.is_stopped() && !stops.holds(it.info.id));
        let only = |waves: Vec<WaveId>| (!waves.is_empty()).then_some(Waves::Only(waves));
        let only_movable = || only(movable().map(|tracked| tracked.info.id).collect());
        let running = match &self.priority {
            Some((wave, _)) if stops.holds(*wave) => return None,
            Some((wave, RunSet::Alone)) => Waves::Only(vec![*wave]),
            Some((_, RunSet::Block(block))) => {
                only(block.iter().copied().filter(|wave| !stops.holds(*wave)).collect())?
            }
            _ if self.untracked == Untracked::Held => only_movable()?,
            _ => {
                let stopped = alive().filter(|it| it.is_stopped()).map(|it| it.info.id);
                let mut held = Vec::from_iter(stopped.chain(stops.waves()));
                held.sort_unstable();
                held.dedup();
                if held.is_empty() || can_hold_waves {
                    Waves::AllBut(held)
                } else {
                    only_movable()?
                }
            }
        };
        Some(Resume { waves: running, steps: movable().filter_map(step_of).collect() })
    }

    /// The first stop from this place on whose wave the present command lets run.
    pub fn next_to_examine<'a>(
        &self,
        waves: &TrackedWaves,
        stops: &'a WaveStops,
        first: Ticket,
    ) -> Option<(Ticket, &'a PendingWaveStop)> {
        let among = |waves: &mut dyn Iterator<Item = WaveId>| {
            let all = waves.flat_map(|wave| stops.of(wave));
            all.filter(|(ticket, _)| *ticket >= first).min_by_key(|(ticket, _)| *ticket)
        };
        match &self.priority {
            Some((wave, RunSet::Alone)) => among(&mut [*wave].into_iter()),
            Some((_, RunSet::Block(block))) => among(&mut block.iter().copied()),
            _ if self.untracked == Untracked::Held => {
                among(&mut waves.iter().filter(|it| !it.is_stopped()).map(|it| it.info.id))
            }
            _ => stops
                .from(first)
                .find(|(_, it)| waves.get(it.wave).is_none_or(|it| !it.is_stopped())),
        }
    }

    /// Whether the client believes that a wave runs.
    pub fn is_resumed(&self, waves: &TrackedWaves, wave: WaveId) -> bool {
        waves.get(wave).map_or(self.untracked == Untracked::Free, |tracked| !tracked.is_stopped())
    }

    /// Whether a stop may be reported now.
    pub fn allows(&self, waves: &TrackedWaves, stop: &PendingWaveStop) -> bool {
        match &self.priority {
            Some((wave, _)) if stop.wave == *wave => true,
            Some((_, RunSet::Alone)) => false,
            Some((wave, RunSet::Block(_))) => {
                stop.is_in_the_way && waves.stepped_over(*wave).is_none()
            }
            _ => self.is_resumed(waves, stop.wave),
        }
    }
}

fn step_of(tracked: &TrackedWave) -> Option<(WaveId, Step)> {
    let step = match &tracked.run {
        WaveRun::Stopped | WaveRun::Running | WaveRun::Stopping => return None,
        WaveRun::AwaitingLane(_) => Step::Rejoin(tracked.lane),
        WaveRun::Stepping(range) if !range.is_empty() => Step::Leave(range.clone()),
        WaveRun::Stepping(_) | WaveRun::SteppingOver { .. } => Step::Instruction,
    };
    Some((tracked.info.id, step))
}
