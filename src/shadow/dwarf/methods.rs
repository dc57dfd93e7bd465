//! Declares the members of `*this` as local variables of each method and lambda.
//!
//! Whenever a library loads, gdb parses each condition again, in the language of the frame that was
//! selected when the breakpoint was set. That is C in the dynamic loader, the C library or Python.
//! C knows no `this`, so a condition that names a member would be disabled, with no word.

use std::rc::Rc;

use super::attributes::Attributes;
use super::draft::{Draft, Id, Value};
use super::input::{Input, Key};
use super::members::{self, Member, Place};
use super::output::Output;
use super::types;
use crate::isa::{FastMap, FastSet};

#[derive(Default)]
pub struct Methods<'a> {
    classes: FastMap<Key, Rc<[Member<'a>]>>,
    /// The methods, by the entry of a function that may have inlined copies.
    originals: FastMap<Key, Option<Rc<Method<'a>>>>,
    /// The first variable of each such function that has been written. `None` if a copy came first,
    /// and so has variables of its own.
    declared: FastMap<Key, Option<Id>>,
    /// The methods whose children are being copied, innermost last.
    open: Vec<Open<'a>>,
}

struct Method<'a> {
    this: Key,
    members: Rc<[Member<'a>]>,
    /// The indices of the members that no parameter or variable hides.
    visible: Vec<usize>,
}

struct Open<'a> {
    key: Key,
    /// The entry that this function is a copy of.
    origin: Option<Key>,
    has_code: bool,
    method: Rc<Method<'a>>,
    /// The location of `this`.
    object: Option<Value<'static>>,
}

impl<'a> Methods<'a> {
    /// Begins a function or an inlined call that has children. `adopted` are more of those.
    pub fn enter(&mut self, input: &Input<'a>, key: Key, has_code: bool, adopted: &[Key]) {
        let origin = input.origin(key);
        let method = match origin {
            Some(origin) if self.originals.contains_key(&origin) => self.originals[&origin].clone(),
            Some(origin) => {
                let method = self.method(input, origin, adopted);
                self.originals.insert(origin, method.clone());
                method
            }
            None => self.method(input, key, adopted),
        };
        if let Some(method) = method {
            if !has_code && origin.is_none() {
                self.originals.entry(key).or_insert_with(|| Some(method.clone()));
            }
            self.open.push(Open { key, origin, has_code, method, object: None });
        }
    }

    /// Takes note of a parameter's location, in case that is `this`.
    pub fn note_parameter(&mut self, input: &Input<'a>, key: Key, location: &Value<'static>) {
        let Some(open) = self.open.last_mut().filter(|open| open.object.is_none()) else { return };
        if input.origin(key).unwrap_or(key) == open.method.this {
            open.object = match location {
                Value::Expression(expression) => Some(Value::Expression(expression.clone())),
                Value::List(list) => Some(Value::List(*list)),
                _ => None,
            };
        }
    }

    /// Writes the variables of the entry whose children end here, if it is a method.
    pub fn leave(&mut self, key: Key, attributes: &Attributes<'_, 'a>, output: &mut Output) {
        let Some(open) = self.open.pop_if(|open| open.key == key) else { return };
        let members = open.method.visible.iter().map(|index| &open.method.members[*index]);
        let originals = open.origin.and_then(|origin| *self.declared.entry(origin).or_default());
        if !open.has_code && (open.origin.is_some() || self.declared.contains_key(&key)) {
            return;
        }
        let mut draft = Draft::default();
        // Those of one function have consecutive numbers.
        let ids: Vec<_> = match originals {
            Some(_) => Vec::new(),
            None => members.clone().map(|_| output.new_id()).collect(),
        };
        for (index, member) in members.enumerate() {
            let location = match (&member.place, &open.object) {
                (Place::Object(path), Some(object)) => output.follow(object, path),
                _ => None,
            };
            draft.restart(gimli::DW_TAG_variable);
            match originals.zip(open.origin) {
                // gdb takes what a copy lacks from the original.
                Some(_) if location.is_none() => continue,
                Some((Id(first), origin)) => {
                    let id = Id(first + index as u32);
                    let is_near = origin.unit == key.unit;
                    let original = if is_near { Value::Near(id) } else { Value::Far(id) };
                    draft.add(gimli::DW_AT_abstract_origin, original);
                }
                None => describe(member, attributes, &mut draft),
            }
            if let Some(location) = location {
                draft.add(gimli::DW_AT_location, location);
            }
            let id = ids.get(index).copied().unwrap_or_else(|| output.new_id());
            output.write(id, &draft);
        }
        if !open.has_code {
            self.declared.insert(key, ids.first().copied());
        }
    }

    fn method(&mut self, input: &Input<'a>, key: Key, adopted: &[Key]) -> Option<Rc<Method<'a>>> {
        let name = |key| input.text(key, gimli::DW_AT_name);
        let mut tree = input.units[key.unit].entries_tree(Some(key.offset)).ok()?;
        let mut children = tree.root().ok()?.children();
        let (mut this, mut own) = (None, FastSet::default());
        while let Some(child) = children.next().ok()? {
            let (tag, child) = (child.entry().tag(), Key { offset: child.entry().offset(), ..key });
            match (tag, this) {
                (gimli::DW_TAG_formal_parameter, None) => match name(child) {
                    Some("this") => this = Some(child),
                    Some(_) => return None,
                    None => {}
                },
                (gimli::DW_TAG_formal_parameter | gimli::DW_TAG_variable, _) => {
                    own.extend(name(child));
                }
                (gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine, None) => break,
                _ => {}
            }
        }
        let this = this?;
        own.extend(adopted.iter().filter_map(|key| name(*key)));
        let (pointer, _) = types::underlying(input, input.type_of(this)?)?;
        let class = input.type_of(pointer)?;
        let members = self.classes.entry(class).or_insert_with(|| members::of(input, class).into());
        let is_visible = |index: &usize| !own.contains(members[*index].name);
        let visible: Vec<_> = (0..members.len()).filter(is_visible).collect();
        (!visible.is_empty()).then(|| Rc::new(Method { this, members: members.clone(), visible }))
    }
}

fn describe<'a>(member: &Member<'a>, attributes: &Attributes<'_, 'a>, draft: &mut Draft) {
    draft.add(gimli::DW_AT_name, Value::Text(member.name.as_bytes()));
    if let Some(shown_type) = attributes.reference(member.shown_type) {
        draft.add(gimli::DW_AT_type, shown_type);
    }
    if let Place::Constant(value) = member.place {
        draft.add(gimli::DW_AT_const_value, Value::Signed(value));
    }
}

/// Declares the constants that are keywords of C++, for conditions that gdb parses as C.
pub fn declare_keywords(output: &mut Output) {
    let integer = output.add(&Draft::base_type("int", gimli::DW_ATE_signed, 4));
    for (name, value) in [("false", 0), ("true", 1), ("nullptr", 0)] {
        let attributes = [
            (gimli::DW_AT_name, Value::Text(name.as_bytes())),
            (gimli::DW_AT_type, Value::Near(integer)),
            (gimli::DW_AT_const_value, Value::Data1(value)),
        ];
        output.add(&Draft::new(gimli::DW_TAG_variable, attributes));
    }
}
