//! Declares methods so that gdb can call them on an object.

use super::draft::{Draft, Value};
use super::input::{Input, Key};
use super::inventory::Inventory;
use super::revisions::{self, Plan, named, reference};
use super::{results, signatures};

/// gdb can call none of a template's instances by the plain name. For these it takes no other.
const ACCESSORS: [&str; 2] = ["operator()", "operator[]"];

pub fn plan(plan: &mut Plan<'_, '_>, inventory: &Inventory, is_lowered: impl Fn(usize) -> bool) {
    // gdb would prefer a method that has no code to one of the script's.
    let input = plan.input;
    let has_code = |function| input.attribute(function, gimli::DW_AT_low_pc).is_some();
    for &(function, this) in inventory.methods.iter().filter(|it| has_code(it.0)) {
        if is_lowered(function.unit) {
            _ = declare(plan, function, this);
        } else {
            _ = rename_accessor(plan, function);
        }
    }
}

/// The name of an accessor without its template arguments, if it has any.
fn accessor(name: &str) -> Option<&'static str> {
    ACCESSORS.into_iter().find(|it| name.strip_prefix(it).is_some_and(|rest| rest.starts_with('<')))
}

fn rename_accessor(plan: &mut Plan<'_, '_>, function: Key) -> Option<()> {
    let input = plan.input;
    let stated = input.attribute(function, gimli::DW_AT_specification)?;
    let declaration = input.follow(function.unit, stated.raw_value())?;
    let name = accessor(input.text(declaration, gimli::DW_AT_name)?)?;
    plan.amend(declaration, gimli::DW_TAG_subprogram, [named(name)]);
    Some(())
}

/// Adds a method to its class, where the compiler has described it as a plain function.
fn declare(plan: &mut Plan<'_, '_>, function: Key, this: Key) -> Option<()> {
    let input = plan.input;
    input.text(this, gimli::DW_AT_name).filter(|name| *name == "this")?;
    let class = revisions::class_behind(input, input.stated_type(this)?)?;
    let (name, symbol) = (input.text(function, gimli::DW_AT_name)?, input.symbol(function)?);
    if is_constructor_or_destructor(input, class, name) || input.numbers.contains_key(&class) {
        return None;
    }
    let typed = |key| {
        Some((gimli::DW_AT_type, reference(class.unit, plan.place(input.stated_type(key)?)?)))
    };
    let attributes = [
        named(accessor(name).unwrap_or(name)),
        (gimli::DW_AT_linkage_name, Value::Text(symbol.as_bytes())),
        (gimli::DW_AT_declaration, Value::True),
    ];
    let result = results::stated_type(input, function).and_then(|_| typed(function));
    let method = Draft::new(gimli::DW_TAG_subprogram, attributes.into_iter().chain(result));
    let parameter = |key: Key| {
        let artificial = (key == this).then_some((gimli::DW_AT_artificial, Value::True));
        Some(Draft::new(
            gimli::DW_TAG_formal_parameter,
            artificial.into_iter().chain([typed(key)?]),
        ))
    };
    let parameters = signatures::parameters(input, function)?.into_iter().map(parameter);
    plan.add_member(class, method, parameters.collect::<Option<_>>()?);
    Some(())
}

/// gdb would conclude from one of these how objects are passed, and lack the others.
fn is_constructor_or_destructor(input: &Input<'_>, class: Key, name: &str) -> bool {
    let stem = |name: &'_ str| name.split('<').next().map(str::to_owned);
    name.starts_with('~') || input.text(class, gimli::DW_AT_name).and_then(stem) == stem(name)
}
