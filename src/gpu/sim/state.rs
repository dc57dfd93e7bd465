//! A stopped wave's registers and memory.

use std::cell::RefMut;
use std::ops::Range;

use super::machine::Machine;
use super::scheduler::Block;
use crate::gpu;
use crate::isa::amdgpu::exec::{APERTURES, Wave};
use crate::isa::{
    Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveId, WaveInfo, WaveState,
};

pub struct StoppedWave<'a> {
    machine: RefMut<'a, Machine>,
    info: WaveInfo,
}

impl<'a> StoppedWave<'a> {
    pub fn new(mut machine: RefMut<'a, Machine>, id: WaveId) -> gpu::Result<Self> {
        let (block, index) = machine.scheduler.find(id).ok_or_else(gpu::Error::wave_ended)?;
        Ok(Self { info: block.waves[index].info, machine })
    }

    fn block(&mut self) -> Result<&mut Block> {
        let found = self.machine.scheduler.find(self.info.id);
        Ok(found.ok_or_else(gpu::Error::wave_ended)?.0)
    }

    fn wave(&mut self) -> Result<&mut Wave> {
        let index = self.info.index as usize;
        Ok(&mut self.block()?.waves[index].wave)
    }

    fn shared(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        let shared = &mut self.block()?.shared;
        let range = within(address, size, shared.len(), "shared memory")?;
        Ok(&mut shared[range])
    }

    /// The global address of some of the launch's arguments.
    fn argument(&mut self, address: u64, size: usize) -> Result<u64> {
        let (start, limit) = self.block()?.arguments;
        within(address, size, limit, "kernel arguments").map(|_| start + address)
    }
}

fn within(address: u64, size: usize, limit: usize, what: &str) -> Result<Range<usize>> {
    let start = address as usize;
    let end = start.checked_add(size).filter(|&end| end <= limit).ok_or_else(|| {
        Error::Refused(format!("offset {address:#x} is beyond the {limit} bytes of {what}"))
    })?;
    Ok(start..end)
}

fn reached(is_reached: bool, address: u64) -> Result<()> {
    is_reached
        .then_some(())
        .ok_or_else(|| Error::Refused(format!("{address:#x} is not device memory")))
}

impl WaveState for StoppedWave<'_> {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.wave()?.pc())
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(self.wave()?.exec())
    }

    fn apertures(&mut self) -> Result<Apertures> {
        Ok(APERTURES)
    }

    fn shared_size(&mut self) -> Option<u64> {
        Some(self.block().ok()?.shared_asked.into())
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        self.wave()?.register(register, lane)
    }

    fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> Result<()> {
        self.machine.prepare_change()?;
        self.wave()?.set_register(register, lane, value)
    }

    fn read(&mut self, space: Space, lane: Lane, at: u64, buffer: &mut [u8]) -> Result<()> {
        match space {
            Space::Global => {
                let memory = &mut self.machine.memory;
                let Some(past) = &memory.past else { return reached(memory.read(at, buffer), at) };
                reached(
                    memory.peek_at(past, at, buffer).map_err(Error::Refused)? == buffer.len(),
                    at,
                )
            }
            Space::Shared => {
                self.shared(at, buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
            }
            Space::Private => self.wave()?.read_private(lane, at, buffer),
            Space::Constant => {
                let address = self.argument(at, buffer.len())?;
                self.read(Space::Global, lane, address, buffer)
            }
        }
    }

    fn write(&mut self, space: Space, lane: Lane, at: u64, data: &[u8]) -> Result<()> {
        self.machine.prepare_change()?;
        match space {
            Space::Global => reached(self.machine.write_for_debugger(at, data), at),
            Space::Shared => self.shared(at, data.len()).map(|bytes| bytes.copy_from_slice(data)),
            Space::Private => self.wave()?.write_private(lane, at, data),
            Space::Constant => {
                let address = self.argument(at, data.len())?;
                self.write(Space::Global, lane, address, data)
            }
        }
    }
}
