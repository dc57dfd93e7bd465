//! Binds exactly the addresses that a host name stands for, all at one port.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::AsRawFd;

use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt,
};

use super::endpoint::Family;

/// How often to look for a port that is free at every address.
const PORT_ATTEMPTS: usize = 8;

pub fn resolve(host: &str, port: u16, family: Option<Family>) -> Result<Vec<SocketAddr>, String> {
    let cannot = |reason: &str| format!("{host}:{port}: cannot resolve name: {reason}");
    let mut addresses: Vec<SocketAddr> = match host {
        "" => vec![(Ipv4Addr::UNSPECIFIED, port).into(), (Ipv6Addr::UNSPECIFIED, port).into()],
        // A client may mean either, whatever this machine's `/etc/hosts` says.
        "localhost" => vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()],
        _ => Vec::from_iter((host, port).to_socket_addrs().map_err(|error| {
            let text = error.to_string();
            cannot(text.rsplit(": ").next().unwrap_or(&text))
        })?),
    };
    addresses.retain(|address| family.is_none_or(|f| address.is_ipv4() == (f == Family::V4)));
    addresses.sort();
    addresses.dedup();
    if addresses.is_empty() {
        Err(cannot("it has no address of that family"))
    } else {
        Ok(addresses)
    }
}

/// Addresses that this machine lacks are left out, unless that leaves none.
pub fn bind(addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
    let attempts = if addresses[0].port() == 0 { PORT_ATTEMPTS } else { 1 };
    let mut results = (1..attempts).map(|_| bind_all(addresses));
    results.find(Result::is_ok).unwrap_or_else(|| bind_all(addresses))
}

fn bind_all(addresses: &[SocketAddr]) -> io::Result<Vec<TcpListener>> {
    let mut listeners: Vec<TcpListener> = Vec::new();
    let mut failure = None;
    for mut address in addresses.iter().copied() {
        if let Some(first) = listeners.first() {
            address.set_port(first.local_addr()?.port());
        }
        match listen(address, addresses.len() > 1) {
            Ok(listener) => listeners.push(listener),
            // A client would reach whoever has the port at this address, and not us.
            Err(error) if error.kind() == ErrorKind::AddrInUse => return Err(error),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.filter(|_| listeners.is_empty()).map_or(Ok(listeners), Err)
}

fn listen(address: SocketAddr, is_one_of_several: bool) -> io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let listener = socket::socket(family, SockType::Stream, flags, None)?;
    socket::setsockopt(&listener, sockopt::ReuseAddr, &true)?;
    if address.is_ipv6() && is_one_of_several {
        socket::setsockopt(&listener, sockopt::Ipv6V6Only, &true)?;
    }
    socket::bind(listener.as_raw_fd(), &SockaddrStorage::from(address))?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener.into())
}
