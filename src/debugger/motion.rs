//! Really stops and starts host threads, whatever the client believes them to be doing.

use super::gpu::Gpu;
use super::{Debugger, ResumeKind, Selector, StopReason, Syscalls};
use crate::host::{Pid, ResumeMode, Signal, ThreadId};

impl Debugger {
    /// Returns once these host threads have really stopped. Their goals stay.
    pub(super) fn pause(&mut self, threads: Selector) {
        self.pause_where(|id, _| threads.covers(id));
        self.leave_entries(threads);
        // A process that is half way through its exit or exec is no state to show to anyone.
        let is_ending =
            |(pid, process): (&Pid, &super::Process)| process.ending && threads.covers_all_of(*pid);
        while self.processes.iter().any(is_ending) {
            let Some((id, event)) = self.host.next_event(true) else { break };
            self.handle_event(id, event);
        }
    }

    pub(super) fn pause_where(&mut self, is_meant: impl Fn(ThreadId, &super::Thread) -> bool) {
        let running = self.host_threads().filter(|(id, it)| it.running && is_meant(*id, it));
        let running: Vec<_> = running.map(|(id, _)| id).collect();
        running.iter().for_each(|id| self.host.pause(*id));
        running.into_iter().for_each(|id| self.wait_for(id));
    }

    pub(super) fn wait_for(&mut self, id: ThreadId) {
        while self.thread(id).is_some_and(|thread| thread.running) {
            let event = self.host.event_of(id).or_else(|| self.host.next_event(true));
            let Some((id, event)) = event else { break };
            self.handle_event(id, event);
        }
    }

    /// Makes a process's running threads pick up settings that apply when a thread is resumed.
    pub(super) fn refresh_threads(&mut self, pid: Pid) {
        self.pause(Selector::Process(pid));
    }

    pub(super) fn resume_ready_threads(&mut self, listening: bool) {
        // Passing a breakpoint and moving a fence need other threads stopped, so they go first.
        loop {
            while let Some(id) = self.idle.iter().copied().find(|id| self.must_step_over(*id)) {
                self.step_over_breakpoint(id);
            }
            if listening && self.resume_state.awaited && self.has_report() {
                return;
            }
            if !self.adjust_a_fence() {
                break;
            }
        }
        for id in std::mem::take(&mut self.idle) {
            self.start_thread(id);
        }
        self.gpus().for_each(Gpu::set_going);
    }

    pub(super) fn start_thread(&mut self, id: ThreadId) {
        let Some(process) = self.processes.get_mut(&id.pid) else { return };
        let Some(thread) = process.threads.get_mut(&id.tid) else { return };
        let motion = match &thread.goal {
            _ if thread.running || thread.has_pending_stop => return,
            None => return,
            Some(ResumeKind::Stop(signal)) => {
                let reason = signal.map_or(StopReason::Halted, StopReason::Signal);
                self.leave_entries(Selector::Thread(id));
                return self.add_pending_stop(id, reason, None);
            }
            // It could not be stopped again while it waits in the kernel for its child.
            Some(_) if thread.lent_to.is_some() => return,
            Some(ResumeKind::Continue | ResumeKind::RangeStep(_)) if self.held.contains(&id) => {
                return;
            }
            Some(ResumeKind::Continue) if self.fault_capture.is_kept => {
                self.unattended.motion(id.pid)
            }
            Some(ResumeKind::Continue) if process.syscalls == Syscalls::None => ResumeMode::Run,
            Some(ResumeKind::Continue) => ResumeMode::RunToSyscall,
            Some(ResumeKind::Step | ResumeKind::RangeStep(_)) => ResumeMode::Step,
        };
        let signal = thread.signals.pop_front();
        // With no client to decide, a job that has been stopped stays so.
        if self.fault_capture.is_kept && signal.is_none() && self.host.park(id) {
            thread.running = true;
            return;
        }
        if signal.is_some() || !self.run_in_range(id) {
            self.move_thread(id, motion, signal);
        }
    }

    pub(super) fn move_thread(&mut self, id: ThreadId, motion: ResumeMode, signal: Option<Signal>) {
        let motion = self.resume_mode(id, motion, signal.is_some());
        match self.host.resume(id, motion, signal) {
            Ok(()) => self.thread_mut(id).into_iter().for_each(|thread| thread.running = true),
            Err(error) => {
                self.messages.push(error.to_string());
                self.add_pending_stop(id, StopReason::Halted, None);
            }
        }
    }
}
