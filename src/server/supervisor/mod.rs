//! Looks after processes for a client that may come, and meanwhile leaves them alone.
//!
//! A process is traced only for moments: through an `exec`, at a crash, and for a look at its stacks.
//! In between it has a [shim](crate::host::shim), which calls when one of those is due. The
//! supervisor shares the debugger's host, and gets its events as `ForeignEvent`s. It hands a process to
//! the debugger when a client wants that, and gets it back after a detach.

mod events;
mod process;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub use process::Halt;
use process::{Hold, Purpose, Supervised, Tracing, helper};

use super::Result;
use super::verdict::Verdict;
use crate::debugger::{Adoption, Arrival, Debugger, Stacks};
use crate::gpu::{Alarm, Wakeups};
use crate::host::role::Role;
use crate::host::shim::{Duties, Installation, Shims};
use crate::host::{Host, Pid, ProcessHandle, Signal, ThreadId};

/// A thread that takes longer to stop is asleep in the kernel, as on a file server that is down.
const MAX_STOP_TIME: Duration = Duration::from_secs(3);
/// How often a kernel that cannot tell of a process's end is asked.
const END_CHECK: Duration = Duration::from_millis(250);

/// When the supervisor keeps a process stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// The next program waits for a client at its first instruction.
    pub holds_start: bool,
    /// A process that crashes waits for a client.
    pub holds_crashes: bool,
    /// Kernels' faults on hardware are looked for.
    pub watches_gpus: bool,
}

#[derive(Default)]
pub struct Supervisor {
    policy: Policy,
    /// The process that the user's command is, until it has ended.
    root: Option<Pid>,
    processes: BTreeMap<Pid, Supervised>,
    processes_so_far: u64,
    /// The traced processes that are to be stopped and left.
    leaving: BTreeSet<Pid>,
    /// `None` if the processes get no shim, and are not followed.
    shims: Option<Shims>,
    /// When to ask the watches for faults.
    next_check: Option<Instant>,
    pub verdict: Verdict,
}

/// Whether a signal would end its program for a mistake. One that the program handles is no crash:
/// some runtimes live on SIGSEGV, and a handler that only prints a backtrace raises its signal again.
pub fn is_crash(host: &dyn Host, id: ThreadId, signal: Signal) -> bool {
    signal.is_crash() && !host.has_handler(id, signal)
}

impl Supervisor {
    /// For a process that is already the user's program. It is traced only for a client.
    pub fn of_program(pid: Pid) -> Self {
        let mut supervisor = Self { root: Some(pid), ..Self::default() };
        supervisor.add(pid, Role::Program);
        supervisor
    }

    /// For a process that is about to become the user's command. It is traced until it has.
    pub fn of_command(
        debugger: &mut Debugger,
        pid: Pid,
        policy: Policy,
        verdict: Verdict,
    ) -> Result<Self> {
        let shims = Shims::new().map_err(|error| format!("cannot make a socket: {error}"))?;
        let mut supervisor = Self { policy, shims: Some(shims), verdict, ..Self::of_program(pid) };
        supervisor.await_event(debugger.host(), pid).map_err(|error| error.to_string())?;
        Ok(supervisor)
    }

    fn add(&mut self, pid: Pid, role: Role) -> &mut Supervised {
        self.processes_so_far += 1;
        let (serial, handle) = (self.processes_so_far, ProcessHandle::open(pid));
        let (tracing, shim, watched) = (None, None, None);
        let process =
            Supervised { role, serial, handle, tracing, shim, needs_open_gpu: false, watched };
        self.processes.entry(pid).insert_entry(process).into_mut()
    }

    fn remove(&mut self, pid: Pid) {
        self.processes.remove(&pid);
        self.verdict.forget(pid);
        self.root.take_if(|root| *root == pid);
    }

    fn tracing(&mut self, pid: Pid) -> Option<&mut Tracing> {
        self.processes.get_mut(&pid)?.tracing.as_mut()
    }

