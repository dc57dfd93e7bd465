//! gdb, the program or the server is killed at a point of a session that a seed picks, and nothing
//! hangs or is left behind.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use libtest_mimic::Trial;
use nix::poll::PollTimeout;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::debuggee;
use crate::relay::{Halt, Relay, Side};
use crate::support::client::Client;
use crate::support::gdb::{SETTINGS, check_patterns, check_reply};
use crate::support::process::{Process, eventually, status_field};
use crate::support::random::Random;
use crate::support::server::{self, Debuggee};
use crate::support::settings;
use crate::support::trial::{Outcome, trial};

/// The seeds that are played, in a thorough test and otherwise.
const ROUNDS: [usize; 2] = [500, 14];

#[derive(Debug)]
struct Script {
    name: &'static str,
    source: &'static str,
    args: &'static [&'static str],
    /// They lead to the part in which the blow falls.
    opening: &'static [&'static str],
    commands: &'static [&'static str],
}

const HOST: Script = Script {
    name: "conditions",
    source: "host/rounds.c",
    args: &[],
    opening: &["break lead", "continue"],
    // gdb tests a condition on floats itself, and steps past the breakpoint each time.
    commands: &[
        "break triangle if count < 0",
        "break tally if who < -0.5",
        "continue",
        "continue",
        "info threads",
    ],
};

const KERNEL: Script = Script {
    name: "kernel",
    source: "rounds.hip",
    args: &[],
    opening: &["break rounds.hip:10 if id == 70"],
    commands: &["continue", "thread apply all -q -s backtrace", "continue", "continue", "continue"],
};

