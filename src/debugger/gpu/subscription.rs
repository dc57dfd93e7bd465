//! What a client has heard of the GPU's code. A load waits until it has set its breakpoints there.

use std::collections::HashSet;

use super::code::{Changes, CodeObject};
use crate::host::ThreadId;

#[derive(Debug, Default)]
pub struct Subscription {
    /// The names in the last list that the client has read. `None` if it does not read any.
    listed: Option<HashSet<String>>,
    has_changed: bool,
    /// The thread that told of the last change, until the client has dealt with that.
    announcer: Option<ThreadId>,
}

impl Subscription {
    pub fn note_changes(&mut self, changes: &Changes) {
        let is_unlisted = |name| self.listed.as_ref().is_none_or(|listed| !listed.contains(name));
        self.has_changed |=
            changes.alters_list || changes.confirmed.as_ref().is_some_and(is_unlisted);
    }

    pub fn note_addition(&mut self) {
        self.has_changed = true;
    }

    pub fn note_listing(&mut self, objects: &[CodeObject]) {
        let names = objects.iter().map(|object| object.name.clone()).collect();
        // A client's first list holds all the changes so far.
        self.has_changed &= self.listed.replace(names).is_some();
    }

    pub fn note_announcement(&mut self, thread: ThreadId) {
        self.has_changed = false;
        self.announcer = Some(thread);
    }

    /// The client has dealt with an announcement once it resumes the thread that made it.
    pub fn note_resume(&mut self, is_resumed: impl Fn(ThreadId) -> bool) {
        self.announcer.take_if(|thread| is_resumed(*thread));
    }

    pub fn has_unannounced_change(&self) -> bool {
        self.has_changed && self.listed.is_some() && self.announcer.is_none()
    }

    /// Whether the client has set its breakpoints in all the code that it wants to hear of.
    pub fn is_up_to_date(&self) -> bool {
        !self.has_unannounced_change() && self.announcer.is_none()
    }
}
