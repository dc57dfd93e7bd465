//! How an EU thread's registers are numbered here, in DWARF and by the driver.
//!
//! `Scalar(16 N + M)` is word M of `rN`. `Vector(N)` is a lane's word, where `rN` begins a row of
//! one for each lane. `Special(256 S + M)` is word M of the driver's register set S.

use crate::isa::Register;

/// The most in a general register.
pub const WORDS: u16 = 16;
pub const SET_WORDS: u16 = 256;

pub const GENERAL: u16 = 1;
pub const FLAGS: u16 = 3;
pub const CHANNELS: u16 = 4;
pub const STATE: u16 = 5;
pub const CONTROL: u16 = 6;
pub const BASES: u16 = 11;
pub const DEBUG: u16 = 12;

/// The PC's offset from the base of instructions.
pub const INSTRUCTION_POINTER: Register = special(CONTROL, 2);

/// The 64-bit addresses in [`BASES`].
#[derive(Clone, Copy, Debug)]
pub enum Base {
    General = 0,
    Surface = 1,
    Instruction = 4,
    BindlessSurface = 5,
    BindlessSampler = 6,
    BindingTable = 7,
    Scratch = 8,
}

impl Base {
    pub fn halves(self) -> [Register; 2] {
        [0, 1].map(|half| special(BASES, 2 * self as u16 + half))
    }

    pub(super) fn from_dwarf(number: u64) -> Option<Self> {
        use Base::*;
        let in_order = [BindingTable, Scratch, General, Surface, BindlessSurface, BindlessSampler];
        in_order.get(number.checked_sub(5)? as usize).copied()
    }
}

pub const fn special(set: u16, word: u16) -> Register {
    Register::Special(set * SET_WORDS + word)
}

pub(super) const DWARF_CHANNELS: u64 = 1;
/// The DWARF numbers of the two scratch bases.
pub(super) const DWARF_SCRATCH: [u64; 2] = [6, 11];

/// The N of the `rN` that has this DWARF number.
pub(super) fn general(number: u64) -> Option<u16> {
    match number {
        16..272 => Some(number as u16 - 16),
        350..606 => Some(number as u16 - 350 + 256),
        _ => None,
    }
}

/// The words of `rN`.
pub(super) fn words(general: u16, register_size: u64) -> impl Iterator<Item = Register> {
    (0..register_size as u16 / 4).map(move |word| Register::Scalar(general * WORDS + word))
}
