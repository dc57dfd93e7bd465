//! The loop of a server that was started as gdbserver is.

use std::process::ExitCode;
use std::time::Duration;

use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use super::Result;
use super::event_loop::{ENDING_SIGNALS, EventLoop};
use crate::debugger::Debugger;
use crate::gpu::{self, Backends, Request};
use crate::host::linux::Ptrace;
use crate::job::Listener;
use crate::rsp::{Disabled, Ending, Session, Startup};

/// How long to leave a serial line alone after it has hung up.
const REDIAL: Duration = Duration::from_millis(250);

pub fn new_session(gpu: Request, startup: Startup, disabled: Disabled) -> Result<Session> {
    Ok(Session::new(new_debugger(|| Backends::new(gpu))?, startup, disabled))
}

/// Threads that a GPU's library starts must inherit the mask.
pub fn block_ending_signals() -> Result<()> {
    // With this one blocked, a file that outgrows its limit gives an error.
    let signals = ENDING_SIGNALS.into_iter().chain([nix::sys::signal::SIGXFSZ]);
    SigSet::from_iter(signals).thread_block().map_err(|error| error.to_string())
}

pub fn new_debugger(backends: impl FnOnce() -> gpu::Result<Backends>) -> Result<Debugger> {
    block_ending_signals()?;
    let host = Ptrace::new().map_err(|error| error.to_string())?;
    let backends = backends().map_err(|error| error.to_string())?;
    Ok(Debugger::new(Box::new(host), backends))
}

pub struct Server {
    event_loop: EventLoop,
    listener: Option<Listener>,
    is_single_use: bool,
    /// The server has a use with no program.
    awaits_programs: bool,
    /// How long to wait for another client when one has gone, if not for ever.
    pub wait: Option<Duration>,
    /// It is needed until a client has come, and goes then, so that not even SIGKILL leaves it.
    pub directory: Option<tempfile::TempDir>,
}

impl Server {
    pub fn new(mut session: Session, listener: Listener, is_single_use: bool) -> Result<Self> {
        let awaits_programs = session.debugger().processes().is_empty();
        Ok(Self {
            event_loop: EventLoop::new(session)?,
            listener: Some(listener),
            is_single_use,
            awaits_programs,
            wait: None,
            directory: None,
        })
    }

    pub fn run(mut self) -> Result<ExitCode> {
        let is_stdio = matches!(self.listener, Some(Listener::Stdio));
        if let Some(warning) = self.listener.as_ref().and_then(Listener::warning) {
            self.event_loop.session.announce(&warning);
        }
        self.announce();
        loop {
            if self.event_loop.connection.is_none() {
                self.accept()?;
            }
            if self.event_loop.is_overdue() {
                self.event_loop.session.announce("No gdb has come back");
                break;
            }
            let listener = self.listener.as_ref().filter(|_| self.event_loop.connection.is_none());
            let woken =
                self.event_loop.sleep(&listener.map(Listener::poll_fds).unwrap_or_default(), None);
            if woken.by_signal {
                self.release_programs();
                return Ok(ExitCode::FAILURE);
            }
            let is_gone = !self.event_loop.exchange(woken);
            self.awaits_programs |= self.event_loop.session.is_extended();
            let has_purpose =
                self.awaits_programs || !self.event_loop.session.debugger().processes().is_empty();
            let is_over = is_gone && self.is_single_use
                || self.event_loop.connection.is_none() && !has_purpose;
            if is_over || self.event_loop.session.ending().is_some() {
                break;
            } else if is_gone {
                self.event_loop.session.announce(
                    "Remote side has terminated connection.  GDBserver will reopen the connection.",
                );
                self.event_loop.session.forget_client();
                self.event_loop.limit_wait(self.wait);
                self.announce();
                if matches!(self.listener, Some(Listener::Serial(_))) {
                    std::thread::sleep(REDIAL);
                }
            }
        }
        self.release_programs();
        // gdb waits for a server that it started to exit, and soon kills it.
        if is_stdio && self.event_loop.session.debugger().serves_others() {
            continue_in_background();
        }
        let child = match self.event_loop.session.ending() {
            Some(Ending::Detached { was_launched }) if !is_stdio => was_launched,
            _ => None,
        };
        let runs = |child| waitpid(child, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
        self.event_loop.linger(|| child.is_some_and(runs));
        Ok(ExitCode::SUCCESS)
    }

    fn announce(&self) {
        if let Some(line) = self.listener.as_ref().and_then(Listener::announcement) {
            self.event_loop.session.announce(&line);
        }
    }

    fn accept(&mut self) -> Result<()> {
        self.event_loop.admit(self.listener.as_ref().map(Listener::accept).transpose()?.flatten());
        if let Some(connection) = &self.event_loop.connection {
            self.event_loop.session.announce(&connection.greeting);
            self.listener.take_if(|_| self.is_single_use);
            self.directory = None;
            // From now on the connection shows whether a gdb that started us is still there.
            let _ = nix::sys::prctl::set_pdeathsig(None);
        }
        Ok(())
    }

    /// Kills the programs that the server started, and lets go of the others.
    fn release_programs(&mut self) {
        (self.event_loop.connection, self.listener) = (None, None);
        let debugger = self.event_loop.session.debugger();
        let (attached, started): (Vec<_>, Vec<_>) = debugger
            .processes()
            .into_iter()
            .partition(|pid| debugger.was_attached(*pid) == Ok(true));
        for (verb, pids) in [("Killing", &started), ("Detaching", &attached)] {
            if !pids.is_empty() {
                self.event_loop.session.announce(&format!(
                    "{verb} process(es):{}",
                    pids.iter().map(|pid| format!(" {pid}")).collect::<String>()
                ));
            }
        }
        self.event_loop.session.debugger().release_all();
    }
}

/// Returns in a child, unless there can be none.
fn continue_in_background() {
    if fork() == Ok(Side::Parent) {
        std::process::exit(0);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Parent,
    Child,
}

/// The child is out of reach of the terminal's signals.
#[allow(unsafe_code)]
pub fn fork() -> Result<Side> {
    // SAFETY: the software GPU's helpers are idle, and a child starts its own. The threads of a
    // vendor's library hold no lock but its own, and a child never calls into that library.
    let side = unsafe { nix::unistd::fork() }
        .map_err(|error| format!("cannot start a process: {error}"))?;
    if side.is_parent() {
        return Ok(Side::Parent);
    }
    let _ = nix::unistd::setsid();
    Ok(Side::Child)
}
