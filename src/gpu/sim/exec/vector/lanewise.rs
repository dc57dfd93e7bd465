//! One loop that reads an instruction's sources in place, computes each lane and writes the result.
//!
//! The operands are looked up once, as a [`Plan`]. The types of the function that is applied say
//! how they are read and written.

use super::super::rows::{Half, Row, accelerated, blend_half, halves, join};
use super::super::wave::Wave;
use crate::isa::amdgpu::decode::Operand;

/// A register number beyond either file, which therefore reads as zero.
const NOWHERE: u16 = u16::MAX;

/// 32 bits of a source: `(vector | scalar) & kept ^ flipped`. A constant is in `flipped`.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    vector: u16,
    scalar: u16,
    kept: u32,
    flipped: u32,
}

impl Word {
    /// Word 0 or 1 of an operand, with the modifiers of its sign.
    pub fn of(operand: Operand, word: u16, abs: bool, neg: bool) -> Option<Self> {
        let (vector, scalar, constant) = match operand {
            Operand::Vector { first, .. } => (first + word, NOWHERE, 0),
            Operand::Scalar { first, count } if word < count.into() => (NOWHERE, first + word, 0),
            Operand::Scalar { .. } | Operand::None => (NOWHERE, NOWHERE, 0),
            Operand::Constant(bits) => (NOWHERE, NOWHERE, (bits >> (32 * word)) as u32),
            Operand::Accumulator { .. } | Operand::Computed(_) => return None,
        };
        let kept = u32::MAX >> u32::from(abs);
        Some(Self { vector, scalar, kept, flipped: constant & kept ^ u32::from(neg) << 31 })
    }

    #[inline(always)]
    fn open(self, wave: &Wave) -> Column<'_> {
        let flipped = wave.scalar(self.scalar) & self.kept ^ self.flipped;
        Column { row: wave.vectors.row(self.vector.into()), kept: self.kept, flipped }
    }
}

/// A [`Word`] of one wave.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    row: &'a Row,
    kept: u32,
    flipped: u32,
}

impl Column<'_> {
    #[inline(always)]
    fn at(self, half: usize, lane: usize) -> u32 {
        self.row[32 * half + lane] & self.kept ^ self.flipped
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub sources: [[Word; 2]; 3],
    /// A vector register, if the function has a value.
    pub dst: usize,
    /// Each takes the lanes' flags.
    pub mask_dsts: [Operand; 2],
    /// For a comparison, whether it holds for less, equal, greater and unordered.
    pub outcomes: [bool; 4],
}

