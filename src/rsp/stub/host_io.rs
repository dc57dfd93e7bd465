//! gdbstub's host I/O, on the program's files and the shadows.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use gdbstub::target::ext::host_io::{
    self, FsKind, HostIoErrno, HostIoError, HostIoOpenFlags, HostIoOpenMode, HostIoResult,
    HostIoStat,
};
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::files::{Open, errno, path, shadow_stat, stat};
use super::target::Target;
use crate::host::Pid;

impl Target {
    /// `stat`, or without `follows_links` `lstat`, which gdbstub lacks.
    pub fn stat(&mut self, name: &[u8], follows_links: bool) -> io::Result<HostIoStat> {
        let name = path(name);
        match self.client.shadow_file(&mut self.debugger, &name) {
            Some(file) => Ok(shadow_stat(&file)),
            None => Ok(stat(&self.files.root.metadata(&name, follows_links)?)),
        }
    }

    fn open_file(&self, handle: u32) -> HostIoResult<&Open, Self> {
        self.files.open.get(&handle).ok_or(HostIoError::Errno(HostIoErrno::EBADF))
    }
}

fn done<T>(result: io::Result<T>) -> HostIoResult<T, Target> {
    result.map_err(|error| HostIoError::Errno(errno(&error)))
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
        match self.open_file(handle)? {
            Open::File(file) => Ok(done(file.write_at(data, offset))? as u64),
            Open::Shadow(_) => Err(HostIoError::Errno(HostIoErrno::EROFS)),
        }
    }
}

impl host_io::HostIoFstat for Target {
    fn fstat(&mut self, handle: u32) -> HostIoResult<HostIoStat, Self> {
        match self.open_file(handle)? {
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
