//! Reads the answer of the driver's one call that describes a whole device.

use super::warp::{Table, Warp};
use crate::gpu::nvidia::types::Fields;
use crate::isa::{Cluster, LaneMask};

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

/// How one device is described.
#[derive(Debug)]
pub struct Format {
    pub buffer_size: usize,
    /// The layouts for the device, an SM, a warp and a lane.
    layouts: [Layout; 4],
}

/// Whether a bit of a mask is set. With no mask, every bit counts as set.
fn has_bit(mask: Option<Fields<'_>>, bit: u32) -> bool {
    mask.is_none_or(|mask| mask.has_bit(bit))
}

impl Format {
    pub fn new(sizes: &[u32]) -> Self {
        let mut groups = sizes.get(1..).unwrap_or_default().chunks(33);
        let layouts = std::array::from_fn(|_| {
            let mut sizes = groups.next().unwrap_or_default().iter().map(|size| *size as usize);
            Layout { size: sizes.next().unwrap_or(0), attributes: sizes.collect() }
        });
        Self { buffer_size: sizes.first().map_or(0, |size| *size as usize), layouts }
    }

    /// Takes in the driver's description of the device, which may be a delta whatever was asked
    /// for.
    pub fn update(&self, table: &mut Table, mut rest: Fields<'_>) {
        let mut record = rest.take(self.layouts[0].size);
        let (is_delta, flags) = (record.u32() == 1, record.u32());
        let [updated, active, ..] = self.layouts[0].attributes(flags, &mut rest);
        table.has_turnover = !is_delta;
        if !is_delta {
            table.warps.clear();
        }
        let Some(active) = active else { return };
        for sm in (0..8 * active.0.len() as u32).filter(|sm| has_bit(updated, *sm)) {
            if has_bit(Some(active), sm) {
                self.update_sm(table, sm, &mut rest);
            } else {
                let gone = table.warps.extract_if((sm, 0)..(sm + 1, 0), |_, _| true);
                table.has_turnover |= gone.count() > 0;
            }
        }
    }

    fn update_sm(&self, table: &mut Table, sm: u32, rest: &mut Fields<'_>) {
        let [_, of_sm, of_warp, of_lane] = &self.layouts;
        let mut record = rest.take(of_sm.size);
        let (valid, broken, flags) = (record.u64(), record.u64(), record.u32());
        let [updated, ..] = of_sm.attributes(flags, rest);
        for number in 0..u64::BITS {
            if valid >> number & 1 == 0 {
                table.has_turnover |= table.warps.remove(&(sm, number)).is_some();
                continue;
            }
            let warp = table.warps.entry((sm, number)).or_default();
            warp.is_broken = broken >> number & 1 != 0;
            if has_bit(updated, number) {
                let before = warp.identity();
                read_warp(warp, of_warp, of_lane, rest);
                table.has_turnover |= warp.identity() != before;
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
    warp.error_pc = error_pc.map(|mut pc| pc.u64());
    warp.in_driver = LaneMask(in_driver.map_or(0, |mut lanes| lanes.u32().into()));
    warp.set_exception(exception.map_or(0, |mut code| code.u32()));
    for lane in warp.valid.iter().filter(|lane| has_bit(updated, lane.0.into())) {
        warp.pcs[usize::from(lane.0)] = rest.take(of_lane.size).u64();
        if lanes_have_attributes.is_some() {
            of_lane.attributes(rest.u32(), rest);
        }
    }
}
