//! What the user has asked to be done with reports. It holds for the whole server.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use serde::Serialize;

use super::report::Report;
use super::suppressions::Suppressions;
use crate::gpu::Check;

/// A file of suppressions is no larger.
const MAX_SIZE: u64 = 16 << 20;

struct Policy {
    suppressions: Vec<Suppressions>,
    file: Option<PathBuf>,
    summary: Summary,
}

/// What `--report` writes.
#[derive(Serialize)]
struct Summary {
    version: u32,
    /// Known once the command has ended.
    launches: Option<u64>,
    suppressed: u64,
    reports: Vec<Report>,
}

static POLICY: Mutex<Policy> = Mutex::new(Policy {
    suppressions: Vec::new(),
    file: None,
    summary: Summary { version: 1, launches: None, suppressed: 0, reports: Vec::new() },
});

fn policy() -> MutexGuard<'static, Policy> {
    POLICY.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Policy {
    /// The file is whole after each report, since a command may end at any time.
    fn save(&self) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        fs::write(file, serde_json::to_string_pretty(&self.summary)? + "\n")
    }

    fn save_or_complain(&self) {
        if let Err(error) = self.save() {
            log::error!("cannot write the file of --report: {error}");
        }
    }
}

pub(super) fn configure(suppressions: &[PathBuf], report: Option<&Path>) -> Result<(), String> {
    let mut policy = policy();
    policy.suppressions = suppressions.iter().map(|it| read(it)).collect::<Result<_, _>>()?;
    let Some(report) = report else { return Ok(()) };
    let named = report.to_str().map(|it| it.replace("%p", &std::process::id().to_string()));
    let file = named.map_or_else(|| report.into(), PathBuf::from);
    let saved = std::path::absolute(&file).and_then(|file| {
        policy.file = Some(file);
        policy.save()
    });
    saved.map_err(|error| {
        format!("cannot write {}: {error}; give --report another file", file.display())
    })
}

fn read(path: &Path) -> Result<Suppressions, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let size = fs::File::open(path)
        .and_then(|file| io::copy(&mut io::Read::take(file, MAX_SIZE + 1), &mut bytes));
    if size.map_err(|error| format!("cannot read the suppressions in {name}: {error}"))? > MAX_SIZE
    {
        return Err(format!(
            "{name} has more than 16 MiB; give --suppressions a file of CHECK:PATTERN lines"
        ));
    }
    Suppressions::parse(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|why| format!("{name}:{why}"))
}

/// Counts a report if it is silenced. `names` are its functions and files.
pub(super) fn silences<'a>(check: Check, names: impl Iterator<Item = &'a str> + Clone) -> bool {
    let mut policy = policy();
    let is_silenced = policy.suppressions.iter().any(|file| file.silence(check, names.clone()));
    policy.summary.suppressed += u64::from(is_silenced);
    is_silenced
}

pub(super) fn keep(report: Report) {
    let mut policy = policy();
    if policy.file.is_some() {
        policy.summary.reports.push(report);
        policy.save_or_complain();
    }
}

/// Completes the file of `--report`, and returns how many reports have been silenced.
pub fn conclude(launches: u64) -> u64 {
    let mut policy = policy();
    policy.summary.launches = Some(launches);
    policy.save_or_complain();
    policy.summary.suppressed
}
