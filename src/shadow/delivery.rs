//! How a function's result gets to gdb.

use super::classes::{MAX_BYTES, Passing};
use super::small_floats::Format;
use crate::isa::shape::ResultPlace;

/// The size of a type that stands in for a smaller one, so that gdb looks for it in memory.
pub const PADDED_SIZE: u64 = 2 * MAX_BYTES;

/// How one function's result gets to gdb.
pub struct Delivery {
    pub place: ResultPlace,
    pub size: u64,
    pub passing: Passing,
    /// If it is a small float that is shown as a `float`.
    pub widened: Option<Format>,
}
