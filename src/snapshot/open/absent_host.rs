//! A made-up process for a device that was stored without one.
//!
//! gdb takes in libraries, and so shadows, only for a program that has a loader's list. This program
//! has an empty one, and one thread that is nowhere.

use object::elf;
use object::write::elf::{FileHeader, ProgramHeader, Writer as ElfWriter};

use crate::host::arch;
use crate::host::libraries::layout::{L_NAME, LINK_MAP_SIZE, R_MAP};
use crate::snapshot::archive::{Reader, Writer};
use crate::snapshot::index::{Index, Name, Region, Thread};
use crate::snapshot::{Error, Result};

const PID: i32 = 1;
const PROGRAM: &str = "/no-program";
const THREAD: &str = "no host thread is in a core dump";
/// Where the whole file is loaded.
const BASE: u64 = 0x10000;
const HEADERS: u64 = size_of::<libc::Elf64_Ehdr>() as u64;
const SEGMENTS: [elf::ProgramType; 2] = [elf::PT_LOAD, elf::PT_DYNAMIC];
/// The size of the loader's `r_debug`, which the program's `link_map` follows.
const DEBUG_SIZE: usize = 40;

/// The snapshot of that process.
pub fn snapshot() -> Result<(Reader, Index)> {
    let failed = |error| Error(format!("cannot write into the directory TMPDIR names: {error}"));
    let directory = tempfile::tempdir().map_err(failed)?;
    let (path, program) = (directory.path().join("host"), program());
    let mut writer = Writer::create(&path)?;
    let specs =
        arch::all_features().into_iter().take(arch::ASSUMED_FEATURES).flat_map(|it| it.registers);
    let thread = Thread {
        tid: PID,
        name: Some(THREAD.into()),
        registers: specs.map(|spec| (spec.name, vec![0; spec.size])).collect(),
        ..Thread::default()
    };
    let vector =
        [libc::AT_PHDR, BASE + HEADERS, libc::AT_PHNUM, SEGMENTS.len() as u64, libc::AT_NULL, 0];
    let index = Index {
        pid: PID,
        program: Name::new(PROGRAM.as_ref()),
        auxiliary_vector: vector.map(u64::to_le_bytes).concat(),
        threads: vec![thread],
        memory: vec![Region {
            address: BASE,
            size: program.len() as u64,
            blob: Some(0),
            offset: 0,
        }],
        files: [(Name::new(PROGRAM.as_ref()), 0)].into(),
        blobs: vec![writer.add(&program)?],
        ..Index::default()
    };
    writer.finish(&index)?;
    Reader::open(&path)
}

fn program() -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = ElfWriter::new(object::Endianness::Little, true, &mut bytes);
    writer.reserve_file_header();
    writer.reserve_program_headers(SEGMENTS.len() as u32);
    let dynamic = writer.reserve_dynamic(2);
    let list = writer.reserve((DEBUG_SIZE + LINK_MAP_SIZE) as _, 8);
    let strings = writer.reserved_len();
    writer.reserve_dynamic_section_index();
    writer.require_dynstr();
    writer.reserve_dynstr_section_index();
    let _ = writer.reserve_dynstr();
    let end = writer.reserved_len();
    writer.reserve_shstrtab_section_index();
    let _ = writer.reserve_shstrtab();
    writer.reserve_section_headers();

    let header = FileHeader {
        e_type: elf::ET_EXEC,
        e_machine: arch::ELF_MACHINE,
        e_entry: BASE,
        ..FileHeader::default()
    };
    let _ = writer.write_file_header(&header);
    writer.write_align_program_headers();
    for (p_type, range) in SEGMENTS.into_iter().zip([0..end, dynamic..list]) {
        let (p_offset, p_vaddr, size) = (range.start, BASE + range.start, range.end - range.start);
        let (p_flags, p_paddr, p_filesz, p_memsz) = (elf::PF_R, p_vaddr, size, size);
        writer.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr,
            p_filesz,
            p_memsz,
            p_align: 8,
        });
    }
    writer.write_align_dynamic();
    let _ = writer.write_dynamic(elf::DT_DEBUG, BASE + list);
    let _ = writer.write_dynamic(elf::DT_NULL, 0);
    let (mut words, link_map) =
        ([0; (DEBUG_SIZE + LINK_MAP_SIZE) / 8], BASE + list + DEBUG_SIZE as u64);
    // The list's version, its one entry, and for that entry's name its own first zero.
    words[0] = 1;
    words[R_MAP as usize / 8] = link_map;
    words[(DEBUG_SIZE + L_NAME as usize) / 8] = link_map;
    writer.write(words.map(u64::to_le_bytes).as_flattened());
    writer.write_dynstr();
    writer.write_shstrtab();
    writer.write_null_section_header();
    writer.write_dynamic_section_header(BASE + dynamic);
    writer.write_dynstr_section_header(BASE + strings);
    writer.write_shstrtab_section_header();
    bytes
}
