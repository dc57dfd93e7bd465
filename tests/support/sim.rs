//! Runs programs on the software GPU with no debugger in between.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tempfile::NamedTempFile;
use wavestub::gpu::sim::Sim;
use wavestub::gpu::{Backend, Wakeups};

use super::settings;

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Checks the verdict of a self-checking program.
    #[track_caller]
    pub fn assert_passed(&self) {
        let Self { status, stdout, stderr } = self;
        assert!(status.success() && stdout.ends_with("PASS\n"), "{status}\n{stdout}{stderr}");
    }
}

/// A program with the stand-in in its environment. It is killed when this is dropped.
pub struct Running {
    pub child: Child,
    outputs: [NamedTempFile; 2],
    deadline: Instant,
}

impl Running {
    pub fn start(sim: &mut Sim, command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [stdout, stderr]: [File; 2] = outputs.each_ref().map(|file| file.reopen().unwrap());
        command.envs(sim.environment(&std::env::vars_os().collect::<Vec<_>>()).unwrap());
        let child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Self { child, outputs, deadline: Instant::now() + settings::timeout() }
    }

    /// What it has written to stdout and to stderr.
    pub fn output(&self) -> [String; 2] {
        self.outputs.each_ref().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into())
    }

    /// `None` while it runs.
    pub fn outcome(&mut self) -> Option<Outcome> {
        assert!(Instant::now() < self.deadline, "the program hangs, after {:?}", self.output());
        let status = self.child.try_wait().unwrap()?;
        let [stdout, stderr] = self.output();
        Some(Outcome { status, stdout, stderr })
    }

    /// Serves it until it ends.
    pub fn finish(&mut self, sim: &mut Sim) -> Outcome {
        loop {
            sim.serve();
            if let Some(outcome) = self.outcome() {
                return outcome;
            }
            let mut wakeups = Wakeups::default();
            sim.wakeups(&mut wakeups);
            sleep(wakeups);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a command to its end on a software GPU of its own.
pub fn run(command: &mut Command) -> Outcome {
    let mut sim = Sim::new(Default::default()).unwrap();
    Running::start(&mut sim, command).finish(&mut sim)
}

/// Sleeps as the server would, but not for so long that a program's exit goes unseen.
pub fn sleep(mut wakeups: Wakeups<'_>) {
    wakeups.no_later_than(Duration::from_millis(20));
    let mut files: Vec<_> =
        wakeups.readable.iter().map(|&fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let _ = poll(&mut files, PollTimeout::try_from(wakeups.within.unwrap()).unwrap());
}
