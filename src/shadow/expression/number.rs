//! The types of numbers, and their arithmetic as gdb does it.

use std::fmt;

use super::operator::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Bool,
    Integer { size: u8, is_signed: bool },
    Half,
    Bfloat16,
    Float,
    Double,
}

/// A number of some [`Number`] type, which it fits exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Integer(i128),
    Real(f64),
}

impl Value {
    pub fn is_true(self) -> bool {
        self.real() != 0.0
    }

    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// The low bits of an integer.
    pub(super) fn bits(self) -> Option<u64> {
        if let Self::Integer(value) = self { Some(value as u64) } else { None }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Integer(value.into())
    }
}

impl Number {
    pub(super) const INT: Self = Self::Integer { size: 4, is_signed: true };
    pub(super) const LONG: Self = Self::Integer { size: 8, is_signed: true };
    pub(super) const ADDRESS: Self = Self::Integer { size: 8, is_signed: false };

    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Integer { size, .. } => size.into(),
            Self::Half | Self::Bfloat16 => 2,
            Self::Float => 4,
            Self::Double => 8,
        }
    }

    pub fn is_real(self) -> bool {
        !matches!(self, Self::Bool | Self::Integer { .. })
    }

    pub(super) fn is_narrow_real(self) -> bool {
        matches!(self, Self::Half | Self::Bfloat16)
    }

    /// The type that an operand has in arithmetic.
    pub(super) fn promoted(self) -> Self {
        if !self.is_real() && self.size() < 4 { Self::INT } else { self }
    }

    /// The type in which two operands meet.
    pub(super) fn common(self, other: Self) -> Self {
        let rank = |it: &Self| {
            (it.is_real(), it.size(), matches!(it, Self::Integer { is_signed: false, .. }))
        };
        std::cmp::max_by_key(other.promoted(), self.promoted(), rank)
    }

    /// The number that has these bits in memory.
    pub fn decode(self, bits: u64) -> Value {
        match self {
            Self::Bool => Value::Integer((bits as u8).into()),
            Self::Integer { size, is_signed } => extend(bits, 8 * u32::from(size), is_signed),
            Self::Half => Value::Real(half::f16::from_bits(bits as u16).into()),
            Self::Bfloat16 => Value::Real(half::bf16::from_bits(bits as u16).into()),
            Self::Float => Value::Real(f32::from_bits(bits as u32).into()),
            Self::Double => Value::Real(f64::from_bits(bits)),
        }
    }

    /// The bits that a number has in memory.
    pub fn encode(self, value: Value) -> u64 {
        match (self, value) {
            (_, Value::Integer(value)) => value as u64 & u64::MAX >> (64 - 8 * self.size()),
            (Self::Half, Value::Real(value)) => half::f16::from_f64(value).to_bits().into(),
            (Self::Bfloat16, Value::Real(value)) => half::bf16::from_f64(value).to_bits().into(),
            (Self::Float, Value::Real(value)) => (value as f32).to_bits().into(),
            (_, Value::Real(value)) => value.to_bits(),
        }
    }

    /// `None` for a real that no integer is near. gdb makes an integer of a real before it makes a `bool`.
    pub(super) fn convert(self, value: Value) -> Option<Value> {
        Some(match (self, value) {
            (Self::Float, Value::Integer(value)) => Value::Real((value as f32).into()),
            (Self::Float, Value::Real(value)) => Value::Real((value as f32).into()),
            (Self::Half | Self::Bfloat16 | Self::Double, _) => Value::Real(value.real()),
            (_, Value::Real(value)) if value.abs() < i64::MAX as f64 => {
                return self.convert(Value::Integer(value as i128));
            }
            (_, Value::Real(_)) => return None,
            (Self::Bool, Value::Integer(value)) => (value != 0).into(),
            (_, Value::Integer(value)) => self.decode(value as u64),
        })
    }

    /// Whether a value is so small that this type holds it with fewer digits, which gdb cuts off.
    pub(super) fn is_subnormal(self, value: Value) -> bool {
        match self {
            Self::Float => (value.real() as f32).is_subnormal(),
            _ => value.real().is_subnormal(),
        }
    }

    /// Combines two numbers of this type, or a number and a count of bits. `None` where gdb fails or warns.
    pub(super) fn combine(self, operator: Operator, left: Value, right: Value) -> Option<Value> {
        use Operator::*;
        let result = match (operator, left, right) {
            (Equal, ..) => return Some((left == right).into()),
            (NotEqual, ..) => return Some((left != right).into()),
            (Less, ..) => return Some((left < right).into()),
            (Greater, ..) => return Some((left > right).into()),
            (AtMost, ..) => return Some((left <= right).into()),
            (AtLeast, ..) => return Some((left >= right).into()),
            // Rounding such a result of two floats a second time does it no harm.
            (_, Value::Real(left), Value::Real(right)) => Value::Real(match operator {
                Add => left + right,
                Subtract => left - right,
                Multiply => left * right,
                _ => left / right,
            }),
            (_, Value::Integer(left), Value::Integer(right)) => {
                Value::Integer(self.combine_integers(operator, left, right)?)
            }
            _ => return None,
        };
        self.convert(result)
    }

    fn combine_integers(self, operator: Operator, left: i128, right: i128) -> Option<i128> {
        use Operator::*;
        let is_shift = matches!(operator, ShiftLeft | ShiftRight);
        let is_division = matches!(operator, Divide | Remainder);
        if is_shift && !(0..8 * self.size() as i128).contains(&right)
            || is_division && (left, right) == (i64::MIN.into(), -1)
        {
            return None;
        }
        match operator {
            Add => Some(left + right),
            Subtract => Some(left - right),
            Multiply => Some(left.wrapping_mul(right)),
            Divide => left.checked_div(right),
            Remainder => left.checked_rem(right),
            ShiftLeft => Some(left << right),
            ShiftRight => Some(left >> right),
            BitAnd => Some(left & right),
            BitOr => Some(left | right),
            BitXor => Some(left ^ right),
            _ => None,
        }
    }

    /// A value with as many digits as tell it from its neighbours in this type.
    pub fn show(self, value: Value) -> impl fmt::Display {
        let text = match value {
            Value::Integer(value) => value.to_string(),
            Value::Real(value) if self == Self::Double => format!("{value:?}"),
            Value::Real(value) => format!("{:?}", value as f32),
        };
        text.strip_suffix(".0").unwrap_or(&text).to_lowercase()
    }
}

/// The integer in so many low bits.
pub(super) fn extend(bits: u64, count: u32, is_signed: bool) -> Value {
    let top = bits << (64 - count);
    Value::Integer(if is_signed {
        (top as i64 >> (64 - count)).into()
    } else {
        (top >> (64 - count)).into()
    })
}
