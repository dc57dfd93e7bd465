//! The encodings of the vector unit.

use super::super::encoding::Encoding;
use super::super::instruction::{Broadcast, Instruction, Operand, Unused, scalar};
use super::super::op::{Element, Op, Select, Type, Vector};
use super::super::operand::{LITERAL, source, vector_registers};
use super::super::table::Form;
use super::Fields;
use super::lanes::{self, Extension, SCALES, set_sign_modifiers};
use crate::isa::amdgpu::target::{Family, Generation};

/// What a register number gains to become the source number of a vector register.
pub const VECTOR: u32 = 256;
/// In gfx11's short encodings, this bit of a 16-bit operand's number picks the high half.
const HIGH_HALF: u32 = 128;

impl Fields {
    pub fn short_vector(self, it: &mut Instruction) -> Option<()> {
        it.has_both_lengths = has_both_lengths(it);
        it.modifiers.dpp = lanes::permutation(self, it.form);
        let (mut dst, mut numbers) = (self.get(17, 8), [self.get(0, 9), VECTOR + self.get(9, 8)]);
        let mut literal = Some(self.get(32, 32));
        if it.writes_mask() {
            it.mask_dst = self.mask(scalar::VCC.into())?;
        }
        if let Some(extension) = lanes::extension(self, numbers[0]) {
            numbers[0] = VECTOR + self.get(32, 8);
            literal = None;
            if extension == Extension::Sdwa {
                numbers[0] &= !(VECTOR * self.get(55, 1));
                numbers[1] &= !(VECTOR * self.get(63, 1));
                lanes::sdwa(self, it)?;
            } else {
                it.encoding = it.has_both_lengths.then_some(Encoding::Dpp)?;
                it.modifiers.dpp = Some(lanes::dpp(self, extension, 32)?);
            }
            if extension == Extension::Dpp16 {
                set_sign_modifiers(it, 0, self.flag(52), self.flag(53));
                set_sign_modifiers(it, 1, self.flag(54), self.flag(55));
            }
        }
        let mut numbers = short_sources(it.form, numbers);
        let mut writes_high = false;
        if self.generation() >= Generation::Gfx11 {
            writes_high = it.dst_type.is_16_bit() && dst & HIGH_HALF != 0;
            dst -= HIGH_HALF * u32::from(writes_high);
            for (index, number) in numbers.iter_mut().enumerate() {
                if it.src_types[index].is_16_bit() && *number >= VECTOR + HIGH_HALF {
                    *number -= HIGH_HALF;
                    it.modifiers.src[index].select = Select::Half(1);
                }
            }
        }
        set_operands(it, dst, numbers, literal)?;
        // Of gfx9's 16-bit operations, only those that multiply and add keep the high half.
        let keeps =
            matches!(it.op, Op::Vector(Vector::Mad)) || self.generation() >= Generation::Gfx10;
        if keeps && it.encoding != Encoding::Sdwa {
            keep_other_half(it, writes_high);
        }
        Some(())
    }

    /// Sets the operands of a long encoding, which from gfx10 may have a third word.
    fn set_long_operands(self, it: &mut Instruction) -> Option<()> {
        let mut numbers = self.long_sources();
        let mut literal = (self.generation() >= Generation::Gfx10).then(|| self.get(64, 32));
        if let Some(extension) = lanes::extension(self, numbers[0])
            && self.generation() >= Generation::Gfx11
            && it.modifiers.dpp.is_none()
        {
            numbers[0] = VECTOR + self.get(64, 8);
            literal = None;
            it.modifiers.dpp = Some(lanes::dpp(self, extension, 64)?);
        }
        set_operands(it, self.get(0, 8), numbers, literal)
    }

    fn long_sources(self) -> [u32; 3] {
        [self.get(32, 9), self.get(41, 9), self.get(50, 9)]
    }

    pub fn vop3(self, it: &mut Instruction) -> Option<()> {
        let generation = self.generation();
        if it.encoding != Encoding::Vop3 {
            it.has_both_lengths = has_both_lengths(it).then_some(true)?;
            it.encoding = Encoding::Vop3;
        }
        it.modifiers.dpp = lanes::permutation(self, it.form);
        self.set_long_operands(it)?;

        let has_carry = matches!(it.form, Form::MaskOut | Form::MaskInOut);
        if it.writes_mask() {
            it.mask_dst = self.mask(if has_carry { self.get(8, 7) } else { self.get(0, 8) })?;
        }
        let has_halves = it.form == Form::Halves || generation >= Generation::Gfx11;
        for index in 0..it.written_sources() {
            let abs = !has_carry && self.flag(8 + index);
            set_sign_modifiers(it, index, self.flag(61 + index), abs);
            let is_half =
                it.form == Form::Halves || (has_halves && it.src_types[index].is_16_bit());
            let is_pair = it.src_types[index] != it.src_types[index].element();
            if is_half && !is_pair && self.flag(11 + index) {
                it.modifiers.src[index].select = Select::Half(1);
            }
        }
        it.modifiers.result.clamp = self.flag(15);
        it.modifiers.result.scale = SCALES[self.get(59, 2) as usize];
        let accumulates = matches!(it.op, Op::Vector(Vector::Mad)) && it.form == Form::Accumulate;
        if has_halves || accumulates || generation >= Generation::Gfx10 {
            keep_other_half(it, has_halves && self.flag(14));
        }
        Some(())
    }

