//! Floating-point arithmetic, comparisons and conversions.

use std::cmp::Ordering;
use std::f64::consts::TAU;

use rustc_apfloat::ieee::Quad;
use rustc_apfloat::{Float, Round};

use super::formats::{Format, Operation};
use super::step::Operand::{self, First, Flexible, Second, Third};
use super::step::{Step, extended};
use crate::isa::Result;

const NEAREST: Round = Round::NearestTiesToEven;

pub fn execute(step: &mut Step<'_, '_>) -> Result<()> {
    let single = Format::Single;
    match step.bits.operation() {
        // FSEL.
        0x008 => {
            let (a, b) = (operand(step, First, single)?, operand(step, Flexible, single)?);
            step.set(1, if step.predicate(87) { a } else { b });
            Ok(())
        }
        // FMNMX.
        0x009 => {
            let (a, b) = (operand(step, First, single)?, operand(step, Flexible, single)?);
            let takes_first = is_chosen(single, a, b, step.predicate(87));
            step.set(1, single.rounded(single.value(if takes_first { a } else { b }), NEAREST));
            Ok(())
        }
        0x00b => compare(step, single),
        0x02a => compare(step, Format::Double),
        0x020 | 0x021 | 0x023 => arithmetic(step, single),
        0x028 | 0x029 | 0x02b => arithmetic(step, Format::Double),
        0x030..=0x032 => arithmetic_in_halves(step),
        0x034 => compare_halves(step),
        // F2FP.
        0x03e => {
            let format = if step.flag(76) { Format::Bfloat } else { Format::Half };
            let mut narrow = |which| -> Result<u64> {
                Ok(format.rounded(single.value(operand(step, which, single)?), NEAREST))
            };
            let pair = narrow(First)? << 16 | narrow(Flexible)?;
            step.require(step.field(64, 8) == 0xff)?;
            step.set(1, pair);
            Ok(())
        }
        // FCHK asks whether a division needs the slow way, which is right for all operands.
        0x102 => {
            operand(step, First, single).and(operand(step, Flexible, single))?;
            step.set_predicate(81, true);
            Ok(())
        }
        0x105 | 0x111 => to_integer(step),
        0x108 => approximate(step),
        _ => to_float(step),
    }
}

fn operand(step: &mut Step<'_, '_>, which: Operand, format: Format) -> Result<u64> {
    let mut bits = step.operand(which, format.words())? & (format.sign() | (format.sign() - 1));
    if format == Format::Double && step.is_immediate(which) {
        bits <<= 32;
    }
    let bits = if step.is_absolute(which) { bits & !format.sign() } else { bits };
    Ok(flushed(step, format, if step.is_negated(which) { bits ^ format.sign() } else { bits }))
}

fn flushed(step: &Step<'_, '_>, format: Format, bits: u64) -> u64 {
    if format == Format::Single && step.flag(80) { format.flushed(bits) } else { bits }
}

fn rounding(step: &Step<'_, '_>) -> Round {
    [NEAREST, Round::TowardNegative, Round::TowardPositive, Round::TowardZero]
        [step.field(78, 2) as usize]
}

fn format_at(step: &Step<'_, '_>, first: u32) -> Result<Format> {
    Format::numbered(step.field(first, 3)).ok_or(step.unknown())
}

fn arithmetic(step: &mut Step<'_, '_>, format: Format) -> Result<()> {
    /// FMUL can multiply its result by a power of two.
    const UNSCALED: u64 = 4;
    let a = operand(step, First, format)?;
    let operation = match step.bits.operation() {
        0x020 if step.field(84, 3) != UNSCALED => return Err(step.unknown()),
        0x020 | 0x028 => Operation::Multiply(a, operand(step, Flexible, format)?),
        0x021 => Operation::Add(a, operand(step, Flexible, format)?),
        0x029 => Operation::Add(a, operand(step, Third, format)?),
        _ => Operation::Fused(a, operand(step, Second, format)?, operand(step, Third, format)?),
    };
    let mut result = flushed(step, format, format.compute(operation, rounding(step)));
    if format == Format::Single && step.flag(77) {
        let value = f32::from_bits(result as u32);
        result = if value > 0.0 { value.min(1.0).to_bits().into() } else { 0 };
    }
    step.set(format.words(), result);
    Ok(())
}

/// Whether the first of two numbers is their least, or their greatest. A NaN is neither.
fn is_chosen(format: Format, a: u64, b: u64, wants_least: bool) -> bool {
    let (a, b) = (format.value(a), format.value(b));
    let is_less = a < b || a == b && a.is_negative();
    !a.is_nan() && (b.is_nan() || is_less == wants_least)
}

/// `wanted` has a bit for each of less, equal, greater and unordered.
fn holds(wanted: u64, order: Option<Ordering>) -> bool {
    wanted >> order.map_or(3, |order| order as i32 + 1) & 1 == 1
}

fn compare(step: &mut Step<'_, '_>, format: Format) -> Result<()> {
    let (a, b) = (operand(step, First, format)?, operand(step, Flexible, format)?);
    let (wanted, [left, right]) = (step.field(76, 4), [a, b].map(|bits| format.value(bits)));
    let results = match (format, wanted) {
        // In place of never and always, doubles have the means to choose their least and greatest.
        (Format::Double, 0 | 15) => {
            [is_chosen(format, a, b, wanted == 0), left.is_nan() && right.is_nan()]
        }
        _ => [true, false].map(|it| holds(wanted, left.partial_cmp(&right)) == it),
    };
    step.set_comparison(74, results)
}

