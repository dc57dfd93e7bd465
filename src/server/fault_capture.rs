//! Catches a program's crash or a kernel's fault as it happens, with no gdb.
//!
//! The supervisor holds a crash, and the software GPU or a fault watch holds a fault. On other hardware
//! a fault shows only to an open GPU. So from when it loads the driver, such a program is an ordinary
//! process of the debugger's, and fault capture is its all-stop client.

use std::collections::BTreeSet;

use super::supervisor::{Halt, Supervisor, is_crash};
use crate::debugger::{
    Action, Debugger, Report, Selector, Settings, StopEvent, StopReason, Syscalls, ThreadRef,
};
use crate::gpu::Alarm;
use crate::host::{Pid, Signal, ThreadId};

/// What fault capture has stopped everything at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureEvent {
    /// The program cannot go on. [`FaultCapture::end`] is due next.
    Crash(Signal),
    /// A check's first failure that the program survives. [`FaultCapture::resume`] is due next.
    CheckFailed,
}

#[derive(Debug, Default)]
pub struct FaultCapture {
    /// The processes that have had their fault, or could not be captured.
    done: BTreeSet<Pid>,
    /// The processes for which [`CaptureEvent::CheckFailed`] has been returned.
    reported: BTreeSet<Pid>,
    /// The failing processes that stop at their exit, to have their status replaced.
    stopping_at_exit: BTreeSet<Pid>,
    /// A process that has had a kernel fail, of which the debugger cannot find a wave.
    unseen_fault: Option<Pid>,
}

impl FaultCapture {
    /// Takes from the supervisor the programs that have yet to be captured, and resumes them. Says
    /// whether there was any. The debugger must have no other client.
    pub fn adopt_programs(&mut self, debugger: &mut Debugger, supervisor: &mut Supervisor) -> bool {
        let mut has_adopted = self.adopt_alarm(debugger, supervisor);
        let mut due = supervisor.programs_with_gpus();
        due.extend(debugger.backends().held_faults());
        due.retain(|pid| !self.done.contains(pid) && debugger.origin(*pid).is_none());
        for pid in due {
            supervisor.take_in_child(pid);
            match supervisor.begin_debugging(debugger, pid) {
                Ok(()) => has_adopted = true,
                Err(error) => {
                    debugger.notify(format!("cannot watch process {pid} for faults: {error}"));
                    self.done.insert(pid);
                }
            }
        }
        if has_adopted {
            let harmless = (1..=libc::SIGRTMAX()).map(Signal).filter(|signal| !signal.is_crash());
            debugger.set_non_stop(false);
            debugger.settings_mut().passed_signals = harmless.collect();
            debugger.settings_mut().keeps_jobs_stopped = true;
            if self.unseen_fault.is_none() {
                self.resume(debugger, supervisor, None);
            }
        }
        has_adopted
    }

    /// Takes one process whose watch has seen a fault, and says whether there was any.
    fn adopt_alarm(&mut self, debugger: &mut Debugger, supervisor: &mut Supervisor) -> bool {
        let Some((pid, alarm)) = supervisor.alarms().next() else { return false };
        if self.done.contains(&pid) || supervisor.begin_debugging(debugger, pid).is_err() {
            supervisor.deliver_unseen(debugger, pid);
            return false;
        }
        let gpu = debugger.gpu_mut(pid).filter(|gpu| !gpu.inspector.device.is_lost());
        let has_wave = gpu.as_ref().map(|gpu| gpu.has_fault());
        let is_false = alarm == Alarm::Trap && has_wave == Some(false);
        supervisor.take_alarm(debugger, pid, is_false);
        if is_false {
            let _ = debugger.detach(pid);
            return false;
        }
        self.unseen_fault = (has_wave != Some(true)).then_some(pid);
        true
    }

    /// Takes from the supervisor a program whose crash it holds, if one has yet to be captured.
    pub fn adopt_crash(
        &mut self,
        debugger: &mut Debugger,
        supervisor: &mut Supervisor,
    ) -> Option<(ThreadId, Signal)> {
        let crash = supervisor.halted().find_map(|(pid, halt)| match halt {
            Halt::Crash(id, signal) if self.done.insert(pid) => Some((id, signal)),
            _ => None,
        })?;
        let adopted = supervisor.begin_debugging(debugger, crash.0.pid);
        adopted
            .inspect_err(|error| debugger.notify(format!("cannot take a snapshot: {error}")))
            .ok()?;

        Some(crash)
    }

