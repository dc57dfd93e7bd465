//! The interpreter of one wave: its state, and what each instruction does to it.
//!
//! It knows nothing of scheduling, of code objects or of where global memory lives. Every result
//! depends on the wave and its memory alone, so runs repeat exactly.

mod bus;
pub mod definedness;
mod fault;
mod memory;
mod mode;
mod non_finite;
mod operands;
mod prepared;
mod program;
mod rehearsal;
mod replica;
mod rows;
mod scalar;
mod start;
mod vector;
mod wave;

pub use crate::isa::amdgpu::{APERTURE_SIZE, APERTURES};
pub use bus::{AccessKind, DataAccess, Memory, Run};
pub use fault::{Fault, FaultKind};
pub use memory::{Stored, accesses, preview_accesses};
pub use non_finite::{NonFinite, NonFiniteFinder};
pub use prepared::Prepared;
pub use program::reads_clock;
pub use replica::{Original, Replica};
pub use start::{Descriptor, Launch, SCRATCH_RESOURCE};
pub use wave::{CALL_STACK_DEPTH, Wave};

use crate::isa::LaneMask;
use crate::isa::amdgpu::decode::{Instruction, Op};

/// The most lanes that a wave has. In a wave of 32 the upper ones are never active.
pub const LANES: usize = 64;

/// Where shared memory appears among generic addresses.
pub const SHARED_BASE: u64 = APERTURES.shared.start;
/// Where each lane's own private memory appears among generic addresses.
pub const PRIVATE_BASE: u64 = APERTURES.private.start;

/// What an instruction asks of the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// The wave must not run on until the rest of its block has arrived or ended.
    Barrier,
    /// The wave must not run on until so many waves of its launch, itself included, have arrived.
    GridBarrier(u32),
    /// The wave is waiting for something; others should have a turn.
    Sleep,
    /// `s_sendmsg`, which is how a wave interrupts the host.
    Message,
    /// `s_trap` with this id: 2 aborts, 3 is a debug trap. The PC stays on the instruction.
    Trap(u8),
    /// The PC stays on the instruction.
    End,
}

/// Executes `instruction`, which is the one at the wave's PC, and moves the PC on. `lds` is the
/// shared memory of the wave's block.
///
/// After a fault the wave and all memory are as they were.
#[inline(never)]
pub fn execute(
    instruction: &Instruction,
    wave: &mut Wave,
    lds: &mut [u8],
    memory: &mut impl Memory,
) -> Result<Flow, Fault> {
    let mut next = wave.pc.wrapping_add(instruction.length.into());
    let mut flow = Flow::Next;
    match instruction.op {
        Op::Scalar(op) => scalar::execute(instruction, op, wave),
        Op::Program(op) => flow = program::execute(instruction, op, wave, &mut next)?,
        Op::Memory(segment, transfer) => {
            memory::execute(instruction, (segment, transfer), wave, lds, memory)?;
        }
        Op::Exotic => return Err(unimplemented(instruction)),
        _ => vector::execute(instruction, wave)?,
    }
    wave.pc = next;
    wave.executed += 1;
    Ok(flow)
}

#[cold]
fn unimplemented(instruction: &Instruction) -> Fault {
    Fault {
        kind: FaultKind::BadInstruction,
        lanes: LaneMask::default(),
        text: format!("the software GPU does not implement `{instruction}`"),
    }
}
