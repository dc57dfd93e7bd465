//! Address spaces, breakpoint instructions and watchpoints.
//!
//! The software GPU keeps some things outside global memory that hardware keeps in it. They are
//! shown at addresses that no program has.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::{Object, ObjectSymbol};
use wavestub::gpu::amd::abi::*;
use wavestub::gpu::{Access, Watch, WatchId};
use wavestub::isa::amdgpu::APERTURES;
use wavestub::isa::amdgpu::target::Generation;
use wavestub::isa::{self, Lane, Space};

use crate::process::Process;
use crate::{OPTIONS, Outcome, broken, require};

const IMAGES: u64 = 0x0a << 56;
const ARGUMENTS: u64 = 0x0b << 56;
const SCRATCH: u64 = 0x0c << 56;
/// The low bits of such an address are an offset, and the next ones say in what.
const OFFSET_BITS: u32 = 28;
pub const WATCHPOINTS: usize = 4;

/// The handle of an address space is its DWARF number and this.
pub const FIRST_SPACE: u64 = 100;
const GENERIC: u64 = FIRST_SPACE + 1;
const SHARED: u64 = FIRST_SPACE + 3;
const PRIVATE: u64 = FIRST_SPACE + 5;

fn made_up(region: u64, handle: u64) -> u64 {
    region | (handle & 0xfff_ffff) << OFFSET_BITS
}

/// Its region, what it is in, and the offset there.
fn parts(address: u64) -> (u64, u64, u64) {
    (address >> 56 << 56, address << 8 >> (8 + OFFSET_BITS), address & ((1 << OFFSET_BITS) - 1))
}

pub fn image_address(code: u64) -> u64 {
    made_up(IMAGES, code)
}

pub fn arguments_address(launch: u64) -> u64 {
    made_up(ARGUMENTS, launch)
}

pub fn trap_instruction() -> [u8; 4] {
    let is_renumbered = OPTIONS.target.generation() >= Generation::Gfx11;
    u32::to_le_bytes(if is_renumbered { 0xbf90_0001 } else { 0xbf92_0001 })
}

pub struct Watchpoint {
    pub range: Range<u64>,
    pub parts: Vec<WatchId>,
}

