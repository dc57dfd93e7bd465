//! Where a GPU puts the waves of a queue that is suspended, for a debugger to read and change.
//!
//! After a header comes the control stack, which describes the waves, and ends where their states
//! begin. From high addresses down, a wave has 64 spare bytes on gfx9, its block's shared memory if it is
//! the first, 16 ttmps, 16 hardware registers, its scalar registers, its accumulators and its vector registers.

use wavestub::isa::amdgpu::decode::scalar;
use wavestub::isa::amdgpu::exec::Launch;
use wavestub::isa::amdgpu::target::special;
use wavestub::isa::{Lane, Register};

use super::ioctl::halves;
use super::memory::Memory;
use super::topology::Model;
use super::wave::{Block, MODE_TRAPS, STATUS_HALT, STATUS_SKIP_EXPORT, Scratch, Wave};

const SHARED_GRANULE: u32 = 512;
const ERROR_ADDRESS: u64 = 24;
/// Indexes among the hardware registers.
const M0: usize = 0;
const PC: usize = 1;
const EXEC: usize = 3;
const STATUS: usize = 5;
const TRAP_STATUS: usize = 6;
const TTMPS: usize = 16;
/// The bits of the status that say that a wave is valid, and has a trap handler.
const STATUS_USUAL: u32 = 1 << 16 | 1 << 6;
const STATE_WORD: u32 = 1 << 31;

/// What differs between the generations.
struct Layout {
    spare: u64,
    /// How many scalar registers have room, and how many of those a program has by number.
    scalar_room: usize,
    scalars: u16,
    /// The indexes of these registers, from the first scalar one.
    flat_scratch: usize,
    mode: usize,
    /// The bits of a wave's word that say that it has scratch memory, and is its block's last and first.
    flags: [u32; 3],
}

const GFX9: Layout = Layout {
    spare: 64,
    scalar_room: 112,
    scalars: 102,
    flat_scratch: 102,
    mode: 121,
    flags: [15, 16, 17],
};
const GFX10: Layout = Layout {
    spare: 0,
    scalar_room: 128,
    scalars: 106,
    flat_scratch: 137,
    mode: 136,
    flags: [11, 29, 12],
};

/// How much state each wave of a dispatch has.
#[derive(Clone, Copy)]
pub struct Shape {
    layout: &'static Layout,
    lanes: u8,
    /// The vector registers with the accumulators, and without.
    all_vectors: u16,
    vectors: u16,
    /// The word of the control stack that describes a block's waves. On gfx10 an empty one follows.
    state: u32,
    pub shared_size: u32,
    private_size: u32,
    pub scratch: Scratch,
}

impl Shape {
    pub fn of(model: Model, launch: &Launch, shared_size: u32, scratch: Scratch) -> Self {
        let [all, ordinary] = [48, 44].map(|offset| u32::from(launch.descriptor.0[offset] & 63));
        let (lanes, shared) = (launch.target.wave_size(), shared_size.div_ceil(SHARED_GRANULE));
        let (layout, all_vectors, vectors, state) = if model == Model::Gfx1030 {
            let vectors = (all + 1) * 256 / u32::from(lanes);
            (&GFX10, vectors, vectors, u32::from(lanes == 32) << 24 | shared << 10)
        } else {
            (&GFX9, 8 * (all + 1), 4 * (ordinary + 1), ordinary << 24 | shared << 9 | 7 << 6)
        };
        Self {
            layout,
            lanes,
            all_vectors: all_vectors as u16,
            vectors: vectors as u16,
            state: STATE_WORD | state | all,
            shared_size: shared * SHARED_GRANULE,
            private_size: launch.private_limit,
            scratch,
        }
    }

    /// The index of the first scalar register among a wave's words.
    fn scalars(self) -> usize {
        usize::from(self.lanes) * usize::from(self.all_vectors)
    }

    /// The index of the first hardware register.
    fn hardware(self) -> usize {
        self.scalars() + self.layout.scalar_room
    }

    fn words(self) -> usize {
        self.hardware() + TTMPS + 16
    }

    fn wave_size(self) -> u64 {
        self.layout.spare + 4 * self.words() as u64
    }

    /// The registers that are saved as they are, each with its index among a wave's words.
    fn registers(self) -> impl Iterator<Item = (usize, Register, Lane)> {
        let vector = move |index: usize| {
            let (number, lane) =
                ((index / usize::from(self.lanes)) as u16, Lane(index as u8 % self.lanes));
            let accumulator = number.checked_sub(self.vectors).map(Register::Accumulator);
            (index, accumulator.unwrap_or(Register::Vector(number)), lane)
        };
        let numbered = (0..self.layout.scalars).chain([scalar::VCC, scalar::VCC + 1]);
        let numbered = numbered.map(move |it| (self.scalars() + usize::from(it), it));
        let named = [(M0, scalar::M0), (EXEC, scalar::EXEC), (EXEC + 1, scalar::EXEC + 1)];
        let named = named.map(|(index, it)| (self.hardware() + index, it));
        let flat = self.scalars() + self.layout.flat_scratch..;
        let scalars = numbered.chain(named).map(|(index, it)| (index, Register::Scalar(it)));
        let scalars = scalars.chain(flat.zip([special::FLAT_SCRATCH_LO, special::FLAT_SCRATCH_HI]));
        (0..self.scalars()).map(vector).chain(scalars.map(|(index, it)| (index, it, Lane(0))))
    }
}

#[derive(Clone, Copy)]
pub struct SaveArea {
    pub start: u64,
    pub size: u32,
    pub stack_size: u32,
}

