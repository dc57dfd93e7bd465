//! The shim, which runs inside a program that nothing traces, and calls its server when that has
//! something to see: a crash, an `exec`, a new library or GPU context, or the end.
//!
//! The server redirects a few system calls of the C library to [`before_call`]. The shim uses no
//! library itself, keeps no descriptor and starts no thread. `build.rs` compiles it.

#![cfg_attr(freestanding, no_std)]
#![allow(unsafe_code)]

#[path = "../../arch/x86_64/freestanding.rs"]
mod arch;
#[path = "../../arch/x86_64/shim_entry.rs"]
mod entry;
mod server;
mod signals;
#[allow(dead_code, reason = "the server uses the rest")]
#[path = "../wire.rs"]
mod wire;

use core::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use arch::{number, system_call};
use wire::{Reason, Settings};

#[unsafe(export_name = "wavestub_settings")]
// SAFETY: all the fields are numbers.
static SETTINGS: Settings = unsafe { core::mem::zeroed() };
/// The process that the server has put the shim in. A child shares the shim, and after `vfork` its
/// very memory, but has signal handlers of its own.
static OWNER: AtomicI64 = AtomicI64::new(0);

const PR_SET_SECCOMP: u64 = 22;
const SECCOMP_STRICT: u64 = 0;
const SECCOMP_FILTER: u64 = 1;
const CLONE_NEWNET: u64 = 0x4000_0000;
const AT_FDCWD: u64 = -100_i64 as u64;
const X_OK: u64 = 1;
const SET_ID_BITS: u32 = 0o6000;

fn is_set(flag: &AtomicU64) -> bool {
    flag.load(Relaxed) != 0
}

fn process_id() -> i64 {
    // SAFETY: the call takes nothing.
    unsafe { system_call(number::GETPID, [0; 6]) }
}

fn is_owner() -> bool {
    process_id() == OWNER.load(Relaxed)
}

/// The server has a thread run this, to turn the shim on or off.
extern "C" fn control(is_wanted: u64) {
    if is_wanted == 0 {
        return deactivate();
    }
    OWNER.store(process_id(), Relaxed);
    SETTINGS.is_active.store(1, Relaxed);
    if is_set(&SETTINGS.catches_crashes) {
        signals::catch_crashes();
    }
}

/// Leaves signals as the program believes them to be.
fn deactivate() {
    if is_owner() {
        SETTINGS.is_active.store(0, Relaxed);
    }
    signals::restore();
}

/// A system call that the program is about to make.
#[repr(C)]
struct Call {
    /// The call's number, and afterwards its result if the shim has made it.
    number: u64,
    arguments: [u64; 6],
}

/// Says whether the shim has made the call. Otherwise the program's own instruction does.
extern "C" fn before_call(call: &mut Call) -> bool {
    let [first, second, third, ..] = call.arguments;
    if matches!(call.number, number::EXIT_GROUP | number::EXECVE | number::EXECVEAT) {
        signals::yield_to_crash();
    }
    let result = match call.number {
        _ if !is_set(&SETTINGS.is_active) => None,
        number::RT_SIGACTION => signals::set_action(call.arguments),
        number::SIGALTSTACK => signals::set_stack(first, second),
        number::EXECVE => exec(call, [AT_FDCWD, first, 0]),
        number::EXECVEAT => exec(call, [first, second, call.arguments[4]]),
        number::PRCTL if first == PR_SET_SECCOMP => retire(),
        // A library passes no filter to ask whether there could be one.
        number::SECCOMP
            if matches!(
                (first, second, third),
                (SECCOMP_STRICT, 0, 0) | (SECCOMP_FILTER, _, 1..)
            ) =>
        {
            retire()
        }
        number::UNSHARE if first & CLONE_NEWNET != 0 => retire(),
        number::SETNS if second == 0 || second & CLONE_NEWNET != 0 => retire(),
        number::MPROTECT if is_set(&SETTINGS.calls_at_libraries) => {
            server::call(Reason::Library);
            None
        }
        number::IOCTL if is_filtered(second as u32, third) => {
            if server::call_about(Reason::Ioctl, Some([first, second, third])).is_some() {
                call_before_exit_handlers();
            }
            None
        }
        number::EXIT_GROUP if is_set(&SETTINGS.calls_at_exit) => {
            let is_success = first as u8 == 0;
            let status = (is_success || is_owner()).then(|| server::call(Reason::Exit)).flatten();
            if let Some(status) = status.filter(|_| is_success) {
                call.arguments[0] = status.into();
            }
            None
        }
        _ => None,
    };
    result.map(|result| call.number = result as u64).is_some()
}

fn is_filtered(request: u32, argument: u64) -> bool {
    let filters =
        SETTINGS.filters.iter().map(|filter| filter.each_ref().map(|it| it.load(Relaxed)));
    filters.take_while(|[wanted, ..]| *wanted != 0).any(|[wanted, offset, value]| {
        // SAFETY: the argument of such a request points to so many bytes.
        wanted == request.into()
            && unsafe { ((argument + offset) as *const u32).read_unaligned() } == value as u32
    })
}

/// Handlers run last first, so this one comes before those that unload a GPU's code.
fn call_before_exit_handlers() {
    type Register = extern "C" fn(extern "C" fn(usize), usize, usize) -> i32;
    extern "C" fn handler(_: usize) {
        if is_set(&SETTINGS.is_active) {
            server::call(Reason::Ending);
        }
    }
    let address = SETTINGS.register_at_exit.swap(0, Relaxed);
    // SAFETY: the address is that of such a function, or zero.
    if let Some(register) = unsafe { core::mem::transmute::<u64, Option<Register>>(address) } {
        register(handler, 0, 0);
    }
}

/// Stops work for good. A seccomp filter could kill the process for the shim's own calls, and in another
/// network there is no server. The child of a `vfork` turns its parent's shim off too.
fn retire() -> Option<i64> {
    announce_leaving();
    deactivate();
    SETTINGS.is_active.store(0, Relaxed);
    None
}

/// Lets the server find another way to see the process's end, if it must.
fn announce_leaving() {
    if is_set(&SETTINGS.calls_at_exit) {
        server::call(Reason::Leaving);
    }
}

/// Has the server trace the process through an `exec` of the file with this directory, path and flags.
fn exec(call: &Call, file: [u64; 3]) -> Option<i64> {
    if !is_set(&SETTINGS.follows_children) && !is_owner() {
        return None;
    }
    if gives_privilege(file)? {
        announce_leaving();
        return None;
    }
    server::call(Reason::Exec)?;
    // SAFETY: it is the program's own call.
    let result = unsafe { system_call(call.number, call.arguments) };
    server::call(Reason::ExecFailed);
    Some(result)
}

/// Whether a file gives a privilege that tracing would take away. `None` if it cannot be run.
fn gives_privilege([directory, path, flags]: [u64; 3]) -> Option<bool> {
    let mut status = arch::FileStatus::default();
    let (place, capabilities) = (&raw mut status as u64, c"security.capability".as_ptr() as u64);
    // SAFETY: the kernel checks the program's path, and `status` has room for what it writes.
    unsafe {
        let can_run = system_call(number::NEWFSTATAT, [directory, path, place, flags, 0, 0]) == 0
            && (flags != 0
                || system_call(number::FACCESSAT, [directory, path, X_OK, 0, 0, 0]) == 0);
        let is_marked = status.mode & SET_ID_BITS != 0
            || system_call(number::GETXATTR, [path, capabilities, 0, 0, 0, 0]) >= 0;
        can_run.then(|| is_marked && system_call(number::GETEUID, [0; 6]) != 0)
    }
}
