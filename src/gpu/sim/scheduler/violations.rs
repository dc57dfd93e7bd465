//! Brings blocks before the checks, and turns what those find into stops.

use super::block::{Block, Resident, State};
use super::{Mode, Parts, Scheduler};
use crate::gpu::sim::check::{Defect, Member, Part, Sandbox};
use crate::gpu::sim::code::CodeObjects;
use crate::gpu::{Fault, Reason, Site, Stop, Violation};
use crate::isa::LaneMask;

impl Block {
    /// Stops the wave that a defect is about.
    pub(super) fn report_defect(
        &mut self,
        defect: Defect,
        code: &CodeObjects,
        stops: &mut Vec<Stop>,
    ) {
        let Defect { kind, text, parts, is_fatal } = defect;
        let (index, lanes) = (parts[0].wave, LaneMask::only(parts[0].lane));
        let site = |Part { act, wave, lane, call_stack }| Site {
            act,
            wave: self.waves[wave].info,
            lane,
            call_stack,
        };
        let sites = parts.into_iter().map(site).collect();
        let code = code.loaded().map(|code| code.describe()).collect();
        let violation = Some(Box::new(Violation { sites, code, is_fatal }));
        let (fault, resident) = (Fault { kind, lanes, text, violation }, &mut self.waves[index]);
        if is_fatal {
            resident.state = State::Faulted(fault.clone());
        }
        resident.report([Reason::Fault(fault)], stops);
    }

    /// Whether some of the block's waves have long waited at a barrier for others that are free to
    /// run.
    fn has_long_waited(&mut self) -> bool {
        let is_plain = |wave: &Resident| match wave.state {
            State::Ready | State::AtBarrier { .. } => !wave.is_held,
            _ => wave.state == State::Ended,
        };
        let executed = || self.waves.iter().map(|resident| resident.wave.executed()).sum();
        self.waves.iter().any(Resident::is_at_barrier)
            && self.waves.iter().all(is_plain)
            && self.checks.as_mut().is_some_and(|checks| checks.deadlock.is_due(executed()))
    }

    fn is_stuck(&self) -> bool {
        self.checks.as_ref().is_some_and(|checks| checks.deadlock.is_stuck)
    }
}

impl Scheduler {
    /// Looks for a deadlock, between rounds. Looks at one block at most, since that takes a while.
    pub(super) fn look_for_deadlock(&mut self, parts: &mut Parts<'_>) {
        if !self.checker.checks.races || self.mode != Mode::Running {
            return;
        }
        let Some(due) = self.blocks.iter_mut().position(Block::has_long_waited) else { return };
        let mut others = self.blocks.iter().enumerate().filter(|(index, _)| *index != due);
        let is_alone = others.all(|(_, block)| block.is_stuck());
        let Block { waves, shared, checks: Some(checks), .. } = &mut self.blocks[due] else {
            return;
        };
        let members = waves.iter().filter(|it| it.state != State::Ended).map(|it| Member {
            actor: it.actor(),
            next: if let State::AtBarrier { next } = it.state { Some(next) } else { None },
        });
        let sandbox = &mut Sandbox::new(parts.memory, parts.code, shared);
        if let Some(defect) = checks.deadlock.look(&Vec::from_iter(members), is_alone, sandbox) {
            self.blocks[due].report_defect(defect, parts.code, &mut self.stops);
        }
    }
}
