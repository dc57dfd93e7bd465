//! Which PTX register has a variable's value at each instruction.
//!
//! A location list starts an entry at each assignment and lets it run until the next in address
//! order. An `else` thus gets the register that its `then` assigned. Here assignments follow the
//! flow of control instead.

use std::ops::Range;

use super::effects;
use super::listing::Block;
use super::register_map::{Name, RegisterMap};
use crate::isa::Role;
use crate::isa::expression::{List, Op};

/// Indices into a location list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub entry: usize,
    /// An entry that has the same value, and may outlive the first.
    pub twin: Option<usize>,
}

pub fn name(ops: &[Op]) -> Option<Name> {
    if let [Op::Virtual(name)] = *ops { Some(name) } else { None }
}

/// The value in each range of instructions where it is known, in order.
pub fn follow(map: &RegisterMap, list: &List) -> Vec<(Range<usize>, Value)> {
    let variable = Variable::new(map, list);
    let blocks = &map.listing.blocks;
    let merges: Vec<_> = blocks.iter().map(|block| variable.merge(block)).collect();
    // The outer `None` is for a block that has not been reached.
    let mut at_start = vec![None::<Option<Value>>; blocks.len()];
    let mut pending = Vec::from_iter((!blocks.is_empty()).then_some((0, None)));
    while let Some((index, incoming)) = pending.pop() {
        let met = match (merges[index], at_start[index]) {
            (Some(entry), _) => Some(Value { entry, twin: None }),
            (None, None) => incoming,
            (None, Some(known)) => meet(known, incoming),
        };
        if at_start[index].replace(met) != Some(met) {
            let after = variable.through(&blocks[index], met, merges[index], |_, _| ());
            pending.extend(blocks[index].successors.iter().map(|next| (*next, after)));
        }
    }
    let mut ranges = Vec::<(Range<usize>, Value)>::new();
    for ((block, value), merge) in blocks.iter().zip(at_start).zip(merges) {
        let Some(value) = value else { continue };
        variable.through(block, value, merge, |range, value| match ranges.last_mut() {
            Some((last, same)) if last.end == range.start && *same == value => last.end = range.end,
            _ => ranges.push((range, value)),
        });
    }
    ranges
}

fn meet(one: Option<Value>, other: Option<Value>) -> Option<Value> {
    let (one, other) = one.zip(other).filter(|(one, other)| one.entry == other.entry)?;
    Some(Value { twin: one.twin.filter(|_| one.twin == other.twin), ..one })
}

struct Variable<'a> {
    map: &'a RegisterMap,
    list: &'a List,
    /// Before which instruction each assignment has taken effect, in order, and the first entry
    /// that names the same place. `None` is for a value that the compiler has lost.
    assignments: Vec<(usize, Option<usize>)>,
}

impl<'a> Variable<'a> {
    fn new(map: &'a RegisterMap, list: &'a List) -> Self {
        let mut firsts = std::collections::HashMap::new();
        let mut assignments = Vec::new();
        for (entry, (range, ops)) in list.iter().enumerate() {
            let first = name(ops).map_or(entry, |name| *firsts.entry(name).or_insert(entry));
            assignments.push((map.listing.index(range.start), Some(first)));
            assignments.push((map.listing.index(range.end), None));
        }
        assignments.sort_by_key(|(index, entry)| (*index, entry.is_none()));
        assignments.dedup_by_key(|(index, _)| *index);
        Self { map, list, assignments }
    }

    fn position(&self, index: usize) -> usize {
        self.assignments.partition_point(|(at, _)| *at < index)
    }

    /// Shows `visit` where in a block the value is known, and returns the value after it.
    fn through(
        &self,
        block: &Block,
        mut value: Option<Value>,
        mut twin: Option<usize>,
        mut visit: impl FnMut(Range<usize>, Value),
    ) -> Option<Value> {
        let Range { mut start, end } = block.range;
        for &(index, entry) in &self.assignments[self.position(start)..self.position(end)] {
            if let Some(old) = value.filter(|_| start < index) {
                visit(start..index, old);
            }
            start = index;
            value = entry.map(|entry| Value { entry, twin: twin.take() });
        }
        value.inspect(|value| visit(start..end, *value))
    }

    /// Where ways with different values meet, each ends by copying its own to one register, and
    /// the block starts by copying that to a new one. Returns the entry for the first of the two.
    fn merge(&self, block: &Block) -> Option<usize> {
        if block.predecessors.len() < 2 {
            return None;
        }
        let position = self.position(block.range.start);
        let (assigned, _) = *self.assignments.get(position)?;
        let entry = self.assignments[..position].last()?.1?;
        let name = name(&self.list[entry].1)?;
        let ends_with_copy = |predecessor: &usize| {
            let end = self.map.listing.blocks[*predecessor].range.end;
            let mut tail = (0..end).rev().take_while(|index| self.computes_nothing(*index));
            tail.any(|index| self.map.is_written(name, index))
        };
        let is_merge = block.range.contains(&assigned)
            && (block.range.start..assigned).all(|index| self.computes_nothing(index))
            && block.predecessors.iter().all(ends_with_copy);
        is_merge.then_some(entry)
    }

    fn computes_nothing(&self, index: usize) -> bool {
        let listing = &self.map.listing;
        listing.role(index) != Role::Effect || effects::is_copy(&listing.instructions[index])
    }
}
