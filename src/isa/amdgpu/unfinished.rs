//! Drops the locations of values that may be unfinished or out of date, though nothing belies them.
//!
//! Unlike those in `validate_locations.rs`, these rules know only the circumstances of a fault, and so
//! cost some values that were right.

use std::ops::Range;

use gimli::{DW_OP_and, DW_OP_or, DW_OP_shl};

use super::decode::{Logic, Op as Operation, Operand, Scalar, Vector};
use super::listing::{Item, MAX_SEARCH};
use super::numbering::registers;
use super::{filling, numbering};
use crate::isa::expression::{Kind, List, Op, Variable};
use crate::isa::{FastMap, FastSet, Flow, Register};

/// A note may come this many instructions after the one that it is about.
const SLACK: usize = 3;
/// A call that returns a scalar writes no more vector registers than these first ones for it.
const RESULT_REGISTERS: u16 = 4;

/// The instructions of one function.
pub struct Function<'a> {
    pub items: &'a [Item],
    /// The addresses that branches lead to.
    pub targets: &'a FastSet<u64>,
}

impl Function<'_> {
    pub fn without_unfinished(&self, mut list: List, variable: &Variable) -> List {
        self.trim_formulas(&mut list);
        if matches!(variable.kind, Kind::Aggregate | Kind::Pinned) {
            self.trim_object(&mut list, variable);
            list = self.without_overwritten(list);
        } else if variable.kind.is_scalar() {
            list.retain(|(range, ops)| {
                let span = self.span(range);
                pair(ops).is_none_or(|(low, high)| {
                    self.are_halves(span.start, low, high)
                        && !self.is_extended_elsewhere(span.start, low, high)
                        && !self.awaits(span, low, high)
                })
            });
        }
        list.retain(|(range, ops)| !range.is_empty() && !ops.is_empty());
        list
    }

    fn trim_formulas(&self, list: &mut List) {
        // For each register, the first instruction of the last formula that was made from it.
        let mut earlier = FastMap::default();
        for (range, ops) in list {
            if is_count(ops) {
                // The step of an unrolled loop may have been moved before the test that leaves it.
                range.start =
                    self.run(self.span(range).start).last().map_or(range.start, Item::end);
            } else if is_formula(ops) {
                let span = self.span(range);
                range.end = match self.is_stale(span.start, ops, &earlier) {
                    true => range.start,
                    false => self.first_write(span.clone(), ops).unwrap_or(range.end),
                };
                earlier.extend(registers(ops).map(|register| (register, span.start)));
            }
        }
    }

    fn trim_object(&self, list: &mut List, variable: &Variable) {
        let run = self.filling_run(list, variable).unwrap_or_default();
        let has_several = list.len() > 1;
        for (range, ops) in list {
            if filling::needs_filling(ops, variable) {
                range.start = range.start.max(filling::end(run, ops, variable).unwrap_or(0));
            }
            // Members that share a word are put in one at a time, and meanwhile the others read as
            // zero. The first of them may be a constant.
            if has_several && matches!(ops[..], [Op::Constant(_), Op::StackValue]) {
                ops.clear();
            } else if !variable.is_parameter {
                self.drop_partial_words(self.span(range), ops);
            }
            // Two pieces in a row may be one member.
            let first = self.span(range).start;
            let pairs = ops.windows(4).filter_map(pair);
            let split = pairs.filter(|(low, high)| self.is_extended_elsewhere(first, *low, *high));
            let strangers: Vec<_> = split.map(|(_, high)| high).collect();
            drop_pieces(ops, |piece| registers(piece).any(|it| strangers.contains(&it)));
        }
    }

    /// LLVM can miss that one of an object's registers gets another value, and then goes on naming
    /// it in the next entries too.
    fn without_overwritten(&self, list: List) -> List {
        let (mut kept, mut lost) = (List::with_capacity(list.len()), Vec::new());
        for (mut range, mut ops) in list {
            let span = self.span(&range);
            let anchor = self.items.get(span.start.wrapping_sub(1));
            let is_renewed = |register| anchor.is_some_and(|anchor| anchor.writes(register));
            lost.retain(|it| registers(&ops).any(|own| own == *it) && !is_renewed(*it));
            drop_pieces(&mut ops, |piece| registers(piece).any(|it| lost.contains(&it)));
            let has_pieces = ops.iter().any(|op| matches!(op, Op::Piece { .. }));
            let mut held: Vec<_> =
                registers(&ops).filter(|it| it.is_per_lane() && has_pieces).collect();
            let inner = self.items[span].split_last().map_or(&[][..], |(_, inner)| inner);
            for item in inner.iter().take(if held.is_empty() { 0 } else { MAX_SEARCH }) {
                let count = lost.len();
                lost.extend(held.extract_if(.., |it| item.writes(*it) && !item.reads(*it)));
                if lost.len() > count {
                    kept.push((range.start..item.end(), ops.clone()));
                    range.start = item.end();
                    drop_pieces(&mut ops, |piece| registers(piece).any(|it| lost.contains(&it)));
                }
            }
            kept.push((range, ops));
        }
        kept
    }

    /// The instructions that may fill an object when it is first said to be in memory.
    fn filling_run(&self, list: &List, variable: &Variable) -> Option<&[Item]> {
        let (in_memory, _) = list.iter().find(|(_, ops)| filling::needs_filling(ops, variable))?;
        let from_birth = self.run(self.span(&list[0].0).start);
        let reaches = from_birth.last().is_some_and(|last| last.end() > in_memory.start);
        Some(if reaches { from_birth } else { self.run(self.span(in_memory).start) })
    }

    /// The indices of the instructions at these addresses.
    fn span(&self, range: &Range<u64>) -> Range<usize> {
        let index = |address| self.items.partition_point(|item| item.address < address);
        index(range.start)..index(range.end.max(range.start))
    }

    /// The instructions from this one on that run in a row, for the same lanes.
    fn run(&self, first: usize) -> &[Item] {
        let rest = &self.items[first..self.items.len().min(first + MAX_SEARCH)];
        let is_last = |item: &Item| {
            item.flow != Flow::Next || item.changes_mask() || self.targets.contains(&item.end())
        };
        rest.split_inclusive(is_last).next().unwrap_or_default()
    }

    /// Drops the words that may be only partly made. Such a word is a formula that masks, or its
    /// location ends where more bits are put in. An object of one word is also in doubt if that is
    /// the next thing done with it.
    #[expect(non_upper_case_globals, reason = "the names are DWARF's")]
    fn drop_partial_words(&self, span: Range<usize>, ops: &mut Vec<Op>) {
        let last = &self.items[span.start.max(span.end.saturating_sub(SLACK))..span.end];
        let is_partial = |piece: &[Op]| match *piece {
            [Op::Register(_)] => registers(piece).any(|register| {
                let mut later = self.run(span.start).iter().filter(|item| item.flow == Flow::Next);
                let used = later.find(|item| item.reads(register) || item.writes(register));
                used.into_iter().chain(last).any(|it| inserts_bits(it) && it.reads(register))
            }),
            [Op::Register(_), Op::Piece { .. }] => registers(piece)
                .any(|register| last.iter().any(|item| inserts_bits(item) && item.reads(register))),
            [.., Op::StackValue, Op::Piece { bits: ..32, .. }] => {
                piece.contains(&Op::Binary(DW_OP_or))
            }
            _ => {
                let masks = |op: &Op| matches!(*op, Op::Binary(DW_OP_and | DW_OP_or | DW_OP_shl));
                piece.contains(&Op::StackValue) && piece.iter().any(masks)
            }
        };
        drop_pieces(ops, is_partial);
    }

    /// LLVM ends a formula over several registers only when the last of them is overwritten.
    fn first_write(&self, span: Range<usize>, ops: &[Op]) -> Option<u64> {
        let mut items = self.items.get(span)?.iter().take(MAX_SEARCH);
        items.find(|item| registers(ops).any(|register| item.writes(register))).map(Item::end)
    }

    /// The scheduler moves a note past the write to a register that its formula is made from. The
    /// trace is an `earlier` formula over that register, and a write since then that the note does
    /// not directly follow.
    fn is_stale(&self, first: usize, ops: &[Op], earlier: &FastMap<Register, usize>) -> bool {
        registers(ops).any(|register| {
            let written = self.last_write(first, register);
            let since = earlier.get(&register).zip(written);
            since.is_some_and(|(earlier, written)| *earlier <= written && written + 1 < first)
        })
    }

    fn last_write(&self, before: usize, register: Register) -> Option<usize> {
        let is_result = matches!(register, Register::Vector(..RESULT_REGISTERS));
        let writes = |item: &Item| item.writes(register) || (is_result && item.flow == Flow::Call);
        (before.saturating_sub(MAX_SEARCH)..before).rfind(|at| writes(&self.items[*at]))
    }

    /// Halves that no instruction takes together get their registers apart, and the note goes on
    /// naming the neighbour of the low one. A true pair is written or next read as one.
    fn are_halves(&self, first: usize, low: Register, high: Register) -> bool {
        let is_written_as_one = match [low, high].map(|half| self.last_write(first, half)) {
            [None, None] => true,
            [Some(one), Some(other)] => {
                let (start, end) = (one.min(other), one.max(other));
                start + self.run(start).len() > end
            }
            _ => false,
        };
        let reads = |item: &Item, half| item.instruction.as_ref().is_some_and(|it| it.reads(half));
        let is_use =
            |item: &&Item| [low, high].iter().any(|it| reads(item, *it) || item.writes(*it));
        let is_read_as_one = || {
            let mut uses = self.items[first..].iter().take(MAX_SEARCH).filter(is_use);
            let item = uses.next().filter(|item| reads(item, low))?;
            Some(reads(item, high) || carries(item, uses.next()?, high))
        };
        is_written_as_one || is_read_as_one() == Some(true)
    }

    /// Whether the sign of the low half has just been spread over some register, and not over the
    /// one that is said to be the high half.
    fn is_extended_elsewhere(&self, first: usize, low: Register, high: Register) -> bool {
        let extends = |item: &&Item| {
            item.instruction.as_ref().is_some_and(|one| {
                one.op == Operation::Vector(Vector::ShiftRight)
                    && one.src.contains(&Operand::Constant(31))
                    && one.reads(low)
            })
        };
        let last = self.items[first.saturating_sub(SLACK)..first].iter().rfind(extends);
        last.is_some_and(|item| !item.writes(high))
    }

    /// Whether the location ends with the instruction that finishes its high half, as the second
    /// step of a multiplication does.
    fn awaits(&self, span: Range<usize>, low: Register, high: Register) -> bool {
        let last = self.run(span.start).get(span.len().wrapping_sub(1));
        last.is_some_and(|last| last.reads(high) && last.writes(high) && !last.writes(low))
    }
}

