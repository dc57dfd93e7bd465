//! The instructions that may write global memory, and where.

use std::ops::Range;

use super::control::{Bits, is_conditional, is_enabled};
use crate::isa::{Lane, Register, Result, WaveState, Written};

const PREDICATES: Register = Register::Special(0);
/// The registers that read as zero.
const ZERO: u16 = 255;
const UNIFORM_ZERO: u16 = 63;

const STG_256: u64 = 0x17f;
const ST: u64 = 0x185;
const STG: u64 = 0x186;
const RED: u64 = 0x18e;
const FLOAT_RED: u64 = 0x1a6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    instruction: [u8; 16],
    /// The first register of the address, and whether that is a pair.
    base: (u16, bool),
    /// The first of a pair of uniform registers to add.
    uniform: Option<u16>,
    offset: i64,
    size: u64,
}

impl Store {
    /// Stores through the tensor memory accelerator and to surfaces are not known.
    pub fn decode(sm: u32, instruction: &[u8; 16]) -> Option<Self> {
        let bits = Bits::new(instruction);
        let signed =
            |first, count| (bits.field(first, count) << (64 - count)) as i64 >> (64 - count);
        let (operation, kind) = (bits.operation(), bits.field(73, 3) as usize);
        let size = match operation {
            STG_256 if sm >= 100 => 32,
            ST | STG => [1, 1, 2, 2, 4, 8, 16, 16][kind],
            // ATOM and ATOMG, each also with CAS. From sm_90 floats have operations of their own.
            0x18a | 0x18b | 0x1a8 | 0x1a9 | RED if sm < 90 => [4, 4, 8, 4, 4, 8, 8, 8][kind],
            0x18a | 0x18b | 0x1a8 | 0x1a9 | RED => [4, 4, 8, 8, 16, 16, 16, 16][kind],
            0x1a2 | 0x1a3 | FLOAT_RED if sm >= 90 => match bits.field(76, 1) {
                0 => [4, 8, 16, 4, 8, 16, 4, 4][kind],
                _ => [4, 4, 8, 16, 4, 8, 16, 8][kind],
            },
            _ => return None,
        };
        let has_uniform = bits.field(91, 1) == 1;
        let offset = match operation {
            STG_256 => signed(40, 19) * 32,
            ST if !has_uniform => signed(32, 32),
            ST | STG | RED | FLOAT_RED => signed(40, 24),
            _ if sm >= 100 && has_uniform => signed(40, 23),
            _ => signed(40, 24),
        };
        // From sm_80 the uniform register is mostly a descriptor for caching.
        let is_plain = matches!(operation, ST | STG);
        let is_added = has_uniform && if is_plain { bits.field(76, 1) == 0 } else { sm < 80 };
        let pair_flag = if is_plain || operation == RED { 90 } else { 70 };
        Some(Self {
            instruction: *instruction,
            base: (bits.field(24, 8) as u16, !is_added || bits.field(pair_flag, 1) == 1),
            uniform: is_added.then(|| bits.field(64, 6) as u16),
            offset,
            size,
        })
    }

    /// By generic addresses.
    pub fn written(&self, wave: &mut dyn WaveState) -> Result<Written> {
        let active = wave.exec()?;
        active.iter().filter_map(|lane| self.bytes(wave, lane).transpose()).collect()
    }

    fn bytes(&self, wave: &mut dyn WaveState, lane: Lane) -> Result<Option<(Lane, Range<u64>)>> {
        if is_conditional(&self.instruction)
            && !is_enabled(&self.instruction, wave.register(PREDICATES, lane)?)
        {
            return Ok(None);
        }
        let mut sum = self.offset as u64;
        let mut add = |register, shift: u32| {
            sum = sum.wrapping_add(u64::from(wave.register(register, lane)?) << shift);
            Result::Ok(())
        };
        if let (first @ ..ZERO, is_pair) = self.base {
            add(Register::Vector(first), 0)?;
            if is_pair {
                add(Register::Vector(first + 1), 32)?;
            }
        }
        if let Some(first @ ..UNIFORM_ZERO) = self.uniform {
            add(Register::Scalar(first), 0)?;
            add(Register::Scalar(first + 1), 32)?;
        }
        Ok(Some((lane, sum..sum.saturating_add(self.size))))
    }
}
