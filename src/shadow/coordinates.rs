//! `threadIdx` and its kin, which are known without asking the device.

use super::dwarf::{VECTOR_SIZE, builtin_values};
use super::window::Window;
use crate::isa::{Lane, WaveInfo};

/// Those for whom a value is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Lane,
    Wave,
}

/// Fills the buffer, if all of it lies among the built-in variables and they are known.
pub fn read_builtin(info: &WaveInfo, lane: Lane, address: u64, buffer: &mut [u8]) -> Option<Scope> {
    let (Window::Builtins, offset) = Window::find(address).filter(|_| info.is_placed())? else {
        return None;
    };
    let values = builtin_values(info, lane);
    buffer.copy_from_slice(values.get(offset as usize..)?.get(..buffer.len())?);
    Some(if offset < VECTOR_SIZE { Scope::Lane } else { Scope::Wave })
}
