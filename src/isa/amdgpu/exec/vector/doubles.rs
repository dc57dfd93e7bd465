//! The commonest f64 operations in AVX2.
//!
//! A value's halves lie in two rows. Compilers keep the lanes in order while they join those, which
//! costs more than the arithmetic. Here they are joined in the order that is cheapest.

#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::super::rows::{blend_eight, has_avx2};
use super::super::wave::Wave;
use super::lanewise::{Column, Plan, Run};
use crate::isa::amdgpu::decode::{Instruction, Op, Predicate, Type, Vector};

/// Lanes 0, 1, 4 and 5 of eight, and then the others.
type Eight = [__m256d; 2];

pub fn shortcut(it: &Instruction) -> Option<Run> {
    macro_rules! sized {
        ($function:ident) => {
            match it.target.wave_size() {
                // SAFETY: the processor has the features that the function is compiled for.
                32 => |plan, wave| unsafe { $function::<4>(plan, wave) },
                // SAFETY: the same.
                _ => |plan, wave| unsafe { $function::<8>(plan, wave) },
            }
        };
    }
    Some(match it.op {
        _ if it.src_types[0] != Type::F64 || !has_avx2() => return None,
        Op::Vector(Vector::Add) => sized!(add),
        Op::Vector(Vector::Mul) => sized!(multiply),
        Op::Vector(Vector::Fma) => sized!(multiply_add),
        Op::Compare(Predicate::Order { .. }) | Op::CompareExec(Predicate::Order { .. }) => {
            sized!(compare)
        }
        _ => return None,
    })
}

#[target_feature(enable = "avx2,fma")]
fn add<const N: usize>(plan: &Plan, wave: &mut Wave) -> bool {
    apply::<N>(plan, wave, |a, b, _| _mm256_add_pd(a, b))
}

#[target_feature(enable = "avx2,fma")]
fn multiply<const N: usize>(plan: &Plan, wave: &mut Wave) -> bool {
    apply::<N>(plan, wave, |a, b, _| _mm256_mul_pd(a, b))
}

#[target_feature(enable = "avx2,fma")]
fn multiply_add<const N: usize>(plan: &Plan, wave: &mut Wave) -> bool {
    apply::<N>(plan, wave, |a, b, c| _mm256_fmadd_pd(a, b, c))
}

/// A predicate that holds for unordered values is the negation of one that does not.
#[target_feature(enable = "avx2,fma")]
fn compare<const N: usize>(plan: &Plan, wave: &mut Wave) -> bool {
    let [less, equal, greater, negated] = plan.outcomes;
    let mut flags = 0;
    if less != negated {
        flags |= holding::<N, _CMP_LT_OQ>(plan, wave);
    }
    if equal != negated {
        flags |= holding::<N, _CMP_EQ_OQ>(plan, wave);
    }
    if greater != negated {
        flags |= holding::<N, _CMP_GT_OQ>(plan, wave);
    }
    plan.set_flags(wave, if negated { !flags } else { flags } & wave.exec().0);
    true
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn holding<const N: usize, const RELATION: i32>(plan: &Plan, wave: &Wave) -> u64 {
    let sources = plan.open(wave);
    passing::<N>(|group| compute(sources, group, |a, b, _| _mm256_cmp_pd::<RELATION>(a, b)))
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn compute(
    [a, b, c]: [[Column<'_>; 2]; 3],
    group: usize,
    function: impl Fn(__m256d, __m256d, __m256d) -> __m256d,
) -> Eight {
    let (a, b, c) = (load(a, group), load(b, group), load(c, group));
    [function(a[0], b[0], c[0]), function(a[1], b[1], c[1])]
}

#[inline]
#[target_feature(enable = "avx2,fma")]
fn load([low, high]: [Column<'_>; 2], group: usize) -> Eight {
    let all = |word: u32| _mm256_set1_epi32(word as i32);
    let magnitudes = _mm256_and_si256(vector(high.row.as_chunks().0[group]), all(high.kept));
    let high = _mm256_xor_si256(magnitudes, all(high.flipped));
    let low = _mm256_xor_si256(vector(low.row.as_chunks().0[group]), all(low.flipped));
    [
        _mm256_castsi256_pd(_mm256_unpacklo_epi32(low, high)),
        _mm256_castsi256_pd(_mm256_unpackhi_epi32(low, high)),
    ]
}

/// Returns false, having changed nothing, if an active lane has a NaN.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn apply<const N: usize>(
    plan: &Plan,
    wave: &mut Wave,
    function: impl Fn(__m256d, __m256d, __m256d) -> __m256d,
) -> bool {
    let [a, b, c] = plan.open(wave);
    let (mut results, mut any_nan) = ([[_mm256_setzero_pd(); 2]; N], _mm256_setzero_pd());
    for (group, result) in results.iter_mut().enumerate() {
        *result = compute([a, b, c], group, &function);
        any_nan = _mm256_or_pd(any_nan, _mm256_cmp_pd::<_CMP_UNORD_Q>(result[0], result[1]));
    }
    let is_ordinary = _mm256_movemask_pd(any_nan) == 0 || nans(&results) & wave.exec().0 == 0;
    if is_ordinary {
        store(plan, &results, wave);
    }
    is_ordinary
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn nans<const N: usize>(results: &[Eight; N]) -> u64 {
    let is_nan = |values| _mm256_cmp_pd::<_CMP_UNORD_Q>(values, values);
    passing::<N>(|group| [is_nan(results[group][0]), is_nan(results[group][1])])
}

/// Stores the results. Apart from its caller, they wait in aligned memory, where spilled registers
/// would not.
#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn store<const N: usize>(plan: &Plan, results: &[Eight; N], wave: &mut Wave) {
    let exec = wave.exec().0;
    let [low, high] = wave.vectors.two_rows_mut(plan.dst);
    let (low, high) = (low.as_chunks_mut().0, high.as_chunks_mut().0);
    if exec == u64::MAX >> (64 - 8 * N) {
        for group in 0..N {
            let [lows, highs] = split(results[group]);
            (low[group], high[group]) = (words(lows), words(highs));
        }
        return;
    }
    for (group, active) in exec.to_le_bytes().into_iter().enumerate().take(N) {
        let [lows, highs] = split(results[group]);
        blend_eight(&mut low[group], words(lows), active);
        blend_eight(&mut high[group], words(highs), active);
    }
}

/// The mask of the lanes in which a comparison has held.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn passing<const N: usize>(test: impl Fn(usize) -> Eight) -> u64 {
    let mut mask = 0;
    for group in 0..N {
        mask |= (_mm256_movemask_ps(split(test(group))[1]) as u64) << (8 * group);
    }
    mask
}

/// The low and the high words, each in the order of the lanes.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn split([first, second]: Eight) -> [__m256; 2] {
    let (first, second) = (_mm256_castpd_ps(first), _mm256_castpd_ps(second));
    [_mm256_shuffle_ps::<0x88>(first, second), _mm256_shuffle_ps::<0xdd>(first, second)]
}

#[inline(always)]
fn vector(words: [u32; 8]) -> __m256i {
    // SAFETY: any 32 bytes are a value of either type.
    unsafe { transmute(words) }
}

#[inline(always)]
fn words(vector: __m256) -> [u32; 8] {
    // SAFETY: any 32 bytes are a value of either type.
    unsafe { transmute(vector) }
}
