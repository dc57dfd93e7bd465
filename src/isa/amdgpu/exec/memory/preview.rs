//! What an instruction would access, without executing it.

use super::super::PRIVATE_BASE;
use super::super::bus::DataAccess;
use super::super::rows::join;
use super::super::wave::Wave;
use super::address::{Places, stack_base};
use super::common::common_address;
use super::port::{Words, pack};
use super::{kind_of, pair_places, stored_words, uniform, words};
use crate::isa::amdgpu::decode::{Instruction, Op, Segment, Transfer};
use crate::isa::{Lane, LaneMask, Space};

/// What the lanes of a store would write.
pub struct Stored(Words);

impl Stored {
    /// `visits` counts the accesses that the instruction has shown before, as a pair has two.
    pub fn by(it: &Instruction, wave: &Wave, visits: usize) -> Self {
        Self(match it.op {
            Op::Memory(_, Transfer::Store(width)) => stored_words(it, width, wave),
            _ => words(wave, if visits == 0 { it.data() } else { it.second_data() }),
        })
    }

    /// A lane's `size` bytes, followed by zeros.
    pub fn bytes(&self, lane: Lane, size: usize) -> [u8; 16] {
        let mut bytes = [0; 16];
        pack(&self.0, lane.0.into(), &mut bytes[..size.min(16)]);
        bytes
    }
}

/// Shows `visit` each access to global or shared memory that active lanes would make, valid or
/// not, until it returns something.
#[inline]
pub fn preview_accesses<T>(
    it: &Instruction,
    wave: &Wave,
    mut visit: impl FnMut(&DataAccess<'_>) -> Option<T>,
) -> Option<T> {
    let Op::Memory(segment, _) = it.op else { return None };
    let is_private = match segment {
        Segment::Flat => common_address(it, 1, wave).is_some_and(|it| join(0, it) == PRIVATE_BASE),
        _ => stack_base(it, segment, wave).is_some(),
    };
    if is_private {
        return None;
    }
    accesses(it, wave, |access| (access.space != Space::Private).then(|| visit(access))?)
}

/// The same for accesses to any space.
#[inline]
pub fn accesses<T>(
    it: &Instruction,
    wave: &Wave,
    mut visit: impl FnMut(&DataAccess<'_>) -> Option<T>,
) -> Option<T> {
    let Op::Memory(segment, transfer) = it.op else { return None };
    let flags = it.modifiers.memory;
    if wave.exec().is_empty() || flags.lds || flags.gds {
        return None;
    }
    let kind = kind_of(transfer);
    let mut show = |places: &Places| {
        let (Places { addresses, size, .. }, spaces) = (places, places.spaces().into_iter());
        spaces.filter(|(_, lanes)| *lanes != 0 && *size != 0).find_map(|(space, lanes)| {
            visit(&DataAccess { space, kind, lanes: LaneMask(lanes), addresses, size: *size })
        })
    };
    let size = match transfer {
        Transfer::Load(width) | Transfer::Store(width) => width.bytes(),
        Transfer::Atomic(_, of) => of.bits() as usize / 8,
        Transfer::LoadPair(stride)
        | Transfer::StorePair(stride)
        | Transfer::ExchangePair(stride) => {
            return (0..2).find_map(|half| show(&pair_places(it, stride, half, wave).ok()?));
        }
    };
    match segment {
        Segment::Scalar | Segment::ScalarBuffer => {
            show(&uniform::places(it, segment, kind, size, wave))
        }
        _ => show(&Places::of(it, segment, it.immediate, size, wave).ok()?),
    }
}
