//! Lays a code object out in device memory.

use std::collections::HashMap;
use std::ops::Range;

use object::read::elf::{ElfFile64, ElfSection64, FileHeader, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation,
    RelocationFlags, RelocationTarget, SymbolKind, elf,
};

use crate::gpu::sim::memory::{Kind, Memory, PAGE};
use crate::isa::amdgpu::target::Target;
use crate::isa::image::MANAGED_SUFFIX;
use crate::isa::{Error, Result};

const R_AMDGPU_NONE: u32 = 0;
const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_RELATIVE64: u32 = 13;
/// `EI_ABIVERSION` of code object versions 4 to 6.
const ABI_VERSIONS: Range<u8> = 2..5;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// An image in memory. Addresses are loaded ones.
pub struct Placed {
    pub target: Target,
    pub bias: u64,
    pub text: Range<u64>,
    pub variables: HashMap<String, Range<u64>>,
    /// The addresses that hold nothing but named variables.
    pub named_data: Vec<Range<u64>>,
    pub managed: HashMap<String, Managed>,
}

impl Placed {
    /// Instructions, and nothing else.
    pub fn bare(target: Target, bias: u64, text: Range<u64>) -> Self {
        let (variables, named_data, managed) = Default::default();
        Self { target, bias, text, variables, named_data, managed }
    }
}

/// A `__managed__` variable. It is made along with its code, so that a debugger can set and watch
/// it from the program's first instruction.
#[derive(Clone, Copy)]
pub struct Managed {
    pub start: u64,
    pub size: u64,
    /// Where the code has the value that the variable starts with.
    pub first_value: u64,
}

struct Segment<'a> {
    addresses: Range<u64>,
    bytes: &'a [u8],
    is_writable: bool,
    is_code: bool,
}

pub fn place(image: &[u8], memory: &mut Memory) -> Result<Placed> {
    let elf = Elf::parse(image).map_err(cannot_load)?;
    let target = target(&elf)?;
    let segments = segments(&elf)?;
    let size = extent(&segments);
    let writable = segments.iter().filter(|segment| segment.is_writable);
    let read_only = writable.map(|segment| segment.addresses.start / PAGE * PAGE).min();
    let bias = memory
        .allocate(Kind::Code { read_only: read_only.unwrap_or(size) }, size, 0)
        .ok_or_else(|| cannot_load(format!("there is no room for its {size} bytes")))?;
    for segment in &segments {
        memory.write(bias + segment.addresses.start, segment.bytes);
    }
    relocate(&elf, bias..bias + size, memory).inspect_err(|_| memory.free(bias))?;

    let mut placed = layout(&elf, target, &segments, bias);
    placed.managed = make_managed(&placed.variables, memory);
    Ok(placed)
}

/// Describes an image that AMD's runtime has put in memory.
pub fn describe(image: &[u8], bias: u64, memory: &Memory) -> Result<Placed> {
    let elf = Elf::parse(image).map_err(cannot_load)?;
    let (target, segments) = (target(&elf)?, segments(&elf)?);
    if !memory.is_mapped(bias, extent(&segments)) {
        return Err(cannot_load("it is not in device memory"));
    }
    Ok(layout(&elf, target, &segments, bias))
}

fn extent(segments: &[Segment<'_>]) -> u64 {
    segments.iter().map(|segment| segment.addresses.end).max().unwrap_or(0)
}

fn layout(elf: &Elf<'_>, target: Target, segments: &[Segment<'_>], bias: u64) -> Placed {
    let text = segments.iter().find(|segment| segment.is_code);
    let text = text.map(|text| (bias + text.addresses.start, text.bytes.len() as u64));
    let text = text.map_or(0..0, |(start, size)| start..start + size);
    let variables = variables(elf, bias..bias + extent(segments));
    Placed { variables, named_data: named_data(elf, bias), ..Placed::bare(target, bias, text) }
}

fn make_managed(
    variables: &HashMap<String, Range<u64>>,
    memory: &mut Memory,
) -> HashMap<String, Managed> {
    let mut values = Vec::from_iter(variables.iter().filter_map(|(symbol, value)| {
        let symbol = symbol.strip_suffix(MANAGED_SUFFIX)?;
        Some((symbol, value, variables.get(symbol).filter(|it| it.end - it.start == 8)?.start))
    }));
    values.sort_by_key(|(symbol, ..)| *symbol);
    let make = |(symbol, value, pointer): (&str, &Range<u64>, u64)| {
        let size = value.end - value.start;
        let start = memory.allocate(Kind::Static, size, 0)?;
        for offset in (0..size).step_by(PAGE as usize) {
            let page = &mut [0; PAGE as usize][..(size - offset).min(PAGE) as usize];
            memory.read(value.start + offset, page);
            if page.iter().any(|byte| *byte != 0) {
                memory.write(start + offset, page);
            }
        }
        memory.write(pointer, &start.to_le_bytes());
        Some((symbol.to_owned(), Managed { start, size, first_value: value.start }))
    };
    values.into_iter().filter_map(make).collect()
}

