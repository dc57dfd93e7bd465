//! One resident warp, as the driver describes it.

use std::collections::BTreeMap;

use crate::gpu::nvidia::types::Grid;
use crate::isa::nvidia::INSTRUCTION_SIZE;
use crate::isa::{Axes, Cluster, Dim3, Lane, LaneMask, WaveId, WaveInfo};

pub const WIDTH: u8 = 32;
/// The exception of a failed assertion, which is raised inside the driver.
pub const ASSERTION: u32 = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warp {
    pub grid: u64,
    pub block: Dim3,
    pub cluster: Option<Cluster>,
    pub first_thread: Dim3,
    /// The lanes that have not exited.
    pub valid: LaneMask,
    pub active: LaneMask,
    pub pcs: [u64; WIDTH as usize],
    /// Whether the warp has trapped. The driver keeps this true only until something is stepped.
    pub is_broken: bool,
    pub exception: Option<u32>,
    pub error_pc: Option<u64>,
    /// The lanes that are in one of the driver's own routines, such as `printf`. Their PCs are those
    /// of the callers, but their registers are the routine's.
    pub in_driver: LaneMask,
}

impl Warp {
    pub fn lane_pc(&self, lane: Lane) -> Option<u64> {
        self.valid.contains(lane).then(|| self.pcs[usize::from(lane.0)])
    }

    pub fn pc(&self) -> u64 {
        let lane = self.active.first().or(self.valid.first());
        lane.and_then(|lane| self.lane_pc(lane)).unwrap_or(0)
    }

    /// After an exception, the guilty instruction.
    pub fn shown_pc(&self) -> u64 {
        self.exception.and(self.error_pc).unwrap_or(self.pc())
    }

    /// Puts the warp back on the instruction that it has just executed.
    pub fn rewind(&mut self) {
        for lane in self.active.iter() {
            let pc = &mut self.pcs[usize::from(lane.0)];
            *pc = pc.wrapping_sub(INSTRUCTION_SIZE);
        }
    }

    /// What tells a warp from the next in its slot.
    pub fn identity(&self) -> Option<(u64, Dim3, Dim3)> {
        (!self.valid.is_empty()).then_some((self.grid, self.block, self.first_thread))
    }

    /// What stays the same while the warp makes no progress.
    pub fn position(&self) -> (LaneMask, LaneMask, [u64; WIDTH as usize]) {
        (self.valid, self.active, self.pcs)
    }

    /// Takes in an exception's code, or zero. The lanes must be known.
    pub fn set_exception(&mut self, code: u32) {
        self.exception = Some(code).filter(|code| *code != 0);
        if code == ASSERTION {
            self.in_driver.0 |= self.active.0;
        }
    }

    /// Takes in one lane's `threadIdx`, and so that of lane 0.
    pub fn set_thread(&mut self, lane: Lane, thread: Dim3, block_dim: Dim3) {
        self.first_thread =
            block_dim.position(block_dim.index(thread).saturating_sub(lane.0.into()));
    }

    pub fn describe(&self, device: u32, grid: &Grid) -> WaveInfo {
        let size = grid.block_dim;
        let index = size.index(self.first_thread) / u64::from(WIDTH);
        let count =
            size.count().saturating_sub(index.saturating_mul(WIDTH.into())).min(WIDTH.into());
        // Older drivers give a cluster's size only for the whole grid.
        let of_grid = (grid.cluster_dim.count() > 0).then(|| {
            let (Dim3 { x, y, z }, dim) = (self.block, grid.cluster_dim);
            Cluster { index: Dim3::new(x / dim.x, y / dim.y, z / dim.z), dim }
        });
        WaveInfo {
            id: WaveId(0),
            launch: launch_id(device, self.grid),
            entry: grid.entry,
            grid_dim: grid.grid_dim,
            block_dim: size,
            block: self.block,
            cluster: self.cluster.or(of_grid).or(Some(Cluster::of_one(self.block))),
            axes: Axes::USUAL,
            index: index as u32,
            width: WIDTH,
            lanes: LaneMask((1 << count) - 1),
        }
    }
}

/// One device's warps.
#[derive(Debug, Default)]
pub struct Table {
    /// By SM and slot.
    pub warps: BTreeMap<(u32, u32), Warp>,
    /// Whether a warp has come or gone in the last update.
    pub has_turnover: bool,
}

pub fn launch_id(device: u32, grid: u64) -> u64 {
    u64::from(device) << 56 ^ grid
}
