//! Carries out queued copies and fills, and shows them to the debugger's watchpoints.
//!
//! A transfer that touches watched memory is not finished until the debugger has released it. So
//! the later work of its stream, and the next call of the thread that issued it, wait for the user.

use std::collections::VecDeque;

use nix::unistd::Pid;

use super::memory::{Memory, Transfer};
use super::streams::Streams;
use super::ticket::Ticket;
use crate::gpu::{TransferHit, Watch, WatchId};

/// The bytes that are copied or filled in one slice.
const SLICE: u64 = 2 << 20;

#[derive(Default)]
pub struct CopyEngine {
    queue: VecDeque<(Ticket, Transfer)>,
    /// The watchpoints on global addresses, whether waves can reach those or not.
    watches: Vec<(WatchId, Watch)>,
    is_watched: bool,
    /// The transfers that wait to be released, oldest first, and the threads that issued them.
    held: VecDeque<(Ticket, Option<Pid>)>,
    unreported: VecDeque<TransferHit>,
}

impl CopyEngine {
    pub fn push(&mut self, ticket: Ticket, transfer: Transfer) {
        self.queue.push_back((ticket, transfer));
    }

    /// Does one slice of work. Returns whether there is more, or else an address that a transfer
    /// found to be gone.
    /// `prepare` comes before each transfer.
    pub fn advance(
        &mut self,
        memory: &mut Memory,
        streams: &mut Streams,
        mut prepare: impl FnMut(&mut Memory),
    ) -> Result<bool, u64> {
        let mut budget = SLICE;
        while let Some((ticket, mut transfer)) = self.queue.pop_front() {
            if !transfer.has_begun() {
                prepare(memory);
            }
            if !transfer.advance(memory, &mut budget)? {
                self.queue.push_front((ticket, transfer));
                return Ok(true);
            }
            let hit = self.watches.iter().filter(|(_, watch)| transfer.triggers(watch));
            let watches: Vec<_> = hit.map(|(id, _)| *id).collect();
            if watches.is_empty() {
                streams.finish(ticket);
            } else {
                self.held.push_back((ticket, transfer.issuer));
                self.unreported.push_back(TransferHit { watches, issuer: transfer.issuer });
            }
        }
        Ok(false)
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn watches(&self) -> &[(WatchId, Watch)] {
        &self.watches
    }

    pub fn watch(&mut self, id: WatchId, watch: Watch) {
        self.watches.push((id, watch));
        self.is_watched = true;
    }

    pub fn unwatch(&mut self, id: WatchId) {
        self.watches.retain(|(other, _)| *other != id);
    }

    /// Whether there has been a watchpoint since the device was last resumed. A client takes its
    /// watchpoints out at a stop, so only a resume shows that they are gone for good.
    pub fn is_watched(&self) -> bool {
        self.is_watched
    }

    pub fn note_resume(&mut self) {
        self.is_watched = !self.watches.is_empty();
    }

    pub fn has_hit(&self) -> bool {
        !self.unreported.is_empty()
    }

    pub fn take_hit(&mut self) -> Option<TransferHit> {
        self.unreported.pop_front()
    }

    /// Whether a transfer that this thread issued waits to be released.
    pub fn holds(&self, thread: Pid) -> bool {
        self.held.iter().any(|(_, issuer)| *issuer == Some(thread))
    }

    /// Finishes the oldest transfer that waits to be released.
    pub fn release(&mut self, streams: &mut Streams) {
        if let Some((ticket, _)) = self.held.pop_front() {
            streams.finish(ticket);
        }
    }

    /// Removes all watchpoints, and finishes the transfers that they held.
    pub fn detach(&mut self, streams: &mut Streams) {
        for (ticket, _) in self.held.drain(..) {
            streams.finish(ticket);
        }
        *self = Self { queue: std::mem::take(&mut self.queue), ..Self::default() };
    }
}