/// The two numbers in an operand, low half first.
fn halves(step: &mut Step<'_, '_>, which: Operand) -> Result<[u64; 2]> {
    let word = step.operand(which, 1)?;
    let (low, high) = (word & 0xffff, word >> 16);
    if step.is_immediate(which) {
        return Ok([low, high]);
    }
    step.require(step.bits.form() == 1 || which == First)?;
    let (choice, absolute, negated) = match which {
        First => (74, 73, 72),
        Third => (81, 83, 84),
        _ => (60, 62, 63),
    };
    let pair = match step.field(choice, 2) {
        0 => [low, high],
        1 => return Err(step.unknown()),
        2 => [low, low],
        _ => [high, high],
    };
    let [cleared, flipped] = [absolute, negated].map(|bit| step.field(bit, 1) << 15);
    Ok(pair.map(|half| half & !cleared ^ flipped))
}

fn arithmetic_in_halves(step: &mut Step<'_, '_>) -> Result<()> {
    let format = if step.flag(85) { Format::Bfloat } else { Format::Half };
    let (a, b) = (halves(step, First)?, halves(step, Flexible)?);
    let operations = match step.bits.operation() {
        0x030 if step.flag(78) => {
            let [a, b] = [a[0], b[0]].map(|it| Format::Single.rounded(format.value(it), NEAREST));
            step.set(1, Format::Single.compute(Operation::Add(a, b), NEAREST));
            return Ok(());
        }
        0x030 => [0, 1].map(|half| Operation::Add(a[half], b[half])),
        0x032 => [0, 1].map(|half| Operation::Multiply(a[half], b[half])),
        _ => {
            step.require(step.bits.form() == 1)?;
            let c = halves(step, Third)?;
            [0, 1].map(|half| Operation::Fused(a[half], b[half], c[half]))
        }
    };
    let [low, high] = operations.map(|operation| format.compute(operation, NEAREST));
    step.set(1, high << 16 | low);
    Ok(())
}

fn compare_halves(step: &mut Step<'_, '_>) -> Result<()> {
    let format = if step.flag(65) { Format::Bfloat } else { Format::Half };
    let (a, b) = (halves(step, First)?, halves(step, Flexible)?);
    let order = |half: usize| format.value(a[half]).partial_cmp(&format.value(b[half]));
    step.set_comparison(69, [0, 1].map(|half| holds(step.field(76, 4), order(half))))
}

/// F2I, which saturates.
fn to_integer(step: &mut Step<'_, '_>) -> Result<()> {
    let (format, bits, is_signed) = (format_at(step, 84)?, 8 << step.field(75, 2), step.flag(72));
    let value = format.value(operand(step, Flexible, format)?);
    let range =
        if is_signed { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) };
    let integer = value.to_i128_r(128, rounding(step), &mut false).value.clamp(range.0, range.1);
    let for_nan = if step.flag(77) { 0 } else { 1 << (bits - 1) };
    step.set(if bits == 64 { 2 } else { 1 }, if value.is_nan() { for_nan } else { integer as u64 });
    Ok(())
}

/// I2F, F2F and FRND.
fn to_float(step: &mut Step<'_, '_>) -> Result<()> {
    let (operation, to, round) = (step.bits.operation(), format_at(step, 75)?, rounding(step));
    let value = if matches!(operation, 0x045 | 0x106 | 0x112) {
        let bits = 8 << step.field(84, 2);
        let integer = step.operand(Flexible, if bits == 64 { 2 } else { 1 })?;
        Quad::from_i128(extended(integer, bits, step.flag(74))).value
    } else {
        let from = format_at(step, 84)?;
        let value = from.value(operand(step, Flexible, from)?);
        if matches!(operation, 0x107 | 0x113) {
            value.round_to_integral(round).value
        } else {
            value
        }
    };
    step.set(to.words(), flushed(step, to, to.rounded(value, round)));
    Ok(())
}

/// MUFU. The hardware's own approximations may differ from these in their last bits.
fn approximate(step: &mut Step<'_, '_>) -> Result<()> {
    let (single, function) = (Format::Single, step.field(74, 4));
    let bits = operand(step, Flexible, single)?;
    if let 6 | 7 = function {
        // These work on the high word of a double.
        let x = f64::from_bits(Format::Double.flushed(bits << 32));
        let result = if function == 6 { x.recip() } else { x.sqrt().recip() };
        step.set(1, Format::Double.flushed(result.to_bits()) >> 32);
        return Ok(());
    }
    let x = f64::from(f32::from_bits(single.flushed(bits) as u32));
    let result = match function {
        0 => (x * TAU).cos(),
        1 => (x * TAU).sin(),
        2 => x.exp2(),
        3 => x.log2(),
        4 => x.recip(),
        5 => x.sqrt().recip(),
        8 => x.sqrt(),
        9 => x.tanh(),
        _ => return Err(step.unknown()),
    };
    let result = single.rounded(Format::Double.value(result.to_bits()), NEAREST);
    step.set(1, single.flushed(result));
    Ok(())
}
