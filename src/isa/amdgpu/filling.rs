//! Finds where an object in memory has been filled.
//!
//! It is said to be there from its declaration on, but the stores may come after the work of later
//! lines.

use std::ops::Range;

use super::convention::{FRAME_POINTER, STACK_POINTER};
use super::decode::{Op as Operation, Operand, Segment, Transfer};
use super::listing::Item;
use crate::isa::Space;
use crate::isa::expression::{Op, Variable};

/// The words of a bigger object are not counted off.
const MAX_WORDS: u64 = 1 << 10;

/// Whether some of a location is memory that the function has to fill. An argument behind a
/// pointer is the caller's work, and only unoptimized code keeps such a pointer in its frame.
pub fn needs_filling(ops: &[Op], variable: &Variable) -> bool {
    pieces(ops, variable).any(|(piece, size)| {
        in_frame(piece, size).is_some() || (is_behind_pointer(piece) && !variable.is_parameter)
    })
}

/// The end of the instruction with which all pieces of a location are filled, if it is in `run`.
pub fn end(run: &[Item], ops: &[Op], variable: &Variable) -> Option<u64> {
    let end = |(piece, size)| match in_frame(piece, size) {
        Some(bytes) => end_in_frame(run, bytes),
        None if is_behind_pointer(piece) => {
            run.iter().rfind(|it| store(it).is_some()).map(Item::end)
        }
        None => None,
    };
    pieces(ops, variable).filter_map(end).max()
}

/// The end of the store which leaves no word unwritten, or else of the last that may write one.
fn end_in_frame(run: &[Item], bytes: Range<u64>) -> Option<u64> {
    let words = (bytes.start / 4..bytes.end.div_ceil(4)).take(MAX_WORDS as usize);
    let (mut unwritten, mut last) = (Vec::from_iter(words), None);
    for item in run {
        let count = unwritten.len();
        match store(item) {
            Some(Store::Direct(words)) => unwritten.retain(|word| !words.contains(word)),
            Some(Store::Indirect) if count > 0 => last = Some(item.end()),
            _ => {}
        }
        if unwritten.len() < count {
            last = Some(item.end());
        }
    }
    last
}

/// A store that may be to private memory.
enum Store {
    /// A store to these words of the frame.
    Direct(Range<u64>),
    Indirect,
}

fn store(item: &Item) -> Option<Store> {
    let instruction = item.instruction.as_ref()?;
    let base = match instruction.op {
        Operation::Memory(Segment::Buffer, Transfer::Store(_)) => instruction.scalar_offset(),
        Operation::Memory(Segment::Scratch, Transfer::Store(_)) => instruction.base(),
        Operation::Memory(Segment::Flat, Transfer::Store(_)) => return Some(Store::Indirect),
        _ => return None,
    };
    let is_frame = matches!(base, Operand::Scalar { first: STACK_POINTER | FRAME_POINTER, .. });
    if instruction.address().is_some() || (!is_frame && base.count() > 0) {
        return Some(Store::Indirect);
    }
    let first = u64::from(instruction.immediate as u32) / 4;
    Some(Store::Direct(first..first + u64::from(instruction.data().count())))
}

/// A location's pieces, each with its size in bytes.
fn pieces<'o>(ops: &'o [Op], variable: &Variable) -> impl Iterator<Item = (&'o [Op], u64)> {
    ops.split_inclusive(|op| matches!(op, Op::Piece { .. })).map(|piece| match piece {
        [location @ .., Op::Piece { bits, .. }] => (location, bits / 8),
        location => (location, variable.size.unwrap_or(0)),
    })
}

/// The bytes of the frame that a location names, if it does.
fn in_frame(location: &[Op], size: u64) -> Option<Range<u64>> {
    use Op::{Binary, Constant, FrameBase, InSpace, RegisterValue};
    let (offset, rest) = match *location {
        [FrameBase(offset), ref rest @ ..] => (offset as u64, rest),
        [
            RegisterValue(..),
            Constant(_),
            Binary(_),
            Constant(offset),
            Binary(_),
            InSpace(_),
            ref rest @ ..,
        ] => (offset, rest),
        _ => return None,
    };
    let start = match *rest {
        [] => offset,
        [Constant(more), Binary(gimli::DW_OP_plus)] => offset.wrapping_add(more),
        _ => return None,
    };
    Some(start..start.saturating_add(size))
}

fn is_behind_pointer(location: &[Op]) -> bool {
    location.contains(&Op::InSpace(Space::Private))
        && !location.iter().any(|op| matches!(op, Op::StackValue | Op::Deref(_)))
}
