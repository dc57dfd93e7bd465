//! The rings of packets through which the runtime gives a GPU work, in HSA's format.

use super::ioctl::Arguments;
use crate::isa::Dim3;

pub const SIZE: u64 = 64;
/// The header of a packet that has been completed, or not yet written.
pub const INVALID: [u8; 2] = [1, 0];
/// Where `amd_signal_t` has its value, and two time stamps.
pub const SIGNAL_VALUE: u64 = 8;

pub const SIGNAL_TIMES: u64 = 32;

/// The type of a queue that takes these packets.
const AQL: u32 = 2;
/// Where `amd_queue_t` has the read index.
const READ_INDEX: u64 = 128;
const VENDOR_BARRIER_VALUE: u8 = 2;

#[derive(Clone, Copy)]
pub struct Ring {
    pub start: u64,
    pub size: u32,
    /// The addresses of the two indices.
    pub write_pointer: u64,
    pub read_pointer: u64,
    pub kind: u32,
}

impl Ring {
    /// Answers `CREATE_QUEUE` with this id, unless the ring is impossible.
    pub fn create(arguments: &mut Arguments, id: u32) -> Option<Self> {
        let [start, write_pointer, read_pointer] = [0, 8, 16].map(|offset| arguments.u64(offset));
        let (size, kind) = (arguments.u32(32), arguments.u32(40));
        // The doorbell's offset in the driver's file.
        arguments.set_u64(24, 1 << 32 | u64::from(8 * id));
        arguments.set(52, &[id]);
        (u64::from(size) >= SIZE).then_some(Self { start, size, write_pointer, read_pointer, kind })
    }

    pub fn takes_packets(&self) -> bool {
        self.kind == AQL
    }

    /// The address of the `amd_queue_t`.
    pub fn structure(&self) -> u64 {
        self.read_pointer.wrapping_sub(READ_INDEX)
    }

    pub fn address_of(&self, index: u64) -> u64 {
        self.start.wrapping_add(index.wrapping_mul(SIZE) % u64::from(self.size))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub block_dim: Dim3,
    /// The grid's size, which need not fill its last blocks.
    pub work_items: Dim3,
    /// The bytes for each lane and for each block, with the kernel's fixed parts.
    pub private_size: u32,
    pub shared_size: u32,
    /// The addresses of the kernel's descriptor and its arguments.
    pub descriptor: u64,
    pub kernarg: u64,
}

impl Dispatch {
    pub fn grid_dim(&self) -> Dim3 {
        let (all, block) = (self.work_items, self.block_dim);
        Dim3::new(all.x.div_ceil(block.x), all.y.div_ceil(block.y), all.z.div_ceil(block.z))
    }
}

/// What a queue is to do about the packet at its head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Wait,
    Complete,
    Launch(Dispatch),
    Unknown(u8),
}

/// A packet's words.
pub struct Packet(pub [u64; 8]);

impl Packet {
    /// The signal to take 1 from when the packet is complete.
    pub fn completion_signal(&self) -> Option<u64> {
        Some(self.0[7]).filter(|signal| *signal != 0)
    }

    /// `load` reads a word of memory.
    pub fn order(&self, mut load: impl FnMut(u64) -> u64) -> Order {
        let [kind, _, format, ..] = self.0[0].to_le_bytes();
        let mut value = |signal: u64| load(signal.wrapping_add(SIGNAL_VALUE));
        let mut awaited = self.0[1..6].iter().copied().filter(|signal| *signal != 0);
        let is_open = match kind {
            0 if format == VENDOR_BARRIER_VALUE && self.0[1] != 0 => {
                let [_, signal, wanted, mask, condition, ..] = self.0;
                let (found, wanted) = ((value(signal) & mask) as i64, wanted as i64);
                [found == wanted, found != wanted, found < wanted, found >= wanted]
                    [condition as usize & 3]
            }
            // The vendor's other packets flush caches.
            0 => true,
            1 => false,
            2 => return Order::Launch(self.dispatch()),
            3 => awaited.all(|signal| value(signal) == 0),
            5 => awaited.any(|signal| value(signal) == 0),
            other => return Order::Unknown(other),
        };
        if is_open { Order::Complete } else { Order::Wait }
    }

    fn dispatch(&self) -> Dispatch {
        let [head, depth_x, y_z, sizes, descriptor, kernarg, ..] = self.0;
        let axes = (head >> 16 & 3) as usize;
        let used =
            |sizes: [u32; 3]| std::array::from_fn(|at| if at < axes { sizes[at] } else { 1 });
        let block = [head >> 32, head >> 48, depth_x].map(|size| u32::from(size as u16).max(1));
        Dispatch {
            block_dim: used(block).into(),
            work_items: used([depth_x >> 32, y_z, y_z >> 32].map(|size| size as u32)).into(),
            private_size: sizes as u32,
            shared_size: (sizes >> 32) as u32,
            descriptor,
            kernarg,
        }
    }
}
