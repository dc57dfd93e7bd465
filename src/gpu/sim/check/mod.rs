//! `--check`: looks at instructions just before a wave executes them, and at the host's calls.
//!
//! [`Checker::screen`] may be repeated, and need only change the block's own [`BlockChecks`], so blocks
//! can run ahead under it until they must change the [`Shadows`], as a store to global memory does.
//! A suspicion goes to [`Checker::confirm`] in the fixed order. Where machine code does not show
//! what the source meant, a `sandbox` shows what the wave would do next.
//!
//! | Check | Modules |
//! |---|---|
//! | `memory` | `bounds` and `subscripts` |
//! | `races` | `shared_history`, `global_history` and `lane_races`, by `block_order` and `stream_order`; `barrier_divergence` and `deadlock` |
//! | `uninit` | `written`, and the interpreter's `definedness` |
//! | `nans` | `nans` |
//! | `leaks` | `heap` |

mod barrier_divergence;
mod block_order;
mod bounds;
mod deadlock;
mod defect;
mod global_history;
mod heap;
mod host_stacks;
mod lane_races;
mod load_purpose;
mod nans;
mod races;
mod sandbox;
mod shadows;
mod shared_history;
mod sites;
mod stream_order;
mod subscripts;
mod word_history;
mod words;
mod written;

use std::ops::Range;
use std::sync::Arc;

use super::code::Code;
use super::memory::{Allocation, Kind, Memory};
use crate::gpu::{Act, Check, Checks, Deed, Proviso, SourceReader, SubscriptQuery};
use crate::isa::amdgpu::Amdgpu;
use crate::isa::amdgpu::decode::{Instruction, Op, Program};
use crate::isa::amdgpu::exec::definedness::{self, Definedness, GlobalShades, Usage, Use};
use crate::isa::amdgpu::exec::{
    self, AccessKind, DataAccess, NonFinite, NonFiniteFinder, Prepared, Wave,
};
use crate::isa::{Lane, Space, WaveInfo};
use barrier_divergence::BarrierDivergence;
use block_order::{BlockOrder, BlockTrace, Role};
use bounds::Bounds;
pub use bounds::SharedSizes;
pub use deadlock::{DeadlockDetector, Member, Spin, spin_of};
pub use defect::{Actor, Defect};
use defect::{KnownSites, Part};
use global_history::BlockRecords;
pub use global_history::Clash;
pub use host_stacks::HostStacks;
use load_purpose::Purpose;
use nans::Nans;
use races::Access;
pub use sandbox::Sandbox;
pub use shadows::{Reach, Shadows};
use shared_history::SharedHistory;
use sites::{SiteId, Sites};
pub use stream_order::Issued;
use subscripts::PausedWave;
pub use words::bytes;

pub enum Suspicion {
    Certain(Defect),
    /// A read past the end, which is a defect unless the wave makes no use of the bytes at these
    /// addresses.
    OverRead(Defect, Range<u64>),
    NonFinite(NonFinite),
    /// An access from a place that has made none before.
    NewSite(Box<NewSite>),
    /// The instruction can only be screened in the fixed order.
    InOrder,
}

pub struct NewSite {
    info: WaveInfo,
    shared_size: u64,
    act: Act,
    space: Space,
    lane: Lane,
}

/// A wave's next instruction, and the memory that it acts on.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub it: &'a Instruction,
    /// See [`exec::Prepared::is_checked`].
    pub is_checked: bool,
    pub actor: Actor<'a>,
    pub shared: &'a [u8],
    pub memory: &'a Memory,
}

/// The parts of a screening that must not be done twice, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Accesses,
    Numbers,
    /// A NaN or an infinity has been looked into.
    Judged,
    Definedness,
    Done,
}

struct RaceChecks {
    order: BlockOrder,
    history: Option<SharedHistory>,
    records: BlockRecords,
    divergence: BarrierDivergence,
}

/// What is known of one block.
pub struct BlockChecks {
    pub trace: Arc<BlockTrace>,
    shared_sizes: SharedSizes,
    races: Option<RaceChecks>,
    definedness: Option<Definedness>,
    numbers: Option<NonFiniteFinder>,
    pub deadlock: DeadlockDetector,
    /// For each wave, how many instructions it had executed when it was last screened, and how far
    /// that got.
    progress: Vec<(u64, Stage)>,
    /// A bit for each wave all of whose instructions must be screened.
    followed: u32,
}

