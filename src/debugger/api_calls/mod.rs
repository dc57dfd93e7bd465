//! Follows a process's calls into a GPU's runtime, by traps at their functions' first instructions.

mod failures;
mod functions;
mod launches;
mod submissions;

use std::collections::{BTreeMap, HashMap};

use super::breakpoint_sites::{BreakpointSites, Purpose};
use super::gpu::{Gpu, Source};
use crate::gpu::QueueUse;
use crate::host::{Host, Pid, ThreadId};
use failures::OpenCalls;
use functions::Function;
pub use functions::Interest;
use launches::KnownStacks;
use submissions::Submissions;
pub use submissions::{Context, TICK, Verdict};

#[derive(Default)]
pub struct ApiCalls {
    /// What the traps are there for.
    interest: Interest,
    /// The process's files, of which the program comes last, and whether the traps are for them all.
    files: Vec<Source>,
    is_up_to_date: bool,
    by_file: HashMap<Source, Vec<(u64, Function)>>,
    functions: BTreeMap<u64, Function>,
    open: OpenCalls,
    stacks: KnownStacks,
    pub submissions: Submissions,
}

impl ApiCalls {
    pub fn note_files(&mut self, files: &[Source]) {
        if self.files != files {
            (self.files, self.is_up_to_date) = (files.into(), false);
            self.stacks.forget();
        }
    }

    /// Inserts the traps that are wanted now, and removes the others.
    pub fn update(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        sites: &mut BreakpointSites,
        interest: Interest,
    ) {
        if interest != self.interest {
            self.by_file.clear();
            self.open.clear(host, pid, sites);
        } else if self.is_up_to_date {
            return;
        }
        (self.interest, self.is_up_to_date) = (interest, true);
        let (root, mut old) = (host.root(pid), std::mem::take(&mut self.by_file));
        for (index, file) in self.files.iter().enumerate() {
            let is_program = index + 1 == self.files.len();
            let found = old
                .remove(file)
                .unwrap_or_else(|| functions::find(&root, file, is_program, interest));
            self.by_file.insert(file.clone(), found);
        }
        self.functions = self.by_file.values().flatten().cloned().collect();
        // A library may have been unloaded.
        for address in
            sites.serving(Purpose::Call).into_iter().filter(|it| !self.functions.contains_key(it))
        {
            let _ = sites.remove(host, pid, address, Purpose::Call);
        }
        for &address in self.functions.keys() {
            if !sites.purposes(address).contains(&Purpose::Call) {
                let _ = sites.add(host, pid, address, Purpose::Call);
            }
        }
    }

    /// Follows the work that is given to the device, or ceases to.
    pub fn follow_work(
        &mut self,
        host: &mut dyn Host,
        sites: &mut BreakpointSites,
        gpu: &Gpu,
        is_wanted: bool,
    ) {
        let files = if is_wanted { &self.files[..] } else { &[] };
        self.submissions.update(host, gpu.inspector.pid, sites, gpu, files);
    }

    pub fn on_work_trap(&mut self, context: &mut Context, sites: &mut BreakpointSites) -> Verdict {
        self.submissions.on_trap(context, sites, &mut self.stacks)
    }

    /// Takes in that a thread is at a trap for [`Purpose::Call`] or [`Purpose::Return`]. Returns what
    /// to tell the user if the thread must stop, because a call has failed.
    pub fn on_trap(
        &mut self,
        host: &mut dyn Host,
        thread: ThreadId,
        sites: &mut BreakpointSites,
        gpu: &mut Gpu,
    ) -> Option<String> {
        if self.submissions.is_asking(thread.tid) {
            return None;
        }
        let Some(function) = self.functions.get(&host.pc(thread).ok()?) else {
            return self.open.on_return(host, thread, sites);
        };
        if function.grid.is_some() {
            launches::note(host, thread, function, &mut self.stacks, &mut gpu.inspector);
        }
        match function.queue_use {
            Some(QueueUse::Make) => self.submissions.backlog().note_new_queue(),
            Some(QueueUse::Record) => self.submissions.backlog().note_recording(),
            None => {}
        }
        if function.is_checked {
            self.open.on_call(host, thread, sites, function);
        }
        None
    }
}
