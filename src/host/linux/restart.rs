//! Makes a program that has not begun yet start over, with another environment.
//!
//! The loader reads its variables once, so those that a GPU needs must be there from the `exec`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Ptrace;
use crate::host::arch::general;
use crate::host::{Error, Host, Pid, Result, ThreadId, libraries};

pub fn exec_again(host: &mut Ptrace, pid: Pid, variables: &[(OsString, OsString)]) -> Result<()> {
    let id = ThreadId::leader(pid);
    let stack = host.word(id, general::STACK_POINTER)?;
    let (start, block) = exec_block(stack, &name_for_exec(host, pid)?, variables);
    host.write(pid, start, &block)?;
    let file = start + 8 * (variables.len() as u64 + 1);
    // The arguments' pointers are still where the kernel put them, after their count.
    let result = host.inject_call(id, libc::SYS_execve, &[file, stack + 8, start]);
    result
        .map(drop)
        .map_err(|error| Error::request(format!("cannot start process {pid} over: {error}")))
}

/// The name that the program was started by, unless that is a script's.
fn name_for_exec(host: &Ptrace, pid: Pid) -> Result<OsString> {
    let identity = |path: &Path| std::fs::metadata(path).map(|f| (f.dev(), f.ino())).ok();
    let given = libraries::name_at_exec(host, pid)?;
    let is_itself =
        identity(&host.proc_path(pid, "cwd").join(&given)) == identity(&host.proc_path(pid, "exe"));
    Ok(if is_itself { given } else { host.executable(pid)? }.into())
}

/// What goes below the stack pointer, and where: the variables' pointers, the file's name, and
/// the variables.
fn exec_block(stack: u64, file: &OsString, variables: &[(OsString, OsString)]) -> (u64, Vec<u8>) {
    let mut strings = [file.as_bytes(), b"\0"].concat();
    let mut offsets = Vec::new();
    for (name, value) in variables {
        offsets.push((8 * (variables.len() + 1) + strings.len()) as u64);
        strings.extend([name.as_bytes(), b"=", value.as_bytes(), b"\0"].concat());
    }
    let start = stack.wrapping_sub((8 * (variables.len() + 1) + strings.len()) as u64) & !15;
    let pointers = offsets.into_iter().map(|offset| start.wrapping_add(offset)).chain([0]);
    (start, pointers.flat_map(u64::to_le_bytes).chain(strings).collect())
}
