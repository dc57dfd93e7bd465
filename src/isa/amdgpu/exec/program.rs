//! Branches, calls, hardware registers and other control of the wave itself.

use super::mode::Mode;
use super::rows::{field, members, ones};
use super::wave::Wave;
use super::{Flow, PRIVATE_BASE, SHARED_BASE, unimplemented};
use crate::isa::Lane;
use crate::isa::amdgpu::decode::{Condition, Instruction, Op, Program, scalar};
use crate::isa::amdgpu::exec::fault::Fault;
use crate::isa::amdgpu::target::{Family, Generation, special};

const MODE: u32 = 1;
const STATUS: u32 = 2;
const TRAP_STATUS: u32 = 3;
const HARDWARE_ID: u32 = 4;
const MEMORY_BASES: u32 = 15;
/// The low half, from gfx10. On gfx940 this number is that of the chiplet's id.
const FLAT_SCRATCH: u32 = 20;
const FLAT_SCRATCH_HIGH: u32 = 21;
/// Where gfx10 has split [`HARDWARE_ID`].
const HARDWARE_ID_1: u32 = 23;
const HARDWARE_ID_2: u32 = 24;
const CYCLES: u32 = 29;

/// The message that asks for the time.
const GET_REAL_TIME: u32 = 131;

/// Sets `next` if the wave goes on elsewhere.
pub fn execute(
    it: &Instruction,
    op: Program,
    wave: &mut Wave,
    next: &mut u64,
) -> Result<Flow, Fault> {
    use Program::*;
    let (source, immediate) = (wave.uniform(it.src[0]), it.immediate as u32);
    match op {
        Nop | Wait => {}
        End => {
            *next = wave.pc;
            return Ok(Flow::End);
        }
        Trap => {
            *next = wave.pc;
            return Ok(Flow::Trap(immediate as u8));
        }
        Barrier => return Ok(Flow::Barrier),
        GridBarrier => {
            let lane = members(wave.exec().0).next();
            let others = lane.map_or(0, |lane| wave.row(it.src[0], 0)[lane]);
            return Ok(Flow::GridBarrier(others.saturating_add(1)));
        }
        Sleep => return Ok(Flow::Sleep),
        SendMessage => return Ok(Flow::Message),
        Branch(condition) => {
            if holds(condition, wave) {
                *next = it.branch_target(wave.pc);
            }
        }
        GetPc => wave.set_uniform(it.dst, *next),
        SetPc | SwapPc | Call => {
            let after = *next;
            wave.set_uniform(it.dst, after);
            *next = if op == Call { it.branch_target(wave.pc) } else { source & !3 };
            wave.note_jump((op != SetPc).then_some(after), *next);
        }
        Clock => wave.set_uniform(it.dst, wave.executed),
        Ask if immediate == GET_REAL_TIME => wave.set_uniform(it.dst, wave.executed),
        RoundMode => wave.mode = insert(wave.mode, 0, 4, immediate),
        DenormalMode => wave.mode = insert(wave.mode, 4, 4, immediate),
        GetRegister | SetRegister => hardware_register(it, op, wave)?,
        IndexOn => {
            wave.mode |= Mode::INDEXING;
            set_m0_field(wave, 0, 8, source as u32);
            set_m0_field(wave, 12, 4, immediate);
        }
        IndexOff => wave.mode &= !Mode::INDEXING,
        IndexMode => set_m0_field(wave, 12, 4, immediate),
        IndexValue => set_m0_field(wave, 0, 8, source as u32),
        Halt | ExoticJump | Ask => return Err(unimplemented(it)),
    }
    Ok(Flow::Next)
}

/// Whether an instruction's result depends on more than registers and memory.
pub fn reads_clock(it: &Instruction) -> bool {
    match it.op {
        Op::Program(Program::GetRegister) => it.immediate as u32 & 63 == CYCLES,
        op => matches!(op, Op::Program(Program::Clock | Program::Ask)),
    }
}

#[inline]
pub fn holds(condition: Condition, wave: &Wave) -> bool {
    match condition {
        Condition::Always => true,
        Condition::SccClear => !wave.scc,
        Condition::SccSet => wave.scc,
        Condition::VccZero => wave.vcc() == 0,
        Condition::VccNonZero => wave.vcc() != 0,
        Condition::ExecZero => wave.exec().is_empty(),
        Condition::ExecNonZero => !wave.exec().is_empty(),
        Condition::Debugger => false,
    }
}

fn hardware_register(it: &Instruction, op: Program, wave: &mut Wave) -> Result<(), Fault> {
    let immediate = it.immediate as u32;
    let (id, low, width) = (immediate & 63, immediate >> 6 & 31, (immediate >> 11 & 31) + 1);
    let is_rdna = it.target.generation() >= Generation::Gfx10;
    let stored = match id {
        MODE => Some(special::MODE),
        FLAT_SCRATCH if is_rdna => Some(special::FLAT_SCRATCH_LO),
        FLAT_SCRATCH_HIGH if is_rdna => Some(special::FLAT_SCRATCH_HI),
        _ => None,
    };
    let value = match id {
        STATUS => Some(wave.status()),
        // There is one compute unit, and no exception is recorded.
        HARDWARE_ID | TRAP_STATUS => Some(0),
        HARDWARE_ID_1 | HARDWARE_ID_2 if is_rdna => Some(0),
        FLAT_SCRATCH if it.target.family() == Family::Gfx940 => Some(0),
        MEMORY_BASES => Some((PRIVATE_BASE >> 48 | SHARED_BASE >> 48 << 16) as u32),
        CYCLES if is_rdna => Some((wave.executed & ones(20)) as u32),
        _ => stored.and_then(|register| wave.register(register, Lane(0)).ok()),
    };
    let (value, new) = (value.ok_or_else(|| unimplemented(it))?, wave.uniform(it.src[0]) as u32);
    match stored {
        _ if op == Program::GetRegister => {
            wave.set_uniform(it.dst, field(value.into(), low, width, false));
        }
        Some(register) => (wave.set_register(register, Lane(0), insert(value, low, width, new)))
            .map_err(|_| unimplemented(it))?,
        // Compilers clear an exception here before a grid barrier.
        None if id == TRAP_STATUS && new == 0 => {}
        None => return Err(unimplemented(it)),
    }
    Ok(())
}

fn set_m0_field(wave: &mut Wave, low: u32, width: u32, value: u32) {
    wave.set_scalar(scalar::M0, insert(wave.scalar(scalar::M0), low, width, value));
}

fn insert(word: u32, low: u32, width: u32, value: u32) -> u32 {
    let mask = (ones(width) << low) as u32;
    word & !mask | value << low & mask
}
