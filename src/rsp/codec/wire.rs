//! One connection's stream of packets: acknowledgements, retransmission and the bytes to be sent.

use super::framing::{Decoder, Input, compress, frame};
use super::text::hex;
use crate::logging::PACKETS;

/// How many bytes of a packet the log shows.
const MAX_LOGGED: usize = 512;
/// How many bytes of console text go in one packet.
const MAX_CONSOLE_TEXT: usize = 4096;

/// An input from the client that the wire cannot deal with alone.
pub enum Request {
    Packet(Vec<u8>),
    Interrupt,
}

#[derive(Debug, Default)]
pub struct Wire {
    decoder: Decoder,
    no_acks: bool,
    /// The last packet sent, with its framing.
    last_sent: Vec<u8>,
    output: Vec<u8>,
}

impl Wire {
    /// Takes bytes from the front until they make a request. Answers corrupt packets and requests
    /// for retransmission on the way.
    pub fn next_request(&mut self, bytes: &mut &[u8]) -> Option<Request> {
        loop {
            match self.decoder.next(bytes)? {
                Input::Packet(packet) => return Some(Request::Packet(packet)),
                Input::Interrupt => return Some(Request::Interrupt),
                Input::Corrupt if self.no_acks => self.send(b"E01"),
                Input::Corrupt => self.output.push(b'-'),
                // gdb sends one even then, whenever a reply has taken two seconds.
                Input::Nak if self.no_acks => {}
                Input::Nak => self.output.extend(&self.last_sent),
            }
        }
    }

    /// Logs a packet that will be answered, and acknowledges it if the client still wants that.
    pub fn acknowledge(&mut self, packet: &[u8]) {
        log::trace!(target: PACKETS, "got  {}", excerpt(packet));
        if !self.no_acks {
            self.output.push(b'+');
        }
    }

    pub fn disable_acks(&mut self) {
        self.no_acks = true;
    }

    pub fn send(&mut self, body: &[u8]) {
        log::trace!(target: PACKETS, "sent {}", excerpt(body));
        let start = self.output.len();
        frame(&mut self.output, b'$', &compress(body));
        if !self.no_acks {
            self.last_sent = self.output[start..].to_vec();
        }
    }

    /// Sends a notification, which is never acknowledged or sent again.
    pub fn notify(&mut self, body: &str) {
        log::trace!(target: PACKETS, "sent %{body}");
        frame(&mut self.output, b'%', body.as_bytes());
    }

    /// Puts text on gdb's console.
    pub fn send_console(&mut self, text: &str) {
        for body in console_packets(text) {
            self.send(&body);
        }
    }

    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }
}

/// The bodies of the packets that put text on gdb's console.
pub fn console_packets(text: &str) -> impl Iterator<Item = Vec<u8>> {
    text.as_bytes().chunks(MAX_CONSOLE_TEXT).map(|piece| format!("O{}", hex(piece)).into())
}

fn excerpt(body: &[u8]) -> impl std::fmt::Display {
    body[..body.len().min(MAX_LOGGED)].escape_ascii()
}
