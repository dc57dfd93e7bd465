//! Watchpoints on writes that are too wide for the processor's debug registers.
//!
//! Threads run freely while the watched pages are fenced, which is to say read-only. For whatever
//! must write to those pages, be it an instruction, a system call or the frame of a signal, the
//! fence comes down. Until it is up again every thread goes one instruction at a time, and after one
//! that may have written to the watched bytes these are compared.

use std::ops::Range;
use std::rc::Rc;

use super::gpu::Gpu;
use super::process::{Process, Thread};
use super::{Debugger, Result, ResumeKind, Selector, StopReason, Watchpoint};
use crate::bytes::overlap;
use crate::gpu::Access;
use crate::host::arch::{DebugRegisters, MAX_INSTRUCTION_SIZE, PAGE};
use crate::host::{ANYWHERE, Effect, Event, Host, Pid, ResumeMode, ThreadId};

/// Moving the fence costs about as much as so many steps, and one write is seldom alone.
const CAREFUL_STEPS: u32 = 16;
/// If the pages cannot be fenced, that is tried again after so many.
const STEPS_AFTER_FAILURE: u32 = 4096;
/// The server keeps a copy of the bytes.
const LONGEST: u64 = 1 << 28;

#[derive(Clone, Debug)]
pub struct PageWatch {
    pub watchpoint: Watchpoint,
    value: Vec<u8>,
}

impl PageWatch {
    /// `None` for one that cannot be watched in this way, or that free debug registers would hold.
    pub fn new(host: &dyn Host, pid: Pid, watchpoint: Watchpoint) -> Option<Self> {
        let Watchpoint { access, address, length } = watchpoint;
        let is_wide = DebugRegisters::new(&[watchpoint.on_processor()]).is_err();
        (is_wide && access == Access::Write && length <= LONGEST).then_some(())?;
        let mut value = vec![0; length as usize];
        host.read_exact(pid, address, &mut value).ok()?;
        Some(Self { watchpoint, value })
    }

