//! A descriptor that stands for a process, be it a child of ours or not.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;

use crate::host::Pid;

/// Readable once its process has ended.
#[derive(Debug)]
pub struct Pidfd(OwnedFd);

impl Pidfd {
    /// Needs Linux 5.3.
    pub fn open(pid: Pid) -> io::Result<Self> {
        // SAFETY: the call takes numbers.
        owned(unsafe { libc::syscall(libc::SYS_pidfd_open, pid.as_raw(), 0) }).map(Self)
    }

    /// A copy of one of the process's descriptors. Needs Linux 5.6, and the right to trace it.
    pub fn duplicate(&self, descriptor: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: the call takes numbers.
        owned(unsafe { libc::syscall(libc::SYS_pidfd_getfd, self.0.as_raw_fd(), descriptor, 0) })
    }
}

fn owned(result: i64) -> io::Result<OwnedFd> {
    // SAFETY: the kernel has just made this descriptor for us.
    Ok(Errno::result(result).map(|raw| unsafe { OwnedFd::from_raw_fd(raw as RawFd) })?)
}

impl AsFd for Pidfd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
