//! An ioctl on its way to the driver and back.

use std::ops::{Deref, DerefMut};

use nix::errno::Errno;
pub use wavestub::gpu::sim::kfd::ioctl::*;

use super::memory::Memory;

pub const DBG_TRAP: u8 = 0x26;

/// The bits of exceptions in a mask.
pub mod exception {
    pub const WAVE_ABORT: u64 = 1 << 0;
    pub const WAVE_TRAP: u64 = 1 << 1;
    pub const WAVE_ILLEGAL_INSTRUCTION: u64 = 1 << 3;
    pub const WAVE_MEMORY_VIOLATION: u64 = 1 << 4;
    pub const QUEUE_NEW: u64 = 1 << 30;
    pub const QUEUE_DELETE: u64 = 1 << 31;
    pub const PROCESS_RUNTIME: u64 = 1 << 47;
}

pub type Reply = Result<u32, Errno>;
/// The reply to a call that must wait, and is made again later.
pub const BLOCKS: Errno = Errno::ERESTART;

pub struct Caller {
    pub pid: i32,
    pub memory: Memory,
}

/// The arguments, and then three words: the request, the caller's thread and the result.
pub type Message = [u8; MAX_ARGUMENTS + 12];

pub struct Call {
    arguments: Arguments,
    pub thread: u32,
}

impl Call {
    pub fn decode(message: &Message) -> Self {
        let (bytes, words) = message.split_first_chunk().unwrap();
        let [request, thread] = [0, 1].map(|at| u32::from_le_bytes(words.as_chunks().0[at]));
        let mut arguments = Arguments::new(request);
        arguments.bytes = *bytes;
        Self { arguments, thread }
    }

    /// The reply. The client has no more use for its request and thread.
    pub fn with_result(self, reply: Reply) -> Vec<u8> {
        let result = reply.unwrap_or_else(|errno| (errno as u32).wrapping_neg());
        [&self.bytes[..], &bytes_of(&[0, 0, result])].concat()
    }
}

impl Deref for Call {
    type Target = Arguments;

    fn deref(&self) -> &Arguments {
        &self.arguments
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut Arguments {
        &mut self.arguments
    }
}
