//! One process under the debugger: its host threads, what is inserted in it, and its GPU.

use std::cell::{Ref, RefCell};
use std::ops::Range;
use std::rc::Rc;

use super::api_calls::ApiCalls;
use super::breakpoint_sites::BreakpointSites;
use super::description::Description;
use super::gpu::Gpu;
use super::settings::Syscalls;
use super::thread::{Thread, ThreadState, Threads};
use super::watchpoints::{HardwarePoints, Watchpoint};
use super::wide_watch::{WideWatch, WideWatches};
use crate::gpu::BackendId;
use crate::host::libraries::{self, LinkMaps};
use crate::host::{self, Event, Host, Pid, ResumeMode, ThreadId};

/// How a process came under the debugger, which decides how it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The debugger started the process, and kills it at the end.
    Launched,
    /// The debugger attached to the process, and detaches from it at the end.
    Attached,
    /// Another user of the same host was tracing the process, and gets it back at a detach.
    Adopted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Life {
    Alive,
    /// The threads are going, and an exit or an exec will follow. `was_resumed` says whether the
    /// client believed one of those that have gone to be running.
    Ending {
        was_resumed: bool,
    },
}

pub struct Process {
    pid: Pid,
    origin: Origin,
    life: Life,
    /// The client has not yet heard of the fork that made the process.
    is_hidden: bool,
    threads: Threads,
    syscalls: Syscalls,
    /// How many children of `vfork` are using the process's memory.
    vforks: u32,
    description: Rc<Description>,
    backend: Option<BackendId>,
    /// Parent and child share their sites after `vfork`, as they do their memory.
    pub(super) sites: Rc<RefCell<BreakpointSites>>,
    pub(super) hardware: HardwarePoints,
    pub(super) wide_watches: WideWatches,
    pub(super) api_calls: ApiCalls,
    pub(super) gpu: Option<Gpu>,
}

impl Process {
    /// A process with no threads yet.
    pub fn new(
        pid: Pid,
        origin: Origin,
        description: Rc<Description>,
        backend: Option<BackendId>,
    ) -> Self {
        Self {
            pid,
            origin,
            life: Life::Alive,
            is_hidden: false,
            threads: Threads::new(),
            syscalls: Syscalls::None,
            vforks: 0,
            wide_watches: WideWatches::default(),
            description,
            backend,
            sites: Rc::default(),
            hardware: HardwarePoints::default(),
            api_calls: ApiCalls::default(),
            gpu: None,
        }
    }

    /// The child of a fork of this process, hidden until [`Process::reveal`].
    pub fn child(&self, pid: Pid, vfork: bool) -> Self {
        let origin = if self.origin == Origin::Launched { self.origin } else { Origin::Attached };
        let copy = || Rc::new(RefCell::new(self.sites.borrow().clone()));
        Self {
            is_hidden: true,
            threads: [(pid, Thread::default())].into(),
            syscalls: self.syscalls.clone(),
            sites: if vfork { Rc::clone(&self.sites) } else { copy() },
            // The kernel gives a child no debug registers, but gdb removes or keeps them itself.
            hardware: self.hardware.clone(),
            wide_watches: self.wide_watches.for_child(),
            ..Self::new(pid, origin, Rc::clone(&self.description), self.backend)
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn description(&self) -> &Rc<Description> {
        &self.description
    }

    pub fn backend(&self) -> Option<BackendId> {
        self.backend
    }

    pub fn sites(&self) -> Ref<'_, BreakpointSites> {
        self.sites.borrow()
    }

    /// The loader's list. The GPU takes in the code of the files that are on it.
    pub fn libraries(&mut self, host: &dyn Host) -> host::Result<LinkMaps> {
        let maps = libraries::read(host, self.pid)?;
        if let Some(gpu) = &mut self.gpu {
            let program = (host.executable(self.pid)?, maps.bias);
            let files = maps.libraries.iter().map(|library| (library.name.clone(), library.bias));
            let files = Vec::from_iter(files.chain([program]));
            gpu.scan_files(&host.root(self.pid), &files);
            self.api_calls.note_files(&files);
        }
        Ok(maps)
    }

    pub fn is_hidden(&self) -> bool {
        self.is_hidden
    }

    pub fn reveal(&mut self) {
        self.is_hidden = false;
    }

    pub fn is_ending(&self) -> bool {
        self.life != Life::Alive
    }

    /// Whether the client believes that a host thread runs, or did so as the process began to end.
    pub fn is_resumed(&self) -> bool {
        self.life == (Life::Ending { was_resumed: true })
            || self.threads.values().any(Thread::is_resumed)
    }

    pub fn syscalls(&self) -> &Syscalls {
        &self.syscalls
    }

    pub fn set_syscalls(&mut self, syscalls: Syscalls) {
        self.syscalls = syscalls;
    }

    /// Records that a `vfork` has begun, or that its child has given the memory back.
    pub fn note_vfork(&mut self, has_begun: bool) {
        self.vforks = self.vforks.saturating_add_signed(if has_begun { 1 } else { -1 });
    }

    pub fn is_in_vfork(&self) -> bool {
        self.vforks > 0
    }

    /// Whether another process of the debugger's has the same memory.
    pub fn shares_memory(&self) -> bool {
        Rc::strong_count(&self.sites) > 1
    }

    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.threads.iter().map(|(tid, thread)| (ThreadId { pid: self.pid, tid: *tid }, thread))
    }

