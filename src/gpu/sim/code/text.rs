//! A code object's instructions, decoded as they are first reached, and its breakpoints.

use std::ops::Range;

use crate::bytes::overlap;
use crate::gpu::sim::memory::Memory;
use crate::isa::Result;
use crate::isa::amdgpu::decode;
use crate::isa::amdgpu::exec::Prepared;
use crate::isa::amdgpu::target::Target;

const WORD: u64 = 4;
const BREAKPOINT: u32 = 1 << 31;

pub struct Text {
    target: Target,
    start: u64,
    /// For each word of code: [`BREAKPOINT`], and one more than its place in `decoded`, or zero.
    slots: Vec<u32>,
    decoded: Vec<(Slot, Prepared)>,
    breakpoints: usize,
}

/// An address at which an instruction of some [`Text`] can start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot(usize);

/// Where the next instruction probably is. Code tends to run in the order in which it was first
/// decoded, and a guess lets the host go on before it knows the last instruction's length.
#[derive(Default)]
pub struct Guess(usize);

impl Text {
    pub fn new(target: Target, addresses: Range<u64>) -> Self {
        let slots = vec![0; ((addresses.end - addresses.start) / WORD) as usize];
        Self { target, start: addresses.start, slots, decoded: Vec::new(), breakpoints: 0 }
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

    pub fn has_breakpoints(&self) -> bool {
        self.breakpoints > 0
    }

    pub fn set_breakpoint(&mut self, slot: Slot, is_set: bool) {
        self.breakpoints += usize::from(is_set);
        self.breakpoints -= usize::from(self.has_breakpoint(slot));
        let word = &mut self.slots[slot.0];
        *word = if is_set { *word | BREAKPOINT } else { *word & !BREAKPOINT };
    }

    pub fn clear_breakpoints(&mut self) {
        self.keep_only(!BREAKPOINT);
        self.breakpoints = 0;
    }

    /// The instruction, if it has been reached before.
    #[inline(always)]
    pub fn decoded(&self, slot: Slot, guess: &mut Guess) -> Option<&Prepared> {
        let (_, instruction) = match self.decoded.get(guess.0) {
            Some(entry) if entry.0 == slot => entry,
            _ => self.look_up(slot, guess)?,
        };
        guess.0 += 1;
        Some(instruction)
    }

    #[cold]
    #[inline]
    fn look_up(&self, slot: Slot, guess: &mut Guess) -> Option<&(Slot, Prepared)> {
        guess.0 = (self.slots[slot.0] & !BREAKPOINT).checked_sub(1)? as usize;
        self.decoded.get(guess.0)
    }

    #[cold]
    pub fn decode(&mut self, slot: Slot, memory: &mut Memory) -> Result<()> {
        let mut bytes = [0; decode::MAX_LENGTH];
        let size = bytes.len().min((self.slots.len() - slot.0) * WORD as usize);
        memory.read(self.start + slot.0 as u64 * WORD, &mut bytes[..size]);
        self.decoded.push((slot, Prepared::new(decode::decode(self.target, &bytes[..size])?)));
        self.slots[slot.0] |= self.decoded.len() as u32;
        Ok(())
    }

    /// Takes note that the debugger has written to these addresses.
    pub fn invalidate(&mut self, written: &Range<u64>) {
        let end = self.start + self.slots.len() as u64 * WORD;
        if overlap(written, &(self.start..end)) {
            self.keep_only(BREAKPOINT);
            self.decoded.clear();
        }
    }

    /// Writes only to slots that change, so that untouched pages stay unallocated.
    fn keep_only(&mut self, mask: u32) {
        self.slots.iter_mut().filter(|word| **word & !mask != 0).for_each(|word| *word &= mask);
    }
}
