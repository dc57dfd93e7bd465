//! The few waves that are controlled one by one. All others run or stand together.

use std::collections::BTreeMap;
use std::ops::Range;

use super::hits::ReportedHit;
use crate::debugger::Watchpoint;
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};

/// Each wave that is a thread slows every stop in the client.
const MAX_TRACKED: usize = 64;

/// What the client believes a wave to be doing. The device may hold it all the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WaveRun {
    Stopped,
    Running,
    /// Stepping until the PC is outside this range.
    Stepping(Range<u64>),
    /// Stepping, and out of this range, but the lane in focus sits out.
    AwaitingLane(Range<u64>),
    /// Stepping over the breakpoint at an address. `is_tested` says that the wave's stop there has
    /// been reported, so that the device's own report of the breakpoint would be a second one.
    SteppingOver {
        address: u64,
        is_tested: bool,
    },
    /// Told to stop, which it has yet to report.
    Stopping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    /// The wave ended while the client waited for it to stop, so it is shown on a tombstone.
    OnTombstone,
    Exited,
}

#[derive(Debug)]
pub struct TrackedWave {
    /// A number that is new each time that a wave is tracked. Higher is newer.
    pub serial: u64,
    pub info: WaveInfo,
    pub life: Life,
    pub run: WaveRun,
    /// The lane in focus.
    pub lane: Lane,
    /// The lane to which the focus returns if the client passes over the wave's stops.
    pub(super) home_lane: Option<Lane>,
    /// The breakpoint at which the wave has last been reported, until it is resumed.
    pub(super) hit: Option<ReportedHit>,
    /// The watchpoint for which the wave has last been reported, and all the lanes that hit it.
    pub watch_hit: Option<(Watchpoint, LaneMask)>,
    /// The breakpoint whose lanes are being tested, until the wave has left it. An interrupt can come
    /// between two steps over it.
    pub(super) tested_at: Option<u64>,
    last_used: u64,
}

impl TrackedWave {
    pub fn is_stopped(&self) -> bool {
        self.run == WaveRun::Stopped
    }

    /// Whether the wave is there, and the client believes that it runs.
    pub fn is_resumed(&self) -> bool {
        self.life == Life::Alive && !self.is_stopped()
    }

    pub fn is_stepping(&self) -> bool {
        !matches!(self.run, WaveRun::Stopped | WaveRun::Running | WaveRun::Stopping)
    }

    /// The address of the breakpoint that the wave is being stepped over.
    pub fn stepped_over(&self) -> Option<u64> {
        match self.run {
            WaveRun::SteppingOver { address, .. } => Some(address),
            _ => None,
        }
    }

    pub(super) fn return_focus(&mut self) {
        self.lane = self.home_lane.take().unwrap_or(self.lane);
    }
}

#[derive(Debug, Default)]
pub struct TrackedWaves {
    waves: BTreeMap<WaveId, TrackedWave>,
    clock: u64,
}

impl TrackedWaves {
    pub fn get(&self, wave: WaveId) -> Option<&TrackedWave> {
        self.waves.get(&wave)
    }

    pub(super) fn get_mut(&mut self, wave: WaveId) -> Option<&mut TrackedWave> {
        self.waves.get_mut(&wave)
    }

    pub fn iter(&self) -> impl Iterator<Item = &TrackedWave> {
        self.waves.values()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut TrackedWave> {
        self.waves.values_mut()
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&TrackedWave) -> bool) {
        self.waves.retain(|_, tracked| keep(tracked));
    }

    pub(super) fn stepped_over(&self, wave: WaveId) -> Option<u64> {
        self.get(wave)?.stepped_over()
    }

    /// Whether as many waves are stopped as can be tracked.
    pub(super) fn is_full(&self) -> bool {
        self.iter().filter(|tracked| tracked.is_stopped()).count() >= MAX_TRACKED
    }

    /// Tracks a wave, if need be in place of the spare one that was used longest ago. `run` is what
    /// a new one is doing.
    pub(super) fn track(
        &mut self,
        info: WaveInfo,
        run: WaveRun,
        is_spare: impl Fn(&TrackedWave) -> bool,
    ) -> &mut TrackedWave {
        if self.waves.len() >= MAX_TRACKED && self.get(info.id).is_none() {
            let spare = self.iter().filter(|tracked| is_spare(tracked));
            let oldest =
                spare.min_by_key(|tracked| (tracked.life != Life::Exited, tracked.last_used));
            if let Some(wave) = oldest.map(|tracked| tracked.info.id) {
                self.waves.remove(&wave);
            }
        }
        self.clock += 1;
        let tracked = self.waves.entry(info.id).or_insert_with(|| TrackedWave {
            serial: self.clock,
            info,
            life: Life::Alive,
            run,
            lane: info.lanes.first().unwrap_or_default(),
            home_lane: None,
            hit: None,
            watch_hit: None,
            tested_at: None,
            last_used: 0,
        });
        tracked.last_used = self.clock;
        tracked
    }
}
