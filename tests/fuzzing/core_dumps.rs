//! NVIDIA's core dumps.

use std::io::Read;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use super::Target;
use super::session::{self, hex};

pub const TARGET: Target = Target { name: "core-dumps", run, seeds, parts, quick_runs: 40 };

const SAMPLES: [&[u8]; 3] = [
    include_bytes!("../core-dumps/address.gz"),
    include_bytes!("../core-dumps/trap.gz"),
    include_bytes!("../core-dumps/ended.gz"),
];

fn run(input: &[u8]) {
    let Ok(session) = &mut session::open(input) else { return };
    session::tour(session);
    for command in ["waves", "lanes", "kernels", "launch", "show block 1,0,0"] {
        session::ask(session, &format!("qRcmd,{}", hex(command.as_bytes())));
    }
}

fn seeds(_: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let unpack = |packed: &[u8]| {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(packed).read_to_end(&mut plain).unwrap();
        plain
    };
    SAMPLES.map(unpack).into()
}

/// The sections' headers, and the tables.
fn parts(input: &[u8]) -> Vec<Range<usize>> {
    let Ok(header) = FileHeader64::<LE>::parse(input) else { return Vec::new() };
    let sections = header.section_headers(LE, input).unwrap_or_default();
    let tables =
        sections.iter().filter(|it| it.sh_entsize(LE) > 4).filter_map(|it| it.file_range(LE));
    let all = tables.chain([(header.e_shoff(LE), size_of_val(sections) as u64)]);
    let ranges = all.map(|(start, size)| start as usize..start.saturating_add(size) as usize);
    ranges.filter(|range| !range.is_empty() && range.end <= input.len()).collect()
}
