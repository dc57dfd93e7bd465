//! Repeats the turns of an epoch on copies of its blocks, up to any instruction.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::super::block::{self, Block, Resident, State, World};
use super::super::dispatch::Dispatch;
use super::super::watch::Watchpoint;
use super::log::{Entry, Epoch, Log};
use crate::gpu::Stop;
use crate::gpu::sim::check::{Checker, Shadows};
use crate::gpu::sim::code::CodeObjects;
use crate::gpu::sim::memory::{Memory, PastMemory};
use crate::isa::WaveId;

/// A replay is saved after each so many instructions of its epoch.
const SAVE_EVERY: u64 = 16 << 10;
/// And once more within so many of where it was last wanted, for the next step backwards.
const SAVE_NEAR: u64 = 512;

/// A place in the history, after so many instructions of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub epoch: u64,
    pub tick: u64,
}

/// What a replay works with.
pub struct Stage<'a> {
    pub log: &'a Log,
    pub memory: &'a mut Memory,
    pub code: &'a mut CodeObjects,
    pub watchpoints: &'a [Watchpoint],
}

impl<'a> Stage<'a> {
    pub(super) fn epoch(&self, number: u64) -> &'a Epoch {
        self.log.epoch(&self.memory.journal, number)
    }

    /// An epoch's memory as it began.
    pub fn memory_of(&self, number: u64) -> PastMemory {
        let launches = |number| self.epoch(number).dispatches.iter().map(Dispatch::id);
        let oldest = launches(number).next();
        let mut later = number + 1..self.memory.journal.epochs().end;
        let end = later.find(|other| !launches(*other).any(|launch| Some(launch) == oldest));
        PastMemory::new(number, end.map(|end| end - 1))
    }
}

/// The GPU at one moment, but for its memory. Copies share the blocks that neither has run.
#[derive(Clone)]
pub struct Scene {
    pub moment: Moment,
    pub blocks: Vec<Rc<Block>>,
    pub dispatches: Vec<Dispatch>,
    /// The next entry of the epoch, and how many of its instructions have been executed.
    pub entry: usize,
    pub used: u32,
}

/// A scene with its memory.
pub struct Saved(Scene, Option<PastMemory>);

impl Scene {
    pub fn at_start_of(number: u64, stage: &mut Stage<'_>) -> Self {
        let Epoch { blocks, dispatches, .. } = stage.epoch(number);
        stage.memory.past = Some(stage.memory_of(number));
        let (moment, blocks) = (Moment { epoch: number, tick: 0 }, blocks.clone());
        let mut scene = Self { moment, blocks, dispatches: dispatches.clone(), entry: 0, used: 0 };
        scene.play(0, stage, &mut |_, _| false);
        scene
    }

    pub fn save(&self, memory: &Memory) -> Saved {
        Saved(self.clone(), memory.past.clone())
    }

    pub fn restore(&mut self, Saved(scene, past): &Saved, memory: &mut Memory) {
        (*self, memory.past) = (scene.clone(), past.clone());
    }

