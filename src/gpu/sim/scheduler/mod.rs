//! Decides which wave runs next, and when the device stops.
//!
//! Resident waves take turns in a fixed order, in rounds. Blocks start and leave only between
//! rounds, and turns are counted in instructions, so a launch runs the same way every time. With
//! nothing to stop for, blocks take turns early and on several cores: see [`run_ahead`].

mod block;
mod dispatch;
mod history;
mod run_ahead;
mod shuffle;
mod thread_pool;
mod time;
mod violations;
mod watch;

use std::rc::Rc;
use std::sync::Arc;

use super::check::{Checker, Issued, Shadows};
use super::code::CodeObjects;
use super::hostcall::Hostcalls;
use super::memory::Memory;
use super::ticket::Ticket;
use crate::gpu::{Event, FaultKind, Reason, Resume, SourceReader, Stop, Waves};
use crate::isa::image::demangle;
use crate::isa::{WaveId, WaveInfo, shortened};
pub use block::Block;
use block::{Resident, RunAhead, State, World};
use dispatch::Dispatch;
pub use dispatch::{Arguments, Job, MAX_RESIDENT_WAVES, Queued, signature, wave_slots};
use history::{Entry, Log, Travel};
use thread_pool::ThreadPool;
pub use violations::HostWait;
use violations::Standstill;
pub use watch::Watchpoint;

/// The resident waves are presented as so many compute units, each with so many of them.
pub const PROCESSORS: u64 = MAX_RESIDENT_WAVES as u64 / WAVES_PER_PROCESSOR;
pub const WAVES_PER_PROCESSOR: u64 = 32;
pub const MAX_BLOCK: u64 = 1024;
pub const MAX_SHARED: u64 = 64 << 10;
/// The most that gfx9 can give a lane.
pub const MAX_PRIVATE: u32 = 128 << 10;
/// The instructions in one wave's turn.
const TURN: u32 = 1024;
/// The instructions in one call of [`Scheduler::run`], not counting those of blocks that run ahead.
const SLICE: u32 = 16 * TURN;
/// What starting a wave, or passing over one that cannot run, counts as.
const TURN_OVERHEAD: u32 = 8;
/// The instructions after which [`Waves::Only`] have had their turn.
const STALL_AFTER: u64 = 2_000_000;
/// How many steps in a row may go ahead of the other waves before those get a round.
const MAX_STEPS_AHEAD: u32 = 64;
/// The instructions that a process executes, with all waves running, before any block may run ahead.
const WARM_UP: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Running,
    /// No block starts.
    Only {
        executed: u64,
    },
    Suspended,
}

/// Whose turn it is. A stop leaves this as it is, so that watching a run does not change it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    block: usize,
    wave: usize,
    used: u32,
}

/// The parts of the machine that waves use.
pub struct Parts<'a> {
    pub memory: &'a mut Memory,
    pub code: &'a mut CodeObjects,
    pub hostcalls: &'a mut Hostcalls,
}

#[derive(Default)]
pub struct Scheduler {
    pub watchpoints: Vec<Watchpoint>,
    pub checker: Checker,
    pub shadows: Shadows,
    pub source_reader: Option<Box<dyn SourceReader>>,
    pub standstill: Standstill,
    dispatches: Vec<Dispatch>,
    /// The resident blocks, in the order of their waves' ids.
    blocks: Vec<Block>,
    slots_taken: usize,
    launches_begun: u64,
    waves_started: u64,
    mode: Mode,
    cursor: Cursor,
    /// No wave has had its turn in this round.
    is_round_new: bool,
    rounds: u64,
    executed: u64,
    pool: ThreadPool,
    /// Stepping waves that get a turn before anyone else. Most steps end within it, and then
    /// cost no round and move no other wave.
    ahead: Vec<WaveId>,
    steps_ahead: u32,
    stops: Vec<Stop>,
    /// Why the device has suspended itself, if no stop says so.
    stall: Option<Event>,
    finished: Vec<Ticket>,
    failure: Option<String>,
    log: Log,
    /// While the debugger is in the past, the waves of the present stand still.
    pub travel: Option<Travel>,
}

