//! `threadIdx` and its kin, as variables in a window.

use gimli::DwAt;

use super::draft::{Draft, Id, Value};
use super::output::Output;
use super::shared::Shared;
use crate::isa::{Lane, WaveInfo};
use crate::shadow::bytecode::Expression;
use crate::shadow::window::Window;

/// These come first in the window, each of three words.
const VECTORS: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
pub const VECTOR_SIZE: u64 = 12;
const WARP_SIZE: &str = "warpSize";
/// Points to what `extern __shared__` arrays name, of which compilers say nothing.
const DYNAMIC_SHARED: &str = "dynamicShared";

/// Whether the compiler's own variable of this name would hide one of ours.
pub fn is_builtin(name: &str) -> bool {
    VECTORS.contains(&name) || name == WARP_SIZE
}

/// The contents of the window.
pub fn values(info: &WaveInfo, lane: Lane) -> Vec<u8> {
    let vectors = [info.thread(lane), info.block, info.block_dim, info.grid_dim];
    let words = vectors.into_iter().flat_map(|vector| [vector.x, vector.y, vector.z]);
    words.chain([info.width.into()]).flat_map(u32::to_le_bytes).collect()
}

/// Declares them in the current unit, where gdb looks before it looks in the host program.
pub fn declare(output: &mut Output, shared: &Shared, is_external: bool) {
    let vector = add_vector(output);
    let integer = output.add(&Draft::base_type("int", gimli::DW_ATE_signed, 4));
    let pointer = output.add(&Draft::new(gimli::DW_TAG_pointer_type, [size(8)]));
    let at = |index: usize| {
        let mut location = Expression::default();
        location.constant(Window::Builtins.address() + VECTOR_SIZE * index as u64);
        location
    };
    let vectors = VECTORS.into_iter().enumerate().map(|(index, name)| (name, vector, at(index)));
    let others = [
        (WARP_SIZE, integer, at(VECTORS.len())),
        (DYNAMIC_SHARED, pointer, shared.dynamic_pointer()),
    ];
    for (name, of, location) in vectors.chain(others) {
        let attributes = [
            (gimli::DW_AT_name, Value::Text(name.as_bytes())),
            (gimli::DW_AT_type, Value::Near(of)),
            (gimli::DW_AT_location, Value::Expression(location)),
        ];
        let external = is_external.then_some((gimli::DW_AT_external, Value::True));
        output.add(&Draft::new(gimli::DW_TAG_variable, attributes.into_iter().chain(external)));
    }
}

/// It has no name, so that it cannot be confused with the program's `dim3`.
fn add_vector(output: &mut Output) -> Id {
    let word = output.add(&Draft::base_type("unsigned int", gimli::DW_ATE_unsigned, 4));
    let mut vector = Draft::new(gimli::DW_TAG_structure_type, [size(VECTOR_SIZE)]);
    vector.set_has_children(true);
    let vector = output.add(&vector);
    for (name, offset) in [(b"x", 0), (b"y", 4), (b"z", 8)] {
        let attributes = [
            (gimli::DW_AT_name, Value::Text(name)),
            (gimli::DW_AT_type, Value::Near(word)),
            (gimli::DW_AT_data_member_location, Value::Unsigned(offset)),
        ];
        output.add(&Draft::new(gimli::DW_TAG_member, attributes));
    }
    output.end_children();
    vector
}

fn size(bytes: u64) -> (DwAt, Value<'static>) {
    (gimli::DW_AT_byte_size, Value::Unsigned(bytes))
}
