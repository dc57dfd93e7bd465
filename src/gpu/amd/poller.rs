//! When to poll for stops that the driver has not announced.
//!
//! On some machines a wave halts and no interrupt tells of it (ROCgdb's issue 41). Each poll
//! preempts the GPU's queues, so polls grow rarer while nothing happens.

use std::time::{Duration, Instant};

/// The wait before the first poll. A driver that works has announced a step well before this.
const FIRST_WAIT: Duration = Duration::from_millis(10);
const FIRST_WAIT_ONCE_MISSED: Duration = Duration::from_micros(200);
const MAX_WAIT: Duration = Duration::from_millis(500);

pub struct Poller {
    wait: Duration,
    due: Instant,
    has_missed: bool,
}

impl Poller {
    pub fn new() -> Self {
        Self { wait: FIRST_WAIT, due: Instant::now() + FIRST_WAIT, has_missed: false }
    }

    /// Polls soon again, since something has started that may stop soon.
    pub fn restart(&mut self) {
        self.schedule(if self.has_missed { FIRST_WAIT_ONCE_MISSED } else { FIRST_WAIT });
    }

    pub fn back_off(&mut self) {
        self.schedule((self.wait * 2).min(MAX_WAIT));
    }

    fn schedule(&mut self, wait: Duration) {
        self.wait = wait;
        self.due = Instant::now() + wait;
    }

    pub fn remaining(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// Takes in that a poll has found what no notification told of. Returns what to tell the user,
    /// the first time.
    pub fn note_miss(&mut self) -> Option<String> {
        let text = "the GPU's driver did not announce an event, which polling then found; \
                    polling goes on, so a stop may show up to half a second late";
        (!std::mem::replace(&mut self.has_missed, true)).then(|| text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_but_stays_under_a_second() {
        let mut poller = Poller::new();
        poller.back_off();
        assert!(poller.wait > FIRST_WAIT);
        (0..100).for_each(|_| poller.back_off());
        assert!(poller.wait > FIRST_WAIT * 10 && poller.wait < Duration::from_secs(1));
    }
}