impl Scheduler {
    pub fn begin(
        &mut self,
        ticket: Ticket,
        job: Rc<Job>,
        issued: Arc<Issued>,
        parts: &mut Parts<'_>,
    ) {
        self.launches_begun += 1;
        let id = self.launches_begun;
        parts.memory.journal.is_disturbed = true;
        self.shadows.begin_launch(&issued);
        match Dispatch::new(
            id,
            ticket,
            job,
            (issued, self.checker.checks),
            parts.hostcalls,
            parts.memory,
        ) {
            Some(dispatch) => self.dispatches.push(dispatch),
            None => self.fail("there is no device memory left for a kernel's arguments".into()),
        }
    }

    /// Runs one slice. Returns whether another would get anywhere.
    pub fn run(&mut self, parts: &mut Parts<'_>) -> bool {
        if self.travel.is_some() {
            if !self.is_suspended() {
                self.travel_on(parts);
            }
            return !self.is_suspended();
        }
        let (mut spent, mut spent_ahead) = (0, 0);
        while self.mode != Mode::Suspended && spent < SLICE {
            if let Some(id) = self.ahead.pop() {
                if let Some((block, wave)) = block::locate(&self.blocks, id) {
                    spent += self.turn(block, wave, TURN, parts).0;
                }
            } else if self.is_round_new {
                if self.may_run_ahead(parts.code) {
                    // Ending here, with blocks just started, leaves waves for an interrupt to show.
                    if spent_ahead >= SLICE as usize {
                        break;
                    }
                    self.prepare_log(parts.memory);
                    let Self { pool, blocks, checker, shadows, log, .. } = self;
                    let cost = run_ahead::run(pool, blocks, parts, checker, shadows, log);
                    spent_ahead += cost;
                    self.executed += cost as u64 / 4;
                }
                self.is_round_new = false;
            } else if let Some(block) = self.blocks.get_mut(self.cursor.block) {
                match &mut block.run_ahead {
                    RunAhead { rounds: 0, wave: 0, used: 0 } => {
                        spent += TURN_OVERHEAD + self.next_turn(parts);
                    }
                    run_ahead @ RunAhead { rounds: 0, .. } => {
                        RunAhead { wave: self.cursor.wave, used: self.cursor.used, .. } =
                            *run_ahead;
                        *run_ahead = RunAhead::default();
                    }
                    RunAhead { rounds, .. } => {
                        *rounds -= 1;
                        self.cursor.block += 1;
                    }
                }
            } else if !self.end_round(parts) {
                return false;
            }
            let is_urgent = |stop: &Stop| stop.reason != Reason::Breakpoint;
            if self.stops.last().is_some_and(is_urgent) {
                self.mode = Mode::Suspended;
            }
        }
        self.mode != Mode::Suspended
    }

    /// Whether a block needs its turns, and nobody could tell if it took them early.
    fn may_run_ahead(&self, code: &mut CodeObjects) -> bool {
        self.executed >= WARM_UP
            && self.mode == Mode::Running
            && self.checker.checks.seed.is_none()
            && self.blocks.len() > 1
            && self.blocks.iter().any(Block::is_level)
            && self.watchpoints.is_empty()
            && !code.texts().any(|text| text.has_breakpoints())
            && self.residents().all(|wave| !wave.is_held && wave.step.is_none())
    }

