//! Runs an expression on terms in place of values, and writes the resulting term out plainly.
//!
//! This also mends what AMD's compiler misstates: it does all arithmetic in 64 bits, gives every
//! lane the first bit of a mask, and has no address for shared and some constant variables.

use gimli::{DW_OP_and, DW_OP_mul, DW_OP_not, DW_OP_or, DW_OP_plus, DW_OP_shl, DW_OP_shr, DwOp};

use crate::isa::amdgpu::convention::{BASE_POINTER, Convention, STACK_POINTER};
use crate::isa::amdgpu::{arithmetic, numbering};
use crate::isa::expression::{Kind, Op, Variable};
use crate::isa::{Register, Space};

const WORD: u64 = 32;
const TO_WORD: Op = Op::Convert { bits: 32, signed: false };
/// No compiler's expression is longer. Terms are never copied, so this bounds their size too.
const MAX_OPS: usize = 4096;

#[derive(Clone, Debug)]
enum Term {
    Number(Number),
    /// A location that holds a number.
    Value(Number),
    /// From bit `offset` of a scalar register, or of the lane's own part of another.
    Register {
        number: u64,
        offset: u64,
    },
    /// All lanes of a register.
    Lanes(u64),
    /// Without a space, the address is generic.
    Memory(Number, Option<Space>),
    /// Each with its size in bits.
    Pieces {
        pieces: Vec<(Term, u64)>,
        is_open: bool,
    },
    /// What the compiler does not know, or says wrongly. It spreads to all that is made of it.
    Unknown,
}

#[derive(Clone, Debug)]
struct Number {
    /// They push it.
    ops: Vec<Op>,
    /// Its size in the program, if the expression shows that.
    bits: Option<u8>,
    /// Whether the bits beyond that size are zero.
    is_clean: bool,
}

/// `None` for an expression of a kind that no compiler is known to emit.
pub fn simplify(ops: &[Op], variable: &Variable, convention: Convention) -> Option<Vec<Op>> {
    let (mut stack, mut rest) = (Vec::new(), ops.get(..).filter(|_| ops.len() <= MAX_OPS)?);
    while let [op, tail @ ..] = rest {
        rest = match sign_extension(rest) {
            Some((bits, tail)) => {
                let extend = |number: Number| number.then(Op::Convert { bits, signed: true }, None);
                let extended = stack.pop().and_then(number)?.map(extend);
                stack.push(extended.map_or(Term::Unknown, Term::Number));
                tail
            }
            None => step(op, &mut stack).map(|()| tail)?,
        };
    }
    // A variable that several kernels use has an expression for each, one after the other.
    let hints = stack.iter().map(shared_hint).collect::<Option<Vec<_>>>();
    if let Some(hints) = hints.filter(|hints| !hints.is_empty()) {
        return Some([hints.concat(), vec![Op::SomewhereShared]].concat());
    }
    let writer = Writer { variable, convention };
    match <[Term; 1]>::try_from(stack).ok()? {
        [Term::Memory(address, None)] if address.constant() == Some(0) => Some(vec![Op::AtSymbol]),
        [Term::Pieces { pieces, .. }] => writer.pieces(pieces),
        [term] => writer.whole(term),
    }
}

/// The size that these operations start by extending from, and those that follow.
fn sign_extension(ops: &[Op]) -> Option<(u8, &[Op])> {
    let (start, rest) = ops.split_first_chunk::<9>()?;
    let Op::Constant(bits @ 1..64) = start[6] else { return None };
    let sign = [Op::Pick(0), Op::Constant(bits - 1), Op::Binary(DW_OP_shr)];
    let spread = [Op::Constant(0), Op::Unary(DW_OP_not), Op::Binary(DW_OP_mul)];
    let joined = [Op::Constant(bits), Op::Binary(DW_OP_shl), Op::Binary(DW_OP_or)];
    (*start.as_slice() == [sign, spread, joined].concat()).then_some((bits as u8, rest))
}

/// A shared variable starts out at a dummy address of zero, to which its offset in a group of
/// variables is added if it is put in one.
fn shared_hint(term: &Term) -> Option<Vec<Op>> {
    let Term::Memory(address, Some(Space::Shared)) = term else { return None };
    match address.ops[..] {
        [Op::Constant(0)] => Some(Vec::new()),
        [Op::Constant(0), Op::Constant(offset), Op::Binary(op)] if op == DW_OP_plus => {
            Some(vec![Op::Constant(offset)])
        }
        _ => None,
    }
}

