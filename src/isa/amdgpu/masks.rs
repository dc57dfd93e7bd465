//! Finds where a function has borrowed `exec`, mostly to spill all lanes of a register.
//!
//! There the mask says nothing about the source, and the true one is kept elsewhere.

use std::ops::Range;

use super::decode::{Instruction, Logic, Op, Operand, Scalar, scalar};
use super::listing::Item;
use crate::isa::{Flow, Lane, LaneMask, Register, Result, WaveState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    kept: Kept,
    /// Whether every lane is switched on.
    pub is_whole_wave: bool,
}

/// Where the true mask is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kept {
    /// In this scalar register and the next.
    In(u16),
    /// In `exec` itself, inverted.
    Inverted,
}

pub struct Masks {
    /// In address order.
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
            } else if let Some(first) = copy_of_exec(instruction).filter(|_| current.is_none()) {
                copy = Some(first);
            } else if let Some(first) = copy {
                let is_copy = |written| [first, first + 1].map(Register::Scalar).contains(&written);
                copy = copy.filter(|_| !instruction.writes().any(is_copy));
            }
            if matches!(item.flow, Flow::Jump(_) | Flow::Leave) {
                (current, copy) = (None, None);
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
            Some(Kept::In(first)) => {
                let mut half = |number| wave.register(Register::Scalar(number), Lane(0));
                u64::from(half(first)?) | u64::from(half(first + 1)?) << 32
            }
        };
        Ok(LaneMask(mask & wave.info().lanes.0))
    }
}

fn copy_of_exec(instruction: &Instruction) -> Option<u16> {
    let Operand::Scalar { first, count: 2 } = instruction.dst else { return None };
    (instruction.op == Op::Scalar(Scalar::Move) && instruction.src[0] == Operand::EXEC)
        .then_some(first)
}

/// The loan in force after an instruction that changes `exec`.
fn after_write(
    instruction: &Instruction,
    current: Option<Loan>,
    copy: Option<u16>,
) -> Option<Loan> {
    let Op::Scalar(op) = instruction.op else { return None };
    let kept = current.map(|loan| loan.kept);
    let loan = |kept, is_whole_wave| Some(Loan { kept, is_whole_wave });
    match (op, instruction.dst, instruction.src[0]) {
        (Scalar::SaveExec(logic), Operand::Scalar { first, .. }, Operand::Constant(u64::MAX)) => {
            loan(kept.unwrap_or(Kept::In(first)), logic == Logic::Or)
        }
        (Scalar::Move, Operand::Scalar { first, .. }, Operand::Constant(mask)) => {
            loan(kept.or(copy.map(Kept::In))?, mask == u64::MAX && first == scalar::EXEC)
        }
        (Scalar::Not, _, Operand::EXEC) => match kept {
            Some(Kept::Inverted) => None,
            kept => loan(kept.unwrap_or(Kept::Inverted), false),
        },
        _ => None,
    }
}
