//! How a command under `--check` ends: with a line that says what was checked, and with a failure
//! unless that was something, and all was well.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use crate::gpu::{Backends, Tally};
use crate::host::Pid;
use crate::logging::tell;
use crate::sanitizer::{self, FAILURE_STATUS, Violations};

#[derive(Debug, Default)]
pub struct Verdict {
    /// The command must fail unless all its kernels were checked, and there was one.
    requires_kernels: bool,
    has_checks: bool,
    /// The live processes in which a check has failed.
    failing: BTreeSet<Pid>,
    has_failure: bool,
    /// How many programs have wanted a GPU, and could not have the software one.
    unchecked_programs: u64,
    is_told: bool,
    /// When the checks began, and when progress is next shown. Only a terminal gets that.
    progress: Option<(Instant, Instant)>,
}

/// The least and the most time between two lines of progress.
const PROGRESS_INTERVALS: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));

impl Verdict {
    pub fn of_checks(requires_kernels: bool) -> Self {
        let now = Instant::now();
        let progress = std::io::stderr().is_terminal().then_some((now, now + PROGRESS_INTERVALS.0));
        Self { requires_kernels, has_checks: true, progress, ..Self::default() }
    }

    /// Says now and then how far a long run has got. The lines are whole, since the program has the
    /// same terminal.
    pub fn show_progress(&mut self, backends: &Backends) {
        if let Some((start, due)) = self.progress.filter(|(_, due)| *due <= Instant::now())
            && let Some(text) = backends.progress()
        {
            let (launch, seconds) = (backends.tally().launched, start.elapsed().as_secs());
            tell(&format!("wavestub: after {seconds} s, checking launch {launch}: {text}\n"));
            self.progress = Some((start, Instant::now() + (due - start).min(PROGRESS_INTERVALS.1)));
        }
    }

    pub fn fail(&mut self, pid: Pid) {
        self.has_failure = true;
        self.failing.insert(pid);
    }

    pub fn has_failed(&self, pid: Pid) -> bool {
        self.failing.contains(&pid)
    }

    /// Whether the command would fail if it ended now, and left no process behind.
    pub fn would_fail(&self, backends: &Backends) -> bool {
        self.has_failure || (self.requires_kernels && !self.describe(backends.tally(), 0).1)
    }

    pub fn note_unchecked_program(&mut self) {
        self.unchecked_programs += 1;
    }

    pub fn forget(&mut self, pid: Pid) {
        self.failing.remove(&pid);
    }

    /// Whether a process must not end unseen. `root` is the one that the user's command is.
    pub fn awaits_exit(&self, pid: Pid, root: Option<Pid>) -> bool {
        self.failing.contains(&pid) || (self.has_checks && root == Some(pid))
    }

    /// The status that a process other than the user's command gives in place of zero.
    pub fn status(&self, pid: Pid) -> u8 {
        if self.failing.contains(&pid) { FAILURE_STATUS } else { 0 }
    }

    /// Prints the closing line, once. Returns the status that the user's command gives in place of zero.
    pub fn conclude(&mut self, backends: &Backends, root: Option<Pid>) -> u8 {
        let others = backends.users().into_iter().filter(|pid| Some(*pid) != root).count();
        let (line, is_whole) = self.describe(backends.tally(), others as u64);
        if backends.request().has_checks() && !std::mem::replace(&mut self.is_told, true) {
            let mut violations = Violations::default();
            for leak in backends.take_leaks(root) {
                if violations.is_news(&leak) {
                    tell(&format!("wavestub: {}\n", violations.report(&leak)));
                    self.has_failure = true;
                }
            }
            let suppressed = match sanitizer::conclude(backends.tally().launched) {
                0 => String::new(),
                count => format!("; {count} suppressed"),
            };
            tell(&format!("wavestub: {line}{suppressed}\n"));
        }
        if self.has_failure || (self.requires_kernels && !is_whole) { FAILURE_STATUS } else { 0 }
    }

    /// The line, and whether kernels ran and none escaped. So many processes `go_on` with the GPU.
    fn describe(&self, Tally { launched, refused }: Tally, go_on: u64) -> (String, bool) {
        let count = |count: u64, one: &str, many: &str| {
            format!("{count} {}", if count == 1 { one } else { many })
        };
        let mut line = format!("checked {}", count(launched, "launch", "launches"));
        if launched == 0 {
            line += ", since no kernel ran on the software GPU";
        }
        if refused > 0 {
            line += &format!("; {} could not run", count(refused, "launch", "launches"));
        }
        if self.unchecked_programs > 0 {
            let programs = count(self.unchecked_programs, "program", "programs");
            line += &format!("; {programs} wanted another GPU, or could not reach this one");
        }
        if go_on > 0 {
            line +=
                &format!("; {} still using the GPU", count(go_on, "process is", "processes are"));
        }
        let is_whole = launched > 0 && refused + go_on + self.unchecked_programs == 0;
        if self.requires_kernels && !is_whole {
            line += "; if that is expected, give --allow-unchecked";
        }
        (line, is_whole)
    }
}
