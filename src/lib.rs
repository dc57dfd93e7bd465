//! A gdbserver replacement that shows GPU waves to an unmodified gdb.
//!
//! This library exists for the binary and its tests; it is no public API. Each module uses only
//! those that `docs/internals/architecture.md` lists below it.

pub mod bytes;
pub mod cli;
pub mod client;
pub mod debugger;
pub mod diagnosis;
pub mod gpu;
pub mod host;
mod interruption;
pub mod isa;
pub mod job;
pub mod logging;
mod parallel;
pub mod rsp;
pub mod sanitizer;
pub mod server;
pub mod shadow;
pub mod snapshot;
pub mod tdesc;
