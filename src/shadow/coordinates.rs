//! `threadIdx` and its kin, which are known without asking the device.

use super::address_map::Content;
use super::dwarf::{VECTOR_SIZE, builtin_values};
use super::window::{self, Window};
use crate::isa::{Lane, WaveInfo};

/// The lanes for which a value is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Lane,
    Wave,
}

/// Answers a condition's read, if that is on the way to the built-in variables or among them.
pub fn read_builtin(info: &WaveInfo, lane: Lane, address: u64, buffer: &mut [u8]) -> Option<Scope> {
    if address == Window::BuiltinsSlot.address() {
        let start = window::relative_address(Content::Builtins)?.to_le_bytes();
        buffer.copy_from_slice(start.get(..buffer.len())?);
        return Some(Scope::Wave);
    }
    let (Content::Builtins, offset) = window::relative_content(address)? else { return None };
    let values = info.is_placed().then(|| builtin_values(info, lane))?;
    buffer.copy_from_slice(values.get(offset as usize..)?.get(..buffer.len())?);
    Some(if offset < VECTOR_SIZE { Scope::Lane } else { Scope::Wave })
}
