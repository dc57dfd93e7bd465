//! Watchpoints on writes that are too wide for the processor's debug registers.
//!
//! Threads run freely while the watched pages are protected, which is to say read-only. The
//! protection is removed for whatever must write to those pages, be it an instruction, a system call
//! or the frame of a signal. Until it is back every thread goes one instruction at a time, and after
//! an instruction that may have written to the watched bytes, those bytes are compared.

use std::collections::BTreeMap;
use std::ops::Range;

use super::breakpoint_sites::BreakpointSites;
use super::events::StopReason;
use super::settings::Syscalls;
use super::thread::{Thread, ThreadState, Threads};
use super::watchpoints::Watchpoint;
use crate::bytes::overlap;
use crate::gpu::Access;
use crate::host::arch::{DebugRegisters, MAX_INSTRUCTION_SIZE, PAGE};
use crate::host::{ANYWHERE, Effect, Event, Host, Pid, Result, ResumeMode, ThreadId};

/// Changing the protection costs about as much as so many steps, and one write is seldom alone.
const UNPROTECTED_STEPS: u32 = 16;
/// If the pages cannot be protected, that is tried again after so many steps.
const STEPS_AFTER_FAILURE: u32 = 4096;
/// The server keeps a copy of the watched bytes.
const MAX_LENGTH: u64 = 1 << 28;

#[derive(Clone, Debug)]
pub struct PageWatch {
    watchpoint: Watchpoint,
    value: Vec<u8>,
}

impl PageWatch {
    /// `None` for a watchpoint that pages cannot serve, or that free debug registers would hold.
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

