//! `wavestub gdb`: the user's own gdb, with a child of this process as its server.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::{Args, ValueHint};
use tempfile::TempDir;

use super::Result;
use super::common::{GpuOptions, LANE_THREADS};
use crate::diagnosis::describe;
use crate::gpu::Request;
use crate::host::{self, Argument, Console, Launch};
use crate::job::{Access, Endpoint, Listener};
use crate::rsp::{Disabled, Startup};
use crate::server::daemon::{self, Side};
use crate::server::{self, GdbServer};

/// Debug a program here, with your own gdb
///
/// `break` and `run` work as usual, in kernels too. Options that are not listed here, such as -ex
/// COMMAND, -x FILE, -batch and -tui, go to gdb.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  wavestub gdb ./program input                        # then `break` and `run`
  wavestub gdb -ex 'break saxpy' -ex run ./program    # stop in a kernel
  wavestub gdb --check races ./program                # stop at each race")]
pub struct Options {
    #[command(flatten)]
    gpu: GpuOptions,
    #[arg(long, help = LANE_THREADS)]
    lane_threads: bool,
    /// The gdb to start
    #[arg(long, value_name = "PATH", default_value = "gdb", value_hint = ValueHint::CommandName)]
    gdb: OsString,
    #[arg(skip)]
    for_gdb: Vec<OsString>,
    /// The program, and then its arguments
    #[arg(value_name = "PROG", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// gdb's options whose value may be the next argument.
const WITH_VALUE: [&str; 19] = [
    "ex",
    "eval-command",
    "iex",
    "init-eval-command",
    "eiex",
    "x",
    "command",
    "ix",
    "init-command",
    "eix",
    "d",
    "directory",
    "D",
    "data-directory",
    "i",
    "interpreter",
    "cd",
    "tty",
    "l",
];

/// The optional commands, as one gdb script.
pub fn script() -> String {
    macro_rules! with_parts {
        ($($name:literal),*) => {
            include_str!("gdbinit.gdb")$(
                .replace(concat!("\n#include \"", $name, "\"\n"), concat!("\n", include_str!($name)))
            )*
        };
    }
    with_parts!(
        "server.py",
        "gdbinit.py",
        "conditions.py",
        "hints.py",
        "ide.py",
        "managed.py",
        "floats.py",
        "views.py",
        "surveys.py",
        "headers.py"
    )
}

impl Options {
    pub fn passing_on(self, for_gdb: Vec<OsString>) -> Self {
        Self { for_gdb, ..self }
    }
}

/// Returns the arguments that are ours, in the form that clap expects, and those that are gdb's.
/// As with gdb, an option may have one dash or two.
pub fn separate(arguments: &[OsString]) -> Result<(Vec<OsString>, Vec<OsString>)> {
    let definition = Options::augment_args(clap::Command::default());
    let find = |name: &str| definition.get_arguments().find(|it| it.get_long() == Some(name));
    let (mut ours, mut for_gdb, mut rest) = (Vec::new(), Vec::new(), arguments);
    while let [argument, after @ ..] = rest
        && argument.as_bytes().starts_with(b"-")
    {
        rest = after;
        let dashes = argument.as_bytes().iter().take_while(|byte| **byte == b'-').count();
        let bare = OsStr::from_bytes(&argument.as_bytes()[dashes..]);
        let option = &*bare.to_string_lossy();
        let name = option.split('=').next().unwrap_or_default();
        let (list, word) = match name {
            "" | "args" => break,
            "h" | "help" => return Ok((vec!["--help".into()], Vec::new())),
            _ if find(name).is_some() => {
                (&mut ours, ["--".as_ref(), bare].into_iter().collect::<OsString>())
            }
            _ => (&mut for_gdb, argument.clone()),
        };
        list.push(word);
        if find(option).is_some_and(|it| it.get_action().takes_values())
            || WITH_VALUE.contains(&option)
        {
            let value = rest.split_off_first();
            list.push(
                value.ok_or(format!("wavestub: {} needs a value", argument.display()))?.clone(),
            );
        }
    }
    Ok(([&ours, &["--".into()][..], rest].concat(), for_gdb))
}

pub fn run(options: Options) -> Result<ExitCode> {
    let gpu = options.gpu.request()?;
    start(gpu, options).map_err(|error| format!("wavestub: {error}"))
}

fn start(gpu: Request, options: Options) -> Result<ExitCode> {
    let program = find_program(&options.command[0])?;
    let directory = make_directory()?;
    let (socket, commands) =
        (directory.path().join("socket"), directory.path().join("commands.gdb"));
    std::fs::write(&commands, script())
        .map_err(|error| format!("cannot write {}: {error}", commands.display()))?;
    let (mut ready, ready_signal) =
        io::pipe().map_err(|error| format!("cannot make a pipe: {error}"))?;
    if daemon::fork()? == Side::Child {
        let launch = Launch {
            program: program.into(),
            arguments: options.command[1..].iter().cloned().map(Argument::Literal).collect(),
            environment: std::env::vars_os().collect(),
            through_shell: true,
            console: Console::Shared,
            ..Launch::default()
        };
        return serve_gdb(gpu, options.lane_threads, launch, directory, &socket, ready_signal);
    }
    // The server removes the directory, and has said what is wrong if it is not ready.
    let _ = directory.keep();
    drop(ready_signal);
    if ready.read_exact(&mut [0]).is_err() {
        return Ok(ExitCode::FAILURE);
    }
    let opening = [
        format!("pipe -d ;; target extended-remote {} ;; cat >/dev/null", socket.display()),
        "with confirm off -- pipe kill | cat >/dev/null".into(),
    ];
    let mut command = Command::new(&options.gdb);
    command.args(["-q", "-iex", "set sysroot /", "-x"]).arg(&commands);
    command.args(opening.iter().flat_map(|line| ["-ex", line])).args(&options.for_gdb);
    let error = describe(&command.arg("--args").arg(&program).args(&options.command[1..]).exec());
    let name = options.gdb.display();
    Err(format!("cannot start {name}: {error}; install gdb, or name one with --gdb"))
}

fn serve_gdb(
    gpu: Request,
    lane_threads: bool,
    launch: Launch,
    directory: TempDir,
    socket: &Path,
    mut ready: io::PipeWriter,
) -> Result<ExitCode> {
    let mut session = server::new_session(
        gpu,
        Startup {
            launch,
            is_local: true,
            is_silent: true,
            is_single_use: true,
            lists_lanes: lane_threads,
        },
        Disabled::default(),
    )?;

    let _ = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM);
    let listener = Listener::bind(&Endpoint::Unix(socket.into()), Access::default())?;
    // gdb learns of the kernels from a process that never gets past its first instruction, and
    // keeps their symbols after killing it. Breakpoints in them can then be set before `run`.
    session.launch().map_err(|error| error.to_string())?;
    ready.write_all(b"!").map_err(|error| format!("gdb has gone: {error}"))?;
    drop(ready);
    GdbServer::new(session, listener, true)?.keeping(directory).run()
}

