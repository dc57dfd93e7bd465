//! The server's one loop: it sleeps on the client, the programs, their GPUs and its own signals.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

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

/// How long to leave a serial line alone after it has hung up.
const REDIAL: Duration = Duration::from_millis(250);

pub fn new_session(gpu: Kind, startup: Startup, disabled: Disabled) -> Result<Session> {
    Ok(Session::new(new_debugger(gpu)?, startup, disabled))
}

pub fn new_debugger(gpu: Kind) -> Result<Debugger> {
    // Threads that a GPU's library starts must inherit the mask.
    SigSet::from_iter(ENDING_SIGNALS).thread_block().map_err(|error| error.to_string())?;
    let host = Ptrace::new().map_err(|error| error.to_string())?;
    let backends = Backends::new(gpu).map_err(|error| error.to_string())?;
    Ok(Debugger::new(Box::new(host), backends))
}

pub struct Server {
    session: Session,
    listener: Option<Listener>,
    connection: Option<Connection>,
    is_single_use: bool,
    /// The server has a use with no program.
    awaits_programs: bool,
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
    pub fn new(mut session: Session, listener: Listener, is_single_use: bool) -> Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let signals = SignalFd::with_flags(&SigSet::from_iter(ENDING_SIGNALS), flags);
        let signals = signals.map_err(|error| format!("cannot wait for signals: {error}"))?;
        Ok(Self {
            awaits_programs: session.debugger().processes().is_empty(),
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
        if let Some(warning) = self.listener.as_ref().and_then(Listener::warning) {
            self.session.announce(&warning);
        }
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
            self.awaits_programs |= self.session.is_extended();
            let has_purpose =
                self.awaits_programs || !self.session.debugger().processes().is_empty();
            let is_over =
                is_gone && self.is_single_use || self.connection.is_none() && !has_purpose;
            if is_over || self.session.ending().is_some() {
                break;
            } else if is_gone {
                self.session.announce(
                    "Remote side has terminated connection.  GDBserver will reopen the connection.",
                );
                self.session.forget_client();
                self.announce();
                if matches!(self.listener, Some(Listener::Serial(_))) {
                    std::thread::sleep(REDIAL);
                }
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
        let doorbells =
            self.listener.iter().filter(|_| input.is_none()).flat_map(Listener::doorbells);
        let all = [self.signals.as_fd()].into_iter().chain(input).chain(doorbells);
        let all = all.chain(wakeups.readable);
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
            is_open &= send(connection, &self.session.take_output(), &self.signals);
        }
        if is_open {
            self.session.advance(true);
            is_open = send(connection, &self.session.take_output(), &self.signals);
        }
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

/// Returns false if the client has gone, or a signal has come while it was not reading.
fn send(connection: &mut Connection, mut bytes: &[u8], signals: &SignalFd) -> bool {
    while !bytes.is_empty() {
        match connection.output.write(bytes) {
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
