//! `wavestub open`: shows a snapshot to gdb.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::Result;
use super::common::LANE_THREADS;
use crate::debugger::Debugger;
use crate::host::{Console, Launch};
use crate::job::{Access, Endpoint, Listener};
use crate::logging::{self, printable};
use crate::rsp::{Disabled, Session, Startup};
use crate::server::shell::open_command;
use crate::server::{self, GdbServer};
use crate::snapshot;

/// Show a snapshot to gdb
///
/// This is for gdb to start, and needs no GPU, driver or copy of the program. `wavestub run
/// --snapshot DIR` takes a snapshot at a fault, and gdb's `monitor snapshot FILE` at any stop.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  gdb -ex 'target remote | wavestub open crash.wavesnap'    # then `backtrace`")]
pub struct Options {
    /// The snapshot's file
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
    let notes = std::mem::take(&mut opened.notes);
    let debugger = Debugger::of_snapshot(opened).map_err(|error| format!("wavestub: {error}"))?;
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
