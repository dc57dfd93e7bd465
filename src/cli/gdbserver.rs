//! gdbserver's forms and options.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use ipnet::IpNet;

use super::common::{GpuOptions, LANE_THREADS, parse_time};
use super::{Result, help, selftest};
use crate::host::{Argument, Console, Launch, Pid, namespace};
use crate::job::{Access, Endpoint, Listener, parse_network};
use crate::logging::{self, Topic, tell};
use crate::rsp::{Disabled, Startup};
use crate::server::{self, GdbServer};

const ACCESS: &str = "Who may connect";
const STARTING: &str = "Starting programs";
const LOGGING: &str = "Logging and testing";

#[derive(Debug, Args)]
pub struct Operands {
    /// COMM is where gdb connects: HOST:PORT, unix:PATH, a serial device, or - for standard input
    /// and output. The program and its arguments follow, or with --attach a process id
    // One argument, so that no option of ours is looked for after COMM.
    #[arg(value_name = "COMM PROG ARGS", trailing_var_arg = true)]
    words: Vec<OsString>,
}

#[derive(Debug, Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    gpu: GpuOptions,
    #[arg(long, help = LANE_THREADS)]
    lane_threads: bool,
    /// Debug a process that is already running
    #[arg(long)]
    attach: bool,
    /// Start with no program; gdb's `target extended-remote` can run or attach to any
    #[arg(long)]
    multi: bool,
    /// Exit after the first connection
    #[arg(long)]
    once: bool,
    /// When a gdb has gone, exit unless another comes within this time, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    wait: Option<Duration>,

    /// Admit other machines and containers from these networks, such as 10.1.0.0/16; anyone there can
    /// then run commands as you. WAVESTUB_ALLOW names more
    #[arg(long, help_heading = ACCESS, value_name = "CIDR")]
    #[arg(value_delimiter = ',', value_parser = parse_network)]
    allow: Vec<IpNet>,
    /// Admit other users of this machine over TCP; they can then run commands as you
    #[arg(long, help_heading = ACCESS)]
    allow_other_users: bool,

    /// Start programs through a command, which ends at --
    #[arg(long, help_heading = STARTING, value_name = "COMMAND", num_args = 1..)]
    #[arg(allow_hyphen_values = true, value_terminator = "--")]
    wrapper: Vec<OsString>,
    /// Start programs at fixed addresses (the default)
    #[arg(long, help_heading = STARTING, overrides_with = "no_disable_randomization")]
    disable_randomization: bool,
    /// Leave addresses random
    #[arg(long, help_heading = STARTING)]
    no_disable_randomization: bool,
    /// Start programs through $SHELL (the default)
    #[arg(long, help_heading = STARTING, overrides_with = "no_startup_with_shell")]
    startup_with_shell: bool,
    /// Start programs directly
    #[arg(long, help_heading = STARTING)]
    no_startup_with_shell: bool,
    /// Pass ARGS on as they are (the default)
    #[arg(long, help_heading = STARTING)]
    escape_args: bool,
    /// Let the shell expand ARGS
    #[arg(long, help_heading = STARTING, overrides_with = "escape_args")]
    no_escape_args: bool,

    /// What to log: threads (the default), remote, event-loop or all. A leading - turns one off
    #[arg(long, help_heading = LOGGING, value_name = "LIST")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "threads")]
    debug: Vec<String>,
    /// Log packets, as --debug=remote does
    #[arg(long, help_heading = LOGGING)]
    remote_debug: bool,
    /// The same as --debug=event-loop
    #[arg(long, help_heading = LOGGING)]
    event_loop_debug: bool,
    /// What each line of the log begins with: all, none or timestamp
    #[arg(long, help_heading = LOGGING, value_name = "LIST")]
    debug_format: Option<String>,
    /// Log to a file, in place of standard error
    #[arg(long, help_heading = LOGGING, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Pretend not to know some packets, to test a client
    #[arg(long, help_heading = LOGGING, value_name = "LIST", value_delimiter = ',')]
    disable_packet: Vec<Packet>,
    /// Check that programs can be stepped and stopped on this machine
    #[arg(long, help_heading = LOGGING, value_name = "FILTER")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "")]
    selftest: Vec<String>,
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

/// Where to serve, and what.
#[derive(Debug)]
pub struct Form {
    endpoint: Endpoint,
    /// The process to attach to.
    pid: Option<Pid>,
    /// The program to start and its arguments, or nothing.
    command: Vec<OsString>,
}

impl Operands {
    pub fn comm(&self) -> Option<&OsStr> {
        self.words.first().map(AsRef::as_ref)
    }

    pub fn form(&self, options: &Options) -> Result<Form> {
        let refuse = |problem| Err(help::with_usage(problem));
        let Some((comm, rest)) = self.words.split_first() else {
            return refuse("COMM is missing: say where gdb connects, as in localhost:2345");
        };
        let (pid, command) = match rest {
            [flag, pid] if flag == "--attach" => (Some(pid), &[][..]),
            [pid] if options.attach => (Some(pid), &[][..]),
            _ if options.attach => return refuse("--attach needs COMM and then one process id"),
            [] if !options.multi => return refuse("name a program after COMM, or give --multi"),
            command => (None, command),
        };
        let pid = pid.map(parse_pid).transpose()?;
        Ok(Form { endpoint: Endpoint::parse(comm)?, pid, command: command.into() })
    }
}

pub fn test(options: &Options) -> Result<ExitCode> {
    options.start_logging()?;
    selftest::run(&options.selftest)
}

pub fn run(options: &Options, Form { endpoint, pid, command }: Form) -> Result<ExitCode> {
    options.start_logging()?;
    let gpu = options.gpu.request()?;
    let is_stdio = endpoint == Endpoint::Stdio;
    let exiting = |error: String| format!("{error}\nExiting");
    let access = Access::new(&options.allow, options.allow_other_users)?;
    let listener = Listener::bind(&endpoint, access).map_err(exiting)?;
    let is_single_use = options.once || is_stdio;
    let console = if is_stdio { Console::Stderr } else { Console::Foreground };
    let startup = Startup {
        launch: options.launch(&command, console),
        is_single_use,
        lists_lanes: options.lane_threads,
        ..Startup::default()
    };
    let mut session = server::new_session(gpu, startup, options.disabled()).map_err(exiting)?;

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
    GdbServer::new(session, listener, is_single_use)?.waiting(options.wait).run().map_err(exiting)
}

fn parse_pid(text: &OsString) -> Result<Pid> {
    let pid = text.to_str().and_then(|text| text.parse().ok()).filter(|pid| *pid > 0);
    pid.map(Pid::from_raw)
        .ok_or_else(|| format!("--attach needs a process id, not {}", text.display()))
}

impl Options {
    pub fn is_selftest(&self) -> bool {
        !self.selftest.is_empty()
    }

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
