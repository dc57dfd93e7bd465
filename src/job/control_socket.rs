//! The socket at which a rank's server listens, and how it is found from its node.
//!
//! The socket is abstract, so it needs no file system and goes with its process. The process has
//! the socket's name for its own, so `/proc` lists the sockets. Each side checks the other's user.
//! A peer sends one line that says what it wants, and gets one line of JSON.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt, sockopt};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Uid, geteuid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Connection, Rank};
use crate::host::procfs::status_field;
use crate::host::{Pid, ProcessHandle, descriptor, namespace};

/// The start of a server's name. With six digits after it, it fills the 15 bytes of a process's
/// name.
const PREFIX: &str = "wavestub:";
/// A peer that is slower to speak or listen keeps the server from its program.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);
/// What the kernel shows for every user that a container does not know.
const OVERFLOW_USER: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Status,
    Stacks,
    /// Asks for a debugging session: after the answer the socket carries gdb's protocol. `force`
    /// takes another gdb's place.
    Gdb {
        force: bool,
        #[serde(default)]
        lane_threads: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "lowercase")]
pub enum Refusal {
    #[error("another gdb is connected to it; --force takes its place")]
    Busy,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Failed(match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                "its server has not answered in time".into()
            }
            _ => format!("its server cannot be reached: {}", crate::diagnosis::describe(&error)),
        })
    }
}

pub struct ControlSocket {
    listener: UnixListener,
    pub name: String,
}

impl ControlSocket {
    /// Renames this process.
    pub fn open() -> io::Result<Self> {
        let attempt = |_| {
            let name = format!("{:06x}", RandomState::new().hash_one(Pid::this()) & 0xff_ffff);
            let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(format!(
                "{PREFIX}{name}"
            ))?)?;
            listener.set_nonblocking(true).map(|()| Self { listener, name })
        };
        let socket = (0..8).map(attempt).find(Result::is_ok).unwrap_or_else(|| attempt(8))?;
        nix::sys::prctl::set_name(&std::ffi::CString::new(format!("{PREFIX}{}", socket.name))?)?;
        Ok(socket)
    }

    /// Closes the socket, and gives the process its usual name back.
    pub fn close(self) {
        let _ = nix::sys::prctl::set_name(c"wavestub");
    }

    pub fn poll_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }

    /// The next peer, if one waits. Anyone but the owner and root is turned away unheard.
    pub fn accept(&self) -> Option<(Request, Peer)> {
        let mut stream = UnixStream::from(descriptor::accept(&self.listener, SockFlag::empty())?);
        let user = Uid::from_raw(getsockopt(&stream, sockopt::PeerCredentials).ok()?.uid());
        if !(user.is_root() || user == geteuid())
            || (user.as_raw() == OVERFLOW_USER && has_unknown_users())
        {
            log::warn!("turned away user {user}");
            return None;
        }
        stream.set_write_timeout(Some(PEER_TIMEOUT)).ok()?;
        let request = read_line(&mut stream, Instant::now() + PEER_TIMEOUT).ok()?;
        let peer = Peer(stream);
        match serde_json::from_slice(&request) {
            Ok(request) => Some((request, peer)),
            Err(_) => {
                peer.reply::<()>(Err(Refusal::Failed("its server is an older wavestub".into())));
                None
            }
        }
    }
}

fn has_unknown_users() -> bool {
    fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| !map.contains(&u32::MAX.to_string()))
}

pub struct Peer(UnixStream);

impl Peer {
    /// Returns the connection, for a gdb that has been let in.
    pub fn reply<T: Serialize>(mut self, answer: Result<T, Refusal>) -> Option<Connection> {
        write_line(&mut self.0, &answer).ok().filter(|()| answer.is_ok())?;
        self.0.set_nonblocking(true).ok()?;
        Connection::new(self.0, String::new()).ok()
    }
}

fn write_line(stream: &mut UnixStream, value: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(value)? + "\n").as_bytes())
}

