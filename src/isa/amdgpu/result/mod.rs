//! Where LLVM's functions leave their results.
//!
//! clang packs an aggregate of up to 8 bytes into words. One that it counts at up to 16 registers
//! is returned as LLVM's own type for it, with a register or two for each scalar. Any other is built
//! at a private address that the caller passes in `v0`.

mod destination;
mod evidence;
mod lowering;

pub use destination::{Destination, destination};

use super::listing::Item;
use crate::isa::shape::{self, DeclaredResult, Form, ResultPlace, Shape};
use evidence::Evidence;
pub use lowering::Slot;

pub const MAX_PACKED_BYTES: u64 = 8;
/// The most registers that a result, or all arguments, may take by clang's count.
pub const MAX_COUNTED_REGISTERS: u64 = 16;
/// LLVM returns through memory what needs more registers than this.
const MAX_REGISTERS: usize = 32;

/// Where a function leaves its result, if that can be known. `decode` gives the function's
/// instructions.
pub fn place(result: DeclaredResult<'_>, decode: &dyn Fn() -> Vec<Item>) -> Option<ResultPlace> {
    let shape = single_element(result.shape).unwrap_or(result.shape);
    let mut layouts = match shape.form {
        _ if is_indirect(shape) => return Some(ResultPlace::Memory),
        _ if shape.is_empty() => return Some(ResultPlace::Registers(Vec::new())),
        _ if is_aggregate(shape) && shape.size <= MAX_PACKED_BYTES => {
            vec![shape::words(0..shape.size).map(Slot::Data).collect()]
        }
        _ => lowering::layouts(shape)?,
    };
    if result.may_be_removed {
        let trimmed = |slots: &Vec<Slot>| {
            slots.iter().filter(|slot| **slot != Slot::OuterPadding).cloned().collect()
        };
        layouts.extend(layouts.iter().map(trimmed).collect::<Vec<_>>());
    } else if let Some(place) = common_place(&layouts) {
        return Some(place);
    }
    layouts.retain(|slots| slots.len() <= MAX_REGISTERS);
    Evidence::new(&decode()).sift(&mut layouts, result.is_optimized);
    common_place(&layouts)
}

fn is_aggregate(shape: &Shape) -> bool {
    !matches!(shape.form, Form::Integer | Form::Float | Form::Vector(..))
}

/// Whether clang itself has a result of this type built in memory. LLVM does so for some others.
pub fn is_indirect(shape: &Shape) -> bool {
    let shape = single_element(shape).unwrap_or(shape);
    let is_many = !shape.is_empty()
        && shape.size > MAX_PACKED_BYTES
        && counted_registers(shape) > MAX_COUNTED_REGISTERS;
    matches!(shape.form, Form::Pinned | Form::Large) || is_aggregate(shape) && is_many
}

/// How a type lies in registers, if there is no doubt of it.
pub fn only_layout(shape: &Shape) -> Option<Vec<Slot>> {
    let mut layouts = lowering::layouts(shape)?;
    layouts.pop().filter(|last| layouts.iter().all(|other| other == last))
}

/// The place that all of these layouts come to, if they agree.
fn common_place(layouts: &[Vec<Slot>]) -> Option<ResultPlace> {
    let mut places = layouts.iter().map(|slots| match slots.len() {
        ..=MAX_REGISTERS => ResultPlace::Registers(lowering::parts(slots).collect()),
        _ => ResultPlace::Memory,
    });
    places.next().filter(|first| places.all(|other| other == *first))
}

/// The scalar or vector that fills an aggregate, which is then returned in its place.
pub fn single_element(shape: &Shape) -> Option<&Shape> {
    let inner = match &shape.form {
        Form::Integer | Form::Float | Form::Vector(..) => return Some(shape),
        Form::Array(element, 1) => element,
        Form::Struct(fields) | Form::Union(fields) => {
            let mut filled = fields.iter().filter(|field| !field.shape.is_empty());
            &filled.next().filter(|_| filled.next().is_none())?.shape
        }
        _ => return None,
    };
    single_element(inner).filter(|element| element.size == shape.size)
}

/// clang's estimate, which leaves out bases and adds up the members of a union.
pub fn counted_registers(shape: &Shape) -> u64 {
    match &shape.form {
        Form::Vector(element, count) if element.size == 2 => count.div_ceil(2),
        Form::Vector(element, count) => element.size.div_ceil(4) * count,
        Form::Struct(fields) | Form::Union(fields) => {
            let members = fields.iter().filter(|field| !field.is_base);
            members.map(|field| counted_registers(&field.shape)).sum()
        }
        _ => shape.size.div_ceil(4),
    }
}
