//! Gives a cubin the addresses that an ordinary ELF file would have.
//!
//! As a compiler leaves it, every section is at 0 and the debug sections wait for relocation. As
//! the driver shows it, loaded functions and variables are wherever it put each one, the rest are
//! still at 0, and the debug sections are patched although their relocations remain.

use std::collections::HashMap;
use std::ops::Range;

use object::elf::{SHF_EXECINSTR, SHT_REL, SHT_RELA};
use object::read::elf::{ElfSection64, ElfSymbol64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolIndex, SymbolKind};

use super::control::INSTRUCTION_SIZE;
use super::names;
use crate::bytes::little_endian;
use crate::isa::image::{self, Datum, Elf, Layout, Section};
use crate::isa::{Error, Function, Result};

type ElfSection<'a> = ElfSection64<'a, 'a, LE>;
type Symbol<'a> = ElfSymbol64<'a, 'a, LE>;

/// Above every offset that debug information gives in another address space.
const FIRST_ADDRESS: u64 = 0x10_0000;
const ALIGNMENT: u64 = 0x80;
/// The addresses that all of a placeholder has to fit in.
const MAX_UNLOADED: u64 = 1 << 32;
const MAX_ADDRESS: u64 = 1 << 56;

/// The bit of `st_other` that marks a kernel.
const KERNEL: u8 = 0x10;
/// `R_CUDA_32` and `R_CUDA_G32`; `R_CUDA_64` and `R_CUDA_G64`.
const WORD_RELOCATIONS: [u32; 2] = [1, 3];
const ADDRESS_RELOCATIONS: [u32; 2] = [2, 4];

/// Those of an instruction's number, which is half of an address.
const LOW_RELOCATION: u32 = 0x38;
const HIGH_RELOCATION: u32 = 0x39;
/// Those of a call, before sm_90 and from then on.
const CALL_RELOCATIONS: [u32; 2] = [0x3a, 0x4b];

/// The sections that hold `__device__` and `__constant__` variables.
const DATA: [&str; 3] = [".nv.global", ".nv.global.init", ".nv.constant3"];

pub fn is_kernel(symbol: &Symbol<'_>) -> bool {
    symbol.kind() == SymbolKind::Text && symbol.elf_symbol().st_other.0 & KERNEL != 0
}

/// Whether the driver has given anything in this image an address.
fn is_loaded(file: &Elf<'_>) -> bool {
    file.sections().any(|section| is_code(&section) && section.address() != 0)
        || variables(file).any(|(symbol, section)| symbol.address() > section.size())
}

/// The address of each section that has one, by its index.
pub type Starts = HashMap<usize, u64>;

pub fn link(file: &Elf<'_>) -> Result<(Layout, Vec<Function>, Starts)> {
    let is_loaded = is_loaded(file);
    let mut linker = Linker { file, is_loaded, starts: HashMap::new() };
    let mut layout = Layout { is_scattered: is_loaded, ..Layout::default() };
    let mut next = FIRST_ADDRESS;
    let (code, data): (Vec<_>, Vec<_>) = file.sections().partition(is_code);
    let data = data.into_iter().filter(|section| !is_loaded && is_data(section));
    for section in code.into_iter().chain(data).filter(|section| section.size() > 0) {
        let start = if is_loaded { section.address() } else { next };
        if start == 0 {
            continue;
        }
        let limit = if is_loaded { MAX_ADDRESS } else { MAX_UNLOADED };
        let end = start.checked_add(section.size()).filter(|end| *end < limit);
        let is_whole = section.data().is_ok_and(|bytes| !is_code(&section) || !bytes.is_empty());
        let Some(end) = end.filter(|_| is_whole) else {
            let name = section.name().unwrap_or("a section");
            return Err(Error::Malformed(format!("bad cubin: {name} is out of bounds")));
        };
        let offset = section.file_range().map(|(offset, _)| offset as usize);
        layout.sections.push(Section::new(start..end, is_code(&section), offset));
        linker.starts.insert(section.index().0, start);
        next = end.next_multiple_of(ALIGNMENT);
    }
    linker.place_variables(&mut layout);
    layout.sections.sort_by_key(|section| section.range.start);
    // Aliases share a place.
    layout.sections.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    linker.relocate(&mut layout);
    let functions = linker.functions(&layout.sections);
    Ok((layout, functions, linker.starts))
}

