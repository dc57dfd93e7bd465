//! What nvcc's location expressions mean.
//!
//! `DW_AT_address_class` tells the space of an address, and a register is one of PTX.

use std::ops::Range;

use super::assignments::{self, Value};
use super::effects::STACK_POINTER;
use super::lifetimes::Lifetimes;
use super::listing::Listing;
use super::register_map::{Half, Home, RegisterMap, Stay};
use crate::isa::expression::{List, Op, Subject, Variable};
use crate::isa::{Error, Register, Result, Space};

const CLASS_REGISTER: u64 = 2;
const CLASS_CONSTANT: u64 = 4;
const CLASS_GLOBAL: u64 = 5;
const CLASS_PARAMETER: u64 = 7;
const CLASS_SHARED: u64 = 8;

/// The register numbers in the expressions made here.
const GENERAL: u64 = 5 << 24;
const UNIFORM: u64 = 11 << 24;
const PREDICATES: u64 = 2 << 24;
const UNIFORM_PREDICATES: u64 = 9 << 24;
/// Holds the offset in local memory at which a frame ends.
pub const FRAME_END: u64 = 0xff << 24;

/// The most words that a PTX register has.
const MAX_WORDS: u64 = 4;

pub fn register(number: u64) -> Result<Register> {
    Ok(match number & !0xffff {
        GENERAL => Register::Vector(number as u16),
        UNIFORM => Register::Scalar(number as u16),
        PREDICATES => Register::Special(0),
        UNIFORM_PREDICATES => Register::Special(1),
        _ => return Err(Error::Unsupported(format!("DWARF register {number:#x} is not known"))),
    })
}

pub fn interpret(ops: Vec<Op>, subject: &Subject) -> Result<Vec<Op>> {
    let class = match subject {
        Subject::Variable(variable) => variable.address_class,
        Subject::FrameBase => None,
    };
    let (ops, offset) = match ops[..] {
        [ref ops @ .., Op::Constant(offset), Op::Binary(gimli::DW_OP_plus)] => (ops, offset),
        ref ops => (ops, 0),
    };
    let at = |address: u64| address.wrapping_add(offset);
    Ok(match (ops, class) {
        ([], _) => Vec::new(),
        ([Op::CallFrame], _) => {
            vec![Op::RegisterValue(FRAME_END, offset as i64), Op::InSpace(Space::Private)]
        }
        // The frame's variables start at `base`, and the PTX knows each by its offset from there.
        (&[Op::FrameBase(base)], _) => {
            vec![Op::FrameBase(base), Op::Constant(offset), Op::Binary(gimli::DW_OP_plus)]
        }
        (&[Op::Register(name)], _) if offset == 0 => vec![Op::Virtual(name)],
        // From sm_100, a variable that is narrower than its register.
        (&[Op::RegisterValue(name, 0)], Some(CLASS_REGISTER)) if offset == 0 => {
            vec![Op::Virtual(name)]
        }
        (&[Op::Constant(value), Op::StackValue], _) => vec![Op::Constant(value), Op::StackValue],
        (&[Op::Address(address)], Some(CLASS_CONSTANT | CLASS_GLOBAL)) => {
            vec![Op::Address(at(address))]
        }
        (&[Op::Address(address)], Some(CLASS_PARAMETER)) => {
            vec![Op::Constant(at(address)), Op::InSpace(Space::Constant)]
        }
        (&[Op::Address(address)], Some(CLASS_SHARED)) => {
            vec![Op::Constant(at(address)), Op::InSpace(Space::Shared)]
        }
        _ => return Err(Error::Unsupported("a location of an unknown form".into())),
    })
}

/// The list for a variable that stays in one place in the frame, if it does.
pub fn resolve_in_frame(
    listing: &Listing,
    lifetimes: &Lifetimes,
    ops: &[Op],
    variable: &Variable,
) -> Option<List> {
    let [Op::FrameBase(base), Op::Constant(offset), _] = *ops else { return None };
    let bytes = offset..offset.saturating_add(variable.size.unwrap_or(0));
    let entry = |range: Range<usize>| {
        let place = Op::FrameBase(base.wrapping_add_unsigned(offset));
        (listing.address(range.start)..listing.address(range.end), vec![place])
    };
    Some(lifetimes.in_frame(listing, bytes).into_iter().map(entry).collect())
}

