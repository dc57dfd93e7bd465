//! Looks for deadlocks between rounds, and turns what checks find into stops.

use std::time::{Duration, Instant};

use super::Parts;
use super::block::{Block, Resident, State};
use super::dispatch::Dispatch;
use crate::gpu::sim::check::{self, Defect, Member, Sandbox, Spin};
use crate::gpu::sim::code::CodeObjects;
use crate::gpu::{Check, Reason, Stop};

/// The instructions from a block's start or end to the first look at whether all spin, and the most
/// between two looks.
const LOOKS: (u64, u64) = (1 << 17, 1 << 23);
/// How long the host's other threads have to end a spin, by a call.
const PATIENCE: Duration = Duration::from_secs(5);

impl Block {
    /// Stops the wave that a defect is about.
    pub(super) fn report_defect(
        &mut self,
        defect: Defect,
        code: &CodeObjects,
        stops: &mut Vec<Stop>,
    ) {
        let (resident, is_fatal) = (&mut self.waves[defect.parts[0].wave], defect.is_fatal);
        let fault =
            defect.into_fault(self.checks.as_ref().map(|checks| &checks.trace), code.describe());
        if is_fatal {
            resident.state = State::Faulted(fault.clone());
        }
        resident.report([Reason::Fault(fault)], stops);
    }

    /// Whether its waves are free to run, as far as they do not wait at its barrier.
    fn is_plain(&self) -> bool {
        self.waves.iter().all(|wave| match wave.state {
            State::Ready | State::AtBarrier { .. } => !wave.is_held,
            _ => wave.state == State::Ended,
        })
    }

    fn has_long_waited(&mut self) -> bool {
        let executed = || self.waves.iter().map(|resident| resident.wave.executed()).sum();
        self.waves.iter().any(Resident::is_at_barrier)
            && self.is_plain()
            && self.checks.as_mut().is_some_and(|checks| checks.deadlock.is_due(executed()))
    }

    fn is_stuck(&self) -> bool {
        self.checks.as_ref().is_some_and(|checks| checks.deadlock.is_stuck)
    }
}

fn members(waves: &[Resident]) -> Vec<Member<'_>> {
    let live = waves.iter().filter(|it| it.state != State::Ended);
    let next =
        |it: &Resident| if let State::AtBarrier { next } = it.state { Some(next) } else { None };
    live.map(|it| Member { actor: it.actor(), next: next(it) }).collect()
}

/// Looks at one block at most, since that takes a while.
pub(super) fn look_for_shut_barrier(
    blocks: &mut [Block],
    parts: &mut Parts<'_>,
    stops: &mut Vec<Stop>,
) {
    let Some(due) = blocks.iter_mut().position(Block::has_long_waited) else { return };
    let is_alone = blocks.iter().enumerate().all(|(index, block)| index == due || block.is_stuck());
    let Block { waves, shared, checks: Some(checks), .. } = &mut blocks[due] else { return };
    let sandbox = &mut Sandbox::new(parts.memory, parts.code, shared);
    if let Some(defect) = checks.deadlock.look(&members(waves), is_alone, sandbox) {
        blocks[due].report_defect(defect, parts.code, stops);
    }
}

/// What the host's threads are doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HostWait {
    #[default]
    None,
    /// One waits for the device.
    Some,
    All,
}

/// The watch for a device whose waves all spin on memory that nothing is left to change.
#[derive(Default)]
pub struct Standstill {
    /// The device's instructions when a block last started or ended, and the wait at the next look.
    wait: (u64, u64),
    /// Since when each look has found all waves to spin.
    since: Option<Instant>,
    pub host: HostWait,
}

impl Standstill {
    pub fn note_progress(&mut self, executed: u64) {
        (self.wait, self.since) = ((executed, LOOKS.0), None);
    }

    /// A copy or a fill may end the spin.
    pub fn note_transfer(&mut self) {
        self.since = None;
    }

    /// Whether it now depends on the host.
    pub fn is_suspected(&self) -> bool {
        self.since.is_some()
    }

    pub(super) fn look(
        &mut self,
        executed: u64,
        (blocks, dispatches): (&mut [Block], &[Dispatch]),
        parts: &mut Parts<'_>,
        stops: &mut Vec<Stop>,
    ) {
        let (start, wait) = self.wait;
        if executed - start < wait || dispatches.iter().any(|it| it.resident == 0) {
            return;
        }
        self.wait.1 = executed - start + wait.min(LOOKS.1);
        let spin_of = |block: &Block| {
            let sandbox = &mut Sandbox::new(parts.memory, parts.code, &block.shared);
            // The look at a shut barrier comes first, since it can say more.
            let is_due = block.is_stuck() || !block.waves.iter().any(Resident::is_at_barrier);
            (is_due && block.is_plain()).then(|| check::spin_of(&members(&block.waves), sandbox))?
        };
        let spins: Option<Vec<Spin>> = blocks.iter().map(spin_of).collect();
        let Some(spins) = spins.filter(|spins| !spins.is_empty()) else { return self.since = None };
        let Some(since) = self.since else {
            (self.since, self.host) = (Some(Instant::now()), HostWait::None);
            return;
        };
        let takes_a_call = spins.iter().all(|spin| !spin.is_within_hosts_reach);
        let is_hopeless = match self.host {
            HostWait::None => false,
            HostWait::Some => takes_a_call && since.elapsed() > PATIENCE,
            HostWait::All => true,
        };
        let holder = spins.iter().position(|spin| spin.has_lanes_through);
        let (block, spin) = (&mut blocks[holder.unwrap_or(0)], &spins[holder.unwrap_or(0)]);
        let dispatch = dispatches.iter().find(|it| it.id() == block.info().launch);
        let text = match dispatch.filter(|it| it.has_blocks_to_start()) {
            _ if !is_hopeless || !stops.is_empty() => return,
            _ if holder.is_some() => {
                "a lock can never be given back, as the lane that holds it waits for the rest of its wave".into()
            }
            Some(Dispatch { resident, job, .. }) => format!(
                "a wait can never end, as only {resident} of the launch's {} blocks can be resident, and those all spin",
                job.grid_dim.count()
            ),
            None => "a wait can never end, as all waves spin while the host waits for them".to_owned(),
        };
        let defect = Defect::new(Check::Races, text, vec![spin.spinner.clone()]);
        block.report_defect(Defect { is_fatal: true, ..defect }, parts.code, stops);
    }
}
