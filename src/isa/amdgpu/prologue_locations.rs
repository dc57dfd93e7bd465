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
use crate::isa::{FastMap, Flow, Register, Registers};

/// The most instructions that a prologue is spread over.
const MAX_STEPS: usize = 500;

/// A function's instructions up to its first call or loop.
pub struct PrologueLocations {
    steps: Vec<Step>,
    /// The writes to registers, in the order of their steps.
    writes: Vec<Write>,
    /// By a vector register's number, the first step that writes it.
    first_writes: [Option<u16>; 256],
    /// The vector registers that are read, other than to save them, before they are written.
    arguments: Registers,
    /// How many of the first steps do nothing with vector registers but save them.
    prologue: usize,
}

struct Step {
    range: Range<u64>,
    /// Whether the instruction saves a register for the caller, or makes room on the stack.
    is_prologue: bool,
    /// Whether the instruction writes one half of a register whose halves may hold two values.
    writes_half: bool,
}

/// A write to a register that each lane has.
#[derive(Clone, Copy)]
struct Write {
    step: usize,
    register: Register,
    /// The register that is copied there in all lanes, if any.
    source: Option<Register>,
}

/// What was put in a register by the step with this index, or else by the caller.
type Value = (Register, Option<usize>);

impl PrologueLocations {
    pub fn new(items: &[Item], convention: Convention) -> Self {
        let loops =
            items.iter().filter_map(|item| item.flow.target().filter(|to| *to <= item.address));
        let first_loop = loops.min().unwrap_or(u64::MAX);
        let items = &items[..items.partition_point(|item| item.address < first_loop)];
        let items = &items[..items.len().min(MAX_STEPS)];
        let mut entry = Self {
            steps: Vec::with_capacity(items.len()),
            writes: Vec::with_capacity(items.len()),
            first_writes: [None; _],
            arguments: Registers::NONE,
            prologue: 0,
        };
        let (mut written, mut is_straight) = (Registers::NONE, true);
        for item in items {
            let Some(instruction) = &item.instruction else { break };
            let operations = instruction.operations();
            let is_prologue =
                is_straight && operations.iter().all(|one| is_prologue(one, convention, &written));
            let reads = !is_prologue && entry.note_reads(&operations);
            let in_all_lanes = if is_straight { &operations[..] } else { &[] };
            let writes = entry.note_writes(instruction, in_all_lanes, &mut written);
            if entry.prologue == entry.steps.len() && (is_prologue || (!reads && !writes)) {
                entry.prologue += 1;
            }
            entry.steps.push(Step {
                range: item.address..item.end(),
                is_prologue,
                writes_half: instruction.dst_type.is_16_bit()
                    && instruction.target.generation() >= Generation::Gfx11,
            });
            if item.flow == Flow::Call {
                break;
            }
            // Until the first spill is done, the mask is only borrowed.
            let has_begun = entry.prologue < entry.steps.len();
            is_straight =
                is_straight && item.flow == Flow::Next && !(has_begun && instruction.writes_exec());
        }
        entry
    }

    /// Returns whether the next step, which has these operations, reads a vector register.
    fn note_reads(&mut self, operations: &[Instruction]) -> bool {
        let mut has_vector = false;
        for operation in operations {
            for source in &operation.src {
                let Operand::Vector { first, count } = *source else { continue };
                has_vector = true;
                for number in first..first + u16::from(count) {
                    if self.first_write(Register::Vector(number)).is_none() {
                        self.arguments.set(Register::Vector(number), true);
                    }
                }
            }
        }
        has_vector
    }

    /// Returns whether the next step writes a vector register. `operations` are those of its own
    /// that are sure to act in all lanes.
    fn note_writes(
        &mut self,
        instruction: &Instruction,
        operations: &[Instruction],
        written: &mut Registers,
    ) -> bool {
        let (step, mut has_vector) = (self.steps.len(), false);
        for operand in instruction.written() {
            if !matches!(operand, Operand::Vector { .. } | Operand::Accumulator { .. }) {
                continue;
            }
            for register in operand.registers() {
                let source = operations.iter().find_map(|one| source_of(one, register));
                self.writes.push(Write { step, register, source });
                written.set(register, true);
                if let Register::Vector(number) = register {
                    self.first_writes[usize::from(number)].get_or_insert(step as u16);
                    has_vector = true;
                }
            }
        }
        has_vector
    }

    /// What to say instead of one entry of a location list, unless it is right.
    pub fn correct(&self, range: &Range<u64>, ops: &[Op]) -> Option<List> {
        let first = self.steps.binary_search_by_key(&range.start, |step| step.range.start).ok()?;
        let meant = |op: &Op| self.meant(numbering::register(op.register()?).ok()?, first);
        ops.iter().find_map(meant)?;
        let values: Vec<_> = ops.iter().map(meant).collect();

        let (mut contents, mut writes) = (FastMap::default(), &self.writes[..]);
        let mut corrected = List::new();
        let steps = self.steps.iter().take_while(|step| step.range.start < range.end);
        for (index, step) in steps.enumerate() {
            if index >= first {
                let ops = relocate(ops, &values, &contents);
                match corrected.last_mut() {
                    Some((range, last)) if *last == ops => range.end = step.range.end,
                    _ => corrected.push((step.range.clone(), ops)),
                }
            }
            let written = |&Write { register, source, .. }: &Write| {
                (register, source.map_or((register, Some(index)), |from| held(&contents, from)))
            };
            let own;
            (own, writes) = writes.split_at(writes.partition_point(|write| write.step == index));
            contents.extend(own.iter().map(written).collect::<Vec<_>>());
        }
        Some(corrected)
    }

    /// Whether the function has done nothing but save registers, up to this instruction.
    pub fn is_in_prologue(&self, index: usize) -> bool {
        index < self.prologue
    }

    /// The value that a note on `register` before this step is about, if it is not there.
    fn meant(&self, register: Register, at: usize) -> Option<Value> {
        let (anchor, first) = (&self.steps[at.checked_sub(1)?], self.first_write(register)?);
        let is_argument = self.arguments.contains(register);
        if anchor.is_prologue {
            let now = self.value_before(register, at);
            return Some((register, None)).filter(|entry| is_argument && *entry != now);
        }
        let is_early = !is_argument && first >= at && !self.steps[first].writes_half;
        is_early.then(|| self.value_before(register, first + 1))
    }

    /// The first step that writes a register. `None` if none does, and for any but a vector
    /// register.
    fn first_write(&self, register: Register) -> Option<usize> {
        let Register::Vector(number) = register else { return None };
        self.first_writes[usize::from(number)].map(usize::from)
    }

    /// What a register holds before a step.
    fn value_before(&self, register: Register, step: usize) -> Value {
        let earlier = &self.writes[..self.writes.partition_point(|write| write.step < step)];
        match earlier.iter().rfind(|write| write.register == register) {
            Some(&Write { step, source: Some(source), .. }) => self.value_before(source, step),
            last => (register, last.map(|write| write.step)),
        }
    }
}

/// The register that an operation copies to this one, if it does.
fn source_of(operation: &Instruction, register: Register) -> Option<Register> {
    let copy = Some(operation).filter(|one| dataflow::is_vector_copy(one))?;
    let mut pairs = copy.dst.registers().zip(copy.src[0].registers());
    pairs.find(|(to, _)| *to == register).map(|(_, from)| from)
}

/// `written` are the registers that no longer hold what the caller had in them.
fn is_prologue(instruction: &Instruction, convention: Convention, written: &Registers) -> bool {
    let is_callers = |operand: Operand| operand.register(0).is_some_and(|it| !written.contains(it));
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
