//! What the server and the shim agree on. Both compile this file.

use core::sync::atomic::AtomicU64;

/// The shim's settings, which the server writes before it first runs. Flags are zero or one.
#[repr(C)]
pub struct Settings<T = AtomicU64> {
    /// Proves to the server that a call comes from one of its shims.
    pub token: T,
    /// The server's own note of what kind of process this is. Each call carries it.
    pub tag: T,
    /// Whether the shim is at work. It clears this itself at a crash, and before a seccomp filter or
    /// another network.
    pub is_active: T,
    pub catches_crashes: T,
    /// Whether a forked child calls the server before its `exec`, as the process itself does.
    pub follows_children: T,
    pub calls_at_exit: T,
    pub calls_at_libraries: T,
    /// Whether the C library's `ioctl` comes to the shim.
    pub sees_ioctls: T,
    /// The `ioctl`s to call for: a request, an offset in its argument, and the 32 bits there. The server
    /// changes these while the shim calls.
    pub filters: [[T; 3]; MAX_FILTERS],
    /// The C library's `__cxa_atexit`, or zero.
    pub register_at_exit: T,
    /// The signals that had handlers when the shim was last turned on. The server stops at each of
    /// the shim's system calls then, so it asks about no others.
    pub handled_signals: T,
    /// The start of [`STACK_SIZE`] bytes, on which a crash of the main thread is handled.
    pub stack: T,
    /// The server's abstract socket.
    pub name: [T; NAME_WORDS],
}

pub const MAX_FILTERS: usize = 64;
pub const CALL_WORDS: usize = 6;
pub const NAME_WORDS: usize = 4;
pub const STACK_SIZE: u64 = 1 << 20;

/// Why the shim calls the server. A call has the token, the tag, this, the address of the settings if
/// the shim sees `ioctl`s, and an `ioctl`'s request and argument. The answer is one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Reason {
    /// A thread is about to get a signal that ends the process.
    Crash,
    Exec,
    ExecFailed,
    /// The loader has mapped a library, and has yet to run it.
    Library,
    /// The process is about to end. The answer is the status to give in place of zero.
    Exit,
    /// The process is about to go where the shim cannot follow, or could not call from.
    Leaving,
    /// A thread is about to make an `ioctl` that a filter has matched. Its file comes with the call.
    Ioctl,
    /// After such a call, the process has begun to run its exit handlers.
    Ending,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::Crash,
        Self::Exec,
        Self::ExecFailed,
        Self::Library,
        Self::Exit,
        Self::Leaving,
        Self::Ioctl,
        Self::Ending,
    ];
}
