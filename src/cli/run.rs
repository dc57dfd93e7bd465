//! `wavestub run`: becomes the program, with a server beside it.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use clap::{Args, ValueHint};
use nix::errno::Errno;
use nix::sys::signal::{SigHandler, Signal, signal};

use super::Result;
use super::common::{DEFAULT_WAIT, GpuOptions, parse_time};
use crate::gpu::{Backends, FAULT_WATCH_VARIABLE};
use crate::host::runnable::gives_privilege;
use crate::host::{Pid, find_program, procfs};
use crate::job::{Rank, Ranks};
use crate::logging::{printable, tell};
use crate::server::{Command, RankServer, RankSettings, SnapshotDirectory, daemon};
use crate::snapshot;

const SNAPSHOTS: &str = "Snapshots";

/// Run a program at once, and let gdb connect to it later
///
/// Put it just before the program's name: under srun or mpirun, or in a container's entry point.
/// The program keeps this process's id, descriptors and exit status. If it crashes, it waits for a
/// gdb, and the command that connects is printed.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  srun wavestub run ./program                  # then `wavestub ps` lists the ranks
  mpirun -n 4 wavestub run --hold=2 ./program  # rank 2 waits for gdb
  wavestub run --check memory,races ./program  # exit with 66 if kernels have bugs
  wavestub run --snapshot crashes ./program    # a fault leaves a file in crashes/")]
pub struct Options {
    /// Wait for a gdb at the first instruction: in every rank, or in those listed, as in
    /// --hold=0,4-7
    #[arg(long, value_name = "RANKS", num_args = 0..=1, require_equals = true)]
    hold: Option<Option<Ranks>>,
    /// How long a program that is held, has crashed or has lost its gdb waits for one [default:
    /// 10m, but with --check or --snapshot a crash does not wait]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    wait: Option<Duration>,
    #[command(flatten)]
    gpu: GpuOptions,
    /// With --check, let the command succeed although no kernel ran, or some could not be checked
    #[arg(long, requires = "check")]
    allow_unchecked: bool,
    /// The job's name, in place of the launcher's
    #[arg(long, value_name = "ID", value_parser = parse_job)]
    job: Option<String>,
    /// The rank, in place of the launcher's
    #[arg(long, value_name = "N")]
    rank: Option<u32>,
    /// At a fault of a host thread or a kernel, write a snapshot into this directory
    #[arg(long, help_heading = SNAPSHOTS, value_name = "DIR", value_hint = ValueHint::DirPath)]
    snapshot: Option<PathBuf>,
    /// How large a snapshot may grow, however long that takes [default: 96M, and five seconds]
    #[arg(long, help_heading = SNAPSHOTS, value_name = "SIZE")]
    #[arg(requires = "snapshot", value_parser = snapshot::parse_size)]
    snapshot_limit: Option<u64>,
    /// The program, and then its arguments
    #[arg(value_name = "PROG", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn parse_job(name: &str) -> Result<String> {
    let is_plain = !name.is_empty() && Rank::plain(name) == name;
    is_plain
        .then(|| name.into())
        .ok_or("expected up to 100 letters, digits and ._-@:, as in train-3".into())
}

static IGNORED_SIGPIPE: AtomicBool = AtomicBool::new(false);
/// For each standard descriptor, whether the launcher has left it closed.
static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Rust's start-up ignores SIGPIPE and opens the standard descriptors, and the program must get them as
/// the launcher left them.
#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_inheritance() {
        // SAFETY: zeros make a valid `sigaction`, and the call only fills it.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        IGNORED_SIGPIPE.store(handler == libc::SIG_IGN, Relaxed);
        for (descriptor, is_closed) in (0..).zip(&CLOSED) {
            // SAFETY: the call takes numbers.
            is_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0, Relaxed);
        }
    }
    note_inheritance
};

pub fn run(options: &Options) -> Result<ExitCode> {
    let (pid, launcher) = (Pid::this(), procfs::command_line(Pid::parent()));
    let gpu = options.gpu.request()?.holding_faults(options.snapshot.is_some());
    let environment: Vec<_> = std::env::vars_os().collect();
    let program = find_program(&options.command[0], Path::new(""), &environment);
    let program = program.unwrap_or_default();
    gpu.admit(&program, &environment).map_err(|e| format!("wavestub: {e}"))?;
    let wait = options.wait.map_or_else(|| parse_time(DEFAULT_WAIT), Ok)?;
    let limit = options.snapshot_limit;
    let snapshots =
        options.snapshot.as_ref().map(|it| SnapshotDirectory::new(it, limit)).transpose()?;
    let is_watched = snapshots.is_some() && Backends::idle(gpu).may_have_hardware();
    let is_unattended = gpu.has_checks() || snapshots.is_some();
    let make = || {
        let identify = |server: &str| {
            let mut rank = Rank::identify(server, |name| std::env::var(name).ok(), &launcher);
            if let Some(job) = &options.job {
                (rank.job, rank.step, rank.slurm) = (job.clone(), None, false);
            }
            Rank {
                rank: options.rank.unwrap_or(rank.rank),
                program: options.command[0].to_string_lossy().into(),
                ..rank
            }
        };
        let command = Command {
            hold: options.hold.clone(),
            holds_crashes: !wait.is_zero() && (options.wait.is_some() || !is_unattended),
            snapshots,
            requires_kernels: !options.allow_unchecked,
        };
        let settings = RankSettings { gpu, wait, command: Some(command) };
        RankServer::new(pid, settings, identify)
    };
    let started = match gives_privilege(&program) {
        true => {
            Err("it is set-user-id or set-group-id, and would lose that if it were traced".into())
        }
        false => daemon::start(true, make),
    };
    match started {
        Ok(_) => {}
        Err(error) if options.hold.is_some() || is_unattended => {
            return Err(format!("wavestub: {error}"));
        }
        Err(error) => tell(&printable(&format!(
            "wavestub: the program runs, but cannot be debugged: {error}\n"
        ))),
    }
    let errno = become_program(&options.command, is_watched);
    let name = options.command[0].to_string_lossy();
    let is_misplaced = options.hold == Some(None) && name.parse::<Ranks>().is_ok();
    let hint = if is_misplaced { format!("; for ranks, write --hold={name}") } else { "".into() };
    tell(&printable(&format!("wavestub: cannot run {name}: {}{hint}\n", errno.desc())));
    // As a shell would.
    Ok(ExitCode::from(if errno == Errno::ENOENT { 127 } else { 126 }))
}

#[allow(unsafe_code)]
fn become_program(command: &[OsString], is_watched: bool) -> Errno {
    if is_watched {
        // SAFETY: this process has one thread.
        unsafe { std::env::set_var(FAULT_WATCH_VARIABLE, "1") };
    }
    if !IGNORED_SIGPIPE.load(Relaxed) {
        // SAFETY: this installs no handler.
        let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) };
    }
    for (descriptor, _) in (0..).zip(&CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
        // SAFETY: the call takes numbers, and closes nothing until the `exec`.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    let words: Vec<_> =
        command.iter().filter_map(|word| CString::new(word.as_bytes()).ok()).collect();
    let Err(errno) = nix::unistd::execvp(&words[0], &words);
    errno
}
