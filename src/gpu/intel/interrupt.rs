//! Stops all of a session's threads.
//!
//! The driver answers an interrupt once threads have stopped, or if none runs, after two seconds.
//! So the answer is awaited in full only for the sake of a thread that is known to have been running.

use std::time::{Duration, Instant};

use super::abi;
use super::motion::Activity;
use super::session::Session;
use super::threads::Motion;
use crate::gpu::{Error, Result};

/// Threads that stop later than this are listed late.
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// Enough for an earlier request's answer, and then for our own.
const LONG_WAIT: Duration = Duration::from_secs(10);
const SLICE: Duration = Duration::from_millis(2);
/// The events of threads that have stopped by themselves come just after an answer.
const GRACE: Duration = Duration::from_millis(20);

/// Where a link stands with its interrupt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Request {
    #[default]
    None,
    Sent,
    /// Threads have been resumed since it was sent.
    Outdated,
    /// The same, and another is to follow it.
    Repeat,
}

impl Session {
    /// Returns whether a request has gone out just now.
    pub fn interrupt(&mut self) -> Result<bool> {
        let mut has_sent = false;
        for link in 0..self.links.len() {
            match self.requests[link] {
                Request::None if self.modules.has_any(link) => has_sent |= self.send(link)?,
                Request::Outdated => self.requests[link] = Request::Repeat,
                _ => {}
            }
        }
        Ok(has_sent)
    }

    fn send(&mut self, link: usize) -> Result<bool> {
        self.requests[link] = match self.links[link].interrupt_all() {
            Ok(()) => Request::Sent,
            Err(failure) => match failure.status {
                abi::RESULT_NOT_READY => Request::Repeat,
                // Every slot has a thread that has stopped.
                abi::RESULT_ERROR_NOT_AVAILABLE => Request::None,
                _ => return Err(failure.into()),
            },
        };
        Ok(self.requests[link] == Request::Sent)
    }

    pub fn awaits_answer(&self) -> bool {
        self.requests.iter().any(|request| matches!(request, Request::Sent | Request::Repeat))
    }

    /// The answer names no threads, so every slot is tried.
    pub fn note_answer(&mut self, link: usize, have_any_stopped: bool) -> Result<()> {
        let request = std::mem::take(&mut self.requests[link]);
        if have_any_stopped {
            self.links[link].gpu.slots().try_for_each(|slot| self.note_stop((link, slot)))?;
        }
        match request {
            Request::Repeat => self.send(link).map(drop),
            Request::Sent => self.bury_missing(link),
            Request::None | Request::Outdated => Ok(()),
        }
    }

    /// A thread that was let run, and that an interrupt has not stopped, has ended.
    fn bury_missing(&mut self, link: usize) -> Result<()> {
        let missing = |session: &Self| {
            session
                .threads
                .which(|thread| thread.seat.0 == link && thread.motion == Motion::Running)
        };
        while !missing(self).is_empty() && self.take_event(link, GRACE)? {}
        missing(self).into_iter().for_each(|id| self.note_end(id));
        self.threads.forget_ended_launches();
        Ok(())
    }

    /// Goals stay as they are.
    pub fn halt(&mut self) -> Result<()> {
        self.activity = Activity::Suspended;
        self.drain()?;
        let has_runners = |session: &Self| session.threads.all.values().any(|it| !it.is_stopped());
        if !self.may_have_strays && !has_runners(self) {
            return Ok(());
        }
        let patience = if self.interrupt()? { SHORT_WAIT } else { Duration::ZERO };
        self.wait(|session, waited| has_runners(session) || waited < patience)?;
        self.may_have_strays = false;
        Ok(())
    }

    /// Waits until no interrupt can stop a thread any more.
    pub fn await_answers(&mut self) -> Result<()> {
        let pending = self.requests.iter_mut().filter(|request| **request != Request::None);
        pending.for_each(|request| *request = Request::Sent);
        self.wait(|_, _| true)
    }

    fn wait(&mut self, is_worth_it: impl Fn(&Self, Duration) -> bool) -> Result<()> {
        let start = Instant::now();
        while self.awaits_answer() && is_worth_it(self, start.elapsed()) {
            if start.elapsed() > LONG_WAIT {
                return Err(Error::Lost("its threads do not stop when told to".into()));
            }
            (0..self.links.len()).try_for_each(|link| self.take_event(link, SLICE).map(drop))?;
        }
        self.drain().map(drop)
    }
}
