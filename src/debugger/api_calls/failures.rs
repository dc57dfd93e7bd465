//! Looks at the status that each call returns, by a trap at its return address.

use std::collections::HashMap;

use super::functions::Function;
use crate::debugger::breakpoint_sites::{BreakpointSites, Purpose};
use crate::debugger::callers::{self, OwnCaller};
use crate::host::{Host, Pid, ThreadId, arch};

/// The outermost call that each thread is in. What a runtime makes of its own calls is its affair.
#[derive(Default)]
pub struct OpenCalls(HashMap<Pid, OpenCall>);

struct OpenCall {
    /// The PC and the stack pointer after its return.
    end: (u64, u64),
    outcome: Outcome,
}

enum Outcome {
    /// It is in the status that this function will return.
    ToCome(Function),
    /// A failure has been found, and the thread is on its way back to the program's own code.
    Failed(String),
}

impl OpenCalls {
    pub fn clear(&mut self, host: &mut dyn Host, pid: Pid, sites: &mut BreakpointSites) {
        self.0.clear();
        for address in sites.serving(Purpose::Return) {
            let _ = sites.remove(host, pid, address, Purpose::Return);
        }
    }

    pub fn on_call(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        sites: &mut BreakpointSites,
        function: &Function,
    ) {
        let Some(end) = callers::return_place(host, thread) else { return };
        let is_inside = |outer: &OpenCall| callers::is_inside(host, thread, end, outer.end);
        if !self.0.get(&thread.tid).is_some_and(is_inside) {
            self.close(host, thread, sites);
            self.open(
                host,
                thread,
                sites,
                OpenCall { end, outcome: Outcome::ToCome(function.clone()) },
            );
        }
    }

    /// Returns the message for a failure at which the thread is to stop here.
    pub fn on_return(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        sites: &mut BreakpointSites,
    ) -> Option<String> {
        if self.0.get(&thread.tid)?.end != arch::place(host, thread).ok()? {
            return None;
        }
        let function = match self.close(host, thread, sites)?.outcome {
            Outcome::ToCome(function) => function,
            Outcome::Failed(message) => return Some(message),
        };
        let error = function.api.failure(arch::result(host, thread).ok()? as u32)?;
        let OwnCaller { depth, frame, place, goes_on } = OwnCaller::find(host, thread)?;
        let message =
            format!("{} failed with {error}, in {frame}", function.name.trim_start_matches('_'));
        // Where the call ends its line, only a stop inside it shows that line.
        if depth == 0 || !goes_on {
            return Some(message);
        }
        self.open(host, thread, sites, OpenCall { end: place, outcome: Outcome::Failed(message) });
        None
    }

    fn open(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        sites: &mut BreakpointSites,
        call: OpenCall,
    ) {
        if sites.add(host, thread.pid, call.end.0, Purpose::Return).is_ok() {
            self.0.insert(thread.tid, call);
        }
    }

    fn close(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        sites: &mut BreakpointSites,
    ) -> Option<OpenCall> {
        let call = self.0.remove(&thread.tid)?;
        if self.0.values().all(|other| other.end.0 != call.end.0) {
            let _ = sites.remove(host, thread.pid, call.end.0, Purpose::Return);
        }
        Some(call)
    }
}
