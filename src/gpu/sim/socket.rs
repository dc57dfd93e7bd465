//! The server's end of the sockets that the stand-in connects to. Nothing here blocks.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};
use nix::unistd::{Pid, geteuid};

use crate::gpu::Wakeups;
use crate::host::descriptor;
use crate::host::limits::descriptor_limit;

/// So many descriptors are left for a new process's GPU, and for the server's other work.
const SPARE_DESCRIPTORS: u64 = 16;
const SHORTAGE_CHECK: Duration = Duration::from_millis(5);
/// How long a connection waits for a descriptor.
const MAX_SHORTAGE: Duration = Duration::from_secs(5);

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);

/// Listens on an abstract name, which needs no file system.
pub struct Listener {
    socket: OwnedFd,
    name: String,
    /// Since when the server has been too short of descriptors to take the connections that wait.
    short_since: Option<Instant>,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let name = format!("wavestub-sim-{:016x}", RandomState::new().hash_one(std::process::id()));
        let socket = socket::socket(AddressFamily::Unix, SockType::SeqPacket, FLAGS, None)?;
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        Ok(Self { socket, name, short_since: None })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next waiting connection and its process. Another user's is closed unread.
    pub fn accept(&mut self) -> Option<(Pid, Connection)> {
        if poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO)
            != Ok(1)
        {
            self.short_since = None;
            return None;
        }
        if self.is_short_of_descriptors() {
            // Most connections last for one call, so there may soon be room.
            if self.short_since.get_or_insert_with(Instant::now).elapsed() > MAX_SHORTAGE {
                drop(descriptor::accept(&self.socket, FLAGS));
                descriptor::report_shortage();
            }
            return None;
        }
        self.short_since = None;
        let socket = descriptor::accept(&self.socket, FLAGS)?;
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

    /// A new descriptor gets the lowest number that is free.
    fn is_short_of_descriptors(&self) -> bool {
        let first = descriptor_limit().saturating_sub(SPARE_DESCRIPTORS);
        self.socket.try_clone().ok().is_none_or(|copy| copy.as_raw_fd() as u64 >= first)
    }

    pub fn wakeups<'a>(&'a self, wakeups: &mut Wakeups<'a>) {
        match self.short_since {
            Some(_) => wakeups.no_later_than(SHORTAGE_CHECK),
            None => wakeups.readable.push(self.socket.as_fd()),
        }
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
