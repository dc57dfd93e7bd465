//! Says why a thread has stopped, and starts one again.

use super::modules::{self, mark};
use super::session::Session;
use super::state::{Registers, Stopped};
use super::threads::{Position, ThreadState};
use crate::gpu::driver::resume::{self, Goal};
use crate::gpu::{Error, Fault, FaultKind, Reason, Result, Stop};
use crate::isa::intel::registers::{Base, CONTROL, INSTRUCTION_POINTER, special};
use crate::isa::{self, Lane, LaneMask, Register, WaveId, WaveState};

const MODES: Register = special(CONTROL, 0);
const CAUSES: Register = special(CONTROL, 1);
/// The words that only run control may change.
pub const CONTROLS: [Register; 2] = [CAUSES, INSTRUCTION_POINTER];

/// In `MODES`: the next instruction does not trap.
const PASS_BREAKPOINT: u32 = 1 << 15;
/// In `CAUSES`. Left set, it asks for a step.
const BREAKPOINT_OR_STEP: u32 = 1 << 31;
const INTERRUPTS: u32 = 1 << 30 | 1 << 26;
const PAGE_FAULT: u32 = 1 << 16;
const ILLEGAL_OPCODE: u32 = 1 << 28;
const SOFTWARE_EXCEPTION: u32 = 1 << 29;
/// All that the driver takes for causes.
const ALL_CAUSES: u32 = 0xfce1_0000;

fn failed(error: isa::Error) -> Error {
    Error::Request(error.to_string())
}

impl Session {
    /// Takes in the thread in a position, if one has stopped there.
    pub fn note_stop(&mut self, position: Position) -> Result<()> {
        if self.threads.at(position).is_some_and(|thread| thread.is_stopped()) {
            return Ok(());
        }
        let gpu = &self.gpus[position.0];
        let mut registers = Registers::new(gpu, position.1);
        let Ok(causes) = registers.word(gpu, CAUSES) else { return Ok(()) };
        let has_yet_to_pass = registers.word(gpu, MODES).map_err(failed)? & PASS_BREAKPOINT != 0;
        let offset = registers.word(gpu, INSTRUCTION_POINTER).map_err(failed)?;
        let pc =
            registers.base(gpu, Base::Instruction).map_err(failed)?.wrapping_add(offset.into());
        let pc = self.modules.find(pc).map_or(pc, |(_, own)| own);
        let known = self.threads.at(position).map(|thread| thread.info.id);
        let is_same = self.threads.is_same(gpu, position, &mut registers).map_err(failed)?;
        let (id, state, has_moved) = match known.filter(|_| is_same) {
            Some(id) => {
                let thread = self.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
                thread.registers = registers;
                let state = std::mem::replace(&mut thread.state, ThreadState::Stopped);
                (id, state, std::mem::replace(&mut thread.pc, pc) != pc)
            }
            None => {
                known.into_iter().for_each(|id| self.note_end(id));
                let (gpu, goal) = (&self.gpus[position.0], self.goal_of_others());
                let added = self.threads.add(gpu, position, registers, pc, &self.modules);
                let thread = added.map_err(failed)?;
                thread.goal = goal;
                (thread.info.id, ThreadState::Running, true)
            }
        };
        if let ThreadState::Crossing(end) = state {
            self.leave_crossing(end)?;
        }
        let reason = self.reason(id, causes, state, has_moved)?;
        let thread = self.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
        // An interrupt may come before the instruction that the thread was to pass.
        thread.passes_breakpoint = has_yet_to_pass && !has_moved;
        if let Some(reason) = reason {
            self.report(id, reason);
        }
        Ok(())
    }

    /// A breakpoint is reported in the form in which the client has set it, and if in both, then in
    /// the one that it had to ask for.
    fn report(&mut self, id: WaveId, reason: Reason) {
        let Some(thread) = self.threads.all.get_mut(&id) else { return };
        let forms = self.modules.breakpoint(thread.pc).filter(|_| reason == Reason::Breakpoint);
        if let Some(form) = forms.and_then(|forms| forms.iter().max_by_key(|it| **it != thread.pc))
        {
            thread.form = form.wrapping_sub(thread.pc);
        }
        (thread.goal, thread.passes_breakpoint) = (Goal::Stay, true);
        self.stops.push(Stop { wave: id, reason });
    }

