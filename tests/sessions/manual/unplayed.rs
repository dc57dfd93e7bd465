//! Commands that are shown but cannot be run here. Their `wavestub` parts must parse.

use std::ffi::OsString;

use libtest_mimic::Trial;
use wavestub::cli::{Invocation, definition};

use super::markdown::Page;
use crate::support::process::pattern;
use crate::support::trial::{Skip, trial};

/// Tools that a test must not start, and why. Their blocks need no comment.
pub const ELSEWHERE: [(&str, &str); 12] = [
    ("ssh", "it needs another host"),
    ("srun", "it needs Slurm"),
    ("sbatch", "it needs Slurm"),
    ("mpirun", "it needs an MPI job"),
    ("torchrun", "it needs PyTorch"),
    ("docker", "it needs Docker"),
    ("podman", "it needs Podman"),
    ("kubectl", "it needs Kubernetes"),
    ("apptainer", "it needs Apptainer"),
    ("cargo", "it builds, installs or runs tests"),
    ("sudo", "it changes the system"),
    ("apt", "it changes the system"),
];

/// A counted skip for each block of commands that is not played.
pub fn trials(page: &Page) -> Vec<Trial> {
    let command = r"^(\w+=\S* +)*(\$ |\(gdb\) |scripts/|\./|(wavestub|gdb|lldb)( |$))";
    let command = pattern(command).unwrap();
    let blocks = page.blocks.iter().zip(1..).filter(|(block, _)| !block.is_played());
    let trials = blocks.filter_map(|(block, number)| {
        let mut lines = block.whole_lines();
        if block.language == "console" {
            lines.retain(|line| command.is_match(line));
        }
        let reason =
            block.excuse.clone().or_else(|| lines.iter().find_map(|it| obvious_reason(it)));
        let is_command = |line: &String| command.is_match(line) && !is_synopsis(line);
        let name = format!("manual::unplayed/{}/block_{number}", page.path);
        (reason.is_some() || lines.iter().any(is_command)).then(|| {
            trial(name, move || {
                lines.iter().for_each(|line| _ = assert_parses(line));
                Err(Skip(reason.expect(
                    "tag this block `console` or `sh`, or put `<!-- not run: REASON -->` above it",
                )))
            })
        })
    });
    trials.collect()
}

fn obvious_reason(line: &str) -> Option<String> {
    let words = words(&line.replace('\'', ""));
    let tool = ELSEWHERE.iter().find(|(tool, _)| words.iter().any(|word| word == tool));
    let is_script = words.iter().take(2).any(|word| word.starts_with("scripts/"));
    let script = is_script.then_some("the script builds, installs or measures");
    tool.map(|(_, reason)| *reason).or(script).map(String::from)
}

fn is_synopsis(line: &str) -> bool {
    line.starts_with("wavestub ") && line.contains(" [")
}

/// As a shell splits them, up to a comment.
fn words(line: &str) -> Vec<String> {
    let word = pattern(r#"'[^']*'|"[^"]*"|<\(|[|;&<>)]+|[^\s|;&<>)]+"#).unwrap();
    let all = word.find_iter(line).map(|it| it.as_str()).take_while(|it| !it.starts_with('#'));
    all.map(|word| word.trim_matches(['\'', '"']).into()).collect()
}

/// The arguments of each `wavestub` on the line, its own name first.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let (words, mut found) = (words(line), Vec::new());
    for (index, word) in words.iter().enumerate() {
        let is_value =
            index > 0 && ["--image", "--entrypoint", "-t", "-v"].contains(&&*words[index - 1]);
        if word.trim_start_matches(['.', '/']) == "wavestub" && !is_value {
            let is_operator = |word: &&String| word.starts_with(['|', ';', '&', '<', '>', ')']);
            found.push(words[index..].iter().take_while(|it| !is_operator(it)).cloned().collect());
        } else if word.contains("| ") {
            found.extend(invocations(word));
        }
    }
    found
}

/// Returns how many invocations the line has.
pub fn assert_parses(line: &str) -> usize {
    let all = if is_synopsis(line) { Vec::new() } else { invocations(line) };
    for words in &all {
        let example = |word: &String| OsString::from(if word == "PID" { "4211" } else { word });
        if let Err(error) = Invocation::parse(&Vec::from_iter(words.iter().map(example))) {
            panic!("`{line}` does not parse: {error}");
        }
    }
    all.len()
}

/// For a fragment or a synopsis that begins with `wavestub`: the options that its command lacks.
pub fn unknown_options(fragment: &str) -> Vec<String> {
    let mut all = definition();
    all.build();
    let command = fragment.split(' ').nth(1).and_then(|name| all.find_subcommand(name));
    let known =
        Vec::from_iter(command.unwrap_or(&all).get_arguments().filter_map(|it| it.get_long()));
    let used = pattern(r"--([a-z][a-z-]*)").unwrap();
    let used = used.captures_iter(fragment).map(|found| found[1].to_owned());
    used.filter(|name| !known.contains(&name.as_str())).collect()
}
