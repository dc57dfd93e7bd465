//! The state in which a wave begins, as its kernel descriptor asks for it.

use super::rows::Row;
use super::wave::Wave;
use crate::isa::amdgpu::decode::scalar;
use crate::isa::amdgpu::target::Target;
use crate::isa::{Dim3, Error, Result};

/// The base address in the buffer resource through which a wave reaches its private memory. No
/// program has memory there.
pub(super) const SCRATCH_BASE: u64 = 0xffff_0000_0000;

/// A swizzled buffer with one record for each lane.
pub const SCRATCH_RESOURCE: [u32; 4] =
    [SCRATCH_BASE as u32, (SCRATCH_BASE >> 32) as u32 | 1 << 31, u32::MAX, 0x00ea_4fac];

/// The 64 bytes at a kernel's `.kd` symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor(pub [u8; 64]);

impl Descriptor {
    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }

    /// The address of the kernel's first instruction, given that of the descriptor.
    pub fn entry(&self, own_address: u64) -> u64 {
        own_address.wrapping_add(u64::from(self.word(16)) | u64::from(self.word(20)) << 32)
    }

    pub fn wave_size(&self) -> u8 {
        if self.properties() >> 10 & 1 == 0 { 64 } else { 32 }
    }

    /// The bytes of private memory that each lane needs at least.
    fn private_size(&self) -> u32 {
        self.word(4)
    }

    /// The mode register: rounding and denormals, then `DX10_CLAMP` and `IEEE`.
    fn mode(&self) -> u32 {
        let rsrc1 = self.word(48);
        rsrc1 >> 12 & 0xff | (rsrc1 >> 21 & 1) << 8 | (rsrc1 >> 23 & 1) << 9
    }

    fn rsrc2(&self) -> u32 {
        self.word(52)
    }

    fn properties(&self) -> u32 {
        self.word(56) & 0xffff
    }
}

/// What all the waves of one launch have in common.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub target: Target,
    pub descriptor: Descriptor,
    /// The loaded address of the kernel's first instruction.
    pub entry: u64,
    /// The addresses of the dispatch packet, the queue and the kernel's arguments.
    pub dispatch_packet: u64,
    pub queue: u64,
    pub kernarg: u64,
    pub dispatch_id: u64,
    pub block_dim: Dim3,
    /// The bytes of private memory that a lane may use before its stack has overflowed. It always
    /// gets what the descriptor asks for.
    pub private_limit: u32,
}

impl Wave {
    /// Wave number `index` of a block, at the kernel's first instruction.
    pub fn start(launch: &Launch, block: Dim3, index: u32) -> Result<Self> {
        let descriptor = &launch.descriptor;
        let limit = launch.private_limit.max(descriptor.private_size());
        let mut wave = Self::new(launch.target, launch.entry, limit);
        wave.mode = descriptor.mode();

        let mut scalars = user_scalars(launch);
        let declared = (descriptor.rsrc2() >> 1 & 31) as usize;
        if scalars.len() > declared {
            return Err(Error::Malformed(format!(
                "the kernel descriptor asks for {} user registers but declares {declared}",
                scalars.len()
            )));
        }
        scalars.resize(declared, 0);
        scalars.extend(system_scalars(launch, block, index));
        wave.scalars[..scalars.len()].copy_from_slice(&scalars);

        if launch.target.has_architected_scratch() {
            wave.set_flat_scratch(1, (SCRATCH_BASE >> 32) as u32);
        }
        wave.set_work_items(launch, index);
        Ok(wave)
    }

    fn set_work_items(&mut self, launch: &Launch, index: u32) {
        let width = self.width() as u64;
        let first = u64::from(index) * width;
        let count = launch.block_dim.count().saturating_sub(first).min(width);
        self.set_pair(scalar::EXEC, u64::MAX.checked_shr(64 - count as u32).unwrap_or(0));

        let mut ids: [Row; 3] = [[0; 64]; 3];
        let Dim3 { mut x, mut y, mut z } = launch.block_dim.position(first);
        for lane in 0..count as usize {
            for (row, id) in ids.iter_mut().zip([x, y, z]) {
                row[lane] = id;
            }
            x += 1;
            if x == launch.block_dim.x {
                (x, y) = (0, y + 1);
                if y == launch.block_dim.y {
                    (y, z) = (0, z + 1);
                }
            }
        }
        let wanted = (launch.descriptor.rsrc2() >> 11 & 3) as usize + 1;
        for (axis, row) in ids.iter().enumerate().take(wanted) {
            if launch.target.packs_work_item_ids() {
                let packed = self.vectors.row_mut(0);
                packed.iter_mut().zip(row).for_each(|(packed, id)| *packed |= id << (10 * axis));
            } else {
                *self.vectors.row_mut(axis) = *row;
            }
        }
    }
}

/// The registers that the descriptor's property bits ask for, in the order of those bits.
fn user_scalars(launch: &Launch) -> Vec<u32> {
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    let offered: [&[u32]; 7] = [
        &SCRATCH_RESOURCE,
        &pair(launch.dispatch_packet),
        &pair(launch.queue),
        &pair(launch.kernarg),
        &pair(launch.dispatch_id),
        &pair(SCRATCH_BASE),
        &[launch.descriptor.private_size().saturating_add(3) & !3],
    ];
    let wanted = |bit: &usize| launch.descriptor.properties() >> bit & 1 != 0;
    (0..offered.len()).filter(wanted).flat_map(|bit| offered[bit]).copied().collect()
}

/// The block's position, its size in waves, and the wave's offset in scratch memory. That is
/// zero, since each wave has a private memory of its own.
fn system_scalars(launch: &Launch, block: Dim3, index: u32) -> impl Iterator<Item = u32> {
    let rsrc2 = launch.descriptor.rsrc2();
    let waves = launch.block_dim.count().div_ceil(launch.target.wave_size().into());
    let group_info = u32::from(index == 0) << 31 | waves as u32;
    [(7, block.x), (8, block.y), (9, block.z), (10, group_info), (0, 0)]
        .into_iter()
        .filter(move |(bit, _)| rsrc2 >> bit & 1 != 0)
        .map(|(_, value)| value)
}
