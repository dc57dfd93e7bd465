//! Processes that are traced for a client who may come, and meanwhile run as if they were not.
//!
//! A tended process has no breakpoints and no open GPU, and only a crash stops it. It becomes an
//! ordinary process of the debugger's when it is taken over, and is tended again after a detach.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{Debugger, Result, StopEvent, StopReason, refuse};
use crate::gpu::{AttachKind, VENDORS};
use crate::host::linux::has_handler;
use crate::host::{Event, Pid, Signal, ThreadId, role};

/// A thread that takes longer to stop is asleep in the kernel, as on a file server that is down.
const STOP_LIMIT: Duration = Duration::from_secs(3);

/// Why a process waits for a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    AtStart,
    Crash(ThreadId, Signal),
}

#[derive(Debug, Default)]
pub(super) struct Supervised {
    /// A wrapper's children are tended too, and a program's are not.
    pub is_program: bool,
    /// Later ones have higher numbers.
    pub serial: u64,
    pub running: BTreeSet<Pid>,
    /// While it is held, its stopped threads, each with the signal that it is about to get.
    pub stopped: Option<Vec<(ThreadId, Option<Signal>)>>,
    pub halt: Option<Halt>,
    /// It is held at its first instruction.
    pub is_fresh: bool,
    /// It is still `wavestub run`, which has yet to become the user's command.
    pub is_starter: bool,
}

#[derive(Debug, Default)]
pub struct Supervision {
    /// The process that the user's command is.
    pub(super) root: Option<Pid>,
    /// The next program is held at its first instruction.
    pub holds_start: bool,
    pub holds_crashes: bool,
    pub(super) serial: u64,
}

/// A signal that the program handles is no crash: some runtimes live on SIGSEGV, and a handler that
/// only prints a backtrace raises its signal again.
pub(super) fn is_crash(id: ThreadId, signal: Signal) -> bool {
    signal.is_crash() && !has_handler(id.tid, signal)
}

impl Debugger {
    /// Begins to trace a running process, and leaves it running.
    pub fn supervise(&mut self, pid: Pid) -> Result<()> {
        let events = self.host.attach(pid)?;
        self.supervision.root = Some(pid);
        self.begin_supervising(pid, true).is_starter = self.fault_capture.is_wanted;
        events.into_iter().for_each(|(id, event)| self.handle_event(id, event));
        Ok(())
    }

    fn begin_supervising(&mut self, pid: Pid, is_program: bool) -> &mut Supervised {
        self.supervision.serial += 1;
        let supervised =
            Supervised { is_program, serial: self.supervision.serial, ..Supervised::default() };
        self.supervised.entry(pid).insert_entry(supervised).into_mut()
    }

    /// One that the vigil should take over.
    pub(super) fn unwatched_program(&self) -> Option<Pid> {
        let is_due = |it: &Supervised| it.is_program && !it.is_starter && it.halt.is_none();
        let due = self.supervised.iter().filter(|(_, supervised)| is_due(supervised));
        due.map(|(pid, _)| *pid).find(|pid| !self.fault_capture.done.contains(pid))
    }

    /// Takes back a process whose threads are all stopped, and that has nothing of ours in it.
    pub(super) fn supervise_again(
        &mut self,
        pid: Pid,
        threads: &[ThreadId],
        signals: &[(ThreadId, Signal)],
    ) {
        self.begin_supervising(pid, true);
        for &id in threads {
            let mut own = signals.iter().filter(|(to, _)| *to == id).map(|(_, signal)| *signal);
            let first = own.next();
            own.for_each(|signal| self.host.send(id, signal));
            self.pass_on(id, first);
        }
    }

    /// Whether the process that the user's command is has not ended.
    pub fn has_root(&self) -> bool {
        self.supervision.root.is_some_and(|pid| {
            self.supervised.contains_key(&pid) || self.processes.contains_key(&pid)
        })
    }

    /// The process that a client would want: one that waits for it, or else the first program.
    /// While there is none, the newest of the wrappers and their tools.
    pub fn focus(&self) -> Option<Pid> {
        let supervised = || self.supervised.iter().map(|(pid, supervised)| (*pid, supervised));
        let programs = supervised().filter(|(_, supervised)| supervised.is_program);
        let first = programs.min_by_key(|(_, supervised)| supervised.serial);
        let newest = || supervised().max_by_key(|(_, supervised)| supervised.serial);
        let halted = self.halted().map(|(pid, _)| pid);
        // A vigil has several open, and the first may not be the one that has crashed.
        let crashed = halted.filter(|pid| self.processes.contains_key(pid));
        let waiting = crashed.or(self.processes().first().copied()).or(halted);
        waiting.or_else(|| first.or_else(newest).map(|(pid, _)| pid))
    }

