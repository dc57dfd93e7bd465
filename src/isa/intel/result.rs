//! Where a function with a stack leaves its result.
//!
//! Each scalar in it has a row, with that scalar for each lane. The rows lie as the scalars do in
//! memory, at offsets that are multiplied by the number of lanes.

use std::ops::Range;

use super::registers::WORDS;
use crate::isa::shape::{Form, ResultPart, ResultPlace, Shape};
use crate::isa::{Frame, Register, Result, WaveState};

const FIRST_REGISTER: u16 = 26;
/// What needs more goes through memory, at an address that the caller computes for each lane.
const MAX_REGISTERS: u64 = 8;

/// `lanes` is the most that the function may have. `is_old` is for compilers up to 2022.
pub fn place(shape: &Shape, lanes: u64, register_size: u64, is_old: bool) -> Option<ResultPlace> {
    let most_bytes = match shape.form {
        _ if is_old => 8,
        Form::Vector(..) => 32,
        _ => 16,
    };
    if shape.size > most_bytes || shape.size * lanes > MAX_REGISTERS * register_size {
        return None;
    }
    let mut scalars = Vec::new();
    add_scalars(shape, 0, &mut scalars)?;
    let parts = scalars.into_iter().map(|bytes| ResultPart { bytes, register: FIRST_REGISTER });
    Some(ResultPlace::Registers(parts.collect()))
}

fn add_scalars(shape: &Shape, start: u64, scalars: &mut Vec<Range<u64>>) -> Option<()> {
    match &shape.form {
        Form::Integer | Form::Float if shape.size <= 8 => scalars.push(start..start + shape.size),
        Form::Vector(element, count) => {
            for index in 0..*count {
                add_scalars(element, start + index * element.size, scalars)?;
            }
        }
        Form::Struct(fields) => {
            for field in fields {
                let is_scalar = matches!(field.shape.form, Form::Integer | Form::Float);
                let offset = (is_scalar && field.width.is_none()).then_some(field.bit / 8)?;
                add_scalars(&field.shape, start + offset, scalars)?;
            }
        }
        _ => return None,
    }
    Some(())
}

pub fn read(
    part: &ResultPart,
    register_size: u64,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<u64> {
    let size = part.bytes.end - part.bytes.start;
    let first = part.bytes.start * u64::from(wave.info().width) + size * u64::from(frame.lane.0);
    let mut value = 0;
    for at in (first..first + size).rev() {
        let (register, byte) = (part.register + (at / register_size) as u16, at % register_size);
        let word = frame.read(Register::Scalar(register * WORDS + byte as u16 / 4), wave)?;
        value = value << 8 | u64::from(word.to_le_bytes()[byte as usize % 4]);
    }
    Ok(value)
}
