//! What the supervisor does when a traced process stops, a shim calls, or a process ends.

use super::process::{Halt, Hold, Purpose, Tracing};
use super::{Supervisor, is_crash};
use crate::debugger::{Arrival, Debugger, ForeignEvent};
use crate::gpu::VENDORS;
use crate::host::role::Role;
use crate::host::shim::{Call, Reason};
use crate::host::{self, Event, Host, Pid, ResumeMode, Signal, ThreadId, arch, namespace, procfs};
use crate::logging::tell;
use crate::server::error_output;

/// What the loader calls while it looks for libraries and maps them. Any other call may show that
/// it is done: it first calls `mprotect` once it has mapped them all.
const LOADING_CALLS: [i64; 10] = [
    libc::SYS_openat,
    libc::SYS_newfstatat,
    libc::SYS_fstat,
    libc::SYS_stat,
    libc::SYS_access,
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_mmap,
    libc::SYS_brk,
    libc::SYS_close,
];

impl Supervisor {
    /// Answers the shims that have called, and forgets the processes that have ended.
    pub fn serve(&mut self, debugger: &mut Debugger) {
        let ended = self.processes.iter().filter(|(_, process)| process.handle.has_ended());
        for pid in Vec::from_iter(ended.map(|(pid, _)| *pid)) {
            self.remove(pid);
        }
        self.answer_calls(debugger);
        self.check_watches(debugger);
        if let Some(root) = self.root {
            self.watch_exit(debugger, root);
        }
        self.handle_events(debugger);
    }

    /// Sees to all that the debugger has left to the supervisor. Call it after anything that may
    /// have taken in host events or detached: the threads concerned stay stopped until then.
    /// Says whether there was anything.
    pub fn handle_events(&mut self, debugger: &mut Debugger) -> bool {
        let mut has_worked = self.take_events(debugger);
        while let Some(pid) = self.leaving.pop_first() {
            has_worked = true;
            if self.tracing(pid).is_some() && self.hold(debugger, pid).is_ok() {
                self.release(debugger, pid);
            }
        }
        has_worked
    }

    pub(super) fn take_events(&mut self, debugger: &mut Debugger) -> bool {
        let mut has_worked = false;
        while let Some(event) = debugger.next_foreign_event() {
            has_worked = true;
            match event {
                ForeignEvent::Host(id, event) => self.handle_event(debugger, id, event),
                ForeignEvent::Returned { pid, threads, signals } => {
                    self.take_back(debugger.host(), pid, &threads, &signals);
                    self.note_unseen_calls(pid);
                    self.end_alarm(debugger, pid);
                }
            }
        }
        has_worked
    }

