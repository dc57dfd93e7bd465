//! The program's own memory.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::PAGE;

/// The longest string that is read. No name or path that a HIP call takes is longer.
const MAX_STRING: usize = 1 << 20;
/// Room is made for this much at a time, since a size that the program names may be wrong.
const PIECE: usize = 1 << 20;

/// The `/proc/self/mem` that the program opened and sent. Unlike one that the server opened, it
/// works for a process that is neither traced by us nor our descendant.
#[derive(Default)]
pub struct ProgramMemory(Option<File>);

impl ProgramMemory {
    pub fn new(file: File) -> Self {
        Self(Some(file))
    }

    pub fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.0.as_ref().is_some_and(|file| file.read_exact_at(buffer, address).is_ok())
    }

    /// Whether the program has ended, or has called `exec`. The file has no bytes at all then.
    pub fn is_gone(&self) -> bool {
        self.0.as_ref().is_none_or(|file| matches!(file.read_at(&mut [0], 0), Ok(0)))
    }

    pub fn write(&self, address: u64, data: &[u8]) -> bool {
        self.0.as_ref().is_some_and(|file| file.write_all_at(data, address).is_ok())
    }

    /// Reads up to `size` bytes, as far as they are mapped.
    pub fn read_some(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < size {
            let done = bytes.len();
            bytes.resize(size.min(done + PIECE), 0);
            let read = |file: &File| file.read_at(&mut bytes[done..], address + done as u64).ok();
            let count = self.0.as_ref().and_then(read).unwrap_or(0);
            bytes.truncate(done + count);
            if count == 0 {
                break;
            }
        }
        bytes
    }

    pub fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut()).then(|| words.map(u64::from_le_bytes))
    }

    pub fn path(&self, address: u64) -> Option<PathBuf> {
        self.string(address).map(|bytes| OsString::from_vec(bytes).into())
    }

    /// A C string, without its terminator.
    pub fn string(&self, address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < MAX_STRING {
            let piece = self.read_some(address + text.len() as u64, PAGE as usize);
            if let Some(end) = piece.iter().position(|&byte| byte == 0) {
                text.extend(&piece[..end]);
                return Some(text);
            }
            if piece.is_empty() {
                break;
            }
            text.extend(piece);
        }
        None
    }
}
