//! Reads and writes the registers that an instruction's operands name.

use super::LANES;
use super::rows::{Lanes, Row, blend, each, join, map, members};
use super::wave::Wave;
use crate::isa::amdgpu::decode::{Instruction, Op, Operand, Scalar};

impl Wave {
    /// The value of an operand that is the same for all lanes. An absent one is zero.
    #[inline(always)]
    pub(super) fn uniform(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Scalar { first, count: 1 } => self.scalar(first).into(),
            Operand::Scalar { first, .. } => self.pair(first),
            Operand::Constant(bits) => bits,
            Operand::Computed(number) => self.computed(number).unwrap_or(0),
            Operand::None | Operand::Vector { .. } | Operand::Accumulator { .. } => 0,
        }
    }

    /// Writes one or two scalar registers, or nothing if the operand is absent.
    #[inline(always)]
    pub(super) fn set_uniform(&mut self, operand: Operand, value: u64) {
        match operand {
            Operand::Scalar { first, count: 1 } => self.set_scalar(first, value as u32),
            Operand::Scalar { first, .. } => self.set_pair(first, value),
            _ => {}
        }
    }

    /// Each lane's value of one word of an operand.
    #[inline]
    pub(super) fn row(&self, operand: Operand, word: usize) -> Row {
        match operand {
            Operand::Vector { first, .. } => *self.vectors.row(usize::from(first) + word),
            Operand::Accumulator { first, .. } => *self.accumulators.row(usize::from(first) + word),
            _ => [(self.uniform(operand) >> (32 * (word % 2))) as u32; LANES],
        }
    }

    /// One lane's value of a one-word operand that is no accumulator.
    #[inline]
    pub(super) fn lane(&self, operand: Operand, lane: usize) -> u32 {
        match operand {
            Operand::Vector { first, .. } => self.vectors.row(first.into())[lane],
            _ => self.uniform(operand) as u32,
        }
    }

    /// If the instruction is a comparison, the values that it would compare.
    pub fn compared(&self, it: &Instruction) -> Option<Vec<u32>> {
        let lanes = match it.op {
            Op::Compare(_) | Op::CompareExec(_) => self.exec().0,
            Op::Scalar(Scalar::Compare(_) | Scalar::TestBit(_)) => 1,
            _ => return None,
        };
        let words =
            |source: usize| (0..it.src_types[source].registers()).map(move |word| (source, word));
        let rows = (0..2).flat_map(words).map(|(at, word)| self.row(it.src[at], word.into()));
        Some(rows.flat_map(|row| members(lanes).map(move |lane| row[lane])).collect())
    }

    pub(super) fn wide_row(&self, operand: Operand) -> Lanes<u64> {
        if let Operand::Vector { first, .. } = operand {
            let [low, high] = [0, 1].map(|word| self.vectors.row(usize::from(first) + word));
            return each(|lane| join(low[lane], high[lane]));
        }
        let (low, high) = (self.row(operand, 0), self.row(operand, 1));
        each(|lane| join(low[lane], high[lane]))
    }

    /// Writes some lanes of one word of an operand, or nothing if the operand is absent.
    #[inline]
    pub(super) fn set_row(&mut self, operand: Operand, word: usize, values: &Row, lanes: u64) {
        let (file, first) = match operand {
            Operand::Vector { first, .. } => (&mut self.vectors, first),
            Operand::Accumulator { first, .. } => (&mut self.accumulators, first),
            _ => return,
        };
        blend(file.row_mut(usize::from(first) + word), values, lanes);
    }

    pub(super) fn set_wide_row(&mut self, operand: Operand, values: &Lanes<u64>, lanes: u64) {
        self.set_row(operand, 0, &map(values, |value| value as u32), lanes);
        self.set_row(operand, 1, &map(values, |value| (value >> 32) as u32), lanes);
    }
}
