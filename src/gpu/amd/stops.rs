//! Works out why a wave has stopped, and whether the debugger should hear of it.

use super::abi::{self, EventId};
use super::access::MemoryAccess;
use super::code::Code;
use super::library::{Attachment, Location};
use super::memory::{Owner, Owners};
use super::state::StoppedWave;
use super::watch::Watches;
use super::waves::Wave;
use crate::gpu::driver::resume::{self, Goal};
use crate::gpu::driver::run_loop::RunState;
use crate::gpu::{Fault, FaultKind, Reason, Result};
use crate::isa::{LaneMask, Space, WaveState};

/// The library's reasons that end a launch, worst first, with what each raises in the runtime.
#[rustfmt::skip]
const FAULTS: [(u32, FaultKind, i32, &str); 14] = {
    use FaultKind::*;
    use abi::*;
    [
        (WAVE_STOP_REASON_FATAL_HALT, Abort, EXCEPTION_WAVE_ABORT, "the GPU has halted the wave for good"),
        (WAVE_STOP_REASON_ECC_ERROR, Abort, EXCEPTION_WAVE_ABORT, "an ECC error in the GPU's memory"),
        (WAVE_STOP_REASON_ILLEGAL_INSTRUCTION, BadInstruction, EXCEPTION_WAVE_ILLEGAL_INSTRUCTION, "an illegal instruction"),
        (WAVE_STOP_REASON_MEMORY_VIOLATION, BadAccess, EXCEPTION_WAVE_MEMORY_VIOLATION, "an access to memory that the GPU may not use so"),
        (WAVE_STOP_REASON_ADDRESS_ERROR, BadAccess, EXCEPTION_WAVE_ADDRESS_ERROR, "an access outside every address space"),
        (WAVE_STOP_REASON_ASSERT_TRAP, Abort, EXCEPTION_WAVE_TRAP, "the kernel aborted"),
        (WAVE_STOP_REASON_TRAP, Abort, EXCEPTION_WAVE_TRAP, "the kernel executed a trap"),
        (WAVE_STOP_REASON_INT_DIVIDE_BY_0, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "an integer division by zero"),
        (WAVE_STOP_REASON_FP_DIVIDE_BY_0, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "a floating-point division by zero"),
        (WAVE_STOP_REASON_FP_INVALID_OPERATION, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "an invalid floating-point operation"),
        (WAVE_STOP_REASON_FP_OVERFLOW, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "a floating-point overflow"),
        (WAVE_STOP_REASON_FP_UNDERFLOW, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "a floating-point underflow"),
        (WAVE_STOP_REASON_FP_INPUT_DENORMAL, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "a denormal operand"),
        (WAVE_STOP_REASON_FP_INEXACT, Arithmetic, EXCEPTION_WAVE_MATH_ERROR, "an inexact result"),
    ]
};

/// What a wave that has stopped for these causes raises in the runtime, if anything.
pub fn exception(causes: u32) -> i32 {
    FAULTS.iter().find(|fault| causes & fault.0 != 0).map_or(0, |fault| fault.2)
}

/// A wave that has just stopped, and the parts of its session that it takes to tell why.
pub struct StopDecoder<'a> {
    pub wave: &'a mut Wave,
    pub process: &'a Attachment,
    pub code: &'a Code,
    pub owners: &'a mut Owners,
    pub watches: &'a mut Watches,
    pub run: &'a mut RunState<EventId>,
    /// Whether a wave stops just after the access that faults or is watched.
    pub is_precise: bool,
}

