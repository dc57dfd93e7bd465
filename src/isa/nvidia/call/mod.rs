//! Interprets a call in one lane, with a stack of its own below the lane's.
//!
//! It knows the instructions that unoptimized code has. NVIDIA does not document their encoding, so one
//! with a bit whose meaning is not known is refused.

mod float;
mod formats;
mod integer;
mod machine;
mod memory;
mod step;

use std::collections::HashMap;

use super::control::{Control, INSTRUCTION_SIZE, control, is_enabled};
use super::effects::STACK_POINTER;
use super::link::Patch;
use super::ptx::Parameter;
use super::result::{FIRST_REGISTER, MAX_BYTES};
use crate::bytes::little_endian;
use crate::isa::call::{self, Argument, Call, Caller, MAX_INSTRUCTIONS, Refusal};
use crate::isa::shape::{ResultPlace, Shape};
use crate::isa::{Result, WaveInfo};
use machine::Machine;
use step::Step;

/// Holds the low half, and the next register the high half.
const RETURN_ADDRESS: u8 = 20;
/// No code is here.
const NOWHERE: u64 = 0xfffe << 48;
const ARGUMENT_REGISTERS: usize = MAX_BYTES as usize / 4;

/// What a call needs to know of its cubin. Addresses are the image's own.
pub struct Source<'a> {
    pub sm: u32,
    pub bytes_from: &'a dyn Fn(u64) -> &'a [u8],
    pub patches: &'a HashMap<u64, Patch>,
    /// The callee's parameters.
    pub parameters: Vec<Parameter>,
    /// The constants that the compiler has collected for the wave's kernel.
    pub constants: &'a [u8],
}

pub fn interpret(source: &Source<'_>, call: &Call<'_>, caller: &mut dyn Caller) -> Result<Vec<u8>> {
    let mut machine = Machine::new(caller, call.lane, source.constants)?;
    let result = pass_arguments(&mut machine, &source.parameters, call)?;
    machine.set(RETURN_ADDRESS, 2, NOWHERE);
    run(&mut machine, source, call.function.range.start.wrapping_add(call.bias), call.bias)?;
    match call.result {
        None => Ok(Vec::new()),
        Some((ResultPlace::Registers(parts), &Shape { size, .. })) => {
            call::gather(parts, size, |part| Ok(machine.get(part.register as u8, 1)))
        }
        Some((ResultPlace::Memory, &Shape { size, .. })) => {
            let mut bytes = vec![0; size as usize];
            machine.load(machine.local(result), &mut bytes).map(|()| bytes)
        }
    }
}

/// Each argument takes the first free registers that are aligned as it is, or else goes on the stack.
/// Returns the offset of the room for a result in memory.
fn pass_arguments(
    machine: &mut Machine<'_>,
    parameters: &[Parameter],
    call: &Call<'_>,
) -> Result<u32> {
    let fits = |(it, parameter): (&Argument, &Parameter)| {
        it.bytes.len().next_multiple_of(4) == parameter.size.next_multiple_of(4)
    };
    if parameters.len() != call.arguments.len() || !call.arguments.iter().zip(parameters).all(fits)
    {
        return Err(Refusal::UnknownArguments.into());
    }
    let (mut is_taken, mut stack) = ([false; ARGUMENT_REGISTERS], Vec::new());
    let mut result = machine.stack_end();
    if let Some((ResultPlace::Memory, &Shape { size, .. })) = call.result {
        result = result.wrapping_sub(size as u32) & !15;
        machine.set(FIRST_REGISTER as u8, 1, result.into());
        is_taken[0] = true;
    }
    for (Argument { bytes, .. }, Parameter { alignment, .. }) in
        call.arguments.iter().zip(parameters)
    {
        let (count, alignment) = (bytes.len().div_ceil(4), (*alignment).clamp(4, 16));
        let is_free = |first: &usize| {
            is_taken.get(*first..first + count).is_some_and(|it| !it.contains(&true))
        };
        if let Some(first) = (0..ARGUMENT_REGISTERS).step_by(alignment / 4).find(is_free) {
            for (index, word) in (first..).zip(bytes.chunks(4)) {
                machine.set(FIRST_REGISTER as u8 + index as u8, 1, little_endian(word));
                is_taken[index] = true;
            }
        } else {
            stack.resize(stack.len().next_multiple_of(alignment), 0);
            stack.extend(bytes);
        }
    }
    let top = result.wrapping_sub(stack.len() as u32) & !15;
    machine.set(STACK_POINTER as u8, 1, top.into());
    if !stack.is_empty() {
        machine.store(machine.local(top), &stack)?;
    }
    Ok(result)
}

