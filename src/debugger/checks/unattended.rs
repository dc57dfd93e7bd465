//! What checks find while no client is there: it is printed, and the user's command fails.
//!
//! `wavestub run` has become the program, so the exit status is the program's to give. After a
//! report its system calls are therefore traced, and a status of zero is replaced on its way out.

use std::collections::BTreeSet;

use super::violations::Violations;
use crate::debugger::Debugger;
use crate::host::{Pid, ResumeMode, ThreadId, arch};

/// What the sanitizers for threads give, too.
const STATUS: u8 = 66;

#[derive(Default)]
pub struct Unattended {
    violations: Violations,
    /// The processes that must not end with success.
    failing: BTreeSet<Pid>,
}

impl Unattended {
    /// How a thread is resumed with no client there.
    pub fn motion(&self, pid: Pid) -> ResumeMode {
        if self.failing.contains(&pid) { ResumeMode::RunToSyscall } else { ResumeMode::Run }
    }
}

impl Debugger {
    pub(in crate::debugger) fn report_violations(&mut self) {
        for (pid, fault) in self.backends.take_violations() {
            if self.unattended.violations.is_news(&fault) {
                self.messages.push(self.unattended.violations.describe(&fault));
                self.fail_command(pid);
            }
        }
    }

    /// The user's command may be a script that ignores this process's status, so both fail.
    pub(in crate::debugger) fn fail_command(&mut self, guilty: Pid) {
        for pid in [guilty].into_iter().chain(self.supervision.root) {
            let is_ours = self.supervised.contains_key(&pid)
                || self.process(pid).is_ok_and(|process| process.was_supervised);
            if is_ours && self.unattended.failing.insert(pid) {
                let running = self.supervised.get(&pid).into_iter().flat_map(|it| &it.running);
                running.for_each(|&tid| self.host.pause(ThreadId { pid, tid }));
            }
        }
    }

    /// A thread is at the start of a system call, with no client there.
    pub(in crate::debugger) fn mind_exit_status(&mut self, id: ThreadId, call: u64) {
        if self.unattended.failing.contains(&id.pid)
            && let Err(error) = arch::fail_exit(self.host.as_mut(), id, call, STATUS)
        {
            log::warn!("cannot change the exit status of process {}: {error}", id.pid);
        }
    }
}
