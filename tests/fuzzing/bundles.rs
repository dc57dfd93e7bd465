//! The containers of GPU code: clang's bundles, plain and compressed, and NVIDIA's fat binaries.

use std::io::Write;

use object::{Object, ObjectSection};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use wavestub::isa::amdgpu::Amdgpu;
use wavestub::isa::nvidia::Nvidia;
use wavestub::isa::{Bundle, Isa};

use super::{Target, no_parts};

pub const TARGET: Target =
    Target { name: "bundles", run, seeds, parts: no_parts, quick_runs: 1000 };

pub const SECTIONS: [(&dyn Isa, &str); 2] = [(&Amdgpu, ".hip_fatbin"), (&Nvidia, ".nv_fatbin")];

/// The input is tried as a host file, and as the section of one.
fn run(input: &[u8]) {
    for (isa, section) in SECTIONS {
        for file in [input, &host_file(section, input)] {
            isa.bundles(file).flatten().for_each(|bundle| look_at(isa, &bundle));
        }
    }
}

fn look_at(isa: &dyn Isa, bundle: &Bundle<'_>) {
    for image in &bundle.images {
        isa.runs_on(&image.target, "gfx90a sm_90");
        image.bytes().iter().for_each(|bytes| _ = isa.identity(bytes));
    }
}

pub fn host_file(section: &str, contents: &[u8]) -> Vec<u8> {
    use object::{Architecture, BinaryFormat, Endianness, SectionKind, write};
    let mut file = write::Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let section = file.add_section(Vec::new(), section.into(), SectionKind::ReadOnlyData);
    file.set_section_data(section, contents, 8);
    file.write().unwrap()
}

/// A clang bundle with one code object for gfx90a.
pub fn plain(code: &[u8]) -> Vec<u8> {
    let id = b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+";
    let header = [1, 96, code.len(), id.len()].map(usize::to_le_bytes);
    [b"__CLANG_OFFLOAD_BUNDLE__", header.as_flattened(), id, &[0; 2], code].concat()
}

/// A compressed bundle, of format 3.
pub fn packed(method: u8, size: usize, stream: &[u8]) -> Vec<u8> {
    let header = [32 + stream.len(), size, 0].map(usize::to_le_bytes);
    [b"CCOB", &[3, 0, method, 0][..], header.as_flattened(), stream].concat()
}

/// A fat binary with one cubin for sm_90.
pub fn fatbin(flags: usize, size: usize, stream: &[u8]) -> Vec<u8> {
    let (header, length) = ([0x10_0001_ba55_ed50, 64 + stream.len()], stream.len());
    let entry = [64 << 32 | 2, length, length, 90 << 32, 0, flags, 0, size];
    let words = header.into_iter().chain(entry).flat_map(usize::to_le_bytes);
    words.chain(stream.iter().copied()).collect()
}

fn seeds(programs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (code, zstd) = (b"\x7fELF and so on".repeat(4), |bytes: &[u8]| {
        compress_to_vec(bytes, CompressionLevel::Fastest)
    });
    let (bundle, mut zlib) =
        (plain(&code), flate2::write::ZlibEncoder::new(vec![], <_>::default()));
    zlib.write_all(&bundle).unwrap();
    let mut seeds = vec![
        packed(0, bundle.len(), &zlib.finish().unwrap()),
        packed(1, bundle.len(), &zstd(&bundle)),
        fatbin(0, 0, &code),
        fatbin(0x2000, code.len(), &lz4_flex::block::compress(&code)),
        fatbin(0x8000, code.len(), &zstd(&code)),
        host_file(SECTIONS[0].1, &bundle.repeat(2)),
        bundle,
    ];
    for file in programs.iter().filter_map(|program| object::File::parse(&program[..]).ok()) {
        let sections = SECTIONS.iter().filter_map(|(_, name)| file.section_by_name(name));
        let contents = sections.filter_map(|section| section.data().ok());
        seeds.extend(contents.filter(|bytes| bytes.len() < 16 << 10).map(Vec::from));
    }
    seeds
}
