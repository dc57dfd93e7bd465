//! What amd-dbgapi calls back.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use super::abi::{self, BreakpointId, Callbacks, ClientProcessId, OldCallbacks, Status};

/// A process, as the callbacks know it. Its address is its `ClientProcessId`.
pub struct Client {
    pub pid: Pid,
    /// The process's `/proc/PID/mem`, which stays with the program that it ran at first, through
    /// any `exec`.
    pub memory: File,
    /// The breakpoints that the library wants in the host's code.
    pub hooks: RefCell<Vec<(BreakpointId, u64)>>,
}

thread_local! {
    static COMPLAINTS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// The library's warnings and errors since this was last asked.
pub fn take_complaints() -> Vec<String> {
    COMPLAINTS.take()
}

pub const CALLBACKS: Callbacks = Callbacks {
    allocate_memory: libc::malloc,
    deallocate_memory: libc::free,
    client_process_get_info,
    insert_breakpoint,
    remove_breakpoint,
    xfer_global_memory,
    log_message,
};

pub const OLD_CALLBACKS: OldCallbacks = OldCallbacks {
    allocate_memory: libc::malloc,
    deallocate_memory: libc::free,
    get_os_pid,
    insert_breakpoint,
    remove_breakpoint,
    log_message,
};

/// # Safety
/// The id must be one that `process_attach` was given, which lives until the process is detached.
unsafe fn client<'a>(id: ClientProcessId) -> &'a Client {
    // SAFETY: as above.
    unsafe { &*id.cast() }
}

unsafe extern "C" fn get_os_pid(id: ClientProcessId, pid: *mut i32) -> Status {
    // SAFETY: the library passes our id, and room for the answer.
    unsafe { pid.write(client(id).pid.as_raw()) };
    abi::STATUS_SUCCESS
}

unsafe extern "C" fn client_process_get_info(
    id: ClientProcessId,
    query: u32,
    size: usize,
    value: *mut c_void,
) -> Status {
    if query != abi::CLIENT_PROCESS_INFO_OS_PID || size != size_of::<i32>() {
        return abi::STATUS_ERROR_NOT_AVAILABLE;
    }
    // SAFETY: the room is that of a process id.
    unsafe { get_os_pid(id, value.cast()) }
}

/// Records a hook. The program cannot reach it before the event that it belongs to is acknowledged.
unsafe extern "C" fn insert_breakpoint(
    id: ClientProcessId,
    address: u64,
    breakpoint: BreakpointId,
) -> Status {
    // SAFETY: the library passes our id.
    unsafe { client(id) }.hooks.borrow_mut().push((breakpoint, address));
    abi::STATUS_SUCCESS
}

unsafe extern "C" fn remove_breakpoint(id: ClientProcessId, breakpoint: BreakpointId) -> Status {
    // SAFETY: the library passes our id.
    unsafe { client(id) }.hooks.borrow_mut().retain(|(other, _)| *other != breakpoint);
    abi::STATUS_SUCCESS
}

unsafe extern "C" fn xfer_global_memory(
    id: ClientProcessId,
    address: u64,
    size: *mut u64,
    into: *mut c_void,
    from: *const c_void,
) -> Status {
    // SAFETY: the library passes our id, and exactly one buffer, of this size.
    unsafe {
        let (memory, wanted) = (&client(id).memory, *size as usize);
        let result = match into.is_null() {
            true => memory.write_at(std::slice::from_raw_parts(from.cast(), wanted), address),
            false => memory.read_at(std::slice::from_raw_parts_mut(into.cast(), wanted), address),
        };
        *size = result.unwrap_or(0) as u64;
        if *size == 0 && wanted > 0 { abi::STATUS_ERROR_MEMORY_ACCESS } else { abi::STATUS_SUCCESS }
    }
}

unsafe extern "C" fn log_message(level: u32, text: *const c_char) {
    // SAFETY: the library passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    log::debug!("amd-dbgapi: {text}");
    // A fatal error comes with a backtrace of the library, which is for the log alone.
    if let Some(line) = text.lines().next().filter(|_| level <= abi::LOG_LEVEL_WARNING) {
        COMPLAINTS.with_borrow_mut(|complaints| complaints.push(line.into()));
    }
}
