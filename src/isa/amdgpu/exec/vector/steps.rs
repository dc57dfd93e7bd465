//! The instructions that are steps of longer algorithms: division, range reduction, cube maps.

use super::super::mode::Rounding;
use super::exact::{Format, power_of_two};

/// The power of two by which a division's operands are moved out of harm's way.
fn division_scale(format: Format) -> i32 {
    if format == Format::F64 { 128 } else { 64 }
}

/// Whether a value is so far from overflow and underflow that no division by another such needs
/// scaling: its exponent is less than a third of the largest.
#[inline(always)]
pub fn is_moderate(format: Format, value: f64) -> bool {
    let reach = format.bias / 3;
    (power_of_two(1 - reach) <= value.abs()) & (value.abs() < power_of_two(reach))
}

/// `v_div_scale`: `value` is one of the other two, and is scaled so that Newton's method meets
/// no denormal and no overflow. The flag says that the quotient will need scaling back.
#[inline(always)]
pub fn div_scale(format: Format, [value, denominator, numerator]: [f64; 3]) -> (f64, bool) {
    if is_moderate(format, numerator) && is_moderate(format, denominator) {
        return (value, false);
    }
    let (above, below) = (format.exponent_field(numerator), format.exponent_field(denominator));
    let scale = power_of_two(division_scale(format));
    let scale_if = |operand: f64, factor| if value == operand { value * factor } else { value };
    let is_tiny = |value: f64| value.abs() < format.least_normal();
    if numerator == 0.0 || denominator == 0.0 {
        (f64::NAN, false)
    } else if above - below >= (format.bias + 1) / 4 * 3 {
        (scale_if(denominator, scale), true)
    } else if is_tiny(denominator) {
        (value * scale, false)
    } else {
        match (is_tiny(denominator.recip()), is_tiny(numerator / denominator)) {
            (true, true) => (scale_if(denominator, scale.recip()), true),
            (true, false) => (value / scale, false),
            (false, true) => (scale_if(numerator, scale), true),
            (false, false) if above <= format.precision => (value * scale, false),
            (false, false) => (value, false),
        }
    }
}

/// `v_div_fmas` for a lane whose quotient was scaled. The estimate's size tells which way.
pub fn div_fmas(format: Format, terms: [f64; 3], rounding: Rounding) -> f64 {
    let direction = if terms[2].abs() >= 1.0 { 1 } else { -1 };
    format.fma(terms, direction * division_scale(format), rounding)
}

/// `v_div_fixup`: gives the quotient its sign, and settles the cases that Newton's method cannot.
#[inline(always)]
pub fn div_fixup(format: Format, [quotient, denominator, numerator]: [f64; 3]) -> f64 {
    let is_special = |value: f64| value == 0.0 || !value.is_finite();
    let gap = format.exponent_field(numerator) - format.exponent_field(denominator);
    let magnitude = if gap < 1 - format.bias - format.precision {
        0.0
    } else if quotient.is_finite() {
        quotient
    } else {
        f64::INFINITY
    };
    let exact = numerator / denominator;
    if is_special(numerator) || is_special(denominator) { exact } else { magnitude.copysign(exact) }
}

/// The first 1201 bits of 2/π.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041, 0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e, 0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b, 0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d, 0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_0000,
];

/// `v_trig_preop_f64`: 53 bits of 2/π, starting further on for a larger angle.
pub fn trig_preop(angle: f64, segment: u32) -> f64 {
    let exponent = Format::F64.exponent_field(angle);
    let skipped = (segment & 31) as i32 * 53 + (exponent - 1077).max(0);
    let word =
        |index| u128::from(TWO_OVER_PI.get(skipped as usize / 64 + index).copied().unwrap_or(0));
    let digits = (word(0) << 64 | word(1)) << (skipped % 64) >> (128 - 53);
    let power = -53 - skipped + if exponent >= 1968 { 128 } else { 0 };
    Format::F64.scale(digits as f64, power, Rounding::TowardZero)
}

/// The face that a direction points at, the two coordinates on it, and twice the major axis.
pub fn cube([x, y, z]: [f64; 3]) -> [f64; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}
