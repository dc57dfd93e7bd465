//! `threadIdx` and its kin, as variables in a window.

use gimli::DwAt;

use super::draft::{Draft, Id, Value};
use super::output::Output;
use crate::isa::{Dim3, Lane, WaveInfo};
use crate::shadow::bytecode::Expression;
use crate::shadow::window::Window;

/// The variables that come first in the window, each of three words.
const VECTORS: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
pub const VECTOR_SIZE: u64 = 12;
const WARP_SIZE: &str = "warpSize";
/// Points to what `extern __shared__` arrays name, of which compilers say nothing.
const DYNAMIC_SHARED: &str = "dynamicShared";
/// The variables that come last in the window, if the wave's cluster is known.
const CLUSTER_VECTORS: [&str; 2] = ["clusterIdx", "clusterDim"];
const CLUSTER_OFFSET: u64 = VECTOR_SIZE * VECTORS.len() as u64 + 4;

/// Whether the compiler's own variable of this name would hide one of ours.
pub fn is_builtin(name: &str) -> bool {
    VECTORS.contains(&name) || name == WARP_SIZE
}

/// The contents of the window.
pub fn values(info: &WaveInfo, lane: Lane) -> Vec<u8> {
    let words = |vector: Dim3| [vector.x, vector.y, vector.z];
    let vectors = [info.thread(lane), info.block, info.block_dim, info.grid_dim];
    let cluster = info.cluster.into_iter().flat_map(|cluster| [cluster.index, cluster.dim]);
    let first = vectors.into_iter().flat_map(words).chain([info.width.into()]);
    first.chain(cluster.flat_map(words)).flat_map(u32::to_le_bytes).collect()
}

/// Declares the built-in variables in the current unit, where gdb looks before it looks in the host
/// program.
pub fn declare(output: &mut Output, dynamic_shared: Expression, is_external: bool) {
    let vector = add_vector(output);
    let integer = output.add(&Draft::base_type("int", gimli::DW_ATE_signed, 4));
    let pointer = output.add(&Draft::new(gimli::DW_TAG_pointer_type, [size(8)]));
    for (name, index) in VECTORS.into_iter().zip(0..) {
        add_variable(output, name, vector, at(VECTOR_SIZE * index), is_external);
    }
    add_variable(output, WARP_SIZE, integer, at(VECTOR_SIZE * VECTORS.len() as u64), is_external);
    add_variable(output, DYNAMIC_SHARED, pointer, dynamic_shared, is_external);
}

/// Declares `clusterIdx` and `clusterDim`. The language does not reserve these names, so they
/// belong in a unit with no code, where gdb finds them only if the program has none of its own.
pub fn declare_cluster(output: &mut Output) {
    let vector = add_vector(output);
    for (name, index) in CLUSTER_VECTORS.into_iter().zip(0..) {
        add_variable(output, name, vector, at(CLUSTER_OFFSET + VECTOR_SIZE * index), true);
    }
}

/// The location of this offset in the window.
fn at(offset: u64) -> Expression {
    let mut location = Expression::default();
    location.constant(Window::BuiltinsSlot.address());
    location.op(gimli::DW_OP_deref);
    location.add(offset);
    location
}

fn add_variable(output: &mut Output, name: &str, of: Id, location: Expression, is_external: bool) {
    let attributes = [
        (gimli::DW_AT_name, Value::Text(name.as_bytes())),
        (gimli::DW_AT_type, Value::Near(of)),
        (gimli::DW_AT_location, Value::Expression(location)),
    ];
    let external = is_external.then_some((gimli::DW_AT_external, Value::True));
    output.add(&Draft::new(gimli::DW_TAG_variable, attributes.into_iter().chain(external)));
}

/// Adds the type of the vectors. It has no name, so that it cannot be confused with the program's
/// `dim3`.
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
