//! The driver's ioctls. Linux's `kfd_ioctl.h` has their numbers and the layouts of their arguments.

use nix::errno::Errno;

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
pub const WAIT_EVENTS: u8 = 0x0c;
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
pub const ALLOC_QUEUE_GWS: u8 = 0x1e;
pub const SET_XNACK_MODE: u8 = 0x21;
pub const AVAILABLE_MEMORY: u8 = 0x23;
pub const RUNTIME_ENABLE: u8 = 0x25;

/// The flag of an allocation that is the host's own memory.
pub const USER_POINTER: u32 = 1 << 2;
/// The offset in the device's file at which everything is to be mapped. The caller's side decides what
/// a mapping holds.
pub const MAP_OFFSET: u64 = 4096;
/// More than any ioctl's arguments take.
pub const MAX_ARGUMENTS: usize = 128;

/// An ioctl's arguments, which go by their offsets.
#[derive(Clone, PartialEq, Eq)]
pub struct Arguments {
    request: u32,
    pub bytes: [u8; MAX_ARGUMENTS],
}

impl Arguments {
    pub fn new(request: u32) -> Self {
        Self { request, bytes: [0; _] }
    }

    pub fn number(&self) -> u8 {
        self.request as u8
    }

    /// As many bytes as the request says that it has.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        self.bytes.get_mut(..(self.request >> 16 & 0x3fff) as usize)
    }

    pub fn u32(&self, offset: usize) -> u32 {
        crate::bytes::little_endian(&self.bytes[offset..][..4]) as u32
    }

    pub fn u64(&self, offset: usize) -> u64 {
        crate::bytes::little_endian(&self.bytes[offset..][..8])
    }

    /// Sets the words from this offset on.
    pub fn set(&mut self, offset: usize, words: &[u32]) {
        self.bytes[offset..][..4 * words.len()].copy_from_slice(&bytes_of(words));
    }

    pub fn set_u64(&mut self, offset: usize, value: u64) {
        self.set(offset, &halves(value));
    }
}

/// Answers the ioctls that need no state.
pub fn answer_plainly(arguments: &mut Arguments) -> Result<(), Errno> {
    match arguments.number() {
        GET_VERSION => arguments.set(0, &[1, 13]),
        GET_CLOCK_COUNTERS => {
            let now = super::now();
            arguments.set(0, &record(&[now, now, now, 1_000_000_000], &[]));
        }
        GET_TILE_CONFIG => arguments.set(16, &[0, 0]),
        // Waves cannot reach pageable memory, so the mode stays off.
        SET_XNACK_MODE if arguments.u32(0) == 1 => return Err(Errno::EPERM),
        SET_XNACK_MODE => arguments.set(0, &[0]),
        MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => arguments.set(20, &[arguments.u32(16)]),
        ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | UPDATE_QUEUE | SET_CU_MASK => {}
        _ => return Err(Errno::EINVAL),
    }
    Ok(())
}

pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// A structure of long fields and then short ones, as words.
pub fn record(long: &[u64], short: &[u32]) -> Vec<u32> {
    long.iter().flat_map(|field| halves(*field)).chain(short.iter().copied()).collect()
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
