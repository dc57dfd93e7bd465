//! Stands in for a client that has left programs running in non-stop mode, or for the sake of its
//! lasting commands.
//!
//! The programs get their signals, fork and end as they would alone. A thread that meets anything
//! else waits for the next client, and the others go on.

use crate::debugger::{Action, Debugger, Report, Selector, StopReason, ThreadRef};
use crate::host::{Exit, Pid};

/// How many stops are dealt with at once, so that a busy program cannot keep a new client out.
const MAX_STOPS_AT_ONCE: usize = 256;

/// Takes over from a client. `left_running` is a process that the client has detached from.
pub fn begin(debugger: &mut Debugger, left_running: Option<Pid>) {
    if let Some(pid) = left_running {
        debugger.set_non_stop(true);
        debugger.resume(&[Action::continuing(Selector::Process(pid), None)]);
    }
}

/// Deals with the stops that are due, and returns the exits among them.
pub fn advance(debugger: &mut Debugger) -> Vec<Exit> {
    let mut exits = Vec::new();
    for _ in 0..MAX_STOPS_AT_ONCE {
        let Some(Report { thread, reason }) = debugger.advance(true) else { break };
        debugger.report_arrived();
        let ThreadRef::Host(thread) = thread else { continue };
        let signal = match reason {
            StopReason::Exited(exit) => {
                exits.push(exit);
                continue;
            }

            StopReason::Halted
            | StopReason::Stepped
            | StopReason::Breakpoint { .. }
            | StopReason::Watch { .. } => continue,
            StopReason::Signal(signal) => Some(signal),
            StopReason::Forked { child, .. } => {
                let _ = debugger.detach(child);
                None
            }
            _ => None,
        };
        debugger.resume(&[Action::continuing(Selector::Thread(thread), signal)]);
    }
    exits
}
