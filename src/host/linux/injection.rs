//! Makes a stopped thread execute system calls or code of ours, with no event.
//!
//! No trap or step is used, since the kernel resets a SIGTRAP that the program blocks or ignores.

use nix::errno::Errno;
use nix::sys::ptrace;

use super::Ptrace;
use super::sys::{self, Status};
use crate::host::arch::{RegisterSet, SYSCALL, general};
use crate::host::{Error, Host, Memory, Result, ResumeMode, Signal, ThreadId};

/// The number that no system call has.
const NO_CALL: u64 = u64::MAX;
/// The results of system calls that are errors.
const ERRORS: std::ops::Range<i64> = -4095..0;

impl Ptrace {
    /// Waits for a thread's next stop. Any but those expected is kept to be reported, and is an error.
    fn next_stop(&mut self, id: ThreadId, is_expected: impl Fn(Status) -> bool) -> Result<Status> {
        match sys::wait_for_stop(id.tid).map(|(_, status)| status) {
            Some(status) if is_expected(status) => {
                self.threads.entry(id.tid).and_modify(|thread| thread.note_stop(status));
                Ok(status)
            }
            other => {
                self.put_back = other.map(|status| (id.tid, status));
                Err(Error::process(format!("process {} has been killed, or has gone on", id.pid)))
            }
        }
    }

    /// Takes a thread whose signals are blocked to a stop outside any system call, from which an
    /// interrupted call is restarted. It runs no instruction on the way.
    fn come_to_rest(&mut self, id: ThreadId, mut signal: Option<Signal>) -> Result<()> {
        loop {
            self.with_thread(id, |thread, _| {
                ptrace::interrupt(id.tid)?;
                thread.resume(ResumeMode::Run, signal.take())
            })?;
            let is_expected = |status| is_rest(status) || matches!(status, Status::Signal(_));
            match self.next_stop(id, is_expected)? {
                // SIGSTOP cannot be blocked.
                Status::Signal(unblocked) => signal = Some(unblocked),
                _ => return Ok(()),
            }
        }
    }

    /// Does some work with a thread at rest and its signals blocked. A signal that it was about to get
    /// goes back to its queue. Its registers stay as they were, unless the work says that it has called `exec`.
    fn borrow<T>(
        &mut self,
        id: ThreadId,
        signal: Option<Signal>,
        work: impl FnOnce(&mut Self) -> Result<(T, bool)>,
    ) -> Result<T> {
        let mask = self.with_thread(id, |_, _| sys::signal_mask(id.tid))?;
        self.with_thread(id, |_, _| sys::set_signal_mask(id.tid, u64::MAX))?;
        let result = self.come_to_rest(id, signal).and_then(|()| {
            let saved = self.with_thread(id, |thread, file| {
                thread.registers(file, RegisterSet::General).map(<[u8]>::to_vec)
            })?;
            self.set_word(id, general::SYSCALL_NUMBER, NO_CALL)?;
            let result = work(self);
            if !matches!(result, Ok((_, true))) {
                let restore = |bytes: &mut [u8]| {
                    bytes.copy_from_slice(&saved);
                    Some(())
                };
                self.with_thread(id, |thread, file| {
                    thread.edit_registers(file, RegisterSet::General, restore)
                })?;
            }
            self.come_to_rest(id, None)?;
            result.map(|(value, _)| value)
        });
        self.with_thread(id, |_, _| sys::set_signal_mask(id.tid, mask))?;
        result
    }

    fn set_word(&mut self, id: ThreadId, offset: usize, value: u64) -> Result<()> {
        self.with_thread(id, |thread, _| thread.set_word(offset, value))
    }

    /// Runs a thread to the end of the system call with this number. Says whether that was an `exec`.
    fn run_through_call(&mut self, id: ThreadId, number: u64) -> Result<bool> {
        let (mut is_inside, mut has_execed, mut signal) = (false, false, None);
        loop {
            self.with_thread(id, |thread, _| {
                thread.resume(ResumeMode::RunToSyscall, signal.take())
            })?;
            let is_exec = |status| matches!(status, Status::Event(libc::PTRACE_EVENT_EXEC, _));
            let stop = Status::Signal(Signal(libc::SIGSTOP));
            let is_expected =
                |it| [Status::Syscall, stop].contains(&it) || is_rest(it) || is_exec(it);
            match self.next_stop(id, is_expected)? {
                Status::Syscall if is_inside => return Ok(has_execed),
                Status::Syscall => is_inside = self.word(id, general::SYSCALL_NUMBER)? == number,
                status if is_exec(status) => {
                    has_execed = true;
                    self.adopt(id);
                }
                // It takes effect when the thread is let go, unless a SIGCONT has come by then.
                Status::Signal(stop) => signal = Some(stop),
                _ => {}
            }
        }
    }

    pub(super) fn requeue_signal(&mut self, id: ThreadId, signal: Signal) -> Result<()> {
        self.borrow(id, Some(signal), |_| Ok(((), false)))
    }

    /// The process's other threads must be stopped, since its code is changed meanwhile.
    pub(super) fn inject_call(
        &mut self,
        id: ThreadId,
        number: i64,
        arguments: &[u64],
    ) -> Result<u64> {
        let result = self.borrow(id, None, |host| {
            let (pc, mut code) = (host.pc(id)?, SYSCALL);
            host.read_exact(id.pid, pc, &mut code)?;
            host.set_word(id, general::SYSCALL_RESULT, number as u64)?;
            for (offset, value) in general::SYSCALL_ARGUMENTS.into_iter().zip(arguments) {
                host.set_word(id, offset, *value)?;
            }
            host.write(id.pid, pc, &SYSCALL)?;
            let has_execed = host.run_through_call(id, number as u64);
            if has_execed != Ok(true) {
                host.write(id.pid, pc, &code)?;
            }
            Ok((host.word(id, general::SYSCALL_RESULT)?, has_execed?))
        })?;
        if ERRORS.contains(&(result as i64)) {
            let errno = Errno::from_raw(-(result as i32));
            return Err(Error::request(errno.desc()).with_errno(errno));
        }
        Ok(result)
    }

    pub(super) fn inject_code(&mut self, id: ThreadId, address: u64, argument: u64) -> Result<()> {
        self.borrow(id, None, |host| {
            host.set_word(id, general::PC, address)?;
            host.set_word(id, general::SYSCALL_ARGUMENTS[0], argument)?;
            let flags = host.word(id, general::FLAGS)?;
            host.set_word(id, general::FLAGS, flags & !general::DIRECTION_FLAG)?;
            host.run_through_call(id, NO_CALL).map(|has_execed| ((), has_execed))
        })
    }
}

fn is_rest(status: Status) -> bool {
    matches!(status, Status::Event(libc::PTRACE_EVENT_STOP, _))
}
