//! The encodings of the vector unit.

use super::super::instruction::{
    Broadcast, Dpp, DppControl, Encoding, Instruction, Operand, Unused,
};
use super::super::op::{Element, Op, Select, Type, Vector};
use super::super::operand::{LITERAL, scalar_registers, source, vector_registers};
use super::super::table::Form;
use super::fields::Fields;
use crate::isa::amdgpu::target::Target;

/// First sources that announce a second word of modifiers.
pub const SDWA: u32 = 249;
pub const DPP: u32 = 250;

/// What a register number gains to become the source number of a vector register.
const VECTOR: u32 = 256;

const SCALES: [i8; 4] = [0, 1, 2, -1];

impl Fields {
    pub fn short_vector(self, encoding: Encoding, opcode: u32) -> Option<Instruction> {
        let mut it = self.begin(encoding, opcode)?;
        it.has_both_lengths = has_both_lengths(&it);
        let mut numbers = [self.get(0, 9), VECTOR + self.get(9, 8), LITERAL];
        let mut literal = self.literal();
        if is_comparison(&it) || matches!(it.form, Form::MaskOut | Form::MaskInOut) {
            it.mask_dst = Operand::VCC;
        }
        match it.form {
            Form::LiteralFactor => numbers.swap(1, 2),
            Form::MaskIn | Form::MaskInOut => numbers[2] = super::super::scalar::VCC.into(),
            _ => {}
        }
        if let SDWA | DPP = numbers[0] {
            let is_sdwa = numbers[0] == SDWA;
            (numbers[0], literal) = (VECTOR + self.get(32, 8), None);
            if is_sdwa {
                numbers[0] &= !(VECTOR * self.get(55, 1));
                numbers[1] &= !(VECTOR * self.get(63, 1));
                self.sdwa(&mut it)?;
            } else {
                self.dpp(&mut it)?;
            }
        }
        set_operands(&mut it, self.get(17, 8), numbers, literal)?;
        // Of the 16-bit operations, those that multiply and add keep the high half.
        if it.op == Op::Vector(Vector::Mad) && it.encoding != Encoding::Sdwa {
            keep_other_half(&mut it, false);
        }
        Some(it)
    }

    fn sdwa(self, it: &mut Instruction) -> Option<()> {
        let select = |low| match self.get(low, 3) as u8 {
            byte @ 0..4 => Some(Select::Byte(byte)),
            half @ 4..6 => Some(Select::Half(half - 4)),
            6 => Some(Select::Whole),
            _ => None,
        };
        if !it.has_both_lengths || it.src_types[..2].iter().any(|of| of.registers() > 1) {
            return None;
        }
        it.encoding = Encoding::Sdwa;
        for (index, low) in [48, 56].into_iter().enumerate() {
            if it.src_types[index] != Type::Void {
                set_sign_modifiers(it, index, self.flag(low + 4), self.flag(low + 5));
                it.modifiers.src[index].select = select(low)?;
                it.modifiers.src[index].sign_extend = self.flag(low + 3);
            }
        }
        if !is_comparison(it) {
            let result = &mut it.modifiers.result;
            result.select = select(40)?;
            result.unused = *[Unused::Zero, Unused::SignExtend, Unused::Preserve]
                .get(self.get(43, 2) as usize)?;
            result.clamp = self.flag(45);
            result.scale = SCALES[self.get(46, 2) as usize];
        } else if self.flag(47) {
            it.mask_dst = scalar_registers(self.get(40, 7), Type::U64)?;
        }
        Some(())
    }

