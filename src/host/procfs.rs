//! What `/proc` says about a process.

use std::ffi::OsString;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

use crate::host::{Signal, ThreadDetails, ThreadId};

pub fn task_path(thread: ThreadId, file: &str) -> PathBuf {
    format!("/proc/{}/task/{}/{file}", thread.pid, thread.tid).into()
}

/// Reads a file of `/proc`. Those give no size, for lack of which `fs::read` takes many small reads.
fn read(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(1 << 14);
    fs::File::open(path).ok()?.take(u64::MAX).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// One line of a thread's `status` file, without its name.
pub fn status_field(tid: Pid, name: &str) -> Option<String> {
    let status = read(format!("/proc/{tid}/status"))?;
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
    signals(tid, "SigPnd") & !signals(tid, "SigBlk") != 0
}

fn signals(tid: Pid, set: &str) -> u64 {
    status_field(tid, set).and_then(|bits| u64::from_str_radix(&bits, 16).ok()).unwrap_or(0)
}

/// The signals for which a thread has handlers. Signal 1 is the lowest bit.
pub fn handled_signals(tid: Pid) -> u64 {
    signals(tid, "SigCgt")
}

/// Whether a signal would do anything but what it does by default.
pub fn has_handler(tid: Pid, signal: Signal) -> bool {
    (handled_signals(tid) | signals(tid, "SigIgn")) >> (signal.0 - 1) & 1 != 0
}

/// Whether a stopped process has been sent one of the signals that ask a program to end.
pub fn is_told_to_end(pid: Pid) -> bool {
    let ending =
        [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].map(|signal| 1 << (signal - 1));
    signals(pid, "ShdPnd") & !signals(pid, "SigIgn") & ending.iter().sum::<u64>() != 0
}

/// A traced process then waits for its tracer, with its memory still there.
pub fn is_killed(pid: Pid) -> bool {
    signals(pid, "ShdPnd") >> (libc::SIGKILL - 1) & 1 != 0
}

/// Whether a thread has a seccomp filter that this process lacks, as far as the kernel tells.
pub fn has_own_seccomp_filter(tid: Pid) -> bool {
    let differs = |field| status_field(tid, field) != status_field(Pid::this(), field);
    let has_any = status_field(tid, "Seccomp").is_some_and(|mode| mode != "0");
    has_any && (differs("Seccomp") || differs("Seccomp_filters"))
}

/// The entries of a directory whose names are numbers, such as processes or descriptors.
pub fn numbers_in(directory: &Path) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn threads(pid: Pid) -> Vec<Pid> {
    numbers_in(format!("/proc/{pid}/task").as_ref()).map(Pid::from_raw).collect()
}

pub fn details(thread: ThreadId) -> Option<ThreadDetails> {
    /// The place of `processor` among the fields that follow the name.
    const PROCESSOR: usize = 36;
    // One read gives it all. This is done for every thread at every stop.
    let mut stat = [0; 2048];
    let count = fs::File::open(task_path(thread, "stat")).ok()?.read(&mut stat).ok()?;
    let stat = String::from_utf8_lossy(&stat[..count]);
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let core = fields.split_whitespace().nth(PROCESSOR).and_then(|core| core.parse().ok());
    Some(ThreadDetails { name: Some(name.to_owned()), core, handle: None })
}

/// The memory of a process that this one may trace, whether it does or not.
pub fn memory(pid: Pid) -> std::io::Result<fs::File> {
    fs::File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

fn strings(pid: Pid, file: &str) -> Vec<Vec<u8>> {
    let bytes = read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    bytes.split(|byte| *byte == 0).map(Into::into).collect()
}

/// The variables that a process's program was started with.
pub fn environment(pid: Pid) -> Vec<(OsString, OsString)> {
    let variable = |mut name: Vec<u8>| {
        let value = name.split_off(name.iter().position(|byte| *byte == b'=')?);
        Some((OsString::from_vec(name), OsString::from_vec(value[1..].into())))
    };
    strings(pid, "environ").into_iter().filter_map(variable).collect()
}

/// Looks a process's variables up by name, as they are now. A value that is no text counts as absent.
pub fn variables(pid: Pid) -> impl Fn(&str) -> Option<String> {
    let all = environment(pid);
    move |name| Some(all.iter().find(|(other, _)| other == name)?.1.to_str()?.into())
}

/// The addresses at which a process has some text in its variables.
pub fn places_in_environment(pid: Pid, text: &[u8]) -> Vec<u64> {
    /// The place of `env_start` among the fields that follow the name.
    const START: usize = 47;
    let read = |file| read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let stat = String::from_utf8_lossy(&read("stat")).into_owned();
    let start =
        stat.rsplit_once(')').and_then(|(_, it)| it.split_whitespace().nth(START)?.parse().ok());
    let places = Vec::from_iter(memchr::memmem::find_iter(&read("environ"), text));
    places.into_iter().filter_map(|offset| start.map(|start: u64| start + offset as u64)).collect()
}

pub fn command_line(pid: Pid) -> Vec<String> {
    strings(pid, "cmdline").iter().map(|word| String::from_utf8_lossy(word).into()).collect()
}
