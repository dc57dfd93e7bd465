//! Shortcuts for the vector instructions that programs spend their time in.
//!
//! Each serves the usual mode and ordinary values, and leaves the rest to [`super::execute`],
//! whose results it must match bit for bit.

use super::super::mode::Mode;
use super::super::wave::Wave;
use super::exact::Format;
use super::float::{max, min};
use super::lanewise::{Input, Plan, Run, Word};
use super::sources::selection;
use super::steps::is_moderate;
use crate::isa::amdgpu::decode::{
    Encoding, Instruction, Op, Operand, Predicate, ResultModifiers, Select, Type, Vector,
};

#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    run: Run,
    plan: Plan,
    /// The bits of the mode that must be as in [`Mode::USUAL`].
    mode_bits: u32,
}

impl Shortcut {
    pub fn of(it: &Instruction) -> Option<Self> {
        let modifiers = &it.modifiers;
        if it.encoding == Encoding::Sdwa
            || modifiers.dpp.is_some()
            || modifiers.result != ResultModifiers::default()
        {
            return None;
        }
        let mut sources = [source(it, 0)?, source(it, 1)?, source(it, 2)?];
        let mut outcomes = [false; 4];
        let run = match it.op {
            Op::Vector(op) if it.encoding != Encoding::Vop3p => arithmetic(it, op)?,
            Op::Packed(Vector::Move) if it.dst_type == Type::F32x2 => {
                sources[0][1] = sources[1][0];
                MOVE_PAIR
            }
            Op::Packed(op) if it.dst_type == Type::F32x2 => packed(op)?,
            Op::Compare(Predicate::Order { less, equal, greater, unordered })
            | Op::CompareExec(Predicate::Order { less, equal, greater, unordered }) => {
                outcomes = [less, equal, greater, unordered];
                comparison(it.src_types[0])?
            }
            _ => return None,
        };
        #[cfg(target_arch = "x86_64")]
        let run = super::doubles::shortcut(it).unwrap_or(run);
        let dst = match it.dst {
            Operand::Vector { first, .. } => first.into(),
            Operand::None => 0,
            _ => return None,
        };
        let mask_dsts = match it.op {
            Op::CompareExec(_) => [it.exec(), it.mask_dst],
            _ => [it.mask_dst, Operand::None],
        };
        let mode_bits =
            Mode::INDEXING | Mode::bits_of(it.dst_type) | Mode::bits_of(it.src_types[0]);
        Some(Self { run, plan: Plan { sources, dst, mask_dsts, outcomes }, mode_bits })
    }

    /// Returns false, having changed nothing, if the case is not an ordinary one.
    #[inline]
    pub fn take(&self, wave: &mut Wave) -> bool {
        (wave.mode ^ Mode::USUAL) & self.mode_bits == 0 && (self.run)(&self.plan, wave)
    }
}

fn source(it: &Instruction, index: usize) -> Option<[Word; 2]> {
    let (operand, of, modifiers) = (it.src[index], it.src_types[index], it.modifiers.src[index]);
    let half = |is_high| match selection(it, index, is_high) {
        (word, Select::Whole, neg) => Word::of(operand, word as u16, modifiers.abs, neg),
        _ => None,
    };
    let plain = |word| Word::of(operand, word, false, false);
    let takes_sign = of.is_float() || (it.op == Op::Vector(Vector::Select) && index < 2);
    Some(match of {
        Type::F32x2 => [half(false)?, half(true)?],
        _ if of.element().is_16_bit() || ((modifiers.abs || modifiers.neg) && !takes_sign) => {
            return None;
        }
        _ if of.registers() == 2 => {
            [plain(0)?, Word::of(operand, 1, modifiers.abs, modifiers.neg)?]
        }
        _ => [half(false)?, plain(1)?],
    })
}