impl BlockChecks {
    /// A wave's next instruction, if that must be screened.
    #[inline(always)]
    pub fn step<'a>(
        &self,
        next: &'a Prepared,
        actor: Actor<'a>,
        shared: &'a [u8],
        memory: &'a Memory,
    ) -> Option<Step<'a>> {
        let (it, is_checked) = (next.instruction(), next.is_checked);
        (is_checked || self.followed >> actor.index & 1 != 0).then_some(Step {
            it,
            is_checked,
            actor,
            shared,
            memory,
        })
    }

    /// Whether the block should run no further ahead.
    pub fn is_crowded(&self) -> bool {
        self.races.as_ref().is_some_and(|races| races.records.is_crowded())
    }

    /// Comes after the block has run ahead, before any wave takes a turn in order.
    pub fn catch_up(&mut self, shadows: &mut Shadows) {
        if let Some(RaceChecks { order, records, .. }) = &mut self.races {
            shadows.history.enter_early_reads(order, records);
        }
    }

    pub fn barrier_has_opened(&mut self) {
        if let Some(RaceChecks { order, history, divergence, .. }) = &mut self.races {
            order.pass_barrier();
            history.iter_mut().for_each(SharedHistory::next_epoch);
            divergence.open();
        }
        self.deadlock = DeadlockDetector::default();
    }
}

/// What is known of one process's code.
#[derive(Default)]
pub struct Checker {
    pub checks: Checks,
    bounds: Bounds,
    known: KnownSites,
    pub sites: Sites,
    nans: Nans,
}

impl Checker {
    pub fn new(checks: Checks) -> Self {
        Self { checks, ..Self::default() }
    }

    pub fn code_was_loaded(&mut self, code: &Code) {
        if self.checks.any() {
            self.bounds.add(code);
        }
    }

    /// The state of the checks for a block that starts with these waves, if there is anything to
    /// check. The runtime's own kernels are trusted to keep order.
    pub fn for_block(
        &self,
        waves: impl Iterator<Item = WaveInfo>,
        shared_sizes: SharedSizes,
        (launch, is_internal): (&Arc<Issued>, bool),
    ) -> Option<Box<BlockChecks>> {
        let (Checks { races, uninit, nans, .. }, size) = (self.checks, shared_sizes.reachable);
        let waves: Vec<_> = self.checks.looks_at_waves().then(|| waves.collect())?;
        let first = waves.first()?;
        let trace = Arc::new(BlockTrace::new(*first, Arc::clone(launch)));
        let races = (races && !is_internal).then(|| RaceChecks {
            order: BlockOrder::new(Arc::clone(&trace)),
            history: (waves.len() > 1).then(|| SharedHistory::new(size)),
            records: BlockRecords::default(),
            divergence: BarrierDivergence::new(waves.iter().map(|wave| wave.lanes).collect()),
        });
        Some(Box::new(BlockChecks {
            trace,
            shared_sizes,
            races,
            definedness: uninit.then(|| Definedness::new(waves.len(), shared_sizes.asked as usize)),
            numbers: nans.then(NonFiniteFinder::default),
            deadlock: DeadlockDetector::default(),
            progress: vec![(0, Stage::Accesses); waves.len()],
            followed: if nans { u32::MAX } else { 0 },
        }))
    }

