//! A function's instructions, with the flow of control between them.

use std::ops::Range;

use super::decode::{
    self, ControlFlow, Glance, Instruction, Logic, Op, Operand, Program, Scalar, Segment,
};
use super::target::Target;
use crate::isa::{Flow, Outline, Register, Role};

/// The most instructions that a check of locations looks at. A register that outlives them counts as needed.
pub const MAX_SEARCH: usize = 400;
/// Calls and returns may pass values in this many vector registers.
pub const ARGUMENT_REGISTERS: u16 = 32;

#[derive(Clone, Copy)]
pub struct Item {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// The instruction, unless the decoder does not know it.
    pub instruction: Option<Instruction>,
}

/// Decodes a whole function, whose bytes these are.
pub fn list(target: Target, start: u64, bytes: &[u8]) -> Vec<Item> {
    let range = start..start + bytes.len() as u64;
    let mut items = Vec::with_capacity(bytes.len() / 6);
    let mut rest = bytes;
    while rest.len() >= 4 {
        let item = Item::new(target, &range, rest, &items);
        rest = rest.get(item.length.into()..).unwrap_or_default();
        items.push(item);
    }
    items
}

/// The outlines of what [`list`] gives, for most of which a glance is enough.
pub fn outline(target: Target, start: u64, bytes: &[u8]) -> Vec<Outline> {
    let (range, glance) = (start..start + bytes.len() as u64, decode::glancer(target));
    let mut outline = Vec::with_capacity(bytes.len() / 4);
    // The instructions since one took the PC, which may lead up to a long branch.
    let mut lead = Vec::new();
    let mut rest = bytes;
    while rest.len() >= 4 {
        let one = match glance(rest).filter(|one| lead.is_empty() && !needs_operands(one.op)) {
            Some(Glance { op, length, has_address }) => {
                let address = range.end - rest.len() as u64;
                Outline { address, length, flow: Flow::Next, role: role(op, has_address) }
            }
            None => {
                let item = Item::new(target, &range, rest, &lead);
                let one = item.outline();
                if item.flow != Flow::Next {
                    lead.clear();
                } else if !lead.is_empty() || item.takes_pc() {
                    lead.push(item);
                }
                one
            }
        };
        rest = rest.get(one.length.into()..).unwrap_or_default();
        outline.push(one);
    }
    outline
}

/// Whether an operation's operands may bear on the flow of control, or on [`rejoins`].
fn needs_operands(op: Op) -> bool {
    use Program::{Branch, Call, End, ExoticJump, GetPc, SetPc, SwapPc};
    matches!(
        op,
        Op::Program(Branch(_) | Call | SwapPc | GetPc | SetPc | ExoticJump | End)
            | Op::Scalar(Scalar::Logic(Logic::Or | Logic::Xor) | Scalar::SaveExec(_))
    )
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
    let pc = get.instruction.as_ref().filter(|_| get.takes_pc())?.dst;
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
    /// Decodes the first instruction of `rest`, which are the last bytes of a function.
    #[inline(always)]
    fn new(target: Target, function: &Range<u64>, rest: &[u8], before: &[Self]) -> Self {
        let address = function.end - rest.len() as u64;
        let instruction = decode::known(target, rest);
        let known = instruction.as_ref();
        let unknown = || decode::length(target, rest).min(rest.len()) as u8;
        let length = known.map_or_else(unknown, |known| known.length);
        let flow = match known.map(|known| (known.control_flow(address), known.src[0])) {
            None | Some((ControlFlow::Next | ControlFlow::Trap(_), _)) => Flow::Next,
            Some((ControlFlow::Jump(to), _)) => Flow::Jump(to),
            Some((ControlFlow::Branch(to), _)) => Flow::Branch(to),
            Some((ControlFlow::Call(_), _)) => Flow::Call,
            Some((ControlFlow::End, _)) => Flow::Leave,
            Some((ControlFlow::Indirect, registers)) => long_branch(before, registers)
                .filter(|to| function.contains(to) && *to != function.start)
                .map_or(Flow::Leave, Flow::Jump),
        };
        Self { address, length, flow, instruction }
    }

    pub fn op(&self) -> Option<Op> {
        self.instruction.as_ref().map(|one| one.op)
    }

    fn takes_pc(&self) -> bool {
        matches!(self.op(), Some(Op::Program(Program::GetPc)))
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.length)
    }

    /// Compilers put these between any two instructions, to avoid the hardware's hazards.
    fn is_hint(&self) -> bool {
        matches!(self.op(), Some(Op::Program(Program::Nop)))
    }

    pub fn outline(&self) -> Outline {
        let role = match &self.instruction {
            None => Role::Effect,
            Some(one) if rejoins(one) => Role::Rejoin,
            Some(one) => role(one.op, one.address().is_some()),
        };
        Outline { address: self.address, length: self.length, flow: self.flow, role }
    }
}

fn role(op: Op, has_address: bool) -> Role {
    match op {
        // Without a vector address it is a spill.
        Op::Memory(Segment::Buffer | Segment::Scratch, _) if !has_address => Role::Bookkeeping,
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

impl Item {
    pub fn reads(&self, register: Register) -> bool {
        let Some(instruction) = &self.instruction else { return true };
        let passes_values = matches!(self.flow, Flow::Call | Flow::Leave)
            && instruction.op != Op::Program(Program::End);
        (passes_values && matches!(register, Register::Vector(n) if n < ARGUMENT_REGISTERS))
            || instruction.reads(register)
    }

    pub fn writes(&self, register: Register) -> bool {
        self.instruction.as_ref().is_some_and(|instruction| instruction.writes_to(register))
    }

    pub fn changes_mask(&self) -> bool {
        self.instruction.as_ref().is_some_and(|instruction| instruction.writes_exec())
    }

    /// Whether the instruction starts either arm of a branch.
    pub fn narrows_mask(&self) -> bool {
        use Logic::{And, AndNot2, Xor};
        matches!(
            self.op(),
            Some(
                Op::Scalar(Scalar::SaveExec(And | AndNot2) | Scalar::Logic(Xor))
                    | Op::CompareExec(_)
            )
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn a_glance_gives_the_outline_that_decoding_does() {
        for target in Target::SIMULATED {
            // Among these are writes to `exec`, and accesses with and without a vector address.
            for upper in 0x8000..=0xffff {
                for lower in [0x0000, 0x4000, 0x5004].into_iter().chain(scalar_opcodes(upper)) {
                    let code = bytes([upper << 16 | lower, (upper % 3 % 2) * 0x00ff_0000, 0]);
                    let item = Item::new(target, &(64..76), &code, &[]);
                    if item.instruction.is_some() {
                        assert_eq!(outline(target, 64, &code)[0], item.outline(), "{code:x?}");
                    }
                }
            }
        }
    }

    fn scalar_opcodes(upper: u32) -> impl Iterator<Item = u32> {
        (0..256).filter(move |_| [0xbe80, 0xbefe].contains(&upper)).map(|opcode| opcode << 8)
    }

    #[test]
    fn an_outline_follows_a_long_branch() {
        // s_nop, s_getpc_b64, s_add_u32 with 20, s_addc_u32, s_setpc_b64, s_nop, s_endpgm.
        let words = [0xbf80_0000, 0xbe84_1c00, 0x8004_ff04, 20, 0x8205_8005, 0xbe80_1d04];
        let code = bytes(words.into_iter().chain([0xbf80_0000, 0xbf81_0000]));
        assert_eq!(outline(Target::GFX90A, 64, &code)[4].flow, Flow::Jump(92));
    }
}
