//! Plays the transcripts of `tests/scenarios` on AMD's own runtime: with its debug library, and on the
//! software GPU.

use libtest_mimic::Trial;

use crate::kfd::{Kfd, Model, Quirk};
use crate::player;
use crate::player::transcript::{self, Run};
use crate::support::client::Client;
use crate::support::settings::sample;
use crate::support::suite::{OWN_HIP, SID, Suite, TRIXIE};
use crate::support::trial::{Outcome, Skip, trial};

/// Outside thorough tests, one run in so many is played on the software GPU.
const SOFTWARE_SHARE: usize = 6;

/// The suites with the GPUs that they know.
const PAIRS: [(Suite, Model); 5] = [
    (SID, Model::Gfx90a),
    (SID, Model::Gfx942),
    (SID, Model::Gfx1030),
    (TRIXIE, Model::Gfx90a),
    (TRIXIE, Model::Gfx1030),
];

/// The runs that count on what is different on the real runtime, by how their names begin.
const UNFIT: [(&str, &str); 2] = [
    ("a_wave_that_waits_to_report", "thread 4 is one of the runtime's own, and no wave"),
    ("arguments_that_come_by_a_hidden", "its recursion overflows the runtime's default stack"),
];

/// What is under the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Driver {
    Emulated(Quirk),
    Software,
}

pub fn trials(client: &Client) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (file, runs) in transcript::scenarios() {
        for run in runs.unwrap().into_iter().filter(can_be_played) {
            let name = format!("{file}::{}", run.name);
            let fits = |(_, model): &(_, Model)| {
                run.archs.is_empty() || run.archs.iter().any(|arch| arch == model.target().name())
            };
            let pairs = Vec::from_iter(PAIRS.into_iter().filter(fits));
            let quirks =
                [(Driver::Emulated(Quirk::None), ""), (Driver::Emulated(Quirk::Deaf), "-deaf")];
            let mut drivers = sample(&quirks, &format!("deafness for {name}"));
            let shares =
                sample(&Vec::from_iter(0..SOFTWARE_SHARE), &format!("software for {name}"));
            if run.is_for("sim") && shares.contains(&0) {
                drivers.push((Driver::Software, "-sim"));
            }
            let pairs = sample(&pairs, &format!("which ROCm for {name}"));
            let rigs = pairs.iter().flat_map(|pair| drivers.iter().map(move |it| (*pair, *it)));
            for (pair, (driver, suffix)) in rigs {
                let name = format!("{name}/{}{suffix}-{}", pair.0.0, pair.1.target().name());
                let (run, client) = (run.clone(), client.clone());
                trials.push(trial(name, move || play(&run, &client, pair, driver)));
            }
        }
    }
    trials
}

/// A companion would need the suite's loader too.
fn can_be_played(run: &Run) -> bool {
    run.source.ends_with(".hip") && run.is_for("amd") && run.companions.is_empty()
}

fn play(run: &Run, client: &Client, (suite, model): (Suite, Model), driver: Driver) -> Outcome {
    if let Some((_, why)) = UNFIT.iter().find(|(name, _)| run.name.starts_with(name)) {
        return Err(Skip(why.to_string()));
    }
    if model == Model::Gfx1030 && driver != Driver::Software && run.name == "faults_null" {
        return Err(Skip("with no precise memory, the fault shows a line late".into()));
    }
    let is_optimized = run.flags.iter().any(|flag| flag == "-O2");
    if suite == TRIXIE
        && !is_optimized
        && ["field.hip", "reduce.hip", "shared-layout.hip"].contains(&&*run.source)
    {
        return Err(Skip("the program crashes inside HIP 5.7".into()));
    }
    let mut debuggee = player::build(run, model.target().name())?;
    let _kfd = match driver {
        Driver::Emulated(quirk) => Some(Kfd::under(&mut debuggee, suite, model, quirk)?),
        Driver::Software => {
            debuggee.server_variables.push(OWN_HIP.into());
            suite.prepare_for_software(&mut debuggee).map(|()| None)?
        }
    };
    let is_deaf = driver == Driver::Emulated(Quirk::Deaf);
    let mut steps = player::steps_for(run, client)?;
    steps.retain(|step| step.wave_size.is_none_or(|lanes| lanes == model.target().wave_size()));
    let trouble = if is_deaf { "!is lost" } else { "!is lost|did not announce" };
    steps.iter_mut().for_each(|step| step.expected.push(trouble.into()));
    player::converse(run, &steps, client, client.command()?, &debuggee)
}
