//! The Intel back end: under the real loader, on a test driver or on a GPU. See `docs/intel.md`.

mod gpu;
mod modules;
#[allow(dead_code, reason = "the other back ends' rigs are not used here")]
#[path = "../player/mod.rs"]
mod player;
mod rig;
mod sessions;
#[path = "../support/mod.rs"]
mod support;
mod values;

use libtest_mimic::Trial;

use player::transcript::{self, Run};
use rig::{Module, Rig};
use support::client::Client;
use support::settings;
use support::trial::{self, Outcome};

/// Those for a run that names none.
const TARGETS: [&str; 4] = ["bmg", "dg2", "pvc", "ptl"];

fn main() {
    let clients = Client::all();
    let mut trials =
        [modules::trials(), values::trials(&clients[0])].into_iter().flatten().collect::<Vec<_>>();
    trials.extend(sessions::SESSIONS.iter().map(|&(name, session)| {
        let client = clients[0].clone();
        trial::trial(name.trim_start_matches("intel::").into(), move || session(&client))
    }));
    let text = std::fs::read_to_string(settings::root().join("tests/intel/transcripts.gdb"));
    for (turn, run) in transcript::parse(&text.unwrap()).unwrap().iter().enumerate() {
        trials.extend(plays(run, turn, &clients));
    }
    trial::run(trials)
}

/// The GPU's own on hardware. Otherwise all in a thorough test, or else the one whose turn it is.
fn targets(turn: usize) -> Vec<String> {
    let all = settings::chosen_archs().unwrap_or_else(|| TARGETS.map(String::from).into());
    settings::sample(&all, turn)
}

fn plays(run: &Run, turn: usize, clients: &[Client]) -> Vec<Trial> {
    let targets = match &run.archs[..] {
        // The driver of a real GPU cannot stand in for that of 2022.
        archs
            if rig::is_on_hardware()
                && !archs.is_empty()
                && archs.iter().all(|it| it.ends_with(rig::OLD)) =>
        {
            vec![]
        }
        [_, ..] if !rig::is_on_hardware() => run.archs.clone(),
        _ => targets(turn),
    };
    let first = targets.iter().map(|target| (target.clone(), clients[0].clone()));
    let others = settings::sample(&clients[1..], turn).into_iter();
    let others = others.filter_map(|client| Some((targets.first()?.clone(), client)));
    let trial = |(target, client): (String, Client)| {
        let (name, run) = (
            format!("transcripts:{}/{}/{target}/{}", run.line, run.name, client.name),
            run.clone(),
        );
        trial::trial(name, move || play(&run, &target, &client))
    };
    first.chain(others).map(trial).collect()
}

fn play(run: &Run, target: &str, client: &Client) -> Outcome {
    let rig = Rig::new(&Module::new(&run.name, target, &run.flags), &run.args)?;
    let (steps, command) = (player::steps_for(run, client)?, client.command()?);
    rig.judge(|| player::converse(run, &steps, client, command, &rig.debuggee))
}
