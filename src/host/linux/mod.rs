//! Live processes, through ptrace and `/proc`.
//!
//! Threads are seized and stopped with `PTRACE_INTERRUPT`, so no signal of ours is ever left
//! pending in a program, and one that blocks every signal can still be stopped.

mod events;
mod fast_paths;
mod injection;
mod pidfd;
mod read_ahead;
mod refusal;
mod restart;
mod spawn;
mod statuses;
mod sys;
mod terminal;
mod thread;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal;

use super::arch::{self, DebugRegisters, RegisterFile, RegisterSet, general};
use super::files::Root;
use super::{
    Effect, Error, Event, HardwarePoint, Host, Launch, Memory, Pid, Result, ResumeMode, Signal,
    ThreadDetails, ThreadId, procfs, unreachable_memory,
};
use crate::tdesc::Feature;
pub use pidfd::Pidfd;
use read_ahead::ReadAhead;
pub use refusal::check as check_tracing;
pub use spawn::quote;
use statuses::Statuses;
use sys::Status;
use thread::{IS_32_BIT, RegisterSets, Thread};

const OPTIONS: Options = Options::PTRACE_O_TRACECLONE
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEVFORKDONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACEEXIT)
    .union(Options::PTRACE_O_TRACESYSGOOD);

#[derive(Default)]
struct Process {
    /// `/proc/PID/mem`, which stays with the address space that it was opened in.
    memory: Option<File>,
    debug_registers: DebugRegisters,
    /// The first thread had ended before the others were seized.
    lacks_leader: bool,
}

pub struct Ptrace {
    registers: RegisterFile,
    processes: HashMap<Pid, Process>,
    threads: BTreeMap<Pid, Thread>,
    /// The registers of threads that were killed while they were stopped.
    remains: HashMap<ThreadId, RegisterSets>,
    /// First stops of threads whose making has not been reported yet.
    unclaimed: HashMap<Pid, Status>,
    /// A status that was collected in the course of other work, and is still to be reported.
    put_back: Option<(Pid, Status)>,
    statuses: Statuses,
    read_ahead: RefCell<ReadAhead>,
}

impl Ptrace {
    /// Blocks SIGCHLD, so call it before starting any thread.
    pub fn new() -> Result<Self> {
        let statuses = Statuses::new().map_err(|errno| {
            Error::process(format!("cannot watch for child processes: {}", errno.desc()))
                .with_errno(errno)
        })?;
        Ok(Self {
            registers: RegisterFile::detect(),
            processes: HashMap::new(),
            threads: BTreeMap::new(),
            remains: HashMap::new(),
            unclaimed: HashMap::new(),
            put_back: None,
            statuses,
            read_ahead: RefCell::default(),
        })
    }

    /// Records a process, or the new program in one, with `first` as its only thread.
    fn adopt(&mut self, first: ThreadId) {
        let memory = File::options().read(true).write(true).open(procfs::task_path(first, "mem"));
        let process = Process {
            memory: memory.ok(),
            lacks_leader: first.tid != first.pid,
            ..Process::default()
        };
        self.remains.retain(|id, _| id.pid != first.pid);
        self.processes.insert(first.pid, process);
        self.threads.insert(first.tid, Thread::new(first));
    }

    /// Returns whether there was such a process.
    fn forget(&mut self, pid: Pid) -> bool {
        let known = self.processes.remove(&pid).is_some();
        if known {
            self.threads.retain(|_, thread| thread.id.pid != pid);
            terminal::take_from(pid);
        }
        known
    }

    fn threads_of(&self, pid: Pid) -> impl Iterator<Item = ThreadId> {
        self.threads.values().map(|thread| thread.id).filter(move |id| id.pid == pid)
    }

    /// A file of a thread that is alive: those of a leader that has ended are empty.
    fn proc_path(&self, pid: Pid, file: &str) -> PathBuf {
        let tid = if self.threads.contains_key(&pid) { None } else { self.threads_of(pid).next() };
        format!("/proc/{}/{file}", tid.map_or(pid, |id| id.tid)).into()
    }

