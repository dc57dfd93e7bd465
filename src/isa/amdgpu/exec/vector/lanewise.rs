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
    pub row: &'a Row,
    pub kept: u32,
    pub flipped: u32,
}

impl Column<'_> {
    /// Only the word that has a float's sign can have bits that are not kept.
    #[inline(always)]
    fn at(self, lane: usize, has_sign: bool) -> u32 {
        self.row[lane] & if has_sign { self.kept } else { u32::MAX } ^ self.flipped
    }
}

/// Carries out a plan. Returns false, having changed nothing, if the case is not an ordinary one.
pub type Run = fn(&Plan, &mut Wave) -> bool;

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
    ($($type:ty, $signs:literal = |$low:pat_param, $high:pat_param| $value:expr;)*) => {$(
        impl Input for $type {
            #[inline(always)]
            fn read([low, high]: [Column<'_>; 2], half: usize, lane: usize) -> Self {
                let ($low, $high) = (low.at(32 * half + lane, $signs & 1 != 0), high.at(32 * half + lane, $signs & 2 != 0));
                $value
            }
        }
    )*};
}

// Each has a bit for each of its words that has a float's sign.
inputs! {
    u32, 0b00 = |low, _| low;
    i32, 0b00 = |low, _| low as i32;
    f32, 0b01 = |low, _| f32::from_bits(low);
    u64, 0b00 = |low, high| join(low, high);
    i64, 0b00 = |low, high| join(low, high) as i64;
    f64, 0b10 = |low, high| f64::from_bits(join(low, high));
    [u32; 2], 0b11 = |low, high| [low, high];
    [f32; 2], 0b11 = |low, high| [f32::from_bits(low), f32::from_bits(high)];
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
pub trait Output<const WORDS: usize>: Copy {
    fn words(self) -> [u32; WORDS];

    #[inline(always)]
    fn flag(self) -> bool {
        false
    }

    /// Whether a quick result may differ from the true result. Every NaN may, since the host's
    /// compiler is free to choose its bits.
    fn is_doubtful(self) -> bool;
}

macro_rules! outputs {
    ($($type:ty, $count:literal = |$value:ident| $words:expr, $is_doubtful:expr;)*) => {$(
        #[allow(unused_variables)]
        impl Output<$count> for $type {
            #[inline(always)]
            fn words(self) -> [u32; $count] {
                let $value = self;
                $words
            }

            #[inline(always)]
            fn is_doubtful(self) -> bool {
                let $value = self;
                $is_doubtful
            }
        }
    )*};
}

outputs! {
    (), 0 = |value| [], false;
    u32, 1 = |value| [value], false;
    i32, 1 = |value| [value as u32], false;
    f32, 1 = |value| [value.to_bits()], value.is_nan();
    u64, 2 = |value| halves(value), false;
    f64, 2 = |value| halves(value.to_bits()), value.is_nan();
    [u32; 2], 2 = |value| value, false;
    [f32; 2], 2 = |value| [value[0].to_bits(), value[1].to_bits()],
        value[0].is_nan() | value[1].is_nan();
}

impl<T: Output<WORDS>, const WORDS: usize> Output<WORDS> for (T, bool) {
    #[inline(always)]
    fn words(self) -> [u32; WORDS] {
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
    pub fn apply<A: Input, B: Input, C: Input, R: Output<WORDS>, const WORDS: usize>(
        &self,
        wave: &mut Wave,
        function: impl Fn(A, B, C) -> R,
    ) -> bool {
        accelerated(
            #[inline(always)]
            || {
                let (exec, sources) = (halves(wave.exec().0), self.open(wave));
                let (mut low, mut high) = (Results::<WORDS>::EMPTY, Results::<WORDS>::EMPTY);
                low.compute(sources, 0, &function);
                if exec[1] != 0 {
                    high.compute(sources, 1, &function);
                }
                if low.doubts & exec[0] | high.doubts & exec[1] != 0 {
                    return false;
                }
                for word in 0..WORDS {
                    let row = wave.vectors.row_mut(self.dst + word).as_chunks_mut().0;
                    blend_half(&mut row[0], &low.words[word], exec[0]);
                    blend_half(&mut row[1], &high.words[word], exec[1]);
                }
                self.set_flags(wave, join(low.flags & exec[0], high.flags & exec[1]));
                true
            },
        )
    }

    #[inline(always)]
    pub fn open<'a>(&self, wave: &'a Wave) -> [[Column<'a>; 2]; 3] {
        let [[a0, a1], [b0, b1], [c0, c1]] = &self.sources;
        [
            [a0.open(wave), a1.open(wave)],
            [b0.open(wave), b1.open(wave)],
            [c0.open(wave), c1.open(wave)],
        ]
    }

    #[inline(always)]
    pub fn set_flags(&self, wave: &mut Wave, flags: u64) {
        if self.mask_dsts[0].is_some() {
            wave.set_uniform(self.mask_dsts[0], flags);
            wave.set_uniform(self.mask_dsts[1], flags);
        }
    }
}

/// What half of a wave's lanes give.
#[repr(C, align(32))]
struct Results<const WORDS: usize> {
    words: [Half; WORDS],
    flags: u32,
    doubts: u32,
}

impl<const WORDS: usize> Results<WORDS> {
    const EMPTY: Self = Self { words: [[0; 32]; WORDS], flags: 0, doubts: 0 };

    #[inline(always)]
    fn compute<A: Input, B: Input, C: Input, R: Output<WORDS>>(
        &mut self,
        [a, b, c]: [[Column<'_>; 2]; 3],
        half: usize,
        function: &impl Fn(A, B, C) -> R,
    ) {
        let (mut flags, mut doubts) = (0, 0);
        for lane in 0..32 {
            let result =
                function(A::read(a, half, lane), B::read(b, half, lane), C::read(c, half, lane));
            for word in 0..WORDS {
                self.words[word][lane] = result.words()[word];
            }
            flags |= u32::from(result.flag()) << lane as u32;
            doubts |= u32::from(result.is_doubtful()) << lane as u32;
        }
        self.flags = flags;
        self.doubts = doubts;
    }
}