    /// A process that waits for a client.
    pub fn halted(&self) -> Option<(Pid, Halt)> {
        let watched =
            self.fault_capture.crash.filter(|(id, _)| self.processes.contains_key(&id.pid));
        let supervised =
            || self.supervised.iter().find_map(|(pid, supervised)| Some((*pid, supervised.halt?)));
        watched.map(|(id, signal)| (id.pid, Halt::Crash(id, signal))).or_else(supervised)
    }

    pub(super) fn handle_supervised_event(&mut self, id: ThreadId, event: Event) {
        let Some(supervised) = self.supervised.get_mut(&id.pid) else { return };
        supervised.running.remove(&id.tid);
        match event {
            Event::Exited(_) => drop(self.supervised.remove(&id.pid)),
            Event::ThreadExited { .. } => supervised
                .stopped
                .iter_mut()
                .for_each(|stopped| stopped.retain(|(other, _)| *other != id)),
            Event::Exec => self.at_exec(id),
            Event::Signal(signal) => self.at_signal(id, signal),
            Event::Trap => {
                self.skip_trap(id);
                self.at_signal(id, Signal::TRAP);
            }
            Event::Syscall { number, entry: true } => {
                self.mind_exit_status(id, number);
                self.pass_on(id, None);
            }
            Event::Cloned(new) => [new, id].into_iter().for_each(|id| self.pass_on(id, None)),
            Event::Forked { child, .. } => {
                if supervised.is_program {
                    let _ = self.host.detach(child, &[]);
                } else {
                    self.begin_supervising(child, false);
                    self.pass_on(ThreadId::leader(child), None);
                }
                self.pass_on(id, None);
            }
            _ => self.pass_on(id, None),
        }
    }

    /// Lets a stopped thread go on, unless its process is held or its job is stopped.
    fn pass_on(&mut self, id: ThreadId, signal: Option<Signal>) {
        let Some(supervised) = self.supervised.get_mut(&id.pid) else { return };
        if let Some(stopped) = &mut supervised.stopped {
            return stopped.push((id, signal));
        }
        let is_parked = signal.is_none() && self.host.park(id);
        if is_parked || self.host.resume(id, self.unattended.motion(id.pid), signal).is_ok() {
            supervised.running.insert(id.tid);
        }
    }

    fn at_exec(&mut self, id: ThreadId) {
        let (pid, path) = (id.pid, std::path::PathBuf::from(format!("/proc/{}/exe", id.pid)));
        let file = self.host.executable(pid).unwrap_or_default();
        let is_gpu_api = |library: &str| VENDORS.iter().any(|vendor| vendor.is_api(library));
        let is_program =
            role::is_program(&file, &path, self.supervision.root == Some(pid), is_gpu_api);
        let mut environment = self.host.environment(pid);
        if let Err(error) = self.backends.request().admit(&file, &environment) {
            self.messages.push(error.to_string());
            self.fail_command(pid);
        }
        let choice = self.backends.for_undebugged_program(&path, &environment);
        self.restart_with_environment(pid, choice, &mut environment);
        let Some(supervised) = self.supervised.get_mut(&pid) else { return };
        (supervised.is_program, supervised.is_starter) = (is_program, false);
        supervised.running.clear();
        supervised.stopped.iter_mut().for_each(Vec::clear);
        if is_program && std::mem::take(&mut self.supervision.holds_start) {
            supervised.halt = Some(Halt::AtStart);
        }
        let is_watched = self.fault_capture.is_wanted
            && (self.fault_capture.is_kept || self.processes.is_empty());
        supervised.is_fresh = supervised.halt == Some(Halt::AtStart)
            || is_program && is_watched && !self.fault_capture.done.contains(&pid);
        if supervised.is_fresh {
            supervised.stopped = Some(Vec::new());
        }
        self.pass_on(id, None);
    }

    fn at_signal(&mut self, id: ThreadId, signal: Signal) {
        if self.supervision.holds_crashes && is_crash(id, signal) {
            self.begin_hold(id.pid);
            self.supervised.entry(id.pid).and_modify(|supervised| {
                _ = supervised.halt.get_or_insert(Halt::Crash(id, signal))
            });
        }
        self.pass_on(id, Some(signal));
    }

    fn begin_hold(&mut self, pid: Pid) {
        if let Some(supervised) =
            self.supervised.get_mut(&pid).filter(|supervised| supervised.stopped.is_none())
        {
            supervised.stopped = Some(Vec::new());
            supervised.running.iter().for_each(|&tid| self.host.pause(ThreadId { pid, tid }));
        }
    }

