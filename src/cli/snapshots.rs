//! `wavestub open`, and the snapshots of `wavestub run`.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::Result;
use super::common::{LANE_THREADS, gdb_command, shell_word};
use super::serve::{self, Server};
use crate::debugger::Debugger;
use crate::host::{Console, Launch, ThreadId};
use crate::job::{Access, Endpoint, Listener, Rank};
use crate::rsp::{Disabled, Session, Startup};
use crate::snapshot::{self, Summary};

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
    let opened = snapshot::open(&options.file).map_err(|error| format!("wavestub: {error}"))?;
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        let command = open_command(&options.file);
        return Err(format!("wavestub: {}\nThis is for gdb to run:\n  {command}", opened.notes[0]));
    }
    serve::block_ending_signals()?;
    let mut debugger =
        Debugger::of_snapshot(opened).map_err(|error| format!("wavestub: {error}"))?;
    debugger.list_lanes(options.lane_threads);
    let launch = Launch { console: Console::Stderr, ..Launch::default() };
    let startup = Startup { launch, is_silent: true, is_single_use: true, is_local: false };
    let session = Session::new(debugger, startup, Disabled::default());
    Server::new(session, Listener::bind(&Endpoint::Stdio, Access::default())?, true)?.run()
}

/// For a shell.
pub fn open_command(file: &std::path::Path) -> String {
    gdb_command(&format!("open {}", shell_word(file.as_os_str())))
}

/// Where a rank's snapshots go.
#[derive(Clone, Debug)]
pub struct Destination {
    directory: PathBuf,
    limit: u64,
}

impl Destination {
    /// Fails now, and not at the fault, if nothing can be written there.
    pub fn new(directory: &std::path::Path, limit: u64) -> Result<Self> {
        let prepare = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            nix::unistd::access(directory, nix::unistd::AccessFlags::W_OK)?;
            std::fs::canonicalize(directory)
        };
        let directory = prepare().map_err(|error: std::io::Error| {
            format!("wavestub: cannot put snapshots in {}: {error}", directory.display())
        })?;
        Ok(Self { directory, limit })
    }

    pub fn take(
        &self,
        debugger: &mut Debugger,
        thread: ThreadId,
        rank: &Rank,
        tell: &mut dyn FnMut(&str),
    ) -> Result<(PathBuf, Summary)> {
        let program = debugger.host().executable(thread.pid).unwrap_or_default();
        let program = Rank::plain(&program.file_name().unwrap_or_default().to_string_lossy());
        let stem =
            format!("{program}.{}.rank{}.{}", Rank::plain(&rank.node), rank.rank, thread.pid);
        // In a container, the same node and pid come again.
        let names = (1..).map(|n| if n == 1 { stem.clone() } else { format!("{stem}.{n}") });
        let mut paths = names.map(|name| self.directory.join(name + ".wavesnap"));
        let path = paths.find(|path| !path.exists()).unwrap_or_default();
        let summary = debugger.snapshot(thread, &path, self.limit, tell);
        summary.map(|summary| (path, summary)).map_err(|error| error.to_string())
    }
}
