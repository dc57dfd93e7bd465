//! Plays one run of a transcript.

pub mod recording;
mod snapshot;
pub mod transcript;

use std::process::Command;

use libtest_mimic::Trial;
use tempfile::NamedTempFile;

use crate::support::client::{Client, Feature};
use crate::support::gdb::{CRASH, SETTINGS, check_patterns, check_reply};
use crate::support::process::{Process, pattern};
use crate::support::server::{self, Debuggee};
use crate::support::settings;
use crate::support::toolchain::{is_nvidia, wave_size};
use crate::support::trial::{Outcome, Skip, trial};
use recording::Recording;
use snapshot::Snapshot;
use transcript::{Run, Step};

/// What the server has for a GPU.
#[derive(Clone, Debug)]
pub enum Rig {
    /// What `WAVESTUB_TEST_GPU` names.
    Usual,
    Recorded(Recording),
}

impl Rig {
    pub fn name(&self, arch: &str) -> String {
        match self {
            Self::Usual => arch.into(),
            Self::Recorded(_) => "recorded".into(),
        }
    }

    fn gpu(&self) -> String {
        match self {
            Self::Usual => settings::gpu(),
            Self::Recorded(_) => "nvidia".into(),
        }
    }
}

pub fn play(run: &Run, arch: &str, client: &Client, rig: &Rig) -> Outcome {
    let gpu = rig.gpu();
    if !run.is_for(&gpu) {
        return Err(Skip(format!("not meant for --gpu {gpu}")));
    }
    if run.program.uses_gpu() && is_nvidia(arch) != (gpu == "nvidia") {
        return Err(Skip(format!("--gpu {gpu} does not run {arch}")));
    }
    if matches!(rig, Rig::Usual)
        && gpu == "amd"
        && run.program.uses_gpu()
        && settings::archs().iter().all(|own| own != arch)
    {
        return Err(Skip(format!("this GPU is not a {arch}")));
    }
    let held = std::env::var("WAVESTUB_NVIDIA_INTERFACE").ok();
    if let Some((held, _)) = held.zip(run.since.as_ref()).filter(|(held, since)| held < *since) {
        return Err(Skip(format!("the interface of CUDA {held} cannot do this")));
    }
    let mut debuggee = build(run, arch)?;
    if settings::build_only() {
        return Err(Skip("built only".into()));
    }
    let mut steps = steps_for(run, client)?;
    steps.retain(|step| step.wave_size.is_none_or(|lanes| lanes == wave_size(arch)));
    let mut command = client.command()?;
    if let Rig::Recorded(recording) = rig {
        Recording::shorten(&mut steps);
        recording.prepare(&mut command, &mut debuggee)?;
    }
    converse(run, &steps, client, command, &debuggee)
}

/// Gives the steps to the gdb that `command` starts, and judges its replies.
pub fn converse(
    run: &Run,
    steps: &[Step],
    client: &Client,
    mut command: Command,
    debuggee: &Debuggee,
) -> Outcome {
    let mut preparation = Vec::new();
    let script = NamedTempFile::new().unwrap();
    if run.gdbinit {
        client.require(Feature::Python)?;
        server::save_gdbinit(script.path());
        preparation.push(format!("source {}", script.path().display()));
    }
    let commands =
        [&SETTINGS.map(String::from)[..], &preparation, &[debuggee.target_remote()]].concat();
    let snapshot = Snapshot::of(run);
    let steps = snapshot.as_ref().map_or(steps.to_vec(), |snapshot| snapshot.take_among(steps));
    command.arg(&debuggee.path);
    let replies = batch(command, commands, &steps, &run.prints);
    snapshot.map_or(Ok(()), |snapshot| snapshot.compare(client, &preparation, &steps, &replies))
}

/// Has gdb run `commands` and then the steps, and returns its replies to those once they are judged.
fn batch(
    mut command: Command,
    mut commands: Vec<String>,
    steps: &[Step],
    prints: &[String],
) -> Vec<String> {
    for step in steps {
        commands.extend([format!(r"echo \n@gdb {}\n", step.line), step.command.clone()]);
    }
    commands.push(r"echo \n@gdb end\n".into());
    command.arg("-batch").args(commands.iter().map(|command| format!("--eval-command={command}")));
    let mut gdb = Process::spawn(command);
    gdb.close_input();
    let output = gdb.expect(r"^@gdb end\n");
    let marker = pattern(r"\n@gdb .*\n").unwrap();
    let replies: Vec<_> = marker.split(&output).skip(1).map(String::from).collect();
    if let Err(problem) = judge(steps, &replies, prints, &output) {
        panic!("{problem}\n--- output ---\n{}", with_commands(&output, steps));
    }
    if gdb.wait().code().is_none() {
        gdb.fail("gdb crashed on its way out");
    }
    replies
}

pub fn build(run: &Run, arch: &str) -> Result<Debuggee, Skip> {
    let (mut flags, mut args) = (run.flags.clone(), run.args.clone());
    for (name, companion) in &run.companions {
        let path = companion.clone().arch(arch).build_or_skip()?.display().to_string();
        for word in flags.iter_mut().chain(&mut args) {
            *word = word.replace(&format!("{{{name}}}"), &path);
        }
    }
    let mut debuggee = Debuggee::new(&run.program.clone().arch(arch).flags(flags))?.args(args);
    debuggee.server_options.extend(run.options.iter().cloned());
    Ok(debuggee)
}

/// The steps that `client` can take, in the words that it needs.
pub fn steps_for(run: &Run, client: &Client) -> Result<Vec<Step>, Skip> {
    run.needs.iter().try_for_each(|&feature| client.require(feature))?;
    let lane = if client.has(Feature::Xml)? { "$lane" } else { "$r15" };
    let mut steps = vec![];
    for step in &run.steps {
        if step.needs.map_or(Ok(true), |feature| client.has(feature))? {
            steps.push(Step { command: step.command.replace("$lane", lane), ..step.clone() });
        }
    }
    Ok(steps)
}

/// A counted skip for each step that the test called `name` leaves out, since its gdb lacks a feature.
pub fn skipped_steps(name: &str, run: &Run, client: &Client) -> Vec<Trial> {
    let mut skips = vec![];
    for step in &run.steps {
        if let Some(feature) = step.needs.filter(|&feature| client.lacks(feature)) {
            let reason = format!("{} lacks {feature:?}, for `{}`", client.name, step.command);
            skips.push(trial(format!("{name}/step_{}", skips.len() + 1), || Err(Skip(reason))));
        }
    }
    skips
}

fn judge(
    steps: &[Step],
    replies: &[String],
    prints: &[String],
    output: &str,
) -> Result<(), String> {
    for (step, reply) in steps.iter().zip(replies) {
        check_reply(reply, &step.expected)
            .map_err(|problem| format!("line {}: `{}` {problem}", step.line, step.command))?;
    }
    let anywhere = prints.iter().cloned().chain([format!("!{CRASH}")]);
    for expected in anywhere {
        check_patterns(output, &[expected]).map_err(|problem| format!("the run {problem}"))?;
    }
    Ok(())
}

/// Makes batch output read like a session.
fn with_commands(output: &str, steps: &[Step]) -> String {
    steps.iter().fold(output.replace("\n@gdb end\n", ""), |text, step| {
        text.replace(&format!("\n@gdb {}\n", step.line), &format!("(gdb) {}\n", step.command))
    })
}