/// Leaves the pieces that are `unwanted` without a place. A location that has none is one piece.
fn drop_pieces(ops: &mut Vec<Op>, unwanted: impl Fn(&[Op]) -> bool) {
    let is_piece = |op: &Op| matches!(op, Op::Piece { .. });
    if !ops.split_inclusive(is_piece).any(&unwanted) {
        return;
    }
    let pieces = ops.split_inclusive(is_piece).flat_map(|piece| {
        let is_kept = !unwanted(piece);
        piece.iter().filter(move |op| is_kept || is_piece(op)).cloned()
    });
    *ops = pieces.collect();
}

/// Whether the second instruction takes a high half, and the carry out of the first.
fn carries(first: &Item, second: &Item, high: Register) -> bool {
    let carry = first.instruction.as_ref().and_then(|one| one.mask_dst.register(0));
    second.reads(high) && carry.is_some_and(|carry| second.reads(carry))
}

fn inserts_bits(item: &Item) -> bool {
    use Vector::{AndOr, FieldInsert, Or, Or3, Permute, ShiftOr};
    matches!(
        item.op(),
        Some(
            Operation::Vector(Or | Or3 | AndOr | ShiftOr | FieldInsert | Permute)
                | Operation::Scalar(Scalar::Logic(Logic::Or))
        )
    )
}

/// The two vector registers in a row that a value is in, if it is.
fn pair(ops: &[Op]) -> Option<(Register, Register)> {
    let [Op::Register(low), Op::Piece { .. }, Op::Register(high), Op::Piece { .. }] = *ops else {
        return None;
    };
    let (low, high) = (numbering::register(low).ok()?, numbering::register(high).ok()?);
    matches!((low, high), (Register::Vector(one), Register::Vector(next)) if next == one + 1)
        .then_some((low, high))
}

fn is_formula(ops: &[Op]) -> bool {
    ops.last() == Some(&Op::StackValue)
        && registers(ops).next().is_some()
        && !ops.iter().any(|op| matches!(op, Op::InSpace(_)))
}

/// Whether a formula is arithmetic on constants alone, which is what is left of an unrolled loop's
/// step.
fn is_count(ops: &[Op]) -> bool {
    let is_constant = |op: &Op| {
        matches!(
            op,
            Op::Constant(_) | Op::Binary(_) | Op::Convert { .. } | Op::Swap | Op::StackValue
        )
    };
    ops.last() == Some(&Op::StackValue)
        && ops.iter().all(is_constant)
        && ops.iter().any(|op| matches!(op, Op::Binary(_)))
}
