//! When a variable has a value of the program's, as the PTX shows.
//!
//! One in the frame has none until some instruction has stored to it or taken its address. Numba
//! also sets every variable to zero in the prologue and after its last use, and describes an
//! argument by that zero until its first use.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::assignments;
use super::listing::Listing;
use super::prologue;
use super::ptx::Ptx;
use super::register_map::Name;
use crate::isa::expression::{List, Variable};

/// Holds the generic address of the frame's variables; `%SPL` holds their local one.
const FRAME: &str = "%SP";

/// When the variables of one function have values.
#[derive(Default)]
pub struct Lifetimes {
    /// The accesses to the frame, in the order of their offsets. `None` if the PTX is missing.
    accesses: Option<Vec<Access>>,
    /// The registers that hold one of Numba's zeros, which the program never uses.
    blanks: HashSet<Name>,
    /// The registers that arguments are fetched into.
    arguments: HashSet<Name>,
}

/// A PTX instruction that stores to the frame, or takes an address in it.
#[derive(Clone, Copy)]
struct Access {
    /// The offset from the start of the frame's variables.
    offset: u64,
    /// The first instruction before which the access may have taken effect.
    index: usize,
    /// How many bytes the access sets to Numba's zero.
    cleared: u64,
}

/// A line of PTX, cut into words.
struct Statement<'a> {
    operation: &'a str,
    operands: Vec<&'a str>,
}

impl<'a> Statement<'a> {
    fn new(line: &'a [u8]) -> Self {
        let words = str::from_utf8(line).unwrap_or_default().split(|c| " \t,;[]{}+".contains(c));
        let mut words = words.filter(|word| !word.is_empty() && !word.starts_with('@'));
        Self { operation: words.next().unwrap_or_default(), operands: words.collect() }
    }

    /// The statement's destination and source, if it is a move.
    fn copy(&self) -> Option<(&'a str, &'a str)> {
        let [to, from] = self.operands[..] else { return None };
        self.operation.starts_with("mov.").then_some((to, from))
    }

    /// The offset in the frame that the statement stores to or takes the address of, if it does.
    fn frame_offset(&self) -> Option<u64> {
        let is_setup = self.operands.first()?.starts_with(FRAME) && !self.is_store();
        if is_setup || self.operation.starts_with("ld.") {
            return None;
        }
        let base = self.operands.iter().position(|word| word.starts_with(FRAME))?;
        Some(self.operands.get(base + 1).and_then(|word| word.parse().ok()).unwrap_or(0))
    }

    fn is_store(&self) -> bool {
        self.operation.starts_with("st.")
    }

    /// How many bytes the statement stores, if they all come from one of these registers.
    fn bytes_stored_from(&self, registers: &HashSet<&str>) -> Option<u64> {
        let [_, _, source] = self.operands[..] else { return None };
        let bits: u64 = self.operation.rsplit('.').next()?.get(1..)?.parse().ok()?;
        (self.is_store() && registers.contains(source)).then_some(bits / 8)
    }
}

impl Lifetimes {
    pub fn new(ptx: &Ptx, image: &[u8], listing: &Listing) -> Self {
        let lines = ptx.lines(image);
        let Some(body) = prologue::first_line_of_body(ptx, &lines) else { return Self::default() };
        let mut lifetimes = Self::default();
        let mut zeros = HashSet::new();
        if ptx.is_from_numba {
            let statements: Vec<_> = lines.iter().map(|line| Statement::new(line)).collect();
            zeros = self::zeros(&statements);
            lifetimes.blanks = blanks(&statements, body, &zeros);
            let fetches = statements[..body].iter().filter(|one| one.operation.starts_with("ld."));
            lifetimes.arguments = fetches.filter_map(|one| name(one.operands.first()?)).collect();
        }
        let mut rows = ptx.rows.clone();
        rows.sort_by_key(|row| row.line);
        let frame = memchr::memmem::Finder::new(FRAME);
        let access = |(number, line): (usize, &&[u8])| {
            let statement = frame.find(line).map(|_| Statement::new(line))?;
            let row = rows.get(rows.partition_point(|row| (row.line as usize) < number))?;
            let first = listing.index(listing.start + u64::from(row.offset));
            Some(Access {
                offset: statement.frame_offset()?,
                index: first + usize::from(row.line as usize == number),
                cleared: statement.bytes_stored_from(&zeros).unwrap_or(0),
            })
        };
        let mut accesses: Vec<_> = lines.iter().enumerate().filter_map(access).collect();
        accesses.sort_by_key(|access| access.offset);
        Self { accesses: Some(accesses), ..lifetimes }
    }

