//! Decides how `finish` gets each function's result, or is made to refuse it.

use std::ops::Range;

use gimli::DwAt;

use super::attributes::Attributes;
use super::draft::{Id, Value};
use super::input::{Input, Key};
use super::output::Output;
use super::shapes::Shapes;
use super::stand_ins::{self, StandIn};
use super::tables::Tables;
use super::{numbers, types};
use crate::isa::FastMap;
use crate::isa::shape::{DeclaredResult, ResultPlace};
use crate::shadow::classes::{self, Class, MAX_BYTES, Passing};
use crate::shadow::delivery::Delivery;

pub struct Results<'i, 'a> {
    input: &'i Input<'a>,
    pub shapes: Shapes<'i, 'a>,
    /// The stand-ins, by the unit that has them, and the type that they stand in for.
    stand_ins: FastMap<(usize, Key, StandIn), Id>,
}

impl<'i, 'a> Results<'i, 'a> {
    pub fn new(input: &'i Input<'a>) -> Self {
        Self { input, shapes: Shapes::new(input), stand_ins: FastMap::default() }
    }

    /// Records the result of a function with this code, and returns the attributes to replace.
    pub fn amend(
        &mut self,
        function: Key,
        code: &Range<u64>,
        attributes: &Attributes<'_, 'a>,
        output: &mut Output,
        tables: &mut Tables,
    ) -> Vec<(DwAt, Value<'static>)> {
        let Some(stated) = stated_type(self.input, function) else { return Vec::new() };
        let is_optimized = attributes.survey.units[function.unit].is_optimized;
        let is_marked = is_marked(self.input, function);
        let may_be_removed = may_have_changed(self.input, function, is_optimized);
        let delivery = self.shapes.of(stated).and_then(|shape| {
            let result = DeclaredResult { shape: &shape, is_optimized, may_be_removed };
            delivery(self.input, stated, code, result)
        });
        let mut replaced = Vec::new();
        let stand_in = match delivery {
            Some((entry, delivery, stand_in)) => {
                tables.results.push((entry, delivery));
                if is_marked {
                    let normal = Value::Data1(gimli::DW_CC_normal.0);
                    replaced.push((gimli::DW_AT_calling_convention, normal));
                }
                stand_in
            }
            None => {
                let refusal = Value::Data1(gimli::DW_CC_nocall.0);
                replaced.push((gimli::DW_AT_calling_convention, refusal));
                // gdb 10 ignores that, and shows as zero a register that is unavailable.
                Some(StandIn::Incomplete)
            }
        };
        if let Some(kind) = stand_in {
            let write = || stand_ins::write(kind, stated, attributes, output);
            let id = *self.stand_ins.entry((function.unit, stated, kind)).or_insert_with(write);
            replaced.push((gimli::DW_AT_type, Value::Near(id)));
        }
        replaced
    }
}

/// The type of a function's result, unless that is `void`.
pub fn stated_type(input: &Input<'_>, function: Key) -> Option<Key> {
    let is_void = |key| {
        let tag = types::underlying(input, key).map(|(_, entry)| entry.tag());
        tag.is_none_or(|tag| tag == gimli::DW_TAG_unspecified_type)
    };
    input.type_of(function).filter(|key| !is_void(*key))
}

/// Whether the optimizer may have removed a function's result or its arguments. LLVM marks a
/// function whose signature it has changed, unless that is a method.
pub fn may_have_changed(input: &Input<'_>, function: Key, is_optimized: bool) -> bool {
    let original = input.origin(function).unwrap_or(function);
    is_marked(input, function)
        || is_optimized && input.attribute(original, gimli::DW_AT_specification).is_some()
}

fn is_marked(input: &Input<'_>, function: Key) -> bool {
    let original = input.origin(function).unwrap_or(function);
    input.number(original, gimli::DW_AT_calling_convention) == Some(gimli::DW_CC_nocall.0.into())
}

/// How a function's result is delivered, with the function's entry, and the type that gdb is told
/// if that is not the `stated` one.
fn delivery(
    input: &Input<'_>,
    stated: Key,
    code: &Range<u64>,
    result: DeclaredResult<'_>,
) -> Option<(u64, Delivery, Option<StandIn>)> {
    let (shape, function) = (result.shape, input.code.function_at(code.start)?);
    let place = input.code.result_place(function, result)?;
    // Only in memory can a result be refused at the last moment, if its address is not found.
    let is_sure = place != ResultPlace::Memory || shape.size > MAX_BYTES;
    let widened = numbers::widened(input, stated).filter(|_| is_sure);
    // The shadow gives small floats other types, which gdb's versions look for in different places.
    let passing = classes::passing(shape).filter(|passing| {
        is_sure && (*passing == Passing::Memory || !numbers::are_within(input, stated))
    });
    let (passing, stand_in) = match passing {
        _ if widened.is_some() => {
            (Passing::Registers([Class::Float, Class::Empty]), Some(StandIn::Float))
        }
        Some(passing) => (passing, None),
        None => (Passing::Memory, Some(StandIn::Padded)),
    };
    Some((function.range.start, Delivery { place, size: shape.size, passing, widened }, stand_in))
}
