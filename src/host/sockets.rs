//! The kernel's tables of internet sockets.

use std::net::{IpAddr, SocketAddr};

use nix::unistd::Uid;

#[derive(Clone, Copy, Debug)]
pub struct Socket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub state: usize,
    pub user: Uid,
    /// Some process still has the socket open. Otherwise `user` means nothing.
    pub is_open: bool,
}

/// `protocol` is `tcp` or `udp`.
pub fn list(protocol: &str) -> Vec<Socket> {
    let table = |suffix| std::fs::read_to_string(format!("/proc/net/{protocol}{suffix}"));
    let tables = ["", "6"].map(|suffix| table(suffix).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect()
}

/// Who holds the `local` end of a TCP connection, if that end is on this machine.
pub fn owner(local: SocketAddr, remote: SocketAddr) -> Option<Uid> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let is_it = |socket: &Socket| {
        socket.is_open && [socket.local, socket.remote].map(plain) == [local, remote].map(plain)
    };
    list("tcp").into_iter().find(is_it).map(|socket| socket.user)
}

fn parse(line: &str) -> Option<Socket> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    Some(Socket {
        local: address(local)?,
        remote: address(remote)?,
        state: usize::from_str_radix(state, 16).ok()?,
        user: Uid::from_raw(user.parse().ok()?),
        is_open: inode != "0",
    })
}

/// An address is printed as 32-bit words in the machine's own byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (digits, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(digits.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..digits.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let short = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let address = short.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?))
}
