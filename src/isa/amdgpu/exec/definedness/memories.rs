//! Which bits of private, shared and global memory are undefined.

use std::collections::HashMap;
use std::ops::Range;

use super::super::LANES;
use super::super::bus::{DataAccess, Run};
use super::super::rows::{Row, mask, members};
use super::shade::{Shade, Trace};
use crate::isa::Space;

static UNWRITTEN: Shade = Shade::UNWRITTEN;

/// Global memory is followed by whole bytes, and its bytes have no traces.
pub trait GlobalShades {
    fn is_defined(&self, access: &DataAccess<'_>) -> bool;

    fn is_byte_defined(&self, address: u64) -> bool;

    fn define(&mut self, access: &DataAccess<'_>);

    fn undefine_byte(&mut self, address: u64);
}

/// A shade for each word of a wave's private memory, as far as any has been written.
#[derive(Default)]
pub struct PrivateShades(Vec<Shade>);

impl PrivateShades {
    #[inline]
    pub fn word(&self, index: usize) -> &Shade {
        self.0.get(index).unwrap_or(&UNWRITTEN)
    }

    #[inline]
    pub fn word_mut(&mut self, index: usize) -> &mut Shade {
        if index >= self.0.len() {
            self.0.resize(index + 1, Shade::UNWRITTEN);
        }
        &mut self.0[index]
    }

    /// What lies from this address on belongs to functions that have returned.
    pub fn forget_from(&mut self, address: u32) {
        self.0.truncate(address.div_ceil(4) as usize);
    }
}

pub struct SharedShades {
    bits: Vec<u32>,
    /// How many of those words have any.
    undefined: usize,
    /// Of the words to which undefined bits have been stored.
    traces: HashMap<usize, Trace>,
}

impl SharedShades {
    pub fn new(size: usize) -> Self {
        let count = size.div_ceil(4);
        Self { bits: vec![u32::MAX; count], undefined: count, traces: HashMap::new() }
    }

    #[inline]
    pub fn is_all_defined(&self) -> bool {
        self.undefined == 0
    }

    #[inline]
    fn set(&mut self, word: usize, field: u32, bits: u32) {
        let Some(old) = self.bits.get_mut(word) else { return };
        let new = *old & !field | bits & field;
        self.undefined = self.undefined + usize::from(new != 0) - usize::from(*old != 0);
        *old = new;
    }
}

/// All that one wave can reach. An access must be within the bounds of private memory.
pub struct Memories<'a, 'g> {
    pub private: &'a mut PrivateShades,
    pub shared: &'a mut SharedShades,
    pub global: Option<&'a mut (dyn GlobalShades + 'g)>,
}

impl Memories<'_, '_> {
    /// A shade for each word that the access reads, unless all is defined.
    pub fn read(&self, access: &DataAccess<'_>) -> Option<Vec<Shade>> {
        if let Some(words) = private_rows(access) {
            let shades = || words.clone().map(|index| self.private.word(index));
            let is_any = shades().any(|shade| shade.lanes & access.lanes.0 != 0);
            return is_any.then(|| shades().cloned().collect());
        }
        if self.is_defined(access) {
            return None;
        }
        let (mut rows, mut trace) = (vec![[0; LANES]; access.size.div_ceil(4)], None);
        for (lane, address) in access.iter() {
            for (at, address) in (0..access.size).map(|at| (at, address.wrapping_add(at as u64))) {
                let (bits, own) = self.byte(access.space, lane.0.into(), address);
                rows[at / 4][usize::from(lane.0)] |= u32::from(bits) << (8 * (at % 4));
                trace = trace.or(own.filter(|_| bits != 0));
            }
        }
        let shades = Vec::from_iter(rows.iter().map(|row| Shade::of(row, trace.cloned())));
        shades.iter().any(|shade| shade.lanes != 0).then_some(shades)
    }

    /// Whether all the words that the access touches are.
    fn is_defined(&self, access: &DataAccess<'_>) -> bool {
        let words = |lane: usize| words(access.addresses[lane], access.size);
        let mut lanes = members(access.lanes.0);
        match access.space {
            Space::Private => {
                lanes.all(|lane| words(lane).all(|at| self.private.word(at).bits(lane) == 0))
            }
            Space::Shared => {
                let SharedShades { bits, undefined, .. } = &*self.shared;
                let is_defined = |words: &[u32]| words.iter().all(|bits| *bits == 0);
                *undefined == 0 || lanes.all(|lane| bits.get(words(lane)).is_none_or(is_defined))
            }
            _ => self.global.as_ref().is_none_or(|global| global.is_defined(access)),
        }
    }

