//! Loads, stores and atomics. All addresses are checked before anything is changed.

mod address;
mod atomic;
mod common;
mod port;
mod preview;
mod uniform;

use super::LANES;
use super::bus::{AccessKind, Memory};
use super::rows::{Row, each, field, join, map, ones};
use super::wave::Wave;
use crate::isa::LaneMask;
use crate::isa::amdgpu::decode::{
    Atomic, Instruction, Operand, Segment, Select, Transfer, Type, Width,
};
use crate::isa::amdgpu::exec::fault::Fault;
use address::Places;
pub use address::{redirect_scratch, stack_base};
pub use common::Shortcut;
use port::{Port, Words};
pub use preview::{Stored, accesses, preview_accesses};

pub fn execute(
    it: &Instruction,
    (segment, transfer): (Segment, Transfer),
    wave: &mut Wave,
    lds: &mut [u8],
    memory: &mut impl Memory,
) -> Result<(), Fault> {
    if it.modifiers.memory.lds || it.modifiers.memory.gds {
        return Err(super::unimplemented(it));
    }
    let port = &mut Port { wave, lds, memory };
    if let Segment::Scalar | Segment::ScalarBuffer = segment {
        return uniform::execute(it, (segment, transfer), port);
    }
    let places = |port: &Port<_>, size| {
        Places::of(it, segment, it.immediate, size, port.wave).map(|all| port.confine(all))
    };
    let result = match transfer {
        Transfer::Load(width) => load(it, width, &places(port, width.bytes())?, port),
        Transfer::Store(width) => store(it, width, &places(port, width.bytes())?, port),
        Transfer::Atomic(op, of) => {
            update(it, op, of, &places(port, of.bits() as usize / 8)?, port)
        }
        Transfer::LoadPair(stride)
        | Transfer::StorePair(stride)
        | Transfer::ExchangePair(stride) => pair(it, stride, kind_of(transfer), port),
    };
    // Functions save registers with `exec` inverted or full, so the lanes that overflow the stack
    // there need not be those that made the call.
    let is_spill = matches!(segment, Segment::Buffer | Segment::Scratch) && !it.address().is_some();
    result.map_err(
        |fault| if is_spill { Fault { lanes: LaneMask::default(), ..fault } } else { fault },
    )
}

fn load(
    it: &Instruction,
    width: Width,
    places: &Places,
    port: &mut Port<impl Memory>,
) -> Result<(), Fault> {
    port.check(places, AccessKind::Read)?;
    let mut words = [[0; LANES]; 4];
    port.load(places, &mut words)?;
    port.observe(places, AccessKind::Read);
    if let Width::Narrow { bytes, signed, part } = width {
        let (old, (low, size)) = (port.wave.row(it.dst, 0), part.field());
        let (written, loaded) = ((ones(size) << low) as u32, words[0]);
        words[0] = each(|lane| {
            let value = field(loaded[lane].into(), 0, 8 * u32::from(bytes), signed) as u32;
            value << low & written | old[lane] & !written
        });
    }
    set_words(port.wave, it.dst, 0, &words[..width.registers().into()]);
    Ok(())
}

fn store(
    it: &Instruction,
    width: Width,
    places: &Places,
    port: &mut Port<impl Memory>,
) -> Result<(), Fault> {
    port.check(places, AccessKind::Write)?;
    let words = stored_words(it, width, port.wave);
    port.observe(places, AccessKind::Write);
    port.store(places, &words);
    Ok(())
}

#[inline]
fn stored_words(it: &Instruction, width: Width, wave: &Wave) -> Words {
    let mut words = words(wave, it.data());
    if let Width::Narrow { part: Select::Half(1), .. } = width {
        words[0] = map(&words[0], |word| word >> 16);
    }
    words
}

fn update(
    it: &Instruction,
    op: Atomic,
    of: Type,
    places: &Places,
    port: &mut Port<impl Memory>,
) -> Result<(), Fault> {
    port.check(places, AccessKind::Update)?;
    let (data, count) = (words(port.wave, it.data()), usize::from(of.registers()));
    let second = if it.data().count() > of.registers() {
        [data[count], data[count + 1], data[0], data[0]]
    } else {
        words(port.wave, it.second_data())
    };
    let value = |words: &Words, lane: usize| join(words[0][lane], words[1][lane]) & ones(of.bits());
    port.observe(places, AccessKind::Update);
    let addend = |lane| atomic::addend(op, of, value(&data, lane));
    let old = port.update(places, addend, |lane, old| {
        atomic::apply(op, of, old, [value(&data, lane), value(&second, lane)])
    });
    let old = [map(&old, |value| value as u32), map(&old, |value| (value >> 32) as u32)];
    set_words(port.wave, it.dst, 0, &old[..count]);
    Ok(())
}

fn kind_of(transfer: Transfer) -> AccessKind {
    match transfer {
        Transfer::Load(_) | Transfer::LoadPair(_) => AccessKind::Read,
        Transfer::Store(_) | Transfer::StorePair(_) => AccessKind::Write,
        Transfer::Atomic(..) | Transfer::ExchangePair(_) => AccessKind::Update,
    }
}

/// Where the first or the second of a pair of transfers goes.
#[inline]
fn pair_places(it: &Instruction, stride: u8, half: u8, wave: &Wave) -> Result<Places, Fault> {
    let size = 4 * i32::from(it.data().count().max(it.dst.count() / 2));
    let offset = (it.immediate >> (8 * half) & 0xff) * i32::from(stride) * size;
    Places::of(it, Segment::Shared, offset, size as usize, wave)
}

/// Two transfers in shared memory.
fn pair(
    it: &Instruction,
    stride: u8,
    kind: AccessKind,
    port: &mut Port<impl Memory>,
) -> Result<(), Fault> {
    let places = [pair_places(it, stride, 0, port.wave)?, pair_places(it, stride, 1, port.wave)?];
    let places = places.map(|all| port.confine(all));
    let count = places[0].size / 4;
    places.iter().try_for_each(|places| port.check(places, kind))?;

    let mut old = [[[0; LANES]; 4]; 2];
    for ((places, old), data) in places.iter().zip(&mut old).zip([it.data(), it.second_data()]) {
        port.observe(places, kind);
        if kind != AccessKind::Write {
            port.load(places, old)?;
        }
        if kind != AccessKind::Read {
            port.store(places, &words(port.wave, data));
        }
    }
    set_words(port.wave, it.dst, 0, &old[0][..count]);
    set_words(port.wave, it.dst, count, &old[1][..count]);
    Ok(())
}

#[inline]
fn words(wave: &Wave, operand: Operand) -> Words {
    let mut words = [[0; LANES]; 4];
    for (word, row) in words.iter_mut().enumerate().take(operand.count().into()) {
        *row = wave.row(operand, word);
    }
    words
}

fn set_words(wave: &mut Wave, operand: Operand, first: usize, rows: &[Row]) {
    for (row, word) in rows.iter().zip(first..) {
        wave.set_row(operand, word, row, wave.exec().0);
    }
}
