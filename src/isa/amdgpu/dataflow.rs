//! Follows what a function does with its caller's registers and its stack pointer.
//!
//! Upstream LLVM emits no call frame information, and prologues follow no fixed pattern. So this
//! interprets each function abstractly, and keeps the facts that hold on all paths.

use std::collections::{BTreeMap, BTreeSet};

use super::convention::{Convention, FRAME_POINTER, STACK_POINTER};
use super::decode::{
    ControlFlow, Instruction, Logic, Op, Operand, Program, Scalar, Segment, Transfer, Vector, Width,
};
use super::listing::Item;
use super::masks::{Loan, Masks};
use crate::isa::{Flow, Register, Registers};

/// A stack address in the stack pointer's units, in terms of that pointer's value on entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stack {
    /// What is added, and then the mask that is applied, to realign it.
    pub realigned: Option<(u32, u32)>,
    pub offset: u32,
}

impl Stack {
    pub fn value(self, on_entry: u32) -> u32 {
        let base = self.realigned.map_or(on_entry, |(add, mask)| on_entry.wrapping_add(add) & mask);
        base.wrapping_add(self.offset)
    }

    fn plus(self, offset: u32) -> Self {
        Self { offset: self.offset.wrapping_add(offset), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// What the caller had in a register.
    Entry(Register),
    /// What the caller had in a register, but only in the lanes that made the call.
    ActiveEntry(Register),
    Stack(Stack),
    /// The low half of a loaded address of the image.
    Image(u64),
}

/// Something that holds 32 bits, for the wave or for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cell {
    Register(Register),
    Slot(Stack),
}

/// A cell, or one lane of it.
pub type Place = (Cell, Option<u8>);

/// What is known before an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// The registers that hold what the caller had in them.
    pub intact: Registers,
    pub facts: BTreeMap<Place, Value>,
}

impl State {
    pub fn scalar(&self, number: u16) -> Option<Value> {
        self.facts.get(&(Cell::Register(Register::Scalar(number)), None)).copied()
    }

    fn lanes(&self, cell: Cell) -> impl Iterator<Item = (Option<u8>, Value)> {
        self.facts.range((cell, Some(0))..=(cell, Some(u8::MAX))).map(|((_, lane), v)| (*lane, *v))
    }

    fn forget(&mut self, cell: Cell) {
        while let Some((&place, _)) = self.facts.range((cell, None)..=(cell, Some(u8::MAX))).next()
        {
            self.facts.remove(&place);
        }
        if let Cell::Register(register) = cell {
            self.intact.set(register, false);
        }
    }

    fn learn(&mut self, place: Place, value: Value) {
        match (place, value) {
            ((Cell::Register(register), None), Value::Entry(own) | Value::ActiveEntry(own))
                if register == own =>
            {
                self.intact.set(register, true);
            }
            _ => _ = self.facts.insert(place, value),
        }
    }

    /// Keeps what also holds in `other`, and tells whether anything was dropped.
    fn meet(&mut self, other: &Self) -> bool {
        let before = (self.intact, self.facts.len());
        self.intact = self.intact.and(other.intact);
        self.facts.retain(|place, value| other.facts.get(place) == Some(value));
        before != (self.intact, self.facts.len())
    }
}

/// What the interpretation of a function needs from outside it.
pub struct Context<'a> {
    pub convention: Convention,
    pub is_kernel: bool,
    pub masks: &'a Masks,
    /// The registers that survive a call to this address, or to an unknown one.
    pub spared_by: &'a dyn Fn(Option<u64>) -> Registers,
}

pub struct Analysis {
    pub items: Vec<Item>,
    /// By the index of its first instruction, the state at each block that can be reached.
    blocks: BTreeMap<usize, State>,
    /// The registers that survive a call to the function.
    pub spared: Registers,
}

impl Analysis {
    pub fn new(items: Vec<Item>, context: &Context<'_>) -> Self {
        let index_of = |address| items.binary_search_by_key(&address, |item| item.address).ok();
        let target = |item: &Item| item.flow.target().and_then(index_of);
        let targets: BTreeSet<_> = items.iter().filter_map(target).collect();
        let mut entry = State { intact: Registers::ALL, facts: BTreeMap::new() };
        if !context.is_kernel {
            let pointer = Cell::Register(Register::Scalar(STACK_POINTER));
            entry.learn((pointer, None), Value::Stack(Stack::default()));
        }
        let (mut blocks, mut pending) = (BTreeMap::from([(0, entry)]), BTreeSet::from([0]));
        let mut spared = Registers::ALL;
        while let Some(first) = pending.pop_first() {
            let mut state = blocks[&first].clone();
            for (index, item) in items.iter().enumerate().skip(first) {
                context.step(item, &mut state);
                if item.flow == Flow::Leave {
                    spared = spared.and(state.intact);
                }
                let goes_on = item.flow.goes_on();
                let ends_block =
                    !goes_on || target(item).is_some() || targets.contains(&(index + 1));
                for next in
                    target(item).into_iter().chain((goes_on && ends_block).then_some(index + 1))
                {
                    let has_changed = match blocks.get_mut(&next) {
                        Some(known) => known.meet(&state),
                        None => blocks.insert(next, state.clone()).is_none(),
                    };
                    if has_changed {
                        pending.insert(next);
                    }
                }
                if ends_block {
                    break;
                }
            }
        }
        Self { items, blocks, spared: spared.or(context.convention.callee_saved()) }
    }

