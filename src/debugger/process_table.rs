//! The processes under the debugger, and what is remembered of those that have ended.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::description::Description;
use super::gpu::Gpu;
use super::process::Process;
use super::thread::Thread;
use super::{Error, Result};
use crate::host::{Pid, ThreadId};

/// A process that has ended. The client may go on asking about it until it starts another.
struct ExitedProcess {
    description: Rc<Description>,
    /// The client believed that the process was running.
    was_resumed: bool,
}

/// Tells apart the programs that one process id has had, through `exec` or by reuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProgramId(u64);

pub struct ProcessTable {
    live: BTreeMap<Pid, Process>,
    programs: BTreeMap<Pid, ProgramId>,
    programs_so_far: u64,
    exited: BTreeMap<Pid, ExitedProcess>,
    /// The description of a process with no GPU.
    plain: Rc<Description>,
}

fn no_process(pid: Pid) -> Error {
    Error::Refused(format!("process {pid} is not being debugged"))
}

impl ProcessTable {
    pub fn new(plain: Description) -> Self {
        Self {
            live: BTreeMap::new(),
            programs: BTreeMap::new(),
            programs_so_far: 0,
            exited: BTreeMap::new(),
            plain: Rc::new(plain),
        }
    }

    pub fn insert(&mut self, process: Process) -> &mut Process {
        let pid = process.pid();
        self.exited.remove(&pid);
        self.programs_so_far += 1;
        self.programs.insert(pid, ProgramId(self.programs_so_far));
        self.live.entry(pid).insert_entry(process).into_mut()
    }

    pub fn remove(&mut self, pid: Pid) -> Option<Process> {
        self.programs.remove(&pid);
        self.live.remove(&pid)
    }

    pub fn program(&self, pid: Pid) -> Option<ProgramId> {
        self.programs.get(&pid).copied()
    }

    /// Whether there is no live process, hidden ones included.
    pub fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    pub fn contains(&self, pid: Pid) -> bool {
        self.live.contains_key(&pid)
    }

    pub fn get(&self, pid: Pid) -> Result<&Process> {
        self.live.get(&pid).ok_or_else(|| no_process(pid))
    }

    pub fn get_mut(&mut self, pid: Pid) -> Result<&mut Process> {
        self.live.get_mut(&pid).ok_or_else(|| no_process(pid))
    }

    /// All live processes, hidden ones included.
    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.live.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Process> {
        self.live.values_mut()
    }

    /// The live processes that the client knows of.
    pub fn visible(&self) -> impl Iterator<Item = &Process> {
        self.iter().filter(|process| !process.is_hidden())
    }

    /// The host threads of the processes that the client knows of.
    pub fn threads(&self) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.visible().flat_map(Process::threads)
    }

    pub fn threads_of(&self, pid: Pid) -> impl Iterator<Item = (ThreadId, &Thread)> {
        self.visible().filter(move |process| process.pid() == pid).flat_map(Process::threads)
    }

    /// The first of [`ProcessTable::threads`] that passes a test.
    pub fn find_thread(&self, is_it: impl Fn(ThreadId, &Thread) -> bool) -> Option<ThreadId> {
        self.threads().find(|(id, thread)| is_it(*id, thread)).map(|(id, _)| id)
    }

    pub fn thread(&self, id: ThreadId) -> Option<&Thread> {
        self.live.get(&id.pid)?.thread(id.tid)
    }

    pub fn thread_mut(&mut self, id: ThreadId) -> Option<&mut Thread> {
        self.live.get_mut(&id.pid)?.thread_mut(id.tid)
    }

    pub fn gpu(&self, pid: Pid) -> Option<&Gpu> {
        self.live.get(&pid)?.gpu.as_ref()
    }

    pub fn gpu_mut(&mut self, pid: Pid) -> Option<&mut Gpu> {
        self.live.get_mut(&pid)?.gpu.as_mut()
    }

    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.iter().filter_map(|process| process.gpu.as_ref())
    }

    pub fn gpus_mut(&mut self) -> impl Iterator<Item = &mut Gpu> {
        self.iter_mut().filter_map(|process| process.gpu.as_mut())
    }

    /// The registers of a process, live or ended. Any other has the host's alone.
    pub fn description(&self, pid: Option<Pid>) -> Rc<Description> {
        let live = pid.and_then(|pid| self.live.get(&pid)).map(Process::description);
        let exited = || Some(&self.exited.get(&pid?)?.description);
        Rc::clone(live.or_else(exited).unwrap_or(&self.plain))
    }

    /// Keeps what the client may still ask about a process that has been removed at its exit.
    pub fn record_exit(&mut self, process: &Process) {
        let description = Rc::clone(process.description());
        let exited = ExitedProcess { description, was_resumed: process.is_resumed() };
        self.exited.insert(process.pid(), exited);
    }

    pub fn retain_exited(&mut self, is_kept: impl Fn(Pid) -> bool) {
        self.exited.retain(|pid, _| is_kept(*pid));
    }

    pub fn has_exited(&self, pid: Pid) -> bool {
        self.exited.contains_key(&pid)
    }

    /// Whether a process has ended while the client believed all its threads to be stopped.
    pub fn has_exited_while_stopped(&self, pid: Pid) -> bool {
        self.exited.get(&pid).is_some_and(|exited| !exited.was_resumed)
    }

    /// Whether a process has ended or is about to, though the client may not know.
    pub fn has_ended(&self, pid: Pid) -> bool {
        self.live.get(&pid).map_or(self.has_exited(pid), Process::is_ending)
    }
}
