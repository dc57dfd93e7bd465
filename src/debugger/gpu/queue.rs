//! The findings that wait their turn.
//!
//! There can be thousands, and gdb may stop and resume for each. So nothing that is done at every
//! stop looks at them all.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{Finding, Kind};
use crate::isa::WaveId;

/// A finding's place in the queue, which it keeps when others come and go. The lowest is first.
pub type Ticket = i64;

#[derive(Debug, Default)]
pub struct Queue {
    findings: BTreeMap<Ticket, Finding>,
    by_wave: BTreeSet<(WaveId, Ticket)>,
    /// Those that have been added or changed since [`Queue::revise_recent`].
    recent: BTreeSet<Ticket>,
    issued: Ticket,
}

impl Queue {
    pub fn push_back(&mut self, finding: Finding) {
        self.issued += 1;
        self.insert(self.issued, finding);
    }

    pub fn push_front(&mut self, finding: Finding) {
        self.issued += 1;
        self.insert(-self.issued, finding);
    }

    fn insert(&mut self, ticket: Ticket, finding: Finding) {
        self.by_wave.insert((finding.wave, ticket));
        self.recent.insert(ticket);
        self.findings.insert(ticket, finding);
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Finding> {
        let finding = self.findings.remove(&ticket)?;
        self.by_wave.remove(&(finding.wave, ticket));
        self.recent.remove(&ticket);
        Some(finding)
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Finding> {
        self.findings.get(&ticket)
    }

    pub fn set_kind(&mut self, ticket: Ticket, kind: Kind) {
        if let Some(finding) = self.findings.get_mut(&ticket) {
            finding.kind = kind;
            self.recent.insert(ticket);
        }
    }

    /// Says whether any of the wave's was not so marked already.
    pub fn mark_in_the_way(&mut self, wave: WaveId) -> bool {
        let mut is_news = false;
        for ticket in self.tickets_of(wave) {
            if let Some(finding) = self.findings.get_mut(&ticket) {
                is_news |= !std::mem::replace(&mut finding.is_in_the_way, true);
                self.recent.insert(ticket);
            }
        }
        is_news
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// In order, beginning at this place.
    pub fn from(&self, first: Ticket) -> impl Iterator<Item = (Ticket, &Finding)> {
        self.findings.range(first..).map(|(ticket, finding)| (*ticket, finding))
    }

    /// One wave's, in order.
    pub fn of(&self, wave: WaveId) -> impl Iterator<Item = (Ticket, &Finding)> {
        let own = self.by_wave.range((wave, Ticket::MIN)..=(wave, Ticket::MAX));
        own.filter_map(|(_, ticket)| Some((*ticket, self.get(*ticket)?)))
    }

    fn tickets_of(&self, wave: WaveId) -> Vec<Ticket> {
        self.of(wave).map(|(ticket, _)| ticket).collect()
    }

    pub fn holds(&self, wave: WaveId) -> bool {
        self.of(wave).next().is_some()
    }

    /// A wave comes once for each of its findings.
    pub fn waves(&self) -> impl Iterator<Item = WaveId> {
        self.by_wave.iter().map(|(wave, _)| *wave)
    }

    pub fn bring_forward(&mut self, wave: WaveId) {
        let first = self.of(wave).next().map(|(ticket, _)| ticket);
        if let Some(finding) = first.and_then(|ticket| self.remove(ticket)) {
            self.push_front(finding);
        }
    }

    pub fn remove_of(&mut self, wave: WaveId, is_unwanted: impl Fn(&Kind) -> bool) {
        for ticket in self.tickets_of(wave) {
            if self.get(ticket).is_some_and(|finding| is_unwanted(&finding.kind)) {
                self.remove(ticket);
            }
        }
    }

    /// Puts each recent finding back as it is revised, if at all, and no longer in anyone's way.
    pub fn revise_recent(&mut self, revise: impl Fn(Kind) -> Option<Kind>) {
        for ticket in std::mem::take(&mut self.recent) {
            if let Some(Finding { wave, kind, .. }) = self.remove(ticket)
                && let Some(kind) = revise(kind)
            {
                self.insert(ticket, Finding::new(wave, kind));
            }
        }
        self.recent.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue_of(waves: &[u64]) -> Queue {
        let mut queue = Queue::default();
        for wave in waves.iter().copied().map(WaveId) {
            queue.push_back(Finding::new(wave, Kind::Launched));
        }
        queue
    }

    fn order(queue: &Queue) -> Vec<u64> {
        queue.from(Ticket::MIN).map(|(_, finding)| finding.wave.0).collect()
    }

    #[test]
    fn only_a_waves_first_finding_is_brought_forward() {
        let mut queue = queue_of(&[7, 3, 5, 3]);
        queue.bring_forward(WaveId(3));
        assert_eq!(order(&queue), [3, 7, 5, 3]);
        queue.remove_of(WaveId(3), |_| true);
        assert_eq!(order(&queue), [7, 5]);
        assert!(!queue.holds(WaveId(3)));
    }

    #[test]
    fn a_finding_is_revised_again_only_after_a_change() {
        let mut queue = queue_of(&[1, 2, 3]);
        queue.revise_recent(Some);
        assert!(queue.mark_in_the_way(WaveId(2)));
        assert!(!queue.mark_in_the_way(WaveId(2)));
        queue.revise_recent(|_| None);
        assert_eq!(order(&queue), [1, 3]);
    }
}
