//! The program's end of a packet socket to the server.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};

use crate::arch::{FileStatus, number, system_call};
use crate::files::{PATH_SIZE, SOCKET_PLACEHOLDER};
use crate::wire::MAX_PACKET;

/// The name of the server's socket, which the server writes into the file. A variable would not
/// survive `clearenv`.
static SERVER: [u8; PATH_SIZE] = SOCKET_PLACEHOLDER;

const AT_EMPTY_PATH: u64 = 0x1000;
const AF_UNIX: u16 = 1;
const SOCK_SEQPACKET: c_int = 5;
const SOCK_CLOEXEC: c_int = 0x8_0000;
const SOL_SOCKET: c_int = 1;
const SO_PEERCRED: c_int = 17;
const SCM_RIGHTS: c_int = 1;
const MSG_NOSIGNAL: c_int = 0x4000;
const MSG_CMSG_CLOEXEC: c_int = 0x4000_0000;

/// `struct msghdr`, with one buffer and at most one file.
#[repr(C)]
struct Message<'a> {
    name: usize,
    name_size: u32,
    buffer: &'a Buffer,
    buffer_count: usize,
    rights: &'a mut Rights,
    rights_size: usize,
    flags: c_int,
}

/// `struct iovec`.
#[repr(C)]
struct Buffer(*const u8, usize);

/// `struct cmsghdr` and one file descriptor.
#[repr(C)]
struct Rights {
    size: usize,
    level: c_int,
    kind: c_int,
    file: c_int,
}

impl Rights {
    fn new(file: c_int) -> Self {
        let size = std::mem::offset_of!(Self, file) + size_of::<c_int>();
        Self { size, level: SOL_SOCKET, kind: SCM_RIGHTS, file }
    }
}

impl<'a> Message<'a> {
    fn new(buffer: &'a Buffer, rights: &'a mut Rights, with_file: bool) -> Self {
        let rights_size = if with_file { size_of::<Rights>() } else { 0 };
        Self { name: 0, name_size: 0, buffer, buffer_count: 1, rights, rights_size, flags: 0 }
    }
}

unsafe extern "C" {
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    safe fn geteuid() -> u32;
    fn connect(socket: c_int, address: *const u8, size: u32) -> c_int;
    fn getsockopt(fd: c_int, level: c_int, name: c_int, out: *mut c_void, size: *mut u32) -> c_int;
    fn sendmsg(socket: c_int, message: &Message<'_>, flags: c_int) -> isize;
    fn recvmsg(socket: c_int, message: &mut Message<'_>, flags: c_int) -> isize;
}

/// A socket's descriptor and inode. It has no destructor, since the program may have closed the
/// descriptor, and opened something else there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Socket(c_int, u32);

impl Socket {
    pub fn to_word(self) -> u64 {
        u64::from(self.1) << 32 | (self.0 as u64 + 1)
    }

    pub fn from_word(word: u64) -> Option<Self> {
        Some(Self((word as u32).checked_sub(1)? as c_int, (word >> 32) as u32))
    }

    /// Whether the descriptor is still this socket's.
    pub fn is_open(self) -> bool {
        socket_inode(self.0) == Some(self.1)
    }

    pub fn connect() -> io::Result<Self> {
        // SAFETY: it is a plain read, which the compiler must not take for that of a constant.
        let name = unsafe { (&raw const SERVER).read_volatile() };
        let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
        let address = [&AF_UNIX.to_ne_bytes()[..], &[0], name].concat();
        let raw = retry(|| socket(AF_UNIX.into(), SOCK_SEQPACKET | SOCK_CLOEXEC, 0) as isize)?;
        // SAFETY: the descriptor is new.
        let owned = unsafe { OwnedFd::from_raw_fd(raw as c_int) };
        let fd = owned.as_raw_fd();
        // SAFETY: the address has the size that is given.
        retry(|| unsafe { connect(fd, address.as_ptr(), address.len() as u32) } as isize)
            .map_err(|_| server_gone())?;
        // Anyone can take an abstract name once its server has gone.
        if peer_user(fd)? != geteuid() {
            return Err(io::Error::other("the server belongs to another user"));
        }
        let inode = socket_inode(fd).ok_or_else(io::Error::last_os_error)?;
        Ok(Self(owned.into_raw_fd(), inode))
    }

    pub fn send(self, packet: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let buffer = Buffer(packet.as_ptr(), packet.len());
        let mut rights = Rights::new(file.map_or(-1, |file| file.as_raw_fd()));
        let message = Message::new(&buffer, &mut rights, file.is_some());
        // SAFETY: the message describes live buffers.
        let sent = retry(|| unsafe { sendmsg(self.0, &message, MSG_NOSIGNAL) });
        sent.map(drop)
    }

    pub fn receive(self) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
        let mut packet = Vec::with_capacity(MAX_PACKET);
        let buffer = Buffer(packet.as_mut_ptr(), MAX_PACKET);
        let mut rights = Rights::new(-1);
        let mut message = Message::new(&buffer, &mut rights, true);
        // SAFETY: the message describes live, writable buffers.
        let size = retry(|| unsafe { recvmsg(self.0, &mut message, MSG_CMSG_CLOEXEC) })?;
        if size == 0 {
            return Err(server_gone());
        }
        // SAFETY: the kernel has filled so many bytes.
        unsafe { packet.set_len(size) };
        // SAFETY: a descriptor that the kernel has put there is new.
        let file = (rights.file >= 0).then(|| unsafe { OwnedFd::from_raw_fd(rights.file) });
        Ok((packet, file))
    }

    /// No copy of the socket may be used after this.
    pub fn close(self) {
        // SAFETY: `connect` gave the descriptor up to this value.
        drop(unsafe { OwnedFd::from_raw_fd(self.0) });
    }
}

fn socket_inode(fd: c_int) -> Option<u32> {
    const KIND: u32 = 0o170_000;
    const SOCKET: u32 = 0o140_000;
    let mut status = FileStatus::default();
    let arguments = [fd as u64, c"".as_ptr() as u64, &raw mut status as u64, AT_EMPTY_PATH, 0, 0];
    // SAFETY: `status` has room for what the kernel writes.
    let result = unsafe { system_call(number::NEWFSTATAT, arguments) };
    (result == 0 && status.mode & KIND == SOCKET).then_some(status.inode as u32)
}

fn peer_user(fd: c_int) -> io::Result<u32> {
    let mut credentials = [0u32; 3];
    let (out, mut size) = (credentials.as_mut_ptr().cast(), size_of_val(&credentials) as u32);
    // SAFETY: `struct ucred` is three 32-bit words.
    retry(|| unsafe { getsockopt(fd, SOL_SOCKET, SO_PEERCRED, out, &mut size) } as isize)?;
    let [_pid, user, _group] = credentials;
    Ok(user)
}

/// Repeats a system call that a signal, or the debugger, has interrupted.
fn retry(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        if let Ok(result) = usize::try_from(call()) {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        match error.kind() {
            io::ErrorKind::Interrupted => {}
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => return Err(server_gone()),
            _ => return Err(error),
        }
    }
}

fn server_gone() -> io::Error {
    io::Error::other("the server that runs its kernels has exited, or has turned it away")
}
