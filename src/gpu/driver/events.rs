//! The events that a device has yet to deliver, and the acknowledgements that it waits for.

use std::collections::VecDeque;

use crate::gpu::{Event, Stop};

/// A device's events, in order. A driver holds the program until it gets a reply to its own event,
/// and `R` is such a reply: the queue keeps it until the debugger has acknowledged all that came
/// before, and so has set its breakpoints.
pub struct EventQueue<R = ()> {
    undelivered: VecDeque<Event>,
    /// How many of the acknowledgements to come are for events that hold nothing any more.
    released: usize,
    /// For each later acknowledgement to come, the replies that are due with it.
    held: VecDeque<Vec<R>>,
}

impl<R> Default for EventQueue<R> {
    fn default() -> Self {
        Self { undelivered: VecDeque::new(), released: 0, held: VecDeque::new() }
    }
}

impl<R> EventQueue<R> {
    pub fn push(&mut self, event: Event) {
        if matches!(event, Event::CodeLoaded(_) | Event::CodeUnloaded(_) | Event::Hooks(_)) {
            self.held.push_back(Vec::new());
        }
        self.undelivered.push_back(event);
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.undelivered.pop_front()
    }

    /// Whether every event has been delivered, acknowledged or not.
    pub fn is_empty(&self) -> bool {
        self.undelivered.is_empty()
    }

    /// Whether a reply to the driver would have to wait for an acknowledgement.
    pub fn holds_replies(&self) -> bool {
        !self.held.is_empty()
    }

    /// Keeps a reply until all events so far are acknowledged. Gives it back if they already are.
    #[must_use]
    pub fn hold(&mut self, reply: R) -> Option<R> {
        let Some(last) = self.held.back_mut() else { return Some(reply) };
        last.push(reply);
        None
    }

    /// Counts the debugger's acknowledgement of the oldest event. Returns the replies now due.
    pub fn acknowledge(&mut self) -> Vec<R> {
        if self.released > 0 {
            self.released -= 1;
            return Vec::new();
        }
        self.held.pop_front().unwrap_or_default()
    }

    /// Returns all replies without waiting for the debugger, whose acknowledgements may still come.
    pub fn release(&mut self) -> Vec<R> {
        self.released += self.held.len();
        self.held.drain(..).flatten().collect()
    }

    /// Takes back the events that tell of the end of a run, and returns their stops.
    pub fn take_stops(&mut self) -> Vec<Stop> {
        let mut stops = Vec::new();
        self.undelivered.retain_mut(|event| {
            if let Event::Stopped(undelivered) = event {
                stops.append(undelivered);
            }
            !matches!(event, Event::Stopped(_) | Event::Stalled { .. })
        });
        stops
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::CodeId;

    fn unload() -> Event {
        Event::CodeUnloaded(CodeId(1))
    }

    #[test]
    fn a_reply_waits_for_every_event_before_it() {
        let mut queue = EventQueue::default();
        queue.push(Event::Message("needs no acknowledgement".into()));
        assert_eq!(queue.hold('a'), Some('a'));
        queue.push(unload());
        queue.push(Event::Hooks(Vec::new()));
        assert_eq!([queue.hold('b'), queue.hold('c')], [None, None]);
        assert_eq!(queue.acknowledge(), []);
        assert_eq!(queue.acknowledge(), ['b', 'c']);
        assert!(!queue.holds_replies());
    }

    #[test]
    fn a_late_acknowledgement_of_a_released_event_frees_no_later_reply() {
        let mut queue = EventQueue::default();
        queue.push(unload());
        assert_eq!(queue.hold('a'), None);
        assert_eq!(queue.release(), ['a']);
        queue.push(unload());
        assert_eq!(queue.hold('b'), None);
        assert_eq!(queue.acknowledge(), []);
        assert_eq!(queue.acknowledge(), ['b']);
    }
}
