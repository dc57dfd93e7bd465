//! Moves a few warps while the rest of the GPU stands still.
//!
//! One instruction step costs as much as a run of any length, so warps run from one breakpoint of
//! ours to the next. Such a run cannot be interrupted, so it never goes round a loop.
//!
//! A block crosses a barrier in one such run. A step would cross it too, but the driver then leaves
//! some of the other warps inside its trap handler, and shows the handler's registers for theirs.

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;

use super::api::Api;
use super::code::{Bounds, Code, needs_step};
use super::faults;
use super::mover::Mover;
use super::types::Slot;
use super::warps::{Warp, Warps};
use crate::gpu::driver::resume::has_arrived;
use crate::gpu::{Event, Reason, Result, Step, Stop};
use crate::isa::nvidia::{Control, INSTRUCTION_SIZE};
use crate::isa::{Lane, WaveId, WaveInfo};

/// After so many calls, which is some seconds, the warps have had their turn.
const MAX_MOVES: usize = 150;

/// Where to catch the warps that step while the whole GPU runs.
pub enum Exits {
    At(BTreeSet<u64>),
    /// The exits cannot be told until this warp has taken a single step.
    AfterStepOf(WaveId),
}

/// One call of the driver that moves warps.
#[derive(Debug)]
enum Move {
    /// The warps run, no further than to a barrier.
    Run(Vec<WaveId>),
    /// The warps are at barriers, and run to just behind them.
    Cross(Vec<WaveId>),
    /// The warp takes a step, for which the driver runs whichever warps it waits for.
    Step(WaveId),
}

/// The warps that a resume names, and what moving them has shown so far.
#[derive(Debug, Default)]
pub struct WarpRun {
    /// The warps that may move. The first of them that can goes alone.
    waves: Vec<WaveId>,
    steps: Vec<(WaveId, Step)>,
    moves: usize,
    /// The warps that were let go and did not move: they have already arrived at a barrier.
    blocked: HashSet<WaveId>,
    /// Whether not even a step has moved the first warp.
    is_stuck: bool,
}

impl WarpRun {
    pub fn new(waves: Vec<WaveId>, steps: Vec<(WaveId, Step)>) -> Self {
        Self { waves, steps, ..Self::default() }
    }

    fn step_of(&self, wave: WaveId) -> Option<&Step> {
        self.steps.iter().find(|(other, _)| *other == wave).map(|(_, step)| step)
    }

    /// Makes one call that moves warps. Returns the event that ends the run, if it has ended.
    pub fn advance(&mut self, mover: &mut Mover<'_>) -> Result<Option<Event>> {
        self.waves.retain(|wave| mover.warps.get(*wave).is_ok());
        self.moves += 1;
        let Some(&first) = self.waves.first().filter(|_| self.moves <= MAX_MOVES) else {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        };
        let control = mover.control(first)?;
        let (slot, info, warp) = mover.warps.get(first)?;
        // A step through the exit takes a quarter of a second, and letting all run may do it too.
        let is_ending =
            warp.active == warp.valid && control == Control::Exit { is_conditional: false };
        if is_ending && self.moves > 1 && self.steps.is_empty() && self.waves.len() == 1 {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        }
        let group = match control {
            Control::ClusterBarrier => mover.warps.of_cluster(&info),
            _ => mover.warps.of_block(&info, info.block),
        };
        let Some(planned) = self.plan(mover, first, &group)? else {
            return Ok(Some(Event::Stalled { at_barrier: true }));
        };
        if let Move::Run(waves) = &planned
            && let traps @ [_, ..] = &mover.coming_traps(waves)?[..]
        {
            return Ok(Some(Event::Stopped(traps.to_vec())));
        }
        let warp_of = |wave: &WaveId| Some((*wave, mover.warps.get(*wave).ok()?.2.clone()));
        let before: Vec<_> = group.iter().filter_map(warp_of).collect();
        let sm_of = |wave: &WaveId| Some(mover.warps.get(*wave).ok()?.0.sm);
        let sms = Vec::from_iter(BTreeSet::from_iter(group.iter().filter_map(sm_of)));
        let Some(made) = self.make(mover, planned)? else { return Ok(None) };
        mover.warps.refresh(mover.api, slot.device, Some(&sms))?;
        let moved = self.note(mover.warps, made, &before);
        let stops = self.stops(mover, &before, &moved);
        Ok((!stops.is_empty()).then_some(Event::Stopped(stops)))
    }

