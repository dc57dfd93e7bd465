//! Writes a term out as the plain operations that upstream clang's locations become.

use gimli::{DW_OP_and, DW_OP_plus, DW_OP_shr};

use super::term::{Number, Term, WORD};
use crate::isa::amdgpu::convention::Convention;
use crate::isa::amdgpu::numbering;
use crate::isa::expression::{Kind, Op, Variable};
use crate::isa::{Register, Space};

/// Writes terms as plain operations. The methods give `None` for a term that has no plain form.
pub struct Writer<'a> {
    pub variable: &'a Variable,
    pub convention: Convention,
}

impl Writer<'_> {
    pub fn whole(&self, term: Term) -> Option<Vec<Op>> {
        let bits = self.variable.size.map_or(WORD, |size| size.saturating_mul(8));
        match term {
            Term::Register { offset: 1.., .. } => self.pieces(vec![(term, bits)]),
            Term::Value(number) if self.variable.kind == Kind::Pointer => self.pointer(number),
            term => self.location(term, bits),
        }
    }

    /// Where a generic pointer is made from one of 32 bits, LLVM gives the latter and changes the
    /// variable's type, but not in an inlined function.
    fn pointer(&self, number: Number) -> Option<Vec<Op>> {
        let is_offset = number.is_offset() && number.constant().is_none();
        // A kernel's frame starts at zero, which is scaled as a frame pointer would be.
        let is_stack = |op: &Op| op.register().is_some() || *op == Op::Binary(DW_OP_shr);
        let is_stack = number.ops.iter().any(is_stack)
            || (self.convention.stack_scale == 1 && self.variable.frame_register.is_none());
        if is_offset && number.bits != Some(64) && is_stack {
            let address = Term::Memory(number.without_cuts(), Some(Space::Private));
            return Some([self.location(address, 64)?, vec![Op::StackValue]].concat());
        }
        let is_narrow = is_offset || number.bits.is_some_and(|bits| bits < 64);
        self.location(if is_narrow { Term::Unknown } else { Term::Value(number) }, 64)
    }

    pub fn pieces(&self, pieces: Vec<(Term, u64)>) -> Option<Vec<Op>> {
        let mut ops = Vec::new();
        for (term, bits) in pieces {
            let offset = if let Term::Register { offset, .. } = term { offset } else { 0 };
            ops.extend(self.location(term, bits)?);
            ops.push(Op::Piece { bits, offset });
        }
        Some(ops)
    }

    /// An empty result means nowhere.
    fn location(&self, term: Term, bits: u64) -> Option<Vec<Op>> {
        Some(match term {
            Term::Unknown => Vec::new(),
            Term::Register { number, offset } => {
                let fits = numbering::pair(number).is_some() || bits <= WORD - offset;
                Vec::from_iter(fits.then_some(Op::Register(number)))
            }
            Term::Value(_) if bits > 64 => Vec::new(),
            Term::Value(number) => {
                [self.in_frame(self.own_bit(number.ops)), vec![Op::StackValue]].concat()
            }
            // Part of a variable that has only a dummy address.
            Term::Memory(address, None | Some(Space::Shared))
                if address.ops.first() == Some(&Op::Constant(0)) =>
            {
                Vec::new()
            }
            Term::Memory(mut address, space) => {
                address.ops.extend(space.map(Op::InSpace));
                self.in_frame(address.ops)
            }
            Term::Number(_) | Term::Lanes(_) | Term::Pieces { .. } => return None,
        })
    }

    /// Makes what depends on the frame pointer go by the frame base, which is refused in a
    /// prologue or epilogue.
    fn in_frame(&self, ops: Vec<Op>) -> Vec<Op> {
        let Some(number) = self.variable.frame_register else { return ops };
        let mut base = vec![Op::RegisterValue(number, 0)];
        if !ops.contains(&base[0]) {
            return ops;
        }
        if let shift @ 1.. = self.convention.stack_scale.ilog2() {
            base.extend([Op::Constant(shift.into()), Op::Binary(DW_OP_shr)]);
        }
        let (offset, rest) = match ops.strip_prefix(&base[..]).unwrap_or_default() {
            [Op::Constant(offset), Op::Binary(op), rest @ ..] if *op == DW_OP_plus => {
                (*offset, rest)
            }
            rest => (0, rest),
        };
        match rest {
            [Op::InSpace(Space::Private), rest @ ..] => {
                [&[Op::FrameBase(offset as i64)], rest].concat()
            }
            _ => [vec![Op::FrameBase(0), Op::Drop], ops].concat(),
        }
    }

    /// A number of one bit in scalar registers is a mask, with a bit for each lane.
    fn own_bit(&self, ops: Vec<Op>) -> Vec<Op> {
        let one_bit = [Op::Constant(1), Op::Binary(DW_OP_and)];
        let byte = Op::Convert { bits: 8, signed: false };
        let Some(at) = ops.iter().position(|op| *op == byte) else { return ops };
        let (mask, rest) = (&ops[..at], &ops[at + 1..]);
        let is_scalar = |op: &Op| {
            let register = op.register().map(numbering::register);
            register.is_none_or(|register| matches!(register, Ok(Register::Scalar(_))))
        };
        // The first `and` belongs to the read. Had it narrowed a byte, that would be all of it.
        let is_bit = rest.strip_prefix(&one_bit).is_some_and(|more| !more.is_empty());
        if !is_bit || !mask.iter().all(is_scalar) || mask.first().and_then(Op::register).is_none() {
            return ops;
        }
        [mask, &[Op::Lane, Op::Binary(DW_OP_shr)], rest].concat()
    }
}
