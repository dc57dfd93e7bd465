//! The AMD back end and the software GPU against AMD's own libraries and header. See `docs/internals/back-ends.md`.

mod header;
mod kfd;
mod mishaps;
#[allow(dead_code, reason = "the other rigs are not used here")]
#[path = "../player/mod.rs"]
mod player;
mod real;
mod sessions;
mod software;
#[path = "../support/mod.rs"]
mod support;
mod transcripts;

use std::process::Command;

use support::client::Client;
use support::suite::SID;
use support::trial::{self, Outcome, Skip};

/// Set in a copy of this program that runs on the library's own libc.
const INSIDE: &str = "WAVESTUB_TEST_INSIDE";

fn main() {
    if let Ok(name) = std::env::var(INSIDE) {
        return real::TESTS.iter().filter(|(other, _)| *other == name).for_each(|(_, test)| test());
    }
    let inside = real::TESTS.map(|(name, _)| trial::trial(name.into(), move || run_inside(name)));
    let outside = [
        trial::trial("header".into(), header::check),
        trial::trial("server_attaches_with_no_device".into(), real::server_attaches_with_no_device),
    ];
    let client = &Client::all()[0];
    let played = [
        sessions::trials(client),
        mishaps::trials(client),
        software::trials(client),
        transcripts::trials(client),
    ]
    .into_iter()
    .flatten();
    trial::run(outside.into_iter().chain(inside).chain(played).collect())
}

/// Runs the program that is its next argument with sid's libraries.
fn on_sid() -> Result<Command, Skip> {
    let wrapper = SID.wrapper()?;
    let mut command = Command::new(&wrapper[0]);
    command.args(&wrapper[1..]);
    Ok(command)
}

fn run_inside(name: &str) -> Outcome {
    let output =
        on_sid()?.arg(std::env::current_exe().unwrap()).env(INSIDE, name).output().unwrap();
    assert!(
        output.status.success(),
        "{}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