    /// Updates the copy at the addresses meant, and returns the first of them that had changed.
    fn refresh(
        &mut self,
        host: &dyn Host,
        pid: Pid,
        is_meant: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let mut now = self.value.clone();
        let _ = host.read(pid, self.watchpoint.address, &mut now);
        let mut first = None;
        for ((address, old), new) in self.bytes().zip(&mut self.value).zip(now) {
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

    fn pages(&self) -> Range<u64> {
        self.bytes().start & !(PAGE - 1)..self.bytes().end.next_multiple_of(PAGE)
    }
}

/// What one thread is doing that matters to the protection.
#[derive(Debug, Default)]
struct PageWatchState {
    /// The system call that the thread is in, or at the start of.
    syscall: Option<Syscall>,
    /// The thread is stopped at the start of that call, where the client does not expect it.
    is_at_entry: bool,
    /// How many more steps the thread makes before the pages may be protected again.
    unprotected_steps: u32,
    /// What the thread's present step or system call may write.
    writes: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Syscall {
    /// The call leaves the watched pages alone.
    Harmless,
    MayWrite,
}

impl PageWatchState {
    /// Takes the thread from the start of its system call back to the instruction that makes it.
    fn leave_entry(&mut self, host: &mut dyn Host, id: ThreadId, thread: &mut Thread) {
        let pc = host.undo_call(id).and_then(|()| host.pc(id));
        self.syscall = None;
        self.is_at_entry = false;
        // The thread has met any breakpoint on that instruction already.
        thread.set_state(pc.map_or(ThreadState::Stopped, ThreadState::AtBreakpoint));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Protection {
    #[default]
    Off,
    On,
    /// The pages could not be protected, and are not until this many more steps have been made.
    Failed(u32),
}

/// The page watches of one process.
#[derive(Debug, Default)]
pub struct PageWatches {
    list: Vec<PageWatch>,
    protection: Protection,
    /// Kept even while nothing is watched, since a watch may begin during a system call.
    states: BTreeMap<Pid, PageWatchState>,
}

impl PageWatches {
    /// The same watches, for the child of a fork.
    pub fn for_child(&self) -> Self {
        Self { list: self.list.clone(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn position(&self, watchpoint: Watchpoint) -> Option<usize> {
        self.list.iter().position(|watch| watch.watchpoint == watchpoint)
    }

    pub fn list_mut(&mut self) -> &mut Vec<PageWatch> {
        &mut self.list
    }

    pub fn is_protected(&self) -> bool {
        self.protection == Protection::On
    }

    pub fn is_in_syscall(&self, tid: Pid) -> bool {
        self.states.get(&tid).is_some_and(|state| state.syscall.is_some())
    }

    pub fn forget_thread(&mut self, tid: Pid) {
        self.states.remove(&tid);
    }

    /// Takes the bytes that the client has written for the watched values.
    pub fn refresh_values(&mut self, host: &dyn Host, pid: Pid, written: &Range<u64>) {
        for watch in &mut self.list {
            watch.refresh(host, pid, |address| written.contains(&address));
        }
    }

    /// Keeps track of a thread's system calls and steps. Returns the event, or a pause in place of
    /// a system call that must be made again with the pages writable.
    pub fn filter_event(
        &mut self,
        host: &mut dyn Host,
        id: ThreadId,
        thread: &mut Thread,
        caught: &Syscalls,
        event: Event,
    ) -> Event {
        let state = self.states.entry(id.tid).or_default();
        state.syscall = match event {
            Event::Cloned(_)
            | Event::Forked { .. }
            | Event::VforkDone
            | Event::Exec
            | Event::Syscall { entry: true, .. } => Some(Syscall::MayWrite),
            _ => None,
        };
        match event {
            Event::ProtectionFault => state.unprotected_steps = UNPROTECTED_STEPS,
            Event::Stepped => {
                state.unprotected_steps = state.unprotected_steps.saturating_sub(1);
                self.protection = match self.protection {
                    Protection::Failed(..=1) => Protection::Off,
                    Protection::Failed(steps) => Protection::Failed(steps - 1),
                    other => other,
                };
            }
            Event::Syscall { number, entry: true } if !self.list.is_empty() => {
                let writes = host.writes_of_call(id);
                state.is_at_entry = !caught.contains(number);
                if state.is_at_entry && !touches(&self.list, &writes) {
                    state.syscall = Some(Syscall::Harmless);
                    state.unprotected_steps = 0;
                    return event;
                }
                state.unprotected_steps = UNPROTECTED_STEPS;
                if self.protection == Protection::On {
                    state.leave_entry(host, id, thread);
                    return Event::Paused;
                }
                state.writes = writes;
            }
            _ => {}
        }
        event
    }

    /// The hit that a thread's step or system call has just made, if any.
    pub fn take_hit(&mut self, host: &dyn Host, id: ThreadId) -> Option<StopReason> {
        let state = self.states.get_mut(&id.tid)?;
        if state.syscall.is_some() || state.writes.is_empty() {
            return None;
        }
        let own = std::mem::take(&mut state.writes);
        // Another thread may have made its step, and we have yet to hear of it.
        let others = self.states.values().flat_map(|state| &state.writes);
        let size_around = |address: u64, range: &Range<u64>| {
            range.contains(&address).then(|| range.end - range.start)
        };
        let is_own = |address| {
            let own = own.iter().filter_map(|range| size_around(address, range)).min();
            let mut others = others.clone().filter_map(|range| size_around(address, range));
            own.is_some_and(|own| others.all(|other| own <= other))
        };
        let watches = self.list.iter_mut();
        let watches = watches.filter(|it| own.iter().any(|range| overlap(range, &it.bytes())));
        let changes = watches.filter_map(|watch| watch.refresh(host, id.pid, is_own));
        Some(StopReason::Watch { access: Access::Write, address: changes.min()? })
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
        let state = self.states.entry(id.tid).or_default();
        // With the pages protected, or within a system call, nothing of note can happen before the
        // next stop at a system call.
        let effect = if self.protection == Protection::On || state.syscall.is_some() {
            Effect::Call
        } else {
            let mut code = [0; MAX_INSTRUCTION_SIZE];
            let pc = host.pc(id).ok();
            let code = pc.and_then(|pc| sites.read_code(host, id.pid, pc, &mut code));
            host.effect_of(id, code.unwrap_or_default())
        };
        state.is_at_entry = false;
        match effect {
            Effect::Call if !has_signal && mode != ResumeMode::Step => {
                // The watch may be younger than the call.
                if state.syscall == Some(Syscall::MayWrite) && state.writes.is_empty() {
                    state.writes.push(ANYWHERE);
                }
                return ResumeMode::RunToSyscall;
            }
            Effect::Writes(writes) if !has_signal => {
                if touches(&self.list, &writes) {
                    state.unprotected_steps = UNPROTECTED_STEPS;
                }
                state.writes = writes;
            }
            _ => {
                state.syscall = Some(Syscall::MayWrite);
                state.writes = vec![ANYWHERE];
            }
        }
        ResumeMode::Step
    }

    /// Whether none of these threads needs the pages writable, and no failure is recent.
    pub fn allow_protection(&self, threads: &Threads) -> bool {
        let fresh = PageWatchState::default();
        let needs_to_write = |(tid, thread): (&Pid, &Thread)| {
            let state = self.states.get(tid).unwrap_or(&fresh);
            let goes_by_steps =
                thread.is_stepping() || state.unprotected_steps > 0 || !thread.signals().is_empty();
            state.syscall == Some(Syscall::MayWrite) || (thread.is_resumed() && goes_by_steps)
        };
        !matches!(self.protection, Protection::Failed(_)) && !threads.iter().any(needs_to_write)
    }

    /// Makes the watched pages read-only. If that fails, threads go by steps for a while, and the
    /// only error is a failure to undo the attempt.
    pub fn protect(&mut self, host: &mut dyn Host, pid: Pid, threads: &mut Threads) -> Result<()> {
        let helper = self.spare_thread(host, pid, threads);
        if std::mem::replace(&mut self.protection, Protection::On) == Protection::On {
            return Ok(());
        }
        let pages: Vec<_> = self.list.iter().map(PageWatch::pages).collect();
        if helper.is_some_and(|helper| host.protect(helper, &pages).is_ok()) {
            return Ok(());
        }
        let undone = self.unprotect(host, pid, threads);
        self.protection = Protection::Failed(STEPS_AFTER_FAILURE);
        undone
    }

    pub fn unprotect(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        threads: &mut Threads,
    ) -> Result<()> {
        if !self.is_protected() {
            return Ok(());
        }
        self.protection = Protection::Off;
        self.spare_thread(host, pid, threads).map_or(Ok(()), |helper| host.unprotect(helper))
    }

    /// A stopped thread that can make a system call for us.
    fn spare_thread(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        threads: &mut Threads,
    ) -> Option<ThreadId> {
        let is_at_entry = |tid: &Pid| self.states.get(tid).is_some_and(|state| state.is_at_entry);
        let stopped =
            threads.iter().filter(|(_, thread)| !thread.is_running()).map(|(tid, _)| *tid);
        let free = stopped.filter(|tid| !self.is_in_syscall(*tid) || is_at_entry(tid));
        let helper = ThreadId { pid, tid: free.min_by_key(is_at_entry)? };
        self.leave_entries(host, pid, threads, |id| id == helper);
        Some(helper)
    }

    /// Takes those of the threads meant that are at the start of a system call back before it.
    pub fn leave_entries(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        threads: &mut Threads,
        is_meant: impl Fn(ThreadId) -> bool,
    ) {
        for (&tid, state) in self.states.iter_mut().filter(|(_, state)| state.is_at_entry) {
            let id = ThreadId { pid, tid };
            if is_meant(id)
                && let Some(thread) = threads.get_mut(&tid)
            {
                state.leave_entry(host, id, thread);
            }
        }
    }
}

/// Whether any of these writes falls on a watched page.
fn touches(watches: &[PageWatch], writes: &[Range<u64>]) -> bool {
    watches.iter().any(|watch| writes.iter().any(|written| overlap(written, &watch.pages())))
}