    fn with_thread<T>(
        &mut self,
        id: ThreadId,
        action: impl FnOnce(&mut Thread, &RegisterFile) -> nix::Result<T>,
    ) -> Result<T> {
        let thread = self.threads.get_mut(&id.tid).ok_or(Errno::ESRCH);
        thread.and_then(|thread| action(thread, &self.registers)).map_err(|errno| match errno {
            Errno::ESRCH => {
                Error::request(format!("thread {id} is running, or has ended")).with_errno(errno)
            }
            IS_32_BIT => unsupported_program(),
            _ => Error::request(format!("thread {id} refuses: {}", errno.desc())).with_errno(errno),
        })
    }

    fn is_32_bit(&mut self, id: ThreadId) -> bool {
        self.pc(id).is_err_and(|error| error.errno() == Some(IS_32_BIT))
    }

    fn word(&mut self, id: ThreadId, offset: usize) -> Result<u64> {
        self.with_thread(id, |thread, file| thread.word(file, offset))
    }

    /// Works on a thread's general registers. Returns `None` for a thread that has ended.
    fn with_registers<T>(
        &mut self,
        id: ThreadId,
        work: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Option<T> {
        work(self.threads.get_mut(&id.tid)?.registers(&self.registers, RegisterSet::General).ok()?)
    }

    fn memory(&self, pid: Pid) -> Result<&File> {
        let memory = self.processes.get(&pid).and_then(|process| process.memory.as_ref());
        memory.ok_or_else(|| {
            Error::process(format!("cannot open /proc/{pid}/mem; has the process ended?"))
        })
    }

    /// Seizes the threads that are not ours yet, and returns them.
    fn seize_threads(&mut self, pid: Pid) -> Result<HashSet<Pid>> {
        let mut seized = HashSet::new();
        let mut refused = None;
        for tid in procfs::threads(pid) {
            if self.threads.contains_key(&tid) {
                continue;
            }
            match ptrace::seize(tid, OPTIONS) {
                Ok(()) => {
                    let id = ThreadId { pid, tid };
                    if self.processes.contains_key(&pid) {
                        self.threads.insert(tid, Thread::new(id));
                    } else {
                        self.adopt(id);
                    }
                    seized.insert(tid);
                }
                // It has just ended, or a thread that is already ours has just made it.
                Err(_) if procfs::is_dead(tid) || self.processes.contains_key(&pid) => {}
                Err(errno) => refused = Some((tid, errno)),
            }
        }
        match refused.filter(|_| seized.is_empty()) {
            Some((tid, errno)) => Err(cannot_attach(pid, tid, errno)),
            None => Ok(seized),
        }
    }

    /// Fails unless this is a process that is not ours yet.
    fn check_new(&self, pid: Pid) -> Result<()> {
        let group = procfs::status_field(pid, "Tgid");
        if let Some(group) = group.filter(|group| *group != pid.to_string()) {
            let reason = format!("it is a thread of process {group}; attach to that");
            return Err(Error::process(format!("Cannot attach to process {pid}: {reason}")));
        }
        if self.processes.contains_key(&pid) {
            return Err(cannot_attach(pid, pid, Errno::EPERM));
        }
        Ok(())
    }

    /// A thread of a process that has just been seized.
    fn first_seized(&self, pid: Pid) -> Result<ThreadId> {
        self.threads_of(pid).next().ok_or_else(|| {
            let errno = if procfs::threads(pid).is_empty() { Errno::ESRCH } else { Errno::EPERM };
            cannot_attach(pid, pid, errno)
        })
    }

    /// Seizes and stops the threads that are not ours yet. Returns false if there were none.
    fn stop_new_threads(&mut self, pid: Pid, events: &mut Vec<(ThreadId, Event)>) -> Result<bool> {
        let mut waiting = self.seize_threads(pid)?;
        for &tid in &waiting {
            self.pause(ThreadId { pid, tid });
        }
        let found = !waiting.is_empty();
        while !waiting.is_empty() && self.processes.contains_key(&pid) {
            let Some((id, mut event)) = self.next_event(true) else { break };
            if id.pid == pid && event == Event::Exec {
                waiting.clear();
            }
            // A pause overtakes a signal that was on its way, which the user will want to see.
            if event == Event::Paused && waiting.contains(&id.tid) && procfs::has_signal_due(id.tid)
            {
                self.resume(id, ResumeMode::Run, None)?;
                continue;
            }
            // One that was seized on its way out gives no exit event, though nothing has killed it.
            if waiting.remove(&id.tid)
                && let Event::ThreadExited { alone, .. } = &mut event
            {
                *alone = true;
            }
            events.push((id, event));
        }
        Ok(found)
    }
}

fn unsupported_program() -> Error {
    Error::process("32-bit programs are not supported; use gdbserver for them.")
        .with_errno(IS_32_BIT)
}

fn cannot_attach(pid: Pid, tid: Pid, errno: Errno) -> Error {
    Error::process(format!("Cannot attach to process {pid}: {}", refusal::explain(tid, errno)))
        .with_errno(errno)
}

impl Memory for Ptrace {
    fn read(&self, pid: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
        if self.read_ahead.borrow_mut().serve(pid, address, buffer) {
            return Ok(buffer.len());
        }
        let memory = self.memory(pid)?;
        let mut done = 0;
        while done < buffer.len() {
            match memory.read_at(&mut buffer[done..], address.wrapping_add(done as u64)) {
                Ok(count @ 1..) => done += count,
                Err(error) if done == 0 => {
                    return Err(unreachable_memory(address).caused_by(&error));
                }
                // The file has no bytes at all once the address space has gone.
                Ok(_) if done == 0 => return Err(unreachable_memory(address).for_process()),
                _ => break,
            }
        }
        Ok(done)
    }
}

impl Host for Ptrace {
    fn features(&self) -> &[Feature] {
        self.registers.features()
    }

