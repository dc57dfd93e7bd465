//! Where a gfx90a puts the waves of a queue that is suspended, for a debugger to read and change.
//!
//! After a header comes the control stack, which describes the waves, and ends where their states
//! begin. From high addresses down, a wave has 64 spare bytes, its block's shared memory if it is the
//! first, 16 ttmps, 16 hardware registers, 112 scalar registers, its accumulators and its vector registers.

use wavestub::gpu::sim::exec::Launch;
use wavestub::isa::amdgpu::decode::scalar;
use wavestub::isa::amdgpu::target::special;
use wavestub::isa::{Lane, Register};

use super::ioctl::halves;
use super::memory::Memory;
use super::wave::{Block, MODE_TRAPS, STATUS_HALT, STATUS_SKIP_EXPORT, Scratch, Wave};

const SPARE: u64 = 64;
const SHARED_GRANULE: u32 = 512;
const ERROR_ADDRESS: u64 = 24;
/// Indexes among the words that follow the vector registers.
const FLAT_SCRATCH: usize = 102;
const VCC: usize = 106;
const M0: usize = 112;
const PC: usize = 113;
const EXEC: usize = 115;
const STATUS: usize = 117;
const TRAP_STATUS: usize = 118;
const MODE: usize = 121;
const TTMPS: usize = 128;
const SCALAR_WORDS: usize = 144;
/// The bits of the status that say that a wave is valid, and has a trap handler.
const STATUS_USUAL: u32 = 1 << 16 | 1 << 6;

/// How much state each wave of a dispatch has.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    /// The vector registers with the accumulators, and without.
    all_vectors: u16,
    vectors: u16,
    pub shared_size: u32,
    private_size: u32,
    pub scratch: Scratch,
}

impl Shape {
    pub fn of(launch: &Launch, shared_size: u32, scratch: Scratch) -> Self {
        let granules = |offset: usize| u16::from(launch.descriptor.0[offset] & 63) + 1;
        Self {
            all_vectors: 8 * granules(48),
            vectors: 4 * granules(44),
            shared_size: shared_size.next_multiple_of(SHARED_GRANULE),
            private_size: launch.private_limit,
            scratch,
        }
    }

    fn vector_words(self) -> usize {
        64 * usize::from(self.all_vectors)
    }

    fn wave_size(self) -> u64 {
        4 * (self.vector_words() + SCALAR_WORDS) as u64
    }

    /// The word of the control stack that comes before a block's waves.
    fn state_word(self) -> u32 {
        let (all, vectors) = (u32::from(self.all_vectors), u32::from(self.vectors));
        1 << 31
            | (vectors / 4 - 1) << 24
            | (self.shared_size / SHARED_GRANULE) << 9
            | 7 << 6
            | (all / 8 - 1)
    }