    fn next_turn(&mut self, parts: &mut Parts<'_>) -> u32 {
        let Cursor { block, wave, used } = self.cursor;
        let id = self.blocks[block].waves[wave].info.id.0;
        let seed = self.checker.checks.seed;
        let length = seed.map_or(TURN, |seed| shuffle::turn(seed, self.rounds, id, TURN));
        let (executed, has_yielded) = self.turn(block, wave, length - used, parts);
        let was_cut_short =
            matches!(self.stops.last(), Some(Stop { reason: Reason::Watch { .. }, .. }));
        self.cursor = if was_cut_short && !has_yielded && used + executed < length {
            Cursor { block, wave, used: used + executed }
        } else if wave + 1 < self.blocks[block].waves.len() {
            Cursor { block, wave: wave + 1, used: 0 }
        } else {
            Cursor { block: block + 1, wave: 0, used: 0 }
        };
        executed
    }

    /// Returns how many instructions the wave executed, and whether it then chose to wait.
    fn turn(
        &mut self,
        block: usize,
        wave: usize,
        limit: u32,
        parts: &mut Parts<'_>,
    ) -> (u32, bool) {
        if !self.blocks[block].waves[wave].can_run() {
            return (0, false);
        }
        self.prepare_log(parts.memory);
        let (mut fuel, before) = (limit, self.blocks[block].waves[wave].wave.executed());
        let mut world = World {
            memory: parts.memory,
            code: parts.code,
            watchpoints: &self.watchpoints,
            checker: &mut self.checker,
            shadows: &mut self.shadows,
            source_reader: &mut self.source_reader,
            stops: &mut self.stops,
        };
        let earlier_stops = world.stops.len();
        let has_yielded = self.blocks[block].run(wave, &mut fuel, &mut world);
        let Resident { info, state, wave, .. } = &self.blocks[block].waves[wave];
        let journal = &mut world.memory.journal;
        self.log.push_turn(journal, info.id, before..wave.executed());
        journal.is_disturbed |= world.stops[earlier_stops..].iter().any(Stop::is_fault);
        if let (State::AtGridBarrier { count, .. }, true) = (state, fuel < limit) {
            let (launch, count) = (info.launch, *count);
            block::try_grid_barrier(self.blocks.iter_mut(), launch, count, &mut world);
        }
        if has_yielded {
            parts.hostcalls.serve(parts.memory);
        }
        // An urgent stop goes last, where `run` looks for it.
        self.stops[earlier_stops..].sort_by_key(|stop| stop.reason != Reason::Breakpoint);
        match &mut self.mode {
            Mode::Only { executed } => *executed += u64::from(limit - fuel),
            _ => self.executed += u64::from(limit - fuel),
        }
        (limit - fuel, has_yielded)
    }

    /// Returns whether another round can begin.
    fn end_round(&mut self, parts: &mut Parts<'_>) -> bool {
        self.cursor = Cursor::default();
        self.is_round_new = true;
        self.steps_ahead = 0;
        self.rounds += 1;
        let earlier_stops = self.stops.len();
        if self.checker.checks.races && self.mode == Mode::Running {
            let Self { blocks, dispatches, stops, standstill, executed, .. } = self;
            violations::look_for_shut_barrier(blocks, parts, stops);
            standstill.look(*executed, (blocks, dispatches), parts, stops);
        }
        parts.memory.journal.is_disturbed |= self.stops.len() > earlier_stops;
        self.retire(parts.memory);
        if !self.stops.is_empty() {
            self.mode = Mode::Suspended;
            return false;
        }
        let Mode::Only { executed } = self.mode else {
            self.admit(parts.memory);
            let is_any_ahead = self.blocks.iter().any(|block| !block.is_level());
            return is_any_ahead || self.residents().any(Resident::can_run);
        };
        let can_run = self.residents().any(Resident::can_run);
        if !can_run || executed >= STALL_AFTER {
            let waits = self.residents().any(|wave| !wave.is_held && wave.is_at_barrier());
            self.stall = Some(Event::Stalled { at_barrier: waits && !can_run });
            self.mode = Mode::Suspended;
        }
        self.mode != Mode::Suspended
    }

