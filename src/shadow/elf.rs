//! Writes the shadow's ELF file. Its code and data have addresses but no bytes: gdb reads those
//! from the server.

use std::borrow::Cow;
use std::ops::Range;

use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, Sym, Writer};
use object::{Endianness, elf};

use super::{CALL_STUB_OFFSET, TOMBSTONE_SIZE, TOMBSTONE_SYMBOL, Variable, x86};
use crate::isa::image::{Section, plain_symbol};
use crate::isa::{Code, Error, Result};

/// It is kept in the parts that it was made in, since a copy would double the memory that it takes.
pub struct File {
    parts: Vec<Vec<u8>>,
}

impl File {
    pub fn size(&self) -> u64 {
        self.parts.iter().map(|part| part.len() as u64).sum()
    }

    /// A copy of all of it.
    pub fn to_vec(&self) -> Vec<u8> {
        self.parts.concat()
    }

    /// A copy with `new` written over each occurrence of `old`, if there is any. Both have one length.
    pub(super) fn overwritten(&self, old: &[u8], new: &[u8]) -> Option<Self> {
        let mut copy = None;
        for (index, part) in self.parts.iter().enumerate() {
            for start in memchr::memmem::find_iter(part, old) {
                let parts = copy.get_or_insert_with(|| self.parts.clone());
                parts[index][start..][..new.len()].copy_from_slice(new);
            }
        }
        copy.map(|parts| Self { parts })
    }

    /// Fills the buffer unless the file ends first, and returns how many bytes it read.
    pub fn read_at(&self, buffer: &mut [u8], mut offset: u64) -> usize {
        let mut done = 0;
        for part in &self.parts {
            let rest = part.get(offset as usize..).unwrap_or_default();
            let count = rest.len().min(buffer.len() - done);
            buffer[done..][..count].copy_from_slice(&rest[..count]);
            (done, offset) = (done + count, offset.saturating_sub(part.len() as u64));
        }
        done
    }
}

impl From<Vec<u8>> for File {
    fn from(bytes: Vec<u8>) -> Self {
        Self { parts: vec![bytes] }
    }
}

pub struct Contents<'a> {
    pub sections: &'a [Section],
    pub code: &'a dyn Code,
    pub variables: &'a [Variable],
    pub tombstone: u64,
    pub debug_sections: Vec<(&'static str, Vec<u8>)>,
}

/// A section that takes addresses.
struct Region<'a> {
    name: &'a str,
    range: Range<u64>,
    is_code: bool,
}

struct Symbol<'a> {
    name: Cow<'a, str>,
    range: Range<u64>,
    kind: elf::SymbolType,
}

impl Symbol<'_> {
    /// gdb would take a library's global data for the host program's of the same name.
    fn is_local(&self) -> bool {
        self.kind == elf::STT_OBJECT
    }
}

pub fn write(contents: Contents<'_>) -> Result<File> {
    let failed = |error: &dyn std::error::Error| {
        Error::Unsupported(format!("cannot describe the code object to gdb: {error}"))
    };
    let Contents { sections, code, variables, tombstone, mut debug_sections } = contents;
    let functions = code.functions();
    let stub = tombstone + CALL_STUB_OFFSET..tombstone + TOMBSTONE_SIZE;
    let tombstone = tombstone..stub.start;

    let frames = functions.iter().map(|function| (function.range.clone(), function.is_kernel));
    let frames = x86::debug_frame(frames.chain([(tombstone.clone(), true), (stub.clone(), false)]));
    debug_sections.push((".debug_frame", frames.map_err(|error| failed(&error))?));
    debug_sections.push((".dynamic", dynamic_section()));

    let mut regions: Vec<_> = sections
        .iter()
        .map(|Section { name, range, is_code, .. }| Region {
            name,
            range: range.clone(),
            is_code: *is_code,
        })
        .chain([Region { name: ".ended", range: tombstone.clone(), is_code: true }])
        .chain([Region { name: ".plt", range: stub, is_code: true }])
        .collect();
    regions.sort_by_key(|region| region.range.start);
    // There can be one for each of many thousand functions.
    regions.dedup_by(|next, last| {
        let continues = (next.name, next.range.start) == (last.name, last.range.end);
        last.range.end = if continues { next.range.end } else { last.range.end };
        continues
    });

    let functions = functions.iter().map(|function| Symbol {
        name: shown_symbol(code, &function.symbol),
        range: function.range.clone(),
        kind: elf::STT_FUNC,
    });
    let variables = variables.iter().map(|variable| Symbol {
        name: shown_symbol(code, &variable.symbol),
        range: variable.address..variable.address.saturating_add(variable.size),
        kind: elf::STT_OBJECT,
    });
    let ended = Symbol { name: TOMBSTONE_SYMBOL.into(), range: tombstone, kind: elf::STT_FUNC };
    let symbols: Vec<_> = variables.chain(functions).chain([ended]).collect();
    let head = head(&regions, &symbols, &debug_sections).map_err(|error| failed(&error))?;
    let sections = debug_sections.into_iter().map(|(_, bytes)| bytes);
    Ok(File { parts: [head].into_iter().chain(sections).collect() })
}

/// A symbol from which gdb gets the name that the source has.
fn shown_symbol<'a>(code: &dyn Code, symbol: &'a str) -> Cow<'a, str> {
    code.source_name(symbol).map_or(plain_symbol(symbol).into(), Cow::from)
}

