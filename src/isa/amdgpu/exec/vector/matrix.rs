//! Matrix products (`v_mfma_*`, `v_wmma_*`), whose operands are spread over all lanes whatever `exec` is.
//!
//! Each product is added in turn, in the precision of the sums. A real GPU adds 16-bit products
//! in groups, so its last bits may differ.

use super::super::LANES;
use super::super::rows::{Row, each, field, join};
use super::super::wave::Wave;
use super::float::to_half;
use super::narrow::{from_brain, from_byte, to_brain};
use super::sources::from_half;
use crate::isa::amdgpu::decode::{Broadcast, Element, Instruction, Matrix, Operand, Select, Type};

/// The most registers that an operand has.
const MAX_WORDS: usize = 32;

pub fn multiply(it: &Instruction, shape: Matrix, wave: &mut Wave) {
    let [size, depth, blocks] = [shape.size, shape.depth, shape.blocks].map(usize::from);
    let is_double = shape.element == Element::F64;
    let broadcast = if is_double { Broadcast::default() } else { it.modifiers.broadcast };
    let (a, b) = (wave.wide_row(it.src[0]), wave.wide_row(it.src[1]));
    let is_splat = !is_double && matches!(it.src[2], Operand::Constant(_));
    let mut sums: [Row; MAX_WORDS] =
        std::array::from_fn(|word| wave.row(it.src[2], if is_splat { 0 } else { word }));

    let signs = it.modifiers.src.map(|source| if source.neg { -1.0 } else { 1.0 });
    let per_lane = size * depth * blocks / LANES;
    let factor_lane = |block, line, k| line + size * (block + blocks * (k / per_lane));
    for block in 0..blocks {
        let group = (1 << broadcast.cbsz) - 1;
        let a_block = (block & !group | usize::from(broadcast.abid) & group) % blocks;
        for (i, j) in (0..size).flat_map(|i| (0..size).map(move |j| (i, j))) {
            let factors = (0..depth).map(|k| {
                let b_lane = shared_lane(broadcast.blgp, factor_lane(block, j, k));
                let left = item(shape.element, a[factor_lane(a_block, i, k)], k % per_lane, true);
                [left * signs[0] * signs[1], item(shape.right, b[b_lane], k % per_lane, true)]
            });
            let (index, lane) = sum_place(shape, block, i, j);
            if is_double {
                let start = f64::from_bits(join(sums[2 * index][lane], sums[2 * index + 1][lane]));
                let sum = factors.fold(start * signs[2], |sum, [a, b]| a.mul_add(b, sum)).to_bits();
                (sums[2 * index][lane], sums[2 * index + 1][lane]) =
                    (sum as u32, (sum >> 32) as u32);
            } else {
                sums[index][lane] =
                    factors.fold(sums[index][lane], |sum, [a, b]| match shape.element {
                        Element::I8 => sum.wrapping_add_signed((a * b) as i32),
                        _ => (a as f32).mul_add(b as f32, f32::from_bits(sum)).to_bits(),
                    });
            }
        }
    }
    for (word, row) in sums.iter().enumerate().take(it.dst.count().into()) {
        wave.set_row(it.dst, word, row, u64::MAX);
    }
}

/// Lane N of each 16 holds row N of the first matrix and column N of the second. The sums fill the
/// lanes row by row, and then the next register; one of 16 bits takes half of its place.
pub fn multiply_in_wave(it: &Instruction, sum: Type, element: Element, wave: &mut Wave) {
    let (width, per_word) = (wave.width(), 32 / usize::from(element.bits()));
    let [a, b] = [0, 1]
        .map(|index| -> [Row; 8] { std::array::from_fn(|word| wave.row(it.src[index], word)) });
    let factor = |index: usize, lane: usize, k: usize| {
        let (source, word) = (it.modifiers.src[index], [&a, &b][index][k / per_word][lane]);
        let value = item(element, word.into(), k % per_word, source.neg);
        if sum.is_float() && [source.neg, source.neg_high][k % 2] { -value } else { value }
    };
    let start = it.modifiers.src[2];
    let shift = if sum.is_16_bit() && start.select == Select::Half(1) { 16 } else { 0 };
    let is_splat = matches!(it.src[2], Operand::Constant(_));
    let rows: Vec<Row> = (0..it.dst.count().into())
        .map(|word| {
            let (starts, old) =
                (wave.row(it.src[2], if is_splat { 0 } else { word }), wave.row(it.dst, word));
            each(|lane| {
                let line = lane & !15 | ((word * width + lane) / 16 % 16);
                let products = (0..16).map(|k| factor(0, line, k) * factor(1, lane, k));
                let bits = if is_splat { starts[lane] } else { starts[lane] >> shift };
                let first = match sum {
                    Type::F32 => f32::from_bits(bits).into(),
                    Type::F16 => from_half(bits),
                    Type::Bf16 => from_brain(bits),
                    _ => f64::from(bits as i32),
                };
                if !sum.is_float() {
                    let total = first + products.sum::<f64>();
                    let clamps = it.modifiers.result.clamp;
                    return if clamps { total as i32 as u32 } else { total as i64 as u32 };
                }
                let first = if start.neg_high { first.abs() } else { first };
                let first = if start.neg { -first } else { first } as f32;
                let total = products.fold(first, |total, next| (f64::from(total) + next) as f32);
                let placed = |half: u32| old[lane] & !(0xffff << shift) | half << shift;
                match sum {
                    Type::F32 => total.to_bits(),
                    Type::F16 => placed(to_half(total.into())),
                    _ => placed(to_brain(total.into())),
                }
            })
        })
        .collect();
    for (word, row) in rows.iter().enumerate() {
        wave.set_row(it.dst, word, row, u64::MAX);
    }
}

/// One of the factors that a lane holds. `signed` matters only for integers.
fn item(element: Element, bits: u64, index: usize, signed: bool) -> f64 {
    let width = u32::from(element.bits());
    let part = |signed| field(bits, width * index as u32, width, signed) as u32;
    match element {
        Element::I4 | Element::I8 => (part(signed) as i32).into(),
        Element::Fp8 | Element::Bf8 => from_byte(element, part(false)),
        Element::Bf16 => from_brain(part(false)),
        Element::F16 => from_half(part(false)),
        Element::Xf32 => f32::from_bits(part(false) & !0x1fff).into(),
        Element::F32 => f32::from_bits(part(false)).into(),
        Element::F64 => f64::from_bits(bits),
    }
}

/// The lane whose second source stands in for that of `lane`.
fn shared_lane(pattern: u8, lane: usize) -> usize {
    match pattern {
        0 => lane,
        1 => lane % 32,
        2 => lane % 32 + 32,
        3 => (lane + 16) % LANES,
        group => lane % 16 + 16 * usize::from(group - 4),
    }
}

/// Which of a lane's sums is row `i`, column `j` of a block, and which lane's.
fn sum_place(shape: Matrix, block: usize, i: usize, j: usize) -> (usize, usize) {
    let size = usize::from(shape.size);
    if shape.element == Element::F64 {
        return (i / 4, 16 * (i % 4) + size * block + j);
    }
    // Runs of four rows fill the lanes, and then the next four registers.
    let position = (block * size + i) / 4 * size + j;
    (position / LANES * 4 + i % 4, position % LANES)
}
