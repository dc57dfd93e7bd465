//! Watchpoints on writes that are too wide for the processor's debug registers.
//!
//! While there is one, every thread goes one instruction at a time, and the bytes that an instruction
//! or a system call may have written are compared. Making the pages read-only would be quicker, but
//! the kernel and other processes would meet that too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::breakpoint_sites::BreakpointSites;
use super::events::StopReason;
use super::watchpoints::Watchpoint;
use crate::bytes::overlap;
use crate::gpu::Access;
use crate::host::arch::{DebugRegisters, MAX_INSTRUCTION_SIZE, PAGE};
use crate::host::{ANYWHERE, Effect, Event, Host, Pid, ResumeMode, ThreadId};

/// The server keeps a copy of the watched bytes.
const MAX_LENGTH: u64 = 1 << 28;
/// So many instructions are emulated between two real steps, at which signals and the client get in.
const MAX_EMULATED: usize = 128;
/// What no thread has written shows when all bytes are compared. Each step pays for so many of them.
const BYTES_PER_STEP: u64 = 1 << 10;

#[derive(Clone, Debug)]
pub struct WideWatch {
    watchpoint: Watchpoint,
    value: Vec<u8>,
}

impl WideWatch {
    /// `None` for a watchpoint that steps cannot serve, or that free debug registers would hold.
    pub fn new(host: &dyn Host, pid: Pid, watchpoint: Watchpoint) -> Option<Self> {
        let Watchpoint { access, address, length } = watchpoint;
        let is_wide = DebugRegisters::new(&[watchpoint.on_processor()]).is_err();
        if !is_wide || access != Access::Write || length > MAX_LENGTH {
            return None;
        }
        let mut value = vec![0; length as usize];
        host.read_exact(pid, address, &mut value).ok()?;
        Some(Self { watchpoint, value })
    }

    /// Updates the copy at the addresses meant within a range, and returns the first of them that
    /// had changed.
    fn refresh(
        &mut self,
        host: &dyn Host,
        pid: Pid,
        range: &Range<u64>,
        is_meant: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let Range { start, end } = self.bytes();
        let part = range.start.clamp(start, end)..range.end.clamp(start, end);
        let copy = &mut self.value[(part.start - start) as usize..(part.end - start) as usize];
        let mut now = copy.to_vec();
        if now.is_empty() || host.read(pid, part.start, &mut now).is_err() || now == copy {
            return None;
        }
        let mut first = None;
        for ((address, old), new) in part.zip(copy).zip(now) {
            if *old != new && is_meant(address) {
                *old = new;
                first.get_or_insert(address);
            }
        }
        first
    }

    fn bytes(&self) -> Range<u64> {
        self.watchpoint.address..self.watchpoint.address + self.watchpoint.length
    }
}

/// What one thread is doing.
#[derive(Debug, Default)]
struct Activity {
    /// The thread is stopped within a system call.
    is_in_syscall: bool,
    /// What the thread's present step or system call may write.
    writes: Vec<Range<u64>>,
    /// The address of the instruction that the thread is stepping.
    stepped: Option<u64>,
}

/// The wide watchpoints of one process.
#[derive(Debug, Default)]
pub struct WideWatches {
    list: Vec<WideWatch>,
    /// Kept even while nothing is watched, since a watch may begin during a system call.
    threads: BTreeMap<Pid, Activity>,
    /// The pages in which the processor has executed something since the last system call. Only there
    /// is an instruction emulated, since elsewhere it might have faulted.
    executable: BTreeSet<u64>,
    /// How many bytes the steps since all were last compared have paid for.
    credit: u64,
}

