//! Plays the transcripts of `tests/scenarios` on AMD's own runtime and debug library.

use libtest_mimic::Trial;

use crate::kfd::Model;
use crate::player;
use crate::player::transcript::{self, Run};
use crate::rocm::{PAIRS, Suite, TRIXIE};
use crate::support::client::Client;
use crate::support::settings::{self, sample};
use crate::support::trial::{Outcome, Skip, trial};

/// Outside thorough tests, one run in so many is played.
const SHARE: usize = 8;

/// The runs that count on what is different on the real runtime, by how their names begin.
const UNFIT: [(&str, &str); 2] = [
    ("a_wave_that_waits_to_report", "thread 4 is one of the runtime's own, and no wave"),
    ("arguments_that_come_by_a_hidden", "its recursion overflows the runtime's default stack"),
];

pub fn trials(client: &Client) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (file, runs) in transcript::scenarios() {
        for run in runs.unwrap().into_iter().filter(can_be_played) {
            let name = format!("{file}::{}", run.name);
            if !sample(&Vec::from_iter(0..SHARE), &format!("ROCm for {name}")).contains(&0) {
                continue;
            }
            let fits = |(_, model): &(_, Model)| {
                run.archs.is_empty() || run.archs.iter().any(|arch| arch == model.target().name())
            };
            let rigs =
                PAIRS.into_iter().filter(fits).flat_map(|pair| [(pair, false), (pair, true)]);
            for (pair, is_deaf) in sample(&Vec::from_iter(rigs), &format!("which ROCm for {name}"))
            {
                let (arch, deafness) = (pair.1.target().name(), if is_deaf { "-deaf" } else { "" });
                let name = format!("{name}/{}{deafness}-{arch}", pair.0.0);
                let (run, client) = (run.clone(), client.clone());
                trials.push(trial(name, move || play(&run, &client, pair, is_deaf)));
            }
        }
    }
    trials
}

/// A companion would need the suite's loader too.
fn can_be_played(run: &Run) -> bool {
    run.source.ends_with(".hip") && run.is_for("amd") && run.companions.is_empty()
}

fn play(run: &Run, client: &Client, (suite, model): (Suite, Model), is_deaf: bool) -> Outcome {
    if let Some((_, why)) = UNFIT.iter().find(|(name, _)| run.name.starts_with(name)) {
        return Err(Skip(why.to_string()));
    }
    let is_optimized = run.flags.iter().any(|flag| flag == "-O2");
    if suite == TRIXIE
        && !is_optimized
        && ["reduce.hip", "shared-layout.hip"].contains(&&*run.source)
    {
        return Err(Skip("the program crashes inside HIP 5.7".into()));
    }
    // gdb takes half a minute to read the runtime's LLVM from a snapshot.
    let run = &Run { snapshot: run.snapshot.filter(|_| settings::is_thorough()), ..run.clone() };
    let mut debuggee = player::build(run, model.target().name())?;
    let _kfd = suite.prepare(&mut debuggee, model, is_deaf)?;
    let mut steps = player::steps_for(run, client)?;
    steps.retain(|step| step.wave_size.is_none_or(|lanes| lanes == model.target().wave_size()));
    let trouble = if is_deaf { "!is lost" } else { "!is lost|did not announce" };
    steps.iter_mut().for_each(|step| step.expected.push(trouble.into()));
    player::converse(run, &steps, client, client.command()?, &debuggee)
}
