//! `wavestub open`: shows a snapshot to gdb.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::Result;
use super::common::LANE_THREADS;
use crate::debugger::Debugger;
use crate::host::{Console, Launch, Pid};
use crate::job::{Access, Endpoint, Listener};
use crate::logging::{self, printable};
use crate::rsp::{Disabled, Session, Startup};
use crate::server::shell::open_command;
use crate::server::{self, GdbServer};
use crate::snapshot::{self, Focus};

/// Show a snapshot, or a GPU's core dump, to gdb
///
/// This is for gdb to start, and needs no GPU, driver or copy of the program. `wavestub run
/// --snapshot DIR` takes a snapshot at a fault, and gdb's `monitor snapshot FILE` at any stop.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  gdb -ex 'target remote | wavestub open crash.wavesnap'    # then `backtrace`")]
pub struct Options {
    /// The snapshot's file, or a core dump that NVIDIA's driver has written
    #[arg(value_name = "SNAPSHOT")]
    file: PathBuf,
    #[arg(long, help = LANE_THREADS)]
    lane_threads: bool,
}

pub fn open(options: &Options) -> Result<ExitCode> {
    let mut opened = snapshot::open(&options.file).map_err(|error| format!("wavestub: {error}"))?;
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        let command = open_command(&options.file);
        return Err(format!("wavestub: {}\nThis is for gdb to run:\n  {command}", opened.notes[0]));
    }
    server::block_ending_signals()?;
    let (mut notes, pid) = (std::mem::take(&mut opened.notes), opened.pid);
    let thread = if let Some(Focus::Thread(tid)) = opened.stop.focus {
        Some(Pid::from_raw(tid))
    } else {
        None
    };
    let mut debugger =
        Debugger::of_snapshot(opened).map_err(|error| format!("wavestub: {error}"))?;
    let python = Some(debugger.host_stacks(pid).python_lines(thread)).filter(|it| !it.is_empty());
    notes
        .extend(python.map(|lines| {
            format!("`monitor stacks` shows all threads with Python's frames{lines}")
        }));
    notes.iter().for_each(|note| logging::tell(&format!("wavestub: {}\n", printable(note))));
    if !logging::is_asked_for() {
        server::bypass_gdbs_error_pipe();
    }
    let launch = Launch { console: Console::Stderr, ..Launch::default() };
    let startup = Startup {
        launch,
        is_silent: true,
        is_single_use: true,
        is_local: false,
        lists_lanes: options.lane_threads,
    };
    let session = Session::new(debugger, startup, Disabled::default());
    GdbServer::new(session, Listener::bind(&Endpoint::Stdio, Access::default())?, true)?.run()
}