    pub fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.blocks.iter().flat_map(|block| block.residents())
    }

    /// The block of a wave that has not ended, and the wave's place in it.
    pub fn find(&mut self, id: WaveId) -> Option<(&mut Block, usize)> {
        let (block, wave) = block::locate(&self.blocks, id)?;
        Some((Rc::make_mut(&mut self.blocks[block]), wave))
    }

    pub fn resident(&mut self, id: WaveId) -> Option<&mut Resident> {
        self.find(id).map(|(block, wave)| &mut block.waves[wave])
    }

    /// Goes on until a tick or the epoch's end. `halts` hears of each stop with its tick, and
    /// says whether to go no further; so does the result.
    pub fn play(
        &mut self,
        until: u64,
        stage: &mut Stage<'_>,
        halts: &mut dyn FnMut(u64, Stop) -> bool,
    ) -> bool {
        let (epoch, mut stops, mut is_halted) = (stage.epoch(self.moment.epoch), Vec::new(), false);
        while let Some(entry) = epoch.entries.get(self.entry) {
            if let Entry::Turn { wave, count } = *entry {
                if is_halted || self.moment.tick >= until {
                    break;
                }
                let most = u64::from(count - self.used).min(until - self.moment.tick) as u32;
                let executed = self.take_turn(wave, most, stage, &mut stops);
                self.used += executed;
                self.moment.tick += u64::from(executed);
                for stop in stops.drain(..) {
                    is_halted |= halts(self.moment.tick, stop);
                }
                if self.used < count {
                    continue;
                }
            } else {
                self.apply(entry, stage);
            }
            (self.entry, self.used) = (self.entry + 1, 0);
        }
        is_halted
    }

    fn apply(&mut self, entry: &Entry, stage: &mut Stage<'_>) {
        match (entry, &mut stage.memory.past) {
            (Entry::Start { launch, first }, _) => {
                self.blocks.retain(|block| !block.has_ended());
                for dispatch in self.dispatches.iter_mut().filter(|it| it.id() == *launch) {
                    self.blocks
                        .extend(Block::start(dispatch, first.0, &Checker::default()).map(Rc::new));
                    dispatch.started += 1;
                }
            }
            (Entry::Patch(patch), _) => stage.memory.store(patch.address, &patch.bytes),
            (Entry::Apart, Some(past)) => past.set_apart(),
            (Entry::Together, Some(past)) => past.bring_together(),
            _ => {}
        }
    }

    /// Returns how many instructions have been executed, which is fewer only before a stop.
    fn take_turn(
        &mut self,
        wave: WaveId,
        most: u32,
        stage: &mut Stage<'_>,
        stops: &mut Vec<Stop>,
    ) -> u32 {
        let Stage { memory, code, watchpoints, .. } = stage;
        let world = &mut World {
            memory,
            code,
            watchpoints,
            checker: &mut Checker::default(),
            shadows: &mut Shadows::default(),
            source_reader: &mut None,
            stops,
        };
        let mut fuel = most;
        if let Some((block, index)) = self.find(wave) {
            block.waves[index].is_held = false;
            block.run(index, &mut fuel, world);
            let Resident { info, state, .. } = &block.waves[index];
            if let State::AtGridBarrier { count, .. } = *state {
                let launch = info.launch;
                block::try_grid_barrier(
                    self.blocks.iter_mut().map(Rc::make_mut),
                    launch,
                    count,
                    world,
                );
            }
        }
        if fuel == most && world.stops.is_empty() {
            log::error!("wave {} does not repeat what it once did", wave.0);
            return most;
        }
        most - fuel
    }
}

/// A scene that can be put at any moment.
pub struct Replay {
    pub scene: Scene,
    /// By their ticks, scenes of one epoch on which no debugger has left a trace.
    saved: BTreeMap<u64, Saved>,
}

impl Replay {
    pub fn at_start_of(number: u64, stage: &mut Stage<'_>) -> Self {
        let scene = Scene::at_start_of(number, stage);
        Self { saved: [(0, scene.save(stage.memory))].into(), scene }
    }

    pub fn seek(&mut self, to: Moment, stage: &mut Stage<'_>) {
        if self.saved.get(&0).is_none_or(|Saved(first, _)| first.moment.epoch != to.epoch) {
            *self = Self::at_start_of(to.epoch, stage);
        }
        let near = to.tick / SAVE_NEAR * SAVE_NEAR;
        if let Some((_, saved)) = self.saved.range(..=to.tick).next_back() {
            self.scene.restore(saved, stage.memory);
        }
        self.saved.retain(|tick, _| tick % SAVE_EVERY == 0 || *tick == near);
        while self.scene.moment.tick < near {
            let next = near.min((self.scene.moment.tick + 1).next_multiple_of(SAVE_EVERY));
            self.scene.play(next, stage, &mut |_, _| false);
            self.saved.insert(next, self.scene.save(stage.memory));
        }
        self.scene.play(to.tick, stage, &mut |_, _| false);
    }

    /// Where a stretch that ends at a moment within an epoch is best begun.
    pub fn start_before(&self, end: Moment) -> Moment {
        let last = end.tick - 1;
        let near = Some(last / SAVE_NEAR * SAVE_NEAR).filter(|tick| self.saved.contains_key(tick));
        Moment { tick: near.unwrap_or(last / SAVE_EVERY * SAVE_EVERY), ..end }
    }
}
