//! The protocol's state for one client, which is dropped when that client leaves.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::codec::wire::Wire;
use super::local_shadows::LocalShadows;
use crate::client::ThreadEntry;
use crate::debugger::{Report, Selector};
use crate::host::Pid;

/// Why a client has no more to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client has told the server to exit, or killed the only program that there can be.
    Exit,
    /// The client has left the only program that there can be to run on.
    Detached { was_launched: Option<Pid> },
}

/// What the client has said of itself, mostly in `qSupported`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub multiprocess: bool,
    /// The client has sent `!`, and may start programs.
    pub extended: bool,
    pub swbreak: bool,
    pub hwbreak: bool,
    /// The client takes an error's text in the reply to any packet.
    pub error_text: bool,
    /// The client sends a program's arguments as one string for the shell.
    pub one_argument_string: bool,
    pub is_lldb: bool,
}

/// How far the client has got in fetching stops.
#[derive(Debug, Default)]
pub struct Stops {
    /// The client has got far enough to hear of stops. Until then, an earlier client's must wait.
    pub are_wanted: bool,
    /// In non-stop mode, the client is fetching stops with `vStopped`, and will ask for the next.
    pub is_draining: bool,
    /// In non-stop mode, the stops that were current at `?` and that the client has yet to fetch.
    pub backlog: VecDeque<Report>,
    /// In non-stop mode, the reply that ends a call in a wave, until it can be sent.
    pub made_up: Option<String>,
}

/// The thread list as the client last asked for it.
#[derive(Debug, Default)]
pub struct ThreadList {
    pub entries: Vec<ThreadEntry>,
    /// How many entries `qfThreadInfo` and `qsThreadInfo` have sent.
    pub sent: usize,
}

/// The arguments of `monitor snapshot`.
#[derive(Debug)]
pub struct SnapshotRequest {
    pub path: PathBuf,
    pub limit: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Connection {
    pub wire: Wire,
    pub features: Features,
    pub stops: Stops,
    pub threads: ThreadList,
    /// The threads that `Hc` chose for `c`, `C`, `s` and `S`.
    pub threads_to_resume: Option<Selector>,
    /// The snapshot that the client has asked for and is waiting for.
    pub pending_snapshot: Option<SnapshotRequest>,
    pub local_shadows: LocalShadows,
    /// The process that the client has detached from, and that is kept for its lasting commands.
    pub left_running: Option<Pid>,
    pub ending: Option<Ending>,
}
