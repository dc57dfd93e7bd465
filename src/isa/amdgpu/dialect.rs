//! What upstream clang's location expressions mean, which is not what they say.
//!
//! They were made for CPUs: they name no lane and no address space, and take the frame pointer
//! for an address.

use std::borrow::Cow;

use gimli::{DW_OP_and, DW_OP_div, DW_OP_plus, DW_OP_shr};

use super::arithmetic;
use super::convention::{Convention, FRAME_POINTER, STACK_POINTER};
use super::decode::scalar::VCC;
use super::numbering::{self, register};
use crate::isa::expression::{Kind, Op, Subject, Variable};
use crate::isa::{Error, Register, Result, Space};

/// The numbers by which clang tags an expression with an address space.
const TAG_GENERIC: u64 = 1;
const TAG_SHARED: u64 = 2;

pub fn interpret(ops: Vec<Op>, subject: &Subject, convention: Convention) -> Result<Vec<Op>> {
    if ops.iter().any(Op::jumps) {
        return Err(Error::Unsupported("a DWARF expression with branches".into()));
    }
    let Subject::Variable(variable) = subject else {
        return Ok(match ops[..] {
            [Op::Register(number)] => stack_address(number, 0, convention),
            _ => ops,
        });
    };
    // It is the pointer to the variable that is in two pieces.
    if let [Op::RegisterValue(low, 0), Op::Piece { .. }, Op::RegisterValue(_, 0), Op::Piece { .. }] =
        ops[..]
        && (variable.is_parameter || variable.may_be_result)
        && matches!(register(low)?, Register::Vector(_))
    {
        return Ok(vec![Op::RegisterValue(low, 0), Op::InSpace(Space::Private)]);
    }
    let mut meant = Vec::with_capacity(ops.len());
    for piece in ops.split_inclusive(|op| matches!(op, Op::Piece { .. })) {
        let (location, bits) = match piece {
            [location @ .., Op::Piece { bits, .. }] => (location, Some(*bits)),
            location => (location, None),
        };
        meant.extend(interpret_piece(location, bits, variable, convention)?);
        meant.extend(piece.last().filter(|_| bits.is_some()).cloned());
    }
    Ok(match meant[..] {
        [Op::Register(low), Op::Piece { .. }, Op::Register(high), Op::Piece { .. }]
            if variable.kind == Kind::Boolean =>
        {
            lane_of_mask(low, high)
        }
        _ => meant,
    })
}

