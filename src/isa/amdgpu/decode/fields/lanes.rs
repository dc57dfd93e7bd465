//! The extra word with which a vector instruction picks parts of registers, or other lanes.

use super::super::encoding::Encoding;
use super::super::instruction::{Dpp, DppControl, Instruction, Unused};
use super::super::op::{Op, Select, Type, Vector};
use super::super::table::Form;
use super::Fields;
use crate::isa::amdgpu::target::Generation;

pub const SCALES: [i8; 4] = [0, 1, 2, -1];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extension {
    Sdwa,
    Dpp16,
    Dpp8 { reads_inactive: bool },
}

impl Extension {
    pub fn is_dpp(self) -> bool {
        self != Self::Sdwa
    }
}

/// What a first source with this number announces.
pub fn extension(fields: Fields, number: u32) -> Option<Extension> {
    match number {
        233 | 234 if fields.generation() >= Generation::Gfx10 => {
            Some(Extension::Dpp8 { reads_inactive: number == 234 })
        }
        249 if fields.generation() <= Generation::Gfx10 => Some(Extension::Sdwa),
        250 => Some(Extension::Dpp16),
        _ => None,
    }
}

pub fn sdwa(fields: Fields, it: &mut Instruction) -> Option<()> {
    let select = |low| match fields.get(low, 3) as u8 {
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
            set_sign_modifiers(it, index, fields.flag(low + 4), fields.flag(low + 5));
            it.modifiers.src[index].select = select(low)?;
            it.modifiers.src[index].sign_extend = fields.flag(low + 3);
        }
    }
    if !it.is_comparison() {
        let result = &mut it.modifiers.result;
        result.select = select(40)?;
        result.unused =
            *[Unused::Zero, Unused::SignExtend, Unused::Preserve].get(fields.get(43, 2) as usize)?;
        result.clamp = fields.flag(45);
        result.scale = SCALES[fields.get(46, 2) as usize];
    } else if fields.flag(47) && it.mask_dst.is_some() {
        it.mask_dst = fields.mask(fields.get(40, 7))?;
    }
    Some(())
}

/// The word of DPP modifiers that starts at bit `at`, without its signs.
pub fn dpp(fields: Fields, extension: Extension, at: usize) -> Option<Dpp> {
    if let Extension::Dpp8 { reads_inactive } = extension {
        let [low, middle, high, _] = fields.get(at + 8, 24).to_le_bytes();
        return Some(unmasked(DppControl::Eight([low, middle, high]), true, reads_inactive));
    }
    let (count, is_gfx9) = (fields.get(at + 8, 4) as u8, fields.generation() == Generation::Gfx9);
    let control = match fields.get(at + 8, 9) {
        pattern @ 0..=0xff => DppControl::QuadPermute(pattern as u8),
        0x101..=0x10f => DppControl::RowShiftLeft(count),
        0x111..=0x11f => DppControl::RowShiftRight(count),
        0x121..=0x12f => DppControl::RowRotateRight(count),
        0x130 if is_gfx9 => DppControl::WaveShiftLeft,
        0x134 if is_gfx9 => DppControl::WaveRotateLeft,
        0x138 if is_gfx9 => DppControl::WaveShiftRight,
        0x13c if is_gfx9 => DppControl::WaveRotateRight,
        0x140 => DppControl::RowMirror,
        0x141 => DppControl::RowHalfMirror,
        0x142 if is_gfx9 => DppControl::Broadcast15,
        0x143 if is_gfx9 => DppControl::Broadcast31,
        0x150..=0x15f if !is_gfx9 || fields.target.has_unified_registers() => {
            DppControl::RowBroadcast(count)
        }
        0x160..=0x16f if !is_gfx9 => DppControl::RowXor(count),
        _ => return None,
    };
    Some(Dpp {
        control,
        row_mask: fields.get(at + 28, 4) as u8,
        bank_mask: fields.get(at + 24, 4) as u8,
        zero_fill: fields.flag(at + 19),
        reads_inactive: !is_gfx9 && fields.flag(at + 18),
    })
}

/// What `v_permlane*` does, which is a move with a kind of DPP.
pub fn permutation(fields: Fields, form: Form) -> Option<Dpp> {
    let control = match form {
        Form::WithinRows => DppControl::WithinRows,
        Form::AcrossRows => DppControl::AcrossRows,
        Form::AcrossHalves => return Some(unmasked(DppControl::AcrossHalves, false, true)),
        _ => return None,
    };
    Some(unmasked(control, fields.flag(12), fields.flag(11)))
}

fn unmasked(control: DppControl, zero_fill: bool, reads_inactive: bool) -> Dpp {
    Dpp { control, row_mask: 15, bank_mask: 15, zero_fill, reads_inactive }
}

/// `abs` and `neg` apply to floats, and to the values that `v_cndmask_*` picks from.
pub fn set_sign_modifiers(it: &mut Instruction, index: usize, neg: bool, abs: bool) {
    let modifiers = &mut it.modifiers.src[index];
    if it.src_types[index].is_float() || (matches!(it.op, Op::Vector(Vector::Select)) && index < 2)
    {
        modifiers.neg = neg;
        modifiers.abs = abs;
    } else {
        let is_dot = matches!(it.op, Op::Vector(Vector::Dot(_)));
        modifiers.sign_extend =
            neg && matches!(
                it.form,
                Form::Plain | Form::MaskIn | Form::MaskOut | Form::MaskInOut | Form::Accumulate
            ) && !is_dot;
    }
}
