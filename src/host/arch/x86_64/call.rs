//! Makes and changes a stopped thread's calls, as the System V ABI has them.

use crate::host::{Error, Host, Result, ThreadId};

/// A function may use this much below the stack pointer without moving it.
const RED_ZONE: u64 = 128;
const DIRECTION_FLAG: u64 = 1 << 10;

/// Every register of a thread.
pub struct Saved(Vec<(String, Vec<u8>)>);

/// The function takes no arguments, and returns to `end`.
pub fn begin_call(host: &mut dyn Host, thread: ThreadId, function: u64, end: u64) -> Result<Saved> {
    let registers = host.features().iter().flat_map(|feature| &feature.registers);
    let mut saved = Saved(registers.map(|spec| (spec.name.clone(), vec![0; spec.size])).collect());
    for (number, (_, value)) in saved.0.iter_mut().enumerate() {
        host.read_register(thread, number, value)?;
    }
    let stack = (saved.word("rsp")?.wrapping_sub(RED_ZONE) & !15).wrapping_sub(8);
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

/// If a thread is at the start of the system call that ends its process with success, makes it give
/// `status` instead.
pub fn fail_exit(host: &mut dyn Host, thread: ThreadId, call: u64, status: u8) -> Result<()> {
    let mut registers = host.features().iter().flat_map(|feature| &feature.registers);
    let is_exit = call == libc::SYS_exit_group as u64;
    let Some(number) = registers.position(|spec| spec.name == "rdi").filter(|_| is_exit) else {
        return Ok(());
    };
    let mut argument = [0; 8];
    host.read_register(thread, number, &mut argument)?;
    if argument[0] == 0 {
        host.write_register(thread, number, &u64::from(status).to_le_bytes())?;
    }
    Ok(())
}

impl Saved {
    pub fn restore(&self, host: &mut dyn Host, thread: ThreadId) -> Result<()> {
        let mut registers = self.0.iter().enumerate();
        registers.try_for_each(|(number, (_, value))| host.write_register(thread, number, value))
    }

    fn find(&self, name: &str) -> Result<(usize, &[u8])> {
        let number = self.0.iter().position(|(other, _)| other == name);
        number.map(|n| (n, &self.0[n].1[..])).ok_or_else(|| Error(format!("there is no {name}")))
    }

    fn word(&self, name: &str) -> Result<u64> {
        Ok(crate::bytes::little_endian(self.find(name)?.1))
    }
}