/// Reads one line. Neither side sends more until it has heard from the other.
fn read_line(stream: &mut UnixStream, deadline: Instant) -> io::Result<Vec<u8>> {
    let (mut line, mut piece) = (Vec::new(), [0; 4096]);
    while !line.ends_with(b"\n") {
        let left = deadline.saturating_duration_since(Instant::now());
        stream.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        match stream.read(&mut piece) {
            Ok(0) => return Err(ErrorKind::ConnectionReset.into()),
            Ok(count) => line.extend(&piece[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(line)
}

/// A server on this node, in whatever container.
#[derive(Clone, Debug)]
pub struct Server {
    pub pid: Pid,
    pub name: String,
    user: Uid,
}

impl Server {
    pub fn at(pid: Pid) -> Option<Self> {
        let name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
        let name = name.trim_end().strip_prefix(PREFIX)?.to_owned();
        let is_alive = !status_field(pid, "State")?.starts_with('Z');
        is_alive.then_some(Self { pid, name, user: namespace::owner(pid)? })
    }

    /// This user's servers.
    pub fn all() -> Vec<Self> {
        namespace::processes()
            .filter_map(Self::at)
            .filter(|server| server.user == geteuid())
            .collect()
    }

    /// The server that looks after a process.
    pub fn of(pid: Pid) -> Option<Self> {
        namespace::processes().filter_map(Self::at).find(|server| server.has(pid))
    }

    fn has(&self, pid: Pid) -> bool {
        namespace::relative(pid, "TracerPid") == Some(self.pid)
            || ProcessHandle::is_held_by(self.pid, pid)
    }

    /// Sends a request. The answer can be waited for later.
    pub fn call(&self, request: Request) -> Result<Call, Refusal> {
        if self.user != geteuid() && !geteuid().is_root() {
            return Err(Refusal::Failed(format!("it belongs to user {}", self.user)));
        }
        let address = UnixAddr::new_abstract(format!("{PREFIX}{}", self.name).as_bytes())
            .map_err(io::Error::from)?;
        let mut stream = UnixStream::from(if self.shares_namespaces() {
            connect(&address)
        } else {
            self.connect_from_inside(&address)
        }?);
        let peer = getsockopt(&stream, sockopt::PeerCredentials).map_err(io::Error::from)?;
        if (peer.pid(), peer.uid()) != (self.pid.as_raw(), self.user.as_raw()) {
            return Err(Refusal::Failed("another process has taken its server's socket".into()));
        }
        stream.set_nonblocking(false)?;
        write_line(&mut stream, &request)?;
        Ok(Call(stream))
    }

    fn shares_namespaces(&self) -> bool {
        ["net", "user"].into_iter().all(|kind| self.foreign(kind).is_none())
    }

    /// The server's namespace of this kind, unless it is ours.
    fn foreign(&self, kind: &str) -> Option<File> {
        let theirs = File::open(format!("/proc/{}/ns/{kind}", self.pid)).ok()?;
        let ours = fs::metadata(format!("/proc/self/ns/{kind}")).ok()?;
        (theirs.metadata().ok()?.ino() != ours.ino()).then_some(theirs)
    }

    /// An abstract socket is known only in its own network, and there is no way back from there.
    /// So a child goes in, as the server's user, and sends the connection out.
    #[allow(unsafe_code)]
    fn connect_from_inside(&self, address: &UnixAddr) -> io::Result<OwnedFd> {
        let (network, users, is_root) =
            (self.foreign("net"), self.foreign("user"), geteuid().is_root());
        let (ours, theirs) = UnixStream::pair()?;
        let go_in = || -> io::Result<()> {
            if let Some(network) = &network {
                if let Some(users) = &users
                    && !is_root
                {
                    setns(users, CloneFlags::CLONE_NEWUSER)?;
                }
                setns(network, CloneFlags::CLONE_NEWNET)?;
            }
            if is_root {
                nix::unistd::setuid(self.user)?;
            }
            Ok(descriptor::send(&theirs, b"!", Some(connect(address)?.as_fd()))?)
        };
        // SAFETY: the child makes only system calls before it exits.
        let ForkResult::Parent { child } = unsafe { nix::unistd::fork() }? else {
            // SAFETY: `_exit` runs nothing of the parent's.
            unsafe {
                libc::_exit(go_in().map_or_else(|error| error.raw_os_error().unwrap_or(1), |()| 0))
            }
        };
        drop(theirs);
        let (socket, status) = (descriptor::receive(&ours, &mut [0])?.1, waitpid(child, None)?);
        socket.ok_or_else(|| match status {
            nix::sys::wait::WaitStatus::Exited(_, libc::EPERM) => io::Error::other(
                "it is in a container's network, which only root may enter; run wavestub inside, as with `docker exec -i`",
            ),
            nix::sys::wait::WaitStatus::Exited(_, errno) => io::Error::from_raw_os_error(errno),
            _ => ErrorKind::Interrupted.into(),
        })
    }

    /// Puts the server's account of its program in this node's terms.
    pub fn localize(&self, rank: &mut Rank) {
        let (reported, depth) = (Pid::from_raw(rank.pid), namespace::ids(self.pid).len() - 1);
        let is_it =
            |pid: &Pid| namespace::ids(*pid).get(depth) == Some(&reported) && self.has(*pid);
        let pid = if depth == 0 { Some(reported) } else { namespace::processes().find(is_it) };
        let ids = pid.map(namespace::ids).unwrap_or_default();
        rank.pid = pid.unwrap_or(reported).as_raw();
        rank.container_pid = ids.last().map(|id| id.as_raw()).filter(|_| ids.len() > 1);
        // A container has a host name of its own.
        if !rank.slurm && self.foreign("uts").is_some() {
            rank.node = Rank::identify("", |_| None, &[]).node;
        }
    }
}

/// Connects to a socket, without waiting for a server whose queue is full.
fn connect(address: &UnixAddr) -> io::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    socket::connect(socket.as_raw_fd(), address)?;
    Ok(socket)
}

pub struct Call(pub UnixStream);

impl Call {
    pub fn answer<T: DeserializeOwned>(&mut self, deadline: Instant) -> Result<T, Refusal> {
        let line = read_line(&mut self.0, deadline)?;
        self.0.set_read_timeout(None)?;
        serde_json::from_slice(&line).map_err(io::Error::from)?
    }
}
