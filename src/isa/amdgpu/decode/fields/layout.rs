//! Tells the encodings apart, where an instruction's opcode is, and how long it is.

use super::super::encoding::Encoding;
use super::super::operand::LITERAL;
use super::Fields;
use super::lanes::{self, Extension};
use crate::isa::amdgpu::target::Generation::{Gfx9, Gfx10, Gfx11, Gfx12};

impl Fields {
    /// The instruction's encoding. `None` stands for exports, images and interpolation, for gfx12's
    /// new encodings, and for what is no encoding at all.
    #[inline(always)]
    pub fn encoding(self) -> Option<Encoding> {
        let segment = |low| {
            [Encoding::Flat, Encoding::Scratch, Encoding::Global]
                .get(self.get(low, 2) as usize)
                .copied()
        };
        Some(match (self.get(23, 9), self.generation()) {
            (0x000..0x0f8, _) => Encoding::Vop2,
            (0x0f8..0x0fc, _) => Encoding::Vopc,
            (0x0fc..0x100, _) => Encoding::Vop1,
            (0x100..0x160, _) => Encoding::Sop2,
            (0x160..0x17d, _) => Encoding::Sopk,
            (0x17d, _) => Encoding::Sop1,
            (0x17e, _) => Encoding::Sopc,
            (0x17f, _) => Encoding::Sopp,
            (0x180..0x188, Gfx9) | (0x1e8..0x1f0, Gfx10 | Gfx11 | Gfx12) => Encoding::Smem,
            (0x190..0x198, Gfx11 | Gfx12) => Encoding::Vopd,
            (0x1a0..0x1a7, Gfx9) | (0x1a8..0x1b0, Gfx10 | Gfx11 | Gfx12) => Encoding::Vop3,
            (0x1a7, Gfx9) | (0x198, Gfx10 | Gfx11 | Gfx12) => Encoding::Vop3p,
            (0x1b0..0x1b8, _) => Encoding::Ds,
            (0x1b8..0x1c0, Gfx9 | Gfx10) => segment(14)?,
            (0x1b8..0x1c0, Gfx11) => segment(16)?,
            (0x1c0..0x1c8, _) => Encoding::Mubuf,
            (0x1d0..0x1d8, _) => Encoding::Mtbuf,
            _ => return None,
        })
    }

    /// The opcode of an instruction with this encoding, and the table that it is from.
    #[inline]
    pub fn opcode(self, encoding: Encoding) -> (Encoding, u32) {
        let is_gfx9 = self.generation() == Gfx9;
        let (low, width) = match encoding {
            Encoding::Sop1 => (8, 8),
            Encoding::Sop2 => (23, 7),
            Encoding::Sopk => (23, 5),
            Encoding::Sopc | Encoding::Sopp | Encoding::Vop3p => (16, 7),
            Encoding::Vop1 => (9, 8),
            Encoding::Vop2 => (25, 6),
            Encoding::Vopc => (17, 8),
            Encoding::Vopd => (22, 4),
            Encoding::Vop3 => return self.long_opcode(),
            Encoding::Mtbuf => (15, 4),
            Encoding::Ds if is_gfx9 => (17, 8),
            Encoding::Mubuf if is_gfx9 => (18, 7),
            Encoding::Smem | Encoding::Ds | Encoding::Mubuf => (18, 8),
            Encoding::Flat | Encoding::Global | Encoding::Scratch => (18, 7),
            // These only extend other encodings, and have no table.
            Encoding::Sdwa | Encoding::Dpp => (0, 0),
        };
        (encoding, self.get(low, width))
    }

    /// The long encoding has all the instructions of the short ones too.
    fn long_opcode(self) -> (Encoding, u32) {
        let unary = if self.generation() == Gfx9 { 320 } else { 384 };
        match self.get(16, 10) {
            opcode @ 0..256 => (Encoding::Vopc, opcode),
            opcode @ 256..320 => (Encoding::Vop2, opcode - 256),
            opcode if (unary..unary + 128).contains(&opcode) => (Encoding::Vop1, opcode - unary),
            opcode => (Encoding::Vop3, opcode),
        }
    }