pub enum Transfer<'a> {
    Read(&'a mut [u8]),
    Write(&'a [u8]),
}

impl Process {
    /// Returns how many bytes were moved.
    pub fn transfer(
        &mut self,
        wave: u64,
        lane: u32,
        space: u64,
        address: u64,
        what: Transfer<'_>,
    ) -> Outcome<usize> {
        if wave != 0 {
            self.stopped(wave)?;
        }
        let count = match (space, what) {
            (SHARED | PRIVATE, what) => {
                require(
                    wave != 0 && (space == SHARED || lane != LANE_NONE),
                    "this space needs a wave and a lane",
                );
                let info = self.wave(wave)?.info;
                require(lane == LANE_NONE || lane < info.width.into(), "the wave has no such lane");
                self.in_wave(
                    info.id,
                    lane,
                    if space == SHARED { Space::Shared } else { Space::Private },
                    address,
                    what,
                )
            }
            (1, Transfer::Read(buffer)) => self.read_global(address, buffer),
            (1, Transfer::Write(data)) => self.write_global(address, data),
            _ => broken("the test library does not reach that address space"),
        };
        if count == 0 { Err(STATUS_ERROR_MEMORY_ACCESS) } else { Ok(count) }
    }

    fn in_wave(
        &mut self,
        id: isa::WaveId,
        lane: u32,
        space: Space,
        at: u64,
        what: Transfer<'_>,
    ) -> usize {
        self.pause();
        let (mut wave, lane) = (self.device.wave(id).unwrap(), Lane(lane as u8 % 64));
        match what {
            Transfer::Read(buffer) => {
                wave.read(space, lane, at, buffer).map_or(0, |()| buffer.len())
            }
            Transfer::Write(data) => wave.write(space, lane, at, data).map_or(0, |()| data.len()),
        }
    }

    fn read_global(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        match parts(address) {
            (IMAGES, code, offset) => {
                let image = self.code.get(&(self.id | code)).map_or(&[][..], |code| &code.image);
                let rest = image.get(offset as usize..).unwrap_or_default();
                return std::io::Read::read(&mut &*rest, buffer).unwrap();
            }
            (ARGUMENTS, launch, offset) => {
                let wave = self.dispatch(self.id | launch).id;
                return self.in_wave(wave, 0, Space::Constant, offset, Transfer::Read(buffer));
            }
            _ => {}
        }
        let count = match self.device.read(address, buffer) {
            Ok(0) => self.memory.read_at(buffer, address).unwrap_or(0),
            count => count.unwrap_or(0),
        };
        for start in self.traps.keys() {
            for (at, byte) in (*start..).zip(trap_instruction()) {
                buffer[..count]
                    .get_mut(at.wrapping_sub(address) as usize)
                    .into_iter()
                    .for_each(|b| *b = byte);
            }
        }
        count
    }

    /// The software GPU has breakpoints of its own, which take the place of the instruction.
    fn write_global(&mut self, address: u64, data: &[u8]) -> usize {
        if let Some(original) = self.traps.remove(&address) {
            require(data == original, "a breakpoint must be replaced with what it replaced");
            self.device.remove_breakpoint(address).unwrap();
        } else if data == trap_instruction() && self.device.insert_breakpoint(address).is_ok() {
            let mut original = [0; 4];
            self.device.read(address, &mut original).unwrap();
            self.traps.insert(address, original);
        } else if let (ARGUMENTS, launch, offset) = parts(address) {
            let wave = self.dispatch(self.id | launch).id;
            return self.in_wave(wave, 0, Space::Constant, offset, Transfer::Write(data));
        } else {
            return match self.device.write(address, data) {
                Ok(0) => self.memory.write_at(data, address).unwrap_or(0),
                count => count.unwrap_or(0),
            };
        }
        data.len()
    }

    pub fn convert(
        &mut self,
        wave: u64,
        lane: u32,
        (from, address): (u64, u64),
        to: u64,
    ) -> Outcome<u64> {
        let width = u64::from(self.wave(wave)?.info.width);
        Ok(match (from, to) {
            (SHARED, GENERIC) => APERTURES.shared.start + address,
            (PRIVATE, GENERIC) => APERTURES.private.start + address,
            (PRIVATE, 1) => {
                require(u64::from(lane) < width, "a private address needs a lane");
                made_up(SCRATCH, wave) + address / 4 * 4 * width + 4 * u64::from(lane) + address % 4
            }
            _ => broken("the test library does not convert between these spaces"),
        })
    }

    pub fn descriptor_address(&self, entry: u64) -> u64 {
        let find = |code: &wavestub::gpu::LoadedCode| {
            let file = object::File::parse(&*code.image).ok()?;
            let kernels =
                file.dynamic_symbols().filter(|symbol| symbol.address() + code.bias == entry);
            let name = format!("{}.kd", kernels.last()?.name().ok()?);
            Some(
                file.dynamic_symbols().find(|symbol| symbol.name() == Ok(&name))?.address()
                    + code.bias,
            )
        };
        self.code.values().find_map(find).expect("a kernel has a descriptor")
    }

    /// The hardware watches an aligned power of two.
    pub fn watch(&mut self, address: u64, size: u64, kind: u32) -> Outcome<u64> {
        require(size > 0, "a watchpoint must have a size");
        if self.watchpoints.len() == WATCHPOINTS {
            return Err(STATUS_ERROR_NO_WATCHPOINT_AVAILABLE);
        }
        let least = if OPTIONS.target.generation() == Generation::Gfx9 { 64 } else { 128 };
        let size = ((address ^ (address + size - 1)) + 1).next_power_of_two().max(least);
        let range = address / size * size..address / size * size + size;
        let access = match kind {
            WATCHPOINT_KIND_LOAD => Access::Read,
            WATCHPOINT_KIND_STORE_AND_RMW => Access::Write,
            _ => Access::Any,
        };
        let watches = match parts(range.start) {
            (SCRATCH, wave, start) => {
                let info = self.wave(self.id | wave)?.info;
                let word = |index: u64| {
                    let (row, lane) =
                        (index / u64::from(info.width), index % u64::from(info.width));
                    let owner = Some((info.id, Lane(lane as u8)));
                    Watch { space: Space::Private, range: 4 * row..4 * row + 4, access, owner }
                };
                (start / 4..(start + size) / 4).map(word).collect()
            }
            _ => vec![Watch { space: Space::Global, range: range.clone(), access, owner: None }],
        };
        let device = self.device.watchpoints().unwrap();
        let parts = watches.into_iter().map(|watch| device.insert(watch).unwrap()).collect();
        let handle = self.new_handle();
        self.watchpoints.insert(handle, Watchpoint { range, parts });
        Ok(handle)
    }

    pub fn unwatch(&mut self, handle: u64) {
        self.pause();
        let watchpoint =
            self.watchpoints.remove(&handle).unwrap_or_else(|| broken("no such watchpoint"));
        let device = self.device.watchpoints().unwrap();
        watchpoint.parts.into_iter().for_each(|part| device.remove(part).unwrap());
    }
}
