//! `--check`: looks at each access and barrier just before a wave executes it.
//!
//! [`Checker::screen`] changes only the block's own [`BlockChecks`], and may be repeated, so blocks can
//! run ahead under it. A suspicion goes to [`Checker::confirm`] in the fixed order. `bounds` is the
//! check of memory; `access_history`, `barrier_divergence` and `deadlock` are that of races. Where machine code
//! does not show what the source meant, a `sandbox` shows what the wave would do next.

mod access_history;
mod barrier_divergence;
mod bounds;
mod deadlock;
mod load_purpose;
mod sandbox;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::code::Code;
use super::memory::Memory;
use crate::gpu::{Act, Checks, FaultKind};
use crate::isa::amdgpu::decode::{Instruction, Op, Program};
use crate::isa::amdgpu::exec::{self, AccessKind, DataAccess, Wave};
use crate::isa::{Lane, LaneMask, Space};
use access_history::AccessHistory;
use barrier_divergence::BarrierDivergence;
use bounds::Bounds;
pub use deadlock::{DeadlockDetector, Member};
pub use sandbox::Sandbox;

/// How many calls around an instruction tell its executions apart.
const DEPTH: usize = 16;

/// The address of an instruction, and then one within each call that led to it. Without
/// optimization all of a kernel's barriers are one instruction, and so are its atomics.
type CallStack = Vec<u64>;

fn call_stack(wave: &Wave) -> impl Iterator<Item = u64> {
    let calls = wave.returns().iter().rev().take(DEPTH).map(|address| address.wrapping_sub(1));
    [wave.pc()].into_iter().chain(calls)
}

impl From<AccessKind> for Act {
    fn from(kind: AccessKind) -> Self {
        match kind {
            AccessKind::Read => Self::Read,
            AccessKind::Write => Self::Write,
            AccessKind::Update => Self::Atomic,
        }
    }
}

/// One work-item's part in a defect.
#[derive(Clone)]
pub struct Part {
    pub act: Act,
    /// The wave's place in its block.
    pub wave: usize,
    pub lane: Lane,
    pub call_stack: CallStack,
}

pub struct Defect {
    pub kind: FaultKind,
    pub text: String,
    /// The work-items involved. The first is in the wave to stop.
    pub parts: Vec<Part>,
    pub is_fatal: bool,
}

impl Defect {
    /// A defect that stops as a breakpoint does, as those of the check of races do.
    fn trap(text: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { kind: FaultKind::DebugTrap, text: text.into(), parts, is_fatal: false }
    }
}

pub enum Suspicion {
    Certain(Defect),
    /// A read past the end, which is a defect unless the wave makes no use of the bytes at these
    /// addresses.
    OverRead(Defect, Range<u64>),
    /// A load from shared memory that may be the start of an atomic operation.
    NewLoad,
}

/// The wave that is about to execute an instruction.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub wave: &'a Wave,
    pub index: usize,
}

impl Actor<'_> {
    fn part(self, act: Act, lane: Lane) -> Part {
        Part { act, wave: self.index, lane, call_stack: call_stack(self.wave).collect() }
    }
}

/// The places that have been reported, or found to be harmless.
#[derive(Default)]
struct KnownSites(BTreeSet<BTreeSet<CallStack>>);

impl KnownSites {
    fn key(parts: &[Part]) -> BTreeSet<CallStack> {
        parts.iter().map(|part| part.call_stack.clone()).collect()
    }

    fn has(&self, parts: &[Part]) -> bool {
        self.0.contains(&Self::key(parts))
    }

    fn mentions(&self, part: &Part) -> bool {
        self.0.iter().any(|call_stacks| call_stacks.contains(&part.call_stack))
    }
}

/// The sizes of a block's shared memory, in bytes.
#[derive(Clone, Copy)]
pub struct SharedSizes {
    pub asked: u64,
    /// What waves can reach: more than was asked for, since shared memory is handed out in pieces.
    pub reachable: u64,
}

