//! The order in which waves have run, and checkpoints from which to repeat it.

use std::collections::VecDeque;
use std::rc::Rc;

use super::super::block::Block;
use super::super::dispatch::Dispatch;
use crate::gpu::sim::memory::{Journal, Patch};
use crate::isa::WaveId;

/// An epoch ends after so many instructions, since a step backwards may have to repeat them all.
const EPOCH_LENGTH: u64 = 3 << 19;
/// The history has room for at least so many epochs, as far as their memory goes.
const MIN_EPOCHS: u64 = 16;
/// What an epoch takes beyond its blocks and entries.
const OVERHEAD: u64 = 1 << 10;

#[derive(Clone, Debug)]
pub enum Entry {
    Turn {
        wave: WaveId,
        count: u32,
    },
    /// The next block of a launch starts, and its first wave has this id.
    Start {
        launch: u64,
        first: WaveId,
    },
    Patch(Box<Patch>),
    /// The turns that follow are those of one block that has run ahead.
    Apart,
    /// The blocks that have run ahead see each other's stores from now on.
    Together,
}

impl Entry {
    pub(super) fn instructions(&self) -> u64 {
        if let Self::Turn { count, .. } = self { (*count).into() } else { 0 }
    }
}

pub(super) struct Epoch {
    pub blocks: Vec<Rc<Block>>,
    pub dispatches: Vec<Dispatch>,
    pub entries: Vec<Entry>,
    pub instructions: u64,
}

/// The journal numbers the epochs, and decides when the oldest are forgotten.
#[derive(Default)]
pub struct Log {
    epochs: VecDeque<Epoch>,
}

impl Log {
    pub(super) fn epoch(&self, journal: &Journal, number: u64) -> &Epoch {
        &self.epochs[self.epochs.len() - (journal.epochs().end - number) as usize]
    }

    /// Whether the next thing to happen needs a new epoch.
    pub fn is_epoch_over(&self, journal: &Journal) -> bool {
        journal.limit > 0
            && (!journal.is_on()
                || journal.is_disturbed
                || journal.size_of_epoch() > journal.limit / MIN_EPOCHS && self.has_run()
                || self.epochs.back().is_some_and(|it| it.instructions >= EPOCH_LENGTH))
    }

    /// A checkpoint alone may be a large part of the limit.
    fn has_run(&self) -> bool {
        self.epochs.back().is_some_and(|it| it.instructions >= EPOCH_LENGTH / MIN_EPOCHS)
    }

    pub fn begin_epoch(
        &mut self,
        journal: &mut Journal,
        blocks: &[Block],
        dispatches: &[Dispatch],
    ) {
        journal.begin_epoch();
        self.epochs.push_back(Epoch {
            blocks: blocks.iter().map(|block| Rc::new(block.checkpoint())).collect(),
            dispatches: dispatches.into(),
            entries: Vec::new(),
            instructions: 0,
        });
        journal.charge(OVERHEAD + blocks.iter().map(Block::size).sum::<u64>());
        if !journal.is_on() {
            log::warn!("the resident waves alone take more than the history's limit");
            journal.limit = 0;
        }
        self.follow(journal);
    }

    /// Forgets the epochs that the journal has.
    pub fn follow(&mut self, journal: &Journal) {
        let kept = journal.epochs().count().min(self.epochs.len());
        self.epochs.drain(..self.epochs.len() - kept);
    }

    pub fn push(&mut self, journal: &mut Journal, entry: Entry) {
        let Some(epoch) = self.epochs.back_mut().filter(|_| journal.is_on()) else { return };
        epoch.instructions += entry.instructions();
        let extra = match (&entry, epoch.entries.last_mut()) {
            (Entry::Turn { count: 0, .. }, _) => return,
            (Entry::Turn { wave, count }, Some(Entry::Turn { wave: last, count: earlier }))
                if wave == last =>
            {
                return *earlier += count;
            }
            (Entry::Patch(patch), _) => size_of::<Patch>() + patch.bytes.len(),
            _ => 0,
        };
        epoch.entries.push(entry);
        journal.charge((size_of::<Entry>() + extra) as u64);
    }

    /// Adds the turn in which a wave has executed these of its instructions, with the patches that
    /// have come since the last one.
    pub fn push_turn(
        &mut self,
        journal: &mut Journal,
        wave: WaveId,
        executed: std::ops::Range<u64>,
    ) {
        let mut from = executed.start;
        for (at, patch) in std::mem::take(&mut journal.patches) {
            let at = at.unwrap_or(from);
            self.push(journal, Entry::Turn { wave, count: (at - from) as u32 });
            self.push(journal, Entry::Patch(patch.into()));
            from = at;
        }
        self.push(journal, Entry::Turn { wave, count: (executed.end - from) as u32 });
    }

    /// Adds the patches that have come outside any turn.
    pub fn push_patches(&mut self, journal: &mut Journal) {
        self.push_turn(journal, WaveId(0), 0..0);
    }

    /// How many instructions the epochs from this one on have.
    pub fn instructions_from(&self, journal: &Journal, first: u64) -> u64 {
        (first..journal.epochs().end).map(|number| self.epoch(journal, number).instructions).sum()
    }
}
