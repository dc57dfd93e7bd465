//! Really stops and starts host threads, whatever the client believes them to be doing.
//!
//! A stop of a host thread is dear, so three fast paths avoid or shorten those that the client
//! would never hear of: running freely within a range, emulating the instruction under a
//! breakpoint, and resuming eagerly.

use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::time::TimeSpec;

use super::Controller;
use crate::debugger::breakpoint_sites::Purpose;
use crate::debugger::events::{ResumeKind, Selector, StopReason};
use crate::debugger::process::Process;
use crate::debugger::settings::Syscalls;
use crate::debugger::thread::{Thread, ThreadState};
use crate::host::{Event, ResumeMode, Signal, ThreadId, arch};

/// How many host events are taken at once, so that a busy program cannot keep the client out.
const MAX_EVENTS_AT_ONCE: usize = 256;
/// A thread that has stayed in its range for this many steps is probably in a loop.
const STEPS_BEFORE_FREE_RUN: u32 = 32;
/// Of a longer range, a thread runs freely in only this much.
const MAX_FREE_RANGE: u64 = 1 << 16;
/// Being woken takes longer than a step, so the server stays awake this long for the next event.
const MAX_SPIN: Duration = Duration::from_micros(50);

impl Controller {
    /// Takes in the host events that are there, up to a limit, and does not sleep.
    pub fn handle_events(&mut self) {
        self.host.allow_read_ahead(true);
        let mut eager = None;
        for _ in 0..MAX_EVENTS_AT_ONCE {
            let event = eager.and_then(|id| self.spin_for_event(id));
            let Some((id, event)) = event.or_else(|| self.host.next_event(false)) else { break };
            self.handle_event(id, event);
            eager = self.resume_eagerly(id).then_some(id);
        }
        self.host.allow_read_ahead(false);
    }

    /// Takes in all the host events that are there, and starts no thread. If there is none, first
    /// sleeps until one may have come, or until `deadline`.
    pub fn wait_for_events(&mut self, deadline: Instant) {
        let mut next = self.host.next_event(false);
        if next.is_none() {
            let left = TimeSpec::from_duration(deadline.saturating_duration_since(Instant::now()));
            let _ = ppoll(
                &mut [PollFd::new(self.host.notifier(), PollFlags::POLLIN)],
                Some(left),
                None,
            );
            next = self.host.next_event(false);
        }
        while let Some((id, event)) = next {
            self.handle_event(id, event);
            next = self.host.next_event(false);
        }
    }

    /// Returns once these host threads have really stopped. Those that the client has resumed are
    /// ready or have pending stops, and pick up changed settings when they are next started.
    pub fn pause(&mut self, threads: Selector) {
        let meant = self.processes.visible().flat_map(Process::threads);
        let meant = meant.filter(|(id, thread)| thread.is_running() && threads.covers(*id));
        let running = Vec::from_iter(meant.map(|(id, _)| id));
        for &id in &running {
            self.host.pause(id);
        }
        for id in running {
            self.wait_for(id);
        }
        // A process that is half way through its exit or exec is no state to show to anyone.
        let is_ending = |it: &Process| it.is_ending() && threads.covers_all_of(it.pid());
        while self.processes.iter().any(is_ending) {
            let Some((id, event)) = self.host.next_event(true) else { break };
            self.handle_event(id, event);
        }
    }

    /// Takes in events until one thread has stopped or ended.
    fn wait_for(&mut self, id: ThreadId) {
        while self.processes.thread(id).is_some_and(Thread::is_running) {
            let event = self.host.event_of(id).or_else(|| self.host.next_event(true));
            let Some((id, event)) = event else { break };
            self.handle_event(id, event);
        }
    }

    /// Stops every host thread, and records that the client believes them all to be stopped.
    pub fn stop_all(&mut self) {
        self.pause(Selector::All);
        self.processes.iter_mut().flat_map(Process::threads_mut).for_each(Thread::mark_stopped);
        self.ready.clear();
        // gdb sees for itself that a thread whose step it did not hear of has moved.
        self.remove_pending_stops(|event| event.reason == StopReason::Stepped);
    }

    /// Starts the ready threads. Do the step-overs first, since they need other threads stopped.
    pub fn start_ready_threads(&mut self) {
        for id in std::mem::take(&mut self.ready) {
            self.start_as_requested(id);
        }
    }

