//! What a function takes and gives, both to gdb and on the GPU.

use std::rc::Rc;
use std::sync::Arc;

use super::classes::Passing;
use super::small_floats::Format;
use crate::isa::shape::Shape;

pub struct Signature {
    pub entry: u64,
    /// gdb calls a method by its declaration, which has none of the shadow's substitutes for types.
    pub is_method: bool,
    pub parameters: Vec<Parameter>,
    /// `None` for `void`.
    pub result: Option<Returned>,
}

pub struct Parameter {
    pub shape: Rc<Shape>,
    /// How gdb passes the declared type, unless its versions differ or it would spoil the value.
    pub passing: Option<Passing>,
    pub extension: Extension,
    pub substitute: Option<Substitute>,
}

/// How an integer fills a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extension {
    Zeros,
    Sign,
    Truth,
}

/// The type that a parameter has in the shadow, in place of the declared one.
#[derive(Clone, Copy)]
pub enum Substitute {
    /// The integer or the pointer that a reference refers to.
    Referent,
    Float(Format),
    /// One that no call can pass.
    Other,
}

pub struct Returned {
    pub shape: Rc<Shape>,
    /// Where gdb looks for the declared type, if that is known.
    pub passing: Option<Passing>,
    /// The offsets of the pointers in the result.
    pub pointers: Option<Arc<[u64]>>,
}
