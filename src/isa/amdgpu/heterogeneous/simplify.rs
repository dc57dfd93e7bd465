//! Runs an expression on terms in place of values, and has the result written out plainly.
//!
//! Together they mend what AMD's compiler misstates: it does all arithmetic in 64 bits, gives every
//! lane the first bit of a mask, and has no address for shared and some constant variables.

use gimli::{DW_OP_mul, DW_OP_not, DW_OP_or, DW_OP_plus, DW_OP_shl, DW_OP_shr};

use super::term::{Number, Term, WORD};
use super::writer::Writer;
use crate::bytes::little_endian;
use crate::isa::Space;
use crate::isa::amdgpu::convention::Convention;
use crate::isa::amdgpu::{arithmetic, numbering};
use crate::isa::expression::{Op, Variable};

/// The most operations in an expression, which no compiler's exceeds. Terms are never copied, so
/// this bounds their size too.
const MAX_OPS: usize = 4096;

/// An expression's plain form, or `None` for an expression of a kind that no compiler is known to
/// emit.
pub fn simplify(ops: &[Op], variable: &Variable, convention: Convention) -> Option<Vec<Op>> {
    let (mut stack, mut rest) = (Vec::new(), ops.get(..).filter(|_| ops.len() <= MAX_OPS)?);
    while let [op, tail @ ..] = rest {
        rest = match sign_extension(rest) {
            Some((bits, tail)) => {
                let extend = |number: Number| number.then(Op::Convert { bits, signed: true }, None);
                let extended = stack.pop().and_then(number)?.map(extend);
                stack.push(extended.map_or(Term::Unknown, Term::Number));
                tail
            }
            None => step(op, &mut stack).map(|()| tail)?,
        };
    }
    // A variable that several kernels use has an expression for each, one after the other.
    let hints = stack.iter().map(shared_hint).collect::<Option<Vec<_>>>();
    if let Some(hints) = hints.filter(|hints| !hints.is_empty()) {
        return Some([hints.concat(), vec![Op::SomewhereShared]].concat());
    }
    let writer = Writer { variable, convention };
    match <[Term; 1]>::try_from(stack).ok()? {
        [Term::Memory(address, None)] if address.constant() == Some(0) => Some(vec![Op::AtSymbol]),
        [Term::Pieces { pieces, .. }] => writer.pieces(pieces),
        [term] => writer.whole(term),
    }
}

/// The size that these operations start by extending from, and those that follow.
fn sign_extension(ops: &[Op]) -> Option<(u8, &[Op])> {
    let (start, rest) = ops.split_first_chunk::<9>()?;
    let Op::Constant(bits @ 1..64) = start[6] else { return None };
    let sign = [Op::Pick(0), Op::Constant(bits - 1), Op::Binary(DW_OP_shr)];
    let spread = [Op::Constant(0), Op::Unary(DW_OP_not), Op::Binary(DW_OP_mul)];
    let joined = [Op::Constant(bits), Op::Binary(DW_OP_shl), Op::Binary(DW_OP_or)];
    (*start.as_slice() == [sign, spread, joined].concat()).then_some((bits as u8, rest))
}

/// A shared variable starts out at a dummy address of zero, to which its offset in a group of
/// variables is added if it is put in one.
fn shared_hint(term: &Term) -> Option<Vec<Op>> {
    let Term::Memory(address, Some(Space::Shared)) = term else { return None };
    match address.ops[..] {
        [Op::Constant(0)] => Some(Vec::new()),
        [Op::Constant(0), Op::Constant(offset), Op::Binary(op)] if op == DW_OP_plus => {
            Some(vec![Op::Constant(offset)])
        }
        _ => None,
    }
}

fn step(op: &Op, stack: &mut Vec<Term>) -> Option<()> {
    let mut pop_number = || stack.pop().and_then(number);
    let known = |term: Option<Term>| term.unwrap_or(Term::Unknown);
    let term = match *op {
        Op::Constant(_) | Op::Lane => Term::Number(Number::new(op.clone(), None)),
        Op::Address(_) => Term::Number(Number::new(op.clone(), Some(64))),
        Op::Implicit(ref bytes) if bytes.len() <= 8 => {
            Term::Value(Number::new(Op::Constant(little_endian(bytes)), None))
        }
        Op::Register(number) if numbering::is_per_lane(number) => Term::Lanes(number),
        Op::Register(number) => Term::Register { number, offset: 0 },
        Op::Undefined => Term::Unknown,
        Op::StackValue => known(pop_number()?.map(Term::Value)),
        Op::Deref(size @ 1..=8) => known(read(stack.pop()?, 8 * size)?.map(Term::Number)),
        Op::Binary(op) => {
            let (right, left) = (pop_number()?, pop_number()?);
            known(left.zip(right).and_then(|(left, right)| left.with(op, right)).map(Term::Number))
        }
        Op::InNumberedSpace => {
            let (space, address) = (pop_number()??.constant()?, pop_number()?);
            let narrow = numbering::narrow_space(space);
            narrow.map(drop).or((space <= numbering::GENERIC).then_some(()))?;
            known(address.map(|address| Term::Memory(address.without_cuts(), narrow)))
        }
        Op::Offset | Op::BitOffset => {
            let distance = pop_number()?;
            let base = stack.pop()?;
            distance.map_or(Some(Term::Unknown), |by| moved(base, by, *op == Op::Offset))?
        }
        Op::Piece { bits, offset: 0 } => return add_piece(stack, bits),
        Op::PieceEnd => match stack.pop()? {
            Term::Pieces { pieces, .. } => Term::Pieces { pieces, is_open: false },
            _ => return None,
        },
        Op::Swap => return stack.last_chunk_mut::<2>().map(|top| top.swap(0, 1)),
        Op::Drop => return stack.pop().map(drop),
        _ => return None,
    };
    stack.push(term);
    Some(())
}