    fn dpp(self, it: &mut Instruction) -> Option<()> {
        let count = self.get(40, 4) as u8;
        let control = match self.get(40, 9) {
            pattern @ 0..=0xff => DppControl::QuadPermute(pattern as u8),
            0x101..=0x10f => DppControl::RowShiftLeft(count),
            0x111..=0x11f => DppControl::RowShiftRight(count),
            0x121..=0x12f => DppControl::RowRotateRight(count),
            0x130 => DppControl::WaveShiftLeft,
            0x134 => DppControl::WaveRotateLeft,
            0x138 => DppControl::WaveShiftRight,
            0x13c => DppControl::WaveRotateRight,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 => DppControl::Broadcast15,
            0x143 => DppControl::Broadcast31,
            0x150..=0x15f if self.target == Target::GFX90A => DppControl::RowBroadcast(count),
            _ => return None,
        };
        it.encoding = Encoding::Dpp;
        it.modifiers.dpp = Some(Dpp {
            control,
            row_mask: self.get(60, 4) as u8,
            bank_mask: self.get(56, 4) as u8,
            zero_fill: self.flag(51),
        });
        set_sign_modifiers(it, 0, self.flag(52), self.flag(53));
        set_sign_modifiers(it, 1, self.flag(54), self.flag(55));
        it.has_both_lengths.then_some(())
    }

    fn long_sources(self) -> [u32; 3] {
        [self.get(32, 9), self.get(41, 9), self.get(50, 9)]
    }

    pub fn vop3(self) -> Option<Instruction> {
        let mut it = match self.get(16, 10) {
            opcode @ 0..256 => self.begin(Encoding::Vopc, opcode),
            opcode @ 256..320 => self.begin(Encoding::Vop2, opcode - 256),
            opcode @ 320..448 => self.begin(Encoding::Vop1, opcode - 320),
            opcode => self.begin(Encoding::Vop3, opcode),
        }?;
        if it.encoding != Encoding::Vop3 {
            it.has_both_lengths = has_both_lengths(&it).then_some(true)?;
            it.encoding = Encoding::Vop3;
        }
        set_operands(&mut it, self.get(0, 8), self.long_sources(), None)?;

        let has_mask = matches!(it.form, Form::MaskOut | Form::MaskInOut);
        if has_mask {
            it.mask_dst = scalar_registers(self.get(8, 7), Type::U64)?;
        } else if is_comparison(&it) {
            it.mask_dst = scalar_registers(self.get(0, 8), Type::U64)?;
        }
        for index in 0..it.written_sources() {
            let abs = !has_mask && self.flag(8 + index);
            set_sign_modifiers(&mut it, index, self.flag(61 + index), abs);
            if it.form == Form::Halves && self.flag(11 + index) {
                it.modifiers.src[index].select = Select::Half(1);
            }
        }
        it.modifiers.result.clamp = self.flag(15);
        it.modifiers.result.scale = SCALES[self.get(59, 2) as usize];
        if it.form == Form::Halves {
            keep_other_half(&mut it, self.flag(14));
        } else if it.op == Op::Vector(Vector::Mad) && it.form == Form::Accumulate {
            keep_other_half(&mut it, false);
        }
        Some(it)
    }

    pub fn vop3p(self) -> Option<Instruction> {
        let mut it = self.begin(Encoding::Vop3p, self.get(16, 7))?;
        if let Op::Matrix(matrix) = it.op {
            return self.matrix(it, matrix.element);
        }
        let is_mixed = it.op == Op::Vector(Vector::FmaMixed);
        for (index, high_bit) in [59, 60, 14].into_iter().enumerate().take(it.written_sources()) {
            let modifiers = &mut it.modifiers.src[index];
            modifiers.select = Select::Half(self.flag(11 + index).into());
            modifiers.neg = self.flag(61 + index);
            if is_mixed {
                modifiers.abs = self.flag(8 + index);
                it.src_types[index] = if self.flag(high_bit) { Type::F16 } else { Type::F32 };
            } else {
                modifiers.select_high = Select::Half(self.flag(high_bit).into());
                modifiers.neg_high = self.flag(8 + index);
            }
        }
        it.modifiers.result.clamp = self.flag(15);
        if it.op == Op::Vector(Vector::Move) {
            it.modifiers = Default::default();
        }
        let is_high = it.form == Form::ToHighHalf;
        keep_other_half(&mut it, is_high);
        set_operands(&mut it, self.get(0, 8), self.long_sources(), None)?;
        Some(it)
    }

