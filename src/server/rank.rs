//! The server of one rank. It lives beside its program, and gdbs come and go.

use std::time::{Duration, Instant};

use super::event_loop::{EventLoop, Owner};
use super::fault_capture::CaptureEvent;
use super::shell::{gdb_command, open_command};
use super::snapshot_directory::SnapshotDirectory;
use super::supervisor::{Halt, Policy, Supervisor};
use super::verdict::Verdict;
use super::{Result, error_output, new_debugger};
use crate::debugger::ThreadRef;
use crate::gpu;
use crate::host::procfs::{self, is_told_to_end};
use crate::host::python::Python;
use crate::host::{Pid, Signal, ThreadId, namespace};
use crate::job::control_socket::{ControlSocket, Peer, Refusal, Request};
use crate::job::records::Record;
use crate::job::stacks::Sample;
use crate::job::{Rank, Ranks, State};
use crate::logging::{printable, tell};
use crate::rsp::{Disabled, Session, Startup};

/// How long a server may take to stop its program and open the GPU, and how long a guest waits for
/// the gdb that it was started for.
pub const MAX_CONNECT_TIME: Duration = Duration::from_secs(60);
/// How often a program that waits is checked for a signal that should end it.
const SIGNAL_CHECK: Duration = Duration::from_millis(250);

pub struct RankSettings {
    pub gpu: gpu::Request,
    /// How long a stopped program waits for a gdb.
    pub wait: Duration,
    /// `None` for a guest: the program was not started for this server, which leaves it when a gdb does.
    pub command: Option<Command>,
}

/// What is asked of a server that was started for the user's command.
pub struct Command {
    /// Whether the program waits for a gdb at its first instruction: in these ranks, or in all.
    pub hold: Option<Option<Ranks>>,
    /// A program that crashes waits for a gdb.
    pub holds_crashes: bool,
    /// Where a fault leaves a snapshot, if it is to leave one.
    pub snapshots: Option<SnapshotDirectory>,
    /// Under `--check`, the command fails unless it ran a kernel and all were checked.
    pub requires_kernels: bool,
}

pub struct RankServer {
    event_loop: EventLoop,
    socket: ControlSocket,
    rank: Rank,
    settings: RankSettings,
    /// The crash that ended fault capture, until a client comes or the program is let go.
    captured_crash: Option<(ThreadId, Signal)>,
}

impl RankServer {
    /// Begins to supervise a process. `identify` is given the server's name.
    pub fn new(
        pid: Pid,
        settings: RankSettings,
        identify: impl FnOnce(&str) -> Rank,
    ) -> Result<Self> {
        let socket =
            ControlSocket::open().map_err(|error| format!("cannot make a socket: {error}"))?;
        let rank = Rank { pid: pid.as_raw(), ..identify(&socket.name) };
        let is_listed =
            |ranks: &Option<Ranks>| ranks.as_ref().is_none_or(|it| it.0.contains(&rank.rank));
        let mut debugger = new_debugger(|| Ok(gpu::Backends::idle(settings.gpu)))?;
        let supervisor = match &settings.command {
            None => Supervisor::of_program(pid),
            Some(command) => {
                let policy = Policy {
                    holds_start: command.hold.as_ref().is_some_and(is_listed),
                    holds_crashes: command.holds_crashes || command.snapshots.is_some(),
                    watches_gpus: command.snapshots.is_some()
                        && debugger.backends().may_have_hardware(),
                };
                let verdict =
                    settings.gpu.has_checks().then(|| Verdict::of_checks(command.requires_kernels));
                let supervisor = Supervisor::of_command(
                    &mut debugger,
                    pid,
                    policy,
                    verdict.unwrap_or_default(),
                )?;
                // Many programs close theirs just before they end, and a check's closing line comes then.
                if !settings.gpu.has_checks() {
                    error_output::borrow_from(pid);
                }
                supervisor
            }
        };
        let startup = Startup { is_silent: true, is_single_use: true, ..Startup::default() };
        let session = Session::new(debugger, startup, Disabled::default());
        let event_loop = EventLoop::new(session, supervisor)?;
        Ok(Self { event_loop, socket, rank, settings, captured_crash: None })
    }

