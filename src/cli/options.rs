//! gdbserver's forms and options.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser, ValueEnum};
use ipnet::IpNet;

use super::serve::{self, Server};
use super::{Result, print, selftest};
use crate::gpu::{Check, Kind};
use crate::host::{Argument, Console, Launch, Pid, namespace};
use crate::job::{Access, Endpoint, Listener, parse_network};
use crate::logging::{self, Topic, tell};
use crate::rsp::{Disabled, Startup};

/// A gdbserver that also shows GPU waves, to the gdb that you have.
#[derive(Debug, Parser)]
#[command(
    name = "wavestub",
    version,
    args_override_self = true,
    override_usage = "wavestub [OPTIONS] COMM PROG [ARGS...]
       wavestub [OPTIONS] --attach COMM PID
       wavestub [OPTIONS] --multi COMM
       wavestub gdb [OPTIONS] PROG [ARGS...]    debug a program here, with gdb
       wavestub gdbinit                         print the optional gdb commands
       wavestub doctor [OPTIONS] [PROG]         say what can be debugged here, or why not
       wavestub run [OPTIONS] PROG [ARGS...]    run at once, open to a later gdb
       wavestub ps [OPTIONS]                    list your programs under `run`
       wavestub connect [OPTIONS]               reach one, for `target remote | ...`
       wavestub stacks [OPTIONS]                show where all ranks of a job are
       wavestub open SNAPSHOT                   show a snapshot, for `target remote | ...`",
    after_help = "COMM is HOST:PORT, unix:PATH, a serial device, or - for standard input and output."
)]
struct Options {
    /// Which GPU to debug
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gpu: Kind,
    /// Look for bugs in kernels, on the software GPU; may be repeated
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    check: Vec<Check>,
    /// Debug a running process
    #[arg(long)]
    attach: bool,
    /// Start with no program; gdb's `target extended-remote` can run or attach to any
    #[arg(long)]
    multi: bool,
    /// Exit after the first connection
    #[arg(long)]
    once: bool,
    /// When a gdb has gone, wait only this long for another
    #[arg(long, value_name = "TIME", value_parser = super::parse_time)]
    wait: Option<std::time::Duration>,
    /// Take connections from other machines only if they are in this network; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_network)]
    allow: Vec<IpNet>,
    /// Take TCP connections from other users of this machine
    #[arg(long)]
    allow_other_users: bool,
    /// Start programs through a command, which ends at --
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true, value_terminator = "--")]
    wrapper: Vec<OsString>,
    /// Start programs at fixed addresses (the default)
    #[arg(long, overrides_with = "no_disable_randomization")]
    disable_randomization: bool,
    /// Leave addresses random
    #[arg(long)]
    no_disable_randomization: bool,
    /// Start programs through a shell (the default)
    #[arg(long, overrides_with = "no_startup_with_shell")]
    startup_with_shell: bool,
    /// Start programs directly
    #[arg(long)]
    no_startup_with_shell: bool,
    /// Let the shell expand ARGS
    #[arg(long, overrides_with = "escape_args")]
    no_escape_args: bool,
    #[arg(long, hide = true)]
    escape_args: bool,
    /// Log: all, threads, remote or event-loop, each turned off by a leading -
    #[arg(long, value_name = "LIST", num_args = 0..=1, require_equals = true, default_missing_value = "threads")]
    debug: Vec<String>,
    /// Log packets
    #[arg(long)]
    remote_debug: bool,
    #[arg(long, hide = true)]
    event_loop_debug: bool,
    /// What each line of the log begins with: all, none or timestamp
    #[arg(long, value_name = "LIST")]
    debug_format: Option<String>,
    /// Log to a file
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Pretend not to know some packets, to test a client
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    disable_packet: Vec<Packet>,
    /// Check that programs can be stepped and stopped on this machine
    #[arg(long, value_name = "FILTER", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    selftest: Vec<String>,
    #[arg(hide = true, trailing_var_arg = true)]
    rest: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Packet {
    #[value(name = "vCont")]
    Resume,
    #[value(name = "vConts")]
    Step,
    #[value(name = "T")]
    Stop,
    #[value(name = "Tthread")]
    ThreadInStop,
    #[value(name = "qC")]
    CurrentThread,
    #[value(name = "qfThreadInfo")]
    ThreadList,
    Threads,
}

/// For tools that read gdbserver's version from the end of the first line.
const ALIAS_VERSION: &str = concat!(
    "GNU gdbserver (replaced by wavestub ",
    env!("CARGO_PKG_VERSION"),
    ") 18.1\nThis gdbserver was configured as \"x86_64-linux-gnu\"\n"
);

