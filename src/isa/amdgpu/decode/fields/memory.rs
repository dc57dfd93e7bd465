//! The encodings of memory instructions.

use super::super::instruction::{Encoding, Instruction, MemoryFlags, Operand, scalar};
use super::super::op::{Op, Program, Segment, Transfer, Type};
use super::super::operand::{source, vector_registers};
use super::Fields;
use crate::isa::amdgpu::target::Family;
use crate::isa::amdgpu::target::Generation::{Gfx9, Gfx10, Gfx11};

/// The scalar base that says that there is none. From gfx10 `null` does so.
const NO_BASE: u32 = 0x7f;

/// The places of the `glc`, `slc` and `dlc` bits.
type CacheBits = [Option<usize>; 3];

impl Fields {
    pub fn smem(self, it: &mut Instruction) -> Option<()> {
        let cache = match self.generation() {
            Gfx9 => [Some(16), None, None],
            Gfx10 => [Some(16), None, Some(14)],
            _ => [Some(14), None, Some(13)],
        };
        self.set_cache_flags(it, cache);
        it.dst = self.scalars(self.get(6, 7), it.dst_type)?;
        let Op::Memory(segment, _) = it.op else { return Some(()) };
        let (is_buffer, is_gfx9) = (segment == Segment::ScalarBuffer, self.generation() == Gfx9);
        it.src[1] = self.scalars(self.get(6, 7), it.src_types[1])?;
        it.src[2] = self.scalars(2 * self.get(0, 6), Type::Words(if is_buffer { 4 } else { 2 }))?;
        let has_immediate = if is_gfx9 { self.flag(17) } else { self.get(32, 21) != 0 };
        if has_immediate {
            it.immediate = if is_buffer { self.get(32, 20) as i32 } else { self.signed(32, 21) };
            it.modifiers.memory.offset = true;
        }
        if !is_gfx9 || self.flag(14) {
            it.src[3] = self.scalars(self.get(57, 7), Type::U32)?;
        } else if !has_immediate {
            it.src[3] = self.scalars(self.get(32, 7), Type::U32)?;
        }
        if has_immediate && it.src[3] == Operand::Computed(scalar::NULL) {
            it.src[3] = Operand::None;
        }
        Some(())
    }

    pub fn ds(self, it: &mut Instruction) -> Option<()> {
        let gds_bit = if self.generation() == Gfx9 { 16 } else { 17 };
        it.immediate = self.get(0, 16) as i32;
        // From gfx90a, CDNA has no global data share, only its barriers.
        let has_gds =
            !self.target.has_unified_registers() || it.op == Op::Program(Program::GridBarrier);
        it.modifiers.memory.gds = has_gds && self.flag(gds_bit);
        it.dst = self.data(56, it.dst_type, 25)?;
        it.src[0] = match it.op {
            Op::Program(_) => self.data(32, it.src_types[0], 25)?,
            _ => vector_registers(self.get(32, 8), it.src_types[0], false)?,
        };
        it.src[1] = self.data(40, it.src_types[1], 25)?;
        it.src[2] = self.data(48, it.src_types[2], 25)?;
        Some(())
    }

    pub fn flat(self, it: &mut Instruction) -> Option<()> {
        let (generation, encoding) = (self.generation(), it.encoding);
        let cache = match generation {
            Gfx9 => [Some(16), Some(17), self.target.has_unified_registers().then_some(25)],
            Gfx10 => [Some(16), Some(17), Some(12)],
            _ => [Some(14), Some(15), Some(13)],
        };
        self.set_cache_flags(it, cache);
        it.modifiers.memory.lds = !self.target.has_architected_scratch() && self.flag(13);
        let has_base = encoding != Encoding::Flat && self.has_base();
        let used = |is_used| if is_used { Type::U32 } else { Type::Void };
        let (address, base) = match encoding {
            Encoding::Scratch => (used(self.has_vector_address(encoding)), used(has_base)),
            _ if has_base => (Type::U32, Type::U64),
            _ => (Type::U64, Type::Void),
        };
        let width = if generation == Gfx10 { 12 } else { 13 };
        it.immediate = match encoding {
            Encoding::Flat => self.get(0, 12) as i32,
            _ => self.signed(0, width),
        };
        if !it.modifiers.memory.lds {
            it.dst = self.data(56, it.dst_type, 55)?;
        }
        it.src[0] = vector_registers(self.get(32, 8), address, false)?;
        it.src[1] = self.data(40, it.src_types[1], 55)?;
        it.src[2] = self.scalars(self.get(48, 7), base)?;
        Some(())
    }

