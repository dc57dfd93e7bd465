//! Traces processes for a client that may come, and meanwhile lets them run as if nothing did.
//!
//! A supervised process has no breakpoints and no open GPU, and only a crash stops it. The
//! supervisor shares the debugger's host, and gets its events as [`ForeignEvent`]s. It hands a
//! process to the debugger when a client wants that, and gets it back after a detach.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Result;
use crate::debugger::{Adoption, Debugger, ForeignEvent, Origin, Stacks};
use crate::gpu::VENDORS;
use crate::host::{Event, Host, Pid, ResumeMode, Signal, ThreadId, arch, role};
use crate::sanitizer::FAILURE_STATUS;

/// A thread that takes longer to stop is asleep in the kernel, as on a file server that is down.
const MAX_STOP_TIME: Duration = Duration::from_secs(3);

/// When the supervisor keeps a process stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    /// The next program waits for a client at its first instruction.
    pub holds_start: bool,
    /// A process that crashes waits for a client.
    pub holds_crashes: bool,
    /// Every program stays at its first instruction until it is debugged or released.
    pub holds_new_programs: bool,
}

/// Why a process waits for a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    AtStart,
    Crash(ThreadId, Signal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// The process that supervision began with, before its next `exec`. Under `wavestub run` it has
    /// yet to become the user's command.
    First,
    /// A script or tool that starts the program. Its children are supervised too.
    Wrapper,
    Program,
}

#[derive(Debug)]
struct Supervised {
    role: Role,
    /// Later processes have higher numbers.
    serial: u64,
    running: BTreeSet<Pid>,
    hold: Option<Hold>,
}

/// The state of a process whose threads are kept stopped as they stop.
#[derive(Debug, Default)]
struct Hold {
    /// The stopped threads, each with the signal that it is about to get.
    stopped: Vec<(ThreadId, Option<Signal>)>,
    /// With a reason to wait for a client, [`Supervisor::release`] does not end the hold.
    halt: Option<Halt>,
    /// The process is at its program's first instruction.
    is_at_start: bool,
}

impl Supervised {
    fn halt(&self) -> Option<Halt> {
        self.hold.as_ref()?.halt
    }

    /// Tells the running threads to stop, unless the process is held already.
    fn begin_hold(&mut self, host: &mut dyn Host, pid: Pid) -> &mut Hold {
        if self.hold.is_none() {
            self.pause(host, pid);
        }
        self.hold.get_or_insert_default()
    }

    fn pause(&self, host: &mut dyn Host, pid: Pid) {
        for &tid in &self.running {
            host.pause(ThreadId { pid, tid });
        }
    }
}

#[derive(Debug, Default)]
pub struct Supervisor {
    policy: Policy,
    /// The process that the user's command is.
    root: Option<Pid>,
    processes: BTreeMap<Pid, Supervised>,
    processes_so_far: u64,
    /// The processes that must not end with success, because a check has failed.
    failing: BTreeSet<Pid>,
}

/// Whether a signal would end its program for a mistake. One that the program handles is no crash:
/// some runtimes live on SIGSEGV, and a handler that only prints a backtrace raises its signal again.
pub fn is_crash(host: &dyn Host, id: ThreadId, signal: Signal) -> bool {
    signal.is_crash() && !host.has_handler(id, signal)
}

impl Supervisor {
    /// Begins to trace a running process, and leaves it running.
    pub fn attach(debugger: &mut Debugger, pid: Pid, policy: Policy) -> Result<Self> {
        let events = debugger.host().attach(pid).map_err(|error| error.to_string())?;
        let mut supervisor = Self { policy, root: Some(pid), ..Self::default() };
        supervisor.add(pid, Role::First);
        for (id, event) in events {
            supervisor.handle_event(debugger, id, event);
        }
        Ok(supervisor)
    }

    /// The policy as it now stands: `holds_start` is cleared when a program has been held.
    pub fn policy(&self) -> Policy {
        self.policy
    }

    fn add(&mut self, pid: Pid, role: Role) {
        self.processes_so_far += 1;
        let serial = self.processes_so_far;
        self.processes
            .insert(pid, Supervised { role, serial, running: BTreeSet::new(), hold: None });
    }

    /// Whether the process that the user's command is has not ended.
    pub fn has_root(&self, debugger: &Debugger) -> bool {
        self.root
            .is_some_and(|pid| self.processes.contains_key(&pid) || debugger.origin(pid).is_some())
    }

    /// The first program. While there is none, the newest of the wrappers and their tools.
    pub fn main_process(&self) -> Option<Pid> {
        let programs = self.processes.iter().filter(|(_, process)| process.role != Role::Wrapper);
        let first = programs.min_by_key(|(_, process)| process.serial);
        let newest = || self.processes.iter().max_by_key(|(_, process)| process.serial);
        first.or_else(newest).map(|(pid, _)| *pid)
    }

