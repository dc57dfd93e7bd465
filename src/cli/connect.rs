//! `wavestub connect`: joins gdb's pipe to a rank's server, on whichever node.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{ExitCode, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::Args;

use super::Result;
use super::common::{DEFAULT_WAIT, LANE_THREADS, parse_time};
use super::ranks::{Search, only_launch, warn_of_silent_nodes};
use crate::diagnosis::describe;
use crate::gpu::Kind;
use crate::host::{Pid, namespace, procfs};
use crate::job::Rank;
use crate::job::control_socket::{Refusal, Request, Server};
use crate::job::fan_out::Answer;
use crate::job::remote::Node;
use crate::server::shell::{gdb_command, shell_word};
use crate::server::{MAX_CONNECT_TIME, RankServer, RankSettings, Relay, daemon};

/// The relays of a gdb that has just died take a moment to follow it.
const BUSY_GRACE: Duration = Duration::from_secs(3);
const BUSY_PAUSE: Duration = Duration::from_millis(50);
/// How long to wait for the rest of what a failed ssh has said. It may leave its stderr to a daemon.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Connect gdb to a rank, or to any running process
///
/// This is for gdb to start, as in `target remote | wavestub connect --rank 2`. It opens no port,
/// and the program outlives the connection.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  gdb -ex 'target remote | wavestub connect --rank 2'      # of your only job
  gdb -ex 'target remote | wavestub connect --pid 4211'    # on this machine")]
pub struct Options {
    /// The rank, which may be on any node
    #[arg(long, value_name = "N", required_unless_present = "pid")]
    rank: Option<u32>,
    /// A process, by its id here or in its container; it need not be under `wavestub run`
    #[arg(long, conflicts_with = "rank", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Take the place of a gdb that is connected, as when its link hangs
    #[arg(long)]
    force: bool,
    #[arg(long, help = LANE_THREADS)]
    lane_threads: bool,
    /// Which GPU to debug, in a process that is not under `wavestub run`
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gpu: Kind,
    /// How long such a process waits for another gdb, if it loses this one
    #[arg(long, value_name = "TIME", default_value = DEFAULT_WAIT, value_parser = parse_time)]
    wait: Duration,
    #[command(flatten)]
    search: Search,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        let arguments = Vec::from_iter(std::env::args_os().skip(1).map(|it| shell_word(&it)));
        let command = gdb_command(&arguments.join(" "));
        return Err(format!("wavestub: this is for gdb to run:\n  {command}"));
    }
    if let (Some(pid), None) = (options.pid, &options.search.job) {
        let server = server_of(Pid::from_raw(pid), options)?;
        return enter(&server, options, Relay::new()?);
    }
    let relay = Relay::new()?;
    let rank = relay.patiently(|| find(options))?;
    match Server::all().into_iter().find(|server| server.name == rank.server) {
        Some(server) => enter(&server, options, relay),
        None => go_to_node(&rank, options, relay),
    }
}

/// Starts one, unless the process is under one already.
fn server_of(id: Pid, options: &Options) -> Result<Server> {
    let pid = namespace::resolve(id, |pid| Server::of(pid).is_some())
        .map_err(|error| format!("wavestub: {error}"))?;
    if let Some(server) = Server::of(pid) {
        return Ok(server);
    }
    let make = || {
        let (variable, launcher) =
            (procfs::variables(pid), namespace::relative(pid, "PPid").map(procfs::command_line));

        let settings = RankSettings { gpu: options.gpu.into(), wait: options.wait, command: None };
        RankServer::new(pid, settings, |server| {
            Rank::identify(server, variable, &launcher.unwrap_or_default())
        })
    };
    let server = daemon::start(false, make).map_err(|error| format!("wavestub: {error}"))?;
    Server::at(server).ok_or_else(|| "wavestub: the program has ended".into())
}

