//! A resident block, and what becomes of each of its waves when it gets a turn.

use std::borrow::Borrow;

use super::dispatch::Dispatch;
use super::watch::{Bus, Watchpoint};
use crate::gpu::sim::check::{
    Actor, BlockChecks, Checker, Reach, Sandbox, Shadows, SharedSizes, Suspicion,
};
use crate::gpu::sim::code::{CodeObjects, Guess};
use crate::gpu::sim::memory::Memory;
use crate::gpu::{Fault, FaultKind, Reason, SourceReader, Step, Stop};
use crate::isa::amdgpu::exec::{self, Flow, Launch, Wave};
use crate::isa::{self, Axes, LaneMask, WaveId, WaveInfo};

const DEBUG_TRAP: u8 = 3;
/// The size of `s_trap`.
const TRAP_SIZE: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Ready,
    /// The wave's PC shows the `s_barrier`; `next` follows it.
    AtBarrier {
        next: u64,
    },
    /// The wave waits at a grid barrier, until `count` waves of its launch wait there.
    AtGridBarrier {
        next: u64,
        count: u32,
    },
    /// The wave has reported a debug trap, and goes on after it.
    Trapped,
    Faulted(Fault),
    Ended,
}

#[derive(Clone)]
pub struct Resident {
    pub info: WaveInfo,
    pub wave: Wave,
    pub state: State,
    /// The wave may not run before the next resume: it was left out, or has a stop to report.
    pub is_held: bool,
    pub step: Option<Step>,
    /// A breakpoint at its PC has been reported.
    pub passes_breakpoint: bool,
}

/// The turns that a block has had early: whole rounds, then some waves, then some instructions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RunAhead {
    pub rounds: u32,
    pub wave: usize,
    pub used: u32,
}

pub struct Block {
    /// The block's waves, whose ids are consecutive. A wave that has ended stays until all have.
    pub waves: Vec<Resident>,
    pub shared: Vec<u8>,
    /// How much of that the launch has asked for.
    pub shared_asked: u32,
    /// Where the launch's arguments are, and their size.
    pub arguments: (u64, usize),
    pub run_ahead: RunAhead,
    /// Only under a check.
    pub checks: Option<Box<BlockChecks>>,
}

/// A copy is for a replay, so it has no checks.
impl Clone for Block {
    fn clone(&self) -> Self {
        Self { waves: self.waves.clone(), shared: self.shared.clone(), checks: None, ..*self }
    }
}

/// What waves act on.
pub struct World<'a> {
    pub memory: &'a mut Memory,
    pub code: &'a mut CodeObjects,
    pub watchpoints: &'a [Watchpoint],
    pub checker: &'a mut Checker,
    pub shadows: &'a mut Shadows,
    pub source_reader: &'a mut Option<Box<dyn SourceReader>>,
    pub stops: &'a mut Vec<Stop>,
}

/// Why a wave is not going on with its turn.
enum Pause {
    /// The wave has used its instructions, or jumped to another code object.
    Interrupted,
    Flow {
        flow: Flow,
        at: u64,
    },
    Stop(Vec<Reason>),
    Fault(Fault),
    Suspicion(Box<Suspicion>),
}

impl Block {
    /// The next block of a launch.
    pub fn start(dispatch: &Dispatch, first_id: u64, checker: &Checker) -> isa::Result<Self> {
        let launch = dispatch.describe();
        let block = launch.grid_dim.position(dispatch.next_block());
        let (job, block_dim) = (&dispatch.job, dispatch.job.block_dim_at(block));
        let start = Launch { block_dim, ..dispatch.start };
        let wave = |index: u32| {
            let mut wave = Wave::start(&start, block, index)?;
            wave.ignores_stray_shared = dispatch.checks.memory;
            let info = WaveInfo {
                id: WaveId(first_id + u64::from(index)),
                launch: launch.id,
                entry: launch.entry,
                cluster: None,
                axes: Axes::USUAL,
                grid_dim: launch.grid_dim,
                block_dim,
                block,
                index,
                width: dispatch.job.target.wave_size(),
                lanes: wave.exec(),
            };
            let state = State::Ready;
            Ok(Resident { info, wave, state, is_held: false, step: None, passes_breakpoint: false })
        };
        let count = block_dim.count().div_ceil(job.target.wave_size().into()) as u32;
        let waves = (0..count).map(wave).collect::<isa::Result<Vec<_>>>()?;
        let shared_sizes =
            SharedSizes { asked: job.shared_asked().into(), reachable: job.shared_size() as u64 };
        let infos = waves.iter().map(|wave| wave.info);
        Ok(Self {
            checks: checker.for_block(infos, shared_sizes, (&dispatch.issued, job.is_internal())),
            waves,
            shared: vec![0; job.shared_size()],
            shared_asked: job.shared_asked(),
            arguments: (dispatch.start.kernarg, job.kernel.kernarg_size as usize),
            run_ahead: RunAhead::default(),
        })
    }

    pub fn info(&self) -> &WaveInfo {
        &self.waves[0].info
    }

