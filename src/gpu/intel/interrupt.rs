//! Stops all of a session's threads.
//!
//! The driver answers an interrupt once threads have stopped, or if none runs, after two seconds.
//! So the answer is awaited in full only for the sake of a thread that is known to have been running.

use std::time::{Duration, Instant};

use super::abi;
use super::run_control::Activity;
use super::session::Session;
use super::threads::ThreadState;
use crate::gpu::{Error, Result};

/// Threads that stop later than this are listed late.
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// Enough for an earlier request's answer, and then for our own.
const LONG_WAIT: Duration = Duration::from_secs(10);
const SLICE: Duration = Duration::from_millis(2);
/// The events of threads that have stopped by themselves come just after an answer.
const GRACE: Duration = Duration::from_millis(20);

/// Where a gpu stands with its interrupt.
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
        for gpu in 0..self.gpus.len() {
            match self.requests[gpu] {
                Request::None if self.modules.has_any(gpu) => has_sent |= self.send(gpu)?,
                Request::Outdated => self.requests[gpu] = Request::Repeat,
                _ => {}
            }
        }
        Ok(has_sent)
    }

    fn send(&mut self, gpu: usize) -> Result<bool> {
        self.requests[gpu] = match self.gpus[gpu].interrupt_all() {
            Ok(()) => Request::Sent,
            Err(failure) => match failure.status {
                abi::RESULT_NOT_READY => Request::Repeat,
                // Every slot has a thread that has stopped.
                abi::RESULT_ERROR_NOT_AVAILABLE => Request::None,
                _ => return Err(failure.into()),
            },
        };
        Ok(self.requests[gpu] == Request::Sent)
    }

    pub fn awaits_answer(&self) -> bool {
        self.requests.iter().any(|request| matches!(request, Request::Sent | Request::Repeat))
    }

    /// The answer names no threads, so every slot is tried.
    pub fn note_answer(&mut self, gpu: usize, have_any_stopped: bool) -> Result<()> {
        let request = std::mem::take(&mut self.requests[gpu]);
        if have_any_stopped {
            self.gpus[gpu].description.slots().try_for_each(|slot| self.note_stop((gpu, slot)))?;
        }
        match request {
            Request::Repeat => self.send(gpu).map(drop),
            Request::Sent => self.remove_ended_threads(gpu),
            Request::None | Request::Outdated => Ok(()),
        }
    }

    /// A thread that was let run, and that an interrupt has not stopped, has ended.
    fn remove_ended_threads(&mut self, gpu: usize) -> Result<()> {
        let missing = |session: &Self| {
            session
                .threads
                .which(|thread| thread.position.0 == gpu && thread.state == ThreadState::Running)
        };
        while !missing(self).is_empty() && self.take_event(gpu, GRACE)? {}
        missing(self).into_iter().for_each(|id| self.note_end(id));
        self.threads.forget_ended_launches();
        Ok(())
    }

    /// Goals stay as they are.
    pub fn halt(&mut self) -> Result<()> {
        self.activity = Activity::Suspended;
        self.drain()?;
        let has_runners = |session: &Self| session.threads.all.values().any(|it| !it.is_stopped());
        if !self.may_have_unseen_threads && !has_runners(self) {
            return Ok(());
        }
        let patience = if self.interrupt()? { SHORT_WAIT } else { Duration::ZERO };
        self.wait(|session, waited| has_runners(session) || waited < patience)?;
        self.may_have_unseen_threads = false;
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
            (0..self.gpus.len()).try_for_each(|gpu| self.take_event(gpu, SLICE).map(drop))?;
        }
        self.drain().map(drop)
    }
}