fn find(options: &Options) -> Result<Rank> {
    let mut fan_out = options.search.fan_out();
    fan_out.choice.rank = options.rank;
    let is_it = |rank: &Rank| {
        options.pid.is_none_or(|pid| pid == rank.pid || Some(pid) == rank.container_pid)
    };
    // Where only one rank can be meant, its node need not be asked twice.
    let servers = Server::all();
    let mut known: Vec<_> =
        fan_out.neighbours(&servers).into_iter().map(|(_, answer)| answer.rank).collect();
    if !fan_out.is_local && (known.is_empty() || options.search.job.is_none()) {
        known.extend(
            fan_out.remote_nodes(&servers).into_values().flatten().map(|record| record.rank),
        );
    }
    known.retain(is_it);
    if let [one] = &known[..] {
        return Ok(one.clone());
    }
    let mut replies = fan_out.run();
    warn_of_silent_nodes(&replies);
    replies.answers.retain(|answer| is_it(&answer.rank));
    let launch = only_launch(&replies.answers)?;
    match replies.answers.iter().filter(|answer| answer.rank.launch() == launch).collect::<Vec<_>>()
        [..]
    {
        [one] => Ok(one.rank.clone()),
        ref several => {
            let place = |Answer { rank, .. }: &&Answer| format!("{} on {}", rank.pid, rank.node);
            let places = several.iter().map(place).collect::<Vec<_>>().join(", ");
            Err(format!(
                "wavestub: job {launch} has several such processes; name one with --pid: {places}"
            ))
        }
    }
}

fn enter(server: &Server, options: &Options, relay: Relay) -> Result<ExitCode> {
    let Options { force, lane_threads, .. } = *options;
    let start = Instant::now();
    let knock = || {
        let mut call = server.call(Request::Gdb { force, lane_threads })?;
        call.answer::<()>(start + MAX_CONNECT_TIME).map(|()| call.0)
    };
    let insist = || loop {
        match knock() {
            Err(Refusal::Busy) if start.elapsed() < BUSY_GRACE => std::thread::sleep(BUSY_PAUSE),
            result => break result,
        }
    };
    let stream = relay
        .patiently(insist)
        .map_err(|refusal| format!("wavestub: cannot connect: {refusal}"))?;
    let copy = stream.try_clone().map_err(|error| error.to_string())?;
    let hang_up = |input: File| {
        drop(UnixStream::from(OwnedFd::from(input)).shutdown(std::net::Shutdown::Both))
    };
    relay.run(copy.into(), stream.into(), hang_up);
    Ok(ExitCode::SUCCESS)
}

fn go_to_node(rank: &Rank, options: &Options, mut relay: Relay) -> Result<ExitCode> {
    relay.keep_errors();
    let mut arguments =
        vec!["connect".into(), "--this-node".into(), format!("--job={}", rank.launch())];
    arguments
        .push(options.pid.map_or(format!("--rank={}", rank.rank), |pid| format!("--pid={pid}")));
    if options.force {
        arguments.push("--force".into());
    }
    if options.lane_threads {
        arguments.push("--lane-threads".into());
    }
    let mut command = Node::of(rank, options.search.via).command(&arguments);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let name = command.get_program().display();
    let mut child = child.map_err(|error| {
        format!("wavestub: cannot run {name} to reach {}: {}", rank.node, describe(&error))
    })?;
    let (running, ended) = mpsc::channel::<()>();
    if let Some(mut errors) = child.stderr.take() {
        std::thread::spawn(move || {
            let _ = io::copy(&mut errors, &mut io::stderr());
            drop(running);
        });
    }
    if let Some((input, output)) = child.stdin.take().zip(child.stdout.take()) {
        relay.run(input.into(), output.into(), drop);
    }
    match child.wait() {
        Ok(status) if status.success() => Ok(ExitCode::SUCCESS),
        _ => {
            let _ = ended.recv_timeout(LAST_WORDS);
            Err(format!(
                "wavestub: {name} has lost or not reached rank {} on {}",
                rank.rank, rank.node
            ))
        }
    }
}
