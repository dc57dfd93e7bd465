//! Lays out a launch's arguments as the driver does, and starts its threads as the GPU does.

use std::collections::HashMap;

use super::Model;
use super::memory::{GENERAL_BASE, Memory, Surfaces};
use super::module::{ARGUMENTS, Kernel};
use super::thread::{BASES, CHANNELS, DEBUG, GENERAL, STATE, Thread};

/// What a register holds until it is written.
const UNSET: u8 = 0xdd;
const PRIVATE_SIZE: usize = 1 << 20;
const SCRATCH_SIZE: usize = 1 << 14;
const SHARED_SIZE: usize = 1 << 10;

#[derive(Default)]
pub struct Request {
    pub kernel: String,
    pub group_size: [usize; 3],
    pub arguments: HashMap<usize, Vec<u8>>,
}

pub struct Launch {
    pub groups: usize,
    pub next_group: usize,
    pub has_failed: bool,
    width: usize,
    /// The place in the group of each lane of each thread.
    pub places: Vec<Vec<[u16; 3]>>,
    inline: Vec<u8>,
    payload: u64,
    first_instruction: u64,
    /// How many bytes of the places the kernel wants.
    places_size: usize,
    buffer: u64,
}

fn words(numbers: [usize; 3], size: usize) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()[..size].to_vec()).collect()
}

/// A row for each axis.
fn rows(places: &[[u16; 3]], length: usize) -> Vec<u8> {
    let place = |(axis, lane): (usize, usize)| places.get(lane).map_or(0, |place| place[axis]);
    let all = (0..3).flat_map(|axis| (0..length).map(move |lane| (axis, lane)));
    all.flat_map(|at| place(at).to_le_bytes()).collect()
}

impl Launch {
    /// Its arguments go where those of the last one were, as after a command list's reset.
    pub fn new(
        request: &Request,
        groups: usize,
        kernel: &Kernel,
        memory: &mut Memory,
        last: Option<Self>,
    ) -> Self {
        let (size, width) = (request.group_size, kernel.number("simd_size"));
        let order =
            kernel.numbers(r"walk_order: \[ (\d), (\d), (\d) \]").pop().unwrap_or(vec![0, 1, 2]);
        let place = |mut index: usize| {
            let mut place = [0; 3];
            for axis in &order {
                (place[*axis], index) = ((index % size[*axis]) as u16, index / size[*axis]);
            }
            place
        };
        let places: Vec<_> = (0..size.iter().product()).map(place).collect();
        let places: Vec<_> = places.chunks(width).map(<[_]>::to_vec).collect();

        // So many bytes of the arguments arrive in a register.
        let (mut arguments, inline) = (vec![0; 256], kernel.number("inline_data_payload_size"));
        let private = memory.allocate(PRIVATE_SIZE).to_le_bytes();
        let known = [
            ("local_size", &words(size, 4)[..]),
            ("enqueued_local_size", &words(size, 4)),
            ("private_base_stateless", &private),
            ("const_base", &kernel.data[0].to_le_bytes()),
            ("global_base", &kernel.data[1].to_le_bytes()),
        ];
        for (name, value) in known {
            for at in kernel.numbers(&format!(r"arg_type: {name} offset: (\d+)")) {
                arguments[at[0]..][..value.len()].copy_from_slice(value);
            }
        }
        let own =
            r"arg_type: (?:arg_by\w+|buffer_address) offset: (\d+) size: (\d+) arg_index: (\d+)";
        for at in
            kernel.numbers(own).into_iter().filter(|at| at[1] == request.arguments[&at[2]].len())
        {
            arguments[at[0]..][..at[1]].copy_from_slice(&request.arguments[&at[2]]);
        }

        let table: Vec<_> = places.iter().flat_map(|lanes| rows(lanes, width.max(16))).collect();
        let table_address = memory.allocate(table.len());
        let payload = last.map_or_else(|| memory.allocate(0x1000), |last| last.payload);
        memory.store(table_address, &table);
        let mut block = [&[112, 0, 2, width as u8][..], &words(size, 4)].concat();
        block.extend(words([size[0] * groups, size[1], size[2]], 8));
        block.resize(72, 0);
        block.extend(table_address.to_le_bytes().into_iter().chain(words([groups, 1, 1], 4)));
        block.resize(if kernel.has_block { ARGUMENTS } else { 0 }, 0);
        memory.store(payload, &[&block, &arguments[inline..]].concat());
        let places_size =
            kernel.numbers(r"local_id offset: 0 size: (\d+)").pop().map_or(0, |it| it[0]);
        Self {
            groups,
            next_group: 0,
            has_failed: false,
            width,
            places,
            inline: arguments[..inline].into(),
            payload,
            // A GPU that makes the lanes' places itself skips the code that would load them.
            first_instruction: kernel.start
                + kernel.number("offset_to_skip_per_thread_data_load") as u64,
            places_size,
            buffer: wavestub::bytes::little_endian(&request.arguments[&0]),
        }
    }

    /// Gives the block before the arguments a version from the future.
    pub fn hide_grid(&self, memory: &mut Memory) {
        memory.store(self.payload + 1, &[99]);
    }

    pub fn shared_memory(memory: &mut Memory) -> u64 {
        memory.allocate(SHARED_SIZE)
    }

    /// The `index`th thread of the next group, for the slot with this number.
    pub fn start(
        &self,
        index: usize,
        slot: usize,
        shared: u64,
        model: &Model,
        memory: &mut Memory,
    ) -> (Thread, Surfaces) {
        let blank = |[kind, _, count, size]: [u32; 4]| {
            (kind, vec![if kind == GENERAL { UNSET } else { 0 }; (count * size) as usize])
        };
        let register_size = model.set(GENERAL).unwrap()[3] as usize;
        let mut thread =
            Thread::new(model.sets.iter().copied().map(blank).collect(), register_size);
        let mut payload = vec![0; register_size];
        payload.extend(
            &rows(&self.places[index], self.width.max(register_size / 2))[..self.places_size],
        );
        payload.extend(&self.inline);
        thread.bytes(GENERAL, 0, payload.len()).copy_from_slice(&payload);
        thread.set_word(GENERAL, 0, (self.payload - GENERAL_BASE) as u32);
        thread.set_word(GENERAL, 1, self.next_group as u32);
        thread.set_word(GENERAL, 2, (self.places.len() << 24 | index) as u32);
        let lanes = u32::MAX >> (32 - self.places[index].len());
        thread.set_word(CHANNELS, 0, lanes);
        thread.set_word(STATE, 2, lanes);
        // The kernel finds its private memory by the slot's place in the GPU.
        thread.set_word(STATE, 0, (slot / 4 * 16 + slot % 4) as u32);
        thread.set_word(DEBUG, 0, self.first_instruction as u32);
        thread.go_to(self.first_instruction as u32);
        let scratch = memory.allocate(SCRATCH_SIZE);
        let instructions = self.first_instruction & !0xffff_ffff;
        for (index, base) in [(0, GENERAL_BASE), (4, instructions), (8, scratch)] {
            thread.bytes(BASES, 8 * index, 8).copy_from_slice(&base.to_le_bytes());
        }
        (thread, Surfaces { scratch, shared, buffer: self.buffer })
    }
}
