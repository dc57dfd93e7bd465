//! The registers and the stack of the lane in which a call runs.

use super::super::effects::STACK_POINTER;
use crate::isa::call::{Caller, STACK_SIZE};
use crate::isa::{Apertures, Lane, Result};

/// Reads as zero and ignores writes.
const ZERO: u8 = 255;

pub struct Machine<'a> {
    pub caller: &'a mut dyn Caller,
    pub lane: Lane,
    pub apertures: Apertures,
    /// The second constant bank.
    pub constants: &'a [u8],
    /// A bit for each.
    pub predicates: u32,
    registers: [u32; ZERO as usize],
    stack: Vec<u8>,
    /// The stack's offset in local memory.
    stack_start: u32,
}

impl<'a> Machine<'a> {
    pub fn new(caller: &'a mut dyn Caller, lane: Lane, constants: &'a [u8]) -> Result<Self> {
        let (apertures, used) = (caller.wave().apertures()?, caller.wave().stack(lane));
        let stack_start = (used.start as u32 & !15).wrapping_sub(STACK_SIZE);
        let (registers, stack) = ([0; _], vec![0; STACK_SIZE as usize]);
        Ok(Self {
            caller,
            lane,
            apertures,
            constants,
            predicates: 0,
            registers,
            stack,
            stack_start,
        })
    }

    /// One register, or a pair.
    pub fn get(&self, first: u8, words: u8) -> u64 {
        let word = |index| self.registers.get(usize::from(first) + index).copied().unwrap_or(0);
        (0..words.into()).rfold(0, |value, index| value << 32 | u64::from(word(index)))
    }

    pub fn set(&mut self, first: u8, words: u8, value: u64) {
        let registers = self.registers.iter_mut().skip(first.into()).take(words.into());
        registers.zip([0, 32]).for_each(|(register, shift)| *register = (value >> shift) as u32);
    }

    pub fn stack_start(&self) -> u32 {
        self.stack_start
    }

    pub fn stack_end(&self) -> u32 {
        self.stack_start.wrapping_add(STACK_SIZE)
    }

    pub fn has_overflowed(&self) -> bool {
        self.get(STACK_POINTER as u8, 1) < self.stack_start.into()
    }

    /// The generic address of an offset in local memory.
    pub fn local(&self, offset: u32) -> u64 {
        self.apertures.private.start.wrapping_add(offset.into())
    }

    fn own(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let offset = address.wrapping_sub(self.local(self.stack_start));
        self.stack.get_mut(offset as usize..)?.get_mut(..size)
    }

    pub fn load(&mut self, address: u64, buffer: &mut [u8]) -> Result<()> {
        match self.own(address, buffer.len()) {
            Some(bytes) => {
                buffer.copy_from_slice(bytes);
                Ok(())
            }
            None => self.caller.load(address, buffer),
        }
    }

    pub fn store(&mut self, address: u64, data: &[u8]) -> Result<()> {
        match self.own(address, data.len()) {
            Some(bytes) => {
                bytes.copy_from_slice(data);
                Ok(())
            }
            None => self.caller.store(address, data),
        }
    }
}
