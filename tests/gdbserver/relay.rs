//! Passes packets between gdb and a server, and comes to a halt at a chosen one.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::support::settings::timeout;

pub struct Relay {
    gdb: TcpStream,
    server: UnixStream,
    /// What has come from gdb and from the server, and has not been passed on.
    held: [Vec<u8>; 2],
    /// How long a silence may last.
    pub patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Gdb,
    Server,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Halt {
    /// The packet is held back.
    AtPacket,
    Closed(Side),
    Silence,
}

impl Relay {
    pub fn new(gdb: TcpStream, server: UnixStream) -> Self {
        gdb.set_nodelay(true).unwrap();
        Self { gdb, server, held: Default::default(), patience: timeout() }
    }

    /// `is_it` sees each packet before it is passed on, and sees again the one that it has chosen.
    pub fn pass_until(&mut self, mut is_it: impl FnMut(Side, &[u8]) -> bool) -> Halt {
        loop {
            for side in [Side::Gdb, Side::Server] {
                while let Some(length) = unit(&self.held[side as usize]) {
                    let bytes = &self.held[side as usize][..length];
                    if length > 1 && is_it(side, &bytes[1..length - 3]) {
                        return Halt::AtPacket;
                    }
                    self.pass_one(side);
                }
            }
            let Some(side) = self.speaker(self.patience.try_into().unwrap()) else {
                return Halt::Silence;
            };
            let mut buffer = [0; 1 << 14];
            let count = match side {
                Side::Gdb => self.gdb.read(&mut buffer),
                Side::Server => self.server.read(&mut buffer),
            };
            let Ok(count @ 1..) = count else { return Halt::Closed(side) };
            self.held[side as usize].extend(&buffer[..count]);
        }
    }

    /// Passes on the first packet that is held from this side. The other side may have died.
    pub fn pass_one(&mut self, from: Side) {
        let held = &mut self.held[from as usize];
        let bytes: Vec<_> = held.drain(..unit(held).unwrap_or(0)).collect();
        let _ = match from {
            Side::Gdb => self.server.write_all(&bytes),
            Side::Server => self.gdb.write_all(&bytes),
        };
    }

    /// A side that has something to say, within this time.
    pub fn speaker(&self, within: PollTimeout) -> Option<Side> {
        let both = [self.gdb.as_fd(), self.server.as_fd()];
        let mut both = both.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut both, within).unwrap();
        [Side::Gdb, Side::Server].into_iter().find(|side| both[*side as usize].any() == Some(true))
    }
}

/// The length of the whole packet, or the lone byte, that comes first.
fn unit(bytes: &[u8]) -> Option<usize> {
    if !b"$%".contains(bytes.first()?) {
        return Some(1);
    }
    Some(bytes.iter().position(|byte| *byte == b'#')? + 3).filter(|end| *end <= bytes.len())
}
