//! Plays seeded random commands, and checks every hit and value against a model of the kernel.
//!
//! The commands are `continue`, steps, interrupts, thread listings and changes of lane and wave,
//! among breakpoints, conditions, `dprintf` and watchpoints. Whatever their order:
//!
//! - Each active lane meets each `dprintf`, Python `stop` and ignore count once.
//! - A breakpoint stops once in each wave that has a lane for it, unless the server says that it ran
//!   the wave past. One that shares its line may stop in each such lane, but in none twice.
//! - A watchpoint reports each access to its own copy, with the lane that made it in focus.
//! - A variable, or an address that was saved, shows its own lane's value.
//!
//! The cases that the manual lists as needing the script are judged only with it.
//!
//! `WAVESTUB_TEST_SEEDS` says how many sessions each mode plays, from `WAVESTUB_TEST_SEED` on. A
//! seed fixes the breakpoints and the choices, but not the moment at which an interrupt arrives.

mod breakpoints;
mod connection;
mod kernel;
mod player;
mod watchpoints;

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Instant;

use tempfile::NamedTempFile;

use self::connection::Connection;
use self::player::Player;
use crate::support::client::{Client, Feature};
use crate::support::mi::Mi;
use crate::support::random::Random;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] =
    named![all_stop, all_stop_with_script, non_stop, non_stop_with_script];

/// How many sessions each mode plays unless more are asked for.
const SEEDS: u64 = 3;

#[derive(Clone, Copy, Debug)]
struct Mode {
    non_stop: bool,
    /// Whether gdb has loaded the output of `wavestub gdbinit`.
    has_script: bool,
}

/// How much has been checked.
#[derive(Debug, Default)]
struct Totals {
    breakpoint_stops: usize,
    watchpoint_stops: usize,
    printed: usize,
    steps: usize,
    interrupts: usize,
    values: usize,
}

fn all_stop(client: &Client) -> Outcome {
    play_seeds(client, Mode { non_stop: false, has_script: false })
}

fn all_stop_with_script(client: &Client) -> Outcome {
    play_seeds(client, Mode { non_stop: false, has_script: true })
}

fn non_stop(client: &Client) -> Outcome {
    play_seeds(client, Mode { non_stop: true, has_script: false })
}

fn non_stop_with_script(client: &Client) -> Outcome {
    play_seeds(client, Mode { non_stop: true, has_script: true })
}

fn play_seeds(client: &Client, mode: Mode) -> Outcome {
    if settings::gpu() != "sim" {
        return Err(Skip("only the software GPU can watch shared memory".into()));
    }
    let program = debuggee(kernel::FILE)?;
    client.require(Feature::Xml)?;
    client.require(Feature::Python)?;
    let script = NamedTempFile::new().unwrap();
    server::save_gdbinit(script.path());

    let count = std::env::var("WAVESTUB_TEST_SEEDS");
    let count = count.map_or(SEEDS, |count| count.parse().expect("a whole number"));
    let (start, first) = (Instant::now(), settings::first_seed());
    let (mut totals, mut failed) = (Totals::default(), vec![]);
    for seed in first..first + count {
        let mut history = vec![];
        let session =
            || play(client, &program, script.path(), mode, seed, &mut totals, &mut history);
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(session)) {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            let problem = text.split("\n--- output ---").next().unwrap_or_default();
            let history = history.join("\n");
            println!("\nseed {seed}, {mode:?}:\n{history}\nseed {seed} FAILED: {problem}");
            failed.push(seed);
        }
    }
    let seconds = start.elapsed().as_secs();
    println!("\n{count} seeds from {first}, {mode:?}, in {seconds} s: {totals:?}");
    assert!(failed.is_empty(), "{} of {count} seeds failed: {failed:?}", failed.len());
    assert!(totals.values > 0, "nothing was checked");
    Ok(())
}

/// Plays one session. A wrong value, a hang or a crash is a panic.
fn play(
    client: &Client,
    program: &Debuggee,
    script: &Path,
    mode: Mode,
    seed: u64,
    totals: &mut Totals,
    history: &mut Vec<String>,
) {
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut command = client.command().unwrap();
    command.arg(&program.path);
    let mut gdb = Connection::new(Mi::spawn(command), history);
    gdb.request("-gdb-set sysroot /");
    gdb.request(&format!("-gdb-set non-stop {}", u8::from(mode.non_stop)));
    if mode.has_script {
        gdb.execute("", &format!("source {}", script.display()));
    }
    gdb.request(&format!("-target-select remote {}", server.address));
    // Each mode makes other choices from the same seed.
    let random = Random(seed << 2 | u64::from(mode.non_stop) << 1 | u64::from(mode.has_script));
    Player::new(gdb, mode, random, totals).play(&mut server.process);
}
