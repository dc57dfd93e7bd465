//! The sizes, alignments and members of types.

use std::ops::Range;
use std::rc::Rc;

use gimli::Reader as _;

use super::input::{Attribute, Entry, Input, Key, number};
use super::pointers;
use crate::isa::expression::Kind;
use crate::isa::{FastMap, Shape, Space};

/// No sound type is nested more deeply.
const MAX_DEPTH: usize = 100;
/// x86-64 returns nothing bigger in registers.
const MAX_RESULT: u64 = 16;

#[derive(Clone, Debug)]
pub struct Layout {
    pub kind: Kind,
    pub size: u64,
    /// What its scalars need.
    pub natural_alignment: u64,
    pub alignment: u64,
    /// If it is a pointer of 32 bits, the entry that says so and the space that it points into.
    pub narrow: Option<(Key, Space)>,
    /// The bytes of each scalar and whether it is a float, if the type is small and can be copied
    /// as bytes.
    scalars: Option<Vec<(Range<u64>, bool)>>,
}

impl Layout {
    /// Its shape, if gdb would look for a result of this type in rax and rdx, or in xmm0 and xmm1.
    pub fn as_result(&self) -> Option<Shape> {
        let scalars = self.scalars.as_ref()?;
        let is_float_half = |half: u64| {
            scalars.iter().filter(|(bytes, _)| bytes.start / 8 == half).all(|(_, float)| *float)
        };
        let is_plain = |(bytes, _): &(Range<u64>, bool)| {
            let size = bytes.end - bytes.start;
            (1..=8).contains(&size) && bytes.start % size == 0
        };
        let is_uniform = self.size <= 8 || is_float_half(0) == is_float_half(1);
        (is_uniform && scalars.iter().all(is_plain)).then(|| Shape {
            size: self.size,
            scalars: scalars.iter().map(|(bytes, _)| bytes.clone()).collect(),
        })
    }

    fn scalar(kind: Kind, size: u64) -> Self {
        let alignment = 1 << size.clamp(1, 16).ilog2();
        let scalars = (size <= MAX_RESULT).then(|| vec![(0..size, kind == Kind::Float)]);
        Self { kind, size, natural_alignment: alignment, alignment, narrow: None, scalars }
    }

    fn empty_aggregate(size: u64) -> Self {
        let scalars = (size <= MAX_RESULT).then(Vec::new);
        Self {
            kind: Kind::Aggregate,
            size,
            natural_alignment: 1,
            alignment: 1,
            narrow: None,
            scalars,
        }
    }

    fn add(&mut self, member: &Self, offset: u64) {
        if (self.kind, member.kind, member.size) == (Kind::Aggregate, Kind::Vector, self.size) {
            self.kind = Kind::Vector;
        }
        self.natural_alignment = self.natural_alignment.max(member.natural_alignment);
        self.alignment = self.alignment.max(member.alignment);
        match (&mut self.scalars, &member.scalars) {
            (Some(all), Some(added)) if offset <= MAX_RESULT => {
                for (bytes, is_float) in added {
                    let moved = (bytes.start + offset..bytes.end + offset, *is_float);
                    if !all.contains(&moved) {
                        all.push(moved);
                    }
                }
            }
            _ => self.scalars = None,
        }
    }
}

pub struct Types<'i, 'a> {
    input: &'i Input<'a>,
    known: FastMap<Key, Option<Rc<Layout>>>,
    depth: usize,
}

impl<'i, 'a> Types<'i, 'a> {
    pub fn new(input: &'i Input<'a>) -> Self {
        Self { input, known: FastMap::default(), depth: 0 }
    }

    /// The layout of an entry's type, unless that is void or incomplete.
    pub fn of(&mut self, key: Key) -> Option<Rc<Layout>> {
        self.layout(self.input.type_of(key)?)
    }

    /// The same for the type itself.
    pub fn layout(&mut self, key: Key) -> Option<Rc<Layout>> {
        if let Some(layout) = self.known.get(&key) {
            return layout.clone();
        }
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.known.insert(key, None);
        self.depth += 1;
        let layout = self.measure(key).map(Rc::new);
        self.depth -= 1;
        self.known.insert(key, layout.clone());
        layout
    }

