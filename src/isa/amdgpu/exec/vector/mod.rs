//! The vector unit. An instruction is dispatched once, computes all 64 lanes, and writes those
//! that are active.

mod across;
mod common;
mod compare;
#[cfg(target_arch = "x86_64")]
mod doubles;
mod exact;
mod float;
mod integer;
mod lanewise;
mod matrix;
mod narrow;
mod sources;
mod steps;

use super::mode::Mode;
use super::rows::{Lanes, Row, each, field, ones};
use super::unimplemented;
use super::wave::Wave;
use crate::isa::amdgpu::decode::{
    Encoding, Instruction, Op, Operand, Select, Type, Unused, Vector, scalar,
};
use crate::isa::amdgpu::exec::fault::Fault;
pub use common::Shortcut;
use sources::Sources;
pub use sources::{from_half, real_sources};

/// What an operation computes for each lane. A 16-bit value may have any high bits.
#[allow(clippy::large_enum_variant)] // A box would cost an allocation for each instruction.
enum Value {
    Word(Row),
    Wide(Lanes<u64>),
}

pub fn execute(it: &Instruction, wave: &mut Wave) -> Result<(), Fault> {
    let moved;
    let it = if wave.mode & Mode::INDEXING != 0 && !matches!(it.op, Op::Shuffle(_)) {
        moved = indexed(it, wave.scalar(scalar::M0));
        &moved
    } else {
        it
    };
    match it.op {
        // Moves to and from accumulators have no shortcut.
        Op::Vector(Vector::Move)
            if it.dst_type == Type::U32
                && it.encoding != Encoding::Sdwa
                && it.modifiers.dpp.is_none() =>
        {
            wave.set_row(it.dst, 0, &wave.row(it.src[0], 0), wave.exec().0);
            Some(())
        }
        Op::Vector(Vector::QuadSad | Vector::QuadSadMasked) => {
            integer::quad_sad(it, wave);
            Some(())
        }
        Op::Vector(op) => arithmetic(it, op, wave),
        Op::Packed(op) => packed(it, op, wave),
        Op::Dual(_) => return dual(it, wave),
        Op::MoveIndexed { source, destination } => {
            let operands = u32::from(source) | u32::from(destination) << 3;
            let moved = indexed(it, operands << 12 | wave.scalar(scalar::M0).min(0xff));
            arithmetic(&moved, Vector::Move, wave)
        }
        Op::WaveMatrix(sum, element) => {
            matrix::multiply_in_wave(it, sum, element, wave);
            Some(())
        }
        Op::Compare(predicate) | Op::CompareExec(predicate) => {
            let sources = Sources::new(it, wave);
            let result = compare::test(predicate, &sources) & sources.lanes;
            wave.set_uniform(it.mask_dst, result);
            if let Op::CompareExec(_) = it.op {
                wave.set_uniform(it.exec(), result);
            }
            Some(())
        }
        Op::Matrix(shape) => {
            matrix::multiply(it, shape, wave);
            Some(())
        }
        _ => across::execute(it, wave),
    }
    .ok_or_else(|| unimplemented(it))
}

/// Returns false, having changed nothing, if the operands may be indexed.
#[inline]
pub fn move_one_lane(it: &Instruction, wave: &mut Wave) -> bool {
    wave.mode & Mode::INDEXING == 0 && across::one_lane(it, wave).is_some()
}

/// The second operation must see the first one's destination as it was.
fn dual(it: &Instruction, wave: &mut Wave) -> Result<(), Fault> {
    let [first, second] = it.halves().ok_or_else(|| unimplemented(it))?;
    let old = wave.row(first.dst, 0);
    execute(&first, wave)?;
    let new = wave.row(first.dst, 0);
    wave.set_row(first.dst, 0, &old, u64::MAX);
    execute(&second, wave)?;
    wave.set_row(first.dst, 0, &new, u64::MAX);
    Ok(())
}

/// Bits 12 to 15 of `m0` say which operands its low byte offsets.
fn indexed(it: &Instruction, m0: u32) -> Instruction {
    let mut it = *it;
    let [a, b, c, _] = &mut it.src;
    for (operand, bit) in [a, b, c, &mut it.dst].into_iter().zip(12..) {
        if let (Operand::Vector { first, .. }, 1) = (operand, m0 >> bit & 1) {
            *first += m0 as u16 & 0xff;
        }
    }
    it
}

fn compute(op: Vector, sources: &Sources) -> Option<Value> {
    if sources.it.dst_type.is_float() || sources.it.src_types[0].is_float() {
        float::compute(op, sources)
    } else {
        integer::compute(op, sources)
    }
}

fn arithmetic(it: &Instruction, op: Vector, wave: &mut Wave) -> Option<()> {
    let sources = Sources::new(it, wave);
    let value = compute(op, &sources);
    let (lanes, carries) = (sources.lanes, sources.carries.get());
    match value.as_ref()? {
        Value::Wide(values) => wave.set_wide_row(it.dst, values, lanes),
        Value::Word(row)
            if it.dst_type.is_16_bit() || it.modifiers.result.select != Select::Whole =>
        {
            wave.set_row(it.dst, 0, &place(it, row, &wave.row(it.dst, 0)), lanes);
        }
        Value::Word(row) => wave.set_row(it.dst, 0, row, lanes),
    }
    wave.set_uniform(it.mask_dst, carries & lanes);
    Some(())
}

/// Puts a result into the selected part of its register.
fn place(it: &Instruction, values: &Row, old: &Row) -> Row {
    let result = it.modifiers.result;
    let (low, width) = result.select.field();
    let width = width.min(it.dst_type.bits());
    let extends = result.unused == Unused::SignExtend && result.select != Select::Whole;
    let kept = match result.unused {
        Unused::Preserve if result.select != Select::Whole => !(ones(width) << low) as u32,
        _ => 0,
    };
    each(|lane| (field(values[lane].into(), 0, width, extends) as u32) << low | old[lane] & kept)
}

fn packed(it: &Instruction, op: Vector, wave: &mut Wave) -> Option<()> {
    let mut sources = Sources::new(it, wave);
    let [low, high] = [false, true].map(|is_high| {
        sources.is_high = is_high;
        match op {
            // `v_pk_mov_b32` makes its high half of what the second source would give the low.
            Vector::Move => Some(Value::Word(sources.part(is_high.into(), false))),
            _ => compute(op, &sources),
        }
    });
    let (Some(Value::Word(low)), Some(Value::Word(high))) = (&low, &high) else { return None };
    let lanes = sources.lanes;
    if it.dst_type == Type::F32x2 {
        wave.set_row(it.dst, 0, low, lanes);
        wave.set_row(it.dst, 1, high, lanes);
    } else {
        wave.set_row(it.dst, 0, &each(|lane| low[lane] & 0xffff | high[lane] << 16), lanes);
    }
    Some(())
}
