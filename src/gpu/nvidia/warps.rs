//! The resident warps, from the driver's one call that describes a whole device.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::api::Api;
use super::types::{Fields, Grid, Slot};
use crate::gpu::driver::resume;
use crate::gpu::{Error, Launch, Launcher, Result};
use crate::isa::nvidia::INSTRUCTION_SIZE;
use crate::isa::{Axes, Cluster, Dim3, Lane, LaneMask, WaveId, WaveInfo};

pub const WIDTH: u8 = 32;
/// The exception of a failed assertion, which is raised inside the driver.
pub const ASSERTION: u32 = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warp {
    pub grid: u64,
    block: Dim3,
    cluster: Option<Cluster>,
    first_thread: Dim3,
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

    /// What tells a warp from the next in its slot.
    fn identity(&self) -> Option<(u64, Dim3, Dim3)> {
        (!self.valid.is_empty()).then_some((self.grid, self.block, self.first_thread))
    }

    /// What stays the same while the warp makes no progress.
    pub fn position(&self) -> (LaneMask, LaneMask, [u64; WIDTH as usize]) {
        (self.valid, self.active, self.pcs)
    }
}

/// The size of a record, and of each attribute that may follow it.
#[derive(Clone, Debug, Default)]
struct Layout {
    size: usize,
    attributes: Vec<usize>,
}

impl Layout {
    fn attributes<'a>(&self, flags: u32, rest: &mut Fields<'a>) -> [Option<Fields<'a>>; 32] {
        let size = |bit: usize| self.attributes.get(bit).copied().unwrap_or(0);
        std::array::from_fn(|bit| (flags >> bit & 1 != 0).then(|| rest.take(size(bit))))
    }
}

/// One device's warps.
#[derive(Debug, Default)]
struct Table {
    buffer_size: usize,
    /// The layouts for the device, an SM, a warp and a lane.
    layouts: [Layout; 4],
    warps: BTreeMap<(u32, u32), Warp>,
    /// Whether a warp has come or gone in the last update.
    has_turnover: bool,
}

/// Whether a bit of a mask is set. With no mask, every bit counts as set.
fn has_bit(mask: Option<Fields<'_>>, bit: u32) -> bool {
    mask.is_none_or(|mask| mask.has_bit(bit))
}

impl Table {
    fn new(sizes: &[u32]) -> Self {
        let mut groups = sizes.get(1..).unwrap_or_default().chunks(33);
        let layouts = std::array::from_fn(|_| {
            let mut sizes = groups.next().unwrap_or_default().iter().map(|size| *size as usize);
            Layout { size: sizes.next().unwrap_or(0), attributes: sizes.collect() }
        });
        Self {
            buffer_size: sizes.first().map_or(0, |size| *size as usize),
            layouts,
            ..Self::default()
        }
    }

    /// Takes in the driver's description of the device, which may be a delta whatever was asked
    /// for.
    fn update(&mut self, mut rest: Fields<'_>) {
        let mut record = rest.take(self.layouts[0].size);
        let (is_delta, flags) = (record.u32() == 1, record.u32());
        let [updated, active, ..] = self.layouts[0].attributes(flags, &mut rest);
        self.has_turnover = !is_delta;
        if !is_delta {
            self.warps.clear();
        }
        let Some(active) = active else { return };
        for sm in (0..8 * active.0.len() as u32).filter(|sm| has_bit(updated, *sm)) {
            if has_bit(Some(active), sm) {
                self.update_sm(sm, &mut rest);
            } else {
                let gone = self.warps.extract_if((sm, 0)..(sm + 1, 0), |_, _| true);
                self.has_turnover |= gone.count() > 0;
            }
        }
    }

    fn update_sm(&mut self, sm: u32, rest: &mut Fields<'_>) {
        let [_, of_sm, of_warp, of_lane] = &self.layouts;
        let mut record = rest.take(of_sm.size);
        let (valid, broken, flags) = (record.u64(), record.u64(), record.u32());
        let [updated, ..] = of_sm.attributes(flags, rest);
        for number in 0..u64::BITS {
            if valid >> number & 1 == 0 {
                self.has_turnover |= self.warps.remove(&(sm, number)).is_some();
                continue;
            }
            let warp = self.warps.entry((sm, number)).or_default();
            warp.is_broken = broken >> number & 1 != 0;
            if has_bit(updated, number) {
                let before = warp.identity();
                read_warp(warp, of_warp, of_lane, rest);
                self.has_turnover |= warp.identity() != before;
            }
        }
    }
}

fn read_warp(warp: &mut Warp, layout: &Layout, of_lane: &Layout, rest: &mut Fields<'_>) {
    let mut record = rest.take(layout.size);
    warp.grid = record.u64();
    warp.block = record.dim3();
    warp.first_thread = record.dim3();
    warp.valid = LaneMask(record.u32().into());
    warp.active = LaneMask(record.u32().into());
    let [updated, lanes_have_attributes, exception, error_pc, cluster, dim, _, in_driver, ..] =
        layout.attributes(record.u32(), rest);
    let cluster =
        cluster.zip(dim).map(|(mut at, mut dim)| Cluster { index: at.dim3(), dim: dim.dim3() });
    warp.cluster = cluster.filter(|cluster| cluster.dim.count() > 0);
    warp.exception = exception.map(|mut code| code.u32()).filter(|code| *code != 0);
    warp.error_pc = error_pc.map(|mut pc| pc.u64());
    let asserting = if warp.exception == Some(ASSERTION) { warp.active.0 } else { 0 };
    warp.in_driver = LaneMask(in_driver.map_or(0, |mut lanes| lanes.u32().into()) | asserting);
    for lane in warp.valid.iter().filter(|lane| has_bit(updated, lane.0.into())) {
        warp.pcs[usize::from(lane.0)] = rest.take(of_lane.size).u64();
        if lanes_have_attributes.is_some() {
            of_lane.attributes(rest.u32(), rest);
        }
    }
}

/// The warps of all suspended devices, by ids that outlast a change of slot.
#[derive(Debug, Default)]
pub struct Warps {
    tables: BTreeMap<u32, Table>,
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
    /// Reads what has changed on a suspended device.
    pub fn refresh(&mut self, api: &mut Api, device: u32, is_delta: bool) -> Result<()> {
        let table = match self.tables.entry(device) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Table::new(&api.device_info_sizes(device)?)),
        };
        table.update(Fields(&api.device_info(device, is_delta, table.buffer_size)?));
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
            found.push((Slot { device, sm, warp: number }, describe(device, warp, &grid)));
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
            for lane in warp.active.iter() {
                warp.pcs[usize::from(lane.0)] -= INSTRUCTION_SIZE;
            }
        }
    }

    pub fn forget_device(&mut self, device: u32) {
        self.tables.remove(&device);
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

fn launch_id(device: u32, grid: u64) -> u64 {
    u64::from(device) << 56 ^ grid
}

fn describe(device: u32, warp: &Warp, grid: &Grid) -> WaveInfo {
    let size = grid.block_dim;
    let index = size.index(warp.first_thread) / u64::from(WIDTH);
    let count = size.count().saturating_sub(index * u64::from(WIDTH)).min(WIDTH.into());
    WaveInfo {
        id: WaveId(0),
        launch: launch_id(device, warp.grid),
        entry: grid.entry,
        grid_dim: grid.grid_dim,
        block_dim: size,
        block: warp.block,
        cluster: warp.cluster.or(Some(Cluster::of_one(warp.block))),
        axes: Axes::USUAL,
        index: index as u32,
        width: WIDTH,
        lanes: LaneMask((1 << count) - 1),
    }
}