    /// As [`WarpRun::advance`], for one warp and whichever of its block it has to wait for.
    pub fn advance_with_block(
        &mut self,
        mover: &mut Mover<'_>,
        wave: WaveId,
    ) -> Result<Option<Event>> {
        let (_, info, _) = mover.warps.get(wave)?;
        self.waves = [wave].into_iter().chain(mover.warps.of_block(&info, info.block)).collect();
        self.advance(mover)
    }

    pub fn exits(&self, mover: &mut Mover<'_>) -> Result<Exits> {
        let mut exits = BTreeSet::new();
        for wave in self.steppers() {
            let Ok(pc) = mover.pc(wave) else { continue };
            // A warp that has not trapped where it stands hits a breakpoint there when it goes on.
            if mover.awaited_barrier(wave)?.is_some() {
                exits.insert(pc);
                continue;
            }
            let Some(own) = self.frontier(mover, wave, false)? else {
                return Ok(Exits::AfterStepOf(wave));
            };
            exits.extend(own);
        }
        Ok(Exits::At(exits))
    }

    /// What brings the first warp on, or `None` if it waits for warps that may not run. `group` has
    /// all that it can wait for at a barrier.
    fn plan(&self, mover: &mut Mover<'_>, first: WaveId, group: &[WaveId]) -> Result<Option<Move>> {
        let is_whole = group.iter().all(|wave| self.waves.contains(wave));
        let is_blocked = self.blocked.contains(&first);
        match mover.control(first)? {
            Control::ClusterBarrier => {
                return Ok((is_whole && !is_blocked).then_some(Move::Step(first)));
            }
            control if control != Control::Barrier && !is_blocked => {
                return Ok(Some(Move::Run(vec![first])));
            }
            _ => {}
        }
        let own_barrier = mover.awaited_barrier(first)?;
        let (mut free, mut arriving, mut elsewhere) = (Vec::new(), Vec::new(), Vec::new());
        let may_move = |wave: &&WaveId| self.waves.contains(wave) && !self.blocked.contains(wave);
        for &wave in group.iter().filter(may_move) {
            match (mover.control(wave)?, mover.awaited_barrier(wave)?) {
                (_, barrier @ Some(_)) => {
                    if barrier != own_barrier {
                        elsewhere.push(wave);
                    }
                }
                (Control::ClusterBarrier, _) => {}
                (Control::Barrier, _) => arriving.push(wave),
                _ => free.push(wave),
            }
        }
        Ok(if !free.is_empty() {
            Some(Move::Run(free))
        } else if !is_whole || self.is_stuck {
            None
        } else if !arriving.is_empty() {
            Some(Move::Cross(arriving))
        } else if !elsewhere.is_empty() {
            // The barrier is still shut, so the one that these seem to wait at has opened.
            mover.warps.unblocked.extend(&elsewhere);
            Some(Move::Run(elsewhere))
        } else {
            Some(Move::Step(first))
        })
    }

