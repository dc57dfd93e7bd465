//! A vector instruction's sources, with their modifiers applied.

use std::cell::Cell;

use half::f16;

use super::super::mode::Mode;
use super::super::rows::{Lanes, Row, each, join, map};
use super::super::wave::Wave;
use super::across;
use super::exact::Format;
use super::narrow::from_brain;
use crate::isa::amdgpu::decode::{Encoding, Instruction, Select, SourceModifiers, Type};

pub struct Sources<'a> {
    pub it: &'a Instruction,
    pub wave: &'a Wave,
    /// The lanes that take a result.
    pub lanes: u64,
    /// Which half of packed operands is being computed.
    pub is_high: bool,
    /// What the operation has for `mask_dst`.
    pub carries: Cell<u64>,
}

impl<'a> Sources<'a> {
    #[inline]
    pub fn new(it: &'a Instruction, wave: &'a Wave) -> Self {
        let exec = wave.exec().0;
        let lanes = it.modifiers.dpp.map_or(exec, |dpp| across::dpp_lanes(dpp, it, wave));
        Self { it, wave, lanes, is_high: false, carries: Cell::new(0) }
    }

    pub fn mode(&self) -> Mode {
        Mode(self.wave.mode)
    }

    /// A source of up to 32 bits. One of 16 bits is extended as its type says.
    #[inline]
    pub fn word(&self, index: usize) -> Row {
        let is_plain = self.it.modifiers.src[index] == SourceModifiers::default()
            && matches!(self.it.src_types[index], Type::U32 | Type::I32 | Type::F32)
            && self.it.modifiers.dpp.is_none();
        if is_plain { self.wave.row(self.it.src[index], 0) } else { self.part(index, self.is_high) }
    }

    /// Like [`Self::word`], for a given half of a packed source.
    pub fn part(&self, index: usize, is_high: bool) -> Row {
        let (of, modifiers) = (self.it.src_types[index], self.it.modifiers.src[index]);
        let (word, select, neg) = selection(self.it, index, is_high);
        let is_packed = self.it.encoding == Encoding::Vop3p;
        let mut row = self.register(index, word);
        if select != Select::Whole {
            row = extract(&row, select.field(), modifiers.sign_extend);
        }
        let of = of.element();
        if of.is_16_bit() {
            row = extract(&row, (0, 16), of.is_signed());
        }
        if (neg || modifiers.abs) && (of.is_float() || !is_packed) {
            let sign = 1 << (of.bits() - 1);
            let (cleared, flipped) = (sign * u32::from(modifiers.abs), sign * u32::from(neg));
            row = map(&row, |bits| bits & !cleared ^ flipped);
        }
        row
    }

    fn register(&self, index: usize, word: usize) -> Row {
        let row = self.wave.row(self.it.src[index], word);
        match self.it.modifiers.dpp {
            Some(dpp) if index == 0 => across::dpp_source(dpp, self.it, self.wave, &row),
            _ => row,
        }
    }

    /// The bits of a 64-bit source.
    pub fn wide(&self, index: usize) -> Lanes<u64> {
        let modifiers = self.it.modifiers.src[index];
        let (cleared, flipped) = (u64::from(modifiers.abs) << 63, u64::from(modifiers.neg) << 63);
        let (low, high) = (self.register(index, 0), self.register(index, 1));
        each(|lane| join(low[lane], high[lane]) & !cleared ^ flipped)
    }

    /// The value of a float or a 32-bit integer, flushed if the mode says so.
    pub fn real(&self, index: usize) -> Lanes<f64> {
        let (of, values) = (self.it.src_types[index].element(), self.unflushed(index));
        if of.is_float() && self.mode().flushes_sources(of) {
            let format = Format::of(of);
            return map(&values, |value| format.flush(value));
        }
        values
    }

    fn unflushed(&self, index: usize) -> Lanes<f64> {
        match self.it.src_types[index].element() {
            Type::F64 => map(&self.wide(index), f64::from_bits),
            Type::F32 => map(&self.word(index), |bits| f32::from_bits(bits).into()),
            Type::F16 => map(&self.word(index), from_half),
            Type::Bf16 => map(&self.word(index), from_brain),
            Type::I16 | Type::I32 => map(&self.word(index), |bits| (bits as i32).into()),
            _ => map(&self.word(index), f64::from),
        }
    }

    /// A source that has one bit for each lane.
    pub fn mask(&self, index: usize) -> u64 {
        self.wave.uniform(self.it.src[index])
    }
}

/// The values of an instruction's sources, or of one half of each.
pub fn real_sources(it: &Instruction, wave: &Wave, is_high: bool) -> Vec<Lanes<f64>> {
    let sources = Sources { is_high, ..Sources::new(it, wave) };
    (0..3).filter(|at| it.src_types[*at] != Type::Void).map(|at| sources.real(at)).collect()
}

/// For one half of a source: its register, the part of that, and whether it is negated.
pub fn selection(it: &Instruction, index: usize, is_high: bool) -> (usize, Select, bool) {
    let (of, modifiers) = (it.src_types[index], it.modifiers.src[index]);
    let (select, neg) = match modifiers.select_high {
        _ if !is_high || of == of.element() => (modifiers.select, modifiers.neg),
        Select::Whole => (Select::Half(1), modifiers.neg),
        select => (select, modifiers.neg_high),
    };
    let is_packed = it.encoding == Encoding::Vop3p;
    let (word, select) = match (of, select) {
        (Type::F32x2, Select::Half(word)) => (word.into(), Select::Whole),
        // Mixed precision and dot products name a half even where they take the whole.
        (Type::F32 | Type::U32 | Type::I32, _) if is_packed => (0, Select::Whole),
        _ => (0, select),
    };
    (word, select, neg)
}

#[inline(always)]
pub fn from_half(bits: u32) -> f64 {
    f16::from_bits(bits as u16).to_f32_const().into()
}

fn extract(row: &Row, (low, width): (u32, u32), signed: bool) -> Row {
    let (above, spare) = (32 - low - width, 32 - width);
    if signed {
        map(row, |bits| ((bits << above) as i32 >> spare) as u32)
    } else {
        map(row, |bits| bits << above >> spare)
    }
}