/// Interprets the location of one piece. `piece` is its size in bits, unless it is the whole
/// variable. An empty result means nowhere.
fn interpret_piece(
    ops: &[Op],
    piece: Option<u64>,
    variable: &Variable,
    convention: Convention,
) -> Result<Vec<Op>> {
    let (ops, tag) = without_tag(ops);
    if tag == Some(TAG_SHARED) && matches!(ops[..], [Op::Address(_)]) {
        return Ok(vec![Op::SomewhereShared]);
    }
    if tag.is_some_and(|tag| tag != TAG_GENERIC) || ops.contains(&Op::DerefInSpace) {
        return Err(Error::Unsupported("a location in an unknown address space".into()));
    }
    let bits = piece.or(variable.size.map(|size| size.saturating_mul(8))).unwrap_or(32);
    let is_memory = ops.last() != Some(&Op::StackValue);
    let is_object = matches!(variable.kind, Kind::Aggregate | Kind::Pinned);
    let is_passed = variable.is_parameter || variable.may_be_result;
    let may_be_behind_pointer =
        piece.is_none() && (variable.kind == Kind::Pinned || (is_object && bits > 64));
    let is_stack =
        |number| matches!(register(number), Ok(Register::Scalar(STACK_POINTER | FRAME_POINTER)));
    let is_mask = |number| matches!(register(number), Ok(Register::Scalar(VCC)));
    // LLVM may narrow a pair of registers to the half that is used, without saying which.
    let in_register = |number| Vec::from_iter((bits <= 32).then_some(Op::Register(number)));
    Ok(match ops[..] {
        // A hidden pointer leads to private memory, and may have only 32 bits.
        [ref slot @ .., Op::Deref(8)] if is_passed && is_object && !slot.is_empty() => {
            let slot = match *slot {
                [Op::RegisterValue(number, at)] if is_stack(number) => {
                    stack_address(number, at, convention)
                }
                [Op::FrameBase(_)] => slot.to_vec(),
                _ => return Err(Error::Unsupported("a pointer to an unknown space".into())),
            };
            [slot, vec![Op::Deref(4), Op::InSpace(Space::Private)]].concat()
        }
        [Op::RegisterValue(number, offset), ref rest @ ..]
            if is_stack(number) && (is_memory || matches!(rest.first(), Some(Op::Deref(_)))) =>
        {
            [&stack_address(number, offset, convention), rest].concat()
        }
        [Op::RegisterValue(number, 0)] if tag.is_some() && !may_be_behind_pointer => {
            // The tag has turned "is in this register" into "is at the address in this register".
            in_register(number)
        }
        // The same for the low half of a register, which gfx11 allocates by itself.
        [Op::RegisterValue(number, 0), Op::Constant(0xffff), Op::Binary(gimli::DW_OP_and)]
            if tag.is_some() && bits <= 16 =>
        {
            in_register(number)
        }
        // Of the addresses that fit one register, only a private one can be a local variable's.
        [Op::RegisterValue(..)] if !variable.kind.is_scalar() && piece.is_none() => {
            [&ops[..], &[Op::InSpace(Space::Private)]].concat()
        }
        [Op::Register(number)] if variable.kind == Kind::Boolean && is_mask(number) => {
            [own_bit(vec![Op::RegisterValue(number, 0)]), vec![Op::StackValue]].concat()
        }
        [Op::RegisterValue(number, 0), ref rest @ ..]
            if matches!(rest, [Op::Convert { bits: 1, .. }, .., Op::StackValue])
                && !numbering::is_per_lane(number) =>
        {
            let formula = arithmetic::with_widths(rest, bits.min(64) as u8);
            formula.map_or_else(Vec::new, |rest| [own_bit(ops[..1].to_vec()), rest].concat())
        }
        [Op::Register(number)] => in_register(number),
        [Op::Implicit(_)] | [Op::Address(_) | Op::FrameBase(_), ..] => ops.into_owned(),
        // LLVM leaves the beginning of a formula that it could not finish.
        _ if is_memory => Vec::new(),
        // It cannot read 64-bit pointers from registers, and treats a vector as one number.
        _ if ops.iter().any(|op| matches!(op, Op::Deref(_))) => Vec::new(),
        _ if variable.kind == Kind::Vector && ops.iter().any(|op| matches!(op, Op::Binary(_))) => {
            Vec::new()
        }
        _ => arithmetic::with_widths(&ops, bits.min(64) as u8).unwrap_or_default(),
    })
}

/// Removes `N; swap; xderef`, which reads nothing, and returns `N`.
fn without_tag(ops: &[Op]) -> (Cow<'_, [Op]>, Option<u64>) {
    let found = ops.windows(3).enumerate().find_map(|(index, three)| match three {
        [Op::Constant(tag), Op::Swap, Op::DerefInSpace] => Some((index, *tag)),
        _ => None,
    });
    match found {
        Some((index, tag)) => ([&ops[..index], &ops[index + 3..]].concat().into(), Some(tag)),
        None => (ops.into(), None),
    }
}

fn stack_address(register: u64, offset: i64, convention: Convention) -> Vec<Op> {
    vec![
        Op::RegisterValue(register, 0),
        Op::Constant(convention.stack_scale.into()),
        Op::Binary(DW_OP_div),
        Op::Constant(offset as u64),
        Op::Binary(DW_OP_plus),
        Op::InSpace(Space::Private),
    ]
}

/// A `bool` in a pair of scalar registers has a bit for each lane.
fn lane_of_mask(low: u64, high: u64) -> Vec<Op> {
    let half = |number| vec![Op::RegisterValue(number, 0)];
    [own_bit(arithmetic::joined(half(low), half(high))), vec![Op::StackValue]].concat()
}

fn own_bit(mut mask: Vec<Op>) -> Vec<Op> {
    mask.extend([Op::Lane, Op::Binary(DW_OP_shr), Op::Constant(1), Op::Binary(DW_OP_and)]);
    mask
}
