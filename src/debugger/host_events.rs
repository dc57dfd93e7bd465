//! Decides what each thing that a host thread does means: news for the client, or ours to handle.

use super::agent::Context;
use super::breakpoint_sites::{Purpose, is_trap};
use super::process::Thread;
use super::{Debugger, ResumeKind, Selector, StopReason};
use crate::bytes::little_endian;
use crate::gpu::AttachKind;
use crate::host::{Event, HardwarePoint, ResumeMode, Signal, ThreadId, Trigger, arch};
use crate::shadow::window;

impl Debugger {
    pub(super) fn handle_event(&mut self, id: ThreadId, event: Event) {
        if self.supervised.contains_key(&id.pid) {
            return self.handle_supervised_event(id, event);
        }
        if let Some(thread) = self.thread_mut(id) {
            thread.running = false;
        }
        let reason = match self.filter_event(id, event) {
            Event::Paused | Event::ProtectionFault => None,
            Event::Trap => self.at_trap(id),
            Event::Stepped => self.after_step(id),
            Event::Hardware(point) => self.at_hardware_point(id, point),
            Event::Signal(signal) => {
                let passed = self.settings.passed_signals.contains(&signal)
                    && !self.may_be_breakpoint(id, signal);
                // A step must not run off into a handler without gdb knowing.
                match self
                    .thread_mut(id)
                    .filter(|t| passed && !t.goal.as_ref().is_some_and(ResumeKind::is_step))
                {
                    Some(thread) => {
                        thread.signals.push_front(signal);
                        None
                    }
                    None => Some(StopReason::Signal(signal)),
                }
            }
            Event::JobStopped(signal) => (!self.settings.passed_signals.contains(&signal))
                .then_some(StopReason::Signal(signal)),
            Event::Syscall { number, entry } => {
                if entry && self.is_capturing() {
                    self.mind_exit_status(id, number);
                }
                let caught = self.process(id.pid).is_ok_and(|p| p.syscalls.contains(number));
                caught.then_some(StopReason::Syscall { number, entry })
            }
            Event::Cloned(new) => {
                self.add_thread(id, new);
                None
            }
            Event::Forked { child, vfork } => {
                self.add_child(id.pid, child, vfork);
                if vfork {
                    self.note_vfork(id.pid, true);
                }
                if let Some(thread) = self.thread_mut(id) {
                    thread.lent_to = vfork.then_some(child);
                }
                let wanted =
                    if vfork { self.settings.vfork_events } else { self.settings.fork_events };
                if !wanted {
                    let _ = self.detach(child);
                }
                wanted.then_some(StopReason::Forked { child, vfork })
            }
            Event::VforkDone => {
                self.note_vfork(id.pid, false);
                self.settings.vfork_events.then_some(StopReason::VforkDone)
            }
            Event::Exec => self.after_exec(id),
            Event::ThreadExited { status, alone } => self.remove_thread(id, status, alone),
            Event::Exited(exit) => {
                self.remove_process(id.pid).filter(|process| !process.hidden).map(|process| {
                    self.exited.insert(id.pid, process.into());
                    StopReason::Exited(exit)
                })
            }
        };
        // It goes first, since a client that removes its watchpoints at a stop would make us forget it.
        let hit = self.page_watch_hit(id);
        let reason = reason.filter(|reason| hit.is_none() || *reason != StopReason::Stepped);
        hit.into_iter().for_each(|hit| self.add_pending_stop(id, hit, None));
        match reason {
            Some(reason) => {
                let at_breakpoint = matches!(reason, StopReason::Breakpoint { .. });
                let breakpoint = at_breakpoint.then(|| self.host.pc(id).ok()).flatten();
                self.add_pending_stop(id, reason, breakpoint);
            }
            None if self.thread(id).is_some_and(|thread| thread.goal.is_some()) => {
                self.idle.insert(id);
            }
            None => {}
        }
    }

