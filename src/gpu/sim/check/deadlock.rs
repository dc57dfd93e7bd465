//! Finds waves that spin for ever, and barriers that stay shut because of one.
//!
//! A wave that takes long is no sign of that. So a block that has waited for a while is run in a
//! sandbox. It is stuck if its waves come back to the very same state. Those that count their turns
//! never do. They are stuck if they compare the same values over and over while the barrier is
//! shut, and soon leave their loop when it is forced open.

use std::collections::BTreeMap;

use super::defect::{Actor, CallStack, Defect, Part};
use super::sandbox::Sandbox;
use crate::gpu::sim::wire::DEVICE_ONLY;
use crate::gpu::{Act, Check};
use crate::isa::amdgpu::exec::{self, AccessKind, Flow, Wave};
use crate::isa::{Lane, Space};

/// The instructions that a block executes, with a wave at its barrier, before the first look.
const INSTRUCTIONS_BEFORE_FIRST_LOOK: u64 = 1 << 17;
/// How many times longer a block has waited at each look than at the last.
const BACKOFF: u64 = 4;
/// A run in the sandbox is shorter than the wait so far by this factor.
const RUN_DIVISOR: u64 = 4;
/// A run in the sandbox that may end in a report is so many times as long as the wait so far.
const CONFIRMING_RUN_FACTOR: u64 = 4;
const TURN: u64 = 1024;

/// A wave of the block that has not ended.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub actor: Actor<'a>,
    /// Where the wave would go on, if it waits at the barrier.
    pub next: Option<u64>,
}

/// The watch over one shut barrier.
#[derive(Default)]
pub struct DeadlockDetector {
    /// The block's instructions when a wave was first seen to wait, and the wait at the next look.
    wait: Option<(u64, u64)>,
    /// At the last look only another block could have helped the block.
    pub is_stuck: bool,
}

impl DeadlockDetector {
    /// `executed` counts the instructions of the block, of which some wave waits.
    pub fn is_due(&mut self, executed: u64) -> bool {
        let (since, interval) =
            *self.wait.get_or_insert((executed, INSTRUCTIONS_BEFORE_FIRST_LOOK));
        executed - since >= interval
    }

