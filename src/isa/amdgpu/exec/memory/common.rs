//! Shortcuts for loads and stores of whole words. They leave every access that might fault or is
//! watched to [`super::execute`].

use super::super::bus::Memory;
use super::super::rows::{Aligned, Row, accelerated, blend, join, mask, members};
use super::super::wave::Wave;
use super::super::{LANES, PRIVATE_BASE, SHARED_BASE};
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
    /// The offset of a pair's second load.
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
            (Segment::Buffer | Segment::Scratch, _) => {
                stack_base(it, self.segment, wave).and_then(|base| self.private(it, base, wave))
            }
            (_, 1) => self.scattered::<1>(it, wave, lds, memory),
            (_, 2) => self.scattered::<2>(it, wave, lds, memory),
            (_, 3) => self.scattered::<3>(it, wave, lds, memory),
            (_, 4) => self.scattered::<4>(it, wave, lds, memory),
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
    fn private(&self, it: &Instruction, base: u32, wave: &mut Wave) -> Option<()> {
        let (exec, own) = (wave.exec().0, common_address(it, 0, wave)?);
        let address = base.wrapping_add(own).wrapping_add_signed(self.offset) as usize;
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

    /// Each lane has an address of its own, for `N` words.
    #[inline(never)]
    fn scattered<const N: usize>(
        &self,
        it: &Instruction,
        wave: &mut Wave,
        lds: &mut [u8],
        memory: &mut impl Memory,
    ) -> Option<()> {
        let is_shared = match self.segment {
            Segment::Flat => match join(0, common_address(it, 1, wave)?) {
                PRIVATE_BASE => return self.private(it, 0, wave),
                window => window == SHARED_BASE,
            },
            segment => segment == Segment::Shared,
        };
        let Operand::Vector { first, count } = it.address() else { return None };
        let (exec, low) = (wave.exec().0, wave.vectors.row(first.into()));
        let Aligned(rows) = &mut Aligned([[0; LANES]; N]);
        match (is_shared, self.is_store) {
            (true, true) => return self.store_shared::<N>(low, wave, lds),
            (false, true) => return None,
            (true, false) => {
                let load = |offset: i32, rows: &mut [Row; N]| {
                    gather(
                        low,
                        exec,
                        rows,
                        #[inline(always)]
                        |own, bytes| {
                            let address = own.wrapping_add_signed(offset) as usize;
                            bytes.copy_from_slice(lds.get(address..address + bytes.len())?);
                            Some(())
                        },
                    )
                };
                load(self.offset, rows)?;
                if let Some(offset) = self.second_offset {
                    let Aligned(second) = &mut Aligned([[0; LANES]; N]);
                    load(offset, second)?;
                    set_rows(wave, self.first + N, second);
                }
            }
            (false, false) => {
                let high = if count == 2 { common_address(it, 1, wave)? } else { 0 };
                let base = if self.segment == Segment::Flat { 0 } else { wave.uniform(it.base()) };
                let base = base.wrapping_add(join(0, high)).wrapping_add_signed(self.offset.into());
                gather(
                    low,
                    exec,
                    rows,
                    #[inline(always)]
                    |own, bytes| memory.read(base.wrapping_add(own.into()), bytes).then_some(()),
                )?;
            }
        }
        set_rows(wave, self.first, rows);
        Some(())
    }

    fn store_shared<const N: usize>(&self, own: &Row, wave: &Wave, lds: &mut [u8]) -> Option<()> {
        let (exec, last) = (wave.exec().0, u32::try_from(lds.len().checked_sub(4 * N)?).ok()?);
        let address = |lane: usize| own[lane].wrapping_add_signed(self.offset);
        if mask(|lane| address(lane) > last) & exec != 0 {
            return None;
        }
        let rows: [&Row; N] = std::array::from_fn(|word| wave.vectors.row(self.first + word));
        for lane in members(exec) {
            let words = rows.map(|row| row[lane].to_le_bytes());
            lds[address(lane) as usize..][..4 * N].copy_from_slice(words.as_flattened());
        }
        Some(())
    }
}

/// One word of the lanes' own addresses, if it is the same in all active lanes.
#[inline]
pub fn common_address(it: &Instruction, word: usize, wave: &Wave) -> Option<u32> {
    let Operand::Vector { first, .. } = it.address() else { return Some(0) };
    let (exec, row) = (wave.exec().0, wave.vectors.row(usize::from(first) + word));
    let value = row[members(exec).next()?];
    (mask(|lane| row[lane] != value) & exec == 0).then_some(value)
}

/// Loads at least the active lanes. Eight that have the same address, or adjoin, take one `read`.
#[inline(always)]
fn gather<const N: usize>(
    addresses: &Row,
    exec: u64,
    rows: &mut [Row; N],
    mut read: impl FnMut(u32, &mut [u8]) -> Option<()>,
) -> Option<()> {
    accelerated(
        #[inline(always)]
        || {
            for (group, addresses) in addresses.as_chunks::<8>().0.iter().enumerate() {
                let (active, first) = ((exec >> (8 * group)) as u8, addresses[0]);
                let has_stride = |stride: usize| {
                    let miss =
                        |lane: usize| addresses[lane].wrapping_sub((stride * lane) as u32) ^ first;
                    active == u8::MAX && (0..8).fold(0, |misses, lane| misses | miss(lane)) == 0
                };
                let mut keep = |lanes: &[[[u8; 4]; N]; 8]| {
                    for (word, row) in rows.iter_mut().enumerate() {
                        row.as_chunks_mut::<8>().0[group] =
                            std::array::from_fn(|lane| u32::from_le_bytes(lanes[lane][word]));
                    }
                };
                if has_stride(0) {
                    let mut all = [[0; 4]; N];
                    read(first, all.as_flattened_mut())?;
                    keep(&[all; 8]);
                } else if has_stride(4 * N) && first < addresses[7] {
                    let Aligned(lanes) = &mut Aligned([[[0; 4]; N]; 8]);
                    read(first, lanes.as_flattened_mut().as_flattened_mut())?;
                    keep(lanes);
                } else if active != 0 {
                    let Aligned(lanes) = &mut Aligned([[[0; 4]; N]; 8]);
                    for lane in members(active.into()) {
                        read(addresses[lane % 8], lanes[lane % 8].as_flattened_mut())?;
                    }
                    keep(lanes);
                }
            }
            Some(())
        },
    )
}

#[inline(always)]
fn set_rows(wave: &mut Wave, first: usize, rows: &[Row]) {
    let exec = wave.exec().0;
    for (row, register) in rows.iter().zip(first..) {
        blend(wave.vectors.row_mut(register), row, exec);
    }
}
