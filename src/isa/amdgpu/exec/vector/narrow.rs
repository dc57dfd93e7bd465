//! Floats of 8 and 16 bits other than IEEE's half.

use super::super::mode::Rounding;
use super::exact::{Format, power_of_two};
use crate::isa::amdgpu::decode::Element;

/// The only NaN of an 8-bit float, in the place of negative zero.
const NAN: u32 = 0x80;

#[inline(always)]
pub fn from_brain(bits: u32) -> f64 {
    f32::from_bits(bits << 16).into()
}

pub fn to_brain(value: f64) -> u32 {
    (Format::BF16.round(value, Rounding::Nearest) as f32).to_bits() >> 16
}

/// The bits of the mantissa, and the exponent's bias.
fn layout(element: Element) -> (i32, i32) {
    if element == Element::Fp8 { (3, 8) } else { (2, 16) }
}

pub fn from_byte(element: Element, bits: u32) -> f64 {
    let (width, bias) = layout(element);
    let (exponent, mantissa) = ((bits as i32 & 0x7f) >> width, bits & ((1 << width) - 1));
    let digits = mantissa | u32::from(exponent != 0) << width;
    let size = f64::from(digits) * power_of_two(exponent.max(1) - bias - width);
    match bits & 0xff {
        NAN => f64::NAN,
        0..NAN => size,
        _ => -size,
    }
}

/// The nearest value. What is too large becomes NaN.
pub fn to_byte(element: Element, value: f64) -> u32 {
    let (width, bias) = layout(element);
    let exponent = (Format::F64.exponent_field(value) - 1023 + bias).clamp(1, 128);
    let digits = (value.abs() * power_of_two(bias + width - exponent)).round_ties_even() as u32;
    match (((exponent - 1) as u32) << width).saturating_add(digits) {
        0 => 0,
        size @ 1..NAN => size | u32::from(value < 0.0) << 7,
        _ => NAN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_the_round_trip() {
        for (element, largest) in [(Element::Fp8, 240.0), (Element::Bf8, 57344.0)] {
            assert_eq!([0x40, 0x7f].map(|bits| from_byte(element, bits)), [1.0, largest]);
            assert!((0..256).all(|bits| to_byte(element, from_byte(element, bits)) == bits));
            assert_eq!([2.0 * largest, -1e-9].map(|value| to_byte(element, value)), [NAN, 0]);
        }
    }
}