    #[inline(never)]
    pub fn screen(
        &self,
        step: &Step<'_>,
        checks: &mut BlockChecks,
        shadows: &mut Reach<'_>,
    ) -> Option<Box<Suspicion>> {
        let Step { it, actor: Actor { wave, index }, .. } = *step;
        let stage = match checks.progress[index] {
            (executed, stage) if executed == wave.executed() => stage,
            _ => Stage::Accesses,
        };
        // Whether the definedness of global memory has a part in the instruction.
        let mut needs_heap = stage != Stage::Accesses;
        if stage == Stage::Accesses && step.is_checked {
            let suspicion = match it.op {
                Op::Memory(..) => self.screen_accesses(step, checks, shadows, &mut needs_heap),
                _ => checks.races.as_mut().and_then(|races| self.screen_order(step, races)),
            };
            if suspicion.is_some() {
                return suspicion.map(Box::new);
            }
        }
        if stage <= Stage::Judged
            && let Some(numbers) = &mut checks.numbers
            && let Some(found) = numbers.find(it, wave, index)
        {
            if self.known.has_single(Check::Nans, &Vec::from_iter(wave.call_stack())) {
                numbers.note_report(index);
            } else if stage < Stage::Judged {
                let next =
                    if shadows.in_order().is_some() { Stage::Judged } else { Stage::Numbers };
                checks.progress[index] = (wave.executed(), next);
                return Some(Box::new(Suspicion::NonFinite(found)));
            }
        }
        if stage <= Stage::Definedness
            && let Some(definedness) = &mut checks.definedness
        {
            let is_excused =
                &|it: &definedness::Source| self.known.has_single(Check::Uninit, &it.call_stack);
            let global = shadows
                .in_order()
                .filter(|_| needs_heap)
                .map(|it| &mut it.heap as &mut dyn GlobalShades);
            if let Err(found) =
                definedness.follow(&definedness::Step { it, wave, index, is_excused }, global)
            {
                checks.progress[index] = (wave.executed(), Stage::Definedness);
                let defect =
                    shadows.in_order().map(|shadows| self.undefined_use(&found, step, shadows));
                return Some(Box::new(defect.map_or(Suspicion::InOrder, Suspicion::Certain)));
            }
            checks.followed |= u32::from(definedness.has_reached_registers(index)) << index;
        }
        checks.progress[index] = (wave.executed(), Stage::Done);
        None
    }

    fn screen_order(&self, step: &Step<'_>, races: &mut RaceChecks) -> Option<Suspicion> {
        let Step { it, actor, .. } = *step;
        match it.op {
            Op::Program(Program::End) => {
                return races.divergence.leave(actor, &self.known).map(Suspicion::Certain);
            }
            Op::Program(Program::Barrier) => {
                return races.divergence.arrive(actor, &self.known).map(Suspicion::Certain);
            }
            Op::Program(Program::GridBarrier) => races.order.pass_grid_barrier(actor.index),
            Op::Program(Program::Nop) => races.order.pass_fence(actor.index),
            _ => {}
        }
        None
    }

    fn screen_accesses(
        &self,
        step: &Step<'_>,
        checks: &mut BlockChecks,
        shadows: &mut Reach<'_>,
        needs_heap: &mut bool,
    ) -> Option<Suspicion> {
        let (Step { it, actor, memory, .. }, mut visits) = (*step, 0);
        let suspicion = exec::preview_accesses(it, actor.wave, |data| {
            visits += 1;
            let (is_programs, is_changeable) = classify(data, memory);
            let is_followed = data.space == Space::Shared || is_changeable;
            if let Some(definedness) = checks.definedness.as_ref().filter(|_| is_changeable) {
                let may_undefine =
                    data.kind != AccessKind::Read && definedness.has_reached_registers(actor.index);
                *needs_heap = may_undefine || !shadows.view().heap.is_defined(data);
                if *needs_heap && shadows.in_order().is_none() {
                    return Some(Suspicion::InOrder);
                }
            }
            if self.checks.memory
                && let Some(stray) =
                    self.bounds.check(it, data, actor, checks.shared_sizes, memory, &self.known)
            {
                let defect = shadows.view().heap.explain(stray.defect, stray.allocation);
                return Some(match stray.excess {
                    Some(excess) => Suspicion::OverRead(defect, excess),
                    None => Suspicion::Certain(defect),
                });
            }
            if !is_programs || !(self.checks.memory || checks.races.is_some()) {
                return None;
            }
            let site = match self.screen_site(data, step, checks) {
                Ok(site) => site,
                Err(suspicion) => return Some(*suspicion),
            };
            let races = checks.races.as_mut().filter(|_| is_followed)?;
            let role = races::role(it, data, self.sites.purpose(site), (&races.order, actor.index));
            let (sites, known, stored) = (&self.sites, &self.known, Default::default());
            let access =
                Access { it, data, visits: visits - 1, actor, site, role, sites, known, stored };
            if let (Reach::Ahead(shadows), Space::Global) = (&shadows, data.space)
                && !shadows.enter_later(&access, &races.order, &mut races.records)
            {
                return Some(Suspicion::InOrder);
            }
            self.screen_for_race(&access, step, races, shadows.in_order()).map(Suspicion::Certain)
        });
        let is_indexed_private = self.checks.memory && visits == 0 && it.address().is_some();
        // A call stack that is cut short does not tell where a frame is.
        let is_placed = actor.wave.returns().len() < exec::CALL_STACK_DEPTH - 1;
        if is_indexed_private && is_placed && !self.sites.plain.contains(&actor.wave.pc()) {
            return exec::accesses(it, actor.wave, |data| {
                Some(*self.screen_site(data, step, checks).err()?)
            });
        }
        suspicion
    }

