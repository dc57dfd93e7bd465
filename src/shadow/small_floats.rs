//! Floating-point formats that are narrower than `float`, and conversion to and from it.

use crate::isa::{Error, Result};

/// Every value of every format is exactly that of some `float`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    has_sign: bool,
    exponent_bits: u8,
    fraction_bits: u8,
    /// The bits below the fraction, which may hold anything.
    padding_bits: u8,
    bias: u8,
    specials: Specials,
}

/// Which codes stand for no finite number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Specials {
    /// The highest exponent has the infinities and the NaNs.
    Ieee,
    /// The highest magnitude is NaN.
    HighestIsNan,
    NegativeZeroIsNan,
    None,
}

impl Format {
    pub const HALF: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub const BFLOAT16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub const TFLOAT32: Self = Self { padding_bits: 13, ..Self::new(8, 10, 127, Specials::Ieee) };
    pub const E5M2: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub const E5M2_FNUZ: Self = Self::new(5, 2, 16, Specials::NegativeZeroIsNan);
    pub const E4M3: Self = Self::new(4, 3, 7, Specials::HighestIsNan);
    pub const E4M3_FNUZ: Self = Self::new(4, 3, 8, Specials::NegativeZeroIsNan);
    pub const UE4M3: Self = Self { has_sign: false, ..Self::E4M3 };
    pub const E8M0: Self = Self { has_sign: false, ..Self::new(8, 0, 127, Specials::HighestIsNan) };
    pub const E3M2: Self = Self::new(3, 2, 3, Specials::None);
    pub const E2M3: Self = Self::new(2, 3, 1, Specials::None);
    pub const E2M1: Self = Self::new(2, 1, 1, Specials::None);

    const fn new(exponent_bits: u8, fraction_bits: u8, bias: u8, specials: Specials) -> Self {
        Self { has_sign: true, exponent_bits, fraction_bits, padding_bits: 0, bias, specials }
    }

    pub fn bits(self) -> u8 {
        u8::from(self.has_sign) + self.exponent_bits + self.fraction_bits + self.padding_bits
    }

    /// The bytes that one number takes when it is stored alone.
    pub fn size(self) -> u8 {
        self.bits().div_ceil(8)
    }

    /// The number that is stored in the low bits of `stored`.
    pub fn decode(self, stored: u32) -> f32 {
        let code = stored >> self.padding_bits;
        let is_negative = self.has_sign && code & self.sign_bit() != 0;
        let magnitude = code & (self.sign_bit() - 1);
        let value = match self.specials {
            Specials::NegativeZeroIsNan if is_negative && magnitude == 0 => return f32::NAN,
            Specials::Ieee if magnitude == self.largest() + 1 => f32::INFINITY,
            _ if magnitude > self.largest() => return f32::NAN,
            _ => self.finite(magnitude) as f32,
        };
        if is_negative { -value } else { value }
    }

    /// What stores the nearest number, with ties to even. `None` if the format has none near.
    pub fn encode(self, value: f32) -> Option<u32> {
        let beyond = self.largest() + 1;
        if value.is_nan() {
            return match self.specials {
                Specials::Ieee | Specials::HighestIsNan => {
                    Some((self.sign_bit() - 1) << self.padding_bits)
                }
                Specials::NegativeZeroIsNan => Some(self.sign_bit()),
                Specials::None => None,
            };
        }
        let magnitude = self.nearest(value.abs().into());
        let is_missing = magnitude == beyond && self.specials != Specials::Ieee
            || value < 0.0 && !self.has_sign
            || value == 0.0 && self.finite(0) != 0.0;
        let keeps_sign = magnitude != 0 || self.specials != Specials::NegativeZeroIsNan;
        let is_negative = self.has_sign && value.is_sign_negative() && keeps_sign;
        let sign = if is_negative { self.sign_bit() } else { 0 };
        (!is_missing).then_some((sign | magnitude) << self.padding_bits)
    }

    /// The bytes of the `float` that equals the number with these bytes.
    pub fn widen(self, stored: &[u8]) -> Vec<u8> {
        self.decode(crate::bytes::little_endian(stored) as u32).to_le_bytes().to_vec()
    }

    /// The bytes to store, when `data` is written at this offset in such a `float`.
    pub fn narrow(self, offset: u64, data: &[u8]) -> Result<Vec<u8>> {
        let (0, Ok(bytes)) = (offset, data.try_into()) else { return Err(only_whole()) };
        let value = f32::from_le_bytes(bytes);
        let stored = self.encode(value).ok_or_else(|| {
            Error::Refused(format!("the variable's type cannot hold the value {value}"))
        })?;
        Ok(stored.to_le_bytes()[..self.size().into()].to_vec())
    }

