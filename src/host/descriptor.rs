//! Accepts connections at Unix sockets, and passes open files over them.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag};

/// A descriptor that is kept for when there is no other.
static SPARE: Mutex<Option<OwnedFd>> = Mutex::new(None);

/// The next connection that waits. If there is no descriptor for it, it is closed with a message, or
/// else its peer would wait for ever, and the listener stay readable.
pub fn accept(listener: impl AsFd, flags: SockFlag) -> Option<OwnedFd> {
    let mut spare = SPARE.lock().ok()?;
    let accepted = socket::accept4(&listener, flags | SockFlag::SOCK_CLOEXEC);
    if matches!(accepted, Err(Errno::EMFILE | Errno::ENFILE))
        && spare.take().is_some()
        && socket::accept4(&listener, flags).map(drop).is_ok()
    {
        report_shortage();
    }
    if spare.is_none() {
        *spare = File::open("/").ok().map(OwnedFd::from);
    }
    accepted.ok()
}

pub fn report_shortage() {
    let limit = super::limits::descriptor_limit();
    log::error!(
        "the server has used up its {limit} descriptors, and turns a process away; raise `ulimit -Hn`"
    );
}

pub fn send(socket: impl AsFd, bytes: &[u8], file: Option<BorrowedFd<'_>>) -> nix::Result<()> {
    let descriptor = file.map(|file| [file.as_raw_fd()]);
    let rights = descriptor.as_ref().map(|descriptor| ControlMessage::ScmRights(descriptor));
    let (parts, flags) = ([IoSlice::new(bytes)], MsgFlags::MSG_NOSIGNAL);
    socket::sendmsg::<()>(socket.as_fd().as_raw_fd(), &parts, rights.as_slice(), flags, None)
        .map(drop)
}

/// Returns how many bytes came, and the file that came with them.
pub fn receive(socket: impl AsFd, buffer: &mut [u8]) -> nix::Result<(usize, Option<OwnedFd>)> {
    let (mut parts, mut space) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(RawFd));
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    let message =
        socket::recvmsg::<()>(socket.as_fd().as_raw_fd(), &mut parts, Some(&mut space), flags)?;
    let mut file = None;
    for control in message.cmsgs().into_iter().flatten() {
        let ControlMessageOwned::ScmRights(descriptors) = control else { continue };
        for descriptor in descriptors {
            // SAFETY: the kernel has just made this descriptor for us.
            file = Some(unsafe { OwnedFd::from_raw_fd(descriptor) });
        }
    }
    Ok((message.bytes, file))
}
