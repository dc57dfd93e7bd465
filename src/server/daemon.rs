//! Forks servers: one that leaves its terminal, and one that its starter, and the starter's
//! launcher, never notice.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use super::Result;
use super::error_output::nothing;
use super::rank::RankServer;
use crate::host::procfs::numbers_in;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Parent,
    Child,
}

/// Forks once. The child is out of reach of the terminal's signals.
pub fn fork() -> Result<Side> {
    // SAFETY: the software GPU's helpers are idle, and a child starts its own. The threads of a
    // vendor's library hold no lock but its own, and a child never calls into that library.
    let side =
        unsafe { unistd::fork() }.map_err(|error| format!("cannot start a process: {error}"))?;
    if side.is_parent() {
        return Ok(Side::Parent);
    }
    let _ = unistd::setsid();
    Ok(Side::Child)
}

/// Returns the server's process id once `make` has succeeded there. The server may trace this
/// process. Of our descriptors it keeps standard error, if `keeps_errors`, and no other.
pub fn start(keeps_errors: bool, make: impl FnOnce() -> Result<RankServer>) -> Result<Pid> {
    let failed = |error: io::Error| format!("cannot start the server: {error}");
    let (mut ours, theirs) = UnixStream::pair().map_err(failed)?;
    if is_in_orphan().map_err(|errno| failed(errno.into()))? {
        serve(theirs, keeps_errors, make);
    }
    drop(theirs);
    let (mut pid, mut verdict) = ([0; 4], String::new());
    ours.read_exact(&mut pid).map_err(failed)?;
    let pid = Pid::from_raw(i32::from_ne_bytes(pid));
    // Yama lets only ancestors trace a process, unless it names another. Without Yama this fails.
    // SAFETY: the call takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, pid.as_raw() as libc::c_ulong, 0, 0, 0) };
    ours.write_all(b"!").and_then(|()| ours.read_to_string(&mut verdict)).map_err(failed)?;
    match verdict.strip_prefix('!') {
        Some(_) => Ok(pid),
        None if verdict.is_empty() => Err("the server died as it started".into()),
        None => Err(verdict),
    }
}

/// Forks twice, and returns true in the grandchild. A program that waits for all its children
/// must not find the server among them.
fn is_in_orphan() -> nix::Result<bool> {
    // The child in between is of the kind that sends no signal when it ends, and that `wait` passes
    // over. Orphans go to process 1, which in a container is the program, so there that child stays.
    let stays = Pid::this().as_raw() == 1 || nix::sys::prctl::get_child_subreaper() == Ok(true);
    // SAFETY: there is one thread, so the copy has no lock held. glibc's record of the thread's id
    // is stale after a bare `clone`, but that copy only forks, which renews it, and waits.
    let child =
        nix::errno::Errno::result(unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) })?;
    if child != 0 {
        if !stays {
            let _ = waitpid(Pid::from_raw(child as i32), Some(WaitPidFlag::__WCLONE));
        }
        return Ok(false);
    }
    // SAFETY: as above.
    match unsafe { unistd::fork() } {
        Ok(ForkResult::Child) => return Ok(true),
        Ok(ForkResult::Parent { child }) if stays => {
            let _ = SigSet::all().thread_block();
            close_all_but(&[]);
            let _ = waitpid(child, None);
        }
        _ => {}
    }
    // SAFETY: `_exit` runs nothing of the parent's.
    unsafe { libc::_exit(0) }
}

fn serve(
    mut starter: UnixStream,
    keeps_errors: bool,
    make: impl FnOnce() -> Result<RankServer>,
) -> ! {
    let _ = unistd::setsid();
    // Schedulers send all sorts of signals to every process of a job, and the job may survive them.
    let _ = SigSet::all().thread_block();
    // The launcher's pipes and sockets must close when the program closes them.
    close_all_but(&[starter.as_raw_fd(), if keeps_errors { libc::STDERR_FILENO } else { -1 }]);
    let greeted = starter
        .write_all(&Pid::this().as_raw().to_ne_bytes())
        .and_then(|()| starter.read_exact(&mut [0]));
    match greeted.map_err(|error| error.to_string()).and_then(|()| make()) {
        Ok(server) => {
            let _ = starter.write_all(b"!");
            drop(starter);
            server.run();
        }
        Err(error) => drop(starter.write_all(error.as_bytes())),
    }
    std::process::exit(0)
}

fn close_all_but(kept: &[RawFd]) {
    let open = Vec::from_iter(numbers_in("/proc/self/fd".as_ref()));
    let nothing = nothing();
    let nothing = nothing.as_ref().map_or(-1, AsRawFd::as_raw_fd);
    for descriptor in
        open.into_iter().filter(|descriptor| !kept.contains(descriptor) && *descriptor != nothing)
    {
        // SAFETY: what owns these in this copy of the process is never used or dropped again.
        unsafe {
            if descriptor <= libc::STDERR_FILENO {
                libc::dup2(nothing, descriptor)
            } else {
                libc::close(descriptor)
            }
        };
    }
}
