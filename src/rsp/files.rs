//! `vFile`: the program's files, and the shadows.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gdbstub::target::ext::host_io::{
    self, FsKind, HostIoErrno, HostIoError, HostIoOpenFlags, HostIoOpenMode, HostIoResult,
    HostIoStat,
};
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use super::framing::escape;
use super::target::Target;
use super::text::{is_xml, number, numbers, unhex_os};
use super::{Reply, Required, Session, say};
use crate::debugger::Debugger;
use crate::host::Pid;
use crate::host::files::Root;
use crate::shadow;

/// gdb reads ahead as far as it may, and more than this costs it time but saves few round trips.
const LONGEST_READ: u64 = 1 << 16;

/// The rest of a name that begins so is a path, with `%XX` for some of its bytes.
const ALIASES: &str = "/wavestub/escaped:";

enum Open {
    File(File),
    Shadow(Arc<shadow::File>),
}

pub struct Files {
    root: Root,
    open: BTreeMap<u32, Open>,
}

impl Files {
    pub fn new(debugger: &mut Debugger) -> Self {
        Self { root: debugger.host().own_root(), open: BTreeMap::new() }
    }

    fn get(&self, handle: u32) -> HostIoResult<&Open, Target> {
        self.open.get(&handle).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }

    fn read(&self, handle: u64, count: u64, offset: u64) -> io::Result<Vec<u8>> {
        let open = u32::try_from(handle).ok().and_then(|handle| self.open.get(&handle));
        let mut buffer = vec![0; count.min(LONGEST_READ) as usize];
        let count = match open.ok_or(nix::Error::EBADF)? {
            Open::File(file) => file.read_at(&mut buffer, offset)?,
            Open::Shadow(file) => file.read_at(&mut buffer, offset),
        };
        buffer.truncate(count);
        Ok(buffer)
    }
}

impl Session {
    /// gdbstub lacks `stat` and `lstat`, cannot take a mode with the setuid bit, and is too slow
    /// for `pread`.
    pub(super) fn file_or_stub(&mut self, packet: &[u8]) -> Reply {
        let request = packet.strip_prefix(b"vFile:").and_then(|rest| str::from_utf8(rest).ok());
        match request.and_then(|request| request.split_once(':')) {
            Some((kind @ ("stat" | "lstat"), name)) => {
                let name = path(unhex_os(name).required()?.as_bytes());
                let shadow = self.target.client.shadow_file(&mut self.target.debugger, &name);
                let of_file =
                    || self.target.files.root.metadata(&name, kind == "stat").map(|m| stat(&m));
                let stat = shadow.map(|file| Ok(shadow_stat(&file))).unwrap_or_else(of_file);
                data_reply(stat.map(|stat| stat_bytes(&stat)))
            }
            Some(("pread", arguments)) => {
                let [handle, count, offset] = numbers(arguments).required()?;
                data_reply(self.target.files.read(handle, count, offset))
            }
            Some(("open", arguments)) => {
                let (rest, mode) = arguments.rsplit_once(',').required()?;
                let mode = number(mode).required()? & 0o777;
                self.ask_stub(format!("vFile:open:{rest},{mode:x}").as_bytes())
            }
            _ => self.ask_stub(packet),
        }
    }
}

fn errno(error: &io::Error) -> HostIoErrno {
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

fn done<T>(result: io::Result<T>) -> HostIoResult<T, Target> {
    result.map_err(|error| HostIoError::Errno(errno(&error)))
}

/// A name that XML can carry, and that leads gdb to this file.
pub fn name_for_client(path: &Path) -> Cow<'_, str> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    let alias =
        || format!("target:{ALIASES}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED));
    path.to_str().filter(|name| name.chars().all(is_xml)).map_or_else(|| alias().into(), Cow::from)
}

fn path(name: &[u8]) -> PathBuf {
    let aliased = name.strip_prefix(ALIASES.as_bytes());
    OsString::from_vec(aliased.map_or_else(|| name.into(), |rest| percent_decode(rest).collect()))
        .into()
}

fn stat(file: &Metadata) -> HostIoStat {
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

fn shadow_stat(file: &shadow::File) -> HostIoStat {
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

fn stat_bytes(s: &HostIoStat) -> Vec<u8> {
    let head = [s.st_dev, s.st_ino, s.st_mode.bits(), s.st_nlink, s.st_uid, s.st_gid, s.st_rdev];
    let mut data = head.map(u32::to_be_bytes).concat();
    data.extend([s.st_size, s.st_blksize, s.st_blocks].map(u64::to_be_bytes).concat());
    data.extend([s.st_atime, s.st_mtime, s.st_ctime].map(u32::to_be_bytes).concat());
    data
}

fn data_reply(data: io::Result<Vec<u8>>) -> Reply {
    match data {
        Ok(data) => {
            let mut reply = format!("F{:x};", data.len()).into_bytes();
            escape(&mut reply, &data);
            say(reply)
        }
        Err(error) => say(format!("F-1,{:x}", errno(&error) as u32)),
    }
}

impl host_io::HostIo for Target {
    fn support_open(&mut self) -> Option<host_io::HostIoOpenOps<'_, Self>> {
        Some(self)
    }

    fn support_close(&mut self) -> Option<host_io::HostIoCloseOps<'_, Self>> {
        Some(self)
    }

    fn support_pwrite(&mut self) -> Option<host_io::HostIoPwriteOps<'_, Self>> {
        Some(self)
    }

    fn support_fstat(&mut self) -> Option<host_io::HostIoFstatOps<'_, Self>> {
        Some(self)
    }

    fn support_unlink(&mut self) -> Option<host_io::HostIoUnlinkOps<'_, Self>> {
        Some(self)
    }

    fn support_readlink(&mut self) -> Option<host_io::HostIoReadlinkOps<'_, Self>> {
        Some(self)
    }

    fn support_setfs(&mut self) -> Option<host_io::HostIoSetfsOps<'_, Self>> {
        Some(self)
    }
}

