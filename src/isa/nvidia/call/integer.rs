//! Moves, integer arithmetic and logic.

use super::step::Operand::{self, First, Flexible, Second, Third};
use super::step::{Step, extended, signed};
use crate::isa::Result;

/// From this compute capability on, some instructions have a form for 64 bits.
const FIRST_WIDE: u32 = 100;
const WORD: u64 = u32::MAX as u64;

pub fn execute(step: &mut Step<'_, '_>) -> Result<()> {
    let value = match step.bits.operation() {
        0x002 => return copy(step),
        // P2R, R2P.
        0x003 => {
            let (old, mask) = (word(step, First)?, word(step, Flexible)?);
            old & !mask | step.machine.predicates & mask
        }
        0x004 => {
            let (new, mask) = (word(step, First)?, word(step, Flexible)? & 0x7f);
            step.machine.predicates = step.machine.predicates & !mask | new & mask;
            return Ok(());
        }
        // CS2R, of the register that is always zero.
        0x005 => {
            step.require(step.field(72, 8) == 0xff)?;
            step.set(1 + u8::from(step.flag(80)), 0);
            return Ok(());
        }
        0x007 => return select(step),
        0x00c => return compare(step),
        0x010 => add_three(step)?,
        0x011 => shift_and_add(step)?,
        0x012 => logic(step)?,
        0x013 => (word(step, Flexible)? as i32).unsigned_abs(),
        // VABSDIFF.
        0x014 => {
            let is_signed = step.flag(73);
            let (a, b) = (number(step, First, 1, is_signed)?, number(step, Second, 1, is_signed)?);
            step.require_no_predicate(81)?;
            (a.abs_diff(b) as u32).wrapping_add(word(step, Third)?)
        }
        0x016 => permute(step)?,
        0x017 | 0x048 => return least_or_greatest(step),
        0x019 => shift(step)?,
        // SGXT.
        0x01a => match (word(step, First)?, word(step, Flexible)?.min(32), step.flag(73)) {
            (_, 0, _) => 0,
            (value, bits, is_signed) => extended(value.into(), bits, is_signed) as u32,
        },
        0x01c => return predicate_logic(step),
        0x024 | 0x025 | 0x027 => return multiply_and_add(step),
        0x035 if step.sm >= FIRST_WIDE => return add_two(step),
        // VIADD.
        0x036 => (word(step, First)?).wrapping_add(addend(step, Flexible, 1, false)? as u32),
        0x100 => leading_bit(step)?,
        0x101 => word(step, Flexible)?.reverse_bits(),
        0x109 => word(step, Flexible)?.count_ones(),
        // BMOV, which saves a state of convergence that one lane has no need of.
        0x155 => {
            step.field(24, 5);
            step.flag(84);
            0
        }
        _ => return Err(step.unknown()),
    };
    step.set(1, value.into());
    Ok(())
}

fn word(step: &mut Step<'_, '_>, operand: Operand) -> Result<u32> {
    Ok(step.operand(operand, 1)? as u32)
}

/// Refuses a number in the instruction if it matters how that is extended to 64 bits.
fn number(step: &mut Step<'_, '_>, operand: Operand, words: u8, is_signed: bool) -> Result<i128> {
    let value = step.operand(operand, words)?;
    step.require(words == 1 || !step.is_immediate(operand) || value >> 31 == 0)?;
    Ok(extended(value, 32 * u32::from(words), is_signed))
}

/// An operand as it goes into a sum. In the upper part of a long one, the carry completes a negation.
fn addend(step: &mut Step<'_, '_>, operand: Operand, words: u8, is_upper: bool) -> Result<u128> {
    let value = number(step, operand, words, false)? as u128;
    let inverse = value ^ ((1 << (32 * words)) - 1);
    Ok(if step.is_negated(operand) { inverse + u128::from(!is_upper) } else { value })
}

/// The carry from the predicate at this bit, in the upper part of a long sum.
fn carry(step: &Step<'_, '_>, first: u32, is_upper: bool) -> u128 {
    u128::from(step.predicate(first) && is_upper)
}

