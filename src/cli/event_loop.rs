//! What every server's loop does: sleep on the client, the programs, their GPUs and its own
//! signals, and then let the session work.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::time::TimeSpec;

use super::Result;
use super::keepalive::KeepAlive;
use crate::job::Connection;
use crate::rsp::Session;

pub const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT];

pub struct EventLoop {
    pub session: Session,
    pub connection: Option<Connection>,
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
    pub by_doorbell: bool,
}

impl EventLoop {
    pub fn new(session: Session) -> Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let signals = SignalFd::with_flags(&SigSet::from_iter(ENDING_SIGNALS), flags);
        let signals = signals.map_err(|error| format!("cannot wait for signals: {error}"))?;
        Ok(Self {
            session,
            connection: None,
            deadline: None,
            signals,
            buffer: vec![0; 1 << 16],
            keepalive: KeepAlive::default(),
        })
    }

    /// Takes a client, if one has come, which ends the wait for it.
    pub fn admit(&mut self, connection: Option<Connection>) {
        self.deadline.take_if(|_| connection.is_some());
        self.connection = connection;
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

    pub fn sleep(&mut self, poll_fds: &[BorrowedFd<'_>], until: Option<Instant>) -> Woken {
        let mut wakeups = self.session.debugger().wakeups();
        for end in until.into_iter().chain(self.deadline) {
            wakeups.no_later_than(end.saturating_duration_since(Instant::now()));
        }
        let input = self.connection.as_ref().map(|connection| connection.input.as_fd());
        let all = [self.signals.as_fd()].into_iter().chain(poll_fds.iter().copied()).chain(input);
        let all = all.chain(wakeups.readable);
        let mut all: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let _ = ppoll(&mut all, wakeups.within.map(TimeSpec::from_duration), None);
        let is_ready = |index: usize| all[index].any().unwrap_or(true);
        Woken {
            by_signal: is_ready(0) && self.signals.read_signal().is_ok(),
            by_doorbell: (1..=poll_fds.len()).any(is_ready),
            by_client: input.is_some() && is_ready(poll_fds.len() + 1),
        }
    }

    /// Does the work that is due. Returns false if the client has just gone.
    pub fn exchange(&mut self, woken: Woken) -> bool {
        let Some(connection) = &mut self.connection else {
            self.session.advance(false);
            return true;
        };
        let mut is_open = true;
        if woken.by_client {
            match connection.input.read(&mut self.buffer) {
                Ok(count @ 1..) => self
                    .keepalive
                    .during(&connection.output, || self.session.receive(&self.buffer[..count])),
                Err(error)
                    if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
                Ok(0) | Err(_) => is_open = false,
            }
            self.session.take_snapshot(&mut |bytes| _ = send(connection, bytes, &self.signals));
            // The client need not wait while the GPU has its turn.
            is_open &= send(connection, &self.session.take_output(), &self.signals);
        }
        if is_open {
            self.keepalive.during(&connection.output, || self.session.advance(true));
            is_open = send(connection, &self.session.take_output(), &self.signals);
        }
        self.connection.take_if(|_| !is_open);
        is_open
    }

    /// Stays while a program that was left running needs its GPU, or while `is_wanted`.
    pub fn linger(&mut self, is_wanted: impl Fn() -> bool) {
        self.limit_wait(None);
        while self.session.debugger().serves_others() || is_wanted() {
            if self.sleep(&[], None).by_signal {
                break;
            }
            self.session.advance(false);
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
