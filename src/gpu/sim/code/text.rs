//! A code object's instructions, decoded as they are first reached, and its breakpoints.

use std::ops::Range;

use crate::gpu::sim::exec::Prepared;
use crate::gpu::sim::memory::Memory;
use crate::isa::Result;
use crate::isa::amdgpu::decode;
use crate::isa::amdgpu::target::Target;

const WORD: u64 = 4;
const BREAKPOINT: u32 = 1 << 31;

pub struct Text {
    target: Target,
    start: u64,
    /// For each word of code: [`BREAKPOINT`], and one more than its place in `decoded`, or zero.
    slots: Vec<u32>,
    decoded: Vec<Prepared>,
}

/// An address at which an instruction of some [`Text`] can start.
#[derive(Clone, Copy)]
pub struct Slot(usize);

impl Text {
    pub fn new(target: Target, addresses: Range<u64>) -> Self {
        let slots = vec![0; ((addresses.end - addresses.start) / WORD) as usize];
        Self { target, start: addresses.start, slots, decoded: Vec::new() }
    }

    #[inline]
    pub fn slot(&self, address: u64) -> Option<Slot> {
        let offset = address.wrapping_sub(self.start);
        let index = (offset / WORD) as usize;
        (offset.is_multiple_of(WORD) && index < self.slots.len()).then_some(Slot(index))
    }

    #[inline]
    pub fn has_breakpoint(&self, slot: Slot) -> bool {
        self.slots[slot.0] & BREAKPOINT != 0
    }

    pub fn set_breakpoint(&mut self, slot: Slot, is_set: bool) {
        let word = &mut self.slots[slot.0];
        *word = if is_set { *word | BREAKPOINT } else { *word & !BREAKPOINT };
    }

    pub fn clear_breakpoints(&mut self) {
        self.keep_only(!BREAKPOINT);
    }

    #[inline]
    pub fn instruction(&mut self, slot: Slot, memory: &mut Memory) -> Result<&Prepared> {
        let number = match self.slots[slot.0] & !BREAKPOINT {
            0 => self.decode(slot, memory)?,
            number => number,
        };
        Ok(&self.decoded[number as usize - 1])
    }

    #[cold]
    fn decode(&mut self, slot: Slot, memory: &mut Memory) -> Result<u32> {
        let mut bytes = [0; decode::MAX_LENGTH];
        let size = bytes.len().min((self.slots.len() - slot.0) * WORD as usize);
        memory.read(self.start + slot.0 as u64 * WORD, &mut bytes[..size]);
        self.decoded.push(Prepared::new(decode::decode(self.target, &bytes[..size])?));
        let number = self.decoded.len() as u32;
        self.slots[slot.0] |= number;
        Ok(number)
    }

    /// Takes note that the debugger has written to these addresses.
    pub fn invalidate(&mut self, written: &Range<u64>) {
        let end = self.start + self.slots.len() as u64 * WORD;
        if written.start < end && self.start < written.end {
            self.keep_only(BREAKPOINT);
            self.decoded.clear();
        }
    }

    /// Writes only to slots that change, so that untouched pages stay unallocated.
    fn keep_only(&mut self, mask: u32) {
        self.slots.iter_mut().filter(|word| **word & !mask != 0).for_each(|word| *word &= mask);
    }
}
