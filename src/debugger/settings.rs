//! Which host events a client wants to hear of. Each connection starts with the defaults.

use std::collections::BTreeSet;

use super::api_calls::Interest;
use crate::host::{Host, Pid, Signal, ThreadId};

type LibraryThread = fn(&dyn Host, Pid) -> Option<ThreadId>;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub fork_events: bool,
    pub vfork_events: bool,
    pub exec_events: bool,
    /// Report each thread's start and end.
    pub thread_events: bool,
    /// The client understands that nothing is left running.
    pub nothing_runs_events: bool,
    /// A job that a signal has stopped stays so until SIGCONT, although its threads are resumed.
    pub keeps_jobs_stopped: bool,
    /// The calls into a GPU's runtime that are followed.
    pub calls: Interest,
    /// Names a made-up thread that reports changes in a process's GPU code, if the client needs one.
    pub library_thread: Option<LibraryThread>,
    /// Signals that go to the program without a stop.
    pub passed_signals: BTreeSet<Signal>,
    /// Signals that the program may get when the client is not asked, as on detaching.
    pub program_signals: Option<BTreeSet<Signal>>,
}

impl Settings {
    pub(super) fn program_may_get(&self, signal: Signal) -> bool {
        match &self.program_signals {
            Some(signals) => signals.contains(&signal),
            None => signal != Signal::TRAP && signal != Signal::INT,
        }
    }
}

/// The system calls at which a process stops.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Syscalls {
    #[default]
    None,
    All,
    Only(BTreeSet<u64>),
}

impl Syscalls {
    pub(super) fn contains(&self, number: u64) -> bool {
        *self == Self::All || matches!(self, Self::Only(numbers) if numbers.contains(&number))
    }
}