impl StopDecoder<'_> {
    /// Updates the wave, and notes each of its stops that the debugger should hear of. Returns
    /// whether the wave stopped by itself, and not on request.
    pub fn decode(mut self) -> Result<bool> {
        let (library, wave) = (&self.process.library, &mut *self.wave);
        let causes = library.info(wave.handle(), abi::WAVE_INFO_STOP_REASON)?;
        let displaced = wave.displaced.take();
        if let Some(step) = displaced {
            library.complete_displaced_step(wave.handle(), step)?;
        }
        let pc = library.info(wave.handle(), abi::WAVE_INFO_PC)?;
        wave.passes_breakpoint &= pc == wave.pc && causes == 0;
        wave.is_stopped = true;
        wave.pc = pc;
        if !wave.info.is_placed() && wave.info.entry == 0 {
            wave.info.entry = pc;
        }
        for reason in self.reasons(causes, displaced.is_some())? {
            self.wave.goal = Goal::Stay;
            self.run.note_stop(self.wave.info.id, reason);
        }
        Ok(causes != 0)
    }

    fn state(&mut self) -> StoppedWave<'_> {
        StoppedWave { process: self.process, owners: self.owners, wave: self.wave }
    }

    /// The access that has stopped the wave, if the GPU is precise and the instruction is known.
    fn last_access(&mut self) -> Result<Option<MemoryAccess>> {
        let code = self.code;
        if self.is_precise { MemoryAccess::last(&mut self.state(), code) } else { Ok(None) }
    }

    fn reasons(&mut self, causes: u32, was_displaced: bool) -> Result<Vec<Reason>> {
        let has = |cause| causes & cause != 0;
        if let Some(&(_, kind, exception, text)) = FAULTS.iter().find(|fault| has(fault.0)) {
            self.wave.exceptions = exception;
            return Ok(vec![Reason::Fault(self.fault(kind, text)?)]);
        }
        let mut reasons = Vec::new();
        if has(abi::WAVE_STOP_REASON_WATCHPOINT) {
            let (wave, access) = (self.wave.info.id, self.last_access()?);
            reasons = self.watches.hits(self.process, wave, access, &mut self.run.events)?;
        }
        if has(abi::WAVE_STOP_REASON_BREAKPOINT) && !was_displaced && self.rewind()? {
            // After a watchpoint the wave meets the breakpoint again, and reports it then.
            self.wave.passes_breakpoint = reasons.is_empty() && self.is_at_breakpoint();
            if self.wave.passes_breakpoint {
                reasons.push(Reason::Breakpoint);
            }
        } else if has(abi::WAVE_STOP_REASON_BREAKPOINT | abi::WAVE_STOP_REASON_DEBUG_TRAP) {
            let text = "the kernel executed a debug trap";
            reasons.push(Reason::Fault(self.fault(FaultKind::DebugTrap, text)?));
        } else if has(abi::WAVE_STOP_REASON_SINGLE_STEP) && reasons.is_empty() {
            reasons.extend(self.after_step()?);
        }
        Ok(reasons)
    }

    fn is_at_breakpoint(&self) -> bool {
        self.code.under_breakpoint(self.wave.pc).is_some()
    }

    /// Puts the wave back on the breakpoint that it has executed, and returns true, unless that is
    /// the program's own. The debugger's may have been removed meanwhile.
    fn rewind(&mut self) -> Result<bool> {
        let architecture = self.wave.architecture;
        let pc = self.wave.pc.wrapping_sub(architecture.pc_adjust);
        let is_ours = self.code.under_breakpoint(pc).is_some()
            || self.code.read(self.process, pc, architecture.trap.len())? != architecture.trap;
        if is_ours {
            let library = &self.process.library;
            library.write_register(self.wave.handle(), architecture.pc, 0, &pc.to_le_bytes())?;
            self.wave.pc = pc;
        }
        Ok(is_ours)
    }

    /// Why a wave that has executed one instruction should stay where it is, if it should.
    fn after_step(&mut self) -> Result<Option<Reason>> {
        let Goal::Step(step) = &self.wave.goal else { return Ok(None) };
        let (library, handle) = (&self.process.library, self.wave.handle());
        let exec = || library.info(handle, abi::WAVE_INFO_EXEC_MASK).map(LaneMask);
        let is_done = resume::has_arrived(step, self.wave.pc, exec)?;
        self.wave.passes_breakpoint = self.is_at_breakpoint();
        Ok(if is_done {
            Some(Reason::Stepped)
        } else {
            self.wave.passes_breakpoint.then_some(Reason::Breakpoint)
        })
    }

    fn fault(&mut self, kind: FaultKind, text: &str) -> Result<Fault> {
        let mut fault = Fault::new(kind, LaneMask::default(), text);
        match kind {
            FaultKind::Abort | FaultKind::DebugTrap => {
                fault.lanes = self.state().exec().unwrap_or_default()
            }
            FaultKind::BadAccess if self.is_precise => self.locate_bad_access(&mut fault)?,
            FaultKind::BadAccess => fault.text += ", here or some instructions before",
            FaultKind::BadInstruction | FaultKind::Arithmetic => {}
        }
        Ok(fault)
    }

    /// Finds the faulting instruction, and the lanes whose address is no memory at all.
    fn locate_bad_access(&mut self, fault: &mut Fault) -> Result<()> {
        let Some(access) = self.last_access()? else { return Ok(()) };
        self.wave.faulting_pc = Some(access.pc);
        let mut faulting = Vec::new();
        for (lane, space, address) in access.addresses.unwrap_or_default() {
            if space == Space::Global && !self.is_memory(address) {
                faulting.push((lane, address));
            }
        }
        if let Some((_, address)) = faulting.first() {
            let verb = if access.writes { "store to" } else { "load from" };
            fault.text = format!("{verb} {address:#x}, which is not device memory");
            fault.lanes = faulting.into_iter().map(|(lane, _)| lane).collect();
        }
        Ok(())
    }

    fn is_memory(&mut self, address: u64) -> bool {
        self.owners.of(address) != Owner::Nobody
            && self.process.read(Location::global(address), &mut [0]).is_ok_and(|count| count == 1)
    }
}