impl WideWatches {
    /// The same watches, for the child of a fork.
    pub fn for_child(&self) -> Self {
        Self { list: self.list.clone(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn insert(&mut self, watch: WideWatch) {
        self.executable.clear();
        self.list.push(watch);
    }

    pub fn remove(&mut self, watchpoint: Watchpoint) {
        if let Some(index) = self.list.iter().position(|watch| watch.watchpoint == watchpoint) {
            self.list.remove(index);
        }
    }

    pub fn clear(&mut self) {
        self.list.clear();
    }

    pub fn forget_thread(&mut self, tid: Pid) {
        self.threads.remove(&tid);
    }

    /// Takes the bytes that the client has written for the watched values.
    pub fn refresh_values(&mut self, host: &dyn Host, pid: Pid, written: &Range<u64>) {
        for watch in &mut self.list {
            watch.refresh(host, pid, written, |_| true);
        }
    }

    /// Keeps track of a thread's system calls and steps.
    pub fn note_event(&mut self, tid: Pid, event: &Event) {
        let activity = self.threads.entry(tid).or_default();
        activity.is_in_syscall = matches!(
            event,
            Event::Cloned(_)
                | Event::Forked { .. }
                | Event::VforkDone
                | Event::Exec
                | Event::Syscall { entry: true, .. }
        );
        match activity.stepped.take() {
            Some(pc) if *event == Event::Stepped => _ = self.executable.insert(pc / PAGE),
            _ => self.executable.clear(),
        }
    }

    /// The hit that a thread's step or system call has just made, if any.
    pub fn take_hit(&mut self, host: &dyn Host, id: ThreadId) -> Option<StopReason> {
        let activity = self.threads.get_mut(&id.tid).filter(|it| !it.is_in_syscall)?;
        let own = std::mem::take(&mut activity.writes);
        if self.list.is_empty() {
            return None;
        }
        // The kernel, a device or another process may have written, too.
        self.credit += BYTES_PER_STEP;
        let compares_all = self.credit >= self.list.iter().map(|it| it.watchpoint.length).sum();
        if compares_all {
            self.credit = 0;
        }
        // Another thread may have made its step, and we have yet to hear of it.
        let others = self.threads.values().flat_map(|activity| &activity.writes);
        let size_around = |address: u64, range: &Range<u64>| {
            range.contains(&address).then(|| range.end - range.start)
        };
        let is_own = |address| {
            let own = own.iter().filter_map(|range| size_around(address, range)).min();
            let mut others = others.clone().filter_map(|range| size_around(address, range));
            others.all(|other| own.is_some_and(|own| own <= other))
        };
        let ranges = if compares_all { &[ANYWHERE][..] } else { &own };
        let mut changes = Vec::new();
        for watch in &mut self.list {
            changes.extend(ranges.iter().filter_map(|it| watch.refresh(host, id.pid, it, is_own)));
        }
        Some(StopReason::Watch { access: Access::Write, address: changes.into_iter().min()? })
    }

    /// Takes a thread through the instructions that need no processor and write nothing that is
    /// watched. That is several times as quick as steps.
    pub fn emulate_ahead(&self, host: &mut dyn Host, sites: &BreakpointSites, id: ThreadId) {
        if self.list.is_empty() || self.threads.get(&id.tid).is_some_and(|it| it.is_in_syscall) {
            return;
        }
        let is_watched = |range| self.list.iter().any(|watch| overlap(&range, &watch.bytes()));
        let mut buffer = [0; MAX_INSTRUCTION_SIZE];
        for _ in 0..MAX_EMULATED {
            let Ok(pc) = host.pc(id) else { return };
            let is_executable = |address: u64| self.executable.contains(&(address / PAGE));
            let last = pc.wrapping_add(MAX_INSTRUCTION_SIZE as u64);
            if !is_executable(pc) || !is_executable(last) || sites.contains(pc) {
                return;
            }
            let Some(code) = sites.read_code(host, id.pid, pc, &mut buffer) else { return };
            let Effect::Writes(writes) = host.effect_of(id, code) else { return };
            if writes.into_iter().any(is_watched) || !host.emulate_instruction(id, code) {
                return;
            }
        }
    }

    /// How a thread that is about to be started in `mode` must go, for the watches to miss nothing.
    pub fn resume_mode(
        &mut self,
        host: &mut dyn Host,
        sites: &BreakpointSites,
        id: ThreadId,
        mode: ResumeMode,
        has_signal: bool,
    ) -> ResumeMode {
        if self.list.is_empty() {
            return mode;
        }
        let activity = self.threads.entry(id.tid).or_default();
        let (pc, mut code) = (host.pc(id).ok(), [0; MAX_INSTRUCTION_SIZE]);
        let code = pc.and_then(|pc| sites.read_code(host, id.pid, pc, &mut code));
        match host.effect_of(id, code.unwrap_or_default()) {
            Effect::Writes(writes) if !has_signal && !activity.is_in_syscall => {
                (activity.writes, activity.stepped) = (writes, pc);
                ResumeMode::Step
            }
            effect => {
                // What lands in a read's buffer is that thread's doing, whichever call returns first.
                if let Effect::Call(Some(buffer)) = effect {
                    activity.writes = vec![buffer];
                } else if !activity.is_in_syscall {
                    activity.writes.clear();
                }
                activity.writes.push(ANYWHERE);
                // A step would hide the call from a client that catches calls.
                if mode == ResumeMode::RunToSyscall && !has_signal {
                    mode
                } else {
                    ResumeMode::Step
                }
            }
        }
    }
}
