//! The files that a client has open, and the protocol's forms of names, metadata and errors.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gdbstub::target::ext::host_io::{HostIoErrno, HostIoOpenMode, HostIoStat};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::debugger::Debugger;
use crate::host::files::Root;
use crate::rsp::codec::text::is_xml;
use crate::shadow;

/// The most that one `pread` returns. gdb reads ahead as far as it may, and more than this costs it
/// time but saves few round trips.
const MAX_READ: u64 = 1 << 16;

/// The prefix of an escaped name. The rest is a path, with `%XX` for some of its bytes.
const ALIASES: &str = "/wavestub/escaped:";

pub(super) enum Open {
    File(File),
    Shadow(Arc<shadow::File>),
}

pub struct Files {
    pub(super) root: Root,
    pub(super) open: BTreeMap<u32, Open>,
}

impl Files {
    pub fn new(debugger: &mut Debugger) -> Self {
        Self { root: debugger.host().own_root(), open: BTreeMap::new() }
    }

    pub fn read(&self, handle: u64, count: u64, offset: u64) -> io::Result<Vec<u8>> {
        let open = u32::try_from(handle).ok().and_then(|handle| self.open.get(&handle));
        let mut buffer = vec![0; count.min(MAX_READ) as usize];
        let count = match open.ok_or(nix::Error::EBADF)? {
            Open::File(file) => file.read_at(&mut buffer, offset)?,
            Open::Shadow(file) => file.read_at(&mut buffer, offset),
        };
        buffer.truncate(count);
        Ok(buffer)
    }
}

pub fn errno(error: &io::Error) -> HostIoErrno {
    use HostIoErrno as E;
    match error.raw_os_error().unwrap_or(libc::EINVAL) {
        libc::EPERM => E::EPERM,
        libc::ENOENT => E::ENOENT,
        libc::EINTR => E::EINTR,
        libc::EIO => E::EIO,
        libc::EBADF => E::EBADF,
        libc::EACCES => E::EACCES,
        libc::EFAULT => E::EFAULT,
        libc::EBUSY => E::EBUSY,
        libc::EEXIST => E::EEXIST,
        libc::ENODEV => E::ENODEV,
        libc::ENOTDIR => E::ENOTDIR,
        libc::EISDIR => E::EISDIR,
        libc::EINVAL => E::EINVAL,
        libc::ENFILE => E::ENFILE,
        libc::EMFILE => E::EMFILE,
        libc::EFBIG => E::EFBIG,
        libc::ENOSPC => E::ENOSPC,
        libc::ESPIPE => E::ESPIPE,
        libc::EROFS => E::EROFS,
        libc::ENOSYS => E::ENOSYS,
        libc::ENAMETOOLONG => E::ENAMETOOLONG,
        _ => E::EUNKNOWN,
    }
}

/// A name that XML can carry, and that leads gdb to this file.
pub fn name_for_client(path: &Path) -> Cow<'_, str> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let alias =
        || format!("target:{ALIASES}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED));
    path.to_str().filter(|name| name.chars().all(is_xml)).map_or_else(|| alias().into(), Cow::from)
}

/// The path that a client means by a name, which may come from [`name_for_client`].
pub(super) fn path(name: &[u8]) -> PathBuf {
    let aliased = name.strip_prefix(ALIASES.as_bytes());
    OsString::from_vec(aliased.map_or_else(|| name.into(), |rest| percent_decode(rest).collect()))
        .into()
}

pub(super) fn stat(file: &Metadata) -> HostIoStat {
    let kind = if file.is_file() || file.is_dir() { file.mode() & libc::S_IFMT } else { 0 };
    HostIoStat {
        st_dev: file.dev() as u32,
        st_ino: file.ino() as u32,
        st_mode: HostIoOpenMode::from_bits_truncate(kind | file.mode() & 0o777),
        st_nlink: file.nlink() as u32,
        st_uid: file.uid(),
        st_gid: file.gid(),
        st_rdev: file.rdev() as u32,
        st_size: file.size(),
        st_blksize: file.blksize(),
        st_blocks: file.blocks(),
        st_atime: file.atime() as u32,
        st_mtime: file.mtime() as u32,
        st_ctime: file.ctime() as u32,
    }
}

pub(super) fn shadow_stat(file: &shadow::File) -> HostIoStat {
    HostIoStat {
        st_dev: 0,
        st_ino: 0,
        st_mode: HostIoOpenMode::from_bits_truncate(libc::S_IFREG | 0o444),
        st_nlink: 1,
        st_uid: 0,
        st_gid: 0,
        st_rdev: 0,
        st_size: file.size(),
        st_blksize: 4096,
        st_blocks: file.size().div_ceil(512),
        st_atime: 0,
        st_mtime: 0,
        st_ctime: 0,
    }
}

pub fn stat_bytes(s: &HostIoStat) -> Vec<u8> {
    let head = [s.st_dev, s.st_ino, s.st_mode.bits(), s.st_nlink, s.st_uid, s.st_gid, s.st_rdev];
    let mut data = head.map(u32::to_be_bytes).concat();
    data.extend([s.st_size, s.st_blksize, s.st_blocks].map(u64::to_be_bytes).concat());
    data.extend([s.st_atime, s.st_mtime, s.st_ctime].map(u32::to_be_bytes).concat());
    data
}
