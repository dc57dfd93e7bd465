//! Which thread the client is looking at.

use crate::debugger::{Debugger, Error, Result, Selector, refuse};
use crate::host::ThreadId;

#[derive(Debug, Default)]
pub struct Selection(Option<ThreadId>);

impl Selection {
    pub fn thread(&self) -> Option<ThreadId> {
        self.0
    }

    pub fn set_thread(&mut self, thread: ThreadId) {
        self.0 = Some(thread);
    }

    /// The thread that a request to select would take, if that is alive.
    pub fn candidate(&self, wanted: Selector) -> Option<ThreadId> {
        match wanted {
            Selector::Thread(id) => Some(id),
            _ => self.0.filter(|id| wanted.covers(*id)),
        }
    }

    /// Selects `candidate`, or else any host thread that is wanted.
    pub fn select(
        &mut self,
        debugger: &Debugger,
        wanted: Selector,
        candidate: Option<ThreadId>,
    ) -> Result<()> {
        let found = candidate.or_else(|| debugger.find_thread(|id| wanted.covers(id)));
        // gdb ignores a refusal, and must not take another thread's values for this one's.
        let meant = match wanted {
            Selector::Thread(id) => Some(id),
            Selector::Process(pid) => Some(ThreadId::leader(pid)),
            Selector::All => None,
        };
        self.0 = found.or(meant).or(self.0);
        if found.is_some() { Ok(()) } else { refuse("there is no such thread") }
    }

    /// The selected thread, or else the first. It may have ended, and still names its process.
    pub fn resolve(&mut self, debugger: &Debugger) -> Result<ThreadId> {
        if !self.0.is_some_and(|id| debugger.origin(id.pid).is_some() || debugger.has_ended(id.pid))
        {
            self.0 = debugger.find_thread(|_| true);
        }
        self.0.ok_or_else(|| Error::Refused("no program is being debugged".into()))
    }
}
