//! Holds location lists against the code, and drops the parts that it belies.
//!
//! LLVM's passes for GPUs rearrange registers and instructions without always telling its notes of
//! where variables are. Each check here knows one such fault by its trace.

use std::ops::Range;

use super::convention::Convention;
use super::decode::{Op as Operation, Vector};
use super::listing::{Item, MAX_SEARCH};
use super::numbering::registers;
use super::prologue_locations::PrologueLocations;
use super::{numbering, unfinished};
use crate::isa::expression::{List, Op, Variable};
use crate::isa::{FastSet, Flow, Register, Role};

/// Checks the locations in one function.
pub struct Validation {
    items: Vec<Item>,
    /// The addresses that branches lead to.
    targets: FastSet<u64>,
    /// The indices of the instructions that write `exec`, in order.
    mask_changes: Vec<usize>,
    entry: PrologueLocations,
}

impl Validation {
    pub fn new(items: Vec<Item>, convention: Convention) -> Self {
        let targets = items.iter().filter_map(|item| item.flow.target()).collect();
        let mask_changes = (0..items.len()).filter(|index| items[*index].changes_mask()).collect();
        Self { entry: PrologueLocations::new(&items, convention), items, targets, mask_changes }
    }

    pub fn correct(&self, mut list: List, variable: &Variable) -> List {
        for (range, ops) in &mut list {
            range.end = self.hidden_write(range, ops).unwrap_or(range.end);
        }
        // The other checks do not know pieces that nest.
        if list.iter().any(|(_, ops)| ops.contains(&Op::PieceEnd)) {
            return list;
        }
        // A pair that is wrong at one place is wrong at all.
        let is_split = |(range, ops): &&(Range<u64>, Vec<Op>)| {
            let is_relocated = || self.entry.correct(range, ops).is_some();
            variable.kind.is_scalar() && self.is_split(range.start, ops) && !is_relocated()
        };
        let split: Vec<_> = list.iter().filter(is_split).map(|(_, ops)| ops.clone()).collect();
        let (mut relocated, mut corrected) = (List::new(), List::with_capacity(list.len()));
        for (range, ops) in list {
            match self.entry.correct(&range, &ops) {
                Some(entries) => relocated.extend(entries),
                None if split.contains(&ops) => {}
                None => self.trim(range, ops, variable, &mut corrected),
            }
        }
        let function = unfinished::Function { items: &self.items, targets: &self.targets };
        relocated.extend(function.without_unfinished(corrected, variable));
        relocated.sort_by_key(|(range, _)| range.start);
        relocated
    }

    /// Where these registers have all been filled, unless the caller has filled them. A location
    /// for a whole inlined call is given even if the call's first instruction is moved before that.
    pub fn filled_from(&self, registers: &[Register]) -> Option<u64> {
        let filled = |register: &Register| {
            let is_used = |item: &&Item| item.reads(*register) || item.writes(*register);
            self.items.iter().find(is_used).filter(|item| !item.reads(*register)).map(Item::end)
        };
        registers.iter().filter_map(filled).max()
    }

    fn index(&self, address: u64) -> usize {
        self.items.partition_point(|item| item.address < address)
    }

    /// The end of the first instruction that overwrites a location without ending its range. LLVM
    /// takes all of a clause for one instruction, and can renew a note after a conversion in place.
    fn hidden_write(&self, range: &Range<u64>, ops: &[Op]) -> Option<u64> {
        let mut clause_left = 0;
        let items = self.items.get(self.index(range.start)..self.index(range.end))?;
        let is_hidden = |item: &&Item| {
            let Some(one) = &item.instruction else { return false };
            let converts = matches!(one.op, Operation::Vector(Vector::Convert))
                && one.src[0] == one.dst
                && one.dst_type.is_float() != one.src_types[0].is_float();
            let is_suspect = clause_left > 0 || converts;
            clause_left = one.clause_length().unwrap_or(clause_left.max(1) - 1);
            is_suspect && registers(ops).any(|register| item.writes(register))
        };
        items.iter().find(is_hidden).map(Item::end)
    }

    /// Adds the parts of an entry that nothing belies to `list`.
    fn trim(&self, range: Range<u64>, ops: Vec<Op>, variable: &Variable, list: &mut List) {
        let (first, end) = (self.index(range.start), self.index(range.end));
        if first == 0 || first >= end {
            return list.push((range, ops));
        }
        let registers: Vec<_> = registers(&ops).collect();
        if self.is_early(first..end, &registers, variable) {
            return;
        }
        let Some(doubt) = self.doubt_after_branch(first..end, &registers) else {
            return list.push((range, ops));
        };
        let parts = [range.start..doubt.start, doubt.end..range.end].into_iter();
        list.extend(parts.filter(|part| !part.is_empty()).map(|part| (part, ops.clone())));
    }

