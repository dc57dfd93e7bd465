//! Which work-items a thread has.
//!
//! A thread's `r0` has the group and the thread's number in it. The sizes are in a block that the
//! driver puts before a kernel's arguments whenever the program is being debugged.

use super::abi::Slot;
use super::loader::{AttachedGpu, Location};
use super::registers::Registers;
use crate::bytes::little_endian;
use crate::isa::intel::registers::{Base, DEBUG, STATE, special};
use crate::isa::{Axes, Dim3, Register, Result, WaveInfo};

/// The part of the block that all its versions share.
const BLOCK_SIZE: usize = 92;
const NEWEST_VERSION: u8 = 2;

/// Tells a thread from the others that take its slot. It cannot tell one from its counterpart in a
/// later launch that has the same shape and reuses the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The address of the launch's arguments.
    pub payload: u64,
    pub grid: Option<Grid>,
    /// The offset of the thread's first instruction, if the GPU tells.
    pub first: Option<u32>,
    /// The lanes that the thread began with.
    pub dispatched: u32,
    group: Dim3,
    index: u32,
}

impl Identity {
    pub fn read(gpu: &AttachedGpu, slot: Slot, registers: &mut Registers) -> Result<Self> {
        let base = registers.base(gpu, Base::General)?;
        let first = registers.word(gpu, special(DEBUG, 0)).ok();
        let dispatched = registers.word(gpu, special(STATE, 2))?;
        let mut r0 = |word| registers.word(gpu, Register::Scalar(word));
        let payload = base.wrapping_add((r0(0)? & !63).into());
        let grid = Grid::read(gpu, Location { slot, ..Location::global(payload) });
        let (group, index) = (Dim3::new(r0(1)?, r0(6)?, r0(7)?), r0(2)? & 0xff);
        Ok(Self { payload, grid, first, dispatched, group, index })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    group_size: Dim3,
    groups: Dim3,
    /// The address of each lane's place in its group.
    table: u64,
}

impl Grid {
    /// Reads the block before the arguments. Returns `None` unless what is there makes sense as
    /// one.
    fn read(gpu: &AttachedGpu, payload: Location) -> Option<Self> {
        let mut block = [0; BLOCK_SIZE];
        gpu.read(payload, &mut block).ok()?;
        let words = |at: usize| [0, 4, 8].map(|word| little_endian(&block[at + word..]) as u32);
        let (size, groups) = (words(4), words(80));
        let fits = |axis: usize| {
            let all = little_endian(&block[16 + 8 * axis..]);
            size[axis] > 0 && all.div_ceil(size[axis].into()) == u64::from(groups[axis])
        };
        let is_sound = usize::from(block[0]) >= BLOCK_SIZE && block[1] <= NEWEST_VERSION;
        let [group_size, groups] = [size, groups].map(Dim3::from);
        let table = little_endian(&block[72..]);
        (is_sound && (0..3).all(fits)).then_some(Self { group_size, groups, table })
    }

    /// Fills in a wave's place, unless something about it does not fit.
    pub fn place(
        &self,
        gpu: &AttachedGpu,
        identity: &Identity,
        info: WaveInfo,
    ) -> Option<WaveInfo> {
        let (Identity { group, index, .. }, Self { group_size, groups, .. }) = (*identity, *self);
        let last =
            u64::from(index) * u64::from(info.width) + u64::from(info.lanes.iter().last()?.0);
        let is_inside = group.x < groups.x && group.y < groups.y && group.z < groups.z;
        if !is_inside || last >= group_size.count() {
            return None;
        }
        let info =
            WaveInfo { grid_dim: groups, block_dim: group_size, block: group, index, ..info };
        if [group_size.x, group_size.y, group_size.z].iter().filter(|size| **size > 1).count() < 2 {
            return Some(info);
        }
        // The kernel or the driver may deal work-items out along any axis first.
        let row = if info.width == 1 { 1 } else { usize::from(info.width.max(16)) };
        let mut rows = vec![0; 6 * row];
        let start = self.table.wrapping_add(rows.len() as u64 * u64::from(index));
        gpu.read(Location::global(start), &mut rows).ok()?;
        let stated = |lane: usize| {
            let [x, y, z] =
                [0, 1, 2].map(|axis| little_endian(&rows[2 * (axis * row + lane)..][..2]));
            Dim3::new(x as u32, y as u32, z as u32)
        };
        let agrees =
            |it: &WaveInfo| it.lanes.iter().all(|lane| it.thread(lane) == stated(lane.0.into()));
        Axes::ALL.into_iter().map(|axes| WaveInfo { axes, ..info }).find(agrees)
    }
}
