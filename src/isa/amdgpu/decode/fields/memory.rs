//! The encodings of memory instructions.

use super::super::encoding::Encoding;
use super::super::instruction::{Instruction, MemoryFlags, Operand, scalar};
use super::super::op::{Op, Segment, Transfer, Type};
use super::super::operand::{source, vector_registers};
use super::Fields;
use crate::isa::amdgpu::target::Family;
use crate::isa::amdgpu::target::Generation::{Gfx9, Gfx10, Gfx11};

/// The scalar base that says that there is none. From gfx10 `null` does so.
const NO_BASE: u32 = 0x7f;

/// The places of the `glc`, `slc` and `dlc` bits.
type CacheBits = [Option<usize>; 3];

pub fn smem(fields: Fields, it: &mut Instruction) -> Option<()> {
    let cache = match fields.generation() {
        Gfx9 => [Some(16), None, None],
        Gfx10 => [Some(16), None, Some(14)],
        _ => [Some(14), None, Some(13)],
    };
    set_cache_flags(fields, it, cache);
    it.dst = fields.scalars(fields.get(6, 7), it.dst_type)?;
    let Op::Memory(segment, _) = it.op else { return Some(()) };
    let (is_buffer, is_gfx9) = (segment == Segment::ScalarBuffer, fields.generation() == Gfx9);
    it.src[1] = fields.scalars(fields.get(6, 7), it.src_types[1])?;
    it.src[2] = fields.scalars(2 * fields.get(0, 6), Type::Words(if is_buffer { 4 } else { 2 }))?;
    let has_immediate = if is_gfx9 { fields.flag(17) } else { fields.get(32, 21) != 0 };
    if has_immediate {
        it.immediate = if is_buffer { fields.get(32, 20) as i32 } else { fields.signed(32, 21) };
        it.modifiers.memory.offset = true;
    }
    if !is_gfx9 || fields.flag(14) {
        it.src[3] = fields.scalars(fields.get(57, 7), Type::U32)?;
    } else if !has_immediate {
        it.src[3] = fields.scalars(fields.get(32, 7), Type::U32)?;
    }
    if has_immediate && it.src[3] == Operand::Computed(scalar::NULL) {
        it.src[3] = Operand::None;
    }
    Some(())
}

pub fn ds(fields: Fields, it: &mut Instruction) -> Option<()> {
    let gds_bit = if fields.generation() == Gfx9 { 16 } else { 17 };
    it.immediate = fields.get(0, 16) as i32;
    // From gfx90a, CDNA has no global data share, only its barriers.
    let has_gds = !fields.target.has_unified_registers() || it.is_grid_sync();
    it.modifiers.memory.gds = has_gds && fields.flag(gds_bit);
    it.dst = data(fields, 56, it.dst_type, 25)?;
    it.src[0] = match it.op {
        Op::Program(_) => data(fields, 32, it.src_types[0], 25)?,
        _ => vector_registers(fields.get(32, 8), it.src_types[0], false)?,
    };
    it.src[1] = data(fields, 40, it.src_types[1], 25)?;
    it.src[2] = data(fields, 48, it.src_types[2], 25)?;
    Some(())
}

pub fn flat(fields: Fields, it: &mut Instruction) -> Option<()> {
    let (generation, encoding) = (fields.generation(), it.encoding);
    let cache = match generation {
        Gfx9 => [Some(16), Some(17), fields.target.has_unified_registers().then_some(25)],
        Gfx10 => [Some(16), Some(17), Some(12)],
        _ => [Some(14), Some(15), Some(13)],
    };
    set_cache_flags(fields, it, cache);
    it.modifiers.memory.lds = !fields.target.has_architected_scratch() && fields.flag(13);
    let has_base = encoding != Encoding::Flat && has_base(fields);
    let used = |is_used| if is_used { Type::U32 } else { Type::Void };
    let (address, base) = match encoding {
        Encoding::Scratch => (used(has_vector_address(fields, encoding)), used(has_base)),
        _ if has_base => (Type::U32, Type::U64),
        _ => (Type::U64, Type::Void),
    };
    let width = if generation == Gfx10 { 12 } else { 13 };
    it.immediate = match encoding {
        Encoding::Flat => fields.get(0, 12) as i32,
        _ => fields.signed(0, width),
    };
    if !it.modifiers.memory.lds {
        it.dst = data(fields, 56, it.dst_type, 55)?;
    }
    it.src[0] = vector_registers(fields.get(32, 8), address, false)?;
    it.src[1] = data(fields, 40, it.src_types[1], 55)?;
    it.src[2] = fields.scalars(fields.get(48, 7), base)?;
    Some(())
}

