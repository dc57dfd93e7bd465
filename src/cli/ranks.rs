//! `wavestub ps` and `wavestub stacks`, which ask every rank.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Args;

use super::common::parse_time;
use super::{Result, print};
use crate::job::fan_out::{Answer, FanOut, Replies};
use crate::job::remote::Via;
use crate::job::{Choice, Ranks, stacks};
use crate::logging::{printable, tell};

// How ranks are looked for. clap would make a doc comment part of the help.
#[derive(Debug, Args)]
#[command(next_help_heading = "Finding ranks")]
pub struct Search {
    /// The job, as `wavestub ps` shows it; Slurm's may be JOB or JOB.STEP
    #[arg(long, value_name = "ID")]
    pub job: Option<String>,
    /// Ask no other node
    #[arg(long)]
    pub this_node: bool,
    /// How to reach other nodes
    #[arg(long, value_name = "HOW", default_value = "auto")]
    pub via: Via,
    /// How long to wait for a node
    #[arg(long, value_name = "TIME", default_value = "40s", value_parser = parse_time)]
    pub timeout: Duration,
}

impl Search {
    pub fn fan_out(&self) -> FanOut<'static> {
        let choice = Choice { job: self.job.clone(), rank: None };
        FanOut {
            choice,
            wants_stacks: false,
            is_local: self.this_node,
            via: self.via,
            timeout: self.timeout,
            progress: &|_| {},
        }
    }
}

/// List your programs under `wavestub run`, on every node
///
/// Each is running, held, crashed, debugged, stopped or unreachable.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  wavestub ps               # all of your ranks
  wavestub ps --job 4711    # those of one job")]
pub struct Ps {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
}

/// Show where every rank of a job is, and the odd one out
///
/// It stops each rank for a moment, merges their host and GPU stacks, and leaves the job running.
/// It exits with 1 if a rank has not answered.
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  wavestub stacks                      # of your only job
  wavestub stacks --job 4711 --full    # with every frame")]
pub struct Stacks {
    /// Also show start-up code and the inside of MPI's and the GPU's calls
    #[arg(long)]
    full: bool,
    /// Print a JSON list with each rank's stacks
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    search: Search,
}

fn as_json(answers: &[Answer]) -> Result<ExitCode> {
    print(&(serde_json::to_string(answers).map_err(|error| error.to_string())? + "\n"))
}

pub fn warn_of_silent_nodes(replies: &Replies) {
    for (node, why) in &replies.silent_nodes {
        tell(&printable(&format!("wavestub: node {node} has not answered: {why}\n")));
    }
}

