//! Integer and bit operations. 16-bit ones are done in 32 bits, on extended sources.

use super::super::rows::{Lanes, Row, each, field, has, join, map, mask, ones};
use super::super::wave::Wave;
use super::Value;
use super::sources::Sources;
use crate::isa::amdgpu::decode::{Instruction, Op, Type, Vector};

#[inline(always)]
fn unary(sources: &Sources, f: impl Fn(u32) -> u32) -> Row {
    map(&sources.word(0), f)
}

#[inline(always)]
fn binary(sources: &Sources, f: impl Fn(u32, u32) -> u32) -> Row {
    let (a, b) = (sources.word(0), sources.word(1));
    each(|lane| f(a[lane], b[lane]))
}

#[inline(always)]
fn ternary(sources: &Sources, f: impl Fn(u32, u32, u32) -> u32) -> Row {
    let (a, b, c) = (sources.word(0), sources.word(1), sources.word(2));
    each(|lane| f(a[lane], b[lane], c[lane]))
}

pub fn compute(op: Vector, s: &Sources) -> Option<Value> {
    use Vector::*;
    let of = s.it.dst_type.element();
    if of.registers() == 2 {
        return wide(op, s).map(Value::Wide);
    }
    let (signed, clamps) = (s.it.src_types[0].is_signed(), s.it.modifiers.result.clamp);
    // With this bit flipped, signed values are ordered as unsigned ones are.
    let bias = u32::from(signed) << 31;
    let min = move |a: u32, b: u32| (a ^ bias).min(b ^ bias) ^ bias;
    let max = move |a: u32, b: u32| (a ^ bias).max(b ^ bias) ^ bias;
    let low_24 = move |a: u32| (a & 0xff_ffff ^ bias >> 8).wrapping_sub(bias >> 8);
    let extended = move |a: u32| i64::from(a ^ bias) - i64::from(bias);
    let high = move |a, b| (extended(a).wrapping_mul(extended(b)) >> 32) as u32;
    let shift_mask = of.bits() - 1;

    Some(Value::Word(match op {
        Add | Sub | SubReversed if s.it.mask_dst.is_some() => with_carry(op, s),
        Add | Sub | SubReversed | Mul24 | Mad | Mad24 if clamps => unbounded(op, s),
        Sad(_) | SadHigh | SadMasked | Dot(_) | DotMixed(_) => unbounded(op, s),
        Move | Convert => s.word(0),
        Select => {
            let (a, b, picks) = (s.word(0), s.word(1), s.mask(2));
            each(|lane| if has(picks, lane) { b[lane] } else { a[lane] })
        }
        Add => binary(s, u32::wrapping_add),
        Sub => binary(s, u32::wrapping_sub),
        SubReversed => binary(s, |a, b| b.wrapping_sub(a)),
        Mul => binary(s, u32::wrapping_mul),
        MulHigh => binary(s, high),
        Mul24 => binary(s, |a, b| low_24(a).wrapping_mul(low_24(b))),
        MulHigh24 => binary(s, |a, b| high(low_24(a), low_24(b))),
        Mad => ternary(s, |a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        Mad24 => ternary(s, |a, b, c| low_24(a).wrapping_mul(low_24(b)).wrapping_add(c)),
        Min => binary(s, min),
        Max => binary(s, max),
        Min3 => ternary(s, |a, b, c| min(min(a, b), c)),
        Max3 => ternary(s, |a, b, c| max(max(a, b), c)),
        MaxMin => ternary(s, |a, b, c| min(max(a, b), c)),
        MinMax => ternary(s, |a, b, c| max(min(a, b), c)),
        Median => ternary(s, |a, b, c| max(min(a, b), min(max(a, b), c))),
        Add3 => ternary(s, |a, b, c| a.wrapping_add(b).wrapping_add(c)),
        XorAdd => ternary(s, |a, b, c| (a ^ b).wrapping_add(c)),
        ShiftAdd => ternary(s, |a, b, c| a.wrapping_shl(b).wrapping_add(c)),
        AddShift => ternary(s, |a, b, c| a.wrapping_add(b).wrapping_shl(c)),
        ShiftOr => ternary(s, |a, b, c| a.wrapping_shl(b) | c),
        AndOr => ternary(s, |a, b, c| a & b | c),
        Or3 => ternary(s, |a, b, c| a | b | c),
        Xor3 => ternary(s, |a, b, c| a ^ b ^ c),
        Not => unary(s, |a| !a),
        And => binary(s, |a, b| a & b),
        Or => binary(s, |a, b| a | b),
        Xor => binary(s, |a, b| a ^ b),
        Xnor => binary(s, |a, b| !(a ^ b)),
        ShiftLeft => binary(s, |a, b| b.wrapping_shl(a & shift_mask)),
        ShiftRight if signed => binary(s, |a, b| (b as i32).wrapping_shr(a & shift_mask) as u32),
        ShiftRight => binary(s, |a, b| b.wrapping_shr(a & shift_mask)),
        FieldMask => binary(s, |a, b| (ones(a & 31) as u32).wrapping_shl(b)),
        FieldExtract => {
            ternary(s, |a, b, c| field(extended(a) as u64, b & 31, c & 31, signed) as u32)
        }
        FieldInsert => ternary(s, |a, b, c| a & b | !a & c),
        AlignBit => ternary(s, |a, b, c| (join(b, a) >> (c & 31)) as u32),
        AlignByte => ternary(s, |a, b, c| (join(b, a) >> (8 * (c & 3))) as u32),
        Permute => ternary(s, |a, b, c| per_byte(|n| pick_byte(join(b, a), byte(c, n)))),
        Lerp => ternary(s, |a, b, c| per_byte(|n| (byte(a, n) + byte(b, n) + byte(c, n) % 2) / 2)),
        Reverse => unary(s, u32::reverse_bits),
        Leading => unary(s, |a| or_none(if extended(a) < 0 { !a } else { a }.leading_zeros())),
        Trailing => unary(s, |a| or_none(a.trailing_zeros())),
        CountBits => binary(s, |a, b| a.count_ones().wrapping_add(b)),
        CountBelowLow | CountBelowHigh => {
            let (a, b, first) = (s.word(0), s.word(1), if op == CountBelowLow { 0 } else { 32 });
            let below = |lane| (ones(lane as u32) >> first) as u32;
            each(|lane| (a[lane] & below(lane)).count_ones().wrapping_add(b[lane]))
        }
        PackSaturated => {
            binary(s, |a, b| saturate(extended(a), of) & 0xffff | saturate(extended(b), of) << 16)
        }
        SaturateBytes => unary(s, |a| {
            let narrow = |half: u32| (half as i16).clamp(0, 255) as u32;
            narrow(a) | narrow(a >> 16) << 8
        }),
        _ => return None,
    }))
}

fn with_carry(op: Vector, s: &Sources) -> Row {
    let (a, b) = (s.word(0), s.word(1));
    let (a, b) = if op == Vector::SubReversed { (&b, &a) } else { (&a, &b) };
    // Subtraction adds the complement, and its borrow is the lack of a carry.
    let flip = if op == Vector::Add { 0 } else { u64::MAX };
    let incoming = s.mask(2) ^ flip;
    let sums = each(|lane| {
        a[lane].wrapping_add(b[lane] ^ flip as u32).wrapping_add(has(incoming, lane).into())
    });
    let carries = mask(|lane| {
        let (a, b) = (a[lane], b[lane] ^ flip as u32);
        (a & b | (a | b) & !sums[lane]) >> 31 != 0
    }) ^ flip;
    s.carries.set(carries);
    if s.it.modifiers.result.clamp {
        return each(|lane| if has(carries, lane) { !flip as u32 } else { sums[lane] });
    }
    sums
}

fn wide(op: Vector, s: &Sources) -> Option<Lanes<u64>> {
    match op {
        Vector::Move => return Some(s.wide(0)),
        Vector::ShiftAdd => {
            let (a, b, c) = (s.wide(0), s.word(1), s.wide(2));
            return Some(each(|lane| (a[lane] << (b[lane] & 7)).wrapping_add(c[lane])));
        }
        _ => {}
    }
    let (a, signed) = (s.word(0), s.it.dst_type.is_signed());
    if op == Vector::MadWide {
        return Some(mad_wide(s, &a, signed));
    }
    let b = s.wide(1);
    Some(match op {
        Vector::ShiftLeft => each(|lane| b[lane].wrapping_shl(a[lane])),
        Vector::ShiftRight if signed => each(|lane| (b[lane] as i64).wrapping_shr(a[lane]) as u64),
        Vector::ShiftRight => each(|lane| b[lane].wrapping_shr(a[lane])),
        _ => return None,
    })
}

/// The carry is bit 64 of the true sum.
fn mad_wide(s: &Sources, a: &Row, signed: bool) -> Lanes<u64> {
    let (b, c) = (s.word(1), s.wide(2));
    let clamps = s.it.modifiers.result.clamp;
    if signed {
        let product = |lane: usize| i64::from(a[lane] as i32) * i64::from(b[lane] as i32);
        let bounded = each(|lane| product(lane).saturating_add(c[lane] as i64));
        s.carries.set(mask(|lane| bounded[lane] < 0));
        return each(|lane| if clamps { bounded[lane] } else { product(lane).wrapping_add(c[lane] as i64) } as u64);
    }
    let sums = each(|lane| (u64::from(a[lane]) * u64::from(b[lane])).wrapping_add(c[lane]));
    s.carries.set(mask(|lane| sums[lane] < c[lane]));
    if clamps {
        each(|lane| if sums[lane] < c[lane] { u64::MAX } else { sums[lane] })
    } else {
        sums
    }
}

/// Operations that are computed without overflow, and then wrapped or clamped.
fn unbounded(op: Vector, s: &Sources) -> Row {
    use Vector::*;
    let of = s.it.dst_type.element();
    let part = move |a: u32, low, width| field(a.into(), low, width, of.is_signed()) as i64;
    let whole = move |a| part(a, 0, 32);
    let fields = |width: u8| (0..32).step_by(width.into()).map(move |low| (low, width.into()));
    let (mut a, mut b, c) = (s.word(0), s.word(1), s.word(2));
    if op == Dot(16) {
        let rejoin = |low: &Row, high: Row| each(|lane| low[lane] & 0xffff | high[lane] << 16);
        (a, b) = (rejoin(&a, s.part(0, true)), rejoin(&b, s.part(1, true)));
    }
    let value = |a: u32, b: u32| -> i64 {
        match op {
            Add => whole(a) + whole(b),
            Sub => whole(a) - whole(b),
            SubReversed => whole(b) - whole(a),
            Mad => whole(a) * whole(b),
            Mul24 | Mad24 => part(a, 0, 24) * part(b, 0, 24),
            Dot(width) => fields(width).map(|(low, n)| part(a, low, n) * part(b, low, n)).sum(),
            DotMixed(width) => {
                let factor = |index: usize, word: u32, (low, n)| {
                    field(word.into(), low, n, s.it.modifiers.src[index].neg) as i64
                };
                fields(width).map(|place| factor(0, a, place) * factor(1, b, place)).sum()
            }
            Sad(width) => {
                fields(width).map(|(low, n)| (part(a, low, n) - part(b, low, n)).abs()).sum()
            }
            SadHigh => i64::from(byte_differences(a, b, false)) << 16,
            _ => byte_differences(a, b, true).into(),
        }
    };
    each(|lane| {
        let sum = value(a[lane], b[lane]) + whole(c[lane]);
        if s.it.modifiers.result.clamp { saturate(sum, of) } else { sum as u32 }
    })
}

/// Sums of differences at four byte offsets, each added to a quarter of the last source.
pub fn quad_sad(it: &Instruction, wave: &mut Wave) {
    let (a, b) = (wave.wide_row(it.src[0]), wave.row(it.src[1], 0));
    let c: [Row; 4] = std::array::from_fn(|word| wave.row(it.src[2], word));
    let is_masked = it.op == Op::Vector(Vector::QuadSadMasked);
    let sum = |lane: usize, quarter: usize, start: u32, of| {
        let sum = i64::from(start)
            + i64::from(byte_differences((a[lane] >> (8 * quarter)) as u32, b[lane], is_masked));
        if it.modifiers.result.clamp {
            saturate(sum, of)
        } else {
            (sum as u64 & ones(of.bits())) as u32
        }
    };
    for (word, c) in c.iter().enumerate().take(it.dst.count().into()) {
        let row = each(|lane| match it.dst.count() {
            4 => sum(lane, word, c[lane], Type::U32),
            _ => {
                sum(lane, 2 * word, c[lane] & 0xffff, Type::U16)
                    | sum(lane, 2 * word + 1, c[lane] >> 16, Type::U16) << 16
            }
        });
        wave.set_row(it.dst, word, &row, wave.exec().0);
    }
}

/// Masking leaves out the bytes whose reference is zero.
fn byte_differences(a: u32, reference: u32, is_masked: bool) -> u32 {
    let counted = (0..4).filter(|&n| !is_masked || byte(reference, n) != 0);
    counted.map(|n| byte(a, n).abs_diff(byte(reference, n))).sum()
}

fn saturate(value: i64, to: Type) -> u32 {
    let most = ones(to.bits() - u32::from(to.is_signed())) as i64;
    value.clamp(if to.is_signed() { !most } else { 0 }, most) as u32
}

#[inline(always)]
fn byte(word: u32, index: u32) -> u32 {
    word >> (8 * index) & 0xff
}

#[inline(always)]
fn per_byte(value: impl Fn(u32) -> u32) -> u32 {
    value(0) | value(1) << 8 | value(2) << 16 | value(3) << 24
}

#[inline(always)]
fn pick_byte(bytes: u64, selector: u32) -> u32 {
    match selector {
        0..8 => (bytes >> (8 * selector)) as u32 & 0xff,
        8..12 => 0xff * (bytes >> (16 * (selector - 8) + 15) & 1) as u32,
        12 => 0,
        _ => 0xff,
    }
}

/// A search that finds no bit answers -1.
#[inline(always)]
fn or_none(position: u32) -> u32 {
    if position == 32 { u32::MAX } else { position }
}
