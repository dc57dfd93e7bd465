//! One warp of a core dump: its registers and memory, as far as the dump has them.

use super::sections::{Kind, Owner, Sections};
use super::tables::DumpedWarp;
use crate::gpu::nvidia::apertures;
use crate::gpu::nvidia::state::{PREDICATES, UNIFORM_PREDICATES, in_driver};
use crate::gpu::nvidia::types::{Fields, predicate_mask};
use crate::isa::{Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveInfo, WaveState};

pub struct State<'a> {
    pub sections: &'a Sections,
    pub all: &'a [DumpedWarp],
    pub own: &'a DumpedWarp,
}

fn missing(what: &str) -> Error {
    Error::Refused(format!("the core dump does not have {what}"))
}

impl State<'_> {
    fn lane(&self, lane: Lane) -> Result<Owner> {
        self.own
            .lanes
            .get(&lane)
            .copied()
            .ok_or_else(|| Error::Refused(format!("lane {lane} has exited")))
    }

    /// Fills a buffer from an offset in a section.
    fn copy(&self, owner: Owner, kind: Kind, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let rest = self.sections.contents(owner, kind).get(offset as usize..)?;
        rest.get(..buffer.len()).map(|bytes| buffer.copy_from_slice(bytes))
    }

    fn read_global(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let count = Some(self.sections.read_global(address, buffer)).filter(|it| *it > 0)?;
            (address, buffer) = (address + count as u64, &mut buffer[count..]);
        }
        Some(())
    }

    /// The arguments have a section of their own, and the whole bank may be in global memory.
    fn read_constant(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let grid = &self.own.grid;
        let among_arguments = offset.checked_sub(grid.arguments);
        among_arguments.and_then(|at| self.copy(grid.entry, Kind::Parameters, at, buffer)).or_else(
            || {
                let mut banks = self
                    .sections
                    .table(grid.entry, Kind::ConstantBanks)
                    .map(|(_, mut it)| (it.u64(), it.u32(), it.u32()));
                let (address, size, _) = banks.find(|(.., number)| *number == 0)?;
                let is_within = offset.saturating_add(buffer.len() as u64) <= size.into();
                self.read_global(address.checked_add(offset).filter(|_| is_within)?, buffer)
            },
        )
    }

    fn read_shared(&mut self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let own = self.own.info;
        let (block, offset) = own.shared_owner(&self.apertures().ok()?, offset)?;
        let mate =
            self.all.iter().find(|it| (it.info.launch, it.info.block) == (own.launch, block))?;
        let is_within = offset + buffer.len() as u64 <= self.shared_size()?;
        self.copy(mate.block, Kind::SharedMemory, offset, buffer).filter(|()| is_within)
    }

    fn read_local(&self, lane: Owner, address: u64, buffer: &mut [u8]) -> Option<()> {
        let start = self.sections.get(lane, Kind::LocalMemory)?.address;
        self.copy(lane, Kind::LocalMemory, address.checked_sub(start)?, buffer)
    }
}

impl WaveState for State<'_> {
    fn info(&self) -> WaveInfo {
        self.own.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.own.warp.shown_pc())
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(self.own.warp.active)
    }

    fn lane_pc(&mut self, lane: Lane) -> Result<Option<u64>> {
        Ok(self.own.warp.lane_pc(lane))
    }

    fn return_addresses(&mut self, lane: Lane) -> Result<Option<Vec<u64>>> {
        let calls = self.sections.table(self.lane(lane)?, Kind::Calls);
        let mut calls = Vec::from_iter(calls.map(|(_, mut it)| (it.u64(), it.u64(), it.u32())));
        calls.sort_by_key(|(.., level)| *level);
        Ok(Some(calls.into_iter().map(|(_, address, _)| address).collect()))
    }

    fn apertures(&mut self) -> Result<Apertures> {
        let (shared, local) = self.own.grid.windows;
        Ok(apertures::of_block(shared, local, self.own.info.cluster_rank()))
    }

    fn shared_size(&mut self) -> Option<u64> {
        let rounded =
            self.sections.bytes(self.sections.get(self.own.block, Kind::SharedMemory)?).len();
        Some(apertures::shared_end(rounded as u64, |offset| {
            let mut word = [0; 4];
            self.read_constant(offset, &mut word).map(|()| u32::from_le_bytes(word))
        }))
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        if self.own.warp.in_driver.contains(lane) {
            return Err(in_driver());
        }
        let words =
            |owner, kind| Some(self.sections.contents(owner, kind)).filter(|it| !it.is_empty());
        let word = |bytes: &[u8], number: u16| {
            bytes.chunks_exact(4).nth(number.into()).map(|it| Fields(it).u32())
        };
        let value = match register {
            Register::Vector(number) => {
                words(self.lane(lane)?, Kind::Registers).and_then(|it| word(it, number))
            }
            Register::Scalar(number) => {
                words(self.own.entry, Kind::UniformRegisters).and_then(|it| word(it, number))
            }
            PREDICATES => words(self.lane(lane)?, Kind::Predicates).map(predicate_mask),
            UNIFORM_PREDICATES => {
                words(self.own.entry, Kind::UniformPredicates).map(predicate_mask)
            }
            _ => None,
        };
        value.ok_or_else(|| missing("this register"))
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> Result<()> {
        Err(unchangeable())
    }

    fn read(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        let done = match space {
            Space::Global => self.read_global(address, buffer),
            Space::Constant => self.read_constant(address, buffer),
            Space::Shared => self.read_shared(address, buffer),
            Space::Private => self.read_local(self.lane(lane)?, address, buffer),
        };
        done.ok_or_else(|| missing(&format!("the memory at {address:#x}")))
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> Result<()> {
        Err(unchangeable())
    }
}

fn unchangeable() -> Error {
    Error::Refused("a core dump cannot be changed".into())
}
