//! Turns variables' locations into ones that gdb can evaluate, and compile for conditions.
//!
//! None uses `DW_OP_fbreg`: gdb would cache the value across a change of lane.

use std::ops::Range;

use super::draft;
use super::input::{Entry, Input, Key, Value, number};
use super::output::Output;
use super::types::Layout;
use super::{Slot, Tables, pointers, symbols};
use crate::isa::expression::{Op, Subject, Variable};
use crate::isa::{Error, Result};
use crate::shadow::bytecode::Expression;
use crate::shadow::window::MAX_SLOTS;
use crate::shadow::x86;

const EVERYWHERE: Range<u64> = 0..u64::MAX;

/// Translates the locations of one entry.
pub struct Translator<'t, 'a> {
    pub input: &'t Input<'a>,
    pub unit: usize,
    pub entry: &'t Entry<'a>,
    /// The code of the function that the entry is or is in.
    pub function: Option<Range<u64>>,
    /// That function's entry.
    pub owner: Option<Key>,
    pub tables: &'t mut Tables,
}

impl<'a> Translator<'_, 'a> {
    pub fn record_frame_base(&mut self) {
        let Some(function) = self.function.clone() else { return };
        let Some(value) = self.entry.attr_value(gimli::DW_AT_frame_base) else {
            let ops = self.input.code.default_frame_base(function.start);
            return self.tables.frame_bases.extend(ops.map(|ops| (function, ops)));
        };
        for (range, ops) in self.expressions(value, &Subject::FrameBase) {
            self.tables.frame_bases.push((range.unwrap_or(function.clone()), ops));
        }
    }

    /// The value for `DW_AT_location`, or `None` if the variable is nowhere to be found.
    pub fn variable(
        &mut self,
        value: Value<'a>,
        layout: Option<&Layout>,
        may_be_result: bool,
        output: &mut Output,
    ) -> Option<draft::Value<'static>> {
        let variable = Variable {
            size: layout.map(|layout| layout.size),
            kind: layout.map(|layout| layout.kind).unwrap_or_default(),
            is_parameter: self.entry.tag() == gimli::DW_TAG_formal_parameter,
            may_be_result,
            address_class: number(self.entry, gimli::DW_AT_address_class),
            frame_register: self.frame_register(),
            body: self.function.as_ref().map(|_| self.body().start),
            is_narrow: layout.is_some_and(|layout| layout.narrow.is_some()),
        };
        let mut stated = Vec::new();
        for (range, ops) in self.expressions(value, &Subject::Variable(variable)) {
            let whole = self.function.clone().filter(|_| self.input.code.must_correct(&ops));
            let Some(range) = range.or(whole) else {
                let body = self.body();
                let range = self.input.code.holds_from(body.start, &ops)..body.end;
                return self.expression(range, ops, layout).map(draft::Value::Expression);
            };
            stated.push((range, ops));
        }
        let list = self.input.code.correct(stated, &variable).into_iter();
        let translate = |(range, ops): (Range<u64>, _)| {
            Some((range.clone(), self.expression(range, ops, layout)?))
        };
        output.location_list(list.filter_map(translate).collect())
    }

    fn frame_register(&self) -> Option<u64> {
        let (code, ops) = self.tables.frame_bases.last()?;
        ops.first()?.register().filter(|_| Some(code) == self.function.as_ref())
    }

    /// Where a location that comes without a range is valid: prologues move values into place.
    fn body(&self) -> Range<u64> {
        self.function.as_ref().map_or(EVERYWHERE, |code| self.tables.body(code.start)..code.end)
    }

    /// The expressions that can be understood, each with its range if it is from a list.
    fn expressions(
        &mut self,
        value: Value<'a>,
        subject: &Subject,
    ) -> Vec<(Option<Range<u64>>, Vec<Op>)> {
        let raw = self.raw_expressions(value).unwrap_or_else(|error| {
            self.tables.report("some locations are left out", error);
            Vec::new()
        });
        let mut understood = Vec::new();
        for (range, bytes) in raw {
            match self.input.meaning(self.unit, bytes.0, subject) {
                Ok(ops) => understood.push((range, ops)),
                Err(error) => self.tables.report("some locations are left out", error),
            }
        }
        understood
    }

    fn raw_expressions(&self, value: Value<'a>) -> Result<Vec<RawExpression<'a>>> {
        if let Some(expression) = value.exprloc_value() {
            return Ok(vec![(None, expression)]);
        }
        let list = self.input.unit(self.unit).attr_locations(value)?;
        let mut list = list.ok_or_else(|| Error::Malformed("a location has a bad form".into()))?;
        let bounds = self.function.clone().unwrap_or(EVERYWHERE);
        let mut expressions = Vec::new();
        while let Some(item) = list.next()? {
            let range = item.range.begin.max(bounds.start)..item.range.end.min(bounds.end);
            if !range.is_empty() && self.input.is_code(range.start) {
                expressions.push((Some(range), item.data));
            }
        }
        Ok(expressions)
    }

    fn expression(
        &mut self,
        range: Range<u64>,
        mut ops: Vec<Op>,
        layout: Option<&Layout>,
    ) -> Option<Expression> {
        if ops == [Op::AtSymbol] {
            let size = layout?.size;
            ops[0] =
                Op::Address(symbols::address(self.input, self.unit, self.entry, self.owner, size)?);
        }
        let is_lost = |op: &Op| match op {
            Op::Address(address) => !self.input.is_loaded(*address),
            op => *op == Op::SomewhereShared,
        };
        if ops.is_empty() || ops.iter().any(is_lost) {
            return None;
        }
        let mut size = layout.map(|layout| layout.size);
        let narrow = layout.and_then(|layout| layout.narrow).filter(|_| self.function.is_some());
        if let Some((_, space)) = narrow {
            pointers::widen(&mut ops, space, self.input.code);
            size = Some(pointers::GENERIC_SIZE.into());
        }
        let mut expression = Expression::default();
        if let [Op::FrameBase(offset)] = ops[..] {
            expression.register(x86::FRAME_BASE, offset);
            return Some(expression);
        }
        let is_aggregate = layout.is_some_and(|layout| !layout.kind.is_scalar());
        if self.function.is_none() || matches!(ops[0], Op::Address(_)) && narrow.is_none() {
            return without_frame(&ops, is_aggregate);
        }
        let size = size?;
        let known = known_bytes(&ops, size);
        if known.is_empty() || self.tables.slots.len() == MAX_SLOTS {
            return None;
        }
        let slot = self.tables.slots.len();
        if known[0] == (0..size) {
            through_slot(&mut expression, slot);
        } else if is_aggregate {
            with_holes(&mut expression, slot, &known, size);
        } else {
            // gdb 13 crashes when it computes with a scalar that is made of pieces.
            return None;
        }
        self.tables.slots.push(Slot { range, ops: ops[..].into(), size, known: known[..].into() });
        Some(expression)
    }
}

type RawExpression<'a> = (Option<Range<u64>>, gimli::Expression<super::input::Reader<'a>>);

fn through_slot(expression: &mut Expression, slot: usize) {
    expression.register(x86::FRAME_SLOTS, 8 * slot as i64);
    x86::deref_or_unavailable(expression);
}

fn with_holes(expression: &mut Expression, slot: usize, known: &[Range<u64>], size: u64) {
    let mut done = 0;
    for bytes in known {
        if done < bytes.start {
            expression.piece(bytes.start - done);
        }
        through_slot(expression, slot);
        expression.add(bytes.start);
        expression.piece(bytes.end - bytes.start);
        done = bytes.end;
    }
    if done < size {
        expression.piece(size - done);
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
