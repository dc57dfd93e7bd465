//! One wave as gdb knows it: its threads, its made-up PC, and its steps.

use std::ops::Range;

use super::lane_threads::LaneThreads;
use super::reentry::Reentry;
use crate::bytes::little_endian;
use crate::client::intent::StepMeaning;
use crate::debugger::{
    Gpu, InWave, Life, RegisterInfo, Result, StopReason, TrackedWave, WaveResume, refuse,
};
use crate::host::ThreadId;
use crate::isa::{Lane, WaveId};
use crate::shadow::{self, Callees, CodeMap};

/// The DWARF number of `rip`.
pub const PC: u16 = 16;
/// The DWARF number of `r15`, which stands in for `$lane` in a gdb without XML.
const LANE: u16 = 15;
/// The DWARF numbers of `rax` and `rsp`.
const FIRST_RESULT: u16 = 0;
const STACK_POINTER: u16 = 7;

/// In non-stop mode gdb passes a breakpoint by copying the instruction elsewhere and stepping it
/// there. The wave steps in place, and its PC is shown as gdb expects to find it.
#[derive(Clone, Copy, Debug)]
struct Displacement {
    offset: u64,
    /// gdb takes the PC after a jump as it is, and moves any other back.
    is_jump: bool,
}

#[derive(Debug)]
pub struct WaveThread {
    pub wave: WaveId,
    /// The serial number under which the debugger tracks the wave.
    serial: u64,
    pub(super) threads: LaneThreads,
    /// What the wave's present step is for.
    step: Option<StepMeaning>,
    displacement: Option<Displacement>,
    reentry: Reentry,
    callees: Callees,
}

impl WaveThread {
    pub(super) fn new(tracked: &TrackedWave, id: ThreadId) -> Self {
        Self {
            wave: tracked.info.id,
            serial: tracked.serial,
            threads: LaneThreads::new(id),
            step: None,
            displacement: None,
            reentry: Reentry::default(),
            callees: Callees::default(),
        }
    }

