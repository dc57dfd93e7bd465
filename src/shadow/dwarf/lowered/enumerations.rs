//! Gives enumerations and their enumerators the names and scopes that they have on the host.

use std::borrow::Cow;

use super::{Classes, is_private, mangling, short_name};
use crate::isa::{FastMap, image};
use crate::shadow::dwarf::draft::Value;
use crate::shadow::dwarf::input::{Input, Key};
use crate::shadow::dwarf::revisions::{Enclosure, Plan, named};

const ANONYMOUS: &str = "(anonymous namespace)";

struct Enumeration {
    key: Key,
    name: String,
    /// The scopes that the enumeration is in, outermost first.
    scopes: Vec<String>,
    /// Whether the enumeration is an `enum class`.
    is_scoped: bool,
    is_in_function: bool,
    enumerators: Vec<Enumerator>,
}

struct Enumerator {
    key: Key,
    name: String,
    value: Option<i64>,
}

/// `keys` are the enumerations of one unit, and `variables` those at its top level.
pub fn plan<'a>(
    plan: &mut Plan<'_, 'a>,
    classes: &Classes<'a>,
    keys: impl Iterator<Item = Key>,
    variables: &[Key],
) {
    let input = plan.input;
    let all = Vec::from_iter(keys.map(|key| Enumeration::read(input, key)));
    // What each name at the top level would stand for: one value, or else `None`.
    let mut meanings = FastMap::default();
    if all.iter().any(|enumeration| enumeration.is_in_function) {
        meanings.extend(variables.iter().map(|key| (short_name(input, *key), None)));
        let outermost = all.iter().filter(|it| it.is_in_function || it.scopes.is_empty());
        for (name, value) in outermost.flat_map(Enumeration::constants) {
            let known = meanings.entry(name).or_insert(value);
            *known = known.filter(|known| Some(*known) == value);
        }
    }
    for enumeration in &all {
        let enclosures = if !enumeration.is_in_function {
            let enclosure = |name: &String| match name.as_str() {
                ANONYMOUS => Enclosure { name: None, is_class: false },
                _ => classes.enclosure(enumeration.key.unit, Cow::from(name.clone())),
            };
            enumeration.scopes.iter().map(enclosure).collect()
        } else if enumeration.constants().all(|(name, _)| meanings[&name].is_some()) {
            Vec::new()
        } else {
            // The function's name keeps them from being taken for their namesakes.
            vec![Enclosure { name: Some(enumeration.scopes.join("::").into()), is_class: true }]
        };
        plan.enclose(enumeration.key, enclosures);
        enumeration.rename(plan);
    }
}

/// Only renames an enumeration that the compiler has left in its function.
pub fn plan_local(plan: &mut Plan<'_, '_>, key: Key) {
    Enumeration::read(plan.input, key).rename(plan);
}

impl Enumeration {
    fn read(input: &Input<'_>, key: Key) -> Self {
        let stated = |key| input.text(key, gimli::DW_AT_name).unwrap_or_default();
        let path = |key| {
            let name = image::demangle(stated(key));
            let parts = mangling::components(&name).into_iter();
            let parts = parts.filter(|it| !is_private(input, it));
            Vec::from_iter(parts.map(str::to_owned))
        };
        let children = input.children(key);
        let children = children.filter(|key| input.tag(*key) == Some(gimli::DW_TAG_enumerator));
        let enumerators = Vec::from_iter(children.map(|key| Enumerator {
            key,
            name: path(key).pop().unwrap_or_default(),
            value: input.attribute(key, gimli::DW_AT_const_value).and_then(|it| it.sdata_value()),
        }));
        // The name that is made up for an unnamed one tells nothing, but an enumerator's does.
        let witness = enumerators.first().map_or(key, |first| first.key);
        let (mut own, mut scopes) = (path(key), path(witness));
        scopes.pop();
        let is_scoped = scopes == own;
        scopes.truncate(scopes.len().saturating_sub(is_scoped.into()));
        let (name, is_in_function) =
            (own.pop().unwrap_or_default(), stated(witness).starts_with("_ZZ"));
        Self { key, name, scopes, is_scoped, is_in_function, enumerators }
    }

    /// Each enumerator's value, with the name that it has in the enumeration's scope.
    fn constants(&self) -> impl Iterator<Item = (String, Option<i64>)> {
        self.enumerators.iter().map(|Enumerator { name, value, .. }| match self.is_scoped {
            true => (format!("{}::{name}", self.name), *value),
            false => (name.clone(), *value),
        })
    }

    fn rename(&self, plan: &mut Plan<'_, '_>) {
        if self.name.is_empty() || self.name.starts_with('{') {
            plan.remove_name(self.key);
        } else {
            let scoped = self.is_scoped.then_some((gimli::DW_AT_enum_class, Value::True));
            let attributes = [named(&self.name)].into_iter().chain(scoped);
            plan.amend(self.key, gimli::DW_TAG_enumeration_type, attributes);
        }
        for Enumerator { key, name, .. } in &self.enumerators {
            plan.amend(*key, gimli::DW_TAG_enumerator, [named(name)]);
        }
    }
}
