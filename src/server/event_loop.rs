//! What every server's loop does: sleep on the client, the programs, their GPUs and its own
//! signals, and then let whoever drives the debugger work.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeSpec;

use super::fault_capture::{CaptureEvent, FaultCapture};
use super::keepalive::KeepAlive;
use super::supervisor::Supervisor;
use super::{Result, unattended};
use crate::debugger::{Debugger, ThreadRef};
use crate::host::Pid;
use crate::interruption;
use crate::job::Connection;
use crate::rsp::Session;
use crate::sanitizer::Violations;

const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT];

/// Keeps the signals that end a server for its event loop. Threads that a GPU's library starts must
/// inherit the mask.
pub fn block_ending_signals() -> Result<()> {
    // With SIGXFSZ blocked, a file that outgrows its limit gives an error.
    let signals = ENDING_SIGNALS.into_iter().chain([Signal::SIGXFSZ]);
    SigSet::from_iter(signals).thread_block().map_err(|error| error.to_string())
}

/// Who drives the debugger: resumes its processes, and hears of their stops.
pub enum Owner {
    /// Threads stay as they are, and their stops wait for the next client.
    Nobody,
    Client(Connection),
    /// A client has gone and left programs to run by themselves. See [`unattended`].
    Unattended,
    /// Programs run until they fault. See [`FaultCapture`].
    FaultCapture,
}

pub struct EventLoop {
    session: Session,
    owner: Owner,
    supervisor: Supervisor,
    capture: FaultCapture,
    /// What checks have found in programs whose GPUs are not being debugged.
    violations: Violations,
    /// When the wait for a client ends.
    deadline: Option<Instant>,
    signals: SignalFd,
    buffer: Vec<u8>,
    keepalive: KeepAlive,
}

/// What a sleep ended for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Woken {
    by_client: bool,
    pub by_signal: bool,
    /// One of the descriptors that [`EventLoop::sleep`] was given is readable.
    pub by_listener: bool,
    /// A shim has called, or a supervised process may have ended.
    by_supervisor: bool,
}

