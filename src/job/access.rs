//! Who may connect. A client can run any command as the server's user.

use std::io;
use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use nix::ifaddrs::getifaddrs;
use nix::unistd::{Uid, User, geteuid};

use crate::host::sockets;

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Where peers on other machines may be.
    pub networks: Vec<IpNet>,
    pub other_users: bool,
}

/// Has more networks for [`Access::networks`], with commas or blanks between them.
const VARIABLE: &str = "WAVESTUB_ALLOW";

/// A network, or one address.
pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an address or a network, such as 10.1.0.0/16".into())
}

impl Access {
    /// Admits these networks, and those that the environment names.
    pub fn new(networks: &[IpNet], other_users: bool) -> Result<Self, String> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let list = list.to_string_lossy();
        let words =
            list.split(|it: char| it == ',' || it.is_whitespace()).filter(|it| !it.is_empty());
        let parse = |word: &str| {
            parse_network(word)
                .map_err(|error| format!("wavestub: {VARIABLE} has {word:?}: {error}"))
        };
        let networks = networks.iter().copied().map(Ok).chain(words.map(parse));
        Ok(Self { networks: networks.collect::<Result<_, _>>()?, other_users })
    }

    /// The error says why not.
    pub fn check_tcp(&self, ours: SocketAddr, peer: SocketAddr) -> Result<(), String> {
        let address = peer.ip().to_canonical();
        let is_local = is_local(address)
            .map_err(|error| format!("this machine's addresses cannot be listed: {error}"))?;
        if !is_local && !self.allows(address) {
            return Err(format!(
                "it comes from another machine or container; to let it in, start the server with \
  --allow {address} or {VARIABLE}={address}"
            ));
        } else if self.other_users {
            return Ok(());
        }
        // The kernel's table is read in pieces, and can skip a line while other sockets change.
        let attempts = if is_local { 3 } else { 1 };
        match (0..attempts).find_map(|_| sockets::owner(peer, ours)) {
            Some(user) => self.check_user(user),
            None if is_local => Err("it has closed, or /proc/net/tcp does not show its owner; \
                                     --allow-other-users skips this check"
                .into()),
            None => Ok(()),
        }
    }

    pub fn check_user(&self, user: Uid) -> Result<(), String> {
        let behind_sudo = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
        let is_trusted = user.is_root() || user == geteuid() || behind_sudo == Some(user.as_raw());
        if is_trusted || self.other_users {
            return Ok(());
        }
        let name = User::from_uid(user).ok().flatten().map_or(user.to_string(), |user| user.name);
        Err(format!("it belongs to user {name}; --allow-other-users lets local users in"))
    }

    fn allows(&self, address: IpAddr) -> bool {
        self.networks.iter().any(|network| network.contains(&address))
    }
}

fn is_local(address: IpAddr) -> io::Result<bool> {
    let is_it = |own: nix::sys::socket::SockaddrStorage| match address {
        IpAddr::V4(address) => own.as_sockaddr_in().is_some_and(|own| own.ip() == address),
        IpAddr::V6(address) => own.as_sockaddr_in6().is_some_and(|own| own.ip() == address),
    };
    Ok(address.is_loopback() || getifaddrs()?.filter_map(|interface| interface.address).any(is_it))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn networks_and_single_addresses_are_matched() {
        let networks = ["10.1.2.3/16", "fd00::7"].map(|text| parse_network(text).unwrap()).into();
        let access = Access { networks, other_users: false };
        let allows = |address: &str| access.allows(address.parse().unwrap());
        assert!(allows("10.1.255.1") && allows("fd00::7"));
        assert!(!allows("10.2.0.1") && !allows("fd00::8"));
        assert!(parse_network("10.1.0.0/33").is_err());
        assert!(!Access::default().allows("10.1.255.1".parse().unwrap()));
    }

    /// The kernel shows a closed socket as root's, and its packets can still be read.
    #[test]
    fn a_local_peer_that_has_closed_is_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = listener.local_addr().unwrap();
        let mut client = TcpStream::connect(ours).unwrap();
        let (_stream, peer) = listener.accept().unwrap();
        assert_eq!(Access::default().check_tcp(ours, peer), Ok(()));
        client.write_all(b"$k#6b").unwrap();
        drop(client);
        assert!(Access::default().check_tcp(ours, peer).unwrap_err().contains("closed"));
    }
}
