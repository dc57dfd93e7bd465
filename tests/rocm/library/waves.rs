//! Waves that are stopped, stepped and resumed one by one, over a GPU that stops as a whole.
//!
//! The GPU stands still from a wave's stop until the client has collected it, which hardware may
//! do too, so that runs repeat.

use wavestub::gpu::amd::abi::*;
use wavestub::gpu::{self, FaultKind, Reason, Resume, Step, Stop, Waves};
use wavestub::isa::{WaveId, WaveInfo};

use crate::process::{OWNER_SHIFT, Process};
use crate::{OPTIONS, Outcome, broken, require};

/// How far the library's copy of an instruction is from the original.
const DISPLACEMENT: u64 = 0x0100_0000_0000;
const DISPLACED_BUFFERS: usize = 1;
const TRAP_SIZE: u64 = 4;
const ACCESS_SIZE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Running,
    Stepping,
    /// It has stopped or, with `None`, ended in a step, and the library has not looked yet.
    Halted(Option<u32>),
    Stopped(u32),
}

pub struct Wave {
    pub info: WaveInfo,
    state: State,
    /// Where the software GPU had it when it stopped, and how far from there it is shown.
    pc: u64,
    skew: u64,
    last_event: u64,
    /// The address of the instruction that it is to execute elsewhere.
    displaced: Option<u64>,
    /// What must be raised when it is resumed.
    exception: i32,
    pub watch_hits: Vec<u64>,
}

impl Wave {
    fn new(info: WaveInfo) -> Self {
        let (state, watch_hits) = (State::Running, Vec::new());
        Self {
            info,
            state,
            pc: 0,
            skew: 0,
            last_event: 0,
            displaced: None,
            exception: 0,
            watch_hits,
        }
    }

    pub fn stop_reasons(&self) -> u32 {
        let State::Stopped(reasons) = self.state else { unreachable!() };
        reasons
    }

    pub fn shown_pc(&self) -> u64 {
        self.pc + self.skew
    }

    /// The software GPU cannot jump, so only the move back onto a breakpoint is allowed.
    pub fn set_pc(&mut self, pc: u64) {
        require(
            pc == self.pc && self.displaced.is_none(),
            "the test library cannot move a PC there",
        );
        self.skew = 0;
    }

    fn check_pc(&self) {
        let is_past_trap =
            self.stop_reasons() & WAVE_STOP_REASON_BREAKPOINT != 0 && self.skew == TRAP_SIZE;
        require(!is_past_trap, "after a breakpoint the PC must be moved back");
    }

    pub fn check_at_detach(&self) {
        if let State::Stopped(_) = self.state {
            self.check_pc();
            require(
                self.exception == 0,
                "a wave that has faulted would stay halted after the detach",
            );
        }
    }
}

impl Process {
    /// Lets the software GPU do a slice of work, if it may.
    pub fn run(&mut self) {
        if !self.is_running
            && !self.is_stalled
            && self.has_progress
            && !self.has_uncollected_stops()
        {
            self.is_running = true;
            self.device.resume(&self.orders()).unwrap();
        }
        while let Some(event) = self.device.poll().unwrap() {
            match event {
                gpu::Event::Stopped(stops) => self.take_in(stops),
                gpu::Event::Stalled { at_barrier } => {
                    self.take_in(Vec::new());
                    let moves =
                        |wave: &Wave| matches!(wave.state, State::Running | State::Stepping);
                    self.is_stalled = at_barrier || !self.waves.values().any(moves);
                }
                // AMD's watchpoints see only what waves do.
                gpu::Event::TransferHit(_) => {
                    self.device.watchpoints().unwrap().release_transfer();
                    continue;
                }
                gpu::Event::Message(_) | gpu::Event::Hooks(_) => continue,
                change => {
                    self.note_change(change);
                    continue;
                }
            }
            return self.run();
        }
    }

    fn orders(&self) -> Resume {
        let those = |wanted: &dyn Fn(State) -> bool| -> Vec<_> {
            self.waves.values().filter(|wave| wanted(wave.state)).map(|wave| wave.info.id).collect()
        };
        let moves = |state| matches!(state, State::Running | State::Stepping);
        let steps =
            those(&|state| state == State::Stepping).into_iter().map(|id| (id, Step::Instruction));
        let waves = match self.creates_waves {
            true => Waves::AllBut(those(&|state| !moves(state))),
            false => Waves::Only(those(&moves)),
        };
        Resume { waves, steps: steps.collect() }
    }

