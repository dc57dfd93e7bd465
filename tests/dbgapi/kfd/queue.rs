//! The command processor's side of a queue of packets.

use wavestub::gpu::sim::exec::{Descriptor, Launch};
use wavestub::isa::Dim3;

use super::ioctl::{Call, record};
use super::memory::Memory;
use super::process::nanoseconds;
use super::save_area::{SaveArea, Shape};
use super::topology::{GPU_ID, Model};
use super::wave::{Block, Code, Scratch, Surroundings};

const TYPE_AQL: u32 = 2;
const PACKET_SIZE: u64 = 64;
const VENDOR_PACKET: u8 = 0;
const INVALID_PACKET: u8 = 1;
const DISPATCH_PACKET: u8 = 2;
const BARRIER_AND_PACKET: u8 = 3;
const BARRIER_VALUE_FORMAT: u8 = 2;
/// As many lanes are resident as the largest block has.
const MAX_LANES: u64 = 1024;
/// The bit of a kernel's properties that asks for waves of 32 lanes.
const WAVES_OF_32: u64 = 1 << 10;

/// Offsets in `amd_queue_t`.
const READ_INDEX: u64 = 128;
const SCRATCH_SIZE: u64 = 140;
const SCRATCH_BASE: u64 = 160;
const INACTIVE_SIGNAL: u64 = 192;
/// Offsets in `amd_signal_t`.
const SIGNAL_VALUE: u64 = 8;
const SIGNAL_TIMES: u64 = 32;

struct Dispatch {
    launch: Launch,
    /// In work-items, which need not fill the last blocks.
    grid: [u32; 3],
    shape: Shape,
    blocks_started: u64,
    blocks: Vec<Block>,
    code: Code,
}

pub struct Queue {
    model: Model,
    ring: u64,
    ring_size: u32,
    write_pointer: u64,
    read_pointer: u64,
    kind: u32,
    save_area: SaveArea,
    /// The index of the packet that is next, or whose dispatch runs.
    index: u64,
    dispatch: Option<Dispatch>,
    /// Whether the runtime has been asked for more scratch memory.
    awaits_scratch: bool,
    is_suspended: bool,
    /// Those that the debugger has yet to clear.
    pub exceptions: u64,
}

impl Queue {
    pub fn new(model: Model, call: &Call) -> Self {
        Self {
            model,
            ring: call.u64(0),
            write_pointer: call.u64(8),
            read_pointer: call.u64(16),
            ring_size: call.u32(32),
            kind: call.u32(40),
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
        }
    }

