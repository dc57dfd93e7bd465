//! An attached process: its runtime, its code objects and its events.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::Path;

use nix::fcntl::OFlag;
use nix::unistd::Pid;
use wavestub::gpu::amd::abi::*;
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{self, Backend, Device, LoadedCode};
use wavestub::host::elf::Elf;
use wavestub::host::files::Root;
use wavestub::host::maps;

use crate::memory::{self, Watchpoint};
use crate::waves::Wave;
use crate::{OPTIONS, Outcome, call_back, require};

/// A function that programs have and do not call. It stands for the runtime's `r_brk`.
const HOOK: &str = "gnu_get_libc_release";
const RUNTIME_STATE_UNLOADED: u32 = 2;
const BREAKPOINT_ACTION_RESUME: u32 = 1;

/// Handles are unique across processes: each has its process's id in its top bits.
pub const OWNER_SHIFT: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Runtime {
    Absent,
    /// The program waits for the debugger to hear of it.
    Starting,
    Announced {
        hook: u64,
    },
    Ready,
}

pub struct Event {
    pub kind: u32,
    pub wave: u64,
    is_reported: bool,
}

pub struct Process {
    pub id: u64,
    pub pid: Pid,
    pub device: Box<dyn Device>,
    pub memory: File,
    client: ClientProcessId,
    callbacks: Callbacks,
    pub notifier: File,
    bell: File,
    runtime: Runtime,
    /// As the client is shown them.
    pub code: BTreeMap<u64, LoadedCode>,
    /// Loads and unloads that the program has yet to tell of.
    changes: Vec<gpu::Event>,
    pub events: BTreeMap<u64, Event>,
    queue: VecDeque<u64>,
    handles_made: u64,
    pub waves: BTreeMap<u64, Wave>,
    pub has_progress: bool,
    pub creates_waves: bool,
    pub is_precise: bool,
    /// The software GPU runs, and has the waves' present states as its orders.
    pub is_running: bool,
    /// Nothing that may run can move.
    pub is_stalled: bool,
    /// What each breakpoint instruction has replaced.
    pub traps: BTreeMap<u64, [u8; 4]>,
    pub watchpoints: BTreeMap<u64, Watchpoint>,
}