    /// Serves until the user's command has ended or, for a guest, until its gdb has left.
    pub fn run(mut self) {
        // Without a record the rank is still found from its node, and through Slurm.
        let record =
            Record::write(&self.rank).inspect_err(|error| log::info!("no record: {error}"));
        self.serve();
        self.event_loop.conclude(None);
        if let Ok(record) = record {
            record.remove();
        }
        let Self { mut event_loop, socket, .. } = self;
        socket.close();
        release_everything(&mut event_loop);
        let (supervisor, debugger) = event_loop.supervisor_and_debugger();
        supervisor.detach_all(debugger);
        error_output::close();
        event_loop.linger(false, || false);
    }

    fn serve(&mut self) {
        let is_guest = self.settings.command.is_none();
        let mut first_gdb_due = is_guest.then(|| Instant::now() + MAX_CONNECT_TIME);
        loop {
            let check = self.event_loop.is_waiting().then(|| Instant::now() + SIGNAL_CHECK);
            let woken = self.event_loop.sleep(&[self.socket.poll_fd()], check.or(first_gdb_due));
            if woken.by_signal && is_guest {
                return;
            } else if woken.by_signal {
                // The whole job may have got the signal, and the program may survive it and go on
                // needing its server.
                self.event_loop.forget_client();
                self.stop_waiting();
            }
            if !self.event_loop.work(woken) || self.event_loop.session().ending().is_some() {
                self.part_with_client();
            }
            if woken.by_listener
                && let Some((request, peer)) = self.socket.accept()
            {
                if matches!(request, Request::Gdb { .. }) {
                    first_gdb_due = None;
                }
                self.answer(request, peer);
            }
            self.capture_faults();
            self.check_deadline();
            first_gdb_due = first_gdb_due.filter(|deadline| Instant::now() < *deadline);
            let is_idle = is_guest && first_gdb_due.is_none() && !self.event_loop.is_waiting();
            let supervisor = self.event_loop.supervisor();
            let is_needed = supervisor.has_root() || supervisor.has_active_watch();
            if (is_idle || !is_needed) && !self.event_loop.has_client() {
                return;
            }
        }
    }

    /// A program that runs is supervised again, and one that is stopped stays so.
    fn part_with_client(&mut self) {
        let debugger = self.event_loop.debugger();
        let runs = debugger.is_all_running() || debugger.processes().is_empty();
        self.event_loop.forget_client();
        if runs {
            self.event_loop.release_processes();
        }
    }

    fn answer(&mut self, request: Request, peer: Peer) {
        let focus = self.focus().ok_or(Refusal::Failed("the program has ended".into()));
        match request {
            Request::Status => drop(peer.reply(focus.map(|pid| self.status(pid)))),
            Request::Stacks => {
                let (supervisor, debugger) = self.event_loop.supervisor_and_debugger();
                let stacks =
                    focus.and_then(|pid| supervisor.stacks(debugger, pid).map_err(Refusal::Failed));
                drop(peer.reply(stacks.map(Sample::from)));
            }
            Request::Gdb { force: false, .. } if self.event_loop.has_client() => {
                drop(peer.reply::<()>(Err(Refusal::Busy)));
            }
            Request::Gdb { lane_threads, .. } => {
                if self.event_loop.has_client() {
                    self.part_with_client();
                }
                self.event_loop.end_capture();
                self.captured_crash = None;
                self.event_loop.session().list_lanes(lane_threads);
                let (supervisor, debugger) = self.event_loop.supervisor_and_debugger();
                let result = focus.and_then(|pid| {
                    supervisor.begin_debugging(debugger, pid).map_err(Refusal::Failed)
                });
                match peer.reply(result) {
                    Some(connection) => self.event_loop.admit(connection),
                    None if self.event_loop.is_waiting() => {}
                    None => self.event_loop.release_processes(),
                }
            }
        }
    }

