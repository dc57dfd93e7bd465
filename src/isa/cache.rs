//! Ways to keep what an analysis of code has found.

use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use super::FastMap;

/// Keeps every value. They should be cheap to clone.
pub struct Cache<K, V>(Mutex<FastMap<K, V>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// `make` may use the cache too.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known().get(&key) {
            return value.clone();
        }
        let value = make();
        known().entry(key).or_insert(value).clone()
    }
}

/// Keeps the analysis of one function, with that function's entry.
pub struct Latest<T>(Option<(u64, T)>);

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Latest<T> {
    pub fn get(&mut self, entry: u64, make: impl FnOnce() -> T) -> &T {
        self.0.take_if(|(kept, _)| *kept != entry);
        &self.0.get_or_insert_with(|| (entry, make())).1
    }
}
