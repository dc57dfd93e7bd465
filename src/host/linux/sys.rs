//! The ptrace and wait calls that `nix` lacks, or offers without real-time signals.
#![allow(unsafe_code)]

use std::ffi::c_void;

use nix::errno::Errno;
use nix::sys::signal;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::host::{Exit, ResumeMode, Signal};

pub const SIGINFO_SIZE: usize = size_of::<libc::siginfo_t>();

/// A `siginfo_t`, as bytes.
pub struct SignalInfo(pub [u8; SIGINFO_SIZE]);

impl SignalInfo {
    pub fn signal(&self) -> Signal {
        Signal(self.field(std::mem::offset_of!(libc::siginfo_t, si_signo)))
    }

    pub fn code(&self) -> i32 {
        self.field(std::mem::offset_of!(libc::siginfo_t, si_code))
    }

    /// A pause shows as the SIGSTOP that other debuggers use for one, and not as a trap.
    pub fn for_user(mut self) -> Self {
        use std::mem::offset_of;
        if self.code() == libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP {
            let signal = (offset_of!(libc::siginfo_t, si_signo), libc::SIGSTOP);
            for (at, value) in [signal, (offset_of!(libc::siginfo_t, si_code), libc::SI_TKILL)] {
                self.0[at..at + 4].copy_from_slice(&value.to_ne_bytes());
            }
        }
        self
    }

    fn field(&self, offset: usize) -> i32 {
        i32::from_ne_bytes(std::array::from_fn(|i| self.0[offset + i]))
    }
}

/// What `waitpid` said.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Gone(Exit),
    Signal(Signal),
    Syscall,
    /// A `PTRACE_EVENT_*`, and the signal that came with it.
    Event(i32, Signal),
}

/// The kernel sends no SIGCHLD to a process that has inherited the wish to ignore it.
pub fn hear_of_children() -> nix::Result<()> {
    // SAFETY: the default action runs none of our code.
    unsafe { signal::signal(signal::SIGCHLD, signal::SigHandler::SigDfl) }.map(drop)
}

/// Waits for one thread, or any. `None` means no status yet, or nothing left to wait for.
pub fn wait(thread: Option<Pid>, block: bool) -> Option<(Pid, Status)> {
    let flags = libc::__WALL | if block { 0 } else { libc::WNOHANG };
    let mut raw = 0;
    let tid = loop {
        // SAFETY: `raw` is a valid place for the status.
        match Errno::result(unsafe {
            libc::waitpid(thread.map_or(-1, Pid::as_raw), &mut raw, flags)
        }) {
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => return None,
            Ok(tid) => break Pid::from_raw(tid),
        }
    };
    let status = if libc::WIFEXITED(raw) {
        Status::Gone(Exit::Status(libc::WEXITSTATUS(raw) as u8))
    } else if libc::WIFSIGNALED(raw) {
        Status::Gone(Exit::Signal(Signal(libc::WTERMSIG(raw))))
    } else if libc::WSTOPSIG(raw) == libc::SIGTRAP | 0x80 {
        Status::Syscall
    } else if raw >> 16 != 0 {
        Status::Event(raw >> 16, Signal(libc::WSTOPSIG(raw)))
    } else {
        Status::Signal(Signal(libc::WSTOPSIG(raw)))
    };
    Some((tid, status))
}

/// Waits for one thread. Unlike [`wait`] it also returns, with nothing, for a leader that has ended
/// and cannot be reaped before its siblings are.
pub fn wait_for_stop(tid: Pid) -> Option<(Pid, Status)> {
    await_stop(tid);
    wait(Some(tid), false)
}

/// Waits for a thread to stop, and leaves the status to be collected.
pub fn await_stop(tid: Pid) {
    let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT | WaitPidFlag::__WALL;
    while waitid(Id::Pid(tid), flags) == Err(Errno::EINTR) {}
}

/// # Safety
/// `address` and `data` must be what `request` expects: numbers, or pointers to enough memory.
unsafe fn ptrace(request: i64, tid: Pid, address: usize, data: *mut c_void) -> nix::Result<i64> {
    // SAFETY: passed on to the caller.
    Errno::result(unsafe { libc::ptrace(request as _, tid.as_raw(), address, data) })
}

fn restart(request: i64, tid: Pid, signal: Option<Signal>) -> nix::Result<()> {
    let signal = std::ptr::without_provenance_mut(signal.map_or(0, |signal| signal.0 as usize));
    // SAFETY: the requests that restart a thread take a signal number and no pointer.
    unsafe { ptrace(request, tid, 0, signal) }.map(drop)
}

