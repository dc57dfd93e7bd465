//! Finds code objects by loaded address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::Shadow;

/// A code object at an address.
#[derive(Clone)]
pub struct Placed {
    pub shadow: Rc<Shadow>,
    pub bias: u64,
}

impl Placed {
    /// The loaded addresses that it takes.
    pub fn extent(&self) -> Range<u64> {
        let extent = self.shadow.extent();
        extent.start.wrapping_add(self.bias)..extent.end.wrapping_add(self.bias)
    }
}

#[derive(Default)]
pub struct CodeMap {
    by_start: BTreeMap<u64, Placed>,
}

impl CodeMap {
    pub fn insert(&mut self, placed: Placed) {
        self.by_start.insert(placed.extent().start, placed);
    }

    pub fn remove(&mut self, bias: u64) -> Option<Placed> {
        let (&start, _) = self.by_start.iter().find(|(_, placed)| placed.bias == bias)?;
        self.by_start.remove(&start)
    }

    pub fn find(&self, address: u64) -> Option<&Placed> {
        let (_, placed) = self.by_start.range(..=address).next_back()?;
        placed.extent().contains(&address).then_some(placed)
    }

    /// In address order.
    pub fn iter(&self) -> impl Iterator<Item = &Placed> {
        self.by_start.values()
    }
}
