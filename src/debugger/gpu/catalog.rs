//! The code objects of a process, loaded or not, and what the client has heard of them.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Gpu;
use super::doubles::{HostFile, Signature};
use crate::gpu::CodeId;
use crate::host::ThreadId;
use crate::shadow::{self, CodeMap, Place, Placed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is listed at a made-up address, so that breakpoints can be set in it.
    Placeholder,
    /// The device has promised to load it here.
    Reserved,
    Loaded(CodeId),
    /// It is listed where it was, since its file is still part of the program, or a wave is
    /// shown on its tombstone.
    Unloaded,
}

/// A host file that holds GPU code, and the bias at which it is loaded.
pub type Source = (PathBuf, u64);

pub struct Entry {
    /// The shadow's file name.
    pub name: String,
    pub placed: Placed,
    pub state: State,
    pub source: Option<Source>,
    pub signature: Signature,
    /// The address of the bundle that it was loaded from, if the device tells.
    pub origin: Option<u64>,
    pub is_listed: bool,
}

impl Entry {
    pub fn is_on_device(&self) -> bool {
        matches!(self.state, State::Reserved | State::Loaded(_))
    }
}

#[derive(Default)]
pub struct Catalog {
    pub entries: Vec<Entry>,
    pub map: CodeMap,
    pub scanned: HashSet<Source>,
    /// The scanned files that have GPU code.
    pub files: Vec<HostFile>,
    pub serial: u64,
    /// The client reads the list of libraries, and so must hear of changes.
    is_followed: bool,
    pub has_changed: bool,
    /// The thread that told of the last change, until the client has dealt with that.
    pub announcer: Option<ThreadId>,
    /// How many of the device's events wait to be acknowledged.
    owed: usize,
}

impl Catalog {
    pub fn at(&self, address: u64) -> Option<&Entry> {
        let placed = self.map.find(address)?;
        self.entries.iter().find(|entry| entry.placed.is(placed))
    }

    /// Whether the device has this placeholder's variables, with whatever values they have now.
    pub fn is_partly_loaded(&self, placeholder: &Entry) -> bool {
        self.entries.iter().any(|entry| {
            entry.is_on_device()
                && entry.signature.likeness(&placeholder.signature).is_some()
                && entry.source == placeholder.source
        })
    }

    /// The index of the first of the eligible entries that are most like a code object.
    pub fn most_alike(
        &self,
        signature: &Signature,
        is_eligible: impl Fn(&Entry) -> bool,
    ) -> Option<usize> {
        let entries = self.entries.iter().enumerate().filter(|(_, entry)| is_eligible(entry));
        let alike = entries.filter_map(|(at, it)| Some((it.signature.likeness(signature)?, at)));
        alike.min_by_key(|(likeness, _)| Reverse(*likeness)).map(|(_, index)| index)
    }

    pub fn place(&self, address: u64) -> Place {
        let place = |placed: &Placed| placed.shadow.place(address.wrapping_sub(placed.bias));
        self.map.find(address).map(place).unwrap_or_default()
    }

    /// Where to show a wave of this kernel that has ended.
    pub fn tombstone(&self, entry: u64) -> u64 {
        let placed = self.map.find(entry).or_else(|| self.map.iter().next());
        placed.map_or(0, |placed| placed.shadow.tombstone().wrapping_add(placed.bias))
    }

    pub fn forget_client(&mut self) {
        (self.is_followed, self.has_changed, self.announcer) = (false, false, None);
        self.entries.iter_mut().for_each(|entry| entry.is_listed = false);
    }

    pub fn remove(&mut self, unwanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        let removed: Vec<_> = self.entries.extract_if(.., |entry| unwanted(entry)).collect();
        if !removed.is_empty() {
            self.map = CodeMap::default();
            self.entries.iter().for_each(|entry| self.map.insert(entry.placed.clone()));
        }
        removed
    }
}

impl Gpu {
    pub(super) fn owe_acknowledgement(&mut self) {
        self.catalog.owed += 1;
        self.control.reconsider();
    }

    /// Lets loads go on, unless the client has yet to set its breakpoints in them.
    pub(super) fn acknowledge_code(&mut self) {
        if self.has_new_code() || self.catalog.announcer.is_some() {
            return;
        }
        for _ in 0..std::mem::take(&mut self.catalog.owed) {
            let result = self.device.acknowledge();
            self.check(result);
        }
    }

    /// The name and bias of each shadow.
    pub fn shadows(&self) -> impl Iterator<Item = (&str, u64)> {
        self.catalog.entries.iter().map(|entry| (entry.name.as_str(), entry.placed.bias))
    }

    pub fn shadow_file(&self, name: &str, knows_bfloat16: bool) -> Option<Arc<shadow::File>> {
        let entry = self.catalog.entries.iter().find(|entry| entry.name == name)?;
        Some(entry.placed.shadow.file(knows_bfloat16))
    }

    /// The symbols that `wavestub gdbinit` loads in place of the program's own, if it needs any.
    pub fn program_symbols(&self, program: &Path) -> Option<Vec<u8>> {
        self.catalog.files.iter().find(|file| file.source.0 == program)?.retyped()
    }

    pub fn has_new_code(&self) -> bool {
        self.catalog.has_changed && self.catalog.is_followed && self.catalog.announcer.is_none()
    }

    pub fn code_was_listed(&mut self) {
        // A client's first list holds all the changes so far.
        self.catalog.has_changed &= std::mem::replace(&mut self.catalog.is_followed, true);
        self.catalog.entries.iter_mut().for_each(|entry| entry.is_listed = true);
    }

    pub fn code_was_announced(&mut self, thread: ThreadId) {
        self.catalog.has_changed = false;
        self.catalog.announcer = Some(thread);
    }
}
