//! Finds a frame's caller from what the data flow says of its function.

use super::convention::{BASE_POINTER, Convention, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use super::dataflow::{Cell, Place, Stack, State, Value};
use crate::isa::{Error, Frame, Lane, Register, Result, Saved, Storage, WaveState};

/// `follows_call` tells whether an address of the image comes right after a call.
pub fn caller(
    state: &State,
    convention: Convention,
    follows_call: &dyn Fn(u64) -> bool,
    frame: &Frame,
    wave: &mut dyn WaveState,
) -> Result<Frame> {
    let on_entry = entry_stack_pointer(state, frame, wave)?;
    let unwinder = Unwinder { frame, on_entry, stack_scale: convention.stack_scale };
    let mut caller = Frame { is_innermost: false, ..frame.clone() };
    caller.lose(state.intact.others());
    // Stack slots come last and so prevail: a copy in a register may be left over from saving.
    for (&place, &value) in &state.facts {
        if let Value::Entry(register) | Value::ActiveEntry(register) = value
            && !state.intact.contains(register)
            && let Some(saved) = unwinder.saved(place, value)
        {
            caller.set_saved(register, Some(saved));
        }
    }
    caller.pc = return_address(follows_call, &caller, wave)?;
    caller.set_saved(Register::Scalar(RETURN_ADDRESS), None);
    caller.set_saved(Register::Scalar(RETURN_ADDRESS + 1), None);
    caller.set_saved(Register::Scalar(STACK_POINTER), Some(Saved::at(Storage::Known(on_entry))));
    Ok(caller)
}

/// A frame's frame pointer, even where its saved copy is in doubt.
pub fn frame_pointer(state: &State, frame: &Frame, wave: &mut dyn WaveState) -> Option<u32> {
    let Value::Stack(stack) = state.scalar(FRAME_POINTER)? else { return None };
    Some(stack.value(entry_stack_pointer(state, frame, wave).ok()?))
}

fn entry_stack_pointer(state: &State, frame: &Frame, wave: &mut dyn WaveState) -> Result<u32> {
    let from = |number| match state.scalar(number)? {
        Value::Stack(Stack { realigned: None, offset }) => {
            Some(frame.read(Register::Scalar(number), wave).ok()?.wrapping_sub(offset))
        }
        _ => None,
    };
    [STACK_POINTER, FRAME_POINTER, BASE_POINTER].into_iter().find_map(from).ok_or_else(|| {
        Error::Refused(format!("cannot find the frame of the function at {:#x}", frame.pc))
    })
}

/// A frame's return address. If the address is in a lane that may or may not have been saved, the
/// register's lane is right unless it has been overwritten, and then it is no return address.
fn return_address(
    follows_call: &dyn Fn(u64) -> bool,
    caller: &Frame,
    wave: &mut dyn WaveState,
) -> Result<u64> {
    let [low, high] = [RETURN_ADDRESS, RETURN_ADDRESS + 1].map(Register::Scalar);
    let certain = caller
        .read(low, wave)
        .and_then(|low| Ok(u64::from(low) | u64::from(caller.read(high, wave)?) << 32));
    certain.or_else(|error| {
        let homes = caller
            .saved(low)
            .into_iter()
            .flat_map(|saved| saved.idle.into_iter().chain([saved.home]));
        homes
            .filter_map(|home| home.read(caller.lane, wave).ok())
            .map(|low| u64::from(low.wrapping_sub(caller.bias as u32)))
            .find(|address| follows_call(*address))
            .map(|address| address.wrapping_add(caller.bias))
            .ok_or(error)
    })
}

struct Unwinder<'a> {
    frame: &'a Frame,
    on_entry: u32,
    stack_scale: u32,
}

impl Unwinder<'_> {
    /// Where the frame's `place` is now, given that it holds a value of the caller's.
    fn saved(&self, (cell, lane): Place, value: Value) -> Option<Saved> {
        let mut saved = match cell {
            Cell::Register(register) => self.frame.saved(register)?,
            Cell::Slot(slot) => {
                Saved::at(Storage::Private((slot.value(self.on_entry) / self.stack_scale).into()))
            }
        };
        if let Value::ActiveEntry(register) = value {
            saved = saved.partly(self.frame.saved(register)?, None);
        }
        Some(lane.map_or(saved, |lane| saved.of_lane(Lane(lane), self.frame.active)))
    }
}
