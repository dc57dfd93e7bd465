//! Holds an access against the array and the type that its source names. Machine code shows neither.

use super::defect::{Actor, Defect};
use super::words::{bytes, relation};
use crate::gpu::sim::memory::Memory;
use crate::gpu::{Act, Check, NamedArray, Subscript};
use crate::isa::amdgpu::decode::{Instruction, Op, Transfer};
use crate::isa::amdgpu::exec::{self, APERTURES, DataAccess, Wave};
use crate::isa::{Apertures, Error, Lane, LaneMask, Register, Result, Space, WaveInfo, WaveState};

pub fn check(
    subscript: &Subscript,
    it: &Instruction,
    access: &DataAccess<'_>,
    actor: Actor<'_>,
) -> Option<Defect> {
    let (act, size) = (Act::from(access.kind), access.size as u64);
    let defect = |lanes: LaneMask, place: &dyn Fn(u64) -> String| {
        let lane = lanes.first()?;
        let address = access.addresses[usize::from(lane.0)];
        let text = format!("invalid {act} of {}{}", bytes(size), place(address));
        Some(Defect::new(Check::Memory, text, vec![actor.part(act, lane)]))
    };
    let is_pair = matches!(it.op, Op::Memory(_, Transfer::LoadPair(_) | Transfer::StorePair(_)));
    if let Some(NamedArray { name, space, range }) = &subscript.array {
        // Compilers widen accesses, and make a pair of two to different arrays.
        let (start, length) = (range.start.wrapping_sub(size - 1), range.end - range.start);
        let strays = |access: &DataAccess<'_>| access.outside(start, length + 2 * (size - 1)).0;
        let mut lanes = if access.space == *space { strays(access) } else { 0 };
        if lanes != 0 && is_pair {
            exec::preview_accesses(it, actor.wave, |half| {
                lanes &= strays(half);
                None::<()>
            });
        }
        let kind = match space {
            Space::Shared => "shared",
            Space::Private => "local",
            _ => "device",
        };
        return defect(LaneMask(lanes), &|address| {
            let relation = relation(address.wrapping_sub(range.start) as i64, size, length);
            format!(", {relation} the {length}-byte {kind} array `{name}`")
        });
    }
    // A smaller access is to a part of the element.
    let alignment = subscript.alignment.filter(|it| size * (1 + u64::from(is_pair)) >= *it)?;
    let needed = alignment.min(if size.is_power_of_two() { size } else { 4 });
    defect(access.misaligned(needed), &|address| {
        let space = if access.space == Space::Shared { "shared offset " } else { "" };
        format!(" at {space}{address:#x}, which is misaligned for a type that needs {alignment}")
    })
}

/// A wave in the middle of its turn, for a reader of the source to find its variables.
pub struct PausedWave<'a> {
    pub info: WaveInfo,
    pub wave: &'a Wave,
    pub shared_size: u64,
    pub memory: &'a Memory,
}

fn refuse<T>() -> Result<T> {
    Err(Error::Refused("a check only reads a wave's registers, its stack and global memory".into()))
}

impl WaveState for PausedWave<'_> {
    fn info(&self) -> WaveInfo {
        self.info
    }

    fn pc(&mut self) -> Result<u64> {
        Ok(self.wave.pc())
    }

    fn exec(&mut self) -> Result<LaneMask> {
        Ok(self.wave.exec())
    }

    fn apertures(&mut self) -> Result<Apertures> {
        Ok(APERTURES)
    }

    fn shared_size(&mut self) -> Option<u64> {
        Some(self.shared_size)
    }

    fn register(&mut self, register: Register, lane: Lane) -> Result<u32> {
        self.wave.register(register, lane)
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> Result<()> {
        refuse()
    }

    fn read(&mut self, space: Space, lane: Lane, address: u64, buffer: &mut [u8]) -> Result<()> {
        match space {
            Space::Private => self.wave.read_private(lane, address, buffer),
            Space::Global if self.memory.read_in_place(address, buffer) => Ok(()),
            _ => refuse(),
        }
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> Result<()> {
        refuse()
    }
}
