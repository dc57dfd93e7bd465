//! Finds where a function has borrowed `exec`, mostly to spill all lanes of a register.
//!
//! There the mask says nothing about the source, and the true one is kept elsewhere.

use std::ops::Range;

use super::decode::{Instruction, Logic, Op, Operand, Scalar};
use super::listing::Item;
use crate::isa::{Flow, Lane, LaneMask, Result, WaveState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    kept: Kept,
    /// Whether every lane is switched on.
    pub is_whole_wave: bool,
}

/// Where the true mask is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kept {
    /// The mask is in one scalar register, or two.
    In(Operand),
    /// The mask is in `exec` itself, inverted.
    Inverted,
}

pub struct Masks {
    /// The stretches in which `exec` is borrowed, in address order.
    loans: Vec<(Range<u64>, Loan)>,
}

impl Masks {
    pub fn new(items: &[Item]) -> Self {
        let mut loans = Vec::<(Range<u64>, Loan)>::new();
        let mut current = None;
        // Registers that hold a copy of the true mask.
        let mut copy = None;
        for item in items {
            match (current, loans.last_mut()) {
                (Some(loan), Some((range, last))) if *last == loan && range.end == item.address => {
                    range.end = item.end();
                }
                (Some(loan), _) => loans.push((item.address..item.end(), loan)),
                (None, _) => {}
            }
            let Some(instruction) = &item.instruction else { continue };
            if instruction.writes_exec() {
                current = after_write(instruction, current, copy.take());
            } else if is_copy_of_exec(instruction) && current.is_none() {
                copy = Some(instruction.dst);
            } else if let Some(kept) = copy {
                copy = copy.filter(|_| !kept.registers().any(|one| instruction.writes_to(one)));
            }
            if matches!(item.flow, Flow::Jump(_) | Flow::Leave) {
                current = None;
                copy = None;
            }
        }
        Self { loans }
    }

    /// The loan in force before the instruction at `address` runs.
    pub fn loan(&self, address: u64) -> Option<Loan> {
        let (range, loan) =
            self.loans.get(self.loans.partition_point(|(r, _)| r.end <= address))?;
        range.contains(&address).then_some(*loan)
    }

    pub fn active_lanes(&self, address: u64, wave: &mut dyn WaveState) -> Result<LaneMask> {
        let mask = match self.loan(address).map(|loan| loan.kept) {
            None => wave.exec()?.0,
            Some(Kept::Inverted) => !wave.exec()?.0,
            Some(Kept::In(kept)) => {
                let mut half = |n| kept.register(n).map_or(Ok(0), |it| wave.register(it, Lane(0)));
                u64::from(half(0)?) | u64::from(half(1)?) << 32
            }
        };
        Ok(LaneMask(mask & wave.info().lanes.0))
    }
}

fn is_copy_of_exec(instruction: &Instruction) -> bool {
    instruction.op == Op::Scalar(Scalar::Move) && instruction.src[0] == instruction.exec()
}

/// The loan in force after an instruction that changes `exec`.
fn after_write(
    instruction: &Instruction,
    current: Option<Loan>,
    copy: Option<Operand>,
) -> Option<Loan> {
    let Op::Scalar(op) = instruction.op else { return None };
    let kept = current.map(|loan| loan.kept);
    let loan = |kept, is_whole_wave| Some(Loan { kept, is_whole_wave });
    let (exec, source) = (instruction.exec(), instruction.src[0]);
    let is_all = source == Operand::Constant(u64::MAX >> (64 - instruction.target.wave_size()));
    match op {
        Scalar::SaveExec(logic) if is_all => {
            loan(kept.unwrap_or(Kept::In(instruction.dst)), logic == Logic::Or)
        }
        Scalar::Move if matches!(source, Operand::Constant(_)) => {
            loan(kept.or(copy.map(Kept::In))?, is_all && instruction.dst == exec)
        }
        Scalar::Not if source == exec => match kept {
            Some(Kept::Inverted) => None,
            kept => loan(kept.unwrap_or(Kept::Inverted), false),
        },
        _ => None,
    }
}
