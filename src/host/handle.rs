//! Keeps track of a process that is neither traced nor a child, and lets others see who does.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::linux::Pidfd;
use super::{Pid, namespace, procfs};

/// Goes on meaning its process when another has got the id.
#[derive(Debug)]
pub struct ProcessHandle {
    /// The process's directory in `/proc`. `None` if it had ended already.
    directory: Option<File>,
    end: Option<Pidfd>,
}

impl ProcessHandle {
    pub fn open(pid: Pid) -> Self {
        Self { directory: File::open(format!("/proc/{pid}")).ok(), end: Pidfd::open(pid).ok() }
    }

    /// Becomes readable when the process ends. An old kernel has no such thing.
    pub fn poll_fd(&self) -> Option<BorrowedFd<'_>> {
        self.end.as_ref().map(AsFd::as_fd)
    }

    pub fn has_ended(&self) -> bool {
        if let Some(end) = self.poll_fd() {
            return poll(&mut [PollFd::new(end, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1);
        }
        let tasks =
            self.directory.as_ref().map(|it| format!("/proc/self/fd/{}/task", it.as_raw_fd()));
        tasks.is_none_or(|it| {
            procfs::numbers_in(it.as_ref()).map(Pid::from_raw).all(procfs::is_dead)
        })
    }

    /// Whether one process, perhaps in a container, has a handle of another.
    pub fn is_held_by(holder: Pid, pid: Pid) -> bool {
        let depth = namespace::ids(holder).len().saturating_sub(1);
        let Some(id) = namespace::ids(pid).get(depth).copied() else { return false };
        let (name, space) = (format!("/proc/{id}"), namespace::identity(pid, "pid"));
        let is_it = |link: &Path| {
            fs::read_link(link).is_ok_and(|target| target == Path::new(&name))
                && fs::metadata(link.join("ns/pid")).ok().map(|it| it.ino()) == space
        };
        let links = fs::read_dir(format!("/proc/{holder}/fd")).into_iter().flatten().flatten();
        links.map(|link| link.path()).any(|link| is_it(&link))
    }
}
