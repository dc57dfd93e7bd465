//! What the supervisor knows of one process.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use crate::debugger::Arrival;
use crate::gpu::{Alarm, FaultWatch, Keeper};
use crate::host::role::Role;
use crate::host::shim::{Call, Shim};
use crate::host::{Host, Pid, ProcessHandle, Result, Signal, ThreadId};

/// Why a process waits for a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    AtStart,
    Crash(ThreadId, Signal),
}

/// Why a process is traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It is to be left as soon as all its threads can be stopped.
    Over,
    /// It is about to call `exec`, or to crash.
    Awaited,
    /// The loader has yet to map the C library, beside which the shim goes.
    Loading,
    /// No shim could tell of its children, or of its end.
    Lasting,
}

/// The state of a process whose threads are kept stopped as they stop.
#[derive(Debug, Default)]
pub struct Hold {
    /// The stopped threads, each with the signal that it is about to get.
    pub stopped: Vec<(ThreadId, Option<Signal>)>,
    /// With a reason to wait for a client, the hold does not end at a release.
    pub halt: Option<Halt>,
    pub arrival: Arrival,
}

#[derive(Debug)]
pub struct Tracing {
    pub purpose: Purpose,
    pub running: BTreeSet<Pid>,
    /// The threads that have not stopped in time. When one does, the process can be left.
    pub asleep: Vec<Pid>,
    pub hold: Option<Hold>,
    /// How many threads have had the shim call for their crashes, and have yet to get their signals.
    pub crashes_due: usize,
    /// The threads that have got a crash's signal meanwhile. The shim changes what that does at any
    /// moment, so they wait for the last.
    pub crashed: Vec<(ThreadId, Option<Signal>)>,
}

impl Tracing {
    pub fn new(purpose: Purpose, running: impl IntoIterator<Item = Pid>) -> Self {
        Self {
            purpose,
            running: running.into_iter().collect(),
            asleep: Vec::new(),
            hold: None,
            crashes_due: 0,
            crashed: Vec::new(),
        }
    }

    /// Tells the running threads to stop, unless the process is held already.
    pub fn begin_hold(&mut self, host: &mut dyn Host, pid: Pid) -> &mut Hold {
        if self.hold.is_none() {
            self.pause(host, pid);
        }
        let hold = self.hold.get_or_insert_default();
        hold.stopped.append(&mut self.crashed);
        hold
    }

    pub fn pause(&self, host: &mut dyn Host, pid: Pid) {
        for &tid in &self.running {
            host.pause(ThreadId { pid, tid });
        }
    }
}

pub struct Supervised {
    pub role: Role,
    /// Later processes have higher numbers.
    pub serial: u64,
    pub handle: ProcessHandle,
    /// `None` while the process runs by itself, or the debugger has it.
    pub tracing: Option<Tracing>,
    pub shim: Option<Shim>,
    /// The process's GPU must be open for its faults to be seen.
    pub needs_open_gpu: bool,
    pub watched: Option<Watched>,
}

/// The watch that sees a process's faults with no open GPU.
pub struct Watched {
    pub watch: Box<dyn FaultWatch>,
    pub alarm: Option<Alarm>,
    /// The debugger has the process, because of the alarm.
    pub is_taken: bool,
    /// The calls of its shim that wait until the alarm is over.
    pub deferred: Vec<Call>,
    /// When to kill a process that may never hear of its fault.
    pub deadline: Option<Instant>,
    pub keeper: Rc<Keeper>,
}

impl Watched {
    pub fn new(watch: Box<dyn FaultWatch>) -> Self {
        let (deferred, keeper) = Default::default();
        Self { watch, alarm: None, is_taken: false, deferred, deadline: None, keeper }
    }
}

impl Supervised {
    pub fn hold(&self) -> Option<&Hold> {
        self.tracing.as_ref()?.hold.as_ref()
    }

    pub fn shim_sees_exit(&self) -> bool {
        self.shim.as_ref().is_some_and(|shim| shim.sees_exit)
    }

    pub fn halt(&self) -> Option<Halt> {
        self.hold()?.halt
    }

    /// Begins to trace the process, unless it is traced, and leaves it running.
    pub fn trace(&mut self, host: &mut dyn Host, pid: Pid) -> Result<&mut Tracing> {
        let tracing = match self.tracing.take() {
            Some(tracing) => tracing,
            None => Tracing::new(Purpose::Over, host.seize(pid)?),
        };
        // The process may have become a program that must not be traced from its start.
        self.shim.take_if(|shim| !shim.is_there(host, pid));
        Ok(self.tracing.insert(tracing))
    }
}

/// The thread to run the shim's code in: the main one, which alone gets its stack.
pub fn helper(
    stopped: &mut [(ThreadId, Option<Signal>)],
) -> Option<&mut (ThreadId, Option<Signal>)> {
    stopped.iter_mut().min_by_key(|(id, _)| id.tid != id.pid)
}
