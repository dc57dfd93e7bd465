//! When to poll for stops that the driver has not announced.
//!
//! On some machines a wave halts and no interrupt tells of it (ROCgdb's issue 41). Each poll
//! preempts the GPU's queues, so polls grow rarer while nothing happens.

use std::time::{Duration, Instant};

/// The wait before the first poll. A driver that works has announced a step well before this.
const FIRST_WAIT: Duration = Duration::from_millis(10);
const FIRST_WAIT_ONCE_MISSED: Duration = Duration::from_micros(200);
const MAX_WAIT: Duration = Duration::from_millis(500);
/// A poll also finds a wave that stops just then, which a sound driver would have announced. So only
/// this many finds in a row are held against the driver.
const FINDS_TO_BLAME: usize = 4;

pub struct Poller {
    wait: Duration,
    due: Instant,
    has_missed: bool,
    /// How many events polls have found since the driver last announced one.
    finds: usize,
}

impl Poller {
    pub fn new() -> Self {
        Self { wait: FIRST_WAIT, due: Instant::now() + FIRST_WAIT, has_missed: false, finds: 0 }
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

    /// Takes in an event, which the driver has announced or a poll has found. Returns what to tell the
    /// user, once the driver has shown that it misses some.
    pub fn note_activity(&mut self, is_announced: bool) -> Option<String> {
        self.finds = if is_announced { 0 } else { self.finds + 1 };
        if self.finds < FINDS_TO_BLAME {
            return None;
        }
        let text = "the GPU's driver did not announce an event, which polling then found; \
                    polling goes on, so a stop may show up to half a second late";
        (!std::mem::replace(&mut self.has_missed, true)).then(|| text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_that_announces_events_in_between_is_not_blamed() {
        let mut poller = Poller::new();
        assert!((0..100).all(|turn| poller.note_activity(turn % FINDS_TO_BLAME == 3).is_none()));
        assert_eq!((0..100).filter_map(|_| poller.note_activity(false)).count(), 1);
    }

    #[test]
    fn the_wait_grows_but_stays_under_a_second() {
        let mut poller = Poller::new();
        poller.back_off();
        assert!(poller.wait > FIRST_WAIT);
        (0..100).for_each(|_| poller.back_off());
        assert!(poller.wait > FIRST_WAIT * 10 && poller.wait < Duration::from_secs(1));
    }
}
