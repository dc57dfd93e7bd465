//! Finds the instructions that are about to make a NaN or an infinity from finite numbers.

use super::mode::Mode;
use super::rehearsal::{self, Rehearsal, slots};
use super::rows::{Lanes, each, join, mask};
use super::vector::{from_half, real_sources};
use super::wave::Wave;
use crate::isa::amdgpu::decode::{Instruction, Op, Operand, Type, Vector};
use crate::isa::{Lane, LaneMask};

pub struct NonFinite {
    pub lane: Lane,
    pub value: f64,
    /// The operation with its operands. A choice between two values has none: that is how a maths
    /// library gives its special results, and how programs use `INFINITY`.
    pub formula: Option<String>,
    /// Where the value goes, and the type that it has.
    destination: Operand,
    of: Type,
}

impl NonFinite {
    /// Puts a finite number in the value's place, once the instruction has been executed.
    pub fn replace(&self, wave: &mut Wave) {
        let words: &[u32] = match self.of.element() {
            Type::F64 => &[0, 0x3ff0_0000],
            Type::F32 => &[0x3f80_0000; 2][..self.of.registers().into()],
            _ => &[0x3c00_3c00],
        };
        for (word, bits) in words.iter().enumerate() {
            wave.set_row(self.destination, word, &[*bits; _], 1 << self.lane.0);
        }
    }

    /// Whether some stored bytes look like a NaN or an infinity, of any type.
    pub fn is_in(bytes: &[u8]) -> bool {
        let has_all = |top: &[u8], exponent: u16| {
            top.last_chunk().is_some_and(|top| u16::from_le_bytes(*top) & exponent == exponent)
        };
        match bytes.len() {
            2 => has_all(bytes, 0x7c00),
            _ => bytes.chunks(4).any(|word| has_all(word, 0x7f80)),
        }
    }
}

/// The watch over one block.
#[derive(Default)]
pub struct NonFiniteFinder {
    rehearsal: Rehearsal,
    waves: [Lately; 32],
}

#[derive(Default)]
struct Lately {
    /// The lanes that have made such a value, and those that have one which is no news: it has been
    /// reported, or has come from memory.
    have_made: u64,
    have_met: u64,
    /// The operands and the results of the last multiplication by a large power of two. That is how
    /// the maths library prepares small arguments, and negative ones with them.
    scaling: Option<Box<[Lanes<f64>; 2]>>,
}

impl NonFiniteFinder {
    /// What the wave has made so far is reported, so a later choice of it is not.
    pub fn note_report(&mut self, index: usize) {
        self.waves[index].have_met |= self.waves[index].have_made;
    }

    /// `index` is the wave's place in its block.
    pub fn find(&mut self, it: &Instruction, wave: &Wave, index: usize) -> Option<NonFinite> {
        if wave.mode & Mode::INDEXING != 0 {
            return None;
        }
        match it.op {
            Op::Dual(_) => it.halves()?.iter().find_map(|half| self.find(half, wave, index)),
            Op::Vector(Vector::Select) => self.find_choice(it, wave, index),
            Op::Vector(Vector::DivScale | Vector::DivFmas) => None,
            Op::Vector(op) | Op::Packed(op) if it.dst_type.is_float() && op != Vector::Move => {
                let halves = if matches!(it.op, Op::Packed(_)) { 2 } else { 1 };
                (0..halves).find_map(|half| self.find_result(it, op, half, wave, index))
            }
            _ => None,
        }
    }

