//! Lets blocks take their turns early, on several cores, while nothing could tell.
//!
//! A block runs ahead until it reaches an instruction whose time matters, such as an atomic, or
//! one that faults. The scheduler then passes over the turns that it has had, so that this
//! instruction still comes at its place in the fixed order. Meanwhile blocks do not see each
//! other's stores, so even a race does not depend on the number or the speed of the cores.

use super::block::{Block, Resident, RunAhead, State};
use super::history::{Entry, Log};
use super::thread_pool::ThreadPool;
use super::{Parts, TURN};
use crate::gpu::sim::check::{Checker, Reach, Shadows};
use crate::gpu::sim::code::{Guess, Text};
use crate::gpu::sim::memory::{StoreBuffer, Stores};
use crate::isa::amdgpu::exec::Flow;

/// What a block may spend for each of its waves before it begins no more rounds, in units of
/// `Prepared::cost`. At twice this it stops within a round.
const BUDGET: usize = 32 << 10;
/// A block that is so many rounds ahead waits for the others.
const MAX_ROUNDS_AHEAD: u32 = 16;

/// No wave may be held or stepping, and there must be no breakpoint or watchpoint. Returns the cost
/// of what was executed.
pub fn run(
    pool: &mut ThreadPool,
    blocks: &mut [Block],
    Parts { memory, code, .. }: &mut Parts<'_>,
    checker: &Checker,
    shadows: &mut Shadows,
    log: &mut Log,
) -> usize {
    let texts: Vec<&Text> = code.texts().map(|text| &*text).collect();
    let mut tasks: Vec<_> = (blocks.iter_mut().filter(|block| block.can_run_ahead()))
        .map(|block| Task { block, stores: Stores::default(), spent: 0, turns: Vec::new() })
        .collect();
    pool.share(
        &mut tasks,
        || StoreBuffer::new(memory),
        |task, store_buffer| task.run(store_buffer, &texts, (checker, shadows)),
    );
    for task in tasks.iter_mut() {
        task.block.checks.iter_mut().for_each(|checks| checks.catch_up(shadows));
        task.stores.commit(memory);
        for entry in [Entry::Apart].iter().chain(&task.turns).filter(|_| !task.turns.is_empty()) {
            log.push(&mut memory.journal, entry.clone());
        }
    }
    log.push(&mut memory.journal, Entry::Together);
    tasks.iter().map(|task| task.spent).sum()
}

impl Block {
    /// Whether the block has not run ahead, and so takes its next turn in order.
    pub fn is_level(&self) -> bool {
        self.run_ahead == RunAhead::default()
    }

    fn can_run_ahead(&self) -> bool {
        let RunAhead { rounds, wave, used } = self.run_ahead;
        // A grid barrier is opened by another block, at a time that only the fixed order knows.
        let is_free = |wave: &Resident| {
            matches!(wave.state, State::Ready | State::AtBarrier { .. } | State::Ended)
        };
        rounds < MAX_ROUNDS_AHEAD && (wave, used) == (0, 0) && self.waves.iter().all(is_free)
    }
}

struct Task<'a> {
    block: &'a mut Block,
    stores: Stores,
    spent: usize,
    turns: Vec<Entry>,
}

impl Task<'_> {
    fn run(
        &mut self,
        store_buffer: &mut StoreBuffer<'_>,
        texts: &[&Text],
        checking: (&Checker, &Shadows),
    ) {
        let turn = if self.block.checks.is_some() { turn::<true> } else { turn::<false> };
        let budget = BUDGET * self.block.waves.len();
        let (mut run_ahead, mut left) = (self.block.run_ahead, 2 * budget);
        'rounds: while left > budget
            && !store_buffer.stores.is_crowded()
            && !self.block.checks.as_ref().is_some_and(|checks| checks.is_crowded())
            && self.block.waves.iter().any(Resident::can_run)
        {
            for wave in 0..self.block.waves.len() {
                let before = self.block.waves[wave].wave.executed();
                let rest = turn(self.block, wave, &mut left, store_buffer, texts, checking);
                let Resident { info, wave: state, .. } = &self.block.waves[wave];
                if let count @ 1.. = (state.executed() - before) as u32 {
                    self.turns.push(Entry::Turn { wave: info.id, count });
                }
                if let Some(used) = rest {
                    run_ahead.wave = wave;
                    run_ahead.used = used;
                    break 'rounds;
                }
            }
            run_ahead.rounds += 1;
        }
        self.block.run_ahead = run_ahead;
        self.spent = 2 * budget - left;
        self.stores = std::mem::take(&mut store_buffer.stores);
    }
}

/// Does what [`Block::run`] would. If the rest of the turn must be taken in order, returns how
/// many of its instructions have been executed.
fn turn<const IS_CHECKED: bool>(
    block: &mut Block,
    index: usize,
    budget: &mut usize,
    store_buffer: &mut StoreBuffer<'_>,
    texts: &[&Text],
    (checker, shadows): (&Checker, &Shadows),
) -> Option<u32> {
    let (mut used, mut guess) = (0, Guess::default());
    while used < TURN && block.waves[index].can_run() {
        let resident = &mut block.waves[index];
        let holds_pc = |text: &&&Text| text.slot(resident.wave.pc()).is_some();
        let Some(text) = texts.iter().find(holds_pc) else { return Some(used) };
        let (mut at, mut flow, mut left) = (0, Flow::Next, *budget);
        while used < TURN && flow == Flow::Next {
            at = resident.wave.pc();
            let next = text.slot(at).and_then(|slot| text.decoded(slot, &mut guess));
            let Some(it) = next.filter(|it| !it.is_ordered && left >= it.cost.into()) else {
                break;
            };
            if IS_CHECKED
                && let Some(checks) = &mut block.checks
                && let Some(step) =
                    checks.step(it, resident.actor(), &block.shared, store_buffer.memory)
                && checker.screen(&step, checks, &mut Reach::Ahead(shadows)).is_some()
            {
                break;
            }
            let Ok(asked) = it.execute(&mut resident.wave, &mut block.shared, store_buffer) else {
                break;
            };
            flow = asked;
            used += 1;
            left -= usize::from(it.cost);
        }
        if left == std::mem::replace(budget, left) {
            return Some(used);
        }
        resident.passes_breakpoint = false;
        match flow {
            Flow::Barrier => resident.wait_at_barrier(at),
            Flow::End => resident.state = State::Ended,
            _ => continue,
        }
        block.try_barrier(|_| {});
    }
    None
}
