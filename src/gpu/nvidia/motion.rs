//! Moves a few warps while the rest of the GPU stands still.
//!
//! One instruction step costs as much as a run of any length, so warps run from one breakpoint of
//! ours to the next. Such a run cannot be interrupted, so it never goes round a loop.

use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;

use super::api::Api;
use super::code::{Bounds, Code, needs_step};
use super::types::Slot;
use super::warps::{Warp, Warps};
use crate::gpu::goals::has_arrived;
use crate::gpu::{Event, Reason, Result, Step, Stop};
use crate::isa::nvidia::Control;
use crate::isa::{Lane, WaveId, WaveInfo};

/// After so many calls, which is some seconds, the warps have had their turn.
const MOST_MOVES: usize = 150;

/// What moving warps takes.
pub struct Parts<'a> {
    pub api: &'a mut Api,
    pub code: &'a mut Code,
    pub warps: &'a mut Warps,
}

/// Where to catch the warps that step while the whole GPU runs.
pub enum Exits {
    At(BTreeSet<u64>),
    /// That cannot be told until this one has taken a single step.
    AfterStepOf(WaveId),
}

#[derive(Debug, Default)]
pub struct Motion {
    /// The first that can move goes alone.
    waves: Vec<WaveId>,
    steps: Vec<(WaveId, Step)>,
    moves: usize,
    /// Those that were let go and did not move: they have already arrived at a barrier.
    blocked: HashSet<WaveId>,
}

impl Motion {
    pub fn new(waves: Vec<WaveId>, steps: Vec<(WaveId, Step)>) -> Self {
        Self { waves, steps, ..Self::default() }
    }

    fn step_of(&self, wave: WaveId) -> Option<&Step> {
        self.steps.iter().find(|(other, _)| *other == wave).map(|(_, step)| step)
    }

    /// Makes one call that moves warps. Returns the event that ends the motion, if it has ended.
    pub fn advance(&mut self, parts: &mut Parts<'_>) -> Result<Option<Event>> {
        self.waves.retain(|wave| parts.warps.get(*wave).is_ok());
        self.moves += 1;
        let Some(&first) = self.waves.first().filter(|_| self.moves <= MOST_MOVES) else {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        };
        let (slot, info, warp) = parts.warps.get(first)?;
        // A step through the exit takes a quarter of a second, and letting all run may do it too.
        let is_ending = warp.active == warp.valid
            && parts.code.control(parts.api, warp.pc())? == Control::Exit { is_conditional: false };
        if is_ending && self.moves > 1 && self.steps.is_empty() && self.waves.len() == 1 {
            return Ok(Some(Event::Stalled { at_barrier: false }));
        }
        let block = parts.warps.block_of(&info);
        let before: Vec<_> = block.map(|(wave, warp)| (wave, warp.clone())).collect();
        let (mut free, mut at_barrier) = (Vec::new(), None);
        for (wave, warp) in before.iter().filter(|(wave, _)| self.waves.contains(wave)) {
            if parts.code.control(parts.api, warp.pc())? == Control::Barrier {
                at_barrier = at_barrier.or(Some(*wave));
            } else if !self.blocked.contains(wave) {
                free.push(*wave);
            }
        }
        let movers = if free.contains(&first) { vec![first] } else { free };
        let moved = if !movers.is_empty() {
            self.move_warps(parts, &movers)?
        } else if let Some(wave) =
            at_barrier.filter(|_| before.iter().all(|(w, _)| self.waves.contains(w)))
        {
            // Stepping it makes the driver run the whole block, so the whole block must be free to.
            parts.code.sync(parts.api, &BTreeSet::new())?;
            parts.api.step(parts.warps.get(wave)?.0)?;
            self.blocked.clear();
            Vec::new()
        } else {
            return Ok(Some(Event::Stalled { at_barrier: true }));
        };
        parts.warps.refresh(parts.api, slot.device, true)?;
        let stops = self.stops(parts, &before, &moved);
        Ok((!stops.is_empty()).then_some(Event::Stopped(stops)))
    }

    /// As [`Motion::advance`], for one warp and whichever of its block it has to wait for.
    pub fn advance_with_block(
        &mut self,
        parts: &mut Parts<'_>,
        wave: WaveId,
    ) -> Result<Option<Event>> {
        let (_, info, _) = parts.warps.get(wave)?;
        let mates = parts.warps.block_of(&info).map(|(mate, _)| mate);
        self.waves = [wave].into_iter().chain(mates).collect();
        self.advance(parts)
    }