    fn matrix(self, mut it: Instruction, element: Element) -> Option<Instruction> {
        let sums_are_accumulators = self.flag(15);
        it.dst = vector_registers(self.get(0, 8), it.dst_type, sums_are_accumulators)?;
        let in_accumulators = [self.flag(59), self.flag(60), sums_are_accumulators];
        for (index, number) in self.long_sources().into_iter().enumerate() {
            it.src[index] = match number.checked_sub(VECTOR) {
                Some(first) => vector_registers(first, it.src_types[index], in_accumulators[index]),
                None if index == 2 && number >= 128 => source(
                    number,
                    if element == Element::F64 { Type::F64 } else { Type::F32 },
                    None,
                ),
                None => None,
            }?;
        }
        it.modifiers.broadcast = Broadcast {
            cbsz: self.get(8, 3) as u8,
            abid: self.get(11, 4) as u8,
            blgp: self.get(61, 3) as u8,
        };
        Some(it)
    }
}

fn is_comparison(it: &Instruction) -> bool {
    matches!(it.op, Op::Compare(_) | Op::CompareExec(_))
}

/// Whether an instruction of a short encoding also has the long ones.
fn has_both_lengths(it: &Instruction) -> bool {
    use Form::*;
    it.op != Op::ReadFirstLane
        && !matches!(it.form, Short | Literal | LiteralFactor | AmongAccumulators)
}

fn set_operands(it: &mut Instruction, dst: u32, src: [u32; 3], literal: Option<u32>) -> Option<()> {
    let to_accumulator = matches!(it.form, Form::ToAccumulator | Form::AmongAccumulators);
    it.dst = match it.op {
        Op::ReadLane | Op::ReadFirstLane => scalar_registers(dst, it.dst_type)?,
        _ => vector_registers(dst, it.dst_type, to_accumulator)?,
    };
    for (index, number) in src.into_iter().enumerate().take(it.written_sources()) {
        it.src[index] = source(number, it.src_types[index], literal)?;
    }
    match it.form {
        Form::Accumulate => it.src[2] = it.dst,
        Form::FromAccumulator | Form::AmongAccumulators => {
            it.src[0] = vector_registers(src[0].checked_sub(VECTOR)?, Type::U32, true)?;
        }
        _ => {}
    }
    let is_vector = |index: usize| matches!(it.src[index], Operand::Vector { .. });
    let is_sound = match (it.op, it.form) {
        (Op::Swap, _) => is_vector(0),
        (Op::ReadLane, _) => !is_vector(1),
        (Op::WriteLane, _) => !is_vector(0) && !is_vector(1),
        (_, Form::MaskIn | Form::MaskInOut) => !is_vector(2),
        _ => true,
    };
    is_sound.then_some(())
}

/// `abs` and `neg` apply to floats, and to the values that `v_cndmask_b32` picks from.
fn set_sign_modifiers(it: &mut Instruction, index: usize, neg: bool, abs: bool) {
    let modifiers = &mut it.modifiers.src[index];
    if it.src_types[index].is_float() || (it.op == Op::Vector(Vector::Select) && index < 2) {
        (modifiers.neg, modifiers.abs) = (neg, abs);
    } else {
        let is_dot = matches!(it.op, Op::Vector(Vector::Dot(_)));
        modifiers.sign_extend = neg && it.form != Form::Halves && !is_dot;
    }
}

fn keep_other_half(it: &mut Instruction, writes_high: bool) {
    if it.dst_type.is_16_bit() {
        it.modifiers.result.select = Select::Half(writes_high.into());
        it.modifiers.result.unused = Unused::Preserve;
    }
}
