//! What each atomic operation makes of a value in memory.

use std::cmp::Ordering;

use half::{bf16, f16};

use super::super::rows::ones;
use crate::isa::amdgpu::decode::{Atomic, Type};

/// All values have the bits of `of`, and zeros above them.
pub fn apply(op: Atomic, of: Type, old: u64, [data, second]: [u64; 2]) -> u64 {
    let pick = |replaces: bool, new| if replaces { new } else { old };
    let order = || compare(of, data, old);
    let old_is_nan = || compare(of, old, old).is_none();
    let new = match op {
        Atomic::Swap => data,
        Atomic::CompareSwap => pick(compare(of, second, old) == Some(Ordering::Equal), data),
        Atomic::CompareStore => pick(order() == Some(Ordering::Equal), second),
        Atomic::Add => add(of, old, data),
        Atomic::Sub => old.wrapping_sub(data),
        Atomic::SubReversed => data.wrapping_sub(old),
        Atomic::SubSaturated => old.saturating_sub(data),
        Atomic::Min => pick(order() == Some(Ordering::Less) || old_is_nan(), data),
        Atomic::Max => pick(order() == Some(Ordering::Greater) || old_is_nan(), data),
        Atomic::And => old & data,
        Atomic::Or => old | data,
        Atomic::Xor => old ^ data,
        Atomic::Increment if old >= data => 0,
        Atomic::Increment => old + 1,
        Atomic::Decrement if old == 0 || old > data => data,
        Atomic::Decrement => old - 1,
        Atomic::MaskOr => old & !data | second,
        Atomic::Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
    };
    new & ones(of.bits())
}

/// What an operation adds, if it is a sum of integers.
pub fn addend(op: Atomic, of: Type, data: u64) -> Option<u64> {
    match (op, of) {
        (Atomic::Add, Type::U32 | Type::U64 | Type::I32 | Type::I64) => Some(data),
        (Atomic::Sub, _) => Some(data.wrapping_neg()),
        _ => None,
    }
}

fn add(of: Type, a: u64, b: u64) -> u64 {
    let half = |low: u32| {
        let sum = f16::from_bits((a >> low) as u16) + f16::from_bits((b >> low) as u16);
        u64::from(sum.to_bits()) << low
    };
    let brain = |low: u32| {
        let sum = bf16::from_bits((a >> low) as u16) + bf16::from_bits((b >> low) as u16);
        u64::from(sum.to_bits()) << low
    };
    match of {
        Type::F16x2 => half(0) | half(16),
        Type::Bf16x2 => brain(0) | brain(16),
        Type::F32 => (f32::from_bits(a as u32) + f32::from_bits(b as u32)).to_bits().into(),
        Type::F64 => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
        _ => a.wrapping_add(b),
    }
}

fn compare(of: Type, a: u64, b: u64) -> Option<Ordering> {
    match of {
        Type::F32 => f32::from_bits(a as u32).partial_cmp(&f32::from_bits(b as u32)),
        Type::F64 => f64::from_bits(a).partial_cmp(&f64::from_bits(b)),
        Type::I32 => Some((a as i32).cmp(&(b as i32))),
        Type::I64 => Some((a as i64).cmp(&(b as i64))),
        _ => Some(a.cmp(&b)),
    }
}
