//! The transcript format, which `docs/internals/testing.md` describes.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use crate::support::client::Feature;
use crate::support::program::Program;
use crate::support::settings;

const MAX_NAME_WORDS: usize = 8;

/// One gdb session: a `program` line and all up to the next.
#[derive(Clone, Debug)]
pub struct Run {
    pub line: usize,
    /// The run's part of its tests' names, which is unique in its file.
    pub name: String,
    /// The program's first source file.
    pub source: String,
    pub program: Program,
    pub flags: Vec<String>,
    pub args: Vec<String>,
    /// More options for the server.
    pub options: Vec<String>,
    /// Other files to build first, by the name that stands for their path.
    pub companions: Vec<(String, Program)>,
    /// The targets to use instead of the usual ones.
    pub archs: Vec<String>,
    /// The back ends on which the run makes sense; all, if empty.
    pub only: Vec<String>,
    pub needs: Vec<Feature>,
    pub gdbinit: bool,
    /// The name of the run's recording on an NVIDIA GPU, if it has one.
    pub recorded: Option<String>,
    /// The first release of CUDA whose debugger interface can do this.
    pub since: Option<String>,
    pub prints: Vec<String>,
    pub steps: Vec<Step>,
    /// The line at which a snapshot is taken.
    pub snapshot: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub line: usize,
    pub command: String,
    pub needs: Option<Feature>,
    /// The only size of wave that the step is for.
    pub wave_size: Option<u8>,
    pub expected: Vec<String>,
}

/// The runs of each file in `tests/scenarios`, by its name.
pub fn scenarios() -> BTreeMap<String, Result<Vec<Run>, String>> {
    let entries = fs::read_dir(settings::root().join("tests/scenarios")).unwrap();
    let read = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".gdb")?;
        Some((name.into(), parse(&fs::read_to_string(&path).unwrap())))
    };
    entries.filter_map(|entry| read(entry.unwrap().path())).collect()
}

pub fn parse(text: &str) -> Result<Vec<Run>, String> {
    let mut runs = vec![];
    for (number, line) in (1..).zip(text.lines()) {
        parse_line(&mut runs, number, line).map_err(|error| format!("line {number}: {error}"))?;
    }
    if let Some(run) = runs.iter().find(|run| run.steps.is_empty()) {
        return Err(format!("line {}: this run has no commands", run.line));
    }
    let lines = Vec::from_iter(text.lines());
    let mut namesakes = HashMap::new();
    for run in &mut runs {
        let name = name(run, &lines[..run.line - 1]);
        let count = namesakes.entry(name.clone()).or_insert(0);
        *count += 1;
        run.name = if *count == 1 { name } else { format!("{name}_{count}") };
    }
    Ok(runs)
}

/// The first words of the comment above `run`, or else its program, flags and arguments.
fn name(run: &Run, lines_before: &[&str]) -> String {
    let comment = lines_before.iter().rev().map_while(|line| line.strip_prefix("# ")).last();
    let text = match comment {
        Some(comment) => comment.split(". ").find(|part| *part != "..").unwrap_or(comment).into(),
        None => {
            let (stem, _) = run.source.rsplit_once('.').unwrap_or((&run.source, ""));
            format!("{stem} {} {}", run.flags.join(" "), run.args.join(" "))
        }
    };
    let text = text.to_lowercase().replace('\'', "");
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words.take(MAX_NAME_WORDS)).join("_")
}

fn parse_line(runs: &mut Vec<Run>, number: usize, line: &str) -> Result<(), String> {
    let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
    if line.is_empty() || word == "#" {
        return Ok(());
    }
    if word == "program" {
        runs.push(Run::new(number, rest)?);
        return Ok(());
    }
    let run = runs.last_mut().ok_or("expected `program`")?;
    if word == "(snapshot)" {
        run.snapshot = Some(number);
    } else if let Some(mark) = word.strip_prefix("(gdb").and_then(|tail| tail.strip_suffix(')')) {
        let (mut needs, mut wave_size) = (None, None);
        for mark in mark.split(':').skip(1) {
            match mark {
                "wave32" => wave_size = Some(32),
                "wave64" => wave_size = Some(64),
                feature => needs = Some(feature.parse()?),
            }
        }
        let command = rest.into();
        run.steps.push(Step { line: number, command, needs, wave_size, expected: vec![] });
    } else if let Some(step) = run.steps.last_mut() {
        step.expected.push(line.into());
    } else {
        run.directive(word, rest)?;
    }
    Ok(())
}

impl Run {
    pub fn is_for(&self, gpu: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|other| other == gpu)
    }

    fn new(line: usize, sources: &str) -> Result<Self, String> {
        let mut sources = sources.split_whitespace();
        let first = sources.next().ok_or("`program` needs a source file")?;
        Ok(Self {
            line,
            name: String::new(),
            source: first.into(),
            program: sources.fold(Program::new(first), Program::source),
            flags: vec![],
            args: vec![],
            options: vec![],
            companions: vec![],
            archs: vec![],
            only: vec![],
            needs: vec![],
            gdbinit: false,
            recorded: None,
            since: None,
            prints: vec![],
            steps: vec![],
            snapshot: None,
        })
    }

    fn directive(&mut self, word: &str, rest: &str) -> Result<(), String> {
        let words: Vec<_> = rest.split_whitespace().map(String::from).collect();
        match (word, words.as_slice()) {
            ("flags", _) => self.flags.extend(words),
            ("args", _) => self.args.extend(words),
            ("options", _) => self.options.extend(words),
            ("arch", [_, ..]) => self.archs = words,
            ("only", [_, ..]) => self.only = words,
            ("prints", [_, ..]) => self.prints.push(rest.into()),
            ("compiler", [name]) => self.program = self.program.clone().compiler(name.parse()?),
            ("needs", [feature]) => self.needs.push(feature.parse()?),
            ("recorded", [name]) => self.recorded = Some(name.clone()),
            ("since", [release]) => self.since = Some(release.clone()),
            ("gdbinit", []) => self.gdbinit = true,
            ("build", [name, source, flags @ ..]) => {
                self.companions.push((name.clone(), Program::new(source).flags(flags)));
            }
            _ => return Err(format!("cannot understand `{word} {rest}`")),
        }
        Ok(())
    }

    /// Whether the program is merely run to its end, which no version of gdb does differently.
    pub fn only_continues(&self) -> bool {
        self.steps.iter().all(|step| step.command == "continue")
    }
}
