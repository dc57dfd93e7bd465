//! The command line: arguments, help, and the wiring of each command to the layers below.

mod common;
mod completions;
mod connect;
mod doctor;
mod gdb;
mod gdbserver;
mod help;
mod man;
mod options;
mod ranks;
mod run;
mod selftest;
mod snapshots;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::gpu::{HELPER_VARIABLE, VENDORS};
use crate::logging;
use crate::logging::printable;
pub use options::{Invocation, definition};
use options::{Subcommand, definition_without_operands};

/// A failure that ends the server. The text is shown to the user.
type Result<T> = std::result::Result<T, String>;

pub fn main() -> ExitCode {
    logging::start();
    let name = std::env::var(HELPER_VARIABLE).unwrap_or_default();
    if let Some(helper) = VENDORS.iter().find(|it| it.name == name).and_then(|it| it.helper) {
        helper();
        return ExitCode::SUCCESS;
    }
    let arguments: Vec<OsString> = std::env::args_os().collect();
    Invocation::parse(&arguments).and_then(carry_out).unwrap_or_else(|error| {
        logging::tell(&format!("{}\n", printable(error.trim_end())));
        ExitCode::FAILURE
    })
}

fn carry_out(invocation: Invocation) -> Result<ExitCode> {
    match invocation {
        Invocation::Print(text) => print(&text),
        Invocation::Server(options, form) => gdbserver::run(&options, form),
        Invocation::Selftest(options) => gdbserver::test(&options),
        Invocation::Subcommand(subcommand) => match subcommand {
            Subcommand::Gdb(options) => gdb::run(options),
            Subcommand::Doctor(options) => doctor::run(&options),
            Subcommand::Run(options) => run::run(&options),
            Subcommand::Ps(options) => ranks::ps(&options),
            Subcommand::Connect(options) => connect::run(&options),
            Subcommand::Stacks(options) => ranks::stacks(&options),
            Subcommand::Open(options) => snapshots::open(&options),
            Subcommand::Gdbinit => print(&gdb::script()),
            Subcommand::Man => man::run(),
            Subcommand::Completions(options) => {
                print(&completions::script(&options, definition_without_operands()))
            }
        },
    }
}

/// A reader that has seen enough, as `head` does, is no failure.
fn print(text: &str) -> Result<ExitCode> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("wavestub: cannot print: {error}"))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
