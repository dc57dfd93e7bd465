//! The command line.

mod connect;
mod daemon;
mod doctor;
mod gdb;
mod keeper;
mod link;
mod options;
mod ranks;
mod run;
mod selftest;
mod serve;
mod snapshots;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand as _};

use crate::gpu::{Check, Kind, Request};
use crate::host::linux::quote;
use crate::logging;
use crate::rsp::printable;

/// A failure that ends the server. The text is shown to the user.
type Result<T> = std::result::Result<T, String>;

/// How long a stopped program waits for a gdb.
const DEFAULT_WAIT: &str = "10m";

#[derive(Debug, Parser)]
#[command(name = "wavestub")]
enum Subcommand {
    Doctor(doctor::Options),
    Run(run::Options),
    Ps(ranks::Ps),
    Connect(connect::Options),
    Stacks(ranks::Stacks),
    Open(snapshots::Options),
}

pub fn main() -> ExitCode {
    logging::start();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let result = match arguments.get(1).and_then(|first| first.to_str()) {
        Some("gdb") => gdb::run(&arguments[2..]),
        Some("gdbinit") if arguments.len() > 2 => Err("usage: wavestub gdbinit".into()),
        Some("gdbinit") => print(&gdb::script()),
        Some(name) if Subcommand::has_subcommand(name) => subcommand(&arguments),
        _ => options::run(&arguments),
    };
    result.unwrap_or_else(|error| {
        logging::tell(&format!("{}\n", printable(error.trim_end())));
        ExitCode::FAILURE
    })
}

fn subcommand(arguments: &[OsString]) -> Result<ExitCode> {
    match Subcommand::try_parse_from(arguments) {
        Ok(Subcommand::Doctor(options)) => doctor::run(&options),
        Ok(Subcommand::Run(options)) => run::run(&options),
        Ok(Subcommand::Ps(options)) => ranks::ps(&options),
        Ok(Subcommand::Connect(options)) => connect::run(&options),
        Ok(Subcommand::Stacks(options)) => ranks::stacks(&options),
        Ok(Subcommand::Open(options)) => snapshots::open(&options),
        Err(error) if error.use_stderr() => Err(error.to_string()),
        Err(help) => print(&help.to_string()),
    }
}

fn gpu_request(kind: Kind, checks: &[Check]) -> Result<Request> {
    Request::new(kind, checks.into()).map_err(|error| format!("wavestub: {error}"))
}

/// A bare number is seconds.
fn parse_time(text: &str) -> Result<Duration> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.map(|time| time.min(LONGEST)).map_err(|_| "expected a time, such as 90s, 10m or 2h".into())
}

/// Quoted only if a shell needs that.
fn shell_word(word: &OsStr) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let plain = word.to_str().filter(|word| word.chars().all(is_safe));
    plain.map_or_else(|| quote(word).to_string_lossy().into(), Into::into)
}

/// For a shell: starts gdb on this wavestub with these arguments.
fn gdb_command(arguments: &str) -> String {
    let ours = std::env::current_exe().unwrap_or("wavestub".into());
    let target = format!("target remote | {} {arguments}", shell_word(ours.as_os_str()));
    format!("gdb -ex {}", quote(target.as_ref()).display())
}

fn print(text: &str) -> Result<ExitCode> {
    let written = std::io::stdout().write_all(text.as_bytes());
    written.map(|()| ExitCode::SUCCESS).map_err(|error| format!("cannot print: {error}"))
}