    fn retire(&mut self, memory: &mut Memory) {
        for block in self.blocks.extract_if(.., |block| block.is_level() && block.has_ended()) {
            let launch = block.info().launch;
            self.standstill.note_progress(self.executed);
            for dispatch in self.dispatches.iter_mut().filter(|it| it.id() == launch) {
                dispatch.resident -= 1;
                self.slots_taken -= dispatch.job.slots_per_block();
            }
        }
        let has_ended = |d: &mut Dispatch| d.resident == 0 && !d.has_blocks_to_start();
        for dispatch in self.dispatches.extract_if(.., has_ended) {
            dispatch.release(memory);
            memory.journal.is_disturbed = true;
            self.finished.push(dispatch.ticket);
        }
    }

    /// Starts blocks, each time from the launch that has the fewest. A launch with none may
    /// overbook the device, so that one that fills it with waiting waves cannot shut out the rest.
    fn admit(&mut self, memory: &mut Memory) {
        if self.dispatches.iter().any(Dispatch::has_blocks_to_start) {
            self.prepare_log(memory);
        }
        while let Some(dispatch) = (self.dispatches.iter_mut())
            .filter(|dispatch| dispatch.has_blocks_to_start())
            .filter(|dispatch| match dispatch.resident {
                0 => self.slots_taken < 2 * MAX_RESIDENT_WAVES,
                _ if dispatch.job.is_cooperative => true,
                _ => self.slots_taken + dispatch.job.slots_per_block() <= MAX_RESIDENT_WAVES,
            })
            .min_by_key(|dispatch| dispatch.resident)
        {
            let block = match Block::start(dispatch, self.waves_started + 1, &self.checker) {
                Ok(block) => block,
                Err(error) => return self.fail(error.to_string()),
            };
            let start = Entry::Start { launch: dispatch.id(), first: block.info().id };
            self.log.push(&mut memory.journal, start);
            self.standstill.note_progress(self.executed);
            dispatch.started += 1;
            dispatch.resident += 1;
            self.slots_taken += dispatch.job.slots_per_block();
            self.waves_started += block.waves.len() as u64;
            self.blocks.push(block);
        }
    }

    /// How far the oldest launch has got.
    pub fn progress(&self) -> Option<String> {
        let Dispatch { job, started, resident, .. } = self.dispatches.first()?;
        let name = shortened(&demangle(&job.kernel.name)).to_string();
        Some(format!(
            "{name}, {} of {} blocks done",
            started - *resident as u64,
            job.grid_dim.count()
        ))
    }