/// What a lane takes from a source: nothing, a number, two of them, or its bit of a mask.
pub trait Input {
    fn read(source: [Column<'_>; 2], half: usize, lane: usize) -> Self;
}

macro_rules! inputs {
    ($($type:ty = |$low:pat_param, $high:pat_param| $value:expr;)*) => {$(
        impl Input for $type {
            #[inline(always)]
            fn read([low, high]: [Column<'_>; 2], half: usize, lane: usize) -> Self {
                let ($low, $high) = (low.at(half, lane), high.at(half, lane));
                $value
            }
        }
    )*};
}

inputs! {
    u32 = |low, _| low;
    i32 = |low, _| low as i32;
    f32 = |low, _| f32::from_bits(low);
    u64 = |low, high| join(low, high);
    i64 = |low, high| join(low, high) as i64;
    f64 = |low, high| f64::from_bits(join(low, high));
    [u32; 2] = |low, high| [low, high];
    [f32; 2] = |low, high| [f32::from_bits(low), f32::from_bits(high)];
}

impl Input for () {
    #[inline(always)]
    fn read(_: [Column<'_>; 2], _: usize, _: usize) {}
}

impl Input for bool {
    #[inline(always)]
    fn read([low, high]: [Column<'_>; 2], half: usize, lane: usize) -> Self {
        (if half == 0 { low.flipped } else { high.flipped }) >> lane as u32 & 1 != 0
    }
}

/// What a lane gives: a value, a flag, or both.
pub trait Output: Copy {
    const WORDS: usize;

    fn words(self) -> [u32; 2];

    #[inline(always)]
    fn flag(self) -> bool {
        false
    }

    /// Whether it may differ from the true result. Every NaN may, since the host's compiler is
    /// free to choose its bits.
    fn is_doubtful(self) -> bool;
}

macro_rules! outputs {
    ($($type:ty, $count:literal = |$value:ident| $words:expr, $is_doubtful:expr;)*) => {$(
        impl Output for $type {
            const WORDS: usize = $count;

            #[inline(always)]
            fn words(self) -> [u32; 2] {
                let $value = self;
                $words
            }

            #[inline(always)]
            #[allow(unused_variables)]
            fn is_doubtful(self) -> bool {
                let $value = self;
                $is_doubtful
            }
        }
    )*};
}

outputs! {
    u32, 1 = |value| [value, 0], false;
    i32, 1 = |value| [value as u32, 0], false;
    f32, 1 = |value| [value.to_bits(), 0], value.is_nan();
    u64, 2 = |value| [value as u32, (value >> 32) as u32], false;
    f64, 2 = |value| value.to_bits().words(), value.is_nan();
    [u32; 2], 2 = |value| value, false;
    [f32; 2], 2 = |value| [value[0].to_bits(), value[1].to_bits()],
        value[0].is_nan() | value[1].is_nan();
}

impl Output for () {
    const WORDS: usize = 0;

    #[inline(always)]
    fn words(self) -> [u32; 2] {
        [0; 2]
    }

    #[inline(always)]
    fn is_doubtful(self) -> bool {
        false
    }
}

impl<T: Output> Output for (T, bool) {
    const WORDS: usize = T::WORDS;

    #[inline(always)]
    fn words(self) -> [u32; 2] {
        self.0.words()
    }

    #[inline(always)]
    fn flag(self) -> bool {
        self.1
    }

    #[inline(always)]
    fn is_doubtful(self) -> bool {
        self.0.is_doubtful()
    }
}

impl Plan {
    /// Returns false, having changed nothing, if an active lane's result is doubtful.
    #[inline(always)]
    pub fn apply<A: Input, B: Input, C: Input, R: Output>(
        &self,
        wave: &mut Wave,
        function: impl Fn(A, B, C) -> R,
    ) -> bool {
        accelerated(
            #[inline(always)]
            || {
                let exec = halves(wave.exec().0);
                let [[a0, a1], [b0, b1], [c0, c1]] = &self.sources;
                let a = [a0.open(wave), a1.open(wave)];
                let b = [b0.open(wave), b1.open(wave)];
                let c = [c0.open(wave), c1.open(wave)];
                let (mut values, mut flags): ([[Half; 2]; 2], _) = ([[[0; 32]; 2]; 2], [0; 2]);
                for half in 0..2 {
                    if exec[half] == 0 {
                        continue;
                    }
                    let (mut set, mut doubts) = (0, 0);
                    for lane in 0..32 {
                        let result = function(
                            A::read(a, half, lane),
                            B::read(b, half, lane),
                            C::read(c, half, lane),
                        );
                        let [low, high] = result.words();
                        if R::WORDS > 0 {
                            values[0][half][lane] = low;
                        }
                        if R::WORDS > 1 {
                            values[1][half][lane] = high;
                        }
                        set |= u32::from(result.flag()) << lane as u32;
                        doubts |= u32::from(result.is_doubtful()) << lane as u32;
                    }
                    if doubts & exec[half] != 0 {
                        return false;
                    }
                    flags[half] = set & exec[half];
                }
                for (word, [low, high]) in values.iter().enumerate().take(R::WORDS) {
                    let row = wave.vectors.row_mut(self.dst + word).as_chunks_mut().0;
                    blend_half(&mut row[0], low, exec[0]);
                    blend_half(&mut row[1], high, exec[1]);
                }
                if self.mask_dsts[0].is_some() {
                    wave.set_uniform(self.mask_dsts[0], join(flags[0], flags[1]));
                    wave.set_uniform(self.mask_dsts[1], join(flags[0], flags[1]));
                }
                true
            },
        )
    }
}
