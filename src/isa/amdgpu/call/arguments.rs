//! Where clang and LLVM put a function's arguments.
//!
//! An aggregate is split as a result is, while clang's count of registers lasts. After that it is
//! passed by its address in private memory.

use std::ops::Range;

use super::super::APERTURES;
use super::super::result::{self, MAX_COUNTED_REGISTERS, Slot};
use crate::bytes::little_endian;
use crate::isa::call::Argument;
use crate::isa::shape::{self, Form, Shape};

/// Before this version clang copies such an aggregate to the stack instead.
const FIRST_BY_REFERENCE: u32 = 18;

/// The words that tell a function to put its result at an offset in private memory.
pub fn result_pointer(shape: &Shape, offset: u32, clang: Option<u32>) -> Option<Vec<u32>> {
    match clang? {
        _ if !result::is_indirect(shape) => Some(vec![offset]),
        ..20 => Some(vec![offset, (APERTURES.private.start >> 32) as u32]),
        // The pointer has become a private one around this version, which AMD has built at other times.
        20 => None,
        21.. => Some(vec![offset]),
    }
}

/// The words that carry some arguments, in order, or `None` if they cannot be known. `allocate`
/// copies an object to private memory.
pub fn words(
    arguments: &[Argument],
    clang: Option<u32>,
    mut allocate: impl FnMut(&Argument) -> Option<u32>,
) -> Option<Vec<u32>> {
    let (mut words, mut left) = (Vec::new(), MAX_COUNTED_REGISTERS);
    for argument @ Argument { shape, bytes } in arguments {
        let word = |range: &Range<u64>| {
            let part = bytes.iter().take(range.end as usize).skip(range.start as usize);
            little_endian(&Vec::from_iter(part.copied())) as u32
        };
        let (only, count) = (result::single_element(shape), result::counted_registers(shape));
        let slots = match shape.form {
            Form::Pinned => {
                words.push(allocate(argument)?);
                continue;
            }
            _ if shape.is_empty() => continue,
            Form::Integer | Form::Float => {
                left = left.saturating_sub(count);
                shape::words(0..bytes.len() as u64).map(Slot::Data).collect()
            }
            Form::Vector(..) => {
                left = left.saturating_sub(count);
                result::only_layout(shape)?
            }
            _ if only.is_some() => result::only_layout(only?)?,
            _ if shape.size <= result::MAX_PACKED_BYTES => {
                left = left.saturating_sub(shape.size.div_ceil(4));
                shape::words(0..shape.size).map(Slot::Data).collect()
            }
            _ if left > 0 && count <= left => {
                left -= count;
                result::only_layout(shape)?
            }
            _ => {
                clang.filter(|version| *version >= FIRST_BY_REFERENCE)?;
                words.push(allocate(argument)?);
                continue;
            }
        };
        words.extend(slots.iter().map(|slot| match slot {
            Slot::Data(range) => word(range),
            Slot::OuterPadding | Slot::InnerPadding => 0,
        }));
    }
    Some(words)
}