    pub fn threads_mut(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.threads.values_mut()
    }

    pub fn thread(&self, tid: Pid) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    pub fn thread_mut(&mut self, tid: Pid) -> Option<&mut Thread> {
        self.threads.get_mut(&tid)
    }

    /// The leader, or another thread if the leader has ended.
    pub fn first_thread(&self) -> Option<ThreadId> {
        match self.threads.contains_key(&self.pid) {
            true => Some(ThreadId::leader(self.pid)),
            false => self.threads().next().map(|(id, _)| id),
        }
    }

    /// Records a stopped thread, unless it is known already.
    pub fn add_thread(&mut self, tid: Pid) -> &mut Thread {
        self.threads.entry(tid).or_default()
    }

    /// Forgets a thread that has ended. With `alone` false, all the others are going too.
    pub fn remove_thread(&mut self, tid: Pid, alone: bool) {
        let was_resumed = self.threads.remove(&tid).is_some_and(|thread| thread.is_resumed());
        self.wide_watches.forget_thread(tid);
        match &mut self.life {
            Life::Ending { was_resumed: any } => *any |= was_resumed,
            Life::Alive if alone && !self.threads.is_empty() => {}
            Life::Alive => self.life = Life::Ending { was_resumed },
        }
    }

    /// Starts a stopped thread, in a slower mode than `mode` if the wide watches need that.
    pub fn start_thread(
        &mut self,
        host: &mut dyn Host,
        id: ThreadId,
        mode: ResumeMode,
        signal: Option<host::Signal>,
    ) -> host::Result<()> {
        let sites = self.sites.borrow();
        let mode = self.wide_watches.resume_mode(host, &sites, id, mode, signal.is_some());
        log::debug!("{id}: started with {mode:?}, signal {signal:?}");
        host.resume(id, mode, signal)?;
        if let Some(thread) = self.threads.get_mut(&id.tid) {
            thread.set_state(ThreadState::Running);
        }
        Ok(())
    }

    /// Records that a thread has stopped with this event.
    pub fn note_event(&mut self, id: ThreadId, event: &Event) {
        let Some(thread) = self.threads.get_mut(&id.tid) else { return };
        if thread.is_running() {
            thread.set_state(ThreadState::Stopped);
        }
        self.wide_watches.note_event(id.tid, event);
    }

    /// Keeps the client's own write to memory from counting as a hit of a watchpoint.
    pub fn note_write(&mut self, host: &dyn Host, written: &Range<u64>) {
        self.hardware.refresh_values(host, self.pid);
        self.wide_watches.refresh_values(host, self.pid, written);
        self.note_known_write(written);
    }

    /// Keeps a write that the client knows of from being found by a comparison of the GPU's memory.
    pub fn note_known_write(&mut self, written: &Range<u64>) {
        if let Some(gpu) = &mut self.gpu {
            gpu.control.watchpoints.comparisons.note_known_write(written);
        }
    }

    /// A wide watch for this watchpoint, if it is of a kind that can have one. No step would show
    /// what a GPU writes.
    pub fn new_wide_watch(&self, host: &dyn Host, watchpoint: Watchpoint) -> Option<WideWatch> {
        let has_no_gpu = self.gpu.as_ref().is_none_or(Gpu::awaits_library);
        has_no_gpu.then(|| WideWatch::new(host, self.pid, watchpoint)).flatten()
    }
}
