//! The extra word with which a vector instruction picks parts of registers, or other lanes.

use super::super::instruction::{Dpp, DppControl, Encoding, Instruction, Unused};
use super::super::op::{Select, Type};
use super::super::table::Form;
use super::Fields;
use super::vector::{SCALES, set_sign_modifiers};
use crate::isa::amdgpu::target::Generation;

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

impl Fields {
    /// What a first source with this number announces.
    pub fn extension(self, number: u32) -> Option<Extension> {
        match number {
            233 | 234 if self.generation() >= Generation::Gfx10 => {
                Some(Extension::Dpp8 { reads_inactive: number == 234 })
            }
            249 if self.generation() <= Generation::Gfx10 => Some(Extension::Sdwa),
            250 => Some(Extension::Dpp16),
            _ => None,
        }
    }

    pub fn sdwa(self, it: &mut Instruction) -> Option<()> {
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
        if !it.is_comparison() {
            let result = &mut it.modifiers.result;
            result.select = select(40)?;
            result.unused = *[Unused::Zero, Unused::SignExtend, Unused::Preserve]
                .get(self.get(43, 2) as usize)?;
            result.clamp = self.flag(45);
            result.scale = SCALES[self.get(46, 2) as usize];
        } else if self.flag(47) && it.mask_dst.is_some() {
            it.mask_dst = self.mask(self.get(40, 7))?;
        }
        Some(())
    }

    /// The word of DPP modifiers that starts at bit `at`, without its signs.
    pub fn dpp(self, extension: Extension, at: usize) -> Option<Dpp> {
        if let Extension::Dpp8 { reads_inactive } = extension {
            let [low, middle, high, _] = self.get(at + 8, 24).to_le_bytes();
            return Some(unmasked(DppControl::Eight([low, middle, high]), true, reads_inactive));
        }
        let (count, is_gfx9) = (self.get(at + 8, 4) as u8, self.generation() == Generation::Gfx9);
        let control = match self.get(at + 8, 9) {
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
            0x150..=0x15f if !is_gfx9 || self.target.has_unified_registers() => {
                DppControl::RowBroadcast(count)
            }
            0x160..=0x16f if !is_gfx9 => DppControl::RowXor(count),
            _ => return None,
        };
        Some(Dpp {
            control,
            row_mask: self.get(at + 28, 4) as u8,
            bank_mask: self.get(at + 24, 4) as u8,
            zero_fill: self.flag(at + 19),
            reads_inactive: !is_gfx9 && self.flag(at + 18),
        })
    }

    /// What `v_permlane*` does, which is a move with a kind of DPP.
    pub fn permutation(self, form: Form) -> Option<Dpp> {
        let control = match form {
            Form::WithinRows => DppControl::WithinRows,
            Form::AcrossRows => DppControl::AcrossRows,
            Form::AcrossHalves => return Some(unmasked(DppControl::AcrossHalves, false, true)),
            _ => return None,
        };
        Some(unmasked(control, self.flag(12), self.flag(11)))
    }
}

fn unmasked(control: DppControl, zero_fill: bool, reads_inactive: bool) -> Dpp {
    Dpp { control, row_mask: 15, bank_mask: 15, zero_fill, reads_inactive }
}