    /// A note that comes before the instruction which it is about ends with that instruction.
    fn is_early(&self, span: Range<usize>, registers: &[Register], variable: &Variable) -> bool {
        let (anchor, items) = (&self.items[span.start - 1], &self.items[span.clone()]);
        let is_fresh = || registers.iter().any(|register| anchor.writes(*register));
        let is_too_brief = || items.len() == 1 && !is_fresh() && !variable.is_parameter;
        let is_awaited = |register: &Register| {
            items.last().is_some_and(|last| last.writes(*register))
                && !anchor.writes(*register)
                && (is_too_brief() || !items.iter().any(|item| item.reads(*register)))
        };
        // Nothing is moved past a call or a change of the mask.
        anchor.flow == Flow::Next
            && items.len() <= MAX_SEARCH
            && self.mask_changes_in(span.clone()).is_empty()
            && (variable.kind.is_scalar() || registers.len() == 1)
            && registers.iter().any(is_awaited)
            && items.iter().all(|item| item.flow == Flow::Next)
            && !self.entry.is_in_prologue(span.start - 1)
            && self.is_straight(span.start - 1..span.end)
    }

    fn mask_changes_in(&self, span: Range<usize>) -> &[usize] {
        let position = |index| self.mask_changes.partition_point(|change| *change < index);
        &self.mask_changes[position(span.start)..position(span.end)]
    }

    /// Whether a location names a pair of registers whose halves have parted. When the halves of a
    /// value are given registers apart, the note goes on naming a pair.
    fn is_split(&self, address: u64, ops: &[Op]) -> bool {
        let [Op::Register(low), Op::Piece { .. }, Op::Register(high), Op::Piece { .. }] = *ops
        else {
            return false;
        };
        let at = self.index(address);
        match [low, high].map(numbering::register) {
            // The halves of an argument are where the calling convention has them.
            _ if at == 0 || self.entry.is_in_prologue(at - 1) => false,
            [Ok(low @ Register::Vector(n)), Ok(high)] if high == Register::Vector(n + 1) => {
                self.is_needed(low, at) != self.is_needed(high, at)
            }
            _ => false,
        }
    }

    /// LLVM drops the jump over a short branch, and then thinks that all lanes take the branch. A
    /// location from within it holds for the others only if it is a register that they go on to
    /// use. Returns the addresses at which it may not hold.
    fn doubt_after_branch(&self, span: Range<usize>, registers: &[Register]) -> Option<Range<u64>> {
        let Range { start, end } = span;
        let before = *self.mask_changes_in(start.saturating_sub(MAX_SEARCH)..start).last()?;
        let rejoin = *self.mask_changes_in(start..end.min(start + MAX_SEARCH)).first()?;
        if !self.items[before].narrows_mask()
            || self.items[rejoin].outline().role != Role::Rejoin
            || !self.is_straight(before..rejoin + 1)
        {
            return None;
        }
        let is_merged = |register: &Register| {
            matches!(register, Register::Vector(_)) && self.is_needed(*register, rejoin + 1)
        };
        if !registers.is_empty() && registers.iter().all(is_merged) {
            return None;
        }
        let rest = &self.items[rejoin..end];
        let renewal = rest.iter().find(|item| registers.iter().any(|one| item.writes(*one)));
        Some(rest[0].end()..renewal.or(rest.last())?.end())
    }

    /// Whether these instructions can only run one after the other.
    fn is_straight(&self, span: Range<usize>) -> bool {
        self.items[span].windows(2).all(|pair| {
            matches!(pair[0].flow, Flow::Next | Flow::Call)
                && !self.targets.contains(&pair[1].address)
        })
    }

    /// Whether some path from this instruction reads a register before it writes it.
    fn is_needed(&self, register: Register, from: usize) -> bool {
        let (mut seen, mut pending) = (FastSet::default(), vec![from]);
        while let Some(index) = pending.pop() {
            let Some(item) = self.items.get(index).filter(|_| seen.insert(index)) else { continue };
            if item.reads(register) || seen.len() > MAX_SEARCH {
                return true;
            }
            if !item.writes(register) {
                pending.extend(item.flow.target().map(|to| self.index(to)));
                if item.flow.goes_on() {
                    pending.push(index + 1);
                }
            }
        }
        false
    }
}
