//! `monitor snapshot`, which takes so long that the client must hear from it meanwhile.

use std::path::{Path, PathBuf};

use super::programs::expand_home;
use super::{Failure, Session, console_packets, framing, refusal};
use crate::snapshot::{DEFAULT_MAX_SIZE, parse_size};

#[derive(Debug)]
pub struct Order {
    path: PathBuf,
    limit: u64,
}

impl Order {
    /// The file's name is the rest of the line, blanks included. `exactly` gives such a rest's bytes.
    pub(super) fn parse<'a>(
        arguments: &str,
        exactly: impl Fn(&str) -> &'a Path,
    ) -> Result<Self, Failure> {
        let (limit, file) = match arguments.strip_prefix("--limit") {
            Some(rest) => {
                let rest = rest.trim_start_matches([' ', '=']);
                let (size, file) = rest.split_once(' ').unwrap_or((rest, ""));
                (parse_size(size).map_err(refusal)?, file.trim_start())
            }
            None => (DEFAULT_MAX_SIZE, arguments),
        };
        if file.is_empty() || file.starts_with('-') {
            return Err(refusal("usage: monitor snapshot [--limit SIZE] FILE"));
        }
        let path = expand_home(exactly(file));
        Ok(Self { path: std::path::absolute(&path).unwrap_or(path), limit })
    }
}

impl Session {
    /// Takes the one that the client has asked for, if any. `send` must pass its bytes on at once.
    pub fn take_snapshot(&mut self, send: &mut dyn FnMut(&[u8])) {
        let Some(Order { path, limit }) = self.connection.snapshot.take() else { return };
        send(&self.take_output());
        let mut tell = |line: &str| {
            let mut packets = Vec::new();
            for body in console_packets(&format!("{line}\n")) {
                framing::frame(&mut packets, b'$', &body);
            }
            send(&packets);
        };
        let summary =
            self.target.client.snapshot(&mut self.target.debugger, &path, limit, &mut tell);
        let text = summary.map(|summary| format!("Wrote {} ({summary}).\n", path.display()));
        let reply = self.monitor_reply(text.map_err(Into::into));
        self.send_reply(reply, self.connection.error_text);
    }
}