    /// Makes a move, or a smaller one if the driver refuses it. Returns the one that was made.
    fn make(&mut self, mover: &mut Mover<'_>, planned: Move) -> Result<Option<Move>> {
        let waves = match &planned {
            Move::Run(waves) | Move::Cross(waves) => waves,
            Move::Step(wave) => {
                // The warps that it waits for must not be caught on their way.
                mover.code.sync(mover.api, &BTreeSet::new())?;
                mover.step(*wave)?;
                return Ok(Some(planned));
            }
        };
        let mut frontier = BTreeSet::new();
        for &wave in waves {
            let own = match planned {
                Move::Cross(_) => Some([mover.pc(wave)? + INSTRUCTION_SIZE].into()),
                _ => self.frontier(mover, wave, true)?,
            };
            let Some(own) = own else { return self.step_unless_waiting(mover, wave) };
            frontier.extend(own);
        }
        if mover.run(waves, frontier)? {
            return Ok(Some(planned));
        }
        let slot = |wave: &&WaveId| mover.warps.get(**wave).ok().map(|(slot, ..)| slot);
        let refused = *waves.iter().min_by_key(slot).unwrap_or(&waves[0]);
        self.step_unless_waiting(mover, refused)
    }

    fn step_unless_waiting(&mut self, mover: &mut Mover<'_>, wave: WaveId) -> Result<Option<Move>> {
        if mover.awaited_barrier(wave)?.is_some() {
            self.blocked.insert(wave);
            return Ok(None);
        }
        mover.step(wave)?;
        Ok(Some(Move::Step(wave)))
    }

    /// Records what a move has shown about the warps. Returns those that have got somewhere.
    fn note(&mut self, warps: &mut Warps, made: Move, before: &[(WaveId, Warp)]) -> Vec<WaveId> {
        let now = |wave: &WaveId| warps.get(*wave).ok().map(|(_, _, warp)| warp);
        let has_trapped = |wave: &WaveId| now(wave).is_some_and(|warp| warp.is_broken);
        let has_moved = |(wave, old): &&(WaveId, Warp)| {
            now(wave).is_none_or(|warp| warp.position() != old.position())
        };
        let mut moved: Vec<_> = before.iter().filter(has_moved).map(|(wave, _)| *wave).collect();
        let mut dragged = Vec::new();
        match made {
            Move::Cross(movers) if moved.is_empty() => {
                // A warp can trap once more at a breakpoint that has gone, which ends the run.
                if !movers.iter().any(has_trapped) {
                    self.blocked.extend(movers);
                }
            }
            Move::Cross(_) => moved = self.note_crossing(warps, &moved, before),
            Move::Run(movers) => {
                // One turn of a loop ends where it began, but on a breakpoint.
                let has_looped = |wave: &WaveId| has_trapped(wave) && !moved.contains(wave);
                moved.extend(Vec::from_iter(movers.iter().copied().filter(has_looped)));
                if moved.is_empty() {
                    self.blocked.extend(movers);
                }
            }
            Move::Step(wave) if moved.is_empty() => self.is_stuck = !self.blocked.insert(wave),
            Move::Step(wave) => {
                dragged.extend(moved.iter().filter(|it| **it != wave && !has_trapped(it)));
                self.blocked.clear();
            }
        }
        warps.unblocked.extend(&moved);
        warps.in_trap_handler.retain(|wave| !moved.contains(wave));
        warps.in_trap_handler.extend::<Vec<WaveId>>(dragged);
        moved
    }

    /// A warp that has arrived at a barrier is shown behind it, but traps there only once it opens.
    /// Returns the warps that have passed one.
    fn note_crossing(
        &mut self,
        warps: &mut Warps,
        arrived: &[WaveId],
        block: &[(WaveId, Warp)],
    ) -> Vec<WaveId> {
        let now = |wave: &WaveId| warps.get(*wave).ok().map(|(_, _, warp)| warp);
        let pc = |wave: &WaveId| now(wave).map_or(0, Warp::pc);
        let trapped = arrived.iter().filter_map(now).filter(|warp| warp.is_broken);
        let opened: Vec<_> = trapped.map(Warp::pc).collect();
        let waits = |wave: &WaveId| arrived.contains(wave) && !opened.contains(&pc(wave));
        let (waiting, mut released): (Vec<_>, Vec<_>) =
            block.iter().map(|(wave, _)| *wave).partition(waits);
        if opened.is_empty() {
            released.clear();
        }
        let has_passed =
            |wave: &WaveId| arrived.contains(wave) || self.has_stepped_out(*wave, pc(wave));
        let passed = released.iter().copied().filter(has_passed).collect();
        self.blocked.retain(|wave| !released.contains(wave));
        self.blocked.extend(&waiting);
        warps.unblocked.retain(|wave| !waiting.contains(wave));
        warps.unblocked.extend(released);
        passed
    }