    fn measure(&mut self, key: Key) -> Option<Layout> {
        let entry = self.input.entry(key)?;
        let size = number(&entry, gimli::DW_AT_byte_size);
        if let Some(space) = pointers::space(self.input, key.unit, &entry) {
            let number = Layout::scalar(Kind::Integer, pointers::NARROW_SIZE.into());
            return Some(Layout { narrow: Some((key, space)), ..number });
        }
        let mut layout = match entry.tag() {
            gimli::DW_TAG_base_type => {
                let kind = match gimli::DwAte(number(&entry, gimli::DW_AT_encoding)? as u8) {
                    gimli::DW_ATE_boolean => Kind::Boolean,
                    gimli::DW_ATE_float | gimli::DW_ATE_complex_float => Kind::Float,
                    _ => Kind::Integer,
                };
                Layout::scalar(kind, size?)
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_unspecified_type => Layout::scalar(Kind::Pointer, size.unwrap_or(8)),
            gimli::DW_TAG_enumeration_type => Layout::scalar(Kind::Integer, size?),
            gimli::DW_TAG_ptr_to_member_type => {
                let member = self.input.entry(self.input.type_of(key)?)?;
                let is_method = member.tag() == gimli::DW_TAG_subroutine_type;
                let size = if is_method { 16 } else { 8 };
                Layout { size, scalars: None, ..Layout::scalar(Kind::Integer, 8) }
            }
            gimli::DW_TAG_array_type => self.array(key, &entry)?,
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                self.structure(key, &entry, size?)?
            }
            _ => Layout::clone(&*self.of(key)?),
        };
        layout.alignment = layout.alignment.max(declared_alignment(&entry));
        Some(layout)
    }

    fn array(&mut self, key: Key, entry: &Entry<'a>) -> Option<Layout> {
        let element = self.of(key)?;
        let mut count = 1u64;
        for bounds in self.children(key)? {
            let last = || number(&bounds, gimli::DW_AT_upper_bound)?.checked_add(1);
            count = count.checked_mul(number(&bounds, gimli::DW_AT_count).or_else(last)?)?;
        }
        let size = number(entry, gimli::DW_AT_byte_size).or(count.checked_mul(element.size))?;
        let mut layout = Layout::empty_aggregate(size);
        for index in 0..count.min(MAX_RESULT) {
            layout.add(&element, index.saturating_mul(element.size));
        }
        if entry.has_attr(gimli::DW_AT_GNU_vector) {
            layout.kind = Kind::Vector;
            layout.natural_alignment = size.checked_next_power_of_two()?;
            layout.alignment = layout.natural_alignment;
        }
        Some(layout)
    }

    fn structure(&mut self, key: Key, entry: &Entry<'a>, size: u64) -> Option<Layout> {
        let mut layout = Layout::empty_aggregate(size);
        let convention = number(entry, gimli::DW_AT_calling_convention);
        if convention == Some(gimli::DW_CC_pass_by_reference.0.into()) {
            (layout.kind, layout.scalars) = (Kind::Pinned, None);
        }
        for member in self.children(key)? {
            let is_part = matches!(member.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance);
            if !is_part || member.has_attr(gimli::DW_AT_declaration) {
                continue;
            }
            let location = member.attr(gimli::DW_AT_data_member_location);
            let offset = location.map_or(Some(0), member_offset);
            match (self.of(Key { offset: member.offset(), ..key }), offset) {
                (Some(part), Some(offset)) => layout.add(&part, offset),
                _ => layout.scalars = None,
            }
            if member.has_attr(gimli::DW_AT_bit_size) && size > 8 {
                layout.scalars = None;
            }
            layout.alignment = layout.alignment.max(declared_alignment(&member));
        }
        Some(layout)
    }

    fn children(&self, key: Key) -> Option<Vec<Entry<'a>>> {
        let mut tree = self.input.units[key.unit].entries_tree(Some(key.offset)).ok()?;
        let (mut children, mut rest) = (Vec::new(), tree.root().ok()?.children());
        while let Some(child) = rest.next().ok()? {
            children.push(child.entry().clone());
        }
        Some(children)
    }
}

/// DWARF 2 says it with an expression.
fn member_offset(location: &Attribute<'_>) -> Option<u64> {
    let Some(gimli::Expression(mut bytes)) = location.exprloc_value() else {
        return location.udata_value();
    };
    let offset = (bytes.read_u8() == Ok(gimli::DW_OP_plus_uconst.0)).then(|| bytes.read_uleb128());
    offset?.ok().filter(|_| bytes.is_empty())
}

pub fn declared_alignment(entry: &Entry<'_>) -> u64 {
    number(entry, gimli::DW_AT_alignment).filter(|bytes| bytes.is_power_of_two()).unwrap_or(1)
}
