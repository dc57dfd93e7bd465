//! Where gdb looks for a result of a type on x86-64.
//!
//! It follows the psABI's classes (`amd64_classify`), with gaps: no version gives `__int128` a
//! class, and gdb 10 has none for floats of 16 bits and ignores that a class may not be copied.
//! What has no class is shown as zero.

use crate::isa::shape::{Field, Form, Shape};

/// Anything larger is found at the address in `rax`.
pub const MAX_BYTES: u64 = 16;

/// That of 8 bytes. Of two that meet in them, the later one here prevails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Empty,
    Float,
    Integer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// Each half that has a class is in the next register of that class.
    Registers([Class; 2]),
    Memory,
}

/// `None` unless every gdb looks in the same place, and finds all of the value there.
pub fn passing(shape: &Shape) -> Option<Passing> {
    if shape.size > MAX_BYTES {
        return Some(Passing::Memory);
    }
    let mut classes = [Class::Empty; 2];
    add(shape, 0, &mut classes)?;
    Some(Passing::Registers(classes))
}

fn add(shape: &Shape, offset: u64, classes: &mut [Class; 2]) -> Option<()> {
    let class = match (&shape.form, shape.size) {
        (Form::Integer, 1 | 2 | 4 | 8) => Class::Integer,
        (Form::Float, 4 | 8) | (Form::Complex, 8 | 16) => Class::Float,
        (Form::Vector(element, _) | Form::Array(element, _), _) => {
            // gdb classes one element, and gives that class to the whole array.
            let mut own = [Class::Empty; 2];
            add(element, 0, &mut own)?;
            if element.size > 8 {
                return add(element, offset, classes);
            }
            own[0]
        }
        (Form::Struct(fields) | Form::Union(fields), _) => {
            return fields.iter().try_for_each(|field| add_field(field, offset, classes));
        }
        _ => return None,
    };
    merge(class, offset, shape.size, classes)
}

fn add_field(field: &Field, offset: u64, classes: &mut [Class; 2]) -> Option<()> {
    let bytes = field.bytes();
    match field.width {
        Some(_) if field.shape.size > 8 => None,
        Some(_) => merge(Class::Integer, offset + bytes.start, bytes.end - bytes.start, classes),
        // Versions differ in what they take for misaligned, and so look for in memory.
        None if !bytes.start.is_multiple_of(field.shape.alignment) => None,
        None => add(&field.shape, offset + bytes.start, classes),
    }
}

fn merge(class: Class, offset: u64, size: u64, classes: &mut [Class; 2]) -> Option<()> {
    let halves = (offset / 8) as usize..(offset + size).div_ceil(8) as usize;
    for half in classes.get_mut(halves).filter(|_| size > 0)? {
        *half = class.max(*half);
    }
    Some(())
}
