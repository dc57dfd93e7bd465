//! Floating-point operations and conversions.
//!
//! Every format is computed in f64 and rounded once more at the end, which is exact for all but
//! an f32 FMA. That, and the other common f32 operations, have a faster way of their own.
//!
//! Approximations (`v_rcp`, `v_exp`, `v_sin` and so on) give the nearest value, so their last bit
//! may differ from a real GPU's. A signalling NaN behaves as a quiet one.

use std::f64::consts::TAU;

use half::f16;

use super::super::mode::Rounding;
use super::super::rows::{Lanes, Row, each, has, join, map, mask};
use super::exact::{Format, power_of_two};
use super::sources::{Sources, from_half};
use super::{Value, narrow, steps};
use crate::isa::amdgpu::decode::{Type, Vector};

pub fn compute(op: Vector, s: &Sources) -> Option<Value> {
    if let Some(row) = single(op, s) {
        return Some(Value::Word(row));
    }
    if let Some(row) = packing(op, s) {
        return Some(Value::Word(row));
    }
    if let (Vector::FromByte(element), Type::F32x2) = (op, s.it.dst_type) {
        let single = |bits| (narrow::from_byte(element, bits) as f32).to_bits();
        return Some(Value::Wide(map(&s.word(0), |bits| join(single(bits), single(bits >> 8)))));
    }
    let values = directed(op, s).or_else(|| real(op, s))?;
    Some(finish(values, s))
}

/// f32 arithmetic in the usual mode, with nothing done to the result.
#[inline]
fn single(op: Vector, s: &Sources) -> Option<Row> {
    let (of, mode) = (s.it.dst_type.element(), s.mode());
    let is_plain = of == Type::F32
        && mode.rounding(of) == Rounding::Nearest
        && !(mode.flushes_sources(of) || mode.flushes_results(of) || s.it.modifiers.result.clamp);
    #[inline(always)]
    fn binary(s: &Sources, f: impl Fn(f32, f32) -> f32) -> Row {
        let (a, b) = (s.word(0), s.word(1));
        each(|lane| f(f32::from_bits(a[lane]), f32::from_bits(b[lane])).to_bits())
    }
    Some(match op {
        _ if !is_plain => return None,
        Vector::Add => binary(s, |a, b| a + b),
        Vector::Sub => binary(s, |a, b| a - b),
        Vector::SubReversed => binary(s, |a, b| b - a),
        Vector::Mul => binary(s, |a, b| a * b),
        Vector::DivFmas if scaled_quotients(s) != 0 => return None,
        Vector::Fma | Vector::DivFmas => {
            let (a, b, c, value) = (s.word(0), s.word(1), s.word(2), f32::from_bits);
            each(|lane| value(a[lane]).mul_add(value(b[lane]), value(c[lane])).to_bits())
        }
        _ => return None,
    })
}

fn scaled_quotients(s: &Sources) -> u64 {
    s.wave.vcc() & s.lanes
}

#[inline(always)]
fn unary(s: &Sources, f: impl Fn(f64) -> f64) -> Lanes<f64> {
    map(&s.real(0), f)
}

#[inline(always)]
fn binary(s: &Sources, f: impl Fn(f64, f64) -> f64) -> Lanes<f64> {
    let (a, b) = (s.real(0), s.real(1));
    each(|lane| f(a[lane], b[lane]))
}

#[inline(always)]
fn ternary<T: Copy + Default>(s: &Sources, f: impl Fn([f64; 3]) -> T) -> Lanes<T> {
    let (a, b, c) = (s.real(0), s.real(1), s.real(2));
    each(|lane| f([a[lane], b[lane], c[lane]]))
}

/// Sums and products under a rounding mode that the host is not in.
fn directed(op: Vector, s: &Sources) -> Option<Lanes<f64>> {
    let of = s.it.dst_type.element();
    let (format, rounding) = (Format::of(of), s.mode().rounding(of));
    let fma = |terms| format.fma(terms, 0, rounding);
    Some(match op {
        _ if rounding == Rounding::Nearest => return None,
        Vector::Add => binary(s, |a, b| fma([a, 1.0, b])),
        Vector::Sub => binary(s, |a, b| fma([a, 1.0, -b])),
        Vector::SubReversed => binary(s, |a, b| fma([b, 1.0, -a])),
        Vector::Mul => binary(s, |a, b| fma([a, b, 0_f64.copysign(a * b)])),
        Vector::Fma | Vector::FmaMixed => ternary(s, fma),
        _ => return None,
    })
}

