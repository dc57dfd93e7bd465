//! An instruction with the choices that depend on it alone already made.

use super::wave::Wave;
use super::{Flow, Memory, memory, program, scalar, vector};
use crate::isa::amdgpu::decode::{Condition, Instruction, Op, Program, Scalar, Segment, Transfer};
use crate::isa::amdgpu::exec::fault::Fault;

/// A faster way to do what [`super::execute`] does, in the usual cases.
#[derive(Clone, Debug)]
#[repr(u8)] // A plain tag is the quickest to test.
enum Shortcut {
    None,
    Skip,
    /// A branch, with its distance in bytes.
    Branch(Condition, u64),
    Scalar(scalar::Shortcut),
    OtherScalar(Scalar),
    Vector(vector::Shortcut),
    OneLane,
    /// Two operations that may be done one after the other, and the second by itself.
    Dual(Box<([vector::Shortcut; 2], Instruction)>),
    Memory(memory::Shortcut),
}

/// What is always needed comes first, and the rest is elsewhere, to spare the host's caches.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Prepared {
    /// Roughly how long the instruction takes, where the simplest instructions take 1.
    pub cost: u16,
    /// The instruction is a way to communicate with other blocks or the host, so it matters when it
    /// is executed.
    pub is_ordered: bool,
    /// The instruction touches memory or other lanes, orders accesses, returns or ends.
    pub is_checked: bool,
    length: u8,
    instruction: Box<Instruction>,
    shortcut: Shortcut,
}

impl Prepared {
    pub fn new(it: Instruction) -> Self {
        let shortcut = match it.op {
            Op::Program(Program::Nop | Program::Wait) => Some(Shortcut::Skip),
            Op::Program(Program::Branch(condition)) => {
                Some(Shortcut::Branch(condition, it.branch_target(0)))
            }
            Op::Scalar(op) => Some(
                scalar::Shortcut::of(&it, op).map_or(Shortcut::OtherScalar(op), Shortcut::Scalar),
            ),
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
        let is_checked = match it.op {
            Op::Memory(..) | Op::Shuffle(_) => true,
            Op::Program(Program::Barrier | Program::GridBarrier) => true,
            Op::Program(Program::SetPc | Program::End) => true,
            _ => it.is_device_fence(),
        };
        Self {
            cost,
            is_ordered,
            is_checked,
            length: it.length,
            instruction: Box::new(it),
            shortcut,
        }
    }

    pub fn instruction(&self) -> &Instruction {
        &self.instruction
    }

    pub fn has_shortcut(&self) -> bool {
        !matches!(self.shortcut, Shortcut::None)
    }

    /// Has the very effect of [`super::execute`].
    #[inline(always)]
    pub fn execute(
        &self,
        wave: &mut Wave,
        lds: &mut [u8],
        memory: &mut impl Memory,
    ) -> Result<Flow, Fault> {
        let it = &*self.instruction;
        let mut next = wave.pc.wrapping_add(self.length.into());
        let is_done = match &self.shortcut {
            Shortcut::None => false,
            Shortcut::Skip => true,
            Shortcut::Branch(condition, distance) => {
                if program::holds(*condition, wave) {
                    next = wave.pc.wrapping_add(*distance);
                }
                true
            }
            Shortcut::Scalar(shortcut) => {
                shortcut.take(wave);
                true
            }
            Shortcut::OtherScalar(op) => {
                scalar::execute(it, *op, wave);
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
