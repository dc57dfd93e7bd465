//! Types that a function is said to return, where some gdb would misread a result of its own type.

use gimli::DwAt;

use super::attributes::Attributes;
use super::draft::{Draft, Id, Value};
use super::input::{Entry, Key, number};
use super::output::Output;
use super::types;
use crate::shadow::delivery::PADDED_SIZE;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StandIn {
    /// Has the same members or elements, and is too large for x86-64's registers. A scalar becomes
    /// its one member.
    Padded,
    Float,
    /// Has no value to show.
    Incomplete,
}

/// Adds a stand-in to the current unit, under the name of the `stated` type.
pub fn write(
    kind: StandIn,
    stated: Key,
    attributes: &Attributes<'_, '_>,
    output: &mut Output,
) -> Id {
    let (draft, children) = match kind {
        StandIn::Padded => padded(stated, attributes).unwrap_or_else(incomplete),
        StandIn::Float => (Draft::base_type("float", gimli::DW_ATE_float, 4), Vec::new()),
        StandIn::Incomplete => incomplete(),
    };
    let id = output.new_id();
    let children = children.into_iter().map(|child| (output.new_id(), child)).collect();
    output.postpone_family(id, draft, children);
    let Some(name) = attributes.input.text(stated, gimli::DW_AT_name) else { return id };
    // gdb makes no symbol of what is in a function type, so the name still means the true type.
    let (holder, alias) = (output.new_id(), output.new_id());
    let typedef = Draft::new(
        gimli::DW_TAG_typedef,
        [(gimli::DW_AT_name, Value::Text(name.as_bytes())), (gimli::DW_AT_type, Value::Near(id))],
    );
    output.postpone_family(
        holder,
        Draft::new(gimli::DW_TAG_subroutine_type, []),
        vec![(alias, typedef)],
    );
    alias
}

fn incomplete() -> (Draft, Vec<Draft>) {
    (
        Draft::new(gimli::DW_TAG_structure_type, [(gimli::DW_AT_declaration, Value::True)]),
        Vec::new(),
    )
}

fn padded(stated: Key, attributes: &Attributes<'_, '_>) -> Option<(Draft, Vec<Draft>)> {
    let input = attributes.input;
    let (key, entry) = types::underlying(input, stated)?;
    let mut draft =
        Draft::new(entry.tag(), [(gimli::DW_AT_byte_size, Value::Unsigned(PADDED_SIZE))]);
    if types::is_record(entry.tag()) {
        let members = types::children(input, key)?.into_iter().filter(types::is_part);
        let copy = |one: Entry<'_>| member(Key { offset: one.offset(), ..key }, &one, attributes);
        return Some((draft, members.map(copy).collect::<Option<_>>()?));
    }
    if entry.tag() == gimli::DW_TAG_array_type {
        draft.add(gimli::DW_AT_type, attributes.reference(input.type_of(key)?)?);
        draft.add(gimli::DW_AT_GNU_vector, Value::True);
        let count = (gimli::DW_AT_count, Value::Unsigned(types::element_count(input, key)?));
        return Some((draft, vec![Draft::new(gimli::DW_TAG_subrange_type, [count])]));
    }
    let size = (gimli::DW_AT_byte_size, Value::Unsigned(PADDED_SIZE));
    let value = [
        (gimli::DW_AT_name, Value::Text(b"value")),
        (gimli::DW_AT_type, attributes.reference(stated)?),
    ];
    Some((
        Draft::new(gimli::DW_TAG_structure_type, [size]),
        vec![Draft::new(gimli::DW_TAG_member, value)],
    ))
}

fn member(key: Key, entry: &Entry<'_>, attributes: &Attributes<'_, '_>) -> Option<Draft> {
    let input = attributes.input;
    let mut draft =
        Draft::new(entry.tag(), [(gimli::DW_AT_type, attributes.reference(input.type_of(key)?)?)]);
    if let Some(name) = input.text(key, gimli::DW_AT_name) {
        draft.add(gimli::DW_AT_name, Value::Text(name.as_bytes()));
    }
    let bit = types::member_bit(entry)?;
    let mut add = |name: DwAt, value| draft.add(name, Value::Unsigned(value));
    match number(entry, gimli::DW_AT_bit_size) {
        Some(width) => {
            add(gimli::DW_AT_data_bit_offset, bit);
            add(gimli::DW_AT_bit_size, width);
        }
        None => add(gimli::DW_AT_data_member_location, bit / 8),
    }
    Some(draft)
}
