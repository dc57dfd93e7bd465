//! Locations of things that a pointer or a reference leads to.

use gimli::{EndianSlice, LittleEndian, Operation};

use super::ENCODING;
use crate::shadow::bytecode::Expression;

/// The location of what `path` leads to, for one location expression.
pub fn followed(location: &[u8], path: &Expression) -> Option<Expression> {
    let mut operations =
        gimli::Expression(EndianSlice::new(location, LittleEndian)).operations(ENCODING);
    let mut last = operations.next().ok()??;
    while let Some(next) = operations.next().ok()? {
        last = next;
    }
    let mut expression = Expression(Vec::with_capacity(location.len() + 1 + path.0.len()));
    expression.0.extend(location);
    match last {
        Operation::StackValue => _ = expression.0.pop(),
        Operation::ImplicitValue { .. } | Operation::Piece { .. } => return None,
        _ => expression.op(gimli::DW_OP_deref),
    }
    expression.0.extend(&path.0);
    Some(expression)
}