    pub fn vop3p(self, it: &mut Instruction) -> Option<()> {
        if let Op::Matrix(matrix) = it.op {
            return self.matrix(it, matrix.element);
        }
        let is_mixed = it.is_mixed();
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
        keep_other_half(it, is_high);
        if let Op::WaveMatrix(sum, _) = it.op {
            return self.matrix_operands(it, [false; 3], sum);
        }
        self.set_long_operands(it)
    }

    fn matrix(self, it: &mut Instruction, element: Element) -> Option<()> {
        it.modifiers.broadcast = Broadcast {
            cbsz: self.get(8, 3) as u8,
            abid: self.get(11, 4) as u8,
            blgp: self.get(61, 3) as u8,
        };
        if element == Element::F64 && self.target.family() == Family::Gfx940 {
            it.modifiers.broadcast.blgp = 0;
            (0..3).for_each(|index| it.modifiers.src[index].neg = self.flag(61 + index));
        }
        let sums_are_accumulators = self.flag(15) || !self.target.has_unified_registers();
        let sum = if element == Element::F64 { Type::F64 } else { Type::F32 };
        self.matrix_operands(it, [self.flag(59), self.flag(60), sums_are_accumulators], sum)
    }

    /// The sums may start from one constant of the type `sum`.
    fn matrix_operands(
        self,
        it: &mut Instruction,
        in_accumulators: [bool; 3],
        sum: Type,
    ) -> Option<()> {
        it.dst = vector_registers(self.get(0, 8), it.dst_type, in_accumulators[2])?;
        for (index, number) in self.long_sources().into_iter().enumerate() {
            it.src[index] = match number.checked_sub(VECTOR) {
                Some(first) => vector_registers(first, it.src_types[index], in_accumulators[index]),
                None if index == 2 && number >= 128 => source(self.target, number, sum, None),
                None => None,
            }?;
        }
        Some(())
    }
}

/// All three source numbers of a short encoding, which has fields for two.
pub fn short_sources(form: Form, [first, second]: [u32; 2]) -> [u32; 3] {
    match form {
        Form::LiteralFactor => [first, LITERAL, second],
        Form::MaskIn | Form::MaskInOut => [first, second, scalar::VCC.into()],
        _ => [first, second, LITERAL],
    }
}

/// Whether an instruction of a short encoding also has the long ones.
fn has_both_lengths(it: &Instruction) -> bool {
    use Form::*;
    it.op != Op::ReadFirstLane
        && !matches!(it.form, Short | Literal | LiteralFactor | AmongAccumulators | AcrossHalves)
}

pub fn set_operands(
    it: &mut Instruction,
    dst: u32,
    src: [u32; 3],
    literal: Option<u32>,
) -> Option<()> {
    let to_accumulator = matches!(it.form, Form::ToAccumulator | Form::AmongAccumulators);
    it.dst = match it.op {
        Op::ReadLane | Op::ReadFirstLane => {
            super::super::operand::scalar_registers(it.target, dst, it.dst_type)?
        }
        _ => vector_registers(dst, it.dst_type, to_accumulator)?,
    };
    for (index, number) in src.into_iter().enumerate().take(it.written_sources()) {
        it.src[index] = source(it.target, number, it.src_types[index], literal)?;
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
        (Op::Swap | Op::MoveIndexed { source: true, .. }, _) => is_vector(0),
        (Op::ReadLane, _) => !is_vector(1),
        (Op::WriteLane, _) => !is_vector(0) && !is_vector(1),
        (_, Form::MaskIn | Form::MaskInOut) => !is_vector(2),
        (_, Form::WithinRows | Form::AcrossRows) => !is_vector(1) && !is_vector(2),
        _ => true,
    };
    is_sound.then_some(())
}

fn keep_other_half(it: &mut Instruction, writes_high: bool) {
    if it.dst_type.is_16_bit() {
        it.modifiers.result.select = Select::Half(writes_high.into());
        it.modifiers.result.unused = Unused::Preserve;
        if it.form == Form::Accumulate && writes_high {
            it.modifiers.src[2].select = Select::Half(1);
        }
    }
}
