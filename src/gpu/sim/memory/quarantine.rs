//! Freed allocations whose addresses are kept out of use, so that a stale pointer can be named.

use std::collections::{BTreeMap, VecDeque};

use super::Allocation;

/// The most freed bytes that are remembered, beyond which the oldest allocations are forgotten. A
/// freed allocation takes no memory but its record.
const MAX_BYTES: u64 = 8 << 30;
const MAX_ALLOCATIONS: usize = 1 << 16;

#[derive(Default)]
pub struct Quarantine {
    pub allocations: BTreeMap<u64, Allocation>,
    oldest_first: VecDeque<u64>,
    bytes: u64,
}

impl Quarantine {
    pub fn add(&mut self, allocation: Allocation) {
        while self.bytes + allocation.size > MAX_BYTES || self.allocations.len() >= MAX_ALLOCATIONS
        {
            let Some(start) = self.oldest_first.pop_front() else { break };
            self.bytes -= self.allocations.remove(&start).map_or(0, |oldest| oldest.size);
        }
        self.bytes += allocation.size;
        self.oldest_first.push_back(allocation.start);
        self.allocations.insert(allocation.start, allocation);
    }
}
