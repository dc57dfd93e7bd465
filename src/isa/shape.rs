//! A function's result: what calling conventions ask about its type, and where they put it.

use std::ops::Range;
use std::rc::Rc;

/// A type, without its names.
#[derive(Debug)]
pub struct Shape {
    pub size: u64,
    /// The alignment that the type needs unless it is packed, with all that the source asks for.
    pub alignment: u64,
    pub form: Form,
}

#[derive(Debug)]
pub enum Form {
    /// An integer, a pointer or an enumeration.
    Integer,
    Float,
    Complex,
    Vector(Rc<Shape>, u64),
    Array(Rc<Shape>, u64),
    Struct(Vec<Field>),
    Union(Vec<Field>),
    /// A class that cannot be copied as bytes.
    Pinned,
    /// Too large for any registers, so that its members do not matter.
    Large,
}

#[derive(Debug)]
pub struct Field {
    /// The field's first bit, from the start of its struct or union.
    pub bit: u64,
    /// The number of bits, if the field is a bit-field.
    pub width: Option<u64>,
    pub shape: Rc<Shape>,
    /// The alignment of the shape, or more if the field asks for more.
    pub alignment: u64,
    pub is_base: bool,
}

impl Field {
    /// The bytes that the field touches.
    pub fn bytes(&self) -> Range<u64> {
        self.bit / 8..(self.bit + self.width.unwrap_or(8 * self.shape.size)).div_ceil(8)
    }
}

impl Shape {
    /// Whether the type is a class with no data.
    pub fn is_empty(&self) -> bool {
        match &self.form {
            Form::Struct(fields) | Form::Union(fields) => {
                fields.iter().all(|field| field.shape.is_empty())
            }
            Form::Array(element, count) => *count == 0 || element.is_empty(),
            _ => false,
        }
    }
}

/// What the debug information says of a function's result.
#[derive(Clone, Copy)]
pub struct DeclaredResult<'s> {
    pub shape: &'s Shape,
    pub is_optimized: bool,
    /// The optimizer may have removed all of the result, or the members that no caller uses.
    pub may_be_removed: bool,
}

/// Where a function leaves its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ResultPlace {
    Registers(Vec<ResultPart>),
    /// The result is at an address that the caller has passed.
    Memory,
}

/// At most 8 bytes of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultPart {
    pub bytes: Range<u64>,
    /// The number of the vector register at which the bytes begin.
    pub register: u16,
}

/// Cuts a run of bytes into the words that registers hold.
pub fn words(bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    bytes.clone().step_by(4).map(move |start| start..bytes.end.min(start + 4))
}
