//! Plays the transcripts in `tests/scenarios` through real gdb. See `docs/testing.md`.

mod player;
mod support;

use std::fs;
use std::path::PathBuf;

use libtest_mimic::Trial;

use player::recording::{self, Recording};
use player::transcript::{self, Run};
use support::client::Client;
use support::{settings, trial};

fn main() {
    let (archs, clients) = (settings::archs(), Client::all());
    let mut trials = vec![];
    for path in transcript_files() {
        let file = path.file_stem().unwrap().to_string_lossy();
        match transcript::parse(&fs::read_to_string(&path).unwrap()) {
            Ok(runs) => {
                trials.extend(runs.iter().flat_map(|run| matrix(&file, run, &archs, &clients)));
                trials.extend(runs.iter().filter_map(|run| recorded(&file, run, &clients[0])));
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

/// Every target with the first gdb and, if the run debugs anything, the first with other gdbs.
fn matrix(file: &str, run: &Run, archs: &[String], clients: &[Client]) -> Vec<Trial> {
    let archs = match run.program.uses_gpu() {
        true if run.archs.is_empty() => archs.to_vec(),
        true => run.archs.clone(),
        false => vec!["host".into()],
    };
    let other_clients = if run.only_continues() { &[] } else { &clients[1..] };
    let by_arch = archs.iter().map(|arch| (arch, &clients[0]));
    // Of the usual four, a run takes either the outer two or the inner two: one gdb 16 and one 18,
    // one of them with XML and one without.
    let is_sampled =
        other_clients.len() == 4 && std::env::var_os("WAVESTUB_TEST_THOROUGH").is_none();
    let takes = |index: &usize| !is_sampled || matches!(index, 0 | 3) == run.line.is_multiple_of(2);
    let by_client =
        (0..other_clients.len()).filter(takes).map(|index| (&archs[0], &other_clients[index]));
    by_arch
        .chain(by_client)
        .map(|(arch, client)| {
            let name = format!("{file}:{}/{}/{arch}/{}", run.line, run.name, client.name);
            let (run, arch, client) = (run.clone(), arch.clone(), client.clone());
            trial::trial(name, move || player::play(&run, &arch, &client, None))
        })
        .collect()
}

fn recorded(file: &str, run: &Run, client: &Client) -> Option<Trial> {
    let recording = Recording::named(run.recorded.as_ref()?)?;
    let name = format!("{file}:{}/{}/recorded/{}", run.line, run.name, client.name);
    let (run, client) = (run.clone(), client.clone());
    Some(trial::trial(name, move || player::play(&run, recording::ARCH, &client, Some(&recording))))
}