impl host_io::HostIoOpen for Target {
    fn open(
        &mut self,
        name: &[u8],
        flags: HostIoOpenFlags,
        mode: HostIoOpenMode,
    ) -> HostIoResult<u32, Self> {
        const FLAGS: [(HostIoOpenFlags, OFlag); 6] = [
            (HostIoOpenFlags::O_WRONLY, OFlag::O_WRONLY),
            (HostIoOpenFlags::O_RDWR, OFlag::O_RDWR),
            (HostIoOpenFlags::O_APPEND, OFlag::O_APPEND),
            (HostIoOpenFlags::O_CREAT, OFlag::O_CREAT),
            (HostIoOpenFlags::O_TRUNC, OFlag::O_TRUNC),
            (HostIoOpenFlags::O_EXCL, OFlag::O_EXCL),
        ];
        let name = path(name);
        let open = match self.client.shadow_file(&mut self.debugger, &name) {
            Some(file) => Open::Shadow(file),
            None => {
                // Opening a FIFO must not hang the server, nor a terminal become its own.
                let always = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
                let wanted = FLAGS.into_iter().filter(|(theirs, _)| flags.contains(*theirs));
                let flags = wanted.fold(always, |flags, (_, ours)| flags | ours);
                Open::File(done(self.files.root.open(
                    &name,
                    flags,
                    Mode::from_bits_truncate(mode.bits()),
                ))?)
            }
        };
        let handle = self.files.open.last_key_value().map_or(3, |(last, _)| last + 1);
        self.files.open.insert(handle, open);
        Ok(handle)
    }
}

impl host_io::HostIoClose for Target {
    fn close(&mut self, handle: u32) -> HostIoResult<(), Self> {
        self.files.open.remove(&handle).map(drop).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

impl host_io::HostIoPwrite for Target {
    fn pwrite(&mut self, handle: u32, offset: u64, data: &[u8]) -> HostIoResult<u64, Self> {
        match self.files.get(handle)? {
            Open::File(file) => Ok(done(file.write_at(data, offset))? as u64),
            Open::Shadow(_) => Err(HostIoError::Errno(HostIoErrno::EROFS)),
        }
    }
}

impl host_io::HostIoFstat for Target {
    fn fstat(&mut self, handle: u32) -> HostIoResult<HostIoStat, Self> {
        match self.files.get(handle)? {
            Open::File(file) => Ok(stat(&done(file.metadata())?)),
            Open::Shadow(file) => Ok(shadow_stat(file)),
        }
    }
}

impl host_io::HostIoUnlink for Target {
    fn unlink(&mut self, name: &[u8]) -> HostIoResult<(), Self> {
        done(self.files.root.remove(&path(name)))
    }
}

impl host_io::HostIoReadlink for Target {
    fn readlink(&mut self, name: &[u8], buffer: &mut [u8]) -> HostIoResult<usize, Self> {
        let link = done(self.files.root.read_link(&path(name)))?;
        let room =
            buffer.get_mut(..link.len()).ok_or(HostIoError::Errno(HostIoErrno::ENAMETOOLONG))?;
        room.copy_from_slice(link.as_bytes());
        Ok(link.len())
    }
}

impl host_io::HostIoSetfs for Target {
    fn setfs(&mut self, kind: FsKind) -> HostIoResult<(), Self> {
        self.files.root = match kind {
            FsKind::Stub => self.debugger.host().own_root(),
            FsKind::Pid(pid) => self.debugger.host().root(Pid::from_raw(pid.get() as i32)),
        };
        Ok(())
    }
}