    pub fn exits(&self, parts: &mut Parts<'_>) -> Result<Exits> {
        let mut exits = BTreeSet::new();
        for wave in self.steppers() {
            if parts.warps.get(wave).is_ok() {
                let Some(own) = self.frontier(parts, wave, false)? else {
                    return Ok(Exits::AfterStepOf(wave));
                };
                exits.extend(own);
            }
        }
        Ok(Exits::At(exits))
    }

    /// Returns those that were let go.
    fn move_warps(&mut self, parts: &mut Parts<'_>, waves: &[WaveId]) -> Result<Vec<WaveId>> {
        let (mut frontier, mut mask, mut pcs) = (BTreeSet::new(), 0, Vec::new());
        let (mut slot, _, _) = parts.warps.get(waves[0])?;
        for &wave in waves {
            slot = parts.warps.get(wave)?.0;
            let Some(own) = self.frontier(parts, wave, true)? else {
                parts.api.step(slot)?;
                return Ok(vec![wave]);
            };
            frontier.extend(own);
            mask |= 1 << slot.warp;
            pcs.push(parts.warps.get(wave)?.2.pc());
        }
        // The call sets a breakpoint of its own at the target, and takes it out afterwards.
        let is_spare =
            |address: &&u64| !pcs.contains(address) && !parts.code.wanted.contains(address);
        let target = frontier.iter().find(is_spare).copied();
        let target = target.or_else(|| parts.code.padding_after(pcs[0]));
        let has_run = match target {
            Some(target) => {
                frontier.remove(&target);
                parts.code.sync(parts.api, &frontier)?;
                parts.api.run_until(slot.device, slot.sm, mask, target)?
            }
            None => false,
        };
        if has_run {
            return Ok(waves.to_vec());
        }
        parts.api.step(parts.warps.get(waves[0])?.0)?;
        Ok(vec![waves[0]])
    }

    /// Where to catch a warp that is let go, or `None` if it must take a single step.
    fn frontier(
        &self,
        parts: &mut Parts<'_>,
        wave: WaveId,
        is_brief: bool,
    ) -> Result<Option<BTreeSet<u64>>> {
        let (slot, _, warp) = parts.warps.get(wave)?;
        let pc = warp.pc();
        if !parts.code.is_programs(pc) {
            return way_back(parts.api, parts.code, slot, warp.active.first().unwrap_or(Lane(0)));
        }
        let mut bounds = Bounds { is_brief, ..Bounds::default() };
        match self.step_of(wave) {
            Some(Step::Instruction) => return Ok(None),
            Some(Step::Leave(range)) => bounds.range = Some(range),
            Some(Step::Rejoin(lane)) => bounds.at = warp.lane_pc(*lane),
            None => {}
        }
        if bounds.at == Some(pc) || needs_step(parts.code.control(parts.api, pc)?) {
            return Ok(None);
        }
        let others: Vec<_> = warp
            .valid
            .iter()
            .filter(|lane| !warp.active.contains(*lane))
            .filter_map(|lane| warp.lane_pc(lane))
            .collect();
        parts.code.frontier(parts.api, pc, &others, &bounds).map(Some)
    }

    fn stops(
        &mut self,
        parts: &mut Parts<'_>,
        before: &[(WaveId, Warp)],
        moved: &[WaveId],
    ) -> Vec<Stop> {
        let mut stops = Vec::new();
        for (wave, old) in before {
            let reason = match parts.warps.get(*wave) {
                Err(_) => self.step_of(*wave).map(|_| Reason::Ended),
                Ok((_, _, warp)) if warp.exception.is_some() && old.exception.is_none() => {
                    super::state::fault(warp).map(Reason::Fault)
                }
                Ok((_, info, warp)) => {
                    // One turn of a loop also ends where it began, but on a breakpoint.
                    let has_moved = warp.position() != old.position()
                        || moved.contains(wave) && parts.code.is_planted(warp.pc());
                    if !has_moved && moved.contains(wave) {
                        self.blocked.insert(*wave);
                    }
                    has_moved.then(|| self.reason(parts.code, &info, warp)).flatten()
                }
            };
            stops.extend(reason.map(|reason| Stop { wave: *wave, reason }));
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
fn way_back(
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