    /// The instructions before which these bytes of the frame may have been given a value.
    pub fn in_frame(&self, listing: &Listing, bytes: Range<u64>) -> Vec<Range<usize>> {
        let everywhere = Vec::from_iter(std::iter::once(0..listing.len()));
        // An empty class has one byte, and is complete without a store.
        let Some(all) = self.accesses.as_ref().filter(|_| bytes.end - bytes.start > 1) else {
            return everywhere;
        };
        let position = |offset| all.partition_point(|access| access.offset < offset);
        let mut accesses = all[position(bytes.start)..position(bytes.end)].to_vec();
        accesses.sort_by_key(|access| access.index);
        let is_one_clearing = |one: &Access, next: &Access| {
            one.cleared > 0
                && next.cleared > 0
                && listing.block_of(one.index) == listing.block_of(next.index)
        };
        let change = |run: &[Access]| {
            let cleared: u64 = run.iter().map(|access| access.cleared).sum();
            (run[0].index, cleared < bytes.end - bytes.start)
        };
        spread(listing, &accesses.chunk_by(is_one_clearing).map(change).collect::<Vec<_>>())
    }

    /// Takes Numba's zeros out of a list of PTX registers.
    pub fn without_blanks(&self, mut list: List, variable: &Variable) -> List {
        let is_in =
            |set: &HashSet<Name>, ops| assignments::name(ops).is_some_and(|n| set.contains(&n));
        if let [(_, first), (_, second), ..] = &list[..]
            && variable.is_parameter
            && is_in(&self.blanks, first)
            && is_in(&self.arguments, second)
        {
            list[0].1 = second.clone();
        }
        list.retain(|(_, ops)| assignments::name(ops).is_none_or(|it| !self.blanks.contains(&it)));
        list
    }
}

/// Where a variable is set on some way there, given in order the instructions before which it
/// becomes set or unset.
fn spread(listing: &Listing, changes: &[(usize, bool)]) -> Vec<Range<usize>> {
    let within = |range: &Range<usize>| {
        let position = |index| changes.partition_point(|(at, _)| *at < index);
        &changes[position(range.start)..position(range.end)]
    };
    let blocks = &listing.blocks;
    let ends_set = |block: &usize| within(&blocks[*block].range).last().map(|(_, is_set)| *is_set);
    let mut starts_set = vec![false; blocks.len()];
    let mut pending: Vec<_> = (0..blocks.len()).filter(|it| ends_set(it) == Some(true)).collect();
    while let Some(block) = pending.pop() {
        for next in &blocks[block].successors {
            if !std::mem::replace(&mut starts_set[*next], true) && ends_set(next).is_none() {
                pending.push(*next);
            }
        }
    }
    let mut ranges = Vec::<Range<usize>>::new();
    for (block, mut is_set) in blocks.iter().zip(starts_set) {
        let mut start = block.range.start;
        for &(end, next) in within(&block.range).iter().chain([&(block.range.end, false)]) {
            match ranges.last_mut() {
                _ if !is_set || start == end => {}
                Some(last) if last.end == start => last.end = end,
                _ => ranges.push(start..end),
            }
            start = end;
            is_set = next;
        }
    }
    ranges
}

/// The registers that are only ever set to zero.
fn zeros<'a>(statements: &[Statement<'a>]) -> HashSet<&'a str> {
    let mut writes = HashMap::<_, usize>::new();
    for (to, _) in statements.iter().filter_map(Statement::copy) {
        *writes.entry(to).or_default() += 1;
    }
    let mut zeros = HashSet::new();
    for (to, from) in statements.iter().filter_map(Statement::copy) {
        let is_zero = ["0", "0f00000000", "0d0000000000000000"].contains(&from);
        if writes[to] == 1 && (is_zero || zeros.contains(from)) {
            zeros.insert(to);
        }
    }
    zeros
}

/// The `zeros` that are set before the line `body`, and the registers that a zero is copied to
/// and that nothing is computed from.
fn blanks<'a>(
    statements: &[Statement<'a>],
    body: usize,
    zeros: &HashSet<&'a str>,
) -> HashSet<Name> {
    let copies = || statements.iter().filter_map(Statement::copy);
    let others = statements.iter().filter(|statement| statement.copy().is_none());
    let used = reach(others.flat_map(|statement| statement.operands.iter().copied()), copies());
    let from_zero = reach(zeros.iter().copied(), copies().map(|(to, from)| (from, to)));
    let early = statements[..body].iter().filter_map(|statement| Some(statement.copy()?.0));
    let early = early.filter(|register| zeros.contains(register));
    from_zero.difference(&used).copied().chain(early).filter_map(name).collect()
}

/// The registers that these steps lead to from the `first`, which are among them.
fn reach<'a>(
    first: impl Iterator<Item = &'a str>,
    steps: impl Iterator<Item = (&'a str, &'a str)>,
) -> HashSet<&'a str> {
    let mut next = HashMap::<_, Vec<_>>::new();
    for (from, to) in steps {
        next.entry(from).or_default().push(to);
    }
    let (mut reached, mut pending) = (HashSet::new(), Vec::from_iter(first));
    while let Some(register) = pending.pop() {
        reached.insert(register);
        pending.extend(next.remove(register).unwrap_or_default());
    }
    reached
}

fn name(register: &str) -> Option<Name> {
    super::register_map::name(register.as_bytes())
}
