//! `monitor snapshot`, which takes so long that the client must hear from it meanwhile.

use std::path::Path;

use super::programs::expand_home;
use crate::rsp::codec::framing::frame;
use crate::rsp::codec::reply::{Failure, refusal};
use crate::rsp::codec::wire::console_packets;
use crate::rsp::connection::SnapshotRequest;
use crate::rsp::stub::Target;
use crate::snapshot::{DEFAULT_MAX_SIZE, parse_size};

/// Reads the command's arguments. The file's name is the rest of the line, blanks included, and
/// `exactly` gives the original bytes of such a rest.
pub fn parse<'a>(
    arguments: &str,
    exactly: impl Fn(&str) -> &'a Path,
) -> Result<SnapshotRequest, Failure> {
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
    Ok(SnapshotRequest { path: std::path::absolute(&path).unwrap_or(path), limit })
}

/// Writes a snapshot, and returns the command's output. Progress goes to `send` as console packets.
pub fn take(
    target: &mut Target,
    SnapshotRequest { path, limit }: &SnapshotRequest,
    send: &mut dyn FnMut(&[u8]),
) -> Result<String, Failure> {
    let mut progress = |line: &str| {
        let mut packets = Vec::new();
        for body in console_packets(&format!("{line}\n")) {
            frame(&mut packets, b'$', &body);
        }
        send(&packets);
    };
    let summary = target.client.snapshot(&mut target.debugger, path, *limit, &mut progress)?;
    Ok(format!("Wrote {} ({summary}).\n", path.display()))
}
