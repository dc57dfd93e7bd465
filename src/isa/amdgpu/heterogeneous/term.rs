//! What is on the stack while an expression is run without a wave.

use gimli::{DW_OP_and, DW_OP_plus, DW_OP_shr, DwOp};

use crate::isa::amdgpu::convention::{BASE_POINTER, STACK_POINTER};
use crate::isa::amdgpu::{arithmetic, numbering};
use crate::isa::expression::Op;
use crate::isa::{Register, Space};

/// The bits in a register.
pub const WORD: u64 = 32;
const TO_WORD: Op = Op::Convert { bits: 32, signed: false };

#[derive(Clone, Debug)]
pub enum Term {
    Number(Number),
    /// A location that holds a number.
    Value(Number),
    /// A location from bit `offset` of a scalar register, or of the lane's own part of another.
    Register {
        number: u64,
        offset: u64,
    },
    /// All lanes of a register.
    Lanes(u64),
    /// A location in memory. Without a space, the address is generic.
    Memory(Number, Option<Space>),
    /// A location made of pieces, each with its size in bits.
    Pieces {
        pieces: Vec<(Term, u64)>,
        is_open: bool,
    },
    /// What the compiler does not know, or says wrongly. It spreads to all that is made of it.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Number {
    /// The operations that push the number.
    pub ops: Vec<Op>,
    /// The number's size in the program, if the expression shows that.
    pub bits: Option<u8>,
    /// Whether the bits beyond that size are zero.
    pub is_clean: bool,
}

impl Number {
    pub fn new(op: Op, bits: Option<u8>) -> Self {
        Self { ops: vec![op], bits, is_clean: true }
    }

    pub fn constant(&self) -> Option<u64> {
        if let [Op::Constant(value)] = self.ops[..] { Some(value) } else { None }
    }

    pub fn then(mut self, op: Op, bits: Option<u8>) -> Self {
        self.ops.push(op);
        Self { bits, is_clean: false, ..self }
    }

    pub fn cut(self, bits: u8) -> Self {
        let is_done = bits == 64 || (self.is_clean && self.bits == Some(bits));
        let cut = if is_done { self } else { self.then(Op::Convert { bits, signed: false }, None) };
        Self { bits: Some(bits), is_clean: true, ..cut }
    }

    /// Whether the number is a small offset from zero or from a register that points into the
    /// stack.
    pub fn is_offset(&self) -> bool {
        let is_stack = |number| {
            let register = numbering::register(number);
            matches!(register, Ok(Register::Scalar(STACK_POINTER..=BASE_POINTER)))
        };
        let has_base = matches!(self.ops[0], Op::Constant(0) | Op::RegisterValue(..));
        has_base
            && self.ops.iter().all(|op| match *op {
                Op::Constant(value) => value < 1 << 24,
                Op::RegisterValue(number, 0) => is_stack(number),
                Op::Binary(op) => op == DW_OP_plus || op == DW_OP_shr,
                _ => *op == TO_WORD,
            })
    }

    pub fn without_cuts(mut self) -> Self {
        if self.is_offset() {
            self.ops.retain(|op| *op != TO_WORD);
        }
        self
    }

    /// Combines two numbers. Returns `None` if the result depends on a size that is not known.
    pub fn with(mut self, op: DwOp, right: Self) -> Option<Self> {
        if let [.., Op::Constant(sum), Op::Binary(last)] = &mut self.ops[..]
            && let Some(addend) = right.constant().filter(|_| [*last, op] == [DW_OP_plus; 2])
        {
            *sum = sum.wrapping_add(addend);
            return Some(self);
        }
        // Masking is also how LLVM changes a number's size.
        let is_mask = |mask: u64| [1, 0xff, 0xffff, 0xffff_ffff].contains(&mask);
        let resizes = op == DW_OP_and && right.constant().is_some_and(is_mask);
        let bits = self.bits.or(right.bits);
        let is_plain_shift = op == DW_OP_shr && self.is_clean && right.is_clean;
        self.ops.extend(right.ops);
        match bits {
            _ if is_plain_shift || !arithmetic::needs_width(op) => self.ops.push(Op::Binary(op)),
            Some(bits) => self.ops.extend(arithmetic::in_width(op, bits)),
            None => return None,
        }
        Some(Self { bits: bits.filter(|_| !resizes), is_clean: resizes || is_plain_shift, ..self })
    }
}