pub fn ps(options: &Ps) -> Result<ExitCode> {
    let replies = options.search.fan_out().run();
    warn_of_silent_nodes(&replies);
    if options.json {
        return as_json(&replies.answers);
    }
    let row = |Answer { rank, .. }: &Answer| {
        let pid = rank
            .container_pid
            .map_or(rank.pid.to_string(), |inner| format!("{}/{inner}", rank.pid));
        [
            rank.launch(),
            rank.rank.to_string(),
            rank.node.clone(),
            pid,
            rank.state.to_string(),
            rank.program.replace('\n', " "),
        ]
    };
    let heading = ["JOB", "RANK", "NODE", "PID", "STATE", "PROGRAM"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(replies.answers.iter().map(row)).collect();
    let widths: Vec<_> =
        (0..6).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let mut text = String::new();
    for row in &rows {
        let line: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        let _ = writeln!(text, "{}", line.trim_end());
    }
    tell(&printable(&silences(&Vec::from_iter(&replies.answers))));
    print(&printable(&text))
}

/// A line for each node and reason.
fn silences(answers: &[&Answer]) -> String {
    let mut groups: BTreeMap<_, Ranks> = BTreeMap::new();
    for Answer { rank, error, .. } in answers {
        error.iter().for_each(|why| {
            _ = groups.entry((rank.launch(), &rank.node, why)).or_default().0.insert(rank.rank)
        });
    }
    let line = |((job, node, why), ranks): ((String, &String, &String), Ranks)| {
        format!("No answer from {} of job {job}, on {node}: {why}\n", stacks::describe(&ranks))
    };
    groups.into_iter().map(line).collect()
}

/// The launch that the user means, if there is only one.
pub fn only_launch(answers: &[Answer]) -> Result<String> {
    let all: BTreeSet<_> = answers.iter().map(|answer| answer.rank.launch()).collect();
    let own = std::env::var("SLURM_JOB_ID").ok();
    let near: BTreeSet<_> = answers
        .iter()
        .filter(|a| Some(&a.rank.job) == own.as_ref())
        .map(|a| a.rank.launch())
        .collect();
    match Vec::from_iter(if near.is_empty() { all } else { near }).as_slice() {
        [] => Err("wavestub: no such program is running under `wavestub run`; `wavestub ps` lists those that are".into()),
        [one] => Ok(one.clone()),
        several => Err(format!("wavestub: there are several jobs; name one with --job: {}", several.join(", "))),
    }
}

pub fn stacks(options: &Stacks) -> Result<ExitCode> {
    let mut fan_out = options.search.fan_out();
    // No job may be stopped that the user does not mean. Another node has been told which.
    let is_asked_by_node = options.json && options.search.this_node && fan_out.choice.job.is_some();
    if fan_out.choice.job.is_none() {
        fan_out.choice.job = Some(only_launch(&fan_out.run().answers)?);
    }
    let (is_terminal, last) = (std::io::stderr().is_terminal(), Mutex::new(Instant::now()));
    let progress = |count: usize| {
        let interval = Duration::from_millis(if is_terminal { 100 } else { 2000 });
        if let Some(mut last) = last.lock().ok().filter(|last| last.elapsed() > interval) {
            *last = Instant::now();
            tell(&format!("{count} ranks have answered{}", if is_terminal { "\r" } else { "\n" }));
        }
    };
    if !is_asked_by_node {
        tell(&printable(&format!(
            "Asking the ranks of job {}...\n",
            fan_out.choice.job.as_deref().unwrap_or_default()
        )));
    }
    let replies = FanOut {
        wants_stacks: true,
        progress: if is_asked_by_node { &|_| {} } else { &progress },
        ..fan_out
    }
    .run();
    tell(if is_terminal && !is_asked_by_node { "\x1b[K" } else { "" });
    warn_of_silent_nodes(&replies);
    if options.json {
        return as_json(&replies.answers);
    } else if replies.answers.is_empty() {
        only_launch(&[])?;
    }
    let (mut text, mut is_whole) = (String::new(), replies.silent_nodes.is_empty());
    for launch in replies.answers.chunk_by(|one, next| one.rank.launch() == next.rank.launch()) {
        is_whole &= describe_launch(&mut text, launch, options.full);
    }
    print(&printable(&text)).map(|success| if is_whole { success } else { ExitCode::FAILURE })
}

/// Returns whether every rank has answered.
fn describe_launch(text: &mut String, answers: &[Answer], is_full: bool) -> bool {
    let heard: Vec<_> =
        answers.iter().filter_map(|a| Some((a.rank.rank, a.stacks.as_ref()?))).collect();
    let known: BTreeSet<_> = answers.iter().map(|answer| answer.rank.rank).collect();
    let size = answers.iter().filter_map(|answer| answer.rank.size).max().unwrap_or(0);
    let absent = Ranks((0..size.min(1 << 24)).filter(|rank| !known.contains(rank)).collect());
    let nodes = BTreeSet::from_iter(answers.iter().map(|answer| &answer.rank.node)).len();
    let (job, all) = (answers[0].rank.launch(), answers.len() + absent.0.len());
    let _ = writeln!(
        text,
        "Job {job}: {} of {all} ranks, on {nodes} node{}",
        heard.len(),
        if nodes == 1 { "" } else { "s" }
    );
    *text += &stacks::render(&heard, is_full);
    let mut missing = silences(&Vec::from_iter(answers));
    if !absent.0.is_empty() {
        let _ = writeln!(
            missing,
            "No answer from {}: ended, or not under `wavestub run`",
            stacks::describe(&absent)
        );
    }
    *text += &format!("{}{missing}", if missing.is_empty() { "" } else { "\n" });
    missing.is_empty()
}