    /// A process that waits for a client because of what it has done.
    fn halted(&mut self) -> Option<(Pid, Halt)> {
        match self.captured_crash {
            Some((id, signal)) if self.event_loop.debugger().origin(id.pid).is_some() => {
                Some((id.pid, Halt::Crash(id, signal)))
            }
            _ => self.event_loop.supervisor().halted().next(),
        }
    }

    /// The process that a client would want: one that waits for it, or else the first program.
    fn focus(&mut self) -> Option<Pid> {
        let halted = self.halted().map(|(pid, _)| pid);
        let debugged = self.event_loop.debugger().processes();
        // Fault capture may have several processes, and the first need not be the one that crashed.
        let crashed = halted.filter(|pid| debugged.contains(pid));
        let waiting = crashed.or(debugged.first().copied()).or(halted);
        waiting.or_else(|| self.event_loop.supervisor().main_process())
    }

    fn state(&mut self) -> State {
        let halt = self.halted().map(|(_, halt)| halt);
        let has_processes = !self.event_loop.debugger().processes().is_empty();
        match (self.event_loop.owner(), halt) {
            (Owner::Client(_), _) => State::Debugged,
            (_, Some(Halt::Crash(..))) => State::Crashed,
            (Owner::Nobody | Owner::Unattended, _) if has_processes => State::Stopped,
            (_, Some(Halt::AtStart)) => State::Held,
            (_, None) => State::Running,
        }
    }

    fn status(&mut self, pid: Pid) -> Rank {
        let program = self.event_loop.debugger().host().executable(pid).unwrap_or_default();
        Rank {
            pid: pid.as_raw(),
            state: self.state(),
            program: program.to_string_lossy().into(),
            ..self.rank.clone()
        }
    }

    /// Tells the user when the program begins to wait, and lets it go when nobody has come.
    fn check_deadline(&mut self) {
        let focus = self.focus();
        let (State::Held | State::Crashed | State::Stopped, Some(pid)) = (self.state(), focus)
        else {
            return self.event_loop.limit_wait(None);
        };
        if !self.event_loop.is_waiting() {
            self.announce_wait(pid);
            self.event_loop.limit_wait(Some(self.settings.wait));
        }
        // A scheduler's or a terminal's signal goes to the user's command, which may be a script.
        let root = Pid::from_raw(self.rank.pid);
        let is_overdue = self.event_loop.is_overdue();
        if is_overdue
            || is_told_to_end(pid)
            || (is_told_to_end(root) && namespace::relative(root, "TracerPid").is_some())
        {
            self.say(if is_overdue {
                "goes on, since no gdb has come"
            } else {
                "goes on, to take a signal"
            });
            self.stop_waiting();
        }
    }

    fn stop_waiting(&mut self) {
        self.captured_crash = None;
        release_everything(&mut self.event_loop);
        self.event_loop.limit_wait(None);
    }

    fn announce_wait(&mut self, pid: Pid) {
        let what = match self.halted().filter(|(halted, _)| *halted == pid) {
            Some((_, Halt::AtStart)) => "is held at its start".into(),
            Some((_, Halt::Crash(_, signal))) => format!("has crashed with {signal}"),
            None => "has lost its gdb".into(),
        };
        // A snapshot's message has said where Python is.
        let python = match self.halted().filter(|_| self.captured_crash.is_none()) {
            Some((_, Halt::Crash(thread, _))) => self.python_lines(ThreadRef::Host(thread)),
            _ => String::new(),
        };
        let Rank { rank, node, .. } = &self.rank;
        self.say(&format!(
            "(pid {pid} on {node}) {what}, and waits {} for:\n  {}{python}",
            humantime::format_duration(self.settings.wait),
            gdb_command(&format!("connect --job {} --rank {rank}", self.rank.launch()))
        ));
    }

