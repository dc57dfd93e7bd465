//! One stopped warp: its registers and memory.

use std::collections::{BTreeMap, HashMap};

use nix::unistd::Pid;

use super::apertures::{self, Bases, Probe, WINDOW_SIZE};
use super::api::Api;
use super::code::{Code, Kernel};
use super::request::Function;
use super::types::{Fields, Resources, Slot};
use super::warps::{WIDTH, Warp, Warps};
use crate::gpu;
use crate::isa::{
    Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveId, WaveInfo, WaveState,
};

const STACK_POINTER: Register = Register::Vector(1);
pub const PREDICATES: Register = Register::Special(0);
pub const UNIFORM_PREDICATES: Register = Register::Special(1);
/// The register after the last reads as zero.
const MAX_REGISTERS: u32 = 255;
const MAX_SHARED_SIZE: u32 = 1 << 20;

/// What has been read, since each call takes some tens of microseconds.
#[derive(Debug, Default)]
pub struct Cache {
    registers: BTreeMap<WaveId, Registers>,
    /// The offset at which a block's shared memory ends, by launch.
    shared_ends: HashMap<u64, u64>,
    /// By context.
    apertures: HashMap<u64, Bases>,
    /// What the cubin says, and what has been found of the shared memory's size, by launch.
    kernels: HashMap<u64, Kernel>,
    shared_sizes: HashMap<u64, u32>,
    /// The number of uniform registers, by device.
    uniform_counts: HashMap<u32, u32>,
    /// A device and a grid, and the address and size of its first constant bank.
    bank: Option<((u32, u64), (u64, u32))>,
}

#[derive(Debug, Default)]
struct Registers {
    resources: Option<Resources>,
    in_driver: Option<LaneMask>,
    uniform: Option<Vec<u32>>,
    /// The values that have been read, by register and then by lane.
    vectors: BTreeMap<u16, [Option<u32>; WIDTH as usize]>,
}

impl Cache {
    pub fn forget_warps(&mut self) {
        self.registers.clear();
        self.shared_ends.clear();
        self.kernels.clear();
        self.shared_sizes.clear();
    }

    pub fn forget_context(&mut self, context: u64) {
        self.apertures.remove(&context);
    }
}

pub struct StoppedWarp<'a> {
    pub api: &'a mut Api,
    pub cache: &'a mut Cache,
    pub code: &'a mut Code,
    pub warps: &'a Warps,
    pub pid: Pid,
    pub slot: Slot,
    pub context: u64,
    pub info: WaveInfo,
    pub warp: &'a Warp,
}

pub fn in_driver() -> Error {
    Error::Refused("a routine of the driver's has this lane's registers".into())
}

