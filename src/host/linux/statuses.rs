//! Collects what `waitpid` has to say about any thread, and asks as seldom as it can.
//!
//! To answer, the kernel walks through all traced threads until it finds one with a status.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{self, SigSet};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::sys::{self, Status};

/// Asking each thread in turn costs about as much as this many of the kernel's walks.
const WALKS_BEFORE_ROUND: u32 = 32;

pub struct Statuses {
    /// A SIGCHLD is pending whenever a thread may have a status.
    child_signals: SignalFd,
    /// How many walks in a row have found something.
    walks: u32,
    /// The threads that are still to be asked in turn.
    round: Vec<Pid>,
}

impl Statuses {
    /// Blocks SIGCHLD, so call it before starting any thread.
    pub fn new() -> nix::Result<Self> {
        sys::hear_of_children()?;
        let mask = SigSet::from(signal::SIGCHLD);
        mask.thread_block()?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let child_signals = SignalFd::with_flags(&mask, flags)?;
        Ok(Self { child_signals, walks: 0, round: Vec::new() })
    }

    pub fn notifier(&self) -> BorrowedFd<'_> {
        self.child_signals.as_fd()
    }

    pub fn next(
        &mut self,
        block: bool,
        threads: impl Iterator<Item = Pid>,
    ) -> Option<(Pid, Status)> {
        if self.walks == WALKS_BEFORE_ROUND {
            self.walks = 0;
            self.round = threads.collect();
        }
        while let Some(tid) = self.round.pop() {
            if let Some(status) = sys::wait(Some(tid), false) {
                return Some(status);
            }
        }
        // The signal is taken before the walk, so that no wake-up is lost in between.
        let is_due = block || matches!(self.child_signals.read_signal(), Ok(Some(_)));
        let status = is_due.then(|| sys::wait(None, block)).flatten();
        self.walks = if status.is_some() { self.walks + 1 } else { 0 };
        // One signal may stand for many threads.
        if status.is_some() && !block {
            let _ = signal::kill(Pid::this(), signal::SIGCHLD);
        }
        status
    }
}