    /// The first of the addresses meant whose byte has changed since the last look at it.
    pub fn look(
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

/// What a thread means to the fence.
#[derive(Debug, Default)]
pub struct PageWatchState {
    call: Option<Call>,
    /// It is stopped at the start of a call, where the client does not expect it.
    is_at_entry: bool,
    /// How many more steps it makes with the fence down.
    careful_steps: u32,
    /// What its present step or call may write.
    writes: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Call {
    /// It leaves the watched pages alone.
    Harmless,
    Other,
}

impl Process {
    /// A GPU would meet the fence too, where no thread stops for it.
    pub(super) fn may_be_fenced(&self) -> bool {
        self.gpu.as_ref().is_none_or(Gpu::awaits_library)
    }
}

impl Thread {
    fn needs_fence_down(&self) -> bool {
        let PageWatchState { call, careful_steps, .. } = self.page_watch;
        let is_careful = careful_steps > 0 || !self.signals.is_empty();
        call == Some(Call::Other)
            || self.goal.as_ref().is_some_and(|goal| goal.is_step() || is_careful)
    }
}

impl Debugger {
    pub(super) fn has_page_watches(&self, pid: Pid) -> bool {
        self.process(pid).is_ok_and(|process| !process.page_watches.is_empty())
    }

    /// The fence stays down until threads are next set going.
    pub(super) fn change_page_watches(
        &mut self,
        pid: Pid,
        change: impl FnOnce(&mut Vec<PageWatch>),
    ) -> Result<()> {
        self.pause(Selector::Process(pid));
        self.unprotect_pages(pid);
        self.process_mut(pid).map(|process| change(&mut process.page_watches))
    }

    /// Keeps track of a thread's calls. An event that is only the fence's business becomes a pause.
    pub(super) fn filter_event(&mut self, id: ThreadId, event: Event) -> Event {
        let Ok((process, host)) = self.process_and_host(id.pid) else { return event };
        let Some(Thread { page_watch, .. }) = process.threads.get_mut(&id.tid) else {
            return event;
        };
        page_watch.call = match event {
            Event::Cloned(_) | Event::Forked { .. } | Event::VforkDone | Event::Exec => {
                Some(Call::Other)
            }
            Event::Syscall { entry, .. } => entry.then_some(Call::Other),
            _ => None,
        };
        match event {
            Event::ProtectionFault => page_watch.careful_steps = CAREFUL_STEPS,
            Event::Stepped => {
                page_watch.careful_steps = page_watch.careful_steps.saturating_sub(1);
                process.fence_delay = process.fence_delay.saturating_sub(1);
            }
            Event::Syscall { number, entry: true } if !process.page_watches.is_empty() => {
                let writes = host.writes_of_call(id);
                let is_touched = |watch: &PageWatch| {
                    writes.iter().any(|written| overlap(written, &watch.pages()))
                };
                page_watch.is_at_entry = !process.syscalls.contains(number);
                if page_watch.is_at_entry && !process.page_watches.iter().any(is_touched) {
                    (page_watch.call, page_watch.careful_steps) = (Some(Call::Harmless), 0);
                } else if process.is_fenced {
                    page_watch.careful_steps = CAREFUL_STEPS;
                    self.leave_entry(id);
                    return Event::Paused;
                } else {
                    (page_watch.careful_steps, page_watch.writes) = (CAREFUL_STEPS, writes);
                }
            }
            _ => {}
        }
        event
    }

    /// The hit that a thread has just made, if any.
    pub(super) fn page_watch_hit(&mut self, id: ThreadId) -> Option<StopReason> {
        let (process, host) = self.process_and_host(id.pid).ok()?;
        let page_watch = &mut process.threads.get_mut(&id.tid)?.page_watch;
        let has_ended = page_watch.call.is_none() && !page_watch.writes.is_empty();
        let own = has_ended.then(|| std::mem::take(&mut page_watch.writes))?;
        // Another thread may have made its step, and we have yet to hear of it.
        let others = process.threads.values().flat_map(|thread| &thread.page_watch.writes);
        let size_around = |address: u64, range: &Range<u64>| {
            range.contains(&address).then(|| range.end - range.start)
        };
        let is_own = |address| {
            let own = own.iter().filter_map(|range| size_around(address, range)).min();
            let mut others = others.clone().filter_map(|range| size_around(address, range));
            own.is_some_and(|own| others.all(|other| own <= other))
        };
        let watches = process.page_watches.iter_mut();
        let watches = watches.filter(|it| own.iter().any(|range| overlap(range, &it.bytes())));
        let changes = watches.filter_map(|watch| watch.look(host, id.pid, is_own));
        Some(StopReason::Watch { access: Access::Write, address: changes.min()? })
    }

    /// How a thread that is about to be resumed must go, for the watches to miss nothing.
    pub(super) fn resume_mode(
        &mut self,
        id: ThreadId,
        motion: ResumeMode,
        has_signal: bool,
    ) -> ResumeMode {
        if !self.has_page_watches(id.pid) {
            return motion;
        }
        let effect = self.next_effect(id);
        let Ok(process) = self.process_mut(id.pid) else { return motion };
        let Some(Thread { page_watch, .. }) = process.threads.get_mut(&id.tid) else {
            return motion;
        };
        page_watch.is_at_entry = false;
        match effect {
            Effect::Call if !has_signal && motion != ResumeMode::Step => {
                // The watch may be younger than the call.
                if page_watch.call == Some(Call::Other) && page_watch.writes.is_empty() {
                    page_watch.writes.push(ANYWHERE);
                }
                return ResumeMode::RunToSyscall;
            }
            Effect::Writes(writes) if !has_signal => {
                let mut pages = process.page_watches.iter().map(PageWatch::pages);
                if pages.any(|pages| writes.iter().any(|written| overlap(written, &pages))) {
                    page_watch.careful_steps = CAREFUL_STEPS;
                }
                page_watch.writes = writes;
            }
            _ => (page_watch.call, page_watch.writes) = (Some(Call::Other), vec![ANYWHERE]),
        }
        ResumeMode::Step
    }

    /// Behind the fence, or within a call, a thread can do nothing of note before a call's next stop.
    fn next_effect(&mut self, id: ThreadId) -> Effect {
        let is_fenced = self.process(id.pid).is_ok_and(|process| process.is_fenced);
        if is_fenced || self.thread(id).is_some_and(|thread| thread.page_watch.call.is_some()) {
            return Effect::Call;
        }
        let mut code = [0; MAX_INSTRUCTION_SIZE];
        let code = self.host.pc(id).ok().and_then(|pc| self.code(id.pid, pc, &mut code));
        self.host.effect_of(id, code.unwrap_or_default())
    }

    /// Moves one fence that is not as its threads need it. Says whether there was one.
    pub(super) fn adjust_a_fence(&mut self) -> bool {
        let is_amiss = |pid: &Pid| {
            let is_fenced = self.processes[pid].is_fenced;
            // A thread is taken back from a call only to lower the fence, or it might never make it.
            let can_help = |id: &ThreadId| {
                id.pid == *pid
                    && (is_fenced
                        || self.thread(*id).is_some_and(|it| it.page_watch.call.is_none()))
            };
            self.wants_fence(*pid) != is_fenced && self.idle.iter().any(can_help)
        };
        let Some(pid) = self.processes.keys().copied().find(is_amiss) else { return false };
        // A thread in a call stops at its end in any case.
        self.pause_where(|id, thread| id.pid == pid && thread.page_watch.call.is_none());
        match self.wants_fence(pid) {
            true => self.protect_pages(pid),
            false => self.unprotect_pages(pid),
        }
        true
    }

    fn wants_fence(&self, pid: Pid) -> bool {
        self.process(pid).is_ok_and(|process| {
            // After `vfork` the memory is another process's too.
            !process.page_watches.is_empty()
                && process.may_be_fenced()
                && !process.ending
                && process.fence_delay == 0
                && Rc::strong_count(&process.sites) == 1
                && process.threads.values().any(|thread| thread.goal == Some(ResumeKind::Continue))
                && !process.threads.values().any(Thread::needs_fence_down)
        })
    }

    fn protect_pages(&mut self, pid: Pid) {
        let thread = self.spare_thread(pid);
        let Ok((process, host)) = self.process_and_host(pid) else { return };
        let pages: Vec<_> = process.page_watches.iter().map(PageWatch::pages).collect();
        let was_fenced = std::mem::replace(&mut process.is_fenced, true);
        if !was_fenced && thread.is_none_or(|thread| host.protect(thread, &pages).is_err()) {
            process.fence_delay = STEPS_AFTER_FAILURE;
            self.unprotect_pages(pid);
        }
    }

    /// No thread of the process may be running, unless it is in a call.
    pub(super) fn unprotect_pages(&mut self, pid: Pid) {
        if !self.process_mut(pid).is_ok_and(|process| std::mem::take(&mut process.is_fenced)) {
            return;
        }
        if let Some(Err(error)) = self.spare_thread(pid).map(|thread| self.host.unprotect(thread)) {
            self.messages.push(format!("cannot make the watched pages writable again: {error}"));
        }
    }

    /// A stopped thread that can make a call for us.
    fn spare_thread(&mut self, pid: Pid) -> Option<ThreadId> {
        let threads = self.process(pid).ok()?.threads.iter().filter(|(_, thread)| !thread.running);
        let free =
            threads.filter(|(_, it)| it.page_watch.call.is_none() || it.page_watch.is_at_entry);
        let (tid, thread) = free.min_by_key(|(_, thread)| thread.page_watch.is_at_entry)?;
        let id = ThreadId { pid, tid: *tid };
        if thread.page_watch.is_at_entry {
            self.leave_entry(id);
        }
        Some(id)
    }

    /// The client could not call a function in a thread that is at the start of a system call.
    pub(super) fn leave_entries(&mut self, threads: Selector) {
        if self.processes.values().all(|process| process.page_watches.is_empty()) {
            return;
        }
        let at_entry = self.host_threads().filter(|(_, thread)| thread.page_watch.is_at_entry);
        let at_entry: Vec<_> =
            at_entry.map(|(id, _)| id).filter(|id| threads.covers(*id)).collect();
        at_entry.into_iter().for_each(|id| self.leave_entry(id));
    }

    fn leave_entry(&mut self, id: ThreadId) {
        let pc = self.host.undo_call(id).and_then(|()| self.host.pc(id)).ok();
        let Some(thread) = self.thread_mut(id) else { return };
        (thread.page_watch.call, thread.page_watch.is_at_entry) = (None, false);
        thread.step_over = pc;
    }
}
