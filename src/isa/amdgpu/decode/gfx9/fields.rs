//! Tells the encodings apart, and decodes the scalar unit's.

use super::super::instruction::{Encoding, Instruction, Operand};
use super::super::op::{Op, Program, Type};
use super::super::operand::{LITERAL, scalar_registers, source};
use super::super::table::{Form, Table};
use super::vector_fields::{DPP, SDWA};
use crate::isa::amdgpu::target::Target;

/// An instruction's bits. Each decoding method answers `None` to an unknown opcode or operand.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub target: Target,
    bits: u64,
}

/// `None` stands for exports, images and interpolation, and for what is no encoding at all.
fn encoding(word: u32) -> Option<Encoding> {
    Some(match word >> 23 {
        0x000..0x0f8 => Encoding::Vop2,
        0x0f8..0x0fc => Encoding::Vopc,
        0x0fc..0x100 => Encoding::Vop1,
        0x100..0x160 => Encoding::Sop2,
        0x160..0x17d => Encoding::Sopk,
        0x17d => Encoding::Sop1,
        0x17e => Encoding::Sopc,
        0x17f => Encoding::Sopp,
        0x180..0x188 => Encoding::Smem,
        0x1a0..0x1a7 => Encoding::Vop3,
        0x1a7 => Encoding::Vop3p,
        0x1b0..0x1b8 => Encoding::Ds,
        0x1b8..0x1c0 => {
            *[Encoding::Flat, Encoding::Scratch, Encoding::Global].get(word as usize >> 14 & 3)?
        }
        0x1c0..0x1c8 => Encoding::Mubuf,
        0x1d0..0x1d8 => Encoding::Mtbuf,
        _ => return None,
    })
}

pub fn length(target: Target, word: u32) -> usize {
    let fields = Fields { target, bits: word.into() };
    let is_literal = |low| fields.get(low, 8) == LITERAL;
    let always_literal = |encoding, opcode| {
        let row = Table::of(target).get(encoding, opcode);
        row.is_some_and(|row| matches!(row.form, Form::Literal | Form::LiteralFactor))
    };
    let is_extended = matches!(fields.get(0, 9), LITERAL | SDWA | DPP);
    let is_long = match encoding(word) {
        Some(Encoding::Sop1) => is_literal(0),
        Some(Encoding::Sop2 | Encoding::Sopc) => is_literal(0) || is_literal(8),
        Some(Encoding::Sopk) => always_literal(Encoding::Sopk, fields.get(23, 5)),
        Some(Encoding::Sopp) => false,
        Some(Encoding::Vop1 | Encoding::Vopc) => is_extended,
        Some(Encoding::Vop2) => is_extended || always_literal(Encoding::Vop2, fields.get(25, 6)),
        Some(_) => true,
        // Exports and images.
        None => matches!(word >> 26, 0x31 | 0x3c),
    };
    if is_long { 8 } else { 4 }
}

/// `bits` holds both words of a long instruction.
pub fn decode(target: Target, bits: u64) -> Option<Instruction> {
    let fields = Fields { target, bits };
    match encoding(bits as u32)? {
        encoding @ Encoding::Sop1 => fields.scalar(encoding, fields.get(8, 8)),
        encoding @ Encoding::Sop2 => fields.scalar(encoding, fields.get(23, 7)),
        encoding @ Encoding::Sopc => fields.scalar(encoding, fields.get(16, 7)),
        Encoding::Sopk => fields.sopk(),
        Encoding::Sopp => fields.sopp(),
        encoding @ Encoding::Vop1 => fields.short_vector(encoding, fields.get(9, 8)),
        encoding @ Encoding::Vop2 => fields.short_vector(encoding, fields.get(25, 6)),
        encoding @ Encoding::Vopc => fields.short_vector(encoding, fields.get(17, 8)),
        Encoding::Vop3 => fields.vop3(),
        Encoding::Vop3p => fields.vop3p(),
        Encoding::Smem => fields.smem(),
        Encoding::Ds => fields.ds(),
        encoding @ (Encoding::Mubuf | Encoding::Mtbuf) => fields.buffer(encoding),
        encoding @ (Encoding::Flat | Encoding::Global | Encoding::Scratch) => fields.flat(encoding),
        Encoding::Sdwa | Encoding::Dpp => None,
    }
}

impl Fields {
    pub fn get(self, low: usize, width: u32) -> u32 {
        (self.bits >> low & ((1 << width) - 1)) as u32
    }

    pub fn signed(self, low: usize, width: u32) -> i32 {
        (self.get(low, width) << (32 - width)) as i32 >> (32 - width)
    }

    pub fn flag(self, bit: usize) -> bool {
        self.get(bit, 1) != 0
    }

    pub fn literal(self) -> Option<u32> {
        Some(self.get(32, 32))
    }

    /// The instruction with this opcode, as yet without operands.
    pub fn begin(self, encoding: Encoding, opcode: u32) -> Option<Instruction> {
        let row = Table::of(self.target).get(encoding, opcode)?;
        let [dst_type, src_types @ ..] = row.types;
        Some(Instruction {
            op: row.op,
            dst: Operand::None,
            mask_dst: Operand::None,
            src: [Operand::None; 4],
            dst_type,
            src_types,
            immediate: 0,
            modifiers: Default::default(),
            length: length(self.target, self.bits as u32) as u8,
            encoding,
            mnemonic: &row.name,
            form: row.form,
            has_both_lengths: false,
        })
    }

    fn scalar(self, encoding: Encoding, opcode: u32) -> Option<Instruction> {
        let mut it = self.begin(encoding, opcode)?;
        it.dst = scalar_registers(self.get(16, 7), it.dst_type)?;
        it.src[0] = source(self.get(0, 8), it.src_types[0], self.literal())?;
        it.src[1] = source(self.get(8, 8), it.src_types[1], self.literal())?;
        if it.op == Op::Program(Program::IndexOn) {
            it.immediate = self.get(8, 8) as i32;
        }
        Some(it)
    }

    fn sopk(self) -> Option<Instruction> {
        let mut it = self.begin(Encoding::Sopk, self.get(23, 5))?;
        let register = |of| scalar_registers(self.get(16, 7), of);
        let [first, second, _] = it.src_types;
        it.immediate =
            if second == Type::U32 { self.get(0, 16) as i32 } else { self.signed(0, 16) };
        let constant = Operand::Constant((it.immediate as u32).into());
        it.dst = register(it.dst_type)?;
        match it.op {
            Op::Scalar(_) if second == Type::Void => it.src[0] = constant,
            Op::Scalar(_) => [it.src[0], it.src[1]] = [register(first)?, constant],
            _ if it.form == Form::Literal => it.src[0] = source(LITERAL, first, self.literal())?,
            _ => it.src[0] = register(first)?,
        }
        Some(it)
    }

    fn sopp(self) -> Option<Instruction> {
        let mut it = self.begin(Encoding::Sopp, self.get(16, 7))?;
        it.immediate = match it.op {
            Op::Program(Program::Branch(_)) => self.signed(0, 16),
            _ => self.get(0, 16) as i32,
        };
        Some(it)
    }
}
