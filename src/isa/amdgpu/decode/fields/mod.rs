//! Where the fields lie in each generation's encodings. The scalar unit's are decoded here.

mod dual;
mod lanes;
mod layout;
mod memory;
mod vector;

use super::encoding::Encoding;
use super::instruction::{Glance, Instruction, Operand, mask_type};
use super::op::{Op, Program, Type};
use super::opcodes;
use super::operand::{LITERAL, scalar_registers, source};
use super::table::{Form, Table};
use crate::isa::amdgpu::target::{Generation, Target};

/// An instruction's bits. Each decoding method answers `None` to an unknown opcode or operand.
#[derive(Clone, Copy)]
pub struct Fields {
    target: Target,
    bits: u128,
}

impl Fields {
    /// Bytes that are missing count as zeros.
    #[inline]
    pub fn new(target: Target, bytes: &[u8]) -> Self {
        let gather = || bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let bits = bytes.first_chunk().map_or_else(gather, |first| u128::from_le_bytes(*first));
        Self { target, bits }
    }

    /// `available` is how many bytes there are.
    #[inline]
    pub fn decode(self, available: usize) -> Option<Instruction> {
        let encoding = self.encoding()?;
        let length = Some(self.length_in(Some(encoding))).filter(|length| *length <= available)?;
        let (listed_in, opcode) = self.opcode(encoding);
        let row = opcodes::of(self.target).get(listed_in, opcode)?;
        let mut it = Instruction::bare(self.target, listed_in, row, length as u8);
        self.truncate(length).operands(encoding, &mut it)?;
        Some(it)
    }

    /// The fields with zeros in place of all but the first `length` bytes.
    fn truncate(self, length: usize) -> Self {
        let unwanted = u128::MAX.checked_shl(8 * length as u32).unwrap_or(0);
        Self { bits: self.bits & !unwanted, ..self }
    }

    fn operands(self, encoding: Encoding, it: &mut Instruction) -> Option<()> {
        match encoding {
            Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc => self.scalar(it),
            Encoding::Sopk => self.sopk(it),
            Encoding::Sopp => self.sopp(it),
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc => self.short_vector(it),
            Encoding::Vop3 => self.vop3(it),
            Encoding::Vop3p => self.vop3p(it),
            Encoding::Vopd => dual::operands(self, it),
            Encoding::Smem => memory::smem(self, it),
            Encoding::Ds => memory::ds(self, it),
            Encoding::Mubuf | Encoding::Mtbuf => memory::buffer(self, it),
            Encoding::Flat | Encoding::Global | Encoding::Scratch => memory::flat(self, it),
            Encoding::Sdwa | Encoding::Dpp => None,
        }
    }

    /// `table` is the target's.
    #[inline]
    pub fn glance(self, table: &Table) -> Option<Glance> {
        let encoding = self.encoding()?;
        let (listed_in, opcode) = self.opcode(encoding);
        Some(Glance {
            op: table.get(listed_in, opcode)?.op,
            length: self.length_in(Some(encoding)) as u8,
            has_address: memory::has_vector_address(self, encoding),
        })
    }

    fn generation(self) -> Generation {
        self.target.generation()
    }

    fn get(self, low: usize, width: u32) -> u32 {
        (self.bits >> low & ((1 << width) - 1)) as u32
    }

    fn signed(self, low: usize, width: u32) -> i32 {
        (self.get(low, width) << (32 - width)) as i32 >> (32 - width)
    }

    fn flag(self, bit: usize) -> bool {
        self.get(bit, 1) != 0
    }

    fn scalars(self, number: u32, of: Type) -> Option<Operand> {
        scalar_registers(self.target, number, of)
    }

    /// The registers that hold a bit for each lane.
    fn mask(self, number: u32) -> Option<Operand> {
        self.scalars(number, mask_type(self.target))
    }

    fn scalar_source(self, number: u32, of: Type) -> Option<Operand> {
        source(self.target, number, of, Some(self.get(32, 32)))
    }

    fn scalar(self, it: &mut Instruction) -> Option<()> {
        it.dst = self.scalars(self.get(16, 7), it.dst_type)?;
        it.src[0] = self.scalar_source(self.get(0, 8), it.src_types[0])?;
        it.src[1] = self.scalar_source(self.get(8, 8), it.src_types[1])?;
        match (it.op, it.form) {
            (Op::Program(Program::IndexOn), _) => it.immediate = self.get(8, 8) as i32,
            (Op::Program(Program::Ask), _) => it.immediate = self.get(0, 8) as i32,
            (_, Form::Literal | Form::LiteralFactor) => {
                it.src[2] = self.scalar_source(LITERAL, Type::U32)?;
            }
            _ => {}
        }
        Some(())
    }

    fn sopk(self, it: &mut Instruction) -> Option<()> {
        let register = |of| self.scalars(self.get(16, 7), of);
        let [first, second, _] = it.src_types;
        it.immediate =
            if second == Type::U32 { self.get(0, 16) as i32 } else { self.signed(0, 16) };
        let constant = Operand::Constant((it.immediate as u32).into());
        it.dst = register(it.dst_type)?;
        match it.op {
            Op::Scalar(_) if second == Type::Void => it.src[0] = constant,
            Op::Scalar(_) => [it.src[0], it.src[1]] = [register(first)?, constant],
            _ if it.form == Form::Literal => it.src[0] = self.scalar_source(LITERAL, first)?,
            _ => it.src[0] = register(first)?,
        }
        Some(())
    }

    fn sopp(self, it: &mut Instruction) -> Option<()> {
        it.immediate = match it.op {
            Op::Program(Program::Branch(_)) => self.signed(0, 16),
            _ => self.get(0, 16) as i32,
        };
        Some(())
    }
}
