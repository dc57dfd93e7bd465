//! The types of a shadow's variables, as far as expressions need them.

use std::rc::Rc;

use gimli::AttributeValue;

use super::number::Number;
use super::symbols::{Entry, MAX_CHAIN};
use super::{Result, refuse};
use crate::shadow::dwarf::BFLOAT16;

#[derive(Clone)]
pub(super) enum Type<'a> {
    Number(Number),
    Pointer(Rc<Self>),
    Reference(Rc<Self>),
    /// gdb computes with a vector's elements, where it would with an array's address.
    Array {
        element: Rc<Self>,
        count: Option<u64>,
        is_vector: bool,
    },
    Record(Entry<'a>),
    /// `void`, a function, or whatever else no operator takes.
    Other,
}

/// A member of a record, or of its bases.
pub(super) struct Member<'a> {
    pub of_type: Type<'a>,
    pub offset: u64,
    /// For a bit field, how far it lies above the lowest bit at `offset`, and its size.
    pub bits: Option<(u32, u32)>,
}

impl<'a> Type<'a> {
    /// The type of a variable or a member, or that which another type refers to.
    pub fn of(entry: &Entry<'a>) -> Result<Self> {
        Self::read(entry.type_entry(), MAX_CHAIN)
    }

    pub fn read(entry: Option<Entry<'a>>, depth: usize) -> Result<Self> {
        let Some(entry) = entry.filter(|_| depth > 0) else { return Ok(Self::Other) };
        let inner = || Self::read(entry.type_entry(), depth - 1);
        let size = entry.number(gimli::DW_AT_byte_size);
        Ok(match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => inner()?,
            gimli::DW_TAG_base_type => number(&entry).map_or(Self::Other, Self::Number),
            gimli::DW_TAG_enumeration_type if entry.type_entry().is_some() => match inner()? {
                // To gdb, no enumeration is a `bool`.
                Self::Number(Number::Bool) => {
                    Self::Number(Number::Integer { size: 1, is_signed: false })
                }
                underlying => underlying,
            },
            gimli::DW_TAG_enumeration_type => {
                let is_negative = |it: &Entry<'_>| {
                    matches!(
                        it.attribute(gimli::DW_AT_const_value),
                        Some(AttributeValue::Sdata(..0))
                    )
                };
                integer(size, entry.children()?.iter().any(is_negative))
                    .map_or(Self::Other, Self::Number)
            }
            _ if size.is_some_and(|size| size != 8) && is_pointer(&entry) => Self::Other,
            gimli::DW_TAG_pointer_type => Self::Pointer(inner()?.into()),
            _ if is_pointer(&entry) => Self::Reference(inner()?.into()),
            gimli::DW_TAG_array_type => {
                let is_vector = entry.attribute(gimli::DW_AT_GNU_vector).is_some();
                entry.children()?.iter().rev().fold(inner()?, |element, range| {
                    let last = || range.number(gimli::DW_AT_upper_bound)?.checked_add(1);
                    let count = range.number(gimli::DW_AT_count).or_else(last);
                    Self::Array { element: element.into(), count, is_vector }
                })
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Self::Record(entry)
            }
            _ => Self::Other,
        })
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(number.size() as u64),
            Self::Pointer(_) | Self::Reference(_) => Some(8),
            Self::Array { element, count, is_vector: false } => {
                element.size()?.checked_mul((*count)?)
            }
            // A vector of three may have room for four.
            Self::Array { element, count, .. } => {
                element.size()?.checked_mul(count.filter(|it| it.is_power_of_two())?)
            }
            Self::Record(entry) => entry.number(gimli::DW_AT_byte_size),
            Self::Other => None,
        }
    }

    /// That of a number or a vector.
    pub fn alignment(&self) -> Option<u64> {
        let is_vector = match self {
            Self::Record(entry) => {
                entry.name().is_some_and(|it| it.starts_with("HIP_vector_type<"))
            }
            _ => matches!(self, Self::Number(_) | Self::Array { is_vector: true, .. }),
        };
        self.size().filter(|size| is_vector && size.is_power_of_two()).map(|size| size.min(16))
    }

    /// Whether the elements of an array lead to other memory.
    pub fn has_pointers(&self) -> bool {
        match self {
            Self::Array { element, .. } => element.has_pointers(),
            _ => matches!(self, Self::Pointer(_)),
        }
    }

    pub fn member(&self, name: &str) -> Result<Option<Member<'a>>> {
        self.search(name, MAX_CHAIN)
    }

    fn search(&self, name: &str, depth: usize) -> Result<Option<Member<'a>>> {
        let (Self::Record(record), 1..) = (self, depth) else { return Ok(None) };
        let (children, mut found) = (record.children()?, Vec::new());
        if let Some(own) = children.iter().find(|child| child.name().is_some_and(|it| it == name)) {
            return place(own).map(Some);
        }
        let is_part = |child: &&Entry<'_>| {
            child.tag() == gimli::DW_TAG_inheritance
                || child.tag() == gimli::DW_TAG_member && child.name().is_none()
        };
        for part in children.iter().filter(is_part) {
            if let Some(inner) = Self::of(part)?.search(name, depth - 1)? {
                found.push(Member {
                    offset: place(part)?.offset.wrapping_add(inner.offset),
                    ..inner
                });
            }
        }
        match found.len() {
            ..2 => Ok(found.pop()),
            _ => refuse(format!("several bases have a member {name}")),
        }
    }
}

