//! Seeded random machine code that covers every opcode.

use wavestub::isa::amdgpu::target::{Generation, Target};

use crate::support::random::Random;

/// A field's lowest bit and its width.
type Field = (u32, u32);

/// The bits that tell an encoding, its opcode field, and its other fields.
type Layout = (u128, Field, &'static [Field]);

/// Each with some more fields.
type Layouts = &'static [(Layout, &'static [Field])];

#[rustfmt::skip]
const SDWA: &[Field] = &[
    (32, 8), (40, 3), (43, 1), (44, 1), (45, 1), (46, 2), (48, 2), (50, 1), (51, 1), (52, 1),
    (53, 1), (55, 1), (56, 2), (58, 1), (59, 1), (60, 1), (61, 1), (63, 1),
];
#[rustfmt::skip]
const DPP: &[Field] = &[
    (32, 8), (40, 4), (44, 3), (48, 1), (51, 1), (52, 1), (53, 1), (54, 1), (55, 1), (56, 8),
];
#[rustfmt::skip]
const VOP3: &[Field] = &[
    (0, 8), (8, 3), (11, 3), (14, 1), (15, 1), (32, 9), (41, 9), (50, 9), (59, 2), (61, 3),
];
#[rustfmt::skip]
const FLAT: &[Field] = &[
    (0, 11), (11, 1), (16, 1), (17, 1), (32, 8), (40, 8), (48, 7), (55, 1), (56, 8),
];
const FLAT_11: &[Field] = &[(0, 12), (13, 3), (32, 8), (40, 8), (56, 8)];
const BUFFER: &[Field] = &[(0, 12), (12, 2), (14, 1), (32, 8), (40, 8), (48, 5), (55, 1), (56, 8)];
const DS: &[Field] = &[(0, 16), (32, 8), (40, 8), (48, 8), (56, 8)];
const LATE_DPP: &[Field] = &[(64, 8), (72, 4), (76, 3), (80, 1), (82, 2), (88, 8)];
const DUAL: &[Field] = &[(0, 9), (9, 8), (32, 9), (41, 8), (49, 7), (56, 8), (64, 32)];

#[rustfmt::skip]
const COMMON: Layouts = &[
    ((0x8000_0000, (23, 7), &[(0, 8), (8, 8), (16, 7), (32, 32)]), &[]),
    ((0xb000_0000, (23, 5), &[(0, 6), (6, 10), (16, 7), (32, 32)]), &[]),
    ((0xbe80_0000, (8, 7), &[(0, 8), (16, 7), (32, 32)]), &[]),
    ((0xbf00_0000, (16, 7), &[(0, 8), (8, 8), (32, 32)]), &[]),
    ((0xbf80_0000, (16, 6), &[(0, 4), (4, 12)]), &[]),
    ((0x0000_0000, (25, 6), &[(9, 8), (17, 8)]), &[(0, 9), (32, 32)]),
    ((0x0000_00fa, (25, 6), &[(9, 8), (17, 8)]), DPP),
    ((0x7e00_0000, (9, 7), &[(17, 8)]), &[(0, 9), (32, 32)]),
    ((0x7e00_0100, (9, 7), &[(17, 7)]), &[(0, 7)]),
    ((0x7e00_00fa, (9, 7), &[(17, 8)]), DPP),
    ((0x7c00_0000, (17, 8), &[(9, 8)]), &[(0, 9), (32, 32)]),
];

#[rustfmt::skip]
const BEFORE_GFX11: Layouts = &[
    ((0x0000_00f9, (25, 6), &[(9, 8), (17, 8)]), SDWA),
    ((0x7e00_00f9, (9, 7), &[(17, 8)]), SDWA),
    ((0x7c00_00f9, (17, 8), &[(9, 8)]), SDWA),
    ((0xdc00_0000, (18, 7), FLAT), &[]),
    ((0xdc00_4000, (18, 7), FLAT), &[(12, 1)]),
    ((0xdc00_8000, (18, 7), FLAT), &[(12, 1)]),
    ((0xdc00_4000 | 0x7f << 48, (18, 7), FLAT), &[(12, 1)]),
];

#[rustfmt::skip]
const GFX9: Layouts = &[
    ((0xc000_0000, (18, 8), &[(0, 6), (6, 7), (14, 1), (16, 1), (17, 1), (32, 20), (57, 7)]), &[]),
    ((0xd000_0000, (16, 10), VOP3), &[]),
    ((0xd000_0000 | 1 << 40, (16, 10), &[(0, 8), (32, 8), (41, 9), (50, 9)]), &[]),
    ((0xd380_0000 | 1 << 40 | 1 << 49 | 1 << 58, (16, 7), VOP3), &[]),
    ((0xd380_4000 | 3 << 59, (16, 7), &[(0, 8), (32, 9)]), &[]),
    ((0xd800_0000, (17, 8), DS), &[(16, 1), (25, 1)]),
    ((0xd801_0000, (17, 8), &[(0, 16), (32, 8)]), &[]),
    ((0xdc00_6000, (18, 6), FLAT), &[(12, 1), (25, 1)]),
    ((0xdc00_8000 | 0x7f << 48, (18, 7), FLAT), &[(12, 1), (25, 1)]),
    ((0xe000_0000, (18, 7), BUFFER), &[(15, 1), (17, 1)]),
    ((0xe800_0000, (15, 4), BUFFER), &[(19, 7), (54, 1)]),
];

