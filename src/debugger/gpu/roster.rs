//! The few waves that the client knows as threads.

use std::collections::BTreeMap;

use super::Gpu;
use super::findings::{Kind, Offer};
use super::lanes::Siblings;
use super::reentry::Reentry;
use super::registers::Displaced;
use crate::debugger::{Error, Result, ResumeKind, ThreadEntry};
use crate::host::{Pid, ThreadId};
use crate::isa::{Lane, LaneMask, WaveId, WaveInfo};
use crate::shadow::{Callees, active_lanes};

/// Above every thread id that Linux gives out. Waves follow it.
const DECOY: i32 = 10_000_000;
/// With no more waves than this, all are listed.
pub const FEW: usize = 16;
/// Each listed thread slows every stop in gdb.
const MOST_LISTED: usize = 64;

pub fn is_wave(id: ThreadId) -> bool {
    id.tid.as_raw() > DECOY
}

pub fn solib_thread_id(pid: Pid) -> ThreadId {
    ThreadId { pid, tid: Pid::from_raw(DECOY) }
}

pub fn lane_name(info: &WaveInfo, lane: Lane, active: LaneMask) -> String {
    let thread = info.is_placed().then(|| format!(", thread {}", info.thread(lane)));
    let state = if active.contains(lane) { "" } else { ", inactive" };
    format!("lane {lane}{}{state}", thread.unwrap_or_default())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Alive,
    /// It ended while the client waited for it to stop, so it is shown on a tombstone.
    Buried,
    /// It has ended, and the next list will not have it.
    Gone,
}

#[derive(Debug)]
pub struct Listed {
    pub thread: ThreadId,
    pub info: WaveInfo,
    pub life: Life,
    /// The lane in focus.
    pub lane: Lane,
    pub siblings: Siblings,
    /// What the client believes it is doing; `None` is stopped.
    pub goal: Option<ResumeKind>,
    /// Its step only takes it past a breakpoint.
    pub passes_breakpoint: bool,
    /// Its step has gone far enough, but the lane in focus sits out.
    pub awaits_lane: bool,
    pub offer: Option<Offer>,
    pub displaced: Option<Displaced>,
    pub reentry: Reentry,
    pub callees: Callees,
    last_used: u64,
}

impl Listed {
    /// Whether it is there, and the client believes that it runs.
    pub fn is_resumed(&self) -> bool {
        self.life == Life::Alive && self.goal.is_some()
    }

    pub fn is_stepping(&self) -> bool {
        self.goal.as_ref().is_some_and(ResumeKind::is_step)
    }
}

#[derive(Debug, Default)]
pub struct Roster {
    waves: BTreeMap<WaveId, Listed>,
    clock: u64,
}

impl Roster {
    pub fn get(&self, wave: WaveId) -> Option<&Listed> {
        self.waves.get(&wave)
    }

    pub fn get_mut(&mut self, wave: WaveId) -> Option<&mut Listed> {
        self.waves.get_mut(&wave)
    }

