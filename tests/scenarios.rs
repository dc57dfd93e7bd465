//! Plays the transcripts in `tests/scenarios` through real gdb. See `docs/internals/testing.md`.

mod player;
mod support;

use libtest_mimic::Trial;

use player::Rig;
use player::recording::{self, Recording};
use player::transcript::{self, Run};
use support::client::Client;
use support::settings::{self, sample};
use support::trial;

fn main() {
    let clients = Client::with_oldest();
    let mut trials = vec![];
    for (file, runs) in transcript::scenarios() {
        match runs {
            Ok(runs) => {
                for run in &runs {
                    let name = format!("{file}::{}", run.name);
                    for play in matrix(run, &name, &clients) {
                        trials.extend(trials_of(&name, run, play));
                    }
                }
            }
            Err(problem) => trials.push(Trial::test(file, || Err(problem.into()))),
        }
    }
    let names = Vec::from_iter(trials.iter().map(|trial| trial.name().to_owned()));
    trials.push(trial::trial("the_sample_is_whole".into(), move || check_sample(&names, &clients)));
    trial::run(trials)
}

/// A hash picks the sample, so a target or a gdb could drop out of it unnoticed.
fn check_sample(names: &[String], clients: &[Client]) -> trial::Outcome {
    let clients = clients.iter().map(|client| client.name.clone());
    for choice in settings::archs().into_iter().chain(clients) {
        let part = format!("/{choice}");
        assert!(names.iter().any(|name| name.contains(&part)), "no run is played with {choice}");
    }
    Ok(())
}

type Play = (String, Rig, Client);

fn trials_of(name: &str, run: &Run, (arch, rig, client): Play) -> Vec<Trial> {
    let name = format!("{name}/{}/{}", rig.name(&arch), client.name);
    let mut trials = player::skipped_steps(&name, run, &client);
    let run = run.clone();
    trials.insert(0, trial::trial(name, move || player::play(&run, &arch, &client, &rig)));
    trials
}

fn targets(run: &Run) -> Vec<String> {
    if !run.program.uses_gpu() {
        return vec!["host".into()];
    }
    let all = if run.archs.is_empty() { settings::archs() } else { run.archs.clone() };
    if settings::chosen_archs().is_some() || !run.archs.is_empty() {
        return all;
    }
    // tests/software_gpu checks plain results on every target.
    if run.only_continues() && !settings::is_thorough() {
        return all[..1].to_vec();
    }
    // The sample goes by what is built, so that no program is built for a third target.
    let build = format!("{} {}", run.source, run.flags.join(" "));
    let mut targets = all[..1].to_vec();
    if sample(&[false, true], &format!("second target for {build}")).contains(&true) {
        targets.extend(sample(&all[1..], &format!("which target for {build}")));
    }
    targets
}

fn matrix(run: &Run, name: &str, clients: &[Client]) -> Vec<Play> {
    let (archs, first) = (targets(run), &clients[0]);
    let mut plays: Vec<_> =
        archs.iter().map(|arch| (arch.clone(), Rig::Usual, first.clone())).collect();
    if settings::gpu() == "sim" && run.only == ["amd"] {
        plays.clear();
    } else if !run.only_continues() {
        let others = sample(&clients[1..], &format!("gdb for {name}")).into_iter();
        plays.extend(others.map(|client| (archs[0].clone(), Rig::Usual, client)));
    }
    if let Some(recording) = run.recorded.as_deref().and_then(Recording::named) {
        plays.push((recording::ARCH.into(), Rig::Recorded(recording), first.clone()));
    }
    plays
}
