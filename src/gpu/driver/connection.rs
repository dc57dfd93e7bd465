//! The link between a device and its session with a driver, which begins late and may end early.

use std::collections::VecDeque;

use crate::gpu::{Error, Event, Result, Resume, Stop};

/// A process's GPUs, while their driver is attached. The calls are those of [`crate::gpu::Device`].
pub trait Attached {
    fn poll(&mut self) -> Result<Option<Event>>;

    fn acknowledge(&mut self) -> Result<()>;

    fn suspend(&mut self) -> Result<Vec<Stop>>;

    fn resume(&mut self, resume: &Resume) -> Result<()>;

    /// Takes out all that is ours, and leaves each wave to go on as it would have with no debugger.
    fn leave(self) -> Result<()>;
}

/// With no session, every call succeeds as on a GPU that has no work.
pub struct Connection<S> {
    session: Option<S>,
    /// What the device is running, or would be if it had a session.
    last_resume: Option<Resume>,
    /// They go before the session's.
    events: VecDeque<Result<Event>>,
}

impl<S: Attached> Connection<S> {
    pub fn new() -> Self {
        Self { session: None, last_resume: None, events: VecDeque::new() }
    }

    /// Gives a new session the orders that stand, if any do.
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

    pub fn is_resumed(&self) -> bool {
        self.last_resume.is_some()
    }

    pub fn raise(&mut self, event: Event) {
        self.events.push_back(Ok(event));
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// A session that fails badly is ended at once, so that the program does not wait for it.
    pub fn with<T: Default>(&mut self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        let result = self.session.as_mut().map_or(Ok(T::default()), work);
        if let Err(error @ Error::Lost(_)) = &result {
            let _ = self.leave();
            self.events.push_back(Err(error.clone()));
        }
        result
    }

    /// As [`Connection::with`], for run control.
    pub fn control<T: Default>(&mut self, work: impl FnOnce(&mut S) -> Result<T>) -> Result<T> {
        self.with(|session| work(session).map_err(Error::lost))
    }

    pub fn poll(&mut self) -> Result<Option<Event>> {
        match self.events.pop_front() {
            Some(event) => event.map(Some),
            None => self.control(S::poll),
        }
    }

    pub fn acknowledge(&mut self) -> Result<()> {
        self.control(S::acknowledge)
    }

    pub fn suspend(&mut self) -> Result<Vec<Stop>> {
        self.last_resume = None;
        self.control(S::suspend)
    }

    pub fn resume(&mut self, resume: &Resume) -> Result<()> {
        self.last_resume = Some(resume.clone());
        self.control(|session| session.resume(resume))
    }

    pub fn leave(&mut self) -> Result<()> {
        self.session.take().map_or(Ok(()), S::leave)
    }
}
