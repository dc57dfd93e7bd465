//! What the debugger remembers about a process and its host threads.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use super::breakpoints::Breakpoint;
use super::description::Description;
use super::errands::Errands;
use super::gpu::Gpu;
use super::libraries::Overlay;
use super::traps::Traps;
use super::watchpoints::HostWatch;
use super::wide_watches::{Conduct, WideWatch};
use super::{Cause, Goal, Syscalls};
use crate::gpu::BackendId;
use crate::host::{Pid, Signal};

pub struct Process {
    pub attached: bool,
    /// It is tended again, and not let go, when the client detaches.
    pub was_tended: bool,
    pub threads: BTreeMap<Pid, Thread>,
    /// The client has not yet heard of the fork that made it.
    pub hidden: bool,
    /// Its threads are going; its exit or exec will follow.
    pub ending: bool,
    /// The client believed one of those threads to be running.
    pub ran_at_end: bool,
    /// gdb has halted it for a purpose of its own, and has resumed none of it since.
    pub is_set_aside: bool,
    pub syscalls: Syscalls,
    /// Shared with its parent after `vfork`, as its memory is.
    pub traps: Rc<RefCell<Traps>>,
    /// How many children of `vfork` are using its memory.
    pub vforks: u32,
    pub hardware_breakpoints: HashMap<u64, Breakpoint>,
    /// One entry for each request, so that equal ones are counted.
    pub hardware_watchpoints: Vec<HostWatch>,
    pub wide_watches: Vec<WideWatch>,
    /// The pages of those are read-only.
    pub is_fenced: bool,
    /// They could not be made so, and that is tried again after this many steps.
    pub fence_delay: u32,
    pub description: Rc<Description>,
    pub backend: Option<BackendId>,
    pub gpu: Option<Gpu>,
    /// It has its parent's libraries, which its device has not been shown yet.
    pub has_inherited: bool,
    pub overlay: Overlay,
}

impl Process {
    pub fn new(attached: bool, description: Rc<Description>) -> Self {
        Self {
            attached,
            was_tended: false,
            threads: BTreeMap::new(),
            hidden: false,
            ending: false,
            ran_at_end: false,
            is_set_aside: false,
            syscalls: Syscalls::None,
            traps: Rc::default(),
            vforks: 0,
            hardware_breakpoints: HashMap::new(),
            hardware_watchpoints: Vec::new(),
            wide_watches: Vec::new(),
            is_fenced: false,
            fence_delay: 0,
            description,
            backend: None,
            gpu: None,
            has_inherited: false,
            overlay: Overlay::default(),
        }
    }
}

/// What is kept of a process that has ended.
pub struct Departed {
    pub description: Rc<Description>,
    /// The client hears of the end only when it resumes the process, as in all-stop mode. gdb 13
    /// loses count of its reports if a process that it has set aside gives another.
    pub is_withheld: bool,
}

impl From<Process> for Departed {
    fn from(process: Process) -> Self {
        let ran = process.ran_at_end || process.threads.values().any(|it| it.goal.is_some());
        Self { description: process.description, is_withheld: process.is_set_aside && !ran }
    }
}

#[derive(Debug, Default)]
pub struct Thread {
    /// What the client believes it is doing; `None` is stopped.
    pub goal: Option<Goal>,
    /// What it is really doing. The debugger stops and resumes threads for its own reasons.
    pub running: bool,
    /// A report of its own waits in the queue.
    pub has_news: bool,
    /// Signals that it gets when it next runs, one at a time.
    pub signals: VecDeque<Signal>,
    /// A breakpoint here has been dealt with, and the thread must get past it.
    pub passing: Option<u64>,
    /// How many single steps it has made within the range that it is to leave.
    pub steps: u32,
    pub conduct: Conduct,
    pub errands: Errands,
    /// The child of its `vfork`, until that gives back their memory.
    pub lent_to: Option<Pid>,
    /// Why the client last saw it stop, until it is resumed.
    pub stopped_by: Option<Cause>,
}
