//! An ioctl on its way to the driver and back. Linux's `kfd_ioctl.h` has the numbers and the layouts.

use nix::errno::Errno;

use super::memory::Memory;

pub const GET_VERSION: u8 = 0x01;
pub const CREATE_QUEUE: u8 = 0x02;
pub const DESTROY_QUEUE: u8 = 0x03;
pub const SET_MEMORY_POLICY: u8 = 0x04;
pub const GET_CLOCK_COUNTERS: u8 = 0x05;
pub const UPDATE_QUEUE: u8 = 0x07;
pub const CREATE_EVENT: u8 = 0x08;
pub const DESTROY_EVENT: u8 = 0x09;
pub const SET_EVENT: u8 = 0x0a;
pub const RESET_EVENT: u8 = 0x0b;
pub const SET_SCRATCH_BACKING_VA: u8 = 0x11;
pub const GET_TILE_CONFIG: u8 = 0x12;
pub const SET_TRAP_HANDLER: u8 = 0x13;
pub const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
pub const ACQUIRE_VM: u8 = 0x15;
pub const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
pub const FREE_MEMORY_OF_GPU: u8 = 0x17;
pub const MAP_MEMORY_TO_GPU: u8 = 0x18;
pub const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
pub const SET_CU_MASK: u8 = 0x1a;
pub const SET_XNACK_MODE: u8 = 0x21;
pub const AVAILABLE_MEMORY: u8 = 0x23;
pub const RUNTIME_ENABLE: u8 = 0x25;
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

const ARGUMENTS: usize = 128;
/// After the arguments come three words: the request, the caller's thread and the result.
const REQUEST: usize = ARGUMENTS;
const THREAD: usize = ARGUMENTS + 4;
const RESULT: usize = ARGUMENTS + 8;

/// The client's message, whose arguments go by their offsets.
pub struct Call(pub [u8; ARGUMENTS + 12]);

impl Default for Call {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Call {
    pub fn number(&self) -> u8 {
        self.0[REQUEST]
    }

    pub fn thread(&self) -> u32 {
        self.u32(THREAD)
    }

    pub fn u32(&self, offset: usize) -> u32 {
        u32::from_le_bytes(*self.0[offset..].first_chunk().unwrap())
    }

    pub fn u64(&self, offset: usize) -> u64 {
        u64::from_le_bytes(*self.0[offset..].first_chunk().unwrap())
    }

    /// Sets the words from this offset on.
    pub fn set(&mut self, offset: usize, words: &[u32]) {
        self.0[offset..][..4 * words.len()].copy_from_slice(&super::memory::bytes_of(words));
    }

    pub fn set_u64(&mut self, offset: usize, value: u64) {
        self.set(offset, &halves(value));
    }

    pub fn with_result(mut self, reply: Reply) -> [u8; ARGUMENTS + 12] {
        self.set(RESULT, &[reply.unwrap_or_else(|errno| (errno as u32).wrapping_neg())]);
        self.0
    }
}

pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// A structure of long fields and then short ones, as words.
pub fn record(long: &[u64], short: &[u32]) -> Vec<u32> {
    long.iter().flat_map(|field| halves(*field)).chain(short.iter().copied()).collect()
}
