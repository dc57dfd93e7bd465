//! The Intel back end: under the real loader, on a test driver or on a GPU.
//! See `docs/internals/back-ends.md`.

mod device;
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
mod watchpoints;

use libtest_mimic::Trial;
use nix::unistd::Pid;

use player::transcript::{self, Run};
use rig::{Module, Rig};
use support::client::Client;
use support::settings;
use support::trial::{self, Outcome};

/// Those for a run that names none.
const TARGETS: [&str; 4] = ["bmg", "dg2", "pvc", "ptl"];

fn main() {
    if let Ok(pid) = std::env::var(device::DEBUGGEE) {
        return device::list_waves(Pid::from_raw(pid.parse().unwrap()));
    }
    let clients = Client::all();
    let mut trials =
        [modules::trials(), values::trials(&clients[0])].into_iter().flatten().collect::<Vec<_>>();
    trials.extend(sessions::SESSIONS.iter().chain(watchpoints::SESSIONS).map(
        |&(name, session)| {
            let client = clients[0].clone();
            trial::trial(name.trim_start_matches("intel::").into(), move || session(&client))
        },
    ));
    let text = std::fs::read_to_string(settings::root().join("tests/intel/transcripts.gdb"));
    for run in &transcript::parse(&text.unwrap()).unwrap() {
        trials.extend(plays(run, &clients));
    }
    trial::run(trials)
}

/// The GPU's own on hardware. Otherwise all in a thorough test, or else the sample for `key`.
fn targets(key: &str) -> Vec<String> {
    let all = settings::chosen_archs().unwrap_or_else(|| TARGETS.map(String::from).into());
    settings::sample(&all, key)
}

fn plays(run: &Run, clients: &[Client]) -> Vec<Trial> {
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
        _ => targets(&run.name),
    };
    let first = targets.iter().map(|target| (target.clone(), clients[0].clone()));
    let others = settings::sample(&clients[1..], &format!("gdb for {}", run.name)).into_iter();
    let others = others.filter_map(|client| Some((targets.first()?.clone(), client)));
    let mut trials = vec![];
    for (target, client) in first.chain(others) {
        let name = format!("transcripts::{}/{target}/{}", run.name, client.name);
        trials.extend(player::skipped_steps(&name, run, &client));
        let run = run.clone();
        trials.push(trial::trial(name, move || play(&run, &target, &client)));
    }
    trials
}

fn play(run: &Run, target: &str, client: &Client) -> Outcome {
    let rig = Rig::new(&Module::new(&run.source, target, &run.flags), &run.args)?;
    let (steps, command) = (player::steps_for(run, client)?, client.command()?);
    rig.judge(|| player::converse(run, &steps, client, command, &rig.debuggee))
}
