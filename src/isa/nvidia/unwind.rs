//! A lane's frames. The device tells the return addresses, and `.debug_frame` where each caller's
//! registers are.

use std::sync::Arc;

use super::cfi::{Rule, Rules};
use super::effects::STACK_POINTER;
use crate::isa::{Code, Error, Frame, Lane, Register, Result, Saved, Storage, WaveState};

/// A warp goes on for some tens of instructions after a fault: it cannot get deeper than this.
const MAX_DRIFTED_CALLS: usize = 4;

pub fn innermost(
    code: &dyn Code,
    bias: u64,
    lane: Lane,
    wave: &mut dyn WaveState,
) -> Result<Option<Frame>> {
    let active = wave.exec()?;
    let own = wave.lane_pc(lane).unwrap_or(None);
    if !active.contains(lane) {
        return Ok(own.map(|pc| Frame::innermost(pc, bias, lane, active)));
    }
    let pc = wave.pc()?;
    let shown = Frame::innermost(pc, bias, lane, active);
    let Some(own) = own.filter(|own| *own != pc) else { return Ok(Some(shown)) };

    let function = |frame: &Frame| code.function_at(frame.address());
    let mut actual = Some(Frame::innermost(own, bias, lane, active));
    for _ in 0..=MAX_DRIFTED_CALLS {
        let Some(frame) = actual else { break };
        if function(&frame) == function(&shown) {
            return Ok(Some(Frame { pc, is_innermost: true, later: Some(frame.site()), ..frame }));
        }
        actual = code.caller(&frame, wave).unwrap_or(None);
    }
    // The function has returned since.
    Ok(Some(Frame { later: Some(own), is_blind: true, ..shown }))
}

/// `rules` gives the frame's.
pub fn caller(
    code: &dyn Code,
    rules: impl FnOnce() -> Result<Arc<Rules>>,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<Option<Frame>> {
    let function = code.function_at(frame.address());
    if function.is_some_and(|function| function.is_kernel) {
        return Ok(None);
    }
    if let Some(later) = frame.later
        && code.function_at(later.wrapping_sub(frame.bias)) != function
    {
        return Ok(Some(Frame::innermost(later, frame.bias, frame.lane, frame.active)));
    }
    let mut caller = frame.blind_caller(wave)?;
    let Ok(rules) = rules() else { return Ok(Some(caller)) };
    let Ok(end) = end(&rules, frame, wave) else { return Ok(Some(caller)) };
    for (&register, &rule) in &rules.registers {
        let saved = match rule {
            Rule::Unchanged => frame.saved(register),
            Rule::In(other) => frame.saved(other),
            Rule::Saved(offset) => {
                Some(Saved::at(Storage::Private(end.wrapping_add(offset as u32).into())))
            }
        };
        caller.moved.extend(saved.map(|saved| (register, saved)));
    }
    caller.moved.insert(Register::Vector(STACK_POINTER), Saved::at(Storage::Known(end)));
    Ok(Some(caller))
}

/// The stack pointer as it was when the frame's function was called.
pub fn end(rules: &Rules, frame: &Frame, wave: &mut dyn WaveState) -> Result<u32> {
    let unknown = || Error::Refused("the function's frame cannot be found".into());
    let (base, offset) = rules.end.ok_or_else(unknown)?;
    Ok(frame.read(base, wave)?.wrapping_add(offset as u32))
}
