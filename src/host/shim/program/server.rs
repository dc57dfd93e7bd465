//! Calls the server, over a connection that lasts for that one call.

use core::sync::atomic::Ordering::Relaxed;

use crate::arch::{number, system_call};
use crate::wire::{CALL_WORDS, NAME_WORDS, Reason};
use crate::{SETTINGS, is_owner, is_set};

const AF_UNIX: u16 = 1;
/// `SOCK_SEQPACKET`, `SOCK_NONBLOCK` and `SOCK_CLOEXEC`.
const SOCKET_KIND: u64 = 5 | 0o4000 | 0o200_0000;
const SOL_SOCKET: u64 = 1;
const SCM_RIGHTS: u64 = 1;
/// The size of a `cmsghdr` with one descriptor.
const RIGHTS_SIZE: u64 = 20;
const SO_PEERCRED: u64 = 17;
const MSG_NOSIGNAL: u64 = 0x4000;
const POLLIN: u32 = 1;
const PR_SET_PTRACER: u64 = 0x5961_6d61;
const EINTR: i64 = -4;
const EMFILE: i64 = -24;

/// `struct sockaddr_un`, with an abstract name.
#[repr(C, packed)]
struct Address(u16, u8, [u64; NAME_WORDS]);

/// Waits for the server's answer. There is none if it has gone.
pub fn call(reason: Reason) -> Option<u8> {
    call_about(reason, None)
}

/// The same, with the descriptor, the request and the argument of an `ioctl`.
pub fn call_about(reason: Reason, ioctl: Option<[u64; 3]>) -> Option<u8> {
    // SAFETY: these calls take numbers, and close no descriptor that the program will use again.
    unsafe {
        let open = || system_call(number::SOCKET, [AF_UNIX.into(), SOCKET_KIND, 0, 0, 0, 0]);
        let mut socket = open();
        // That may be just why the program is ending.
        if socket == EMFILE && matches!(reason, Reason::Crash | Reason::Exit) {
            system_call(number::CLOSE, [0; 6]);
            socket = open();
        }
        let socket = u64::try_from(socket).ok()?;
        let answer = connect(socket).and_then(|server| ask(socket, server, reason, ioctl));
        system_call(number::CLOSE, [socket, 0, 0, 0, 0, 0]);
        answer
    }
}

/// Returns the server's process id, or zero if it has none here.
fn connect(socket: u64) -> Option<u32> {
    let address = Address(AF_UNIX, 0, SETTINGS.name.each_ref().map(|word| word.load(Relaxed)));
    let (mut peer, mut size) = ([0_u32; 3], size_of::<[u32; 3]>() as u32);
    let target = [socket, &raw const address as u64, size_of::<Address>() as u64, 0, 0, 0];
    let question = [socket, SOL_SOCKET, SO_PEERCRED, &raw mut peer as u64, &raw mut size as u64, 0];
    // SAFETY: each pointer leads to as many bytes as the call is told.
    let (is_connected, own_user) = unsafe {
        let is_connected = system_call(number::CONNECT, target) == 0
            && system_call(number::GETSOCKOPT, question) == 0;
        (is_connected, system_call(number::GETEUID, [0; 6]) as u32)
    };
    // Anyone can take an abstract name once its server has gone.
    let [process, user, _group] = peer;
    (is_connected && (user == own_user || user == 0)).then_some(process)
}

fn ask(socket: u64, server: u32, reason: Reason, ioctl: Option<[u64; 3]>) -> Option<u8> {
    let [file, request, argument] = ioctl.unwrap_or_default();
    let settings = if is_set(&SETTINGS.sees_ioctls) { &raw const SETTINGS as u64 } else { 0 };
    let (token, tag) = (SETTINGS.token.load(Relaxed), SETTINGS.tag.load(Relaxed));
    let words: [u64; CALL_WORDS] = [token, tag, reason as u64, settings, request, argument];
    // An `iovec`, a `cmsghdr` and a `msghdr`.
    let part = [words.as_ptr() as u64, size_of_val(&words) as u64];
    let rights = [RIGHTS_SIZE, SOL_SOCKET | SCM_RIGHTS << 32, file];
    let rights_size = if ioctl.is_some() { size_of_val(&rights) as u64 } else { 0 };
    let header = [0, 0, part.as_ptr() as u64, 1, rights.as_ptr() as u64, rights_size, 0];
    let message = [socket, header.as_ptr() as u64, MSG_NOSIGNAL, 0, 0, 0];
    let (mut readable, mut answer) = ([socket as u32, POLLIN], 0_u8);
    // SAFETY: each pointer leads to as many bytes as the call is told.
    unsafe {
        // Yama lets in only the one tracer that a process has named. The program may have named another,
        // so this is done only when it is about to go, or is a fork's child and has a GPU.
        let is_child = matches!(reason, Reason::Library | Reason::Ioctl) && !is_owner();
        if (matches!(reason, Reason::Crash | Reason::Exec) || is_child) && server != 0 {
            system_call(number::PRCTL, [PR_SET_PTRACER, server.into(), 0, 0, 0, 0]);
        }
        if system_call(number::SENDMSG, message) < 0 {
            return None;
        }
        while system_call(number::PPOLL, [&raw mut readable as u64, 1, 0, 0, 0, 0]) == EINTR {}
        let count = system_call(number::READ, [socket, &raw mut answer as u64, 1, 0, 0, 0]);
        (count == 1).then_some(answer)
    }
}
