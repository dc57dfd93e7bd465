//! Our binding against AMD's real amd-dbgapi and its header, as far as they go with no GPU.

mod header;
mod real;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::Command;

use support::settings;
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
    trial::run(outside.into_iter().chain(inside).collect())
}

/// Where Debian sid's packages are unpacked.
fn sid() -> Result<PathBuf, Skip> {
    let unpacked = settings::tool_cache().join("amd-dbgapi");
    let is_whole = unpacked.join("bin/amd-dbgapi-dev").exists();
    is_whole.then(|| unpacked.join("root/usr")).ok_or_else(|| trial::missing("amd-dbgapi"))
}

/// Runs the program that is its next argument with sid's libraries.
fn on_sid() -> Result<Command, Skip> {
    let libraries = sid()?.join("lib/x86_64-linux-gnu");
    let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    command.arg("--library-path").arg(libraries);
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