/// A private directory whose name will do for a socket, and within a command of gdb's.
fn make_directory() -> Result<TempDir> {
    const MAX_LENGTH: usize = 80;
    let is_plain = |path: &PathBuf| {
        let name = path.to_str().filter(|name| name.starts_with('/') && name.len() <= MAX_LENGTH);
        name.is_some_and(|name| !name.contains(|c: char| c.is_control() || ";:".contains(c)))
    };
    let parent = Some(std::env::temp_dir()).filter(is_plain).unwrap_or("/tmp".into());
    tempfile::Builder::new().prefix("wavestub-").tempdir_in(&parent).map_err(|error| {
        format!(
            "cannot make a directory in {}: {error}; set TMPDIR to a writable one with a short, \
             plain name",
            parent.display()
        )
    })
}

/// Looks where gdb does: here, then in `PATH`.
fn find_program(name: &OsStr) -> Result<PathBuf> {
    let elsewhere = host::find_program(name, Path::new(""), &Vec::from_iter(std::env::vars_os()));
    let found = [name.into()].into_iter().chain(elsewhere).find(|file: &PathBuf| file.is_file());
    let name = name.display();
    let file = found.and_then(|file| std::path::absolute(file).ok());
    let file = file.ok_or(format!("there is no program {name}; build it, or give its path"))?;
    match nix::unistd::access(&file, nix::unistd::AccessFlags::X_OK) {
        Ok(()) => Ok(file),
        Err(_) => Err(format!("{name} is not executable; name the built program, not its source")),
    }
}
