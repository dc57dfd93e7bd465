//! Says why a thread has stopped, and starts one again.

use super::modules::{self, set_trap};
use super::registers::{
    ALL_CAUSES, BREAKPOINT_OR_STEP, CAUSES, ILLEGAL_OPCODE, INTERRUPTS, MODES, PAGE_FAULT,
    PASS_BREAKPOINT, Registers, SOFTWARE_EXCEPTION,
};
use super::session::Session;
use super::state::StoppedThread;
use super::threads::{Position, ThreadState};
use crate::gpu::driver::resume::{self, Goal};
use crate::gpu::{Error, Fault, FaultKind, Reason, Result};
use crate::isa::intel::registers::{Base, INSTRUCTION_POINTER};
use crate::isa::{self, Lane, LaneMask, WaveId, WaveState};

impl Session {
    /// Takes in the thread in a slot, if one has stopped there.
    pub fn note_stop(&mut self, position: Position) -> Result<()> {
        if self.threads.at(position).is_some_and(|thread| thread.is_stopped()) {
            return Ok(());
        }
        let gpu = &self.gpus[position.0];
        let mut registers = Registers::new(gpu, position.1);
        let causes = match registers.word(gpu, CAUSES) {
            Ok(causes) => causes,
            Err(error @ isa::Error::Lost(_)) => return Err(error.into()),
            // The driver refuses the registers of a slot where no thread has stopped.
            Err(_) => return Ok(()),
        };
        let has_yet_to_pass = registers.word(gpu, MODES)? & PASS_BREAKPOINT != 0;
        let offset = registers.word(gpu, INSTRUCTION_POINTER)?;
        let pc = registers.base(gpu, Base::Instruction)?.wrapping_add(offset.into());
        let pc = self.modules.find(pc).map_or(pc, |(_, own)| own);
        let known = self.threads.at(position).map(|thread| thread.info.id);
        let is_same = self.threads.is_same(gpu, position, &mut registers)?;
        let (id, state, has_moved) = match known.filter(|_| is_same) {
            Some(id) => {
                let thread = self.threads.all.get_mut(&id).ok_or_else(Error::wave_ended)?;
                thread.registers = registers;
                let state = std::mem::replace(&mut thread.state, ThreadState::Stopped);
                (id, state, std::mem::replace(&mut thread.pc, pc) != pc)
            }
            None => {
                if let Some(id) = known {
                    self.note_end(id);
                }
                let gpu = &self.gpus[position.0];
                let thread = self.threads.add(gpu, position, registers, pc, &self.modules)?;
                thread.goal = if self.run.runs_all() { Goal::Run } else { Goal::Stay };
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

    /// Notes a stop for the debugger. A breakpoint is reported in the form of address in which the
    /// client has set it, and if in both, then in the form that is not the module's own.
    fn report(&mut self, id: WaveId, reason: Reason) {
        let Some(thread) = self.threads.all.get_mut(&id) else { return };
        let forms = self.modules.breakpoint(thread.pc).filter(|_| reason == Reason::Breakpoint);
        if let Some(form) = forms.and_then(|forms| forms.iter().max_by_key(|it| **it != thread.pc))
        {
            thread.form = form.wrapping_sub(thread.pc);
        }
        thread.goal = Goal::Stay;
        thread.passes_breakpoint = true;
        self.run.note_stop(id, reason);
    }

    /// Why a thread has stopped, if the debugger should hear of it. `state` is the one that it had.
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
            return fault(FaultKind::BadAccess, "a page fault, at or before this instruction");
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
                let mut wave = StoppedThread { gpu: &self.gpus[thread.position.0], thread };
                resume::has_arrived(&step, shown, || wave.exec())?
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
                set_trap(gpu, end, true).map(|()| ThreadState::Crossing(end))?
            }
            (Goal::Step(_), None) if !ends => ThreadState::Stepping,
            _ => ThreadState::Running,
        };
        let traps = self.modules.breakpoint(thread.pc).is_some()
            || next.is_some_and(|next| next.has_breakpoint());
        let mut word = |register| thread.registers.word(gpu, register);
        let passes = if traps && thread.passes_breakpoint { PASS_BREAKPOINT } else { 0 };
        let steps = if state == ThreadState::Stepping { BREAKPOINT_OR_STEP } else { 0 };
        let modes = (word(MODES)? & !PASS_BREAKPOINT) | passes;
        let words = [(MODES, modes), (CAUSES, (word(CAUSES)? & !ALL_CAUSES) | steps)];
        thread.registers.write(gpu, &words, Lane(0))?;
        thread.state = state;
        drop(ahead);
        // No event tells of a thread's end.
        if ends {
            self.note_end(id);
        }
        Ok(true)
    }

    /// Takes out the trap at the end of a chain, unless another thread is on its way there.
    fn leave_crossing(&mut self, end: u64) -> Result<()> {
        let is_needed = self.threads.all.values().any(|it| it.state == ThreadState::Crossing(end));
        if is_needed { Ok(()) } else { self.modules.write(&self.gpus, end) }
    }

    pub fn note_end(&mut self, id: WaveId) {
        // Another thread may take the slot.
        self.may_have_unseen_threads = true;
        if let Some(thread) = self.threads.remove(id) {
            self.run.note_end(id, &thread.goal);
        }
    }

    /// Takes in that these threads have ended, and with them perhaps their launches.
    pub fn note_ends(&mut self, ended: Vec<WaveId>) {
        for id in ended {
            self.note_end(id);
        }
        self.threads.forget_ended_launches();
    }
}