/// Whether an access to a buffer or to scratch memory has an address in vector registers.
#[inline]
pub fn has_vector_address(fields: Fields, encoding: Encoding) -> bool {
    match (encoding, fields.generation()) {
        (Encoding::Mubuf | Encoding::Mtbuf, _) => fields.get(offset_bit(fields), 2) != 0,
        (Encoding::Scratch, Gfx9) if fields.target.family() == Family::Gfx940 => fields.flag(13),
        (Encoding::Scratch, Gfx9) => !has_base(fields),
        (Encoding::Scratch, Gfx10) => has_null_base(fields),
        (Encoding::Scratch, _) => fields.flag(55),
        _ => false,
    }
}

fn has_base(fields: Fields) -> bool {
    fields.get(48, 7) != NO_BASE && !has_null_base(fields)
}

fn has_null_base(fields: Fields) -> bool {
    fields.scalars(fields.get(48, 7), Type::U32) == Some(Operand::Computed(scalar::NULL))
}

/// Says that a buffer's vector address has an offset. The next says that it has an index.
fn offset_bit(fields: Fields) -> usize {
    if fields.generation() == Gfx11 { 54 } else { 12 }
}

pub fn buffer(fields: Fields, it: &mut Instruction) -> Option<()> {
    let (generation, is_typed) = (fields.generation(), it.encoding == Encoding::Mtbuf);
    let scope = fields.target.has_unified_registers().then_some(15);
    let cache = match generation {
        Gfx9 if is_typed => [Some(14), Some(54), None],
        Gfx9 => [Some(14), Some(17), scope],
        Gfx10 => [Some(14), Some(54), Some(15)],
        _ => [Some(14), Some(12), Some(13)],
    };
    set_cache_flags(fields, it, cache);
    if let Op::Program(_) = it.op {
        return Some(());
    }
    let status_bit = if generation == Gfx11 { 53 } else { 55 };
    let flags = MemoryFlags {
        offset: fields.flag(offset_bit(fields)),
        indexed: fields.flag(offset_bit(fields) + 1),
        lds: !is_typed && generation != Gfx11 && fields.flag(16),
        format: if is_typed { fields.get(19, 7) as u8 } else { 0 },
        ..it.modifiers.memory
    };
    // Unless it picks accumulators, this bit asks for the status of a partly resident texture.
    if fields.flag(status_bit) && !fields.target.has_unified_registers() {
        return None;
    }
    it.modifiers.memory = flags;
    it.immediate = fields.get(0, 12) as i32;
    if !flags.lds {
        it.dst = data(fields, 40, it.dst_type, 55)?;
    }
    let address = Type::Words(u8::from(flags.offset) + u8::from(flags.indexed));
    it.src[0] = vector_registers(fields.get(32, 8), address, false)?;
    it.src[1] = data(fields, 40, it.src_types[1], 55)?;
    it.src[2] = fields.scalars(4 * fields.get(48, 5), Type::Words(4))?;
    it.src[3] = source(fields.target, fields.get(56, 8), Type::U32, None)?;
    Some(())
}

/// An atomic has a result only if its `glc` bit is set.
fn set_cache_flags(fields: Fields, it: &mut Instruction, bits: CacheBits) {
    let flags = &mut it.modifiers.memory;
    [flags.glc, flags.slc, flags.dlc] = bits.map(|bit| bit.is_some_and(|bit| fields.flag(bit)));
    if matches!(it.op, Op::Memory(_, Transfer::Atomic(..))) && !flags.glc {
        it.dst_type = Type::Void;
    }
}

fn data(fields: Fields, low: usize, of: Type, accumulator_bit: usize) -> Option<Operand> {
    let accumulator = fields.target.has_unified_registers() && fields.flag(accumulator_bit);
    vector_registers(fields.get(low, 8), of, accumulator)
}
