//! What the debugger remembers about a process and its host threads.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use super::breakpoint_sites::BreakpointSites;
use super::breakpoints::Breakpoint;
use super::description::Description;
use super::gdb_recovery::Recovery;
use super::gpu::Gpu;
use super::libraries::FakeLinkMap;
use super::page_watch::{PageWatch, PageWatchState};
use super::watchpoints::HostWatch;
use super::{ResumeKind, StopReason, Syscalls};
use crate::gpu::BackendId;
use crate::host::{Pid, Signal};

pub struct Process {
    pub attached: bool,
    /// It is tended again, and not let go, when the client detaches.
    pub was_supervised: bool,
    pub threads: BTreeMap<Pid, Thread>,
    /// The client has not yet heard of the fork that made it.
    pub hidden: bool,
    /// Its threads are going; its exit or exec will follow.
    pub ending: bool,
    /// The client believed one of those threads to be running.
    pub ran_at_end: bool,
    /// gdb has halted it for a purpose of its own, and has resumed none of it since.
    pub stopped_by_gdb: bool,
    pub syscalls: Syscalls,
    /// Shared with its parent after `vfork`, as its memory is.
    pub sites: Rc<RefCell<BreakpointSites>>,
    /// How many children of `vfork` are using its memory.
    pub vforks: u32,
    pub hardware_breakpoints: HashMap<u64, Breakpoint>,
    /// One entry for each request, so that equal ones are counted.
    pub hardware_watchpoints: Vec<HostWatch>,
    pub page_watches: Vec<PageWatch>,
    /// The pages of those are read-only.
    pub is_fenced: bool,
    /// They could not be made so, and that is tried again after this many steps.
    pub fence_delay: u32,
    pub description: Rc<Description>,
    pub backend: Option<BackendId>,
    pub gpu: Option<Gpu>,
    /// It has its parent's libraries, which its device has not been shown yet.
    pub has_inherited: bool,
    pub fake_link_map: FakeLinkMap,
}

impl Process {
    pub fn new(attached: bool, description: Rc<Description>) -> Self {
        Self {
            attached,
            was_supervised: false,
            threads: BTreeMap::new(),
            hidden: false,
            ending: false,
            ran_at_end: false,
            stopped_by_gdb: false,
            syscalls: Syscalls::None,
            sites: Rc::default(),
            vforks: 0,
            hardware_breakpoints: HashMap::new(),
            hardware_watchpoints: Vec::new(),
            page_watches: Vec::new(),
            is_fenced: false,
            fence_delay: 0,
            description,
            backend: None,
            gpu: None,
            has_inherited: false,
            fake_link_map: FakeLinkMap::default(),
        }
    }
}

/// What is kept of a process that has ended.
pub struct ExitedProcess {
    pub description: Rc<Description>,
    /// The client hears of the end only when it resumes the process, as in all-stop mode. gdb 13
    /// loses count of its reports if a process that it has set aside gives another.
    pub is_withheld: bool,
}

impl From<Process> for ExitedProcess {
    fn from(process: Process) -> Self {
        let ran = process.ran_at_end || process.threads.values().any(|it| it.goal.is_some());
        Self { description: process.description, is_withheld: process.stopped_by_gdb && !ran }
    }
}

#[derive(Debug, Default)]
pub struct Thread {
    /// What the client believes it is doing; `None` is stopped.
    pub goal: Option<ResumeKind>,
    /// What it is really doing. The debugger stops and resumes threads for its own reasons.
    pub running: bool,
    /// A report of its own waits in the queue.
    pub has_pending_stop: bool,
    /// Signals that it gets when it next runs, one at a time.
    pub signals: VecDeque<Signal>,
    /// A breakpoint here has been dealt with, and the thread must get past it.
    pub step_over: Option<u64>,
    /// How many single steps it has made within the range that it is to leave.
    pub steps: u32,
    pub page_watch: PageWatchState,
    pub recovery: Recovery,
    /// The child of its `vfork`, until that gives back their memory.
    pub lent_to: Option<Pid>,
    /// Why the client last saw it stop, until it is resumed.
    pub stopped_by: Option<StopReason>,
}
