//! A stopped thread's registers and memory.

use std::collections::HashMap;
use std::rc::Rc;

use super::abi::{self, RegisterSet, Slot};
use super::loader::{AttachedGpu, Location};
use super::threads::Thread;
use crate::bytes::little_endian;
use crate::isa::intel::registers::{Base, CHANNELS, GENERAL, SET_WORDS, WORDS, special};
use crate::isa::intel::{APERTURES, SHARED_MARK, untagged};
use crate::isa::{Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveInfo, WaveState};

/// So many general registers are read at once, since each call goes to the kernel.
const AT_ONCE: u32 = 16;
/// Every thread has this many general registers. How many more is up to its kernel.
const FEWEST: u32 = 32;

/// What has been read of a thread's registers since it stopped.
pub struct Registers {
    slot: Slot,
    sets: Rc<[RegisterSet]>,
    /// Whether the sets are this thread's own, and not only the GPU's.
    are_own: bool,
    /// By the set and the first register.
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

    /// `None` for a word that only larger general registers have.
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
        let may_differ = kind == GENERAL && index >= FEWEST;
        if !may_differ || std::mem::replace(&mut self.are_own, true) {
            let place = Place { set, register: index, byte: (byte % set.bytes) as usize };
            return (index < set.count).then_some((!is_padding).then_some(place)).ok_or_else(none);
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
        let first = register - register % AT_ONCE;
        let key = (set.kind as u16, first);
        if !self.known.contains_key(&key) {
            let bytes =
                gpu.read_registers(self.slot, set, first..set.count.min(first + AT_ONCE))?;
            self.known.insert(key, bytes);
        }
        let (all, size) = (self.known.entry(key).or_default(), set.bytes as usize);
        Ok(&mut all[(register - first) as usize * size..][..size])
    }

    pub fn read(&mut self, gpu: &AttachedGpu, register: Register, lane: Lane) -> Result<u32> {
        let Some(place) = self.place(gpu, register, lane)? else { return Ok(0) };
        Ok(little_endian(&self.bytes(gpu, &place)?[place.byte..]) as u32)
    }

    /// One that is the same for all lanes.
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

pub struct Stopped<'a> {
    pub gpu: &'a AttachedGpu,
    pub thread: &'a mut Thread,
}

impl Stopped<'_> {
    fn location(&mut self, space: Space, address: u64, size: usize) -> Result<Location> {
        let (slot, end) = (self.thread.registers.slot, address.saturating_add(size as u64));
        let global = |address| Location { slot, ..Location::global(address) };
        let refuse = |why: &str| Err(Error::Refused(why.into()));
        match space {
            Space::Global => Ok(global(untagged(address))),
            Space::Shared if end <= SHARED_MARK => Ok(Location {
                slot,
                space: abi::DEBUG_MEMORY_SPACE_TYPE_SLM,
                address: address | SHARED_MARK,
            }),
            Space::Shared => refuse("that is beyond the group's local memory"),
            Space::Private => match self.thread.registers.base(self.gpu, Base::Scratch)? {
                0 => refuse("this thread has no scratch memory"),
                base => Ok(global(base.wrapping_add(address))),
            },
            Space::Constant => refuse("an Intel kernel has its arguments in registers"),
        }
    }
}

impl WaveState for Stopped<'_> {
    fn info(&self) -> WaveInfo {
        self.thread.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.thread.shown_pc())
    }

    fn exec(&mut self) -> Result<LaneMask> {
        let enabled = self.thread.registers.word(self.gpu, special(CHANNELS, 0))?;
        Ok(LaneMask(self.thread.info.lanes.0 & u64::from(enabled)))
    }

    fn apertures(&mut self) -> Result<Apertures> {
        Ok(APERTURES)
    }

    fn has_one_stack(&self) -> bool {
        true
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        self.thread.registers.read(self.gpu, register, lane)
    }

    fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> Result<()> {
        if super::stops::CONTROLS.contains(&register) {
            return Err(Error::Refused("the debugger steers the thread with this register".into()));
        }
        self.thread.registers.write(self.gpu, &[(register, value)], lane)
    }

    fn read(&mut self, space: Space, _: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        let location = self.location(space, address, buffer.len())?;
        Ok(self.gpu.read(location, buffer)?)
    }

    fn write(&mut self, space: Space, _: Lane, address: u64, data: &[u8]) -> Result<()> {
        let location = self.location(space, address, data.len())?;
        Ok(self.gpu.write(location, data)?)
    }
}
