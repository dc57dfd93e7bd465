//! Addresses that exist only between gdb and the server.
//!
//! They are not canonical, so no process has them, and as doubles they are signalling NaNs. None
//! names a wave or a lane: each means those that gdb has selected.

use std::ops::Range;

use crate::isa::memory;

const BASE: u64 = 0x7ff5 << 48;
const SIZE: u64 = 1 << 45;

const STACK: u64 = BASE;
/// Where `threadIdx` and its kin begin.
pub const BUILTINS: u64 = BASE + SIZE;
/// The base of [`crate::isa::Space::Constant`].
pub const CONSTANT: u64 = BASE + 2 * SIZE;
const SHARED_SLOTS: u64 = BASE + 3 * SIZE;
const FRAME_SLOTS: u64 = BASE + 4 * SIZE;
const VALUES: u64 = BASE + 5 * SIZE;
const RESULTS: u64 = BASE + 6 * SIZE;
const END: u64 = BASE + 7 * SIZE;

const _: () = assert!(CONSTANT == memory::CONSTANT.start);
const CONSTANT_SIZE: u64 = memory::CONSTANT.end - CONSTANT;
const BUILTINS_SIZE: u64 = 1 << 12;
const FRAME_SHIFT: u32 = 32;
const SHARED_SLOT_BITS: u32 = 17;
const STAMP_MASK: u32 = (1 << 25) - 1;

/// A backtrace has no more frames than this.
pub(super) const MAX_FRAMES: usize = (SIZE >> FRAME_SHIFT) as usize;
/// The most bytes in a value that is not in memory.
pub(super) const MAX_VALUE: u64 = 1 << 10;
pub(super) const MAX_SLOTS: usize = ((1 << FRAME_SHIFT) / MAX_VALUE) as usize;
pub(super) const MAX_SHARED_SLOTS: usize = 1 << SHARED_SLOT_BITS;
/// The bytes of the made-up stack that each frame takes.
pub(super) const RECORD_SIZE: u64 = 32;
const STACK_SIZE: u64 = RECORD_SIZE * MAX_FRAMES as u64;

pub fn contains(address: u64) -> bool {
    (BASE..END).contains(&address)
}

/// The windows, in address order and without gaps.
pub fn regions() -> Vec<Range<u64>> {
    let constant_end = CONSTANT + CONSTANT_SIZE;
    vec![BASE..CONSTANT, CONSTANT..constant_end, constant_end..END]
}

/// Whether storing these bytes would hand the program an address that only gdb can use.
pub fn holds_window_address(data: &[u8]) -> bool {
    let (words, _) = data.as_chunks();
    words.iter().any(|word| Window::find(u64::from_le_bytes(*word)).is_some())
}

/// What a window address stands for. Frames are counted from the innermost, and depth from the
/// outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Window {
    /// The record that leads from a frame to its caller.
    Stack {
        depth: usize,
    },
    Builtins,
    Constant,
    /// Holds the generic address of a shared variable of the code object with this stamp.
    SharedSlot {
        stamp: u32,
        slot: usize,
    },
    /// Holds the address, true or made up, that one location expression gives in a frame.
    FrameSlot {
        frame: usize,
        slot: usize,
    },
    /// Holds the value that such an expression gives, if that is not in memory.
    Value {
        frame: usize,
        slot: usize,
    },
    /// Holds what a function has just returned, by its index in the innermost frame's shadow.
    Result {
        index: usize,
    },
}

impl Window {
    pub fn shared_slot(stamp: u32, slot: usize) -> Self {
        Self::SharedSlot { stamp: stamp & STAMP_MASK, slot }
    }

    pub fn address(self) -> u64 {
        let in_frame = |frame: usize, offset: u64| ((frame as u64) << FRAME_SHIFT) + offset;
        match self {
            Self::Stack { depth } => STACK + STACK_SIZE - RECORD_SIZE * (depth as u64 + 1),
            Self::Builtins => BUILTINS,
            Self::Constant => CONSTANT,
            Self::SharedSlot { stamp, slot } => {
                SHARED_SLOTS + 8 * (u64::from(stamp) << SHARED_SLOT_BITS | slot as u64)
            }
            Self::FrameSlot { frame, slot } => FRAME_SLOTS + in_frame(frame, 8 * slot as u64),
            Self::Value { frame, slot } => VALUES + in_frame(frame, MAX_VALUE * slot as u64),
            Self::Result { index } => RESULTS + MAX_VALUE * index as u64,
        }
    }

    /// The window that holds an address, and the offset in it.
    pub fn find(address: u64) -> Option<(Self, u64)> {
        let offset = address % SIZE;
        let (frame, in_frame) = ((offset >> FRAME_SHIFT) as usize, offset % (1 << FRAME_SHIFT));
        let window = match address - offset {
            STACK if offset < STACK_SIZE => {
                Self::Stack { depth: ((STACK_SIZE - 1 - offset) / RECORD_SIZE) as usize }
            }
            BUILTINS if offset < BUILTINS_SIZE => Self::Builtins,
            CONSTANT if offset < CONSTANT_SIZE => Self::Constant,
            SHARED_SLOTS => Self::SharedSlot {
                stamp: ((offset / 8) >> SHARED_SLOT_BITS) as u32,
                slot: (offset / 8) as usize % MAX_SHARED_SLOTS,
            },
            FRAME_SLOTS if in_frame / 8 < MAX_SLOTS as u64 => {
                Self::FrameSlot { frame, slot: (in_frame / 8) as usize }
            }
            VALUES => Self::Value { frame, slot: (in_frame / MAX_VALUE) as usize },
            RESULTS => Self::Result { index: (offset / MAX_VALUE) as usize },
            _ => return None,
        };
        Some((window, address - window.address()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXTREMES: [Window; 8] = [
        Window::Stack { depth: 0 },
        Window::Stack { depth: MAX_FRAMES - 1 },
        Window::Builtins,
        Window::Constant,
        Window::SharedSlot { stamp: STAMP_MASK, slot: MAX_SHARED_SLOTS - 1 },
        Window::FrameSlot { frame: MAX_FRAMES - 1, slot: MAX_SLOTS - 1 },
        Window::Value { frame: MAX_FRAMES - 1, slot: MAX_SLOTS - 1 },
        Window::Result { index: u32::MAX as usize },
    ];

    #[test]
    fn every_window_is_found_by_its_address() {
        for window in EXTREMES {
            assert!(contains(window.address()));
            assert_eq!(Window::find(window.address() + 7), Some((window, 7)));
            assert!(holds_window_address(&window.address().to_le_bytes()));
        }
    }

    #[test]
    fn ordinary_numbers_are_not_taken_for_addresses() {
        let doubles = [f64::NAN, f64::INFINITY, f64::MAX, -1.5].map(f64::to_bits);
        for bits in doubles.into_iter().chain([0, u64::MAX, i64::MAX as u64, 0x7fff_ffff_e000]) {
            assert!(!holds_window_address(&bits.to_le_bytes()), "{bits:#x}");
        }
    }
}