    fn take_back(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
        threads: &[ThreadId],
        signals: &[(ThreadId, Signal)],
    ) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.shim.take_if(|shim| !shim.is_there(host, pid));
        let tracing = process.tracing.insert(Tracing::new(Purpose::Over, []));
        let hold = tracing.begin_hold(host, pid);
        for &id in threads {
            let mut own = signals.iter().filter(|(to, _)| *to == id).map(|(_, signal)| *signal);
            hold.stopped.push((id, own.next()));
            own.for_each(|signal| host.send(id, signal));
        }
        self.leaving.insert(pid);
    }

    pub(super) fn answer_calls(&mut self, debugger: &mut Debugger) {
        let calls = self.shims.as_mut().map(|shims| shims.listener.take_calls());
        for mut call in calls.unwrap_or_default() {
            log::debug!("the shim of process {} calls for {:?}", call.pid, call.reason);
            match call.reason {
                Reason::Ioctl => self.on_ioctl(debugger, &mut call),
                // A fault whose wave has ended does not keep the program from its end.
                Reason::Ending | Reason::Exit => self.check_watch(debugger, call.pid, true),
                _ => {
                    self.answer(debugger, call);
                    continue;
                }
            }
            if let Some(call) = self.defer_if_alarmed(call) {
                self.answer(debugger, call);
            }
        }
    }

    pub(super) fn answer(&mut self, debugger: &mut Debugger, call: Call) {
        let answer = self.handle_call(debugger, &call);
        call.answer(answer);
    }

    fn handle_call(&mut self, debugger: &mut Debugger, call: &Call) -> u8 {
        let &Call { pid, reason, tag, .. } = call;
        let is_debugged = debugger.origin(pid).is_some();
        match reason {
            Reason::Exit => return self.before_exit(debugger, pid),
            _ if is_debugged => {}
            Reason::Exec | Reason::Crash => {
                if !self.processes.contains_key(&pid) {
                    self.add(pid, if tag == 0 { Role::Helper } else { Role::Tool });
                }
                match self.await_event(debugger.host(), pid) {
                    Ok(tracing) => tracing.crashes_due += usize::from(reason == Reason::Crash),
                    // Another tool may be tracing the process, which then goes on without us.
                    Err(error) => {
                        log::info!("{error}");
                        self.forget_shims_exit(pid);
                    }
                }
            }
            Reason::Leaving => {
                self.note_unseen_calls(pid);
                self.forget_shims_exit(pid);
                self.watch_exit(debugger, pid);
            }
            Reason::ExecFailed => self.end_wait(pid),
            Reason::Library if debugger.backends().has_driver(pid) => {
                self.on_driver(debugger, call)
            }
            Reason::Library | Reason::Ioctl | Reason::Ending => {}
        }
        0
    }

    /// Traces a process that is about to call `exec` or to crash.
    pub(super) fn await_event(
        &mut self,
        host: &mut dyn Host,
        pid: Pid,
    ) -> host::Result<&mut Tracing> {
        let process =
            self.processes.get_mut(&pid).ok_or_else(|| host::Error::process("it has ended"))?;
        let tracing = process.trace(host, pid)?;
        if tracing.purpose == Purpose::Over {
            tracing.purpose = Purpose::Awaited;
        }
        Ok(tracing)
    }

    fn forget_shims_exit(&mut self, pid: Pid) {
        if let Some(shim) = self.processes.get_mut(&pid).and_then(|it| it.shim.as_mut()) {
            shim.sees_exit = false;
        }
    }

    fn end_wait(&mut self, pid: Pid) {
        if let Some(tracing) = self.tracing(pid).filter(|it| it.purpose == Purpose::Awaited) {
            tracing.purpose = Purpose::Over;
            self.leaving.insert(pid);
        }
    }

    /// Says what is left to say while a process that is ending still has the user's standard error.
    /// Returns the status that it must give in place of zero.
    fn before_exit(&mut self, debugger: &Debugger, pid: Pid) -> u8 {
        let is_root = self.root == Some(pid);
        if is_root && std::mem::take(&mut self.policy.holds_start) {
            tell(
                "wavestub: the command ended before it started a program to hold; put `wavestub run` \
                 just before the program's name\n",
            );
        }
        if is_root {
            self.verdict.conclude(debugger.backends(), Some(pid))
        } else {
            self.verdict.status(pid)
        }
    }

    /// For a thread at the start of a system call: keeps a failing process from ending with success.
    pub fn replace_exit_status(&mut self, debugger: &mut Debugger, id: ThreadId, syscall: u64) {
        if syscall == libc::SYS_exit_group as u64
            && let status @ 1.. = self.before_exit(debugger, id.pid)
            && let Err(error) = arch::fail_exit(debugger.host(), id, status)
        {
            log::warn!("cannot change the exit status of process {}: {error}", id.pid);
        }
    }

    fn handle_event(&mut self, debugger: &mut Debugger, id: ThreadId, event: Event) {
        let Some(process) = self.processes.get_mut(&id.pid) else { return };
        let (role, Some(tracing)) = (process.role, &mut process.tracing) else { return };
        tracing.running.remove(&id.tid);
        if tracing.asleep.contains(&id.tid) {
            tracing.asleep.clear();
            self.leaving.insert(id.pid);
        }
        let host = debugger.host();
        match event {
            Event::Exited(_) => return self.remove(id.pid),
            Event::ThreadExited { .. } => {
                if let Some(hold) = &mut tracing.hold {
                    hold.stopped.retain(|(other, _)| *other != id);
                }
                return;
            }
            Event::Exec => return self.on_exec(debugger, id),
            Event::Signal(signal) => return self.on_signal(debugger, id, signal),
            Event::Trap => {
                // The first process of a container dies only of a trap that it meets untraced.
                if namespace::ids(id.pid).last().is_none_or(|own| own.as_raw() != 1) {
                    let _ =
                        host.pc(id).and_then(|pc| host.set_pc(id, pc + arch::TRAP.len() as u64));
                }
                return self.on_signal(debugger, id, Signal::TRAP);
            }
            Event::Syscall { number, entry: true } => {
                self.replace_exit_status(debugger, id, number)
            }
            Event::Syscall { number, .. }
                if tracing.purpose == Purpose::Loading
                    && !LOADING_CALLS.contains(&(number as i64)) =>
            {
                tracing.begin_hold(host, id.pid);
                self.leaving.insert(id.pid);
            }
            Event::Cloned(new) => self.resume(host, new, None),
            Event::Forked { child, .. } if tracing.purpose == Purpose::Lasting => {
                let role =
                    if matches!(role, Role::Program | Role::Helper) { Role::Helper } else { role };
                self.add(child, role).tracing = Some(Tracing::new(Purpose::Lasting, []));
                self.resume(host, ThreadId::leader(child), None);
            }
            Event::Forked { child, .. } => drop(host.detach(child, &[])),
            _ => {}
        }
        self.resume(debugger.host(), id, None);
    }

    /// Lets a stopped thread go on, unless its process is held or its job is stopped.
    pub(super) fn resume(&mut self, host: &mut dyn Host, id: ThreadId, signal: Option<Signal>) {
        let awaits_exit = self.awaits_exit(id.pid);
        let Some(tracing) = self.tracing(id.pid) else { return };
        if let Some(hold) = &mut tracing.hold {
            return hold.stopped.push((id, signal));
        }
        let mode = match tracing.purpose {
            Purpose::Loading => ResumeMode::RunToSyscall,
            Purpose::Lasting if awaits_exit => ResumeMode::RunToSyscall,
            _ => ResumeMode::Run,
        };
        let is_parked = signal.is_none() && host.park(id);
        if is_parked || host.resume(id, mode, signal).is_ok() {
            tracing.running.insert(id.tid);
        }
    }

    fn on_exec(&mut self, debugger: &mut Debugger, id: ThreadId) {
        let pid = id.pid;
        let Some(process) = self.processes.get_mut(&pid) else { return };
        if process.role != Role::Helper {
            let name = debugger.host().executable(pid).unwrap_or_default();
            let path = debugger.host().path_to_executable(pid);
            let is_gpu_api = |library: &str| VENDORS.iter().any(|vendor| vendor.is_api(library));
            process.role = Role::of(&name, &path, self.root == Some(pid), is_gpu_api);
        }
        let is_program = process.role == Role::Program;
        let waits = is_program && std::mem::take(&mut self.policy.holds_start);
        let was_followed =
            process.tracing.as_ref().is_some_and(|it| it.purpose == Purpose::Lasting);
        let halt = if waits { Some(Halt::AtStart) } else { process.halt() };
        let arrival = if waits { Arrival::AtStart } else { Arrival::Running };
        let hold = Some(Hold { stopped: vec![(id, None)], halt, arrival });
        process.tracing = Some(Tracing { hold, ..Tracing::new(Purpose::Over, []) });
        (process.shim, process.needs_open_gpu, process.watched) = (None, false, None);
        self.leaving.insert(pid);
        if self.root == Some(pid) {
            error_output::note_new_program(pid);
        }
        if was_followed {
            name_tracer(debugger.host(), id);
        }
        if !debugger.prepare_undebugged(pid, is_program && self.policy.watches_gpus && !waits) {
            self.verdict.note_unchecked_program();
        }
    }

    fn on_signal(&mut self, debugger: &mut Debugger, id: ThreadId, signal: Signal) {
        let (host, waits) = (debugger.host(), self.policy.holds_crashes && self.is_watched(id.pid));
        let is_fatal = is_crash(host, id, signal);
        let Some(tracing) = self.tracing(id.pid) else { return };
        if is_fatal {
            tracing.crashes_due = tracing.crashes_due.saturating_sub(1);
        }
        if signal.is_crash() && tracing.crashes_due > 0 && tracing.hold.is_none() {
            return tracing.crashed.push((id, Some(signal)));
        }
        if is_fatal {
            let hold = tracing.begin_hold(host, id.pid);
            hold.halt = hold.halt.or(waits.then_some(Halt::Crash(id, signal)));
            self.leaving.insert(id.pid);
            self.end_wait(id.pid);
            if self.root == Some(id.pid) {
                self.verdict.conclude(debugger.backends(), self.root);
            }
        }
        self.resume(debugger.host(), id, Some(signal));
    }
}

/// Has a process that no shim has called for name this server as its tracer, which Yama asks for. One
/// in a container of its own cannot, but is ours to trace in any case.
fn name_tracer(host: &mut dyn Host, id: ThreadId) {
    let shares_ids = namespace::identity(id.pid, "pid") == namespace::identity(Pid::this(), "pid");
    if shares_ids && !procfs::has_own_seccomp_filter(id.pid) {
        let arguments = [libc::PR_SET_PTRACER as u64, std::process::id().into(), 0, 0, 0];
        let _ = host.system_call(id, libc::SYS_prctl, &arguments);
    }
}