    pub fn find(&mut self, thread: ThreadId) -> Result<&mut Listed> {
        let found = self.iter_mut().find(|listed| listed.has_thread(thread));
        let found = found.filter(|listed| listed.life != Life::Gone);
        found.ok_or_else(|| Error::Refused("the wave has ended".into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Listed> {
        self.waves.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Listed> {
        self.waves.values_mut()
    }

    pub fn retain(&mut self, keep: impl Fn(&Listed) -> bool) {
        self.waves.retain(|_, listed| keep(listed));
    }

    pub fn is_passing(&self, wave: WaveId) -> bool {
        self.get(wave).is_some_and(|listed| listed.passes_breakpoint)
    }

    /// An id that the client has not met.
    pub fn new_thread(&mut self, pid: Pid) -> ThreadId {
        self.clock += 1;
        let tid = DECOY + 1 + (self.clock % (i32::MAX - DECOY) as u64) as i32;
        ThreadId { pid, tid: Pid::from_raw(tid) }
    }

    /// Whether as many waves are stopped as can be listed.
    pub fn is_full(&self) -> bool {
        self.iter().filter(|listed| listed.goal.is_none()).count() >= MOST_LISTED
    }
}

impl Gpu {
    /// Makes a wave a thread, if it is none yet, in place of the one that was used longest ago.
    pub(super) fn enlist(&mut self, info: WaveInfo) -> &mut Listed {
        let roster = &mut self.roster;
        if roster.waves.len() >= MOST_LISTED && roster.get(info.id).is_none() {
            let spare = roster.iter().filter(|listed| self.control.can_spare(listed));
            let oldest = spare.min_by_key(|listed| (listed.life != Life::Gone, listed.last_used));
            if let Some(wave) = oldest.map(|listed| listed.info.id) {
                roster.waves.remove(&wave);
            }
        }
        let thread = roster.new_thread(self.pid);
        let listed = roster.waves.entry(info.id).or_insert_with(|| Listed {
            thread,
            info,
            life: Life::Alive,
            lane: info.lanes.first().unwrap_or_default(),
            siblings: Siblings::default(),
            goal: self.control.goal_of_others(),
            passes_breakpoint: false,
            awaits_lane: false,
            offer: None,
            displaced: None,
            reentry: Reentry::default(),
            callees: Callees::default(),
            last_used: 0,
        });
        listed.last_used = roster.clock;
        listed
    }

    /// Lists a wave that has nothing to report, with an active lane in focus.
    pub(super) fn enlist_quietly(&mut self, info: WaveInfo) -> ThreadId {
        let is_new = self.roster.get(info.id).is_none();
        let active = if is_new { self.active_lanes(info.id).ok() } else { None };
        let listed = self.enlist(info);
        listed.lane = active.and_then(|lanes| lanes.first()).unwrap_or(listed.lane);
        listed.thread
    }

    /// Suspends the device, and returns all its waves.
    pub(super) fn survey(&mut self) -> Vec<WaveInfo> {
        self.hold();
        let waves = self.device.waves();
        let waves = self.check(waves).unwrap_or_default();
        self.note_ended_waves(&waves);
        waves
    }

    pub(super) fn note_ended_waves(&mut self, alive: &[WaveInfo]) {
        let is_missing = |listed: &&mut Listed| {
            listed.life == Life::Alive && alive.iter().all(|info| info.id != listed.info.id)
        };
        let mut awaited = Vec::new();
        for listed in self.roster.iter_mut().filter(is_missing) {
            let must_stop = !matches!(listed.goal, None | Some(ResumeKind::Continue));
            listed.life = if must_stop { Life::Buried } else { Life::Gone };
            awaited.extend(must_stop.then_some(listed.info.id));
        }
        for wave in awaited {
            self.findings.remove_of(wave, |_| true);
            self.add_finding(wave, Kind::Ended);
        }
    }

    pub fn list_waves(&mut self, with_lanes: bool) -> Vec<ThreadEntry> {
        let waves = self.survey();
        self.roster.retain(|listed| listed.life != Life::Gone);
        if waves.len() <= FEW && self.control.may_list_unasked() {
            for info in waves {
                self.enlist_quietly(info);
            }
        }
        self.renew_siblings(with_lanes);
        let mut entries = Vec::new();
        for wave in Vec::from_iter(self.roster.iter().map(|listed| listed.info.id)) {
            match self.lane_entries(wave) {
                Some(lanes) => entries.extend(lanes),
                None => entries.extend(self.entry(wave)),
            }
        }
        entries
    }

    fn entry(&mut self, wave: WaveId) -> Option<ThreadEntry> {
        let Listed { thread, info, lane, life, ref goal, .. } = *self.roster.get(wave)?;
        let remark = match life {
            Life::Alive if goal.is_some() => None,
            Life::Alive => {
                Some(lane_name(&info, lane, self.active_lanes(wave).unwrap_or_default()))
            }
            Life::Buried | Life::Gone => Some("ended".into()),
        };
        Some(ThreadEntry {
            id: thread,
            name: Some(self.wave_name(&info)),
            core: None,
            handle: None,
            remark,
        })
    }

    pub(super) fn wave_name(&self, info: &WaveInfo) -> String {
        if !info.is_placed() {
            return format!("{} block unknown", self.kernel_name(info.entry));
        }
        format!("{} block {} wave {}", self.kernel_name(info.entry), info.block, info.index)
    }

    pub(super) fn kernel_name(&self, entry: u64) -> String {
        self.catalog.place(entry).function.unwrap_or_else(|| format!("{entry:#x}"))
    }

    pub fn is_alive(&mut self, thread: ThreadId) -> bool {
        let Ok(listed) = self.roster.find(thread) else { return false };
        let wave = listed.info.id;
        listed.life == Life::Buried || self.is_running || self.device.wave(wave).is_ok()
    }

    pub fn stopped_waves(&self) -> Vec<ThreadId> {
        let is_stopped = |listed: &&Listed| listed.goal.is_none() && listed.life != Life::Gone;
        self.roster.iter().filter(is_stopped).map(|listed| listed.thread).collect()
    }

    pub(super) fn active_lanes(&mut self, wave: WaveId) -> Result<LaneMask> {
        Ok(active_lanes(&self.catalog.map, self.device.wave(wave)?.as_mut())?)
    }

    pub(super) fn pc(&mut self, wave: WaveId) -> Result<u64> {
        match self.roster.get(wave).filter(|listed| listed.life != Life::Alive) {
            Some(listed) => Ok(self.catalog.tombstone(listed.info.entry)),
            None => Ok(self.device.wave(wave)?.pc()?),
        }
    }
}
