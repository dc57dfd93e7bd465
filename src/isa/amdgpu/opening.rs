//! Corrects the locations that begin in a function's first instructions.
//!
//! LLVM's last scheduler ties a note of a variable's place to the instruction before it, and then
//! moves that instruction. A note that was tied to the prologue can so come after its register
//! has been used for something else, and one that was tied to a neighbouring copy can come before
//! its register is filled. Following the copies finds the value that the note was about.

use std::ops::Range;

use super::convention::{Convention, FRAME_POINTER, STACK_POINTER};
use super::decode::{Instruction, Op as Operation, Operand, Segment, Transfer};
use super::listing::Item;
use super::target::Generation;
use super::{dataflow, numbering};
use crate::isa::expression::{List, Op};
use crate::isa::{FastMap, Flow, Register};

/// No prologue is spread over more instructions.
const MAX_STEPS: usize = 500;

/// A function's instructions up to its first call or loop.
pub struct Opening {
    steps: Vec<Step>,
}

struct Step {
    range: Range<u64>,
    /// Each register that it writes, with the one that it copies there in all lanes, if any.
    writes: Vec<(Register, Option<Register>)>,
    reads: Vec<Register>,
    /// Whether it saves a register for the caller, or makes room on the stack.
    is_prologue: bool,
    /// Whether it writes one half of a register whose halves may hold two values.
    writes_half: bool,
}

/// What was put in a register by the step with this index, or else by the caller.
type Value = (Register, Option<usize>);

impl Opening {
    pub fn new(items: &[Item], convention: Convention) -> Self {
        let loops =
            items.iter().filter_map(|item| item.flow.target().filter(|to| *to <= item.address));
        let first_loop = loops.min().unwrap_or(u64::MAX);
        let (mut steps, mut is_straight) = (Vec::<Step>::new(), true);
        for item in items.iter().take_while(|item| item.address < first_loop) {
            let Some(instruction) = &item.instruction else { break };
            let copies = || instruction.operations().filter(dataflow::is_vector_copy);
            let source = |register| {
                let mut pairs =
                    copies().flat_map(|it| it.dst.registers().zip(it.src[0].registers()));
                pairs.find(|(to, _)| is_straight && *to == register).map(|(_, from)| from)
            };
            let is_unwritten = |register| !steps.iter().any(|step| step.source(register).is_some());
            let is_prologue = is_straight
                && instruction.operations().all(|one| is_prologue(&one, convention, is_unwritten));
            steps.push(Step {
                range: item.address..item.end(),
                writes: instruction.writes().map(|register| (register, source(register))).collect(),
                reads: instruction.reads().filter(|_| !is_prologue).collect(),
                is_prologue,
                writes_half: instruction.dst_type.is_16_bit()
                    && instruction.target.generation() >= Generation::Gfx11,
            });
            if item.flow == Flow::Call || steps.len() == MAX_STEPS {
                break;
            }
            // Until the first spill is done, the mask is only borrowed.
            let has_begun = || steps.iter().any(|step| !step.is_prologue && step.has_vector());
            is_straight &= item.flow == Flow::Next && !(instruction.writes_exec() && has_begun());
        }
        Self { steps }
    }

    /// What to say instead of one entry of a location list, unless it is right.
    pub fn correct(&self, range: &Range<u64>, ops: &[Op]) -> Option<List> {
        let first = self.steps.iter().position(|step| step.range.start == range.start)?;
        let meant = |op: &Op| self.meant(numbering::register(op.register()?).ok()?, first);
        let values: Vec<_> = ops.iter().map(meant).collect();
        values.iter().flatten().next()?;

        let mut contents = FastMap::default();
        let mut corrected = List::new();
        for (index, step) in self.steps.iter().enumerate() {
            if range.contains(&step.range.start) {
                let ops = relocate(ops, &values, &contents);
                match corrected.last_mut() {
                    Some((range, last)) if *last == ops => range.end = step.range.end,
                    _ => corrected.push((step.range.clone(), ops)),
                }
            }
            let written = |&(register, source): &(Register, Option<Register>)| {
                (register, source.map_or((register, Some(index)), |from| held(&contents, from)))
            };
            contents.extend(step.writes.iter().map(written).collect::<Vec<_>>());
        }
        Some(corrected)
    }

