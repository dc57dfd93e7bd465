//! Decides what each host event means: a stop for the client, or something for the debugger alone.

use super::Controller;
use crate::bytes::little_endian;
use crate::debugger::access::read_register;
use crate::debugger::agent::Context;
use crate::debugger::api_calls::{self, Verdict};
use crate::debugger::breakpoint_sites::{Purpose, is_trap};
use crate::debugger::breakpoints::Breakpoint;
use crate::debugger::events::{ForeignEvent, ResumeKind, StopReason};
use crate::debugger::process::Origin;
use crate::debugger::process_table::ProcessTable;
use crate::debugger::thread::{Thread, ThreadState};
use crate::gpu::AttachKind;
use crate::host::{Event, Exit, HardwarePoint, Host, Pid, Signal, ThreadId, Trigger};
use crate::shadow::window;

impl Controller {
    /// Takes in one event of a host thread. If the thread still exists afterwards, it is stopped,
    /// and either has a pending stop, or is ready if the client believes that it runs. No thread of
    /// a process that the client knows is started, and none is waited for.
    ///
    /// An event of a process that is not in the table is kept as a [`ForeignEvent`].
    pub fn handle_event(&mut self, id: ThreadId, event: Event) {
        let Ok(process) = self.processes.get_mut(id.pid) else {
            return self.foreign.push_back(ForeignEvent::Host(id, event));
        };
        process.note_event(id, &event);
        let mut reason = self.interpret(id, event);
        // The hit goes first: a client that removes its watchpoints at a stop would make us forget it.
        if let Ok(process) = self.processes.get_mut(id.pid)
            && let Some(hit) = process.wide_watches.take_hit(self.host.as_ref(), id)
        {
            self.add_pending_stop(id, hit);
            reason = reason.filter(|reason| *reason != StopReason::Stepped);
        }
        match reason {
            Some(reason) => self.add_pending_stop(id, reason),
            None => self.make_ready(id),
        }
    }

    /// Does what an event calls for, and returns the stop that the client must hear of, if any.
    fn interpret(&mut self, id: ThreadId, event: Event) -> Option<StopReason> {
        match event {
            Event::Paused => None,
            Event::Trap => self.on_trap(id),
            Event::Stepped => self.on_step(id),
            Event::Hardware(point) => self.on_hardware_point(id, point),
            Event::Signal(signal) => self.on_signal(id, signal),
            Event::JobStopped(signal) => {
                let is_passed = self.settings.passed_signals.contains(&signal);
                (!is_passed).then_some(StopReason::Signal(signal))
            }
            Event::Syscall { number, entry } => {
                let is_caught = self.processes.get(id.pid).ok()?.syscalls().contains(number);
                is_caught.then_some(StopReason::Syscall { number, entry })
            }
            Event::Cloned(new) => {
                self.on_clone(id, new);
                None
            }
            Event::Forked { child, vfork } => self.on_fork(id, child, vfork),
            Event::VforkDone => {
                self.note_vfork(id.pid, false);
                self.settings.vfork_events.then_some(StopReason::VforkDone)
            }
            Event::Exec => self.on_exec(id),
            Event::ThreadExited { status, alone } => self.on_thread_exit(id, status, alone),
            Event::Exited(exit) => self.on_exit(id.pid, exit),
        }
    }

