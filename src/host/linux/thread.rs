//! One traced thread: its registers, and the way to resume it.

use nix::errno::Errno;
use nix::sys::ptrace;

use super::sys::{self, Status};
use crate::host::arch::{DebugRegisters, RegisterFile, RegisterSet, TRAP, general};
use crate::host::{HardwarePoint, ResumeMode, Signal, ThreadId};

/// The kernel's result for a call that is made again, unless a signal's handler runs first.
const RESTART_WITHOUT_HANDLER: i64 = -514;
/// The calls that fail with `EINTR` at any stop, even for a signal that is ignored, and have done
/// nothing then.
const INTERRUPTED_BY_STOPS: [i64; 21] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
];

/// What asking for the registers of a 32-bit program gives.
pub const IS_32_BIT: Errno = Errno::ENOEXEC;

/// The register sets that have been read, in the order of [`RegisterSet`].
pub type RegisterSets = [Option<Vec<u8>>; 2];

#[derive(Debug)]
pub struct Thread {
    pub id: ThreadId,
    /// How the thread was last resumed.
    pub mode: ResumeMode,
    /// The thread is stopped on its way to a signal, which is the only time that ptrace can pass
    /// one.
    pub takes_signal: bool,
    /// Signals that we sent to the thread because ptrace could not; they go through unreported.
    pub sent: Vec<Signal>,
    /// The last signal that ptrace passed to the thread.
    pub delivered: Option<Signal>,
    /// We asked the thread to stop, and it has raised no event since.
    pub pausing: bool,
    /// The thread's last event has been reported, and it has not been resumed since.
    pub is_stopped: bool,
    /// The thread is stopped because its whole job is.
    pub is_job_stopped: bool,
    /// The end of the last trap instruction that the thread met, which need not be looked at again.
    pub last_trap: Option<u64>,
    handle: Option<u64>,
    debug_registers: DebugRegisters,
    /// Copies of the register sets, valid until it runs.
    sets: RegisterSets,
    /// The thread's PC, if the kernel has yet to hear of it.
    due_pc: Option<u64>,
}

impl Thread {
    pub fn new(id: ThreadId) -> Self {
        Self {
            id,
            mode: ResumeMode::Run,
            takes_signal: false,
            sent: Vec::new(),
            delivered: None,
            pausing: false,
            is_stopped: false,
            is_job_stopped: false,
            last_trap: None,
            handle: None,
            debug_registers: DebugRegisters::default(),
            sets: [None, None],
            due_pc: None,
        }
    }

    pub fn note_stop(&mut self, status: Status) {
        self.takes_signal = matches!(status, Status::Signal(_));
        self.is_job_stopped = matches!(status, Status::Event(libc::PTRACE_EVENT_STOP, signal) if signal != Signal::TRAP);
    }

    pub fn registers(&mut self, file: &RegisterFile, set: RegisterSet) -> nix::Result<&[u8]> {
        let cached = &mut self.sets[set as usize];
        if let Some(bytes) = cached {
            return Ok(bytes);
        }
        let read = || sys::register_set(self.id.tid, file.note(set));
        let bytes = match read() {
            // It has been killed. It stops once more on its way out, having executed nothing.
            Err(Errno::ESRCH) if self.is_stopped => {
                sys::await_stop(self.id.tid);
                read()
            }
            result => result,
        }?;
        if set == RegisterSet::General && bytes.len() != general::SIZE {
            return Err(IS_32_BIT);
        }
        Ok(cached.insert(bytes))
    }

    /// For a thread that is ending: the registers of its last stop, unless it has run since.
    pub fn last_registers(&mut self, file: &RegisterFile) -> Option<RegisterSets> {
        if std::mem::take(&mut self.is_stopped) {
            let both = [RegisterSet::General, RegisterSet::Extended];
            for set in both {
                _ = self.registers(file, set);
            }
        }
        self.sets.iter().any(Option::is_some).then(|| self.sets.clone())
    }

    /// The thread's `pthread_t`. In glibc and musl a `pthread_t` is the thread pointer. It is kept
    /// for when the thread runs.
    pub fn handle(&mut self, file: &RegisterFile) -> Option<u64> {
        if self.handle.is_none() {
            self.handle = self.word(file, general::THREAD_POINTER).ok().filter(|word| *word != 0);
        }
        self.handle
    }

    /// Edits a register set, and hands it to the kernel at once so that a refusal is seen.
    pub fn edit_registers(
        &mut self,
        file: &RegisterFile,
        set: RegisterSet,
        edit: impl FnOnce(&mut [u8]) -> Option<()>,
    ) -> nix::Result<()> {
        let mut bytes = self.registers(file, set)?.to_vec();
        edit(&mut bytes).ok_or(Errno::EINVAL)?;
        self.sets[set as usize] = None;
        let result = sys::set_register_set(self.id.tid, file.note(set).0, &bytes);
        match (set, result) {
            (RegisterSet::General, Ok(())) => self.due_pc = None,
            (RegisterSet::General, Err(_)) => self.settle()?,
            _ => {}
        }
        result
    }

