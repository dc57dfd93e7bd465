//! The server's end of the sockets that the stand-in connects to. Nothing here blocks.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};
use nix::unistd::{Pid, geteuid};

use crate::host::descriptor;

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// Listens on an abstract name, which needs no file system.
pub struct Listener {
    socket: OwnedFd,
    name: String,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let name = format!("wavestub-sim-{:016x}", RandomState::new().hash_one(std::process::id()));
        let socket = socket::socket(AddressFamily::Unix, SockType::SeqPacket, FLAGS, None)?;
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        Ok(Self { socket, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next waiting connection and its process. Another user's is closed unread.
    pub fn accept(&self) -> Option<(Pid, Connection)> {
        let socket = socket::accept4(&self.socket, FLAGS).ok()?;
        let peer = socket::getsockopt(&socket, sockopt::PeerCredentials).ok()?;
        if peer.uid() != geteuid().as_raw() {
            log::warn!(
                "the software GPU turned away process {} of user {}",
                peer.pid(),
                peer.uid()
            );
            return None;
        }
        Some((Pid::from_raw(peer.pid()), Connection(socket)))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

pub struct Connection(OwnedFd);

pub enum Received {
    Packet { size: usize, file: Option<OwnedFd> },
    Nothing,
    Closed,
}

impl Connection {
    pub fn receive(&self, buffer: &mut [u8]) -> Received {
        match descriptor::receive(&self.0, buffer) {
            Ok((size @ 1.., file)) => Received::Packet { size, file },
            Err(Errno::EAGAIN | Errno::EINTR) => Received::Nothing,
            _ => Received::Closed,
        }
    }

    /// There is always room, since each request gets one small reply. If the peer has gone, the
    /// next [`Connection::receive`] says so.
    pub fn send(&self, packet: &[u8], file: Option<BorrowedFd<'_>>) {
        if let Err(error) = descriptor::send(&self.0, packet, file) {
            log::debug!("cannot answer a HIP call: {error}");
            let _ = socket::shutdown(self.0.as_raw_fd(), socket::Shutdown::Both);
        }
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
