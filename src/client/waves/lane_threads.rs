//! The lanes of one wave as threads, for clients in which the user cannot assign to `$lane`.
//!
//! Run control knows one thread of a wave, its *primary*, which shows the lane in focus. A lane's
//! thread trades places with the primary when the client steps it or its lane causes a stop, so a
//! thread keeps its lane. But while gdb waits for one thread no other may answer: that one then shows
//! whichever lane has the focus, and keeps it if the user sees the stop.

use std::mem::{replace, swap};

use crate::debugger::Action;
use crate::host::ThreadId;
use crate::isa::Lane;

/// What gdb has of a thread's registers. It keeps them until it resumes that very thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    Empty,
    Current,
    /// The wave has been resumed through another of its threads.
    Stale,
}

#[derive(Debug)]
struct LaneThread {
    thread: ThreadId,
    lane: Lane,
    cache: Cache,
}

/// All the threads of one wave.
#[derive(Debug)]
pub struct LaneThreads {
    primary: ThreadId,
    /// The lane that the user knows the primary by.
    home: Lane,
    others: Vec<LaneThread>,
}

impl LaneThreads {
    pub fn new(primary: ThreadId) -> Self {
        Self { primary, home: Lane(0), others: Vec::new() }
    }

    pub fn primary(&self) -> ThreadId {
        self.primary
    }

    pub fn has_others(&self) -> bool {
        !self.others.is_empty()
    }

    pub fn contains(&self, thread: ThreadId) -> bool {
        self.primary == thread || self.lane_of(thread).is_some()
    }

    /// The lane of a thread that is not the primary.
    pub fn lane_of(&self, thread: ThreadId) -> Option<Lane> {
        self.others.iter().find(|other| other.thread == thread).map(|other| other.lane)
    }

    /// Each thread with its lane, in the order of the lanes.
    pub fn all(&self, focus: Lane) -> Vec<(Lane, ThreadId)> {
        let others = self.others.iter().map(|other| (other.lane, other.thread));
        let mut all = Vec::from_iter(others.chain([(focus, self.primary)]));
        all.sort_unstable();
        all
    }

    /// The user picks the lane that one of the threads shows, which makes that one the primary.
    pub fn set_lane(&mut self, thread: ThreadId, lane: Lane) {
        self.make_primary(thread);
        self.home = lane;
    }

    /// Returns the thread's lane and what gdb has of its registers, unless it was the primary already.
    pub fn make_primary(&mut self, thread: ThreadId) -> Option<(Lane, Cache)> {
        let index = self.others.iter().position(|other| other.thread == thread)?;
        let cache = self.swap_primary(index, Cache::Current);
        Some((self.home, cache))
    }

    /// Makes the thread of a lane that has caused a stop the primary, if it has one of its own.
    pub fn report_in(&mut self, lane: Lane) {
        if let Some(index) = self.others.iter().position(|other| other.lane == lane) {
            self.swap_primary(index, Cache::Empty);
        }
    }

    fn swap_primary(&mut self, index: usize, cache: Cache) -> Cache {
        let other = &mut self.others[index];
        swap(&mut self.primary, &mut other.thread);
        swap(&mut self.home, &mut other.lane);
        replace(&mut other.cache, cache)
    }

    pub fn note_resume(&mut self, actions: &[Action]) {
        let moves = Action::for_thread(actions, self.primary).is_some();
        for other in &mut self.others {
            if Action::for_thread(actions, other.thread).is_some() {
                other.cache = Cache::Empty;
            } else if moves && other.cache == Cache::Current {
                other.cache = Cache::Stale;
            }
        }
    }

    /// Keeps, for a new list of threads, those of the wanted lanes that gdb can still use. Only a new
    /// thread makes gdb read a lane's registers again.
    pub fn retain(&mut self, focus: Lane, is_wanted: impl Fn(Lane) -> bool) {
        let mut taken = vec![focus];
        self.home = focus;
        self.others.retain_mut(|LaneThread { lane, cache, .. }| {
            let is_stale = replace(cache, Cache::Current) == Cache::Stale;
            let stays = is_wanted(*lane) && !is_stale && !taken.contains(lane);
            if stays {
                taken.push(*lane);
            }
            stays
        });
    }

    /// Gives a lane a thread, unless it has one.
    pub fn add(&mut self, lane: Lane, new_thread: impl FnOnce() -> ThreadId) {
        if lane != self.home && self.others.iter().all(|other| other.lane != lane) {
            self.others.push(LaneThread { thread: new_thread(), lane, cache: Cache::Current });
        }
    }
}