fn target(elf: &Elf<'_>) -> Result<Target> {
    let header = elf.elf_header();
    if header.e_machine(LittleEndian) != elf::EM_AMDGPU
        || header.e_type(LittleEndian) != elf::ET_DYN
    {
        return Err(cannot_load("it is no linked AMD GPU code object"));
    }
    let version = header.e_ident().abi_version;
    if !ABI_VERSIONS.contains(&version) {
        return Err(Error::Unsupported(format!(
            "the software GPU cannot load code object version {}; build with \
             -mcode-object-version=5",
            u32::from(version) + 2
        )));
    }
    match Target::from_elf_flags(header.e_flags(LittleEndian).0) {
        Ok(target) if !target.is_simulated() => Err(Error::Unsupported(super::refusal(target))),
        _ => Target::of(elf.data()),
    }
}

fn segments<'a>(elf: &Elf<'a>) -> Result<Vec<Segment<'a>>> {
    let headers = elf.elf_program_headers().iter();
    let loaded = headers.filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD);
    let segment = |header: &elf::ProgramHeader64<LittleEndian>| {
        let (start, size) = (header.p_vaddr(LittleEndian), header.p_memsz(LittleEndian));
        let bytes = header.data(LittleEndian, elf.data()).ok()?;
        let flags = header.p_flags(LittleEndian);
        (bytes.len() as u64 <= size).then_some(Segment {
            addresses: start..start.checked_add(size)?,
            bytes,
            is_writable: flags.contains(elf::PF_W),
            is_code: flags.contains(elf::PF_X),
        })
    };
    loaded
        .map(|header| segment(header).ok_or_else(|| cannot_load("a segment is damaged")))
        .collect()
}

fn relocate(elf: &Elf<'_>, image: Range<u64>, memory: &mut Memory) -> Result<()> {
    for (offset, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        let base = image.start.wrapping_add_signed(relocation.addend());
        let symbol = || symbol_address(elf, &relocation).map(|address| base.wrapping_add(address));
        let (value, size) = match r_type.0 {
            R_AMDGPU_NONE => continue,
            R_AMDGPU_ABS32_LO => (symbol()?, 4),
            R_AMDGPU_ABS32_HI => (symbol()? >> 32, 4),
            R_AMDGPU_ABS64 => (symbol()?, 8),
            R_AMDGPU_RELATIVE64 => (base, 8),
            other => return Err(cannot_load(format!("relocation type {other} is unknown"))),
        };
        if offset.saturating_add(size) > image.end - image.start {
            return Err(cannot_load("a relocation lies outside it"));
        }
        memory.write(image.start + offset, &value.to_le_bytes()[..size as usize]);
    }
    Ok(())
}

fn symbol_address(elf: &Elf<'_>, relocation: &Relocation) -> Result<u64> {
    let (RelocationTarget::Symbol(index), Some(table)) =
        (relocation.target(), elf.dynamic_symbol_table())
    else {
        return Err(cannot_load("a relocation has no symbol"));
    };
    let symbol = table.symbol_by_index(index).map_err(cannot_load)?;
    if symbol.is_undefined() {
        let name = symbol.name().unwrap_or("a symbol");
        return Err(cannot_load(format!("{name} is undefined; does it need -fgpu-rdc?")));
    }
    Ok(symbol.address())
}

fn variables(elf: &Elf<'_>, image: Range<u64>) -> HashMap<String, Range<u64>> {
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let data = symbols.filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.is_definition());
    data.filter_map(|symbol| {
        let start = image.start.checked_add(symbol.address())?;
        let end = start.checked_add(symbol.size()).filter(|&end| end <= image.end)?;
        Some((symbol.name().ok()?.to_owned(), start..end))
    })
    .collect()
}

/// Without its symbol table an image does not name its static variables.
fn named_data(elf: &Elf<'_>, bias: u64) -> Vec<Range<u64>> {
    let sections = [".data", ".bss"].into_iter().filter_map(|name| elf.section_by_name(name));
    let range = |section: ElfSection64<'_, '_, LittleEndian>| {
        let start = bias.checked_add(section.address())?;
        Some(start..start.checked_add(section.size())?)
    };
    sections.filter(|_| elf.symbol_table().is_some()).filter_map(range).collect()
}

fn cannot_load(why: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("cannot load a GPU code object: {why}"))
}
