//! Loads a module: gives it addresses, and reads what its kernels need.

use std::collections::HashMap;

use object::read::elf::{ElfFile64, FileHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget,
};
use regex::Regex;

use super::assembly::{self, Instruction};
use super::memory::Memory;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Where the arguments begin, after the block that describes a launch.
pub const ARGUMENTS: usize = 128;
const PAYLOAD_OFFSET: &str = "__INTEL_PATCH_CROSS_THREAD_OFFSET_OFF_R0";
const DATA: [&str; 2] = [".data.const", ".data.global"];
const SECTION_HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;

fn is_loaded(name: &str) -> bool {
    name.starts_with(".text.") || DATA.contains(&name)
}

/// The names of the sections of code.
pub fn texts(zebin: &[u8]) -> Vec<&str> {
    let file = Elf::parse(zebin).unwrap();
    file.sections().map(|it| it.name().unwrap()).filter(|it| it.starts_with(".text.")).collect()
}

/// As the compiler may write it by chance: without the names by which DWARF finds these sections.
pub fn without_names(zebin: &[u8], lost: &[&str]) -> Vec<u8> {
    let (file, mut bytes) = (Elf::parse(zebin).unwrap(), zebin.to_vec());
    let table = file.section_by_name(".symtab").unwrap().file_range().unwrap().0 as usize;
    for symbol in file.symbols().filter(|symbol| lost.contains(&symbol.name().unwrap())) {
        bytes[table + symbol.index().0 * SYMBOL_SIZE..][..4].fill(0);
    }
    bytes
}

/// The file that a driver shows a debugger, with the sections one after another from `start`.
pub fn relocate(zebin: &[u8], mut start: u64) -> Vec<u8> {
    let (file, mut image) = (Elf::parse(zebin).unwrap(), zebin.to_vec());
    let mut put = |at: usize, value: u64, size: usize| {
        image[at..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
    };
    let mut addresses = HashMap::new();
    let headers = file.elf_header().e_shoff(LittleEndian) as usize;
    for section in file.sections().filter(|section| is_loaded(section.name().unwrap())) {
        addresses.insert(section.name().unwrap(), start);
        put(headers + section.index().0 * SECTION_HEADER_SIZE + 16, start, 8);
        start += section.size().next_multiple_of(0x1000);
    }
    let table = file.section_by_name(".symtab").unwrap().file_range().unwrap().0 as usize;
    let mut values = HashMap::new();
    for symbol in file.symbols() {
        // A debug section names code by a symbol that has only the name of the code's section.
        let section = symbol.section_index().map(|index| file.section_by_index(index).unwrap());
        let names = [section.map_or("", |it| it.name().unwrap()), symbol.name().unwrap()];
        let base = names.iter().find_map(|name| addresses.get(name)).unwrap_or(&0);
        values.insert(symbol.index(), base + symbol.address());
        put(table + symbol.index().0 * SYMBOL_SIZE + 8, base + symbol.address(), 8);
    }
    for section in file.sections() {
        for (offset, relocation) in section.relocations() {
            let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
                (relocation.target(), relocation.flags())
            else {
                continue;
            };
            let value = values[&symbol].wrapping_add_signed(relocation.addend());
            let at = (section.file_range().unwrap().0 + offset) as usize;
            match r_type.0 {
                1 => put(at, value, 8),
                2 => put(at, value, 4),
                3 => put(at, value >> 32, 4),
                _ => {}
            }
        }
    }
    image
}

pub struct Kernel {
    pub start: u64,
    /// The addresses of the module's constants and variables.
    pub data: [u64; 2],
    /// Its part of `.ze_info`.
    info: String,
    /// Whether its code lets the driver put a block before its arguments.
    pub has_block: bool,
}

impl Kernel {
    /// The numbers that a pattern's groups match in the kernel's description.
    pub fn numbers(&self, pattern: &str) -> Vec<Vec<usize>> {
        let pattern = Regex::new(&pattern.replace(' ', r"\s+")).unwrap();
        let numbers = |parts: regex::Captures<'_>| {
            parts.iter().skip(1).map(|part| part.unwrap().as_str().parse().unwrap()).collect()
        };
        pattern.captures_iter(&self.info).map(numbers).collect()
    }

    pub fn number(&self, key: &str) -> usize {
        self.numbers(&format!(r"\b{key}: (\d+)")).first().map_or(0, |numbers| numbers[0])
    }
}

pub struct Module {
    pub image: Vec<u8>,
    pub kernels: HashMap<String, Kernel>,
    /// The address and first contents of each section.
    pub sections: Vec<(u64, Vec<u8>)>,
    /// By their offsets from the base of instructions.
    pub code: HashMap<u32, Instruction>,
}

impl Module {
    pub fn load(image: Vec<u8>, platform: &str, memory: &mut Memory) -> Self {
        let file = Elf::parse(&*image).unwrap();
        let info = file.section_by_name(".ze_info").unwrap().data().unwrap();
        let info = String::from_utf8_lossy(info);
        let data = DATA.map(|name| file.section_by_name(name).map_or(0, |it| it.address()));
        let (mut kernels, mut sections, mut code) = (HashMap::new(), Vec::new(), HashMap::new());
        for section in file.sections().filter(|section| is_loaded(section.name().unwrap())) {
            let (start, mut bytes) = (section.address(), section.data().unwrap().to_vec());
            let mut has_block = false;
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
                if file.symbol_by_index(symbol).unwrap().name() == Ok(PAYLOAD_OFFSET) {
                    bytes[offset as usize..][..4]
                        .copy_from_slice(&(ARGUMENTS as u32).to_le_bytes());
                    has_block = true;
                }
            }
            if let Some(name) = section.name().unwrap().strip_prefix(".text.") {
                let all = assembly::disassemble(&bytes, platform).into_iter();
                code.extend(all.map(|(offset, one)| ((start + offset) as u32, one)));
                let mut parts = info.split("\n  - name:").map(str::trim_start);
                let info =
                    parts.find(|part| part.starts_with(&format!("{name}\n"))).unwrap().into();
                kernels.insert(name.into(), Kernel { start, data, info, has_block });
            }
            memory.map(start, bytes.clone());
            sections.push((start, bytes));
        }
        Self { image, kernels, sections, code }
    }
}