    fn reason(
        &mut self,
        id: WaveId,
        causes: u32,
        state: ThreadState,
        has_moved: bool,
    ) -> Result<Option<Reason>> {
        let thread = self.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
        let fault = |kind, text: &str| Ok(Some(Reason::Fault(Fault::new(kind, LaneMask(0), text))));
        let others = causes & ALL_CAUSES & !(BREAKPOINT_OR_STEP | INTERRUPTS);
        if others & PAGE_FAULT != 0 {
            let text = self.page_fault.as_deref().unwrap_or("a page fault");
            return fault(FaultKind::BadAccess, &format!("{text}, at or before this instruction"));
        } else if others & ILLEGAL_OPCODE != 0 {
            return fault(FaultKind::BadInstruction, "an illegal instruction");
        } else if others & SOFTWARE_EXCEPTION != 0 {
            return fault(FaultKind::Abort, "a software exception, as from a failed assertion");
        } else if others != 0 {
            return fault(FaultKind::Abort, &format!("an exception: cr0.1 is {causes:#x}"));
        } else if causes & BREAKPOINT_OR_STEP == 0 {
            return Ok(None);
        }
        let has_stepped = match state {
            ThreadState::Stepping => has_moved || causes & INTERRUPTS == 0,
            ThreadState::Crossing(end) => thread.pc == end,
            ThreadState::Running | ThreadState::Stopped => false,
        };
        let (pc, shown) = (thread.pc, thread.shown_pc());
        let is_done = match thread.goal.clone() {
            Goal::Step(step) => {
                let mut wave = Stopped { gpu: &self.gpus[thread.position.0], thread };
                resume::has_arrived(&step, shown, || wave.exec()).map_err(failed)?
            }
            Goal::Run | Goal::Stay => false,
        };
        match (has_stepped, is_done) {
            (true, true) => Ok(Some(Reason::Stepped)),
            (false, _) if state == ThreadState::Stepping => Ok(None),
            _ if self.modules.breakpoint(pc).is_some() => Ok(Some(Reason::Breakpoint)),
            _ if self.modules.traps_by_itself(pc) => {
                fault(FaultKind::DebugTrap, "a breakpoint in the kernel's own code")
            }
            // A step that goes on, a breakpoint that has gone, or a false alarm of a DG2 or PVC.
            _ => Ok(None),
        }
    }

    /// Tells a stopped thread how to go on, and says whether it may now be resumed.
    pub fn prepare(&mut self, id: WaveId) -> Result<bool> {
        let thread = self.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
        let gpu = &self.gpus[thread.position.0];
        if self.modules.breakpoint(thread.pc).is_some() && !thread.passes_breakpoint {
            self.report(id, Reason::Breakpoint);
            return Ok(false);
        }
        let mut ahead = self.modules.built(thread.pc).peekable();
        let next = match (ahead.peek(), &thread.goal) {
            (None, Goal::Step(_)) => Some(modules::fetch(gpu, thread.pc)?),
            (next, _) => next.copied(),
        };
        let ends = next.is_some_and(|next| next.ends_thread());
        let after_chain = next.filter(|next| next.is_chained()).and_then(|_| {
            ahead.find(|instruction| !instruction.is_chained()).map(|last| last.end())
        });
        let state = match (&thread.goal, after_chain) {
            (Goal::Step(_), Some(end)) => {
                mark(gpu, end, true).map(|()| ThreadState::Crossing(end))?
            }
            (Goal::Step(_), None) if !ends => ThreadState::Stepping,
            _ => ThreadState::Running,
        };
        let traps = self.modules.breakpoint(thread.pc).is_some()
            || next.is_some_and(|next| next.has_breakpoint());
        let mut word = |register| thread.registers.word(gpu, register).map_err(failed);
        let passes = if traps && thread.passes_breakpoint { PASS_BREAKPOINT } else { 0 };
        let steps = if state == ThreadState::Stepping { BREAKPOINT_OR_STEP } else { 0 };
        let modes = word(MODES)? & !PASS_BREAKPOINT | passes;
        let words = [(MODES, modes), (CAUSES, word(CAUSES)? & !ALL_CAUSES | steps)];
        thread.registers.write(gpu, &words, Lane(0)).map_err(failed)?;
        thread.state = state;
        drop(ahead);
        // No event tells of a thread's end.
        if ends {
            self.note_end(id);
        }
        Ok(true)
    }

    /// Takes out the trap at the end of a chain, unless another thread is on its way there.
    pub fn leave_crossing(&mut self, end: u64) -> Result<()> {
        let is_needed = self.threads.all.values().any(|it| it.state == ThreadState::Crossing(end));
        if is_needed { Ok(()) } else { self.modules.write(&self.gpus, end) }
    }

    pub fn note_end(&mut self, id: WaveId) {
        // Another may take its slot.
        self.may_have_unseen_threads = true;
        if self.threads.remove(id).is_some_and(|thread| matches!(thread.goal, Goal::Step(_))) {
            self.stops.push(Stop { wave: id, reason: Reason::Ended });
        }
    }
}