fn is_pointer(entry: &Entry<'_>) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
    )
}

fn integer(size: Option<u64>, is_signed: bool) -> Option<Number> {
    size.filter(|size| [1, 2, 4, 8].contains(size))
        .map(|size| Number::Integer { size: size as u8, is_signed })
}

fn number(entry: &Entry<'_>) -> Option<Number> {
    let AttributeValue::Encoding(encoding) = entry.attribute(gimli::DW_AT_encoding)? else {
        return None;
    };
    match (encoding, entry.number(gimli::DW_AT_byte_size)?) {
        (gimli::DW_ATE_boolean, 1) => Some(Number::Bool),
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, size) => integer(Some(size), true),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, size) => {
            integer(Some(size), false)
        }
        (gimli::DW_ATE_float, 2) if entry.name()? == BFLOAT16 => Some(Number::Bfloat16),
        (gimli::DW_ATE_float, 2) => Some(Number::Half),
        (gimli::DW_ATE_float, 4) => Some(Number::Float),
        (gimli::DW_ATE_float, 8) => Some(Number::Double),
        _ => None,
    }
}

/// Where a member or a base lies in its record.
fn place<'a>(entry: &Entry<'a>) -> Result<Member<'a>> {
    let is_data = matches!(entry.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance)
        && entry.attribute(gimli::DW_AT_external).is_none();
    let offset = match entry.attribute(gimli::DW_AT_data_member_location) {
        Some(_) => entry.number(gimli::DW_AT_data_member_location),
        None => Some(0),
    };
    let Some(offset) = offset.filter(|_| is_data) else {
        return refuse("the server takes only plain data members, and no virtual bases");
    };
    let of_type = Type::of(entry)?;
    let Some(size) = entry.number(gimli::DW_AT_bit_size) else {
        return Ok(Member { of_type, offset, bits: None });
    };
    // The older attribute counts from the top of the member's storage.
    let from_top = || {
        let storage = entry.number(gimli::DW_AT_byte_size).or(of_type.size())?.checked_mul(8)?;
        storage.checked_sub(entry.number(gimli::DW_AT_bit_offset)?)?.checked_sub(size)
    };
    match entry.number(gimli::DW_AT_data_bit_offset).or_else(from_top) {
        Some(start) if (1..=64 - start % 8).contains(&size) => Ok(Member {
            of_type,
            offset: offset.wrapping_add(start / 8),
            bits: Some(((start % 8) as u32, size as u32)),
        }),
        _ => refuse("the server cannot read this bit field"),
    }
}
