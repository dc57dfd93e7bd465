//! What all vendors' code objects have in common as ELF files.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use cpp_demangle::DemangleOptions;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use super::{Error, Result, WorkBudget};
use crate::bytes;

/// How many times as long as its symbol a demangled name may be.
const MAX_GROWTH: usize = 256;
/// The names that sections are given. By other names, gdb would take a section for debug
/// information, a script or the like.
const PLAIN_NAMES: [&str; 4] = [".text", ".rodata", ".data", ".bss"];

/// clang follows each of these with a hash, to keep a symbol to its file among linked ones.
const FILE_MARKS: [&str; 6] =
    [".static.", ".intern.", ".anon.", "__static__", "__intern__", "__anon__"];
/// clang gives a managed variable's own symbol to a pointer, and this suffix to its first value.
pub const MANAGED_SUFFIX: &str = ".managed";

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// A section that is loaded.
#[derive(Clone, Debug)]
pub struct Section {
    /// One of [`PLAIN_NAMES`].
    pub name: &'static str,
    pub range: Range<u64>,
    pub is_code: bool,
    /// Where the section's bytes start in the file, unless they are all zero.
    offset: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub symbol: String,
    pub range: Range<u64>,
    pub is_kernel: bool,
}

/// A variable in global memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Datum {
    pub symbol: String,
    pub address: u64,
    pub size: u64,
}

/// Where the parts of a code object lie.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The sections, in address order.
    pub sections: Vec<Section>,
    pub variables: Vec<Datum>,
    /// The addresses of the words that the loader fills in.
    pub relocated: Vec<u64>,
    /// Whether the addresses between its sections may belong to something else.
    pub is_scattered: bool,
    /// The debug sections that are to be read in place of the file's, by name.
    pub debug_sections: HashMap<String, Vec<u8>>,
}

impl Layout {
    /// The layout of an ordinary shared library.
    pub fn standard(elf: &Elf<'_>) -> Result<Self> {
        let sections = sections(elf)?;
        let variables = symbols(elf, SymbolKind::Data)
            .filter(|(_, address, _)| section_at(&sections, *address).is_some())
            .map(|(symbol, address, size)| Datum { symbol: symbol.into(), address, size })
            .collect();
        let relocations = elf.dynamic_relocations().into_iter().flatten();
        let relocated = relocations.map(|(address, _)| address).collect();
        Ok(Self { sections, variables, relocated, ..Self::default() })
    }

    /// The address of the pointer to each managed variable, by that of its first value.
    pub fn managed_pointers(&self) -> HashMap<u64, u64> {
        let values: HashMap<_, _> = (self.variables.iter())
            .filter_map(|it| Some((it.symbol.strip_suffix(MANAGED_SUFFIX)?, it.address)))
            .collect();
        let pair = |pointer: &Datum| Some((*values.get(&*pointer.symbol)?, pointer.address));
        self.variables.iter().filter_map(pair).collect()
    }

    pub fn debug_section(&self, name: &str) -> &[u8] {
        self.debug_sections.get(name).map_or(&[], Vec::as_slice)
    }
}

impl Section {
    pub fn new(range: Range<u64>, is_code: bool, offset: Option<usize>) -> Self {
        Self { name: if is_code { ".text" } else { ".data" }, range, is_code, offset }
    }

    /// The bytes from `address` to the section's end, if the file has them.
    pub fn bytes_from<'a>(&self, image: &'a [u8], address: u64) -> Option<&'a [u8]> {
        let size = (self.range.end - self.range.start) as usize;
        let bytes = image.get(self.offset?..)?.get(..size)?;
        bytes.get(address.checked_sub(self.range.start)? as usize..)
    }
}

pub fn parse(image: &[u8]) -> Result<Elf<'_>> {
    Elf::parse(image).map_err(|error| Error::Malformed(format!("bad code object: {error}")))
}

/// Refuses a file whose symbols and sections share their bytes so much that copies would not fit.
pub fn admit(elf: &Elf<'_>) -> Result<()> {
    let names = elf.symbols().chain(elf.dynamic_symbols()).map(|symbol| symbol.name_bytes());
    let debug = elf.sections().filter(|it| it.name().is_ok_and(|name| name.contains("debug_")));
    let parts =
        names.chain(elf.sections().map(|it| it.name_bytes())).chain(debug.map(|it| it.data()));
    let budget = WorkBudget::new(elf.data().len());
    parts.flatten().try_for_each(|bytes| budget.spend(bytes.len()))
}

/// The sections of code and data, in address order.
pub fn sections(elf: &Elf<'_>) -> Result<Vec<Section>> {
    use SectionKind::{Data, ReadOnlyData, ReadOnlyString, Text, UninitializedData};
    let mut sections = Vec::new();
    for section in elf.sections().filter(|section| section.size() > 0) {
        let kind = section.kind();
        if !matches!(kind, Text | Data | ReadOnlyData | ReadOnlyString | UninitializedData) {
            continue;
        }
        let name = section.name().unwrap_or("?");
        let end = section.address().checked_add(section.size()).filter(|end| *end < !0xffff);
        let (Some(end), Ok(_)) = (end, section.data()) else {
            return Err(Error::Malformed(format!("bad code object: {name} is out of bounds")));
        };
        let offset = section.file_range().map(|(offset, _)| offset as usize);
        let plain = Section::new(section.address()..end, kind == Text, offset);
        let name = PLAIN_NAMES.into_iter().find(|plain| *plain == name).unwrap_or(plain.name);
        sections.push(Section { name, ..plain });
    }
    sections.sort_by_key(|section| section.range.start);
    Ok(sections)
}