impl EventLoop {
    pub fn new(session: Session, supervisor: Supervisor) -> Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let signals = SignalFd::with_flags(&SigSet::from_iter(ENDING_SIGNALS), flags);
        Ok(Self {
            session,
            owner: Owner::Nobody,
            supervisor,
            capture: FaultCapture::default(),
            violations: Violations::default(),
            deadline: None,
            signals: signals.map_err(|error| format!("cannot wait for signals: {error}"))?,
            buffer: vec![0; 1 << 16],
            keepalive: KeepAlive::default(),
        })
    }

    pub fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    pub fn debugger(&mut self) -> &mut Debugger {
        self.session.debugger()
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn supervisor_and_debugger(&mut self) -> (&mut Supervisor, &mut Debugger) {
        (&mut self.supervisor, self.session.debugger())
    }

    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    pub fn has_client(&self) -> bool {
        matches!(self.owner, Owner::Client(_))
    }

    /// Makes a client the owner, which ends the wait for one. Fault capture must have ended.
    pub fn admit(&mut self, connection: Connection) {
        self.deadline = None;
        interruption::watch(connection.input.as_fd().try_clone_to_owned().ok());
        self.owner = Owner::Client(connection);
    }

    /// Closes any client's connection. The session still remembers that client.
    pub fn disconnect(&mut self) {
        if self.has_client() {
            interruption::watch(None);
            self.owner = Owner::Nobody;
        }
    }

    /// Forgets the last client, and finds an owner for the programs that it has left.
    pub fn forget_client(&mut self) {
        let left_running = self.session.left_running();
        self.disconnect();
        self.owner = Owner::Nobody;
        self.session.forget_client();
        if left_running.is_some() || self.debugger().is_non_stop() {
            self.owner = Owner::Unattended;
            unattended::begin(self.debugger(), left_running);
        }
    }

    /// Takes all processes from the debugger and from any owner. The supervisor gets its own back.
    pub fn release_processes(&mut self) {
        self.end_capture();
        self.disconnect();
        self.owner = Owner::Nobody;
        self.session.release_all();
        let (supervisor, debugger) = self.supervisor_and_debugger();
        supervisor.handle_events(debugger);
    }

    /// Captures the supervisor's programs if the debugger is free, and returns their next fault.
    /// After a crash there is no owner. After a failed check, call [`EventLoop::resume_capture`].
    pub fn capture_faults(&mut self) -> Option<(ThreadRef, CaptureEvent)> {
        let (debugger, supervisor) = (self.session.debugger(), &mut self.supervisor);
        let is_free = match self.owner {
            // A client with no program is about to go.
            Owner::Client(_) if debugger.processes().is_empty() => return None,
            Owner::Client(_) => false,
            Owner::FaultCapture => true,
            Owner::Nobody | Owner::Unattended => debugger.processes().is_empty(),
        };
        if is_free && self.capture.adopt_programs(debugger, supervisor) {
            self.owner = Owner::FaultCapture;
        }
        for (pid, _) in Vec::from_iter(supervisor.alarms().filter(|_| !is_free)) {
            supervisor.deliver_unseen(debugger, pid);
        }
        for pid in supervisor.programs_with_gpus() {
            supervisor.release(debugger, pid);
        }
        for pid in debugger.backends().held_faults() {
            debugger.release_fault(pid);
        }
        if is_free && let Some((id, signal)) = self.capture.adopt_crash(debugger, supervisor) {
            self.end_capture();
            return Some((ThreadRef::Host(id), CaptureEvent::Crash(signal)));
        }
        if !matches!(self.owner, Owner::FaultCapture) {
            return None;
        }
        let fault = self.capture.advance(debugger, supervisor);
        if let Some((_, CaptureEvent::Crash(_))) = fault {
            self.end_capture();
        }
        fault
    }

    pub fn resume_capture(&mut self) {
        self.capture.resume(self.session.debugger(), &self.supervisor, None);
    }

    /// Stops any captured programs, and leaves them with no owner.
    pub fn end_capture(&mut self) {
        if matches!(self.owner, Owner::FaultCapture) {
            self.capture.end(self.session.debugger(), &mut self.supervisor);
            self.owner = Owner::Nobody;
        }
    }

    /// Gives a client this long to come. With `None` there is no wait, or it has no end.
    pub fn limit_wait(&mut self, time: Option<Duration>) {
        self.deadline = time.map(|time| Instant::now() + time);
    }

    pub fn is_waiting(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Sleeps until there is work, one of `listeners` is readable, or `until` or the deadline comes.
    /// Does not sleep if the supervisor has work left, and does that.
    pub fn sleep(&mut self, listeners: &[BorrowedFd<'_>], until: Option<Instant>) -> Woken {
        let debugger = self.session.debugger();
        let has_worked = self.supervisor.handle_events(debugger);
        let mut wakeups = debugger.wakeups();
        let own = wakeups.readable.len();
        self.supervisor.wakeups(&mut wakeups);
        let supervised = wakeups.readable.len() - own;
        if has_worked {
            wakeups.no_later_than(Duration::ZERO);
        }
        for end in until.into_iter().chain(self.deadline) {
            wakeups.no_later_than(end.saturating_duration_since(Instant::now()));
        }
        let input = match &self.owner {
            Owner::Client(connection) => Some(connection.input.as_fd()),
            _ => None,
        };
        let all = [self.signals.as_fd()].into_iter().chain(listeners.iter().copied()).chain(input);
        let all = all.chain(wakeups.readable);
        let mut all: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let count = ppoll(&mut all, wakeups.within.map(TimeSpec::from_duration), None);
        let is_ready = |index: usize| all[index].any().unwrap_or(true);
        Woken {
            by_signal: is_ready(0) && self.signals.read_signal().is_ok(),
            by_listener: (1..=listeners.len()).any(is_ready),
            by_supervisor: count == Ok(0) || (all.len() - supervised..all.len()).any(is_ready),
            by_client: input.is_some() && is_ready(listeners.len() + 1),
        }
    }

    /// Does the work that is due. Returns false if the client has just gone.
    pub fn work(&mut self, woken: Woken) -> bool {
        let is_open = match self.owner {
            Owner::Client(_) => self.exchange(woken),
            _ => {
                self.work_alone();
                true
            }
        };
        if !is_open {
            self.disconnect();
        }
        if woken.by_supervisor {
            self.supervisor.serve(self.session.debugger());
        }
        self.supervisor.handle_events(self.session.debugger());
        is_open
    }

    fn work_alone(&mut self) {
        let debugger = self.session.debugger();
        serve_backends(debugger, &mut self.violations, &mut self.supervisor);
        self.supervisor.verdict.show_progress(debugger.backends());
        match self.owner {
            Owner::Unattended => {
                for exit in unattended::advance(debugger) {
                    self.session.announce_exit(exit);
                }
                self.session.show_messages(false);
            }
            Owner::FaultCapture => {
                self.capture.catch_failing_exits(debugger, &self.supervisor);
                self.session.advance(false);
            }
            Owner::Nobody | Owner::Client(_) => self.session.advance(false),
        }
    }

    /// Answers the client's packets, and sends it any stop. Returns false if it has gone.
    fn exchange(&mut self, woken: Woken) -> bool {
        let Self { session, supervisor, violations, signals, buffer, keepalive, .. } = self;
        let Owner::Client(connection) = &mut self.owner else { return true };
        if woken.by_client {
            let mut is_open = true;
            match connection.input.read(buffer) {
                Ok(count @ 1..) => {
                    keepalive.during(&connection.output, || session.receive(&buffer[..count]));
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Ok(0) | Err(_) => is_open = false,
            }
            // A detach is not answered until its process runs again.
            supervisor.handle_events(session.debugger());
            session.take_snapshot(&mut |bytes| _ = send(connection, bytes, signals));
            // The client need not wait while the GPU has its turn.
            if !send(connection, &session.take_output(), signals) || !is_open {
                return false;
            }
        }
        keepalive.during(&connection.output, || {
            serve_backends(session.debugger(), violations, supervisor);
            session.advance(true);
        });
        send(connection, &session.take_output(), signals)
    }

    /// Stays while a program that was left running needs its GPU, or while `is_wanted`. A signal that
    /// ends servers cuts that short if it `heeds_signals`.
    pub fn linger(&mut self, heeds_signals: bool, is_wanted: impl Fn() -> bool) {
        self.limit_wait(None);
        while self.debugger().backends().are_needed() || is_wanted() {
            if self.sleep(&[], None).by_signal && heeds_signals {
                break;
            }
            self.work_alone();
            for pid in self.debugger().backends().held_faults() {
                self.debugger().release_fault(pid);
            }
        }
    }

    /// Prints the closing line of `--check`, unless that has been done. `ending` is the user's
    /// command, if that is still there.
    pub fn conclude(&mut self, ending: Option<Pid>) {
        self.supervisor.verdict.conclude(self.session.debugger().backends(), ending);
    }
}

/// Serves the programs whose GPUs are not being debugged. What a check finds in one is printed, and
/// makes the user's command fail.
fn serve_backends(
    debugger: &mut Debugger,
    violations: &mut Violations,
    supervisor: &mut Supervisor,
) {
    for (pid, fault) in debugger.serve_backends() {
        if violations.is_news(&fault) {
            debugger.notify(violations.report(&fault));
            supervisor.fail_command(debugger, pid);
        }
    }
}

/// Returns false if the client has gone, or a signal has come while it was not reading.
fn send(connection: &mut Connection, mut bytes: &[u8], signals: &SignalFd) -> bool {
    while !bytes.is_empty() {
        match connection.output.as_ref().write(bytes) {
            Ok(count @ 1..) => bytes = &bytes[count..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                let mut both = [
                    PollFd::new(signals.as_fd(), PollFlags::POLLIN),
                    PollFd::new(connection.output.as_fd(), PollFlags::POLLOUT),
                ];
                if ppoll(&mut both, None, None).is_ok() && both[0].any() == Some(true) {
                    return false;
                }
            }
            Ok(0) | Err(_) => return false,
        }
    }
    true
}
