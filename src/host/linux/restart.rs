//! Makes a program that has not begun yet start over, with another environment.
//!
//! The loader reads its variables once, so those that a GPU needs must be there from the `exec`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Ptrace;
use super::sys::{self, Status};
use crate::host::arch::{SYSCALL, general};
use crate::host::{Error, Host, Memory, Pid, Result, ResumeMode, Signal, ThreadId, libraries};

impl Ptrace {
    pub(super) fn exec_again(
        &mut self,
        pid: Pid,
        variables: &[(OsString, OsString)],
    ) -> Result<()> {
        let id = ThreadId::leader(pid);
        // At the exec event the call has yet to return, which would overwrite a register.
        if self.threads.get(&pid).is_some_and(|thread| !thread.takes_signal) {
            self.step_quietly(id)?;
        }
        let (pc, stack) = (self.word(id, general::PC)?, self.word(id, general::STACK_POINTER)?);
        let (start, block) = exec_block(stack, &self.name_for_exec(pid)?, variables);
        self.write(pid, start, &block)?;
        let mut code = SYSCALL;
        self.read_exact(pid, pc, &mut code)?;
        self.write(pid, pc, &SYSCALL)?;
        let file = start + 8 * (variables.len() as u64 + 1);
        // The arguments' pointers are still where the kernel put them, after their count.
        self.set_call(id, [libc::SYS_execve as u64, file, stack + 8, start])?;
        if self.step_quietly(id)? {
            return Ok(());
        }
        let errno = nix::errno::Errno::from_raw(-(self.word(id, general::SYSCALL_RESULT)? as i32));
        self.write(pid, pc, &code)?;
        self.set_call(id, [0; 4])?;
        self.set_pc(id, pc)?;
        Err(Error::request(format!("cannot start process {pid} over: {}", errno.desc()))
            .with_errno(errno))
    }

    /// The name that the program was started by, unless that is a script's.
    fn name_for_exec(&self, pid: Pid) -> Result<OsString> {
        let identity = |path: &Path| std::fs::metadata(path).map(|f| (f.dev(), f.ino())).ok();
        let given = libraries::name_at_exec(self, pid)?;
        let is_itself = identity(&self.proc_path(pid, "cwd").join(&given))
            == identity(&self.proc_path(pid, "exe"));
        Ok(if is_itself { given } else { self.executable(pid)? }.into())
    }

    pub(super) fn set_call(&mut self, id: ThreadId, values: [u64; 4]) -> Result<()> {
        let mut words =
            [general::SYSCALL_RESULT].into_iter().chain(general::SYSCALL_ARGUMENTS).zip(values);
        self.with_thread(id, |thread, _| words.try_for_each(|(at, word)| thread.set_word(at, word)))
    }

    /// Takes one step, and says whether that was an `exec`. Signals are sent again afterwards.
    pub(super) fn step_quietly(&mut self, id: ThreadId) -> Result<bool> {
        let (mut has_execed, mut postponed) = (false, Vec::new());
        loop {
            self.with_thread(id, |thread, _| thread.resume(ResumeMode::Step, None))?;
            match sys::wait_for_stop(id.tid).map(|(_, status)| status) {
                Some(Status::Signal(Signal::TRAP)) => break,
                Some(Status::Signal(signal)) if !postponed.contains(&signal) => {
                    postponed.push(signal)
                }
                Some(Status::Event(libc::PTRACE_EVENT_EXEC, _)) => {
                    has_execed = true;
                    self.adopt(id);
                }
                Some(Status::Event(libc::PTRACE_EVENT_STOP, _)) => {}
                other => {
                    self.put_back = other.map(|status| (id.tid, status));
                    return Err(Error::process(format!("process {} has ended", id.pid)));
                }
            }
        }
        self.with_thread(id, |thread, _| {
            thread.takes_signal = true;
            postponed.into_iter().try_for_each(|signal| sys::send_signal(id.tid, signal))
        })?;
        Ok(has_execed)
    }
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
