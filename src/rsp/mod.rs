//! gdb's remote protocol. A [`Session`] takes the bytes that a client sends and gives back the bytes
//! to send to it; the caller owns the socket or pipe.
//!
//! Each module uses only those after it:
//!
//! - `session` passes packets to the handlers, and their replies and the debugger's stops back.
//! - `handlers` answers packets, and owns run control and thread ids. `handlers/dispatch.rs` lists
//!   every packet, and `handlers/monitor.rs` every monitor command.
//! - `stub` has gdbstub answer plain requests for registers, memory, files and descriptions.
//! - `connection` is the state that lasts for one client, and `options` what outlasts it.
//! - `codec` frames packets and encodes their fields.
//!
//! The codec does no I/O. The handlers and the stub do: they serve `vFile` requests, write snapshots
//! and lldb's copies of the shadows, and print to the server's standard error.

mod codec;
mod connection;
mod handlers;
mod local_shadows;
mod options;
mod session;
mod stub;

pub use connection::Ending;
pub use options::{Disabled, Startup};
pub use session::Session;

/// The answer to a client's first packet, if it is not let in. gdb shows the reason.
pub fn farewell(reason: &str) -> Vec<u8> {
    let mut bytes = b"+".to_vec();
    codec::framing::frame(
        &mut bytes,
        b'$',
        format!("E.{}", reason.replace(['$', '#', '*', '}'], "?")).as_bytes(),
    );
    bytes
}
