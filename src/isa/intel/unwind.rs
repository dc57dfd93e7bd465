//! Finds a frame's caller by `.debug_frame`.
//!
//! A function with a stack saves the last general register, which holds its return address and
//! both of its caller's frame pointers, in the thread's scratch memory. One without keeps its
//! return address in some register, and overwrites nothing that its caller needs.

use super::dialect;
use super::registers::{self, Base, INSTRUCTION_POINTER, WORDS};
use crate::isa::cfi::{Cfa, Row, Rule};
use crate::isa::expression::{Location, Op};
use crate::isa::{
    Code, Error, Evaluator, Frame, Register, Result, Saved, Space, Storage, WaveState,
    expression_parser, memory,
};

/// A thread's stack has room for fewer.
const MAX_DEPTH: usize = 256;
const RETURN_COLUMN: u64 = 0;
/// The return column of compilers up to 2022, which misplace every saved register but the last.
const OLD_RETURN_COLUMN: u64 = 144;

/// Whether a compiler of 2022 or before wrote these rules.
pub fn is_old(row: &Row<'_>) -> bool {
    !row.registers.contains_key(&RETURN_COLUMN)
}

/// Compilers up to 2022 end a function's rules one instruction before it has its registers back.
pub fn may_be_early(row: &Row<'_>) -> bool {
    matches!(row.registers.get(&OLD_RETURN_COLUMN), Some(Rule::In(_)))
}

pub fn caller(
    code: &dyn Code,
    register_size: u64,
    row: &Row<'_>,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<Frame> {
    let unknown = || Error::Refused(format!("the caller of {:#x} is not known", frame.pc));
    let mut evaluator = Evaluator { code, frame, frame_base: None, caller: None, wave };
    let locate = |evaluator: &mut Evaluator<'_>, first, bytes| {
        let mut ops = expression_parser::parse(code, None, bytes)?;
        dialect::normalize(&mut ops);
        evaluator.locate_from(first, &ops)
    };
    let is_old = is_old(row);
    let cfa = match row.cfa {
        Some(Cfa::Expression(bytes)) if !is_old => Some(locate(&mut evaluator, None, bytes)?),
        _ => None,
    };
    let column = if is_old { OLD_RETURN_COLUMN } else { RETURN_COLUMN };
    let returns = *row.registers.get(&column).ok_or_else(unknown)?;
    let location = match returns {
        Rule::In(number) => evaluator.locate(&[Op::Register(number)])?,
        Rule::Expression(bytes) => locate(&mut evaluator, cfa.clone(), bytes)?,
        Rule::Value(bytes) => match locate(&mut evaluator, cfa.clone(), bytes)? {
            Location::Memory(value) => Location::Bytes(value.to_le_bytes().into()),
            _ => return Err(unknown()),
        },
        _ => return Err(unknown()),
    };
    let mut offset = [0; 4];
    evaluator.read(&location, 0, &mut offset)?;
    let mut caller = returning_to(u32::from_le_bytes(offset), frame, evaluator.wave)?;
    if let Rule::Value(_) = returns {
        return Ok(Frame { moved: frame.moved.clone(), is_blind: frame.is_blind, ..caller });
    }
    for (&number, &rule) in &row.registers {
        let Some(general) = registers::general(number) else { continue };
        let words = registers::words(general, register_size);
        match rule {
            Rule::Unchanged => {
                caller.moved.extend(words.filter_map(|word| Some((word, frame.saved(word)?))));
            }
            Rule::Expression(bytes) if !is_old || rule == returns => {
                let Location::Memory(address) = locate(&mut evaluator, cfa.clone(), bytes)? else {
                    continue;
                };
                let offsets = (in_scratch(address, frame, evaluator.wave)?..).step_by(4);
                caller.moved.extend(words.zip(offsets.map(|at| Saved::at(Storage::Private(at)))));
            }
            _ => {}
        }
    }
    Ok(caller)
}

/// Finds the caller of a function whose return address is in this word of this general register. At
/// its first and last instruction the other registers are its caller's too.
pub fn caller_by_register(
    (general, word): (u16, u16),
    is_at_edge: bool,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<Frame> {
    let offset = frame.read(Register::Scalar(general * WORDS + word), wave)?;
    Ok(Frame { is_blind: !is_at_edge, ..returning_to(offset, frame, wave)? })
}

/// A caller with no registers. Return addresses are offsets from the base of instructions.
fn returning_to(offset: u32, frame: &Frame, wave: &mut dyn WaveState) -> Result<Frame> {
    if frame.depth == MAX_DEPTH {
        return Err(Error::Unsupported(format!("more than {MAX_DEPTH} frames")));
    }
    let base = wave.pc()?.wrapping_sub(wave.register(INSTRUCTION_POINTER, frame.lane)?.into());
    let caller =
        Frame::innermost(base.wrapping_add(offset.into()), frame.bias, frame.lane, frame.active);
    Ok(Frame { is_innermost: false, depth: frame.depth + 1, is_blind: true, ..caller })
}

fn in_scratch(address: u64, frame: &Frame, wave: &mut dyn WaveState) -> Result<u64> {
    let offset = match memory::resolve(wave, address)? {
        (Space::Private, offset) => offset,
        _ => address.wrapping_sub(base(Base::Scratch, frame, wave)?),
    };
    let outside = |_| Error::Malformed("a register is said to be saved outside the stack".into());
    u32::try_from(offset).map(u64::from).map_err(outside)
}

/// The value of a base, which is the same in every frame.
pub fn base(base: Base, frame: &Frame, wave: &mut dyn WaveState) -> Result<u64> {
    let [low, high] = base.halves().map(|half| wave.register(half, frame.lane).map(u64::from));
    Ok(low? | high? << 32)
}
