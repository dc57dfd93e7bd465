//! The kernels of a code object (versions 4 to 6), from its metadata note and their descriptors.

use std::borrow::Cow;
use std::ops::Range;

use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol};
use rmpv::ValueRef as Value;

use crate::bytes;
use crate::isa::image::Elf;
use crate::isa::{Error, FastMap, Result};

/// The size of a kernel descriptor, which tells the hardware how to start a wave.
const DESCRIPTOR_SIZE: usize = 64;

const NOTE_OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
const MAX_NESTING: usize = 64;

/// A kernel. Addresses are the image's own, before it is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The linkage name.
    pub name: String,
    pub entry: u64,
    pub descriptor_address: u64,
    pub descriptor: [u8; DESCRIPTOR_SIZE],
    /// Explicit arguments in source order, then hidden ones.
    pub arguments: Vec<Argument>,
    pub kernarg_size: u32,
    /// Bytes of static shared memory (LDS) in a block. The dynamic part follows it.
    pub shared_size: u32,
    /// Bytes of private memory in a lane, as far as the compiler could tell.
    pub private_size: u32,
    /// Whether the stack may outgrow `private_size`.
    pub dynamic_stack: bool,
    /// The most work-items that a block may have.
    pub max_block_size: u32,
    pub wave_width: u32,
    pub vector_registers: u32,
}

impl Kernel {
    /// The bytes of the argument block that each argument of the source takes.
    pub fn explicit_arguments(&self) -> Vec<Range<u64>> {
        let explicit = self.arguments.iter().filter(|argument| !argument.is_hidden());
        explicit.map(|one| one.offset.into()..u64::from(one.offset) + u64::from(one.size)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The metadata's `.value_kind`: `by_value`, `global_buffer`, `hidden_block_count_x` and so on.
    pub kind: String,
    /// The argument's place in the launch's argument block.
    pub offset: u32,
    pub size: u32,
}

impl Argument {
    /// Whether the runtime supplies it, and not the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

/// How the names begin of the kernels with which AMD's runtime does work of its own, such as a copy.
pub const RUNTIME_PREFIX: &str = "__amd_rocclr_";

pub fn is_runtime_kernel(name: &str) -> bool {
    name.starts_with(RUNTIME_PREFIX)
}

/// The kernels of a linked code object, in the order of its metadata.
pub fn kernels(code_object: &[u8]) -> Result<Vec<Kernel>> {
    let elf = Elf::parse(code_object).map_err(damaged)?;
    let descriptors = elf
        .dynamic_symbols()
        .filter_map(|symbol| Some((bytes::text(symbol.name_bytes().ok()?), symbol.address())))
        .collect::<FastMap<_, _>>();
    let mut kernels = Vec::new();
    for mut note in notes(&elf)? {
        let note = rmpv::decode::read_value_ref_with_max_depth(&mut note, MAX_NESTING);
        let note = note.map_err(damaged)?;
        for entry in list(&note, "amdhsa.kernels") {
            let symbol = text(entry, ".symbol")?;
            let address =
                descriptors.get(&symbol).ok_or_else(|| damaged(format!("{symbol} is missing")))?;
            kernels.push(kernel(&elf, entry, *address)?);
        }
    }
    Ok(kernels)
}

fn notes<'a>(elf: &Elf<'a>) -> Result<Vec<&'a [u8]>> {
    let mut found = Vec::new();
    for header in elf.elf_program_headers() {
        let Some(mut notes) = header.notes(LittleEndian, elf.data()).map_err(damaged)? else {
            continue;
        };
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() == NOTE_OWNER && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                found.push(note.desc());
            }
        }
    }
    Ok(found)
}

fn kernel(elf: &Elf<'_>, entry: &Value<'_>, descriptor_address: u64) -> Result<Kernel> {
    let descriptor: [u8; DESCRIPTOR_SIZE] = elf
        .segments()
        .find_map(|segment| segment.data_range(descriptor_address, DESCRIPTOR_SIZE as u64).ok()?)
        .and_then(|bytes| bytes.try_into().ok())
        .ok_or_else(|| damaged("a kernel descriptor lies outside the file"))?;
    let entry_offset = u64::from_le_bytes(std::array::from_fn(|index| descriptor[16 + index]));
    let kernarg_size = number(entry, ".kernarg_segment_size")?;
    let arguments = list(entry, ".args").iter().map(|value| argument(value, kernarg_size));
    Ok(Kernel {
        name: text(entry, ".name")?.into(),
        entry: descriptor_address.wrapping_add(entry_offset),
        descriptor_address,
        descriptor,
        arguments: arguments.collect::<Result<_>>()?,
        kernarg_size,
        shared_size: number(entry, ".group_segment_fixed_size")?,
        private_size: number(entry, ".private_segment_fixed_size")?,
        dynamic_stack: field(entry, ".uses_dynamic_stack") == &Value::Boolean(true),
        max_block_size: number(entry, ".max_flat_workgroup_size")?,
        wave_width: number(entry, ".wavefront_size")?,
        vector_registers: number(entry, ".vgpr_count")?,
    })
}

fn argument(value: &Value<'_>, kernarg_size: u32) -> Result<Argument> {
    let (offset, size) = (number(value, ".offset")?, number(value, ".size")?);
    if offset.checked_add(size).is_none_or(|end| end > kernarg_size) {
        return Err(damaged("an argument lies outside its kernel's argument block"));
    }
    Ok(Argument { kind: text(value, ".value_kind")?.into(), offset, size })
}

/// `Nil` if there is none.
fn field<'a>(map: &'a Value<'a>, key: &str) -> &'a Value<'a> {
    let Value::Map(fields) = map else { return &Value::Nil };
    let found = fields.iter().find(|(name, _)| as_bytes(name) == Some(key.as_bytes()));
    found.map_or(&Value::Nil, |(_, value)| value)
}

fn as_bytes<'a>(value: &'a Value<'_>) -> Option<&'a [u8]> {
    if let Value::String(text) = value { Some(text.as_bytes()) } else { None }
}

fn list<'a>(map: &'a Value<'a>, key: &str) -> &'a [Value<'a>] {
    field(map, key).as_array().map_or(&[], Vec::as_slice)
}

fn text<'a>(map: &'a Value<'a>, key: &str) -> Result<Cow<'a, str>> {
    let text = as_bytes(field(map, key)).map(bytes::text);
    text.ok_or_else(|| damaged(format!("its metadata lacks {key}")))
}

fn number(map: &Value<'_>, key: &str) -> Result<u32> {
    let number = field(map, key).as_u64().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| damaged(format!("its metadata lacks {key}")))
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("a GPU code object is damaged: {why}"))
}
