//! Lets a rank's server write to the user's standard error without keeping it open.
//!
//! Whoever reads a pipe waits until every copy of it is closed, and the server may outlive the program
//! that closes its own. So for each line the server borrows the program's.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::host::linux::Pidfd;
use crate::host::{Pid, ThreadId, procfs};
use crate::logging;

/// A file's device and inode.
type Identity = (u64, u64);

/// What the lender's present program began with as its standard error, which a script may have changed.
static LATEST: Mutex<Option<Identity>> = Mutex::new(None);

fn identity_of(path: impl AsRef<Path>) -> Option<Identity> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Takes in that the lender has called `exec`.
pub fn note_new_program(lender: Pid) {
    if let Ok(mut latest) = LATEST.lock() {
        *latest = identity_of(format!("/proc/{lender}/fd/2"));
    }
}

/// Gives up this process's standard error, if `lender` has it too and can lend it.
pub fn borrow_from(lender: Pid) {
    let Some(identity) = identity_of("/proc/self/fd/2") else { return };
    let handle = Pidfd::open(lender).ok();
    if borrow(lender, handle.as_ref(), identity).is_some() {
        logging::redirect(move |bytes| {
            let mut both = [identity].into_iter().chain(LATEST.lock().ok().and_then(|it| *it));
            let file = both.find_map(|identity| borrow(lender, handle.as_ref(), identity));
            let _ = file.map(|mut file| file.write_all(bytes));
        });
        close();
    }
}

/// The file with this identity, under whichever number the process has it. A test driver that captures
/// its output keeps the old one aside, and another program may have opened its data in that place.
fn borrow(pid: Pid, handle: Option<&Pidfd>, identity: Identity) -> Option<File> {
    let tid = procfs::threads(pid).into_iter().find(|tid| !procfs::is_dead(*tid))?;
    let directory = procfs::task_path(ThreadId { pid, tid }, "fd");
    let path = |number: &i32| directory.join(number.to_string());
    let is_it = |number: &i32| identity_of(path(number)) == Some(identity);
    let open = |number: i32| match handle.and_then(|handle| handle.duplicate(number).ok()) {
        Some(copy) => Some(File::from(copy)).filter(is_writable),
        None => reopen(path(&number)),
    };
    let numbers = [libc::STDERR_FILENO].into_iter().chain(procfs::numbers_in(&directory));
    numbers.filter(is_it).find_map(open)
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