fn run(machine: &mut Machine<'_>, source: &Source<'_>, mut pc: u64, bias: u64) -> Result<()> {
    for _ in 0..MAX_INSTRUCTIONS {
        if pc == NOWHERE {
            return Ok(());
        }
        let address = pc.wrapping_sub(bias);
        let bytes = (source.bytes_from)(address).first_chunk().ok_or(Refusal::Leaves)?;
        if !is_enabled(bytes, machine.predicates) {
            pc += INSTRUCTION_SIZE;
            continue;
        }
        let mut step = Step::new(machine, source.sm, pc, bytes);
        let mut callee = None;
        match source.patches.get(&address).map(|patch| patch.moved(bias)) {
            None => {}
            Some(Patch::Low(value)) => step.patch_immediate(value as u32),
            Some(Patch::High(value)) => step.patch_immediate((value >> 32) as u32),
            Some(Patch::Callee(entry)) => callee = Some(entry),
            Some(Patch::Unknown) => return Err(Refusal::Leaves.into()),
        }
        pc = match control(source.sm, pc, bytes) {
            Control::Next => compute(&mut step).map(|()| pc + INSTRUCTION_SIZE)?,
            Control::Call { .. } if callee.is_some() => {
                transfer(&mut step, Control::Call { target: callee })?
            }
            control => transfer(&mut step, control)?,
        };
    }
    Err(Refusal::TakesTooLong.into())
}

/// Returns the address at which the lane goes on.
fn transfer(step: &mut Step<'_, '_>, control: Control) -> Result<u64> {
    /// A branch that is taken only if the warp's lanes have gone different ways.
    const IF_DIVERGED: u64 = 2;
    const WARPSYNC: u64 = 0x148;
    let next = step.pc + INSTRUCTION_SIZE;
    match control {
        Control::Barrier | Control::ClusterBarrier => Err(Refusal::NeedsOtherLanes.into()),
        _ if step.bits.operation() == WARPSYNC => Err(Refusal::NeedsOtherLanes.into()),
        Control::Trap if step.machine.has_overflowed() => Err(Refusal::Overflows.into()),
        Control::Trap | Control::Exit { .. } => Err(Refusal::Traps.into()),
        _ if !step.predicate(87) => Ok(next),
        Control::Branch { .. } if step.field(32, 2) == IF_DIVERGED => Ok(next),
        Control::Branch { target, .. } | Control::Call { target: Some(target) } => Ok(target),
        Control::Call { .. } if (step.bits.operation(), step.bits.form()) == (0x143, 1) => {
            Ok(step.register(24, 2))
        }
        Control::Return => {
            let base = if step.flag(85) { 0 } else { next };
            let displacement = step.bits.displacement(step.sm, 48);
            Ok(step.register(24, 2).wrapping_add(base).wrapping_add(displacement))
        }
        _ => Err(step.unknown()),
    }
}

/// Executes an instruction after which the lane goes on with the next.
fn compute(step: &mut Step<'_, '_>) -> Result<()> {
    match step.bits.operation() {
        // Hints, fences, convergence, and the uniform registers that describe an access's caching.
        0x118 | 0x11a | 0x192 | 0x1ab | 0x141 | 0x142 | 0x145 | 0x146 | 0x148 | 0x156 | 0x15d
        | 0x0ca | 0x1c2 => return Ok(()),
        // VOTE, BAR, SHFL, MATCH, REDUX.
        0x006 | 0x11d | 0x189 | 0x1a1 | 0x1c4 => return Err(Refusal::NeedsOtherLanes.into()),
        // STG, STS, and atomics.
        0x186 | 0x188 | 0x18a..=0x18e | 0x1a3 | 0x1a6 | 0x1a8 | 0x1a9 => {
            return Err(Refusal::ChangesMemory.into());
        }
        0x180..=0x187 => memory::execute(step)?,
        0x119 => {
            let (info, number) = (step.machine.caller.wave().info(), step.field(72, 8));
            let value = special_register(step.machine, &info, number).ok_or(step.unknown())?;
            step.set(1, value.into());
        }
        0x008
        | 0x009
        | 0x00b
        | 0x020
        | 0x021
        | 0x023
        | 0x028..=0x02b
        | 0x030..=0x032
        | 0x034
        | 0x03e
        | 0x045
        | 0x102
        | 0x104..=0x108
        | 0x110..=0x113 => float::execute(step)?,
        _ => integer::execute(step)?,
    }
    step.finish()
}

fn special_register(machine: &Machine<'_>, info: &WaveInfo, number: u64) -> Option<u32> {
    let (thread, block) = (info.thread(machine.lane), info.block);
    Some(match number {
        0x00 => machine.lane.0.into(),
        0x21..=0x23 => [thread.x, thread.y, thread.z][number as usize - 0x21],
        0x25..=0x27 => [block.x, block.y, block.z][number as usize - 0x25],
        0x2f => (machine.apertures.shared.start >> 32) as u32,
        0x37 => machine.stack_start(),
        0x88 => info.cluster_rank() as u32,
        _ => return None,
    })
}