    fn on_trap(&mut self, id: ThreadId) -> Option<StopReason> {
        let host = self.host.as_mut();
        let pc = host.pc(id).ok()?;
        let process = self.processes.get_mut(id.pid).ok()?;
        let breakpoint = process.sites.borrow().get(pc).cloned();
        let purposes = process.sites.borrow().purposes(pc).to_vec();
        let was_parked = process.api_calls.submissions.is_parked(host, id);
        if purposes.contains(&Purpose::Loader) {
            self.drivers.on_libraries_changed(host, process, AttachKind::Early);
        }
        if purposes.contains(&Purpose::Hook) {
            self.drivers.on_hook(process, id, pc);
        }
        let is_stepping = process.thread(id.tid)?.is_stepping();
        if let Some(gpu) = &mut process.gpu {
            // A hook may be the last chance before the program or its context ends.
            if purposes.contains(&Purpose::Hook) && process.api_calls.submissions.is_active() {
                process.api_calls.submissions.compare(host, gpu, Some(id.tid));
            }
            let context = &mut api_calls::Context { host, gpu, thread: id, is_stepping };
            if (purposes.contains(&Purpose::Work) || was_parked)
                && process.api_calls.on_work_trap(context, &mut process.sites.borrow_mut())
                    != Verdict::Pass
            {
                return None;
            }
        }
        if purposes.iter().any(Purpose::is_for_api_call)
            && let Some(gpu) = &mut process.gpu
            && let Some(failure) =
                process.api_calls.on_trap(host, id, &mut process.sites.borrow_mut(), gpu)
        {
            self.messages.push(failure);
            return Some(StopReason::Signal(Signal::TRAP));
        }
        let is_for_kernel = || process.gpu.as_ref().is_some_and(|gpu| gpu.is_meant_for_kernel(pc));
        let stops = match breakpoint {
            Some(_) if !is_stepping && is_for_kernel() => false,
            Some(breakpoint) => self.is_hit(id, &breakpoint),
            // The program's own trap, or one that was removed just after the thread met it.
            None => purposes.is_empty() && is_trap(host, id.pid, pc),
        };
        if !stops {
            self.processes.thread_mut(id)?.set_state(ThreadState::AtBreakpoint(pc));
        }
        stops.then_some(StopReason::Breakpoint { hardware: false })
    }

    /// Tests a breakpoint's conditions and runs its commands. Says whether the thread must stop.
    fn is_hit(&mut self, id: ThreadId, breakpoint: &Breakpoint) -> bool {
        let (processes, host) = self.processes_and_host();
        breakpoint.hit(&mut HostContext { processes, host, id, has_read_window: false })
    }

    fn on_step(&mut self, id: ThreadId) -> Option<StopReason> {
        let pc = self.host.pc(id).ok()?;
        let thread = self.processes.thread_mut(id)?;
        // gdb takes any other stop of a displaced step to mean that the instruction has not run, and
        // would move the PC to a wrong place.
        if thread.finish_interrupted_step() {
            return Some(StopReason::Stepped);
        }
        let kind = thread.resume_kind()?;
        (kind.is_step() && !kind.goes_on_at(pc)).then_some(StopReason::Stepped)
    }

    fn on_hardware_point(&mut self, id: ThreadId, point: HardwarePoint) -> Option<StopReason> {
        let process = self.processes.get_mut(id.pid).ok()?;
        if point.trigger != Trigger::Execute {
            let hit = process.hardware.on_watchpoint(self.host.as_ref(), id.pid, point);
            process.note_known_write(&(point.address..point.address.saturating_add(point.length)));
            return hit.or_else(|| self.on_step(id));
        }
        let breakpoint = process.hardware.breakpoint(point.address)?.clone();
        // The kernel sets the flag that takes the thread past the breakpoint next time.
        self.is_hit(id, &breakpoint).then_some(StopReason::Breakpoint { hardware: true })
    }

    fn on_signal(&mut self, id: ThreadId, signal: Signal) -> Option<StopReason> {
        if self.settings.passed_signals.contains(&signal)
            && !self.may_be_breakpoint(id, signal)
            && let Some(thread) = self.processes.thread_mut(id)
            // A step must not run off into a handler without the client knowing.
            && !thread.is_stepping()
        {
            thread.return_signal(signal);
            return None;
        }
        Some(StopReason::Signal(signal))
    }

    /// A breakpoint in memory that cannot be executed gives a fault. gdb has the functions that it
    /// calls return to one on the stack.
    fn may_be_breakpoint(&mut self, id: ThreadId, signal: Signal) -> bool {
        let Ok(process) = self.processes.get(id.pid) else { return false };
        matches!(signal, Signal::SEGV | Signal::ILL)
            && self.host.pc(id).is_ok_and(|pc| process.sites.borrow().contains(pc))
    }