fn copy(step: &mut Step<'_, '_>) -> Result<()> {
    if step.sm >= FIRST_WIDE && step.bits.form() == 2 {
        step.set(2, step.field(24, 64));
        return Ok(());
    }
    step.require(step.field(72, 4) == 0xf)?;
    let words = 1 + u8::from(step.sm >= FIRST_WIDE && step.flag(80));
    let value = number(step, Flexible, words, false)?;
    step.set(words, value as u64);
    Ok(())
}

fn select(step: &mut Step<'_, '_>) -> Result<()> {
    let (words, other) = match step.bits.form() {
        2 if step.sm >= FIRST_WIDE => {
            step.require(step.flag(63) == step.flag(64))?;
            (2, signed(step.field(32, 32), 32) as u64)
        }
        3 if step.sm >= FIRST_WIDE => (2, step.register(32, 2)),
        _ => (1, step.operand(Flexible, 1)?),
    };
    let first = step.register(24, words);
    step.set(words, if step.predicate(87) { first } else { other });
    Ok(())
}

fn compare(step: &mut Step<'_, '_>) -> Result<()> {
    let (is_signed, words) = (step.flag(73), 1 + u8::from(step.sm >= FIRST_WIDE && step.flag(80)));
    let a = number(step, First, words, is_signed)?;
    let b = match step.is_immediate(Flexible) && is_signed {
        true => signed(step.field(32, 32), 32).into(),
        false => number(step, Flexible, words, is_signed)?,
    };
    // The field has a bit for each of less, equal and greater.
    let (wanted, of_low_halves) = (step.field(76, 3), step.predicate(68));
    let holds = wanted >> (a.cmp(&b) as i32 + 1) & 1 == 1;
    let holds = if step.flag(72) && a == b { of_low_halves } else { holds };
    step.set_comparison(74, [holds, !holds])
}

fn add_three(step: &mut Step<'_, '_>) -> Result<u32> {
    let is_upper = step.flag(74);
    let mut sum = carry(step, 87, is_upper) + carry(step, 77, is_upper);
    for operand in [First, Second, Third] {
        sum += addend(step, operand, 1, is_upper)?;
    }
    step.set_predicate(81, sum >> 32 >= 1);
    step.set_predicate(84, sum >> 32 >= 2);
    Ok(sum as u32)
}

fn add_two(step: &mut Step<'_, '_>) -> Result<()> {
    let words = 1 + u8::from(step.flag(73));
    let other = match step.is_immediate(Flexible) {
        true => signed(step.field(32, 32), 32) as u128,
        false => addend(step, Flexible, words, false)?,
    };
    step.require(!step.predicate(87))?;
    step.require_no_predicate(81)?;
    let sum = addend(step, First, words, false)?.wrapping_add(other);
    step.set(words, sum as u64);
    Ok(())
}

/// LEA.
fn shift_and_add(step: &mut Step<'_, '_>) -> Result<u32> {
    let (low, high, is_upper) = (word(step, First)?, step.operand(Third, 1)?, step.flag(74));
    let whole = if step.flag(73) { low as i32 as u64 } else { high << 32 | u64::from(low) };
    let part = whole << step.field(75, 5) >> if step.flag(80) { 32 } else { 0 } & WORD;
    let sum = u128::from(part) + addend(step, Second, 1, is_upper)? + carry(step, 87, is_upper);
    step.set_predicate(81, sum >> 32 != 0);
    Ok(sum as u32)
}

/// Looks each bit of three inputs up in a truth table.
fn look_up(table: u64, [a, b, c]: [u32; 3]) -> u32 {
    let literal = |input: u32, is_set: bool| if is_set { input } else { !input };
    let term =
        |row: u32| literal(a, row & 4 != 0) & literal(b, row & 2 != 0) & literal(c, row & 1 != 0);
    (0..8).filter(|row| table >> row & 1 == 1).fold(0, |result, row| result | term(row))
}

