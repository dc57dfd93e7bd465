//! The encodings of memory instructions.

use super::super::instruction::{Encoding, Instruction, MemoryFlags, Operand};
use super::super::op::{Op, Program, Segment, Transfer, Type};
use super::super::operand::{scalar_registers, source, vector_registers};
use super::fields::Fields;
use crate::isa::amdgpu::target::Target;

/// In place of a scalar base, says that there is none.
const NO_BASE: u32 = 0x7f;

impl Fields {
    pub fn smem(self) -> Option<Instruction> {
        let mut it = self.begin_memory(Encoding::Smem, self.get(18, 8), 16)?;
        it.dst = scalar_registers(self.get(6, 7), it.dst_type)?;
        let Op::Memory(segment, _) = it.op else { return Some(it) };
        let is_buffer = segment == Segment::ScalarBuffer;
        it.src[1] = scalar_registers(self.get(6, 7), it.src_types[1])?;
        it.src[2] =
            scalar_registers(2 * self.get(0, 6), Type::Words(if is_buffer { 4 } else { 2 }))?;
        let has_immediate = self.flag(17);
        if has_immediate {
            it.immediate = if is_buffer { self.get(32, 20) as i32 } else { self.signed(32, 21) };
            it.modifiers.memory.offset = true;
        }
        if self.flag(14) {
            it.src[3] = scalar_registers(self.get(57, 7), Type::U32)?;
        } else if !has_immediate {
            it.src[3] = scalar_registers(self.get(32, 7), Type::U32)?;
        }
        Some(it)
    }

    pub fn ds(self) -> Option<Instruction> {
        let mut it = self.begin(Encoding::Ds, self.get(17, 8))?;
        it.immediate = self.get(0, 16) as i32;
        // gfx90a has no global data share, only its barriers.
        let has_gds = self.target != Target::GFX90A || it.op == Op::Program(Program::GridBarrier);
        it.modifiers.memory.gds = has_gds && self.flag(16);
        it.dst = self.data(56, it.dst_type, 25)?;
        it.src[0] = match it.op {
            Op::Program(_) => self.data(32, it.src_types[0], 25)?,
            _ => vector_registers(self.get(32, 8), it.src_types[0], false)?,
        };
        it.src[1] = self.data(40, it.src_types[1], 25)?;
        it.src[2] = self.data(48, it.src_types[2], 25)?;
        Some(it)
    }

    pub fn flat(self, encoding: Encoding) -> Option<Instruction> {
        let mut it = self.begin_memory(encoding, self.get(18, 7), 16)?;
        it.modifiers.memory.slc = self.flag(17);
        it.modifiers.memory.lds = self.flag(13);
        let has_base = encoding != Encoding::Flat && self.get(48, 7) != NO_BASE;
        let (address, base) = match (encoding, has_base) {
            (Encoding::Scratch, true) => (Type::Void, Type::U32),
            (Encoding::Scratch, false) => (Type::U32, Type::Void),
            (_, true) => (Type::U32, Type::U64),
            (_, false) => (Type::U64, Type::Void),
        };
        it.immediate = match encoding {
            Encoding::Flat => self.get(0, 12) as i32,
            _ => self.signed(0, 13),
        };
        if !it.modifiers.memory.lds {
            it.dst = self.data(56, it.dst_type, 55)?;
        }
        it.src[0] = vector_registers(self.get(32, 8), address, false)?;
        it.src[1] = self.data(40, it.src_types[1], 55)?;
        it.src[2] = scalar_registers(self.get(48, 7), base)?;
        Some(it)
    }

    pub fn buffer(self, encoding: Encoding) -> Option<Instruction> {
        let is_typed = encoding == Encoding::Mtbuf;
        let opcode = if is_typed { self.get(15, 4) } else { self.get(18, 7) };
        let mut it = self.begin_memory(encoding, opcode, 14)?;
        if let Op::Program(_) = it.op {
            return Some(it);
        }
        let flags = MemoryFlags {
            offset: self.flag(12),
            indexed: self.flag(13),
            slc: self.flag(if is_typed { 54 } else { 17 }),
            lds: !is_typed && self.flag(16),
            format: if is_typed { self.get(19, 7) as u8 } else { 0 },
            ..it.modifiers.memory
        };
        // Without accumulators, this bit asks for the status of a partly resident texture.
        if self.flag(55) && !self.target.has_accumulators() {
            return None;
        }
        it.modifiers.memory = flags;
        it.immediate = self.get(0, 12) as i32;
        if !flags.lds {
            it.dst = self.data(40, it.dst_type, 55)?;
        }
        let address = Type::Words(u8::from(flags.offset) + u8::from(flags.indexed));
        it.src[0] = vector_registers(self.get(32, 8), address, false)?;
        it.src[1] = self.data(40, it.src_types[1], 55)?;
        it.src[2] = scalar_registers(4 * self.get(48, 5), Type::Words(4))?;
        it.src[3] = source(self.get(56, 8), Type::U32, None)?;
        Some(it)
    }

    /// An atomic has a result only if its `glc` bit is set.
    fn begin_memory(self, encoding: Encoding, opcode: u32, glc_bit: usize) -> Option<Instruction> {
        let mut it = self.begin(encoding, opcode)?;
        it.modifiers.memory.glc = self.flag(glc_bit);
        if matches!(it.op, Op::Memory(_, Transfer::Atomic(..))) && !self.flag(glc_bit) {
            it.dst_type = Type::Void;
        }
        Some(it)
    }

    fn data(self, low: usize, of: Type, accumulator_bit: usize) -> Option<Operand> {
        let accumulator = self.target.has_accumulators() && self.flag(accumulator_bit);
        vector_registers(self.get(low, 8), of, accumulator)
    }
}
