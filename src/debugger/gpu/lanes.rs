//! The lanes of one wave as threads, for clients in which the user cannot assign to `$lane`.
//!
//! Run control knows one thread of a wave, which shows the lane in focus. The other lanes are its
//! *siblings*. A sibling trades places with that thread when the client steps it or its lane causes
//! a stop, so a thread keeps its lane. But while gdb waits for one thread no other may answer: that
//! one then shows whichever lane has the focus, and keeps it if the user sees the stop.

use std::collections::VecDeque;
use std::mem::{replace, swap, take};

use super::Gpu;
use super::control::Others;
use super::findings::Kind;
use super::roster::{Life, Listed, lane_name};
use crate::debugger::{Action, Selector, ThreadEntry};
use crate::host::ThreadId;
use crate::isa::{Lane, WaveId};

const PROBES_KEPT: usize = 64;

/// What gdb has of a thread's registers. It keeps them until it resumes that very thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cache {
    Empty,
    Current,
    /// The wave has been resumed through another of its threads.
    Stale,
}

#[derive(Debug)]
struct Sibling {
    thread: ThreadId,
    lane: Lane,
    cache: Cache,
}

#[derive(Debug, Default)]
pub struct Siblings {
    all: Vec<Sibling>,
    /// The lane that the user knows the wave's own thread by.
    home: Lane,
}

/// What the user is looking at, on the whole GPU.
#[derive(Debug, Default)]
pub struct Focus {
    /// The wave whose lanes are listed.
    pub wave: Option<WaveId>,
    /// The thread that the present command is about.
    pub followed: Option<ThreadId>,
    /// Where the client has read one byte of code, and through which thread; newest first.
    probes: VecDeque<(u64, ThreadId)>,
}

impl Focus {
    pub fn note_probe(&mut self, address: u64, thread: ThreadId) {
        self.probes.truncate(PROBES_KEPT);
        self.probes.push_front((address, thread));
    }
}

impl Listed {
    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.thread == thread || self.sibling(|it| it.thread == thread).is_some()
    }

    /// The lane that one of its threads shows.
    pub fn lane_of(&self, thread: ThreadId) -> Lane {
        self.sibling(|it| it.thread == thread).map_or(self.lane, |at| self.siblings.all[at].lane)
    }

    /// The user picks the lane that one of its threads shows.
    pub fn set_lane(&mut self, thread: ThreadId, lane: Lane) {
        self.put_forward(thread);
        (self.lane, self.siblings.home) = (lane, lane);
    }

    fn sibling(&self, is_it: impl Fn(&Sibling) -> bool) -> Option<usize> {
        self.siblings.all.iter().position(is_it)
    }

    /// Makes a sibling the wave's own thread, and returns what gdb has of its registers.
    fn put_forward(&mut self, thread: ThreadId) -> Option<Cache> {
        let index = self.sibling(|it| it.thread == thread)?;
        // The focus must not return to where it was before the last stop.
        self.offer = None;
        Some(self.trade(index, Cache::Current))
    }

    fn trade(&mut self, index: usize, cache: Cache) -> Cache {
        let sibling = &mut self.siblings.all[index];
        self.lane = sibling.lane;
        swap(&mut self.thread, &mut sibling.thread);
        swap(&mut self.siblings.home, &mut sibling.lane);
        replace(&mut sibling.cache, cache)
    }
}

impl Gpu {
    /// Lists the lanes of this thread's wave from now on, if it has one.
    pub fn focus_on(&mut self, thread: ThreadId) {
        self.focus.wave = self.wave_of(thread).or(self.focus.wave);
    }

    /// Gives each wave the thread that a request to resume means.
    ///
    /// Before gdb steps a sibling, it steps the thread that stopped past its breakpoint. Returns
    /// the wave that has in this way done the first instruction of its step already.
    pub(super) fn hand_over(
        &mut self,
        actions: &[Action],
        selected: Option<ThreadId>,
    ) -> Option<WaveId> {
        if self.control.is_between_commands {
            self.focus.followed = self.setter_of_breakpoint(selected);
        }
        let mut is_ahead = None;
        for listed in self.roster.iter_mut().filter(|listed| !listed.siblings.all.is_empty()) {
            let named = actions.iter().find_map(|action| match action.threads {
                Selector::Thread(thread) if listed.has_thread(thread) => Some((thread, action)),
                _ => None,
            });
            let meant = named.map(|(thread, _)| thread).or(self.focus.followed);
            let cache = meant.and_then(|thread| listed.put_forward(thread));
            if cache == Some(Cache::Stale) && named.is_some_and(|(_, it)| it.goal.is_step()) {
                is_ahead = Some(listed.info.id);
            }
            let moves = Action::for_thread(actions, listed.thread).is_some();
            for sibling in &mut listed.siblings.all {
                if Action::for_thread(actions, sibling.thread).is_some() {
                    sibling.cache = Cache::Empty;
                } else if moves && sibling.cache == Cache::Current {
                    sibling.cache = Cache::Stale;
                }
            }
        }
        is_ahead
    }