    /// Whether the function has done nothing but save registers, up to this instruction.
    pub fn is_in_prologue(&self, index: usize) -> bool {
        let is_idle = |step: &Step| step.is_prologue || !step.has_vector();
        self.steps.get(..=index).is_some_and(|steps| steps.iter().all(is_idle))
    }

    /// The value that a note on `register` before this step is about, if it is not there.
    fn meant(&self, register: Register, at: usize) -> Option<Value> {
        let anchor = &self.steps[at.checked_sub(1)?];
        let write = self.steps.iter().position(|step| step.source(register).is_some())?;
        let is_argument = self.steps[..=write].iter().any(|step| step.reads.contains(&register));
        match register {
            Register::Vector(_) if anchor.is_prologue => {
                let last = self.steps[..at].iter().rposition(|s| s.source(register).is_some())?;
                Some((register, None))
                    .filter(|entry| is_argument && *entry != self.made(register, last))
            }
            Register::Vector(_)
                if !is_argument && write >= at && !self.steps[write].writes_half =>
            {
                Some(self.made(register, write))
            }
            _ => None,
        }
    }

    /// What a step writes to a register.
    fn made(&self, register: Register, index: usize) -> Value {
        let Some(Some(source)) = self.steps[index].source(register) else {
            return (register, Some(index));
        };
        let earlier = self.steps[..index].iter().rposition(|step| step.source(source).is_some());
        earlier.map_or((source, None), |earlier| self.made(source, earlier))
    }
}

impl Step {
    /// `None` unless it writes this register.
    fn source(&self, register: Register) -> Option<Option<Register>> {
        self.writes.iter().find(|(written, _)| *written == register).map(|(_, source)| *source)
    }

    fn has_vector(&self) -> bool {
        let mut all = self.writes.iter().map(|(register, _)| register).chain(&self.reads);
        all.any(|register| matches!(register, Register::Vector(_)))
    }
}

fn is_prologue(
    instruction: &Instruction,
    convention: Convention,
    is_unwritten: impl Fn(Register) -> bool,
) -> bool {
    let is_callers = |operand: Operand| operand.register(0).is_some_and(&is_unwritten);
    match instruction.op {
        Operation::WriteLane => true,
        Operation::Memory(Segment::Buffer | Segment::Scratch, Transfer::Store(_)) => {
            !instruction.address().is_some() && is_callers(instruction.data())
        }
        _ if dataflow::is_vector_copy(instruction) => {
            let source = instruction.src[0];
            source.registers().any(|one| convention.is_callee_saved(one)) && is_callers(source)
        }
        _ => {
            matches!(instruction.dst, Operand::Scalar { first: STACK_POINTER | FRAME_POINTER, .. })
        }
    }
}

fn held(contents: &FastMap<Register, Value>, register: Register) -> Value {
    contents.get(&register).copied().unwrap_or((register, None))
}

/// Puts in the registers that hold these values. A piece that none holds is left empty.
fn relocate(ops: &[Op], values: &[Option<Value>], contents: &FastMap<Register, Value>) -> Vec<Op> {
    let holder = |value: Value| {
        let registers = contents.keys().copied().chain([value.0]);
        let holders = registers.filter(|register| held(contents, *register) == value);
        holders.filter_map(numbering::vector_number).max()
    };
    let moved: Vec<_> = (ops.iter().zip(values))
        .map(|(op, value)| match (op, value) {
            (Op::Register(_), Some(value)) => holder(*value).map(Op::Register),
            (Op::RegisterValue(_, offset), Some(value)) => {
                holder(*value).map(|number| Op::RegisterValue(number, *offset))
            }
            _ => Some(op.clone()),
        })
        .collect();
    let is_piece = |op: &Op| matches!(op, Op::Piece { .. });
    let pieces = moved.split_inclusive(|op| op.as_ref().is_some_and(is_piece));
    pieces
        .flat_map(|piece| {
            let is_whole = !piece.contains(&None);
            piece.iter().flatten().filter(move |op| is_whole || is_piece(op)).cloned()
        })
        .collect()
}
