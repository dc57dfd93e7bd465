//! The sizes, alignments and members of types.

use std::rc::Rc;
use std::sync::Arc;

use gimli::{DwTag, Reader as _};

use super::input::{Entry, Input, Key, number};
use super::pointers;
use crate::isa::expression::Kind;
use crate::isa::{FastMap, Space};

/// The deepest nesting of types that is followed. No sound type is nested more deeply.
pub const MAX_DEPTH: usize = 100;
/// The most pointers in one type whose places are kept.
const MAX_POINTERS: usize = 1 << 10;

#[derive(Clone, Debug)]
pub struct Layout {
    pub kind: Kind,
    pub size: u64,
    /// The alignment that the type's scalars need.
    pub natural_alignment: u64,
    pub alignment: u64,
    /// If the type is a pointer of 32 bits, the entry that says so and the space that it points
    /// into.
    pub narrow: Option<(Key, Space)>,
    /// If the type is a reference, the type that a variable is shown with: see
    /// [`referent`].
    pub referent: Option<Key>,
    /// The offsets of the generic pointers and references in the type, if it has any.
    pub pointers: Option<Arc<[u64]>>,
}

impl Layout {
    fn scalar(kind: Kind, size: u64) -> Self {
        let alignment = 1 << size.clamp(1, 16).ilog2();
        Self {
            kind,
            size,
            natural_alignment: alignment,
            alignment,
            narrow: None,
            referent: None,
            pointers: None,
        }
    }

    fn empty_aggregate(size: u64) -> Self {
        Self { size, ..Self::scalar(Kind::Aggregate, 1) }
    }

    fn add(&mut self, member: &Self) {
        if (self.kind, member.kind, member.size) == (Kind::Aggregate, Kind::Vector, self.size) {
            self.kind = Kind::Vector;
        }
        self.natural_alignment = self.natural_alignment.max(member.natural_alignment);
        self.alignment = self.alignment.max(member.alignment);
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

    /// The layout of a type.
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
                let kind = match encoding(&entry)? {
                    gimli::DW_ATE_boolean => Kind::Boolean,
                    gimli::DW_ATE_float | gimli::DW_ATE_complex_float => Kind::Float,
                    _ => Kind::Integer,
                };
                Layout::scalar(kind, size?)
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_unspecified_type => Layout {
                referent: referent(self.input, key),
                pointers: Some([0].into()),
                ..Layout::scalar(Kind::Pointer, size.unwrap_or(8))
            },
            gimli::DW_TAG_enumeration_type => Layout::scalar(Kind::Integer, size?),
            gimli::DW_TAG_ptr_to_member_type => {
                let member = self.input.entry(self.input.type_of(key)?)?;
                let is_method = member.tag() == gimli::DW_TAG_subroutine_type;
                let size = if is_method { 16 } else { 8 };
                Layout { size, ..Layout::scalar(Kind::Integer, 8) }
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
        let count = element_count(self.input, key)?;
        let size = number(entry, gimli::DW_AT_byte_size).or(count.checked_mul(element.size))?;
        let mut layout = Layout::empty_aggregate(size);
        if count > 0 {
            layout.add(&element);
            let starts = (0..count).map(|index| index.saturating_mul(element.size));
            layout.pointers = element
                .pointers
                .as_ref()
                .and_then(|own| gather(starts.map(|start| (start, &**own))));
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
        if is_pinned(entry) {
            layout.kind = Kind::Pinned;
        }
        let mut holders = Vec::new();
        for member in children(self.input, key)?.into_iter().filter(is_part) {
            if let Some(part) = self.of(Key { offset: member.offset(), ..key }) {
                layout.add(&part);
                holders.extend(part.pointers.clone().zip(member_offset(&member)));
            }
            layout.alignment = layout.alignment.max(declared_alignment(&member));
        }
        // A union's word may be a number at present.
        if entry.tag() != gimli::DW_TAG_union_type {
            layout.pointers = gather(holders.iter().map(|(own, start)| (*start, &**own)));
        }
        Some(layout)
    }
}

/// The offsets of the pointers in a whole, from each part's start and the offsets in that part.
fn gather<'p>(parts: impl Iterator<Item = (u64, &'p [u64])>) -> Option<Arc<[u64]>> {
    let all =
        parts.flat_map(|(start, own)| own.iter().map(move |offset| start.saturating_add(*offset)));
    let all = Vec::from_iter(all.take(MAX_POINTERS));
    (!all.is_empty()).then(|| all.into())
}

pub fn children<'a>(input: &Input<'a>, key: Key) -> Option<Vec<Entry<'a>>> {
    let mut tree = input.units[key.unit].entries_tree(Some(key.offset)).ok()?;
    let (mut children, mut rest) = (Vec::new(), tree.root().ok()?.children());
    while let Some(child) = rest.next().ok()? {
        children.push(child.entry().clone());
    }
    Some(children)
}

