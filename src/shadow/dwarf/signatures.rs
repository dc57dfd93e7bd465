//! Reads what gdb and the GPU need to agree on for a call of a function.

use super::input::{Input, Key};
use super::shapes::Shapes;
use super::types::{self, Types};
use super::{numbers, results};
use crate::isa::expression::Kind;
use crate::isa::shape::{Form, Shape};
use crate::shadow::classes::{self, Class, MAX_BYTES, Passing};
use crate::shadow::signature::{Extension, Parameter, Returned, Signature, Substitute};

/// The signature of a function that starts at `entry`, with the keys of its parameters. `None` if
/// a type is not known, or the code may take other arguments than the source.
pub fn of(
    input: &Input<'_>,
    (function, entry): (Key, u64),
    is_optimized: bool,
    shapes: &mut Shapes<'_, '_>,
    types: &mut Types<'_, '_>,
) -> Option<(Signature, Vec<Key>)> {
    let (keys, original) = (parameters(input, function)?, input.origin(function));
    if let Some(original) = original {
        let origins = keys.iter().map(|key| input.origin(*key));
        origins.eq(parameters(input, original)?.into_iter().map(Some)).then_some(())?;
    }
    if results::may_have_changed(input, function, is_optimized) {
        return None;
    }
    let is_method = input
        .attribute(original.unwrap_or(function), gimli::DW_AT_specification)
        .is_some()
        || keys.first().is_some_and(|first| input.text(*first, gimli::DW_AT_name) == Some("this"));
    let mut parameter = |key: &Key| {
        let stated = input.type_of(*key)?;
        let (shape, layout) = (shapes.of(stated)?, types.layout(stated)?);
        let extension = match layout.kind {
            Kind::Boolean => Extension::Truth,
            _ if shape.size < 4 && types::is_signed(input, stated) => Extension::Sign,
            _ => Extension::Zeros,
        };
        let is_plain = shape.size > MAX_BYTES || !numbers::are_within(input, stated);
        let passing = classes::passing(&shape).filter(|_| is_plain && layout.narrow.is_none());
        Some(Parameter { shape, passing, extension, substitute: None })
    };
    let parameters = keys.iter().map(&mut parameter).collect::<Option<_>>()?;
    let result = match results::stated_type(input, function) {
        Some(stated) => Some(Returned {
            shape: shapes.of(stated)?,
            passing: result_passing(input, stated, &*shapes.of(stated)?),
            pointers: types.layout(stated)?.pointers.clone(),
        }),
        None => None,
    };
    Some((Signature { entry, is_method, parameters, result }, keys))
}

/// The entries of a function's parameters, unless it takes any number of arguments.
pub fn parameters(input: &Input<'_>, function: Key) -> Option<Vec<Key>> {
    let mut keys = Vec::new();
    for child in input.children(function) {
        match input.tag(child)? {
            gimli::DW_TAG_formal_parameter => keys.push(child),
            gimli::DW_TAG_unspecified_parameters => return None,
            // Compilers list all parameters before these.
            gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => break,
            _ => {}
        }
    }
    Some(keys)
}

/// What a parameter is to gdb, given that the shadow has changed its type.
pub fn substitute(input: &Input<'_>, parameter: Key) -> Substitute {
    let stated = input.type_of(parameter);
    match stated.and_then(|key| numbers::widened(input, key)) {
        Some(format) => Substitute::Float(format),
        None if stated.and_then(|key| types::referent(input, key)).is_some() => {
            Substitute::Referent
        }
        None => Substitute::Other,
    }
}

/// A result of one half needs no certain class, as it is put in the first register of each.
fn result_passing(input: &Input<'_>, stated: Key, shape: &Shape) -> Option<Passing> {
    if matches!(shape.form, Form::Pinned) || shape.size > MAX_BYTES {
        Some(Passing::Memory)
    } else if numbers::held_by(input, stated).is_some() {
        Some(Passing::Registers([Class::Float, Class::Empty]))
    } else {
        classes::passing(shape).filter(|_| shape.size <= 8 || !numbers::are_within(input, stated))
    }
}
