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
    /// The loaded addresses that it takes. Other code objects may lie between them.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let ranges = self.shadow.ranges().iter();
        ranges.map(|range| range.start.wrapping_add(self.bias)..range.end.wrapping_add(self.bias))
    }

    /// For messages: see [`Shadow::extent`].
    pub fn extent(&self) -> Range<u64> {
        let extent = self.shadow.extent();
        extent.start.wrapping_add(self.bias)..extent.end.wrapping_add(self.bias)
    }

    pub fn contains(&self, address: u64) -> bool {
        let (ranges, address) = (self.shadow.ranges(), address.wrapping_sub(self.bias));
        let next = ranges.get(ranges.partition_point(|range| range.end <= address));
        next.is_some_and(|range| range.contains(&address))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let starts_in = |one: &Self, other: &Self| one.ranges().any(|r| other.contains(r.start));
        starts_in(self, other) || starts_in(other, self)
    }

    pub fn is(&self, other: &Self) -> bool {
        self.bias == other.bias && Rc::ptr_eq(&self.shadow, &other.shadow)
    }
}

#[derive(Default)]
pub struct CodeMap {
    all: Vec<Placed>,
    /// The end of each range and an index into `all`, by the range's start.
    ranges: BTreeMap<u64, (u64, usize)>,
}

impl CodeMap {
    pub fn insert(&mut self, placed: Placed) {
        let index = self.all.len();
        self.ranges.extend(placed.ranges().map(|range| (range.start, (range.end, index))));
        self.all.push(placed);
    }

    pub fn find(&self, address: u64) -> Option<&Placed> {
        let (_, &(end, index)) = self.ranges.range(..=address).next_back()?;
        (address < end).then(|| &self.all[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = &Placed> {
        self.all.iter()
    }
}
