//! What upstream clang's location expressions mean, which is not what they say.
//!
//! They were made for CPUs: they name no lane and no address space, and take the frame pointer
//! for an address.

use super::convention::{Convention, FRAME_POINTER, STACK_POINTER};
use crate::isa::expression::{Op, Subject};
use crate::isa::{Error, Register, Result, Space};

/// The numbers by which clang tags an expression with an address space.
const TAG_GENERIC: u64 = 1;
const TAG_SHARED: u64 = 2;

pub fn register(number: u64) -> Result<Register> {
    let from = |first: u64| (number - first) as u16;
    Ok(match number {
        32..=95 => Register::Scalar(from(32)),
        1088..=1129 => Register::Scalar(from(1088) + 64),
        1536..=1791 => Register::Vector(from(1536)),
        2048..=2303 => Register::Accumulator(from(2048)),
        2560..=2815 => Register::Vector(from(2560)),
        3072..=3327 => Register::Accumulator(from(3072)),
        _ => return Err(Error::Unsupported(format!("DWARF register {number} is not known"))),
    })
}

pub fn interpret(ops: Vec<Op>, subject: &Subject, convention: Convention) -> Result<Vec<Op>> {
    if ops.iter().any(|op| matches!(op, Op::Branch(_) | Op::Skip(_))) {
        return Err(Error::Unsupported("a DWARF expression with branches".into()));
    }
    let &Subject::Variable { size, is_boolean, is_aggregate, .. } = subject else {
        return Ok(match ops[..] {
            [Op::Register(number)] => stack_address(number, 0, convention),
            _ => ops,
        });
    };
    let mut meant = Vec::new();
    for piece in ops.split_inclusive(|op| matches!(op, Op::Piece { .. })) {
        let (location, end, bytes) = match piece {
            [location @ .., end @ Op::Piece { bits, .. }] => (location, Some(end), Some(bits / 8)),
            location => (location, None, size),
        };
        let fits_register = !is_aggregate || bytes.is_some_and(|bytes| bytes <= 4);
        meant.extend(interpret_piece(location, fits_register, convention)?);
        meant.extend(end.cloned());
    }
    Ok(match meant[..] {
        [Op::Register(low), Op::Piece { .. }, Op::Register(high), Op::Piece { .. }]
            if is_boolean =>
        {
            lane_of_mask(low, high)
        }
        _ => meant,
    })
}

fn interpret_piece(ops: &[Op], fits_register: bool, convention: Convention) -> Result<Vec<Op>> {
    let (ops, tag) = without_tag(ops);
    if tag == Some(TAG_SHARED) && matches!(ops[..], [Op::Address(_)]) {
        return Ok(vec![Op::SomewhereShared]);
    }
    if tag.is_some_and(|tag| tag != TAG_GENERIC) || ops.contains(&Op::DerefInSpace) {
        return Err(Error::Unsupported("a location in an unknown address space".into()));
    }
    let is_memory = ops.last() != Some(&Op::StackValue);
    let [Op::RegisterValue(number, offset), ref rest @ ..] = ops[..] else { return Ok(ops) };
    let is_address = is_memory || matches!(rest.first(), Some(Op::Deref(_)));
    let start = match register(number)? {
        Register::Scalar(STACK_POINTER | FRAME_POINTER) if is_address => {
            stack_address(number, offset, convention)
        }
        // The tag has turned "is in this register" into "is at the address in this register".
        _ if tag.is_some() && offset == 0 && rest.is_empty() && fits_register => {
            vec![Op::Register(number)]
        }
        // Of the addresses that fit one register, only a private one can be a local variable's.
        _ if is_memory => vec![Op::RegisterValue(number, offset), Op::InSpace(Space::Private)],
        _ if is_address => return Err(Error::Unsupported("a pointer to an unknown space".into())),
        _ => return Ok(ops),
    };
    Ok([&start, rest].concat())
}

/// Removes `N; swap; xderef`, which reads nothing, and returns `N`.
fn without_tag(ops: &[Op]) -> (Vec<Op>, Option<u64>) {
    let found = ops.windows(3).enumerate().find_map(|(index, three)| match three {
        [Op::Constant(tag), Op::Swap, Op::DerefInSpace] => Some((index, *tag)),
        _ => None,
    });
    match found {
        Some((index, tag)) => ([&ops[..index], &ops[index + 3..]].concat(), Some(tag)),
        None => (ops.to_vec(), None),
    }
}

fn stack_address(register: u64, offset: i64, convention: Convention) -> Vec<Op> {
    vec![
        Op::RegisterValue(register, 0),
        Op::Constant(convention.stack_scale.into()),
        Op::Binary(gimli::DW_OP_div),
        Op::Constant(offset as u64),
        Op::Binary(gimli::DW_OP_plus),
        Op::InSpace(Space::Private),
    ]
}

/// A `bool` in a pair of scalar registers has a bit for each lane.
fn lane_of_mask(low: u64, high: u64) -> Vec<Op> {
    vec![
        Op::RegisterValue(high, 0),
        Op::Constant(32),
        Op::Binary(gimli::DW_OP_shl),
        Op::RegisterValue(low, 0),
        Op::Binary(gimli::DW_OP_or),
        Op::Lane,
        Op::Binary(gimli::DW_OP_shr),
        Op::Constant(1),
        Op::Binary(gimli::DW_OP_and),
        Op::StackValue,
    ]
}
