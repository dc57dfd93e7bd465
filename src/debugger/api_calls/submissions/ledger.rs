//! The work whose end is awaited, and how long a thread waits for that.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use crate::debugger::gpu::Work;
use crate::gpu::WorkKind;

/// A kernel may wait for what its host thread does next, so the thread goes on after this long.
pub const MAX_WAIT: Duration = Duration::from_secs(1);
/// The wait for work from a place whose work has once taken longer.
const SHORT_WAIT: Duration = Duration::from_millis(10);
/// The clock is wound at least this often while the program runs.
pub const TICK: Duration = Duration::from_millis(10);

/// Work that has a callback queued behind it.
pub struct Unfinished {
    /// The callback's argument.
    pub token: u64,
    pub queue: u64,
    pub work: Work,
}

#[derive(Default)]
pub struct Ledger {
    /// How long the program has run. Time at the user's prompt does not count.
    pub clock: Duration,
    wound: Option<Instant>,
    /// Oldest first.
    unfinished: Vec<Unfinished>,
    tokens: u64,
    /// The stacks whose work has taken too long.
    slow: HashSet<Option<usize>>,
    pub backlog: Backlog,
}

impl Ledger {
    pub fn wind(&mut self) {
        let last = self.wound.replace(Instant::now());
        self.clock += last.map_or(Duration::ZERO, |last| last.elapsed().min(5 * TICK));
    }

    /// Until when to wait for some work.
    pub fn deadline(&self, work: &Work) -> Duration {
        self.clock + if self.slow.contains(&work.stack) { SHORT_WAIT } else { MAX_WAIT }
    }

    pub fn note_slow(&mut self, work: &Work) {
        self.slow.insert(work.stack);
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub fn is_busy(&self, queue: u64) -> bool {
        self.unfinished.iter().any(|it| it.queue == queue)
    }

    /// Returns the token.
    pub fn add(&mut self, queue: u64, work: Work) -> u64 {
        self.tokens += 1;
        self.unfinished.push(Unfinished { token: self.tokens, queue, work });
        self.tokens
    }

    pub fn work_mut(&mut self, token: u64) -> Option<&mut Work> {
        self.unfinished.iter_mut().find(|it| it.token == token).map(|it| &mut it.work)
    }

    pub fn remove(&mut self, token: u64) -> Option<Unfinished> {
        let index = self.unfinished.iter().position(|it| it.token == token)?;
        Some(self.unfinished.remove(index))
    }

    /// The work that may be running: the oldest of each queue, but for one that is known to be held.
    pub fn running(&self, held: Option<u64>) -> Vec<Work> {
        let mut seen: HashSet<_> = held.into_iter().collect();
        let oldest = self.unfinished.iter().filter(|it| seen.insert(it.queue));
        let backlog = Work { kind: WorkKind::Earlier, stack: None, kernel: None };
        let backlog = Some(backlog).filter(|_| !self.backlog.is_over());
        oldest.map(|it| it.work.clone()).chain(backlog).collect()
    }

    /// The callbacks that are still queued will find their tokens unknown.
    pub fn clear(&mut self) {
        self.unfinished.clear();
        self.backlog.restart();
    }
}
