//! Plays seeded random commands, and checks each value that gdb shows against the program's source.

mod model;
mod oracle;
mod player;
mod source;
mod view;

use std::fmt::{self, Display, Formatter};
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use self::model::Model;
use self::player::Player;
use self::source::Source;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::server::Debuggee;
use crate::support::settings;
use crate::support::trial::Outcome;
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![random_commands];

/// In `tests/programs/differential`. The seeds take them in turn.
const FILES: [&str; 3] = ["tiles.hip", "branches.hip", "frames.hip"];
/// How many sessions are played when no time is asked for.
const SEEDS: u64 = 3;
/// The fewest variables that an average session must show rightly.
const FLOOR: usize = 200;

#[derive(Default)]
struct Totals {
    sessions: usize,
    failed: usize,
    commands: usize,
    /// Commands other than `continue` that took the lane in focus over a barrier.
    barriers: usize,
    lanes: usize,
    /// Lanes that showed no frame of the program's, as when the wave had ended.
    frameless: usize,
    /// Locals and arguments.
    right: usize,
    coordinates: usize,
    cells: usize,
    results: usize,
    refused: usize,
    wrong: usize,
}

impl Display for Totals {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        let Self { sessions, failed, commands, barriers, lanes, frameless, .. } = self;
        let Self { right, coordinates, cells, results, refused, wrong, .. } = self;
        write!(
            formatter,
            "{sessions} sessions ({failed} failed), {commands} commands, {barriers} steps over \
             barriers, {lanes} lanes judged ({frameless} more had no frames)\n\
             right: {right} variables, {coordinates} coordinates, {cells} shared cells, \
             {results} returned values; refused: {refused}; wrong: {wrong}"
        )
    }
}

fn random_commands(client: &Client) -> Outcome {
    // All are built before any is skipped, for a machine that has no compiler.
    let debuggees = FILES.map(|file| debuggee(&format!("differential/{file}")));
    let debuggees = debuggees.into_iter().collect::<Result<Vec<_>, _>>()?;
    client.executable()?;
    let directory = settings::root().join("tests/programs/differential");
    let sources =
        FILES.map(|file| Source::parse(&fs::read_to_string(directory.join(file)).unwrap()));
    let models = sources.each_ref().map(Model::new);

    let (start, first, mut totals) = (Instant::now(), settings::first_seed(), Totals::default());
    for seed in first.. {
        let turn = seed as usize % FILES.len();
        let (file, mut history) = (FILES[turn], vec![]);
        let session = AssertUnwindSafe(|| {
            play(client, &debuggees[turn], file, &models[turn], seed, &mut totals, &mut history)
        });
        // A hang or a crash is a panic of the driver's, with all that gdb has printed.
        let verdict = panic::catch_unwind(session).unwrap_or_else(|panic| {
            Err(abridge(panic.downcast_ref::<String>().map_or("a panic", String::as_str)))
        });
        totals.sessions += 1;
        if let Err(problem) = verdict {
            totals.failed += 1;
            println!(
                "\nseed {seed}, {file}:\n{}\nseed {seed} FAILED: {problem}",
                history.join("\n")
            );
        }
        let is_over = match settings::duration() {
            Some(duration) => start.elapsed() >= duration,
            None => seed + 1 == first + SEEDS,
        };
        if is_over {
            break;
        }
    }
    println!("\nfrom seed {first}, in {} s: {totals}", start.elapsed().as_secs());
    assert!(totals.failed == 0, "{totals}");
    assert!(totals.right >= FLOOR * totals.sessions, "too little was checked: {totals}");
    assert!(totals.right * 2 > totals.refused, "too much was refused: {totals}");
    if totals.sessions >= FILES.len() {
        let rarest = totals.barriers.min(totals.cells).min(totals.results);
        assert!(rarest > 0, "one kind of value was never checked: {totals}");
    }
    Ok(())
}

fn play(
    client: &Client,
    debuggee: &Debuggee,
    file: &str,
    model: &Model,
    seed: u64,
    totals: &mut Totals,
    history: &mut Vec<String>,
) -> Result<(), String> {
    let (mut gdb, mut server) = Gdb::over_tcp(client, debuggee).map_err(|skip| skip.0)?;
    let verdict = Player::new(&mut gdb, file, model, seed, totals, history).play();
    if let Err(problem) = verdict {
        // The GPU is released in good order for the next session.
        gdb.process.send_line("kill");
        gdb.process.close_input();
        gdb.process.wait();
        return Err(format!("{problem}\nThe server said:\n{}", abridge(&server.process.said())));
    }
    // The sum shows that the model is right, and that debugging has not changed the results.
    let sum = server.process.capture(r"^sum (-?\d+)\n");
    gdb.quit();
    server.process.wait();
    if sum != model.sum.to_string() {
        return Err(format!("the program's sum is {sum}, and should be {}", model.sum));
    }
    Ok(())
}

/// Keeps the first line and the last forty, and cuts long ones short.
fn abridge(text: &str) -> String {
    let lines = Vec::from_iter(text.trim().lines());
    let kept = lines.iter().take(1).chain(lines.iter().skip(lines.len().saturating_sub(40).max(1)));
    Vec::from_iter(kept.map(|line| String::from_iter(line.chars().take(160)))).join("\n")
}
