//! Runs a session's threads as the debugger's orders say.
//!
//! The driver moves threads one by one, and nothing keeps a new one from starting in a free slot.

use std::time::{Duration, Instant};

use super::abi::{self, Slot};
use super::interrupt::Request;
use super::loader::AttachedGpu;
use super::session::Session;
use super::threads::Thread;
use crate::gpu::driver::resume::{self, Goal, TURN};
use crate::gpu::{Event, Result, Resume, Stop, Waves};
use crate::isa::WaveId;

/// Threads that run alone, and say nothing for so long, are interrupted to see where they are.
const SILENCE: Duration = Duration::from_millis(50);

pub enum Activity {
    Suspended,
    Running,
    Only(Turn),
}

pub struct Turn {
    start: Instant,
    last_activity: Instant,
    is_looking: bool,
    /// Where the last look found them, if all were at a barrier.
    waiting: Vec<(WaveId, u64)>,
}

impl Activity {
    pub fn of(resume: &Resume) -> Self {
        let now = Instant::now();
        match resume.waves {
            Waves::AllBut(_) => Self::Running,
            Waves::Only(_) => Self::Only(Turn {
                start: now,
                last_activity: now,
                is_looking: false,
                waiting: vec![],
            }),
        }
    }
}

impl Session {
    pub fn goal_of_others(&self) -> Goal {
        if matches!(self.activity, Activity::Running) { Goal::Run } else { Goal::Stay }
    }

    pub fn outdate_requests(&mut self) {
        let pending = self.requests.iter_mut().filter(|request| **request != Request::None);
        pending.for_each(|request| *request = Request::Outdated);
    }

    /// Keeps threads going, until there is something to report.
    pub fn advance(&mut self, has_activity: bool) -> Result<()> {
        if matches!(self.activity, Activity::Suspended) {
            return Ok(());
        }
        let stall = self.stall(has_activity)?;
        let is_looking = matches!(self.activity, Activity::Only(Turn { is_looking: true, .. }));
        if stall.is_none() && self.stops.is_empty() && !is_looking {
            self.resume_ready_waves()?;
        }
        if stall.is_some() || !self.stops.is_empty() {
            self.halt()?;
            let stops = self.take_stops();
            self.events.extend(if stops.is_empty() { stall } else { Some(Event::Stopped(stops)) });
        }
        Ok(())
    }

    /// The event that ends a run of a few threads, if it is over.
    fn stall(&mut self, has_activity: bool) -> Result<Option<Event>> {
        let Activity::Only(_) = self.activity else { return Ok(None) };
        let movers = self.threads.all.values().filter(|thread| thread.goal != Goal::Stay);
        let places: Vec<_> = movers.map(|thread| self.barrier_of(thread)).collect();
        // A thread that steps around a barrier's loop gets nowhere.
        let has_activity = has_activity && places.iter().all(Option::is_none);
        let places: Option<Vec<_>> = places.into_iter().collect();
        let awaits_answer = self.awaits_answer();
        let Activity::Only(turn) = &mut self.activity else { return Ok(None) };
        if places.as_ref().is_some_and(Vec::is_empty) || turn.start.elapsed() > TURN {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        } else if turn.is_looking && !awaits_answer {
            // Nothing tells that a thread waits, but its being at the same barrier at two looks.
            if places.as_ref() == Some(&turn.waiting) {
                return Ok(Some(Event::Stalled { at_barrier: true }));
            }
            (turn.waiting, turn.is_looking) = (places.unwrap_or_default(), false);
            turn.last_activity = Instant::now();
        } else if has_activity {
            turn.last_activity = Instant::now();
        } else if !turn.is_looking && turn.last_activity.elapsed() > SILENCE {
            turn.is_looking = true;
            self.interrupt()?;
        }
        Ok(None)
    }

    fn barrier_of(&self, thread: &Thread) -> Option<(WaveId, u64)> {
        let (module, pc) = self.modules.find(thread.pc).filter(|_| thread.is_stopped())?;
        Some((thread.info.id, module.zebin.barrier_near(pc)?))
    }

    /// Sets going each stopped thread that has somewhere to go.
    fn resume_ready_waves(&mut self) -> Result<()> {
        let mut ready = Vec::new();
        for id in self.threads.which(|thread| thread.is_stopped() && thread.goal != Goal::Stay) {
            let position = self.threads.all[&id].position;
            ready.extend(self.prepare(id)?.then_some(position));
        }
        if !ready.is_empty() {
            self.outdate_requests();
        }
        for (index, gpu) in self.gpus.iter().enumerate() {
            let mut slots: Vec<_> =
                ready.iter().filter(|it| it.0 == index).map(|it| it.1).collect();
            let holds_any =
                self.threads.all.values().any(|it| it.position.0 == index && it.is_stopped());
            // Threads that a pending interrupt has stopped are not ready.
            if slots.len() > 1 && !holds_any && self.requests[index] == Request::None {
                slots = vec![Slot::ALL];
            }
            slots.into_iter().try_for_each(|slot| resume(gpu, slot))?;
        }
        Ok(())
    }

    pub fn take_stops(&mut self) -> Vec<Stop> {
        let mut stops = std::mem::take(&mut self.stops);
        stops.sort_by_key(|stop| self.threads.all.get(&stop.wave).map(|it| resume::rank(&it.info)));
        stops
    }
}

/// It is no failure if no thread is stopped there.
pub fn resume(gpu: &AttachedGpu, slot: Slot) -> Result<()> {
    match gpu.resume(slot) {
        Err(failure) if failure.status != abi::RESULT_ERROR_NOT_AVAILABLE => Err(failure.into()),
        _ => Ok(()),
    }
}