    /// The word at one of the offsets in `arch::general`.
    pub fn word(&mut self, file: &RegisterFile, offset: usize) -> nix::Result<u64> {
        let registers = self.registers(file, RegisterSet::General)?;
        let bytes = registers.get(offset..).and_then(<[u8]>::first_chunk).ok_or(Errno::EINVAL)?;
        Ok(u64::from_le_bytes(*bytes))
    }

    pub fn set_word(&mut self, offset: usize, value: u64) -> nix::Result<()> {
        self.settle()?;
        self.poke(offset, value)?;
        self.note_word(offset, value);
        Ok(())
    }

    fn note_word(&mut self, offset: usize, value: u64) {
        if let Some(registers) = &mut self.sets[RegisterSet::General as usize] {
            registers[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
        }
    }

    /// Takes the thread back to the trap that ends at its PC. The kernel is told later, since the
    /// PC is likely to be moved again.
    pub fn rewind(&mut self, file: &RegisterFile) -> nix::Result<()> {
        let pc = self.word(file, general::PC)?.wrapping_sub(TRAP.len() as u64);
        self.note_word(general::PC, pc);
        self.due_pc = Some(pc);
        Ok(())
    }

    /// Keeps this stop from making the thread's system call fail. Its timeout begins again.
    pub fn make_restartable(&mut self, file: &RegisterFile) {
        let mut word = |offset| self.word(file, offset).map_or(0, |word| word as i64);
        if word(general::SYSCALL_RESULT) == -i64::from(libc::EINTR)
            && INTERRUPTED_BY_STOPS.contains(&word(general::SYSCALL_NUMBER))
        {
            let _ = self.set_word(general::SYSCALL_RESULT, RESTART_WITHOUT_HANDLER as u64);
        }
    }

    /// Must come before the thread runs, is let go, or loses the copy of its registers.
    pub fn settle(&mut self) -> nix::Result<()> {
        self.due_pc.take().map_or(Ok(()), |pc| self.poke(general::PC, pc))
    }

    fn peek(&self, offset: usize) -> nix::Result<u64> {
        let word = ptrace::read_user(self.id.tid, std::ptr::without_provenance_mut(offset));
        word.map(|word| word as u64)
    }

    fn poke(&self, offset: usize, value: u64) -> nix::Result<()> {
        ptrace::write_user(self.id.tid, std::ptr::without_provenance_mut(offset), value as i64)
    }

    pub fn install(&mut self, wanted: &DebugRegisters) -> nix::Result<()> {
        if self.debug_registers != *wanted {
            // The first write turns all off, and only the last turns any on.
            self.debug_registers = DebugRegisters::default();
            wanted.writes().into_iter().try_for_each(|(offset, value)| self.poke(offset, value))?;
            self.debug_registers = wanted.clone();
        }
        Ok(())
    }

    /// Some sandboxes accept writes to the debug registers, and ignore them.
    pub fn has_debug_registers(&self) -> bool {
        self.debug_registers.is_empty()
            || self.peek(DebugRegisters::CONTROL).is_ok_and(|on| on != 0)
    }

    pub fn is_bound(&self, point: HardwarePoint) -> bool {
        self.debug_registers.is_bound(point)
    }

    /// The hardware breakpoint or watchpoint behind the SIGTRAP at which the thread is stopped.
    pub fn fired(&self) -> Option<HardwarePoint> {
        if self.debug_registers.is_empty() {
            return None;
        }
        let fired = self.debug_registers.fired(self.peek(DebugRegisters::STATUS).ok()?);
        fired.filter(|_| self.poke(DebugRegisters::STATUS, 0).is_ok())
    }

    pub fn send(&mut self, signal: Signal) -> nix::Result<()> {
        sys::send_signal(self.id.tid, signal).map(|()| self.sent.push(signal))
    }

    pub fn park(&mut self) -> bool {
        self.sets = [None, None];
        let listens =
            self.settle().is_ok() && self.is_job_stopped && sys::listen(self.id.tid).is_ok();
        self.is_stopped &= !listens;
        listens
    }

    pub fn resume(&mut self, mode: ResumeMode, signal: Option<Signal>) -> nix::Result<()> {
        self.mode = mode;
        self.is_stopped = false;
        self.sets = [None, None];
        self.settle()?;
        self.delivered = signal.filter(|_| self.takes_signal);
        if let Some(signal) = signal.filter(|_| !self.takes_signal) {
            self.send(signal)?;
        }
        // Any stop uses up a request to pause, even one that we pass over.
        if self.pausing {
            ptrace::interrupt(self.id.tid)?;
        }
        sys::resume(self.id.tid, mode, self.delivered)
    }
}