    /// Finds an access's site, and holds the access against that site's subscript.
    fn screen_site(
        &self,
        data: &DataAccess<'_>,
        step: &Step<'_>,
        checks: &BlockChecks,
    ) -> Result<SiteId, Box<Suspicion>> {
        let Step { it, actor, .. } = *step;
        let site = self.sites.find(actor.wave).ok_or_else(|| {
            let (info, shared_size) = (checks.trace.wave(actor.index), checks.shared_sizes.asked);
            let (act, space, lane) =
                (data.kind.into(), data.space, data.lanes.first().unwrap_or(Lane(0)));
            Suspicion::NewSite(Box::new(NewSite { info, shared_size, act, space, lane }))
        })?;
        let subscript = self.sites.subscript(site);
        match subscript.and_then(|subscript| subscripts::check(subscript, it, data, actor)) {
            Some(defect) if !self.known.has(Check::Memory, &defect.parts) => {
                Err(Box::new(Suspicion::Certain(defect)))
            }
            _ => Ok(site),
        }
    }

    fn add_site(
        &mut self,
        new: &NewSite,
        wave: &Wave,
        reader: &mut Option<Box<dyn SourceReader>>,
        sandbox: &mut Sandbox<'_>,
    ) {
        let NewSite { info, shared_size, act, space, lane } = *new;
        let subscript = reader.as_mut().and_then(|reader| {
            let code = &sandbox.code.describe();
            let query = SubscriptQuery {
                isa: &Amdgpu,
                code,
                call_stack: &Vec::from_iter(wave.call_stack()),
                act,
                space,
                lane,
            };
            reader.subscript(
                &query,
                &mut PausedWave { info, wave, shared_size, memory: sandbox.global.memory },
            )
        });
        if space == Space::Private && subscript.is_none() {
            self.sites.plain.insert(wave.pc());
        } else if self.checks.races && act != Act::Write {
            self.sites.add(wave, load_purpose::of_next_access(wave, sandbox), subscript);
        } else {
            self.sites.add(wave, Purpose::Plain, subscript);
        }
    }

    fn screen_for_race(
        &self,
        access: &Access<'_>,
        step: &Step<'_>,
        races: &mut RaceChecks,
        shadows: Option<&mut Shadows>,
    ) -> Option<Defect> {
        let Access { it, data, actor, role, .. } = *access;
        let RaceChecks { order, history, records, divergence } = races;
        let among_lanes = || (role == Role::Write).then(|| lane_races::find(access)).flatten();
        let mut channels = None;
        if data.space == Space::Shared {
            let defect = (divergence.use_shared(data, actor, &self.known))
                .or_else(|| Some(among_lanes()?.into_defect(shared_history::place)))
                .or_else(|| history.as_mut()?.enter(access, order, step.shared));
            if defect.is_some() {
                return defect;
            }
        } else if let Some(shadows) = shadows {
            if let Some(race) = among_lanes() {
                let (place, start) = self.place(race.address, step.memory);
                return Some(shadows.heap.explain(race.into_defect(|_| place), start));
            }
            if let Some(clash) = shadows.enter(access, order, records, step.memory) {
                return Some(self.explain(clash, shadows, step.memory));
            }
            channels = Some(&mut shadows.channels);
        }
        let polls = *self.sites.purpose(access.site) == Purpose::Polls;
        let returns = data.kind == AccessKind::Update && it.dst.is_some();
        order.pass_access(
            data,
            (if polls { Role::Poll } else { role }, returns),
            actor.index,
            channels,
        );
        None
    }

    /// A global address in words, and the start of its allocation.
    fn place(&self, address: u64, memory: &Memory) -> (String, Option<u64>) {
        let (text, start) = self.bounds.in_global(address, 1, memory);
        (format!("global memory at {address:#x}, {text}"), start)
    }

