//! Shortcuts for loads and stores of whole words. They leave every access that might fault or is
//! watched to [`super::execute`].

use super::super::bus::Memory;
use super::super::rows::{Row, accelerated, blend, each, has, join, mask, members};
use super::super::wave::Wave;
use super::super::{APERTURE_SIZE, LANES, PRIVATE_BASE};
use super::address::stack_base;
use crate::isa::amdgpu::decode::{Instruction, Operand, Segment, Transfer, Width};

#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    segment: Segment,
    is_store: bool,
    /// The first register that is loaded or stored, and how many there are at each offset.
    first: usize,
    words: usize,
    offset: i32,
    /// That of a pair's second load.
    second_offset: Option<i32>,
}

impl Shortcut {
    pub fn of(it: &Instruction, segment: Segment, transfer: Transfer) -> Option<Self> {
        let (mut offset, mut second_offset) = (it.immediate, None);
        let (is_store, words) = match transfer {
            Transfer::Load(Width::Words(count)) => (false, count),
            Transfer::Store(Width::Words(count)) => (true, count),
            Transfer::LoadPair(stride) => {
                let unit = 4 * i32::from(stride) * i32::from(it.dst.count() / 2);
                (offset, second_offset) = ((offset & 0xff) * unit, Some((offset >> 8) * unit));
                (false, it.dst.count() / 2)
            }
            _ => return None,
        };
        let first = match (segment, if is_store { it.data() } else { it.dst }) {
            _ if it.modifiers.memory.lds || it.modifiers.memory.gds => return None,
            (Segment::Scalar, Operand::Scalar { first, .. }) if !is_store => first,
            (Segment::Shared, _) if !it.address().is_some() => return None,
            (Segment::Scalar | Segment::ScalarBuffer, _) => return None,
            (_, Operand::Vector { first, .. }) => first,
            _ => return None,
        };
        let (first, words) = (first.into(), words.into());
        Some(Self { segment, is_store, first, words, offset, second_offset })
    }

    /// Returns false, having changed nothing, if the case is not an ordinary one.
    #[inline]
    pub fn take(
        &self,
        it: &Instruction,
        wave: &mut Wave,
        lds: &mut [u8],
        memory: &mut impl Memory,
    ) -> bool {
        let done = match (self.segment, self.words) {
            _ if memory.is_observed() => None,
            (Segment::Scalar, _) => self.load_scalars(it, wave, memory),
            (Segment::Shared, 1) => self.shared::<1>(it, wave, lds),
            (Segment::Shared, 2) => self.shared::<2>(it, wave, lds),
            (Segment::Shared, 4) => self.shared::<4>(it, wave, lds),
            (Segment::Buffer | Segment::Scratch | Segment::Flat, _) => self.private(it, wave),
            _ => None,
        };
        done.is_some()
    }

    fn load_scalars(
        &self,
        it: &Instruction,
        wave: &mut Wave,
        from: &mut impl Memory,
    ) -> Option<()> {
        let offset = wave.uniform(it.scalar_offset()).wrapping_add_signed(self.offset.into());
        let address = wave.uniform(it.base()).wrapping_add(offset) & !3;
        let words = &mut [[0; 4]; 16][..self.words];
        from.read(address, words.as_flattened_mut()).then_some(())?;
        for (word, number) in words.iter().zip(self.first as u16..) {
            wave.set_scalar(number, u32::from_le_bytes(*word));
        }
        Some(())
    }

    /// All lanes use the same place in their stacks, so rows are copied.
    fn private(&self, it: &Instruction, wave: &mut Wave) -> Option<()> {
        let exec = wave.exec().0;
        let common = |word| match it.address() {
            Operand::Vector { first, .. } => {
                let row = wave.vectors.row(usize::from(first) + word);
                let value = row[members(exec).next()?];
                (mask(|lane| row[lane] != value) & exec == 0).then_some(value)
            }
            _ => Some(0),
        };
        let base = match self.segment {
            Segment::Flat
                if join(0, common(1)?) / APERTURE_SIZE == PRIVATE_BASE / APERTURE_SIZE =>
            {
                0
            }
            segment => stack_base(it, segment, wave)?,
        };
        let address = base.wrapping_add(common(0)?).wrapping_add_signed(self.offset) as usize;
        if exec == 0 || address & 3 != 0 || address + 4 * self.words > wave.private_limit as usize {
            return None;
        }
        for (register, row) in (self.first..).zip(address / 4..).take(self.words) {
            if self.is_store {
                blend(wave.private.row_mut(row), wave.vectors.row(register), exec);
            } else {
                blend(wave.vectors.row_mut(register), wave.private.row(row), exec);
            }
        }
        Some(())
    }

    fn shared<const N: usize>(
        &self,
        it: &Instruction,
        wave: &mut Wave,
        lds: &mut [u8],
    ) -> Option<()> {
        let Operand::Vector { first: address, .. } = it.address() else { return None };
        let (exec, addresses) = (wave.exec().0, wave.vectors.row(address.into()));
        let places = word_places(addresses, self.offset, exec, N, lds.len())?;
        let second = match self.second_offset {
            Some(offset) => Some(word_places(addresses, offset, exec, N, lds.len())?),
            None => None,
        };
        let words = lds.as_chunks_mut().0;
        if self.is_store {
            let rows: [&Row; N] = std::array::from_fn(|word| wave.vectors.row(self.first + word));
            for lane in members(exec) {
                let values = rows.map(|row| row[lane].to_le_bytes());
                words[places[lane] as usize..][..N].copy_from_slice(&values);
            }
            return Some(());
        }
        let mut rows = [[0; LANES]; N];
        for (places, first) in [Some(&places), second.as_ref()].into_iter().flatten().zip([0, N]) {
            for (lane, &place) in places.iter().enumerate().take(wave.width()) {
                for (row, word) in rows.iter_mut().zip(&words[place as usize..][..N]) {
                    row[lane] = u32::from_le_bytes(*word);
                }
            }
            for (row, register) in rows.iter().zip(self.first + first..) {
                blend(wave.vectors.row_mut(register), row, exec);
            }
        }
        Some(())
    }
}

/// Each lane's place in shared memory of `size` bytes, counted in words, if all are aligned and
/// have room for `words`. That of an inactive lane is 0.
#[inline(always)]
fn word_places(addresses: &Row, offset: i32, exec: u64, words: usize, size: usize) -> Option<Row> {
    // Rotation makes an address that is not aligned too large.
    let place = |lane: usize| addresses[lane].wrapping_add_signed(offset).rotate_right(2);
    let places = each(|lane| place(lane) & u32::from(has(exec, lane)).wrapping_neg());
    let last = accelerated(
        #[inline(always)]
        || places.iter().fold(0, |last, &place| last.max(place)),
    );
    (last as usize + words <= size / 4).then_some(places)
}
