//! The scalar unit's accesses, which are all to global memory.

use super::super::bus::{AccessKind, Memory};
use super::super::rows::ones;
use super::super::wave::Wave;
use super::super::{LANES, unimplemented};
use super::address::{Places, Resource};
use super::atomic;
use super::port::Port;
use crate::isa::amdgpu::decode::{Instruction, Operand, Segment, Transfer};
use crate::isa::amdgpu::exec::fault::Fault;

pub fn execute(
    it: &Instruction,
    (segment, transfer): (Segment, Transfer),
    port: &mut Port<impl Memory>,
) -> Result<(), Fault> {
    let size = match transfer {
        Transfer::Load(width) | Transfer::Store(width) => width.bytes(),
        Transfer::Atomic(_, of) => of.bits() as usize / 8,
        _ => return Err(unimplemented(it)),
    };
    let kind = super::kind_of(transfer);
    let places = places(it, segment, kind, size, port.wave);
    let Places { addresses: [address, ..], size, global, .. } = places;

    let mut bytes = [0; 64];
    if size != 0 {
        if kind != AccessKind::Read {
            port.check(&places, kind)?;
            for (word, number) in bytes.as_chunks_mut().0.iter_mut().zip(numbers(it.data())) {
                *word = port.wave.scalar(number).to_le_bytes();
            }
        } else if !port.memory.read(address, &mut bytes[..size]) {
            return port.blame_global(global, &places, kind);
        }
        port.observe(&places, kind);
        match transfer {
            Transfer::Store(_) => port.memory.write(address, &bytes[..size]),
            Transfer::Atomic(op, of) => {
                let value = |at: usize| u64::from_le_bytes(std::array::from_fn(|n| bytes[at + n]));
                let arguments = [value(0), value(size)].map(|value| value & ones(of.bits()));
                let old = port
                    .memory
                    .update(address, size, None, |old| atomic::apply(op, of, old, arguments));
                bytes[..8].copy_from_slice(&old.to_le_bytes());
            }
            _ => {}
        }
    }
    for (word, number) in bytes.as_chunks().0.iter().zip(numbers(it.dst)) {
        port.wave.set_scalar(number, u32::from_le_bytes(*word));
    }
    Ok(())
}

#[inline]
pub fn places(
    it: &Instruction,
    segment: Segment,
    kind: AccessKind,
    mut size: usize,
    wave: &Wave,
) -> Places {
    let offset = wave.uniform(it.scalar_offset()).wrapping_add_signed(it.immediate.into());
    let mut base = wave.uniform(it.base());
    if segment == Segment::ScalarBuffer {
        // Words beyond the buffer's end read as zero and are not written.
        let resource = Resource::at(it.base(), wave);
        let room = (resource.records * resource.stride.max(1)).saturating_sub(offset) & !3;
        let is_cut = room < size as u64;
        (base, size) = (
            resource.base,
            if is_cut && kind == AccessKind::Update { 0 } else { size.min(room as usize) },
        );
    }
    let addresses = [base.wrapping_add(offset) & !3; LANES];
    Places { addresses, size, global: wave.exec().0.max(1), shared: 0, private: 0 }
}

fn numbers(operand: Operand) -> std::ops::Range<u16> {
    match operand {
        Operand::Scalar { first, count } => first..first + u16::from(count),
        _ => 0..0,
    }
}
