//! The server that is started as gdbserver is.

use std::process::ExitCode;
use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use tempfile::TempDir;

use super::Result;
use super::daemon::{self, Side};
use super::event_loop::EventLoop;
use super::supervisor::Supervisor;
use crate::job::Listener;
use crate::rsp::{self, Ending, Session};

/// How long to leave a serial line alone after it has hung up.
const REDIAL: Duration = Duration::from_millis(250);

pub struct GdbServer {
    event_loop: EventLoop,
    listener: Option<Listener>,
    is_single_use: bool,
    /// The server has a use with no program.
    awaits_programs: bool,
    wait: Option<Duration>,
    directory: Option<TempDir>,
}

impl GdbServer {
    pub fn new(mut session: Session, listener: Listener, is_single_use: bool) -> Result<Self> {
        let awaits_programs = session.debugger().processes().is_empty();
        Ok(Self {
            event_loop: EventLoop::new(session, Supervisor::default())?,
            listener: Some(listener),
            is_single_use,
            awaits_programs,
            wait: None,
            directory: None,
        })
    }

    /// Sets how long to wait for another client when one has gone. `None` is for ever.
    pub fn waiting(self, wait: Option<Duration>) -> Self {
        Self { wait, ..self }
    }

    /// Keeps a directory until a client has come. It goes then, so that not even SIGKILL leaves it.
    pub fn keeping(self, directory: TempDir) -> Self {
        Self { directory: Some(directory), ..self }
    }

    /// Serves clients until there is no more use for that, and then releases the programs.
    pub fn run(mut self) -> Result<ExitCode> {
        let is_stdio = matches!(self.listener, Some(Listener::Stdio));
        self.announce_listener();
        loop {
            if !self.event_loop.has_client() {
                self.accept()?;
            }
            if self.event_loop.is_overdue() {
                self.announce("No gdb has come back");
                break;
            }
            let listener = self.listener.as_ref().filter(|_| !self.event_loop.has_client());
            let listeners = listener.map(Listener::poll_fds).unwrap_or_default();
            let woken = self.event_loop.sleep(&listeners, None);
            if woken.by_signal {
                self.release_programs();
                return Ok(ExitCode::FAILURE);
            }
            let is_gone = !self.event_loop.work(woken);
            self.awaits_programs |= self.event_loop.session().is_extended();
            let has_purpose = self.awaits_programs
                || self.event_loop.has_client()
                || !self.event_loop.debugger().processes().is_empty();
            let is_used_up = is_gone && self.is_single_use;
            if is_used_up || !has_purpose || self.event_loop.session().ending().is_some() {
                break;
            }
            if is_gone {
                self.reopen();
            }
        }
        let child = match self.event_loop.session().ending() {
            Some(Ending::Detached { was_launched }) if !is_stdio => was_launched,
            _ => None,
        };
        self.release_programs();
        // gdb waits for a server that it started to exit, and soon kills it.
        if is_stdio
            && self.event_loop.debugger().backends().are_needed()
            && daemon::fork() == Ok(Side::Parent)
        {
            std::process::exit(0);
        }

        let runs = |child| waitpid(child, Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive);
        self.event_loop.linger(true, || child.is_some_and(runs));
        self.event_loop.conclude(None);
        Ok(ExitCode::SUCCESS)
    }

    fn announce(&mut self, line: &str) {
        self.event_loop.session().announce(line);
    }

    fn announce_listener(&mut self) {
        if let Some(line) = self.listener.as_ref().and_then(Listener::announcement) {
            self.announce(&line);
        }
    }

    /// Admits a client, if one has come.
    fn accept(&mut self) -> Result<()> {
        let connection =
            self.listener.as_ref().map(|it| it.accept(rsp::farewell)).transpose()?.flatten();
        let Some(connection) = connection else { return Ok(()) };
        self.announce(&connection.greeting);
        self.event_loop.admit(connection);
        if self.is_single_use {
            self.listener = None;
        }
        self.directory = None;
        // From now on the connection shows whether a gdb that started us is still there.
        let _ = nix::sys::prctl::set_pdeathsig(None);
        Ok(())
    }

    /// Gets ready for another client when one has gone.
    fn reopen(&mut self) {
        self.announce(
            "Remote side has terminated connection.  GDBserver will reopen the connection.",
        );
        self.event_loop.forget_client();
        self.event_loop.limit_wait(self.wait);
        self.announce_listener();
        if matches!(self.listener, Some(Listener::Serial(_))) {
            std::thread::sleep(REDIAL);
        }
    }

    /// Kills the programs that the server started, and lets go of the others.
    fn release_programs(&mut self) {
        self.event_loop.disconnect();
        self.listener = None;
        let debugger = self.event_loop.debugger();
        let (attached, started): (Vec<_>, Vec<_>) = debugger
            .processes()
            .into_iter()
            .partition(|pid| debugger.was_attached(*pid) == Ok(true));
        for (verb, pids) in [("Killing", &started), ("Detaching", &attached)] {
            if !pids.is_empty() {
                let pids: String = pids.iter().map(|pid| format!(" {pid}")).collect();
                self.announce(&format!("{verb} process(es):{pids}"));
            }
        }
        self.event_loop.session().release_all();
    }
}
