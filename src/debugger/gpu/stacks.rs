//! Where the waves on a GPU are, with their callers.

use std::collections::BTreeMap;

use super::Gpu;
use crate::shadow::Place;

/// Each costs several calls of a driver.
const MOST_UNWOUND: usize = 256;

#[derive(Clone, Debug)]
pub struct KernelStack {
    /// Innermost first. The last is in the kernel.
    pub places: Vec<Place>,
    pub waves: usize,
}

impl Gpu {
    /// Waves that are at one instruction of one kernel are taken to have one stack.
    pub fn stacks(&mut self) -> Vec<KernelStack> {
        let mut groups = BTreeMap::new();
        for info in self.survey() {
            let pc = self.pc(info.id).unwrap_or_default();
            groups.entry((info.entry, pc)).or_insert((info.id, 0)).1 += 1;
        }
        let mut stacks: BTreeMap<Vec<Place>, usize> = BTreeMap::new();
        for (index, ((entry, pc), (wave, count))) in groups.into_iter().enumerate() {
            let lane =
                (index < MOST_UNWOUND).then(|| self.active_lanes(wave).ok()?.first()).flatten();
            let unwind = |lane| {
                self.look(wave, lane, |view, code, state| view.return_addresses(code, state)).ok()
            };
            let calls = lane
                .and_then(unwind)
                .unwrap_or_default()
                .into_iter()
                .map(|address| address.wrapping_sub(1));
            let mut places: Vec<_> =
                [pc].into_iter().chain(calls).map(|at| self.catalog.place(at)).collect();
            let kernel = Some(self.kernel_name(entry));
            if places.last().is_some_and(|place| place.function != kernel) {
                places.push(Place { function: kernel, line: None });
            }
            *stacks.entry(places).or_default() += count;
        }
        stacks.into_iter().map(|(places, waves)| KernelStack { places, waves }).collect()
    }
}
