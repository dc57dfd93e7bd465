//! A device's session with its driver, which begins late and may end early.

use super::events::EventQueue;
use super::resume;
use super::run_loop::{self, WaveDriver};
use crate::gpu::{Error, Event, Result, Resume, Stop};
use crate::isa::WaveInfo;

/// A process's GPUs, while their driver is attached. The calls are those of [`crate::gpu::Device`].
pub trait Attached: WaveDriver {
    fn poll(&mut self) -> Result<Option<Event>>;

    fn acknowledge(&mut self) -> Result<()>;

    fn resume(&mut self, resume: &Resume) -> Result<()>;

    /// The waves that are stopped, in any order.
    fn stopped_waves(&self) -> Vec<WaveInfo>;

    /// Removes the debugger's changes, and leaves each wave to go on as it would have without them.
    fn detach(self) -> Result<()>;
}

/// A session, or none. With none, every call succeeds as on a GPU that has no work.
pub struct Connection<S> {
    session: Option<S>,
    /// What the device is running, or would be if it had a session.
    last_resume: Option<Resume>,
    /// The device's own events, which come before the session's.
    events: EventQueue,
    /// The error that ended the session, until [`Connection::poll`] has returned it.
    loss: Option<Error>,
}

impl<S: Attached> Connection<S> {
    pub fn new() -> Self {
        Self { session: None, last_resume: None, events: EventQueue::default(), loss: None }
    }

    /// Takes a new session, and resumes it if the device has been resumed.
    pub fn begin(&mut self, session: S) -> Result<()> {
        self.session = Some(session);
        self.last_resume.clone().map_or(Ok(()), |resume| self.resume(&resume))
    }

    pub fn session(&self) -> Option<&S> {
        self.session.as_ref()
    }

    pub fn session_mut(&mut self) -> Option<&mut S> {
        self.session.as_mut()
    }

    /// The session, for a request that only a suspended device can serve.
    pub fn suspended(&mut self) -> Result<&mut S> {
        let undebugged = || Error::Request("the GPU is not being debugged".into());
        let session = self.session.as_mut().ok_or_else(undebugged)?;
        if session.run_state().is_suspended() { Ok(session) } else { Err(Error::running()) }
    }

    pub fn is_resumed(&self) -> bool {
        self.last_resume.is_some()
    }

    /// Queues an event of the device's own. No session may have raised one yet.
    pub fn raise(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Whether [`Connection::poll`] has something to return without asking the session.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty() || self.loss.is_some()
    }

    /// Makes a request of the session. One that loses the device ends the session at once, so that
    /// the program does not wait for it.
    pub fn with<T: Default>(&mut self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        let result = self.session.as_mut().map_or(Ok(T::default()), work);
        if let Err(error @ Error::Lost(_)) = &result {
            if let Err(error) = self.detach() {
                log::debug!("the lost GPU could not be left in order: {error}");
            }
            self.loss = Some(error.clone());
        }
        result
    }

    /// As [`Connection::with`], for run control, where every failure loses the device.
    pub fn control<T: Default>(&mut self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        self.with(|session| work(session).map_err(Error::lost))
    }

    pub fn poll(&mut self) -> Result<Option<Event>> {
        if let Some(event) = self.events.pop() {
            return Ok(Some(event));
        }
        self.loss.take().map_or_else(|| self.control(S::poll), Err)
    }

    pub fn acknowledge(&mut self) -> Result<()> {
        if !self.events.holds_replies() {
            return self.control(S::acknowledge);
        }
        self.events.acknowledge();
        Ok(())
    }

    pub fn suspend(&mut self) -> Result<Vec<Stop>> {
        self.last_resume = None;
        self.control(run_loop::suspend)
    }

    pub fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.last_resume = Some(resume.clone());
        self.control(|session| session.resume(resume))
    }

    /// The waves of a suspended device, in the grid's order.
    pub fn waves(&mut self) -> Result<Vec<WaveInfo>> {
        if self.session.is_none() {
            return Ok(Vec::new());
        }
        let mut waves = self.suspended()?.stopped_waves();
        waves.sort_by_key(resume::rank);
        Ok(waves)
    }

    pub fn detach(&mut self) -> Result<()> {
        self.session.take().map_or(Ok(()), S::detach)
    }
}
