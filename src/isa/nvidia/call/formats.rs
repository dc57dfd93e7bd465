//! Arithmetic in each floating-point format, with any rounding.

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Half,
    Single,
    Double,
    Bfloat,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add(u64, u64),
    Multiply(u64, u64),
    Fused(u64, u64, u64),
}

/// Evaluates an expression with `$type` standing for the type of a format.
macro_rules! in_format {
    ($format:expr, $type:ident => $body:expr) => {
        in_format!($format, $type => $body, Half Half, Single Single, Double Double, Bfloat BFloat)
    };
    ($format:expr, $type:ident => $body:expr, $($variant:ident $actual:ident),*) => {
        match $format {
            $(Format::$variant => {
                type $type = $actual;
                $body
            })*
        }
    };
}

impl Format {
    /// The format that has this number in a conversion.
    pub fn numbered(number: u64) -> Option<Self> {
        let all = [Self::Half, Self::Single, Self::Double, Self::Bfloat];
        all.get((number as usize).checked_sub(1)?).copied()
    }

    pub fn words(self) -> u8 {
        if self == Self::Double { 2 } else { 1 }
    }

    pub fn sign(self) -> u64 {
        1 << (in_format!(self, F => F::BITS) - 1)
    }

    /// A number's exact value.
    pub fn value(self, bits: u64) -> Quad {
        let bits = bits & (self.sign() | (self.sign() - 1));
        in_format!(self, F => F::from_bits(bits.into()).convert(&mut false).value)
    }

    pub fn rounded(self, value: Quad, round: Round) -> u64 {
        in_format!(self, F => self.result::<F>(value.convert_r(round, &mut false).value))
    }

    pub fn compute(self, operation: Operation, round: Round) -> u64 {
        in_format!(self, F => {
            let number = |bits: u64| F::from_bits(bits.into());
            let result = match operation {
                Operation::Add(a, b) => number(a).add_r(number(b), round),
                Operation::Multiply(a, b) => number(a).mul_r(number(b), round),
                Operation::Fused(a, b, c) => number(a).mul_add_r(number(b), number(c), round),
            };
            self.result(result.value)
        })
    }

    /// Zero in place of a number that is too small for all its digits.
    pub fn flushed(self, bits: u64) -> u64 {
        let is_tiny = in_format!(self, F => F::from_bits(bits.into()).is_denormal());
        if is_tiny { bits & self.sign() } else { bits }
    }

    /// Only a double that is no number keeps its other bits.
    fn result<F: Float>(self, value: F) -> u64 {
        if value.is_nan() && self != Self::Double {
            self.sign() - 1
        } else {
            value.to_bits() as u64
        }
    }
}
