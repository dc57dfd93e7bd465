//! One stopped warp: its registers and memory.

use std::collections::{BTreeMap, HashMap};

use super::api::Api;
use super::types::{Fields, Resources, Slot};
use super::warps::{WIDTH, Warp, Warps};
use crate::gpu;
use crate::isa::{
    Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveId, WaveInfo, WaveState,
};

const STACK_POINTER: Register = Register::Vector(1);
const PREDICATES: Register = Register::Special(0);
const UNIFORM_PREDICATES: Register = Register::Special(1);
/// The number of uniform registers. The one after the last reads as zero, as with
/// [`MAX_REGISTERS`].
const UNIFORM_REGISTERS: u32 = 63;
const MAX_REGISTERS: u32 = 255;
/// The size and alignment of the generic windows on shared and local memory.
const WINDOW_SIZE: u64 = 1 << 24;
/// The driver's own words in a launch's first constant bank lie below this.
const BANK_HEADER_SIZE: u32 = 0x380;
/// Where the first constant bank has the end of a block's shared memory, on sm_90 and from sm_100
/// on.
const SHARED_END_PLACES: [u64; 2] = [0x13c, 0x2bc];
/// Shared memory is given out in pieces of this size at most.
const SHARED_GRANULE: u64 = 256;

/// What has been read, since each call takes some tens of microseconds.
#[derive(Debug, Default)]
pub struct Cache {
    registers: BTreeMap<WaveId, Registers>,
    /// The offset at which a block's shared memory ends, by launch.
    shared_ends: HashMap<u64, u64>,
    /// The apertures of the first block of a cluster, by context.
    apertures: HashMap<u64, Apertures>,
    /// A device and a grid, and the address and size of its first constant bank.
    bank: Option<((u32, u64), (u64, u32))>,
}

#[derive(Debug, Default)]
struct Registers {
    resources: Option<Resources>,
    uniform: Option<Vec<u32>>,
    /// The values that have been read, by register and then by lane.
    vectors: BTreeMap<u16, [Option<u32>; WIDTH as usize]>,
}

impl Cache {
    pub fn forget_warps(&mut self) {
        self.registers.clear();
        self.shared_ends.clear();
    }

    pub fn forget_context(&mut self, context: u64) {
        self.apertures.remove(&context);
    }
}

pub struct StoppedWarp<'a> {
    pub api: &'a mut Api,
    pub cache: &'a mut Cache,
    pub warps: &'a Warps,
    pub slot: Slot,
    pub context: u64,
    pub info: WaveInfo,
    pub warp: &'a Warp,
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

    fn register_count(&mut self) -> gpu::Result<u32> {
        Ok(self.resources()?.registers.min(MAX_REGISTERS))
    }

    /// Where the block's shared memory ends. The driver rounds the size up, and reads zeros beyond
    /// the end. The exact size is among its words in the first constant bank, at a place that is
    /// not documented.
    fn shared_end(&mut self) -> Result<u64> {
        if let Some(end) = self.cache.shared_ends.get(&self.info.launch) {
            return Ok(*end);
        }
        let rounded = u64::from(self.resources()?.shared);
        let mut words = SHARED_END_PLACES.into_iter().filter_map(|place| {
            let address = self.argument(place, 4).ok()?;
            Some(u64::from(Fields(&self.api.read_global(address, 4).ok()?).u32()))
        });
        let fits = |end: &u64| *end > 0 && *end <= rounded && end + SHARED_GRANULE > rounded;
        let end = words.find(fits).unwrap_or(rounded);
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
    fn check_registers(&self, lane: Lane) -> Result<()> {
        if self.warp.in_driver.contains(lane) || self.is_in_trap_handler() {
            return Err(Error::Refused(
                "a routine of the driver's has this lane's registers".into(),
            ));
        }
        Ok(())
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
            *known = Some(self.api.uniform_registers(self.slot, UNIFORM_REGISTERS)?);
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

    /// The global address of some of the launch's arguments. The driver has a call that reads them,
    /// but in driver 580 it fails for good when asked for a byte beyond the last.
    fn argument(&mut self, offset: u64, length: usize) -> Result<u64> {
        let (device, grid) = (self.slot.device, self.warp.grid);
        let (start, size) = match self.cache.bank.filter(|(of, _)| *of == (device, grid)) {
            Some((_, bank)) => bank,
            None => self.api.first_constant_bank(device, grid)?,
        };
        self.cache.bank = Some(((device, grid), (start, size)));
        if offset.saturating_add(length as u64) > size.into() {
            return Err(Error::Refused("that is beyond the kernel's arguments".into()));
        }
        Ok(start + offset)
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

    /// Finds the windows on shared and local memory. Their bases are among the driver's words in
    /// the first constant bank, at places that are not documented, so each word that could be one
    /// is tried.
    fn find_apertures(&mut self) -> Result<Apertures> {
        let lane = self.warp.valid.first().unwrap_or_default();
        let (bank, size) = self.api.first_constant_bank(self.slot.device, self.warp.grid)?;
        let header = self.api.read_global(bank, size.min(BANK_HEADER_SIZE) as usize)?;
        let words = header.chunks(8).map(|word| Fields(word).u64());
        let mut bases: Vec<_> = words
            .filter(|word| *word >> 40 != 0 && *word >> 48 == 0 && word.is_multiple_of(WINDOW_SIZE))
            .collect();
        bases.retain(|base| self.api.read_global(*base, 4).is_err());
        // Before its first instruction a warp has no stack pointer, but local memory ends at the top.
        let in_stack = [
            u64::from(self.raw_register(STACK_POINTER, lane)?),
            WINDOW_SIZE - 0x400,
            WINDOW_SIZE - 4,
        ];
        let mut is_local = |base: &u64| {
            in_stack.iter().any(|offset| {
                *offset > WINDOW_SIZE / 2
                    && self.api.read_generic(self.slot, lane, base + offset, 4).is_ok()
            })
        };
        let local = bases.iter().copied().find(|base| is_local(base));
        let others = bases.iter().copied().filter(|base| Some(*base) != local);
        let shared = others.min_by_key(|base| base.abs_diff(local.unwrap_or(0)));
        let (local, shared) = local.zip(shared).ok_or_else(|| {
            Error::Unsupported(
                "the windows on this GPU's shared and local memory could not be found".into(),
            )
        })?;
        Ok(Apertures { shared: shared..shared + WINDOW_SIZE, private: local..local + WINDOW_SIZE })
    }
}

impl WaveState for StoppedWarp<'_> {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.warp.exception.and(self.warp.error_pc).unwrap_or(self.warp.pc()))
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
        if !self.cache.apertures.contains_key(&self.context) {
            let apertures = self.find_apertures()?;
            self.cache.apertures.insert(self.context, apertures);
        }
        let Apertures { shared, private } = self.cache.apertures[&self.context].clone();
        let start = shared.start + self.info.cluster_rank() * WINDOW_SIZE;
        Ok(Apertures { shared: start..start + WINDOW_SIZE, private })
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
        self.cache.forget_warps();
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
        let (slot, address) = match space {
            Space::Constant => (self.slot, self.argument(address, buffer.len())?),
            Space::Shared => self.shared_place(address, buffer.len())?,
            Space::Global | Space::Private => (self.slot, address),
        };
        buffer.copy_from_slice(&self.api.read(slot, space, lane, address, buffer.len())?);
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
            api: &mut Api::new(Box::new(Fake(answer))),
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
