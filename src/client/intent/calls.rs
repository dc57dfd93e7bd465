//! Tells from the registers that gdb writes whether it calls a function in a host thread, or steps a
//! copy of an instruction.

use crate::host::arch::MAX_INSTRUCTION_SIZE;

/// gdb's copies of instructions start less than this far beyond the program's entry point.
const MAX_COPY_OFFSET: u64 = 32;

/// One of gdb's writes to a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write {
    pub number: usize,
    pub old: u64,
    pub new: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DisplacedStep {
    pub origin: u64,
    pub copy: u64,
    /// A copy that addresses memory relative to the PC borrows a register for that.
    pub borrowed: Option<Write>,
}

/// Whether gdb has prepared an inferior call: it has lowered the stack pointer from `old_stack` to
/// `stack`, and the return address there leads into the space in between.
pub fn is_inferior_call(old_stack: u64, stack: u64, return_address: u64) -> bool {
    stack < return_address && return_address < old_stack
}

/// The displaced step that these writes prepare, if they have moved the PC, whose register has
/// `pc_number`, to just beyond the program's entry point.
pub fn displaced_step(
    writes: &[Write],
    pc_number: usize,
    pc: u64,
    entry: u64,
) -> Option<DisplacedStep> {
    let index = writes.iter().rposition(|write| write.number == pc_number)?;
    let origin = writes[index].old;
    let is_end_of_origin = |write: &Write| {
        (1..=MAX_INSTRUCTION_SIZE as u64).contains(&write.new.wrapping_sub(origin))
            && write.number != pc_number
    };
    let borrowed = writes[..index].last().copied().filter(is_end_of_origin);
    let is_copy = (1..MAX_COPY_OFFSET).contains(&pc.wrapping_sub(entry));
    is_copy.then_some(DisplacedStep { origin, copy: pc, borrowed })
}
