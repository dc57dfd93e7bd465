//! Loops over all the lanes of a wave, compiled to use the host's widest instructions.

use super::LANES;

/// One value for each lane.
pub type Lanes<T> = [T; LANES];
pub type Row = Lanes<u32>;
/// The low or high lanes of a row.
pub type Half = [u32; 32];

/// Keeps the host's vectors from straddling cache lines, or pages, which is far slower.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(align(32))]
pub struct Aligned<T>(pub T);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// Runs `work` with AVX2 and FMA if the host has them. Only code that is inlined gains.
#[inline(always)]
#[allow(unsafe_code)]
pub fn accelerated<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if has_avx2() {
            // SAFETY: the processor has the two features that the function is compiled for.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

#[inline(always)]
pub fn each<T: Copy + Default>(value: impl Fn(usize) -> T) -> Lanes<T> {
    accelerated(
        #[inline(always)]
        || {
            let mut lanes = [T::default(); LANES];
            for (lane, slot) in lanes.iter_mut().enumerate() {
                *slot = value(lane);
            }
            lanes
        },
    )
}

#[inline(always)]
pub fn map<A: Copy, T: Copy + Default>(a: &Lanes<A>, f: impl Fn(A) -> T) -> Lanes<T> {
    each(|lane| f(a[lane]))
}

/// The mask of the lanes that pass a test.
#[inline(always)]
pub fn mask(test: impl Fn(usize) -> bool) -> u64 {
    accelerated(
        #[inline(always)]
        || {
            let half = |first: usize| {
                (0..32_usize).fold(0, |bits, n| bits | u32::from(test(first + n)) << n)
            };
            join(half(0), half(32))
        },
    )
}

#[inline(always)]
pub fn has(mask: u64, lane: usize) -> bool {
    (if lane < 32 { mask as u32 } else { (mask >> 32) as u32 }) >> (lane % 32) & 1 != 0
}

/// The lanes of a mask, lowest first.
#[inline(always)]
pub fn members(mask: u64) -> impl Iterator<Item = usize> {
    crate::isa::LaneMask(mask).iter().map(|lane| usize::from(lane.0) % LANES)
}

/// Copies the values of some lanes.
#[inline(always)]
pub fn blend(to: &mut Row, from: &Row, lanes: u64) {
    accelerated(
        #[inline(always)]
        || {
            let (to, from, lanes) = (to.as_chunks_mut().0, from.as_chunks().0, halves(lanes));
            blend_half(&mut to[0], &from[0], lanes[0]);
            blend_half(&mut to[1], &from[1], lanes[1]);
        },
    );
}

#[inline(always)]
pub fn blend_half(to: &mut Half, from: &Half, lanes: u32) {
    match lanes {
        0 => {}
        u32::MAX => *to = *from,
        _ => {
            for (group, bits) in lanes.to_le_bytes().into_iter().enumerate() {
                blend_eight(&mut to.as_chunks_mut().0[group], from.as_chunks().0[group], bits);
            }
        }
    }
}

/// The masks come from a table. Where the compiler can see through them it makes masked stores,
/// which on AMD's Zen 3 take longer than all the rest of an instruction.
#[inline(always)]
pub fn blend_eight(to: &mut [u32; 8], from: [u32; 8], lanes: u8) {
    static MASKS: Aligned<[[u32; 8]; 256]> = {
        let (mut masks, mut index) = ([[0; 8]; 256], 0);
        while index < 256 * 8 {
            let (lanes, lane) = (index / 8, index % 8);
            masks[lanes][lane] = (lanes as u32 >> lane & 1).wrapping_neg();
            index += 1;
        }
        Aligned(masks)
    };
    let (old, taken) = (*to, MASKS.0[usize::from(lanes)]);
    *to = std::array::from_fn(|lane| old[lane] ^ (old[lane] ^ from[lane]) & taken[lane]);
}

#[inline(always)]
pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The low `count` bits, for a count of up to 64.
#[inline(always)]
pub fn ones(count: u32) -> u64 {
    1_u64.checked_shl(count).unwrap_or(0).wrapping_sub(1)
}

/// A field of up to 64 bits, which may be empty, extended to 64.
#[inline(always)]
pub fn field(value: u64, low: u32, width: u32, signed: bool) -> u64 {
    let bits = if signed { (value as i64 >> low) as u64 } else { value >> low } & ones(width);
    let sign = if signed { ones(width) ^ ones(width) >> 1 } else { 0 };
    (bits ^ sign).wrapping_sub(sign)
}
