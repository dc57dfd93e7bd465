//! The order in which queued work may run.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use super::memory::Transfer;
use super::scheduler::Job;
use super::ticket::Ticket;
use crate::gpu::CodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

impl StreamId {
    /// The default stream, which takes turns with all blocking ones.
    pub const NULL: Self = Self(0);
    /// The device's own, for what it puts off until all other work is done.
    pub const IDLE: Self = Self(u64::MAX);
}

/// A function of the program's, and its arguments.
#[derive(Clone, Copy, Debug)]
pub struct Callback {
    pub function: u64,
    pub arguments: [u64; 3],
}

#[derive(Clone)]
pub enum Work {
    /// Nothing but a place in the order.
    Marker,
    /// Notes the time.
    Stamp(Rc<Cell<Option<Instant>>>),
    Kernel(Rc<Job>),
    Transfer(Transfer),
    Free(u64),
    Unload(CodeId),
    Callback(Callback),
}

struct Entry {
    ticket: Ticket,
    /// Work in other streams that must finish first.
    after: Vec<Ticket>,
    /// The work, until it has been handed out.
    work: Option<Work>,
}

struct Queue {
    is_blocking: bool,
    entries: VecDeque<Entry>,
}

/// Only streams with unfinished work have a queue.
#[derive(Default)]
pub struct Streams {
    queues: BTreeMap<StreamId, Queue>,
    unfinished: BTreeSet<Ticket>,
    issued: u64,
}

impl Streams {
    pub fn push(
        &mut self,
        stream: StreamId,
        is_blocking: bool,
        work: Work,
        mut after: Vec<Ticket>,
    ) -> Ticket {
        after.extend(self.ahead_of(stream, is_blocking));
        let ticket = self.issue();
        let queue = self.queues.entry(stream);
        let queue = queue.or_insert_with(|| Queue { is_blocking, entries: VecDeque::new() });
        queue.entries.push_back(Entry { ticket, after, work: Some(work) });
        ticket
    }

    /// A ticket that is in no stream, and is unfinished until [`Streams::finish`].
    pub fn issue(&mut self) -> Ticket {
        self.issued += 1;
        self.unfinished.insert(Ticket(self.issued));
        Ticket(self.issued)
    }

    /// The unfinished work that new work in this stream would wait for.
    pub fn ahead_of(&self, stream: StreamId, is_blocking: bool) -> Vec<Ticket> {
        let comes_first = |(id, queue): &(&StreamId, &Queue)| {
            let takes_turns = is_blocking && queue.is_blocking;
            **id == stream || (takes_turns && (stream == StreamId::NULL || **id == StreamId::NULL))
        };
        self.queues.iter().filter(comes_first).filter_map(|(_, queue)| queue.last()).collect()
    }

    /// The last unfinished work of every stream.
    pub fn tails(&self) -> Vec<Ticket> {
        self.queues.values().filter_map(Queue::last).collect()
    }

    /// The oldest unfinished work, if there are more than `limit` pieces.
    pub fn backlog(&self, limit: usize) -> Option<Ticket> {
        self.unfinished.first().copied().filter(|_| self.unfinished.len() > limit)
    }

    pub fn is_finished(&self, ticket: Ticket) -> bool {
        !self.unfinished.contains(&ticket)
    }

    /// Hands out the oldest work that may start. Its stream then waits for [`Streams::finish`].
    pub fn take_ready(&mut self) -> Option<(Ticket, Work)> {
        let is_ready = |entry: &&mut Entry| {
            entry.work.is_some() && !entry.after.iter().any(|other| self.unfinished.contains(other))
        };
        let heads = self.queues.values_mut().filter_map(|queue| queue.entries.front_mut());
        let entry = heads.filter(is_ready).min_by_key(|entry| entry.ticket)?;
        Some((entry.ticket, entry.work.take()?))
    }

    pub fn finish(&mut self, ticket: Ticket) {
        self.unfinished.remove(&ticket);
        self.queues.retain(|_, queue| {
            if queue.entries.front().is_some_and(|entry| entry.ticket == ticket) {
                queue.entries.pop_front();
            }
            !queue.entries.is_empty()
        });
    }
}

impl Queue {
    fn last(&self) -> Option<Ticket> {
        self.entries.back().map(|entry| entry.ticket)
    }
}