    /// The programs that do not wait for a client.
    pub fn free_programs(&self) -> Vec<Pid> {
        let is_free =
            |process: &Supervised| process.role == Role::Program && process.halt().is_none();
        self.processes.iter().filter(|(_, process)| is_free(process)).map(|(pid, _)| *pid).collect()
    }

    /// A process that waits for a client.
    pub fn halted(&self) -> Option<(Pid, Halt)> {
        self.processes.iter().find_map(|(pid, process)| Some((*pid, process.halt()?)))
    }

    /// Sees to all that the debugger has left to the supervisor. Call it after anything that may
    /// have taken in host events or detached: the threads concerned stay stopped until then.
    /// Says whether there was anything.
    pub fn handle_events(&mut self, debugger: &mut Debugger) -> bool {
        let mut has_worked = false;
        while let Some(event) = debugger.next_foreign_event() {
            has_worked = true;
            match event {
                ForeignEvent::Host(id, event) => self.handle_event(debugger, id, event),
                ForeignEvent::Returned { pid, threads, signals } => {
                    self.take_back(debugger.host(), pid, &threads, &signals);
                }
            }
        }
        has_worked
    }

    fn take_back(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        threads: &[ThreadId],
        signals: &[(ThreadId, Signal)],
    ) {
        self.add(pid, Role::Program);
        for &id in threads {
            let mut own = signals.iter().filter(|(to, _)| *to == id).map(|(_, signal)| *signal);
            let first = own.next();
            own.for_each(|signal| host.send(id, signal));
            self.resume(host, id, first);
        }
    }

    fn handle_event(&mut self, debugger: &mut Debugger, id: ThreadId, event: Event) {
        let Some(process) = self.processes.get_mut(&id.pid) else { return };
        process.running.remove(&id.tid);
        let host = debugger.host();
        match event {
            Event::Exited(_) => drop(self.processes.remove(&id.pid)),
            Event::ThreadExited { .. } => {
                if let Some(hold) = &mut process.hold {
                    hold.stopped.retain(|(other, _)| *other != id);
                }
            }
            Event::Exec => self.on_exec(debugger, id),
            Event::Signal(signal) => self.on_signal(host, id, signal),
            Event::Trap => {
                let _ = host.pc(id).and_then(|pc| host.set_pc(id, pc + arch::TRAP.len() as u64));
                self.on_signal(host, id, Signal::TRAP);
            }
            Event::Syscall { number, entry: true } => {
                self.replace_exit_status(host, id, number);
                self.resume(host, id, None);
            }
            Event::Cloned(new) => {
                self.resume(host, new, None);
                self.resume(host, id, None);
            }
            Event::Forked { child, .. } => {
                if process.role == Role::Wrapper {
                    self.add(child, Role::Wrapper);
                    self.resume(host, ThreadId::leader(child), None);
                } else {
                    let _ = host.detach(child, &[]);
                }
                self.resume(host, id, None);
            }
            _ => self.resume(host, id, None),
        }
    }

    /// Lets a stopped thread go on, unless its process is held or its job is stopped.
    fn resume(&mut self, host: &mut dyn Host, id: ThreadId, signal: Option<Signal>) {
        let mode = if self.is_failing(id.pid) { ResumeMode::RunToSyscall } else { ResumeMode::Run };
        let Some(process) = self.processes.get_mut(&id.pid) else { return };
        if let Some(hold) = &mut process.hold {
            return hold.stopped.push((id, signal));
        }
        let is_parked = signal.is_none() && host.park(id);
        if is_parked || host.resume(id, mode, signal).is_ok() {
            process.running.insert(id.tid);
        }
    }

    fn on_exec(&mut self, debugger: &mut Debugger, id: ThreadId) {
        let pid = id.pid;
        let name = debugger.host().executable(pid).unwrap_or_default();
        let path = debugger.host().path_to_executable(pid);
        let is_gpu_api = |library: &str| VENDORS.iter().any(|vendor| vendor.is_api(library));
        let is_program = role::is_program(&name, &path, self.root == Some(pid), is_gpu_api);
        if !debugger.prepare_undebugged(pid, &path) {
            self.fail_command(debugger, pid);
        }
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.role = if is_program { Role::Program } else { Role::Wrapper };
        process.running.clear();
        let waits = is_program && std::mem::take(&mut self.policy.holds_start);
        let is_held = waits || (is_program && self.policy.holds_new_programs);
        if is_held || process.hold.is_some() {
            let halt = if waits { Some(Halt::AtStart) } else { process.halt() };
            process.hold = Some(Hold { stopped: Vec::new(), halt, is_at_start: is_held });
        }
        self.resume(debugger.host(), id, None);
    }

