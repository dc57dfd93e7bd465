//! The numbers that stand for registers and constants in operand fields.

use super::instruction::{Operand, scalar};
use super::op::Type;

/// The number that says that a literal follows the instruction.
pub const LITERAL: u32 = 255;

/// The inline constants from number 240 on, each with its bits as f16, f32 and f64.
pub const FLOATS: [(&str, [u64; 3]); 9] = [
    ("0.5", [0x3800, 0x3f00_0000, 0x3fe0 << 48]),
    ("-0.5", [0xb800, 0xbf00_0000, 0xbfe0 << 48]),
    ("1.0", [0x3c00, 0x3f80_0000, 0x3ff0 << 48]),
    ("-1.0", [0xbc00, 0xbf80_0000, 0xbff0 << 48]),
    ("2.0", [0x4000, 0x4000_0000, 0x4000 << 48]),
    ("-2.0", [0xc000, 0xc000_0000, 0xc000 << 48]),
    ("4.0", [0x4400, 0x4080_0000, 0x4010 << 48]),
    ("-4.0", [0xc400, 0xc080_0000, 0xc010 << 48]),
    ("0.15915494", [0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882]),
];

/// Which column of [`FLOATS`] an operand of this type gets.
pub fn precision(of: Type) -> usize {
    match of {
        Type::F16 | Type::F16x2 => 0,
        Type::U64 | Type::I64 | Type::F64 => 2,
        _ => 1,
    }
}

/// Runs of scalar registers are aligned: the hardware ignores the number's low bits.
pub fn scalar_registers(number: u32, of: Type) -> Option<Operand> {
    let count = of.registers();
    if count == 0 {
        return Some(Operand::None);
    }
    let first = number as u16 & !(u16::from(count.min(4)) - 1);
    let last = first + u16::from(count) - 1;
    let fits = match first {
        0..scalar::FLAT_SCRATCH => last < scalar::FLAT_SCRATCH,
        scalar::TRAP_TEMPORARIES..scalar::M0 => last < scalar::M0,
        scalar::M0 => count == 1,
        125 | scalar::COUNT.. => false,
        _ => count <= 2,
    };
    fits.then_some(Operand::Scalar { first, count })
}

pub fn vector_registers(number: u32, of: Type, accumulator: bool) -> Option<Operand> {
    let (first, count) = (number as u16, of.registers());
    match count {
        0 => Some(Operand::None),
        _ if first + u16::from(count) > 256 => None,
        _ if accumulator => Some(Operand::Accumulator { first, count }),
        _ => Some(Operand::Vector { first, count }),
    }
}

/// A source field of up to nine bits. `literal` is the word after the instruction, if it may
/// have one.
pub fn source(number: u32, of: Type, literal: Option<u32>) -> Option<Operand> {
    let integer = |value: i64| match precision(of) {
        2 => Operand::Constant(value as u64),
        _ => Operand::Constant((value as u32).into()),
    };
    match number {
        _ if of == Type::Void => Some(Operand::None),
        0..128 => scalar_registers(number, of),
        128..=192 => Some(integer(i64::from(number) - 128)),
        193..=208 => Some(integer(192 - i64::from(number))),
        235..=238 | 251..=253 => Some(Operand::Computed(number as u16)),
        240..=248 => Some(Operand::Constant(FLOATS[number as usize - 240].1[precision(of)])),
        LITERAL => literal.map(|word| {
            Operand::Constant(match of {
                Type::F64 => u64::from(word) << 32,
                Type::I64 => word as i32 as u64,
                _ => word.into(),
            })
        }),
        256.. => vector_registers(number - 256, of, false),
        _ => None,
    }
}