impl Process {
    pub fn attach(
        id: u64,
        pid: Pid,
        client: ClientProcessId,
        callbacks: Callbacks,
        sim: &mut Sim,
    ) -> Self {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let tracer = format!("TracerPid:\t{}\n", nix::unistd::gettid());
        require(status.contains(&tracer), "only the thread that traces a process may attach to it");
        let (notifier, bell) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).unwrap();
        let mut this = Self {
            id,
            pid,
            device: sim.open(pid).unwrap(),
            memory: File::options()
                .read(true)
                .write(true)
                .open(format!("/proc/{pid}/mem"))
                .unwrap(),
            client,
            callbacks,
            notifier: notifier.into(),
            bell: bell.into(),
            runtime: Runtime::Absent,
            code: BTreeMap::new(),
            changes: Vec::new(),
            events: BTreeMap::new(),
            queue: VecDeque::new(),
            handles_made: 0,
            waves: BTreeMap::new(),
            has_progress: true,
            creates_waves: true,
            is_precise: false,
            is_running: false,
            is_stalled: false,
            traps: BTreeMap::new(),
            watchpoints: BTreeMap::new(),
        };
        this.run();
        // What was loaded before is in the list from the start, with no event.
        for _ in 0..this.changes.len() {
            this.device.acknowledge().unwrap();
        }
        this.publish_code();
        this.announce_runtime();
        this
    }

    pub fn detach(mut self) {
        let is_alive = std::os::unix::fs::FileExt::read_at(&self.memory, &mut [0], 0).is_err();
        if is_alive {
            require(self.traps.is_empty(), "breakpoints must be removed before a detach");
            require(self.events.values().all(|e| !e.is_reported), "an event was left unprocessed");
            self.waves.values().for_each(Wave::check_at_detach);
        }
        if !matches!(self.runtime, Runtime::Absent | Runtime::Starting) {
            call_back!(self.callbacks, remove_breakpoint(self.client, BreakpointId(self.id)));
        }
        self.pause();
        self.device.detach().unwrap();
    }

    pub fn new_handle(&mut self) -> u64 {
        self.handles_made += 1;
        self.id | self.handles_made
    }

    pub fn ring(&mut self) {
        if !OPTIONS.has("deaf") {
            let _ = self.bell.write(b"!");
        }
    }

    pub fn note_change(&mut self, change: gpu::Event) {
        self.changes.push(change);
        if self.runtime == Runtime::Absent {
            self.runtime = Runtime::Starting;
            self.ring();
        }
    }

    fn publish_code(&mut self) -> bool {
        let has_changed = !self.changes.is_empty();
        for change in std::mem::take(&mut self.changes) {
            match change {
                gpu::Event::CodeLoaded(code) => drop(self.code.insert(self.id | code.id.0, code)),
                gpu::Event::CodeUnloaded(id) => {
                    let Some(code) = self.code.remove(&(self.id | id.0)) else { continue };
                    let next = self.code.values().map(|c| c.bias).filter(|b| *b > code.bias).min();
                    self.traps.retain(|at, _| !(code.bias..next.unwrap_or(u64::MAX)).contains(at));
                }
                _ => {}
            }
        }
        has_changed
    }

    fn announce_runtime(&mut self) {
        if self.runtime != Runtime::Starting {
            return;
        }
        let is_libc = |m: &maps::Mapping| m.offset == 0 && m.name.ends_with("libc.so.6");
        let Some(libc) = maps::read(self.pid).into_iter().find(is_libc) else { return };
        let hook = libc.range.start
            + Elf::open(&Root::default(), &libc.name).unwrap().symbol(HOOK).unwrap();
        call_back!(self.callbacks, insert_breakpoint(self.client, hook, BreakpointId(self.id)));
        self.runtime = Runtime::Announced { hook };
        self.raise(EVENT_KIND_RUNTIME, 0);
    }

    pub fn runtime_state(&self) -> u32 {
        if self.runtime == Runtime::Absent {
            RUNTIME_STATE_UNLOADED
        } else {
            RUNTIME_STATE_LOADED_SUCCESS
        }
    }

    pub fn hit_hook(&mut self) -> u32 {
        if !self.publish_code() {
            return BREAKPOINT_ACTION_RESUME;
        }
        self.raise(EVENT_KIND_CODE_OBJECT_LIST_UPDATED, 0);
        BREAKPOINT_ACTION_HALT
    }

    pub fn raise(&mut self, kind: u32, wave: u64) -> u64 {
        let id = self.new_handle();
        self.events.insert(id, Event { kind, wave, is_reported: false });
        self.queue.push_back(id);
        self.ring();
        id
    }

    /// The library looks at waves only if the driver has recorded an exception.
    pub fn next_event(&mut self) -> (u64, u32) {
        if self.queue.is_empty() {
            self.announce_runtime();
            if !OPTIONS.has("deaf") && self.has_uncollected_stops() {
                self.collect();
            }
        }
        let Some(id) = self.queue.pop_front() else { return (0, EVENT_KIND_NONE) };
        let event = self.events.get_mut(&id).unwrap();
        event.is_reported = true;
        (id, event.kind)
    }

    pub fn is_reported(&self, event: u64) -> bool {
        self.events.get(&event).is_none_or(|event| event.is_reported)
    }

    pub fn finish_event(&mut self, id: u64, sim: &mut Sim) -> Outcome {
        let event = self.events.remove(&id).filter(|event| event.is_reported);
        match (
            event.unwrap_or_else(|| crate::broken("no such event was reported")).kind,
            self.runtime,
        ) {
            (EVENT_KIND_RUNTIME, Runtime::Announced { hook }) => {
                sim.call_after_loads(self.pid, hook).unwrap();
                self.runtime = Runtime::Ready;
            }
            (EVENT_KIND_CODE_OBJECT_LIST_UPDATED, _) => {
                self.raise(EVENT_KIND_BREAKPOINT_RESUME, 0);
            }
            _ => {}
        }
        Ok(())
    }

    /// As the runtime does, it names a file if the image is in the program's own.
    pub fn uri(&self, handle: u64) -> String {
        let image = &self.code[&handle].image;
        let program = std::fs::read_link(format!("/proc/{}/exe", self.pid)).unwrap_or_default();
        let file = Elf::open(&Root::default(), Path::new(&program));
        let place = match file.and_then(|file| memchr::memmem::find(file.bytes(), image)) {
            Some(offset) => {
                let path = program.as_os_str().as_encoded_bytes();
                let path =
                    percent_encoding::percent_encode(path, percent_encoding::NON_ALPHANUMERIC);
                format!("file://{path}#offset={offset}")
            }
            None => format!("memory://{}#offset={:#x}", self.pid, memory::image_address(handle)),
        };
        format!("{place}&size={}", image.len())
    }
}
