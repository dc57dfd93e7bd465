//! Starting, attaching to, leaving and killing programs.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::text::{hex, number, unhex_os};
use super::threads::parse_pid;
use super::{Ending, Failure, Reply, Required, Session, ok, refusal, say};
use crate::debugger::{self, Action, Report, Selector};
use crate::host::linux::quote;
use crate::host::{Argument, Launch, Pid};
use crate::logging::{printable, tell};

/// How the next program will be started.
#[derive(Clone, Debug, Default)]
pub struct Startup {
    pub launch: Launch,
    /// The server stands in for gdb's own way of running programs: it shares gdb's terminal, and
    /// `run >FILE` redirects.
    pub is_local: bool,
    /// It prints none of gdbserver's lines.
    pub is_silent: bool,
    /// Each client begins with lanes listed as threads.
    pub lists_lanes: bool,
    /// The server ends with its first connection.
    pub is_single_use: bool,
}

impl Startup {
    /// Whether the server's standard error reaches the user of gdb.
    pub(super) fn shows_errors(&self) -> bool {
        self.is_local || self.launch.console == crate::host::Console::Stderr
    }

    pub(super) fn change(&mut self, setting: &str, value: &str) -> Reply {
        let launch = &mut self.launch;
        let flag = || number(value).filter(|value| *value <= 1).map(|value| value == 1).required();
        match setting {
            "QStartupWithShell" => launch.through_shell = flag()?,
            "QDisableRandomization" => launch.randomize_addresses = !flag()?,
            "QSetWorkingDir" => {
                let directory = unhex_os(value).required()?;
                launch.directory = (!directory.is_empty()).then(|| expand_home(directory.as_ref()));
            }
            "QEnvironmentReset" => launch.environment = std::env::vars_os().collect(),
            "QEnvironmentUnset" => {
                let name = unhex_os(value).required()?;
                launch.environment.retain(|(other, _)| *other != name);
            }
            "QEnvironmentHexEncoded" => {
                let mut name = unhex_os(value).required()?.into_vec();
                let value = name.split_off(name.iter().position(|byte| *byte == b'=').required()?);
                let name = OsString::from_vec(name);
                launch.environment.retain(|(other, _)| *other != name);
                launch.environment.push((name, OsString::from_vec(value[1..].to_vec())));
            }
            _ => return Err(Failure::Unknown),
        }
        ok()
    }
}

/// Replaces a leading `~` or `~USER`, as a shell would.
pub(super) fn expand_home(path: &Path) -> PathBuf {
    let mut parts = path.iter();
    let home = match parts.next().and_then(|first| first.to_str()?.strip_prefix('~')) {
        Some("") => std::env::home_dir(),
        Some(name) => nix::unistd::User::from_name(name).ok().flatten().map(|user| user.dir),
        None => None,
    };
    home.map_or(path.into(), |home| home.iter().chain(parts).collect())
}

/// gdb before 18 splits `run`'s arguments itself, after which a redirection is one more word.
fn is_redirection(word: &OsString) -> bool {
    let word = word.as_bytes();
    let operator = word
        .strip_prefix(b"&")
        .or_else(|| word.strip_prefix(b"1"))
        .or_else(|| word.strip_prefix(b"2"))
        .unwrap_or(word);
    let rest = [&b">>"[..], b">&", b">", b"<"].iter().find_map(|sign| operator.strip_prefix(*sign));
    rest.is_some_and(|file| {
        file.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-~".contains(byte))
    })
}

impl Session {
    /// Writes one of the lines that gdbserver keeps its user informed with.
    pub fn announce(&self, line: &str) {
        if !self.startup.is_silent {
            tell(&format!("{}\n", printable(line)));
        }
    }

    /// Starts the program that the command line or the client last named.
    pub fn launch(&mut self) -> debugger::Result<Report> {
        if let Some(reason) = self.debugger().refusal_to_run() {
            return Err(debugger::Error::Refused(reason.into()));
        }
        let mut launch = self.startup.launch.clone();
        if launch.program.is_empty() {
            return Err(debugger::Error::Refused(
                "No program to debug; name one with `set remote exec-file`".into(),
            ));
        }
        // A bare name means the file in the server's directory, before any in `PATH`.
        if !launch.program.as_bytes().contains(&b'/') && Path::new(&launch.program).is_file() {
            launch.program =
                std::path::absolute(&launch.program).map_or(launch.program, Into::into);
        }
        let name = launch.program.to_string_lossy().into_owned();
        let report = self.debugger().launch(launch)?;
        self.announce(&format!("Process {name} created; pid = {}", report.thread.pid()));
        self.show_messages(false);
        Ok(report)
    }

    pub fn attach_to(&mut self, pid: Pid) -> debugger::Result<Option<Report>> {
        let report = self.debugger().attach(pid)?;
        self.announce(&format!("Attached; pid = {pid}"));
        self.show_messages(false);
        Ok(report)
    }