    /// Holds the software GPU until it is next run, which must be with new orders.
    pub fn pause(&mut self) {
        self.is_stalled = false;
        if self.is_running {
            let stops = self.device.suspend().unwrap();
            self.take_in(stops);
        }
    }

    /// The software GPU has stopped.
    fn take_in(&mut self, stops: Vec<Stop>) {
        self.is_running = false;
        let resident = self.device.waves().unwrap();
        for info in &resident {
            self.waves.entry(self.id | info.id.0).or_insert_with(|| Wave::new(*info));
        }
        stops.into_iter().for_each(|stop| self.halt(stop));
        self.waves.retain(|_, wave| {
            wave.state == State::Halted(None)
                || resident.binary_search_by_key(&wave.info.id, |i| i.id).is_ok()
        });
    }

    fn halt(&mut self, Stop { wave: id, reason }: Stop) {
        let pc = self.real_pc(id);
        let hit = |watch| {
            self.watchpoints.iter().find(|(_, w)| w.parts.contains(&watch)).map(|(id, _)| *id)
        };
        let Some(wave) = self.waves.get_mut(&(self.id | id.0)) else { return };
        let stepped = if wave.state == State::Stepping { WAVE_STOP_REASON_SINGLE_STEP } else { 0 };
        let (reasons, skew, exception) = match reason {
            // The copy has no breakpoint.
            Reason::Breakpoint if wave.displaced.is_some() => return,
            Reason::Breakpoint => (WAVE_STOP_REASON_BREAKPOINT | stepped, TRAP_SIZE, 0),
            Reason::Stepped | Reason::Ended => (stepped, 0, 0),
            Reason::Watch { id, .. } => {
                wave.watch_hits.extend(hit(id).filter(|hit| !wave.watch_hits.contains(hit)));
                (WAVE_STOP_REASON_WATCHPOINT | stepped, 0, 0)
            }
            Reason::Fault(fault) => match fault.kind {
                FaultKind::DebugTrap => (WAVE_STOP_REASON_DEBUG_TRAP, TRAP_SIZE, 0),
                FaultKind::Abort => (WAVE_STOP_REASON_ASSERT_TRAP, 0, EXCEPTION_WAVE_TRAP),
                FaultKind::BadAccess => {
                    let skew = if self.is_precise { ACCESS_SIZE } else { 0 };
                    (WAVE_STOP_REASON_MEMORY_VIOLATION, skew, EXCEPTION_WAVE_MEMORY_VIOLATION)
                }
                _ => (WAVE_STOP_REASON_ILLEGAL_INSTRUCTION, 0, EXCEPTION_WAVE_ILLEGAL_INSTRUCTION),
            },
        };
        let earlier = if let State::Halted(Some(earlier)) = wave.state { earlier } else { 0 };
        wave.state = State::Halted(pc.map(|_| reasons | earlier));
        (wave.pc, wave.exception) = (pc.unwrap_or(0), exception);
        wave.skew = skew + wave.displaced.map_or(0, |_| DISPLACEMENT);
        self.ring();
    }

    fn real_pc(&mut self, id: WaveId) -> Option<u64> {
        self.device.wave(id).ok()?.pc().ok()
    }

    pub fn has_uncollected_stops(&self) -> bool {
        self.waves.values().any(|wave| matches!(wave.state, State::Halted(_)))
    }

    /// What suspending the queues brings to light.
    pub fn collect(&mut self) {
        self.pause();
        let halted = self.waves.iter().filter_map(|(handle, wave)| match wave.state {
            State::Halted(reasons) => Some((*handle, reasons)),
            _ => None,
        });
        // Hardware saves waves in no useful order.
        for (handle, reasons) in halted.rev().collect::<Vec<_>>() {
            match reasons {
                Some(reasons) => self.report(handle, EVENT_KIND_WAVE_STOP, reasons),
                None => {
                    self.waves.remove(&handle);
                    self.raise(EVENT_KIND_WAVE_COMMAND_TERMINATED, handle);
                }
            }
        }
    }

    fn report(&mut self, handle: u64, kind: u32, reasons: u32) {
        let event = self.raise(kind, handle);
        let wave = self.waves.get_mut(&handle).unwrap();
        (wave.state, wave.last_event) = (State::Stopped(reasons), event);
    }

    pub fn wave(&mut self, handle: u64) -> Outcome<&mut Wave> {
        require(handle >> OWNER_SHIFT == self.id >> OWNER_SHIFT, "the wave is another process's");
        self.waves.get_mut(&handle).ok_or(STATUS_ERROR_INVALID_WAVE_ID)
    }

