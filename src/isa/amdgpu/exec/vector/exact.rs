//! Floating-point arithmetic in software, for what the host cannot round in one step. Values of
//! every format are held as `f64`.

use super::super::mode::Rounding;
use crate::isa::amdgpu::decode::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The significand's bits, with the hidden one.
    pub precision: i32,
    /// The exponent's bias, which is also the largest exponent.
    pub bias: i32,
}

impl Format {
    pub const F16: Self = Self { precision: 11, bias: 15 };
    pub const BF16: Self = Self { precision: 8, bias: 127 };
    pub const F32: Self = Self { precision: 24, bias: 127 };
    pub const F64: Self = Self { precision: 53, bias: 1023 };

    pub fn of(of: Type) -> Self {
        match of.element() {
            Type::F16 => Self::F16,
            Type::Bf16 => Self::BF16,
            Type::F32 => Self::F32,
            _ => Self::F64,
        }
    }

    #[inline(always)]
    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }

    #[inline(always)]
    pub fn flush(self, value: f64) -> f64 {
        if value.abs() < self.least_normal() { 0_f64.copysign(value) } else { value }
    }

    /// The exponent field that a finite value has in this format.
    #[inline(always)]
    pub fn exponent_field(self, value: f64) -> i32 {
        ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023 + self.bias).max(0)
    }

    pub fn round(self, value: f64, rounding: Rounding) -> f64 {
        self.scale(value, 0, rounding)
    }

    /// `value * 2^power`
    pub fn scale(self, value: f64, power: i32, rounding: Rounding) -> f64 {
        if value == 0.0 || !value.is_finite() {
            return value;
        }
        self.nearby(Exact::from(value), power, rounding)
    }

    /// `(a * b + c) * 2^power`, rounded once.
    pub fn fma(self, [a, b, c]: [f64; 3], power: i32, rounding: Rounding) -> f64 {
        if ![a, b, c].iter().all(|value| value.is_finite()) {
            return a.mul_add(b, c);
        }
        let (product, addend) = (Exact::from(a).times(Exact::from(b)), Exact::from(c));
        let sum = product.plus(addend);
        if sum.digits != 0 {
            return self.nearby(sum, power, rounding);
        }
        let signs_agree = product.negative == addend.negative;
        let negative = if signs_agree { addend.negative } else { rounding == Rounding::Down };
        if negative { -0.0 } else { 0.0 }
    }

    fn nearby(self, value: Exact, power: i32, rounding: Rounding) -> f64 {
        let Exact { negative, digits, exponent } = value.normalized();
        let exponent = exponent + power.clamp(-8192, 8192);
        let unit = (exponent + Exact::TOP).max(1 - self.bias) - (self.precision - 1);
        let dropped = (unit - exponent).min(127);
        let (kept, rest, half) = (digits >> dropped, digits % (1 << dropped), 1 << (dropped - 1));
        let outward = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let grows = match rounding {
            Rounding::Nearest => rest > half || (rest == half && kept % 2 == 1),
            _ => outward && rest != 0,
        };
        let kept = kept as u64 + u64::from(grows);
        let compose =
            |kept: u64, unit| kept as f64 * power_of_two(unit / 2) * power_of_two(unit - unit / 2);
        let magnitude = if unit + (63 - kept.leading_zeros() as i32) <= self.bias {
            compose(kept, unit)
        } else if outward || rounding == Rounding::Nearest {
            f64::INFINITY
        } else {
            compose((1 << self.precision) - 1, self.bias + 1 - self.precision)
        };
        if negative { -magnitude } else { magnitude }
    }
}

/// The power must be that of a normal `f64`.
#[inline(always)]
pub fn power_of_two(power: i32) -> f64 {
    f64::from_bits(((power + 1023) as u64) << 52)
}

/// `digits * 2^exponent`. The lowest digit also stands for any that were lost below it.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    digits: u128,
    exponent: i32,
}

impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        let field = Format::F64.exponent_field(value);
        let digits = (value.to_bits() % (1 << 52)) | (u64::from(field != 0) << 52);
        Self {
            negative: value.is_sign_negative(),
            digits: digits.into(),
            exponent: field.max(1) - 1075,
        }
    }
}

impl Exact {
    /// Where a normalized value has its highest digit.
    const TOP: i32 = 125;

    fn normalized(self) -> Self {
        self.with_exponent(self.exponent + 127 - self.digits.leading_zeros() as i32 - Self::TOP)
    }

    fn with_exponent(self, exponent: i32) -> Self {
        let digits = match exponent - self.exponent {
            shift @ ..0 => self.digits << -shift,
            shift @ 0..128 => {
                self.digits >> shift | u128::from(!self.digits.is_multiple_of(1 << shift))
            }
            _ => (self.digits != 0).into(),
        };
        Self { digits, exponent, ..self }
    }

    fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative != other.negative,
            digits: self.digits * other.digits,
            exponent: self.exponent + other.exponent,
        }
    }

    fn plus(self, other: Self) -> Self {
        if self.digits == 0 || other.digits == 0 {
            return if self.digits == 0 { other } else { self };
        }
        let exponent = self.normalized().exponent.max(other.normalized().exponent);
        let signed = |value: Self| {
            value.with_exponent(exponent).digits as i128 * if value.negative { -1 } else { 1 }
        };
        let sum = signed(self) + signed(other);
        Self { negative: sum < 0, digits: sum.unsigned_abs(), exponent }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Rounding::*;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(20_000) })]

        #[test]
        fn rounding_to_nearest_is_the_hosts(a: f64, b: f64, c: f64, cancels: bool) {
            let c = if cancels && (a * b).is_finite() { -(a * b) } else { c };
            let sum = Format::F64.fma([a, b, c], 0, Nearest);
            prop_assert_eq!(sum.to_bits(), a.mul_add(b, c).to_bits());
        }

        #[test]
        fn directed_results_are_neighbours_around_the_truth(a: f32, b: f32) {
            let truth = f64::from(a) * f64::from(b);
            let [down, up, inward, nearest] = [Down, Up, TowardZero, Nearest]
                .map(|rounding| Format::F32.fma([a.into(), b.into(), 0.0], 0, rounding));
            prop_assert!(down <= truth && truth <= up);
            prop_assert!(down == up || (down as f32).next_up() == up as f32);
            prop_assert_eq!(inward, if truth < 0.0 { up } else { down });
            prop_assert_eq!(nearest, f64::from(a * b));
        }
    }
}
