//! The stand-in for `libamdhip64`, which runs inside the debugged program.
//!
//! It knows next to nothing of HIP: each call goes to the server as a name and raw arguments.
//! It has no constructor, so a process that makes no HIP call never notices it. `build.rs`
//! compiles it, with no dependency but `std`.

#![allow(unsafe_code)]

mod exports;
mod process;
mod socket;
mod sys;
#[allow(dead_code, reason = "the server uses the other half")]
#[path = "../wire.rs"]
mod wire;

use std::cell::Cell;
use std::io;

use process::Connection;
use socket::Socket;
use wire::{Action, Output, Request};

thread_local! {
    /// This thread's connection, while no call uses it. A call made from within a call, by a signal
    /// handler, a callback or gdb, finds none here and opens another.
    static IDLE: Cell<Option<Connection>> = const { Cell::new(None) };
}

/// Makes a HIP call and returns its result.
fn forward(request: &Request<'static>) -> u64 {
    if !process::note(request) {
        return 0;
    }
    let connection =
        IDLE.take().filter(Connection::is_ours).unwrap_or_else(|| or_die(process::connect()));
    let result = or_die(call(connection.socket, request));
    process::remember(request);
    if let Some(nested) = IDLE.replace(Some(connection)) {
        process::close(nested);
    }
    result
}

extern "C" fn thread_ended(_: *mut std::ffi::c_void) {
    if let Some(connection) = IDLE.take() {
        process::close(connection);
    }
}

fn call(socket: Socket, request: &Request<'_>) -> io::Result<u64> {
    socket.send(&request.encode(), None)?;
    loop {
        let (reply, _) = socket.receive()?;
        for action in wire::decode_reply(&reply).ok_or(io::ErrorKind::InvalidData)? {
            if let Some(result) = perform(action) {
                return Ok(result);
            }
        }
        socket.send(&Request::simple(wire::CONTINUE, 0).encode(), None)?;
    }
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
        Action::StartCallbackThread => {
            let thread = std::thread::Builder::new().name("hip callbacks".into());
            or_die(thread.spawn(|| forward(&Request::simple(wire::AWAIT_CALLBACKS, 0))));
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