impl StoppedWarp<'_> {
    fn require_live(&self, lane: Lane) -> Result<Lane> {
        if !self.warp.valid.contains(lane) {
            return Err(Error::Refused(format!("lane {lane} has exited")));
        }
        Ok(lane)
    }

    fn resources(&mut self) -> gpu::Result<Resources> {
        let known = &mut self.cache.registers.entry(self.info.id).or_default().resources;
        Ok(*known.insert(known.map_or_else(|| self.api.resources(self.slot), Ok)?))
    }

    fn kernel(&mut self) -> &Kernel {
        let kernel = || self.code.kernel(self.info.entry).unwrap_or_default();
        self.cache.kernels.entry(self.info.launch).or_insert_with(kernel)
    }

    fn register_count(&mut self) -> gpu::Result<u32> {
        let count = match self.api.interface.has(Function::ReadWarpResources) {
            true => self.resources()?.registers,
            false => self.kernel().registers,
        };
        Ok(count.min(MAX_REGISTERS))
    }

    /// The size of the block's shared memory, rounded up. Older drivers only refuse what is beyond.
    fn rounded_shared_size(&mut self) -> gpu::Result<u32> {
        if self.api.interface.has(Function::ReadWarpResources) {
            return Ok(self.resources()?.shared);
        }
        let search = || {
            let mut has = |size: u32| {
                self.api.read(self.slot, Space::Shared, Lane(0), u64::from(size) - 1, 1).is_ok()
            };
            let bits = (0..MAX_SHARED_SIZE.ilog2()).rev().map(|bit| 1 << bit);
            bits.fold(0, |size, bit| if has(size | bit) { size | bit } else { size })
        };
        Ok(*self.cache.shared_sizes.entry(self.info.launch).or_insert_with(search))
    }

    fn shared_end(&mut self) -> Result<u64> {
        if let Some(end) = self.cache.shared_ends.get(&self.info.launch) {
            return Ok(*end);
        }
        let rounded = u64::from(self.rounded_shared_size()?);
        let word = |place| Some(Fields(&self.read_constant(place, 4).ok()?).u32());
        let end = apertures::shared_end(rounded, word);
        Ok(*self.cache.shared_ends.entry(self.info.launch).or_insert(end))
    }

    /// A warp of the block that has these bytes of shared memory, and their offset in that block's.
    fn shared_place(&mut self, offset: u64, length: usize) -> Result<(Slot, u64)> {
        let beyond = || Error::Refused("that is beyond the end of shared memory".into());
        let (slot, offset) = if offset < WINDOW_SIZE {
            (self.slot, offset)
        } else {
            let apertures = self.apertures()?;
            let (block, offset) = self.info.shared_owner(&apertures, offset).ok_or_else(beyond)?;
            let mate = self.warps.of_block(&self.info, block).first().copied();
            let ended = || Error::Refused(format!("block {block} has ended"));
            (self.warps.get(mate.ok_or_else(ended)?)?.0, offset)
        };
        let is_within = offset + length as u64 <= self.shared_end()?;
        if is_within { Ok((slot, offset)) } else { Err(beyond()) }
    }

    /// Fails if the driver would show other registers than the lane's own.
    fn check_registers(&mut self, lane: Lane) -> Result<()> {
        if self.lanes_in_driver()?.contains(lane) || self.is_in_trap_handler() {
            return Err(in_driver());
        }
        Ok(())
    }

    fn lanes_in_driver(&mut self) -> gpu::Result<LaneMask> {
        // A lane that has trapped at a breakpoint is in the program's own code.
        let unknown = self.warp.valid.0 & !if self.warp.is_broken { self.warp.active.0 } else { 0 };
        if self.api.interface.names_lanes_in_driver() || unknown == 0 {
            return Ok(self.warp.in_driver);
        }
        let known = &mut self.cache.registers.entry(self.info.id).or_default().in_driver;
        let ask = || self.api.lanes_in_driver(self.slot, LaneMask(unknown));
        Ok(LaneMask(known.insert(known.map_or_else(ask, Ok)?).0 | self.warp.in_driver.0))
    }

    fn is_in_trap_handler(&self) -> bool {
        self.warps.in_trap_handler.contains(&self.info.id)
    }

    /// A lane's register, or `None` if the kernel was not given so many.
    fn vector(&mut self, lane: Lane, number: u16) -> gpu::Result<Option<u32>> {
        if u32::from(number) >= self.register_count()? {
            return Ok(None);
        }
        let known = self.cache.registers.entry(self.info.id).or_default();
        let values = known.vectors.entry(number).or_default();
        let is_unread = |lane: &Lane| values[usize::from(lane.0)].is_none();
        if is_unread(&lane) {
            // Whoever wants it of a second lane is testing a condition, and will want them all.
            let is_first = values.iter().all(Option::is_none);
            let others = self.warp.active.iter().filter(|_| !is_first);
            let lanes: LaneMask = others.chain([lane]).filter(is_unread).collect();
            for (lane, value) in lanes.iter().zip(self.api.register(self.slot, lanes, number)?) {
                values[usize::from(lane.0)] = Some(value);
            }
        }
        Ok(values[usize::from(lane.0)])
    }

    fn uniform(&mut self, number: u16) -> gpu::Result<Option<u32>> {
        let known = &mut self.cache.registers.entry(self.info.id).or_default().uniform;
        if known.is_none() {
            let device = self.slot.device;
            let count = match self.cache.uniform_counts.get(&device) {
                Some(count) => *count,
                None => self.api.uniform_register_count(device)?,
            };
            self.cache.uniform_counts.insert(device, count);
            let all = (count > 0).then(|| self.api.uniform_registers(self.slot, count));
            *known = Some(all.transpose()?.unwrap_or_default());
        }
        Ok(known.as_ref().and_then(|words| words.get(usize::from(number))).copied())
    }

    /// A lane's register, or with no lane a uniform register.
    fn word(&mut self, lane: Option<Lane>, number: u16) -> Result<u32> {
        let word = match lane {
            Some(lane) => self.vector(lane, number),
            None => self.uniform(number),
        };
        let missing = || Error::Refused(format!("this kernel has no register {number}"));
        word?.ok_or_else(missing)
    }

    /// The address and size of the launch's first constant bank, unless the driver cannot tell.
    fn bank(&mut self) -> gpu::Result<Option<(u64, u32)>> {
        let (device, grid) = (self.slot.device, self.warp.grid);
        let bank = match self.cache.bank.filter(|(of, _)| *of == (device, grid)) {
            Some((_, bank)) => bank,
            None if !self.api.interface.has(Function::GetConstBankAddress) => return Ok(None),
            None => self.api.first_constant_bank(device, grid)?,
        };
        self.cache.bank = Some(((device, grid), bank));
        Ok(Some(bank))
    }

    /// The driver has a call that reads arguments, but in driver 580 it fails for good when asked for
    /// a byte beyond the last. So that is the second choice.
    fn read_constant(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let (space, start, known) = match self.bank()? {
            Some((start, size)) => (Space::Global, start, 0..size.into()),
            None => (Space::Constant, 0, self.kernel().arguments.clone()),
        };
        if offset < known.start || offset.saturating_add(length as u64) > known.end {
            return Err(Error::Refused("that is beyond the kernel's arguments".into()));
        }
        Ok(self.api.read(self.slot, space, Lane(0), start + offset, length)?)
    }

    fn raw_register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        match register {
            Register::Vector(number) => self.word(Some(self.require_live(lane)?), number),
            Register::Scalar(number) => self.word(None, number),
            PREDICATES => {
                self.api.predicates(self.slot, Some(self.require_live(lane)?)).map_err(Error::from)
            }
            UNIFORM_PREDICATES => self.api.predicates(self.slot, None).map_err(Error::from),
            _ => Err(Error::Refused("a warp has no such register".into())),
        }
    }

    fn find_apertures(&mut self) -> Result<Bases> {
        let lane = self.warp.valid.first().unwrap_or_default();
        let (bank, stack_pointer) = (self.bank()?, self.raw_register(STACK_POINTER, lane)?.into());
        let mut probe = Probe { api: self.api, slot: self.slot, lane, stack_pointer };
        let bases = match bank {
            Some(bank) => probe.in_bank(bank)?,
            None => probe.in_reservations(self.pid, self.info.entry, self.info.cluster_rank()),
        };
        let text = "the windows on this GPU's shared and local memory could not be found";
        bases.ok_or_else(|| Error::Unsupported(text.into()))
    }
}