    /// The user's thread, if the command has set a breakpoint, as `finish` does. gdb looks for a
    /// trap at the address through that thread, and may select others afterwards.
    fn setter_of_breakpoint(&mut self, selected: Option<ThreadId>) -> Option<ThreadId> {
        let new: Vec<_> = self.breakpoints.unfamiliar().map(|(address, _)| address).collect();
        let probe = take(&mut self.focus.probes).into_iter().find(|(at, _)| new.contains(at));
        probe.map(|(_, thread)| thread).or(selected.filter(|_| !new.is_empty()))
    }

    /// Goes on from [`Self::hand_over`] once the waves have their goals.
    pub(super) fn follow_step(&mut self, is_ahead: Option<WaveId>) {
        let steps = |listed: &&Listed| listed.is_stepping() && !listed.passes_breakpoint;
        let stepped = self.roster.iter().find(steps).map(|listed| listed.thread);
        self.focus.followed = stepped.or(self.focus.followed);
        let Some(listed) = is_ahead.and_then(|wave| self.roster.get_mut(wave)) else { return };
        let (wave, has_ended) = (listed.info.id, listed.life != Life::Alive);
        if has_ended {
            listed.life = Life::Buried;
        }
        self.add_finding(wave, if has_ended { Kind::Ended } else { Kind::Moved });
    }

    /// Gives a stop to the thread of the lane in focus, unless gdb waits for another.
    pub(super) fn choose_reporter(&mut self, wave: WaveId, kind: &Kind) {
        // gdb heeds a watchpoint on a local only in the thread in which it was set.
        let is_awaited = self.control.lead.is_some_and(|it| it.wave == wave && it.is_stepped)
            && !matches!(kind, Kind::Watch { .. });
        if !is_awaited
            && self.control.others == Others::Free
            && let Some(listed) = self.roster.get_mut(wave).filter(|it| !it.passes_breakpoint)
            && let Some(index) = listed.sibling(|sibling| sibling.lane == listed.lane)
        {
            listed.trade(index, Cache::Empty);
        }
    }

    /// Brings the siblings up to date for a new list of threads.
    pub(super) fn renew_siblings(&mut self, are_wanted: bool) {
        for listed in self.roster.iter_mut() {
            let (wave, own) = (listed.info.id, listed.lane);
            let may_have_any = are_wanted && listed.life == Life::Alive;
            let mut taken = vec![own];
            listed.siblings.home = own;
            // Only a new thread makes gdb read a lane's registers again.
            listed.siblings.all.retain_mut(|Sibling { lane, cache, .. }| {
                let is_of_use =
                    self.focus.wave == Some(wave) || self.watchpoints.is_owner((wave, *lane));
                let is_stale = replace(cache, Cache::Current) == Cache::Stale;
                let stays = may_have_any && is_of_use && !is_stale && !taken.contains(lane);
                taken.extend(stays.then_some(*lane));
                stays
            });
        }
        let focused = self.focus.wave.filter(|_| are_wanted).and_then(|it| self.roster.get(it));
        let Some(listed) = focused.filter(|listed| listed.life == Life::Alive) else { return };
        let lacks = |lane: &Lane| {
            *lane != listed.lane && listed.sibling(|sibling| sibling.lane == *lane).is_none()
        };
        let wave = listed.info.id;
        for lane in Vec::from_iter(listed.info.lanes.iter().filter(lacks)) {
            let thread = self.roster.new_thread(self.pid);
            if let Some(listed) = self.roster.get_mut(wave) {
                listed.siblings.all.push(Sibling { thread, lane, cache: Cache::Current });
            }
        }
    }

    /// An entry for each thread of a wave, if it has more than one. IDEs show only the name.
    pub(super) fn lane_entries(&mut self, wave: WaveId) -> Option<Vec<ThreadEntry>> {
        let listed = self.roster.get(wave).filter(|listed| !listed.siblings.all.is_empty())?;
        let siblings = listed.siblings.all.iter().map(|sibling| (sibling.lane, sibling.thread));
        let mut threads: Vec<_> = siblings.chain([(listed.lane, listed.thread)]).collect();
        threads.sort_unstable();
        let info = listed.info;
        let (name, active) = (self.wave_name(&info), self.active_lanes(wave).unwrap_or_default());
        let entry = |(lane, id)| {
            let name = format!("{name} {}", lane_name(&info, lane, active));
            ThreadEntry { id, name: Some(name), core: None, handle: None, remark: None }
        };
        Some(threads.into_iter().map(entry).collect())
    }
}
