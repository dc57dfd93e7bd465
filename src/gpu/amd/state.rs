//! A stopped wave's registers and memory.

use super::abi::{self, RegisterId};
use super::library::{Attachment, Location};
use super::memory::{Owner, Owners};
use super::registers::{Slot, Table};

use super::waves::Wave;

use crate::isa::amdgpu::APERTURE_SIZE;
use crate::isa::{Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveInfo, WaveState};

pub struct StoppedWave<'a> {
    pub process: &'a Attachment,
    pub owners: &'a mut Owners,
    pub wave: &'a Wave,
}

impl StoppedWave<'_> {
    fn find(&self, register: Register, lane: Lane) -> Result<(RegisterId, Slot)> {
        let (wave, tables) = (self.wave, &self.wave.dispatch.registers);
        let table = match tables.get() {
            Some(table) => table,
            None => {
                let table =
                    Table::of(&self.process.library, wave.handle(), wave.architecture.target)?;
                tables.get_or_init(|| table)
            }
        };
        let is_per_lane = matches!(register, Register::Vector(_) | Register::Accumulator(_));
        let found = table.find(register).filter(|_| !is_per_lane || lane.0 < wave.info.width);
        let (id, mut slot) =
            found.ok_or_else(|| Error::Refused("the wave has no such register".into()))?;
        slot.offset += if is_per_lane { 4 * u64::from(lane.0) } else { 0 };
        Ok((id, slot))
    }

    fn location(
        &mut self,
        space: Space,
        lane: Lane,
        address: u64,
        size: usize,
    ) -> Result<Location> {
        let Wave { architecture, dispatch, .. } = self.wave;
        let own =
            |space| Location { wave: self.wave.handle(), lane: lane.0.into(), space, address };
        let end = address.saturating_add(size as u64);
        let mut is_memory = |at| self.owners.of(at) != Owner::Nobody;
        match space {
            Space::Global if is_memory(address) && is_memory(end - 1) => {
                Ok(Location::global(address))
            }
            Space::Shared if end <= APERTURE_SIZE => Ok(own(architecture.shared)),
            Space::Private if end <= APERTURE_SIZE => Ok(own(architecture.private)),
            Space::Constant if end <= dispatch.arguments.end - dispatch.arguments.start => {
                Ok(Location::global(dispatch.arguments.start + address))
            }
            _ => Err(out_of_reach(space, address)),
        }
    }
}

fn out_of_reach(space: Space, address: u64) -> Error {
    let beyond = |what| format!("offset {address:#x} is beyond {what}");
    Error::Refused(match space {
        Space::Global => format!("{address:#x} is not device memory"),
        Space::Shared => beyond("the block's shared memory"),
        Space::Private => beyond("the lane's stack"),
        Space::Constant => beyond("the kernel's arguments"),
    })
}

impl WaveState for StoppedWave<'_> {
    fn info(&self) -> WaveInfo {
        self.wave.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.wave.faulting_pc.unwrap_or(self.wave.pc))
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(LaneMask(self.process.library.info(self.wave.handle(), abi::WAVE_INFO_EXEC_MASK)?))
    }

    fn apertures(&mut self) -> Result<Apertures> {
        let (process, wave) = (self.process, self.wave);
        let aperture = |space| {
            let start = Location { wave: wave.handle(), lane: 0, space, address: 0 };
            let start = process.convert(start, wave.architecture.generic);
            start.map(|start| start..start.saturating_add(APERTURE_SIZE))
        };
        let architecture = &wave.architecture;
        Ok(Apertures {
            shared: aperture(architecture.shared)?,
            private: aperture(architecture.private)?,
        })
    }

    fn shared_size(&mut self) -> Option<u64> {
        self.wave.dispatch.shared_size
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        let (id, slot) = self.find(register, lane)?;
        let word = self.process.library.read_register(self.wave.handle(), id, slot.offset)?;
        Ok(slot.bit.map_or(word, |bit| word >> bit & 1))
    }

    fn set_register(&mut self, register: Register, lane: Lane, mut value: u32) -> Result<()> {
        let (library, handle) = (&self.process.library, self.wave.handle());
        let (id, slot) = self.find(register, lane)?;
        if let Some(bit) = slot.bit {
            value = (library.read_register(handle, id, slot.offset)? & !(1 << bit))
                | ((value & 1) << bit);
        }
        Ok(library.write_register(handle, id, slot.offset, &value.to_le_bytes())?)
    }

    fn read(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        let is_whole = buffer.is_empty() || {
            let location = self.location(space, lane, address, buffer.len())?;
            self.process.read(location, buffer)? == buffer.len()
        };
        if is_whole { Ok(()) } else { Err(out_of_reach(space, address)) }
    }

    fn write(&mut self, space: Space, lane: Lane, address: u64, data: &[u8]) -> Result<()> {
        // The library would write as much as it can.
        self.read(space, lane, address, &mut vec![0; data.len()])?;
        let is_whole = data.is_empty() || {
            let location = self.location(space, lane, address, data.len())?;
            self.process.write(location, data)? == data.len()
        };
        if is_whole { Ok(()) } else { Err(out_of_reach(space, address)) }
    }
}