/// `Some(None)` for a number that is unknown.
fn number(term: Term) -> Option<Option<Number>> {
    match term {
        Term::Number(number) => Some(Some(number)),
        Term::Unknown => Some(None),
        _ => None,
    }
}

fn add_piece(stack: &mut Vec<Term>, bits: u64) -> Option<()> {
    let is_open = |term: &Term| matches!(term, Term::Pieces { is_open: true, .. });
    let added = match stack.pop_if(|term| !is_open(term)).unwrap_or(Term::Unknown) {
        Term::Pieces { pieces, .. } => first_bits(pieces, bits),
        term => vec![(term, bits)],
    };
    match stack.last_mut() {
        Some(Term::Pieces { pieces, is_open: true }) => pieces.extend(added),
        _ => stack.push(Term::Pieces { pieces: added, is_open: true }),
    }
    Some(())
}

/// Cuts or pads pieces to this size.
fn first_bits(pieces: Vec<(Term, u64)>, mut left: u64) -> Vec<(Term, u64)> {
    let cut = |(term, bits): (Term, u64)| {
        let bits = bits.min(left);
        left -= bits;
        (bits > 0).then_some((term, bits))
    };
    pieces.into_iter().chain([(Term::Unknown, u64::MAX)]).filter_map(cut).collect()
}

fn moved(base: Term, distance: Number, is_bytes: bool) -> Option<Term> {
    let bits =
        distance.constant().and_then(|count| count.checked_mul(if is_bytes { 8 } else { 1 }));
    let own_part = [Op::Lane, Op::Constant(4), Op::Binary(DW_OP_mul)];
    Some(match base {
        Term::Unknown => Term::Unknown,
        Term::Lanes(number) if is_bytes && distance.ops == own_part => {
            Term::Register { number, offset: 0 }
        }
        Term::Register { number, offset } => {
            Term::Register { number, offset: bits?.checked_add(offset).filter(|at| *at < WORD)? }
        }
        Term::Memory(address, space) if is_bytes => {
            Term::Memory(address.with(DW_OP_plus, distance)?, space)
        }
        Term::Memory(address, space) => {
            let bytes = Op::Constant(bits.filter(|bits| bits % 8 == 0)? / 8);
            Term::Memory(address.with(DW_OP_plus, Number::new(bytes, None))?, space)
        }
        _ => return None,
    })
}

/// The first `bits` bits of a location. `Some(None)` if they are unknown.
fn read(location: Term, bits: u8) -> Option<Option<Number>> {
    Some(match location {
        Term::Unknown => None,
        Term::Value(number) if number.is_clean && number.bits.is_none_or(|own| own <= bits) => {
            let fits = number.constant().map_or(number.bits.is_some(), |n| n >> (bits - 1) < 2);
            Some(if fits { Number { bits: Some(bits), ..number } } else { number.cut(bits) })
        }
        Term::Value(number) => Some(number.cut(bits)),
        Term::Register { number, offset } => {
            let size = if numbering::pair(number).is_some() { 2 * WORD } else { WORD };
            let mut value = Number::new(Op::RegisterValue(number, 0), Some(size as u8));
            if offset > 0 {
                value = value.with(DW_OP_shr, Number::new(Op::Constant(offset), None))?;
            }
            // LLVM may describe a pointer by one half of it.
            (offset + u64::from(bits) <= size).then(|| value.cut(bits))
        }
        Term::Memory(address, space) => {
            let mut ops = address.ops;
            ops.extend(space.map(Op::InSpace).into_iter().chain([Op::Deref(bits / 8)]));
            Some(Number { ops, bits: Some(bits), is_clean: true })
        }
        Term::Pieces { pieces, .. } => {
            let [(low, WORD), (high, WORD)] = <[_; 2]>::try_from(pieces).ok()? else { return None };
            let halves = read(low, WORD as u8)?.zip(read(high, WORD as u8)?);
            halves.map(|(low, high)| {
                let ops = arithmetic::joined(low.ops, high.ops);
                Number { ops, bits: Some(64), is_clean: true }.cut(bits)
            })
        }
        Term::Number(_) | Term::Lanes(_) => return None,
    })
}
