//! Processes and their threads: the [`Host`] trait, and ptrace under it.
//!
//! A host only moves threads and says what they did. Which threads should run, and which events
//! are worth a stop, is for the debugger to decide.

pub mod arch;
pub mod descriptor;
pub mod elf;
mod error;
#[cfg(test)]
pub mod fake;
pub mod files;
mod handle;
pub mod image;
pub mod libraries;
pub mod limits;
pub mod linkage;
pub mod linux;
pub mod loader;
pub mod maps;
pub mod namespace;
pub mod procfs;
pub mod python;
pub mod relative;
pub mod role;
pub mod runnable;
pub mod shim;
pub mod sockets;
pub mod symbols;
pub mod tables;
pub mod tls;
pub mod unwind;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use nix::unistd::Pid;

use crate::tdesc::Feature;
pub use error::{Error, Result, Scope};
pub use handle::ProcessHandle;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    pub pid: Pid,
    pub tid: Pid,
}

impl ThreadId {
    /// A process's first thread.
    pub fn leader(pid: Pid) -> Self {
        Self { pid, tid: pid }
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.pid, self.tid)
    }
}

/// A Linux signal number, real-time ones included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(pub i32);

impl Signal {
    pub const INT: Self = Self(libc::SIGINT);
    pub const ILL: Self = Self(libc::SIGILL);
    pub const TRAP: Self = Self(libc::SIGTRAP);
    pub const ABRT: Self = Self(libc::SIGABRT);
    pub const BUS: Self = Self(libc::SIGBUS);
    pub const SYS: Self = Self(libc::SIGSYS);
    pub const FPE: Self = Self(libc::SIGFPE);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const SEGV: Self = Self(libc::SIGSEGV);

    /// Whether the signal tells of a program's own mistake.
    pub fn is_crash(self) -> bool {
        [Self::SEGV, Self::BUS, Self::ILL, Self::FPE, Self::ABRT, Self::SYS, Self::TRAP]
            .contains(&self)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(signal) => f.write_str(signal.as_str()),
            Err(_) => write!(f, "SIG{}", self.0),
        }
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Status(u8),
    Signal(Signal),
}

/// How far a resumed thread goes by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResumeMode {
    Run,
    /// Runs to the start or end of a system call.
    RunToSyscall,
    Step,
}

/// What a thread did. Unless it says otherwise, the thread is now stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// [`Host::pause`] stopped the thread, perhaps by a call from before its last stop.
    Paused,
    /// The thread executed a trap instruction, and its PC is back on that instruction.
    Trap,
    Stepped,
    /// This hardware breakpoint or watchpoint fired. A step may have ended with it.
    Hardware(HardwarePoint),
    /// The thread is about to receive a signal, unless it is resumed without.
    Signal(Signal),
    /// The stop signal that the thread was given has taken effect.
    JobStopped(Signal),
    Syscall {
        number: u64,
        entry: bool,
    },
    /// The thread made another, which is stopped too.
    Cloned(ThreadId),
    /// The thread made a process, which is stopped too. After `vfork` the two share their memory.
    Forked {
        child: Pid,
        vfork: bool,
    },
    VforkDone,
    /// The process is a new program, whose only thread is the leader.
    Exec,
    /// The thread is gone. With `alone` false, it went with all the others, and the process's
    /// [`Event::Exited`] or [`Event::Exec`] will follow.
    ThreadExited {
        status: u8,
        alone: bool,
    },
    /// The process is gone.
    Exited(Exit),
}

/// The range for writes whose place is not known.
pub const ANYWHERE: Range<u64> = 0..u64::MAX;

/// What a step would do to memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The step makes a system call, and does whatever that does. One that reads has its buffer.
    Call(Option<Range<u64>>),
    /// The step writes nothing outside these ranges.
    Writes(Vec<Range<u64>>),
}

/// What the processor's debug registers can watch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HardwarePoint {
    pub trigger: Trigger,
    pub address: u64,
    pub length: u64,
}

impl HardwarePoint {
    pub fn breakpoint(address: u64) -> Self {
        Self { trigger: Trigger::Execute, address, length: 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Execute,
    Write,
    ReadOrWrite,
}

/// Where a new program's standard streams and keyboard signals go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Console {
    /// The program takes over the server's terminal, if there is one.
    #[default]
    Foreground,
    /// The server's input and output carry the protocol, so it reads nothing and writes to the
    /// server's standard error.
    Stderr,
    /// The program has the server's streams, but Ctrl-C at their terminal is for somebody else.
    Shared,
}

/// How to start a program.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: OsString,
    pub arguments: Vec<Argument>,
    /// A command that ends by executing the program, which it gets as its last arguments. The
    /// shell, if there is one, expands it.
    pub wrapper: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: Option<PathBuf>,
    pub through_shell: bool,
    pub randomize_addresses: bool,
    pub console: Console,
}

