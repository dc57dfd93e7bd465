//! A process's mappings.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{IoSliceMut, Read, Seek};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};

use super::Pid;
use super::files::Root;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    pub inode: u64,
    /// The file's path, a name in brackets, or nothing.
    pub name: PathBuf,
}

/// A process's mappings in address order; none if the process has ended or is not ours to see.
pub fn read(pid: Pid) -> Vec<Mapping> {
    read_in(&Root::Own, pid)
}

/// The mappings that the `/proc` of some file system lists.
pub fn read_in(root: &Root, pid: Pid) -> Vec<Mapping> {
    let mut text = Vec::new();
    if let Ok(mut file) = root.open_to_read(Path::new(&format!("/proc/{pid}/maps"))) {
        // A copy of an open file shares its position.
        let _ = file.rewind().and_then(|()| file.read_to_end(&mut text));
    }
    text.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

/// The `VmFlags` of a process's mappings, by their starts. The kernel walks every page to tell them.
pub struct Flags(HashMap<u64, String>);

impl Flags {
    pub fn read(pid: Pid) -> Self {
        let text = std::fs::read(format!("/proc/{pid}/smaps")).unwrap_or_default();
        let mut start = 0;
        let flags = |line: &[u8]| {
            start = parse(line).map_or(start, |mapping| mapping.range.start);
            Some((start, String::from_utf8_lossy(line.strip_prefix(b"VmFlags:")?).into()))
        };
        Self(text.split(|byte| *byte == b'\n').filter_map(flags).collect())
    }

    pub fn has(&self, mapping: &Mapping, flag: &str) -> bool {
        self.0.get(&mapping.range.start).is_some_and(|all| all.split(' ').any(|it| it == flag))
    }
}

/// Whether a process's own threads could read an address. A debugger can read more.
pub fn is_readable(pid: Pid, address: u64) -> bool {
    let remote = [RemoteIoVec { base: address as usize, len: 1 }];
    process_vm_readv(pid, &mut [IoSliceMut::new(&mut [0])], &remote) != Err(Errno::EFAULT)
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let ((start, end), rights, offset) = (next()?.split_once('-')?, next()?, next()?);
    let (_device, inode) = (next()?, next()?);
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        is_readable: rights.contains('r'),
        is_writable: rights.contains('w'),
        is_executable: rights.contains('x'),
        is_shared: rights.contains('s'),
        offset: hex(offset)?,
        inode: inode.parse().ok()?,
        name: unescape(fields.next().unwrap_or_default().trim_ascii_start()),
    })
}

/// The kernel writes a newline as `\012`, and those four characters as they are.
fn unescape(mut name: &[u8]) -> PathBuf {
    const NEWLINE: &[u8] = br"\012";
    let (written, mut bytes) = (Path::new(OsStr::from_bytes(name)), Vec::new());
    while let Some(at) = memchr::memmem::find(name, NEWLINE).filter(|_| !written.exists()) {
        bytes.extend(name[..at].iter().chain(b"\n"));
        name = &name[at + NEWLINE.len()..];
    }
    bytes.extend(name);
    OsStr::from_bytes(&bytes).into()
}

/// The name that a mapped file had, even if it has been deleted since.
pub fn without_deletion_mark(name: &Path) -> &Path {
    let bytes = name.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// The file that a mapping names. One that has been deleted or rebuilt since, or never had a name,
/// is found among those that the process or its tracer holds.
pub fn open(pid: Pid, root: &Root, name: &Path) -> Option<File> {
    if without_deletion_mark(name) == name {
        return root.open_to_read(name).ok();
    }
    let entries = |pid: Pid, directory: &str| {
        let entries = std::fs::read_dir(format!("/proc/{pid}/{directory}"));
        entries.into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let inode = read(pid).into_iter().find(|mapping| mapping.name == name)?.inode;
    let tracer = super::namespace::relative(pid, "TracerPid");
    [PathBuf::from(format!("/proc/{pid}/exe"))]
        .into_iter()
        .chain(entries(pid, "map_files"))
        .chain([pid].into_iter().chain(tracer).flat_map(|holder| entries(holder, "fd")))
        .filter(|link| std::fs::read_link(link).is_ok_and(|target| target == name))
        .filter(|link| link.metadata().is_ok_and(|file| file.is_file() && file.ino() == inode))
        .find_map(|link| File::open(link).ok())
}
