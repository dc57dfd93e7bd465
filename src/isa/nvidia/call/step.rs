//! One instruction on its way through the interpreter: its fields, and its operands' values.

use std::cell::Cell;

use super::super::control::Bits;
use super::machine::Machine;
use crate::isa::call::Refusal;
use crate::isa::{Error, Result, memory};

/// The bits below this one have the operation and its guard.
const FIRST_OPERAND_BIT: u32 = 16;
/// The bits from this one on only schedule the instruction.
const SCHEDULING_BIT: u32 = 105;
/// The predicate that always holds.
const ALWAYS: u64 = 7;

/// An operand of arithmetic, which has up to three.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    First,
    Second,
    Third,
    /// The second or the third, whichever may be a number. Operations with two operands use this.
    Flexible,
}

pub struct Step<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub sm: u32,
    pub pc: u64,
    pub bits: Bits,
    /// The bits that have been given a meaning.
    read: Cell<u128>,
}

impl<'m, 'a> Step<'m, 'a> {
    pub fn new(machine: &'m mut Machine<'a>, sm: u32, pc: u64, bytes: &[u8; 16]) -> Self {
        let read = !((1 << SCHEDULING_BIT) - (1 << FIRST_OPERAND_BIT));
        Self { machine, sm, pc, bits: Bits::new(bytes), read: Cell::new(read) }
    }

    pub fn patch_immediate(&mut self, value: u32) {
        self.bits.0 = self.bits.0 & !(u128::from(u32::MAX) << 32) | u128::from(value) << 32;
    }

    pub fn unknown(&self) -> Error {
        Refusal::UnknownInstruction(self.pc).into()
    }

    pub fn require(&self, is_known: bool) -> Result<()> {
        if is_known { Ok(()) } else { Err(self.unknown()) }
    }

    /// Fails if a bit is set that nothing has read.
    pub fn finish(&self) -> Result<()> {
        self.require(self.bits.0 & !self.read.get() == 0)
    }

    pub fn field(&self, first: u32, count: u32) -> u64 {
        self.read.update(|read| read | ((1 << count) - 1) << first);
        self.bits.field(first, count)
    }

    pub fn flag(&self, bit: u32) -> bool {
        self.field(bit, 1) == 1
    }

    /// The value of the predicate that is named from this bit on, with the bit that negates it.
    pub fn predicate(&self, first: u32) -> bool {
        let all = u64::from(self.machine.predicates) | 1 << ALWAYS;
        (all >> self.field(first, 3) & 1 == 1) != self.flag(first + 3)
    }

    pub fn set_predicate(&mut self, first: u32, value: bool) {
        let number = self.field(first, 3);
        if number != ALWAYS {
            let others = self.machine.predicates & !(1 << number);
            self.machine.predicates = others | u32::from(value) << number;
        }
    }

    /// Fails unless the predicate that an instruction would write is none.
    pub fn require_no_predicate(&self, first: u32) -> Result<()> {
        self.require(self.field(first, 3) == ALWAYS)
    }

    /// Sets the two predicates of a comparison, each combined with a third by the operation at this bit.
    pub fn set_comparison(&mut self, operation: u32, results: [bool; 2]) -> Result<()> {
        let (operation, other) = (self.field(operation, 2), self.predicate(87));
        for (first, result) in [81, 84].into_iter().zip(results) {
            let combined = [result & other, result | other, result ^ other];
            self.set_predicate(first, *combined.get(operation as usize).ok_or(self.unknown())?);
        }
        Ok(())
    }

    /// The value of the register, or of the pair, that is named from this bit on.
    pub fn register(&self, first: u32, words: u8) -> u64 {
        self.machine.get(self.field(first, 8) as u8, words)
    }

    /// Sets the destination.
    pub fn set(&mut self, words: u8, value: u64) {
        let first = self.field(16, 8) as u8;
        self.machine.set(first, words, value);
    }

    /// The first bit of an operand. A number or a constant always has the bits from 32 on.
    fn place(&self, operand: Operand) -> u32 {
        let is_third_flexible = matches!(self.bits.form(), 2 | 3 | 7);
        match (operand, is_third_flexible) {
            (Operand::First, _) => 24,
            (Operand::Second, true) | (Operand::Third, false) => 64,
            _ => 32,
        }
    }

    pub fn is_immediate(&self, operand: Operand) -> bool {
        self.place(operand) == 32 && matches!(self.bits.form(), 2 | 4)
    }

    /// An operand of one word or two. A number in the instruction has only one.
    pub fn operand(&mut self, operand: Operand, words: u8) -> Result<u64> {
        match (self.place(operand), self.bits.form()) {
            (32, 2 | 4) => Ok(self.field(32, 32)),
            (32, 3 | 5) => {
                let mut bytes = [0; 8];
                self.constant(0, &mut bytes[..4 * usize::from(words)])?;
                Ok(u64::from_le_bytes(bytes))
            }
            (place, 1..=5) => Ok(self.register(place, words)),
            _ => Err(self.unknown()),
        }
    }

    pub fn is_negated(&self, operand: Operand) -> bool {
        self.modifier(operand, [72, 63, 75])
    }

    pub fn is_absolute(&self, operand: Operand) -> bool {
        self.modifier(operand, [73, 62, 74])
    }

    /// `bits` has the flag for the operands from bit 24, 32 and 64 on.
    fn modifier(&self, operand: Operand, bits: [u32; 3]) -> bool {
        let index = self.place(operand) as usize / 32;
        !self.is_immediate(operand) && self.flag(bits[index])
    }

    /// Reads so far beyond the constant that the instruction names.
    pub fn constant(&mut self, index: u64, buffer: &mut [u8]) -> Result<()> {
        let offset = (self.field(38, 16) + index) & u64::from(u32::MAX);
        match self.field(54, 5) {
            0 => self.machine.load(memory::CONSTANT.start + offset, buffer),
            2 => {
                let rest = self.machine.constants.get(offset as usize..);
                let bytes = rest.and_then(|rest| rest.get(..buffer.len()));
                bytes.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(self.unknown())
            }
            _ => Err(self.unknown()),
        }
    }
}

/// The signed number in so many low bits.
pub fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// The number in so many low bits.
pub fn extended(value: u64, bits: u32, is_signed: bool) -> i128 {
    if is_signed {
        signed(value, bits).into()
    } else {
        (value << (64 - bits) >> (64 - bits)).into()
    }
}
