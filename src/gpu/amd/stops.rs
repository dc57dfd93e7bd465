//! Works out why a wave has stopped, and whether the debugger should hear of it.

use super::abi;
use super::access::MemoryAccess;
use super::library::Location;
use super::memory::Owner;
use super::session::Session;
use crate::gpu::driver::resume::{self, Goal};
use crate::gpu::{Fault, FaultKind, Reason, Result, Stop};
use crate::isa::{LaneMask, Space, WaveId, WaveState};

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

impl Session {
    /// A wave has stopped or ended. Returns whether it did so by itself.
    pub fn note_stop(&mut self, handle: abi::WaveId) -> Result<bool> {
        let id = WaveId(handle.0);
        if !self.waves.add(&self.process, &self.agents, handle)? {
            self.note_end(id);
            return Ok(false);
        }
        let (library, wave) = (&self.process.library, self.waves.get_mut(id)?);
        let causes = library.info(handle, abi::WAVE_INFO_STOP_REASON)?;
        let displaced = wave.displaced.take();
        displaced.map_or(Ok(()), |step| library.put_back(handle, step))?;
        let pc = library.info(handle, abi::WAVE_INFO_PC)?;
        wave.passes_breakpoint &= pc == wave.pc && causes == 0;
        (wave.is_stopped, wave.pc) = (true, pc);
        if !wave.info.is_placed() && wave.info.entry == 0 {
            wave.info.entry = pc;
        }
        let reasons = self.reasons(id, causes, displaced.is_some())?;
        if !reasons.is_empty() {
            self.waves.get_mut(id)?.goal = Goal::Stay;
        }
        self.stops.extend(reasons.into_iter().map(|reason| Stop { wave: id, reason }));
        Ok(causes != 0)
    }

    fn reasons(&mut self, id: WaveId, causes: u32, was_displaced: bool) -> Result<Vec<Reason>> {
        let has = |cause| causes & cause != 0;
        if let Some(&(_, kind, exception, text)) = FAULTS.iter().find(|fault| has(fault.0)) {
            self.waves.get_mut(id)?.exceptions = exception;
            return Ok(vec![Reason::Fault(self.fault(id, kind, text)?)]);
        }
        let mut reasons =
            if has(abi::WAVE_STOP_REASON_WATCHPOINT) { self.watch_hits(id)? } else { Vec::new() };
        if has(abi::WAVE_STOP_REASON_BREAKPOINT) && !was_displaced && self.back_up(id)? {
            let wave = self.waves.get_mut(id)?;
            // After a watchpoint it meets the breakpoint again, and reports it then.
            wave.passes_breakpoint =
                reasons.is_empty() && self.code.under_breakpoint(wave.pc).is_some();
            reasons.extend(wave.passes_breakpoint.then_some(Reason::Breakpoint));
        } else if has(abi::WAVE_STOP_REASON_BREAKPOINT | abi::WAVE_STOP_REASON_DEBUG_TRAP) {
            let text = "the kernel executed a debug trap";
            reasons.push(Reason::Fault(self.fault(id, FaultKind::DebugTrap, text)?));
        } else if has(abi::WAVE_STOP_REASON_SINGLE_STEP) && reasons.is_empty() {
            reasons.extend(self.after_step(id)?);
        }
        Ok(reasons)
    }

    /// Puts a wave back on the breakpoint that it has executed, unless that is the program's own.
    /// Ours may have been taken out meanwhile.
    fn back_up(&mut self, id: WaveId) -> Result<bool> {
        let wave = self.waves.get_mut(id)?;
        let (architecture, pc) =
            (wave.architecture, wave.pc.wrapping_sub(wave.architecture.pc_adjust));
        let is_ours = self.code.under_breakpoint(pc).is_some()
            || self.code.read(&self.process, pc, architecture.trap.len())? != architecture.trap;
        if is_ours {
            self.process.library.write_register(
                wave.handle(),
                architecture.pc,
                0,
                &pc.to_le_bytes(),
            )?;
            wave.pc = pc;
        }
        Ok(is_ours)
    }

    fn after_step(&mut self, id: WaveId) -> Result<Option<Reason>> {
        let wave = self.waves.get_mut(id)?;
        let Goal::Step(step) = &wave.goal else { return Ok(None) };
        let exec =
            || self.process.library.info(wave.handle(), abi::WAVE_INFO_EXEC_MASK).map(LaneMask);
        let is_done = resume::has_arrived(step, wave.pc, exec)?;
        wave.passes_breakpoint = self.code.under_breakpoint(wave.pc).is_some();
        Ok(if is_done {
            Some(Reason::Stepped)
        } else {
            wave.passes_breakpoint.then_some(Reason::Breakpoint)
        })
    }

    fn fault(&mut self, id: WaveId, kind: FaultKind, text: &str) -> Result<Fault> {
        let mut fault = Fault::new(kind, LaneMask::default(), text);
        match kind {
            FaultKind::Abort | FaultKind::DebugTrap => {
                fault.lanes = self.stopped(id)?.exec().unwrap_or_default()
            }
            FaultKind::BadAccess if self.is_precise => self.blame(id, &mut fault)?,
            FaultKind::BadAccess => fault.text += ", here or some instructions before",
            FaultKind::BadInstruction | FaultKind::Arithmetic => {}
        }
        Ok(fault)
    }

    /// Finds the instruction, and the lanes whose address is no memory at all.
    fn blame(&mut self, id: WaveId, fault: &mut Fault) -> Result<()> {
        let Some(access) = MemoryAccess::last(self, id)? else { return Ok(()) };
        self.waves.get_mut(id)?.guilty_pc = Some(access.pc);
        let mut guilty = Vec::new();
        for (lane, space, address) in access.addresses.unwrap_or_default() {
            let is_memory = |this: &mut Self| {
                this.owners.of(address) != Owner::Nobody
                    && this.process.read(Location::global(address), &mut [0]).is_ok_and(|n| n == 1)
            };
            if space == Space::Global && !is_memory(self) {
                guilty.push((lane, address));
            }
        }
        if let Some((_, address)) = guilty.first() {
            let verb = if access.writes { "store to" } else { "load from" };
            fault.text = format!("{verb} {address:#x}, which is not device memory");
            fault.lanes = guilty.into_iter().map(|(lane, _)| lane).collect();
        }
        Ok(())
    }
}
