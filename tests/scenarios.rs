//! Plays the transcripts in `tests/scenarios` through real gdb. See `docs/internals/testing.md`.

mod player;
mod support;

use std::fs;
use std::path::PathBuf;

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
    for path in transcript_files() {
        let file = path.file_stem().unwrap().to_string_lossy();
        match transcript::parse(&fs::read_to_string(&path).unwrap()) {
            Ok(runs) => {
                for (turn, run) in runs.iter().enumerate() {
                    let plays = matrix(run, turn + file.len(), &clients).into_iter();
                    trials.extend(plays.map(|play| trial(&file, run, play)));
                }
            }
            Err(problem) => trials.push(Trial::test(file, || Err(problem.into()))),
        }
    }
    trial::run(trials)
}

fn transcript_files() -> Vec<PathBuf> {
    let entries = fs::read_dir(settings::root().join("tests/scenarios")).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "gdb"));
    files.sort();
    files
}

type Play = (String, Rig, Client);

fn trial(file: &str, run: &Run, (arch, rig, client): Play) -> Trial {
    let name = format!("{file}:{}/{}/{}/{}", run.line, run.name, rig.name(&arch), client.name);
    let run = run.clone();
    trial::trial(name, move || player::play(&run, &arch, &client, &rig))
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
    // The turn goes by what is built, so that no program is built for a third target.
    let turn: usize = [&run.name]
        .into_iter()
        .chain(&run.flags)
        .flat_map(|word| word.bytes())
        .map(usize::from)
        .sum();
    let has_second = settings::is_thorough() || (turn / all[1..].len().max(1)).is_multiple_of(2);
    [all[..1].to_vec(), if has_second { sample(&all[1..], turn) } else { vec![] }].concat()
}

fn matrix(run: &Run, turn: usize, clients: &[Client]) -> Vec<Play> {
    let (archs, first) = (targets(run), &clients[0]);
    let mut plays: Vec<_> =
        archs.iter().map(|arch| (arch.clone(), Rig::Usual, first.clone())).collect();
    if settings::gpu() == "sim" && run.only == ["amd"] {
        plays.clear();
    } else if !run.only_continues() {
        let others = sample(&clients[1..], turn).into_iter();
        plays.extend(others.map(|client| (archs[0].clone(), Rig::Usual, client)));
    }
    if run.program.uses_gpu() && settings::gpu() == "sim" && run.is_for("amd") {
        for arch in sample(&archs, turn / 2) {
            let rigs =
                sample(&[false, true], turn).into_iter().map(|is_deaf| Rig::Dbgapi { is_deaf });
            plays.extend(rigs.map(|rig| (arch.clone(), rig, first.clone())));
        }
    }
    let recording = run.recorded.as_deref().and_then(Recording::named);
    plays.extend(recording.map(|it| (recording::ARCH.into(), Rig::Recorded(it), first.clone())));
    plays
}
