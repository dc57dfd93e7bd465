//! What the server keeps in order to answer for the DWARF that it wrote.

use std::ops::Range;
use std::sync::Arc;

use super::statements::{Line, Row};
use crate::isa::expression::Op;
use crate::isa::{Code, Detail, FastMap};
use crate::shadow::delivery::Delivery;
use crate::shadow::signature::Signature;
use crate::shadow::small_floats::Format;

const MAX_PROBLEMS: usize = 20;

pub struct Tables {
    pub detail: Detail,
    /// Whether the code uses a class that its debug information only declares.
    pub lacks_classes: bool,
    pub lines: LineIndex,
    pub inlined: InlinedCalls,
    pub slots: Vec<Slot>,
    pub frame_pointers: Vec<FramePointers>,
    /// The offset in shared memory for a kernel's entry and a shared slot.
    pub shared: FastMap<(u64, usize), u64>,
    /// The results that `finish` can show, each with its function's entry, and in that order.
    pub results: Vec<(u64, Delivery)>,
    /// Those of the functions that can be called, in the order of their entries.
    pub(super) signatures: Vec<Signature>,
    pub problems: Vec<String>,
    /// The frame bases, in address order, once the tables are finished.
    pub(super) frame_bases: Vec<(Range<u64>, Vec<Op>)>,
    /// Where the prologue ends, by a function's entry.
    pub(super) bodies: FastMap<u64, u64>,
}

/// A location that the server evaluates for gdb.
pub struct Slot {
    /// Where the slot is valid.
    pub range: Range<u64>,
    pub formula: Arc<Formula>,
}

/// The pointers in a variable that gdb finds by itself, at an offset from the frame's base.
pub struct FramePointers {
    /// Where the variable is there.
    pub range: Range<u64>,
    pub start: i64,
    pub pointers: Arc<[u64]>,
}

/// How the server finds a value. Many slots share one formula.
#[derive(PartialEq, Eq, Hash)]
pub struct Formula {
    pub ops: Vec<Op>,
    /// The variable's size.
    pub size: u64,
    /// The runs of the value's bytes that have a place. The shadow tells gdb that the rest have
    /// none.
    pub known: Vec<Range<u64>>,
    /// The value's format, if it is a small float that is shown as a `float`.
    pub widened: Option<Format>,
    /// The offsets of the pointers in the value, if it has any.
    pub pointers: Option<Arc<[u64]>>,
}

impl Tables {
    pub(super) fn new(problems: Vec<String>) -> Self {
        let (lines, inlined, slots, shared, results, frame_bases, bodies) = Default::default();
        Self {
            detail: Detail::None,
            lacks_classes: false,
            frame_pointers: Vec::new(),
            signatures: Vec::new(),
            lines,
            inlined,
            slots,
            shared,
            results,
            problems,
            frame_bases,
            bodies,
        }
    }

    /// Makes room for the most that line tables and location lists of these sizes usually give.
    /// Room that is not used costs no memory, but a vector that has moved leaves its own behind.
    pub(super) fn reserve(&mut self, lines: usize, locations: usize) {
        self.lines.rows.reserve(lines / 4);
        self.lines.sequels.reserve(lines / 4);
        self.slots.reserve(locations / 8);
    }

    pub(super) fn finish(&mut self) {
        self.lines.rows.shrink_to_fit();
        self.lines.sequels.shrink_to_fit();
        self.slots.shrink_to_fit();
        self.lines.rows.sort_by_key(|(address, line)| (*address, *line != Line::NONE));
        self.lines.sequels.sort_unstable();
        self.frame_bases.sort_by_key(|(range, _)| range.start);
        self.results.sort_by_key(|(entry, _)| *entry);
        self.signatures.sort_by_key(|signature| signature.entry);
    }

    /// The index in `results` for the function that starts at `entry`.
    pub fn result_index(&self, entry: u64) -> Option<usize> {
        self.results.binary_search_by_key(&entry, |(entry, _)| *entry).ok()
    }

    pub fn signature(&self, entry: u64) -> Option<&Signature> {
        self.signatures.get(self.signatures.binary_search_by_key(&entry, |it| it.entry).ok()?)
    }

    pub fn frame_base(&self, address: u64) -> Option<&[Op]> {
        let after = self.frame_bases.partition_point(|(range, _)| range.start <= address);
        let (range, ops) = self.frame_bases[..after].last()?;
        range.contains(&address).then_some(ops)
    }

    /// The end of the prologue of the function that starts at `entry`.
    pub fn body(&self, entry: u64) -> u64 {
        self.bodies.get(&entry).copied().unwrap_or(entry)
    }

