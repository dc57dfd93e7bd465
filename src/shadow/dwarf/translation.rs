//! Turns a variable's location into one that gdb can evaluate, and compile for conditions.
//!
//! None uses `DW_OP_fbreg`: gdb would cache the value across a change of lane.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::input::{Input, Key};
use super::tables::Formula;
use super::{pointers, symbols};
use crate::isa::expression::{Op, Variable};
use crate::isa::{FastSet, Space};
use crate::shadow::bytecode::Expression;
use crate::shadow::small_floats::Format;
use crate::shadow::x86;

/// A variable, and where it is declared.
pub struct Site {
    pub key: Key,
    pub variable: Variable,
    /// The entry of the innermost function around it, be that inlined or not.
    pub owner: Option<Key>,
    /// The code of the function that the variable is in.
    pub function: Option<Range<u64>>,
    /// The space that the variable points into, if it is a pointer of 32 bits.
    pub narrow: Option<Space>,
    /// The variable's format, if it is a small float that is shown as a `float`.
    pub widened: Option<Format>,
    /// The offsets of the pointers in the variable, if it has any.
    pub pointers: Option<Arc<[u64]>>,
}

pub enum Translation {
    /// gdb evaluates the location alone.
    Direct(Expression),
    /// gdb finds the variable at this offset from the frame's base.
    InFrame { offset: i64, pointers: Option<Arc<[u64]>> },
    /// The server does, so it needs a slot: see [`refer_to_slot`].
    Indirect(Arc<Formula>),
}

pub struct Translator<'i, 'a> {
    input: &'i Input<'a>,
    /// The formulas given out so far, which are shared to save memory.
    formulas: FastSet<Arc<Formula>>,
    /// The pointer to each managed variable, by the address that the compiler states.
    managed: HashMap<u64, u64>,
}

impl<'i, 'a> Translator<'i, 'a> {
    pub fn new(input: &'i Input<'a>) -> Self {
        Self { input, formulas: FastSet::default(), managed: input.layout.managed_pointers() }
    }

    /// Translates a location. Returns `None` if the variable is not to be found there.
    pub fn translate(&mut self, site: &Site, mut ops: Vec<Op>) -> Option<Translation> {
        let Variable { mut size, kind, .. } = site.variable;
        if ops == [Op::AtSymbol] {
            ops[0] = Op::Address(symbols::address(self.input, site.key, site.owner, size?)?);
        }
        if let [Op::Address(address)] = ops[..]
            && let Some(&pointer) = self.managed.get(&address)
        {
            return Some(Translation::Direct(symbols::managed_location(address, pointer)));
        }
        let is_lost = |op: &Op| match op {
            Op::Address(address) => !self.input.is_loaded(*address),
            op => matches!(op, Op::SomewhereShared),
        };
        if ops.is_empty() || ops.iter().any(is_lost) {
            return None;
        }
        if let widened @ Some(format) = site.widened {
            let (size, known) = (format.size().into(), known_bytes(&ops, format.size().into()));
            let is_whole = known.first() == Some(&(0..size));
            let formula = Formula { ops, size, known, widened, pointers: None };
            return is_whole.then(|| Translation::Indirect(self.share(formula)));
        }
        let narrow = site.narrow.filter(|_| site.function.is_some());
        if let Some(space) = narrow {
            pointers::widen(&mut ops, space, self.input.code);
            size = Some(pointers::GENERIC_SIZE.into());
        }
        let pointers = if narrow.is_some() { Some([0].into()) } else { site.pointers.clone() };
        if let [Op::FrameBase(offset)] = ops[..] {
            return Some(Translation::InFrame { offset, pointers });
        }
        if site.function.is_none() || (matches!(ops[0], Op::Address(_)) && narrow.is_none()) {
            return without_frame(&ops, !kind.is_scalar()).map(Translation::Direct);
        }
        let known = known_bytes(&ops, size?);
        let formula = Formula { known, ops, size: size?, widened: None, pointers };
        // gdb 13 crashes when it computes with a scalar that is made of pieces.
        let is_usable = *formula.known.first()? == (0..formula.size) || !kind.is_scalar();
        is_usable.then(|| Translation::Indirect(self.share(formula)))
    }

    fn share(&mut self, formula: Formula) -> Arc<Formula> {
        self.formulas.get(&formula).cloned().unwrap_or_else(|| {
            let formula = Arc::new(formula);
            self.formulas.insert(formula.clone());
            formula
        })
    }
}

/// Appends the location of a variable whose formula is in this slot.
pub fn refer_to_slot(expression: &mut Expression, slot: usize, formula: &Formula) {
    let address = |expression: &mut Expression| {
        expression.register(x86::FRAME_SLOTS, 8 * slot as i64);
        x86::deref_or_unavailable(expression);
    };
    if formula.known[0] == (0..formula.size) {
        return address(expression);
    }
    let mut done = 0;
    for bytes in &formula.known {
        if done < bytes.start {
            expression.piece(bytes.start - done);
        }
        address(expression);
        expression.add(bytes.start);
        expression.piece(bytes.end - bytes.start);
        done = bytes.end;
    }
    if done < formula.size {
        expression.piece(formula.size - done);
    }
}

/// The runs of whole bytes of a variable that an expression gives a place. One whose pieces nest
/// is read whole or not at all.
fn known_bytes(ops: &[Op], size: u64) -> Vec<Range<u64>> {
    if !ops.iter().any(|op| matches!(op, Op::Piece { .. })) || ops.contains(&Op::PieceEnd) {
        return std::iter::once(0..size).collect();
    }
    let mut runs = Vec::<Range<u64>>::new();
    let mut next = 0u64;
    for piece in ops.split_inclusive(|op| matches!(op, Op::Piece { .. })) {
        let [location @ .., Op::Piece { bits, .. }] = piece else { continue };
        let start = next;
        next = next.saturating_add(*bits);
        match runs.last_mut() {
            _ if location.is_empty() => {}
            Some(run) if run.end == start => run.end = next,
            _ => runs.push(start..next),
        }
    }
    let bytes = runs.into_iter().map(|bits| bits.start.div_ceil(8)..(bits.end / 8).min(size));
    bytes.filter(|bytes| !bytes.is_empty()).collect()
}

/// A static variable can be printed from any thread, so gdb has to evaluate its location alone.
fn without_frame(ops: &[Op], is_aggregate: bool) -> Option<Expression> {
    let mut expression = Expression::default();
    for op in ops {
        match *op {
            Op::Address(address) => expression.address(address),
            Op::Constant(value) => expression.constant(value),
            Op::Unary(op) | Op::Binary(op) => expression.op(op),
            Op::Deref(size) => expression.deref(size),
            Op::StackValue => expression.op(gimli::DW_OP_stack_value),
            Op::Implicit(ref bytes) => expression.implicit(bytes),
            Op::Piece { bits, offset: 0 } if is_aggregate && bits % 8 == 0 => {
                expression.piece(bits / 8);
            }
            _ => return None,
        }
    }
    // Given a bare address, gdb would use that of the host's global of the same name.
    if let [Op::Address(_)] = ops {
        expression.add(0);
    }
    Some(expression)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holes_and_partial_bytes_are_not_known() {
        let piece = |bits| Op::Piece { bits, offset: 0 };
        let register = Op::Register(1);
        let ops = [piece(32), register.clone(), piece(32), register.clone(), piece(12), piece(20)];
        assert_eq!(known_bytes(&[&ops[..], &[register, piece(64)]].concat(), 16), [4..9, 12..16]);
    }
}