const SCRIPTS: [Script; 7] = [
    HOST,
    Script { name: "steps", commands: &["next", "next", "stepi", "step", "finish"], ..HOST },
    Script { name: "calls", commands: &["print called(9, 1.5)", "print triangle(50)"], ..HOST },
    KERNEL,
    Script {
        name: "wide-watch",
        opening: &["tbreak lead", "continue", "watch wide.cells"],
        commands: &["continue", "continue", "continue"],
        ..HOST
    },
    Script {
        name: "watch-and-fork",
        args: &["fork"],
        commands: &["watch rounds", "hbreak spawn", "continue", "continue", "continue"],
        ..HOST
    },
    Script {
        name: "kernel-steps",
        opening: &["tbreak rounds.hip:8", "continue", "thread apply all -q -s frame"],
        commands: &["next", "next", "stepi", "watch launches", "break one_round", "continue"],
        ..KERNEL
    },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    Launch,
    Attach,
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Victim {
    Gdb,
    Program,
    Server(Signal),
}

#[derive(Debug)]
struct Round {
    script: &'static Script,
    start: Start,
    victim: Victim,
    non_stop: bool,
    /// The server waits a moment for another gdb, where it would otherwise end with the first.
    waits: bool,
    /// Counting starts before this command, or at the connection.
    command: Option<usize>,
    /// The blow falls after so many packets, or at the script's end.
    packets: u64,
    /// If set, it then waits for the next resume, and in all-stop mode for so many stops of the
    /// program's threads.
    stops: Option<u64>,
}

impl Round {
    fn draw(seed: usize) -> Self {
        let mut random = Random(seed as u64);
        let mut below = |limit| random.below(limit);
        let script = &SCRIPTS[seed % SCRIPTS.len()];
        let ending = [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT][below(4)];
        let [polite, sudden] = [ending, Signal::SIGKILL].map(Victim::Server);
        let victim = [Victim::Gdb, Victim::Gdb, Victim::Program, polite, polite, sudden][below(6)];
        // Only a server that starts a program can give it the software GPU.
        let starts = if script.source == KERNEL.source { 3 } else { 5 };
        Self {
            script,
            start: [Start::Launch, Start::Run, Start::Run, Start::Attach, Start::Attach]
                [below(starts)],
            victim,
            non_stop: below(2) == 0 && script.name != "kernel-steps",
            waits: below(2) == 0,
            command: (below(10) > 0).then(|| below(script.commands.len())),
            packets: below(100) as u64,
            stops: (below(3) == 0).then(|| below(40) as u64),
        }
    }

    fn gdb_commands(&self, port: u16) -> Vec<String> {
        let mut lines: Vec<String> = SETTINGS.map(Into::into).into();
        lines.push("set debug-file-directory".into());
        lines.push("maint set internal-error corefile no".into());
        lines.extend(self.non_stop.then(|| "set non-stop on".into()));
        lines.push(format!("target remote 127.0.0.1:{port}"));
        let mut script = [self.script.opening, self.script.commands, &[END]].concat();
        self.command.inspect(|index| script.insert(self.script.opening.len() + index, BEGIN));
        let line = |line| if line == "continue" && self.non_stop { "continue -a" } else { line };
        lines.extend(script.into_iter().map(line).map(Into::into));
        lines
    }
}

/// The server knows no such packets.
const BEGIN: &str = "maint packet qBegin";
const END: &str = "maint packet qEnd";

pub fn trials(client: &Client) -> Vec<Trial> {
    let one = |seed| {
        let (round, client) = (Round::draw(seed), client.clone());
        let Round { script, start, victim, non_stop, .. } = round;
        let mode = if non_stop { "non-stop" } else { "all-stop" };
        let name = format!("faults::{seed:03}/{}/{start:?}/{victim:?}/{mode}", script.name);
        trial(name, move || play(&round, &client))
    };
    (0..ROUNDS[usize::from(!settings::is_thorough())]).map(one).collect()
}

/// A program under a server, and the way to that server.
struct Stage {
    /// It has the program's input and output: the program itself, or a server that launched it.
    host: Process,
    /// The server, if that is a process of the test's apart from `host`.
    attacher: Option<Process>,
    connector: Option<Child>,
    program: Pid,
    server: Pid,
}

impl Stage {
    /// Every process gets `directory` for its files, and is known by that.
    fn set(round: &Round, program: &Debuggee, directory: &Path) -> (Self, UnixStream) {
        let mark = |mut command: Command| {
            command.env("TMPDIR", directory).env("WAVESTUB_RECORDS", directory);
            command
        };
        let socket = directory.join("socket");
        let comm = format!("unix:{}", socket.display());
        let mut server = mark(server::command());
        let patience = if round.waits { "--wait=1ms" } else { "--once" };
        let (mut attacher, mut connector) = (None, None);
        let (host, program, stream) = match round.start {
            Start::Launch => {
                server.arg(patience).args(program.launch(&comm));
                let mut host = Process::spawn(server);
                let pid = host.capture(r"pid = (\d+)\n(?s:.*)Listening on").parse().unwrap();
                (host, Pid::from_raw(pid), UnixStream::connect(socket).unwrap())
            }
            Start::Attach => {
                let mut command = mark(Command::new(&program.path));
                command.args(&program.args);
                let mut host = Process::spawn(command);
                host.expect("ready\n");
                let pid = host.pid();
                server.args([patience, "--attach", &comm, &pid.to_string()]);
                attacher.insert(Process::spawn(server)).expect("Listening on");
                (host, pid, UnixStream::connect(socket).unwrap())
            }
            Start::Run => {
                server.args(["run", "--wait=1ms"]).args(&program.server_options);
                server.arg(&program.path).args(&program.args);
                let mut host = Process::spawn(server);
                host.expect("ready\n");
                let (pid, (ours, theirs)) = (host.pid(), UnixStream::pair().unwrap());
                let mut connect = mark(server::command());
                connect.args(["connect", "--pid", &pid.to_string()]);
                connect.stdin(OwnedFd::from(theirs.try_clone().unwrap()));
                connector = Some(connect.stdout(OwnedFd::from(theirs)).spawn().unwrap());
                (host, pid, ours)
            }
        };
        let tracer = || Pid::from_raw(status_field(program, "TracerPid").unwrap().parse().unwrap());
        assert!(eventually(|| tracer().as_raw() > 0), "the program has no server");
        let server = tracer();
        (Self { host, attacher, connector, program, server }, stream)
    }

    fn fail(&mut self, round: &Round, gdb: &mut Process, problem: &str) -> ! {
        let server = self.attacher.as_mut().map(Process::said).unwrap_or_default();
        let state = status_field(self.program, "State");
        self.host.fail(&format!("{problem}\n{round:?}\n{state:?}\n{}\n{server}", gdb.said()))
    }

    /// How often the program's threads have stopped or slept.
    fn stops(&self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.program)).into_iter().flatten();
        let count = |entry: fs::DirEntry| -> Option<u64> {
            let tid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            status_field(tid, "voluntary_ctxt_switches")?.parse().ok()
        };
        threads.flatten().filter_map(count).sum()
    }

    /// Relays up to the point of the blow.
    fn approach(&mut self, round: &Round, relay: &mut Relay) -> Halt {
        // Once the server has answered, the program is stopped until gdb resumes it.
        relay.pass_until(|side, _| side == Side::Server);
        self.host.send_line("");
        let (mut count, mut is_resume) = (round.command.is_none().then_some(0), false);
        let halt = relay.pass_until(|_, packet| {
            count = if packet == b"qBegin" { Some(0) } else { count.map(|count| count + 1) };
            is_resume = packet.starts_with(b"vCont;");
            let is_due = count.is_some_and(|count| count > round.packets);
            packet == b"qEnd" || is_due && (is_resume || round.stops.is_none())
        });
        if let Some(stops) = round.stops.filter(|_| is_resume) {
            let enough = self.stops() + stops;
            relay.pass_one(Side::Gdb);
            // In non-stop mode the reply comes at once, and the threads may have stopped with it.
            if !round.non_stop {
                eventually(|| self.stops() >= enough || relay.speaker(PollTimeout::ZERO).is_some());
            }
        }
        halt
    }
}

/// The live processes that were given this directory.
fn processes_of(directory: &Path) -> Vec<String> {
    let variable = format!("TMPDIR={}", directory.display());
    let has_it = |entry: &fs::DirEntry| {
        let all = fs::read(entry.path().join("environ")).unwrap_or_default();
        all.split(|byte| *byte == 0).any(|one| one == variable.as_bytes())
    };
    let entries = fs::read_dir("/proc").unwrap().flatten().filter(has_it);
    entries.map(|entry| entry.file_name().display().to_string()).collect()
}

