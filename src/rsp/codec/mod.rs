//! The bytes of the protocol. Nothing here does I/O or touches a process.

pub mod framing;
pub mod reply;
pub mod signals;
pub mod text;
pub mod thread_ids;
pub mod wire;
