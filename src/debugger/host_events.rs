//! Decides what each thing that a host thread does means: news for the client, or ours to handle.

use super::agent::Context;
use super::process::Thread;
use super::traps::{Purpose, is_trap};
use super::{Cause, Debugger, Goal, Selector};
use crate::bytes::little_endian;
use crate::gpu::Arrival;
use crate::host::{Event, HardwarePoint, Motion, Signal, ThreadId, Trigger, arch};
use crate::shadow::window;

impl Debugger {
    pub(super) fn absorb(&mut self, id: ThreadId, event: Event) {
        if self.tended.contains_key(&id.pid) {
            return self.absorb_tended(id, event);
        }
        if let Some(thread) = self.thread_mut(id) {
            thread.running = false;
        }
        let cause = match self.sift(id, event) {
            Event::Paused | Event::Fenced => None,
            Event::Trap => self.at_trap(id),
            Event::Stepped => self.after_step(id),
            Event::Hardware(point) => self.at_hardware_point(id, point),
            Event::Signal(signal) => {
                let passed = self.settings.passed_signals.contains(&signal)
                    && !self.may_be_breakpoint(id, signal);
                // A step must not run off into a handler without gdb knowing.
                match self
                    .thread_mut(id)
                    .filter(|t| passed && !t.goal.as_ref().is_some_and(Goal::is_step))
                {
                    Some(thread) => {
                        thread.signals.push_front(signal);
                        None
                    }
                    None => Some(Cause::Signal(signal)),
                }
            }
            Event::JobStopped(signal) => {
                (!self.settings.passed_signals.contains(&signal)).then_some(Cause::Signal(signal))
            }
            Event::Syscall { number, entry } => {
                if entry && self.keeps_vigil() {
                    self.mind_exit_status(id, number);
                }
                let caught = self.process(id.pid).is_ok_and(|p| p.syscalls.contains(number));
                caught.then_some(Cause::Syscall { number, entry })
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
                wanted.then_some(Cause::Forked { child, vfork })
            }
            Event::VforkDone => {
                self.note_vfork(id.pid, false);
                self.settings.vfork_events.then_some(Cause::VforkDone)
            }
            Event::Exec => self.after_exec(id),
            Event::ThreadExited { status, alone } => self.remove_thread(id, status, alone),
            Event::Exited(exit) => {
                self.remove_process(id.pid).filter(|process| !process.hidden).map(|process| {
                    self.departed.insert(id.pid, process.into());
                    Cause::Exited(exit)
                })
            }
        };
        // It goes first, since a client that removes its watchpoints at a stop would make us forget it.
        let hit = self.wide_hit(id);
        let cause = cause.filter(|cause| hit.is_none() || *cause != Cause::Stepped);
        hit.into_iter().for_each(|hit| self.add_news(id, hit, None));
        match cause {
            Some(cause) => {
                let at_breakpoint = matches!(cause, Cause::Breakpoint { .. });
                let breakpoint = at_breakpoint.then(|| self.host.pc(id).ok()).flatten();
                self.add_news(id, cause, breakpoint);
            }
            None if self.thread(id).is_some_and(|thread| thread.goal.is_some()) => {
                self.idle.insert(id);
            }
            None => {}
        }
    }

    fn at_trap(&mut self, id: ThreadId) -> Option<Cause> {
        let pc = self.host.pc(id).ok()?;
        let traps = self.process(id.pid).ok()?.traps.borrow();
        let (breakpoint, purposes) = (traps.get(pc).cloned(), traps.purposes(pc).to_vec());
        drop(traps);
        if purposes.contains(&Purpose::Loader) {
            self.meet_driver(id.pid, Arrival::Early);
        }
        if purposes.contains(&Purpose::Hook) {
            self.at_hook(id, pc);
        }
        let gpu = self.process(id.pid).ok()?.gpu.as_ref();
        let is_stepping = self.thread(id)?.goal.as_ref().is_some_and(Goal::is_step);
        let stops = match breakpoint {
            Some(_) if !is_stepping && gpu.is_some_and(|gpu| gpu.is_meant_for_kernel(pc)) => false,
            Some(breakpoint) => breakpoint.hit(&mut HostContext::new(self, id)),
            // The program's own trap, or one that was removed just after the thread met it.
            None => purposes.is_empty() && is_trap(self.host.as_ref(), id.pid, pc),
        };
        if !stops {
            self.thread_mut(id)?.passing = Some(pc);
        }
        stops.then_some(Cause::Breakpoint { hardware: false })
    }

    /// A breakpoint in memory that cannot be executed gives a fault. gdb has the functions that it
    /// calls return to one on the stack.
    fn may_be_breakpoint(&mut self, id: ThreadId, signal: Signal) -> bool {
        let pc = matches!(signal, Signal::SEGV | Signal::ILL).then(|| self.host.pc(id).ok());
        let process = self.process(id.pid).ok();
        pc.flatten().zip(process).is_some_and(|(pc, process)| process.traps.borrow().contains(pc))
    }

    fn after_step(&mut self, id: ThreadId) -> Option<Cause> {
        let pc = self.host.pc(id).ok()?;
        let goal = self.thread(id)?.goal.as_ref()?;
        (goal.is_step() && !goal.goes_on_at(pc)).then_some(Cause::Stepped)
    }

