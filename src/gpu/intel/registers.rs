//! A stopped thread's registers, read through a cache, and the bits that control the thread.

use std::collections::HashMap;
use std::rc::Rc;

use super::abi::{self, RegisterSet, Slot};
use super::loader::AttachedGpu;
use crate::bytes::little_endian;
use crate::isa::intel::registers::{
    Base, CONTROL, GENERAL, INSTRUCTION_POINTER, SET_WORDS, WORDS, special,
};
use crate::isa::{Error, Lane, Register, Result};

pub const MODES: Register = special(CONTROL, 0);
pub const CAUSES: Register = special(CONTROL, 1);
/// The words that only run control may change.
pub const CONTROLS: [Register; 2] = [CAUSES, INSTRUCTION_POINTER];

/// A bit of [`MODES`]: the next instruction does not trap.
pub const PASS_BREAKPOINT: u32 = 1 << 15;
/// A bit of [`CAUSES`], as are those below. Left set, this one asks for a step.
pub const BREAKPOINT_OR_STEP: u32 = 1 << 31;
pub const INTERRUPTS: u32 = 1 << 30 | 1 << 26;
pub const PAGE_FAULT: u32 = 1 << 16;
pub const ILLEGAL_OPCODE: u32 = 1 << 28;
pub const SOFTWARE_EXCEPTION: u32 = 1 << 29;
/// All the bits that the driver takes for causes.
pub const ALL_CAUSES: u32 = 0xfce1_0000;

/// So many general registers are read at once, since each call goes to the kernel.
const MAX_REGISTERS_AT_ONCE: u32 = 16;
/// Every thread has this many general registers. How many more is up to its kernel.
const MIN_REGISTERS: u32 = 32;

/// What has been read of a thread's registers since it stopped.
pub struct Registers {
    pub slot: Slot,
    sets: Rc<[RegisterSet]>,
    /// Whether the sets are this thread's own, and not only the GPU's.
    are_own: bool,
    /// The bytes that have been read, by the set and the first register.
    known: HashMap<(u16, u32), Vec<u8>>,
}

/// Where a word is among the driver's registers.
struct Place {
    set: RegisterSet,
    register: u32,
    byte: usize,
}

impl Registers {
    pub fn new(gpu: &AttachedGpu, slot: Slot) -> Self {
        Self { slot, sets: gpu.sets.clone(), are_own: false, known: HashMap::new() }
    }

    /// Where a word is, or `None` for one that only larger general registers have.
    fn place(
        &mut self,
        gpu: &AttachedGpu,
        register: Register,
        lane: Lane,
    ) -> Result<Option<Place>> {
        let none = || Error::Refused("the thread has no such register".into());
        let (kind, first, byte) = match register {
            Register::Scalar(n) => (GENERAL, n / WORDS, 4 * u32::from(n % WORDS)),
            Register::Vector(n) => (GENERAL, n, 4 * u32::from(lane.0)),
            Register::Special(n) => (n / SET_WORDS, 0, 4 * u32::from(n % SET_WORDS)),
            Register::Accumulator(_) => return Err(none()),
        };
        let is_it = |set: &&RegisterSet| {
            set.kind == u32::from(kind) && set.flags & abi::DEBUG_REGSET_FLAG_READABLE != 0
        };
        let set = *self.sets.iter().find(is_it).ok_or_else(none)?;
        let is_padding = matches!(register, Register::Scalar(_)) && byte >= set.bytes;
        let index = u32::from(first) + if is_padding { 0 } else { byte / set.bytes };
        let may_differ = kind == GENERAL && index >= MIN_REGISTERS;
        if !may_differ || std::mem::replace(&mut self.are_own, true) {
            let place = Place { set, register: index, byte: (byte % set.bytes) as usize };
            return if index < set.count {
                Ok((!is_padding).then_some(place))
            } else {
                Err(none())
            };
        }
        self.sets = gpu.register_sets(self.slot);
        self.place(gpu, register, lane)
    }

    /// The bytes of the register that holds a word.
    fn bytes(
        &mut self,
        gpu: &AttachedGpu,
        Place { set, register, .. }: &Place,
    ) -> Result<&mut [u8]> {
        let first = register - register % MAX_REGISTERS_AT_ONCE;
        let key = (set.kind as u16, first);
        if !self.known.contains_key(&key) {
            let bytes = gpu.read_registers(
                self.slot,
                set,
                first..set.count.min(first + MAX_REGISTERS_AT_ONCE),
            )?;
            self.known.insert(key, bytes);
        }
        let (all, size) = (self.known.entry(key).or_default(), set.bytes as usize);
        Ok(&mut all[(register - first) as usize * size..][..size])
    }

    pub fn read(&mut self, gpu: &AttachedGpu, register: Register, lane: Lane) -> Result<u32> {
        let Some(place) = self.place(gpu, register, lane)? else { return Ok(0) };
        Ok(little_endian(&self.bytes(gpu, &place)?[place.byte..]) as u32)
    }

    /// Reads a word that is the same for all lanes.
    pub fn word(&mut self, gpu: &AttachedGpu, register: Register) -> Result<u32> {
        self.read(gpu, register, Lane(0))
    }

    pub fn base(&mut self, gpu: &AttachedGpu, base: Base) -> Result<u64> {
        let [low, high] = base.halves().map(|half| self.word(gpu, half).map(u64::from));
        Ok(low? | high? << 32)
    }

    /// Changes words of one register together.
    pub fn write(
        &mut self,
        gpu: &AttachedGpu,
        words: &[(Register, u32)],
        lane: Lane,
    ) -> Result<()> {
        let (slot, mut changed) = (self.slot, None);
        for &(register, value) in words {
            let place = self.place(gpu, register, lane)?;
            let place =
                place.filter(|place| place.set.flags & abi::DEBUG_REGSET_FLAG_WRITEABLE != 0);
            let place = place.ok_or_else(|| Error::Refused("this register is read-only".into()))?;
            let bytes = self.bytes(gpu, &place)?;
            bytes[place.byte..]
                .iter_mut()
                .zip(value.to_le_bytes())
                .for_each(|(to, from)| *to = from);
            changed = Some((bytes.to_vec(), place));
        }
        let Some((bytes, place)) = changed else { return Ok(()) };
        let written = gpu.write_registers(slot, &place.set, place.register, &bytes);
        Ok(written.inspect_err(|_| self.known.clear())?)
    }
}