    /// Whether the process that the user's command is has not ended.
    pub fn has_root(&self) -> bool {
        self.root.is_some()
    }

    /// The first program. While there is none, the newest of the wrappers and their tools.
    pub fn main_process(&self) -> Option<Pid> {
        let programs = self.processes.iter().filter(|(_, process)| process.role == Role::Program);
        let first = programs.min_by_key(|(_, process)| process.serial);
        let others = self.processes.iter().filter(|(_, process)| process.role != Role::Helper);
        first.or_else(|| others.max_by_key(|(_, process)| process.serial)).map(|(pid, _)| *pid)
    }

    /// Takes in a process that uses a GPU. The child of a fork is unknown until then.
    pub fn take_in_child(&mut self, pid: Pid) {
        if !self.processes.contains_key(&pid) {
            self.add(pid, Role::Helper);
        }
    }

    /// Whether a process is one whose crashes are of interest.
    pub fn is_watched(&self, pid: Pid) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.role != Role::Helper)
    }

    /// The programs whose GPUs should be open, and that do not wait for a client.
    pub fn programs_with_gpus(&self) -> Vec<Pid> {
        let is_due = |process: &Supervised| process.needs_open_gpu && process.halt().is_none();
        self.processes.iter().filter(|(_, process)| is_due(process)).map(|(pid, _)| *pid).collect()
    }

    /// The processes that wait for a client.
    pub fn halted(&self) -> impl Iterator<Item = (Pid, Halt)> {
        self.processes.iter().filter_map(|(pid, process)| Some((*pid, process.halt()?)))
    }

    /// Adds what [`Supervisor::serve`] waits for.
    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        wakeups.readable.extend(self.shims.iter().flat_map(|shims| shims.listener.poll_fds()));
        for due in self.alarms().map(|_| Instant::now()).chain(self.next_check) {
            wakeups.no_later_than(due.saturating_duration_since(Instant::now()));
        }
        for (pid, process) in &self.processes {
            if self.awaits_exit(*pid) && process.tracing.is_none() && !process.shim_sees_exit() {
                wakeups.no_later_than(END_CHECK);
            }
            match process.handle.poll_fd() {
                Some(end) => wakeups.readable.push(end),
                None => wakeups.no_later_than(END_CHECK),
            }
        }
    }

    /// Stops a process, and keeps it so. Returns the threads that have not stopped in time.
    fn hold(&mut self, debugger: &mut Debugger, pid: Pid) -> Result<Vec<Pid>> {
        let process = self.processes.get_mut(&pid).ok_or("the program has ended")?;
        let tracing = process.trace(debugger.host(), pid).map_err(|error| error.to_string())?;
        tracing.begin_hold(debugger.host(), pid);
        let deadline = Instant::now() + MAX_STOP_TIME;
        debugger.wait_for_events(Instant::now());
        loop {
            self.take_events(debugger);
            let tracing = self.tracing(pid).ok_or("the program has ended")?;
            if tracing.running.is_empty() || deadline <= Instant::now() {
                tracing.asleep = tracing.running.iter().copied().collect();
                return Ok(tracing.asleep.clone());
            }
            // A thread that has called `vfork` stops only once its child's shim has had an answer.
            self.answer_calls(debugger);
            debugger.wait_for_events(deadline.min(Instant::now() + Duration::from_millis(5)));
        }
    }

    /// Lets a held process go on, untraced if it can, unless it waits for a client.
    pub fn release(&mut self, debugger: &mut Debugger, pid: Pid) {
        let Some(tracing) = self.tracing(pid) else { return };
        let Some(Hold { mut stopped, .. }) = tracing.hold.take_if(|hold| hold.halt.is_none())
        else {
            return;
        };
        if tracing.running.is_empty() && matches!(tracing.purpose, Purpose::Over | Purpose::Loading)
        {
            let purpose = self.prepare_to_leave(debugger, pid, &mut stopped);
            let Some(process) = self.processes.get_mut(&pid) else { return };
            process.tracing = (purpose != Purpose::Over).then(|| Tracing::new(purpose, []));
            if process.tracing.is_none() {
                return detach(debugger.host(), pid, &stopped);
            }
        } else if tracing.asleep.is_empty() && tracing.purpose == Purpose::Over {
            self.leaving.insert(pid);
        }
        for (id, signal) in stopped {
            self.resume(debugger.host(), id, signal);
        }
    }

    /// Gives a stopped process an active shim. Returns why it must still be traced, if it must.
    fn prepare_to_leave(
        &mut self,
        debugger: &mut Debugger,
        pid: Pid,
        stopped: &mut [(ThreadId, Option<Signal>)],
    ) -> Purpose {
        let duties = self.duties(debugger, pid);
        let host = debugger.host();
        let is_dying = stopped.iter().any(|(id, it)| it.is_some_and(|it| is_crash(host, *id, it)));
        let (Some(process), Some(shims), Some((id, signal)), false) =
            (self.processes.get_mut(&pid), &mut self.shims, helper(stopped), is_dying)
        else {
            return Purpose::Over;
        };
        if process.role == Role::Container {
            return Purpose::Lasting;
        }
        if process.shim.is_none() {
            match shims.install(host, *id, signal, duties) {
                Installation::Done(shim) => process.shim = Some(shim),
                Installation::TooEarly if !Shims::is_past_loader(host, *id) => {
                    return Purpose::Loading;
                }
                Installation::TooEarly | Installation::Unsupported => {}
            }
        }
        process.shim.take_if(|shim| shim.set_active(host, *id, signal, true).is_err());
        let is_blind = (process.shim.is_none() && process.role == Role::Wrapper)
            || (!process.shim_sees_exit() && self.verdict.awaits_exit(pid, self.root));
        if is_blind { Purpose::Lasting } else { Purpose::Over }
    }

    fn duties(&self, debugger: &Debugger, pid: Pid) -> Duties {
        let role = self.processes.get(&pid).map_or(Role::Helper, |process| process.role);
        let is_root = self.root == Some(pid);
        let has_checks = debugger.backends().request().has_checks();
        let starts_programs = !matches!(role, Role::Program | Role::Helper);
        let watches_gpus = self.policy.watches_gpus;
        Duties {
            tag: starts_programs.into(),
            crashes: (self.policy.holds_crashes && role != Role::Helper) || (has_checks && is_root),
            // Each child of a program on the software GPU must get the right variables.
            children: starts_programs || watches_gpus || debugger.backends().software().is_some(),
            exit: has_checks || watches_gpus || (is_root && self.policy.holds_start),
            libraries: watches_gpus && !starts_programs,
        }
    }

    /// Lets a process that waits for a client go on, as if it had never been stopped.
    pub fn release_halted(&mut self, debugger: &mut Debugger, pid: Pid) {
        if let Some(hold) = self.tracing(pid).and_then(|tracing| tracing.hold.as_mut()) {
            hold.halt = None;
        }
        if self.hold(debugger, pid).is_ok() {
            self.release(debugger, pid);
        }
    }

    /// Hands a process to the debugger, stopped and with its GPU open, unless that has it already.
    pub fn begin_debugging(&mut self, debugger: &mut Debugger, pid: Pid) -> Result<()> {
        if debugger.origin(pid).is_some() {
            return Ok(());
        }
        if let Some(tid) = self.hold(debugger, pid)?.first() {
            self.release(debugger, pid);
            return Err(format!(
                "thread {tid} is asleep in the kernel and cannot be stopped; try again later"
            ));
        }
        let process = self.processes.get_mut(&pid).ok_or("the program has ended")?;
        let hold = process.tracing.take().and_then(|tracing| tracing.hold);
        let Hold { stopped: mut threads, halt, mut arrival } = hold.unwrap_or_default();
        if process.watched.as_ref().is_some_and(|it| it.alarm == Some(Alarm::LastChance)) {
            arrival = Arrival::PastGpu;
        }
        if let Some((shim, (id, signal))) = process.shim.as_ref().zip(helper(&mut threads))
            && let Err(error) = shim.set_active(debugger.host(), *id, signal, false)
        {
            log::info!("cannot turn off the shim of process {pid}: {error}");
        }
        let crash = match halt {
            Some(Halt::Crash(id, signal)) => Some((id, signal)),
            Some(Halt::AtStart) | None => None,
        };
        let result = debugger.adopt(Adoption { pid, threads, crash, arrival });
        self.handle_events(debugger);
        result.map_err(|error| error.to_string())
    }

    /// The stacks of a process, supervised or debugged, which is left as it was.
    pub fn stacks(&mut self, debugger: &mut Debugger, pid: Pid) -> Result<Stacks> {
        if debugger.origin(pid).is_some() {
            return Ok(debugger.stacks(pid));
        }
        let asleep = self.hold(debugger, pid)?;
        let hold = self.processes.get(&pid).and_then(Supervised::hold);
        let stopped = Vec::from_iter(hold.iter().flat_map(|hold| &hold.stopped).map(|(id, _)| *id));
        let mut stacks = Stacks::of_host(debugger.host(), pid, &stopped, &asleep);
        // Opening the GPU of a process that has crashed is left to the client that it waits for.
        let may_open_gpu = hold
            .is_some_and(|hold| hold.halt.is_none() && hold.arrival == Arrival::Running)
            && asleep.is_empty()
            && debugger.processes().is_empty()
            && debugger.backends().may_serve(pid);
        if may_open_gpu && self.begin_debugging(debugger, pid).is_ok() {
            stacks.kernels = debugger.kernel_stacks(pid);
            debugger.reset();
            self.handle_events(debugger);
        }
        self.release(debugger, pid);
        Ok(stacks)
    }

    /// Makes a process in which a check has failed, and the user's command, end with a failure.
    pub fn fail_command(&mut self, debugger: &mut Debugger, guilty: Pid) {
        self.verdict.fail(guilty);
        for pid in [guilty].into_iter().chain(self.root) {
            self.watch_exit(debugger, pid);
        }
    }

    /// Traces the system calls of a process that would end with a wrong success, if its shim cannot
    /// see to that.
    fn watch_exit(&mut self, debugger: &mut Debugger, pid: Pid) {
        if self.awaits_exit(pid)
            && debugger.origin(pid).is_none()
            && let Some(process) = self.processes.get_mut(&pid).filter(|it| !it.shim_sees_exit())
            && process.tracing.as_ref().is_none_or(|it| it.purpose == Purpose::Over)
            && self.verdict.would_fail(debugger.backends())
            && let Ok(tracing) = process.trace(debugger.host(), pid)
        {
            tracing.purpose = Purpose::Lasting;
            tracing.pause(debugger.host(), pid);
        }
    }

    /// Whether the system calls of a process with no shim must be traced, for its exit.
    pub fn awaits_exit(&self, pid: Pid) -> bool {
        self.verdict.awaits_exit(pid, self.root)
    }

    /// Stops tracing every process. Whatever does not stop is let go by the kernel when the server
    /// exits. The shims find nobody from now on, and so do nothing.
    pub fn detach_all(&mut self, debugger: &mut Debugger) {
        self.shims = None;
        while let Some(&pid) = self.processes.keys().next() {
            if self.tracing(pid).is_some() && self.hold(debugger, pid).is_ok() {
                let hold = self.tracing(pid).and_then(|tracing| tracing.hold.take());
                detach(debugger.host(), pid, &hold.unwrap_or_default().stopped);
            }
            self.remove(pid);
        }
    }
}

fn detach(host: &mut dyn Host, pid: Pid, stopped: &[(ThreadId, Option<Signal>)]) {
    let signals = stopped.iter().filter_map(|(id, signal)| Some((*id, (*signal)?)));
    let _ = host.detach(pid, &Vec::from_iter(signals));
}