impl SaveArea {
    /// Where the runtime wants to be told of the queue's exceptions.
    pub fn error_address(self, memory: &Memory) -> u64 {
        memory.u64(self.start + ERROR_ADDRESS)
    }

    /// Where the waves' states end, and their size.
    fn extent(self, shape: Shape, blocks: &[Block]) -> (u64, u32) {
        let size = |it: &Block| it.shared.len() as u64 + it.waves.len() as u64 * shape.wave_size();
        let size = blocks.iter().map(size).sum::<u64>() as u32;
        assert!(self.stack_size + size <= self.size, "the save area is too small");
        (self.start + u64::from(self.stack_size + size), size)
    }

    /// Writes the control stack, and says where that and the waves' states are.
    pub fn set_header(self, memory: &Memory, stack: &[u32], size: u32) {
        let stack_size = 4 * stack.len() as u32;
        let stack_start = self.stack_size - stack_size;
        memory.set_words(self.start + u64::from(stack_start), stack);
        memory.set_words(self.start, &[stack_start, stack_size, self.stack_size + size, size]);
    }

    pub fn save(self, memory: &Memory, shape: Shape, blocks: &[Block]) {
        let (mut place, size) = self.extent(shape, blocks);
        let mut stack = vec![0; if blocks.is_empty() { 0 } else { 2 }];
        for block in blocks {
            stack.extend([shape.state].into_iter().chain((shape.layout.spare == 0).then_some(0)));
            place -= block.shared.len() as u64;
            memory.write(place - shape.layout.spare, &block.shared);
            for (index, wave) in block.waves.iter().enumerate() {
                let flags = [shape.private_size > 0, index + 1 == block.waves.len(), index == 0];
                let flags = flags.into_iter().zip(shape.layout.flags);
                stack.push(flags.fold(wave.slot, |word, (it, bit)| word | u32::from(it) << bit));
                place -= shape.wave_size();
                memory.set_words(place, &words_of(wave, shape));
                memory.write(shape.scratch.of(wave.slot), &private_memory_of(wave, shape));
            }
        }
        self.set_header(memory, &stack, size);
    }

    pub fn restore(self, memory: &Memory, shape: Shape, blocks: &mut [Block]) {
        let (mut place, _) = self.extent(shape, blocks);
        let lanes = usize::from(shape.lanes);
        for block in blocks {
            place -= block.shared.len() as u64;
            memory.read(place - shape.layout.spare, &mut block.shared);
            for wave in &mut block.waves {
                place -= shape.wave_size();
                set_words(wave, shape, &memory.words(place, shape.words()));
                let rows = memory
                    .words(shape.scratch.of(wave.slot), shape.private_size as usize / 4 * lanes);
                for lane in 0..shape.lanes {
                    let own = rows
                        .iter()
                        .skip(lane.into())
                        .step_by(lanes)
                        .flat_map(|it| it.to_le_bytes());
                    wave.state.write_private(Lane(lane), 0, &Vec::from_iter(own)).unwrap();
                }
            }
        }
    }
}

fn words_of(wave: &Wave, shape: Shape) -> Vec<u32> {
    let get = |register, lane| wave.state.register(register, lane).unwrap();
    let mut words = vec![0; shape.words()];
    shape.registers().for_each(|(index, register, lane)| words[index] = get(register, lane));
    words[shape.scalars() + shape.layout.mode] = get(special::MODE, Lane(0)) | wave.mode;
    let [scc, no_exec, no_vcc] = [scalar::SCC, scalar::EXEC_ZERO, scalar::VCC_ZERO]
        .map(|it| get(Register::Scalar(it), Lane(0)));
    let flags = scc | no_exec << 9 | no_vcc << 10 | u32::from(wave.is_at_barrier) << 12;
    let hardware = &mut words[shape.hardware()..];
    hardware[STATUS] = STATUS_USUAL | wave.status | flags;
    hardware[PC..PC + 2].copy_from_slice(&halves(wave.state.pc()));
    hardware[TRAP_STATUS] = wave.trap_status;
    hardware[TTMPS..].copy_from_slice(&wave.ttmps);
    words
}

fn set_words(wave: &mut Wave, shape: Shape, words: &[u32]) {
    let (hardware, mode) = (&words[shape.hardware()..], words[shape.scalars() + shape.layout.mode]);
    let plain = shape.registers().map(|(index, register, lane)| (register, lane, words[index]));
    let parts = [(special::SCC, hardware[STATUS] & 1), (special::MODE, mode & !MODE_TRAPS)];
    for (register, lane, value) in plain.chain(parts.map(|(it, value)| (it, Lane(0), value))) {
        wave.state.set_register(register, lane, value).unwrap();
    }
    wave.state.set_pc(u64::from(hardware[PC + 1]) << 32 | u64::from(hardware[PC]));
    wave.status = hardware[STATUS] & (STATUS_HALT | STATUS_SKIP_EXPORT);
    wave.trap_status = hardware[TRAP_STATUS];
    wave.mode = mode & MODE_TRAPS;
    wave.ttmps.copy_from_slice(&hardware[TTMPS..]);
}

/// The first word of each lane, then the second of each, and so on.
fn private_memory_of(wave: &Wave, shape: Shape) -> Vec<u8> {
    let mut own = vec![0; shape.private_size as usize & !3];
    let mut rows = vec![[0; 4]; own.len() / 4 * usize::from(shape.lanes)];
    for lane in 0..shape.lanes {
        wave.state.read_private(Lane(lane), 0, &mut own).unwrap();
        let places = rows.iter_mut().skip(lane.into()).step_by(shape.lanes.into());
        places.zip(own.as_chunks().0).for_each(|(place, word)| *place = *word);
    }
    rows.into_flattened()
}