/// A [`Run`] that applies a function of up to three sources.
macro_rules! lanes {
    (|$a:ident: $of:ty| $value:expr) => {
        lanes!(|$a: $of, _b: (), _c: ()| $value)
    };
    (|$a:ident: $of_a:ty, $b:ident: $of_b:ty| $value:expr) => {
        lanes!(|$a: $of_a, $b: $of_b, _c: ()| $value)
    };
    (|$a:ident: $of_a:ty, $b:ident: $of_b:ty, $c:ident: $of_c:ty| $value:expr) => {
        |plan, wave| {
            plan.apply(
                wave,
                #[inline(always)]
                |$a: $of_a, $b: $of_b, $c: $of_c| $value,
            )
        }
    };
}

const MOVE_PAIR: Run = lanes!(|a: [u32; 2]| a);

fn arithmetic(it: &Instruction, op: Vector) -> Option<Run> {
    use Type::*;
    match (it.dst_type, it.src_types[0]) {
        (to, from) if op == Vector::Convert => conversion(to, from),
        (F32, F32) => single(op),
        (F64, F64) => double(op),
        (U32 | I32, U32 | I32) if it.mask_dst.is_some() => with_carry(op),
        (U32 | I32, from @ (U32 | I32)) => integer(op, from.is_signed()),
        (to @ (U64 | I64), U32 | I32 | U64) => wide(op, to.is_signed()),
        _ => None,
    }
}

/// Defines what f32 and f64 have in common, and then their own operations.
macro_rules! floats {
    ($name:ident, $real:ident, $format:expr, $($op:ident => $run:expr,)*) => {
        fn $name(op: Vector) -> Option<Run> {
            const FMA: Run = lanes!(|a: $real, b: $real, c: $real| a.mul_add(b, c));
            /// A step of a division whose operands need no care, or else a NaN.
            #[inline(always)]
            fn if_moderate(value: $real, a: $real, b: $real) -> $real {
                let is_plain = is_moderate($format, a.into()) & is_moderate($format, b.into());
                if is_plain & value.is_finite() { value } else { $real::NAN }
            }
            Some(match op {
                Vector::Add => lanes!(|a: $real, b: $real| a + b),
                Vector::Sub => lanes!(|a: $real, b: $real| a - b),
                Vector::Mul => lanes!(|a: $real, b: $real| a * b),
                Vector::Fma => FMA,
                Vector::Min => lanes!(|a: $real, b: $real| min(a.into(), b.into()) as $real),
                Vector::Max => lanes!(|a: $real, b: $real| max(a.into(), b.into()) as $real),
                Vector::DivScale => lanes!(|a: $real, b: $real, c: $real| if_moderate(a, b, c)),
                Vector::DivFmas => |plan, wave| wave.vcc() & wave.exec().0 == 0 && FMA(plan, wave),
                Vector::DivFixup => {
                    lanes!(|a: $real, b: $real, c: $real| if_moderate(a, b, c).copysign(b * c))
                }
                $(Vector::$op => $run,)*
                _ => return None,
            })
        }
    };
}

floats! {
    single, f32, Format::F32,
    SubReversed => lanes!(|a: f32, b: f32| b - a),
    Reciprocal => lanes!(|a: f32| flush(flush(a).recip())),
    Sqrt => lanes!(|a: f32| flush(a).sqrt()),
    ReciprocalSqrt => lanes!(|a: f32| f64::from(flush(a)).sqrt().recip() as f32),
}

floats! {
    double, f64, Format::F64,
    Reciprocal => lanes!(|a: f64| a.recip()),
    ReciprocalSqrt => lanes!(|a: f64| a.sqrt().recip()),
}

#[inline(always)]
fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0_f32.copysign(value) } else { value }
}

fn packed(op: Vector) -> Option<Run> {
    type Two = [f32; 2];
    Some(match op {
        Vector::Add => lanes!(|a: Two, b: Two| [a[0] + b[0], a[1] + b[1]]),
        Vector::Mul => lanes!(|a: Two, b: Two| [a[0] * b[0], a[1] * b[1]]),
        Vector::Fma => {
            lanes!(|a: Two, b: Two, c: Two| [a[0].mul_add(b[0], c[0]), a[1].mul_add(b[1], c[1])])
        }
        _ => return None,
    })
}

