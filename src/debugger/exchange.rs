//! Where the exchange of resumes and stops with the client stands.

use std::collections::BTreeSet;

use super::events::{Report, Resumption, ThreadRef};
use super::process_table::ProcessTable;
use crate::host::Pid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// One thread's stop stops them all.
    AllStop {
        /// The client has resumed threads, and waits for one stop.
        is_awaiting: bool,
        /// A Ctrl-C has come, and the user has seen no stop since.
        is_interrupted: bool,
    },
    /// Only the thread that has something to report stops.
    NonStop {
        /// The thread whose stop is on its way to the client. No other is sent meanwhile.
        in_flight: Option<ThreadRef>,
    },
}

const ALL_STOP: Mode = Mode::AllStop { is_awaiting: false, is_interrupted: false };

#[derive(Debug)]
pub struct Exchange {
    mode: Mode,
    last_stop: Option<Report>,
    /// The last request may not be answered by a change in a GPU's code.
    defers_library_stops: bool,
    /// The processes whose exits the client is to hear of only when it resumes them.
    withholding: BTreeSet<Pid>,
    /// A request that only a GPU in its past has had, and that is for the rest once that is over.
    pub postponed: Option<Resumption>,
}

impl Default for Exchange {
    fn default() -> Self {
        Self {
            mode: ALL_STOP,
            last_stop: None,
            defers_library_stops: false,
            withholding: BTreeSet::new(),
            postponed: None,
        }
    }
}

impl Exchange {
    pub fn is_non_stop(&self) -> bool {
        matches!(self.mode, Mode::NonStop { .. })
    }

    /// Asking for the present mode changes nothing.
    pub fn set_non_stop(&mut self, enabled: bool) {
        if enabled != self.is_non_stop() {
            self.mode = if enabled { Mode::NonStop { in_flight: None } } else { ALL_STOP };
        }
    }

    pub fn is_awaiting(&self) -> bool {
        matches!(self.mode, Mode::AllStop { is_awaiting: true, .. })
    }

    /// Does nothing in non-stop mode.
    pub fn set_awaiting(&mut self, value: bool) {
        if let Mode::AllStop { is_awaiting, .. } = &mut self.mode {
            *is_awaiting = value;
        }
    }

    pub fn is_interrupted(&self) -> bool {
        matches!(self.mode, Mode::AllStop { is_interrupted: true, .. })
    }

    /// Does nothing in non-stop mode.
    pub fn set_interrupted(&mut self, value: bool) {
        if let Mode::AllStop { is_interrupted, .. } = &mut self.mode {
            *is_interrupted = value;
        }
    }

    pub fn in_flight(&self) -> Option<ThreadRef> {
        match self.mode {
            Mode::NonStop { in_flight } => in_flight,
            Mode::AllStop { .. } => None,
        }
    }

    /// Does nothing in all-stop mode.
    pub fn set_in_flight(&mut self, thread: Option<ThreadRef>) {
        if let Mode::NonStop { in_flight } = &mut self.mode {
            *in_flight = thread;
        }
    }

    /// The stop that was reported last.
    pub fn last_stop(&self) -> Option<&Report> {
        self.last_stop.as_ref()
    }

    pub fn set_last_stop(&mut self, event: Option<Report>) {
        self.last_stop = event;
    }

    pub fn note_resume(&mut self, resumption: &Resumption, processes: &ProcessTable) {
        self.set_awaiting(true);
        self.defers_library_stops = resumption.defers_library_stops && !self.is_non_stop();
        // No second request to stop releases the exit of a process that has ended.
        self.withholding.retain(|pid| {
            !resumption.touches(*pid) || (resumption.only_stops(*pid) && processes.has_exited(*pid))
        });
        if resumption.withholds_exits {
            let stopped = processes.iter().map(|process| process.pid());
            self.withholding.extend(
                stopped.filter(|pid| resumption.touches(*pid) && resumption.only_stops(*pid)),
            );
        }
    }

    pub fn defers_library_stops(&self) -> bool {
        self.defers_library_stops
    }

    /// The processes that have ended, of which the client must not hear yet. gdb 13 loses count of its
    /// stops if a process that it has stopped for itself gives another.
    pub fn withheld_exits(&self, processes: &ProcessTable) -> Vec<Pid> {
        self.withholding
            .iter()
            .copied()
            .filter(|pid| processes.has_exited_while_stopped(*pid))
            .collect()
    }

    /// Drops what was under way with a client that has gone. The mode stays, and so does the
    /// knowledge that threads run.
    pub fn forget_client(&mut self) {
        self.set_interrupted(false);
        self.set_in_flight(None);
        self.defers_library_stops = false;
        self.withholding.clear();
    }
}
