//! The list of threads, and which of them the client is looking at.

use super::gpu::is_wave;
use super::{Debugger, Error, Result, Selector, ThreadEntry};
use crate::host::{Pid, ThreadDetails, ThreadId};

impl Debugger {
    /// Host threads, then the waves worth listing, process by process.
    pub fn list_threads(&mut self) -> Vec<ThreadEntry> {
        let mut entries = Vec::new();
        for (pid, process) in self.processes.iter_mut().filter(|(_, process)| !process.hidden) {
            entries.extend(process.threads.keys().map(|tid| {
                let id = ThreadId { pid: *pid, tid: *tid };
                let ThreadDetails { name, core, handle } = self.host.describe(id);
                ThreadEntry { id, name, core, handle, remark: None }
            }));
            if let Some(gpu) = &mut process.gpu {
                entries.extend(gpu.list_waves());
            }
        }
        entries
    }

    pub fn is_alive(&mut self, id: ThreadId) -> bool {
        if is_wave(id) {
            let gpu = self.processes.get_mut(&id.pid).and_then(|process| process.gpu.as_mut());
            return gpu.is_some_and(|gpu| gpu.is_alive(id));
        }
        self.thread(id).is_some() || self.decoy.as_ref().is_some_and(|decoy| decoy.thread == id)
    }

    /// Picks the thread that later requests are about, and keeps the present one if it will do.
    pub fn select(&mut self, wanted: Selector) -> Result<()> {
        let current = self.selected.filter(|id| wanted.covers(*id) && self.is_alive(*id));
        let thread = match wanted {
            Selector::Thread(id) => Some(id).filter(|id| self.is_alive(*id)),
            _ => current
                .or_else(|| self.host_threads().map(|(id, _)| id).find(|id| wanted.covers(*id))),
        };
        self.selected =
            Some(thread.ok_or_else(|| Error::Refused("there is no such thread".into()))?);
        Ok(())
    }

    /// The selected thread. It may have ended since, which still names its process.
    pub fn selected(&mut self) -> Result<ThreadId> {
        if self.selected.is_none_or(|id| !self.processes.contains_key(&id.pid)) {
            let first = self.host_threads().next().map(|(id, _)| id);
            self.selected = first;
        }
        self.selected.ok_or_else(|| Error::Refused("no program is being debugged".into()))
    }

    /// The process of a thread that a client without multiprocess support has named.
    pub fn process_of(&mut self, tid: Pid) -> Option<Pid> {
        let host_thread = self.host_threads().map(|(id, _)| id).find(|id| id.tid == tid);
        host_thread.or_else(|| self.selected().ok()).map(|id| id.pid)
    }

    pub(super) fn first_thread(&self, pid: Pid) -> Option<ThreadId> {
        let threads = &self.processes.get(&pid)?.threads;
        let tid = if threads.contains_key(&pid) { pid } else { *threads.keys().next()? };
        Some(ThreadId { pid, tid })
    }
}