    /// With no gdb there, takes a snapshot at a program's crash, and at a check's first failure.
    fn capture_faults(&mut self) {
        let Some(Command { snapshots: Some(directory), holds_crashes, .. }) =
            &self.settings.command
        else {
            return;
        };
        let holds_crashes = *holds_crashes;
        let Some((thread, event)) = self.event_loop.capture_faults() else {
            // A crash that could not be captured has no reason to wait.
            let (supervisor, debugger) = self.event_loop.supervisor_and_debugger();
            let is_due = |(_, halt): &(Pid, Halt)| !holds_crashes && *halt != Halt::AtStart;
            for (pid, _) in Vec::from_iter(supervisor.halted().filter(is_due)) {
                supervisor.release_halted(debugger, pid);
            }
            return;
        };
        self.event_loop.session().show_messages(false);
        let (directory, rank) = (directory.clone(), &self.rank_of(thread.pid()));
        let mut progress = |line: &str| say(rank, &format!("is {line}"));
        let taken = directory.take(self.event_loop.debugger(), thread, rank, &mut progress);
        let what = match event {
            CaptureEvent::Crash(signal) => format!("has crashed with {signal}"),
            CaptureEvent::CheckFailed => "has failed a check".into(),
        };
        let what = format!("(pid {} on {}) {what}", thread.pid(), rank.node);
        let outcome = match taken {
            Ok((path, summary)) => {
                format!("{what}, and left a snapshot ({summary}):\n  {}", open_command(&path))
            }
            Err(error) => format!("{what}, but {error}"),
        };
        say(rank, &(outcome + &self.python_lines(thread)));
        if event != CaptureEvent::CheckFailed && thread.pid().as_raw() == self.rank.pid {
            self.event_loop.conclude(Some(thread.pid()));
        }
        match event {
            CaptureEvent::CheckFailed => self.event_loop.resume_capture(),
            CaptureEvent::Crash(signal) if holds_crashes => {
                self.captured_crash =
                    Some((thread.host().unwrap_or(ThreadId::leader(thread.pid())), signal));
            }
            CaptureEvent::Crash(_) => {
                self.event_loop.release_processes();
                self.event_loop.session().show_messages(false);
            }
        }
    }

    /// A program's child may be a rank of its own, as under torchrun.
    fn rank_of(&self, pid: Pid) -> Rank {
        if self.event_loop.supervisor().is_watched(pid) {
            return self.rank.clone();
        }
        let variable = procfs::variables(pid);
        Rank { rank: Rank::identify(&self.rank.server, variable, &[]).rank, ..self.rank.clone() }
    }

    /// Where a process that has crashed is in its Python code, if it runs any.
    fn python_lines(&mut self, thread: ThreadRef) -> String {
        let (pid, (supervisor, debugger)) =
            (thread.pid(), self.event_loop.supervisor_and_debugger());
        let stacks = match Python::of(ThreadId::leader(pid)) {
            None => return String::new(),
            Some(_) if debugger.origin(pid).is_some() => debugger.host_stacks(pid),
            Some(_) => supervisor.stacks(debugger, pid).unwrap_or_default(),
        };
        stacks.python_lines(thread.host().map(|id| id.tid))
    }

    fn say(&self, text: &str) {
        say(&self.rank, text);
    }
}

fn say(rank: &Rank, text: &str) {
    tell(&printable(&format!("wavestub: rank {} of job {} {text}\n", rank.rank, rank.launch())));
}

/// Lets all that waits for a client go on as if there had never been one.
fn release_everything(event_loop: &mut EventLoop) {
    event_loop.release_processes();
    let (supervisor, debugger) = event_loop.supervisor_and_debugger();
    for (pid, _) in Vec::from_iter(supervisor.halted()) {
        supervisor.release_halted(debugger, pid);
    }
}
