//! Exact watchpoints in one kernel, on a device that has none, by breakpoints on that kernel's stores.
//!
//! A wave that stands at a store is looked at just before it moves, so the client's breakpoint there
//! comes first. If a lane is about to write watched memory, the wave takes one step alone.

use std::collections::{BTreeSet, HashSet};

use super::comparisons::Comparisons;
use super::inspector::Inspector;
use crate::bytes::overlap;
use crate::debugger::{Result, Watchpoint};
use crate::gpu::{Resume, Step, Waves};
use crate::isa::{LaneMask, WaveId};
use crate::shadow::Placed;

/// Watchpoints, each with the lanes that write there.
pub type Hits = Vec<(Watchpoint, LaneMask)>;

#[derive(Debug, Default)]
pub struct Stores {
    sites: HashSet<u64>,
    /// The waves that have stopped and not moved since. The device would let them past a breakpoint.
    standing: BTreeSet<WaveId>,
    /// The wave that is stepped over a store.
    step: Option<(WaveId, Hits)>,
}

impl Stores {
    /// Finds the stores of the kernels of this name, and of the functions that they may call.
    pub fn choose(&mut self, inspector: &Inspector, kernel: Option<&str>) -> &HashSet<u64> {
        self.sites.clear();
        for Placed { shadow, bias } in inspector.code.all().iter().map(|object| &object.placed) {
            let named = shadow.kernels().iter().filter(|it| kernel.is_some_and(|name| it.is(name)));
            let entries = Vec::from_iter(named.map(|kernel| kernel.entry));
            for function in shadow.functions().iter().filter(|_| !entries.is_empty()) {
                if !function.is_kernel || entries.contains(&function.range.start) {
                    let stores = shadow.stores(function).into_iter();
                    self.sites.extend(stores.map(|address| address.wrapping_add(*bias)));
                }
            }
        }
        &self.sites
    }

    pub fn note_stop(&mut self, wave: WaveId) {
        if !self.sites.is_empty() {
            self.standing.insert(wave);
        }
    }

    /// The step that must be made before anything else.
    pub fn plan(&self) -> Option<Resume> {
        let (wave, _) = self.step.as_ref()?;
        Some(Resume { waves: Waves::Only(vec![*wave]), steps: vec![(*wave, Step::Instruction)] })
    }

    /// Looks at the waves that are about to move, until one of them needs a step.
    pub fn examine(&mut self, inspector: &mut Inspector, watched: &Comparisons, moving: &Waves) {
        let moves = |wave: &WaveId| match moving {
            Waves::Only(waves) => waves.contains(wave),
            Waves::AllBut(held) => !held.contains(wave),
        };
        let mut waves = self.standing.extract_if(.., moves);
        while self.step.is_none()
            && let Some(wave) = waves.next()
        {
            let is_at_store = inspector.pc(wave).is_ok_and(|pc| self.sites.contains(&pc));
            let found = is_at_store.then(|| hits(inspector, watched, wave).ok()).flatten();
            self.step = found.filter(|hits| !hits.is_empty()).map(|hits| (wave, hits));
        }
    }

    /// Takes in that a wave has stopped. Returns the hits of its step, if it was making one.
    pub fn finish_step(&mut self, wave: WaveId) -> Option<Hits> {
        self.step.take_if(|(other, _)| *other == wave).map(|(_, hits)| hits)
    }

    /// The device cannot make the step. Says whether it was asked to.
    pub fn drop_step(&mut self) -> bool {
        self.step.take().is_some()
    }

    /// The device is suspended, and a step that it has not reported has not been made.
    pub fn cancel_step(&mut self) {
        self.standing.extend(self.step.take().map(|(wave, _)| wave));
    }
}

fn hits(inspector: &mut Inspector, watched: &Comparisons, wave: WaveId) -> Result<Hits> {
    let mut state = inspector.device.wave(wave)?;
    let pc = state.pc()?;
    let Some(Placed { shadow, bias }) = inspector.code.map().find(pc) else {
        return Ok(Vec::new());
    };
    let written = shadow.written(pc.wrapping_sub(*bias), state.as_mut())?;
    let hit = |(watchpoint, range)| {
        let lanes = written.iter().filter(|(_, bytes)| overlap(bytes, &range));
        let lanes = LaneMask(lanes.fold(0, |all, (lane, _)| all | LaneMask::only(*lane).0));
        (!lanes.is_empty()).then_some((watchpoint, lanes))
    };
    Ok(watched.ranges().filter_map(hit).collect())
}
