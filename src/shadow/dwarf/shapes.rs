//! Reads the types of functions' results, as far as calling conventions care.

use std::rc::Rc;

use super::input::{Entry, Input, Key, number};
use super::pointers;
use super::types::{self, MAX_DEPTH, declared_alignment};
use crate::isa::FastMap;
use crate::isa::shape::{Field, Form, Shape};
use crate::shadow::address_map::MAX_VALUE;

/// A type that would unfold into more parts than this is not looked into.
const MAX_WEIGHT: u64 = 1 << 13;

/// A shape, and the number of its parts.
type Weighed = (Rc<Shape>, u64);

pub struct Shapes<'i, 'a> {
    input: &'i Input<'a>,
    known: FastMap<Key, Option<Weighed>>,
    depth: usize,
}

impl<'i, 'a> Shapes<'i, 'a> {
    pub fn new(input: &'i Input<'a>) -> Self {
        Self { input, known: FastMap::default(), depth: 0 }
    }

    /// A type's shape, or `None` for a type that is void, incomplete or not understood.
    pub fn of(&mut self, key: Key) -> Option<Rc<Shape>> {
        self.weighed(key).map(|(shape, _)| shape)
    }

    fn weighed(&mut self, key: Key) -> Option<Weighed> {
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.known.insert(key, None);
        self.depth += 1;
        let weighed = self.read(key).filter(|(_, weight)| *weight <= MAX_WEIGHT);
        self.depth -= 1;
        self.known.insert(key, weighed.clone());
        weighed
    }

    fn read(&mut self, stated: Key) -> Option<Weighed> {
        let (key, entry) = types::underlying(self.input, stated)?;
        if key != stated {
            return self.weighed(key);
        }
        let size = number(&entry, gimli::DW_AT_byte_size);
        let (form, size) = match entry.tag() {
            gimli::DW_TAG_base_type => match types::encoding(&entry)? {
                gimli::DW_ATE_float => (Form::Float, size?),
                gimli::DW_ATE_complex_float => (Form::Complex, size?),
                encoding if encoding >= gimli::DW_ATE_lo_user => return None,
                _ => (Form::Integer, size?),
            },
            gimli::DW_TAG_enumeration_type => (Form::Integer, size?),
            _ if pointers::space(self.input, key.unit, &entry).is_some() => {
                (Form::Integer, pointers::NARROW_SIZE.into())
            }
            tag if pointers::is_pointer(tag) => (Form::Integer, size.unwrap_or(8)),
            gimli::DW_TAG_array_type => return self.array(key, &entry, size),
            tag if types::is_record(tag) => return self.record(key, &entry, size?),
            _ => return None,
        };
        let alignment = if matches!(form, Form::Complex) { size / 2 } else { size };
        let is_sound = alignment.is_power_of_two() && size <= 16;
        is_sound.then(|| (Rc::new(Shape { size, alignment, form }), 1))
    }

    fn array(&mut self, key: Key, entry: &Entry<'a>, size: Option<u64>) -> Option<Weighed> {
        let element_type = self.input.type_of(key)?;
        let (element, weight) = self.weighed(element_type)?;
        let count = types::element_count(self.input, key)?;
        let least = count.checked_mul(element.size)?;
        let size = Some(size.unwrap_or(least)).filter(|size| *size >= least)?;
        let is_vector = entry.has_attr(gimli::DW_AT_GNU_vector);
        let alignment =
            if is_vector { size.checked_next_power_of_two()? } else { element.alignment };
        let (form, weight) = match size {
            _ if size > MAX_VALUE => (Form::Large, 1),
            _ if is_vector => (Form::Vector(element, count), weight.saturating_mul(count)),
            _ => (Form::Array(element, count), weight.saturating_mul(count)),
        };
        Some((Rc::new(Shape { size, alignment, form }), weight.max(1)))
    }

    fn record(&mut self, key: Key, entry: &Entry<'a>, size: u64) -> Option<Weighed> {
        let mut alignment = declared_alignment(entry);
        if types::is_pinned(entry) || size > MAX_VALUE {
            let form = if types::is_pinned(entry) { Form::Pinned } else { Form::Large };
            return Some((Rc::new(Shape { size, alignment, form }), 1));
        }
        let (mut fields, mut weight) = (Vec::new(), 1u64);
        for member in types::children(self.input, key)?.into_iter().filter(types::is_part) {
            let stated = self.input.type_of(Key { offset: member.offset(), ..key })?;
            let (shape, own_weight) = self.weighed(stated)?;
            let is_within = |bits: &u64| *bits <= 8 * size;
            let width = number(&member, gimli::DW_AT_bit_size);
            if shape.size > MAX_VALUE || !width.iter().all(is_within) {
                return None;
            }
            let field = Field {
                bit: types::member_bit(&member).filter(is_within)?,
                width,
                alignment: shape.alignment.max(declared_alignment(&member)),
                shape,
                is_base: member.tag() == gimli::DW_TAG_inheritance,
            };
            alignment = alignment.max(field.alignment);
            weight += own_weight;
            fields.push(Some(field).filter(|field| field.bytes().end <= size)?);
        }
        let is_union = entry.tag() == gimli::DW_TAG_union_type;
        let form = if is_union { Form::Union(fields) } else { Form::Struct(fields) };
        Some((Rc::new(Shape { size, alignment, form }), weight))
    }
}
