//! Matrix products (`v_mfma_*`), whose operands are spread over all lanes whatever `exec` is.
//!
//! Each product is added in turn, in the precision of the sums. A real GPU adds 16-bit products
//! in groups, so its last bits may differ.

use super::super::LANES;
use super::super::rows::{Row, field, join};
use super::super::wave::Wave;
use super::sources::from_half;
use crate::isa::amdgpu::decode::{Broadcast, Element, Instruction, Matrix, Operand};

/// The most registers that an operand has.
const MOST_WORDS: usize = 32;

pub fn multiply(it: &Instruction, shape: Matrix, wave: &mut Wave) {
    let [size, depth, blocks] = [shape.size, shape.depth, shape.blocks].map(usize::from);
    let is_double = shape.element == Element::F64;
    let broadcast = if is_double { Broadcast::default() } else { it.modifiers.broadcast };
    let (a, b) = (wave.wide_row(it.src[0]), wave.wide_row(it.src[1]));
    let is_splat = !is_double && matches!(it.src[2], Operand::Constant(_));
    let mut sums: [Row; MOST_WORDS] =
        std::array::from_fn(|word| wave.row(it.src[2], if is_splat { 0 } else { word }));

    let per_lane = size * depth * blocks / LANES;
    let factor_lane = |block, line, k| line + size * (block + blocks * (k / per_lane));
    for block in 0..blocks {
        let group = (1 << broadcast.cbsz) - 1;
        let a_block = (block & !group | usize::from(broadcast.abid) & group) % blocks;
        for (i, j) in (0..size).flat_map(|i| (0..size).map(move |j| (i, j))) {
            let factors = (0..depth).map(|k| {
                let b_lane = shared_lane(broadcast.blgp, factor_lane(block, j, k));
                [a[factor_lane(a_block, i, k)], b[b_lane]]
                    .map(|bits| item(shape.element, bits, k % per_lane))
            });
            let (index, lane) = sum_place(shape, block, i, j);
            if is_double {
                let start = f64::from_bits(join(sums[2 * index][lane], sums[2 * index + 1][lane]));
                let sum = factors.fold(start, |sum, [a, b]| a.mul_add(b, sum)).to_bits();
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

/// One of the factors that a lane holds.
fn item(element: Element, bits: u64, index: usize) -> f64 {
    let part = |width, signed| field(bits, width * index as u32, width, signed) as u32;
    match element {
        Element::I8 => (part(8, true) as i32).into(),
        Element::Bf16 => f32::from_bits(part(16, false) << 16).into(),
        Element::F16 => from_half(part(16, false)),
        Element::F32 => f32::from_bits(bits as u32).into(),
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
