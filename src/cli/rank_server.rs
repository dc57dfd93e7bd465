//! The server of one rank. It lives beside its program, and gdbs come and go.

use std::time::{Duration, Instant};

use super::common::gdb_command;
use super::event_loop::EventLoop;
use super::snapshots::{Destination, open_command};
use super::{Result, serve};
use crate::debugger::{CaptureEvent, Debugger, Halt};
use crate::gpu;
use crate::host::linux::is_told_to_end;
use crate::host::{Pid, namespace};
use crate::job::control_socket::{ControlSocket, Peer, Refusal, Request};
use crate::job::records::Record;
use crate::job::stacks::Sample;
use crate::job::{Rank, State};
use crate::logging::{printable, tell};
use crate::rsp::{Disabled, Session, Startup};

/// How often a program that waits is checked for a signal that should end it.
const SIGNAL_CHECK: Duration = Duration::from_millis(250);

pub struct Settings {
    pub gpu: gpu::Request,
    /// How long a stopped program waits for a gdb.
    pub wait: Duration,
    /// The program was not started for this server, which leaves it when a gdb does.
    pub is_guest: bool,
    pub snapshots: Option<Destination>,
}

pub struct RankServer {
    event_loop: EventLoop,
    socket: ControlSocket,
    pub rank: Rank,
    record: Option<Record>,
    settings: Settings,
}

impl RankServer {
    /// `identify` is given the server's name.
    pub fn new(pid: Pid, settings: Settings, identify: impl FnOnce(&str) -> Rank) -> Result<Self> {
        let socket =
            ControlSocket::open().map_err(|error| format!("cannot make a socket: {error}"))?;
        let mut debugger = serve::new_debugger(|| Ok(gpu::Backends::idle(settings.gpu)))?;
        debugger.supervision.holds_crashes = !settings.is_guest && !settings.wait.is_zero();
        debugger.fault_capture.is_wanted = settings.snapshots.is_some();
        debugger.supervise(pid).map_err(|error| error.to_string())?;
        let startup = Startup { is_silent: true, is_single_use: true, ..Startup::default() };
        let event_loop = EventLoop::new(Session::new(debugger, startup, Disabled::default()))?;
        let rank = Rank { pid: pid.as_raw(), ..identify(&socket.name) };
        Ok(Self { event_loop, socket, rank, record: None, settings })
    }

    pub fn debugger(&mut self) -> &mut Debugger {
        self.event_loop.session.debugger()
    }

    pub fn run(mut self) {
        // Without a record the rank is still found from its node, and through Slurm.
        self.record =
            Record::write(&self.rank).inspect_err(|error| log::info!("no record: {error}")).ok();
        let mut first_call =
            self.settings.is_guest.then(|| Instant::now() + super::connect::PATIENCE);
        loop {
            let check = self.event_loop.is_waiting().then(|| Instant::now() + SIGNAL_CHECK);
            let woken = self.event_loop.sleep(&[self.socket.poll_fd()], check.or(first_call));
            if woken.by_signal {
                break;
            }
            let is_open = self.event_loop.exchange(woken);
            if !is_open || self.event_loop.session.ending().is_some() {
                self.part_with_client();
            }
            if let Some((request, caller)) =
                woken.by_doorbell.then(|| self.socket.accept()).flatten()
            {
                first_call.take_if(|_| matches!(request, Request::Gdb { .. }));
                self.serve(request, caller);
            }
            self.mind_deadline();
            self.watch();
            first_call.take_if(|deadline| *deadline <= Instant::now());
            let is_idle =
                self.settings.is_guest && first_call.is_none() && !self.event_loop.is_waiting();
            if self.event_loop.connection.is_none() && (is_idle || !self.debugger().has_root()) {
                break;
            }
        }
        if self.debugger().supervision.holds_start {
            self.say("ended before it started a program to hold; put `wavestub run` just before the program's name");
        }
        self.record.take().inspect(Record::remove);
        let Self { mut event_loop, socket, .. } = self;
        socket.close();
        event_loop.connection = None;
        event_loop.session.debugger().let_go();
        event_loop.session.debugger().detach_supervised();
        event_loop.linger(|| false);
    }

    /// A program that runs is tended again, and one that is stopped stays so.
    fn part_with_client(&mut self) {
        self.event_loop.connection = None;
        let runs = self.debugger().is_all_running() || self.debugger().processes().is_empty();
        self.event_loop.session.forget_client();
        if runs {
            self.debugger().release_processes();
        }
    }

