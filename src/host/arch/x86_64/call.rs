//! Makes and changes a stopped thread's calls, as the System V ABI has them.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

use super::general::DIRECTION_FLAG;
use super::{PC_NAME, STACK_POINTER_NAME};
use crate::host::{Error, Host, Result, ThreadId};

/// A function may use this much below the stack pointer without moving it.
const RED_ZONE: u64 = 128;
pub(super) const ARGUMENTS: [&str; 6] = ["rdi", "rsi", "rdx", "rcx", "r8", "r9"];

/// Every register of a thread.
#[derive(Debug)]
pub struct Saved(Vec<(String, Vec<u8>)>);

/// The function takes no arguments, and returns to `end`.
pub fn begin_call(host: &mut dyn Host, thread: ThreadId, function: u64, end: u64) -> Result<Saved> {
    let saved = Saved::take(host, thread)?;
    let stack = (saved.stack_pointer().wrapping_sub(RED_ZONE) & !15).wrapping_sub(8);
    host.write(thread.pid, stack, &end.to_le_bytes())?;
    let flags = saved.word("eflags")? & !DIRECTION_FLAG;
    // With no call's number, the kernel does not move the PC back to restart one.
    for (name, value) in
        [("orig_rax", u64::MAX), ("eflags", flags), ("rsp", stack), ("rip", function)]
    {
        let (number, old) = saved.find(name)?;
        host.write_register(thread, number, &value.to_le_bytes()[..old.len()])?;
    }
    Ok(saved)
}

/// For a thread at the start of the system call that ends its process: if that is with success, makes
/// it give `status` instead.
pub fn fail_exit(host: &mut dyn Host, thread: ThreadId, status: u8) -> Result<()> {
    if register(host, thread, "rdi")? as u8 == 0 {
        set_register(host, thread, "rdi", status.into())?;
    }
    Ok(())
}

fn number_of(host: &dyn Host, name: &str) -> Option<usize> {
    host.features().iter().flat_map(|feature| &feature.registers).position(|it| it.name == name)
}

pub fn pc_number(host: &dyn Host) -> Option<usize> {
    number_of(host, PC_NAME)
}

/// A thread's PC and stack pointer.
pub fn place(host: &mut dyn Host, thread: ThreadId) -> Result<(u64, u64)> {
    Ok((host.pc(thread)?, register(host, thread, STACK_POINTER_NAME)?))
}

pub(super) fn set_register(
    host: &mut dyn Host,
    thread: ThreadId,
    name: &str,
    value: u64,
) -> Result<()> {
    let number = number_of(host, name).ok_or_else(|| absent(name))?;
    host.write_register(thread, number, &value.to_le_bytes())
}

pub(super) fn register(host: &mut dyn Host, thread: ThreadId, name: &str) -> Result<u64> {
    let (number, mut bytes) = (number_of(host, name).ok_or_else(|| absent(name))?, [0; 8]);
    host.read_register(thread, number, &mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

/// For a thread at a function's first instruction: the [`place`] to which that will return.
pub fn return_place(host: &mut dyn Host, thread: ThreadId) -> Result<(u64, u64)> {
    let stack = register(host, thread, STACK_POINTER_NAME)?;
    Ok((host.read_u64(thread.pid, stack)?, stack.wrapping_add(8)))
}

/// Where a call keeps its return address, given its caller's stack pointer.
pub fn return_slot(stack_pointer: u64) -> u64 {
    stack_pointer.wrapping_sub(8)
}

/// For a thread at a function's first instruction: one word of its integer arguments.
pub fn argument(host: &mut dyn Host, thread: ThreadId, index: usize) -> Result<u64> {
    if let Some(name) = ARGUMENTS.get(index) {
        return register(host, thread, name);
    }
    let stack = register(host, thread, STACK_POINTER_NAME)?;
    host.read_u64(thread.pid, stack.wrapping_add(8 * (1 + index - ARGUMENTS.len()) as u64))
}

/// For a thread at a function's first instruction: leaves the function out.
pub fn return_at_once(host: &mut dyn Host, thread: ThreadId) -> Result<()> {
    let (pc, stack) = return_place(host, thread)?;
    set_register(host, thread, STACK_POINTER_NAME, stack)?;
    host.set_pc(thread, pc)
}

/// The integer that a function has just returned.
pub fn result(host: &mut dyn Host, thread: ThreadId) -> Result<u64> {
    register(host, thread, "rax")
}

/// A thread is at a copy of the instruction that `code` starts with, or has just executed that copy.
/// Leaves it as the instruction at `origin` would have.
pub fn leave_copy(
    host: &mut dyn Host,
    thread: ThreadId,
    code: &[u8],
    origin: u64,
    copy: u64,
) -> Result<()> {
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let ((pc, stack), length) = (place(host, thread)?, instruction.len() as u64);
    let is_call = instruction.is_call_near() || instruction.is_call_near_indirect();
    if is_call && pc != copy && host.read_u64(thread.pid, stack)? == copy + length {
        host.write(thread.pid, stack, &(origin + length).to_le_bytes())?;
    }
    let is_absolute = matches!(
        instruction.flow_control(),
        FlowControl::IndirectBranch | FlowControl::IndirectCall | FlowControl::Return
    );
    if is_absolute && pc != copy {
        return Ok(());
    }
    host.set_pc(thread, pc.wrapping_sub(copy).wrapping_add(origin))
}

fn absent(name: &str) -> Error {
    Error::request(format!("there is no {name}"))
}

impl Saved {
    pub fn take(host: &mut dyn Host, thread: ThreadId) -> Result<Self> {
        let registers = host.features().iter().flat_map(|feature| &feature.registers);
        let mut saved = Self(registers.map(|it| (it.name.clone(), vec![0; it.size])).collect());
        for (number, (_, value)) in saved.0.iter_mut().enumerate() {
            host.read_register(thread, number, value)?;
        }
        Ok(saved)
    }

    pub fn stack_pointer(&self) -> u64 {
        self.word(STACK_POINTER_NAME).unwrap_or(0)
    }

    pub fn restore(&self, host: &mut dyn Host, thread: ThreadId) -> Result<()> {
        let mut registers = self.0.iter().enumerate();
        registers.try_for_each(|(number, (_, value))| host.write_register(thread, number, value))
    }

    fn find(&self, name: &str) -> Result<(usize, &[u8])> {
        let number = self.0.iter().position(|(other, _)| other == name);
        number.map(|n| (n, &self.0[n].1[..])).ok_or_else(|| absent(name))
    }

    fn word(&self, name: &str) -> Result<u64> {
        Ok(crate::bytes::little_endian(self.find(name)?.1))
    }
}