    /// The debugger's record of the wave, unless it has ceased to be this thread's.
    pub fn tracked<'a>(&self, gpu: &'a Gpu) -> Option<&'a TrackedWave> {
        gpu.control.waves().get(self.wave).filter(|tracked| tracked.serial == self.serial)
    }

    /// The record of a wave that gdb may look at, and the lane that one of its threads shows.
    pub fn stopped<'a>(&self, gpu: &'a Gpu, thread: ThreadId) -> Result<(&'a TrackedWave, Lane)> {
        match self.tracked(gpu).filter(|tracked| tracked.life != Life::Exited) {
            Some(tracked) if tracked.is_stopped() => {
                Ok((tracked, self.threads.lane_of(thread).unwrap_or(tracked.lane)))
            }
            Some(_) => refuse("the wave is running"),
            None => refuse("the wave has ended"),
        }
    }

    /// The lane that one of the wave's threads shows, unless the wave has ended.
    pub fn lane(&self, gpu: &Gpu, thread: ThreadId) -> Option<Lane> {
        let tracked = self.tracked(gpu).filter(|tracked| tracked.life == Life::Alive)?;
        Some(self.threads.lane_of(thread).unwrap_or(tracked.lane))
    }

    pub fn is_displaced(&self) -> bool {
        self.displacement.is_some()
    }

    pub(super) fn is_stepping_over(&self) -> bool {
        matches!(self.step, Some(StepMeaning::OverBreakpoint(_)))
    }

    /// `None` if the value cannot be known.
    pub fn read_register(
        &mut self,
        gpu: &mut Gpu,
        thread: ThreadId,
        register: &RegisterInfo,
    ) -> Result<Option<Vec<u8>>> {
        let (tracked, lane) = self.stopped(gpu, thread)?;
        let (life, entry) = (tracked.life, tracked.info.entry);
        let InWave::Disguise(number) = register.in_wave else {
            return if life == Life::Alive {
                gpu.inspector.read_register(self.wave, lane, register)
            } else {
                Ok(None)
            };
        };
        let value = match number {
            PC if self.reentry.stub().is_some() => self.reentry.stub(),
            PC if self.is_displaced() => {
                let pc = if life == Life::Alive {
                    gpu.inspector.pc(self.wave)?
                } else {
                    gpu.inspector.code.tombstone(entry)
                };
                self.displacement.map(|displacement| pc.wrapping_add(displacement.offset))
            }
            _ if life != Life::Alive => {
                shadow::ended_register(gpu.inspector.code.tombstone(entry), number)
            }
            PC => {
                let own = gpu.inspector.read_register(self.wave, lane, register)?;
                let (own, pc) = (own.map(|it| little_endian(&it)), gpu.inspector.pc(self.wave)?);
                // gdb would count a hit of a breakpoint that an inactive lane only waits at.
                let is_early =
                    |own| own != pc && gpu.control.breakpoints.get_or_removed(own).is_some();
                own.map(|own| own + u64::from(is_early(own)))
            }
            _ => {
                if matches!(number, FIRST_RESULT | STACK_POINTER) {
                    gpu.inspector.with_lane(self.wave, lane, |view, code, state| {
                        view.track_calls(code, state, &mut self.callees);
                    })?;
                }
                return gpu.inspector.read_register(self.wave, lane, register);
            }
        };
        Ok(value.map(|value| register.bytes_of(value)))
    }

    /// What to show for a frame's register in a lane that is not in the frame.
    pub fn absent_register(
        &self,
        gpu: &mut Gpu,
        thread: ThreadId,
        register: &RegisterInfo,
    ) -> Option<Vec<u8>> {
        let InWave::Disguise(number) = register.in_wave else { return None };
        let lane = self.lane(gpu, thread)?;
        let value = gpu
            .inspector
            .with_lane(self.wave, lane, |view, _, state| view.absent_register(state, number));
        Some(register.bytes_of(value.ok()??))
    }

    pub fn write_register(
        &mut self,
        gpu: &mut Gpu,
        thread: ThreadId,
        register: &RegisterInfo,
        value: &[u8],
        non_stop: bool,
    ) -> Result<()> {
        let (tracked, lane) = self.stopped(gpu, thread)?;
        let (lanes, number) = (tracked.info.lanes, little_endian(value));
        match register.in_wave {
            InWave::Lane | InWave::Disguise(LANE) => {
                let Some(lane) =
                    u8::try_from(number).ok().map(Lane).filter(|it| lanes.contains(*it))
                else {
                    let last = lanes.iter().count().saturating_sub(1);
                    return refuse(format!("this wave has lanes 0 to {last}"));
                };
                self.threads.set_lane(thread, lane);
                gpu.control.set_focus(self.wave, lane);
                Ok(())
            }
            InWave::Words(file, first) => {
                gpu.inspector.write_registers(self.wave, lane, file, first, value)
            }
            InWave::Disguise(PC) if non_stop => self.displace(gpu, number),
            // With each write of the PC gdb sets `orig_rax` to -1.
            InWave::Nothing if non_stop && number == u64::MAX => Ok(()),
            InWave::Disguise(_) | InWave::Nothing => {
                refuse("a wave's x86 registers are made up, so it cannot jump or return early")
            }
            InWave::ActiveLanes | InWave::Base(_) => refuse("this register is read-only"),
        }
    }

    fn displace(&mut self, gpu: &mut Gpu, to: u64) -> Result<()> {
        let pc = match self.tracked(gpu).filter(|tracked| tracked.life != Life::Alive) {
            Some(tracked) => gpu.inspector.code.tombstone(tracked.info.entry),
            None => gpu.inspector.pc(self.wave)?,
        };
        if to != pc && (gpu.owns_code(to) || gpu.control.breakpoints.get(pc).is_none()) {
            return refuse("a wave cannot jump");
        }
        let placed = gpu.inspector.code.map().find(pc);
        let is_jump = placed.is_some_and(|it| it.shadow.looks_like_jump(pc.wrapping_sub(it.bias)));
        self.displacement =
            (to != pc).then_some(Displacement { offset: to.wrapping_sub(pc), is_jump });
        Ok(())
    }

    /// The user has seen a stop, so no step is under way in a stopped wave.
    pub(super) fn begin_command(&mut self) {
        self.reentry.begin_command();
    }

    pub(super) fn note_continue(&mut self) {
        self.step = None;
        self.displacement = None;
        self.reentry.note_continue();
    }

    /// What the wave should do for a step from `pc`. That goes as far as the next place at which gdb
    /// might stop, since each step costs a round trip, and takes a slow device as long as a run.
    pub(super) fn begin_step(
        &mut self,
        code: &CodeMap,
        pc: u64,
        meaning: StepMeaning,
    ) -> WaveResume {
        let resume = self.reentry.begin_step(code, pc).unwrap_or_else(|| match &meaning {
            StepMeaning::Instruction => WaveResume::Step(pc..pc),
            StepMeaning::Row(row) => WaveResume::Step(rest_of_line(code, row)),
            StepMeaning::OverInlinedCall(row) => {
                WaveResume::Step(inlined_call(code, pc, row).unwrap_or(pc..pc))
            }
            StepMeaning::OverBreakpoint(address) => WaveResume::StepOver(*address),
        });
        self.step = Some(match &resume {
            WaveResume::Step(range) if !range.is_empty() => StepMeaning::Row(range.clone()),
            WaveResume::StepOver(_) => meaning,
            _ => StepMeaning::Instruction,
        });
        resume
    }

    /// Decides where the wave is shown at the stop that is being reported.
    pub(super) fn note_stop(&mut self, gpu: &mut Gpu, reason: &StopReason, non_stop: bool) {
        if !matches!(reason, StopReason::Signal(_)) {
            self.displacement.take_if(|displacement| displacement.is_jump);
        }
        // A single step may be `stepi`. But in non-stop mode gdb 13 takes no other kind.
        let is_by_line = match self.step.take() {
            Some(StepMeaning::Row(_)) => true,
            Some(StepMeaning::Instruction) => non_stop,
            _ => false,
        };
        if is_by_line
            && *reason == StopReason::Stepped
            && let Ok(pc) = gpu.inspector.pc(self.wave)
            && gpu.control.breakpoints.get(pc).is_none()
        {
            self.reentry.end_step(gpu.inspector.code.map(), pc);
        }
    }
}

/// gdb steps a line row by row.
fn rest_of_line(code: &CodeMap, row: &Range<u64>) -> Range<u64> {
    let end = code.find(row.start).map_or(row.end, |placed| {
        placed.shadow.end_of_step(row.end.wrapping_sub(placed.bias)).wrapping_add(placed.bias)
    });
    row.start..end
}

/// The part around `pc` of the outermost inlined call that a row is not in.
fn inlined_call(code: &CodeMap, pc: u64, row: &Range<u64>) -> Option<Range<u64>> {
    let placed = code.find(pc)?;
    let [at, from] = [pc, row.start].map(|address| address.wrapping_sub(placed.bias));
    let call = placed.shadow.inlined_call(at, from)?;
    Some(call.start.wrapping_add(placed.bias)..call.end.wrapping_add(placed.bias))
}
