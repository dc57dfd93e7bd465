//! All that touches gdbstub, which answers plain requests for registers, memory, watchpoints, files
//! and descriptions.

mod driver;
mod files;
mod host_io;
mod target;

pub use driver::{MAX_STUB_READ, Stub};
pub use files::{Files, errno, name_for_client, stat_bytes};
pub use target::Target;
