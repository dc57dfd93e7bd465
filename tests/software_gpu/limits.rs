//! Input past the limits of `docs/troubleshooting.md` is refused in little time and memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::{env, iter};

use gimli::{EndianArcSlice, LittleEndian};
use libtest_mimic::Trial;
use nix::sys::resource::{Resource, setrlimit};
use object::elf::SHF_COMPRESSED;
use serde_json::json;
use wavestub::debugger::{Context, Expression};
use wavestub::host::elf::Elf;
use wavestub::isa::amdgpu::{Amdgpu, bundle};
use wavestub::isa::image::demangle;
use wavestub::isa::lines::Lines;
use wavestub::isa::nvidia::fatbin;
use wavestub::isa::{Error, Isa};
use wavestub::shadow::Shadow;

use crate::fuzzing::hip_calls::Program;
use crate::fuzzing::sample::{self, CHUNK, Sample};
use crate::fuzzing::session::{self, ask, exchange, hex};
use crate::fuzzing::{bundles, bytecode};
use crate::named;
use crate::support::damage::{edit_section, with_section};
use crate::support::process::Process;
use crate::support::settings::is_thorough;
use crate::support::trial::trial;

const IS_CHILD: &str = "WAVESTUB_TEST_CAPPED";

const CASES: &[(&str, fn())] = named![
    what_unpacks_too_far,
    a_library_of_gigabytes_is_not_copied,
    a_name_that_doubles_and_doubles,
    symbols_that_share_one_name,
    units_that_share_one_line_table,
    units_that_share_one_name,
    units_that_fail_at_the_end_of_one_header,
    units_whose_abbreviations_overlap,
    blocks_nested_without_end,
    printf_in_a_loop,
    a_packet_without_end,
    snapshots_larger_than_they_can_be,
    graphs_within_graphs,
    a_managed_variable_larger_than_the_program,
];

pub fn trials() -> Vec<Trial> {
    let name = |path: &str| path.trim_start_matches("software_gpu::").replace("::", "/");
    CASES.iter().map(|(path, case)| capped(name(path), case)).collect()
}