    /// Returns the deadlock, if there is one. `is_alone` says that no other block can get anywhere.
    pub fn look(
        &mut self,
        members: &[Member<'_>],
        is_alone: bool,
        sandbox: &mut Sandbox<'_>,
    ) -> Option<Defect> {
        let (_, interval) = self.wait.as_mut()?;
        let waited = std::mem::replace(interval, interval.saturating_mul(BACKOFF));
        let mut run = |is_open, limit| Trial::new(members, is_open).run(limit, sandbox);
        let is_freed = matches!(run(true, waited / RUN_DIVISOR), Outcome::Arrives);
        let limit = if is_freed {
            waited.saturating_mul(CONFIRMING_RUN_FACTOR)
        } else {
            waited / RUN_DIVISOR
        };
        self.is_stuck = false;
        let Outcome::Spins { spinner, is_for_ever, is_steady, needs_others } = run(false, limit)
        else {
            return None;
        };
        let is_freed = is_freed && (is_steady || is_for_ever);
        self.is_stuck = is_freed || is_for_ever;
        // Even in a stuck device, the host may be the one that is to set a flag in global memory.
        let is_deadlock = if needs_others { is_freed && is_alone } else { self.is_stuck };
        let waiter = members.iter().find(|it| it.next.is_some()).filter(|_| is_deadlock)?.actor;
        let lane = waiter.wave.exec().first().unwrap_or(Lane(0));
        let text = match is_freed {
            true => "a barrier can never complete, as a wave spins on what is only set after it",
            false => "a barrier can never complete, as a wave is in a loop that never ends",
        };
        let parts = vec![waiter.part(Act::Wait, lane), spinner];
        Some(Defect { is_fatal: true, ..Defect::new(Check::Races, text, parts) })
    }
}

/// A block that does the same over and over, until something else changes memory.
pub struct Spin {
    pub spinner: Part,
    /// The host's threads can change that memory without a call.
    pub is_within_hosts_reach: bool,
    /// Lanes of the wave have been through the same atomic, and wait for the rest to follow.
    pub has_lanes_through: bool,
}

pub fn spin_of(members: &[Member<'_>], sandbox: &mut Sandbox<'_>) -> Option<Spin> {
    let mut trial = Trial::new(members, false);
    sandbox.reset();
    for place in 0..trial.running.len() {
        trial.turn(place, false, sandbox).ok().filter(|repeats| *repeats)?;
    }
    trial.poll
}

enum Outcome {
    /// A wave that was running has come to a barrier or ended.
    Arrives,
    Spins {
        spinner: Part,
        /// The spinner's state repeats, unless it `needs_others` and one of them changes global
        /// memory.
        is_for_ever: bool,
        /// Lately each comparison has had the same values every time.
        is_steady: bool,
        needs_others: bool,
    },
    Unknown,
}

struct Trial {
    /// The waves that have been let through the barrier, and pass all others.
    released: Vec<Wave>,
    running: Vec<(usize, Wave)>,
    /// Where the first of those has last read memory.
    poll: Option<Spin>,
    /// What each comparison of the running waves has had in the run's second half, until one has
    /// had more.
    compared: BTreeMap<(usize, CallStack), Vec<u32>>,
    is_steady: bool,
}

impl Trial {
    fn new(members: &[Member<'_>], is_open: bool) -> Self {
        let release = |member: &Member<'_>| {
            let (next, mut wave) = (member.next.filter(|_| is_open)?, member.actor.wave.clone());
            wave.set_pc(next);
            Some(wave)
        };
        let running = members.iter().filter(|member| member.next.is_none());
        Self {
            released: members.iter().filter_map(release).collect(),
            running: running.map(|it| (it.actor.index, it.actor.wave.clone())).collect(),
            poll: None,
            compared: BTreeMap::new(),
            is_steady: true,
        }
    }

    /// Runs for about so many instructions.
    fn run(mut self, limit: u64, sandbox: &mut Sandbox<'_>) -> Outcome {
        sandbox.reset();
        let (mut spent, mut is_for_ever) = (0, false);
        while spent < limit && !is_for_ever {
            spent += TURN * (self.released.len() + self.running.len()).max(1) as u64;
            is_for_ever = self.released.is_empty();
            self.released.retain_mut(|wave| {
                (0..TURN).all(|_| sandbox.step(wave, |_, _| {}).is_some_and(|it| it != Flow::End))
            });
            sandbox.global.was_consulted = false;
            for place in 0..self.running.len() {
                match self.turn(place, spent > limit / 2, sandbox) {
                    Ok(repeats) => is_for_ever &= repeats,
                    Err(outcome) => return outcome,
                }
            }
        }
        let Some((index, wave)) = self.running.first() else { return Outcome::Unknown };
        let here = || {
            Actor { wave, index: *index }.part(Act::Spin, wave.exec().first().unwrap_or(Lane(0)))
        };
        let spinner = self.poll.take().map_or_else(here, |poll| poll.spinner);
        Outcome::Spins {
            spinner,
            is_for_ever,
            is_steady: self.is_steady,
            needs_others: sandbox.global.was_consulted,
        }
    }

    /// Returns whether the wave has come back to where it was, with all memory as it was.
    fn turn(
        &mut self,
        place: usize,
        is_late: bool,
        sandbox: &mut Sandbox<'_>,
    ) -> Result<bool, Outcome> {
        let (index, wave) = &mut self.running[place];
        let (start, shared, digest) =
            (wave.clone(), sandbox.shared.clone(), sandbox.global.digest());
        let mut reads_clock = false;
        for _ in 0..TURN {
            let flow = sandbox.step(wave, |it, wave| {
                reads_clock |= exec::reads_clock(it);
                if let Some(values) =
                    (is_late && self.is_steady).then(|| wave.compared(it)).flatten()
                {
                    let earlier = self.compared.entry((place, wave.call_stack().collect()));
                    self.is_steady = *earlier.or_insert_with(|| values.clone()) == values;
                }
                exec::preview_accesses(it, wave, |access| {
                    let is_poll = place == 0 && access.kind != AccessKind::Write;
                    let (lane, address) = access.iter().next().filter(|_| is_poll)?;
                    let is_global = access.space == Space::Global;
                    self.poll.replace(Spin {
                        spinner: Actor { wave, index: *index }.part(Act::Spin, lane),
                        is_within_hosts_reach: is_global && !DEVICE_ONLY.contains(&address),
                        has_lanes_through: access.kind == AccessKind::Update && lane > Lane(0),
                    })
                });
            });
            match flow {
                Some(Flow::Next | Flow::Sleep) => {}
                Some(Flow::Barrier | Flow::End) => return Err(Outcome::Arrives),
                _ => return Err(Outcome::Unknown),
            }
            if wave.repeats(&start) && !reads_clock {
                return Ok(sandbox.global.digest() == digest && sandbox.shared == shared);
            }
        }
        Ok(false)
    }
}
