//! The queue of host stops that have happened, and that the client has yet to hear of.

use std::collections::{HashMap, VecDeque};

use super::events::{StopEvent, StopReason};
use crate::host::{Pid, ThreadId};

#[derive(Debug)]
pub struct PendingStop {
    pub event: StopEvent,
    /// For a breakpoint, its address. The hit goes stale if the breakpoint is removed or the thread
    /// is moved.
    pub breakpoint: Option<u64>,
}

/// Pending stops, oldest first. A thread that has one is not started.
#[derive(Debug, Default)]
pub struct PendingStops {
    queue: VecDeque<PendingStop>,
    /// How many entries each thread has, so that thousands of threads need not search the queue.
    counts: HashMap<ThreadId, usize>,
}

impl PendingStops {
    pub fn push(&mut self, stop: PendingStop) {
        log::debug!("{}: pending stop {:?}", stop.event.thread, stop.event.reason);
        *self.counts.entry(stop.event.thread).or_default() += 1;
        self.queue.push_back(stop);
    }

    pub fn get(&self, index: usize) -> Option<&PendingStop> {
        self.queue.get(index)
    }

    pub fn remove(&mut self, index: usize) -> Option<StopEvent> {
        let event = self.queue.remove(index)?.event;
        match self.counts.get_mut(&event.thread) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.counts.remove(&event.thread),
        }
        Some(event)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn has_stop_of(&self, thread: ThreadId) -> bool {
        self.counts.contains_key(&thread)
    }

    pub fn events(&self) -> impl Iterator<Item = &StopEvent> {
        self.queue.iter().map(|stop| &stop.event)
    }

    /// The children of a process whose forks are pending.
    pub fn children_of(&self, parent: Pid) -> Vec<Pid> {
        let child = |event: &StopEvent| match event.reason {
            StopReason::Forked { child, .. } if event.thread.pid == parent => Some(child),
            _ => None,
        };
        self.events().filter_map(child).collect()
    }

    /// The processes whose exits are pending.
    pub fn exits(&self) -> impl Iterator<Item = Pid> {
        let exits = self.events().filter(|event| matches!(event.reason, StopReason::Exited(_)));
        exits.map(|event| event.thread.pid)
    }
}