/// The relocations of the instructions in a range: each one's address, type and target.
pub fn references(file: &Elf<'_>, starts: &Starts, code: &Range<u64>) -> Vec<(u64, u32, String)> {
    let mut references = Vec::new();
    for (target, entries) in relocations(file) {
        let Some(start) = starts.get(&target.index().0) else { continue };
        for entry in entries {
            let address = start.wrapping_add(entry.offset);
            let symbol = code.contains(&address).then(|| file.symbol_by_index(entry.symbol));
            let Some(Ok(name)) = symbol.map(|symbol| symbol?.name()) else { continue };
            let addend = entry.addend.filter(|addend| *addend != 0);
            let addend = addend.map(|addend| format!("+{addend:#x}")).unwrap_or_default();
            references.push((address, entry.kind, format!("{name}{addend}")));
        }
    }
    references
}

/// What the driver puts into an instruction as it loads it.
#[derive(Clone, Copy)]
pub enum Patch {
    /// One half of this address.
    Low(u64),
    High(u64),
    Callee(u64),
    /// Something that the image does not tell, such as a function of the driver's.
    Unknown,
}

impl Patch {
    pub fn moved(self, bias: u64) -> Self {
        match self {
            Self::Low(address) => Self::Low(address.wrapping_add(bias)),
            Self::High(address) => Self::High(address.wrapping_add(bias)),
            Self::Callee(address) => Self::Callee(address.wrapping_add(bias)),
            Self::Unknown => self,
        }
    }
}

/// The patches of all instructions, by their addresses.
pub fn patches(file: &Elf<'_>, starts: &Starts) -> HashMap<u64, Patch> {
    let linker = Linker { file, is_loaded: is_loaded(file), starts: starts.clone() };
    let patch = |entry: &Relocation| {
        let symbol = file.symbol_by_index(entry.symbol).ok()?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let address = match is_data(&section) {
            true => linker.variable_address(&symbol, &section),
            false => linker.address(&symbol),
        };
        let address = address?.wrapping_add(entry.addend.unwrap_or(0));
        match entry.kind {
            LOW_RELOCATION => Some(Patch::Low(address)),
            HIGH_RELOCATION => Some(Patch::High(address)),
            kind => CALL_RELOCATIONS.contains(&kind).then_some(Patch::Callee(address)),
        }
    };
    let mut patches = HashMap::new();
    for (target, entries) in relocations(file).filter(|(target, _)| is_code(target)) {
        let Some(start) = starts.get(&target.index().0) else { continue };
        patches.extend(
            entries.map(|it| (start.wrapping_add(it.offset), patch(&it).unwrap_or(Patch::Unknown))),
        );
    }
    patches
}

/// Each section that has relocations, with them.
fn relocations<'a>(
    file: &'a Elf<'a>,
) -> impl Iterator<Item = (ElfSection<'a>, impl Iterator<Item = Relocation>)> {
    file.sections().filter_map(|table| {
        let header = table.elf_section_header();
        let entry_size = match header.sh_type(LE) {
            SHT_REL => 16,
            SHT_RELA => 24,
            _ => return None,
        };
        let target = file.section_by_index(object::SectionIndex(header.sh_info(LE) as usize));
        Some((target.ok()?, table.data().ok()?.chunks_exact(entry_size).map(Relocation::new)))
    })
}

fn is_code(section: &ElfSection<'_>) -> bool {
    section.elf_section_header().sh_flags(LE).0 & SHF_EXECINSTR.0 != 0
        && section.name().is_ok_and(|name| name.starts_with(".text"))
}

fn is_data(section: &ElfSection<'_>) -> bool {
    section.name().is_ok_and(|name| DATA.contains(&name))
}

fn variables<'a>(file: &'a Elf<'a>) -> impl Iterator<Item = (Symbol<'a>, ElfSection<'a>)> {
    // Some toolkits give variables a symbol type of their own.
    let symbols = file.symbols().filter(|one| one.kind() != SymbolKind::Section && one.size() > 0);
    symbols.filter_map(|symbol| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        is_data(&section).then_some((symbol, section))
    })
}

