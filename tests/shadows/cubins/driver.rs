//! Relocates a cubin as the CUDA driver does for a debugger.

use std::collections::HashMap;
use std::sync::Arc;

use object::elf::SHT_RELA;
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolKind};

const CODE: u64 = 0x7ffd_db70_0000;
const DATA: u64 = 0x7ffd_d3e0_0000;
/// From one of a module's sections to the next. Another module fits in between.
const STRIDE: u64 = 0x2_0000;

/// `module` is 0 or 1. Functions that are not `wanted` stay at 0.
pub fn load(cubin: &[u8], module: u64, wanted: impl Fn(&str) -> bool) -> Arc<[u8]> {
    let file = ElfFile64::<LE>::parse(cubin).unwrap();
    let mut image = cubin.to_vec();
    let mut put =
        |at: u64, word: u64| image[at as usize..][..8].copy_from_slice(&word.to_le_bytes());
    let place = |base: u64, index: usize| base + STRIDE * index as u64 + STRIDE / 2 * module;

    let mut starts = HashMap::new();
    for section in file.sections() {
        if section.name().unwrap().strip_prefix(".text.").is_some_and(&wanted) {
            let index = section.index();
            starts.insert(index, place(CODE, starts.len()));
            put(file.elf_header().e_shoff.get(LE) + 64 * index.0 as u64 + 16, starts[&index]);
        }
    }
    let table = file.section_by_name(".symtab").unwrap().file_range().unwrap().0;
    let mut values = HashMap::new();
    for symbol in file.symbols() {
        let Some(index) = symbol.section_index() else { continue };
        let section = file.section_by_index(index).unwrap();
        let is_global =
            [".nv.global", ".nv.constant3"].map(|s| section.name().unwrap().contains(s));
        let value = match symbol.kind() {
            SymbolKind::Data if is_global.contains(&true) => place(DATA, symbol.index().0),
            _ => symbol.address() + starts.get(&index).unwrap_or(&0),
        };
        values.insert(symbol.index().0, value);
        put(table + 24 * symbol.index().0 as u64 + 8, value);
    }
    for section in file.sections().filter(|one| one.elf_section_header().sh_type(LE) == SHT_RELA) {
        let target = section.name().unwrap().strip_prefix(".rela").unwrap();
        let target = file.section_by_name(target).filter(|_| target.contains("debug"));
        let Some(target) = target else { continue };
        for entry in section.data().unwrap().chunks(24) {
            let word = |at: usize| u64::from_le_bytes(*entry[at..].first_chunk().unwrap());
            let value = values[&((word(8) >> 32) as usize)] + word(16);
            put(target.file_range().unwrap().0 + word(0), value);
        }
    }
    image.into()
}
