//! `v_dual_*`: two operations in one instruction, which both read before either writes.

use std::borrow::Cow;

use super::super::encoding::Encoding;
use super::super::instruction::{Instruction, Partner};
use super::super::op::Op;
use super::super::opcodes;
use super::Fields;
use super::vector::{VECTOR, set_operands, short_sources};

pub fn operands(fields: Fields, it: &mut Instruction) -> Option<()> {
    let (dst, literal) = (fields.get(56, 8), fields.get(64, 32));
    let sources = short_sources(it.form, [fields.get(0, 9), VECTOR + fields.get(9, 8)]);
    set_operands(it, dst, sources, Some(literal))?;
    let Op::Vector(op) = it.op else { return None };
    it.op = Op::Dual(op);
    it.partner = Some(Partner {
        row: opcodes::of(fields.target).get(Encoding::Vopd, fields.get(17, 5))?,
        // One destination is odd, and the other even.
        dst: (fields.get(49, 7) << 1 | !dst & 1) as u8,
        sources: [fields.get(32, 9), VECTOR + fields.get(41, 8)].map(|number| number as u16),
        literal,
    });
    it.halves().filter(|_| fields.target.wave_size() == 32).map(drop)
}

impl Instruction {
    /// The two operations of an [`Op::Dual`], each as an instruction of its own.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let (Op::Dual(op), Some(partner)) = (self.op, self.partner) else { return None };
        let mut second = Self::bare(self.target, Encoding::Vopd, partner.row, self.length);
        let sources = short_sources(second.form, partner.sources.map(u32::from));
        set_operands(&mut second, partner.dst.into(), sources, Some(partner.literal))?;
        Some([Self { op: Op::Vector(op), partner: None, ..*self }, second])
    }

    /// The halves of a dual instruction, or else the instruction itself.
    #[inline]
    pub fn operations(&self) -> Cow<'_, [Self]> {
        match self.partner.and_then(|_| self.halves()) {
            Some(halves) => Cow::Owned(halves.into()),
            None => Cow::Borrowed(std::slice::from_ref(self)),
        }
    }
}
