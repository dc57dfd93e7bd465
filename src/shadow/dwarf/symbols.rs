//! The symbols of functions and static variables, which their entries do not always give.

use super::input::{Input, Key};
use crate::isa::image::{MANAGED_SUFFIX, plain_symbol};
use crate::shadow::bytecode::Expression;

pub fn local_symbol(owner: &str, name: &str) -> String {
    format!("_ZZ{}E{}{name}", encoding(owner), name.len())
}

/// How a function appears within the mangled name of something that it declares.
pub fn encoding(symbol: &str) -> String {
    let symbol = plain_symbol(symbol);
    symbol.strip_prefix("_Z").map_or_else(|| format!("{}{symbol}", symbol.len()), str::to_owned)
}

/// The address of a static variable of this size, going by its symbol. `owner` is the function
/// that it is in.
pub fn address(input: &Input<'_>, variable: Key, owner: Option<Key>, size: u64) -> Option<u64> {
    let name = input.symbol(variable)?;
    let symbol = match owner.filter(|_| !name.starts_with("_Z")) {
        Some(owner) => local_symbol(input.symbol(owner)?, name),
        None => name.to_owned(),
    };
    // A function's second variable of one name gets a number, and the linker's copies a suffix.
    let is_namesake = |other: &str| {
        let rest = other.strip_prefix(&symbol);
        rest.is_some_and(|rest| {
            rest.is_empty() || rest.starts_with('.') || (owner.is_some() && rest == "_0")
        })
    };
    let managed = symbol.clone() + MANAGED_SUFFIX;
    if let Some(datum) = input.layout.variables.iter().find(|datum| datum.symbol == managed) {
        return (datum.size == size).then_some(datum.address);
    }
    let mut found = input.layout.variables.iter().filter(|datum| is_namesake(&datum.symbol));
    found.next().filter(|datum| datum.size == size && found.next().is_none()).map(|one| one.address)
}

/// The location of a managed variable. Until the runtime has set its pointer, gdb is sent to its
/// first value, where the server can tell whether that still holds.
pub fn managed_location(first_value: u64, pointer: u64) -> Expression {
    let mut expression = Expression::default();
    expression.address(pointer);
    expression.op(gimli::DW_OP_deref);
    expression.op(gimli::DW_OP_dup);
    // With a branch in a location that needs no frame, gdb 13 aborts (dwarf2_get_symbol_read_needs).
    expression.constant(0);
    expression.op(gimli::DW_OP_eq);
    expression.address(first_value);
    expression.op(gimli::DW_OP_mul);
    expression.op(gimli::DW_OP_plus);
    expression
}
