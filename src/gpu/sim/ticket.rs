//! The name by which the streams and the units that carry out their work refer to that work.

/// Names one piece of queued work. Later work has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub u64);