/// What is known of one block.
pub struct BlockChecks {
    shared_sizes: SharedSizes,
    history: Option<AccessHistory>,
    divergence: BarrierDivergence,
    pub deadlock: DeadlockDetector,
}

impl BlockChecks {
    pub fn barrier_has_opened(&mut self) {
        if let Some(history) = &mut self.history {
            history.next_epoch();
        }
        self.divergence.open();
        self.deadlock = DeadlockDetector::default();
    }
}

/// What is known of one process.
#[derive(Default)]
pub struct Checker {
    pub checks: Checks,
    bounds: Bounds,
    known: KnownSites,
    /// For each load from shared memory, whether it starts an atomic operation.
    loads: BTreeMap<CallStack, bool>,
}

impl Checker {
    pub fn new(checks: Checks) -> Self {
        Self { checks, ..Self::default() }
    }

    pub fn code_was_loaded(&mut self, code: &Code) {
        if self.checks.memory {
            self.bounds.add(code);
        }
    }

    /// The state of the checks for a block that starts with these lanes in its waves, if there is
    /// anything to check.
    pub fn for_block(
        &self,
        waves: impl Iterator<Item = LaneMask>,
        shared_sizes: SharedSizes,
    ) -> Option<Box<BlockChecks>> {
        self.checks.any().then(|| {
            let waves: Vec<_> = waves.collect();
            let history = (self.checks.races && waves.len() > 1)
                .then(|| AccessHistory::new(shared_sizes.reachable));
            let (divergence, deadlock) =
                (BarrierDivergence::new(waves), DeadlockDetector::default());
            Box::new(BlockChecks { shared_sizes, history, divergence, deadlock })
        })
    }

    /// `it` is the instruction at the wave's PC, and one that [`exec::Prepared::is_checked`].
    #[inline(never)]
    pub fn screen(
        &self,
        it: &Instruction,
        actor: Actor<'_>,
        checks: &mut BlockChecks,
        memory: &Memory,
    ) -> Option<Box<Suspicion>> {
        if let Op::Program(op) = it.op {
            let defect = self.checks.races.then(|| match op {
                Program::End => checks.divergence.leave(actor, &self.known),
                _ => checks.divergence.arrive(actor, &self.known),
            });
            return defect.flatten().map(Suspicion::Certain).map(Box::new);
        }
        exec::preview_accesses(it, actor.wave, |access| {
            let stray = self.checks.memory.then(|| {
                self.bounds.check(it, access, actor, checks.shared_sizes, memory, &self.known)
            });
            stray.flatten().or_else(|| self.screen_for_race(access, actor, checks)).map(Box::new)
        })
    }

    fn screen_for_race(
        &self,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        checks: &mut BlockChecks,
    ) -> Option<Suspicion> {
        if !self.checks.races || access.space != Space::Shared {
            return None;
        }
        let absence = checks.divergence.use_shared(access, actor, &self.known);
        let race = || checks.history.as_mut()?.enter(access, actor, &self.loads, &self.known);
        absence.map(Suspicion::Certain).or_else(race)
    }

    /// Returns what is to be reported. Unless that is fatal, it is not suspected again.
    pub fn confirm(
        &mut self,
        suspicion: Suspicion,
        wave: &Wave,
        sandbox: &mut Sandbox<'_>,
    ) -> Option<Defect> {
        let (defect, is_real) = match suspicion {
            Suspicion::NewLoad => {
                self.loads
                    .insert(call_stack(wave).collect(), load_purpose::starts_atomic(wave, sandbox));
                return None;
            }
            Suspicion::OverRead(defect, excess) => {
                (defect, load_purpose::uses(excess, wave, sandbox))
            }
            Suspicion::Certain(defect) => (defect, true),
        };
        self.known.0.insert(KnownSites::key(&defect.parts));
        is_real.then_some(defect)
    }
}
