//! Which work the program has made sure comes before which, whatever order it happens to run in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::host_stacks::HostStack;
use crate::gpu::sim::ticket::Ticket;

/// The stream that takes turns with all blocking ones.
const NULL_STREAM: u64 = 0;

/// The work that is known to be over.
#[derive(Clone, Debug, Default)]
struct Clock {
    /// All up to this number.
    floor: u64,
    /// In each stream, all up to its number.
    latest: BTreeMap<u64, u64>,
}

impl Clock {
    fn join(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        for (stream, number) in &other.latest {
            self.latest.entry(*stream).and_modify(|own| *own = *number.max(own)).or_insert(*number);
        }
        self.latest.retain(|_, number| *number > self.floor);
    }

    fn covers(&self, work: &Issued) -> bool {
        work.number <= self.floor || self.latest.get(&work.stream) >= Some(&work.number)
    }
}

/// A piece of work, as the program has issued it.
#[derive(Debug, Default)]
pub struct Issued {
    /// Later work has a greater one.
    pub number: u64,
    stream: u64,
    /// What is over when this is.
    clock: Clock,
    pub caller: Option<Arc<HostStack>>,
}

impl Issued {
    pub fn is_ordered_with(&self, other: &Self) -> bool {
        self.clock.covers(other) || other.clock.covers(self)
    }

    /// The number up to which work was over when the host issued this.
    pub fn floor(&self) -> u64 {
        self.clock.floor
    }
}

/// The host's threads count as one, since their own locks and joins are not seen.
#[derive(Default)]
pub struct StreamOrder {
    count: u64,
    host: Clock,
    /// The last work of each stream that the host has yet to wait for, and whether that is blocking.
    tails: BTreeMap<u64, (Arc<Issued>, bool)>,
    queued: HashMap<Ticket, Arc<Issued>>,
}

impl StreamOrder {
    /// Takes in new work, which also waits for an `event`. Work with no ticket is the host's own to do.
    pub fn issue(
        &mut self,
        ticket: Option<Ticket>,
        (stream, is_blocking): (u64, bool),
        event: Option<&Issued>,
        caller: Option<Arc<HostStack>>,
    ) -> Arc<Issued> {
        let mut clock = self.ahead_of(stream, is_blocking);
        event.inspect(|event| clock.join(&event.clock));
        self.count += 1;
        clock.latest.insert(stream, self.count);
        let issued = Arc::new(Issued { number: self.count, stream, clock, caller });
        self.tails.insert(stream, (Arc::clone(&issued), is_blocking));
        self.queued.extend(ticket.map(|ticket| (ticket, Arc::clone(&issued))));
        issued
    }

    /// For work that is about to start. What was not seen to be issued comes after all other work.
    pub fn take(&mut self, ticket: Ticket) -> Arc<Issued> {
        self.queued.remove(&ticket).unwrap_or_else(|| {
            self.count += 1;
            let clock = Clock { floor: self.count, latest: BTreeMap::new() };
            Arc::new(Issued { number: self.count, clock, ..Issued::default() })
        })
    }

    /// Whether some work that has not started may come before or after this.
    pub fn has_rival(&self, work: &Issued) -> bool {
        self.queued.values().any(|other| !other.is_ordered_with(work))
    }

    fn ahead_of(&self, stream: u64, is_blocking: bool) -> Clock {
        let mut clock = self.host.clone();
        for (other, (tail, blocks)) in &self.tails {
            let takes_turns = is_blocking && *blocks && [stream, *other].contains(&NULL_STREAM);
            if *other == stream || takes_turns {
                clock.join(&tail.clock);
            }
        }
        clock
    }

    pub fn wait_for_stream(&mut self, (stream, is_blocking): (u64, bool)) {
        self.wait_until(&self.ahead_of(stream, is_blocking));
    }

    pub fn wait_for(&mut self, work: &Issued) {
        self.wait_until(&work.clock);
    }

    pub fn wait_for_all(&mut self) {
        self.wait_until(&Clock { floor: self.count, latest: BTreeMap::new() });
    }

    fn wait_until(&mut self, clock: &Clock) {
        self.host.join(clock);
        self.tails.retain(|_, (tail, _)| !self.host.covers(tail));
        if self.tails.is_empty() {
            self.host = Clock { floor: self.count, latest: BTreeMap::new() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_streams_events_and_waits_give_an_order() {
        let mut order = StreamOrder::default();
        let mut issue = |stream, event| order.issue(None, stream, event, None);
        let (blocking, free) = (issue((1, true), None), issue((2, false), None));
        let null = issue((NULL_STREAM, true), None);
        let waiting = issue((3, false), Some(&null));
        assert!(null.is_ordered_with(&blocking) && waiting.is_ordered_with(&blocking));
        assert!([&blocking, &null, &waiting].iter().all(|it| !it.is_ordered_with(&free)));
        order.wait_for_stream((2, false));
        let last = order.issue(None, (4, false), None, None);
        assert!(last.is_ordered_with(&free) && !last.is_ordered_with(&blocking));
    }
}
