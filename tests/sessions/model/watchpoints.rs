//! A session's watchpoints, and which accesses each must report.

use super::kernel;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Writes of a work-item's private `sum`.
    Sum(usize),
    /// Writes of a work-item's element of the shared `cells`.
    Cell(usize),
    /// Reads of a block's `bonus` by one of its work-items.
    Bonus(usize),
}

/// A work-item's access, and the value before and after it.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub item: usize,
    pub old: usize,
    pub new: usize,
}

#[derive(Debug)]
pub struct Watchpoint {
    /// gdb's number for the watchpoint.
    pub number: usize,
    pub target: Target,
    /// Set without `-l`, so that it lasts only as long as its frame.
    pub has_scope: bool,
    /// The accesses that are still to be reported; those of one work-item are in order.
    pub due: Vec<Access>,
}

impl Target {
    /// The accesses that come after the target has had `value`.
    pub fn accesses_after(self, value: usize) -> Vec<Access> {
        let (item, values) = match self {
            Self::Sum(item) => (item, kernel::sums(item)),
            Self::Cell(item) => (item, kernel::cells(item)),
            Self::Bonus(item) => {
                let bonus = kernel::bonus(item);
                return vec![Access { item, old: bonus, new: bonus }];
            }
        };
        assert!(values.contains(&value), "{self:?} is {value}, and takes only {values:?}");
        let changes = values.windows(2).filter(|pair| pair[0] >= value);
        changes.map(|pair| Access { item, old: pair[0], new: pair[1] }).collect()
    }
}

impl Watchpoint {
    /// Records a stop with `item` in focus, and returns the access that it must be for.
    pub fn hit(&mut self, item: usize) -> Access {
        let index = self.due.iter().position(|access| access.item == item);
        self.due.remove(index.unwrap_or_else(|| panic!("item {item} hit {self:?}")))
    }
}
