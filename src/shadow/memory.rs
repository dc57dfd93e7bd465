//! Generic addresses, as one lane sees them.

use super::window::{self, Window};
use crate::isa::{Result, Space, WaveState};

/// The space that a generic address falls in, and its address there.
pub fn resolve(wave: &mut dyn WaveState, address: u64) -> Result<(Space, u64)> {
    match Window::find(address) {
        Some((Window::Constant, offset)) => Ok((Space::Constant, offset)),
        _ => Ok(wave.apertures()?.resolve(address)),
    }
}

/// The generic address of an offset in a space.
pub fn generic(wave: &mut dyn WaveState, space: Space, offset: u64) -> Result<u64> {
    let base = match space {
        Space::Global => 0,
        Space::Shared => wave.apertures()?.shared.start,
        Space::Private => wave.apertures()?.private.start,
        Space::Constant => window::CONSTANT,
    };
    Ok(base.wrapping_add(offset))
}
