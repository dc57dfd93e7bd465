//! The types of operands.

/// How an operand's bits are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Type {
    /// There is no such operand.
    #[default]
    Void,
    U16,
    I16,
    F16,
    /// The high half of an f32.
    Bf16,
    /// An unsigned word, or untyped bits. The other unsigned types stand for untyped bits too.
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
    /// Two values side by side.
    U16x2,
    I16x2,
    F16x2,
    Bf16x2,
    F32x2,
    /// This many registers of untyped bits.
    Words(u8),
}

impl Type {
    /// How many 32-bit registers hold a value.
    pub const fn registers(self) -> u8 {
        match self {
            Self::Void => 0,
            Self::U64 | Self::I64 | Self::F64 | Self::F32x2 => 2,
            Self::Words(count) => count,
            _ => 1,
        }
    }

    /// The type of each half of a pair; any other type is its own element.
    pub const fn element(self) -> Self {
        match self {
            Self::U16x2 => Self::U16,
            Self::I16x2 => Self::I16,
            Self::F16x2 => Self::F16,
            Self::Bf16x2 => Self::Bf16,
            Self::F32x2 => Self::F32,
            other => other,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(self.element(), Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub const fn is_signed(self) -> bool {
        matches!(self.element(), Self::I16 | Self::I32 | Self::I64)
    }

    pub const fn is_16_bit(self) -> bool {
        matches!(self, Self::U16 | Self::I16 | Self::F16 | Self::Bf16)
    }

    pub const fn bits(self) -> u32 {
        if self.is_16_bit() { 16 } else { 32 * self.registers() as u32 }
    }
}

/// The type of the matrices that are multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    I4,
    I8,
    /// Four bits of exponent and three of mantissa, with no infinity and no negative zero.
    Fp8,
    /// An 8-bit float with five bits of exponent and two of mantissa.
    Bf8,
    Bf16,
    F16,
    /// An f32 of which only ten bits of mantissa count.
    Xf32,
    F32,
    F64,
}

impl Element {
    pub const fn bits(self) -> u8 {
        match self {
            Self::I4 => 4,
            Self::I8 | Self::Fp8 | Self::Bf8 => 8,
            Self::Bf16 | Self::F16 => 16,
            Self::Xf32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }
}
