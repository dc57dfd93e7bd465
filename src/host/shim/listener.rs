//! The socket at which shims call their server. Nothing here blocks.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};

use super::wire::{NAME_WORDS, Reason};
use crate::host::linux::Pidfd;
use crate::host::{Host, Pid, ThreadId, descriptor, namespace};

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);
/// Anyone may connect, so only this many are waited for to speak.
const MAX_SILENT: usize = 128;

/// A shim's call. Its thread waits until this is answered or dropped.
pub struct Call {
    pub pid: Pid,
    pub reason: Reason,
    pub tag: u64,
    connection: OwnedFd,
}

impl Call {
    pub fn answer(self, answer: u8) {
        let _ = descriptor::send(&self.connection, &[answer], None);
    }
}

pub struct Listener {
    pub(super) name: [u8; 8 * NAME_WORDS],
    pub(super) token: u64,
    /// By network namespace, since an abstract name is known only in its own.
    sockets: HashMap<Option<u64>, OwnedFd>,
    /// The connections that have yet to say anything, oldest first.
    silent: VecDeque<OwnedFd>,
}

impl Listener {
    pub fn new() -> io::Result<Self> {
        let random = || RandomState::new().hash_one(Pid::this());
        let mut name = [0; 8 * NAME_WORDS];
        name.copy_from_slice(format!("wavestub-shim-{:018x}", random()).as_bytes());
        let mut this =
            Self { name, token: random(), sockets: HashMap::new(), silent: VecDeque::new() };
        let socket = socket::socket(AddressFamily::Unix, SockType::SeqPacket, FLAGS, None)?;
        this.listen(namespace::identity(Pid::this(), "net"), socket)?;
        Ok(this)
    }

    fn listen(&mut self, network: Option<u64>, socket: OwnedFd) -> io::Result<()> {
        socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(&self.name)?)?;
        socket::listen(&socket, Backlog::MAXCONN)?;
        self.sockets.insert(network, socket);
        Ok(())
    }

    /// Makes sure that a process can call. For another network, its stopped thread makes the socket.
    pub(super) fn reach(&mut self, host: &mut dyn Host, id: ThreadId) -> io::Result<()> {
        let network = namespace::identity(id.tid, "net");
        if self.sockets.contains_key(&network) {
            return Ok(());
        }
        let kind = (libc::SOCK_SEQPACKET | FLAGS.bits()) as u64;
        let theirs = host.system_call(id, libc::SYS_socket, &[libc::AF_UNIX as u64, kind, 0]);
        let theirs = theirs.map_err(io::Error::other)?;
        let ours = Pidfd::open(id.pid).and_then(|process| process.duplicate(theirs as i32));
        host.system_call(id, libc::SYS_close, &[theirs]).map_err(io::Error::other)?;
        self.listen(network, ours?)
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sockets.values().chain(&self.silent).map(AsFd::as_fd)
    }

    /// The calls that have come.
    pub fn take_calls(&mut self) -> Vec<Call> {
        for listener in self.sockets.values() {
            let accepted = std::iter::from_fn(|| descriptor::accept(listener, FLAGS));
            self.silent.extend(accepted.take(MAX_SILENT));
        }
        let mut calls = Vec::new();
        for connection in std::mem::take(&mut self.silent) {
            let mut words = [[0; 8]; 3];
            match descriptor::receive(&connection, words.as_flattened_mut()) {
                Err(Errno::EAGAIN) => self.silent.push_back(connection),
                _ => calls.extend(self.decode(connection, words.map(u64::from_ne_bytes))),
            }
        }
        self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
        calls
    }

    fn decode(&self, connection: OwnedFd, [token, tag, reason]: [u64; 3]) -> Option<Call> {
        let reason = Reason::ALL.into_iter().find(|it| *it as u64 == reason)?;
        let pid = socket::getsockopt(&connection, sockopt::PeerCredentials).ok()?.pid();
        (token == self.token).then(|| Call { pid: Pid::from_raw(pid), reason, tag, connection })
    }
}
