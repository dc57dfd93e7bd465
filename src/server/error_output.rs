//! Lets a rank's server write to the user's standard error without keeping it open.
//!
//! Whoever reads a pipe waits until every copy of it is closed, and the server may outlive the program
//! that closes its own. So for each line the server borrows the program's.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::host::linux::Pidfd;
use crate::host::{Pid, ThreadId, procfs};
use crate::logging;

/// A file's device and inode.
type Identity = (u64, u64);

/// Gives up this process's standard error, if `lender` has it too and can lend it.
pub fn borrow_from(lender: Pid) {
    let own = std::io::stderr().as_fd().try_clone_to_owned().map(File::from);
    let Ok(own) = own.and_then(|own| own.metadata()) else { return };
    let identity = (own.dev(), own.ino());
    let handle = Pidfd::open(lender).ok();
    if borrow(lender, handle.as_ref(), identity).is_some() {
        logging::redirect(move |bytes| {
            let _ = borrow(lender, handle.as_ref(), identity).map(|mut file| file.write_all(bytes));
        });
        close();
    }
}

/// The file with this identity, under whichever number the process has it, or else the process's
/// present standard error. A test driver that captures its output keeps the old one aside.
fn borrow(pid: Pid, handle: Option<&Pidfd>, identity: Identity) -> Option<File> {
    let tid = procfs::threads(pid).into_iter().find(|tid| !procfs::is_dead(*tid))?;
    let directory = procfs::task_path(ThreadId { pid, tid }, "fd");
    let path = |number: &i32| directory.join(number.to_string());
    let is_it =
        |number: &i32| fs::metadata(path(number)).is_ok_and(|it| (it.dev(), it.ino()) == identity);
    let open = |number: i32| match handle.and_then(|handle| handle.duplicate(number).ok()) {
        Some(copy) => Some(File::from(copy)).filter(is_writable),
        None => reopen(path(&number)),
    };
    let numbers = [libc::STDERR_FILENO].into_iter().chain(procfs::numbers_in(&directory));
    numbers.filter(is_it).chain([libc::STDERR_FILENO]).find_map(open)
}

fn is_writable(file: &File) -> bool {
    fcntl(file, FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE != libc::O_RDONLY)
}

/// Opens a pipe or a terminal anew. A plain file would have a position of its own, and the program
/// would write over the server's lines.
fn reopen(path: PathBuf) -> Option<File> {
    fs::metadata(&path).ok().filter(|file| !file.is_file())?;
    // A pipe whose reader has gone would block the opening.
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let file = File::options().write(true).custom_flags(flags).open(path).ok()?;
    fcntl(&file, FcntlArg::F_SETFL(OFlag::empty())).ok().map(|_| file)
}

/// A file for a standard descriptor to stay open on, so that no other takes its place.
pub fn nothing() -> std::io::Result<File> {
    // An image may have no `/dev`.
    File::options().read(true).write(true).open("/dev/null").or_else(|_| File::open("/"))
}

/// Lets go of the starter's standard error.
pub fn close() {
    let _ = nothing().map(nix::unistd::dup2_stderr);
}