    /// Not every gdb shows why a program could not be had.
    fn announce_failure<T>(&self, result: debugger::Result<T>) -> debugger::Result<T> {
        result.inspect_err(|error| tell(&format!("{}\n", printable(&error.to_string()))))
    }

    fn need_room(&mut self) -> Result<(), Failure> {
        let has_room = self.connection.extended && self.connection.multiprocess
            || self.debugger().processes().is_empty();
        if has_room { Ok(()) } else { Err(refusal("Already debugging a process")) }
    }

    pub(super) fn run(&mut self, packet: &str) -> Reply {
        self.need_room()?;
        let words =
            packet.split(';').skip(1).map(unhex_os).collect::<Option<Vec<_>>>().required()?;
        let mut words = words.into_iter();
        let (is_whole, is_local) = (self.connection.one_argument_string, self.startup.is_local);
        let launch = &mut self.startup.launch;
        if let Some(program) = words.next().filter(|program| !program.is_empty()) {
            launch.program = program;
        }
        // One that was on the server's command line has been through the user's shell already.
        let is_new = |word: &OsString| !launch.arguments.contains(&Argument::Literal(word.clone()));
        let argument = |word| match is_whole || is_local && is_redirection(&word) && is_new(&word) {
            true => Argument::Shell(word),
            false => Argument::Literal(word),
        };
        launch.arguments = words.map(argument).collect();
        let result = self.launch();
        let report = self.announce_failure(result)?;
        say(self.stop_reply(report))
    }

    pub(super) fn describe_program(&mut self) -> Reply {
        // gdb 18 would take the answer in place of the arguments that it was started with.
        if self.startup.is_local {
            return Err(Failure::Unknown);
        }
        let launch = &self.startup.launch;
        if launch.program.is_empty() {
            return say("U");
        }
        let words = launch.arguments.iter().map(|argument| match argument {
            Argument::Literal(word) => quote(word),
            Argument::Shell(text) => text.clone(),
        });
        let arguments = words.collect::<Vec<_>>().join(" ".as_ref());
        say(format!("S;{};{};", hex(launch.program.as_bytes()), hex(arguments.as_bytes())))
    }

    pub(super) fn attach(&mut self, pid: &str) -> Reply {
        self.need_room()?;
        self.connection.takes_stops = true;
        let result = self.attach_to(parse_pid(pid)?);
        self.announce_failure(result)?.map_or_else(ok, |report| say(self.stop_reply(report)))
    }

    /// A client without multiprocess support names no process, or makes one up.
    fn process_named(&mut self, pid: &str) -> Result<Pid, Failure> {
        if self.connection.multiprocess && !pid.is_empty() {
            parse_pid(pid)
        } else {
            let ended = self.debugger().unreported_exits().next();
            Ok(self.selected().map(|id| id.pid).or_else(|error| ended.ok_or(error))?)
        }
    }

    pub(super) fn was_attached(&mut self, pid: &str) -> Reply {
        let pid = self.process_named(pid)?;
        say(if self.debugger().was_attached(pid)? { "1" } else { "0" })
    }

    pub(super) fn detach(&mut self, arguments: &str) -> Reply {
        let pid = self.process_named(arguments.trim_start_matches(';'))?;
        let was_launched = self.debugger().was_attached(pid) == Ok(false);
        let is_last = !self.connection.extended && self.debugger().processes() == [pid];
        if is_last && !self.startup.is_single_use && self.debugger().has_lasting_commands(pid) {
            self.announce(
                "Persistent commands are present, leaving gdbserver attached to the process",
            );
            self.connection.takes_stops = false;
            self.connection.left_running = Some(pid);
            self.debugger().resume(&[Action::continuing(Selector::Process(pid), None)]);
            return ok();
        }
        self.announce(&format!("Detaching from process {pid}"));
        self.debugger().detach(pid)?;
        self.connection.old_stops.retain(|report| report.thread.pid() != pid);
        if !self.connection.extended && self.debugger().processes().is_empty() {
            self.ending = Some(Ending::Detached { was_launched: was_launched.then_some(pid) });
        }
        ok()
    }

    pub(super) fn kill(&mut self, pid: &str) -> Reply {
        let pid = self.process_named(pid)?;
        self.debugger().kill(pid)?;
        self.connection.old_stops.retain(|report| report.thread.pid() != pid);
        ok()
    }

    fn kill_everything(&mut self) -> debugger::Result<()> {
        self.debugger().processes().into_iter().try_for_each(|pid| self.debugger().kill(pid))
    }

    pub(super) fn kill_all(&mut self) -> Reply {
        self.announce("Killing all inferiors");
        let _ = self.kill_everything();
        self.ending = (!self.connection.extended).then_some(Ending::Exit);
        Ok(None)
    }

    pub(super) fn restart(&mut self) -> Reply {
        if !self.connection.extended {
            return Err(Failure::Unknown);
        }
        self.announce("GDBserver restarting");
        let result = self.kill_everything().and_then(|()| self.launch());
        let _ = self.announce_failure(result);
        Ok(None)
    }
}
