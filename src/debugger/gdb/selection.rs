//! Which thread the client is looking at, and which threads it is shown.

use crate::debugger::events::{Selector, StopEvent, ThreadEntry};
use crate::debugger::gpu::is_wave;
use crate::debugger::process_table::ProcessTable;
use crate::debugger::{Error, Result, refuse};
use crate::host::{Host, ThreadDetails, ThreadId};

#[derive(Debug, Default)]
pub struct Selection {
    thread: Option<ThreadId>,
    /// The user wants the lanes of the wave in focus as threads.
    lists_lanes: bool,
}

impl Selection {
    pub fn thread(&self) -> Option<ThreadId> {
        self.thread
    }

    pub fn set_thread(&mut self, thread: Option<ThreadId>) {
        self.thread = thread;
    }

    /// Picks the thread that later requests are about, and keeps the present one if it will do.
    /// `made_up` is a thread that exists although the table lacks it.
    pub fn select(
        &mut self,
        wanted: Selector,
        processes: &mut ProcessTable,
        made_up: Option<ThreadId>,
    ) -> Result<()> {
        let (candidate, meant) = match wanted {
            Selector::Thread(id) => (Some(id), Some(id)),
            Selector::Process(pid) => (self.thread, Some(ThreadId::leader(pid))),
            Selector::All => (self.thread, None),
        };
        let found = candidate
            .filter(|id| wanted.covers(*id) && (Some(*id) == made_up || processes.is_alive(*id)))
            .or_else(|| processes.find_thread(|id, _| wanted.covers(id)));
        // gdb ignores a refusal, and must not take another thread's values for this one's.
        self.thread = found.or(meant).or(self.thread);
        if found.is_some() { Ok(()) } else { refuse("there is no such thread") }
    }

    /// The selected thread, or else the first. It may have ended, and still names its process.
    pub fn resolve(&mut self, processes: &ProcessTable) -> Result<ThreadId> {
        let is_known = |id: ThreadId| processes.contains(id.pid) || processes.has_exited(id.pid);
        if !self.thread.is_some_and(is_known) {
            self.thread = processes.find_thread(|_, _| true);
        }
        self.thread.ok_or_else(|| Error::Refused("no program is being debugged".into()))
    }

    /// Lists as threads the lanes of the selected wave, and then of each wave that stops.
    pub fn set_lists_lanes(&mut self, enabled: bool, processes: &mut ProcessTable) {
        self.lists_lanes = enabled;
        if let Some(thread) = self.thread {
            processes.gpus_mut().for_each(|gpu| gpu.focus_on(thread));
        }
    }

    /// Why lanes are no threads although the user wants that. In non-stop mode gdb would take
    /// them for running threads, and could resume one without the others.
    pub fn refusal_of_lanes(&self, non_stop: bool) -> Option<&'static str> {
        (self.lists_lanes && non_stop).then_some(
            "lanes are listed as threads only in all-stop mode; use `set non-stop off`, or pick a \
             lane with `set $lane`",
        )
    }

    /// Host threads, then the waves worth listing, process by process. Lanes are among them only
    /// with `may_list_lanes`.
    pub fn list_threads(
        &self,
        processes: &mut ProcessTable,
        host: &mut dyn Host,
        may_list_lanes: bool,
    ) -> Vec<ThreadEntry> {
        let mut entries = Vec::new();
        for process in processes.iter_mut().filter(|process| !process.is_hidden()) {
            entries.extend(process.threads().map(|(id, _)| {
                let ThreadDetails { name, core, handle } = host.describe(id);
                ThreadEntry { id, name, core, handle, remark: None }
            }));
            if let Some(gpu) = &mut process.gpu {
                entries.extend(gpu.list_waves(self.lists_lanes && may_list_lanes));
            }
        }
        entries
    }

    /// The only wave that a client with one view of memory knows: the wave that has just stopped.
    pub fn sole_wave(last_stop: Option<&StopEvent>) -> Option<ThreadId> {
        last_stop.map(|stop| stop.thread).filter(|thread| is_wave(*thread))
    }
}
