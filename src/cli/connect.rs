//! `wavestub connect`: joins gdb's pipe to a rank's server, on whichever node.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use clap::Args;

use super::keeper::{Keeper, Settings};
use super::ranks::{Search, only_launch, warn_of_silent_nodes};
use super::{Result, daemon};
use crate::diagnosis::describe;
use crate::gpu::Kind;
use crate::host::{Pid, linux, namespace};
use crate::job::Rank;
use crate::job::door::{Refusal, Request, Server};
use crate::job::remote::Node;
use crate::job::survey::Answer;

/// How long a server may take to stop its program and open the GPU.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The relays of a gdb that has just died take a moment to follow it.
const BUSY_GRACE: Duration = Duration::from_secs(3);
/// gdb gives up after some seconds of silence, and passes over what is not a packet.
const HEARTBEAT: Duration = Duration::from_millis(500);

/// Reach a rank or a process, for gdb's `target remote | wavestub connect ...`
#[derive(Debug, Args)]
pub struct Options {
    #[command(flatten)]
    search: Search,
    /// The rank, which may be on any node
    #[arg(long, value_name = "N", required_unless_present = "pid")]
    rank: Option<u32>,
    /// A process, by its id here or in its container; it need not be under `wavestub run`
    #[arg(long, conflicts_with = "rank", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
    /// Take the place of a gdb that is connected, as when its link hangs
    #[arg(long)]
    force: bool,
    /// Which GPU to debug, in a process that is not under `wavestub run`
    #[arg(long, value_name = "KIND", default_value = "auto")]
    gpu: Kind,
    /// How long such a process waits for another gdb, if it loses this one
    #[arg(long, value_name = "TIME", default_value = super::DEFAULT_WAIT, value_parser = super::parse_time)]
    wait: Duration,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    if let (Some(pid), None) = (options.pid, &options.search.job) {
        let server = server_of(Pid::from_raw(pid), options)?;
        return enter(&server, options.force, with_heartbeat());
    }
    let heartbeat = with_heartbeat();
    let rank = find(options)?;
    match Server::all().into_iter().find(|server| server.name == rank.server) {
        Some(server) => enter(&server, options.force, heartbeat),
        None => go_to_node(&rank, options, heartbeat),
    }
}

/// Starts one, unless the process is under one already.
fn server_of(id: Pid, options: &Options) -> Result<Server> {
    let pid = namespace::resolve(id, |pid| Server::tracing(pid).is_some())
        .map_err(|error| format!("wavestub: {error}"))?;
    if let Some(server) = Server::tracing(pid) {
        return Ok(server);
    }
    let make = || {
        let (variables, launcher) =
            (linux::environment(pid), namespace::relative(pid, "PPid").map(linux::command_line));
        let variable = |name: &str| {
            Some(variables.iter().find(|(other, _)| other == name)?.1.to_str()?.to_owned())
        };
        let settings = Settings {
            gpu: options.gpu.into(),
            wait: options.wait,
            is_guest: true,
            snapshots: None,
        };
        Keeper::new(pid, settings, |server| {
            Rank::identify(server, variable, &launcher.unwrap_or_default())
        })
    };
    let server = daemon::start(false, make).map_err(|error| format!("wavestub: {error}"))?;
    Server::at(server).ok_or_else(|| "wavestub: the program has ended".into())
}