pub fn resume(tid: Pid, mode: ResumeMode, signal: Option<Signal>) -> nix::Result<()> {
    let request = match mode {
        ResumeMode::Run => libc::PTRACE_CONT,
        ResumeMode::RunToSyscall => libc::PTRACE_SYSCALL,
        ResumeMode::Step => libc::PTRACE_SINGLESTEP,
    };
    restart(request.into(), tid, signal)
}

/// Leaves a thread in its group stop, and has it report when that ends.
pub fn listen(tid: Pid) -> nix::Result<()> {
    restart(libc::PTRACE_LISTEN.into(), tid, None)
}

pub fn detach(tid: Pid, signal: Option<Signal>) -> nix::Result<()> {
    restart(libc::PTRACE_DETACH.into(), tid, signal)
}

pub fn send_signal(tid: Pid, signal: Signal) -> nix::Result<()> {
    // SAFETY: `tkill` takes two numbers. A traced thread's id is not reused until we reap it.
    Errno::result(unsafe { libc::syscall(libc::SYS_tkill, tid.as_raw(), signal.0) }).map(drop)
}

pub fn register_set(tid: Pid, (note, capacity): (i32, usize)) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0; capacity];
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: capacity };
    // SAFETY: the kernel writes at most `iov_len` bytes to `bytes`, and updates `vector`.
    unsafe { ptrace(libc::PTRACE_GETREGSET.into(), tid, note as usize, (&raw mut vector).cast()) }?;
    bytes.truncate(vector.iov_len);
    Ok(bytes)
}

pub fn set_register_set(tid: Pid, note: i32, bytes: &[u8]) -> nix::Result<()> {
    let iov_base = bytes.as_ptr().cast_mut().cast();
    let mut vector = libc::iovec { iov_base, iov_len: bytes.len() };
    // SAFETY: the kernel only reads `bytes`, and updates `vector`.
    unsafe { ptrace(libc::PTRACE_SETREGSET.into(), tid, note as usize, (&raw mut vector).cast()) }
        .map(drop)
}

pub fn signal_info(tid: Pid) -> nix::Result<SignalInfo> {
    let mut info = SignalInfo([0; SIGINFO_SIZE]);
    // SAFETY: the kernel writes one `siginfo_t`.
    unsafe { ptrace(libc::PTRACE_GETSIGINFO.into(), tid, 0, info.0.as_mut_ptr().cast()) }?;
    Ok(info)
}

pub fn set_signal_info(tid: Pid, mut info: SignalInfo) -> nix::Result<()> {
    // SAFETY: the kernel reads one `siginfo_t`.
    unsafe { ptrace(libc::PTRACE_SETSIGINFO.into(), tid, 0, info.0.as_mut_ptr().cast()) }.map(drop)
}

/// The signals that a thread blocks, one bit for each.
pub fn signal_mask(tid: Pid) -> nix::Result<u64> {
    let mut mask = 0_u64;
    // SAFETY: the kernel writes one set of signals, whose size it is told.
    unsafe { ptrace(libc::PTRACE_GETSIGMASK.into(), tid, 8, (&raw mut mask).cast()) }?;
    Ok(mask)
}

pub fn set_signal_mask(tid: Pid, mut mask: u64) -> nix::Result<()> {
    // SAFETY: the kernel reads one set of signals, whose size it is told.
    unsafe { ptrace(libc::PTRACE_SETSIGMASK.into(), tid, 8, (&raw mut mask).cast()) }.map(drop)
}

/// The first few signals that wait in a thread's own queue.
pub fn queued_signals(tid: Pid) -> Vec<SignalInfo> {
    const MAX_SIGNALS: usize = 16;
    /// The kernel's `struct ptrace_peeksiginfo_args`.
    #[repr(C)]
    struct Peek {
        offset: u64,
        flags: u32,
        count: i32,
    }
    let peek = Peek { offset: 0, flags: 0, count: MAX_SIGNALS as i32 };
    let mut infos = [[0; SIGINFO_SIZE]; MAX_SIGNALS];
    let (request, peek) = (libc::PTRACE_PEEKSIGINFO.into(), (&raw const peek).expose_provenance());
    // SAFETY: the kernel reads `peek`, and writes at most `MAX_SIGNALS` entries.
    let count = unsafe { ptrace(request, tid, peek, infos.as_mut_ptr().cast()) }.unwrap_or(0);
    infos.into_iter().take(count as usize).map(SignalInfo).collect()
}