/// Makes gdb look in a wave's own code object before it takes a global of the same name from the
/// host or from another library. The section is at address 0.
fn dynamic_section() -> Vec<u8> {
    const DT_SYMBOLIC: u64 = 16;
    [DT_SYMBOLIC, 0, 0, 0].map(u64::to_le_bytes).concat()
}

/// All of the file but the contents of the debug sections, which come last.
fn head(
    regions: &[Region<'_>],
    symbols: &[Symbol<'_>],
    debug_sections: &[(&str, Vec<u8>)],
) -> object::write::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(Endianness::Little, true, &mut bytes);

    writer.reserve_file_header();
    writer.reserve_program_headers(1);
    let mut headers = Vec::new();
    for region in regions {
        writer.reserve_section_index();
        headers.push((writer.add_section_name(region.name.as_bytes()), region_header(region)));
    }
    for (name, data) in debug_sections {
        writer.reserve_section_index();
        let header =
            SectionHeader { sh_size: data.len() as u64, ..blank_header(elf::SHT_PROGBITS) };
        headers.push((writer.add_section_name(name.as_bytes()), header));
    }
    let section_of = |symbol: &Symbol<'_>| {
        regions.partition_point(|region| region.range.start <= symbol.range.start) as u32
    };
    writer.reserve_null_symbol_index();
    let mut names = Vec::new();
    for symbol in symbols {
        writer.reserve_symbol_index(Some(object::write::elf::SectionIndex(section_of(symbol))));
        names.push(writer.add_string(symbol.name.as_bytes()));
    }
    writer.reserve_symtab_section_index();
    writer.reserve_symtab();
    if writer.symtab_shndx_needed() {
        writer.reserve_symtab_shndx_section_index();
    }
    writer.reserve_symtab_shndx();
    writer.reserve_strtab_section_index();
    writer.reserve_strtab()?;
    writer.reserve_shstrtab_section_index();
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();
    let mut offset = writer.reserved_len();
    for (_, header) in &mut headers[regions.len()..] {
        header.sh_offset = offset;
        offset += header.sh_size;
    }

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_GNU,
        abi_version: 0,
        e_type: elf::ET_DYN,
        e_machine: elf::EM_X86_64,
        e_entry: 0,
        e_flags: Default::default(),
    })?;
    writer.write_align_program_headers();
    writer.write_program_header(&segment(regions));
    writer.write_null_symbol();
    for (symbol, name) in symbols.iter().zip(names) {
        let binding = if symbol.is_local() { elf::STB_LOCAL } else { elf::STB_GLOBAL };
        writer.write_symbol(&Sym {
            section: Some(section_of(symbol)),
            st_name: writer.string_offset(Some(name)),
            st_info: elf::SymbolInfo::new(binding, symbol.kind),
            st_other: Default::default(),
            st_shndx: Default::default(),
            st_value: symbol.range.start,
            st_size: symbol.range.end - symbol.range.start,
        });
    }
    writer.write_symtab_shndx();
    writer.write_strtab();
    writer.write_shstrtab();
    writer.write_null_section_header();
    for (name, header) in headers {
        let sh_name = writer.section_name_offset(Some(name));
        writer.write_section_header(&SectionHeader { sh_name, ..header });
    }
    writer.write_symtab_section_header(
        1 + symbols.iter().filter(|one| one.is_local()).count() as u32,
    );
    writer.write_symtab_shndx_section_header();
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(bytes)
}

fn segment(regions: &[Region<'_>]) -> ProgramHeader {
    let start = regions.first().map_or(0, |region| region.range.start);
    let end = regions.iter().map(|region| region.range.end).max().unwrap_or(start);
    ProgramHeader {
        p_type: elf::PT_LOAD,
        p_flags: elf::PF_R | elf::PF_W | elf::PF_X,
        p_offset: 0,
        p_vaddr: start,
        p_paddr: start,
        p_filesz: 0,
        p_memsz: end - start,
        p_align: 1,
    }
}

/// Every region is writable, since gdb may be told to read the others from the file.
fn region_header(region: &Region<'_>) -> SectionHeader {
    let data = elf::SHF_ALLOC | elf::SHF_WRITE;
    SectionHeader {
        sh_flags: if region.is_code { data | elf::SHF_EXECINSTR } else { data },
        sh_addr: region.range.start,
        sh_size: region.range.end - region.range.start,
        ..blank_header(elf::SHT_NOBITS)
    }
}

fn blank_header(sh_type: elf::SectionType) -> SectionHeader {
    SectionHeader {
        sh_name: 0,
        sh_type,
        sh_flags: Default::default(),
        sh_addr: 0,
        sh_offset: 0,
        sh_size: 0,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_goes_on_from_one_part_to_the_next() {
        let file = File { parts: vec![vec![0, 1, 2], vec![], vec![3], vec![4, 5, 6, 7]] };
        for offset in (0..10).chain([u64::MAX]) {
            for length in 0..10 {
                let mut buffer = vec![0xff; length];
                let count = file.read_at(&mut buffer, offset);
                let expected = Vec::from_iter((offset..8).take(length).map(|byte| byte as u8));
                assert_eq!(buffer[..count], expected);
            }
        }
    }
}
