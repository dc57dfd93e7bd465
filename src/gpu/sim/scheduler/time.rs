//! The scheduler's part in keeping a history, and in leaving the present for it.

use super::block::State;
use super::history::{Outcome, Stage, Travel};
use super::{Mode, Parts, Scheduler};
use crate::gpu::sim::memory::Memory;
use crate::gpu::{Direction, Event, HistoryExtent, Landmark, Reason, Stop};

impl Scheduler {
    /// Comes before anything that the log will have.
    pub(super) fn prepare_log(&mut self, memory: &mut Memory) {
        if self.log.is_epoch_over(&memory.journal) {
            self.log.begin_epoch(&mut memory.journal, &self.blocks, &self.dispatches);
        } else if !memory.journal.patches.is_empty() {
            self.log.push_patches(&mut memory.journal);
        }
    }

    /// Comes before a copy or fill, so that the history can tell it from the one before.
    pub fn prepare_transfer(&mut self, memory: &mut Memory) {
        if memory.journal.is_on() {
            self.prepare_log(memory);
            memory.journal.is_disturbed = true;
        }
    }

    pub fn set_history_limit(&mut self, memory: &mut Memory, bytes: u64) {
        memory.journal.limit = bytes;
        memory.journal.charge(0);
        self.log.follow(&memory.journal);
    }

    pub fn history_extent(&self, memory: &Memory) -> HistoryExtent {
        let journal = &memory.journal;
        let now = self.travel.as_ref().map(|travel| travel.scene().moment);
        HistoryExtent {
            instructions: self.log.instructions_from(journal, journal.epochs().start),
            ahead: now.map_or(0, |now| self.log.instructions_from(journal, now.epoch) - now.tick),
            bytes: journal.size(),
            limit: journal.limit,
        }
    }

    pub fn turn_to(&mut self, direction: Direction, parts: &mut Parts<'_>) {
        if let Some(travel) = &mut self.travel {
            travel.direction = direction;
        } else if direction == Direction::Backward && parts.memory.journal.is_on() {
            self.log.begin_epoch(&mut parts.memory.journal, &self.blocks, &self.dispatches);
            if parts.memory.journal.is_on() {
                self.travel = Some(Travel::new(&mut stage(&self.log, &self.watchpoints, parts)));
            }
        }
    }

    /// Does one slice in the past.
    pub(super) fn travel_on(&mut self, parts: &mut Parts<'_>) {
        let Some(travel) = &mut self.travel else { return };
        match travel.advance(&mut stage(&self.log, &self.watchpoints, parts)) {
            Outcome::GoesOn => return,
            Outcome::Stopped(stops) => self.stops = stops,
            Outcome::Stalled => self.stall = Some(Event::Stalled { at_barrier: false }),
            Outcome::At(landmark) => self.stall = Some(Event::Landmark(landmark)),
            Outcome::AtPresent => self.return_to_present(true, parts),
        }
        self.mode = Mode::Suspended;
    }

    /// A wave that has been taken back stops again where it has stood. `has_arrived` says that the
    /// replay has got here, and so knows which breakpoints it has reported.
    pub fn return_to_present(&mut self, has_arrived: bool, parts: &mut Parts<'_>) {
        let Some(travel) = self.travel.take() else { return };
        let rewound = travel.rewound(&stage(&self.log, &self.watchpoints, parts));
        let (passing, mut again) = (travel.passing(), Vec::new());
        parts.memory.past = None;
        for resident in self.blocks.iter_mut().flat_map(|block| &mut block.waves) {
            let wave = resident.info.id;
            if let State::Faulted(fault) = &resident.state {
                self.stops.push(Stop { wave, reason: Reason::Fault(fault.clone()) });
            } else if has_arrived && rewound.contains(&wave) {
                resident.passes_breakpoint = passing.contains(&wave);
            } else {
                continue;
            }
            again.push(wave);
        }
        self.stall = Some(Event::Landmark(Landmark::Present(again)));
        self.mode = Mode::Suspended;
    }
}

fn stage<'a>(
    log: &'a super::Log,
    watchpoints: &'a [super::Watchpoint],
    parts: &'a mut Parts<'_>,
) -> Stage<'a> {
    Stage { log, memory: parts.memory, code: parts.code, watchpoints }
}