    /// The waves that have not ended.
    pub fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.waves.iter().filter(|wave| wave.state != State::Ended)
    }

    /// A copy with no trace of a debugger.
    pub fn checkpoint(&self) -> Self {
        let mut copy = self.clone();
        for resident in &mut copy.waves {
            (resident.step, resident.passes_breakpoint) = (None, false);
        }
        copy
    }

    /// How many bytes a copy takes.
    pub fn size(&self) -> u64 {
        (self.waves.iter().map(|it| it.wave.size()).sum::<usize>() + self.shared.len()) as u64
    }

    pub fn has_ended(&self) -> bool {
        self.waves.iter().all(|wave| wave.state == State::Ended)
    }

    /// Runs a wave while it can run and has `fuel`, in instructions. Returns whether it gave up
    /// its turn to wait for something.
    pub fn run(&mut self, index: usize, fuel: &mut u32, world: &mut World<'_>) -> bool {
        while *fuel > 0 && self.waves[index].can_run() {
            let resident = &mut self.waves[index];
            match resident.advance(&mut self.shared, self.checks.as_deref_mut(), fuel, world) {
                Pause::Interrupted => {}
                Pause::Suspicion(suspicion) => {
                    let sandbox = &mut Sandbox::new(world.memory, world.code, &self.shared);
                    if let Some(defect) = world.checker.confirm(
                        *suspicion,
                        resident.actor(),
                        world.source_reader,
                        sandbox,
                    ) {
                        self.report_defect(defect, world.code, world.stops);
                    }
                }
                Pause::Stop(reasons) => resident.report(reasons, world.stops),
                Pause::Fault(fault) => resident.fault(fault, world.stops),
                Pause::Flow { flow: Flow::Trap(id), .. } => resident.trap(id, world.stops),
                Pause::Flow { flow: Flow::End, .. } => {
                    resident.end(world.stops);
                    self.try_barrier(|released| released.check_step(world));
                }
                Pause::Flow { flow: Flow::Barrier, at } => {
                    resident.wait_at_barrier(at);
                    self.try_barrier(|released| released.check_step(world));
                }
                Pause::Flow { flow: Flow::GridBarrier(count), at } => {
                    resident.state = State::AtGridBarrier { next: resident.wave.pc(), count };
                    resident.wave.set_pc(at);
                }
                Pause::Flow { .. } => {
                    resident.check_step(world);
                    return true;
                }
            }
        }
        false
    }

    /// Opens the barrier if every wave has arrived or ended.
    pub fn try_barrier(&mut self, mut on_release: impl FnMut(&mut Resident)) {
        let is_done =
            |wave: &Resident| matches!(wave.state, State::AtBarrier { .. } | State::Ended);
        if self.waves.iter().all(is_done) {
            if let Some(checks) = &mut self.checks {
                checks.barrier_has_opened();
            }
            for resident in &mut self.waves {
                if let State::AtBarrier { next } = resident.state {
                    resident.complete(next);
                    on_release(resident);
                }
            }
        }
    }
}

/// Among blocks in the order of their waves' ids, that of a wave that has not ended, and the wave's
/// place in it.
pub fn locate(blocks: &[impl Borrow<Block>], id: WaveId) -> Option<(usize, usize)> {
    let index = blocks.partition_point(|block| block.borrow().info().id <= id).checked_sub(1)?;
    let block = blocks[index].borrow();
    let wave = (id.0 - block.info().id.0) as usize;
    (block.waves.get(wave)?.state != State::Ended).then_some((index, wave))
}

/// Opens a launch's grid barrier if `count` waves have arrived.
pub fn try_grid_barrier<'a>(
    blocks: impl Iterator<Item = &'a mut Block>,
    launch: u64,
    count: u32,
    world: &mut World<'_>,
) {
    let blocks = blocks.filter(|block| block.info().launch == launch);
    let waiting: Vec<_> = (blocks.flat_map(|block| &mut block.waves))
        .filter_map(|resident| match resident.state {
            State::AtGridBarrier { next, .. } => Some((resident, next)),
            _ => None,
        })
        .collect();
    if waiting.len() >= count as usize {
        for (resident, next) in waiting {
            resident.go_on_at(next, world);
        }
    }
}

impl Resident {
    pub fn can_run(&self) -> bool {
        !self.is_held && matches!(self.state, State::Ready | State::Trapped)
    }

