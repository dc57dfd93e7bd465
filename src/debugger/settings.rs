//! What a client can do and wants to hear of. Each connection starts with the defaults.

use std::collections::BTreeSet;

use crate::host::Signal;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only the thread that has something to report stops.
    pub non_stop: bool,
    /// The client reads target descriptions and XML lists.
    pub reads_xml: bool,
    /// Whether the client tells bfloat16 from half in debug information.
    pub knows_bfloat16: bool,
    /// It reads the list of libraries whenever it is told to, whatever probes the loader has.
    pub ignores_probes: bool,
    /// It does not say whose memory it means, so it is shown only the wave that has just stopped.
    pub has_one_view: bool,
    /// It keeps the memory that it has read even after it has written a register.
    pub keeps_memory: bool,
    pub fork_events: bool,
    pub vfork_events: bool,
    pub exec_events: bool,
    /// Report each thread's start and end.
    pub thread_events: bool,
    /// The client understands that nothing is left running.
    pub nothing_runs_events: bool,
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