    pub(super) fn report(&mut self, what: &str, why: impl std::fmt::Display) {
        if self.problems.len() < MAX_PROBLEMS {
            let problem = format!("{what}: {why}");
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }
}

/// The stretches of code that inlined calls have, of which there can be millions.
#[derive(Default)]
pub struct InlinedCalls {
    /// The stretches by a function's entry: offsets from that, and the number of the call that has
    /// them.
    stretches: FastMap<u64, Vec<(Range<u32>, u32)>>,
    count: u32,
}

impl InlinedCalls {
    /// The stretch around `address` of the outermost call that `from` is not in, or else that of
    /// the innermost call.
    pub fn find(&self, code: &dyn Code, address: u64, from: u64) -> Option<Range<u64>> {
        let function = &code.function_at(address)?.range;
        let (entry, stretches) = (function.start, self.stretches.get(&function.start)?);
        let around = |address: u64| {
            let offset = u32::try_from(address.wrapping_sub(entry)).unwrap_or(u32::MAX);
            stretches.iter().filter(move |(stretch, _)| stretch.contains(&offset))
        };
        let left: Vec<_> = around(from).map(|(_, call)| *call).collect();
        let entered = around(address).filter(|(_, call)| !left.contains(call)).map(|(it, _)| it);
        let outermost = entered.filter(|_| function.contains(&from)).max_by_key(|it| it.len());
        let innermost = || around(address).map(|(it, _)| it).min_by_key(|it| it.len());
        let Range { start, end } = outermost.or_else(innermost)?;
        Some(entry + u64::from(*start)..entry + u64::from(*end))
    }

    /// Adds the stretches of one call.
    pub(super) fn add(&mut self, code: &dyn Code, mut ranges: &[Range<u64>]) {
        self.count = self.count.wrapping_add(1);
        while let [first, rest @ ..] = ranges {
            let Some(function) = code.function_at(first.start).map(|it| &it.range) else {
                ranges = rest;
                continue;
            };
            let count = ranges.iter().take_while(|it| function.contains(&it.start)).count();
            let offset = |at: u64| u32::try_from(at.min(function.end) - function.start).ok();
            let stretch =
                |range: &Range<u64>| Some((offset(range.start)?..offset(range.end)?, self.count));
            let stretches = self.stretches.entry(function.start).or_default();
            stretches.extend(ranges[..count].iter().filter_map(stretch));
            ranges = &ranges[count..];
        }
    }
}

/// Finds the line of an address.
#[derive(Default)]
pub struct LineIndex {
    /// Where each row starts, with [`Line::NONE`] where a function ends.
    rows: Vec<(u64, Line)>,
    /// The files' names, by the numbers in `rows`.
    pub(super) files: Vec<String>,
    /// Where those rows start that are no statement, and have the line of the row before.
    sequels: Vec<u64>,
}

impl LineIndex {
    pub fn find(&self, address: u64) -> Option<(&str, u32)> {
        let (_, line) = *self.rows[..self.first_after(address)].last()?;
        (line != Line::NONE).then(|| (&*self.files[line.file as usize], line.number))
    }

    pub fn is_statement(&self, address: u64) -> bool {
        let row = self.rows[..self.first_after(address)].last();
        row.is_some_and(|(start, line)| *start == address && *line != Line::NONE)
            && self.sequels.binary_search(&address).is_err()
    }

    /// The end of the rows from this address on that only carry on the line before it.
    pub fn past_sequels(&self, address: u64) -> u64 {
        let is_sequel = |start: &u64| self.sequels.binary_search(start).is_ok();
        if !is_sequel(&address) {
            return address;
        }
        let mut starts = self.rows[self.first_after(address)..].iter().map(|(start, _)| *start);
        starts.find(|start| !is_sequel(start)).unwrap_or(address)
    }

    fn first_after(&self, address: u64) -> usize {
        self.rows.partition_point(|(start, _)| *start <= address)
    }

    /// Adds the rows of one function, whose files are numbered from `first_file`.
    pub(super) fn add(&mut self, rows: &[Row], end: u64, first_file: u32) {
        let is_sequel = |pair: &&[Row]| pair[0].line == pair[1].line && !pair[1].is_statement;
        self.sequels.extend(rows.windows(2).filter(is_sequel).map(|pair| pair[1].address));
        let indexed = |line: Line| match line {
            Line::NONE => line,
            _ => Line { file: first_file + line.file, ..line },
        };
        self.rows.extend(rows.iter().map(|row| (row.address, indexed(row.line))));
        self.rows.extend(rows.first().map(|_| (end, Line::NONE)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}
