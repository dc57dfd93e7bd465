//! Makes a stopped thread execute a system call of ours, with no event.

use super::Ptrace;
use super::sys::{self, Status};
use crate::host::arch::general;
use crate::host::{Error, Result, ResumeMode, Signal, ThreadId};

impl Ptrace {
    /// Sets the number of a system call and its first three arguments.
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