    /// The state before the instruction that holds `address`, or after it. `None` if no path
    /// leads there.
    pub fn state(&self, address: u64, is_after: bool, context: &Context<'_>) -> Option<State> {
        let index = self.items.partition_point(|item| item.end() <= address);
        let (&first, state) = self.blocks.range(..=index).next_back()?;
        let before = self.items.get(first..index)?;
        if before.iter().any(|item| !item.flow.goes_on()) {
            return None;
        }
        let mut state = state.clone();
        for item in before.iter().chain(self.items.get(index).filter(|_| is_after)) {
            context.step(item, &mut state);
        }
        Some(state)
    }
}

impl Context<'_> {
    fn step(&self, item: &Item, state: &mut State) {
        let Some(instruction) = &item.instruction else {
            *state = State { intact: Registers::NONE, facts: BTreeMap::new() };
            return;
        };
        if matches!(item.flow, Flow::Call | Flow::Leave) {
            self.call(instruction, item, state);
        }
        if matches!(
            instruction.op,
            Op::Program(Program::IndexOn)
                | Op::Scalar(Scalar::MoveToIndexed)
                | Op::MoveIndexed { destination: true, .. }
        ) {
            self.write_anywhere(state);
        }
        if instruction.op == Op::WriteLane {
            return self.write_lane(instruction, state);
        }
        let results = |one: &Instruction| self.results(one, item, state);
        let learned: Vec<_> = instruction.operations().iter().flat_map(results).collect();
        instruction.writes().for_each(|register| state.forget(Cell::Register(register)));
        if let Op::Memory(Segment::Buffer | Segment::Scratch, Transfer::Store(_)) = instruction.op {
            for word in 0..instruction.data().count() {
                if let Some(slot) = self.slot(instruction, word, state) {
                    state.forget(slot);
                }
            }
        }
        for (place, value) in learned {
            state.learn(place, value);
        }
    }

    fn call(&self, instruction: &Instruction, item: &Item, state: &mut State) {
        let callee = match (
            instruction.control_flow(item.address),
            self.operand(instruction.src[0], 0, state),
        ) {
            (ControlFlow::Call(Some(address)), _) | (_, Some(Value::Image(address))) => {
                Some(address)
            }
            (ControlFlow::Indirect, Some(Value::Entry(_))) | (ControlFlow::End, _) => return,
            _ => None,
        };
        let spared = (self.spared_by)(callee);
        state.intact = state.intact.and(spared);
        state
            .facts
            .retain(|(cell, _), _| !matches!(cell, Cell::Register(r) if !spared.contains(*r)));
    }

    /// An indexed write may hit any register that the function is free to change.
    fn write_anywhere(&self, state: &mut State) {
        state.intact = state.intact.and(self.convention.callee_saved());
        for value in state.facts.values() {
            if let Value::ActiveEntry(register) = value {
                state.intact.set(*register, false);
            }
        }
    }

    fn write_lane(&self, instruction: &Instruction, state: &mut State) {
        let Some(register) = instruction.dst.register(0) else { return };
        let cell = Cell::Register(register);
        let Operand::Constant(lane) = instruction.src[1] else { return state.forget(cell) };
        state.intact.set(register, false);
        state.facts.remove(&(cell, None));
        match self.operand(instruction.src[0], 0, state) {
            Some(value) => state.facts.insert((cell, Some(lane as u8)), value),
            None => state.facts.remove(&(cell, Some(lane as u8))),
        };
    }

    /// The facts that an instruction establishes.
    fn results(
        &self,
        instruction: &Instruction,
        item: &Item,
        state: &State,
    ) -> Vec<(Place, Value)> {
        let cell = |operand: Operand, word| operand.register(word).map(Cell::Register);
        let (dst, src) = (instruction.dst, instruction.src);
        let copy = |count, ends: &dyn Fn(u8) -> (Option<Cell>, Option<Cell>)| {
            let loan = self.masks.loan(item.address);
            let pairs = (0..count).filter_map(|word| ends(word).0.zip(ends(word).1));
            pairs.flat_map(|(from, to)| self.copy_vector(from, to, loan, state)).collect()
        };
        match instruction.op {
            _ if is_vector_copy(instruction) => {
                copy(dst.count(), &|word| (cell(src[0], word), cell(dst, word)))
            }
            Op::Memory(
                Segment::Buffer | Segment::Scratch,
                Transfer::Store(Width::Words(count)),
            ) => copy(count, &|word| {
                (cell(instruction.data(), word), self.slot(instruction, word, state))
            }),
            Op::Memory(Segment::Buffer | Segment::Scratch, Transfer::Load(Width::Words(count))) => {
                copy(count, &|word| (self.slot(instruction, word, state), cell(dst, word)))
            }
            _ => (0..dst.count())
                .filter_map(|word| {
                    let value = self.scalar_result(instruction, word, item, state)?;
                    Some(((cell(dst, word)?, None), value))
                })
                .collect(),
        }
    }

    fn scalar_result(
        &self,
        instruction: &Instruction,
        word: u8,
        item: &Item,
        state: &State,
    ) -> Option<Value> {
        let source = || self.operand(instruction.src[0], word, state);
        let constant = match instruction.src {
            [_, Operand::Constant(bits), ..] | [Operand::Constant(bits), ..] => Some(bits as u32),
            _ => None,
        };
        let plus = |addend: u32| match source()? {
            Value::Stack(stack) => Some(Value::Stack(stack.plus(addend))),
            Value::Image(address) => {
                Some(Value::Image(address.wrapping_add_signed((addend as i32).into())))
            }
            _ => None,
        };
        let sets_up_stack = self.is_kernel
            && matches!(
                instruction.dst,
                Operand::Scalar { first: STACK_POINTER | FRAME_POINTER, count: 1 }
            );
        match instruction.op {
            Op::Scalar(Scalar::Move) if sets_up_stack && constant.is_some() => {
                Some(Value::Stack(Stack::default().plus(constant?)))
            }
            Op::Scalar(Scalar::Move) => source(),
            _ if word > 0 => None,
            Op::Scalar(Scalar::Add) => plus(constant?),
            Op::Scalar(Scalar::Sub) => plus(constant?.wrapping_neg()),
            Op::Scalar(Scalar::Logic(Logic::And)) => match source()? {
                Value::Stack(Stack { realigned: None, offset }) => {
                    Some(Value::Stack(Stack { realigned: Some((offset, constant?)), offset: 0 }))
                }
                _ => None,
            },
            Op::Program(Program::GetPc) => Some(Value::Image(item.end())),
            Op::ReadLane => {
                let cell = Cell::Register(instruction.src[0].register(0)?);
                state.facts.get(&(cell, Some(constant? as u8))).copied()
            }
            _ => None,
        }
    }

    /// Single lanes are sure to be copied only while the function has borrowed the mask.
    fn copy_vector(
        &self,
        from: Cell,
        to: Cell,
        loan: Option<Loan>,
        state: &State,
    ) -> Vec<(Place, Value)> {
        let whole = match (self.value(from, state), loan) {
            (value, Some(Loan { is_whole_wave: true, .. })) => value,
            (Some(Value::Entry(register) | Value::ActiveEntry(register)), None) => {
                Some(Value::ActiveEntry(register))
            }
            _ => None,
        };
        let lanes = state.lanes(from).filter(|_| loan.is_some());
        let facts = whole.map(|value| (None, value)).into_iter().chain(lanes);
        facts.map(|(lane, value)| ((to, lane), value)).collect()
    }

    /// The stack slot of one word of a spill or a reload.
    fn slot(&self, instruction: &Instruction, word: u8, state: &State) -> Option<Cell> {
        let (pointer, scale) = match instruction.op {
            Op::Memory(Segment::Scratch, _) => (instruction.base(), 1),
            _ => (instruction.scalar_offset(), instruction.target.wave_size().into()),
        };
        let Value::Stack(base) = self.operand(pointer, 0, state)? else { return None };
        let bytes = (instruction.immediate as u32).wrapping_add(4 * u32::from(word));
        let slot = base.plus(bytes.wrapping_mul(scale));
        (!instruction.address().is_some()).then_some(Cell::Slot(slot))
    }

    fn operand(&self, operand: Operand, word: u8, state: &State) -> Option<Value> {
        self.value(Cell::Register(operand.register(word)?), state)
    }

    fn value(&self, cell: Cell, state: &State) -> Option<Value> {
        state.facts.get(&(cell, None)).copied().or(match cell {
            Cell::Register(register) if !self.is_kernel && state.intact.contains(register) => {
                self.convention.is_callee_saved(register).then_some(Value::Entry(register))
            }
            _ => None,
        })
    }
}

pub fn is_vector_copy(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Vector(Vector::Move))
        && matches!(instruction.src[0], Operand::Vector { .. } | Operand::Accumulator { .. })
        && instruction.modifiers == Default::default()
}
