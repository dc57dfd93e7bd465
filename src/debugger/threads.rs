//! The list of threads, and which of them the client is looking at.

use super::gpu::is_wave;
use super::{Debugger, Error, Result, Selector, Settings, ThreadEntry};
use crate::host::{Pid, ThreadDetails, ThreadId};

impl Debugger {
    /// Host threads, then the waves worth listing, process by process.
    pub fn list_threads(&mut self) -> Vec<ThreadEntry> {
        let mut entries = Vec::new();
        let Settings { non_stop, has_one_view, .. } = self.settings;
        let with_lanes = self.lane_threads && !non_stop && !has_one_view;
        for (pid, process) in self.processes.iter_mut().filter(|(_, process)| !process.hidden) {
            entries.extend(process.threads.keys().map(|tid| {
                let id = ThreadId { pid: *pid, tid: *tid };
                let ThreadDetails { name, core, handle } = self.host.describe(id);
                ThreadEntry { id, name, core, handle, remark: None }
            }));
            if let Some(gpu) = &mut process.gpu {
                entries.extend(gpu.list_waves(with_lanes));
            }
        }
        entries.retain(|entry| {
            !is_wave(entry.id) || !has_one_view || self.sole_wave() == Some(entry.id)
        });
        entries
    }

    /// The one wave that a client with one view of memory knows.
    fn sole_wave(&self) -> Option<ThreadId> {
        let last = self.resume_state.last.as_ref().map(|last| last.thread);
        last.filter(|thread| self.settings.has_one_view && is_wave(*thread))
    }

    /// The thread that the client means when it has selected this one.
    pub(super) fn viewer(&self, selected: ThreadId) -> ThreadId {
        self.sole_wave().filter(|wave| wave.pid == selected.pid).unwrap_or(selected)
    }

    /// Lists as threads the lanes of the selected wave, and then of each that stops.
    pub fn list_lanes(&mut self, enabled: bool) {
        self.lane_threads = enabled;
        if let Some(thread) = self.selected {
            self.gpus().for_each(|gpu| gpu.focus_on(thread));
        }
    }

    /// Why lanes are no threads although the user wants that. In non-stop mode gdb would take
    /// them for running threads, and could resume one without the others.
    pub fn refusal_of_lanes(&self) -> Option<&'static str> {
        (self.lane_threads && self.settings.non_stop).then_some(
            "lanes are listed as threads only in all-stop mode; use `set non-stop off`, or pick a \
             lane with `set $lane`",
        )
    }

    pub fn set_non_stop(&mut self, enabled: bool) {
        self.settings.non_stop = enabled;
        self.messages.extend(self.refusal_of_lanes().map(Into::into));
    }

    pub fn is_alive(&mut self, id: ThreadId) -> bool {
        if is_wave(id) {
            let gpu = self.processes.get_mut(&id.pid).and_then(|process| process.gpu.as_mut());
            return gpu.is_some_and(|gpu| gpu.is_alive(id));
        }
        self.thread(id).is_some()
            || self.solib_thread.as_ref().is_some_and(|solib_thread| solib_thread.thread == id)
    }

    /// Picks the thread that later requests are about, and keeps the present one if it will do.
    pub fn select(&mut self, wanted: Selector) -> Result<()> {
        let current = self.selected.filter(|id| wanted.covers(*id) && self.is_alive(*id));
        let thread = match wanted {
            Selector::Thread(id) => Some(id).filter(|id| self.is_alive(*id)),
            _ => current
                .or_else(|| self.host_threads().map(|(id, _)| id).find(|id| wanted.covers(*id))),
        };
        // gdb ignores a refusal, and must not take another thread's values for this one's.
        let meant = match wanted {
            Selector::Thread(id) => Some(id),
            Selector::Process(pid) => Some(ThreadId::leader(pid)),
            Selector::All => None,
        };
        self.selected = thread.or(meant).or(self.selected);
        thread.map(drop).ok_or_else(|| Error::Refused("there is no such thread".into()))
    }

    /// The selected thread. It may have ended since, which still names its process.
    pub fn selected(&mut self) -> Result<ThreadId> {
        let is_known = |pid| self.processes.contains_key(&pid) || self.has_ended(pid);
        if !self.selected.is_some_and(|id| is_known(id.pid)) {
            let first = self.host_threads().next().map(|(id, _)| id);
            self.selected = first;
        }
        self.selected.ok_or_else(|| Error::Refused("no program is being debugged".into()))
    }

    pub fn has_selected_ended(&mut self) -> bool {
        self.selected().is_ok_and(|id| self.has_ended(id.pid))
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
