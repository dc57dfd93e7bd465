//! Passes open files over Unix sockets.
#![allow(unsafe_code)]

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags};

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
