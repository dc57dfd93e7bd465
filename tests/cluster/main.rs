//! `run`, `ps`, `connect` and `stacks`, with real launchers and containers.
//!
//! Each test is run again in namespaces of its own, where it has only loopback, sees no other
//! test's ranks, and leaves no daemon behind.

mod containers;
mod harm;
mod launchers;
mod python;
mod real_programs;
mod reconnection;
mod run;
mod site;
#[path = "../support/mod.rs"]
mod support;

use std::process::{Command, exit};

use support::trial::{self, Outcome, Skip};

type Test = (&'static str, fn() -> Outcome);

/// Names the test that this process is to be.
const INSIDE: &str = "WAVESTUB_TEST_INSIDE";
const SKIPPED: i32 = 77;

fn main() {
    let all = [
        launchers::TESTS,
        containers::TESTS,
        reconnection::TESTS,
        run::TESTS,
        harm::TESTS,
        python::TESTS,
        real_programs::TESTS,
    ]
    .concat();
    if let Ok(chosen) = std::env::var(INSIDE) {
        let (_, test) = all.iter().find(|(name, _)| *name == chosen).unwrap();
        site::prepare();
        if let Err(Skip(why)) = test() {
            print!("{why}");
            exit(SKIPPED);
        }
        return;
    }
    let trial = |&(name, _): &Test| {
        trial::trial(name.trim_start_matches("cluster::").into(), move || isolate(name))
    };
    trial::run(all.iter().map(trial).collect())
}

fn isolate(name: &str) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new("timeout");
    command.args([
        "--signal=KILL",
        &(3 * support::settings::timeout().as_secs()).to_string(),
        "unshare",
    ]);
    command.args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"));
    command.args(site::NAMESPACES).args(["--net", "sh", "-c", r#""$0"; exit"#]);
    command.arg(std::env::current_exe().unwrap()).env(INSIDE, name);
    command.env(site::DIRECTORY, directory.path());
    command.env("WAVESTUB_RECORDS", directory.path().join("records"));
    command.env("WAVESTUB_SSH", format!("ssh -F {}/ssh_config", directory.path().display()));
    // Slurm's commands wait a minute for a file that is named and absent.
    command
        .envs(name.contains("slurm").then(|| ("SLURM_CONF", directory.path().join("slurm.conf"))));
    let output = command.output().unwrap();
    let [text, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    if output.status.code() == Some(SKIPPED) {
        return Err(Skip(text.into()));
    }
    assert!(output.status.success(), "{text}{errors}");
    Ok(())
}