fn logic(step: &mut Step<'_, '_>) -> Result<u32> {
    let inputs = [word(step, First)?, word(step, Second)?, word(step, Third)?];
    let result = look_up(step.field(72, 8), inputs);
    step.set_predicate(81, step.predicate(87) | (result != 0));
    Ok(result)
}

fn predicate_logic(step: &mut Step<'_, '_>) -> Result<()> {
    let inputs = [87, 77, 68].map(|first| step.predicate(first).into());
    let tables = [step.field(72, 5) << 3 | step.field(64, 3), step.field(16, 8)];
    for (first, table) in [81, 84].into_iter().zip(tables) {
        step.set_predicate(first, look_up(table, inputs) & 1 == 1);
    }
    Ok(())
}

/// Each digit of the second operand picks a byte of the other two, or its sign.
fn permute(step: &mut Step<'_, '_>) -> Result<u32> {
    let bytes = (step.operand(Third, 1)? << 32 | step.operand(First, 1)?).to_le_bytes();
    let choices = word(step, Second)?;
    Ok(u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
        let byte = bytes[(choices >> shift & 7) as usize];
        if choices >> shift & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    })))
}

/// IMNMX and VIMNMX.
fn least_or_greatest(step: &mut Step<'_, '_>) -> Result<()> {
    let is_old = step.bits.operation() == 0x017;
    let is_wide = is_old && step.sm >= FIRST_WIDE;
    if is_wide {
        step.require(step.flag(74) && !step.predicate(77))?;
    }
    if is_wide || !is_old {
        step.require_no_predicate(81).and(step.require_no_predicate(84))?;
    }
    let (words, is_signed) = (1 + u8::from(is_wide), step.flag(if is_old { 73 } else { 72 }));
    let (a, b) =
        (number(step, First, words, is_signed)?, number(step, Flexible, words, is_signed)?);
    step.set(words, if step.predicate(87) { a.min(b) } else { a.max(b) } as u64);
    Ok(())
}

/// Shifts the pair of the third operand and the first, and gives one half of it.
fn shift(step: &mut Step<'_, '_>) -> Result<u32> {
    let pair = step.operand(Third, 1)? << 32 | step.operand(First, 1)?;
    let (pair, width) = (extended(pair, 64, !step.flag(73)), if step.flag(74) { 32 } else { 64 });
    let count = word(step, Second)?;
    let count = if step.flag(75) { count % width } else { count.min(width) };
    let shifted = if step.flag(76) { pair >> count } else { pair << count };
    Ok((shifted >> if step.flag(80) { 32 } else { 0 }) as u32)
}

/// IMAD, and its forms that add a pair and give all of the result or its high half.
fn multiply_and_add(step: &mut Step<'_, '_>) -> Result<()> {
    let (operation, is_signed, is_upper) = (step.bits.operation(), step.flag(73), step.flag(74));
    let product = number(step, First, 1, is_signed)? * number(step, Second, 1, is_signed)?;
    let words = if operation == 0x024 { 1 } else { 2 };
    let product = extended(product as u64, 32 * u32::from(words), false) as u128;
    let sum = product + addend(step, Third, words, is_upper)? + carry(step, 87, is_upper);
    step.set_predicate(81, sum >> (32 * words) != 0);
    if operation == 0x027 {
        step.set(1, sum as u64 >> 32)
    } else {
        step.set(words, sum as u64)
    };
    Ok(())
}

/// FLO: the number of the highest bit that differs from the sign, or how far it is from the top.
fn leading_bit(step: &mut Step<'_, '_>) -> Result<u32> {
    let (value, is_signed, is_from_top) = (word(step, Flexible)?, step.flag(73), step.flag(74));
    step.require_no_predicate(81)?;
    let value = if is_signed && (value as i32) < 0 { !value } else { value };
    Ok(value.checked_ilog2().map_or(u32::MAX, |bit| if is_from_top { 31 - bit } else { bit }))
}
