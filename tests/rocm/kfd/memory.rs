//! A process's memory, and the parts of it that its GPU has.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::ioctl::bytes_of;

pub struct Allocation {
    /// The GPU's addresses.
    pub range: Range<u64>,
    /// The host's address, which is another only for memory that the program has registered.
    pub host: u64,
}

/// What cannot be read is zeros, since a process may end at any moment.
pub struct Memory(File);

impl Memory {
    pub fn open(pid: i32) -> Option<Self> {
        File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok().map(Self)
    }

    /// Whether the process still runs the same program. Otherwise even a bad address is the file's end.
    pub fn is_alive(&self) -> bool {
        self.0.read_at(&mut [0], 0).is_err()
    }

    /// Returns how many leading bytes were read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address).unwrap_or(0)
    }

    pub fn write(&self, address: u64, data: &[u8]) {
        let _ = self.0.write_all_at(data, address);
    }

    pub fn bytes<const N: usize>(&self, address: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.read(address, &mut bytes);
        bytes
    }

    pub fn u64(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.bytes(address))
    }

    pub fn set_u64(&self, address: u64, value: u64) {
        self.write(address, &value.to_le_bytes());
    }

    pub fn words(&self, address: u64, count: usize) -> Vec<u32> {
        let mut bytes = vec![0; 4 * count];
        self.read(address, &mut bytes);
        bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    }

    pub fn set_words(&self, address: u64, words: &[u32]) {
        self.write(address, &bytes_of(words));
    }
}
