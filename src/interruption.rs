//! Lets code that waits for a driver find out that the user has pressed Ctrl-C.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Mutex;
use std::time::Instant;

use memchr::memmem;
use nix::errno::Errno;
use nix::fcntl::{OFlag, SpliceFFlags, tee};
use nix::sys::socket::{MsgFlags, recv};
use nix::unistd::{pipe2, read};

/// The client's connection, whose next bytes are looked at and left there.
static INPUT: Mutex<Option<OwnedFd>> = Mutex::new(None);
/// When the server last read a Ctrl-C.
static LATEST: Mutex<Option<Instant>> = Mutex::new(None);

pub fn watch(input: Option<OwnedFd>) {
    if let Ok(mut watched) = INPUT.lock() {
        *watched = input;
    }
}

pub fn note() {
    if let Ok(mut latest) = LATEST.lock() {
        *latest = Some(Instant::now());
    }
}

/// Whether a Ctrl-C has been read since a moment, or has yet to be read.
pub fn has_come_since(moment: Instant) -> bool {
    let is_one =
        |bytes: Vec<u8>| bytes.ends_with(b"\x03") || memmem::find(&bytes, b"$vCtrlC").is_some();
    LATEST.lock().is_ok_and(|latest| *latest >= Some(moment))
        || INPUT
            .lock()
            .is_ok_and(|input| input.as_ref().is_some_and(|it| peek(it).is_ok_and(is_one)))
}

fn peek(input: &OwnedFd) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0; 256];
    let count =
        match recv(input.as_raw_fd(), &mut bytes, MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT) {
            Err(Errno::ENOTSOCK) => {
                let (reader, writer) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
                tee(input, &writer, bytes.len(), SpliceFFlags::SPLICE_F_NONBLOCK)?;
                read(reader, &mut bytes)?
            }
            count => count?,
        };
    bytes.truncate(count);
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_look_at_a_socket_or_a_pipe_leaves_its_bytes() {
        let sockets = UnixStream::pair().map(|(one, other)| (one.into(), other.into())).unwrap();
        for (reader, writer) in [sockets, nix::unistd::pipe().unwrap()] {
            assert!(peek(&reader).is_err());
            nix::unistd::write(&writer, b"+\x03").unwrap();
            assert_eq!([peek(&reader), peek(&reader)], [b"+\x03"; 2].map(|it| Ok(it.to_vec())));
        }
    }
}