/// The file that a shell in this directory would execute for a name.
pub fn find_program(
    name: &OsStr,
    directory: &Path,
    environment: &[(OsString, OsString)],
) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(directory.join(name));
    }
    let path = environment.iter().filter(|(name, _)| name == "PATH");
    let candidates = path.flat_map(|(_, path)| std::env::split_paths(path));
    candidates.map(|entry| directory.join(entry).join(name)).find(|file| file.is_file())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// One argument, exactly as it is.
    Literal(OsString),
    /// Text for the shell to split and expand. With no shell it is split at blanks.
    Shell(OsString),
}

impl Argument {
    /// The arguments that this is with no shell.
    pub fn words(&self) -> Vec<OsString> {
        match self {
            Self::Literal(word) => vec![word.clone()],
            Self::Shell(text) => {
                let words = text.as_bytes().split(u8::is_ascii_whitespace);
                words.filter(|w| !w.is_empty()).map(|w| OsStr::from_bytes(w).into()).collect()
            }
        }
    }
}

/// A process's memory, as the helpers that walk its data structures see it.
pub trait Memory {
    /// Returns how many leading bytes could be read; none is an error.
    fn read(&self, pid: Pid, address: u64, buffer: &mut [u8]) -> Result<usize>;

    fn read_exact(&self, pid: Pid, address: u64, buffer: &mut [u8]) -> Result<()> {
        match self.read(pid, address, buffer)? {
            count if count == buffer.len() => Ok(()),
            count => Err(unreachable_memory(address.wrapping_add(count as u64))),
        }
    }

