//! The server as a gdbserver, where GDB's own suite (`scripts/ci/gdb-suite`) does not reach.

mod access;
mod attaching;
mod command_line;
mod endings;
mod faults;
mod features;
mod modes;
mod names;
mod packets;
mod relay;
#[path = "../support/mod.rs"]
mod support;

use support::client::{Client, Feature};
use support::gdb::Gdb;
use support::program::Program;
use support::server::Debuggee;
use support::trial::{self, Outcome, Skip};

type Test = (&'static str, fn(&Client) -> Outcome);

fn main() {
    let clients = Client::all();
    // These need XML, which conda-forge's builds lack.
    let with_xml = || clients.iter().filter(|client| !client.name.starts_with("conda"));
    let with_each = [features::TESTS, modes::TESTS].into_iter().flatten();
    let with_one = [
        access::TESTS,
        attaching::TESTS,
        command_line::TESTS,
        endings::TESTS,
        names::TESTS,
        packets::TESTS,
    ];
    let with_one = with_one.into_iter().flatten();
    let pairs = with_each
        .flat_map(|test| with_xml().map(move |client| (test, client)))
        .chain(with_one.map(|test| (test, &clients[0])));
    let trials = pairs.map(|(&(name, test), client)| {
        let name = format!("{}/{}", name.trim_start_matches("gdbserver::"), client.name);
        let client = client.clone();
        trial::trial(name, move || client.require(Feature::Xml).and_then(|()| test(&client)))
    });
    trial::run(trials.chain(faults::trials(&clients[0])).collect())
}

/// Builds a source of `tests/programs`.
fn debuggee(source: &str) -> Result<Debuggee, Skip> {
    Debuggee::to_run(&Program::new(source))
}

/// Shows that a connection to `host/basics.c` works.
fn run_basics(gdb: &mut Gdb, address: &str) {
    gdb.run(&format!("target remote {address}"));
    gdb.run("break make_pair");
    gdb.check("continue", &[r"make_pair \(first=13\)"]);
    gdb.check("continue", &["exited normally"]);
}
