//! What `/proc` says about a process.

use std::fs;
use std::path::PathBuf;

use nix::unistd::Pid;

use crate::host::{ThreadDetails, ThreadId};

pub fn task_path(thread: ThreadId, file: &str) -> PathBuf {
    format!("/proc/{}/task/{}/{file}", thread.pid, thread.tid).into()
}

/// One line of a thread's `status` file, without its name.
pub fn status_field(tid: Pid, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

/// Whether a thread has ended, reaped or not.
pub fn is_dead(tid: Pid) -> bool {
    status_field(tid, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

/// Whether a stopped thread has a signal of its own that it will take as soon as it runs.
pub fn has_signal_due(tid: Pid) -> bool {
    let mask = |name| u64::from_str_radix(&status_field(tid, name)?, 16).ok();
    mask("SigPnd").zip(mask("SigBlk")).is_some_and(|(pending, blocked)| pending & !blocked != 0)
}

pub fn threads(pid: Pid) -> Vec<Pid> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .collect()
}

pub fn details(thread: ThreadId) -> Option<ThreadDetails> {
    /// The place of `processor` among the fields that follow the name.
    const PROCESSOR: usize = 36;
    let stat = fs::read(task_path(thread, "stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let core = fields.split_whitespace().nth(PROCESSOR).and_then(|core| core.parse().ok());
    Some(ThreadDetails { name: Some(name.to_owned()), core, handle: None })
}
