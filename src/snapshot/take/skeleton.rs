//! What gdb needs of a large library to unwind and name its frames. That is a hundredth of PyTorch's.

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

const IDENTITY: [&[u8]; 2] = [b".shstrtab", b".note.gnu.build-id"];
const FOR_STACKS: [&[u8]; 8] = [
    b".dynamic",
    b".dynsym",
    b".dynstr",
    b".gnu.version",
    b".gnu.version_d",
    b".gnu.version_r",
    b".eh_frame",
    b".debug_frame",
];
/// The names of the functions that are not exported.
const LOCAL_NAMES: [&[u8]; 2] = [b".symtab", b".strtab"];

/// What it takes to unwind. It has the local names only if those take at most `room` bytes.
pub fn for_stacks(library: &[u8], room: u64) -> Option<Vec<u8>> {
    let table = FileHeader64::<LE>::parse(library).ok()?.sections(LE, library).ok()?;
    let names = LOCAL_NAMES.iter().filter_map(|name| table.section_by_name(LE, name));
    let has_names = names.fold(0, |sum: u64, (_, it)| sum.saturating_add(it.sh_size(LE))) <= room;
    with(library, &[&FOR_STACKS[..], if has_names { &LOCAL_NAMES } else { &[] }].concat())
}

/// A file with all of a library's sections, and the contents of those that are `kept`. With none,
/// gdb still knows which addresses are the library's, and has no missing file to complain of.
pub fn with(library: &[u8], kept: &[&[u8]]) -> Option<Vec<u8>> {
    let mut header = *FileHeader64::<LE>::parse(library).ok()?;
    let table = header.sections(LE, library).ok()?;
    let is_kept = |name: &[u8]| IDENTITY.contains(&name) || kept.contains(&name);
    let (mut bytes, mut sections) = (vec![0; size_of_val(&header)], Vec::new());
    for original in table.iter() {
        let mut section = *original;
        section.sh_offset.set(LE, bytes.len() as u64);
        if table.section_name(LE, original).is_ok_and(is_kept) {
            bytes.extend(original.data(LE, library).ok()?);
            bytes.resize(bytes.len().next_multiple_of(8), 0);
        } else if original.sh_flags(LE).contains(elf::SHF_ALLOC) {
            section.sh_type.set(LE, elf::SHT_NOBITS);
        } else {
            section.sh_type.set(LE, elf::SHT_NULL);
            section.sh_size.set(LE, 0);
        }
        sections.push(section);
    }
    header.e_phoff.set(LE, 0);
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, bytes.len() as u64);
    bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    bytes.extend(pod::bytes_of_slice(&sections));
    Some(bytes)
}
