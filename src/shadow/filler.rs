//! x86 instructions to show in place of a GPU's.
//!
//! gdb reads the code at a PC, and real bytes that looked like `ret` or `int3` would mislead it.
//! Filler keeps each instruction's length, and shows where control may leave the straight path.

use crate::isa::{Flow, Outline};

const SHORT_NOP: [u8; 4] = [0x0f, 0x1f, 0x40, 0x00];
const LONG_NOP: [u8; 8] = [0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0];
const SHORT_JUMP: [u8; 4] = [0x3e, 0x3e, 0xff, 0xe0];
const LONG_JUMP: [u8; 8] = [0x3e, 0xff, 0xa4, 0x20, 0, 0, 0, 0];

/// The byte at `address`, which is in `instruction` or else in padding.
pub fn byte(instruction: Option<&Outline>, address: u64) -> u8 {
    let Some(instruction) = instruction else { return SHORT_NOP[address as usize % 4] };
    let pattern: &[u8] = match (instruction.flow, instruction.length % 8 == 0) {
        (Flow::Next, false) => &SHORT_NOP,
        (Flow::Next, true) => &LONG_NOP,
        (_, false) => &SHORT_JUMP,
        (_, true) => &LONG_JUMP,
    };
    pattern[(address - instruction.address) as usize % pattern.len()]
}
