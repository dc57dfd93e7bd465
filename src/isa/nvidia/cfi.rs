//! A row of `.debug_frame`, in terms of a warp's registers.

use std::collections::BTreeMap;

use super::dialect;
use crate::isa::Register;
use crate::isa::cfi::{self, Cfa, Row};

/// Where a caller's value of a register is. One with no rule is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Unchanged,
    /// The register is saved at this offset from the end of the frame.
    Saved(i64),
    In(Register),
}

/// How to find a caller from one instruction.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The frame ends at this register's value plus an offset.
    pub end: Option<(Register, i64)>,
    pub registers: BTreeMap<Register, Rule>,
}

impl Rules {
    pub fn new(row: Row<'_>) -> Self {
        let end = match row.cfa {
            Some(Cfa::Register { number, offset, .. }) => register(number).zip(Some(offset)),
            _ => None,
        };
        let rule = |(number, rule)| {
            register(number).zip(match rule {
                cfi::Rule::Lost | cfi::Rule::Expression(_) | cfi::Rule::Value(_) => None,
                cfi::Rule::Unchanged => Some(Rule::Unchanged),
                cfi::Rule::Saved(offset) => Some(Rule::Saved(offset)),
                cfi::Rule::In(other) => register(other).map(Rule::In),
            })
        };
        Self { end, registers: row.registers.into_iter().filter_map(rule).collect() }
    }
}

/// Predicates share a word, so the rule for one says nothing of the word.
fn register(number: u64) -> Option<Register> {
    dialect::register(number).ok().filter(|register| !matches!(register, Register::Special(_)))
}
