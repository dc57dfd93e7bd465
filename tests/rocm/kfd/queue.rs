//! The command processor's side of a queue of packets.

use wavestub::gpu::sim::kfd::now;
use wavestub::gpu::sim::kfd::packet::{self, Order, Packet, Ring, SIGNAL_TIMES, SIGNAL_VALUE};
use wavestub::isa::Dim3;
use wavestub::isa::amdgpu::exec::{Descriptor, Launch};

use super::ioctl::{Call, exception, record};
use super::memory::Memory;

use super::save_area::{SaveArea, Shape};
use super::topology::{GPU_ID, Model};
use super::wave::{Block, Code, Scratch, Surroundings};

/// As many lanes are resident as the largest block has.
const MAX_LANES: u64 = 1024;

/// Offsets in `amd_queue_t`.
const SCRATCH_SIZE: u64 = 140;
const SCRATCH_BASE: u64 = 160;
const INACTIVE_SIGNAL: u64 = 192;

struct Dispatch {
    launch: Launch,
    asked: packet::Dispatch,
    shape: Shape,
    blocks_started: u64,
    blocks: Vec<Block>,
    code: Code,
}

pub struct Queue {
    model: Model,
    ring: Ring,
    save_area: SaveArea,
    /// The index of the packet that is next, or whose dispatch runs.
    index: u64,
    dispatch: Option<Dispatch>,
    /// Whether the runtime has been asked for more scratch memory.
    awaits_scratch: bool,
    is_suspended: bool,
    /// Those that the debugger has yet to clear.
    pub exceptions: u64,
    /// Those that the runtime has been told of.
    told: u64,
}

impl Queue {
    pub fn new(model: Model, ring: Ring, call: &Call) -> Self {
        Self {
            model,
            ring,
            save_area: SaveArea {
                start: call.u64(72),
                size: call.u32(80),
                stack_size: call.u32(84),
            },
            index: 0,
            dispatch: None,
            awaits_scratch: false,
            is_suspended: false,
            exceptions: 0,
            told: 0,
        }
    }