    /// Whether an access to a buffer or to scratch memory has an address in vector registers.
    #[inline]
    pub fn has_vector_address(self, encoding: Encoding) -> bool {
        match (encoding, self.generation()) {
            (Encoding::Mubuf | Encoding::Mtbuf, _) => self.get(self.offset_bit(), 2) != 0,
            (Encoding::Scratch, Gfx9) if self.target.family() == Family::Gfx940 => self.flag(13),
            (Encoding::Scratch, Gfx9) => !self.has_base(),
            (Encoding::Scratch, Gfx10) => self.has_null_base(),
            (Encoding::Scratch, _) => self.flag(55),
            _ => false,
        }
    }

    fn has_base(self) -> bool {
        self.get(48, 7) != NO_BASE && !self.has_null_base()
    }

    fn has_null_base(self) -> bool {
        self.scalars(self.get(48, 7), Type::U32) == Some(Operand::Computed(scalar::NULL))
    }

    /// Says that a buffer's vector address has an offset. The next says that it has an index.
    fn offset_bit(self) -> usize {
        if self.generation() == Gfx11 { 54 } else { 12 }
    }

    pub fn buffer(self, it: &mut Instruction) -> Option<()> {
        let (generation, is_typed) = (self.generation(), it.encoding == Encoding::Mtbuf);
        let scope = self.target.has_unified_registers().then_some(15);
        let cache = match generation {
            Gfx9 if is_typed => [Some(14), Some(54), None],
            Gfx9 => [Some(14), Some(17), scope],
            Gfx10 => [Some(14), Some(54), Some(15)],
            _ => [Some(14), Some(12), Some(13)],
        };
        self.set_cache_flags(it, cache);
        if let Op::Program(_) = it.op {
            return Some(());
        }
        let status_bit = if generation == Gfx11 { 53 } else { 55 };
        let flags = MemoryFlags {
            offset: self.flag(self.offset_bit()),
            indexed: self.flag(self.offset_bit() + 1),
            lds: !is_typed && generation != Gfx11 && self.flag(16),
            format: if is_typed { self.get(19, 7) as u8 } else { 0 },
            ..it.modifiers.memory
        };
        // Unless it picks accumulators, this bit asks for the status of a partly resident texture.
        if self.flag(status_bit) && !self.target.has_unified_registers() {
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
        it.src[2] = self.scalars(4 * self.get(48, 5), Type::Words(4))?;
        it.src[3] = source(self.target, self.get(56, 8), Type::U32, None)?;
        Some(())
    }

    /// An atomic has a result only if its `glc` bit is set.
    fn set_cache_flags(self, it: &mut Instruction, bits: CacheBits) {
        let flags = &mut it.modifiers.memory;
        [flags.glc, flags.slc, flags.dlc] = bits.map(|bit| bit.is_some_and(|bit| self.flag(bit)));
        if matches!(it.op, Op::Memory(_, Transfer::Atomic(..))) && !flags.glc {
            it.dst_type = Type::Void;
        }
    }

    fn data(self, low: usize, of: Type, accumulator_bit: usize) -> Option<Operand> {
        let accumulator = self.target.has_unified_registers() && self.flag(accumulator_bit);
        vector_registers(self.get(low, 8), of, accumulator)
    }
}
