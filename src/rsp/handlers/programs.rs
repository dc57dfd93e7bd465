//! Starting, attaching to, leaving and killing programs.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::context::Context;
use super::stops::stop_reply;
use crate::debugger::{self, Action, Debugger, Report, Selector};
use crate::host::linux::quote;
use crate::host::{Argument, Launch, Pid};
use crate::logging::{printable, tell};
use crate::rsp::codec::reply::{Failure, Reply, Required, ok, refusal, say};
use crate::rsp::codec::text::{hex, number, unhex_os};
use crate::rsp::codec::thread_ids::parse_pid;
use crate::rsp::connection::Ending;
use crate::rsp::options::Startup;
use crate::rsp::stub::Target;

/// The packets that set how the next program will be started.
pub fn configure_launch(launch: &mut Launch, setting: &str, value: &str) -> Reply {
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

/// Replaces a leading `~` or `~USER`, as a shell would.
pub fn expand_home(path: &Path) -> PathBuf {
    let mut parts = path.iter();
    let home = match parts.next().and_then(|first| first.to_str()?.strip_prefix('~')) {
        Some("") => std::env::home_dir(),
        Some(name) => nix::unistd::User::from_name(name).ok().flatten().map(|user| user.dir),
        None => None,
    };
    home.map_or(path.into(), |home| home.iter().chain(parts).collect())
}

/// Whether an argument looks like a redirection. gdb before 18 splits `run`'s arguments itself,
/// after which a redirection is one more word.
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

/// Starts the program that the command line or the client last named.
pub fn launch(context: &mut Context) -> debugger::Result<Report> {
    if let Some(reason) = context.target.debugger.refusal_to_run() {
        return Err(debugger::Error::Refused(reason.into()));
    }
    let mut launch = context.startup.launch.clone();
    if launch.program.is_empty() {
        return Err(debugger::Error::Refused(
            "No program to debug; name one with `set remote exec-file`".into(),
        ));
    }
    // A bare name means the file in the server's directory, before any in `PATH`.
    if !launch.program.as_bytes().contains(&b'/') && Path::new(&launch.program).is_file() {
        launch.program = std::path::absolute(&launch.program).map_or(launch.program, Into::into);
    }
    let name = launch.program.to_string_lossy().into_owned();
    let report = context.target.debugger.launch(launch)?;
    context.startup.announce(&format!("Process {name} created; pid = {}", report.thread.pid()));
    context.show_messages(false);
    Ok(report)
}

pub fn attach_to(context: &mut Context, pid: Pid) -> debugger::Result<Option<Report>> {
    let report = context.target.debugger.attach(pid)?;
    context.startup.announce(&format!("Attached; pid = {pid}"));
    context.show_messages(false);
    Ok(report)
}

/// Prints why a program could not be started or attached to, since not every gdb shows that.
fn announce_failure<T>(result: debugger::Result<T>) -> debugger::Result<T> {
    result.inspect_err(|error| tell(&format!("{}\n", printable(&error.to_string()))))
}

/// Refuses a second process unless the client can debug several.
fn need_room(context: &mut Context) -> Result<(), Failure> {
    let features = context.connection.features;
    let has_room = (features.extended && features.multiprocess)
        || context.target.debugger.processes().is_empty();
    if has_room { Ok(()) } else { Err(refusal("Already debugging a process")) }
}

pub fn run(context: &mut Context, packet: &str) -> Reply {
    need_room(context)?;
    let words = packet.split(';').skip(1).map(unhex_os).collect::<Option<Vec<_>>>().required()?;
    let mut words = words.into_iter();
    let is_whole = context.connection.features.one_argument_string;
    let is_local = context.startup.is_local;
    let next = &mut context.startup.launch;
    if let Some(program) = words.next().filter(|program| !program.is_empty()) {
        next.program = program;
    }
    // An argument that was on the server's command line has been through the user's shell already.
    let is_new = |word: &OsString| !next.arguments.contains(&Argument::Literal(word.clone()));
    let argument = |word| {
        if is_whole || (is_local && is_redirection(&word) && is_new(&word)) {
            Argument::Shell(word)
        } else {
            Argument::Literal(word)
        }
    };
    next.arguments = words.map(argument).collect();
    let result = launch(context);
    let report = announce_failure(result)?;
    say(stop_reply(context, report))
}

pub fn describe_program(startup: &Startup) -> Reply {
    // gdb 18 would take the answer in place of the arguments that it was started with.
    if startup.is_local {
        return Err(Failure::Unknown);
    }
    let launch = &startup.launch;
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

pub fn attach(context: &mut Context, pid: &str) -> Reply {
    need_room(context)?;
    context.connection.stops.are_wanted = true;
    let result = attach_to(context, parse_pid(pid).required()?);
    announce_failure(result)?.map_or_else(ok, |report| say(stop_reply(context, report)))
}

/// The process that a packet means. A client without multiprocess support names none, or makes
/// one up.
fn process_named(context: &mut Context, pid: &str) -> Result<Pid, Failure> {
    if context.connection.features.multiprocess && !pid.is_empty() {
        parse_pid(pid).required()
    } else {
        let ended = context.target.debugger.unreported_exits().next();
        Ok(context.target.selected().map(|id| id.pid).or_else(|error| ended.ok_or(error))?)
    }
}

pub fn was_attached(context: &mut Context, pid: &str) -> Reply {
    let pid = process_named(context, pid)?;
    say(if context.target.debugger.was_attached(pid)? { "1" } else { "0" })
}

pub fn detach(context: &mut Context, arguments: &str) -> Reply {
    let pid = process_named(context, arguments.trim_start_matches(';'))?;
    let Context { target: Target { debugger, .. }, connection, startup, .. } = context;
    let was_launched = debugger.was_attached(pid) == Ok(false);
    let is_last = !connection.features.extended && debugger.processes() == [pid];
    if is_last && !startup.is_single_use && debugger.has_lasting_commands(pid) {
        startup
            .announce("Persistent commands are present, leaving gdbserver attached to the process");
        connection.stops.are_wanted = false;
        connection.left_running = Some(pid);
        debugger.resume(&[Action::continuing(Selector::Process(pid), None)]);
        return ok();
    }
    startup.announce(&format!("Detaching from process {pid}"));
    debugger.detach(pid)?;
    connection.stops.backlog.retain(|report| report.thread.pid() != pid);
    if !connection.features.extended && debugger.processes().is_empty() {
        connection.ending = Some(Ending::Detached { was_launched: was_launched.then_some(pid) });
    }
    ok()
}

pub fn kill(context: &mut Context, pid: &str) -> Reply {
    let pid = process_named(context, pid)?;
    context.target.debugger.kill(pid)?;
    context.connection.stops.backlog.retain(|report| report.thread.pid() != pid);
    ok()
}

fn kill_everything(debugger: &mut Debugger) -> debugger::Result<()> {
    debugger.processes().into_iter().try_for_each(|pid| debugger.kill(pid))
}

pub fn kill_all(context: &mut Context) -> Reply {
    context.startup.announce("Killing all inferiors");
    let _ = kill_everything(&mut context.target.debugger);
    if !context.connection.features.extended {
        context.connection.ending = Some(Ending::Exit);
    }
    Ok(None)
}

pub fn restart(context: &mut Context) -> Reply {
    if !context.connection.features.extended {
        return Err(Failure::Unknown);
    }
    context.startup.announce("GDBserver restarting");
    let result = kill_everything(&mut context.target.debugger).and_then(|()| launch(context));
    let _ = announce_failure(result);
    Ok(None)
}