    /// The instruction's length in bytes, which depends on the first two words at most.
    pub fn length(self) -> usize {
        self.length_in(self.encoding())
    }

    #[inline(always)]
    pub fn length_in(self, encoding: Option<Encoding>) -> usize {
        let generation = self.generation();
        let is_literal = |low, width| self.get(low, width) == LITERAL;
        let is_extended =
            |low| is_literal(low, 9) || lanes::extension(self, self.get(low, 9)).is_some();
        let (words, has_one_more) = match encoding {
            Some(Encoding::Sop1) => {
                let is_message = generation >= Gfx11 && matches!(self.get(8, 8), 76 | 77);
                (1, is_literal(0, 8) && !is_message)
            }
            Some(Encoding::Sop2) if matches!(self.get(23, 7), 69 | 70) => (2, false),
            Some(Encoding::Sop2 | Encoding::Sopc) => (1, is_literal(0, 8) || is_literal(8, 8)),
            // `s_setreg_imm32_b32`
            Some(Encoding::Sopk) => (1, self.get(23, 5) == [20, 21, 19, 19][generation as usize]),
            Some(Encoding::Sopp) => (1, false),
            Some(Encoding::Vop1 | Encoding::Vopc) => (1, is_extended(0)),
            Some(Encoding::Vop2) => (1, is_extended(0) || self.multiplies_with_literal()),
            Some(Encoding::Vop3 | Encoding::Vop3p) if generation != Gfx9 => {
                let extension = lanes::extension(self, self.get(32, 9));
                let is_dpp = generation >= Gfx11 && extension.is_some_and(Extension::is_dpp);
                (2, is_dpp || [32, 41, 50].into_iter().any(|low| is_literal(low, 9)))
            }
            Some(Encoding::Vopd) => {
                let is_literal_form = |opcode| matches!(opcode, 1 | 2);
                let by_form = is_literal_form(self.get(22, 4)) || is_literal_form(self.get(17, 5));
                (2, by_form || is_literal(0, 9) || is_literal(32, 9))
            }
            Some(_) => (2, false),
            None => (self.words_of_other_encoding(), false),
        };
        4 * (words + usize::from(has_one_more))
    }

    /// `v_madmk`, `v_madak`, `v_fmamk` and `v_fmaak`.
    fn multiplies_with_literal(self) -> bool {
        matches!(
            (self.get(25, 6), self.generation()),
            (23 | 24 | 36 | 37, Gfx9)
                | (32 | 33, Gfx10)
                | (44 | 45 | 55 | 56, Gfx10 | Gfx11 | Gfx12)
        )
    }

    fn words_of_other_encoding(self) -> usize {
        match (self.get(26, 6), self.generation()) {
            // Exports.
            (0x31, Gfx9) | (0x3e, Gfx10 | Gfx11 | Gfx12) => 2,
            // Images, which from gfx10 may list more address registers.
            (0x3c, Gfx9) => 2,
            (0x3c, Gfx10) => 2 + self.get(1, 2) as usize,
            (0x3c, Gfx11) => 2 + self.get(0, 1) as usize,
            // Interpolation.
            (0x33, Gfx11 | Gfx12) if self.get(24, 2) == 1 => 2,
            // Buffers, images, samples, and flat, scratch and global memory.
            (0x31 | 0x34 | 0x39 | 0x3b, Gfx12) => 3,
            _ => 1,
        }
    }

    /// What kind of instruction this is, if it is for graphics.
    pub fn graphics_kind(self) -> Option<&'static str> {
        match (self.get(26, 6), self.generation()) {
            (0x31, Gfx9) | (0x3e, Gfx10 | Gfx11) => Some("an export instruction"),
            (0x3c, _) => Some("an image or texture instruction"),
            _ => None,
        }
    }
}