fn conversion(to: Type, from: Type) -> Option<Run> {
    Some(match (to, from) {
        (Type::F32, Type::I32) => lanes!(|a: i32| a as f32),
        (Type::F32, Type::U32) => lanes!(|a: u32| a as f32),
        (Type::F32, Type::F64) => lanes!(|a: f64| a as f32),
        (Type::F64, Type::F32) => lanes!(|a: f32| f64::from(a)),
        (Type::F64, Type::I32) => lanes!(|a: i32| f64::from(a)),
        _ => return None,
    })
}

fn integer(op: Vector, is_signed: bool) -> Option<Run> {
    use Vector::*;
    Some(match op {
        Move => lanes!(|a: u32| a),
        Select => {
            lanes!(|a: f32, b: f32, picks: bool| if picks { b.to_bits() } else { a.to_bits() })
        }
        Add => lanes!(|a: u32, b: u32| a.wrapping_add(b)),
        Sub => lanes!(|a: u32, b: u32| a.wrapping_sub(b)),
        SubReversed => lanes!(|a: u32, b: u32| b.wrapping_sub(a)),
        Mul => lanes!(|a: u32, b: u32| a.wrapping_mul(b)),
        MulHigh if !is_signed => {
            lanes!(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        Add3 => lanes!(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        ShiftAdd => lanes!(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        And => lanes!(|a: u32, b: u32| a & b),
        Or => lanes!(|a: u32, b: u32| a | b),
        Xor => lanes!(|a: u32, b: u32| a ^ b),
        ShiftLeft => lanes!(|a: u32, b: u32| b.wrapping_shl(a)),
        ShiftRight if is_signed => lanes!(|a: u32, b: i32| b.wrapping_shr(a)),
        ShiftRight => lanes!(|a: u32, b: u32| b.wrapping_shr(a)),
        _ => return None,
    })
}

fn with_carry(op: Vector) -> Option<Run> {
    Some(match op {
        Vector::Add => lanes!(|a: u32, b: u32, carry: bool| {
            let sum = a.wrapping_add(b).wrapping_add(carry.into());
            (sum, (a & b | (a | b) & !sum) >> 31 != 0)
        }),
        Vector::Sub => lanes!(|a: u32, b: u32, borrow: bool| {
            (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | (a == b) & borrow)
        }),
        _ => return None,
    })
}

fn wide(op: Vector, is_signed: bool) -> Option<Run> {
    Some(match op {
        _ if is_signed => return None,
        Vector::Move => MOVE_PAIR,
        Vector::ShiftLeft => lanes!(|a: u32, b: u64| b.wrapping_shl(a)),
        Vector::ShiftRight => lanes!(|a: u32, b: u64| b.wrapping_shr(a)),
        Vector::ShiftAdd => lanes!(|a: u64, b: u32, c: u64| (a << (b & 7)).wrapping_add(c)),
        Vector::MadWide => lanes!(|a: u32, b: u32, c: u64| {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (sum, sum < c)
        }),
        _ => return None,
    })
}

fn comparison(of: Type) -> Option<Run> {
    /// A predicate that holds for unordered values is the negation of one that does not.
    fn compare<T: Input + PartialOrd>(plan: &Plan, wave: &mut Wave) -> bool {
        let negated = plan.outcomes[3];
        let [less, equal, greater, _] = plan.outcomes.map(|holds| holds != negated);
        plan.apply(
            wave,
            #[inline(always)]
            move |a: T, b: T, (): ()| {
                ((), (less & (a < b) | equal & (a == b) | greater & (a > b)) != negated)
            },
        )
    }
    Some(match of {
        Type::U32 => compare::<u32>,
        Type::I32 => compare::<i32>,
        Type::F32 => compare::<f32>,
        Type::U64 => compare::<u64>,
        Type::I64 => compare::<i64>,
        Type::F64 => compare::<f64>,
        _ => return None,
    })
}