    /// Stops a tended process. Returns the threads that have not stopped in time.
    pub(super) fn hold(&mut self, pid: Pid) -> Vec<Pid> {
        self.begin_hold(pid);
        let deadline = Instant::now() + STOP_LIMIT;
        loop {
            while let Some((id, event)) = self.host.next_event(false) {
                self.handle_event(id, event);
            }
            let running = self
                .supervised
                .get(&pid)
                .map(|supervised| supervised.running.clone())
                .unwrap_or_default();
            let left = deadline.saturating_duration_since(Instant::now());
            if running.is_empty() || left.is_zero() {
                return running.into_iter().collect();
            }
            let mut notifier = [PollFd::new(self.host.notifier(), PollFlags::POLLIN)];
            let _ = poll(&mut notifier, PollTimeout::try_from(left).unwrap_or(PollTimeout::ZERO));
        }
    }

    /// Ends a hold that was only for a look.
    pub(super) fn end_hold(&mut self, pid: Pid) {
        let supervised =
            self.supervised.get_mut(&pid).filter(|supervised| supervised.halt.is_none());
        let release = |supervised: &mut Supervised| {
            supervised.is_fresh = false;
            supervised.stopped.take()
        };
        for (id, signal) in supervised.and_then(release).unwrap_or_default() {
            self.pass_on(id, signal);
        }
    }

    /// Makes a tended process one that a client can debug, stopped and with its GPU open.
    pub fn begin_debugging(&mut self, pid: Pid) -> Result<()> {
        if self.processes.contains_key(&pid) {
            return Ok(());
        }
        if let Some(tid) = self.hold(pid).first() {
            self.end_hold(pid);
            return refuse(format!(
                "thread {tid} is asleep in the kernel and cannot be stopped; try again later"
            ));
        }
        let Some(Supervised { stopped: Some(stopped), halt, is_fresh: is_early, .. }) =
            self.supervised.remove(&pid)
        else {
            return refuse("the program has ended");
        };
        let backend = if is_early {
            self.choose_again(pid, self.backends.software())
        } else {
            let choice = self.backends.for_running_program(pid);
            self.messages.extend(choice.notes);
            choice.backend
        };
        let process = self.add_process(pid, true, backend);
        process.was_supervised = true;
        let crash =
            if let Some(Halt::Crash(id, signal)) = halt { Some((id, signal)) } else { None };
        for &(id, signal) in &stopped {
            let thread = process.threads.entry(id.tid).or_default();
            thread.signals.extend(signal.filter(|signal| crash != Some((id, *signal))));
            // The GPU's driver may need threads to run, and this one must not.
            thread.has_pending_stop = crash.is_some_and(|(crashed, _)| crashed == id);
        }
        self.open_gpu(pid, if is_early { AttachKind::Early } else { AttachKind::Late });
        let report = match crash {
            Some((thread, signal)) => {
                Some(StopEvent { thread, reason: StopReason::Signal(signal) })
            }
            None => self
                .first_thread(pid)
                .map(|thread| StopEvent { thread, reason: StopReason::Halted }),
        };
        let Some(report) = report else { return refuse("the program has ended") };
        self.thread_mut(report.thread)
            .into_iter()
            .for_each(|thread| thread.has_pending_stop &= crash.is_none());
        self.commit_stop(report);
        Ok(())
    }

    /// Takes the processes from a client that has gone, and forgets what it had yet to hear.
    pub fn release_processes(&mut self) {
        self.end_capture();
        self.settings = Default::default();
        self.release_all();
        self.drop_pending_stops(|_| true);
        self.resume_state = Default::default();
    }

    /// Lets all that waits for a client go on as if there had never been one.
    pub fn let_go(&mut self) {
        self.release_processes();
        while let Some((pid, _)) = self.halted() {
            self.supervised.entry(pid).and_modify(|supervised| supervised.halt = None);
            self.end_hold(pid);
        }
    }

    /// Stops tracing them. Whatever does not stop is let go by the kernel when the server exits.
    pub fn detach_supervised(&mut self) {
        while let Some(&pid) = self.supervised.keys().next() {
            self.hold(pid);
            let stopped = self
                .supervised
                .remove(&pid)
                .and_then(|supervised| supervised.stopped)
                .unwrap_or_default();
            let signals: Vec<_> =
                stopped.into_iter().filter_map(|(id, signal)| Some((id, signal?))).collect();
            let _ = self.host.detach(pid, &signals);
        }
    }
}