/// A type without its typedefs and qualifiers.
pub fn underlying<'a>(input: &Input<'a>, mut key: Key) -> Option<(Key, Entry<'a>)> {
    for _ in 0..MAX_DEPTH {
        let entry = input.entry(key)?;
        match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => key = input.type_of(key)?,
            _ => return Some((key, entry)),
        }
    }
    None
}

pub fn is_record(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}

/// Whether a class cannot be copied as bytes.
pub fn is_pinned(class: &Entry<'_>) -> bool {
    number(class, gimli::DW_AT_calling_convention) == Some(gimli::DW_CC_pass_by_reference.0.into())
}

/// Whether a child of a class takes room in its objects.
pub fn is_part(child: &Entry<'_>) -> bool {
    matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
        && !child.has_attr(gimli::DW_AT_declaration)
}

pub fn encoding(base_type: &Entry<'_>) -> Option<gimli::DwAte> {
    Some(gimli::DwAte(number(base_type, gimli::DW_AT_encoding)?.try_into().ok()?))
}

pub fn is_float(base_type: &Entry<'_>) -> bool {
    matches!(encoding(base_type), Some(gimli::DW_ATE_float | gimli::DW_ATE_complex_float))
}

pub fn is_signed(input: &Input<'_>, key: Key) -> bool {
    let base = underlying(input, key).and_then(|(key, entry)| match entry.tag() {
        gimli::DW_TAG_enumeration_type => underlying(input, input.type_of(key)?),
        _ => Some((key, entry)),
    });
    let encoding = base.and_then(|(_, entry)| encoding(&entry));
    matches!(encoding, Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char))
}

/// How many elements an array has, in all its dimensions.
pub fn element_count(input: &Input<'_>, array: Key) -> Option<u64> {
    children(input, array)?.iter().try_fold(1u64, |count, bounds| {
        let last = || number(bounds, gimli::DW_AT_upper_bound)?.checked_add(1);
        count.checked_mul(number(bounds, gimli::DW_AT_count).or_else(last)?)
    })
}

/// A member's offset in bytes, if that is constant. DWARF 2 says it with an expression.
pub fn member_offset(member: &Entry<'_>) -> Option<u64> {
    let Some(location) = member.attr(gimli::DW_AT_data_member_location) else { return Some(0) };
    let Some(gimli::Expression(mut bytes)) = location.exprloc_value() else {
        return location.udata_value();
    };
    let offset = (bytes.read_u8() == Ok(gimli::DW_OP_plus_uconst.0)).then(|| bytes.read_uleb128());
    offset?.ok().filter(|_| bytes.is_empty())
}

/// A member's offset in bits, which for a bit-field DWARF has two ways to say.
pub fn member_bit(member: &Entry<'_>) -> Option<u64> {
    let start = member_offset(member)?.checked_mul(8)?;
    let Some(from_top) = member.attr(gimli::DW_AT_bit_offset) else {
        return start.checked_add(number(member, gimli::DW_AT_data_bit_offset).unwrap_or(0));
    };
    // That is negative for a packed field which sticks out of its unit.
    let from_top = from_top.udata_value().or(from_top.sdata_value().map(|bits| bits as u64))?;
    let top = start.checked_add(number(member, gimli::DW_AT_byte_size)?.checked_mul(8)?)?;
    top.wrapping_sub(from_top).checked_sub(number(member, gimli::DW_AT_bit_size)?)
}

pub fn declared_alignment(entry: &Entry<'_>) -> u64 {
    number(entry, gimli::DW_AT_alignment).filter(|bytes| bytes.is_power_of_two()).unwrap_or(1)
}

/// The type that a reference type refers to, if gdb's bytecode can compute with that.
///
/// gdb compiles a condition on a reference as if that were a pointer. So a variable that refers to
/// an integer or a pointer is described as what it refers to, and the server can test it.
pub fn referent(input: &Input<'_>, reference: Key) -> Option<Key> {
    let (key, entry) = underlying(input, reference)?;
    let is_reference =
        matches!(entry.tag(), gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type);
    if !is_reference || pointers::space(input, key.unit, &entry).is_some() {
        return None;
    }
    let referent = input.type_of(key)?;
    let (_, entry) = underlying(input, referent)?;
    let is_integer = match entry.tag() {
        gimli::DW_TAG_base_type => !is_float(&entry),
        tag => matches!(tag, gimli::DW_TAG_enumeration_type | gimli::DW_TAG_pointer_type),
    };
    (is_integer && number(&entry, gimli::DW_AT_byte_size).unwrap_or(8) <= 8).then_some(referent)
}