    pub fn explain(&self, clash: Clash, shadows: &Shadows, memory: &Memory) -> Defect {
        let (place, start) = self.place(clash.address, memory);
        shadows.heap.explain(clash.into_defect(&place), start)
    }

    /// A call that has failed for what it was to do with these bytes.
    pub fn bad_call(
        &self,
        what: &str,
        bytes: Range<u64>,
        shadows: &Shadows,
        memory: &Memory,
    ) -> Defect {
        let (place, start) = self.bounds.in_global(bytes.start, bytes.end - bytes.start, memory);
        let text = format!("invalid {what} at {:#x}, {place}", bytes.start);
        let defect = Defect::new(Check::Memory, text, Vec::new());
        shadows.heap.explain(defect.with_call(Deed::Call, shadows.caller.as_ref()), start)
    }

    fn undefined_use(&self, found: &Use, step: &Step<'_>, shadows: &Shadows) -> Defect {
        let (Use { usage, lane, source }, actor) = (found, step.actor);
        let is_own = source.wave == actor.index && source.lanes.contains(*lane);
        let reader = source.lanes.first().filter(|_| !is_own).unwrap_or(*lane);
        let address = source.addresses.as_ref().map_or(0, |all| all[usize::from(reader.0)]);
        let (what, start) = match source.space {
            None => ("a shuffle from a lane that is not active".into(), None),
            Some(Space::Private) => ("an uninitialized local variable".into(), None),
            Some(Space::Shared) => {
                (format!("uninitialized {}", shared_history::place(address)), None)
            }
            Some(_) => {
                let (place, start) = self.place(address, step.memory);
                (format!("uninitialized {place}"), start)
            }
        };
        let how = match usage {
            Usage::Branch => "a branch",
            Usage::Address => "an address",
            Usage::Update => "an atomic operation",
            Usage::Result => "a stored result",
        };
        let act = if source.space.is_some() { Act::Read } else { Act::Shuffle };
        let origin = Part {
            act,
            block: None,
            wave: source.wave,
            lane: reader,
            call_stack: source.call_stack.clone(),
        };
        let parts = match actor.wave.call_stack().eq(origin.call_stack.iter().copied()) {
            true if *usage == Usage::Update => vec![actor.part(Act::Atomic, *lane)],
            _ => vec![actor.part(Act::Use, *lane), origin],
        };
        shadows
            .heap
            .explain(Defect::new(Check::Uninit, format!("{how} depends on {what}"), parts), start)
    }

    /// Returns what is to be reported. Unless that is fatal, it is not suspected again.
    pub fn confirm(
        &mut self,
        suspicion: Suspicion,
        actor: Actor<'_>,
        reader: &mut Option<Box<dyn SourceReader>>,
        sandbox: &mut Sandbox<'_>,
    ) -> Option<Defect> {
        let (defect, is_real) = match suspicion {
            Suspicion::InOrder => return None,
            Suspicion::NewSite(new) => {
                self.add_site(&new, actor.wave, reader, sandbox);
                return None;
            }
            Suspicion::NonFinite(found) => (self.nans.judge(&found, actor, sandbox)?, true),
            Suspicion::OverRead(defect, excess) => {
                (defect, load_purpose::uses(excess, actor.wave, sandbox))
            }
            Suspicion::Certain(defect) => (defect, true),
        };
        // An inner step that is harmless now may overflow a result later.
        if defect.proviso != Proviso::InOwnCode {
            self.known.add(&defect);
        }
        is_real.then_some(defect)
    }
}

/// Whether an access is to the program's memory, not the runtime's, and whether the [`Shadows`] follow
/// that. They leave out what is read-only, and what `malloc` passes from one work-item to the next.
#[inline]
fn classify(access: &DataAccess<'_>, memory: &Memory) -> (bool, bool) {
    let first = access.iter().next().filter(|_| access.space == Space::Global);
    match first.and_then(|(_, at)| memory.find(at).map(|it| (it, at - it.start))) {
        None => (access.space == Space::Shared, false),
        Some((Allocation { kind: Kind::Runtime, .. }, _)) => (false, false),
        Some((Allocation { kind: Kind::Code { read_only }, .. }, offset)) => {
            (true, offset >= read_only)
        }
        Some((Allocation { flags: Allocation::FOR_KERNELS, .. }, _)) => (true, false),
        Some(_) => (true, true),
    }
}