    fn read_u64(&self, pid: Pid, address: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read_exact(pid, address, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

pub fn unreachable_memory(address: u64) -> Error {
    Error::request(format!("the program has no memory at {address:#x}"))
}

fn unsupported() -> Error {
    Error::request("this is no live process")
}

/// All the processes being debugged. Every call must come from the thread that made the host.
///
/// Threads stop and run one by one, so that all-stop and non-stop are both policies above this.
pub trait Host: Memory {
    /// The registers of a thread, which are numbered in this order.
    fn features(&self) -> &[Feature];

    /// Why none of the host's threads can run or be changed, if that is so.
    fn refusal_to_run(&self) -> Option<&'static str> {
        None
    }

    /// Starts a program, and returns with it stopped at its first instruction.
    fn launch(&mut self, launch: &Launch) -> Result<Pid>;

    /// The variables that a process's program was started with.
    fn environment(&self, pid: Pid) -> Vec<(OsString, OsString)>;

    /// Gives other variables to a program that has yet to run its first instruction.
    fn set_environment(&mut self, pid: Pid, variables: &[(OsString, OsString)]) -> Result<()>;

    /// Returns with all threads stopped, and any events that they met on the way.
    fn attach(&mut self, pid: Pid) -> Result<Vec<(ThreadId, Event)>>;

    /// Begins to trace a process, and disturbs none of its threads. Returns those.
    fn seize(&mut self, _pid: Pid) -> Result<Vec<Pid>> {
        Err(unsupported())
    }

    /// Puts the signal that a stopped thread is about to get, if any, back in its queue.
    fn requeue(&mut self, _thread: ThreadId, _signal: Option<Signal>) -> Result<()> {
        Err(unsupported())
    }

    /// Has a thread make a system call, and leaves it as it was. All threads of its process must be
    /// stopped, and it must not be about to get a signal.
    fn system_call(&mut self, _thread: ThreadId, _number: i64, _arguments: &[u64]) -> Result<u64> {
        Err(unsupported())
    }

    /// As [`Host::system_call`], for code that keeps all but the general registers, and ends with a
    /// system call whose number is -1.
    fn run_code(&mut self, _thread: ThreadId, _address: u64, _argument: u64) -> Result<()> {
        Err(unsupported())
    }

    /// Lets go of a process whose threads are all stopped, delivering these signals.
    fn detach(&mut self, pid: Pid, signals: &[(ThreadId, Signal)]) -> Result<()>;

    /// Returns once the process is gone. No event tells of it.
    fn kill(&mut self, pid: Pid) -> Result<()>;

    /// A thread that has just been killed is resumed without error; its exit follows.
    fn resume(&mut self, thread: ThreadId, mode: ResumeMode, signal: Option<Signal>) -> Result<()>;

    /// Resumes a thread for a step of many instructions, all of them in `code`, which is the
    /// program's from `start` on. Returns false, with the thread still stopped, if it cannot.
    fn run_in_range(&mut self, thread: ThreadId, start: u64, code: &[u8]) -> bool;

    /// Leaves a stopped thread as if it had executed the instruction that `code` starts with, and
    /// raises no event. Returns false, with nothing done, if it cannot.
    fn emulate_instruction(&mut self, thread: ThreadId, code: &[u8]) -> bool;

    /// Allows reading ahead, or forbids it. While this is allowed, a read that follows a trap may
    /// give the bytes from the moment of that trap. That suits its condition and instruction, but
    /// not a client.
    fn allow_read_ahead(&mut self, _is_allowed: bool) {}

    /// If a stopped thread's whole job has been stopped by a signal, leaves it to wait for SIGCONT
    /// as if it ran, and returns true.
    fn park(&mut self, thread: ThreadId) -> bool;

    /// Has a signal delivered to a thread, with no event.
    fn send(&mut self, thread: ThreadId, signal: Signal);

    /// Makes a running thread raise some event soon.
    fn pause(&mut self, thread: ThreadId);

    /// Becomes readable when [`Host::next_event`] may have something.
    fn notifier(&self) -> BorrowedFd<'_>;

    /// The next event of any thread. With `wait`, returns nothing only if no process is left.
    fn next_event(&mut self, wait: bool) -> Option<(ThreadId, Event)>;

    /// What one thread has done, if anything. Among thousands this is quicker than asking for all.
    fn event_of(&mut self, thread: ThreadId) -> Option<(ThreadId, Event)>;

    fn pc(&mut self, thread: ThreadId) -> Result<u64>;

    fn set_pc(&mut self, thread: ThreadId, pc: u64) -> Result<()>;

    /// The base of the thread's own storage.
    fn thread_pointer(&mut self, thread: ThreadId) -> Result<u64>;

    /// `value` has the register's size. A thread that was killed while stopped keeps its registers.
    fn read_register(&mut self, thread: ThreadId, number: usize, value: &mut [u8]) -> Result<()>;

    fn write_register(&mut self, thread: ThreadId, number: usize, value: &[u8]) -> Result<()>;

    /// Writes even where the program may not.
    fn write(&mut self, pid: Pid, address: u64, data: &[u8]) -> Result<()>;

    /// Whether the program's own threads could read this address.
    fn can_access(&self, pid: Pid, address: u64) -> bool;

    /// Replaces a process's hardware breakpoints and watchpoints, or fails and changes nothing.
    /// Each thread gets them when it is next resumed.
    fn set_hardware_points(&mut self, pid: Pid, points: &[HardwarePoint]) -> Result<()>;

    /// `code` is the program's own at the stopped thread's PC.
    fn effect_of(&mut self, thread: ThreadId, code: &[u8]) -> Effect;

    /// The `siginfo_t` of a thread's last stop.
    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>>;

    fn set_signal_info(&mut self, thread: ThreadId, info: &[u8]) -> Result<()>;

    fn auxiliary_vector(&self, pid: Pid) -> Result<Vec<u8>>;

    /// The program's file, as the process itself would name it.
    fn executable(&self, pid: Pid) -> Result<PathBuf>;

    /// A path by which the server can open the program's file, in whatever container that is.
    fn path_to_executable(&self, pid: Pid) -> PathBuf {
        self.executable(pid).unwrap_or_default()
    }

    /// Whether a signal would do anything in this thread but what it does by default.
    fn has_handler(&self, _thread: ThreadId, _signal: Signal) -> bool {
        false
    }

    fn describe(&mut self, thread: ThreadId) -> ThreadDetails;

    /// A process's mappings, in address order.
    fn mappings(&self, pid: Pid) -> Vec<maps::Mapping> {
        maps::read_in(&self.own_root(), pid)
    }

    /// The file system as a process sees it.
    fn root(&self, pid: Pid) -> files::Root;

    /// The file system of the machine which the processes are on.
    fn own_root(&self) -> files::Root {
        files::Root::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThreadDetails {
    pub name: Option<String>,
    /// The processor that the thread last ran on.
    pub core: Option<u32>,
    /// The thread's `pthread_t`.
    pub handle: Option<u64>,
}
