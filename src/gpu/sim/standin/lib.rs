//! The stand-in for `libamdhip64`, which runs inside the debugged program.
//!
//! It knows next to nothing of HIP: each call goes to the server as a name and raw arguments.
//! A process that brings ROCm with it runs on AMD's own libraries instead: `rocm` notices them, and
//! `driver`, `tool` and `compiler` bring what they would ask of the driver to the server. Any other
//! process never notices the library. `build.rs` compiles it, with no dependency but `std`.

#![allow(unsafe_code)]

#[path = "../../../host/arch/x86_64/freestanding.rs"]
mod arch;
mod atomics;
mod compiler;
mod driver;
mod exports;
#[allow(dead_code, reason = "the server uses the rest")]
#[path = "../files.rs"]
mod files;
mod imports;
mod loading;
mod process;
mod rocm;
mod socket;
mod sys;
mod tool;
#[allow(dead_code, reason = "the server uses the other half")]
#[path = "../wire.rs"]
mod wire;

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use socket::Socket;
use wire::{Action, Mailbox, Output, Request};

thread_local! {
    /// See [`Request::caller`]. Zeros until the thread's first call.
    static CALLER: Cell<[u64; 2]> = const { Cell::new([0; 2]) };
}

fn caller() -> [u64; 2] {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    let [mut id, mut serial] = CALLER.get();
    if id == 0 {
        // SAFETY: the call takes nothing.
        id = unsafe { arch::system_call(arch::number::GETTID, [0; 6]) } as u64;
        serial = THREADS.fetch_add(1, Relaxed) << 32 | id;
        CALLER.set([id, serial]);
    }
    [id, serial]
}

/// The child of a fork has a new id for its thread.
fn forget_thread_id() {
    CALLER.set([0; 2]);
}

/// Makes a HIP call and returns its result.
fn forward(request: &Request<'static>) -> u64 {
    if !process::note(request) {
        return 0;
    }
    let socket = or_die(process::connect());
    let result = or_die(call(socket, request));
    process::remember(request);
    process::give_back(socket);
    result
}

fn call(socket: Socket, request: &Request<'_>) -> io::Result<u64> {
    socket.send(&Request { caller: caller(), place: arch::place(), ..*request }.encode(), None)?;
    loop {
        let (reply, _) = socket.receive()?;
        for action in wire::decode_reply(&reply).ok_or(io::ErrorKind::InvalidData)? {
            if let Some(result) = perform(action) {
                return Ok(result);
            }
        }
        if !socket.is_open() {
            return Err(io::Error::new(
                io::ErrorKind::NotConnected,
                "it has closed the descriptor of a call in progress",
            ));
        }
        socket.send(&Request::new(wire::CONTINUE, &[]).encode(), None)?;
    }
}

/// The callback thread's work. Its connection is always in use, and the program may close that.
fn await_callbacks() {
    loop {
        let result = call(or_die(process::connect()), &Request::new(wire::AWAIT_CALLBACKS, &[]));
        if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotConnected) {
            or_die(result);
        }
    }
}

fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) {
    or_die(std::thread::Builder::new().name(name.into()).spawn(work));
}

fn perform(action: Action) -> Option<u64> {
    match action {
        // SAFETY: the address is one that the caller gave for a result of this size.
        Action::Store { address, bytes } => unsafe {
            std::ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len());
        },
        Action::Copy { to, from, extent } => {
            for row in 0..extent.height * extent.depth {
                let (to, from) = (to.row(extent, row), from.row(extent, row));
                // SAFETY: the server has checked the arena's side, and the caller vouches for its own.
                unsafe { std::ptr::copy(from as *const u8, to as *mut u8, extent.width as usize) };
            }
        }
        Action::Print { output, text } => sys::print(output, &text),
        // SAFETY: the program gave this function as a callback. It takes at most three integer
        // arguments, and the calling convention lets it ignore the rest.
        Action::Call { function, arguments: [a, b, c] } => unsafe {
            std::mem::transmute::<usize, extern "C" fn(u64, u64, u64)>(function as usize)(a, b, c);
        },
        Action::StartCallbackThread => start_thread("hip callbacks", await_callbacks),
        Action::StartAtomicsThread { mailbox } => {
            // SAFETY: the server has set a mailbox aside there, for good.
            let mailbox = unsafe { &*(mailbox as *const Mailbox) };
            start_thread("hip atomics", || atomics::serve(mailbox));
            while mailbox.thread.load(Relaxed) == 0 {
                std::thread::yield_now();
            }
        }
        Action::Abort => std::process::abort(),
        Action::Return(result) => return Some(result),
    }
    None
}

/// Aborts the program at an error. Without the server no call can be answered, and programs do not
/// check every call.
fn or_die<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|error| {
        let text = format!("wavestub: this program cannot use the software GPU: {error}\n");
        sys::print(Output::Stderr, text.as_bytes());
        std::process::abort()
    })
}
