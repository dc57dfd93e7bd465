//! Finds barriers that only a part of a block reaches.
//!
//! The hardware counts waves, whatever their lanes or addresses, and leaves out those that have
//! ended. A work-item may therefore return before a barrier. One that has not returned gives itself
//! away by waiting at another, or by joining those that did wait in a use of shared memory. One
//! that just ends is passed on too, for the debugger to look for a return in the source.

use super::defect::{Actor, Defect, KnownSites, Part};
use crate::gpu::Act;
use crate::gpu::Check::Races;
use crate::isa::amdgpu::exec::DataAccess;
use crate::isa::{Lane, LaneMask};

const MISSED: &str =
    "a barrier in divergent code can never complete, as a thread goes round it to the kernel's end";

pub struct BarrierDivergence {
    /// The first to have come to the barrier that is now shut.
    first: Option<Part>,
    /// The first wave to have ended.
    ended: Option<Part>,
    /// For each wave, its last barrier and the lanes that were there, if not all of them were.
    partial: Vec<Option<(Part, LaneMask)>>,
    /// The lanes that each wave has.
    lanes: Vec<LaneMask>,
}

impl BarrierDivergence {
    pub fn new(lanes: Vec<LaneMask>) -> Self {
        Self { first: None, ended: None, partial: vec![None; lanes.len()], lanes }
    }

    pub fn open(&mut self) {
        self.first = None;
    }

    pub fn arrive(&mut self, actor: Actor<'_>, known: &KnownSites) -> Option<Defect> {
        // A wave may run through a branch that none of its lanes takes.
        let (present, lane) = (actor.wave.exec(), actor.wave.exec().first()?);
        if let Some(defect) = self.missing_lane(Act::Wait, present, actor, known) {
            return Some(defect);
        }
        let first = self.first.get_or_insert_with(|| actor.part(Act::Wait, lane));
        if !actor.wave.call_stack().eq(first.call_stack.iter().copied()) {
            let parts = vec![actor.part(Act::Wait, lane), first.clone()];
            if !known.has(Races, &parts) {
                let text = "a barrier can never complete, as its block waits at two different ones";
                return Some(Defect::new(Races, text, parts));
            }
        }
        if let Some(ended) = self.ended.as_ref().filter(|_| !known.mentions(Races, first)) {
            return Some(Defect::new(
                Races,
                MISSED,
                vec![actor.part(Act::Wait, lane), ended.clone()],
            ));
        }
        let is_partial = present != self.lanes[actor.index];
        self.partial[actor.index] = is_partial.then(|| (actor.part(Act::Wait, lane), present));
        None
    }

    /// The wave is about to end.
    pub fn leave(&mut self, actor: Actor<'_>, known: &KnownSites) -> Option<Defect> {
        let end = |waited: u64| {
            let absent = LaneMask(self.lanes[actor.index].0 & !waited);
            actor.part(Act::End, absent.first().unwrap_or(Lane(0)))
        };
        let own = self.partial[actor.index].iter().map(|(barrier, waited)| (barrier, waited.0));
        let mut missed = own.chain(self.first.iter().map(|barrier| (barrier, 0)));
        if let Some((barrier, waited)) = missed.find(|(barrier, _)| !known.mentions(Races, barrier))
        {
            return Some(Defect::new(Races, MISSED, vec![end(waited), barrier.clone()]));
        }
        self.ended.get_or_insert_with(|| end(0));
        None
    }

    #[inline]
    pub fn use_shared(
        &self,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        known: &KnownSites,
    ) -> Option<Defect> {
        // The compiler may have put the code of an early return after the barrier.
        self.partial[actor.index].as_ref().filter(|(_, waited)| waited.0 & access.lanes.0 != 0)?;
        self.missing_lane(access.kind.into(), access.lanes, actor, known)
    }

    /// One of these lanes that was not at its wave's last barrier.
    fn missing_lane(
        &self,
        act: Act,
        lanes: LaneMask,
        actor: Actor<'_>,
        known: &KnownSites,
    ) -> Option<Defect> {
        let (barrier, waited) = self.partial[actor.index].as_ref()?;
        let parts = vec![actor.part(act, LaneMask(lanes.0 & !waited.0).first()?), barrier.clone()];
        let text = "a barrier in divergent code can never complete, as a thread has gone round it";
        (!known.has(Races, &parts)).then(|| Defect::new(Races, text, parts))
    }
}