    fn sign_bit(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The code of the largest finite number.
    fn largest(self) -> u32 {
        let specials = match self.specials {
            Specials::Ieee => 1 << self.fraction_bits,
            Specials::HighestIsNan => 1,
            Specials::NegativeZeroIsNan | Specials::None => 0,
        };
        self.sign_bit() - 1 - specials
    }

    /// The value of a code without a sign, as though none were special.
    fn finite(self, magnitude: u32) -> f64 {
        let one = 1 << self.fraction_bits;
        let (exponent, significand) = match magnitude / one {
            0 if self.fraction_bits > 0 => (1, magnitude),
            exponent => (exponent as i32, one + magnitude % one),
        };
        let scale = exponent - i32::from(self.bias) - i32::from(self.fraction_bits);
        f64::from(significand) * 2f64.powi(scale)
    }

    /// The code of a magnitude, or the one after the largest if it overflows.
    fn nearest(self, value: f64) -> u32 {
        let (mut low, mut high) = (0, self.largest() + 1);
        while low < high {
            let code = low.midpoint(high);
            let halfway = self.finite(code).midpoint(self.finite(code + 1));
            if value < halfway || value == halfway && code % 2 == 0 {
                high = code;
            } else {
                low = code + 1;
            }
        }
        low
    }
}

/// Refuses a read of part of such a `float`, whose bytes would be taken for the program's.
pub fn check_whole(offset: u64, length: usize) -> Result<()> {
    if offset == 0 && length >= size_of::<f32>() { Ok(()) } else { Err(only_whole()) }
}

fn only_whole() -> Error {
    Error::Refused("this variable is shown as a float, which is read and set as a whole".into())
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn sixteen_bits_convert_as_the_half_crate_does() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for code in 0..=u16::MAX {
            assert!(same(Format::HALF.decode(code.into()), f16::from_bits(code).to_f32()));
            assert!(same(Format::BFLOAT16.decode(code.into()), bf16::from_bits(code).to_f32()));
        }
        // The steps land on ties too.
        let values = (0..=u32::MAX).step_by(0x3000).map(f32::from_bits);
        for value in values.filter(|value| !value.is_nan()) {
            assert_eq!(Format::HALF.encode(value), Some(f16::from_f32(value).to_bits().into()));
            let expected = bf16::from_f32(value).to_bits().into();
            assert_eq!(Format::BFLOAT16.encode(value), Some(expected));
        }
    }

    #[test]
    fn the_narrowest_formats_have_their_published_ranges() {
        let power = |exponent| 2f64.powi(exponent) as f32;
        for (format, smallest, largest, nans) in [
            (Format::E4M3, power(-9), 448.0, 2),
            (Format::UE4M3, power(-9), 448.0, 1),
            (Format::E4M3_FNUZ, power(-10), 240.0, 1),
            (Format::E5M2, power(-16), 57344.0, 6),
            (Format::E5M2_FNUZ, power(-17), 57344.0, 1),
            (Format::E8M0, power(-127), power(127), 1),
            (Format::E3M2, 0.0625, 28.0, 0),
            (Format::E2M3, 0.125, 7.5, 0),
            (Format::E2M1, 0.5, 6.0, 0),
        ] {
            let values = Vec::from_iter((0..1 << format.bits()).map(|code| format.decode(code)));
            let positive = || values.iter().copied().filter(|it| it.is_finite() && *it > 0.0);
            assert_eq!(positive().reduce(f32::min), Some(smallest), "{format:?}");
            assert_eq!(positive().reduce(f32::max), Some(largest), "{format:?}");
            assert_eq!(values.iter().filter(|value| value.is_nan()).count(), nans, "{format:?}");
            for (code, value) in (0..).zip(&values).filter(|(_, value)| !value.is_nan()) {
                assert_eq!(format.encode(*value), Some(code), "{format:?}");
            }
            let nan = format.encode(f32::NAN).map(|code| format.decode(code).is_nan());
            assert_eq!(nan, (nans > 0).then_some(true), "{format:?}");
        }
    }

    #[test]
    fn a_value_that_a_format_lacks_is_refused() {
        assert_eq!(Format::E4M3.encode(464.0), Some(0x7e));
        assert_eq!(Format::E4M3.encode(465.0), None);
        assert_eq!(Format::E8M0.encode(0.0), None);
        assert_eq!(Format::E8M0.encode(-1.0), None);
        assert_eq!(Format::E4M3_FNUZ.encode(-1e-9), Some(0));
        assert!(Format::HALF.narrow(2, &[0; 2]).is_err());
    }

    #[test]
    fn padding_is_ignored() {
        assert_eq!(Format::TFLOAT32.decode(1f32.to_bits() + 0x1000), 1.0);
        assert_eq!(Format::TFLOAT32.narrow(0, &(-2.5f32).to_le_bytes()).unwrap(), [0, 0, 32, 192]);
    }
}
