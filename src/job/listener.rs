//! Waits for clients at an [`Endpoint`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use nix::sys::stat::{Mode, umask};
use nix::sys::termios;

use super::{Access, Endpoint, tcp};
use crate::diagnosis::describe as reason;
use crate::logging::tell;

pub struct Connection {
    pub input: File,
    pub output: Arc<File>,
    /// What gdbserver says of such a client.
    pub greeting: String,
}

impl Connection {
    pub(super) fn new(both_ways: impl Into<OwnedFd>, greeting: String) -> io::Result<Self> {
        let input = File::from(both_ways.into());
        Ok(Self { output: input.try_clone()?.into(), input, greeting })
    }
}

pub enum Listener {
    Stdio,
    /// At least one socket, and all at the same port.
    Tcp(Vec<TcpListener>, Access),
    Unix(UnixListener, SocketFile),
    Serial(PathBuf),
}

/// Goes when the server stops listening.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Listener {
    /// `access` is for TCP alone.
    pub fn bind(endpoint: &Endpoint, access: Access) -> Result<Self, String> {
        let cannot_bind = |error: io::Error| format!("Can't bind address: {}.", reason(&error));
        match endpoint {
            Endpoint::Stdio => Ok(Self::Stdio),
            Endpoint::Serial(path) => Ok(Self::Serial(path.clone())),
            Endpoint::Tcp { host, port, family } => {
                let addresses = tcp::resolve(host, *port, *family)?;
                Ok(Self::Tcp(tcp::bind(&addresses).map_err(cannot_bind)?, access))
            }
            Endpoint::Unix(path) => bind_unix(path).map_err(cannot_bind),
        }
    }

    /// The line that tells users and scripts where to connect.
    pub fn announcement(&self) -> Option<String> {
        match self {
            Self::Tcp(listeners, _) => {
                Some(format!("Listening on port {}", listeners[0].local_addr().ok()?.port()))
            }
            Self::Unix(_, file) => Some(format!("Listening on {}", file.0.display())),
            Self::Stdio | Self::Serial(_) => None,
        }
    }

    /// What becomes readable when a client comes; nothing if there is always one.
    pub fn poll_fds(&self) -> Vec<BorrowedFd<'_>> {
        match self {
            Self::Tcp(listeners, _) => listeners.iter().map(AsFd::as_fd).collect(),
            Self::Unix(listener, _) => vec![listener.as_fd()],
            Self::Stdio | Self::Serial(_) => Vec::new(),
        }
    }

    /// Does not block. A peer that may not connect is turned away, with a line for the user.
    /// `farewell` makes the bytes that tell a TCP peer why.
    pub fn accept(&self, farewell: fn(&str) -> Vec<u8>) -> Result<Option<Connection>, String> {
        let accepted = match self {
            Self::Stdio => stdio().map(Some),
            Self::Tcp(listeners, access) => {
                let one =
                    |listener| unless_passing(accept_tcp(listener, access, farewell)).transpose();
                listeners.iter().find_map(one).transpose()
            }
            Self::Unix(listener, file) => unless_passing(accept_unix(listener, &file.0)),
            Self::Serial(path) => return serial(path).map(Some).map_err(|e| cannot_open(path, &e)),
        };
        accepted.map_err(|error| format!("Accept failed: {}.", reason(&error)))
    }
}

/// What goes wrong with one peer must not end the server.
fn unless_passing(accepted: io::Result<Option<Connection>>) -> io::Result<Option<Connection>> {
    let is_lasting = |error: &io::Error| {
        matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    };
    accepted.or_else(|error| if is_lasting(&error) { Err(error) } else { Ok(None) })
}

fn accept_tcp(
    listener: &TcpListener,
    access: &Access,
    farewell: fn(&str) -> Vec<u8>,
) -> io::Result<Option<Connection>> {
    let (stream, peer) = listener.accept()?;
    let from = format!("from host {}, port {}", peer.ip().to_canonical(), peer.port());
    if let Err(reason) = access.check_tcp(stream.local_addr()?, peer) {
        tell(&format!("wavestub: refused a connection {from}: {reason}\n"));
        turn_away(stream, farewell(&format!("wavestub has refused the connection: {reason}")));
        return Ok(None);
    }
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    setsockopt(&stream, sockopt::KeepAlive, &true)?;
    Connection::new(stream, format!("Remote debugging {from}")).map(Some)
}

/// Sends a refused peer its answer. If the connection were closed at once, the peer would fail to send
/// its first words, and never read that.
fn turn_away(mut stream: TcpStream, answer: Vec<u8>) {
    const MAX_AT_ONCE: usize = 8;
    const MAX_WAIT: Duration = Duration::from_secs(1);
    static WAITING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
    let place = Arc::clone(&WAITING);
    if Arc::strong_count(&place) <= MAX_AT_ONCE && stream.write_all(&answer).is_ok() {
        let _ = stream.shutdown(Shutdown::Write);
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(MAX_WAIT);
            drop((stream, place));
        });
    }
}

fn bind_unix(path: &Path) -> io::Result<Listener> {
    // A datagram tells a killed server's socket from a live one's, and uses up no `--once`.
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    let probe = || UnixDatagram::unbound()?.connect(path);
    if is_socket && probe().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
        fs::remove_file(path)?;
    }
    let mask = umask(Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(path);
    umask(mask);
    let (listener, file) = (listener?, SocketFile(path.into()));
    listener.set_nonblocking(true)?;
    Ok(Listener::Unix(listener, file))
}

/// The file's mode keeps others out already, unless a default ACL or a `chmod` has widened it.
fn accept_unix(listener: &UnixListener, path: &Path) -> io::Result<Option<Connection>> {
    let (stream, _) = listener.accept()?;
    let user = getsockopt(&stream, sockopt::PeerCredentials)?.uid();
    if Access::default().check_user(user.into()).is_err() {
        tell(&format!("wavestub: refused user {user}: a unix socket is its owner's alone\n"));
        return Ok(None);
    }
    stream.set_nonblocking(true)?;
    Connection::new(stream, format!("Remote debugging using {}", path.display())).map(Some)
}

fn stdio() -> io::Result<Connection> {
    let input = io::stdin().as_fd().try_clone_to_owned()?.into();
    let output = io::stdout().as_fd().try_clone_to_owned()?.into();
    Ok(Connection {
        input,
        output: Arc::new(output),
        greeting: "Remote debugging using stdio".into(),
    })
}

fn serial(path: &Path) -> io::Result<Connection> {
    let kind = fs::metadata(path)?.file_type();
    if !kind.is_char_device() && !kind.is_fifo() {
        return Err(Errno::EINVAL.into());
    }
    // Without O_NONBLOCK, opening a modem line waits for its carrier.
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let device = File::options().read(true).write(true).custom_flags(flags).open(path)?;
    if let Ok(mut settings) = termios::tcgetattr(&device) {
        termios::cfmakeraw(&mut settings);
        settings.control_flags |= termios::ControlFlags::CLOCAL;
        termios::tcsetattr(&device, termios::SetArg::TCSANOW, &settings)?;
    }
    Connection::new(device, format!("Remote debugging using {}", path.display()))
}

fn cannot_open(path: &Path, error: &io::Error) -> String {
    let port = path.to_str().and_then(|name| name.parse::<u16>().ok());
    let hint = port.map(|port| format!("\nFor a TCP port, write localhost:{port}."));
    let other =
        format!("\n{} was taken for a serial device; see `wavestub --help`.", path.display());
    format!("Could not open remote device: {}.{}", reason(error), hint.unwrap_or(other))
}