pub fn section_at(sections: &[Section], address: u64) -> Option<&Section> {
    let after = sections.partition_point(|section| section.range.start <= address);
    sections[..after].last().filter(|section| section.range.contains(&address))
}

/// The bytes from an address to the end of its section, or none unless that holds code.
pub fn code_from<'a>(image: &'a [u8], sections: &[Section], address: u64) -> &'a [u8] {
    let section = section_at(sections, address).filter(|section| section.is_code);
    section.and_then(|section| section.bytes_from(image, address)).unwrap_or_default()
}

pub fn code_of<'a>(image: &'a [u8], sections: &[Section], function: &Function) -> &'a [u8] {
    let Range { start, end } = function.range;
    code_from(image, sections, start).get(..(end - start) as usize).unwrap_or_default()
}

/// The function symbols, in address order and cut so that they do not overlap.
pub fn functions(
    elf: &Elf<'_>,
    sections: &[Section],
    is_kernel: impl Fn(u64) -> bool,
) -> Vec<Function> {
    let symbols = symbols(elf, SymbolKind::Text);
    without_overlaps(symbols.map(|(name, at, size)| (name, at, size, is_kernel(at))), sections)
}

/// Makes a list of functions that do not overlap, from each one's name, address, size and whether
/// it is a kernel.
pub fn without_overlaps(
    symbols: impl Iterator<Item = (impl Into<String>, u64, u64, bool)>,
    sections: &[Section],
) -> Vec<Function> {
    let mut functions: Vec<_> = symbols
        .filter_map(|(name, address, size, is_kernel)| {
            let limit = section_at(sections, address).filter(|section| section.is_code)?.range.end;
            let end = if size == 0 { limit } else { address.saturating_add(size).min(limit) };
            Some(Function { symbol: name.into(), range: address..end, is_kernel })
        })
        .collect();
    functions.sort_by_key(|function| function.range.start);
    functions.dedup_by_key(|function| function.range.start);
    for index in 1..functions.len() {
        let next = functions[index].range.start;
        let range = &mut functions[index - 1].range;
        range.end = range.end.min(next);
    }
    functions
}

/// The index of the function that holds an address.
pub fn function_at(functions: &[Function], address: u64) -> Option<usize> {
    let index = functions.partition_point(|f| f.range.start <= address).checked_sub(1)?;
    functions[index].range.contains(&address).then_some(index)
}

/// The name, address and size of each defined symbol of a kind.
pub fn symbols<'a>(
    elf: &'a Elf<'a>,
    kind: SymbolKind,
) -> impl Iterator<Item = (Cow<'a, str>, u64, u64)> {
    let table = if elf.symbols().next().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
    table
        .filter(move |symbol| symbol.kind() == kind && symbol.section_index().is_some())
        .filter_map(|symbol| {
            Some((bytes::text(symbol.name_bytes().ok()?), symbol.address(), symbol.size()))
        })
}

/// The symbol that a function or variable would have if its file were linked alone.
pub fn plain_symbol(symbol: &str) -> &str {
    let symbol = symbol.strip_suffix(MANAGED_SUFFIX).unwrap_or(symbol);
    let symbol = super::ALL.iter().fold(symbol, |symbol, isa| isa.without_file_prefix(symbol));
    let stem = symbol.trim_end_matches(|c| matches!(c, '0'..='9' | 'a'..='f'));
    let number = &symbol[stem.len()..];
    let marked = FILE_MARKS.iter().find_map(|mark| stem.strip_suffix(mark));
    // The linker numbers the static functions that would otherwise clash.
    let numbered = stem.strip_suffix('.').filter(|_| number.parse::<u32>().is_ok());
    marked.filter(|_| number.len() >= 8).or(numbered).unwrap_or(symbol)
}

/// A symbol's name in the source, without a parameter list.
pub fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// The plain symbol if it is not mangled, or if its name would be absurdly long.
pub fn demangle_with(symbol: &str, options: DemangleOptions) -> String {
    /// Each part of a symbol can repeat earlier ones, and so double the name.
    struct Bounded(String, usize);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text;
            if self.0.len() <= self.1 { Ok(()) } else { Err(fmt::Error) }
        }
    }
    let symbol = plain_symbol(symbol);
    let mut name = Bounded(String::new(), MAX_GROWTH * symbol.len());
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let done = parsed.and_then(|parsed| parsed.structured_demangle(&mut name, &options).ok());
    done.map_or_else(|| symbol.to_owned(), |()| name.0)
}

/// A demangled name without the namespaces and classes around it.
pub fn unqualified(name: &str) -> &str {
    let (mut depth, mut start) = (0i32, 0);
    for (index, character) in name.char_indices() {
        match character {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth -= 1,
            ':' if depth == 0 => start = index + 1,
            _ => {}
        }
    }
    &name[start..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_keeps_a_symbol_to_its_file_is_no_part_of_its_name() {
        for (symbol, name) in [
            ("_ZL6mirrorPi.intern.4c62fa982f014bef", "mirror"),
            ("_ZN2nsL4turnEv__intern__fd66321b5ca8205a", "ns::turn"),
            ("_ZL5table.static.0123456789012345.managed", "table"),
            ("_ZL6helperi.12", "helper"),
            ("__nv_static_10__2e_4_a_cu__Z6mirrorPi", "mirror"),
            ("__nv_static_10__2e_4_a_cu_table", "table"),
            ("__nv_static_99_cut", "__nv_static_99_cut"),
            ("is__static__face", "is__static__face"),
            ("label.add", "label.add"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
