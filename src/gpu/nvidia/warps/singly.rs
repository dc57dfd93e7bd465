//! Reads a device's warps one by one, as drivers before 550 require.

use std::collections::BTreeMap;

use super::warp::{Table, WIDTH, Warp};
use crate::gpu::Result;
use crate::gpu::nvidia::api::Api;
use crate::gpu::nvidia::types::{Fields, Slot};
use crate::isa::{Dim3, Lane, LaneMask};

/// Reads the warps of these SMs anew.
pub fn update(api: &mut Api, table: &mut Table, device: u32, sms: &[u32]) -> Result<()> {
    let mut old = BTreeMap::from_iter(table.warps.extract_if(.., |(sm, _), _| sms.contains(sm)));
    let mut block_dims = BTreeMap::new();
    table.has_turnover = false;
    for (&sm, (valid, broken)) in sms.iter().zip(api.warp_masks(device, sms)?) {
        let numbers = (0..u64::BITS).filter(|number| valid >> number & 1 != 0);
        let slots = Vec::from_iter(numbers.map(|warp| Slot { device, sm, warp }));
        if slots.is_empty() {
            continue;
        }
        for (slot, state) in slots.iter().zip(api.warp_states(&slots)?) {
            let (mut warp, thread) = read_warp(Fields(&state));
            warp.is_broken = broken >> slot.warp & 1 != 0;
            if let Some((lane, thread)) = thread {
                let known = block_dims.get(&warp.grid).copied();
                let size =
                    known.map_or_else(|| api.grid(device, warp.grid).map(|it| it.block_dim), Ok)?;
                block_dims.insert(warp.grid, size);
                warp.set_thread(lane, thread, size);
            }
            let before = old.remove(&(sm, slot.warp)).and_then(|old| old.identity());
            table.has_turnover |= before != warp.identity();
            table.warps.insert((sm, slot.warp), warp);
        }
    }
    table.has_turnover |= !old.is_empty();
    Ok(())
}

/// Also returns a lane that has not exited, with its `threadIdx`.
fn read_warp(mut state: Fields<'_>) -> (Warp, Option<(Lane, Dim3)>) {
    let (grid, error_pc, block) = (state.u64(), state.u64(), state.dim3());
    let [valid, active] = [state.u32(), state.u32()].map(|mask| LaneMask(mask.into()));
    let error_pc = (state.u32() != 0).then_some(error_pc);
    let mut warp = Warp { grid, block, valid, active, error_pc, ..Warp::default() };
    let mut known = None;
    for lane in (0..WIDTH).map(Lane) {
        let (pc, thread, exception) = (state.u64(), state.dim3(), state.u32());
        if valid.contains(lane) {
            warp.pcs[usize::from(lane.0)] = pc;
            known.get_or_insert((lane, thread));
            warp.set_exception(warp.exception.unwrap_or(exception));
        }
    }
    (warp, known)
}