    fn find_result(
        &mut self,
        it: &Instruction,
        op: Vector,
        half: usize,
        wave: &Wave,
        index: usize,
    ) -> Option<NonFinite> {
        let results = results(self.rehearsal.run(it, wave, [])?, it, half);
        let lanes = wave.exec().0 & mask(|lane| !results[lane].is_finite());
        let mut sources = real_sources(it, wave, half == 1);
        if op == Vector::DivFixup {
            // The first is the quotient so far, and the last the numerator.
            sources.remove(0);
            sources.reverse();
        }
        let given = mask(|lane| sources.iter().any(|source| !source[lane].is_finite()));
        let lately = &mut self.waves[index];
        lately.have_met |= given & wave.exec().0 & !lately.have_made;
        lately.have_made |= lanes & !given;
        if let (Vector::Mul | Vector::Ldexp, Some(operand)) =
            (op, scaled_operand(&sources, &results))
        {
            lately.scaling = Some(Box::new([*operand, results]));
        }
        let lane = LaneMask(lanes & !given).first()?;
        if let ([source], Some([before, after])) = (&mut sources[..], lately.scaling.as_deref()) {
            *source =
                each(|lane| if source[lane] == after[lane] { before[lane] } else { source[lane] });
        }
        let show = |at: usize| match (sources[at][usize::from(lane.0)], it.src_types[at]) {
            (value, Type::F64) => format!("{value:?}"),
            (value, _) => format!("{:?}", value as f32),
        };
        let operands: Vec<_> = (0..sources.len()).map(show).collect();
        let (value, formula) = (results[usize::from(lane.0)], Some(formula(it, op, &operands)));
        Some(NonFinite { lane, value, formula, destination: it.dst, of: it.dst_type })
    }

    /// A choice has no type, so only the usual patterns of an f32, or of an f64's high word, count.
    fn find_choice(&mut self, it: &Instruction, wave: &Wave, index: usize) -> Option<NonFinite> {
        let chosen = rehearsal::get(self.rehearsal.run(it, wave, [])?, slots(it.dst).next()?);
        let value = |lane: usize| match chosen[lane] & !(1 << 31) {
            0x7f80_0000 | 0x7fc0_0000 => f32::from_bits(chosen[lane]).into(),
            0x7ff0_0000 | 0x7ff8_0000 => f64::from_bits(join(0, chosen[lane])),
            _ => 0.0,
        };
        let lanes =
            wave.exec().0 & !self.waves[index].have_met & mask(|lane| !value(lane).is_finite());
        let lane = LaneMask(lanes).first()?;
        self.waves[index].have_made |= lanes;
        let value = value(lane.0.into());
        Some(NonFinite { lane, value, formula: None, destination: it.dst, of: Type::F32 })
    }
}

/// The source that some lane's result is 2^32 or 2^256 times, unless that source is 1.
fn scaled_operand<'a>(sources: &'a [Lanes<f64>], results: &Lanes<f64>) -> Option<&'a Lanes<f64>> {
    let is_scaled = |(before, after): (&f64, &f64)| {
        *before != 1.0 && [32, 256].map(|it| 2_f64.powi(it)).contains(&(after / before))
    };
    sources.iter().find(|source| source.iter().zip(results).any(is_scaled))
}

fn results(after: &Wave, it: &Instruction, half: usize) -> Lanes<f64> {
    let words = [0, 1].map(|word| after.row(it.dst, word));
    let shift = if half == 1 { 16 } else { it.modifiers.result.select.field().0 };
    each(|lane| match it.dst_type.element() {
        Type::F64 => f64::from_bits(join(words[0][lane], words[1][lane])),
        Type::F32 => f32::from_bits(words[half][lane]).into(),
        Type::F16 => from_half(words[0][lane] >> shift),
        _ => f32::from_bits(words[0][lane] >> shift << 16).into(),
    })
}

fn formula(it: &Instruction, op: Vector, operands: &[String]) -> String {
    match (op, operands) {
        (Vector::Add, [a, b]) => format!("{a} + {b}"),
        (Vector::Sub, [a, b]) | (Vector::SubReversed, [b, a]) => format!("{a} - {b}"),
        (Vector::Mul, [a, b]) => format!("{a} * {b}"),
        (Vector::DivFixup, [a, b]) => format!("{a} / {b}"),
        (Vector::Reciprocal, [a]) => format!("1.0 / {a}"),
        (Vector::Fma | Vector::FmaMixed | Vector::Mad, [a, b, c]) => format!("{a} * {b} + {c}"),
        (Vector::Convert, [a]) => format!("{a} as a {}-bit float", it.dst_type.bits()),
        (Vector::ReciprocalSqrt, [a]) => format!("1.0 / sqrt({a})"),
        _ => format!("{}({})", format!("{op:?}").to_lowercase(), operands.join(", ")),
    }
}
