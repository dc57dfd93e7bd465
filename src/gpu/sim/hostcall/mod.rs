//! The services that waves ask of the host: `printf`, which `assert` uses too, and `malloc`.
//!
//! The device library pops a packet from a free stack in the hostcall buffer, fills it, pushes it
//! on a ready stack, and sleeps until the host clears the packet's control word.

mod printf;

use std::collections::HashMap;

use super::memory::{Allocation, Kind, Memory};
use super::wire::Output;
use crate::isa::LaneMask;
use crate::isa::amdgpu::exec::LANES;

/// A power of two, and more than there can be waves.
const PACKETS: u64 = 1024;

/// Offsets in the buffer. It starts with the addresses of the headers, payloads and doorbell.
const READY_STACK: u64 = 32;
const DOORBELL: u64 = 64;
const HEADERS: u64 = 128;
const PAYLOADS: u64 = HEADERS + PACKETS * HEADER_SIZE;
const SIZE: u64 = PAYLOADS + PACKETS * PAYLOAD_SIZE;

/// A header has the next packet, the active lanes, and then the service and the control word.
const HEADER_SIZE: u64 = 24;
const CONTROL: u64 = 20;
const LANE_SIZE: u64 = 64;
const PAYLOAD_SIZE: u64 = LANE_SIZE * LANES as u64;

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// The bookkeeping of the device library's `malloc`, which starts out as zeros.
pub const HEAP_SIZE: u64 = 128 << 10;
/// A message is cut short at this many words.
const MAX_MESSAGE: usize = 1 << 16;

/// The addresses of what all launches share.
#[derive(Clone, Copy)]
pub struct Services {
    pub hostcall: u64,
    pub heap: u64,
}

#[derive(Default)]
pub struct Hostcalls {
    /// Made at the first launch.
    services: Option<Services>,
    /// Messages that lanes have begun and not ended.
    messages: HashMap<u64, Vec<u64>>,
    messages_begun: u64,
    printed: Vec<(Output, Vec<u8>)>,
}

impl Hostcalls {
    /// The memory through which waves reach the host's services, or `None` if there is no memory
    /// for them.
    pub fn services(&mut self, memory: &mut Memory) -> Option<Services> {
        if self.services.is_none() {
            let heap = memory.allocate(Kind::Runtime, HEAP_SIZE, 0)?;
            self.services = Some(Services { hostcall: new_buffer(memory)?, heap });
        }
        self.services
    }

    /// Where `malloc` keeps its books, if any kernel has run.
    pub fn heap(&self) -> Option<u64> {
        self.services.map(|services| services.heap)
    }

    pub fn take_printed(&mut self) -> Vec<(Output, Vec<u8>)> {
        std::mem::take(&mut self.printed)
    }

    /// Answers the packets that are ready, oldest first.
    pub fn serve(&mut self, memory: &mut Memory) {
        let Some(Services { hostcall: buffer, .. }) = self.services else { return };
        let header = |index| buffer + HEADERS + index * HEADER_SIZE;
        let mut ready = Vec::new();
        let [mut next] = memory.words(buffer + READY_STACK).unwrap_or_default();
        if next != 0 {
            memory.write(buffer + READY_STACK, &[0; 8]);
        }
        while next != 0 && (ready.len() as u64) < PACKETS {
            let index = next % PACKETS;
            let [following, lanes, service] = memory.words(header(index)).unwrap_or_default();
            ready.push((index, LaneMask(lanes), service as u32));
            next = following;
        }
        for (index, lanes, service) in ready.into_iter().rev() {
            for lane in lanes.iter() {
                let at = buffer + PAYLOADS + index * PAYLOAD_SIZE + u64::from(lane.0) * LANE_SIZE;
                let result = self.answer(service, memory.words(at).unwrap_or_default(), memory);
                memory.write(at, &result.to_le_bytes());
            }
            memory.write(header(index) + CONTROL, &[0; 4]);
        }
    }

    fn answer(&mut self, service: u32, words: [u64; 8], memory: &mut Memory) -> u64 {
        match (service, words) {
            (PRINTF, [descriptor, data @ ..]) => self.append(descriptor, &data),
            (DEVICE_MEMORY, [0, size, ..]) => {
                memory.allocate(Kind::Device, size, Allocation::FOR_KERNELS).unwrap_or(0)
            }
            (DEVICE_MEMORY, [address, ..]) => {
                if memory.find(address).is_some_and(|found| found.kind == Kind::Device) {
                    memory.free(address);
                }
                0
            }
            _ => {
                let text =
                    format!("wavestub: the software GPU has no hostcall service {service}\n");
                self.printed.push((Output::Stderr, text.into()));
                0
            }
        }
    }

    /// Takes one piece of a message. Its descriptor has flags for the first and last piece, the
    /// number of data words in bits 5 to 7, and above them the id that we gave the message.
    fn append(&mut self, descriptor: u64, data: &[u64; 7]) -> u64 {
        let (is_first, is_last) = (descriptor & 1 != 0, descriptor & 2 != 0);
        self.messages_begun += u64::from(is_first);
        let id = if is_first { self.messages_begun } else { descriptor >> 8 };
        let mut message = self.messages.remove(&id).unwrap_or_default();
        if message.len() < MAX_MESSAGE {
            message.extend(&data[..(descriptor >> 5 & 7) as usize]);
        }
        if !is_last {
            self.messages.insert(id, message);
            return id << 8;
        }
        let Some((stream, words)) = message.split_first() else { return 0 };
        let text = printf::format(words);
        let size = text.len() as u64;
        self.printed.push((if stream & 1 == 0 { Output::Stdout } else { Output::Stderr }, text));
        size
    }
}

/// A stack holds a packet's index with a tag above it. Zero ends a stack, so every tag starts at 1.
fn new_buffer(memory: &mut Memory) -> Option<u64> {
    let buffer = memory.allocate(Kind::Runtime, SIZE, 0)?;
    for index in 0..PACKETS - 1 {
        memory.write(buffer + HEADERS + index * HEADER_SIZE, &(PACKETS + index + 1).to_le_bytes());
    }
    let (free_stack, ready_stack, index_mask) = (PACKETS, 0, PACKETS - 1);
    let [headers, payloads, doorbell] = [HEADERS, PAYLOADS, DOORBELL].map(|offset| buffer + offset);
    let fields = [headers, payloads, doorbell, free_stack, ready_stack, index_mask];
    memory.write(buffer, fields.map(u64::to_le_bytes).as_flattened());
    Some(buffer)
}