    fn on_signal(&mut self, host: &mut dyn Host, id: ThreadId, signal: Signal) {
        if self.policy.holds_crashes
            && is_crash(host, id, signal)
            && let Some(process) = self.processes.get_mut(&id.pid)
        {
            process.begin_hold(host, id.pid).halt.get_or_insert(Halt::Crash(id, signal));
        }
        self.resume(host, id, Some(signal));
    }

    /// Stops a process, and keeps it so. Returns the threads that have not stopped in time.
    fn hold(&mut self, debugger: &mut Debugger, pid: Pid) -> Vec<Pid> {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.begin_hold(debugger.host(), pid);
        }
        let deadline = Instant::now() + MAX_STOP_TIME;
        debugger.wait_for_events(Instant::now());
        loop {
            self.handle_events(debugger);
            let Some(process) = self.processes.get(&pid) else { return Vec::new() };
            if process.running.is_empty() || deadline <= Instant::now() {
                return process.running.iter().copied().collect();
            }
            debugger.wait_for_events(deadline);
        }
    }

    /// Lets a held process go on, unless it waits for a client.
    pub fn release(&mut self, host: &mut dyn Host, pid: Pid) {
        let process = self.processes.get_mut(&pid);
        let hold = process.and_then(|process| process.hold.take_if(|hold| hold.halt.is_none()));
        for (id, signal) in hold.unwrap_or_default().stopped {
            self.resume(host, id, signal);
        }
    }

    /// Lets all that waits for a client go on, as if it had never been stopped.
    pub fn release_halted(&mut self, host: &mut dyn Host) {
        while let Some((pid, _)) = self.halted() {
            if let Some(hold) = self.processes.get_mut(&pid).and_then(|it| it.hold.as_mut()) {
                hold.halt = None;
            }
            self.release(host, pid);
        }
    }

    /// Hands a process to the debugger, stopped and with its GPU open, unless that has it already.
    pub fn begin_debugging(&mut self, debugger: &mut Debugger, pid: Pid) -> Result<()> {
        if debugger.origin(pid).is_some() {
            return Ok(());
        }
        if let Some(tid) = self.hold(debugger, pid).first() {
            self.release(debugger.host(), pid);
            return Err(format!(
                "thread {tid} is asleep in the kernel and cannot be stopped; try again later"
            ));
        }
        let hold = self.processes.remove(&pid).and_then(|process| process.hold);
        let Hold { stopped: threads, halt, is_at_start } = hold.ok_or("the program has ended")?;
        let crash = match halt {
            Some(Halt::Crash(id, signal)) => Some((id, signal)),
            Some(Halt::AtStart) | None => None,
        };
        let result = debugger.adopt(Adoption { pid, threads, crash, is_at_start });
        self.handle_events(debugger);
        result.map_err(|error| error.to_string())
    }

    /// The stacks of a process, supervised or debugged, which is left as it was.
    pub fn stacks(&mut self, debugger: &mut Debugger, pid: Pid) -> Stacks {
        if !self.processes.contains_key(&pid) {
            return debugger.stacks(pid);
        }
        let asleep = self.hold(debugger, pid);
        let hold = self.processes.get(&pid).and_then(|process| process.hold.as_ref());
        let stopped =
            hold.map_or(Vec::new(), |hold| hold.stopped.iter().map(|(id, _)| *id).collect());
        let mut stacks = Stacks::of_host(debugger.host(), pid, &stopped, &asleep);
        // Opening the GPU of a process that has crashed is left to the client that it waits for.
        let may_open_gpu = hold.is_some_and(|hold| hold.halt.is_none())
            && asleep.is_empty()
            && debugger.processes().is_empty()
            && debugger.backends().may_serve(pid);
        if may_open_gpu && self.begin_debugging(debugger, pid).is_ok() {
            stacks.kernels = debugger.kernel_stacks(pid);
            debugger.reset();
            self.handle_events(debugger);
        }
        self.release(debugger.host(), pid);
        stacks
    }

    /// Makes a process in which a check has failed end with [`FAILURE_STATUS`] in place of success.
    /// The user's command may be a script that ignores that status, so it fails too.
    ///
    /// `wavestub run` has become the program, so the status is the program's to give. Its system
    /// calls are therefore traced from now on, and a status of zero is replaced on its way out.
    pub fn fail_command(&mut self, debugger: &mut Debugger, guilty: Pid) {
        for pid in [guilty].into_iter().chain(self.root) {
            let process = self.processes.get(&pid);
            let is_ours = process.is_some() || debugger.origin(pid) == Some(Origin::Adopted);
            if is_ours
                && self.failing.insert(pid)
                && let Some(process) = process
            {
                process.pause(debugger.host(), pid);
            }
        }
    }

    pub fn is_failing(&self, pid: Pid) -> bool {
        self.failing.contains(&pid)
    }

    /// For a thread at the start of a system call: keeps a failing process from ending with success.
    pub fn replace_exit_status(&self, host: &mut dyn Host, id: ThreadId, syscall: u64) {
        if self.is_failing(id.pid)
            && let Err(error) = arch::fail_exit(host, id, syscall, FAILURE_STATUS)
        {
            log::warn!("cannot change the exit status of process {}: {error}", id.pid);
        }
    }

    /// Stops tracing every process. Whatever does not stop is let go by the kernel when the server
    /// exits.
    pub fn detach_all(&mut self, debugger: &mut Debugger) {
        while let Some(&pid) = self.processes.keys().next() {
            self.hold(debugger, pid);
            let hold = self.processes.remove(&pid).and_then(|process| process.hold);
            let stopped = hold.unwrap_or_default().stopped.into_iter();
            let signals: Vec<_> = stopped.filter_map(|(id, signal)| Some((id, signal?))).collect();
            let _ = debugger.host().detach(pid, &signals);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::debugger::{StopEvent, StopReason};
    use crate::gpu::{Backends, Kind};
    use crate::host::Launch;
    use crate::host::fake::{Call, Fake, Op, PID};

    const MAIN: ThreadId = ThreadId { pid: PID, tid: PID };
    const USR1: Signal = Signal(libc::SIGUSR1);

    /// A process that has become its program, and then runs until it is woken.
    fn supervise(policy: Policy) -> (Fake, Debugger, Supervisor) {
        let mut fake = Fake::new(&[(0, Op::Raise(Event::Exec)), (1, Op::Wait)]);
        fake.launch(&Launch::default()).unwrap();
        let mut debugger = Debugger::new(Box::new(fake.clone()), Backends::idle(Kind::None.into()));
        let mut supervisor = Supervisor::attach(&mut debugger, PID, policy).unwrap();
        work(&mut debugger, &mut supervisor);
        (fake, debugger, supervisor)
    }

    fn work(debugger: &mut Debugger, supervisor: &mut Supervisor) {
        debugger.advance(false);
        supervisor.handle_events(debugger);
    }

    #[test]
    fn only_a_crash_stops_a_program_and_it_gets_its_signal_when_released() {
        let (fake, mut debugger, mut supervisor) =
            supervise(Policy { holds_crashes: true, ..Policy::default() });
        for (signal, runs_on) in [(USR1, true), (Signal::SEGV, false)] {
            fake.raise(MAIN, Event::Signal(signal));
            work(&mut debugger, &mut supervisor);
            assert_eq!(fake.is_running(MAIN), runs_on);
        }
        assert_eq!(supervisor.halted(), Some((PID, Halt::Crash(MAIN, Signal::SEGV))));
        supervisor.release_halted(debugger.host());
        let resumes = [USR1, Signal::SEGV].map(|it| Call::Resume(MAIN, ResumeMode::Run, Some(it)));
        assert!(fake.take_calls().ends_with(&resumes));
    }

    #[test]
    fn a_crash_is_the_debuggers_first_stop_and_comes_back_with_the_process() {
        let (fake, mut debugger, mut supervisor) =
            supervise(Policy { holds_crashes: true, ..Policy::default() });
        fake.raise(MAIN, Event::Signal(Signal::SEGV));
        supervisor.begin_debugging(&mut debugger, PID).unwrap();
        let crash = StopEvent { thread: MAIN, reason: StopReason::Signal(Signal::SEGV) };
        assert_eq!(debugger.current_stops(), [crash.into()]);
        debugger.detach(PID).unwrap();
        supervisor.handle_events(&mut debugger);
        let resume = Call::Resume(MAIN, ResumeMode::Run, Some(Signal::SEGV));
        assert_eq!(fake.take_calls().last(), Some(&resume));
        assert_eq!(supervisor.free_programs(), [PID]);
    }

    #[test]
    fn a_program_that_waits_at_its_start_is_not_released_by_a_look_at_it() {
        let (fake, mut debugger, mut supervisor) =
            supervise(Policy { holds_start: true, ..Policy::default() });
        assert_eq!(supervisor.stacks(&mut debugger, PID).threads.len(), 1);
        assert_eq!(supervisor.halted(), Some((PID, Halt::AtStart)));
        assert!(!fake.is_running(MAIN) && !supervisor.policy().holds_start);
    }

    #[test]
    fn a_failing_program_has_its_system_calls_traced() {
        let (fake, mut debugger, mut supervisor) = supervise(Policy::default());
        supervisor.fail_command(&mut debugger, PID);
        work(&mut debugger, &mut supervisor);
        let resume = Call::Resume(MAIN, ResumeMode::RunToSyscall, None);
        assert_eq!(fake.take_calls().last(), Some(&resume));
    }
}
