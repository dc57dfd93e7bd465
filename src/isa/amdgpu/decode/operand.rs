//! The numbers that stand for registers and constants in operand fields.

use super::instruction::{Operand, scalar};
use super::op::Type;
use crate::isa::amdgpu::target::{Generation, Target};

/// The number that says that a literal follows the instruction.
pub const LITERAL: u32 = 255;

/// The inline constants from number 240 on, each with its bits as f16, f32, f64 and bf16.
pub const FLOATS: [(&str, [u64; 4]); 9] = [
    ("0.5", [0x3800, 0x3f00_0000, 0x3fe0 << 48, 0x3f00]),
    ("-0.5", [0xb800, 0xbf00_0000, 0xbfe0 << 48, 0xbf00]),
    ("1.0", [0x3c00, 0x3f80_0000, 0x3ff0 << 48, 0x3f80]),
    ("-1.0", [0xbc00, 0xbf80_0000, 0xbff0 << 48, 0xbf80]),
    ("2.0", [0x4000, 0x4000_0000, 0x4000 << 48, 0x4000]),
    ("-2.0", [0xc000, 0xc000_0000, 0xc000 << 48, 0xc000]),
    ("4.0", [0x4400, 0x4080_0000, 0x4010 << 48, 0x4080]),
    ("-4.0", [0xc400, 0xc080_0000, 0xc010 << 48, 0xc080]),
    ("0.15915494", [0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882, 0x3e22]),
];

/// Which column of [`FLOATS`] an operand of this type gets.
pub fn precision(of: Type) -> usize {
    match of {
        Type::F16 | Type::F16x2 => 0,
        Type::U64 | Type::I64 | Type::F64 => 2,
        Type::Bf16 | Type::Bf16x2 => 3,
        _ => 1,
    }
}

/// Runs of scalar registers are aligned: the hardware ignores the number's low bits.
pub fn scalar_registers(target: Target, number: u32, of: Type) -> Option<Operand> {
    let count = of.registers();
    if count == 0 {
        return Some(Operand::None);
    }
    let number = match (number as u16, target.generation()) {
        (scalar::NULL, Generation::Gfx10) | (scalar::M0, Generation::Gfx11) => {
            return Some(Operand::Computed(scalar::NULL));
        }
        // gfx11 has swapped the two.
        (scalar::NULL, Generation::Gfx11) => scalar::M0,
        (number, _) => number,
    };
    let first = number & !(u16::from(count.min(4)) - 1);
    let last = first + u16::from(count) - 1;
    let fits = match first {
        _ if first < target.scalar_registers() => last < target.scalar_registers(),
        scalar::TRAP_TEMPORARIES..scalar::M0 => last < scalar::M0,
        scalar::M0 => count == 1,
        scalar::NULL | scalar::COUNT.. => false,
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
pub fn source(target: Target, number: u32, of: Type, literal: Option<u32>) -> Option<Operand> {
    let integer = |value: i64| match precision(of) {
        2 => Operand::Constant(value as u64),
        _ => Operand::Constant((value as u32).into()),
    };
    match number {
        _ if of == Type::Void => Some(Operand::None),
        0..128 => scalar_registers(target, number, of),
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
