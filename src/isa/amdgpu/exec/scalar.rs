//! The scalar unit's arithmetic.

use super::rows::{field, ones};
use super::wave::Wave;
use crate::isa::amdgpu::decode::{Instruction, Logic, Operand, Predicate, Scalar, Type, scalar};

/// A copy of [`execute`] that is compiled for one common operation and type.
#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    run: fn(&Operands, &mut Wave),
    operands: Operands,
}

/// The destination, and the two sources.
type Operands = [Operand; 3];

impl Shortcut {
    pub fn of(it: &Instruction, op: Scalar) -> Option<Self> {
        Some(Self { run: copy_for(it, op)?, operands: [it.dst, it.src[0], it.src[1]] })
    }

    #[inline]
    pub fn take(&self, wave: &mut Wave) {
        (self.run)(&self.operands, wave);
    }
}

fn copy_for(it: &Instruction, op: Scalar) -> Option<fn(&Operands, &mut Wave)> {
    use self::Logic::{And, AndNot2, Or, Xor};
    use Scalar::*;
    let of = it.src_types[0];
    let is_uniform = [it.dst_type, it.src_types[1]].iter().all(|&t| t == of || t == Type::Void);
    macro_rules! copies {
        ($($($name:ident)::+ $(($argument:ident))?: $($type:ident)*;)*) => {$({
            const OP: Scalar = $($name)::+ $(($argument))?;
            $(if is_uniform && (op, of) == (OP, Type::$type) {
                return Some(|operands, wave| compute(OP, operands, [Type::$type; 3], wave));
            })*
        })*};
    }
    copies! {
        Move: U32 U64;
        Select: U32 U64;
        Add: U32 I32;
        AddCarry: U32;
        Scalar::Logic(And): U32 U64;
        Scalar::Logic(Or): U32 U64;
        Scalar::Logic(Xor): U32 U64;
        Scalar::Logic(AndNot2): U32 U64;
        SaveExec(And): U32 U64;
        SaveExec(Or): U32 U64;
    }
    None
}

pub fn execute(it: &Instruction, op: Scalar, wave: &mut Wave) {
    let types = [it.dst_type, it.src_types[0], it.src_types[1]];
    compute(op, &[it.dst, it.src[0], it.src[1]], types, wave);
}

