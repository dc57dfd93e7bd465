//! The CUDA Debugger API's structures, which are packed.

use crate::bytes::little_endian;
use crate::isa::Dim3;

pub const EVENT_SIZE: usize = 92;

/// Where a warp is resident. Another takes its place when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub device: u32,
    pub sm: u32,
    pub warp: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub device: u32,
    pub context: u64,
    pub module: u64,
    pub size: u64,
    pub handle: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    ImageLoaded { image: Image, is_system: bool },
    ImageUnloaded(Image),
    FunctionsLoaded { context: u64, module: u64 },
    ContextCreated { device: u32, context: u64 },
    ContextDestroyed { context: u64 },
    Suspended,
    InternalError(u32),
    AttachComplete,
    DetachComplete,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// The thread that raised such an event waits until it is acknowledged.
    Synchronous = 0,
    Asynchronous = 1,
}

/// What a warp has of its own.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The size of the block's shared memory, with the driver's part.
    pub shared: u32,
    /// How many registers each lane has.
    pub registers: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub context: u64,
    pub entry: u64,
    pub grid_dim: Dim3,
    pub block_dim: Dim3,
    /// Zeros if the launch has no clusters.
    pub cluster_dim: Dim3,
    /// The grid that has launched this one, if the host has not.
    pub parent: Option<u64>,
}

/// Reads fields one after another; beyond the end they are zero.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, size: usize) -> Fields<'a> {
        let (taken, rest) = self.0.split_at(size.min(self.0.len()));
        self.0 = rest;
        Fields(taken)
    }

    fn number(&mut self, size: usize) -> u64 {
        little_endian(self.take(size).0)
    }

    pub fn u32(&mut self) -> u32 {
        self.number(4) as u32
    }

    pub fn u64(&mut self) -> u64 {
        self.number(8)
    }

    /// Takes the rest as a mask.
    pub fn has_bit(self, bit: u32) -> bool {
        self.0.get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 != 0)
    }

    pub fn dim3(&mut self) -> Dim3 {
        Dim3::new(self.u32(), self.u32(), self.u32())
    }
}

/// The bits of predicates that have a word each.
pub fn predicate_mask(words: &[u8]) -> u32 {
    words.chunks(4).rev().fold(0, |mask, word| mask << 1 | u32::from(Fields(word).u32() != 0))
}

pub fn parse_event(mut fields: Fields<'_>) -> Option<Event> {
    let (kind, device) = (fields.u32(), fields.u32());
    let mut rest = fields;
    let mut image = || Image {
        device,
        context: rest.u64(),
        module: rest.u64(),
        size: rest.u64(),
        handle: rest.u64(),
    };
    let (_thread_or_count, context) = (fields.u32(), fields.u64());
    Some(match kind {
        0 => return None,
        1 => Event::ImageLoaded { image: image(), is_system: rest.u32() & 1 != 0 },
        4 => Event::InternalError(device),
        7 => Event::ContextCreated { device, context },
        8 => Event::ContextDestroyed { context },
        10 => Event::AttachComplete,
        11 => Event::DetachComplete,
        12 => Event::ImageUnloaded(image()),
        13 => Event::FunctionsLoaded { context, module: fields.u64() },
        14 => Event::Suspended,
        _ => Event::Other,
    })
}
