//! Keeps the work on an input in proportion to its size.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Error, Result};

/// Compilers let few parts of a file refer to the same bytes.
const MAX_READINGS: usize = 64;
/// What a small input may take nonetheless.
const LEAST: usize = 1 << 20;

/// How many more bytes may be read of an input whose parts can all refer to one long list or name.
/// Only one thread may spend it.
pub struct WorkBudget(AtomicUsize);

impl WorkBudget {
    pub fn new(size: usize) -> Self {
        Self(AtomicUsize::new(LEAST + MAX_READINGS * size))
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    /// Counts the work on so many bytes. Once that has failed, it always does.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.0.load(Relaxed).saturating_sub(bytes);
        self.0.store(left, Relaxed);
        (left > 0).then_some(()).ok_or_else(|| {
            Error::Malformed(format!(
                "its parts refer to the same bytes more than {MAX_READINGS} times over"
            ))
        })
    }
}
