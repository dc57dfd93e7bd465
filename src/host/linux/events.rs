//! Turns what `waitpid` says into [`Event`]s, and keeps the table of threads true.

use nix::sys::ptrace;
use nix::unistd::Pid;

use super::Ptrace;
use super::sys::{self, Status};
use super::thread::Thread;
use crate::host::arch::{LONG_TRAP, general};
use crate::host::{Event, Exit, Memory, ResumeMode, Signal, ThreadId, procfs};

impl Ptrace {
    /// Turns a status into an event. `None` means that the status needed nobody's attention, and
    /// has been dealt with.
    pub(super) fn interpret(&mut self, tid: Pid, status: Status) -> Option<(ThreadId, Event)> {
        self.read_ahead.get_mut().forget();
        self.event(tid, status).inspect(|(id, event)| log::debug!("thread {id}: {event:?}"))
    }

    fn event(&mut self, tid: Pid, status: Status) -> Option<(ThreadId, Event)> {
        if let Status::Gone(exit) = status {
            return self.gone(tid, exit);
        }
        if matches!(status, Status::Event(libc::PTRACE_EVENT_EXEC, _)) {
            return self.exec(tid);
        }
        let Some(thread) = self.threads.get_mut(&tid) else {
            if matches!(status, Status::Event(libc::PTRACE_EVENT_EXIT, _)) {
                // It was dying when its process was let go, and so could not be.
                self.unclaimed.remove(&tid);
                let _ = sys::detach(tid, None);
            } else {
                // A new thread or process can stop before its maker does.
                self.unclaimed.insert(tid, status);
            }
            return None;
        };
        let id = thread.id;
        thread.note_stop(status);
        let event = match status {
            Status::Signal(signal) => self.signalled(id, signal),
            Status::Event(libc::PTRACE_EVENT_STOP, signal) => paused(thread, signal),
            Status::Event(libc::PTRACE_EVENT_EXIT, _) => return Some(self.exiting(id)),
            Status::Event(libc::PTRACE_EVENT_VFORK_DONE, _) => Some(Event::VforkDone),
            Status::Event(kind, _) => Some(self.spawned(id, kind).unwrap_or(Event::Paused)),
            _ => Some(self.in_syscall(id).unwrap_or(Event::Paused)),
        }?;
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.pausing = false;
            thread.is_stopped = true;
            if matches!(event, Event::Paused | Event::Signal(_)) && !thread.is_job_stopped {
                thread.make_restartable(&self.registers);
            }
        }
        Some((id, event))
    }

    fn gone(&mut self, tid: Pid, exit: Exit) -> Option<(ThreadId, Event)> {
        self.unclaimed.remove(&tid);
        // The kernel tells of a leader's end only when the whole process has ended.
        if self.forget(tid) {
            return Some((ThreadId::leader(tid), Event::Exited(exit)));
        }
        // SIGKILL can take a thread without the exit event.
        let id = self.threads.remove(&tid)?.id;
        self.end_without_leader(id.pid, exit)
            .or(Some((id, Event::ThreadExited { status: 0, alone: false })))
    }

    fn exec(&mut self, pid: Pid) -> Option<(ThreadId, Event)> {
        let id = ThreadId::leader(pid);
        if !self.processes.contains_key(&pid) {
            // One of its "threads" was a process of its own, made by a bare `clone`.
            let id = self.threads.remove(&pid)?.id;
            let _ = sys::detach(pid, None);
            return Some((id, Event::ThreadExited { status: 0, alone: true }));
        }
        self.threads.retain(|_, thread| thread.id.pid != pid);
        self.adopt(id);
        Some((id, Event::Exec))
    }

    /// A thread is let go at its exit event, because a leader that ends before its siblings
    /// gives no other sign.
    fn exiting(&mut self, id: ThreadId) -> (ThreadId, Event) {
        let raw = ptrace::getevent(id.tid).unwrap_or(0) as i32;
        let last = self.threads.get_mut(&id.tid).and_then(|it| it.last_registers(&self.registers));
        self.remains.extend(last.map(|sets| (id, sets)));
        let call = self.word(id, general::SYSCALL_NUMBER);
        self.threads.remove(&id.tid);
        let _ = sys::resume(id.tid, ResumeMode::Run, None);
        // A seccomp filter can kill one thread.
        let alone = call == Ok(libc::SYS_exit as u64) || libc::WTERMSIG(raw) == libc::SIGSYS;
        let status = libc::WEXITSTATUS(raw) as u8;
        let exit = if libc::WIFSIGNALED(raw) {
            Exit::Signal(Signal(libc::WTERMSIG(raw)))
        } else {
            Exit::Status(status)
        };
        self.end_without_leader(id.pid, exit).unwrap_or((id, Event::ThreadExited { status, alone }))
    }

    /// The end of a process whose last thread has gone, if its leader had ended before it was seized.
    /// The kernel tells only the parent then.
    fn end_without_leader(&mut self, pid: Pid, exit: Exit) -> Option<(ThreadId, Event)> {
        let is_over =
            self.processes.get(&pid)?.lacks_leader && self.threads_of(pid).next().is_none();
        (is_over && self.forget(pid)).then_some((ThreadId::leader(pid), Event::Exited(exit)))
    }

    fn spawned(&mut self, parent: ThreadId, kind: i32) -> Option<Event> {
        let tid = Pid::from_raw(ptrace::getevent(parent.tid).ok()? as i32);
        let first = self.unclaimed.remove(&tid).or_else(|| Some(sys::wait(Some(tid), true)?.1))?;
        if matches!(first, Status::Gone(_) | Status::Event(libc::PTRACE_EVENT_EXIT, _)) {
            let _ = sys::resume(tid, ResumeMode::Run, None);
            return None;
        }
        let is_thread = kind == libc::PTRACE_EVENT_CLONE
            || procfs::status_field(tid, "Tgid") == Some(parent.pid.to_string());
        if is_thread {
            let id = ThreadId { pid: parent.pid, tid };
            self.threads.entry(tid).insert_entry(Thread::new(id)).get_mut().handle(&self.registers);
            return Some(Event::Cloned(id));
        }
        self.adopt(ThreadId::leader(tid));
        Some(Event::Forked { child: tid, vfork: kind == libc::PTRACE_EVENT_VFORK })
    }

    fn in_syscall(&mut self, id: ThreadId) -> Option<Event> {
        let number = self.word(id, general::SYSCALL_NUMBER).ok()?;
        let entry = match ptrace::syscall_info(id.tid) {
            Ok(info) => info.op == libc::PTRACE_SYSCALL_INFO_ENTRY,
            // Before Linux 5.3 only the result's placeholder tells.
            Err(_) => {
                self.word(id, general::SYSCALL_RESULT).ok()? as i64 == -i64::from(libc::ENOSYS)
            }
        };
        Some(Event::Syscall { number, entry })
    }

    fn signalled(&mut self, id: ThreadId, signal: Signal) -> Option<Event> {
        if signal == Signal::TRAP
            && let Some(event) = self.trapped(id)
        {
            return Some(event);
        }
        let thread = self.threads.get_mut(&id.tid)?;
        let Some(index) = thread.sent.iter().position(|sent| *sent == signal) else {
            return Some(Event::Signal(signal));
        };
        thread.sent.swap_remove(index);
        let _ = thread.resume(thread.mode, Some(signal));
        None
    }

    fn follows_long_trap(&self, id: ThreadId, pc: u64) -> bool {
        let mut before = [0; LONG_TRAP.len()];
        let read = self.read_exact(id.pid, pc.wrapping_sub(before.len() as u64), &mut before);
        read.is_ok() && before == LONG_TRAP
    }

    /// What a SIGTRAP means, unless it is a signal like any other.
    fn trapped(&mut self, id: ThreadId) -> Option<Event> {
        if self.threads.get(&id.tid)?.mode == ResumeMode::Run {
            self.read_ahead.get_mut().at_trap(id);
        }
        let code = sys::signal_info(id.tid).ok()?.code();
        let thread = self.threads.get(&id.tid)?;
        if code == libc::SI_KERNEL {
            let pc = self.word(id, general::PC).ok()?;
            if self.threads.get(&id.tid)?.last_trap != Some(pc) && self.follows_long_trap(id, pc) {
                return None;
            }
            let thread = self.threads.get_mut(&id.tid)?;
            thread.last_trap = Some(pc);
            thread.rewind(&self.registers).ok()?;
            Some(Event::Trap)
        } else if code <= 0 {
            None
        } else if let Some(point) = thread.fired() {
            if !thread.is_bound(point) {
                return Some(Event::Hardware(point));
            }
            // A step would not have left the flag that the kernel sets at a breakpoint.
            let flags = self.word(id, general::FLAGS).ok()? & !general::RESUME_FLAG;
            self.threads.get_mut(&id.tid)?.set_word(general::FLAGS, flags).ok()?;
            Some(Event::Stepped)
        } else if thread.mode == ResumeMode::Step {
            // A step into a signal handler ends in a notice from ptrace, which takes no signal.
            self.threads.get_mut(&id.tid)?.takes_signal = code != libc::SIGTRAP;
            Some(Event::Stepped)
        } else {
            // A watchpoint that was removed after it had fired is of no interest.
            (code == libc::TRAP_HWBKPT).then_some(Event::Paused)
        }
    }
}

fn paused(thread: &mut Thread, signal: Signal) -> Option<Event> {
    // A pause overtakes the SIGTRAP of a trap or step that has already happened, and would show a
    // PC in the middle of an instruction. Resuming collects that signal before anything runs.
    let is_trap = |info: &sys::SignalInfo| info.signal() == Signal::TRAP && info.code() > 0;
    if sys::queued_signals(thread.id.tid).iter().any(is_trap) {
        let _ = sys::resume(thread.id.tid, thread.mode, None);
        return None;
    }
    Some(if thread.delivered == Some(signal) && signal != Signal::TRAP {
        Event::JobStopped(signal)
    } else {
        Event::Paused
    })
}
