//! `wavestub gdb`: the user's own gdb, with a child of this process as its server.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use clap::ValueEnum;

use super::serve::{self, Server, Side};
use super::{Result, print};
use crate::gpu::{Check, Kind, Request};
use crate::host::{Console, Launch};
use crate::job::{Access, Endpoint, Listener};
use crate::rsp::{Disabled, Startup};

const USAGE: &str = "\
Debug a program here, with gdb. `break` and `run` work as usual, in kernels too.

Usage: wavestub gdb [OPTIONS] PROG [ARGS...]

Options:
      --gpu <KIND>    Which GPU to debug: auto, sim, nvidia, amd, intel or none [default: auto]
      --check <LIST>  Look for bugs in kernels, on the software GPU: memory, races or both
      --gdb <PATH>    The gdb to start [default: gdb]

Other options, such as -ex COMMAND, -x FILE, -batch and -tui, go to gdb.
";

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
    include_str!("gdbinit.gdb")
        .replace("\n#include \"gdbinit.py\"\n", concat!("\n", include_str!("gdbinit.py")))
}

#[derive(Debug, Default)]
struct Options {
    gpu: Kind,
    checks: Vec<Check>,
    gdb: Option<OsString>,
    for_gdb: Vec<OsString>,
    /// The program and its arguments. With none, the user wants help.
    command: Vec<OsString>,
}

impl Options {
    fn parse(arguments: &[OsString]) -> Result<Self> {
        let mut options = Self::default();
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            let Some(option) = argument.to_str().and_then(|text| text.strip_prefix('-')) else {
                options.command.push(argument.clone());
                break;
            };
            let option = option.trim_start_matches('-');
            let (name, joined) =
                option.split_once('=').map_or((option, None), |(n, v)| (n, Some(v.into())));
            let is_joined = joined.is_some();
            let value = || {
                joined
                    .or_else(|| rest.next().cloned())
                    .ok_or_else(|| format!("{} needs a value", argument.display()))
            };
            match name {
                "" | "args" => break,
                "h" | "help" => return Ok(Self::default()),
                "gdb" => options.gdb = Some(value()?),
                "gpu" => {
                    options.gpu = Kind::from_str(&value()?.to_string_lossy(), false)
                        .map_err(|error| format!("--gpu: {error}\n\n{USAGE}"))?
                }
                "check" => {
                    for name in value()?.to_string_lossy().split(',') {
                        let check = Check::from_str(name, false);
                        options.checks.push(check.map_err(|e| format!("--check: {e}\n\n{USAGE}"))?);
                    }
                }
                _ if WITH_VALUE.contains(&name) && !is_joined => {
                    options.for_gdb.extend([argument.clone(), value()?])
                }
                _ => options.for_gdb.push(argument.clone()),
            }
        }
        options.command.extend(rest.cloned());
        if options.command.is_empty() { Err(USAGE.into()) } else { Ok(options) }
    }
}

pub fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let options = Options::parse(arguments)?;
    let Some((name, program_arguments)) = options.command.split_first() else {
        return print(USAGE);
    };
    let gpu = super::gpu_request(options.gpu, &options.checks)?;
    let program = find_program(name)?;
    let directory = tempfile::Builder::new().prefix("wavestub-").tempdir();
    let directory = directory.map_err(|error| {
        format!("cannot make a temporary directory: {error}; set TMPDIR to a writable one")
    })?;
    let (socket, commands) =
        (directory.path().join("socket"), directory.path().join("commands.gdb"));
    std::fs::write(&commands, script())
        .map_err(|error| format!("cannot write {}: {error}", commands.display()))?;
    let (mut ready, ready_signal) =
        io::pipe().map_err(|error| format!("cannot make a pipe: {error}"))?;
    if serve::fork()? == Side::Child {
        return serve_gdb(gpu, &program, &socket, ready_signal);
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
    let name = options.gdb.unwrap_or("gdb".into());
    let mut command = Command::new(&name);
    command.args(["-q", "-iex", "set sysroot /", "-x"]).arg(&commands);
    command.args(opening.iter().flat_map(|line| ["-ex", line])).args(&options.for_gdb);
    let error = command.arg("--args").arg(&program).args(program_arguments).exec();
    Err(format!("cannot start {}: {error}; install gdb, or name one with --gdb", name.display()))
}

fn serve_gdb(
    gpu: Request,
    program: &Path,
    socket: &Path,
    mut ready: io::PipeWriter,
) -> Result<ExitCode> {
    let launch = Launch {
        program: program.into(),
        environment: std::env::vars_os().collect(),
        through_shell: true,
        console: Console::Shared,
        ..Launch::default()
    };
    let mut session = serve::new_session(
        gpu,
        Startup { launch, is_local: true, is_silent: true, is_single_use: true },
        Disabled::default(),
    )?;
    let _ = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM);
    let listener = Listener::bind(&Endpoint::Unix(socket.into()), Access::default())?;
    // gdb learns of the kernels from a process that never gets past its first instruction, and
    // keeps their symbols after killing it. Breakpoints in them can then be set before `run`.
    session.launch().map_err(|error| error.to_string())?;
    ready.write_all(b"!").map_err(|error| format!("gdb has gone: {error}"))?;
    drop(ready);
    Server::new(session, listener, true)?.run()
}

/// Looks where gdb does: here, then in `PATH`.
fn find_program(name: &OsStr) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| !name.as_encoded_bytes().contains(&b'/'));
    let elsewhere =
        path.iter().flat_map(std::env::split_paths).map(|directory| directory.join(name));
    let found =
        [Path::new(name).to_owned()].into_iter().chain(elsewhere).find(|file| file.is_file());
    found
        .and_then(|file| std::path::absolute(file).ok())
        .ok_or_else(|| format!("there is no program {}", name.display()))
}
