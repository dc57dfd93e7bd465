//! Moves data between rows and the three kinds of memory.

use super::super::LANES;
use super::super::bus::{AccessKind, DataAccess, Memory};
use super::super::rows::{Lanes, Row, blend, mask, members, ones};
use super::super::wave::Wave;
use super::address::Places;
use crate::isa::amdgpu::exec::fault::{Fault, FaultKind};
use crate::isa::{LaneMask, Space};

/// The up to four words that each lane moves.
pub type Words = [Row; 4];

pub struct Port<'a, M> {
    pub wave: &'a mut Wave,
    pub lds: &'a mut [u8],
    pub memory: &'a mut M,
}

impl<M: Memory> Port<'_, M> {
    /// Leaves out the lanes that are beyond shared memory, if the wave is to pass over those.
    #[inline]
    pub fn confine(&self, mut places: Places) -> Places {
        if self.wave.ignores_stray_shared && places.shared != 0 {
            let last = self.lds.len().checked_sub(places.size).map(|last| last as u64);
            places.shared &= last.map_or(0, |last| mask(|lane| places.addresses[lane] <= last));
        }
        places
    }

    /// Finds every fault but those of global loads, which show when they are done.
    pub fn check(&mut self, places: &Places, kind: AccessKind) -> Result<(), Fault> {
        let Places { addresses, size, .. } = places;
        let beyond = |lanes: u64, limit: u64| match lanes {
            0 => 0,
            _ => lanes & mask(|lane| addresses[lane].wrapping_add(*size as u64) > limit),
        };
        let limit = self.lds.len();
        blame(beyond(places.shared, limit as u64), places, kind, |address| {
            format!(
                "shared address {address:#x}, beyond the block's {limit} bytes of shared memory"
            )
        })?;
        let limit = self.wave.private_limit;
        blame(beyond(places.private, limit.into()), places, kind, |address| {
            format!(
                "private address {address:#x}, beyond the lane's {limit} bytes of stack: \
                 a stack overflow, or an index far outside a local array"
            )
        })?;
        if kind == AccessKind::Update {
            let askew = mask(|lane| addresses[lane] & (*size as u64 - 1) != 0);
            blame(askew & (places.global | places.shared), places, kind, |address| {
                format!("{address:#x}, which is not aligned to {size} bytes")
            })?;
        }
        if kind == AccessKind::Read {
            return Ok(());
        }
        let mut refused = 0;
        for run in places.runs() {
            if !self.memory.is_writable(addresses[run.start], run.len() * size) {
                run.filter(|&lane| !self.memory.is_writable(addresses[lane], *size))
                    .for_each(|lane| refused |= 1 << lane);
            }
        }
        self.blame_global(refused, places, kind)
    }

    pub fn blame_global(
        &mut self,
        lanes: u64,
        places: &Places,
        kind: AccessKind,
    ) -> Result<(), Fault> {
        blame(lanes, places, kind, |address| {
            let reason = if self.memory.read(address, &mut [0; 64][..places.size]) {
                "which is read-only"
            } else if self.memory.read(address, &mut [0]) {
                "which runs past the end of its allocation"
            } else {
                "which is not device memory"
            };
            format!("{address:#x}, {reason}")
        })
    }

    pub fn observe(&mut self, places: &Places, kind: AccessKind) {
        let Places { addresses, size, .. } = places;
        for (space, lanes) in places.spaces().into_iter().filter(|&(_, lanes)| lanes != 0) {
            self.memory.observe(&DataAccess {
                space,
                kind,
                lanes: LaneMask(lanes),
                addresses,
                size: *size,
            });
        }
    }

    pub fn load(&mut self, places: &Places, words: &mut Words) -> Result<(), Fault> {
        let (size, offset) = (places.size, |lane: usize| places.addresses[lane] as usize);
        if places.global != 0 {
            self.load_global(places, words)?;
        }
        for lane in members(places.shared) {
            unpack(&self.lds[offset(lane)..][..size], words, lane);
        }
        if let Some(first) = private_row(places) {
            for (word, row) in words.iter_mut().enumerate().take(size / 4) {
                blend(row, self.wave.private.row(first + word), places.private);
            }
            return Ok(());
        }
        for lane in members(places.private) {
            let bytes = &mut [0; 16][..size];
            self.wave.private.read(lane, offset(lane), bytes);
            unpack(bytes, words, lane);
        }
        Ok(())
    }

    fn load_global(&mut self, places: &Places, words: &mut Words) -> Result<(), Fault> {
        let (size, mut bytes, mut refused) = (places.size, [0; 16 * LANES], 0);
        if let Some(address) = places.common_address(places.global)
            && self.memory.read(address, &mut bytes[..size])
        {
            for (row, word) in words.iter_mut().zip(bytes[..size.max(4)].as_chunks().0) {
                blend(row, &[u32::from_le_bytes(*word); LANES], places.global);
            }
            return Ok(());
        }
        let mut read = |first: usize, end: usize| {
            self.memory.read(places.addresses[first], &mut bytes[first * size..end * size])
        };
        for run in places.runs() {
            if !read(run.start, run.end) {
                run.filter(|&lane| !read(lane, lane + 1)).for_each(|lane| refused |= 1 << lane);
            }
        }
        self.blame_global(refused, places, AccessKind::Read)?;
        if size == 4 {
            for (word, loaded) in words[0].iter_mut().zip(bytes.as_chunks().0) {
                *word = u32::from_le_bytes(*loaded);
            }
        } else {
            members(places.global)
                .for_each(|lane| unpack(&bytes[lane * size..][..size], words, lane));
        }
        Ok(())
    }

    /// Where lanes collide, the highest wins.
    pub fn store(&mut self, places: &Places, words: &Words) {
        let (size, offset) = (places.size, |lane: usize| places.addresses[lane] as usize);
        if places.global != 0 {
            let mut bytes = [0; 16 * LANES];
            members(places.global)
                .for_each(|lane| pack(words, lane, &mut bytes[lane * size..][..size]));
            for run in places.runs() {
                self.memory
                    .write(places.addresses[run.start], &bytes[run.start * size..run.end * size]);
            }
        }
        for lane in members(places.shared) {
            pack(words, lane, &mut self.lds[offset(lane)..][..size]);
        }
        if let Some(first) = private_row(places) {
            for (word, row) in words.iter().enumerate().take(size / 4) {
                blend(self.wave.private.row_mut(first + word), row, places.private);
            }
            return;
        }
        for lane in members(places.private) {
            let bytes = &mut [0; 16][..size];
            pack(words, lane, bytes);
            self.wave.private.write(lane, offset(lane), bytes);
        }
    }

    /// Lets each lane in turn change its value, and returns what each found.
    pub fn update(
        &mut self,
        places: &Places,
        addend: impl Fn(usize) -> Option<u64>,
        change: impl Fn(usize, u64) -> u64,
    ) -> Lanes<u64> {
        let (size, mut found) = (places.size, [0; LANES]);
        for (space, lanes) in places.spaces() {
            for lane in members(lanes) {
                let address = places.addresses[lane];
                let mut modify = |bytes: &mut [u8]| {
                    found[lane] =
                        bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
                    bytes.copy_from_slice(&change(lane, found[lane]).to_le_bytes()[..size]);
                };
                match space {
                    Space::Shared => modify(&mut self.lds[address as usize..][..size]),
                    Space::Private => {
                        let bytes = &mut [0; 8][..size];
                        self.wave.private.read(lane, address as usize, bytes);
                        modify(bytes);
                        self.wave.private.write(lane, address as usize, bytes);
                    }
                    _ => {
                        let change = |old| change(lane, old) & ones(8 * size as u32);
                        found[lane] = self.memory.update(address, size, addend(lane), change);
                    }
                }
            }
        }
        found
    }
}