    fn serve(&mut self, request: Request, caller: Peer) {
        let focus = self.debugger().focus().ok_or(Refusal::Failed("the program has ended".into()));
        match request {
            Request::Status => drop(caller.reply(focus.map(|pid| self.status(pid)))),
            Request::Stacks => {
                drop(caller.reply(focus.map(|pid| Sample::from(self.debugger().stacks(pid)))))
            }
            Request::Gdb { force: false, .. } if self.event_loop.connection.is_some() => {
                drop(caller.reply::<()>(Err(Refusal::Busy)))
            }
            Request::Gdb { lane_threads, .. } => {
                if self.event_loop.connection.is_some() {
                    self.part_with_client();
                }
                self.debugger().end_capture();
                self.debugger().list_lanes(lane_threads);
                let take = |pid| {
                    self.debugger()
                        .begin_debugging(pid)
                        .map_err(|error| Refusal::Failed(error.to_string()))
                };
                let result = focus.and_then(take);
                self.event_loop.admit(caller.reply(result));
                if self.event_loop.connection.is_none() && !self.event_loop.is_waiting() {
                    self.debugger().release_processes();
                }
            }
        }
    }

    fn state(&mut self) -> State {
        match self.debugger().halted() {
            _ if self.event_loop.connection.is_some() => State::Debugged,
            Some((_, Halt::Crash(..))) => State::Crashed,
            _ if !self.debugger().is_capturing() && !self.debugger().processes().is_empty() => {
                State::Stopped
            }
            Some((_, Halt::AtStart)) => State::Held,
            None => State::Running,
        }
    }

    fn status(&mut self, pid: Pid) -> Rank {
        let program = self.debugger().host().executable(pid).unwrap_or_default();
        Rank {
            pid: pid.as_raw(),
            state: self.state(),
            program: program.to_string_lossy().into(),
            ..self.rank.clone()
        }
    }

    /// Tells the user when the program begins to wait, and lets it go when nobody has come.
    fn mind_deadline(&mut self) {
        let focus = self.debugger().focus();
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
            || is_told_to_end(root) && namespace::relative(root, "TracerPid").is_some()
        {
            self.say(if is_overdue {
                "goes on, since no gdb has come"
            } else {
                "goes on, to take a signal"
            });
            self.debugger().let_go();
            self.event_loop.limit_wait(None);
        }
    }

    fn announce_wait(&mut self, pid: Pid) {
        let what = match self.debugger().halted().filter(|(halted, _)| *halted == pid) {
            Some((_, Halt::AtStart)) => "is held at its start".into(),
            Some((_, Halt::Crash(_, signal))) => format!("has crashed with {signal}"),
            None => "has lost its gdb".into(),
        };
        let Rank { rank, node, .. } = &self.rank;
        self.say(&format!(
            "(pid {pid} on {node}) {what}, and waits {} for:\n  {}",
            humantime::format_duration(self.settings.wait),
            gdb_command(&format!("connect --job {} --rank {rank}", self.rank.launch()))
        ));
    }

    /// With no gdb there, takes a snapshot at a program's crash, and at a check's first report.
    fn watch(&mut self) {
        let is_alone = self.event_loop.connection.is_none();
        let Some(destination) = self.settings.snapshots.as_ref().filter(|_| is_alone) else {
            return;
        };
        let Some((thread, incident)) = self.event_loop.session.debugger().capture_faults() else {
            return;
        };
        self.event_loop.session.show_messages(false);
        let (rank, debugger) = (&self.rank, self.event_loop.session.debugger());
        let taken =
            destination.take(debugger, thread, rank, &mut |line| say(rank, &format!("is {line}")));
        let what = match incident {
            CaptureEvent::Crash(signal) => format!("has crashed with {signal}"),
            CaptureEvent::CheckFailed => "has failed a check".into(),
        };
        let what = format!("(pid {} on {}) {what}", thread.pid, rank.node);
        self.say(&match taken {
            Ok((path, summary)) => {
                format!("{what}, and left a snapshot ({summary}):\n  {}", open_command(&path))
            }
            Err(error) => format!("{what}, but {error}"),
        });
        if incident == CaptureEvent::CheckFailed {
            self.debugger().resume_capture();
        } else if self.debugger().supervision.holds_crashes {
            self.mind_deadline();
        } else {
            self.debugger().release_processes();
            self.event_loop.session.show_messages(false);
        }
    }

    fn say(&self, text: &str) {
        say(&self.rank, text);
    }
}

fn say(rank: &Rank, text: &str) {
    tell(&printable(&format!("wavestub: rank {} of job {} {text}\n", rank.rank, rank.launch())));
}
