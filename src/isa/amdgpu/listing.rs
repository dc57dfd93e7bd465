//! A function's instructions, with the flow of control between them.

use super::decode::{self, ControlFlow, Instruction, Logic, Op, Operand, Program, Scalar, Segment};
use super::target::Target;
use crate::isa::{Flow, Outline, Role};

pub struct Item {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// `None` if the decoder does not know it.
    pub instruction: Option<Instruction>,
}

/// Decodes a whole function, whose bytes these are.
pub fn list(target: Target, start: u64, bytes: &[u8]) -> Vec<Item> {
    let range = start..start + bytes.len() as u64;
    let mut items = Vec::new();
    let mut rest = bytes;
    while rest.len() >= 4 {
        let address = range.end - rest.len() as u64;
        let instruction = decode::decode(target, rest).ok();
        let unknown = || decode::length(target, rest).min(rest.len()) as u8;
        let length = instruction.map_or_else(unknown, |instruction| instruction.length);
        let flow = match instruction.map(|known| (known.control_flow(address), known.src[0])) {
            None | Some((ControlFlow::Next | ControlFlow::Trap(_), _)) => Flow::Next,
            Some((ControlFlow::Jump(to), _)) => Flow::Jump(to),
            Some((ControlFlow::Branch(to), _)) => Flow::Branch(to),
            Some((ControlFlow::Call(_), _)) => Flow::Call,
            Some((ControlFlow::End, _)) => Flow::Leave,
            Some((ControlFlow::Indirect, registers)) => long_branch(&items, registers)
                .filter(|to| range.contains(to) && *to != start)
                .map_or(Flow::Leave, Flow::Jump),
        };
        items.push(Item { address, length, flow, instruction });
        rest = rest.get(length.into()..).unwrap_or_default();
    }
    items
}

/// The target of a jump that is too far for a branch, given the instructions before it.
fn long_branch(before: &[Item], registers: Operand) -> Option<u64> {
    let start = (0..before.len()).rev().filter(|&index| !before[index].is_hint()).nth(2)?;
    let (dst, address) = relative_address(&before[start..])?;
    (dst == registers).then_some(address)
}

/// The registers and the address, if these instructions start by taking one relative to the PC.
pub fn relative_address(items: &[Item]) -> Option<(Operand, u64)> {
    let (get, rest) = items.split_first()?;
    let pc = get.instruction.as_ref().filter(|get| get.op == Op::Program(Program::GetPc))?.dst;
    let add = rest.iter().find(|item| !item.is_hint())?;
    let sum = add.instruction.as_ref().filter(|sum| sum.src[0].register(0) == pc.register(0))?;
    let Operand::Constant(distance) = sum.src[1] else { return None };
    let distance = i64::from(distance as i32);
    match sum.op {
        Op::Scalar(Scalar::Add) => Some((pc, get.end().wrapping_add_signed(distance))),
        Op::Scalar(Scalar::Sub) => Some((pc, get.end().wrapping_add_signed(-distance))),
        _ => None,
    }
}

impl Item {
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length)
    }

    /// Compilers put these between any two instructions, to avoid the hardware's hazards.
    pub fn is_hint(&self) -> bool {
        self.instruction.as_ref().is_some_and(|one| one.op == Op::Program(Program::Nop))
    }

    pub fn outline(&self) -> Outline {
        let role = self.instruction.as_ref().map_or(Role::Effect, role);
        Outline { address: self.address, length: self.length, flow: self.flow, role }
    }
}

fn role(instruction: &Instruction) -> Role {
    match instruction.op {
        _ if rejoins(instruction) => Role::Rejoin,
        // Without a vector address it is a spill.
        Op::Memory(Segment::Buffer | Segment::Scratch, _) if !instruction.address().is_some() => {
            Role::Bookkeeping
        }
        Op::Memory(..) | Op::Shuffle(_) | Op::Exotic => Role::Effect,
        Op::Program(
            Program::SwapPc | Program::Call | Program::Barrier | Program::Trap | Program::Sleep,
        ) => Role::Effect,
        Op::Program(_) | Op::Scalar(_) | Op::ReadLane | Op::WriteLane => Role::Bookkeeping,
        _ => Role::Work,
    }
}

/// Recognizes the end of a branch or loop, and both halves of the flip to an `else`.
fn rejoins(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Scalar(Scalar::Logic(Logic::Or | Logic::Xor)) => instruction.dst == instruction.exec(),
        Op::Scalar(Scalar::SaveExec(Logic::Or | Logic::AndNot2)) => {
            !matches!(instruction.src[0], Operand::Constant(_))
        }
        _ => false,
    }
}