    /// `kfd_queue_snapshot_entry`.
    pub fn snapshot(&self, id: u32) -> Vec<u32> {
        let SaveArea { start, size, .. } = self.save_area;
        let long = [self.exceptions, self.ring, self.write_pointer, self.read_pointer, start];
        record(&long, &[id, GPU_ID, self.ring_size, self.kind, size, 0])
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

    pub fn tell_runtime(&self, memory: &Memory, exceptions: u64) {
        memory.set_u64(self.save_area.error_address(memory), exceptions);
    }

    fn structure(&self) -> u64 {
        self.read_pointer - READ_INDEX
    }

    fn packet(&self) -> u64 {
        self.ring + self.index * PACKET_SIZE % u64::from(self.ring_size)
    }

    /// Returns whether there was anything to do.
    pub fn work(&mut self, surroundings: &mut Surroundings) -> bool {
        let memory = surroundings.memory;
        if self.kind != TYPE_AQL || self.is_suspended {
            return false;
        }
        let packet_index = (self.packet() - self.ring) / PACKET_SIZE;
        let Some(dispatch) = &mut self.dispatch else { return self.take_packet(memory) };
        dispatch.start_blocks(surroundings, packet_index as u32);
        let mut has_moved = false;
        for block in &mut dispatch.blocks {
            has_moved |= block.run(surroundings, &mut dispatch.code, dispatch.shape.scratch);
        }
        dispatch.blocks.retain(|block| !block.waves.is_empty());
        if dispatch.blocks.is_empty() && dispatch.blocks_started == dispatch.grid_dim().count() {
            self.complete(memory);
        }
        has_moved
    }

    fn take_packet(&mut self, memory: &Memory) -> bool {
        if memory.u64(self.write_pointer) <= self.index {
            return false;
        }
        let field = |offset| memory.u64(self.packet() + offset);
        let value = |signal| if signal == 0 { 0 } else { memory.u64(signal + SIGNAL_VALUE) };
        let is_done = match memory.bytes::<3>(self.packet()) {
            [INVALID_PACKET, ..] => false,
            [DISPATCH_PACKET, ..] => return self.begin_dispatch(memory),
            [BARRIER_AND_PACKET, ..] => (1..6).all(|index| value(field(8 * index)) == 0),
            [VENDOR_PACKET, _, BARRIER_VALUE_FORMAT] if field(8) != 0 => {
                let (found, wanted) = ((value(field(8)) & field(24)) as i64, field(16) as i64);
                [found == wanted, found != wanted, found < wanted, found >= wanted]
                    [field(32) as usize & 3]
            }
            // The others flush caches.
            [VENDOR_PACKET, ..] => true,
            [other, ..] => panic!("the emulated GPU takes no packet of type {other}"),
        };
        if is_done {
            self.complete(memory);
        }
        is_done
    }

    fn begin_dispatch(&mut self, memory: &Memory) -> bool {
        let (packet, queue) = (self.packet(), self.structure());
        let [_, sizes, depth, x, y, z, private_size, shared_size] = memory.words(packet, 8)[..]
        else {
            unreachable!()
        };
        let inactive = memory.u64(queue + INACTIVE_SIGNAL) + SIGNAL_VALUE;
        // The runtime may leave the top bit set.
        self.awaits_scratch &= memory.u64(inactive) << 1 != 0;
        let wave_size = (memory.u64(queue + SCRATCH_SIZE) >> 12 & 0x1fff) * 1024;
        let kernel = memory.u64(packet + 32);
        let is_narrow = memory.u64(kernel + 56) & WAVES_OF_32 != 0;
        let target = self.model.target().with_wave_size(if is_narrow { 32 } else { 64 }).unwrap();
        if self.awaits_scratch {
            return false;
        } else if u64::from(private_size) * u64::from(target.wave_size()) > wave_size {
            memory.set_u64(inactive, if is_narrow { 0x400 } else { 1 });
            self.awaits_scratch = true;
            return true;
        }
        let launch = Launch {
            target,
            descriptor: Descriptor(memory.bytes(kernel)),
            entry: kernel.wrapping_add(memory.u64(kernel + 16)),
            dispatch_packet: packet,
            queue,
            kernarg: memory.u64(packet + 40),
            dispatch_id: self.index,
            block_dim: [sizes & 0xffff, sizes >> 16, depth & 0xffff].map(|it| it.max(1)).into(),
            private_limit: private_size,
        };
        let scratch = Scratch { start: memory.u64(queue + SCRATCH_BASE), wave_size };
        let shape = Shape::of(self.model, &launch, shared_size, scratch);
        let (blocks, code) = Default::default();
        self.dispatch =
            Some(Dispatch { launch, grid: [x, y, z], shape, blocks_started: 0, blocks, code });
        true
    }

    fn complete(&mut self, memory: &Memory) {
        let signal = memory.u64(self.packet() + 56);
        memory.write(self.packet(), &[INVALID_PACKET, 0]);
        (self.index, self.dispatch) = (self.index + 1, None);
        memory.set_u64(self.read_pointer, self.index);
        if signal != 0 {
            let now = nanoseconds();
            memory.set_words(signal + SIGNAL_TIMES, &record(&[now, now + 1], &[]));
            memory
                .set_u64(signal + SIGNAL_VALUE, memory.u64(signal + SIGNAL_VALUE).wrapping_sub(1));
        }
    }
}

impl Dispatch {
    fn block_dim(&self) -> [u32; 3] {
        let Dim3 { x, y, z } = self.launch.block_dim;
        [x, y, z]
    }

    fn grid_dim(&self) -> Dim3 {
        std::array::from_fn(|axis| self.grid[axis].div_ceil(self.block_dim()[axis])).into()
    }

    fn start_blocks(&mut self, surroundings: &Surroundings, packet_index: u32) {
        while self.blocks_started < self.grid_dim().count() {
            let waves = || self.blocks.iter().flat_map(|block| &block.waves);
            let lanes = waves().count() as u64 * u64::from(self.launch.target.wave_size());
            if lanes + self.launch.block_dim.count() > MAX_LANES {
                return;
            }
            let Dim3 { x, y, z } = self.grid_dim().position(self.blocks_started);
            let (place, full) = ([x, y, z], self.block_dim());
            let size = |axis: usize| full[axis].min(self.grid[axis] - place[axis] * full[axis]);
            let launch = Launch { block_dim: std::array::from_fn(size).into(), ..self.launch };
            let slots = (0..).filter(|slot| waves().all(|wave| wave.slot != *slot));
            let shared_size = self.shape.shared_size;
            let mut block =
                Block::start(&launch, place, packet_index, shared_size, slots, surroundings);
            if launch.target.has_architected_scratch() {
                block.waves.iter_mut().for_each(|wave| wave.point_at(self.shape.scratch));
            }
            self.blocks.push(block);
            self.blocks_started += 1;
        }
    }
}
