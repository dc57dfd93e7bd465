//! x86-64: traps, registers, debug registers and instructions.

mod call;
mod debug_registers;
mod detour;
mod dry_run;
mod emulate;
mod flow;
mod operands;
mod redirect;
mod registers;
mod writes;

pub use call::{
    Saved, argument, begin_call, fail_exit, leave_copy, pc_number, place, result, return_at_once,
    return_place, return_slot,
};
pub use debug_registers::DebugRegisters;
pub use detour::Detour;
pub use dry_run::{DryRun, Outcome};
pub use emulate::{Data, MAX_INSTRUCTION_SIZE, emulate};
pub use flow::{bounds, references_into};
pub use redirect::{JUMP_REACH, JUMP_SIZE, Site};
pub use registers::{RegisterFile, RegisterSet, all_features, general};
pub use writes::effect_of_instruction;

/// The PC's name in the target description.
pub const PC_NAME: &str = "rip";
pub const STACK_POINTER_NAME: &str = "rsp";
pub const THREAD_POINTER_NAME: &str = "fs_base";

/// The architecture's name in a target description.
pub const NAME: &str = "i386:x86-64";

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;

/// How many of the features, from the first, a gdb that cannot read descriptions assumes.
pub const ASSUMED_FEATURES: usize = 4;

/// The least memory that has rights of its own.
pub const PAGE: u64 = 1 << 12;

/// `int3`. The kernel leaves the PC after it.
pub const TRAP: [u8; 1] = [0xcc];

/// `int $3`, which programs use and debuggers do not.
pub const LONG_TRAP: [u8; 2] = [0xcd, 0x03];

/// `syscall`.
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Whether this code starts with an instruction that enters the kernel, and so may block.
pub fn is_syscall(code: &[u8]) -> bool {
    matches!(code, [0x0f, 0x05, ..] | [0xcd, 0x80, ..])
}

/// Registers by their numbers in call frame information.
pub mod dwarf {
    pub const FRAME_POINTER: usize = 6;
    pub const STACK_POINTER: usize = 7;
    pub const RETURN_ADDRESS: usize = 16;
}