    /// Lets the programs run on past whatever is no fault. Returns a fault if there has been one.
    pub fn advance(
        &mut self,
        debugger: &mut Debugger,
        supervisor: &mut Supervisor,
    ) -> Option<(ThreadRef, CaptureEvent)> {
        if let Some(pid) = self.unseen_fault.take() {
            debugger.notify("a kernel has failed, but its waves can no longer be seen");
            supervisor.verdict.fail(pid);
            self.done.insert(pid);
            let thread = debugger.find_thread(|id| id.pid == pid)?;
            return Some((ThreadRef::Host(thread), CaptureEvent::Crash(Signal::SEGV)));
        }
        let Report { thread, reason } = debugger.advance(true)?;
        let pid = thread.pid();
        let signal = match (reason, thread.host()) {
            (StopReason::Signal(signal), _) => Some(signal),
            (StopReason::Breakpoint { .. }, Some(id)) => {
                debugger.turn_trap_into_signal(id);
                Some(Signal::TRAP)
            }
            (StopReason::Syscall { number, entry: true }, Some(id)) => {
                supervisor.replace_exit_status(debugger, id, number);
                None
            }
            _ => None,
        };
        let is_fault =
            |signal: &Signal| thread.host().is_none_or(|id| is_crash(debugger.host(), id, *signal));
        let Some(signal) = signal.filter(is_fault) else {
            self.resume(debugger, supervisor, thread.host().zip(signal));
            return None;
        };
        let is_wave = thread.host().is_none();
        // The program may have been told that the launch of a wave which has ended was a success.
        if is_wave && (debugger.backends().request().has_checks() || has_ended(debugger, thread)) {
            supervisor.verdict.fail(pid);
        }
        if !is_wave || !debugger.survives_last_fault(pid) {
            self.done.insert(pid);
            return Some((thread, CaptureEvent::Crash(signal)));
        }
        if self.reported.insert(pid) {
            return Some((thread, CaptureEvent::CheckFailed));
        }
        self.resume(debugger, supervisor, None);
        None
    }

    /// Resumes everything, and one thread with a signal.
    pub fn resume(
        &mut self,
        debugger: &mut Debugger,
        supervisor: &Supervisor,
        signalled: Option<(ThreadId, Signal)>,
    ) {
        self.catch_failing_exits(debugger, supervisor);
        let mut actions = vec![Action::continuing(Selector::All, None)];
        if let Some((thread, signal)) = signalled {
            actions.insert(0, Action::continuing(Selector::Thread(thread), Some(signal)));
        }

        debugger.resume(&actions);
    }

    /// Makes each failing process stop at its exit. Call it before a program can hear of a failure.
    pub fn catch_failing_exits(&mut self, debugger: &mut Debugger, supervisor: &Supervisor) {
        for pid in debugger.processes() {
            if supervisor.awaits_exit(pid) && self.stopping_at_exit.insert(pid) {
                let exit = Syscalls::Only([libc::SYS_exit_group as u64].into());
                let _ = debugger.catch_syscalls(pid, exit);
            }
        }
    }

    /// Stops the programs, and leaves them with the debugger for another client.
    pub fn end(&mut self, debugger: &mut Debugger, supervisor: &mut Supervisor) {
        debugger.cancel_resume();
        for pid in std::mem::take(&mut self.stopping_at_exit) {
            let _ = debugger.catch_syscalls(pid, Syscalls::None);
        }
        let is_syscall = |stop: &StopEvent| matches!(stop.reason, StopReason::Syscall { .. });
        for StopEvent { thread, reason } in debugger.take_pending_stops(is_syscall) {
            if let StopReason::Syscall { number, entry: true } = reason {
                supervisor.replace_exit_status(debugger, thread, number);
            }
        }
        *debugger.settings_mut() = Settings::default();
    }
}

fn has_ended(debugger: &Debugger, wave: ThreadRef) -> bool {
    let ThreadRef::Wave(pid, id) = wave else { return false };
    let tracked = debugger.gpu(pid).and_then(|gpu| gpu.control.waves().get(id));
    tracked.is_none_or(|tracked| !tracked.info.is_placed())
}