    /// Ends every launch; none counts as finished.
    pub fn fail(&mut self, why: String) {
        self.failure.get_or_insert(why);
        for resident in self.blocks.iter_mut().flat_map(|block| &mut block.waves) {
            resident.end(&mut self.stops);
        }
        self.dispatches.clear();
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The launches that have ended since this was last asked.
    pub fn take_finished(&mut self) -> Vec<Ticket> {
        std::mem::take(&mut self.finished)
    }

    pub fn is_suspended(&self) -> bool {
        self.mode == Mode::Suspended
    }

    /// Whether the device has suspended itself and not yet said so.
    pub fn has_event(&self) -> bool {
        self.is_suspended() && (!self.stops.is_empty() || self.stall.is_some())
    }

    pub fn has_fault(&self) -> bool {
        self.is_suspended() && self.stops.iter().any(Stop::is_fault)
    }

    pub fn take_event(&mut self) -> Option<Event> {
        self.has_event()
            .then(|| self.stall.take().unwrap_or_else(|| Event::Stopped(self.suspend())))
    }

    pub fn suspend(&mut self) -> Vec<Stop> {
        self.mode = Mode::Suspended;
        self.stall = None;
        self.stops.sort_by_key(|stop| stop.wave);
        std::mem::take(&mut self.stops)
    }

    pub fn resume(&mut self, resume: &Resume) {
        let (Waves::Only(named) | Waves::AllBut(named)) = &resume.waves;
        let is_only = matches!(resume.waves, Waves::Only(_));
        self.mode = if is_only { Mode::Only { executed: 0 } } else { Mode::Running };
        if let Some(travel) = &mut self.travel {
            return travel.resume(resume);
        }
        for resident in self.blocks.iter_mut().flat_map(|block| &mut block.waves) {
            resident.is_held = is_only;
            resident.step = None;
        }
        for &id in named {
            if let Some(resident) = self.resident(id) {
                resident.is_held = !is_only;
            }
        }
        self.ahead.clear();
        for (id, step) in resume.steps.iter().rev() {
            match self.resident(*id) {
                Some(resident) if resident.is_held => {}
                Some(resident) => {
                    resident.step = Some(step.clone());
                    self.ahead.push(*id);
                }
                None => self.stops.push(Stop { wave: *id, reason: Reason::Ended }),
            }
        }
        self.ration_steps();
        self.take_faults();
    }

    /// Limits the steps that go ahead of other waves. A wave that is stepped around a loop would
    /// otherwise wait for the others for ever.
    fn ration_steps(&mut self) {
        if self.ahead.is_empty() || self.mode != Mode::Running {
            return;
        }
        self.steps_ahead += 1;
        if self.steps_ahead > MAX_STEPS_AHEAD {
            self.ahead.clear();
        }
    }

    fn take_faults(&mut self) {
        let failure = self.residents().find_map(|resident| match &resident.state {
            State::Faulted(fault) if !resident.is_held => Some((resident.info, fault.clone())),
            _ => None,
        });
        let Some((info, fault)) = failure else { return };
        let launch = self.dispatches.iter().find(|it| it.id() == info.launch);
        let kernel = launch.map_or(String::new(), |dispatch| signature(&dispatch.job.kernel));
        if fault.violation.is_some() {
            return self.fail(format!("{kernel} cannot go on after what --check has found"));
        }
        let thread = fault.lanes.first().map(|lane| format!(" thread {}", info.thread(lane)));
        let what = if fault.kind == FaultKind::BadAccess { "memory access fault" } else { "fault" };
        let place = format!("{kernel} block {}{}", info.block, thread.unwrap_or_default());
        self.fail(format!("GPU {what} in {place}: {}", fault.text));
    }

    /// This and the next three are about the moment that the debugger is shown.
    pub fn dispatches(&self) -> &[Dispatch] {
        self.travel.as_ref().map_or(&self.dispatches, |it| &it.scene().dispatches)
    }

    pub fn waves(&self) -> Vec<WaveInfo> {
        self.shown_blocks().flat_map(Block::residents).map(|resident| resident.info).collect()
    }

    /// The block of a wave that has not ended, and the wave's place in it.
    pub fn find(&mut self, id: WaveId) -> Option<(&mut Block, usize)> {
        if let Some(travel) = &mut self.travel {
            return travel.scene_mut().find(id);
        }
        let (block, wave) = block::locate(&self.blocks, id)?;
        Some((&mut self.blocks[block], wave))
    }

    /// The first wave of a wave's block, for as long as any wave of that block lives.
    pub fn block_of(&self, id: WaveId) -> Option<WaveInfo> {
        let has_wave = |block: &&Block| block.waves.iter().any(|wave| wave.info.id == id);
        self.shown_blocks().find(has_wave).map(|block| *block.info())
    }

    fn shown_blocks(&self) -> impl Iterator<Item = &Block> {
        let past = self.travel.iter().flat_map(|it| &it.scene().blocks).map(|block| &**block);
        past.chain(self.blocks.iter().filter(|_| self.travel.is_none()))
    }

    fn resident(&mut self, id: WaveId) -> Option<&mut Resident> {
        self.find(id).map(|(block, wave)| &mut block.waves[wave])
    }

    fn residents(&self) -> impl Iterator<Item = &Resident> {
        self.blocks.iter().flat_map(Block::residents)
    }
}