fn real(op: Vector, s: &Sources) -> Option<Lanes<f64>> {
    use Vector::*;
    let of = s.it.dst_type.element();
    let (format, rounding) = (Format::of(of), s.mode().rounding(of));
    let round = |value| format.round(value, rounding);
    let legacy_product = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    Some(match op {
        Add => binary(s, |a, b| a + b),
        Sub => binary(s, |a, b| a - b),
        SubReversed => binary(s, |a, b| b - a),
        Mul => binary(s, |a, b| a * b),
        MulLegacy => binary(s, legacy_product),
        DivFmas if scaled_quotients(s) != 0 => {
            let (terms, scaled) = (ternary(s, |terms| terms), scaled_quotients(s));
            each(|lane| match has(scaled, lane) {
                true => steps::div_fmas(format, terms[lane], rounding),
                false => format.fma(terms[lane], 0, rounding),
            })
        }
        Fma | DivFmas if of != Type::F32 => ternary(s, |[a, b, c]| a.mul_add(b, c)),
        Fma | DivFmas | FmaMixed => {
            ternary(s, |[a, b, c]| (a as f32).mul_add(b as f32, c as f32).into())
        }
        FmaLegacy => ternary(s, |[a, b, c]| match a == 0.0 || b == 0.0 {
            true => c,
            false => format.fma([a, b, c], 0, rounding),
        }),
        // These know no denormals, whatever the mode.
        Mad | MadLegacy => ternary(s, |terms| {
            let [a, b, c] = terms.map(|value| format.flush(value));
            let product = if op == Mad { a * b } else { legacy_product(a, b) };
            format.flush(round(format.flush(round(product)) + c))
        }),
        Dot(_) => {
            let is_brain = s.it.src_types[0] == Type::Bf16x2;
            let value = |bits| if is_brain { narrow::from_brain(bits) } else { from_half(bits) };
            let [a, b, c, d] = [(0, false), (1, false), (0, true), (1, true)]
                .map(|(index, is_high)| map(&s.part(index, is_high), value));
            let start = s.real(2);
            each(|lane| a[lane] * b[lane] + c[lane] * d[lane] + start[lane])
        }
        Min => binary(s, min),
        Max => binary(s, max),
        Min3 => ternary(s, |[a, b, c]| min(min(a, b), c)),
        Max3 => ternary(s, |[a, b, c]| max(max(a, b), c)),
        MaxMin => ternary(s, |[a, b, c]| min(max(a, b), c)),
        MinMax => ternary(s, |[a, b, c]| max(min(a, b), c)),
        Median => ternary(s, |[a, b, c]| match a.is_nan() || b.is_nan() || c.is_nan() {
            true => min(min(a, b), c),
            false => max(min(a, b), min(max(a, b), c)),
        }),
        Trunc => unary(s, f64::trunc),
        Ceil => unary(s, f64::ceil),
        Floor | ConvertFloor => unary(s, f64::floor),
        RoundEven => unary(s, f64::round_ties_even),
        Fract => unary(s, |a| (a - a.floor()).clamp(0.0, 1.0 - power_of_two(-format.precision))),
        Reciprocal => approximate(s, f64::recip),
        ReciprocalSqrt => approximate(s, |a| a.sqrt().recip()),
        Sqrt => approximate(s, f64::sqrt),
        Exp2 => approximate(s, f64::exp2),
        Log2 => approximate(s, f64::log2),
        Sin => unary(s, |turns| if turns == 0.0 { turns } else { sine(turns % 1.0) }),
        Cos => unary(s, |turns| sine(turns % 1.0 + 0.25)),
        Ldexp => {
            let (a, powers) = (s.real(0), s.word(1));
            each(|lane| match powers[lane] as i32 {
                power @ -500..500 if rounding == Rounding::Nearest => a[lane] * power_of_two(power),
                power => format.scale(a[lane], power, rounding),
            })
        }
        Mantissa => unary(s, |a| frexp(a).0),
        Exponent => unary(s, |a| frexp(a).1.into()),
        DivScale => {
            let scaled = ternary(s, |terms| steps::div_scale(format, terms));
            s.carries.set(mask(|lane| scaled[lane].1));
            map(&scaled, |(value, _)| value)
        }
        DivFixup => ternary(s, |terms| steps::div_fixup(format, terms)),
        TrigPreop => binary(s, |angle, segment| steps::trig_preop(angle, segment as u32)),
        CubeFace => ternary(s, |direction| steps::cube(direction)[0]),
        CubeS => ternary(s, |direction| steps::cube(direction)[1]),
        CubeT => ternary(s, |direction| steps::cube(direction)[2]),
        CubeMajor => ternary(s, |direction| steps::cube(direction)[3]),
        Convert => s.real(0),
        ConvertHalfUp => unary(s, |a| (a + 0.5).floor()),
        ConvertByte(index) => map(&s.word(0), |a| (a >> (8 * index) & 0xff).into()),
        FromByte(element) => map(&s.word(0), |bits| narrow::from_byte(element, bits)),
        ConvertNibble => map(&s.word(0), |a| f64::from((a << 28) as i32 >> 28) / 16.0),
        _ => return None,
    })
}

