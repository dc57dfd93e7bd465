//! A call of the debugger's own, which a thread makes just before or after one of the program's.

use super::STACK_POINTER_NAME;
use super::call::{ARGUMENTS, register, return_slot, set_register};
use crate::host::{Host, Result, ThreadId};

/// Besides its arguments, these are all the registers that matter at a function's first instruction
/// or at its return address, if it takes and returns integers.
const KEPT: [&str; 3] = ["rax", STACK_POINTER_NAME, super::PC_NAME];

/// The detour returns to where the program's call does, so the thread's stack reads as usual.
#[derive(Debug)]
pub struct Detour {
    saved: Vec<(&'static str, u64)>,
    /// The PC and the stack pointer after its return.
    pub end: (u64, u64),
}

impl Detour {
    /// The address of `size` bytes of the stack that a detour may use. The size is a multiple of 16,
    /// and `end` is where the program's call returns to.
    pub fn scratch(end: (u64, u64), size: u64) -> u64 {
        end.1.wrapping_sub(size).wrapping_sub(if size > 0 { 16 } else { 0 })
    }

    pub fn begin(
        host: &mut dyn Host,
        thread: ThreadId,
        (pc, stack): (u64, u64),
        function: u64,
        arguments: &[u64],
        scratch_size: u64,
    ) -> Result<Self> {
        let save = |name| Ok((name, register(host, thread, name)?));
        let saved = ARGUMENTS.into_iter().chain(KEPT).map(save).collect::<Result<_>>()?;
        let stack = Self::scratch((pc, stack), scratch_size);
        host.write(thread.pid, return_slot(stack), &pc.to_le_bytes())?;
        for (name, value) in ARGUMENTS.into_iter().zip(arguments) {
            set_register(host, thread, name, *value)?;
        }
        set_register(host, thread, STACK_POINTER_NAME, return_slot(stack))?;
        host.set_pc(thread, function)?;
        Ok(Self { saved, end: (pc, stack) })
    }

    /// Puts a thread that has returned back where it was.
    pub fn finish(self, host: &mut dyn Host, thread: ThreadId) -> Result<()> {
        self.saved.into_iter().try_for_each(|(name, value)| set_register(host, thread, name, value))
    }
}