fn step(op: &Op, stack: &mut Vec<Term>) -> Option<()> {
    let mut pop_number = || stack.pop().and_then(number);
    let known = |term: Option<Term>| term.unwrap_or(Term::Unknown);
    let term = match *op {
        Op::Constant(_) | Op::Lane => Term::Number(Number::new(op.clone(), None)),
        Op::Address(_) => Term::Number(Number::new(op.clone(), Some(64))),
        Op::Implicit(ref bytes) if bytes.len() <= 8 => {
            let value = bytes.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte));
            Term::Value(Number::new(Op::Constant(value), None))
        }
        Op::Register(number) if numbering::is_per_lane(number) => Term::Lanes(number),
        Op::Register(number) => Term::Register { number, offset: 0 },
        Op::Undefined => Term::Unknown,
        Op::StackValue => known(pop_number()?.map(Term::Value)),
        Op::Deref(size @ 1..=8) => known(read(stack.pop()?, 8 * size)?.map(Term::Number)),
        Op::Binary(op) => {
            let (right, left) = (pop_number()?, pop_number()?);
            known(left.zip(right).and_then(|(left, right)| left.with(op, right)).map(Term::Number))
        }
        Op::InNumberedSpace => {
            let (space, address) = (pop_number()??.constant()?, pop_number()?);
            let narrow = numbering::narrow_space(space);
            narrow.map(drop).or((space <= numbering::GENERIC).then_some(()))?;
            known(address.map(|address| Term::Memory(address.without_cuts(), narrow)))
        }
        Op::Offset | Op::BitOffset => {
            let distance = pop_number()?;
            let base = stack.pop()?;
            distance.map_or(Some(Term::Unknown), |by| moved(base, by, *op == Op::Offset))?
        }
        Op::Piece { bits, offset: 0 } => return add_piece(stack, bits),
        Op::PieceEnd => match stack.pop()? {
            Term::Pieces { pieces, .. } => Term::Pieces { pieces, is_open: false },
            _ => return None,
        },
        Op::Swap => return stack.last_chunk_mut::<2>().map(|top| top.swap(0, 1)),
        Op::Drop => return stack.pop().map(drop),
        _ => return None,
    };
    stack.push(term);
    Some(())
}

/// `Some(None)` for a number that is unknown.
fn number(term: Term) -> Option<Option<Number>> {
    match term {
        Term::Number(number) => Some(Some(number)),
        Term::Unknown => Some(None),
        _ => None,
    }
}

fn add_piece(stack: &mut Vec<Term>, bits: u64) -> Option<()> {
    let is_open = |term: &Term| matches!(term, Term::Pieces { is_open: true, .. });
    let added = match stack.pop_if(|term| !is_open(term)).unwrap_or(Term::Unknown) {
        Term::Pieces { pieces, .. } => first_bits(pieces, bits),
        term => vec![(term, bits)],
    };
    match stack.last_mut() {
        Some(Term::Pieces { pieces, is_open: true }) => pieces.extend(added),
        _ => stack.push(Term::Pieces { pieces: added, is_open: true }),
    }
    Some(())
}

/// Cuts or pads pieces to this size.
fn first_bits(pieces: Vec<(Term, u64)>, mut left: u64) -> Vec<(Term, u64)> {
    let cut = |(term, bits): (Term, u64)| {
        let bits = bits.min(left);
        left -= bits;
        (bits > 0).then_some((term, bits))
    };
    pieces.into_iter().chain([(Term::Unknown, u64::MAX)]).filter_map(cut).collect()
}