/// Applies an approximate function. In f32 such functions know no denormals, whatever the mode.
#[inline(always)]
fn approximate(s: &Sources, f: impl Fn(f64) -> f64) -> Lanes<f64> {
    match s.it.dst_type {
        Type::F32 => unary(s, |a| Format::F32.flush(f(Format::F32.flush(a)))),
        _ => unary(s, f),
    }
}

/// Conversions whose results share a register.
fn packing(op: Vector, s: &Sources) -> Option<Row> {
    let pack = |half: &dyn Fn(usize) -> Row| {
        let low = half(0);
        let high = if s.it.src[1].is_some() { half(1) } else { low };
        each(|lane| low[lane] & 0xffff | high[lane] << 16)
    };
    let toward_zero = |value| to_half(Format::F16.round(value, Rounding::TowardZero));
    let (least, unit) = if s.it.dst_type.is_signed() { (-1.0, 32767.0) } else { (0.0, 65535.0) };
    let normalize = |value: f64| (value.clamp(least, 1.0) * unit).round_ties_even() as i32 as u32;
    Some(match op {
        Vector::PackHalves => pack(&|index| s.word(index)),
        Vector::PackTowardZero => pack(&|index| map(&s.real(index), toward_zero)),
        Vector::Normalize => pack(&|index| map(&s.real(index), normalize)),
        Vector::PackTruncated if s.it.dst_type.is_signed() => {
            pack(&|index| map(&s.real(index), |value| value as i16 as u32))
        }
        Vector::PackTruncated => pack(&|index| map(&s.real(index), |value| (value as u16).into())),
        Vector::ToBytes(element) => {
            let (low, high) = (s.real(0), s.real(1));
            each(|n| narrow::to_byte(element, low[n]) | narrow::to_byte(element, high[n]) << 8)
        }
        Vector::InsertByte => ternary(s, |[value, place, old]| {
            let mut bytes = (old as u32).to_le_bytes();
            bytes[place as usize % 4] = value.round_ties_even() as u8;
            u32::from_le_bytes(bytes)
        }),
        _ => return None,
    })
}

/// Scales, clamps and rounds results to the destination's type.
fn finish(mut values: Lanes<f64>, s: &Sources) -> Value {
    let (of, mode, result) = (s.it.dst_type.element(), s.mode(), s.it.modifiers.result);
    if of.is_float() {
        let (format, rounding) = (Format::of(of), mode.rounding(of));
        if result.scale != 0 && mode.scales_results(of) {
            values = map(&values, |value| value * power_of_two(result.scale.into()) + 0.0);
        }
        if result.clamp {
            let keeps_nan = !mode.clamps_nan_to_zero();
            let clamp = |value: f64| min(max(value, 0.0), 1.0);
            values = map(
                &values,
                |value| if keeps_nan && value.is_nan() { value } else { clamp(value) },
            );
        }
        if rounding != Rounding::Nearest {
            values = map(&values, |value| format.round(value, rounding));
        }
        if mode.flushes_results(of) {
            values = map(&values, |value| format.flush(value));
        }
    }
    Value::Word(match of {
        Type::F64 => return Value::Wide(map(&values, f64::to_bits)),
        Type::F32 => map(&values, |value| (value as f32).to_bits()),
        Type::F16 => map(&values, to_half),
        Type::Bf16 => map(&values, narrow::to_brain),
        Type::I16 => map(&values, |value| value as i16 as u32),
        Type::U16 => map(&values, |value| (value as u16).into()),
        Type::I32 => map(&values, |value| value as i32 as u32),
        _ => map(&values, |value| value as u32),
    })
}

/// Goes through an f32 that is rounded to odd, so that rounding twice does no harm.
#[inline(always)]
pub fn to_half(value: f64) -> u32 {
    const DROPPED: u64 = (1 << 29) - 1;
    let bits = value.to_bits();
    let odd = f64::from_bits(bits & !DROPPED | u64::from(bits & DROPPED != 0) << 29);
    f16::from_f32_const(odd as f32).to_bits().into()
}

/// A NaN loses to any number, and -0 is below +0.
#[inline(always)]
pub fn min(a: f64, b: f64) -> f64 {
    if a < b || b.is_nan() || (a == b && a.is_sign_negative()) { a } else { b }
}

#[inline(always)]
pub fn max(a: f64, b: f64) -> f64 {
    if a > b || b.is_nan() || (a == b && a.is_sign_positive()) { a } else { b }
}

/// Exact at every quarter turn.
fn sine(turns: f64) -> f64 {
    let halves = (2.0 * turns).round();
    let value = ((turns - halves / 2.0) * TAU).sin();
    if halves % 2.0 == 0.0 { value } else { 0.0 - value }
}

#[inline(always)]
fn frexp(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let lift = if value.is_normal() { 0 } else { 64 };
    let value = value * power_of_two(lift);
    let mantissa = f64::from_bits(value.to_bits() & !(0x7ff << 52) | 1022 << 52);
    (mantissa, Format::F64.exponent_field(value) - 1022 - lift)
}