    fn at_hardware_point(&mut self, id: ThreadId, point: HardwarePoint) -> Option<Cause> {
        if point.trigger != Trigger::Execute {
            return self.at_watchpoint(id.pid, point).or_else(|| self.after_step(id));
        }
        let breakpoint =
            self.process(id.pid).ok()?.hardware_breakpoints.get(&point.address)?.clone();
        // The kernel sets the flag that takes the thread past it next time.
        let stops = breakpoint.hit(&mut HostContext::new(self, id));
        stops.then_some(Cause::Breakpoint { hardware: true })
    }

    /// Whether a hit that has waited in the queue still holds.
    pub(super) fn still_at_breakpoint(
        &mut self,
        id: ThreadId,
        address: u64,
        cause: &Cause,
    ) -> bool {
        let is_set = match cause {
            Cause::Breakpoint { hardware: true } => {
                self.process(id.pid).is_ok_and(|p| p.hardware_breakpoints.contains_key(&address))
            }
            _ => {
                let Ok(traps) = self.process(id.pid).map(|p| p.traps.borrow()) else {
                    return false;
                };
                traps.get(address).is_some()
                    || !traps.contains(address) && is_trap(self.host.as_ref(), id.pid, address)
            }
        };
        is_set && self.host.pc(id) == Ok(address)
    }

    fn add_thread(&mut self, parent: ThreadId, id: ThreadId) {
        let runs = self.thread(parent).is_some_and(|parent| parent.goal.is_some());
        let Ok(process) = self.process_mut(id.pid) else { return };
        process.threads.insert(id.tid, Thread::default());
        if runs {
            self.set_goal(id, Goal::Continue, None);
        }
        if self.settings.thread_events {
            self.add_news(id, Cause::ThreadCreated, None);
        }
    }

    fn remove_thread(&mut self, id: ThreadId, status: u8, alone: bool) -> Option<Cause> {
        let is_fork = |cause: &Cause| matches!(cause, Cause::Forked { .. });
        // A child that was never reported is let go with the process, which is ending.
        self.drop_news(|report| report.thread == id && !is_fork(&report.cause));
        self.idle.remove(&id);
        self.turn.thread_ended = true;
        let process = self.processes.get_mut(&id.pid)?;
        let ran = process.threads.remove(&id.tid).is_some_and(|thread| thread.goal.is_some());
        process.ending |= !alone || process.threads.is_empty();
        process.ran_at_end |= ran && process.ending;
        (self.settings.thread_events && !process.ending).then_some(Cause::ThreadExited(status))
    }

    fn after_exec(&mut self, id: ThreadId) -> Option<Cause> {
        self.replace_program(id.pid);
        self.sift(id, Event::Exec);
        if self.settings.non_stop || self.is_awaited() {
            self.set_goal(id, Goal::Continue, None);
        }
        let program = self.host.executable(id.pid).unwrap_or_default();
        self.settings.exec_events.then_some(Cause::Exec(program))
    }

    pub(super) fn must_pass_breakpoint(&self, id: ThreadId) -> bool {
        self.thread(id).is_some_and(|thread| {
            let is_to_run = !matches!(thread.goal, None | Some(Goal::Halt(_)));
            thread.passing.is_some() && is_to_run && !thread.has_news
        })
    }

    /// Moves a thread past the trap instruction of the program's own that it is at.
    pub(super) fn skip_trap(&mut self, id: ThreadId) {
        let _ = self.host.pc(id).and_then(|pc| self.host.set_pc(id, pc + arch::TRAP.len() as u64));
    }

    /// Takes a thread past a breakpoint that it need not stop at, while no other can slip by.
    pub(super) fn pass_breakpoint(&mut self, id: ThreadId) {
        let Some(address) = self.thread_mut(id).and_then(|thread| thread.passing.take()) else {
            return;
        };
        let Ok(traps) = self.process(id.pid).map(|process| process.traps.clone()) else { return };
        if !traps.borrow().contains(address) || self.host.pc(id) != Ok(address) {
            return;
        }
        if traps.borrow().is_permanent(address) {
            self.skip_trap(id);
            return self.absorb(id, Event::Stepped);
        }
        if !self.has_wide_watches(id.pid) && self.imitate(id, address) {
            return self.absorb(id, Event::Stepped);
        }
        self.pause(Selector::Process(id.pid));
        self.lower_fence(id.pid);
        if self.thread(id).is_none()
            || traps.borrow().lift(self.host.as_mut(), id.pid, address).is_err()
        {
            return;
        }
        // A system call may wait for the threads that we hold, so only go as far as its start.
        let mut code = [0; 2];
        let blocks = self.host.read(id.pid, address, &mut code).is_ok() && arch::is_syscall(&code);
        self.idle.remove(&id);
        self.move_thread(id, if blocks { Motion::RunToSyscall } else { Motion::Step }, None);
        self.wait_for(id);
        if self.process(id.pid).is_ok_and(|process| std::rc::Rc::ptr_eq(&process.traps, &traps)) {
            let _ = traps.borrow().lower(self.host.as_mut(), id.pid, address);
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