/// A directory whose processes end with it, whatever has become of the test.
struct Scene(tempfile::TempDir);

impl Drop for Scene {
    fn drop(&mut self) {
        for pid in processes_of(self.0.path()).iter().filter_map(|pid| pid.parse().ok()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

fn play(round: &Round, client: &Client) -> Outcome {
    let program = debuggee(round.script.source)?.args(round.script.args.iter().copied());
    let mut command = client.command()?;
    let scene = Scene(tempfile::tempdir().unwrap());
    let directory = scene.0.path();
    let (mut stage, stream) = Stage::set(round, &program, directory);
    let door = TcpListener::bind("127.0.0.1:0").unwrap();
    let lines = round.gdb_commands(door.local_addr().unwrap().port());
    command.arg("-batch").args(lines.iter().flat_map(|line| ["-ex", line])).arg(&program.path);
    let mut gdb = Process::spawn(command);
    door.set_nonblocking(true).unwrap();
    let mut caller = None;
    if !eventually(|| door.accept().map(|(stream, _)| caller = Some(stream)).is_ok()) {
        stage.fail(round, &mut gdb, "gdb has not connected");
    }
    let mut relay = Relay::new(caller.unwrap(), stream);

    let halt = stage.approach(round, &mut relay);
    let verdict = check_reply(&gdb.said(), &[""; 0]);
    if halt != Halt::AtPacket || verdict.is_err() {
        stage.fail(round, &mut gdb, &format!("before the blow: {halt:?}, {verdict:?}"));
    }
    match round.victim {
        Victim::Gdb => gdb.kill(),
        Victim::Program => kill(stage.program, Signal::SIGKILL).unwrap(),
        Victim::Server(signal) => kill(stage.server, signal).unwrap(),
    }
    if round.victim != Victim::Gdb && !see_out(&mut relay) {
        stage.fail(round, &mut gdb, "the session hangs");
    }
    gdb.kill();
    drop(relay);
    if let Some(mut connector) = stage.connector.take()
        && !eventually(|| connector.try_wait().unwrap().is_some())
    {
        connector.kill().unwrap();
        stage.fail(round, &mut gdb, "`wavestub connect` outlives its gdb");
    }
    if let Err(problem) = aftermath(round, &mut stage, directory) {
        stage.fail(round, &mut gdb, &problem);
    }
    Ok(())
}

/// Relays the rest of the script, unless the server goes. Returns false if that hangs.
fn see_out(relay: &mut Relay) -> bool {
    // A gdb that came to its end would tidy up, and so hide what the server leaves.
    let is_end = |packet: &[u8]| packet == b"qEnd";
    let mut has_exited = false;
    let halt = relay.pass_until(|side, packet| {
        let stop = packet.strip_prefix(b"Stop:").unwrap_or(packet);
        has_exited = side == Side::Server && stop.starts_with(b"X09");
        has_exited || is_end(packet)
    });
    // gdb 13 may wait for ever after an exit that it hears of while it steps past a breakpoint.
    if has_exited {
        relay.patience = Duration::from_secs(2);
        relay.pass_until(|_, packet| is_end(packet));
    }
    halt != Halt::Silence
}

fn aftermath(round: &Round, stage: &mut Stage, directory: &Path) -> Result<(), String> {
    let demand = |holds: bool, problem: &str| holds.then_some(()).ok_or(problem.to_owned());
    let is_sudden = round.victim == Victim::Server(Signal::SIGKILL);
    if round.start != Start::Launch && round.victim != Victim::Program {
        // Such a server could not tidy up. The program may die of that, but is not left stopped.
        if is_sudden {
            let state = || status_field(stage.program, "State").unwrap_or_default();
            let is_free = || status_field(stage.program, "TracerPid").is_none_or(|it| it == "0");
            demand(eventually(|| is_free() && !state().starts_with(['T', 't'])), "it is stopped")?;
            stage.host.kill();
        } else {
            demand(!stage.host.has_ended(), "the program has died")?;
            stage.host.send_line("");
            let has_ended = eventually(|| stage.host.has_ended());
            demand(has_ended && stage.host.wait().success(), "the program has not passed")?;
            stage.host.expect("^PASS\n");
        }
    }
    let is_empty = eventually(|| processes_of(directory).is_empty());
    demand(is_empty, &format!("processes live on: {:?}", processes_of(directory)))?;
    let server = stage.attacher.as_mut().unwrap_or(&mut stage.host);
    let status = server.wait();
    check_patterns(&server.said(), &["!panicked at"])?;
    let has_ended_well = matches!(status.code(), Some(0 | 1)) || round.start == Start::Run;
    demand(is_sudden || has_ended_well, &format!("the server ended with {status}"))?;
    // A socket or record of a killed server is taken over or removed by the next that meets it.
    let files: Vec<_> = fs::read_dir(directory).unwrap().flatten().collect();
    let may_stay = usize::from(is_sudden && (round.waits || round.start == Start::Run));
    demand(files.len() <= may_stay, &format!("files are left: {files:?}"))
}