#[inline(always)]
fn compute(op: Scalar, operands: &Operands, [result, of, second]: [Type; 3], wave: &mut Wave) {
    use Scalar::*;
    let (bits, signed) = (of.bits(), of.is_signed());
    let (a, b) =
        (extended(wave.uniform(operands[1]), of), extended(wave.uniform(operands[2]), second));
    let dst_bits = result.bits();
    let shift = b as u32 & (bits - 1);
    let mut dst = operands[0];
    // Unless an operation says otherwise, `scc` tells whether its result is other than zero.
    let mut scc = None;
    let mut flag = |value: u64, is_set: bool| {
        scc = Some(is_set);
        value
    };
    let mut with_overflow = |value: u64| flag(value, value != extended(value, of));

    let value = match op {
        Move => a,
        MoveIf if wave.scc => a,
        MoveIf => return,
        Select if wave.scc => a,
        Select => b,
        Add => with_overflow(a.wrapping_add(b)),
        Sub => with_overflow(a.wrapping_sub(b)),
        AddCarry => with_overflow(a + b + u64::from(wave.scc)),
        SubBorrow => with_overflow(a.wrapping_sub(b + u64::from(wave.scc))),
        ShiftAdd(count) => with_overflow((a << count) + b),
        Mul => a.wrapping_mul(b),
        MulHigh => a.wrapping_mul(b) >> 32,
        Min => flag((a as i64).min(b as i64) as u64, (a as i64) < b as i64),
        Max => flag((a as i64).max(b as i64) as u64, a as i64 > b as i64),
        Abs => (a as i64).unsigned_abs(),
        AbsDiff => (a.wrapping_sub(b) as i32).unsigned_abs().into(),
        Not => !a,
        Logic(logic) => combine(logic, a, b),
        SaveExec(logic) | WriteExec(logic) => {
            let exec = Operand::Scalar { first: scalar::EXEC, count: result.registers() };
            let old = wave.uniform(exec);
            let new = combine(logic, a, old);
            wave.set_uniform(dst, if op == SaveExec(logic) { old } else { new });
            dst = exec;
            new
        }
        ShiftLeft => a << shift,
        ShiftRight => field(a, shift, 64, signed),
        FieldMask => ones(a as u32 & (dst_bits - 1)) << (b as u32 & (dst_bits - 1)),
        FieldExtract => field(a, shift, (b as u32 >> 16 & 0x7f).min(64), signed),
        Pack(first, second) => {
            let half = |value, high| field(value, if high { 16 } else { 0 }, 16, false);
            half(a, first) | half(b, second) << 16
        }
        Extend(width) => field(a, 0, width.into(), true),
        Reverse => a.reverse_bits() >> (64 - bits),
        Replicate => (0..32).fold(0, |all, n| all | (3 * (a >> n & 1)) << (2 * n)),
        WholeQuads => (0..16).fold(0, |all, n| all | (15 * any_in_quad(a, n)) << (4 * n)),
        QuadMask => (0..16).fold(0, |all, n| all | any_in_quad(a, n) << n),
        Count(value) => matching(a, value, bits).count_ones().into(),
        FindFirst(value) => match matching(a, value, bits) {
            0 => u64::MAX,
            found => found.trailing_zeros().into(),
        },
        Leading => match matching(a, !signed || a as i64 >= 0, bits) {
            0 => u64::MAX,
            found => (found.leading_zeros() - (64 - bits)).into(),
        },
        SetBit(value) => {
            let bit = a as u32 & (dst_bits - 1);
            wave.uniform(dst) & !(1 << bit) | u64::from(value) << bit
        }
        TestBit(value) => flag(0, a >> shift & 1 == u64::from(value)),
        Compare(predicate) => flag(0, holds(predicate, a as i64, b as i64)),
        MoveFromIndexed => wave.uniform(indexed(operands[1], wave)),
        MoveToIndexed => {
            dst = indexed(dst, wave);
            a
        }
    };
    wave.set_uniform(dst, value);
    if op.writes_scc() {
        wave.scc = scc.unwrap_or(value & ones(dst_bits) != 0);
    }
}

#[inline]
fn extended(value: u64, of: Type) -> u64 {
    match of {
        Type::U32 => (value as u32).into(),
        Type::I32 => value as i32 as u64,
        _ => value,
    }
}

#[inline(always)]
fn combine(logic: Logic, a: u64, b: u64) -> u64 {
    match logic {
        Logic::And => a & b,
        Logic::Or => a | b,
        Logic::Xor => a ^ b,
        Logic::AndNot1 => !a & b,
        Logic::AndNot2 => a & !b,
        Logic::OrNot1 => !a | b,
        Logic::OrNot2 => a | !b,
        Logic::Nand => !(a & b),
        Logic::Nor => !(a | b),
        Logic::Xnor => !(a ^ b),
    }
}

/// 64-bit values are only ever tested for equality, so their sign does not matter.
fn holds(predicate: Predicate, a: i64, b: i64) -> bool {
    matches!(predicate, Predicate::Order { less, equal, greater, .. }
        if (less && a < b) || (equal && a == b) || (greater && a > b))
}

/// Which of the low `width` bits have this value.
fn matching(bits: u64, value: bool, width: u32) -> u64 {
    (if value { bits } else { !bits }) & ones(width)
}

fn any_in_quad(bits: u64, quad: u32) -> u64 {
    (bits >> (4 * quad) & 15 != 0).into()
}

fn indexed(operand: Operand, wave: &Wave) -> Operand {
    let Operand::Scalar { first, count } = operand else { return operand };
    let offset = wave.scalar(scalar::M0).min(scalar::COUNT.into()) as u16;
    Operand::Scalar { first: first + offset, count }
}
