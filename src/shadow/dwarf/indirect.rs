//! Locations of things that a pointer or a reference leads to.
//!
//! gdb compiles a condition on a reference as if that were a pointer. So a variable that refers to
//! an integer or a pointer is described as what it refers to, and the server can test it.

use gimli::{EndianSlice, LittleEndian, Operation};

use super::draft::Value;
use super::input::{Input, Key, number};
use super::output::Output;
use super::{ENCODING, pointers, types};
use crate::shadow::bytecode::Expression;

/// The type that a reference type refers to, if gdb's bytecode can compute with that.
pub fn referent(input: &Input<'_>, reference: Key) -> Option<Key> {
    let (key, entry) = types::underlying(input, reference)?;
    let is_reference =
        matches!(entry.tag(), gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type);
    if !is_reference || pointers::space(input, key.unit, &entry).is_some() {
        return None;
    }
    let referent = input.type_of(key)?;
    let (_, entry) = types::underlying(input, referent)?;
    let is_integer = match entry.tag() {
        gimli::DW_TAG_base_type => !types::is_float(&entry),
        tag => matches!(tag, gimli::DW_TAG_enumeration_type | gimli::DW_TAG_pointer_type),
    };
    (is_integer && number(&entry, gimli::DW_AT_byte_size).unwrap_or(8) <= 8).then_some(referent)
}

/// The location that `path` computes from the value of the pointer which is at `location`.
pub fn follow(
    location: &Value<'_>,
    path: &Expression,
    output: &mut Output,
) -> Option<Value<'static>> {
    match location {
        Value::Expression(pointer) => followed(&pointer.0, path).map(Value::Expression),
        Value::List(list) => Some(Value::List(output.followed_list(*list, path.clone()))),
        _ => None,
    }
}

/// The location of what `path` leads to, for one location expression.
pub fn followed(location: &[u8], path: &Expression) -> Option<Expression> {
    let mut operations =
        gimli::Expression(EndianSlice::new(location, LittleEndian)).operations(ENCODING);
    let mut last = operations.next().ok()??;
    while let Some(next) = operations.next().ok()? {
        last = next;
    }
    let mut expression = Expression(Vec::with_capacity(location.len() + 1 + path.0.len()));
    expression.0.extend(location);
    match last {
        Operation::StackValue => _ = expression.0.pop(),
        Operation::ImplicitValue { .. } | Operation::Piece { .. } => return None,
        _ => expression.op(gimli::DW_OP_deref),
    }
    expression.0.extend(&path.0);
    Some(expression)
}
