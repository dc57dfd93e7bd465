//! What a method or a lambda can name without `this->`.

use super::input::{Entry, Input, Key, number};
use super::{pointers, types};
use crate::isa::{FastSet, Lowered};
use crate::shadow::bytecode::Expression;

/// The most entries that are looked at for one class, with its bases.
const MAX_ENTRIES: usize = 2000;
const MAX_DEPTH: usize = 20;

pub struct Member<'a> {
    pub name: &'a str,
    pub shown_type: Key,
    pub place: Place,
}

pub enum Place {
    /// Turns the object's address into the member's location.
    Object(Expression),
    Constant(i64),
}

/// The data members of a class and of its bases; for a closure, also those of the object that it
/// has captured. A name that hides another comes alone.
pub fn of<'a>(input: &Input<'a>, class: Key) -> Vec<Member<'a>> {
    let mut search =
        Search { input, found: Vec::new(), names: FastSet::default(), budget: MAX_ENTRIES };
    search.add_class(class, &Expression::default(), 0);
    search.found
}

struct Search<'i, 'a> {
    input: &'i Input<'a>,
    found: Vec<Member<'a>>,
    names: FastSet<&'a str>,
    budget: usize,
}

impl<'a> Search<'_, 'a> {
    /// `path` leads to the address of an object of this class.
    fn add_class(&mut self, class: Key, path: &Expression, depth: usize) -> Option<()> {
        let (class, entry) = types::underlying(self.input, class)?;
        if !types::is_record(entry.tag()) || depth == MAX_DEPTH {
            return None;
        }
        let mut inner = Vec::new();
        for child in types::children(self.input, class)? {
            let is_static = child.has_attr(gimli::DW_AT_declaration);
            let key = Key { offset: child.offset(), ..class };
            let name = self.input.text(key, gimli::DW_AT_name);
            let lowered = name.and_then(|name| self.input.code.lowered_name(name));
            match child.tag() {
                gimli::DW_TAG_inheritance => inner.push((key, child)),
                // A lowered virtual base has its offset only in an object of this very class.
                gimli::DW_TAG_member if lowered.is_some() => {
                    if let Some(Lowered::Base { is_virtual: false, .. }) = lowered {
                        inner.push((key, child));
                    }
                }
                gimli::DW_TAG_member if !is_static && name.is_none_or(is_captured_this) => {
                    inner.push((key, child));
                }
                gimli::DW_TAG_member | gimli::DW_TAG_variable => {
                    self.add_member(key, &child, path);
                }
                _ => continue,
            }
            self.budget = self.budget.checked_sub(1)?;
        }
        for (key, child) in inner {
            self.add_inner(key, &child, path, depth);
        }
        Some(())
    }

    /// Adds the members of a base, a union without a name, or a captured `this` or `*this`.
    fn add_inner(
        &mut self,
        key: Key,
        entry: &Entry<'a>,
        path: &Expression,
        depth: usize,
    ) -> Option<()> {
        let mut path = step(path, entry)?;
        let (mut class, stated) = types::underlying(self.input, self.input.type_of(key)?)?;
        if pointers::is_pointer(stated.tag()) {
            if pointers::space(self.input, class.unit, &stated).is_some() {
                return None;
            }
            path.op(gimli::DW_OP_deref);
            class = self.input.type_of(class)?;
        }
        self.add_class(class, &path, depth + 1)
    }

    fn add_member(&mut self, key: Key, entry: &Entry<'a>, path: &Expression) -> Option<()> {
        let name = self.input.text(key, gimli::DW_AT_name)?;
        if entry.has_attr(gimli::DW_AT_artificial) || !self.names.insert(name) {
            return None;
        }
        let mut shown_type = self.input.type_of(key)?;
        let place = if entry.has_attr(gimli::DW_AT_declaration) {
            Place::Constant(self.constant(entry, shown_type)?)
        } else if entry.has_attr(gimli::DW_AT_bit_size) {
            Place::Object(bit_field(path, entry, types::is_signed(self.input, shown_type))?)
        } else {
            let mut path = step(path, entry)?;
            if let Some(referent) = types::referent(self.input, shown_type) {
                path.op(gimli::DW_OP_deref);
                shown_type = referent;
            }
            Place::Object(path)
        };
        self.found.push(Member { name, shown_type, place });
        Some(())
    }

    /// The bits of a static member's value, if the compiler tells them.
    fn constant(&self, entry: &Entry<'a>, stated_type: Key) -> Option<i64> {
        let value = entry.attr(gimli::DW_AT_const_value)?;
        if types::is_signed(self.input, stated_type) {
            return value.sdata_value();
        }
        value.udata_value().map(|bits| bits as i64)
    }
}

/// Compilers give a captured `this` one of these names, or none.
fn is_captured_this(name: &str) -> bool {
    matches!(name, "this" | "__this")
}

/// The path to a member, given that to its object.
fn step(path: &Expression, member: &Entry<'_>) -> Option<Expression> {
    let mut path = path.clone();
    match types::member_offset(member) {
        Some(0) => {}
        Some(offset) => path.add(offset),
        // A virtual base is found by an expression that takes the object's address.
        None => path
            .0
            .extend(member.attr(gimli::DW_AT_data_member_location)?.exprloc_value()?.0.slice()),
    }
    Some(path)
}

/// DWARF has no location for a variable that is a bit-field, so this gives its value.
fn bit_field(path: &Expression, member: &Entry<'_>, is_signed: bool) -> Option<Expression> {
    let width = number(member, gimli::DW_AT_bit_size).filter(|width| (1..=64).contains(width))?;
    let first = types::member_bit(member)?;
    let is_within = |bits: &u64| first % bits + width <= *bits;
    let unit = [8, 16, 32, 64].into_iter().find(is_within)?;
    let mut path = path.clone();
    path.add(first / unit * unit / 8);
    path.deref((unit / 8) as u8);
    path.constant(64 - first % unit - width);
    path.op(gimli::DW_OP_shl);
    path.constant(64 - width);
    path.op(if is_signed { gimli::DW_OP_shra } else { gimli::DW_OP_shr });
    path.op(gimli::DW_OP_stack_value);
    Some(path)
}