    fn on_clone(&mut self, parent: ThreadId, id: ThreadId) {
        let is_resumed = self.processes.thread(parent).is_some_and(Thread::is_resumed);
        let Ok(process) = self.processes.get_mut(id.pid) else { return };
        process.add_thread(id.tid);
        if is_resumed {
            self.request(id, ResumeKind::Continue, None);
        }
        if self.settings.thread_events {
            self.add_pending_stop(id, StopReason::ThreadCreated);
        }
    }

    fn on_fork(&mut self, id: ThreadId, child: Pid, vfork: bool) -> Option<StopReason> {
        let process = self.processes.get(id.pid).ok()?.child(child, vfork);
        let _ = process.hardware.install(self.host.as_mut(), child);
        self.processes.insert(process);
        if vfork {
            self.note_vfork(id.pid, true);
            if let Some(thread) = self.processes.thread_mut(id) {
                thread.set_state(ThreadState::InVfork(child));
            }
        }
        let is_wanted = if vfork { self.settings.vfork_events } else { self.settings.fork_events };
        if !is_wanted {
            self.release_child(child);
        }
        is_wanted.then_some(StopReason::Forked { child, vfork })
    }

    fn note_vfork(&mut self, pid: Pid, has_begun: bool) {
        if let Ok(process) = self.processes.get_mut(pid) {
            process.note_vfork(has_begun);
            self.drivers.update_hooks(self.host.as_mut(), process);
        }
    }

    /// Starts afresh with a process that has become another program.
    fn on_exec(&mut self, id: ThreadId) -> Option<StopReason> {
        let old = self.remove_process(id.pid)?;
        let (origin, was_resumed) = (old.origin(), old.is_resumed());
        let (mut backend, syscalls) = (old.backend(), old.syscalls().clone());
        // The back end must see the old device go before it opens the new one.
        drop(old);
        if origin != Origin::Attached {
            backend = self.chooser.for_new_program(self.host.as_mut(), id.pid, backend);
        }
        let process = self.add_process(id.pid, origin, backend);
        process.set_syscalls(syscalls);
        process.add_thread(id.pid);
        self.open_gpu(id.pid, AttachKind::Early);
        self.processes.get_mut(id.pid).ok()?.note_event(id, &Event::Exec);
        if was_resumed {
            self.request(id, ResumeKind::Continue, None);
        }
        let program = self.host.executable(id.pid).unwrap_or_default();
        self.settings.exec_events.then_some(StopReason::Exec(program))
    }

    fn on_thread_exit(&mut self, id: ThreadId, status: u8, alone: bool) -> Option<StopReason> {
        // A child that was never reported is let go with the process, which is ending.
        self.remove_pending_stops(|event| {
            event.thread == id && !matches!(event.reason, StopReason::Forked { .. })
        });
        self.ready.remove(&id);
        self.thread_ended = true;
        let process = self.processes.get_mut(id.pid).ok()?;
        process.remove_thread(id.tid, alone);
        let is_wanted = self.settings.thread_events && !process.is_ending();
        is_wanted.then_some(StopReason::ThreadExited(status))
    }

    fn on_exit(&mut self, pid: Pid, exit: Exit) -> Option<StopReason> {
        let process = self.remove_process(pid).filter(|process| !process.is_hidden())?;
        self.processes.record_exit(&process);
        Some(StopReason::Exited(exit))
    }
}

/// A stopped host thread, as a condition sees it.
struct HostContext<'a> {
    processes: &'a mut ProcessTable,
    host: &'a mut dyn Host,
    id: ThreadId,
    has_read_window: bool,
}

impl Context for HostContext<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        Some(little_endian(&read_register(self.processes, self.host, self.id, number).ok()??))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.has_read_window |= window::contains(address);
        let process = self.processes.get_mut(self.id.pid).ok()?;
        let count = process.read_memory(self.host, None, address, buffer).ok()?;
        (count == buffer.len()).then_some(())
    }

    fn was_misaddressed(&mut self) -> bool {
        std::mem::take(&mut self.has_read_window)
    }
}
