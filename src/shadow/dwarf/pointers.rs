//! Pointers of 32 bits, which hold an offset in shared or private memory.
//!
//! gdb has only one kind of pointer. So a variable of such a type is shown as the generic pointer
//! to the same place. In memory, as a member or an element, it stays the number that it is.

use gimli::DwTag;

use super::draft::{Draft, Value};
use super::input::{Entry, Input, number};
use crate::isa::expression::Op;
use crate::isa::{Code, Space};

pub const NARROW_SIZE: u8 = 4;
pub const GENERIC_SIZE: u8 = 8;

pub fn is_pointer(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
    )
}

/// The space that a type points into, if it is such a pointer or reference.
pub fn space<'a>(input: &Input<'a>, unit: usize, entry: &Entry<'a>) -> Option<Space> {
    let attribute = |name| number(entry, name);
    is_pointer(entry.tag())
        .then(|| input.code.narrow_pointer(&attribute, &|| input.producer(unit)))?
}

/// The type of an offset in a space.
pub fn offset_type(space: Space) -> Draft {
    let name = if space == Space::Shared { "__shared_offset" } else { "__private_offset" };
    Draft::base_type(name, gimli::DW_ATE_unsigned, NARROW_SIZE)
}

pub fn generic_type(tag: DwTag, target: Option<Value<'_>>) -> Draft {
    Draft::new(tag, target.map(|target| (gimli::DW_AT_type, target)))
}

/// Turns the location of a narrow pointer into the value of the generic one.
pub fn widen(ops: &mut Vec<Op>, space: Space, code: &dyn Code) {
    ops.extend([Op::PieceEnd, Op::Deref(NARROW_SIZE)]);
    ops.extend(code.widen_pointer(space));
    ops.push(Op::StackValue);
}
