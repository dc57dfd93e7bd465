//! Checks the compiler's locations against a function's instructions.
//!
//! It begins a location before the instruction that fills the register, keeps one for a stack
//! slot through the prologue and epilogue and one for an argument after its register is reused, and
//! takes every lane's value to be 32 or 64 bits apart.

use std::ops::Range;

use super::fields::{self, Field, HALF};
use super::operands::{self, Touch};
use super::zebin::Zebin;
use crate::bytes::overlap;
use crate::isa::expression::{Op, Variable};
use crate::isa::{Flow, Function};

struct Line {
    addresses: Range<u64>,
    flow: Flow,
    touches: Vec<Touch>,
}

impl Line {
    fn touching(&self, bytes: &Range<u64>, is_write: bool) -> Option<&Touch> {
        self.touches.iter().find(|touch| overlap(&touch.bytes, bytes) && touch.is_write == is_write)
    }
}

pub struct Validation {
    function: u64,
    /// The address from which a register that has not been written holds an argument.
    start: u64,
    register_size: u64,
    width: u64,
    /// The function's instructions as text; none without a disassembler.
    lines: Vec<Line>,
}

impl Validation {
    pub fn new(zebin: &Zebin, function: &Function) -> Self {
        let (Range { start, end }, register_size) =
            (function.range.clone(), zebin.product.register_size());
        let instructions = zebin.instructions(start).take_while(|one| one.address < end);
        let lines = instructions.map_while(|instruction| {
            let text = zebin.disassembler().ok()?.text(&instruction).unwrap_or_default();
            Some(Line {
                addresses: instruction.address..instruction.end(),
                flow: instruction.flow(),
                touches: operands::touches(&text, register_size),
            })
        });
        let kernel = zebin.kernel_at(start);
        let width = kernel.and_then(|kernel| kernel.width).unwrap_or(32).into();
        let (function, start) = (start, kernel.map_or(start, |kernel| kernel.start.max(start)));
        Self { function, start, register_size, width, lines: lines.collect() }
    }

    /// The part of its range in which a location holds, and what it should have been.
    pub fn correct(
        &self,
        mut range: Range<u64>,
        mut ops: Vec<Op>,
        variable: &Variable,
    ) -> Option<(Range<u64>, Vec<Op>)> {
        let size = variable.size.unwrap_or(0);
        let lanes = if ops.iter().any(Op::jumps) { HALF } else { self.width };
        let is_value = |op: &Op| matches!(op, Op::StackValue | Op::Implicit(_) | Op::Register(_));
        let is_in_memory = !ops.iter().any(is_value);
        if is_in_memory {
            range.start = range.start.max(variable.body.unwrap_or(0));
        }
        let stated = range.clone();
        for mut field in fields::all(&ops, size, self.register_size) {
            if is_in_memory {
                range.end = self.overwritten(&field.bytes(lanes), &range, |_| true);
                continue;
            }
            if field.stride.is_some() && (variable.is_narrow || field.size < 4) {
                let stride = if variable.is_narrow { 4 } else { self.stride(&field, &stated)? };
                field.restride(&mut ops, stride, self.register_size).then_some(())?;
                field = Field { stride: Some(stride), size: field.size.min(stride), ..field };
            }
            let bytes = field.bytes(lanes);
            range.start = range.start.max(self.filled(&bytes, &stated));
            // A variable of a loop is written again, in the same shape. An argument is not.
            let mut earlier = self.within(&(self.start..range.start));
            let is_argument = earlier.all(|line| line.touching(&bytes, true).is_none());
            let is_foreign =
                |it: &Touch| is_argument || (field.stride.is_none() && it.bytes != bytes);
            range.end = self.overwritten(&bytes, &range, is_foreign);
        }
        make_writable(&mut ops, size);
        (!range.is_empty()).then_some((range, ops))
    }

    fn within(&self, range: &Range<u64>) -> std::slice::Iter<'_, Line> {
        let index = |at| self.lines.partition_point(|line| line.addresses.start < at);
        self.lines[index(range.start)..index(range.end.max(range.start))].iter()
    }

    /// The end of the first instruction to make a write that counts, or else of the range.
    fn overwritten(
        &self,
        bytes: &Range<u64>,
        range: &Range<u64>,
        counts: impl Fn(&Touch) -> bool,
    ) -> u64 {
        let found = self.within(range).find(|line| line.touching(bytes, true).is_some_and(&counts));
        found.map_or(range.end, |line| line.addresses.end)
    }

    /// Bytes that are written before anything reads them do not have the value until then.
    fn filled(&self, bytes: &Range<u64>, range: &Range<u64>) -> u64 {
        let mut filled = None;
        for line in self.within(range).take_while(|line| line.flow == Flow::Next) {
            let [reads, writes] = [false, true].map(|way| line.touching(bytes, way).is_some());
            if reads && (filled.is_none() || !writes) {
                break;
            } else if writes {
                filled = Some(line.addresses.end);
            }
        }
        filled.unwrap_or(range.start)
    }

    /// The distance between lanes in the first instruction to use a field, or else in the last to
    /// have filled it.
    fn stride(&self, field: &Field, range: &Range<u64>) -> Option<u64> {
        let first = field.start..field.start + field.size;
        let touch = |line: &Line| {
            line.touching(&first, false).or(line.touching(&first, true)).map(|touch| touch.stride)
        };
        let write = |line: &Line| line.touching(&first, true).map(|touch| touch.stride);
        let earlier = || self.within(&(self.function..range.start)).rev().find_map(write)?;
        self.within(range).filter_map(touch).flatten().next().or_else(earlier)
    }
}

/// The compiler calls a variable that is simply in a register a value, which could not be set.
fn make_writable(ops: &mut [Op], size: u64) {
    let is_plain = |(at, op): (usize, &Op)| match op {
        Op::Contents => {
            ops[..at].ends_with(&[Op::Constant(size.saturating_mul(8)), Op::RegisterPart])
                && matches!(ops.get(at + 1), Some(Op::StackValue | Op::Skip(_)))
        }
        Op::StackValue | Op::Skip(_) => {
            matches!(ops[..at].last(), Some(Op::Contents | Op::StackValue))
        }
        op => !matches!(op, Op::Piece { .. }),
    };
    if ops.last() == Some(&Op::StackValue) && ops.iter().enumerate().all(is_plain) {
        let readers = ops.iter_mut().filter(|op| matches!(op, Op::Contents | Op::StackValue));
        readers.for_each(|op| *op = Op::Nothing);
    }
}