    fn byte(&self, space: Space, lane: usize, address: u64) -> (u8, Option<&Trace>) {
        let (word, shift) = ((address / 4) as usize, 8 * (address % 4));
        let (bits, trace) = match space {
            Space::Private => {
                (self.private.word(word).bits(lane), self.private.word(word).trace.as_ref())
            }
            Space::Shared => {
                (self.shared.bits.get(word).copied().unwrap_or(0), self.shared.traces.get(&word))
            }
            _ if self.global.as_ref().is_none_or(|it| it.is_byte_defined(address)) => (0, None),
            _ => (u32::MAX, None),
        };
        ((bits >> shift) as u8, trace)
    }

    /// Stores words with these shades.
    pub fn write(&mut self, access: &DataAccess<'_>, shades: &[&Shade]) {
        if let Some(words) = private_rows(access) {
            for (index, shade) in words.zip(shades) {
                self.private.word_mut(index).take(shade, access.lanes.0);
            }
            return;
        }
        self.define(access);
        for (word, shade) in shades.iter().enumerate() {
            for lane in members(shade.lanes & access.lanes.0) {
                let bytes = (4 * word..access.size).zip(shade.bits(lane).to_le_bytes());
                for (at, bits) in bytes.filter(|(_, bits)| *bits != 0) {
                    let address = access.addresses[lane].wrapping_add(at as u64);
                    self.undefine(access.space, lane, address, bits, shade.trace.as_ref());
                }
            }
        }
    }

    pub fn define(&mut self, access: &DataAccess<'_>) {
        match (access.space, &mut self.global) {
            (Space::Shared, _) if self.shared.undefined == 0 => {}
            (Space::Shared, _)
                if access.size.is_multiple_of(4) && access.misaligned(4).is_empty() =>
            {
                for bytes in access.runs().map(Run::bytes) {
                    let end = (bytes.end as usize / 4).min(self.shared.bits.len());
                    let words =
                        self.shared.bits.get_mut(bytes.start as usize / 4..end).unwrap_or_default();
                    self.shared.undefined -= words.iter().filter(|bits| **bits != 0).count();
                    words.fill(0);
                }
            }
            (Space::Shared | Space::Private, _) => {
                for lane in members(access.lanes.0) {
                    let address = access.addresses[lane];
                    for word in words(address, access.size) {
                        let field = field_of(word, address, access.size);
                        if access.space == Space::Shared {
                            self.shared.set(word, field, 0);
                        } else {
                            let shade = self.private.word_mut(word);
                            shade.set_bits(lane, shade.bits(lane) & !field);
                        }
                    }
                }
            }
            (_, Some(global)) => global.define(access),
            _ => {}
        }
    }

    fn undefine(&mut self, space: Space, lane: usize, at: u64, bits: u8, trace: Option<&Trace>) {
        let (word, shifted) = ((at / 4) as usize, u32::from(bits) << (8 * (at % 4)));
        match (space, &mut self.global) {
            (Space::Private, _) => {
                let shade = self.private.word_mut(word);
                shade.set_bits(lane, shade.bits(lane) | shifted);
                shade.trace = trace.cloned();
            }
            (Space::Shared, _) => {
                self.shared.set(word, shifted, shifted);
                self.shared.traces.extend(trace.map(|trace| (word, trace.clone())));
            }
            // A byte with a bit field in it counts as written.
            (_, Some(global)) if bits == u8::MAX => global.undefine_byte(at),
            _ => {}
        }
    }
}

/// The words of an access to private memory that is to the same whole words in all lanes.
#[inline]
fn private_rows(access: &DataAccess<'_>) -> Option<Range<usize>> {
    let first = *access.addresses.get(access.lanes.0.trailing_zeros() as usize)?;
    (access.space == Space::Private
        && (first | access.size as u64).is_multiple_of(4)
        && access.lanes.0 & mask(|lane| access.addresses[lane] != first) == 0)
        .then(|| words(first, access.size))
}

#[inline]
fn words(address: u64, size: usize) -> Range<usize> {
    (address / 4) as usize..(address as usize + size).div_ceil(4)
}

/// The bits of a word that an access covers.
#[inline]
fn field_of(word: usize, address: u64, size: usize) -> u32 {
    let (start, end) = (address as usize, address as usize + size);
    let (before, after) = (start.saturating_sub(4 * word), (4 * word + 4).saturating_sub(end));
    u32::MAX << (8 * before) & u32::MAX >> (8 * after)
}

/// A shade with other bits in each lane, and the same trace.
pub fn remade(shade: &Shade, change: impl Fn(usize, u32) -> u32) -> Shade {
    let row: Row = std::array::from_fn(|lane| change(lane, shade.bits(lane)));
    Shade::of(&row, shade.trace.clone())
}
