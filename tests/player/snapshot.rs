//! Plays the end of a run a second time, on a snapshot.

use tempfile::TempDir;

use super::transcript::{Run, Step};
use crate::support::client::Client;
use crate::support::process::pattern;
use crate::support::server::pipe_command;
use crate::support::trial::Outcome;

pub struct Snapshot {
    line: usize,
    directory: TempDir,
}

impl Snapshot {
    pub fn of(run: &Run) -> Option<Self> {
        Some(Self { line: run.snapshot?, directory: tempfile::tempdir().unwrap() })
    }

    fn path(&self) -> String {
        format!("{}/a snapshot", self.directory.path().display())
    }

    /// Adds the step that takes it.
    pub fn take_among(&self, steps: &[Step]) -> Vec<Step> {
        let (before, after) = steps.split_at(steps.partition_point(|step| step.line < self.line));
        let take = Step {
            line: self.line,
            command: format!("monitor snapshot {}", self.path()),
            needs: None,
            wave_size: None,
            expected: vec!["^Wrote ".into()],
        };
        [before, &[take], after].concat()
    }

    /// A gdb that is given no program must reply as the live one has.
    pub fn compare(
        &self,
        client: &Client,
        preparation: &[String],
        steps: &[Step],
        live: &[String],
    ) -> Outcome {
        let first = steps.partition_point(|step| step.line <= self.line);
        let open = pipe_command("remote", &["open".into(), self.path()]);
        let commands = [preparation, &["set width 0".into(), open]].concat();
        let stored = super::batch(client.command()?, commands, &steps[first..], &[]);
        // The numbers of values and of waves' threads, where gdb has its files from, the device's
        // title, where gdb has given up a long read, the order in which regions were issued, and progress.
        let incidental = pattern(
            r"^\$\d+|thread is \d+|\b1000\d{4}\b|target:|snapshot of |at address \w+|0xffff4\w{5}|^(Reading|\d+% done).*\n",
        )
        .unwrap();
        for ((step, live), stored) in steps[first..].iter().zip(&live[first..]).zip(stored) {
            let [live, stored] = [live, &stored].map(|reply| incidental.replace_all(reply, ""));
            assert!(live == stored, "line {}: live:\n{live}\nbut stored:\n{stored}", step.line);
        }
        Ok(())
    }
}