    pub fn actor(&self) -> Actor<'_> {
        Actor { wave: &self.wave, index: self.info.index as usize }
    }

    pub fn is_at_barrier(&self) -> bool {
        matches!(self.state, State::AtBarrier { .. } | State::AtGridBarrier { .. })
    }

    /// Makes the wave wait at the barrier at this address, which it has just executed.
    pub fn wait_at_barrier(&mut self, address: u64) {
        self.state = State::AtBarrier { next: self.wave.pc() };
        self.wave.set_pc(address);
    }

    pub fn end(&mut self, stops: &mut Vec<Stop>) {
        self.state = State::Ended;
        if self.step.is_some() {
            self.report([Reason::Ended], stops);
        }
    }

    /// The interpreter's inner loop.
    fn advance(
        &mut self,
        shared: &mut [u8],
        mut checks: Option<&mut BlockChecks>,
        fuel: &mut u32,
        world: &mut World<'_>,
    ) -> Pause {
        if self.state == State::Trapped {
            self.go_on_at(self.wave.pc() + TRAP_SIZE, world);
            return Pause::Interrupted;
        }
        let Some(text) = world.code.text_at(self.wave.pc()) else {
            let text = format!("jump to {:#x}, which is not device code", self.wave.pc());
            return Pause::Fault(Fault::new(FaultKind::BadAccess, self.wave.exec(), text));
        };
        let (memory, watchpoints) = (&mut *world.memory, world.watchpoints);
        let mut bus = Bus { memory, watchpoints, wave: &self.info, hits: Vec::new() };
        let (mut guess, is_stepping) = (Guess::default(), self.step.is_some());
        while *fuel > 0 {
            let at = self.wave.pc();
            let Some(slot) = text.slot(at) else { break };
            if !self.passes_breakpoint && text.has_breakpoint(slot) {
                self.passes_breakpoint = true;
                return Pause::Stop(vec![Reason::Breakpoint]);
            }
            let Some(instruction) = text.decoded(slot, &mut guess) else {
                match text.decode(slot, bus.memory) {
                    Ok(()) => continue,
                    Err(error) => return Pause::Fault(bad_instruction(&error)),
                }
            };
            if let Some(checks) = checks.as_deref_mut()
                && let Some(step) = checks.step(instruction, self.actor(), shared, bus.memory)
                && let Some(suspicion) =
                    world.checker.screen(&step, checks, &mut Reach::InOrder(world.shadows))
            {
                return Pause::Suspicion(suspicion);
            }
            self.passes_breakpoint = false;
            *fuel -= 1;
            let (mut result, executed) =
                (instruction.execute(&mut self.wave, shared, &mut bus), self.wave.executed());
            if result.is_err() {
                while bus.memory.catch_up(executed) {
                    result = instruction.execute(&mut self.wave, shared, &mut bus);
                }
            }
            match result {
                Ok(Flow::Next) => {}
                Ok(flow) => return Pause::Flow { flow, at },
                Err(fault) => return Pause::Fault(from_interpreter(fault)),
            }
            if !bus.hits.is_empty() {
                let hits = bus.hits.into_iter().map(|(id, lanes)| Reason::Watch { id, lanes });
                return Pause::Stop(hits.collect());
            }
            if is_stepping && self.has_stepped() {
                self.check_step(world);
                break;
            }
        }
        Pause::Interrupted
    }

    /// Completes an instruction that the wave was held in.
    fn complete(&mut self, next: u64) {
        self.state = State::Ready;
        self.wave.set_pc(next);
    }

    fn go_on_at(&mut self, next: u64, world: &mut World<'_>) {
        self.complete(next);
        self.check_step(world);
    }

    /// Whether the instruction that the wave has just executed completes its step.
    #[inline]
    fn has_stepped(&self) -> bool {
        match &self.step {
            None => false,
            Some(Step::Instruction | Step::Rejoin(_)) => true,
            Some(Step::Leave(range)) => !range.contains(&self.wave.pc()),
        }
    }

    fn check_step(&mut self, world: &mut World<'_>) {
        if self.has_stepped() {
            self.passes_breakpoint = world.code.has_breakpoint(self.wave.pc());
            self.report([Reason::Stepped], world.stops);
        }
    }

    fn trap(&mut self, id: u8, stops: &mut Vec<Stop>) {
        let (kind, text) = match id {
            DEBUG_TRAP => (FaultKind::DebugTrap, "the kernel executed a debug trap"),
            _ => (FaultKind::Abort, "the kernel aborted"),
        };
        self.fault(Fault::new(kind, self.wave.exec(), text), stops);
    }

    fn fault(&mut self, fault: Fault, stops: &mut Vec<Stop>) {
        self.state = match fault.kind {
            FaultKind::DebugTrap => State::Trapped,
            _ => State::Faulted(fault.clone()),
        };
        self.report([Reason::Fault(fault)], stops);
    }

    pub fn report(&mut self, reasons: impl IntoIterator<Item = Reason>, stops: &mut Vec<Stop>) {
        self.is_held = true;
        self.step = None;
        stops.extend(reasons.into_iter().map(|reason| Stop { wave: self.info.id, reason }));
    }
}

fn bad_instruction(error: &isa::Error) -> Fault {
    Fault::new(FaultKind::BadInstruction, LaneMask::default(), error.to_string())
}

fn from_interpreter(exec::Fault { kind, lanes, text }: exec::Fault) -> Fault {
    let kind = match kind {
        exec::FaultKind::BadAccess => FaultKind::BadAccess,
        exec::FaultKind::BadInstruction => FaultKind::BadInstruction,
    };
    Fault::new(kind, lanes, text)
}
