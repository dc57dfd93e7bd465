//! The messages that write global memory by flat addresses, and where, going by their text.

use std::ops::Range;

use super::operands::number;
use super::registers::{FLAGS, WORDS, special};
use crate::isa::{Lane, Register, Result, WaveState, Written};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    /// The register at which the row of addresses begins.
    addresses: u64,
    first_lane: u64,
    lanes: u64,
    /// The compiler has made one store for all lanes.
    is_uniform: bool,
    /// The first bit of the flags, and the value for which a lane takes part.
    predicate: Option<(u64, bool)>,
    offset: i64,
    size: u64,
}

impl Store {
    /// Reads such as `(~f0.1) send.ugm (16|M16) null r10 r12:1 0x0 0x08000584`.
    pub fn parse(text: &str) -> Option<Self> {
        let (guard, rest) = text.split_once("send.ugm")?;
        let words = Vec::from_iter(rest.split_whitespace());
        let &[lanes, _, addresses, _, extended, descriptor, ..] = &words[..] else { return None };
        let hex = |word: &str| u32::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let (extended, descriptor) = (hex(extended)?, hex(descriptor)?);
        let field = |first: u32, count: u32| (descriptor >> first & ((1 << count) - 1)) as usize;
        let elements = match field(0, 6) {
            // A store of a vector, and one of some of four components.
            4 => [1, 2, 3, 4, 8, 16, 32, 64][field(12, 3)],
            6 => u64::from(field(12, 4).checked_ilog2()? + 1),
            // The atomic operations, but for a load.
            8 | 9 | 0xb..=0x1a => 1,
            _ => return None,
        };
        let is_flat_and_wide = field(29, 2) == 0 && field(7, 2) == 3;
        let predicate = guard.split_once('f').and_then(|(before, flag)| {
            let (register, half) = flag.split_once('.')?;
            Some((32 * number(register)? + 16 * number(half)?, !before.ends_with('~')))
        });
        is_flat_and_wide.then_some(Self {
            addresses: number(addresses.strip_prefix('r')?)?,
            first_lane: number(lanes.split_once('M')?.1)?,
            lanes: number(lanes.strip_prefix('(')?)?,
            is_uniform: guard.contains('W'),
            predicate,
            offset: (extended as i32 >> 12).into(),
            size: elements * [1, 2, 4, 8, 1, 2, 2, 4][field(9, 3)],
        })
    }

    pub fn written(&self, register_size: u64, wave: &mut dyn WaveState) -> Result<Written> {
        let active = wave.exec()?;
        active.iter().filter_map(|lane| self.bytes(register_size, wave, lane).transpose()).collect()
    }

    fn bytes(
        &self,
        register_size: u64,
        wave: &mut dyn WaveState,
        lane: Lane,
    ) -> Result<Option<(Lane, Range<u64>)>> {
        let own = u64::from(lane.0).wrapping_sub(self.first_lane);
        let index = if self.is_uniform && self.lanes == 1 { 0 } else { own };
        if index >= self.lanes {
            return Ok(None);
        }
        if let Some((first, wanted)) = self.predicate {
            let bit = first + self.first_lane + index;
            let word = wave.register(special(FLAGS, (bit / 32) as u16), lane)?;
            if (word >> (bit % 32) & 1 == 1) != wanted {
                return Ok(None);
            }
        }
        let mut word = |half: u64| {
            let byte = 8 * index + 4 * half;
            let (register, word) =
                (self.addresses + byte / register_size, byte % register_size / 4);
            let number = (register * u64::from(WORDS) + word) as u16;
            wave.register(Register::Scalar(number), lane).map(u64::from)
        };
        let start = super::untagged((word(1)? << 32 | word(0)?).wrapping_add_signed(self.offset));
        Ok(Some((lane, start..start.saturating_add(self.size))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writes_by_flat_addresses_are_stores() {
        let store =
            Store::parse("(~f1.1) send.ugm (16|M16) null r10 r12:2 0xFFFF0000 0x08001584 {$3}");
        let expected = Store {
            addresses: 10,
            first_lane: 16,
            lanes: 16,
            is_uniform: false,
            predicate: Some((48, false)),
            offset: -16,
            size: 8,
        };
        assert_eq!(store, Some(expected));
        let load = "send.ugm (16|M0) r5 r8 null:0 0x0 0x08200580";
        let scratch = "(W) send.ugm (1|M0) null r8 r2:1 a0.2 0x4200C504";
        assert_eq!((Store::parse(load), Store::parse(scratch)), (None, None));
    }
}
