//! A stopped thread's registers and memory.

use super::abi;
use super::loader::{AttachedGpu, Location};
use super::registers::CONTROLS;
use super::threads::Thread;
use crate::isa::intel::registers::{Base, CHANNELS, special};
use crate::isa::intel::{APERTURES, SHARED_MARK, untagged};
use crate::isa::{Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveInfo, WaveState};

pub struct StoppedThread<'a> {
    pub gpu: &'a AttachedGpu,
    pub thread: &'a mut Thread,
}

impl StoppedThread<'_> {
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

impl WaveState for StoppedThread<'_> {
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
        if CONTROLS.contains(&register) {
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
