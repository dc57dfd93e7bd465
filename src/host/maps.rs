//! A process's mappings.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Pid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// The file's path, a name in brackets, or nothing.
    pub name: PathBuf,
}

/// In address order; none if the process has ended or is not ours to see.
pub fn read(pid: Pid) -> Vec<Mapping> {
    let text = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    text.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let ((start, end), rights, offset) = (next()?.split_once('-')?, next()?, next()?);
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        is_executable: rights.contains('x'),
        is_shared: rights.contains('s'),
        offset: hex(offset)?,
        name: OsStr::from_bytes(fields.nth(2).unwrap_or_default().trim_ascii_start()).into(),
    })
}
