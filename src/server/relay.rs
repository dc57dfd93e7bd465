//! The pipe of a gdb that has started this process, joined to a server elsewhere.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};

use super::Result;
use super::keepalive::KeepAlive;

pub struct Relay {
    from_gdb: File,
    to_gdb: Arc<File>,
    keepalive: KeepAlive,
    /// What takes the place of stderr once packets flow.
    later_errors: Option<File>,
}

impl Relay {
    pub fn new() -> Result<Self> {
        let own = |stream: BorrowedFd<'_>| {
            let copy = stream.try_clone_to_owned().map(File::from);
            copy.map_err(|error| format!("wavestub: cannot use gdb's pipe: {error}"))
        };
        let (from_gdb, to_gdb) = (own(io::stdin().as_fd())?, own(io::stdout().as_fd())?);
        let later_errors = File::options().write(true).open("/dev/null").ok();
        Ok(Self { from_gdb, to_gdb: to_gdb.into(), keepalive: KeepAlive::default(), later_errors })
    }

    /// Lets errors reach gdb's terminal even once packets flow, for a link that may break later.
    pub fn keep_errors(&mut self) {
        self.later_errors = stderr_of_gdb(&self.to_gdb);
    }

    /// Keeps gdb waiting while `work` is done.
    pub fn patiently<T>(&self, work: impl FnOnce() -> T) -> T {
        self.keepalive.during(&self.to_gdb, work)
    }

    /// Copies gdb's bytes to the server and back, until the server's end closes.
    pub fn run(self, to_server: OwnedFd, from_server: OwnedFd, hang_up: fn(File)) {
        let Self { from_gdb, to_gdb, keepalive, mut later_errors } = self;
        std::thread::spawn(move || {
            let to_server = File::from(to_server);
            copy(from_gdb, &to_server, |_| {});
            hang_up(to_server);
        });
        // From its first byte on, the other end keeps gdb waiting by itself.
        let mut first = [PollFd::new(from_server.as_fd(), PollFlags::POLLIN)];
        let _ = keepalive.during(&to_gdb, || poll(&mut first, PollTimeout::NONE));
        // Until it is closed, gdb reads a command's stderr once for each byte of its stdout. That
        // makes fetching libraries six times slower.
        copy(from_server.into(), &to_gdb, |bytes| {
            if later_errors.is_some()
                && bytes.contains(&b'$')
                && let Some(errors) = later_errors.take()
            {
                let _ = nix::unistd::dup2_stderr(errors);
            }
        });
    }
}

/// Lets gdb fetch files at full speed from a server that it has started and that has no program to print
/// for. See [`Relay::run`].
pub fn bypass_gdbs_error_pipe() {
    let Ok(relay) = Relay::new() else { return };
    let is_from_gdb = getsockopt(&io::stderr(), PeerCredentials).is_ok();
    if let Some(errors) =
        stderr_of_gdb(&relay.to_gdb).or(relay.later_errors).filter(|_| is_from_gdb)
    {
        let _ = nix::unistd::dup2_stderr(errors);
    }
}

/// gdb's own standard error, if that is a terminal or a pipe. In a file that is opened anew, gdb would write over our lines.
fn stderr_of_gdb(pipe: &File) -> Option<File> {
    let path = format!("/proc/{}/fd/2", getsockopt(pipe, PeerCredentials).ok()?.pid());
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let file = File::options().write(true).custom_flags(flags).open(path).ok()?;
    (!file.metadata().ok()?.is_file()).then_some(file)
}

fn copy(mut from: File, mut to: &File, mut before: impl FnMut(&[u8])) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer) {
            Ok(count @ 1..) => {
                before(&buffer[..count]);
                if to.write_all(&buffer[..count]).is_err() {
                    return;
                }
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
        }
    }
}