    /// Whether a warp stands outside the range that it is to leave.
    fn has_stepped_out(&self, wave: WaveId, pc: u64) -> bool {
        matches!(self.step_of(wave), Some(Step::Leave(range)) if !range.contains(&pc))
    }

    /// Where to catch a warp that is let go, or `None` if it must take a single step.
    fn frontier(
        &self,
        mover: &mut Mover<'_>,
        wave: WaveId,
        is_brief: bool,
    ) -> Result<Option<BTreeSet<u64>>> {
        let control = mover.control(wave)?;
        let (slot, _, warp) = mover.warps.get(wave)?;
        let pc = warp.pc();
        if !mover.code.is_programs(pc) {
            return return_to_program(
                mover.api,
                mover.code,
                slot,
                warp.active.first().unwrap_or(Lane(0)),
            );
        }
        let mut bounds = Bounds { is_brief, ..Bounds::default() };
        match self.step_of(wave) {
            Some(Step::Instruction) => {
                let is_barrier = matches!(control, Control::Barrier | Control::ClusterBarrier);
                return Ok(is_barrier.then(|| [pc + INSTRUCTION_SIZE].into()));
            }
            Some(Step::Leave(range)) => bounds.range = Some(range),
            Some(Step::Rejoin(lane)) => bounds.at = warp.lane_pc(*lane),
            None => {}
        }
        if bounds.at == Some(pc) || needs_step(control) {
            return Ok(None);
        }
        let others: Vec<_> = warp
            .valid
            .iter()
            .filter(|lane| !warp.active.contains(*lane))
            .filter_map(|lane| warp.lane_pc(lane))
            .collect();
        mover.code.frontier(mover.api, pc, &others, &bounds).map(Some)
    }

    fn stops(
        &self,
        mover: &mut Mover<'_>,
        before: &[(WaveId, Warp)],
        moved: &[WaveId],
    ) -> Vec<Stop> {
        let mut stops = Vec::new();
        for (wave, old) in before {
            let reason = match mover.warps.get(*wave) {
                Err(_) => self.step_of(*wave).map(|_| Reason::Ended),
                Ok((_, _, warp)) if warp.exception.is_some() && old.exception.is_none() => {
                    faults::of_warp(warp).map(Reason::Fault)
                }
                Ok((_, info, warp)) if moved.contains(wave) => self.reason(mover.code, &info, warp),
                Ok(_) => None,
            };
            if let Some(reason) = reason {
                stops.push(Stop { wave: *wave, reason });
            }
        }
        stops
    }

    /// Why a warp that has moved should stop where it is now, if it should.
    pub fn reason(&self, code: &mut Code, info: &WaveInfo, warp: &Warp) -> Option<Reason> {
        let pc = warp.pc();
        let exec = || Ok::<_, Infallible>(warp.active);
        let is_done = self.step_of(info.id).is_some_and(|it| has_arrived(it, pc, exec) == Ok(true));
        // gdb could not find its way out of the driver's own code.
        if is_done && code.is_programs(pc) {
            return Some(Reason::Stepped);
        }
        code.wanted.contains(&pc).then_some(Reason::Breakpoint)
    }

    pub fn steppers(&self) -> impl Iterator<Item = WaveId> {
        self.steps.iter().map(|(wave, _)| *wave)
    }
}

/// Where a warp that is in the driver's own code, as for `printf`, comes back to the program's.
fn return_to_program(
    api: &mut Api,
    code: &mut Code,
    slot: Slot,
    lane: Lane,
) -> Result<Option<BTreeSet<u64>>> {
    let returns = api.return_addresses(slot, lane)?;
    Ok(returns
        .into_iter()
        .find(|address| code.is_programs(*address))
        .map(|address| [address].into()))
}