    /// The registers that are saved as they are, each with its index among a wave's words.
    fn registers(self) -> impl Iterator<Item = (usize, Register, Lane)> {
        let vector = move |index: usize| {
            let (number, lane) = ((index / 64) as u16, Lane(index as u8 % 64));
            let accumulator = number.checked_sub(self.vectors).map(Register::Accumulator);
            (index, accumulator.unwrap_or(Register::Vector(number)), lane)
        };
        let named = [
            (VCC, scalar::VCC),
            (VCC + 1, scalar::VCC + 1),
            (M0, scalar::M0),
            (EXEC, scalar::EXEC),
            (EXEC + 1, scalar::EXEC + 1),
        ];
        let scalars = (0..FLAT_SCRATCH)
            .zip(0..)
            .chain(named)
            .map(|(index, it)| (index, Register::Scalar(it)));
        let flat = (FLAT_SCRATCH..).zip([special::FLAT_SCRATCH_LO, special::FLAT_SCRATCH_HI]);
        let scalars =
            scalars.chain(flat).map(move |(index, it)| (self.vector_words() + index, it, Lane(0)));
        (0..self.vector_words()).map(vector).chain(scalars)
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
    fn extent(self, shape: Shape, blocks: &[Block]) -> (u64, u64) {
        let size = |it: &Block| {
            it.shared.len() as u64 + it.waves.len() as u64 * (SPARE + shape.wave_size())
        };
        let size = blocks.iter().map(size).sum();
        assert!(
            u64::from(self.stack_size) + size <= self.size.into(),
            "the save area is too small"
        );
        (self.start + u64::from(self.stack_size) + size, size)
    }

    pub fn save(self, memory: &Memory, shape: Shape, blocks: &[Block]) {
        let (end, size) = self.extent(shape, blocks);
        let (mut place, mut stack) = (end, vec![0; if blocks.is_empty() { 0 } else { 2 }]);
        for block in blocks {
            stack.push(shape.state_word());
            place -= block.shared.len() as u64;
            memory.write(place - SPARE, &block.shared);
            for (index, wave) in block.waves.iter().enumerate() {
                let flags = [shape.private_size > 0, index + 1 == block.waves.len(), index == 0];
                stack.push(
                    (15..)
                        .zip(flags)
                        .fold(wave.slot, |word, (bit, it)| word | u32::from(it) << bit),
                );
                place -= SPARE + shape.wave_size();
                memory.set_words(place, &words_of(wave, shape));
                memory.write(shape.scratch.of(wave.slot), &private_memory_of(wave, shape));
            }
        }
        let stack_size = 4 * stack.len() as u32;
        let stack_start = self.stack_size - stack_size;
        memory.set_words(self.start + u64::from(stack_start), &stack);
        memory.set_words(
            self.start,
            &[stack_start, stack_size, (end - self.start) as u32, size as u32],
        );
    }

    pub fn restore(self, memory: &Memory, shape: Shape, blocks: &mut [Block]) {
        let (mut place, _) = self.extent(shape, blocks);
        for block in blocks {
            place -= block.shared.len() as u64;
            memory.read(place - SPARE, &mut block.shared);
            for wave in &mut block.waves {
                place -= SPARE + shape.wave_size();
                set_words(wave, shape, &memory.words(place, shape.wave_size() as usize / 4));
                let rows =
                    memory.words(shape.scratch.of(wave.slot), shape.private_size as usize / 4 * 64);
                for lane in 0..64 {
                    let own =
                        rows.iter().skip(lane.into()).step_by(64).flat_map(|it| it.to_le_bytes());
                    wave.state.write_private(Lane(lane), 0, &Vec::from_iter(own)).unwrap();
                }
            }
        }
    }
}

fn words_of(wave: &Wave, shape: Shape) -> Vec<u32> {
    let get = |register, lane| wave.state.register(register, lane).unwrap();
    let mut words = vec![0; shape.vector_words() + SCALAR_WORDS];
    shape.registers().for_each(|(index, register, lane)| words[index] = get(register, lane));
    let scalars = &mut words[shape.vector_words()..];
    let is_zero = |index: usize| u32::from(scalars[index] | scalars[index + 1] == 0);
    let flags = get(special::SCC, Lane(0)) | is_zero(EXEC) << 9 | is_zero(VCC) << 10;
    scalars[STATUS] = STATUS_USUAL | wave.status | flags | u32::from(wave.is_at_barrier) << 12;
    scalars[PC..PC + 2].copy_from_slice(&halves(wave.state.pc()));
    scalars[TRAP_STATUS] = wave.trap_status;
    scalars[MODE] = get(special::MODE, Lane(0)) | wave.mode;
    scalars[TTMPS..].copy_from_slice(&wave.ttmps);
    words
}

fn set_words(wave: &mut Wave, shape: Shape, words: &[u32]) {
    let scalars = &words[shape.vector_words()..];
    let plain = shape.registers().map(|(index, register, lane)| (register, lane, words[index]));
    let parts = [(special::SCC, scalars[STATUS] & 1), (special::MODE, scalars[MODE] & !MODE_TRAPS)];
    for (register, lane, value) in plain.chain(parts.map(|(it, value)| (it, Lane(0), value))) {
        wave.state.set_register(register, lane, value).unwrap();
    }
    wave.state.set_pc(u64::from(scalars[PC + 1]) << 32 | u64::from(scalars[PC]));
    wave.status = scalars[STATUS] & (STATUS_HALT | STATUS_SKIP_EXPORT);
    wave.trap_status = scalars[TRAP_STATUS];
    wave.mode = scalars[MODE] & MODE_TRAPS;
    wave.ttmps.copy_from_slice(&scalars[TTMPS..]);
}

/// The first word of each lane, then the second of each, and so on.
fn private_memory_of(wave: &Wave, shape: Shape) -> Vec<u8> {
    let mut own = vec![0; shape.private_size as usize & !3];
    let mut rows = vec![[0; 4]; own.len() / 4 * 64];
    for lane in 0..64 {
        wave.state.read_private(Lane(lane), 0, &mut own).unwrap();
        let places = rows.iter_mut().skip(lane.into()).step_by(64);
        places.zip(own.as_chunks().0).for_each(|(place, word)| *place = *word);
    }
    rows.into_flattened()
}