    fn at_trap(&mut self, id: ThreadId) -> Option<StopReason> {
        let pc = self.host.pc(id).ok()?;
        let sites = self.process(id.pid).ok()?.sites.borrow();
        let (breakpoint, purposes) = (sites.get(pc).cloned(), sites.purposes(pc).to_vec());
        drop(sites);
        if purposes.contains(&Purpose::Loader) {
            self.on_libraries_changed(id.pid, AttachKind::Early);
        }
        if purposes.contains(&Purpose::Hook) {
            self.at_hook(id, pc);
        }
        let gpu = self.process(id.pid).ok()?.gpu.as_ref();
        let is_stepping = self.thread(id)?.goal.as_ref().is_some_and(ResumeKind::is_step);
        let stops = match breakpoint {
            Some(_) if !is_stepping && gpu.is_some_and(|gpu| gpu.is_meant_for_kernel(pc)) => false,
            Some(breakpoint) => breakpoint.hit(&mut HostContext::new(self, id)),
            // The program's own trap, or one that was removed just after the thread met it.
            None => purposes.is_empty() && is_trap(self.host.as_ref(), id.pid, pc),
        };
        if !stops {
            self.thread_mut(id)?.step_over = Some(pc);
        }
        stops.then_some(StopReason::Breakpoint { hardware: false })
    }

    /// A breakpoint in memory that cannot be executed gives a fault. gdb has the functions that it
    /// calls return to one on the stack.
    fn may_be_breakpoint(&mut self, id: ThreadId, signal: Signal) -> bool {
        let pc = matches!(signal, Signal::SEGV | Signal::ILL).then(|| self.host.pc(id).ok());
        let process = self.process(id.pid).ok();
        pc.flatten().zip(process).is_some_and(|(pc, process)| process.sites.borrow().contains(pc))
    }

    fn after_step(&mut self, id: ThreadId) -> Option<StopReason> {
        let pc = self.host.pc(id).ok()?;
        let goal = self.thread(id)?.goal.as_ref()?;
        (goal.is_step() && !goal.goes_on_at(pc)).then_some(StopReason::Stepped)
    }

    fn at_hardware_point(&mut self, id: ThreadId, point: HardwarePoint) -> Option<StopReason> {
        if point.trigger != Trigger::Execute {
            return self.at_watchpoint(id.pid, point).or_else(|| self.after_step(id));
        }
        let breakpoint =
            self.process(id.pid).ok()?.hardware_breakpoints.get(&point.address)?.clone();
        // The kernel sets the flag that takes the thread past it next time.
        let stops = breakpoint.hit(&mut HostContext::new(self, id));
        stops.then_some(StopReason::Breakpoint { hardware: true })
    }

    /// Whether a hit that has waited in the queue still holds.
    pub(super) fn still_at_breakpoint(
        &mut self,
        id: ThreadId,
        address: u64,
        reason: &StopReason,
    ) -> bool {
        let is_set = match reason {
            StopReason::Breakpoint { hardware: true } => {
                self.process(id.pid).is_ok_and(|p| p.hardware_breakpoints.contains_key(&address))
            }
            _ => {
                let Ok(sites) = self.process(id.pid).map(|p| p.sites.borrow()) else {
                    return false;
                };
                sites.get(address).is_some()
                    || !sites.contains(address) && is_trap(self.host.as_ref(), id.pid, address)
            }
        };
        is_set && self.host.pc(id) == Ok(address)
    }

    fn add_thread(&mut self, parent: ThreadId, id: ThreadId) {
        let runs = self.thread(parent).is_some_and(|parent| parent.goal.is_some());
        let Ok(process) = self.process_mut(id.pid) else { return };
        process.threads.insert(id.tid, Thread::default());
        if runs {
            self.set_goal(id, ResumeKind::Continue, None);
        }
        if self.settings.thread_events {
            self.add_pending_stop(id, StopReason::ThreadCreated, None);
        }
    }

