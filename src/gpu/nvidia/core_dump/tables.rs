//! Reads the devices, contexts, grids, blocks and warps of a core dump.

use std::collections::{BTreeSet, HashMap};

use super::sections::{Kind, Owner, ROOT, Sections};
use crate::gpu::nvidia::types::{Fields, Grid};
use crate::gpu::nvidia::warps::{WIDTH, Warp};
use crate::isa::{Cluster, Dim3, Lane, LaneMask, WaveInfo};

const ORIGIN_GPU: u32 = 1;
const MAX_BLOCK_SIZE: u64 = 1024;

#[derive(Default)]
pub struct Tables {
    /// The architectures' numbers, as 90 for `sm_90`.
    pub architectures: BTreeSet<u32>,
    /// Each module's entry, and its device's architecture.
    pub modules: Vec<(Owner, u32)>,
    pub warps: Vec<DumpedWarp>,
    /// The exceptions that SMs remember, each with its instruction if that is known.
    pub exceptions: BTreeSet<(u32, Option<u64>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct DumpedGrid {
    pub entry: Owner,
    pub grid: Grid,
    /// The offset of the arguments in the first constant bank.
    pub arguments: u64,
    /// The bases of the windows on shared and on local memory.
    pub windows: (u64, u64),
}

pub struct DumpedWarp {
    pub info: WaveInfo,
    pub warp: Warp,
    pub grid: DumpedGrid,
    pub block: Owner,
    pub entry: Owner,
    /// The entries of the lanes that have not exited.
    pub lanes: HashMap<Lane, Owner>,
    /// Drivers before 570 do not say.
    pub has_shared_memory: bool,
}

impl Tables {
    pub fn read(sections: &Sections) -> Result<Self, String> {
        let mut tables = Self::default();
        for (number, (device, mut fields)) in (0..).zip(sections.table(ROOT, Kind::Devices)) {
            fields.take(56);
            let architecture = fields.u32().wrapping_mul(10).wrapping_add(fields.u32());
            let mut windows = HashMap::new();
            for (context, mut fields) in sections.table(device, Kind::Contexts) {
                windows.insert(fields.u64(), (fields.u64(), fields.u64()));
                tables.modules.extend(
                    sections.table(context, Kind::Modules).map(|(it, _)| (it, architecture)),
                );
                tables.architectures.insert(architecture);
            }
            let grids = sections
                .table(device, Kind::Grids)
                .map(|(entry, fields)| grid(entry, fields, &windows));
            let grids = HashMap::from_iter(grids);
            for (sm, mut fields) in sections.table(device, Kind::Sms) {
                fields.take(8);
                let (code, is_placed, pc) = (fields.u32(), fields.u32() != 0, fields.u64());
                tables.exceptions.extend((code != 0).then_some((code, is_placed.then_some(pc))));
                for block in sections.table(sm, Kind::Blocks) {
                    tables.read_block(sections, number, block, &grids)?;
                }
            }
        }
        if tables.architectures.is_empty() { Err("it describes no GPU".into()) } else { Ok(tables) }
    }

    fn read_block(
        &mut self,
        sections: &Sections,
        device: u32,
        (block, mut fields): (Owner, Fields<'_>),
        grids: &HashMap<u64, DumpedGrid>,
    ) -> Result<(), String> {
        let (id, position) = (fields.u64(), fields.dim3());
        let [index, dim] = [(); 2].map(|()| (fields.u32(), fields.dim3()).1);
        let grid = *grids.get(&id).ok_or("a block is of no grid")?;
        let Grid { grid_dim, block_dim, .. } = grid.grid;
        if !(1..=MAX_BLOCK_SIZE).contains(&block_dim.count()) || grid_dim.count() == 0 {
            return Err("a grid has a size that cannot be".into());
        }
        let cluster = Some(Cluster { index, dim }).filter(|_| dim.count() > 0);
        for (entry, mut fields) in sections.table(block, Kind::Warps) {
            let (error_pc, _slot, valid, active) =
                (fields.u64(), fields.u32(), fields.u32(), fields.u32());
            let (is_broken, error_pc) =
                (fields.u32() != 0, (fields.u32() != 0).then_some(error_pc));
            fields.take(12);
            let has_shared_memory = fields.u64() as u32 > 0;
            let [active, in_driver] =
                [active & valid, fields.u32()].map(|mask| LaneMask(mask.into()));
            let mut warp = Warp {
                grid: id,
                block: position,
                cluster,
                active,
                is_broken,
                error_pc,
                in_driver,
                ..Warp::default()
            };
            let lanes = read_lanes(sections, entry, &mut warp, LaneMask(valid.into()), block_dim);
            let info = warp.describe(device, &grid.grid);
            if warp.valid.0 & !info.lanes.0 != 0 {
                return Err("a thread is outside its block".into());
            } else if !lanes.is_empty() {
                self.warps.push(DumpedWarp {
                    info,
                    warp,
                    grid,
                    block,
                    entry,
                    lanes,
                    has_shared_memory,
                });
            }
        }
        Ok(())
    }
}

fn grid(
    entry: Owner,
    mut fields: Fields<'_>,
    windows: &HashMap<u64, (u64, u64)>,
) -> (u64, DumpedGrid) {
    let [id, context, _function, start, _module, parent, arguments] =
        [(); 7].map(|()| fields.u64());
    let [_kind, origin, _status, _registers] = [(); 4].map(|()| fields.u32());
    let (grid_dim, block_dim, _host, cluster_dim) =
        (fields.dim3(), fields.dim3(), fields.u64(), fields.dim3());
    let parent = (origin == ORIGIN_GPU).then_some(parent);
    let grid = Grid { context, entry: start, grid_dim, block_dim, cluster_dim, parent };
    (
        id,
        DumpedGrid {
            entry,
            grid,
            arguments,
            windows: windows.get(&context).copied().unwrap_or_default(),
        },
    )
}

/// Completes a warp with what its lanes say, and returns their entries.
fn read_lanes(
    sections: &Sections,
    entry: Owner,
    warp: &mut Warp,
    valid: LaneMask,
    block_dim: Dim3,
) -> HashMap<Lane, Owner> {
    let mut lanes = HashMap::new();
    for (entry, mut fields) in sections.table(entry, Kind::Lanes) {
        let (pc, _offset, number, thread) =
            (fields.u64(), fields.u64(), fields.u32(), fields.dim3());
        let (exception, _depth, depth_in_driver) = (fields.u32(), fields.u32(), fields.u32());
        let lane = Lane(number as u8);
        if number < WIDTH.into() && valid.contains(lane) {
            warp.pcs[number as usize] = pc;
            warp.in_driver.0 |= u64::from(depth_in_driver > 0) << number;
            warp.set_thread(lane, thread, block_dim);
            warp.set_exception(warp.exception.unwrap_or(exception));
            lanes.insert(lane, entry);
        }
    }
    warp.valid = lanes.keys().copied().collect();
    lanes
}
