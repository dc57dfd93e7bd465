//! The servers, and who drives the programs while no gdb is there.
//!
//! [`GdbServer`] takes gdbserver's place, and [`RankServer`] lives beside one program of a job. Both
//! run the same `event_loop`, whose `Owner` says who drives the debugger: a client, or one of the
//! stand-ins in `unattended` and `fault_capture`. A rank's processes that the debugger does not have
//! are with the `supervisor`.

pub mod daemon;
mod error_output;
mod event_loop;
mod fault_capture;
mod gdbserver;
mod keepalive;
mod rank;
mod relay;
pub mod shell;
mod snapshot_directory;
mod supervisor;
mod unattended;
mod verdict;

pub use event_loop::block_ending_signals;
pub use gdbserver::GdbServer;
pub use rank::{Command, MAX_CONNECT_TIME, RankServer, RankSettings};
pub use relay::{Relay, bypass_gdbs_error_pipe};
pub use snapshot_directory::SnapshotDirectory;

use crate::debugger::Debugger;
use crate::gpu::{self, Backends, Request};
use crate::host::linux::Ptrace;
use crate::rsp::{Disabled, Session, Startup};

/// A failure that ends the server. The text is shown to the user.
pub type Result<T> = std::result::Result<T, String>;

/// A session over this machine's processes. Call it before any thread is started.
pub fn new_session(gpu: Request, startup: Startup, disabled: Disabled) -> Result<Session> {
    Ok(Session::new(new_debugger(|| Backends::new(gpu))?, startup, disabled))
}

/// A debugger of this machine's processes. `backends` may start threads, so it is called after the
/// server's signals have been blocked.
pub fn new_debugger(backends: impl FnOnce() -> gpu::Result<Backends>) -> Result<Debugger> {
    block_ending_signals()?;
    crate::host::limits::raise_descriptor_limit();
    let host = Ptrace::new().map_err(|error| error.to_string())?;
    let backends = backends().map_err(|error| error.to_string())?;
    Ok(Debugger::new(Box::new(host), backends))
}
