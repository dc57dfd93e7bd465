//! Classes that a unit only declares.
//!
//! gdb completes a declaration with any definition of that name, which is mostly the host's. That
//! one may have other members, so each declaration gives way to the code object's own definition, or
//! else to a class whose name gdb finds nowhere.

use super::draft::{Draft, Value};
use super::input::{Input, Key};
use super::inventory::{Inventory, Parent, Scope, ScopeKind};
use super::revisions::{Plan, named};
use crate::isa::{FastMap, FastSet};

pub const CLASS_ADVICE: &str = "compile with -fstandalone-debug for the members of all classes";
/// Follows the name of a class that has no definition, where `ptype` and gdb's errors show it.
const REMEDY: &str = " [members need -fstandalone-debug]";

/// The definition of each declared class that has one in some unit.
pub fn definitions(input: &Input<'_>, inventory: &Inventory) -> FastMap<Key, Key> {
    let name = |scope: &Scope| input.text(scope.key, gimli::DW_AT_name);
    let of_kind = |kind| inventory.scopes.iter().filter(move |scope| scope.kind == kind);
    let wanted: FastSet<_> = of_kind(ScopeKind::Declaration).filter_map(name).collect();
    if wanted.is_empty() {
        return FastMap::default();
    }
    let mut defined = FastMap::default();
    for scope in of_kind(ScopeKind::Definition) {
        if name(scope).is_some_and(|name| wanted.contains(name))
            && let Some(identity) = identity(input, inventory, scope)
        {
            defined.entry(identity).or_insert(scope.key);
        }
    }
    if defined.is_empty() {
        return FastMap::default();
    }
    let definition = |scope| defined.get(&identity(input, inventory, scope)?).copied();
    of_kind(ScopeKind::Declaration)
        .filter_map(|scope| Some((scope.key, definition(scope)?)))
        .collect()
}

/// What the entries for one class have in common: the names of its scopes, and the unit if the class
/// is that unit's own. `None` for a class in a function.
fn identity<'a>(
    input: &Input<'a>,
    inventory: &Inventory,
    class: &Scope,
) -> Option<(Vec<Option<&'a str>>, Option<usize>)> {
    let mut names = Vec::new();
    for scope in inventory.ancestry(class) {
        if scope.parent == Parent::Other {
            return None;
        }
        names.push(input.text(scope.key, gimli::DW_AT_name));
    }
    // clang calls a template's argument `(anonymous namespace)::T` or `(lambda at ...)`.
    let is_local = |name: &Option<&str>| {
        name.is_none_or(|name| {
            ["(anonymous", "(unnamed", "(lambda"].iter().any(|it| name.contains(it))
        })
    };
    let unit = names.iter().any(is_local).then_some(class.key.unit);
    Some((names, unit))
}

/// Whether a type is a class that no unit defines.
pub fn is_undefined(input: &Input<'_>, stated: Key) -> bool {
    let key = input.unqualified(stated);
    input.attribute(key, gimli::DW_AT_declaration).is_some()
        && !input.definitions.contains_key(&key)
}

/// Returns whether the code has methods of a class that no unit defines.
pub fn plan(plan: &mut Plan<'_, '_>, inventory: &Inventory) -> bool {
    let (input, mut has_methods) = (plan.input, false);
    for &Scope { key, kind, .. } in inventory.classes() {
        if kind != ScopeKind::Declaration || input.numbers.contains_key(&key) {
            continue;
        }
        let Some((name, tag)) = input.text(key, gimli::DW_AT_name).zip(input.tag(key)) else {
            continue;
        };
        let definition = input.definitions.get(&key).and_then(|definition| plan.place(*definition));
        let target = definition.unwrap_or_else(|| {
            has_methods |=
                input.children(key).any(|it| input.tag(it) == Some(gimli::DW_TAG_subprogram));
            let name = format!("{name}{REMEDY}");
            let stub = Draft::new(tag, [named(&name), (gimli::DW_AT_declaration, Value::True)]);
            (key.unit, plan.add(key.unit, stub, Vec::new()))
        });
        plan.substitute(key, name, target);
        plan.set_object(key, target);
    }
    has_methods
}