/// A test that runs in a process of its own, with 512 MiB and 20 s of CPU time. The cap is on
/// data and not on addresses, of which the software GPU reserves 64 GiB.
pub fn capped(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    trial(name.clone(), move || {
        if env::var_os(IS_CHILD).is_some() {
            let seconds = if is_thorough() { 200 } else { 20 };
            for (what, most) in
                [(Resource::RLIMIT_DATA, 512 << 20), (Resource::RLIMIT_CPU, seconds)]
            {
                setrlimit(what, most, most).unwrap();
            }
            test();
            return Ok(());
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", &name]).env(IS_CHILD, "1").env("RAYON_NUM_THREADS", "2");
        Process::spawn(command).expect(r"ok.*\. 1 passed");
        Ok(())
    })
}

#[track_caller]
fn assert_contains(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{}", text.to_string());
}

fn code_object() -> Vec<u8> {
    Sample::new(sample::AMD).code_object()
}

/// What is left out of the shadow of an image that still has its kernel.
fn problems(image: Vec<u8>) -> String {
    let shadow = Shadow::new(&Amdgpu, image.into()).unwrap();
    assert_eq!(shadow.kernels().len(), 1);
    shadow.problems().join("\n")
}

/// A sound zstd frame, with four bytes for each 128 KiB.
fn zeros(size: usize) -> Vec<u8> {
    let blocks = [2, 0, 0x10, 0].repeat((size >> 17) - 1);
    [b"\x28\xb5\x2f\xfd\0\x38", &blocks[..], &[3, 0, 0x10, 0]].concat()
}

fn what_unpacks_too_far() {
    let cubin = |size, stream: &[u8]| {
        fatbin::parse(&bundles::fatbin(0x8000, size, stream)).unwrap().0.images[0].bytes()
    };
    assert_eq!(cubin(8 << 20, &zeros(8 << 20)).unwrap().len(), 8 << 20);
    let (size, stream) = (3 << 30, zeros(3 << 30));
    assert_contains(cubin(size, &stream).unwrap_err(), "the limit for those is");
    assert_contains(cubin(1 << 20, &stream).unwrap_err(), "does not match");
    assert_contains(cubin(size, &stream.repeat(40)).unwrap_err(), "there is no memory");
    assert_contains(bundle::parse(&bundles::packed(1, size, &stream)).unwrap_err(), "the limit");

    let section = [&[2, size, 1].map(usize::to_le_bytes).concat()[..], &stream].concat();
    let mut image = with_section(code_object(), ".debug_info", &section);
    edit_section(&mut image, ".debug_info", |header| header[1] = SHF_COMPRESSED.0);
    assert_contains(problems(image), ".debug_info is left out: it claims");
}

fn a_library_of_gigabytes_is_not_copied() {
    let (mut header, size) = (bundles::plain(&[]), 3u64 << 30);
    header[40..48].copy_from_slice(&size.to_le_bytes());
    let mut start = with_section(bundles::host_file(".hip_fatbin", &[]), ".hip_fatbin", &header);
    edit_section(&mut start, ".hip_fatbin", |header| header[4] += size);
    let mut file: File = tempfile::tempfile().unwrap();
    file.write_all(&start).and_then(|()| file.set_len(start.len() as u64 + size)).unwrap();
    let file = Elf::map(&file).unwrap();
    let images = Amdgpu.bundles(file.bytes()).flat_map(|bundle| bundle.unwrap().images);
    assert_eq!(Vec::from_iter(images.map(|image| image.target)), ["gfx90a"]);
}

fn a_name_that_doubles_and_doubles() {
    let symbol = |levels| {
        let level = |n| format!("S0_I{}E", format!("S{n}_").repeat(16));
        format!("_Z1fI1AIiE{}Evv", (1..=levels).map(level).collect::<String>())
    };
    assert_eq!(demangle(&symbol(2)).matches("A<int>").count(), 1 + 16 + 256);
    assert_eq!(demangle(&symbol(9)), symbol(9));
}

fn symbols_that_share_one_name() {
    let name = [&vec![b'a'; 1 << 20][..], &[0]].concat();
    let symbol = [0x0007_0012_0000_0001, 0x2000, 4].map(u64::to_le_bytes).concat();
    let image = with_section(code_object(), ".strtab", &name);
    let image = with_section(image, ".symtab", &symbol.repeat(20_000));
    let Err(Error::Malformed(why)) = Shadow::new(&Amdgpu, image.into()) else { panic!() };
    assert_contains(why, "more than 64 times over");
}

fn unit(abbreviations: u32, entries: &[u8]) -> Vec<u8> {
    let length = (7 + entries.len() as u32).to_le_bytes();
    [&length[..], &[4, 0], &abbreviations.to_le_bytes(), &[8], entries].concat()
}

/// Entry 1 is a unit with a line table, and entry 2 a block.
fn with_entries(entries: &[u8], units: usize) -> Vec<u8> {
    let image = with_section(code_object(), ".debug_info", &unit(0, entries).repeat(units));
    with_section(image, ".debug_abbrev", &[1, 0x11, 1, 0x10, 0x17, 0, 0, 2, 0x0b, 1, 0, 0, 0])
}

fn units_that_share_one_line_table() {
    let header = b"\0\0\0\0\x04\0\x08\0\0\0\x01\x01\x01\0\x01\x01\0\0";
    let mut table = [&header[..], &[1; 20_000]].concat();
    table[..2].copy_from_slice(&(header.len() as u16 + 20_000 - 4).to_le_bytes());
    let image = with_section(with_entries(&[1, 0, 0, 0, 0, 0], 500), ".debug_line", &table);
    assert_contains(problems(image), "some compilation units are left out: its parts refer");
}

fn units_that_share_one_name() {
    let image = with_entries(&[1, 0, 0, 0, 0], 100_000);
    let image = with_section(image, ".debug_abbrev", &[1, 0x11, 0, 0x03, 0x0e, 0, 0, 0]);
    let image = with_section(image, ".debug_str", &[&vec![b'a'; 1 << 20][..], &[0]].concat());
    assert_contains(problems(image), "some compilation units are left out: its parts refer");
}

fn units_that_fail_at_the_end_of_one_header() {
    let endless = [b"\x01\x01\x01\0\x01\x01", &b"a\0".repeat(200_000)[..]].concat();
    let size = |more: u32| (endless.len() as u32 + more).to_le_bytes();
    let table = [&size(6)[..], &[4, 0], &size(0), &endless].concat();
    let image = with_section(with_entries(&[1, 0, 0, 0, 0, 0], 100_000), ".debug_line", &table);
    assert_contains(problems(image), "some compilation units are left out: its parts refer");
}

/// Each unit's table begins one abbreviation further into the same long one.
fn units_whose_abbreviations_overlap() {
    let code = |n: u32| [n as u8 | 0x80, (n >> 7) as u8 | 0x80, 1 + (n >> 14) as u8];
    let table = (0..30_000).flat_map(|n| [&code(n)[..], &[0x11, 0, 0, 0]].concat());
    let units = (0..30_000).flat_map(|n| unit(7 * n, &code(n)));
    let image = with_section(code_object(), ".debug_info", &Vec::from_iter(units));
    let image = with_section(image, ".debug_abbrev", &Vec::from_iter(table.chain([0])));
    let file = object::File::parse(&*image).unwrap();
    let keep = |bytes: Cow<[u8]>| EndianArcSlice::new(bytes.into(), LittleEndian);
    assert!(Lines::read(&file, keep).is_some());
    assert_eq!(problems(image), "");
}

fn blocks_nested_without_end() {
    let entries = Vec::from_iter([1, 0, 0, 0, 0].into_iter().chain(iter::repeat_n(2, 200_000)));
    let shadow = Shadow::new(&Amdgpu, with_entries(&entries, 1).into()).unwrap();
    assert!(shadow.elf().len() < 100_000, "gdb would overflow its stack");
}

fn printf_in_a_loop() {
    struct Nothing;
    impl Context for Nothing {
        fn register(&mut self, _: usize) -> Option<u64> {
            None
        }

        fn read(&mut self, _: u64, _: &mut [u8]) -> Option<()> {
            None
        }
    }
    let (code, mut output) = ([&bytecode::printf(&[b'x'; 60_000], 0)[..], b"\x21\0\0"], vec![]);
    assert_eq!(Expression(code.concat().into()).evaluate(&mut Nothing, &mut output), None);
    assert_eq!(output.len(), 60_000);
}

fn a_packet_without_end() {
    let session = &mut session::open(sample::HOST).unwrap();
    ask(session, "QStartNoAckMode");
    assert_eq!(exchange(session, &[b"$", &[b'm'; 1 << 20][..], b"#00"].concat()), [b"E01"]);
    assert_eq!(ask(session, "!"), "OK");
}

fn snapshots_larger_than_they_can_be() {
    let open = |change: &dyn Fn(&mut Sample)| {
        let mut sample = Sample::new(sample::AMD);
        change(&mut sample);
        session::open(&sample.finish(|_| {}))
    };
    let many_images = open(&|sample| {
        sample.index["blobs"][0] = json!({"size": 200 * CHUNK, "chunks": vec![0; 200]});
        let code = json!({"image": 0, "bias": 0, "target": "gfx90a"});
        sample.index["gpu"]["code"] = vec![code; 1000].into();
    });
    assert_contains(many_images.err().unwrap(), "larger than it can be");
    let many_waves = open(&|sample| {
        sample.index["gpu"]["listed"] = vec![json!({"wave": 0, "lane": 0}); (1 << 16) + 1].into();
    });
    assert_contains(many_waves.err().unwrap(), "over 65536");
    let endless_file = open(&|sample| {
        let chunks = vec![sample.add_blob(&[1; CHUNK])["chunks"][0].clone(); 10_000];
        sample.index["blobs"][0] = json!({"size": 10_000 * CHUNK, "chunks": chunks});
        sample.index["files"]["/endless"] = 0.into();
    });
    let request = format!("vFile:open:{},0,0", hex(b"/endless"));
    assert_contains(ask(&mut endless_file.unwrap(), &request), "F-1");
}

fn status(program: &mut Program, line: &str) -> Option<u64> {
    program.obey(line.as_bytes());
    program.status
}

fn graphs_within_graphs() {
    const OUT_OF_MEMORY: u64 = 2;
    let program = &mut Program::new(0);
    for line in ["= 100 1 1", "hipGraphCreate 10", "hipGraphAddHostNode 8 *10 0 0 100"] {
        program.obey(line.as_bytes());
    }
    for (inner, outer) in [(10, 20), (20, 30), (30, 40), (40, 50)] {
        assert_eq!(status(program, &format!("hipGraphCreate {outer}")), Some(0));
        let add = format!("hipGraphAddChildGraphNode 8 *{outer} 0 0 *{inner}");
        (0..33).for_each(|_| assert_eq!(status(program, &add), Some(0)));
    }
    assert_eq!(status(program, "hipGraphAddChildGraphNode 8 *10 0 0 *50"), Some(OUT_OF_MEMORY));
}

fn a_managed_variable_larger_than_the_program() {
    let line = "__hipRegisterManagedVar 0 8 1000 800 300000000";
    assert_eq!(status(&mut Program::new(0), line), Some(0));
}
