//! The resident warps of all devices.

mod batch;
mod singly;
mod warp;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::api::Api;
use super::request::Function;
use super::types::{Fields, Grid, Slot};
use crate::gpu::driver::resume;
use crate::gpu::{Error, Launch, Launcher, Result};
use crate::isa::{Dim3, WaveId, WaveInfo};
use batch::Format;
pub use warp::{ASSERTION, WIDTH, Warp};
use warp::{Table, launch_id};

/// The warps of all suspended devices, by ids that outlast a change of slot.
#[derive(Debug, Default)]
pub struct Warps {
    tables: BTreeMap<u32, Table>,
    formats: HashMap<u32, Format>,
    grids: HashMap<(u32, u64), Grid>,
    ids: HashMap<(u64, Dim3, u32), WaveId>,
    resident: BTreeMap<WaveId, (Slot, WaveInfo)>,
    last_id: u64,
    /// The warps that are known not to be waiting at a barrier, since the devices last ran freely.
    pub unblocked: BTreeSet<WaveId>,
    /// The warps that the driver has left inside its trap handler, whose registers it shows in
    /// place of theirs until they next move.
    pub in_trap_handler: BTreeSet<WaveId>,
}

impl Warps {
    /// Reads what has changed on a suspended device: after a run of all, or a move on some SMs.
    pub fn refresh(&mut self, api: &mut Api, device: u32, moved: Option<&[u32]>) -> Result<()> {
        let (table, is_delta) = (self.tables.entry(device).or_default(), moved.is_some());
        if api.interface.has(Function::GetDeviceInfo) {
            let format = match self.formats.entry(device) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Format::new(&api.device_info_sizes(device)?)),
            };
            format.update(table, Fields(&api.device_info(device, is_delta, format.buffer_size)?));
        } else {
            let all = Vec::from_iter(0..api.sm_count(device)?);
            singly::update(api, table, device, moved.unwrap_or(&all))?;
        }
        if is_delta && !table.has_turnover {
            return Ok(());
        }
        let (mut old_grids, mut found) = (std::mem::take(&mut self.grids), Vec::new());
        self.grids.extend(old_grids.extract_if(|(other, _), _| *other != device));
        for (&(sm, number), warp) in table.warps.iter().filter(|(_, warp)| !warp.valid.is_empty()) {
            let key = (device, warp.grid);
            let grid = match self.grids.get(&key).or(old_grids.get(&key).filter(|_| is_delta)) {
                Some(grid) => *grid,
                None => api.grid(device, warp.grid)?,
            };
            self.grids.insert(key, grid);
            found.push((Slot { device, sm, warp: number }, warp.describe(device, &grid)));
        }
        // New ids go by place in the grid, so that the first warp of the first block comes first.
        found.sort_by_key(|(_, info)| resume::rank(info));
        self.resident.retain(|_, (slot, _)| slot.device != device);
        for (slot, info) in found {
            let id = *self.ids.entry((info.launch, info.block, info.index)).or_insert_with(|| {
                self.last_id += 1;
                WaveId(self.last_id)
            });
            self.resident.insert(id, (slot, WaveInfo { id, ..info }));
        }
        self.ids.retain(|_, id| self.resident.contains_key(id));
        Ok(())
    }

    /// An id for a warp that is not resident.
    pub fn new_id(&mut self) -> WaveId {
        self.last_id += 1;
        WaveId(self.last_id)
    }

    /// Shows a warp at the instruction that it has just executed.
    pub fn rewind(&mut self, id: WaveId) {
        let Some((slot, _)) = self.resident.get(&id) else { return };
        let table = self.tables.get_mut(&slot.device);
        if let Some(warp) = table.and_then(|table| table.warps.get_mut(&(slot.sm, slot.warp))) {
            warp.rewind();
        }
    }

    pub fn forget_device(&mut self, device: u32) {
        self.tables.remove(&device);
        self.formats.remove(&device);
        self.resident.retain(|_, (slot, _)| slot.device != device);
    }

    pub fn get(&self, id: WaveId) -> Result<(Slot, WaveInfo, &Warp)> {
        let find = || {
            let (slot, info) = *self.resident.get(&id)?;
            Some((slot, info, self.tables.get(&slot.device)?.warps.get(&(slot.sm, slot.warp))?))
        };
        find().ok_or_else(|| Error::Request("the warp has ended".into()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, WaveInfo, &Warp)> {
        self.resident.keys().filter_map(|id| self.get(*id).ok())
    }

    /// The warps of one block of this wave's launch.
    pub fn of_block(&self, info: &WaveInfo, block: Dim3) -> Vec<WaveId> {
        let count = info.block_dim.count().div_ceil(WIDTH.into()).min(u64::BITS.into()) as u32;
        (0..count).filter_map(|index| self.ids.get(&(info.launch, block, index))).copied().collect()
    }

    /// The warps of this wave's cluster, itself included.
    pub fn of_cluster(&self, info: &WaveInfo) -> Vec<WaveId> {
        let blocks = (0..).map_while(|rank| info.block_of_rank(rank));
        blocks.flat_map(|block| self.of_block(info, block)).collect()
    }

    pub fn launcher(&self, launch: u64) -> Launcher {
        let find =
            |id| self.grids.iter().find(|((device, grid), _)| launch_id(*device, *grid) == id);
        let Some((&(device, _), &Grid { parent: Some(parent), .. })) = find(launch) else {
            return Launcher::Host;
        };
        let id = launch_id(device, parent);
        Launcher::Kernel(find(id).map(|(_, &Grid { entry, grid_dim, block_dim, .. })| Launch {
            id,
            entry,
            grid_dim,
            block_dim,
        }))
    }

    pub fn context(&self, slot: Slot, warp: &Warp) -> u64 {
        self.grids.get(&(slot.device, warp.grid)).map_or(0, |grid| grid.context)
    }
}
