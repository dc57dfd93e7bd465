//! `--check`: looks at each access and barrier just before a wave executes it.
//!
//! [`Checker::suspect`] changes only the block's own [`Audit`], and may be repeated, so blocks can
//! lead under it. What it suspects goes to [`Checker::judge`] in the fixed order. `bounds` is the
//! check of memory; `ledger`, `attendance` and `deadlock` are that of races. Where machine code
//! does not show what the source meant, a `sandbox` shows what the wave would do next.

mod attendance;
mod bounds;
mod deadlock;
mod intent;
mod ledger;
mod sandbox;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::code::Code;
use super::exec::{self, AccessKind, DataAccess, Wave};
use super::memory::Memory;
use crate::gpu::{Act, Checks, FaultKind};
use crate::isa::amdgpu::decode::{Instruction, Op, Program};
use crate::isa::{Lane, LaneMask, Space};
use attendance::Attendance;
use bounds::Bounds;
pub use deadlock::{Member, Vigil};
use ledger::Ledger;
pub use sandbox::Sandbox;

/// How many calls around an instruction tell its executions apart.
const DEPTH: usize = 16;

/// The address of an instruction, and then one within each call that led to it. Without
/// optimization all of a kernel's barriers are one instruction, and so are its atomics.
type Trail = Vec<u64>;

fn trail(wave: &Wave) -> impl Iterator<Item = u64> {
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

/// One work-item's part in a finding.
#[derive(Clone)]
pub struct Part {
    pub act: Act,
    /// By its place in the block.
    pub wave: usize,
    pub lane: Lane,
    pub trail: Trail,
}

pub struct Finding {
    pub kind: FaultKind,
    pub text: String,
    /// The first is that of the wave to stop.
    pub parts: Vec<Part>,
    pub is_fatal: bool,
}

impl Finding {
    /// Those of the check of races stop as a breakpoint does.
    fn trap(text: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { kind: FaultKind::DebugTrap, text: text.into(), parts, is_fatal: false }
    }
}

pub enum Suspicion {
    Certain(Finding),
    /// Unless the wave makes no use of what it reads at these addresses.
    OverRead(Finding, Range<u64>),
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
        Part { act, wave: self.index, lane, trail: trail(self.wave).collect() }
    }
}

/// The places that have been reported, or found to be harmless.
#[derive(Default)]
struct Settled(BTreeSet<BTreeSet<Trail>>);

impl Settled {
    fn key(parts: &[Part]) -> BTreeSet<Trail> {
        parts.iter().map(|part| part.trail.clone()).collect()
    }

    fn has(&self, parts: &[Part]) -> bool {
        self.0.contains(&Self::key(parts))
    }

    fn mentions(&self, part: &Part) -> bool {
        self.0.iter().any(|trails| trails.contains(&part.trail))
    }
}

/// Of a block's shared memory, in bytes.
#[derive(Clone, Copy)]
pub struct SharedSizes {
    pub asked: u64,
    /// More, since it is handed out in pieces.
    pub reachable: u64,
}

/// What is known of one block.
pub struct Audit {
    shared_sizes: SharedSizes,
    ledger: Option<Ledger>,
    attendance: Attendance,
    pub vigil: Vigil,
}

impl Audit {
    pub fn barrier_has_opened(&mut self) {
        self.ledger.iter_mut().for_each(Ledger::turn_page);
        self.attendance.open();
        self.vigil = Vigil::default();
    }
}

/// What is known of one process.
#[derive(Default)]
pub struct Checker {
    pub checks: Checks,
    bounds: Bounds,
    settled: Settled,
    /// For each load from shared memory, whether it starts an atomic operation.
    loads: BTreeMap<Trail, bool>,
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

    /// For a block that starts with these lanes in its waves, if there is anything to check.
    pub fn audit(
        &self,
        waves: impl Iterator<Item = LaneMask>,
        shared_sizes: SharedSizes,
    ) -> Option<Box<Audit>> {
        self.checks.any().then(|| {
            let waves: Vec<_> = waves.collect();
            let ledger =
                (self.checks.races && waves.len() > 1).then(|| Ledger::new(shared_sizes.reachable));
            let (attendance, vigil) = (Attendance::new(waves), Vigil::default());
            Box::new(Audit { shared_sizes, ledger, attendance, vigil })
        })
    }

    /// `it` is the instruction at the wave's PC, and one that [`exec::Prepared::is_checked`].
    #[inline(never)]
    pub fn suspect(
        &self,
        it: &Instruction,
        actor: Actor<'_>,
        audit: &mut Audit,
        memory: &Memory,
    ) -> Option<Box<Suspicion>> {
        if let Op::Program(op) = it.op {
            let finding = self.checks.races.then(|| match op {
                Program::End => audit.attendance.leave(actor, &self.settled),
                _ => audit.attendance.arrive(actor, &self.settled),
            });
            return finding.flatten().map(Suspicion::Certain).map(Box::new);
        }
        exec::foresee(it, actor.wave, |access| {
            let stray = self.checks.memory.then(|| {
                self.bounds.check(it, access, actor, audit.shared_sizes, memory, &self.settled)
            });
            stray.flatten().or_else(|| self.suspect_race(access, actor, audit)).map(Box::new)
        })
    }

    fn suspect_race(
        &self,
        access: &DataAccess<'_>,
        actor: Actor<'_>,
        audit: &mut Audit,
    ) -> Option<Suspicion> {
        if !self.checks.races || access.space != Space::Shared {
            return None;
        }
        let absence = audit.attendance.use_shared(access, actor, &self.settled);
        let race = || audit.ledger.as_mut()?.enter(access, actor, &self.loads, &self.settled);
        absence.map(Suspicion::Certain).or_else(race)
    }

    /// Returns what is to be reported. Unless that is fatal, it is not suspected again.
    pub fn judge(
        &mut self,
        suspicion: Suspicion,
        wave: &Wave,
        sandbox: &mut Sandbox<'_>,
    ) -> Option<Finding> {
        let (finding, is_real) = match suspicion {
            Suspicion::NewLoad => {
                self.loads.insert(trail(wave).collect(), intent::starts_atomic(wave, sandbox));
                return None;
            }
            Suspicion::OverRead(finding, excess) => (finding, intent::uses(excess, wave, sandbox)),
            Suspicion::Certain(finding) => (finding, true),
        };
        self.settled.0.insert(Settled::key(&finding.parts));
        is_real.then_some(finding)
    }
}