#[rustfmt::skip]
const RDNA: Layouts = &[
    ((0xf400_0000, (18, 6), &[(0, 6), (6, 7), (13, 2), (16, 1), (32, 20), (57, 7)]), &[]),
    ((0xf400_0000 | 0x7c << 57, (18, 4), &[(0, 6), (6, 7), (32, 20), (57, 1)]), &[]),
    ((0x0000_00e9, (25, 6), &[(9, 8), (17, 8), (32, 8), (40, 24)]), &[]),
    ((0x7e00_00ea, (9, 7), &[(17, 8), (32, 8), (40, 24)]), &[]),
    ((0xd400_0000, (16, 10), VOP3), &[(64, 32)]),
    ((0xd400_0000 | 1 << 40, (16, 10), &[(0, 8), (32, 8), (41, 9), (50, 9), (64, 32)]), &[]),
    ((0xd400_007e, (16, 8), &[(8, 2), (32, 9), (41, 9), (61, 2), (64, 32)]), &[]),
    ((0xcc00_0000 | 1 << 40 | 1 << 49 | 1 << 58, (16, 7), VOP3), &[]),
    ((0xcc00_4000 | 3 << 59, (16, 6), &[(0, 8), (32, 9), (41, 9), (64, 32)]), &[]),
    ((0xd800_0000, (18, 8), DS), &[(17, 1)]),
    ((0xd802_0000, (18, 5), &[(0, 16), (32, 8)]), &[]),
    ((0xe000_0000, (18, 7), BUFFER), &[(15, 1), (54, 1)]),
];

#[rustfmt::skip]
const GFX10: Layouts = &[
    ((0xdc00_0000 | 0x7d << 48, (18, 7), FLAT), &[(12, 1)]),
    ((0xdc00_4000 | 0x7d << 48, (18, 6), FLAT), &[(12, 1)]),
    ((0xdc00_8000 | 0x7d << 48, (18, 7), FLAT), &[(12, 1)]),
];

#[rustfmt::skip]
const GFX11: Layouts = &[
    ((0xbe80_4c80, (8, 1), &[(0, 2), (16, 7)]), &[]),
    ((0x7c00_00fa, (17, 8), &[(9, 8)]), DPP),
    ((0xd400_0000 | 0xfa << 32 | 1 << 49, (16, 10), &[(0, 8), (8, 2), (41, 8), (50, 9)]), LATE_DPP),
    ((0xd580_0000 | 0xe9 << 32, (16, 7), &[(0, 8), (61, 1), (64, 32)]), &[]),
    ((0xcc00_0000 | 0xfa << 32 | 1 << 49 | 1 << 58, (16, 6), &[(0, 8), (11, 4)]), LATE_DPP),
    ((0xcc40_4000 | 3 << 59 | 1 << 40 | 1 << 49, (16, 3), &[(0, 7), (50, 9), (61, 2)]), &[]),
    ((0xc800_0000, (17, 9), DUAL), &[]),
    ((0xdc00_0000 | 0x7c << 48, (18, 7), FLAT_11), &[]),
    ((0xdc01_0000, (18, 6), FLAT_11), &[(12, 1), (48, 7), (55, 1)]),
    ((0xdc01_0000 | 0x7c << 48, (18, 6), FLAT_11), &[(12, 1), (55, 1)]),
    ((0xdc02_0000, (18, 7), FLAT_11), &[(12, 1), (48, 7)]),
    ((0xdc02_0000 | 0x7c << 48, (18, 7), FLAT_11), &[(12, 1)]),
];

impl Random {
    /// Most opcodes need some fields to be zero and others to be aligned, so both are common.
    fn field(&mut self, (low, width): Field, density: u64) -> u128 {
        let value = match self.bits() % 8 {
            _ if self.bits() % 8 >= density => 0,
            0 => u64::MAX,
            1..4 if width > 4 => self.bits() & !3,
            _ => self.bits(),
        };
        u128::from(value & ((1 << width) - 1)) << low
    }
}

/// `count` instructions for each opcode of each layout. Many are not valid.
pub fn samples(target: Target, count: u64) -> impl Iterator<Item = u128> {
    let own = match target.generation() {
        Generation::Gfx9 => [BEFORE_GFX11, GFX9, &[]],
        Generation::Gfx10 => [BEFORE_GFX11, RDNA, GFX10],
        _ => [RDNA, GFX11, &[]],
    };
    COMMON.iter().chain(own.into_iter().flatten()).flat_map(
        move |&((fixed, (low, width), fields), more)| {
            let mut random = Random(fixed as u64);
            (0..count << width).map(move |index| {
                let operands =
                    fields.iter().chain(more).map(|&field| random.field(field, index % 8 + 1));
                operands.fold(fixed | u128::from(index / count) << low, |bits, field| bits | field)
            })
        },
    )
}