fn moved(base: Term, distance: Number, is_bytes: bool) -> Option<Term> {
    let bits =
        distance.constant().and_then(|count| count.checked_mul(if is_bytes { 8 } else { 1 }));
    let own_part = [Op::Lane, Op::Constant(4), Op::Binary(DW_OP_mul)];
    Some(match base {
        Term::Unknown => Term::Unknown,
        Term::Lanes(number) if is_bytes && distance.ops == own_part => {
            Term::Register { number, offset: 0 }
        }
        Term::Register { number, offset } => {
            Term::Register { number, offset: bits?.checked_add(offset).filter(|at| *at < WORD)? }
        }
        Term::Memory(address, space) if is_bytes => {
            Term::Memory(address.with(DW_OP_plus, distance)?, space)
        }
        Term::Memory(address, space) => {
            let bytes = Op::Constant(bits.filter(|bits| bits % 8 == 0)? / 8);
            Term::Memory(address.with(DW_OP_plus, Number::new(bytes, None))?, space)
        }
        _ => return None,
    })
}

/// The first `bits` bits of a location. `Some(None)` if they are unknown.
fn read(location: Term, bits: u8) -> Option<Option<Number>> {
    Some(match location {
        Term::Unknown => None,
        Term::Value(number) if number.is_clean && number.bits.is_none_or(|own| own <= bits) => {
            let fits = number.constant().map_or(number.bits.is_some(), |n| n >> (bits - 1) < 2);
            Some(if fits { Number { bits: Some(bits), ..number } } else { number.cut(bits) })
        }
        Term::Value(number) => Some(number.cut(bits)),
        Term::Register { number, offset } => {
            let size = if numbering::pair(number).is_some() { 2 * WORD } else { WORD };
            let mut value = Number::new(Op::RegisterValue(number, 0), Some(size as u8));
            if offset > 0 {
                value = value.with(DW_OP_shr, Number::new(Op::Constant(offset), None))?;
            }
            // LLVM may describe a pointer by one half of it.
            (offset + u64::from(bits) <= size).then(|| value.cut(bits))
        }
        Term::Memory(address, space) => {
            let mut ops = address.ops;
            ops.extend(space.map(Op::InSpace).into_iter().chain([Op::Deref(bits / 8)]));
            Some(Number { ops, bits: Some(bits), is_clean: true })
        }
        Term::Pieces { pieces, .. } => {
            let [(low, WORD), (high, WORD)] = <[_; 2]>::try_from(pieces).ok()? else { return None };
            let halves = read(low, WORD as u8)?.zip(read(high, WORD as u8)?);
            halves.map(|(low, high)| {
                let ops = arithmetic::joined(low.ops, high.ops);
                Number { ops, bits: Some(64), is_clean: true }.cut(bits)
            })
        }
        Term::Number(_) | Term::Lanes(_) => return None,
    })
}

impl Number {
    fn new(op: Op, bits: Option<u8>) -> Self {
        Self { ops: vec![op], bits, is_clean: true }
    }

    fn constant(&self) -> Option<u64> {
        if let [Op::Constant(value)] = self.ops[..] { Some(value) } else { None }
    }

    fn then(mut self, op: Op, bits: Option<u8>) -> Self {
        self.ops.push(op);
        Self { bits, is_clean: false, ..self }
    }

    fn cut(self, bits: u8) -> Self {
        let is_done = bits == 64 || self.is_clean && self.bits == Some(bits);
        let cut = if is_done { self } else { self.then(Op::Convert { bits, signed: false }, None) };
        Self { bits: Some(bits), is_clean: true, ..cut }
    }

    /// Whether it is a small offset from zero or from a register that points into the stack.
    fn is_offset(&self) -> bool {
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

    fn without_cuts(mut self) -> Self {
        if self.is_offset() {
            self.ops.retain(|op| *op != TO_WORD);
        }
        self
    }

    /// `None` if the result depends on a size that is not known.
    fn with(mut self, op: DwOp, right: Self) -> Option<Self> {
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

struct Writer<'a> {
    variable: &'a Variable,
    convention: Convention,
}

impl Writer<'_> {
    fn whole(&self, term: Term) -> Option<Vec<Op>> {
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
            || self.convention.stack_scale == 1 && self.variable.frame_register.is_none();
        if is_offset && number.bits != Some(64) && is_stack {
            let address = Term::Memory(number.without_cuts(), Some(Space::Private));
            return Some([self.location(address, 64)?, vec![Op::StackValue]].concat());
        }
        let is_narrow = is_offset || number.bits.is_some_and(|bits| bits < 64);
        self.location(if is_narrow { Term::Unknown } else { Term::Value(number) }, 64)
    }

    fn pieces(&self, pieces: Vec<(Term, u64)>) -> Option<Vec<Op>> {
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
