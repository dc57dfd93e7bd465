//! Branches, calls, hardware registers and other control of the wave itself.

use super::mode::Mode;
use super::rows::{field, members, ones};
use super::wave::Wave;
use super::{Flow, PRIVATE_BASE, SHARED_BASE, unimplemented};
use crate::gpu::Fault;
use crate::isa::amdgpu::decode::{Condition, Instruction, Program, scalar};

const MODE: u32 = 1;
const STATUS: u32 = 2;
const TRAP_STATUS: u32 = 3;
const HARDWARE_ID: u32 = 4;
const MEMORY_BASES: u32 = 15;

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
        SendMessage => return Ok(Flow::Message(immediate as u16)),
        Branch(condition) => {
            if holds(condition, wave) {
                *next = it.branch_target(wave.pc);
            }
        }
        GetPc => wave.set_uniform(it.dst, *next),
        SetPc | SwapPc | Call => {
            wave.set_uniform(it.dst, *next);
            *next = if op == Call { it.branch_target(wave.pc) } else { source & !3 };
        }
        Clock => wave.set_uniform(it.dst, wave.executed),
        GetRegister | SetRegister => hardware_register(it, op, wave)?,
        IndexOn => {
            wave.mode |= Mode::INDEXING;
            set_m0_field(wave, 0, 8, source as u32);
            set_m0_field(wave, 12, 4, immediate);
        }
        IndexOff => wave.mode &= !Mode::INDEXING,
        IndexMode => set_m0_field(wave, 12, 4, immediate),
        IndexValue => set_m0_field(wave, 0, 8, source as u32),
        Halt | ExoticJump => return Err(unimplemented(it)),
    }
    Ok(Flow::Next)
}

fn holds(condition: Condition, wave: &Wave) -> bool {
    match condition {
        Condition::Always => true,
        Condition::SccClear => !wave.scc,
        Condition::SccSet => wave.scc,
        Condition::VccZero => wave.pair(scalar::VCC) == 0,
        Condition::VccNonZero => wave.pair(scalar::VCC) != 0,
        Condition::ExecZero => wave.exec().is_empty(),
        Condition::ExecNonZero => !wave.exec().is_empty(),
        Condition::Debugger => false,
    }
}

fn hardware_register(it: &Instruction, op: Program, wave: &mut Wave) -> Result<(), Fault> {
    let immediate = it.immediate as u32;
    let (id, low, width) = (immediate & 63, immediate >> 6 & 31, (immediate >> 11 & 31) + 1);
    if op == Program::SetRegister {
        match id {
            MODE => wave.mode = insert(wave.mode, low, width, wave.uniform(it.src[0]) as u32),
            // Compilers clear an exception here before a grid barrier.
            TRAP_STATUS if wave.uniform(it.src[0]) == 0 => {}
            _ => return Err(unimplemented(it)),
        }
        return Ok(());
    }
    let value = match id {
        MODE => wave.mode,
        STATUS => wave.status(),
        // There is one compute unit, and no exception is recorded.
        HARDWARE_ID | TRAP_STATUS => 0,
        MEMORY_BASES => (PRIVATE_BASE >> 48 | SHARED_BASE >> 48 << 16) as u32,
        _ => return Err(unimplemented(it)),
    };
    wave.set_uniform(it.dst, field(value.into(), low, width, false));
    Ok(())
}

fn set_m0_field(wave: &mut Wave, low: u32, width: u32, value: u32) {
    wave.set_scalar(scalar::M0, insert(wave.scalar(scalar::M0), low, width, value));
}

fn insert(word: u32, low: u32, width: u32, value: u32) -> u32 {
    let mask = (ones(width) << low) as u32;
    word & !mask | value << low & mask
}
