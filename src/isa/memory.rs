//! Generic addresses, as one lane sees them.

use std::ops::Range;

use super::{Result, Space, WaveState};

/// Devices have no generic addresses for [`Space::Constant`]. It gets these, which no process has.
pub const CONSTANT: Range<u64> = 0xffff_0100 << 32..0xffff_0101 << 32;
/// The offset from which the addresses of [`CONSTANT`] show the same bytes again, and refuse
/// writes.
pub const READ_ONLY: u64 = 1 << 31;

pub fn is_read_only(address: u64) -> bool {
    (CONSTANT.start + READ_ONLY..CONSTANT.end).contains(&address)
}

/// The space that a generic address falls in, and its address there.
pub fn resolve(wave: &mut dyn WaveState, address: u64) -> Result<(Space, u64)> {
    if CONSTANT.contains(&address) {
        return Ok((Space::Constant, (address - CONSTANT.start) % READ_ONLY));
    }
    let apertures = wave.apertures()?;
    let offset = address.wrapping_sub(apertures.shared.start);
    if wave.info().shared_owner(&apertures, offset).is_some() {
        return Ok((Space::Shared, offset));
    }
    Ok(apertures.resolve(address))
}

/// The generic address of an offset in a space.
pub fn generic(wave: &mut dyn WaveState, space: Space, offset: u64) -> Result<u64> {
    let base = match space {
        Space::Global => 0,
        Space::Shared => wave.apertures()?.shared.start,
        Space::Private => wave.apertures()?.private.start,
        Space::Constant => CONSTANT.start,
    };
    Ok(base.wrapping_add(offset))
}
