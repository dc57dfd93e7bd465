//! `threadIdx` and its kin, as variables in a window.

use gimli::write::{self, AttributeValue, Expression, LineProgram, Unit, UnitEntryId};
use gimli::{DwAt, DwAte, DwTag};

use super::ENCODING;
use super::shared::Shared;
use crate::isa::{Lane, WaveInfo};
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

/// Declares them in a unit, where gdb looks before it looks in the host program.
pub fn add(unit: &mut Unit, shared: &Shared) {
    declare(unit, shared, false);
}

/// Declares them for code that is in no unit.
pub fn add_fallback(shared: &Shared, output: &mut write::Dwarf) {
    let mut unit = Unit::new(ENCODING, LineProgram::none());
    let root = unit.get_mut(unit.root());
    root.set(gimli::DW_AT_name, text("<built-in>"));
    root.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C_plus_plus));
    declare(&mut unit, shared, true);
    output.units.add(unit);
}

fn declare(unit: &mut Unit, shared: &Shared, is_external: bool) {
    let mut builder = Builder { root: unit.root(), unit };
    let vector = builder.vector();
    let integer = builder.word("int", gimli::DW_ATE_signed);
    let pointer = builder.add(builder.root, gimli::DW_TAG_pointer_type, [size(8)]);
    let at = |index: usize| {
        let mut location = Expression::new();
        location.op_constu(Window::Builtins.address() + VECTOR_SIZE * index as u64);
        location
    };
    let vectors = VECTORS.into_iter().enumerate().map(|(index, name)| (name, vector, at(index)));
    let others = [
        (WARP_SIZE, integer, at(VECTORS.len())),
        (DYNAMIC_SHARED, pointer, shared.dynamic_pointer()),
    ];
    for (name, of, location) in vectors.chain(others) {
        let attributes = [
            (gimli::DW_AT_name, text(name)),
            (gimli::DW_AT_type, AttributeValue::UnitRef(of)),
            (gimli::DW_AT_location, AttributeValue::Exprloc(location)),
            (gimli::DW_AT_external, AttributeValue::Flag(is_external)),
        ];
        builder.add(builder.root, gimli::DW_TAG_variable, attributes);
    }
}

struct Builder<'u> {
    unit: &'u mut Unit,
    root: UnitEntryId,
}

impl Builder<'_> {
    fn add<const N: usize>(
        &mut self,
        parent: UnitEntryId,
        tag: DwTag,
        attributes: [(DwAt, AttributeValue); N],
    ) -> UnitEntryId {
        let id = self.unit.add(parent, tag);
        for (name, value) in attributes {
            self.unit.get_mut(id).set(name, value);
        }
        id
    }

    fn word(&mut self, name: &str, encoding: DwAte) -> UnitEntryId {
        let encoding = (gimli::DW_AT_encoding, AttributeValue::Encoding(encoding));
        let attributes = [(gimli::DW_AT_name, text(name)), encoding, size(4)];
        self.add(self.root, gimli::DW_TAG_base_type, attributes)
    }

    /// It has no name, so that it cannot be confused with the program's `dim3`.
    fn vector(&mut self) -> UnitEntryId {
        let word = self.word("unsigned int", gimli::DW_ATE_unsigned);
        let vector = self.add(self.root, gimli::DW_TAG_structure_type, [size(VECTOR_SIZE)]);
        for (name, offset) in [("x", 0), ("y", 4), ("z", 8)] {
            let attributes = [
                (gimli::DW_AT_name, text(name)),
                (gimli::DW_AT_type, AttributeValue::UnitRef(word)),
                (gimli::DW_AT_data_member_location, AttributeValue::Udata(offset)),
            ];
            self.add(vector, gimli::DW_TAG_member, attributes);
        }
        vector
    }
}

fn size(bytes: u64) -> (DwAt, AttributeValue) {
    (gimli::DW_AT_byte_size, AttributeValue::Udata(bytes))
}

fn text(text: &str) -> AttributeValue {
    AttributeValue::String(text.into())
}
