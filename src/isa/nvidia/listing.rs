//! One function's instructions, and the ways between them.

use std::ops::Range;

use super::control::{Bits, Control, INSTRUCTION_SIZE, control, is_conditional};
use crate::isa::{Flow, Outline, Role};

/// A function with more ways than this through indirect branches is not followed.
const MAX_GUESSED_EDGES: usize = 1 << 20;

/// Instructions are known by their index.
pub struct Listing {
    pub sm: u32,
    pub start: u64,
    pub instructions: Vec<[u8; 16]>,
    pub controls: Vec<Control>,
    /// The basic blocks, in order, and without gaps.
    pub blocks: Vec<Block>,
}

/// Instructions that are entered only at the first and left only after the last.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub range: Range<usize>,
    /// The blocks that lead here, as far as they can be reached themselves.
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    pub is_reachable: bool,
}

impl Listing {
    pub fn new(sm: u32, start: u64, bytes: &[u8]) -> Self {
        let instructions = bytes.as_chunks().0.to_vec();
        let addresses = (start..).step_by(INSTRUCTION_SIZE as usize);
        let controls = addresses.zip(&instructions).map(|(at, one)| control(sm, at, one)).collect();
        let mut listing = Self { sm, start, instructions, controls, blocks: Vec::new() };
        listing.cut();
        listing.connect();
        listing
    }

    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    pub fn address(&self, index: usize) -> u64 {
        self.start + INSTRUCTION_SIZE * index as u64
    }

    /// The first instruction at or after an address, or the function's length.
    pub fn index(&self, address: u64) -> usize {
        (address.saturating_sub(self.start).div_ceil(INSTRUCTION_SIZE) as usize).min(self.len())
    }

    /// The index of the block that holds an instruction.
    pub fn block_of(&self, index: usize) -> usize {
        self.blocks.partition_point(|block| block.range.end <= index)
    }

    pub fn outline(&self) -> Vec<Outline> {
        let describe = |index: usize, is_reachable: bool| {
            let (flow, role) = match is_reachable {
                true => (self.flow(index), self.role(index)),
                false => (Flow::Next, Role::Bookkeeping),
            };
            Outline { address: self.address(index), length: INSTRUCTION_SIZE as u8, flow, role }
        };
        let blocks = self.blocks.iter();
        blocks.flat_map(|b| b.range.clone().map(|index| describe(index, b.is_reachable))).collect()
    }

    fn flow(&self, index: usize) -> Flow {
        match self.controls[index] {
            Control::Next | Control::Barrier | Control::ClusterBarrier | Control::Trap => {
                Flow::Next
            }
            Control::Branch { target, is_conditional: true } => Flow::Branch(target),
            Control::Branch { target, .. } => Flow::Jump(target),
            Control::Call { .. } => Flow::Call,
            _ if self.goes_on(index) => Flow::Branch(self.address(index + 1)),
            _ => Flow::Leave,
        }
    }

    /// Variables live in registers, so any computation may be all that a line does.
    pub fn role(&self, index: usize) -> Role {
        match (Bits::new(&self.instructions[index]).operation(), self.controls[index]) {
            // BSYNC, WARPSYNC.
            (0x141 | 0x148, Control::Next) => Role::Rejoin,
            // NOP, BREAK, BSSY, YIELD, BRA, BMOV.
            (0x118 | 0x142 | 0x145..=0x147 | 0x155 | 0x156, _) => Role::Bookkeeping,
            _ => Role::Effect,
        }
    }

    fn goes_on(&self, index: usize) -> bool {
        match self.controls[index] {
            Control::Branch { is_conditional, .. } | Control::Exit { is_conditional } => {
                is_conditional
            }
            Control::IndirectBranch | Control::Return => is_conditional(&self.instructions[index]),
            _ => true,
        }
    }

    fn target(&self, index: usize) -> Option<usize> {
        let Control::Branch { target, .. } = self.controls[index] else { return None };
        (self.start..self.address(self.len())).contains(&target).then(|| self.index(target))
    }

    fn cut(&mut self) {
        let mut starts = vec![0, self.len()];
        for index in 0..self.len() {
            starts.extend(self.target(index));
            if !matches!(self.flow(index), Flow::Next | Flow::Call) {
                starts.push(index + 1);
            }
        }
        starts.sort_unstable();
        starts.dedup();
        let block = |pair: &[usize]| Block { range: pair[0]..pair[1], ..Block::default() };
        self.blocks = starts.windows(2).map(block).collect();
    }

    fn connect(&mut self) {
        // The table of an indirect branch is not read: it may lead to any block that nothing
        // falls into.
        let is_case = |block: &usize| !self.goes_on(self.blocks[*block].range.start - 1);
        let cases: Vec<_> = (1..self.blocks.len()).filter(is_case).collect();
        let mut guessed = 0;
        let mut pending = Vec::from_iter((!self.blocks.is_empty()).then_some(0));
        while let Some(block) = pending.pop() {
            if std::mem::replace(&mut self.blocks[block].is_reachable, true) {
                continue;
            }
            let last = self.blocks[block].range.end - 1;
            let next = (self.goes_on(last) && last + 1 < self.len()).then_some(block + 1);
            let target = self.target(last).map(|target| self.block_of(target));
            let mut successors = Vec::from_iter(next.into_iter().chain(target));
            if self.controls[last] == Control::IndirectBranch {
                guessed += cases.len();
                if guessed > MAX_GUESSED_EDGES {
                    self.blocks.clear();
                    return;
                }
                successors.extend(&cases);
            }
            successors.dedup();
            for next in successors.iter() {
                self.blocks[*next].predecessors.push(block);
            }
            pending.extend(&successors);
            self.blocks[block].successors = successors;
        }
    }
}
