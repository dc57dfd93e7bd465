//! The server as a gdbserver, where GDB's own suite (`scripts/gdb-suite`) does not reach.

mod access;
mod command_line;
mod features;
mod modes;
mod packets;
#[path = "../support/mod.rs"]
mod support;

use support::client::{Client, Feature};
use support::gdb::Gdb;
use support::program::Program;
use support::server::Debuggee;
use support::settings;
use support::trial::{self, Outcome, Skip};

type Test = (&'static str, fn(&Client) -> Outcome);

/// Lists functions under their own names.
macro_rules! tests {
    ($($function:ident),* $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($function)), $function)),*]
    };
}
use tests;

fn main() {
    let clients = Client::all();
    // These need XML, which conda-forge's builds lack.
    let with_xml = || clients.iter().filter(|client| !client.name.starts_with("conda"));
    let with_each = [features::TESTS, modes::TESTS].into_iter().flatten();
    let with_one = [access::TESTS, command_line::TESTS, packets::TESTS].into_iter().flatten();
    let pairs = with_each
        .flat_map(|test| with_xml().map(move |client| (test, client)))
        .chain(with_one.map(|test| (test, &clients[0])));
    let trials = pairs.map(|(&(name, test), client)| {
        let name = format!("{}/{}", name.trim_start_matches("gdbserver::"), client.name);
        let client = client.clone();
        trial::trial(name, move || client.require(Feature::Xml).and_then(|()| test(&client)))
    });
    trial::run(trials.collect())
}

/// Builds a source of `tests/programs`.
fn debuggee(source: &str) -> Result<Debuggee, Skip> {
    build(&Program::new(source))
}

fn build(program: &Program) -> Result<Debuggee, Skip> {
    let debuggee = Debuggee::new(program)?;
    if settings::build_only() {
        return Err(Skip("built only".into()));
    }
    Ok(debuggee)
}

fn need_root() -> Outcome {
    match nix::unistd::geteuid().is_root() {
        true => Ok(()),
        false => Err(Skip("it takes root".into())),
    }
}

/// Shows that a connection to `host/basics.c` works.
fn run_basics(gdb: &mut Gdb, address: &str) {
    gdb.run(&format!("target remote {address}"));
    gdb.run("break make_pair");
    gdb.check("continue", &[r"make_pair \(first=13\)"]);
    gdb.check("continue", &["exited normally"]);
}