/// Replaces PTX registers by their homes, and leaves out the places where they have none.
pub fn resolve(map: &RegisterMap, list: &List, variable: &Variable) -> List {
    let words = variable.size.map_or(0, |size| size.div_ceil(4)).min(MAX_WORDS + 1);
    let stays: Vec<Vec<_>> = (list.iter().map(|(_, ops)| assignments::name(ops)))
        .map(|name| name.map(|name| (0..words).map(|word| map.stays(name, word)).collect()))
        .map(Option::unwrap_or_default)
        .collect();
    let mut resolved = List::new();
    let mut add = |range: Range<usize>, ops: Vec<Op>| {
        let range = map.listing.address(range.start)..map.listing.address(range.end);
        match resolved.last_mut() {
            Some((last, same)) if last.end == range.start && *same == ops => last.end = range.end,
            _ => resolved.push((range, ops)),
        }
    };
    for (range, Value { entry, twin }) in assignments::follow(map, list) {
        if assignments::name(&list[entry].1).is_none() {
            add(range, list[entry].1.clone());
            continue;
        }
        let sources: Vec<_> = [entry].into_iter().chain(twin).map(|one| &stays[one]).collect();
        let all = sources.iter().copied().flatten().flatten();
        let bounds = all.flat_map(|stay| [stay.range.start, stay.range.end]);
        let mut bounds: Vec<_> = bounds.filter(|bound| range.contains(bound)).collect();
        bounds.extend([range.start, range.end]);
        bounds.sort_unstable();
        bounds.dedup();
        for pair in bounds.windows(2) {
            let word = |word: usize| {
                let newest_first = sources.iter().flat_map(|stays| stays[word].iter().rev());
                let here = newest_first.filter(|stay| stay.range.contains(&pair[0]));
                word_location(here, words == 1)
            };
            let pieces: Option<Vec<_>> = (0..words as usize).map(word).collect();
            if let Some(pieces) = pieces {
                add(pair[0]..pair[1], pieces.concat());
            }
        }
    }
    resolved
}

/// The first home is read. The program may yet use the others, so a write goes to them too.
fn word_location<'a>(stays: impl Iterator<Item = &'a Stay>, is_whole: bool) -> Option<Vec<Op>> {
    let mut homes = stays.map(|stay| stay.home);
    let first = homes.next()?;
    let mut ops = location(first);
    let mut seen = vec![first];
    for home in homes.filter(|home| half(*home) == half(first)) {
        if !seen.contains(&home) && !matches!(home, Home::Predicate { .. }) {
            ops.extend(location(home).into_iter().chain([Op::Mirror]));
            seen.push(home);
        }
    }
    match half(first) {
        Half::High => ops.push(Op::Piece { bits: 16, offset: 16 }),
        Half::Low if !is_whole => ops.push(Op::Piece { bits: 32, offset: 0 }),
        Half::Low => {}
    }
    Some(ops)
}

/// In which half of its home a value starts.
fn half(home: Home) -> Half {
    match home {
        Home::General { half, .. } | Home::Uniform { half, .. } => half.unwrap_or(Half::Low),
        _ => Half::Low,
    }
}

fn location(home: Home) -> Vec<Op> {
    match home {
        Home::General { number, .. } => vec![Op::Register(GENERAL + u64::from(number))],
        Home::Uniform { number, .. } => vec![Op::Register(UNIFORM + u64::from(number))],
        Home::Stack(offset) => vec![
            Op::RegisterValue(GENERAL + u64::from(STACK_POINTER), offset.into()),
            Op::InSpace(Space::Private),
        ],
        Home::Predicate { number, is_uniform } => vec![
            Op::RegisterValue(if is_uniform { UNIFORM_PREDICATES } else { PREDICATES }, 0),
            Op::Constant(number.into()),
            Op::Binary(gimli::DW_OP_shr),
            Op::Constant(1),
            Op::Binary(gimli::DW_OP_and),
            Op::StackValue,
        ],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With class 12 nvcc says "generic" of what is an offset among the kernel's parameters.
    #[test]
    fn an_offset_from_a_register_is_believed_only_of_the_register_class() {
        let meaning = |class| {
            let variable = Variable { address_class: Some(class), ..Variable::default() };
            interpret(vec![Op::RegisterValue(0x25_7233, 0)], &Subject::Variable(variable))
        };
        assert_eq!(meaning(CLASS_REGISTER), Ok(vec![Op::Virtual(0x25_7233)]));
        assert!(meaning(12).is_err());
    }
}
