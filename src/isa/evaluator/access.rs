//! Reads and writes what a location leads to.

use std::ops::Range;

use super::Evaluator;
use crate::isa::expression::{Location, Piece};
use crate::isa::{Error, Home, Lane, Result, Storage, memory};

/// The capacity of memory, whose bits can still be counted.
const UNBOUNDED: u64 = u64::MAX / 8;

impl Evaluator<'_> {
    pub(super) fn number(&mut self, location: &Location, size: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(location, 0, &mut bytes[..size as usize])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Reads all of `buffer`, or fails.
    pub fn read(&mut self, location: &Location, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let range = self.bounds(location, offset, buffer.len())?;
        match location {
            Location::Undefined => return Err(optimized_out()),
            Location::Memory(address) => {
                let (space, at) = memory::resolve(self.wave, address.wrapping_add(offset))?;
                self.wave.read(space, self.frame.lane, at, buffer)?;
            }
            Location::Register(register) => {
                buffer
                    .copy_from_slice(&self.frame.read(*register, self.wave)?.to_le_bytes()[range]);
            }
            Location::Lanes(_) | Location::Interleaved(_) => {
                for (byte, at) in buffer.iter_mut().zip(offset..) {
                    let (home, within) = self.word_at(location, at).ok_or_else(optimized_out)?;
                    let saved = self.frame.follow(home).ok_or_else(optimized_out)?;
                    *byte = self.frame.read_saved(saved, self.wave)?.to_le_bytes()[within];
                }
            }
            Location::Mirrored(both) => self.read(&both[0], offset, buffer)?,
            Location::Bytes(bytes) => buffer.copy_from_slice(&bytes[range]),
            Location::Composite(pieces) => {
                buffer.fill(0);
                for (piece, part) in parts(pieces, offset, buffer.len()) {
                    self.read_bits(&piece.location, part, buffer)?;
                }
            }
        }
        Ok(())
    }

    fn read_bits(&mut self, location: &Location, part: Part, buffer: &mut [u8]) -> Result<()> {
        let skipped = part.in_piece % 8;
        let mut source = vec![0; (skipped + part.bits).div_ceil(8) as usize];
        self.read(location, part.in_piece / 8, &mut source)?;
        for (from, to) in (skipped..).zip(part.in_buffer..part.in_buffer + part.bits) {
            buffer[to as usize / 8] |= (source[from as usize / 8] >> (from % 8) & 1) << (to % 8);
        }
        Ok(())
    }

    /// Writes all of `data` or, if some of it has no place, none.
    pub fn write(&mut self, location: &Location, offset: u64, data: &[u8]) -> Result<()> {
        let unwritable = || Error::Refused("the optimizer keeps this value nowhere".into());
        let range = self.bounds(location, offset, data.len())?;
        match location {
            Location::Undefined | Location::Bytes(_) => Err(unwritable()),
            Location::Lanes(_) | Location::Interleaved(_) => {
                Err(Error::Unsupported("a value that is spread over lanes cannot be set".into()))
            }
            Location::Memory(address) => {
                let (space, at) = memory::resolve(self.wave, address.wrapping_add(offset))?;
                self.wave.write(space, self.frame.lane, at, data)
            }
            Location::Register(register) => {
                let mut bytes = self.frame.read(*register, self.wave)?.to_le_bytes();
                bytes[range].copy_from_slice(data);
                self.frame.write(*register, u32::from_le_bytes(bytes), self.wave)
            }
            Location::Mirrored(both) => {
                let [old, copy] = both.each_ref().map(|location| {
                    let mut bytes = vec![0; data.len()];
                    self.read(location, offset, &mut bytes).map(|()| bytes)
                });
                self.write(&both[0], offset, data)?;
                if old.is_ok() && old == copy { self.write(&both[1], offset, data) } else { Ok(()) }
            }
            Location::Composite(pieces) => {
                let parts: Vec<_> = parts(pieces, offset, data.len()).collect();
                let is_writable = |(piece, part): &(&Piece, Part)| {
                    has_place(&piece.location)
                        && (part.in_piece | part.in_buffer | part.bits) % 8 == 0
                };
                if !parts.iter().all(is_writable) {
                    return Err(unwritable());
                }
                parts.into_iter().try_for_each(|(piece, part)| {
                    let data = &data[part.in_buffer as usize / 8..][..part.bits as usize / 8];
                    self.write(&piece.location, part.in_piece / 8, data)
                })
            }
        }
    }

    /// The word that holds a byte of a location, and the byte's index in it. Registers are meant
    /// as the frame has them. `None` for generic memory, and if no one word has the byte.
    pub fn word_at(&self, location: &Location, offset: u64) -> Option<(Home, usize)> {
        let width = u64::from(self.wave.info().width);
        let offset = self.bounds(location, offset, 1).ok()?.start as u64;
        let (storage, lane, byte) = match *location {
            Location::Register(register) => (Storage::Register(register), None, offset),
            Location::Lanes(register) => (Storage::Register(register), Some(offset / 4), offset),
            Location::Interleaved(start) => {
                let at = start.checked_add(offset)?;
                (Storage::Private(at / 4 / width * 4), Some(at / 4 % width), at)
            }
            Location::Composite(ref pieces) => {
                let (piece, part) = parts(pieces, offset, 1).next()?;
                let is_whole = part.bits == 8 && part.in_piece % 8 == 0;
                return self.word_at(&piece.location, part.in_piece / 8).filter(|_| is_whole);
            }
            _ => return None,
        };
        Some((Home { storage, lane: lane.map(|lane| Lane(lane as u8)) }, byte as usize % 4))
    }

    /// How many bytes can be read from a location.
    pub(super) fn capacity(&self, location: &Location) -> u64 {
        match location {
            Location::Register(_) => 4,
            Location::Lanes(_) => 4 * u64::from(self.wave.info().width),
            Location::Bytes(bytes) => bytes.len() as u64,
            Location::Composite(pieces) => {
                pieces.iter().fold(0, |bits, piece| piece.bits.saturating_add(bits)) / 8
            }
            _ => UNBOUNDED,
        }
    }

    fn bounds(&self, location: &Location, offset: u64, length: usize) -> Result<Range<usize>> {
        let end = offset.checked_add(length as u64).filter(|end| *end <= self.capacity(location));
        Ok(offset as usize..end.ok_or_else(optimized_out)? as usize)
    }
}

/// Whether all of a location can be written.
fn has_place(location: &Location) -> bool {
    match location {
        Location::Undefined | Location::Bytes(_) => false,
        Location::Composite(pieces) => pieces.iter().all(|piece| has_place(&piece.location)),
        _ => true,
    }
}

/// Where a piece and a buffer overlap, in bits.
#[derive(Clone, Copy)]
struct Part {
    in_piece: u64,
    in_buffer: u64,
    bits: u64,
}

fn parts(pieces: &[Piece], offset: u64, length: usize) -> impl Iterator<Item = (&Piece, Part)> {
    let wanted = 8 * offset..8 * (offset + length as u64);
    let mut next = 0u64;
    pieces.iter().filter_map(move |piece| {
        let start = next;
        next = next.saturating_add(piece.bits);
        let (from, to) = (start.max(wanted.start), next.min(wanted.end));
        (from < to).then(|| {
            let in_piece = piece.offset.saturating_add(from - start);
            (piece, Part { in_piece, in_buffer: from - wanted.start, bits: to - from })
        })
    })
}

fn optimized_out() -> Error {
    Error::Refused("the value is optimized out".into())
}
