//! An instruction with the choices that depend on it alone already made.

use super::wave::Wave;
use super::{Flow, Memory, memory, program, scalar, vector};
use crate::gpu::Fault;
use crate::isa::amdgpu::decode::{Condition, Instruction, Op, Program, Segment, Transfer};

/// A faster way to do what [`super::execute`] does, in the usual cases.
#[derive(Clone, Debug)]
#[repr(u8)] // A plain tag is the quickest to test.
enum Shortcut {
    None,
    Skip,
    Branch(Condition),
    Scalar(scalar::Shortcut),
    Vector(vector::Shortcut),
    OneLane,
    /// Two operations that may be done one after the other, and the second by itself.
    Dual(Box<([vector::Shortcut; 2], Instruction)>),
    Memory(memory::Shortcut),
}

#[derive(Clone, Debug)]
pub struct Prepared {
    shortcut: Shortcut,
    instruction: Instruction,
    /// Roughly how long it takes, where the simplest instructions take 1.
    pub cost: u16,
    /// It is a way to communicate with other blocks or the host, so it matters when it is executed.
    pub is_ordered: bool,
}

impl Prepared {
    pub fn new(it: Instruction) -> Self {
        let shortcut = match it.op {
            Op::Program(Program::Nop | Program::Wait) => Some(Shortcut::Skip),
            Op::Program(Program::Branch(condition)) => Some(Shortcut::Branch(condition)),
            Op::Scalar(op) => Some(Shortcut::Scalar(scalar::shortcut(&it, op))),
            Op::ReadLane | Op::WriteLane | Op::ReadFirstLane => Some(Shortcut::OneLane),
            Op::Dual(_) => dual(&it),
            Op::Memory(segment, transfer) => {
                memory::Shortcut::of(&it, segment, transfer).map(Shortcut::Memory)
            }
            _ => vector::Shortcut::of(&it).map(Shortcut::Vector),
        };
        let cost = match (it.op, &shortcut) {
            (Op::Matrix(_) | Op::WaveMatrix(..), _) => 1024,
            (Op::Program(_) | Op::Scalar(_), _) => 1,
            (Op::Memory(..), _) | (_, None) => 16,
            _ => 4,
        };
        let (shortcut, is_ordered) = (shortcut.unwrap_or(Shortcut::None), is_ordered(&it));
        Self { shortcut, instruction: it, cost, is_ordered }
    }

    /// Has the very effect of [`super::execute`].
    #[inline(always)]
    pub fn execute(
        &self,
        wave: &mut Wave,
        lds: &mut [u8],
        memory: &mut impl Memory,
    ) -> Result<Flow, Fault> {
        let it = &self.instruction;
        let mut next = wave.pc.wrapping_add(it.length.into());
        let is_done = match &self.shortcut {
            Shortcut::None => false,
            Shortcut::Skip => true,
            Shortcut::Branch(condition) => {
                if program::holds(*condition, wave) {
                    next = it.branch_target(wave.pc);
                }
                true
            }
            Shortcut::Scalar(run) => {
                run(it, wave);
                true
            }
            Shortcut::Vector(shortcut) => shortcut.take(wave),
            Shortcut::OneLane => vector::move_one_lane(it, wave),
            Shortcut::Dual(both) => {
                let ([first, second], second_alone) = &**both;
                let has_begun = first.take(wave);
                if has_begun && !second.take(wave) {
                    vector::execute(second_alone, wave)?;
                }
                has_begun
            }
            Shortcut::Memory(shortcut) => shortcut.take(it, wave, lds, memory),
        };
        if !is_done {
            return super::execute(it, wave, lds, memory);
        }
        wave.pc = next;
        wave.executed += 1;
        Ok(Flow::Next)
    }
}

fn dual(it: &Instruction) -> Option<Shortcut> {
    let [first, second] = it.halves()?;
    if second.src.contains(&first.dst) || second.dst == first.dst {
        return None;
    }
    let both = [vector::Shortcut::of(&first)?, vector::Shortcut::of(&second)?];
    Some(Shortcut::Dual(Box::new((both, second))))
}

/// Compilers mark volatile and atomic loads with the flags that bypass caches.
fn is_ordered(it: &Instruction) -> bool {
    use Program::*;
    match it.op {
        Op::Memory(Segment::Shared | Segment::Scratch, _) => false,
        Op::Memory(_, Transfer::Atomic(..)) => true,
        Op::Memory(..) => it.modifiers.memory.glc || it.modifiers.memory.dlc,
        Op::Program(op) => matches!(op, GridBarrier | Sleep | SendMessage | Trap),
        _ => false,
    }
}