    fn remove_thread(&mut self, id: ThreadId, status: u8, alone: bool) -> Option<StopReason> {
        let is_fork = |reason: &StopReason| matches!(reason, StopReason::Forked { .. });
        // A child that was never reported is let go with the process, which is ending.
        self.drop_pending_stops(|report| report.thread == id && !is_fork(&report.reason));
        self.idle.remove(&id);
        self.resume_state.thread_ended = true;
        let process = self.processes.get_mut(&id.pid)?;
        let ran = process.threads.remove(&id.tid).is_some_and(|thread| thread.goal.is_some());
        process.ending |= !alone || process.threads.is_empty();
        process.ran_at_end |= ran && process.ending;
        (self.settings.thread_events && !process.ending).then_some(StopReason::ThreadExited(status))
    }

    fn after_exec(&mut self, id: ThreadId) -> Option<StopReason> {
        self.replace_program(id.pid);
        self.filter_event(id, Event::Exec);
        if self.settings.non_stop || self.is_awaited() {
            self.set_goal(id, ResumeKind::Continue, None);
        }
        let program = self.host.executable(id.pid).unwrap_or_default();
        self.settings.exec_events.then_some(StopReason::Exec(program))
    }

    pub(super) fn must_step_over(&self, id: ThreadId) -> bool {
        self.thread(id).is_some_and(|thread| {
            let is_to_run = !matches!(thread.goal, None | Some(ResumeKind::Stop(_)));
            thread.step_over.is_some() && is_to_run && !thread.has_pending_stop
        })
    }

    /// Moves a thread past the trap instruction of the program's own that it is at.
    pub(super) fn skip_trap(&mut self, id: ThreadId) {
        let _ = self.host.pc(id).and_then(|pc| self.host.set_pc(id, pc + arch::TRAP.len() as u64));
    }

    /// Takes a thread past a breakpoint that it need not stop at, while no other can slip by.
    pub(super) fn step_over_breakpoint(&mut self, id: ThreadId) {
        let Some(address) = self.thread_mut(id).and_then(|thread| thread.step_over.take()) else {
            return;
        };
        let Ok(sites) = self.process(id.pid).map(|process| process.sites.clone()) else { return };
        if !sites.borrow().contains(address) || self.host.pc(id) != Ok(address) {
            return;
        }
        if sites.borrow().is_permanent(address) {
            self.skip_trap(id);
            return self.handle_event(id, Event::Stepped);
        }
        if !self.has_page_watches(id.pid) && self.emulate_instruction(id, address) {
            return self.handle_event(id, Event::Stepped);
        }
        self.pause(Selector::Process(id.pid));
        self.unprotect_pages(id.pid);
        if self.thread(id).is_none()
            || sites.borrow().disarm(self.host.as_mut(), id.pid, address).is_err()
        {
            return;
        }
        // A system call may wait for the threads that we hold, so only go as far as its start.
        let mut code = [0; 2];
        let blocks = self.host.read(id.pid, address, &mut code).is_ok() && arch::is_syscall(&code);
        self.idle.remove(&id);
        self.move_thread(
            id,
            if blocks { ResumeMode::RunToSyscall } else { ResumeMode::Step },
            None,
        );
        self.wait_for(id);
        if self.process(id.pid).is_ok_and(|process| std::rc::Rc::ptr_eq(&process.sites, &sites)) {
            let _ = sites.borrow().rearm(self.host.as_mut(), id.pid, address);
        }
    }
}

/// A stopped host thread, as a condition sees it.
struct HostContext<'a> {
    debugger: &'a mut Debugger,
    id: ThreadId,
    has_read_window: bool,
}

impl<'a> HostContext<'a> {
    fn new(debugger: &'a mut Debugger, id: ThreadId) -> Self {
        Self { debugger, id, has_read_window: false }
    }
}

impl Context for HostContext<'_> {
    fn register(&mut self, number: usize) -> Option<u64> {
        Some(little_endian(&self.debugger.read_register(self.id, number).ok()??))
    }

    fn read(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        self.has_read_window |= window::contains(address);
        (self.debugger.read_memory(self.id, address, buffer).ok()? == buffer.len()).then_some(())
    }

    fn was_misaddressed(&mut self) -> bool {
        std::mem::take(&mut self.has_read_window)
    }
}