/// The first row of a private access that is to whole rows, as most are.
#[inline]
fn private_row(places: &Places) -> Option<usize> {
    let address = places.common_address(places.private)? as usize;
    ((address | places.size) & 3 == 0).then_some(address / 4)
}

#[inline(always)]
fn unpack(bytes: &[u8], words: &mut Words, lane: usize) {
    match *bytes {
        [byte] => words[0][lane] = byte.into(),
        [low, high] => words[0][lane] = u16::from_le_bytes([low, high]).into(),
        _ => {
            for (row, word) in words.iter_mut().zip(bytes.as_chunks().0) {
                row[lane] = u32::from_le_bytes(*word);
            }
        }
    }
}

#[inline(always)]
pub fn pack(words: &Words, lane: usize, bytes: &mut [u8]) {
    match bytes {
        [byte] => *byte = words[0][lane] as u8,
        [low, high] => [*low, *high] = (words[0][lane] as u16).to_le_bytes(),
        _ => {
            for (row, word) in words.iter().zip(bytes.as_chunks_mut().0) {
                *word = row[lane].to_le_bytes();
            }
        }
    }
}

/// Faults if there are guilty lanes. `describe` is given the address of the first.
#[inline]
fn blame(
    lanes: u64,
    places: &Places,
    kind: AccessKind,
    describe: impl FnOnce(u64) -> String,
) -> Result<(), Fault> {
    let Some(first) = members(lanes).next() else { return Ok(()) };
    let action = match kind {
        AccessKind::Read => "load from",
        AccessKind::Write => "store to",
        AccessKind::Update => "atomic operation on",
    };
    let text = format!("{action} {}", describe(places.addresses[first]));
    Err(Fault { kind: FaultKind::BadAccess, lanes: LaneMask(lanes), text })
}