    /// A wave counts as stopped only once the client has had the event.
    fn is_stopped(&mut self, handle: u64) -> Outcome<bool> {
        let Wave { state, last_event, .. } = *self.wave(handle)?;
        Ok(matches!(state, State::Stopped(_)) && self.is_reported(last_event))
    }

    pub fn stopped(&mut self, handle: u64) -> Outcome<&mut Wave> {
        require(self.is_stopped(handle)?, "this call needs a stopped wave");
        self.pause();
        self.wave(handle)
    }

    pub fn stop(&mut self, handle: u64) -> Outcome {
        require(!self.is_stopped(handle)?, "the wave is stopped already");
        if let State::Stopped(reasons) = self.wave(handle)?.state {
            require(reasons != 0, "the wave has a stop outstanding");
        }
        if self.is_running || self.has_uncollected_stops() {
            self.collect();
        }
        let Wave { state, info, .. } = *self.wave(handle)?;
        let kind = match state {
            State::Running => EVENT_KIND_WAVE_STOP,
            State::Stepping => EVENT_KIND_WAVE_COMMAND_TERMINATED,
            _ => return Ok(()),
        };
        let (pc, wave) = (self.real_pc(info.id).unwrap(), self.wave(handle)?);
        (wave.pc, wave.skew) = (pc, wave.displaced.map_or(0, |_| DISPLACEMENT));
        self.report(handle, kind, 0);
        Ok(())
    }

    pub fn resume(&mut self, handle: u64, mode: u32, exceptions: i32) -> Outcome {
        let Wave { info, pc, last_event, displaced, exception, .. } = *self.stopped(handle)?;
        require(
            !self.events.contains_key(&last_event),
            "a wave's stop must be processed before it is resumed",
        );
        require(
            displaced.is_none() || mode == RESUME_MODE_SINGLE_STEP,
            "a displaced wave can only be stepped",
        );
        require(
            exceptions == exception,
            "a fault must be passed on to the runtime, and nothing else",
        );
        // It waited at a barrier, which has opened since.
        let has_moved = self.real_pc(info.id) != Some(pc);
        let is_on_trap = displaced.is_none() && exception == 0 && self.traps.contains_key(&pc);
        let wave = self.wave(handle)?;
        wave.check_pc();
        let is_past_debug_trap = wave.stop_reasons() & WAVE_STOP_REASON_DEBUG_TRAP != 0;
        wave.state = if mode == RESUME_MODE_SINGLE_STEP { State::Stepping } else { State::Running };
        wave.watch_hits.clear();
        if is_on_trap && !is_past_debug_trap {
            self.halt(Stop { wave: info.id, reason: Reason::Breakpoint });
            self.wave(handle)?.pc = pc;
        } else if has_moved && mode == RESUME_MODE_SINGLE_STEP {
            self.halt(Stop { wave: info.id, reason: Reason::Stepped });
        }
        Ok(())
    }

    pub fn displace(&mut self, handle: u64, original: [u8; 4]) -> Outcome<u64> {
        let pc = self.stopped(handle)?.shown_pc();
        require(self.wave(handle)?.displaced.is_none(), "the wave is displaced already");
        require(
            self.traps.get(&pc) == Some(&original),
            "the saved bytes are not those under the PC",
        );
        let mut others: Vec<_> = self.waves.values().filter_map(|wave| wave.displaced).collect();
        others.sort_unstable();
        others.dedup();
        if !others.contains(&pc) && others.len() >= DISPLACED_BUFFERS {
            return Err(STATUS_ERROR_DISPLACED_STEPPING_BUFFER_NOT_AVAILABLE);
        }
        let wave = self.wave(handle)?;
        (wave.displaced, wave.skew) = (Some(pc), wave.skew + DISPLACEMENT);
        Ok(pc)
    }

    pub fn put_back(&mut self, handle: u64, step: u64) -> Outcome {
        let wave = self.stopped(handle)?;
        if wave.displaced.take() != Some(step) {
            broken("that is not the wave's displaced step");
        }
        wave.skew -= DISPLACEMENT;
        Ok(())
    }

    /// The first wave of a launch, which the handle of a dispatch names.
    pub fn dispatch(&self, handle: u64) -> WaveInfo {
        require(!OPTIONS.has("unplaced"), "no dispatch was given out");
        let mut all = self.waves.values().map(|wave| wave.info);
        all.find(|info| self.id | info.launch == handle)
            .unwrap_or_else(|| broken("the dispatch has ended"))
    }
}
