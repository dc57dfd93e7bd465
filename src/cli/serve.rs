//! The server's one loop: it sleeps on the client, the programs, their GPUs and its own signals.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

use super::Result;
use crate::debugger::Debugger;
use crate::gpu::{Backends, Kind};
use crate::host::Pid;
use crate::host::linux::Ptrace;
use crate::job::{Connection, Listener};
use crate::rsp::{Disabled, Ending, Session, Startup};

const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT];

pub fn new_session(gpu: Kind, startup: Startup, disabled: Disabled) -> Result<Session> {
    // Threads that a GPU's library starts must inherit the mask.
    SigSet::from_iter(ENDING_SIGNALS).thread_block().map_err(|error| error.to_string())?;
    let host = Ptrace::new().map_err(|error| error.to_string())?;
    let backends = Backends::new(gpu).map_err(|error| error.to_string())?;
    Ok(Session::new(Debugger::new(Box::new(host), backends), startup, disabled))
}

pub struct Server {
    session: Session,
    listener: Option<Listener>,
    connection: Option<Connection>,
    is_single_use: bool,
    signals: SignalFd,
    buffer: Vec<u8>,
}

/// What a sleep ended for.
#[derive(Clone, Copy, Debug, Default)]
struct Woken {
    by_client: bool,
    by_signal: bool,
}

impl Server {
    pub fn new(session: Session, listener: Listener, is_single_use: bool) -> Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let signals = SignalFd::with_flags(&SigSet::from_iter(ENDING_SIGNALS), flags);
        let signals = signals.map_err(|error| format!("cannot wait for signals: {error}"))?;
        Ok(Self {
            session,
            listener: Some(listener),
            connection: None,
            is_single_use,
            signals,
            buffer: vec![0; 1 << 16],
        })
    }

    pub fn run(mut self) -> Result<ExitCode> {
        let is_stdio = matches!(self.listener, Some(Listener::Stdio));
        self.announce();
        loop {
            if self.connection.is_none() {
                self.accept()?;
            }
            let woken = self.sleep();
            if woken.by_signal {
                self.release_programs();
                return Ok(ExitCode::FAILURE);
            }
            let is_gone = !self.exchange(woken);
            if self.session.ending().is_some() {
                break;
            } else if is_gone {
                let has_purpose =
                    self.session.is_extended() || !self.session.debugger().processes().is_empty();
                if self.is_single_use || !has_purpose {
                    break;
                }
                self.session.announce(
                    "Remote side has terminated connection.  GDBserver will reopen the connection.",
                );
                self.session.forget_client();
                self.announce();
            }
        }
        self.release_programs();
        // gdb waits for a server that it started to exit, and soon kills it.
        if is_stdio && self.session.debugger().serves_others() {
            continue_in_background();
        }
        let child = match self.session.ending() {
            Some(Ending::Detached { was_launched }) if !is_stdio => was_launched,
            _ => None,
        };
        self.linger(child);
        Ok(ExitCode::SUCCESS)
    }

    fn announce(&self) {
        if let Some(line) = self.listener.as_ref().and_then(Listener::announcement) {
            self.session.announce(&line);
        }
    }

    fn accept(&mut self) -> Result<()> {
        self.connection = self.listener.as_ref().map(Listener::accept).transpose()?.flatten();
        if let Some(connection) = &self.connection {
            self.session.announce(&connection.greeting);
            self.listener.take_if(|_| self.is_single_use);
            // From now on the connection shows whether a gdb that started us is still there.
            let _ = nix::sys::prctl::set_pdeathsig(None);
        }
        Ok(())
    }

    fn sleep(&mut self) -> Woken {
        let wakeups = self.session.debugger().wakeups();
        let input = self.connection.as_ref().map(|connection| connection.input.as_fd());
        let client = input.or_else(|| self.listener.as_ref()?.doorbell());
        let all =
            [Some(self.signals.as_fd()), client].into_iter().flatten().chain(wakeups.readable);
        let mut all: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut all, wakeups.within.map(TimeSpec::from_duration), None);
        let is_ready = |index: usize| all[index].any().unwrap_or(true);
        Woken { by_signal: is_ready(0), by_client: input.is_some() && is_ready(1) }
    }

    /// Does the work that is due. Returns false if the client has just gone.
    fn exchange(&mut self, woken: Woken) -> bool {
        let Some(connection) = &mut self.connection else {
            self.session.advance(false);
            return true;
        };
        let mut is_open = true;
        if woken.by_client {
            match connection.input.read(&mut self.buffer) {
                Ok(count @ 1..) => self.session.receive(&self.buffer[..count]),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Ok(0) | Err(_) => is_open = false,
            }
            // The client need not wait while the GPU has its turn.
            is_open &= connection.output.write_all(&self.session.take_output()).is_ok();
        }
        self.session.advance(is_open);
        is_open &= connection.output.write_all(&self.session.take_output()).is_ok();
        self.connection.take_if(|_| !is_open);
        is_open
    }

    /// Kills the programs that the server started, and lets go of the others.
    fn release_programs(&mut self) {
        (self.connection, self.listener) = (None, None);
        let debugger = self.session.debugger();
        let (attached, started): (Vec<_>, Vec<_>) = debugger
            .processes()
            .into_iter()
            .partition(|pid| debugger.was_attached(*pid) == Ok(true));
        for (verb, pids) in [("Killing", &started), ("Detaching", &attached)] {
            if !pids.is_empty() {
                self.session.announce(&format!(
                    "{verb} process(es):{}",
                    pids.iter().map(|pid| format!(" {pid}")).collect::<String>()
                ));
            }
        }
        self.session.debugger().release_all();
    }

    /// Stays while a program that was left running needs its GPU, or is this child.
    fn linger(&mut self, child: Option<Pid>) {
        let runs = |child| waitpid(child, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
        while self.session.debugger().serves_others() || child.is_some_and(runs) {
            if self.sleep().by_signal {
                break;
            }
            self.session.advance(false);
        }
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
    // SAFETY: the server starts no thread. Those of a vendor's library hold no lock but its own,
    // and a child never calls into that library.
    let side = unsafe { nix::unistd::fork() }
        .map_err(|error| format!("cannot start a process: {error}"))?;
    if side.is_parent() {
        return Ok(Side::Parent);
    }
    let _ = nix::unistd::setsid();
    Ok(Side::Child)
}