/// The names of the `__device__` and `__constant__` variables.
pub fn variable_names<'a>(file: &'a Elf<'a>) -> impl Iterator<Item = &'a str> {
    variables(file).filter_map(|(symbol, _)| symbol.name().ok())
}

struct Linker<'a> {
    file: &'a Elf<'a>,
    is_loaded: bool,
    starts: Starts,
}

impl Linker<'_> {
    fn address(&self, symbol: &Symbol<'_>) -> Option<u64> {
        let start = *self.starts.get(&symbol.section_index()?.0)?;
        let is_absolute = self.is_loaded && symbol.address() >= start;
        symbol.address().checked_add(if is_absolute { 0 } else { start })
    }

    fn variable_address(&self, symbol: &Symbol<'_>, section: &ElfSection<'_>) -> Option<u64> {
        let address = match self.is_loaded {
            true => Some(symbol.address()).filter(|address| *address > section.size()),
            false => self.address(symbol).filter(|_| symbol.address() < section.size()),
        };
        address.filter(|address| *address < MAX_ADDRESS)
    }

    fn place_variables(&self, layout: &mut Layout) {
        for (symbol, section) in variables(self.file) {
            let (name, size) = (symbol.name().unwrap_or_default(), symbol.size());
            let address = self.variable_address(&symbol, &section);
            let Some(address) = address.filter(|_| size <= section.size().min(MAX_ADDRESS)) else {
                continue;
            };
            if names::is_generated(name) {
                continue;
            }
            if self.is_loaded {
                layout.sections.push(Section::new(address..address + size, false, None));
            }
            layout.variables.push(Datum { symbol: name.to_owned(), address, size });
        }
    }

    fn functions(&self, sections: &[Section]) -> Vec<Function> {
        let symbols = self.file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let symbols = symbols.filter_map(|symbol| {
            let name = names::without_kernel(symbol.name().ok()?);
            Some((name, self.address(&symbol)?, symbol.size(), is_kernel(&symbol)))
        });
        let symbols = symbols.filter(|(_, address, ..)| address % INSTRUCTION_SIZE == 0);
        image::without_overlaps(symbols, sections)
    }

    fn relocate(&self, layout: &mut Layout) {
        for section in self.file.sections() {
            let name = section.name().unwrap_or_default();
            let is_wanted = name.starts_with(".debug_") || name == ".nv_debug_line_sass";
            if is_wanted && let Ok(bytes) = section.data() {
                layout.debug_sections.insert(name.to_owned(), bytes.to_vec());
            }
        }
        if self.is_loaded {
            return;
        }
        for (target, entries) in relocations(self.file) {
            if let Some(bytes) = layout.debug_sections.get_mut(target.name().unwrap_or_default()) {
                entries.for_each(|relocation| self.apply(&relocation, bytes));
            } else if let Some(start) = self.starts.get(&target.index().0)
                && is_data(&target)
            {
                layout.relocated.extend(entries.map(|entry| start.wrapping_add(entry.offset)));
            }
        }
    }

    /// A symbol with no address, such as one in shared memory, stands for its offset.
    fn apply(&self, relocation: &Relocation, section: &mut [u8]) {
        let size = match relocation.kind {
            kind if ADDRESS_RELOCATIONS.contains(&kind) => 8,
            kind if WORD_RELOCATIONS.contains(&kind) => 4,
            _ => return,
        };
        let field = section.get_mut(relocation.offset as usize..).and_then(|at| at.get_mut(..size));
        let (Some(field), Ok(symbol)) = (field, self.file.symbol_by_index(relocation.symbol))
        else {
            return;
        };
        let addend = relocation.addend.unwrap_or_else(|| little_endian(field));
        let value = self.address(&symbol).unwrap_or(symbol.address()).wrapping_add(addend);
        field.copy_from_slice(&value.to_le_bytes()[..size]);
    }
}

struct Relocation {
    offset: u64,
    kind: u32,
    symbol: SymbolIndex,
    addend: Option<u64>,
}

impl Relocation {
    fn new(entry: &[u8]) -> Self {
        Self {
            offset: little_endian(&entry[..8]),
            kind: little_endian(&entry[8..12]) as u32,
            symbol: SymbolIndex(little_endian(&entry[12..16]) as usize),
            addend: entry.get(16..24).map(little_endian),
        }
    }
}
