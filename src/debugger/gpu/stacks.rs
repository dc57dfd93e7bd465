//! Where the waves on a GPU are, with their callers.

use std::collections::BTreeMap;

use super::inspector::Inspector;
use crate::isa::WaveId;
use crate::shadow::Place;

/// Each stack that is unwound costs several calls of a driver.
const MAX_UNWOUND: usize = 256;

#[derive(Clone, Debug)]
pub struct KernelStack {
    /// Innermost first. The last is in the kernel.
    pub places: Vec<Place>,
    pub waves: usize,
}

/// The stacks of all waves. Waves at one instruction of one kernel are taken to have one stack.
pub fn kernel_stacks(inspector: &mut Inspector) -> Vec<KernelStack> {
    let mut groups = BTreeMap::new();
    for info in inspector.device.waves() {
        let pc = inspector.pc(info.id).unwrap_or_default();
        groups.entry((info.entry, pc)).or_insert((info.id, 0)).1 += 1;
    }
    let mut stacks: BTreeMap<Vec<Place>, usize> = BTreeMap::new();
    for (index, ((entry, pc), (wave, count))) in groups.into_iter().enumerate() {
        let returns = if index < MAX_UNWOUND { return_addresses(inspector, wave) } else { None };
        let calls = returns.into_iter().flatten().map(|address| address.wrapping_sub(1));
        let mut places =
            Vec::from_iter([pc].into_iter().chain(calls).map(|at| inspector.code.place(at)));
        let kernel = Some(inspector.code.full_kernel_name(entry));
        if places.last().is_some_and(|place| place.function != kernel) {
            places.push(Place { function: kernel, line: None });
        }
        *stacks.entry(places).or_default() += count;
    }
    stacks.into_iter().map(|(places, waves)| KernelStack { places, waves }).collect()
}

fn return_addresses(inspector: &mut Inspector, wave: WaveId) -> Option<Vec<u64>> {
    let lane = inspector.active_lanes(wave).ok()?.first()?;
    inspector.return_addresses(wave, lane).ok()
}
