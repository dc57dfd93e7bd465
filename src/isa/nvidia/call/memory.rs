//! Loads and stores.

use super::step::{Step, extended, signed};
use crate::bytes::little_endian;
use crate::isa::Result;

const LD: u64 = 0x180;
const LDG: u64 = 0x181;
const LDC: u64 = 0x182;
const LDL: u64 = 0x183;
const ST: u64 = 0x185;
const STL: u64 = 0x187;

pub fn execute(step: &mut Step<'_, '_>) -> Result<()> {
    let (operation, kind) = (step.bits.operation(), step.field(73, 3));
    let size = *[1, 1, 2, 2, 4, 8, 16].get(kind as usize).ok_or(step.unknown())?;
    let mut bytes = vec![0; size];
    match operation {
        LDC => step.constant(step.register(24, 1), &mut bytes)?,
        LD | LDG | LDL => {
            let address = address(step)?;
            step.machine.load(address, &mut bytes)?;
        }
        ST | STL => {
            let address = address(step)?;
            let first = step.field(if has_long_offset(step) { 64 } else { 32 }, 8) as u8;
            let words = (0..4).map(|index| step.machine.get(first.saturating_add(index), 1) as u32);
            let bytes = Vec::from_iter(words.flat_map(u32::to_le_bytes).take(size));
            return step.machine.store(address, &bytes);
        }
        _ => return Err(step.unknown()),
    }
    let (first, is_signed) = (step.field(16, 8) as u8, matches!(kind, 1 | 3));
    for (index, word) in (0..).zip(bytes.chunks(4)) {
        let value = extended(little_endian(word), 8 * word.len() as u32, is_signed);
        step.machine.set(first.saturating_add(index), 1, value as u64);
    }
    Ok(())
}

/// Whether a generic access has the form from before sm_80, with no uniform register.
fn has_long_offset(step: &Step<'_, '_>) -> bool {
    matches!(step.bits.operation(), LD | ST) && !step.flag(91)
}

fn address(step: &mut Step<'_, '_>) -> Result<u64> {
    let operation = step.bits.operation();
    let (first, count) = if has_long_offset(step) { (32, 32) } else { (40, 24) };
    let offset = signed(step.field(first, count), count);
    // How the access is ordered and cached.
    step.field(77, 4);
    step.field(84, 3);
    if matches!(operation, LDL | STL) {
        return Ok(step.machine.local(step.register(24, 1).wrapping_add_signed(offset) as u32));
    }
    step.require(step.flag(72))?;
    if operation == LDG {
        step.require_no_predicate(81)?;
    }
    if step.flag(91) {
        // The uniform register must be a descriptor for caching, and no part of the address.
        step.require(step.flag(76) && step.flag(90))?;
        step.field(if operation == ST { 64 } else { 32 }, 6);
        step.flag(101);
    }
    Ok(step.register(24, 2).wrapping_add_signed(offset))
}