    /// Starts a ready thread, unless something holds it. Whatever does makes it ready again.
    fn start_as_requested(&mut self, id: ThreadId) {
        let Ok(process) = self.processes.get_mut(id.pid) else { return };
        let catches_syscalls = *process.syscalls() != Syscalls::None;
        let is_parked = process.api_calls.submissions.is_parked(self.host.as_mut(), id);
        let Some(thread) = process.thread_mut(id.tid) else { return };
        if thread.is_running() || self.pending.has_stop_of(id) {
            return;
        }
        let mode = match thread.resume_kind() {
            None => return,
            Some(ResumeKind::Stop(signal)) => {
                let reason = signal.map_or(StopReason::Halted, StopReason::Signal);

                return self.add_pending_stop(id, reason);
            }
            Some(_) if is_parked || matches!(thread.state(), ThreadState::InVfork(_)) => return,
            Some(ResumeKind::Continue | ResumeKind::RangeStep(_)) if self.drivers.is_held(id) => {
                return;
            }
            Some(ResumeKind::Continue) if catches_syscalls => ResumeMode::RunToSyscall,
            Some(ResumeKind::Continue) => ResumeMode::Run,
            Some(ResumeKind::Step | ResumeKind::RangeStep(_)) => ResumeMode::Step,
        };
        let signal = thread.take_signal();
        if self.settings.keeps_jobs_stopped && signal.is_none() && self.host.park(id) {
            return thread.set_state(ThreadState::Running);
        }
        if signal.is_none() && mode != ResumeMode::Step {
            process.wide_watches.emulate_ahead(self.host.as_mut(), &process.sites.borrow(), id);
        }
        if signal.is_some() || !self.run_in_range(id) {
            self.start_thread(id, mode, signal);
        }
    }

    /// Starts a stopped thread, whatever the client has asked of it. A failure becomes its stop.
    pub fn start_thread(&mut self, id: ThreadId, mode: ResumeMode, signal: Option<Signal>) {
        let Ok(process) = self.processes.get_mut(id.pid) else { return };
        if let Err(error) = process.start_thread(self.host.as_mut(), id, mode, signal) {
            self.messages.push(error);
            self.add_pending_stop(id, StopReason::Halted);
        }
    }

    /// Takes each ready thread past a breakpoint at which it need not stop.
    pub fn step_over_breakpoints(&mut self) {
        while let Some((id, address)) =
            self.ready.iter().find_map(|id| Some((*id, self.breakpoint_in_the_way(*id)?)))
        {
            self.step_over(id, address);
        }
    }

    /// The breakpoint that a thread must step over before it can do as it was asked.
    fn breakpoint_in_the_way(&self, id: ThreadId) -> Option<u64> {
        let thread = self.processes.thread(id)?;
        let ThreadState::AtBreakpoint(address) = thread.state() else { return None };
        let is_to_run = !matches!(thread.resume_kind(), None | Some(ResumeKind::Stop(_)));
        (is_to_run && !self.pending.has_stop_of(id)).then_some(address)
    }

    /// Moves a thread past the breakpoint that it is at, while no other thread can slip by.
    fn step_over(&mut self, id: ThreadId, address: u64) {
        let Ok(process) = self.processes.get_mut(id.pid) else { return };
        if let Some(thread) = process.thread_mut(id.tid) {
            thread.set_state(ThreadState::Stopped);
        }
        let sites = Rc::clone(&process.sites);
        if !sites.borrow().contains(address) || self.host.pc(id) != Ok(address) {
            return;
        }
        if sites.borrow().is_permanent(address) {
            let _ = self.host.set_pc(id, address + arch::TRAP.len() as u64);
            return self.handle_event(id, Event::Stepped);
        }
        if self.emulate_instruction(id, address) {
            return self.handle_event(id, Event::Stepped);
        }
        log::debug!("{id}: step-over at {address:#x}");
        self.pause(Selector::Process(id.pid));

        if self.processes.thread(id).is_none()
            || sites.borrow().disarm(self.host.as_mut(), id.pid, address).is_err()
        {
            return;
        }
        // A system call may wait for the threads that we hold, so only go as far as its start.
        let mut code = [0; 2];
        let blocks = self.host.read(id.pid, address, &mut code).is_ok() && arch::is_syscall(&code);
        self.ready.remove(&id);
        self.start_thread(
            id,
            if blocks { ResumeMode::RunToSyscall } else { ResumeMode::Step },
            None,
        );
        self.wait_for(id);
        // After an `exec` the address is another program's.
        if self.processes.get(id.pid).is_ok_and(|process| Rc::ptr_eq(&process.sites, &sites)) {
            let _ = sites.borrow().rearm(self.host.as_mut(), id.pid, address);
        }
    }

