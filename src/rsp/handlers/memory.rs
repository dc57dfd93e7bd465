//! The packets that read, search and checksum memory.

use super::context::Context;
use crate::host::unreachable_memory;
use crate::rsp::codec::framing::{PACKET_SIZE, escape, unescape};
use crate::rsp::codec::reply::{Failure, Reply, Required, say};
use crate::rsp::codec::text::{number, numbers, push_hex};
use crate::rsp::stub::{MAX_STUB_READ, Target};

/// How many bytes are read from the program at once.
const MAX_CHUNK: u64 = 1 << 20;

/// Reads as much of a range as can be read, from its start.
fn leading_bytes(target: &mut Target, address: u64, length: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = vec![0; length.min(MAX_CHUNK) as usize];
    let count = target.client.read_memory(&mut target.debugger, address, &mut bytes)?;
    bytes.truncate(count);
    Ok(bytes)
}

pub fn read_memory(context: &mut Context, packet: &[u8], arguments: &str) -> Reply {
    let [address, length] = numbers(arguments).required()?;
    if length <= MAX_STUB_READ {
        return context.ask_stub(packet);
    }
    let mut reply = Vec::new();
    push_hex(
        &mut reply,
        &leading_bytes(&mut context.target, address, length.min(PACKET_SIZE as u64 / 2))?,
    );
    say(reply)
}

pub fn read_binary(target: &mut Target, arguments: &str) -> Reply {
    let [address, length] = numbers(arguments).required()?;
    let mut reply = b"b".to_vec();
    escape(&mut reply, &leading_bytes(target, address, length.min(PACKET_SIZE as u64 / 2))?);
    say(reply)
}

/// Goes through all of some memory in pieces, until `visit` has an answer.
fn scan<T>(
    target: &mut Target,
    mut address: u64,
    mut length: u64,
    mut visit: impl FnMut(u64, &[u8]) -> Option<T>,
) -> Result<Option<T>, Failure> {
    while length > 0 {
        let bytes = leading_bytes(target, address, length)?;
        if bytes.is_empty() {
            return Err(unreachable_memory(address).into());
        }
        if let Some(answer) = visit(address, &bytes) {
            return Ok(Some(answer));
        }
        address = address.wrapping_add(bytes.len() as u64);
        length -= bytes.len() as u64;
    }
    Ok(None)
}

pub fn checksum_memory(target: &mut Target, arguments: &str) -> Reply {
    let [address, length] = numbers(arguments).required()?;
    let algorithm = crc::Crc::<u32>::new(&crc::CRC_32_MPEG_2);
    let mut digest = algorithm.digest();
    scan(target, address, length, |_, bytes| {
        digest.update(bytes);
        None::<()>
    })?;
    say(format!("C{:x}", digest.finalize()))
}

pub fn search_memory(target: &mut Target, arguments: &[u8]) -> Reply {
    let mut fields = arguments.splitn(3, |byte| *byte == b';');
    let mut field = || str::from_utf8(fields.next()?).ok().and_then(number);
    let (address, length) = field().zip(field()).required()?;
    let pattern = fields.next().map(unescape).filter(|pattern| !pattern.is_empty()).required()?;
    // The end of each piece is kept, since a match may begin in it.
    let mut window = Vec::new();
    let found = scan(target, address, length, |address, bytes| {
        window.drain(..window.len().saturating_sub(pattern.len() - 1));
        let start = address.wrapping_sub(window.len() as u64);
        window.extend_from_slice(bytes);
        Some(start.wrapping_add(memchr::memmem::find(&window, &pattern)? as u64))
    })?;
    say(found.map_or("0".into(), |address| format!("1,{address:x}")))
}