    fn launch(&mut self, launch: &Launch) -> Result<Pid> {
        let pid = spawn::spawn(launch, OPTIONS)?;
        self.remains.clear();
        let leader = ThreadId::leader(pid);
        self.adopt(leader);
        self.threads.entry(pid).and_modify(|thread| thread.takes_signal = true);
        if self.is_32_bit(leader) {
            self.kill(pid)?;
            return Err(unsupported_program());
        }
        Ok(pid)
    }

    fn environment(&self, pid: Pid) -> Vec<(OsString, OsString)> {
        procfs::environment(self.threads_of(pid).next().map_or(pid, |id| id.tid))
    }

    fn set_environment(&mut self, pid: Pid, variables: &[(OsString, OsString)]) -> Result<()> {
        restart::exec_again(self, pid, variables)
    }

    fn seize(&mut self, pid: Pid) -> Result<Vec<Pid>> {
        self.check_new(pid)?;
        while !self.seize_threads(pid)?.is_empty() {}
        self.first_seized(pid)?;
        Ok(self.threads_of(pid).map(|id| id.tid).collect())
    }

    fn requeue(&mut self, id: ThreadId, signal: Option<Signal>) -> Result<()> {
        signal.map_or(Ok(()), |signal| self.requeue_signal(id, signal))
    }

    fn system_call(&mut self, id: ThreadId, number: i64, arguments: &[u64]) -> Result<u64> {
        self.inject_call(id, number, arguments)
    }

    fn run_code(&mut self, id: ThreadId, address: u64, argument: u64) -> Result<()> {
        self.inject_code(id, address, argument)
    }

    fn attach(&mut self, pid: Pid) -> Result<Vec<(ThreadId, Event)>> {
        self.check_new(pid)?;
        let mut events = Vec::new();
        while self.stop_new_threads(pid, &mut events)? {}
        let first = self.first_seized(pid)?;
        if self.is_32_bit(first) {
            self.detach(pid, &[])?;
            return Err(unsupported_program());
        }
        Ok(events)
    }

    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()> {
        for id in self.threads_of(pid).collect::<Vec<_>>() {
            let mut signals = signals.iter().filter(|(to, _)| *to == id).map(|(_, signal)| *signal);
            // A thread that was killed meanwhile needs no more than to be reaped.
            let _ = self.with_thread(id, |thread, _| {
                thread.settle()?;
                thread.install(&DebugRegisters::default())?;
                let first = if thread.takes_signal { signals.next() } else { None };
                signals.try_for_each(|signal| sys::send_signal(id.tid, signal))?;
                sys::detach(id.tid, first)
            });
        }
        self.forget(pid);
        Ok(())
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        if !self.processes.contains_key(&pid) {
            return Ok(());
        }
        signal::kill(pid, signal::SIGKILL).map_err(|errno| {
            Error::request(format!("cannot kill process {pid}: {}", errno.desc())).with_errno(errno)
        })?;
        // The leader can be reaped only after the others, which include threads not yet reported.
        let others = procfs::threads(pid).into_iter().filter(|tid| *tid != pid);
        for tid in others.chain([pid]) {
            self.unclaimed.remove(&tid);
            let _ = sys::resume(tid, ResumeMode::Run, None);
            while sys::wait(Some(tid), true).is_some_and(|(_, s)| !matches!(s, Status::Gone(_))) {
                let _ = sys::resume(tid, ResumeMode::Run, None);
            }
        }
        self.forget(pid);
        Ok(())
    }

