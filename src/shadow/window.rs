//! The fixed made-up addresses, which answer for whichever lane is looking.
//!
//! A shadow's locations lead gdb through these to a variable's own address, and no value that gdb
//! keeps has one. Only a condition that the server tests, on one lane, finds values here too.

use super::address_map::{AREA_SIZE, Content, MAX_VALUE, WINDOWS};

const STACK: u64 = WINDOWS.start;
const BUILTINS_SLOT: u64 = STACK + AREA_SIZE;
const FRAME_SLOTS: u64 = STACK + 2 * AREA_SIZE;
const BUILTINS: u64 = STACK + 3 * AREA_SIZE;
const VALUES: u64 = STACK + 4 * AREA_SIZE;
const RESULTS: u64 = STACK + 5 * AREA_SIZE;
/// These take the rest.
const SHARED_SLOTS: u64 = STACK + 8 * AREA_SIZE;

const SLOT_SIZE: u64 = 8;
const SHARED_SLOT_BITS: u32 = 17;
const STAMP_MASK: u32 = (((WINDOWS.end - SHARED_SLOTS) / SLOT_SIZE) >> SHARED_SLOT_BITS) as u32 - 1;

/// A backtrace has no more frames than this.
pub(super) const MAX_FRAMES: usize = 1 << 13;
pub(super) const MAX_SLOTS: usize = 1 << 22;
pub(super) const MAX_SHARED_SLOTS: usize = 1 << SHARED_SLOT_BITS;
/// The bytes of the made-up stack that each frame takes.
pub(super) const RECORD_SIZE: u64 = 32;
const STACK_SIZE: u64 = RECORD_SIZE * MAX_FRAMES as u64;

pub fn contains(address: u64) -> bool {
    WINDOWS.contains(&address)
}

/// Whether an address is in the made-up stack, which gdb reads to find frames and not values.
pub fn is_stack(address: u64) -> bool {
    (STACK..STACK + STACK_SIZE).contains(&address)
}

/// Whether an address leads to a shared variable, and so needs no more than a block.
pub fn is_shared_slot(address: u64) -> bool {
    (SHARED_SLOTS..WINDOWS.end).contains(&address)
}

/// What a window's address stands for. Frames are counted from the innermost, and depth from the
/// outermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// The record that leads from a frame to its caller.
    Stack { depth: usize },
    /// Holds the address of `threadIdx` and its kin.
    BuiltinsSlot,
    /// Holds the address of a shared variable of the code object with this stamp.
    SharedSlot { stamp: u32, slot: usize },
    /// Holds the address that one location expression gives in a frame.
    FrameSlot { frame: usize, slot: usize },
}

impl Window {
    pub(super) fn shared_slot(stamp: u32, slot: usize) -> Self {
        Self::SharedSlot { stamp: stamp & STAMP_MASK, slot }
    }

    pub fn address(self) -> u64 {
        match self {
            Self::Stack { depth } => STACK + STACK_SIZE - RECORD_SIZE * (depth as u64 + 1),
            Self::BuiltinsSlot => BUILTINS_SLOT,
            Self::SharedSlot { stamp, slot } => {
                SHARED_SLOTS + SLOT_SIZE * (u64::from(stamp) << SHARED_SLOT_BITS | slot as u64)
            }
            Self::FrameSlot { frame, slot } => {
                FRAME_SLOTS + SLOT_SIZE * (frame * MAX_SLOTS + slot) as u64
            }
        }
    }

    /// The window that holds an address, and the offset in it.
    pub(super) fn find(address: u64) -> Option<(Self, u64)> {
        let index_from = |start: u64| ((address - start) / SLOT_SIZE) as usize;
        let window = if is_stack(address) {
            Self::Stack { depth: ((STACK + STACK_SIZE - 1 - address) / RECORD_SIZE) as usize }
        } else if is_shared_slot(address) {
            let index = index_from(SHARED_SLOTS);
            let stamp = (index / MAX_SHARED_SLOTS) as u32;
            Self::SharedSlot { stamp, slot: index % MAX_SHARED_SLOTS }
        } else if (BUILTINS_SLOT..BUILTINS_SLOT + SLOT_SIZE).contains(&address) {
            Self::BuiltinsSlot
        } else if address >= FRAME_SLOTS && index_from(FRAME_SLOTS) < MAX_FRAMES * MAX_SLOTS {
            let index = index_from(FRAME_SLOTS);
            Self::FrameSlot { frame: index / MAX_SLOTS, slot: index % MAX_SLOTS }
        } else {
            return None;
        };
        Some((window, address - window.address()))
    }
}

/// Where a condition finds content that is not in memory. `None` for a frame that is too far out.
pub(super) fn relative_address(content: Content) -> Option<u64> {
    let (area, index) = match content {
        Content::Builtins => (BUILTINS, 0),
        Content::Value { frame, slot } => (VALUES, frame * MAX_SLOTS + slot),
        Content::Result { index } => (RESULTS, index),
        _ => return None,
    };
    Some(MAX_VALUE * index as u64).filter(|offset| *offset < AREA_SIZE).map(|offset| area + offset)
}

/// The inverse of [`relative_address`], with the offset in the content.
pub(super) fn relative_content(address: u64) -> Option<(Content, u64)> {
    let index = (address % AREA_SIZE / MAX_VALUE) as usize;
    let content = match address - address % AREA_SIZE {
        BUILTINS if index == 0 => Content::Builtins,
        VALUES => Content::Value { frame: index / MAX_SLOTS, slot: index % MAX_SLOTS },
        RESULTS => Content::Result { index },
        _ => return None,
    };
    Some((content, address % MAX_VALUE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_window_is_found_by_its_address() {
        for window in [
            Window::Stack { depth: 0 },
            Window::Stack { depth: MAX_FRAMES - 1 },
            Window::BuiltinsSlot,
            Window::SharedSlot { stamp: STAMP_MASK, slot: MAX_SHARED_SLOTS - 1 },
            Window::FrameSlot { frame: MAX_FRAMES - 1, slot: MAX_SLOTS - 1 },
        ] {
            assert!(contains(window.address()));
            assert_eq!(Window::find(window.address() + 7), Some((window, 7)));
            assert_eq!(relative_content(window.address()), None);
        }
    }

    #[test]
    fn relative_content_is_found_by_its_address() {
        let value = |frame| Content::Value { frame, slot: MAX_SLOTS - 1 };
        for content in [Content::Builtins, value(255), Content::Result { index: 1 << 29 }] {
            let address = relative_address(content).unwrap() + 7;
            assert!(contains(address) && Window::find(address).is_none());
            assert_eq!(relative_content(address), Some((content, 7)));
        }
        assert_eq!(relative_address(value(256)), None);
    }
}
