//! Waits for clients at an [`Endpoint`].

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::stat::{Mode, umask};
use nix::sys::termios;

use super::endpoint::{Endpoint, Family};

pub struct Connection {
    pub input: File,
    pub output: File,
    /// What gdbserver says of such a client.
    pub greeting: String,
}

impl Connection {
    fn new(both_ways: impl Into<OwnedFd>, greeting: String) -> io::Result<Self> {
        let input = File::from(both_ways.into());
        Ok(Self { output: input.try_clone()?, input, greeting })
    }
}

pub enum Listener {
    Stdio,
    Tcp(TcpListener),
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

fn reason(error: &io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |errno| Errno::from_raw(errno).desc().into())
}

impl Listener {
    pub fn bind(endpoint: &Endpoint) -> Result<Self, String> {
        let cannot_bind = |error: io::Error| format!("Can't bind address: {}.", reason(&error));
        match endpoint {
            Endpoint::Stdio => Ok(Self::Stdio),
            Endpoint::Serial(path) => Ok(Self::Serial(path.clone())),
            Endpoint::Tcp { host, port, family } => {
                let addresses = resolve(host, *port, *family)?;
                let mut error = io::Error::from(ErrorKind::AddrNotAvailable);
                for address in addresses {
                    match TcpListener::bind(address) {
                        Ok(listener) => {
                            return listener
                                .set_nonblocking(true)
                                .map(|()| Self::Tcp(listener))
                                .map_err(cannot_bind);
                        }
                        // A client would reach whoever has the port at this address, and not us.
                        Err(error) if error.kind() == ErrorKind::AddrInUse => {
                            return Err(cannot_bind(error));
                        }
                        Err(other) => error = other,
                    }
                }
                Err(cannot_bind(error))
            }
            Endpoint::Unix(path) => {
                let mask = umask(Mode::from_bits_truncate(0o177));
                let listener = UnixListener::bind(path);
                umask(mask);
                let (listener, file) = (listener.map_err(cannot_bind)?, SocketFile(path.clone()));
                listener.set_nonblocking(true).map_err(cannot_bind)?;
                Ok(Self::Unix(listener, file))
            }
        }
    }

    /// The line that tells users and scripts where to connect.
    pub fn announcement(&self) -> Option<String> {
        match self {
            Self::Tcp(listener) => {
                Some(format!("Listening on port {}", listener.local_addr().ok()?.port()))
            }
            Self::Unix(_, file) => Some(format!("Listening on {}", file.0.display())),
            Self::Stdio | Self::Serial(_) => None,
        }
    }

    /// What becomes readable when a client comes, unless there is always one.
    pub fn doorbell(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Tcp(listener) => Some(listener.as_fd()),
            Self::Unix(listener, _) => Some(listener.as_fd()),
            Self::Stdio | Self::Serial(_) => None,
        }
    }

    /// Does not block.
    pub fn accept(&self) -> Result<Option<Connection>, String> {
        let accepted = match self {
            Self::Stdio => stdio(),
            Self::Tcp(listener) => listener.accept().and_then(|(stream, peer)| {
                stream.set_nodelay(true)?;
                nix::sys::socket::setsockopt(&stream, nix::sys::socket::sockopt::KeepAlive, &true)?;
                let (host, port) = (peer.ip().to_canonical(), peer.port());
                Connection::new(stream, format!("Remote debugging from host {host}, port {port}"))
            }),
            Self::Unix(listener, file) => listener.accept().and_then(|(stream, _)| {
                Connection::new(stream, format!("Remote debugging using {}", file.0.display()))
            }),
            Self::Serial(path) => {
                let cannot = |error| format!("Could not open remote device: {}.", reason(&error));
                return serial(path).map(Some).map_err(cannot);
            }
        };
        match accepted {
            Ok(connection) => Ok(Some(connection)),
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) =>
            {
                Ok(None)
            }
            Err(error) => Err(format!("Accept failed: {}.", reason(&error))),
        }
    }
}

/// IPv4 comes first, which is what most clients mean by `localhost`.
fn resolve(host: &str, port: u16, family: Option<Family>) -> Result<Vec<SocketAddr>, String> {
    let cannot = |reason: &str| format!("{host}:{port}: cannot resolve name: {reason}");
    let name = match (host, family) {
        ("", Some(Family::V6)) => "::",
        ("", _) => "0.0.0.0",
        _ => host,
    };
    let addresses = (name, port).to_socket_addrs().map_err(|error| {
        let text = error.to_string();
        cannot(text.rsplit(": ").next().unwrap_or(&text))
    })?;
    let fits = |address: &SocketAddr| {
        family.is_none_or(|family| address.is_ipv4() == (family == Family::V4))
    };
    let mut addresses: Vec<_> = addresses.filter(fits).collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    if addresses.is_empty() {
        Err(cannot("it has no address of that family"))
    } else {
        Ok(addresses)
    }
}

fn stdio() -> io::Result<Connection> {
    let input = io::stdin().as_fd().try_clone_to_owned()?.into();
    let output = io::stdout().as_fd().try_clone_to_owned()?.into();
    Ok(Connection { input, output, greeting: "Remote debugging using stdio".into() })
}

fn serial(path: &Path) -> io::Result<Connection> {
    use std::os::unix::fs::FileTypeExt;
    let kind = fs::metadata(path)?.file_type();
    if !kind.is_char_device() && !kind.is_fifo() {
        return Err(Errno::EINVAL.into());
    }
    let device = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(path)?;
    if let Ok(mut settings) = termios::tcgetattr(&device) {
        termios::cfmakeraw(&mut settings);
        settings.control_flags |= termios::ControlFlags::CLOCAL;
        termios::tcsetattr(&device, termios::SetArg::TCSANOW, &settings)?;
    }
    Connection::new(device, format!("Remote debugging using {}", path.display()))
}
