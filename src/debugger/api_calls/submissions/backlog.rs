//! Whether work that was given to a device before the first watchpoint may still be queued.
//!
//! No driver lists its queues, and one that waits for an event or a copy shows no wave. So queues are
//! counted as they are made, and such work is over once as many have been seen empty.

use std::collections::HashSet;

#[derive(Debug, Default)]
pub struct Backlog {
    /// How many queues the program has made.
    made: usize,
    /// The program ran unobserved for a while, and may have made more.
    has_gap: bool,
    may_record: bool,
    /// The queues that have been seen empty since the first watchpoint.
    drained: HashSet<u64>,
    /// The queues that have been given work whose end was not seen.
    busy: HashSet<u64>,
    is_over: bool,
}

impl Backlog {
    pub fn note_new_queue(&mut self) {
        self.made += 1;
    }

    pub fn note_recording(&mut self) {
        self.may_record = true;
    }

    pub fn note_gap(&mut self) {
        (self.has_gap, self.may_record) = (true, true);
    }

    /// Whether the program has ever had a queue record its work.
    pub fn may_record(&self) -> bool {
        self.may_record
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn is_over_on(&self, queue: u64) -> bool {
        self.is_over || self.drained.contains(&queue)
    }

    pub fn note_busy(&mut self, queue: u64) {
        self.busy.insert(queue);
    }

    /// Whether some queue but this one, or with `None` but all, is known to have work.
    pub fn is_busy_beside(&self, queue: Option<u64>) -> bool {
        queue.is_some_and(|queue| self.busy.iter().any(|other| *other != queue))
    }

    /// Takes in that a queue, or with `None` every queue, has done all its work. `built_in` are those
    /// that need no making, of which the first waits for the others.
    pub fn note_drained(&mut self, queue: Option<u64>, built_in: &[u64]) {
        self.busy.retain(|other| queue.is_some_and(|queue| queue != *other));
        self.drained.extend(queue);
        let own = self.drained.iter().filter(|queue| !built_in.contains(queue)).count();
        let has_all = match built_in.first() {
            Some(first) => self.drained.contains(first) && own >= self.made,
            // With none made, the program has them from a library whose calls are not counted.
            None => (1..=own).contains(&self.made),
        };
        self.is_over |= queue.is_none() || (has_all && !self.has_gap);
    }

    /// Takes in that nothing is watched, so that work is no longer followed.
    pub fn restart(&mut self) {
        (self.drained, self.busy, self.is_over) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_over(made: usize, built_in: &[u64], drained: &[u64]) -> bool {
        let mut backlog = Backlog { made, ..Backlog::default() };
        drained.iter().for_each(|queue| backlog.note_drained(Some(*queue), built_in));
        backlog.is_over()
    }

    #[test]
    fn it_is_over_when_each_queue_has_been_seen_empty() {
        assert!(is_over(0, &[1, 2], &[1]));
        assert!(!is_over(0, &[1, 2], &[2]));
        assert!(!is_over(1, &[1, 2], &[1, 2]));
        assert!(!is_over(2, &[1, 2], &[1, 70, 70]));
        assert!(is_over(2, &[1, 2], &[70, 1, 80]));
        assert!(is_over(1, &[], &[70]));
        assert!(!is_over(0, &[], &[70]));
    }

    #[test]
    fn after_an_attach_only_a_wait_for_the_whole_device_ends_it() {
        let mut backlog = Backlog::default();
        backlog.note_gap();
        backlog.note_drained(Some(1), &[1]);
        assert!(!backlog.is_over() && backlog.is_over_on(1));
        backlog.note_drained(None, &[1]);
        assert!(backlog.is_over());
    }
}