fn find(options: &Options) -> Result<Rank> {
    let mut survey = options.search.survey();
    survey.choice.rank = options.rank;
    let is_it = |rank: &Rank| {
        options.pid.is_none_or(|pid| pid == rank.pid || Some(pid) == rank.container_pid)
    };
    // Where only one rank can be meant, its node need not be asked twice.
    let servers = Server::all();
    let mut known: Vec<_> =
        survey.neighbours(&servers).into_iter().map(|(_, answer)| answer.rank).collect();
    if !survey.is_local && (known.is_empty() || options.search.job.is_none()) {
        known.extend(survey.leads(&servers).into_values().flatten().map(|record| record.rank));
    }
    known.retain(is_it);
    if let [one] = &known[..] {
        return Ok(one.clone());
    }
    let mut findings = survey.run();
    warn_of_silent_nodes(&findings);
    findings.answers.retain(|answer| is_it(&answer.rank));
    let launch = only_launch(&findings.answers)?;
    match findings
        .answers
        .iter()
        .filter(|answer| answer.rank.launch() == launch)
        .collect::<Vec<_>>()[..]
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

/// Keeps gdb waiting until this is dropped.
fn with_heartbeat() -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        while receiver.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
            let mut output = io::stdout().lock();
            // The relay takes this lock once, after it has ended the heartbeat.
            if receiver.try_recv() == Err(mpsc::TryRecvError::Empty)
                && output.write_all(b"\n").is_err()
            {
                break;
            }
        }
    });
    sender
}

fn enter(server: &Server, force: bool, heartbeat: mpsc::Sender<()>) -> Result<ExitCode> {
    let start = Instant::now();
    let knock = || {
        let mut call = server.call(Request::Gdb { force })?;
        call.answer::<()>(start + PATIENCE).map(|()| call.0)
    };
    let stream: UnixStream = loop {
        match knock() {
            Err(Refusal::Busy) if start.elapsed() < BUSY_GRACE => {
                std::thread::sleep(Duration::from_millis(50))
            }
            result => {
                break result.map_err(|refusal| format!("wavestub: cannot connect: {refusal}"))?;
            }
        }
    };
    let copy = stream.try_clone().map_err(|error| error.to_string())?;
    let hang_up = |input: File| {
        drop(UnixStream::from(OwnedFd::from(input)).shutdown(std::net::Shutdown::Both))
    };
    relay(copy.into(), stream.into(), hang_up, heartbeat);
    Ok(ExitCode::SUCCESS)
}

fn go_to_node(rank: &Rank, options: &Options, heartbeat: mpsc::Sender<()>) -> Result<ExitCode> {
    let mut arguments =
        vec!["connect".into(), "--this-node".into(), format!("--job={}", rank.launch())];
    arguments
        .push(options.pid.map_or(format!("--rank={}", rank.rank), |pid| format!("--pid={pid}")));
    arguments.extend(options.force.then(|| "--force".into()));
    let mut command = Node::of(rank, options.search.via).command(&arguments);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let name = command.get_program().display();
    let mut child = child.map_err(|error| {
        format!("wavestub: cannot run {name} to reach {}: {}", rank.node, describe(&error))
    })?;
    if let Some((input, output)) = child.stdin.take().zip(child.stdout.take()) {
        relay(input.into(), output.into(), drop, heartbeat);
    }
    match child.wait() {
        Ok(status) if status.success() => Ok(ExitCode::SUCCESS),
        _ => Err(format!(
            "wavestub: {name} has lost or not reached rank {} on {}",
            rank.rank, rank.node
        )),
    }
}

/// Copies gdb's bytes to the server and back, until the server's end closes.
fn relay(to_server: OwnedFd, from_server: OwnedFd, hang_up: fn(File), heartbeat: mpsc::Sender<()>) {
    let own = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
    let (Ok(from_gdb), Ok(to_gdb)) = (own(&io::stdin()), own(&io::stdout())) else { return };
    std::thread::spawn(move || {
        let mut to_server = File::from(to_server);
        copy(from_gdb, &mut to_server, |_| {});
        hang_up(to_server);
    });
    let mut heartbeat = Some(heartbeat);
    // A relay on the other node has a heartbeat of its own.
    copy(from_server.into(), &mut &to_gdb, |_| {
        drop(heartbeat.take().map(|beat| (drop(beat), io::stdout().lock())))
    });
}

fn copy(mut from: File, to: &mut impl Write, mut before: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(count @ 1..) => {
                before(&buffer[..count]);
                if to.write_all(&buffer[..count]).is_err() {
                    return;
                }
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
        }
    }
}
