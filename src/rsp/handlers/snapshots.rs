//! `monitor snapshot`, which takes so long that the client must hear from it meanwhile.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::programs::expand_home;
use crate::rsp::codec::framing::frame;
use crate::rsp::codec::reply::{Failure, refusal};
use crate::rsp::codec::wire::console_packets;
use crate::rsp::connection::SnapshotRequest;
use crate::rsp::stub::Target;
use crate::snapshot::parse_size;

const OPTION: &str = "--limit";

/// Reads the command's arguments. The file's name is all but the option, blanks included, and
/// `exactly` gives the original bytes of a rest of the line.
pub fn parse<'a>(
    arguments: &str,
    exactly: impl Fn(&str) -> &'a Path,
) -> Result<SnapshotRequest, Failure> {
    let is_option = |at: &usize| *at == 0 || arguments[..*at].ends_with(' ');
    let (limit, file) = match arguments.match_indices(OPTION).map(|(at, _)| at).find(is_option) {
        Some(at) => {
            let rest = arguments[at + OPTION.len()..].trim_start_matches([' ', '=']);
            let (size, after) = rest.split_once(' ').unwrap_or((rest, ""));
            let file = match (at, after.trim_start()) {
                (0, file) => exactly(file),
                // `exactly` takes only a rest of the line.
                (_, "") => cut_at_option(exactly(arguments)),
                _ => Path::new(""),
            };
            (Some(parse_size(size).map_err(refusal)?), file)
        }
        None => (None, exactly(arguments)),
    };
    let file = match file.as_os_str().as_bytes().trim_ascii_end() {
        [b'"', name @ .., b'"'] | [b'\'', name @ .., b'\''] => name,
        [b'-', ..] => &[],
        name => name,
    };
    if file.is_empty() {
        return Err(refusal("usage: monitor snapshot [--limit SIZE] FILE"));
    }
    let path = expand_home(Path::new(OsStr::from_bytes(file)));
    Ok(SnapshotRequest { path: std::path::absolute(&path).unwrap_or(path), limit })
}

fn cut_at_option(line: &Path) -> &Path {
    let line = line.as_os_str().as_bytes();
    let end = memchr::memmem::find(line, format!(" {OPTION}").as_bytes()).unwrap_or(line.len());
    Path::new(OsStr::from_bytes(&line[..end]))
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
