//! Where a function leaves its result: in registers as it would lie in memory, or on the stack.

use super::control::{Bits, Control, is_conditional};
use super::effects::{self, STACK_POINTER};
use super::listing::Listing;
use crate::isa::shape::{self, Form, ResultPart, ResultPlace, Shape};

/// Takes the first word of a result, or the private address of a larger one.
pub const FIRST_REGISTER: u16 = 4;
pub const MAX_BYTES: u64 = 48;

const MOV: u64 = 0x002;
const IADD3: u64 = 0x010;
/// IADD and VIADD.
const ADDITIONS: [u64; 2] = [0x035, 0x036];
const ZERO: u64 = 255;
/// The forms of an instruction whose second operand is a register, and a number.
const REGISTERS: u64 = 1;
const IMMEDIATE: u64 = 4;

/// nvcc describes a class that cannot be copied as bytes as a parameter, not as a result.
pub fn place(shape: &Shape) -> Option<ResultPlace> {
    if matches!(shape.form, Form::Pinned) {
        return None;
    } else if shape.size > MAX_BYTES {
        return Some(ResultPlace::Memory);
    }
    let words = shape::words(0..shape.size).zip(FIRST_REGISTER..);
    Some(ResultPlace::Registers(
        words.map(|(bytes, register)| ResultPart { bytes, register }).collect(),
    ))
}

/// How far above the stack pointer the call that returns to `address` has had its result stored.
pub fn stack_offset(listing: &Listing, address: u64) -> Option<u32> {
    let call = listing.index(address).checked_sub(1)?;
    if !matches!(listing.controls[call], Control::Call { .. }) {
        return None;
    }
    let block = listing.blocks.get(listing.block_of(call))?;
    let mut before = listing.instructions[block.range.start..call].iter();
    let setter = before.rfind(|one| {
        effects::writes(listing.sm, one).perhaps.contains(&FIRST_REGISTER)
            && !effects::is_idle_move(one)
    })?;
    let (bits, stack_pointer) = (Bits::new(setter), u64::from(STACK_POINTER));
    let (first, second) = (bits.field(24, 8), bits.field(32, 8));
    let is_addition = ADDITIONS.contains(&bits.operation())
        || (bits.operation() == IADD3 && bits.field(64, 8) == ZERO);
    match bits.form() {
        _ if is_conditional(setter) || bits.field(16, 8) != u64::from(FIRST_REGISTER) => None,
        REGISTERS if bits.operation() == MOV && second == stack_pointer => Some(0),
        REGISTERS if is_addition && (first, second) == (stack_pointer, ZERO) => Some(0),
        IMMEDIATE if is_addition && first == stack_pointer => Some(bits.field(32, 32) as u32),
        _ => None,
    }
}
