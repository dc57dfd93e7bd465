//! The socket at which shims call their server. Nothing here blocks.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr, sockopt};

use super::wire::{CALL_WORDS, MAX_FILTERS, NAME_WORDS, Reason, Settings};
use crate::host::linux::Pidfd;
use crate::host::{Host, Pid, ThreadId, descriptor, namespace, procfs};

const FLAGS: SockFlag = SockFlag::SOCK_CLOEXEC.union(SockFlag::SOCK_NONBLOCK);
/// Anyone may connect, so only this many are waited for to speak.
const MAX_SILENT: usize = 128;

/// A shim's call. Its thread waits until this is answered or dropped.
pub struct Call {
    pub pid: Pid,
    pub reason: Reason,
    pub tag: u64,
    /// Of an `ioctl`.
    pub file: Option<OwnedFd>,
    pub request: u32,
    pub argument: u64,
    settings: u64,
    connection: OwnedFd,
}

/// The `ioctl`s of one request whose argument has a value at an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoctlFilter {
    pub request: u32,
    pub offset: u32,
    pub value: u32,
}

impl Call {
    pub fn sees_ioctls(&self) -> bool {
        self.settings != 0
    }

    /// Has the caller's shim call for these from now on.
    pub fn set_filters(&self, filters: &[IoctlFilter]) -> io::Result<()> {
        let words = filters.iter().flat_map(|it| [it.request, it.offset, it.value]);
        let words = words.chain(std::iter::repeat(0)).take(3 * MAX_FILTERS);
        let bytes = Vec::from_iter(words.flat_map(|word| u64::from(word).to_ne_bytes()));
        let address = self.settings + offset_of!(Settings<u64>, filters) as u64;
        procfs::memory(self.pid)?.write_all_at(&bytes, address)
    }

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
            let mut words = [[0; 8]; CALL_WORDS];
            match descriptor::receive(&connection, words.as_flattened_mut()) {
                Err(Errno::EAGAIN) => self.silent.push_back(connection),
                Err(_) => {}
                Ok((_, file)) => {
                    calls.extend(self.decode(connection, words.map(u64::from_ne_bytes), file))
                }
            }
        }
        self.silent.drain(..self.silent.len().saturating_sub(MAX_SILENT));
        calls
    }

    fn decode(
        &self,
        connection: OwnedFd,
        words: [u64; CALL_WORDS],
        file: Option<OwnedFd>,
    ) -> Option<Call> {
        let [token, tag, reason, settings, request, argument] = words;
        let reason = Reason::ALL.into_iter().find(|it| *it as u64 == reason)?;
        let pid = socket::getsockopt(&connection, sockopt::PeerCredentials).ok()?.pid();
        let (pid, request) = (Pid::from_raw(pid), request as u32);
        (token == self.token).then_some(Call {
            pid,
            reason,
            tag,
            file,
            request,
            argument,
            settings,
            connection,
        })
    }
}
