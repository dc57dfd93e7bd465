//! NumPy's format for one array, in its version 1.0.

use crate::shadow::expression::Number;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// The type that NumPy gets. It has no bfloat16.
pub fn stored_as(number: Number) -> Number {
    if number == Number::Bfloat16 { Number::Float } else { number }
}

pub fn header(number: Number, shape: &[u64], is_column_major: bool) -> Vec<u8> {
    let kind = match number {
        Number::Bool => 'b',
        Number::Integer { is_signed: true, .. } => 'i',
        Number::Integer { .. } => 'u',
        _ => 'f',
    };
    let shape: String = shape.iter().map(|count| format!("{count},")).collect();
    let (size, order) = (stored_as(number).size(), if is_column_major { "True" } else { "False" });
    let fields =
        format!("{{'descr': '<{kind}{size}', 'fortran_order': {order}, 'shape': ({shape})}}");
    let before = MAGIC.len() + 4;
    let length = (before + fields.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let padded = format!("{fields:<0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