    fn resume(&mut self, id: ThreadId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        self.read_ahead.get_mut().forget();
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&id.tid), self.processes.get(&id.pid))
        else {
            return Err(Error::request(format!("thread {id} has ended")).with_errno(Errno::ESRCH));
        };
        match thread.install(&process.debug_registers).and_then(|()| thread.resume(mode, signal)) {
            Ok(()) | Err(Errno::ESRCH) => Ok(()),
            Err(errno) => {
                Err(Error::request(format!("cannot resume thread {id}: {}", errno.desc()))
                    .with_errno(errno))
            }
        }
    }

    fn run_in_range(&mut self, id: ThreadId, start: u64, code: &[u8]) -> bool {
        fast_paths::run_to_bounds(self, id, start, code).is_some()
    }

    fn emulate_instruction(&mut self, id: ThreadId, code: &[u8]) -> bool {
        fast_paths::emulate(self, id, code).is_some()
    }

    fn allow_read_ahead(&mut self, is_allowed: bool) {
        self.read_ahead.get_mut().allow(is_allowed);
    }

    fn park(&mut self, id: ThreadId) -> bool {
        self.threads.get_mut(&id.tid).is_some_and(|thread| thread.park())
    }

    fn send(&mut self, id: ThreadId, signal: Signal) {
        let _ = self.with_thread(id, |thread, _| thread.send(signal));
    }

    fn pause(&mut self, id: ThreadId) {
        // This fails only for a thread that has ended, which is an event too.
        let _ = self.with_thread(id, |thread, _| {
            thread.pausing = true;
            ptrace::interrupt(id.tid)
        });
    }

    fn notifier(&self) -> BorrowedFd<'_> {
        self.statuses.notifier()
    }

    fn next_event(&mut self, wait: bool) -> Option<(ThreadId, Event)> {
        loop {
            let threads = self.threads.keys().copied();
            let (tid, status) =
                self.put_back.take().or_else(|| self.statuses.next(wait, threads))?;
            if let Some(event) = self.interpret(tid, status) {
                return Some(event);
            }
        }
    }

    fn event_of(&mut self, id: ThreadId) -> Option<(ThreadId, Event)> {
        let (tid, status) = sys::wait(Some(id.tid), false)?;
        self.interpret(tid, status)
    }

    fn pc(&mut self, id: ThreadId) -> Result<u64> {
        self.word(id, general::PC)
    }

    fn set_pc(&mut self, id: ThreadId, pc: u64) -> Result<()> {
        self.with_thread(id, |thread, _| thread.set_word(general::PC, pc))
    }

    fn thread_pointer(&mut self, id: ThreadId) -> Result<u64> {
        self.word(id, general::THREAD_POINTER)
    }

    fn read_register(&mut self, id: ThreadId, number: usize, value: &mut [u8]) -> Result<()> {
        if let Some(sets) = self.remains.get(&id).filter(|_| !self.threads.contains_key(&id.tid)) {
            let set = self.registers.set_of(number).and_then(|set| sets[set as usize].as_ref());
            let found = set.and_then(|set| self.registers.extract(number, set, value));
            return found.ok_or_else(|| {
                Error::request(format!("thread {id} has ended")).with_errno(Errno::ESRCH)
            });
        }
        self.with_thread(id, |thread, file| {
            let set = thread.registers(file, file.set_of(number).ok_or(Errno::EINVAL)?)?;
            file.extract(number, set, value).ok_or(Errno::EINVAL)
        })
    }

    fn write_register(&mut self, id: ThreadId, number: usize, value: &[u8]) -> Result<()> {
        self.with_thread(id, |thread, file| {
            let set = file.set_of(number).ok_or(Errno::EINVAL)?;
            thread.edit_registers(file, set, |bytes| file.insert(number, bytes, value))
        })
    }

    fn write(&mut self, pid: Pid, address: u64, data: &[u8]) -> Result<()> {
        self.read_ahead.get_mut().forget();
        self.memory(pid)?
            .write_all_at(data, address)
            .map_err(|error| unreachable_memory(address).caused_by(&error))
    }

    fn can_access(&self, pid: Pid, address: u64) -> bool {
        super::maps::is_readable(self.threads_of(pid).next().map_or(pid, |id| id.tid), address)
    }

    fn set_hardware_points(&mut self, pid: Pid, points: &[HardwarePoint]) -> Result<()> {
        let registers = DebugRegisters::new(points)?;
        if let Some(process) = self.processes.get_mut(&pid) {
            process.debug_registers = registers;
        }
        Ok(())
    }

    fn effect_of(&mut self, id: ThreadId, code: &[u8]) -> Effect {
        let effect = self.with_registers(id, |all| arch::effect_of_instruction(code, all));
        effect.unwrap_or(Effect::Writes(Vec::new()))
    }

    fn signal_info(&mut self, id: ThreadId) -> Result<Vec<u8>> {
        self.with_thread(id, |_, _| Ok(sys::signal_info(id.tid)?.for_user().0.to_vec()))
    }

    fn set_signal_info(&mut self, id: ThreadId, info: &[u8]) -> Result<()> {
        self.with_thread(id, |_, _| {
            let info = sys::SignalInfo(info.try_into().map_err(|_| Errno::EINVAL)?);
            sys::set_signal_info(id.tid, info)
        })
    }

    fn auxiliary_vector(&self, pid: Pid) -> Result<Vec<u8>> {
        let path = self.proc_path(pid, "auxv");
        fs::read(&path).map_err(|error| {
            Error::request(format!("cannot read {}: {error}", path.display())).caused_by(&error)
        })
    }

    fn executable(&self, pid: Pid) -> Result<PathBuf> {
        let path = self.proc_path(pid, "exe");
        fs::read_link(&path).map_err(|e| {
            Error::request(format!("cannot read {}: {e}", path.display())).caused_by(&e)
        })
    }

    fn path_to_executable(&self, pid: Pid) -> PathBuf {
        self.proc_path(pid, "exe")
    }

    fn has_handler(&self, id: ThreadId, signal: Signal) -> bool {
        procfs::has_handler(id.tid, signal)
    }

    fn describe(&mut self, id: ThreadId) -> ThreadDetails {
        let handle = self.threads.get_mut(&id.tid).and_then(|t| t.handle(&self.registers));
        ThreadDetails { handle, ..procfs::details(id).unwrap_or_default() }
    }

    fn mappings(&self, pid: Pid) -> Vec<super::maps::Mapping> {
        super::maps::read(self.threads_of(pid).next().map_or(pid, |id| id.tid))
    }

    fn root(&self, pid: Pid) -> Root {
        Root::of(&self.proc_path(pid, ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Scope;

    #[test]
    fn an_error_keeps_its_errno_and_tells_what_has_failed() {
        let mut host = Ptrace::new().unwrap();
        let (this, absent) = (Pid::this(), Pid::from_raw(i32::MAX));
        let kind = |error: Error| (error.scope(), error.errno());
        assert_eq!(kind(host.attach(absent).unwrap_err()), (Scope::Process, Some(Errno::ESRCH)));
        assert_eq!(kind(host.read_u64(absent, 0).unwrap_err()), (Scope::Process, None));
        host.adopt(ThreadId::leader(this));
        assert_eq!(kind(host.read_u64(this, 0).unwrap_err()), (Scope::Request, Some(Errno::EIO)));
    }
}
