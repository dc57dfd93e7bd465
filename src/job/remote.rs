//! Runs wavestub on another node, through Slurm or ssh.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use nix::sys::signal::{Signal, killpg};

use super::Rank;
use crate::diagnosis::describe;
use crate::host::linux::quote;
use crate::host::{Pid, find_program};

/// Takes the place of `ssh`, and may have options.
const SSH_VARIABLE: &str = "WAVESTUB_SSH";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Via {
    /// srun for Slurm's jobs, where it is installed, and otherwise ssh
    #[default]
    Auto,
    /// `srun --overlap`, into the job's allocation
    Srun,
    /// ssh, which must need no password
    Ssh,
}

/// A node, and the job of Slurm's through which it can be entered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub name: String,
    pub job: Option<String>,
}

fn is_installed(tool: &str) -> bool {
    find_program(tool.as_ref(), Path::new(""), &Vec::from_iter(std::env::vars_os())).is_some()
}

impl Node {
    pub fn of(rank: &Rank, via: Via) -> Self {
        let takes_srun =
            rank.slurm && (via == Via::Srun || (via == Via::Auto && is_installed("srun")));
        Self { name: rank.node.clone(), job: takes_srun.then(|| rank.job.clone()) }
    }

    /// The command that runs wavestub on the node. The node needs wavestub at the path that it has
    /// here, or for ssh, on its `PATH`.
    pub fn command(&self, arguments: &[String]) -> Command {
        let ours = std::env::current_exe().unwrap_or("wavestub".into());
        let Some(job) = &self.job else { return self.by_ssh(ours.as_os_str(), arguments) };
        let mut command = Command::new("srun");
        // What an allocation or a task has inherited would be taken as options.
        let is_option = |name: &OsString| {
            let name = name.to_string_lossy();
            (name.starts_with("SLURM_") || name.starts_with("SRUN_"))
                && !name.starts_with("SLURM_CONF")
        };
        for name in std::env::vars_os().map(|(name, _)| name).filter(is_option) {
            command.env_remove(name);
        }
        command.args([format!("--jobid={job}"), format!("--nodelist={}", self.name)]);
        // Without `--unbuffered`, srun keeps back what does not end in a newline.
        command.args([
            "--overlap",
            "--nodes=1",
            "--ntasks=1",
            "--unbuffered",
            "--quiet",
            "--mpi=none",
        ]);
        command
            .args(["--cpu-bind=none", "--chdir=/", "--job-name=wavestub"])
            .arg(ours)
            .args(arguments);
        command
    }

    fn by_ssh(&self, ours: &OsStr, arguments: &[String]) -> Command {
        let ssh = std::env::var(SSH_VARIABLE).ok().filter(|text| !text.trim().is_empty());
        let mut ssh = ssh.as_deref().unwrap_or("ssh").split_whitespace();
        let mut command = Command::new(ssh.next().unwrap_or_default());
        command.args(ssh).args([
            "-T",
            "-oBatchMode=yes",
            "-oServerAliveInterval=15",
            "--",
            &self.name,
        ]);
        // The user's shell there may be of any kind.
        let script = r#"test -x "$0" && exec "$0" "$@"; exec wavestub "$@""#;
        let words = [OsStr::new("sh"), "-c".as_ref(), script.as_ref(), ours].into_iter();
        command.args(words.chain(arguments.iter().map(AsRef::as_ref)).map(quote));
        command
    }
}

/// What a command prints, if it ends well in time; or else why not.
pub fn output(mut command: Command, deadline: Instant) -> Result<String, String> {
    let name = command.get_program().display().to_string();
    let failed = |error| format!("cannot run {name}: {}", describe(&error));
    let (mut reader, writer) = std::io::pipe().map_err(failed)?;
    command.stdin(Stdio::null()).stdout(writer.try_clone().map_err(failed)?).stderr(writer);
    let mut child = command.process_group(0).spawn().map_err(failed)?;
    drop(command);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = reader.read_to_end(&mut bytes);
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    let text = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    if text.is_err() {
        let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
    }
    match (child.wait().map_err(failed)?, text) {
        (_, Err(_)) => Err(format!("{name} has had no answer in time")),
        (status, Ok(text)) if status.success() => Ok(text),
        (status, Ok(text)) => Err(text
            .lines()
            .map(str::trim)
            .find(|line| !line.is_empty())
            .map_or(format!("{name} ended with {status}"), Into::into)),
    }
}

/// The user's running jobs, each with its list of nodes; `None` if Slurm cannot be asked.
pub fn slurm_jobs(deadline: Instant) -> Option<Vec<(String, String)>> {
    let mut squeue = Command::new("squeue");
    squeue.args([
        "--me",
        "--all",
        "--noheader",
        "--states=RUNNING,SUSPENDED,STOPPED",
        "--format=%A %N",
    ]);
    for name in std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.to_string_lossy().starts_with("SQUEUE_"))
    {
        squeue.env_remove(name);
    }
    let text = output(squeue, deadline).ok()?;
    Some(
        text.lines()
            .filter_map(|line| line.trim().split_once(' '))
            .map(|(job, nodes)| (job.into(), nodes.into()))
            .collect(),
    )
}

/// The nodes in one of Slurm's lists, such as `n[1-4]`.
pub fn slurm_nodes(job: &str, list: &str, deadline: Instant) -> Vec<Node> {
    let mut scontrol = Command::new("scontrol");
    scontrol.args(["show", "hostnames", list]);
    let text = output(scontrol, deadline).unwrap_or_default();
    text.lines().map(|name| Node { name: Rank::plain(name), job: Some(Rank::plain(job)) }).collect()
}