impl WaveState for StoppedWarp<'_> {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.warp.shown_pc())
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(self.warp.active)
    }

    fn lane_pc(&mut self, lane: Lane) -> Result<Option<u64>> {
        Ok(self.warp.lane_pc(lane))
    }

    fn return_addresses(&mut self, lane: Lane) -> Result<Option<Vec<u64>>> {
        if self.is_in_trap_handler() {
            self.check_registers(lane)?;
        }
        self.api
            .return_addresses(self.slot, self.require_live(lane)?)
            .map(Some)
            .map_err(Error::from)
    }

    fn apertures(&mut self) -> Result<Apertures> {
        let bases = match self.cache.apertures.get(&self.context).copied() {
            Some(known) if known.are_certain || self.rounded_shared_size()? == 0 => known,
            _ => self.find_apertures()?,
        };
        self.cache.apertures.insert(self.context, bases);
        Ok(apertures::of_block(bases.shared, bases.local, self.info.cluster_rank()))
    }

    fn first_constant(&mut self) -> u64 {
        if self.bank() == Ok(None) { self.kernel().arguments.start } else { 0 }
    }

    /// Before its first instruction a lane has no stack pointer.
    fn stack(&mut self, lane: Lane) -> std::ops::Range<u64> {
        let top = self.register(STACK_POINTER, lane).ok().map(u64::from);
        top.filter(|top| *top > WINDOW_SIZE / 2).unwrap_or(WINDOW_SIZE)..WINDOW_SIZE
    }

    fn shared_size(&mut self) -> Option<u64> {
        self.shared_end().ok()
    }

    /// What has been read of other warps goes, so that all of a GPU's are never kept at once.
    fn expect_all_registers(&mut self) {
        self.cache.registers.clear();
        let Ok(count) = self.register_count() else { return };
        let known = self.cache.registers.entry(self.info.id).or_default();
        for lane in self.warp.valid.iter() {
            let values = self.api.registers(self.slot, lane, count).unwrap_or_default();
            for (number, value) in (0..).zip(values) {
                known.vectors.entry(number).or_default()[usize::from(lane.0)] = Some(value);
            }
        }
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        self.check_registers(lane)?;
        self.raw_register(register, lane)
    }

    fn set_register(&mut self, register: Register, lane: Lane, value: u32) -> Result<()> {
        self.register(register, lane)?;
        self.cache.registers.clear();
        let result = match register {
            Register::Vector(number) => self.api.set_register(self.slot, Some(lane), number, value),
            Register::Scalar(number) => self.api.set_register(self.slot, None, number, value),
            _ => {
                self.api.set_predicates(self.slot, (register == PREDICATES).then_some(lane), value)
            }
        };
        result.map_err(Error::from)
    }

    fn read(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        let lane = if space == Space::Private { self.require_live(lane)? } else { lane };
        let bytes = match space {
            Space::Constant => self.read_constant(address, buffer.len())?,
            Space::Shared => {
                let (slot, address) = self.shared_place(address, buffer.len())?;
                self.api.read(slot, space, lane, address, buffer.len())?
            }
            _ => self.api.read(self.slot, space, lane, address, buffer.len())?,
        };
        buffer.copy_from_slice(&bytes);
        Ok(())
    }

    fn write(&mut self, space: Space, lane: Lane, address: u64, data: &[u8]) -> Result<()> {
        let lane = if space == Space::Private { self.require_live(lane)? } else { lane };
        let (slot, address) = match space {
            Space::Shared => self.shared_place(address, data.len())?,
            _ => (self.slot, address),
        };
        Ok(self.api.write(slot, space, lane, address, data)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::nvidia::interface::Interface;
    use crate::gpu::nvidia::request::fake::Fake;
    use crate::gpu::nvidia::request::{Answer, Argument, Function, Request, status};

    /// Like driver 580, for a block that has asked for 0x5c4 bytes of shared memory.
    fn answer(Request { function, arguments }: Request) -> Answer {
        let word = |word: u64, size| word.to_le_bytes()[..size].to_vec();
        let outputs = match (function, &arguments[..]) {
            (Function::ReadWarpResources, _) => vec![word(0x600, 8)],
            (Function::GetConstBankAddress, _) => vec![word(0, 8), word(0x220, 4)],
            (Function::ReadGlobalMemory, [Argument::Value(0x13c), ..]) => vec![word(0x5c4, 4)],
            (_, [_, _, _, Argument::Value(..0x600), Argument::Out(size), _]) => {
                vec![vec![0; *size]]
            }
            (_, [_, _, _, Argument::Value(..0x600), ..]) => Vec::new(),
            _ => return Answer { status: status::BAD_ACCESS, outputs: Vec::new() },
        };
        Answer { status: status::OK, outputs }
    }

    #[test]
    fn an_access_that_passes_the_end_of_shared_memory_is_refused() {
        let mut warp = StoppedWarp {
            api: &mut Api::new(Box::new(Fake(answer)), Interface::NEWEST),
            code: &mut Code::default(),
            pid: Pid::this(),
            cache: &mut Cache::default(),
            warps: &Warps::default(),
            slot: Slot { device: 0, sm: 0, warp: 0 },
            context: 0,
            info: WaveInfo::unplaced(WaveId(1), WIDTH),
            warp: &Warp::default(),
        };
        for (address, is_inside) in [(0x5bc, true), (0x5bd, false), (0x5c4, false), (0x600, false)]
        {
            assert_eq!(warp.read(Space::Shared, Lane(0), address, &mut [0; 8]).is_ok(), is_inside);
            assert_eq!(warp.write(Space::Shared, Lane(0), address, &[0; 8]).is_ok(), is_inside);
        }
    }
}