    /// Lets a thread that lingers in its range run freely there. Says whether it now does.
    fn run_in_range(&mut self, id: ThreadId) -> bool {
        let Ok(process) = self.processes.get_mut(id.pid) else { return false };
        let Some(thread) = process.thread_mut(id.tid) else { return false };
        let Some(ResumeKind::RangeStep(range)) = thread.resume_kind().cloned() else {
            return false;
        };
        let lingers = thread.count_step_in_range().is_multiple_of(STEPS_BEFORE_FREE_RUN);
        if !lingers || !process.wide_watches.is_empty() {
            return false;
        }
        let host = self.host.as_mut();
        let mut code = vec![0; range.end.saturating_sub(range.start).min(MAX_FREE_RANGE) as usize];
        let code = process.sites.borrow().read_code(host, id.pid, range.start, &mut code);
        let runs = code.is_some_and(|code| host.run_in_range(id, range.start, code));
        if runs && let Some(thread) = process.thread_mut(id.tid) {
            log::debug!("{id}: runs freely in {range:x?}");
            thread.set_state(ThreadState::Running);
        }
        runs
    }

    /// Takes a thread past the instruction under a breakpoint without running it, if that can be
    /// done. A wide watch would miss what the instruction writes.
    fn emulate_instruction(&mut self, id: ThreadId, pc: u64) -> bool {
        let Ok((process, host)) = self.process_and_host(id.pid) else { return false };
        if !process.wide_watches.is_empty() {
            return false;
        }
        let mut code = [0; arch::MAX_INSTRUCTION_SIZE];
        let code = process.sites.borrow().read_code(host, id.pid, pc, &mut code);
        code.is_some_and(|code| host.emulate_instruction(id, code))
    }

    /// Starts a thread again at once if it is likely to be back soon and nothing else needs seeing
    /// to. Says whether it did.
    fn resume_eagerly(&mut self, id: ThreadId) -> bool {
        let is_alone = |this: &Self| this.pending.is_empty() && this.ready.iter().eq([&id]);
        if !is_alone(self) || !self.is_back_soon(id) {
            return false;
        }
        if let Some(address) = self.breakpoint_in_the_way(id) {
            self.step_over(id, address);
        }
        if !is_alone(self) || self.breakpoint_in_the_way(id).is_some() {
            return false;
        }
        self.ready.remove(&id);
        self.start_as_requested(id);
        true
    }

    /// Whether a thread is passing a breakpoint of the client's, stepping through a range, or
    /// going by steps for a wide watch.
    fn is_back_soon(&self, id: ThreadId) -> bool {
        let Ok(process) = self.processes.get(id.pid) else { return false };
        let Some(thread) = process.thread(id.tid) else { return false };
        match (thread.state(), thread.resume_kind()) {
            // A GPU may have to hear of what a breakpoint of our own was for.
            (ThreadState::AtBreakpoint(at), _) => {
                process.sites.borrow().purposes(at).iter().all(Purpose::is_for_api_call)
            }
            (_, Some(ResumeKind::RangeStep(_))) => true,
            _ if process.api_calls.submissions.is_asking(id.tid) => true,
            (_, kind) => kind.is_some() && !process.wide_watches.is_empty(),
        }
    }

    /// A running thread's next event, if that comes very soon.
    fn spin_for_event(&mut self, id: ThreadId) -> Option<(ThreadId, Event)> {
        let start = Instant::now();
        while start.elapsed() < MAX_SPIN {
            // The thread may be waiting for this very processor.
            std::thread::yield_now();
            if let Some(event) = self.host.event_of(id) {
                return Some(event);
            }
        }
        None
    }
}
