//! The packets that go through much memory.

use super::framing::{PACKET_SIZE, escape, unescape};
use super::text::{number, numbers, push_hex};
use super::{Failure, Reply, Required, Session, say};
use crate::host::unreachable_memory;

/// gdbstub writes replies byte by byte, which is too slow for more than this.
pub const SMALL_READ: u64 = 256;
const CHUNK: u64 = 1 << 20;

impl Session {
    /// As many of these bytes as can be read, from the first.
    fn leading_bytes(&mut self, address: u64, length: u64) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0; length.min(CHUNK) as usize];
        let count =
            self.target.client.read_memory(&mut self.target.debugger, address, &mut bytes)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub(super) fn read_memory(&mut self, packet: &[u8], arguments: &str) -> Reply {
        let [address, length] = numbers(arguments).required()?;

        if length <= SMALL_READ {
            return self.ask_stub(packet);
        }
        let mut reply = Vec::new();
        push_hex(&mut reply, &self.leading_bytes(address, length.min(PACKET_SIZE as u64 / 2))?);
        say(reply)
    }

    pub(super) fn read_binary(&mut self, arguments: &str) -> Reply {
        let [address, length] = numbers(arguments).required()?;
        let mut reply = b"b".to_vec();
        escape(&mut reply, &self.leading_bytes(address, length.min(PACKET_SIZE as u64 / 2))?);
        say(reply)
    }

    /// Goes through all of some memory in pieces, until `visit` has an answer.
    fn scan<T>(
        &mut self,
        mut address: u64,
        mut length: u64,
        mut visit: impl FnMut(u64, &[u8]) -> Option<T>,
    ) -> Result<Option<T>, Failure> {
        while length > 0 {
            let bytes = self.leading_bytes(address, length)?;
            if bytes.is_empty() {
                return Err(unreachable_memory(address).into());
            }
            if let Some(answer) = visit(address, &bytes) {
                return Ok(Some(answer));
            }
            (address, length) =
                (address.wrapping_add(bytes.len() as u64), length - bytes.len() as u64);
        }
        Ok(None)
    }

    pub(super) fn checksum_memory(&mut self, arguments: &str) -> Reply {
        let [address, length] = numbers(arguments).required()?;
        let algorithm = crc::Crc::<u32>::new(&crc::CRC_32_MPEG_2);
        let mut digest = algorithm.digest();
        self.scan(address, length, |_, bytes| {
            digest.update(bytes);
            None::<()>
        })?;
        say(format!("C{:x}", digest.finalize()))
    }

    pub(super) fn search_memory(&mut self, arguments: &[u8]) -> Reply {
        let mut fields = arguments.splitn(3, |byte| *byte == b';');
        let mut field = || str::from_utf8(fields.next()?).ok().and_then(number);
        let (address, length) = field().zip(field()).required()?;
        let pattern =
            fields.next().map(unescape).filter(|pattern| !pattern.is_empty()).required()?;
        // The end of each piece is kept, since a match may begin in it.
        let mut window = Vec::new();
        let found = self.scan(address, length, |address, bytes| {
            window.drain(..window.len().saturating_sub(pattern.len() - 1));
            let start = address.wrapping_sub(window.len() as u64);
            window.extend_from_slice(bytes);
            Some(start.wrapping_add(memchr::memmem::find(&window, &pattern)? as u64))
        })?;
        say(found.map_or("0".into(), |address| format!("1,{address:x}")))
    }
}