    /// `kfd_queue_snapshot_entry`.
    pub fn snapshot(&self, id: u32) -> Vec<u32> {
        let SaveArea { start, size, .. } = self.save_area;
        let ring = self.ring;
        let long = [self.exceptions, ring.start, ring.write_pointer, ring.read_pointer, start];
        record(&long, &[id, GPU_ID, ring.size, ring.kind, size, 0])
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    pub fn set_suspended(&mut self, memory: &Memory, is_suspended: bool) {
        if std::mem::replace(&mut self.is_suspended, is_suspended) == is_suspended {
            return;
        }
        match (&mut self.dispatch, is_suspended) {
            (Some(it), true) => self.save_area.save(memory, it.shape, &it.blocks),
            (None, true) => self.save_area.set_header(memory, &[], 0),
            (Some(it), false) => {
                self.save_area.restore(memory, it.shape, &mut it.blocks);
                it.code.clear();
            }
            (None, false) => {}
        }
    }

    pub fn has_told_of_page_fault(&self) -> bool {
        self.told & exception::WAVE_MEMORY_VIOLATION != 0
    }

    pub fn tell_runtime(&mut self, memory: &Memory, exceptions: u64) {
        self.told |= exceptions;
        memory.set_u64(self.save_area.error_address(memory), exceptions);
    }

    fn packet(&self, memory: &Memory) -> Packet {
        let address = self.ring.address_of(self.index);
        Packet(std::array::from_fn(|word| memory.u64(address + 8 * word as u64)))
    }

    /// Returns whether there was anything to do.
    pub fn work(&mut self, surroundings: &mut Surroundings) -> bool {
        let memory = surroundings.memory;
        if !self.ring.takes_packets() || self.is_suspended {
            return false;
        }
        let packet_index = (self.ring.address_of(self.index) - self.ring.start) / packet::SIZE;
        let Some(dispatch) = &mut self.dispatch else { return self.take_packet(memory) };
        dispatch.start_blocks(surroundings, packet_index as u32);
        let mut has_moved = false;
        for block in &mut dispatch.blocks {
            has_moved |= block.run(surroundings, &mut dispatch.code, dispatch.shape.scratch);
        }
        dispatch.blocks.retain(|block| !block.waves.is_empty());
        if dispatch.blocks.is_empty()
            && dispatch.blocks_started == dispatch.asked.grid_dim().count()
        {
            self.complete(memory);
        }
        has_moved
    }

    fn take_packet(&mut self, memory: &Memory) -> bool {
        if memory.u64(self.ring.write_pointer) <= self.index {
            return false;
        }
        match self.packet(memory).order(|address| memory.u64(address)) {
            Order::Wait => return false,
            Order::Complete => self.complete(memory),
            Order::Launch(asked) => return self.begin_dispatch(asked, memory),
            Order::Unknown(kind) => panic!("the emulated GPU takes no packet of type {kind}"),
        }
        true
    }

    fn begin_dispatch(&mut self, asked: packet::Dispatch, memory: &Memory) -> bool {
        let (queue, private_size) = (self.ring.structure(), asked.private_size);
        let inactive = memory.u64(queue + INACTIVE_SIGNAL) + SIGNAL_VALUE;
        // The runtime may leave the top bit set.
        self.awaits_scratch &= memory.u64(inactive) << 1 != 0;
        let wave_size = (memory.u64(queue + SCRATCH_SIZE) >> 12 & 0x1fff) * 1024;
        let descriptor = Descriptor(memory.bytes(asked.descriptor));
        let target = self.model.target().with_wave_size(descriptor.wave_size().into()).unwrap();
        if self.awaits_scratch {
            return false;
        } else if u64::from(private_size) * u64::from(target.wave_size()) > wave_size {
            memory.set_u64(inactive, if target.wave_size() == 32 { 0x400 } else { 1 });
            self.awaits_scratch = true;
            return true;
        }
        let launch = Launch {
            target,
            descriptor,
            entry: descriptor.entry(asked.descriptor),
            dispatch_packet: self.ring.address_of(self.index),
            queue,
            kernarg: asked.kernarg,
            dispatch_id: self.index,
            block_dim: asked.block_dim,
            private_limit: private_size,
        };
        let scratch = Scratch { start: memory.u64(queue + SCRATCH_BASE), wave_size };
        let shape = Shape::of(self.model, &launch, asked.shared_size, scratch);
        let (blocks, code) = Default::default();
        self.dispatch = Some(Dispatch { launch, asked, shape, blocks_started: 0, blocks, code });
        true
    }

    fn complete(&mut self, memory: &Memory) {
        let signal = self.packet(memory).completion_signal();
        memory.write(self.ring.address_of(self.index), &packet::INVALID);
        (self.index, self.dispatch) = (self.index + 1, None);
        memory.set_u64(self.ring.read_pointer, self.index);
        if let Some(signal) = signal {
            let now = now();
            memory.set_words(signal + SIGNAL_TIMES, &record(&[now, now + 1], &[]));
            memory
                .set_u64(signal + SIGNAL_VALUE, memory.u64(signal + SIGNAL_VALUE).wrapping_sub(1));
        }
    }
}

impl Dispatch {
    fn start_blocks(&mut self, surroundings: &Surroundings, packet_index: u32) {
        while self.blocks_started < self.asked.grid_dim().count() {
            let waves = || self.blocks.iter().flat_map(|block| &block.waves);
            let lanes = waves().count() as u64 * u64::from(self.launch.target.wave_size());
            if lanes + self.launch.block_dim.count() > MAX_LANES {
                return;
            }
            let place @ Dim3 { x, y, z } = self.asked.grid_dim().position(self.blocks_started);
            let block_dim = self.asked.block_dim.cut_short(place, self.asked.work_items);
            let launch = Launch { block_dim, ..self.launch };
            let slots = (0..).filter(|slot| waves().all(|wave| wave.slot != *slot));
            let shared_size = self.shape.shared_size;
            let mut block =
                Block::start(&launch, [x, y, z], packet_index, shared_size, slots, surroundings);
            if launch.target.has_architected_scratch() {
                block.waves.iter_mut().for_each(|wave| wave.point_at(self.shape.scratch));
            }
            self.blocks.push(block);
            self.blocks_started += 1;
        }
    }
}