/// Whether the server was started under gdbserver's name.
fn is_alias(program: &OsString) -> bool {
    Path::new(program).file_name().is_some_and(|name| name.to_string_lossy().contains("gdbserver"))
}

pub fn run(arguments: &[OsString]) -> Result<ExitCode> {
    let options = match Options::try_parse_from(arguments) {
        Ok(options) => options,
        Err(error) if error.kind() == ErrorKind::DisplayVersion && is_alias(&arguments[0]) => {
            return print(ALIAS_VERSION);
        }
        Err(error) if !error.use_stderr() => return print(&error.to_string()),
        Err(error) => {
            let argument = error
                .get(ContextKind::InvalidArg)
                .filter(|_| error.kind() == ErrorKind::UnknownArgument);
            return Err(argument.map_or(error.to_string(), |a| {
                format!("Unknown argument: {a}\n`wavestub --help` lists them.")
            }));
        }
    };
    options.start_logging()?;
    if !options.selftest.is_empty() {
        return selftest::run(&options.selftest);
    }
    let usage = || Options::command().render_help().to_string();
    let (endpoint, rest) = options.rest.split_first().ok_or_else(usage)?;
    let (pid, command) = match rest {
        [flag, pid] if flag == "--attach" => (Some(pid), &[][..]),
        [pid] if options.attach => (Some(pid), &[][..]),
        _ if options.attach || rest.is_empty() && !options.multi => return Err(usage()),
        command => (None, command),
    };
    let pid = pid.map(parse_pid).transpose()?;
    let gpu = super::gpu_request(options.gpu, &options.check)?;
    let endpoint = Endpoint::parse(endpoint)?;
    let is_stdio = endpoint == Endpoint::Stdio;
    let exiting = |error: String| format!("{error}\nExiting");
    let access = Access { networks: options.allow.clone(), other_users: options.allow_other_users };
    let listener = Listener::bind(&endpoint, access).map_err(exiting)?;
    let is_single_use = options.once || is_stdio;
    let console = if is_stdio { Console::Stderr } else { Console::Foreground };
    let startup =
        Startup { launch: options.launch(command, console), is_single_use, ..Startup::default() };
    let mut session = serve::new_session(gpu, startup, options.disabled()).map_err(exiting)?;
    if let Some(pid) = pid {
        let pid = namespace::resolve(pid, |id| id == pid && namespace::owner(id).is_some());
        let pid = pid.map_err(|error| exiting(error.to_string()))?;
        session.attach_to(pid).map_err(|error| exiting(error.to_string()))?;
    } else if !command.is_empty() {
        if is_stdio {
            tell("stdin/stdout redirected\n");
        }
        session.launch().map_err(|error| exiting(error.to_string()))?;
    }
    let mut server = Server::new(session, listener, is_single_use)?;
    server.wait = options.wait;
    server.run().map_err(exiting)
}

fn parse_pid(text: &OsString) -> Result<Pid> {
    let pid = text.to_str().and_then(|text| text.parse().ok()).filter(|pid| *pid > 0);
    pid.map(Pid::from_raw)
        .ok_or_else(|| format!("--attach needs a process id, not {}", text.display()))
}

impl Options {
    fn start_logging(&self) -> Result<()> {
        logging::enable(Topic::Packets, self.remote_debug);
        logging::enable(Topic::Threads, self.event_loop_debug);
        self.debug.iter().try_for_each(|components| logging::choose(components))?;
        self.debug_format.as_deref().map(logging::set_format).transpose()?;
        self.debug_file.as_deref().map_or(Ok(()), logging::set_file)
    }

    fn launch(&self, command: &[OsString], console: Console) -> Launch {
        let argument = if self.no_escape_args { Argument::Shell } else { Argument::Literal };
        Launch {
            program: command.first().cloned().unwrap_or_default(),
            arguments: command.iter().skip(1).cloned().map(argument).collect(),
            wrapper: self.wrapper.clone(),
            environment: std::env::vars_os().collect(),
            directory: None,
            through_shell: !self.no_startup_with_shell,
            randomize_addresses: self.no_disable_randomization,
            console,
        }
    }

    fn disabled(&self) -> Disabled {
        let has = |packet| self.disable_packet.contains(&packet);
        let about_threads = |packet| has(packet) || has(Packet::Threads);
        Disabled {
            vcont: about_threads(Packet::Resume),
            vcont_step: has(Packet::Step),
            thread_in_stops: about_threads(Packet::ThreadInStop),
            detailed_stops: has(Packet::Stop),
            current_thread: about_threads(Packet::CurrentThread),
            thread_list: about_threads(Packet::ThreadList),
        }
    }
}
