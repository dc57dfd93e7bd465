//! Pointers of 32 bits, which hold an offset in shared or private memory.
//!
//! gdb has only one kind of pointer. So a variable of such a type is shown as the generic pointer
//! to the same place. In memory, as a member or an element, it stays the number that it is.

use gimli::DwTag;
use gimli::write::{self, AttributeValue, UnitEntryId};

use super::input::{Entry, Input, number};
use crate::isa::expression::Op;
use crate::isa::{Code, Space};

pub const NARROW_SIZE: u8 = 4;
pub const GENERIC_SIZE: u8 = 8;

/// The space that a type points into, if it is such a pointer or reference.
pub fn space<'a>(input: &Input<'a>, unit: usize, entry: &Entry<'a>) -> Option<Space> {
    let is_pointer = matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
    );
    let attribute = |name| number(entry, name);
    is_pointer.then(|| input.code.narrow_pointer(&attribute, &|| input.producer(unit)))?
}

/// Makes a reserved entry the type of an offset in a space.
pub fn add_offset_type(unit: &mut write::Unit, id: UnitEntryId, space: Space) {
    unit.add_reserved(id, unit.root(), gimli::DW_TAG_base_type);
    let name = if space == Space::Shared { "__shared_offset" } else { "__private_offset" };
    let entry = unit.get_mut(id);
    entry.set(gimli::DW_AT_name, AttributeValue::String(name.into()));
    entry.set(gimli::DW_AT_byte_size, AttributeValue::Data1(NARROW_SIZE));
    entry.set(gimli::DW_AT_encoding, AttributeValue::Encoding(gimli::DW_ATE_unsigned));
}

pub fn add_generic_type(
    unit: &mut write::Unit,
    tag: DwTag,
    target: Option<AttributeValue>,
) -> UnitEntryId {
    let id = unit.add(unit.root(), tag);
    if let Some(target) = target {
        unit.get_mut(id).set(gimli::DW_AT_type, target);
    }
    id
}

/// Turns the location of a narrow pointer into the value of the generic one.
pub fn widen(ops: &mut Vec<Op>, space: Space, code: &dyn Code) {
    ops.extend([Op::PieceEnd, Op::Deref(NARROW_SIZE)]);
    ops.extend(code.widen_pointer(space));
    ops.push(Op::StackValue);
}
