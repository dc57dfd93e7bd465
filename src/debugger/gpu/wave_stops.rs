//! What waves have stopped for, until the client may hear of it.
//!
//! One stop of a device can bring thousands, and the client may stop and resume for each. So nothing
//! that is done at every stop looks at them all.

use std::collections::{BTreeMap, BTreeSet};

use super::hits::Hit;
use crate::debugger::Watchpoint;
use crate::gpu::Fault;
use crate::host::Signal;
use crate::isa::{Lane, LaneMask, WaveId};

/// A stop that keeps its wave in place until it is reported or dropped.
#[derive(Clone, Debug)]
pub struct PendingWaveStop {
    pub wave: WaveId,
    pub kind: Kind,
    /// The priority wave waits for this one at a barrier.
    pub is_in_the_way: bool,
}

impl PendingWaveStop {
    pub fn new(wave: WaveId, kind: Kind) -> Self {
        Self { wave, kind, is_in_the_way: false }
    }
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// At a breakpoint that has yet to be tested.
    Hit(Hit),
    /// At a breakpoint that stops this lane. The hit has the lanes that come after it.
    Match(Lane, Hit),
    /// At the start of a launch, where the user wants to stop.
    Launched,
    /// The device has done its part of a step.
    Moved,
    /// The client's step is done.
    Stepped,
    /// The wave has ended during its step.
    Ended,
    /// These lanes have made a watched access.
    Watch(Watchpoint, LaneMask),
    Fault(Fault),
    /// The wave cannot run backwards from here.
    HistoryStart,
    /// The wave has been stopped for no reason of its own, and reports this signal or none.
    Halted(Option<Signal>),
}

/// A stop's place in the queue, which it keeps when others come and go. The lowest is first.
pub type Ticket = i64;

#[derive(Debug, Default)]
pub struct WaveStops {
    stops: BTreeMap<Ticket, PendingWaveStop>,
    by_wave: BTreeSet<(WaveId, Ticket)>,
    /// The stops that have been added or changed since [`WaveStops::revise_recent`].
    recent: BTreeSet<Ticket>,
    issued: Ticket,
}

impl WaveStops {
    pub fn push_back(&mut self, wave: WaveId, kind: Kind) {
        log::debug!("wave {} has a pending stop: {kind:x?}", wave.0);
        self.issued += 1;
        self.insert(self.issued, PendingWaveStop::new(wave, kind));
    }

    pub fn push_front(&mut self, stop: PendingWaveStop) {
        self.issued += 1;
        self.insert(-self.issued, stop);
    }

    fn insert(&mut self, ticket: Ticket, stop: PendingWaveStop) {
        self.by_wave.insert((stop.wave, ticket));
        self.recent.insert(ticket);
        self.stops.insert(ticket, stop);
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<PendingWaveStop> {
        let stop = self.stops.remove(&ticket)?;
        self.by_wave.remove(&(stop.wave, ticket));
        self.recent.remove(&ticket);
        Some(stop)
    }

    pub fn get(&self, ticket: Ticket) -> Option<&PendingWaveStop> {
        self.stops.get(&ticket)
    }

    pub fn set_kind(&mut self, ticket: Ticket, kind: Kind) {
        if let Some(stop) = self.stops.get_mut(&ticket) {
            stop.kind = kind;
            self.recent.insert(ticket);
        }
    }

    /// Marks a wave's stops as keeping the priority wave waiting. Says whether any mark is new.
    pub fn mark_in_the_way(&mut self, wave: WaveId) -> bool {
        let mut is_new = false;
        for ticket in self.tickets_of(wave) {
            if let Some(stop) = self.stops.get_mut(&ticket) {
                is_new |= !std::mem::replace(&mut stop.is_in_the_way, true);
                self.recent.insert(ticket);
            }
        }
        is_new
    }

    /// The stops in order, beginning at this place.
    pub fn from(&self, first: Ticket) -> impl Iterator<Item = (Ticket, &PendingWaveStop)> {
        self.stops.range(first..).map(|(ticket, stop)| (*ticket, stop))
    }

    /// One wave's stops, in order.
    pub fn of(&self, wave: WaveId) -> impl Iterator<Item = (Ticket, &PendingWaveStop)> {
        let own = self.by_wave.range((wave, Ticket::MIN)..=(wave, Ticket::MAX));
        own.filter_map(|(_, ticket)| Some((*ticket, self.get(*ticket)?)))
    }

    pub fn tickets_of(&self, wave: WaveId) -> Vec<Ticket> {
        self.of(wave).map(|(ticket, _)| ticket).collect()
    }

    pub fn holds(&self, wave: WaveId) -> bool {
        self.of(wave).next().is_some()
    }

    /// A wave comes once for each of its stops.
    pub fn waves(&self) -> impl Iterator<Item = WaveId> {
        self.by_wave.iter().map(|(wave, _)| *wave)
    }

    pub fn bring_forward(&mut self, wave: WaveId) {
        let first = self.of(wave).next().map(|(ticket, _)| ticket);
        if let Some(stop) = first.and_then(|ticket| self.remove(ticket)) {
            self.push_front(stop);
        }
    }

    pub fn remove_of(&mut self, wave: WaveId) {
        for ticket in self.tickets_of(wave) {
            self.remove(ticket);
        }
    }

    /// Puts each recent stop back as it is revised, if at all, and no longer in anyone's way.
    pub fn revise_recent(&mut self, mut revise: impl FnMut(WaveId, Kind) -> Option<Kind>) {
        for ticket in std::mem::take(&mut self.recent) {
            if let Some(PendingWaveStop { wave, kind, .. }) = self.remove(ticket)
                && let Some(kind) = revise(wave, kind)
            {
                self.insert(ticket, PendingWaveStop::new(wave, kind));
            }
        }
        self.recent.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(waves: &[u64]) -> WaveStops {
        let mut queue = WaveStops::default();
        for wave in waves.iter().copied().map(WaveId) {
            queue.push_back(wave, Kind::Launched);
        }
        queue
    }

    fn order(queue: &WaveStops) -> Vec<u64> {
        queue.from(Ticket::MIN).map(|(_, stop)| stop.wave.0).collect()
    }

    #[test]
    fn only_a_waves_first_stop_is_brought_forward() {
        let mut queue = queue_of(&[7, 3, 5, 3]);
        queue.bring_forward(WaveId(3));
        assert_eq!(order(&queue), [3, 7, 5, 3]);
        queue.remove_of(WaveId(3));
        assert_eq!(order(&queue), [7, 5]);
        assert!(!queue.holds(WaveId(3)));
    }

    #[test]
    fn a_stop_is_revised_again_only_after_a_change() {
        let mut queue = queue_of(&[1, 2, 3]);
        queue.revise_recent(|_, kind| Some(kind));
        assert!(queue.mark_in_the_way(WaveId(2)));
        assert!(!queue.mark_in_the_way(WaveId(2)));
        queue.revise_recent(|_, _| None);
        assert_eq!(order(&queue), [1, 3]);
    }
}
