//! A damaged code object gets an error or a poorer shadow: never a panic, never a hang.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::thread;

use gimli::AttributeValue;
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use wavestub::isa::{self, Apertures, Axes, Dim3, Isa, Lane, LaneMask, Register, Space};
use wavestub::isa::{WaveId, WaveInfo, WaveState};
use wavestub::shadow::{CodeMap, LaneView, Placed, Shadow};

use crate::support::settings;

const BIAS: u64 = 1 << 40;
/// What gdb would ask for: rax, rbx, rbp, rsp and rip.
const REGISTERS: [u16; 5] = [0, 3, 6, 7, 16];

/// Which part of the file, where in it, and what to write there.
type Wound = (Index, Index, Vec<u8>);

pub fn check(isa: &'static dyn Isa, image: &[u8], disassembles: bool) {
    let parts = parts(image);
    let bytes = prop_oneof![
        3 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => (0u8..8).prop_map(|byte| vec![byte]),
        1 => (prop_oneof![Just(0), Just(0x7f), Just(0xff)], 1..10usize).prop_map(|(b, n)| vec![b; n]),
    ];
    let wounds = prop::collection::vec((any::<Index>(), any::<Index>(), bytes), 1..6);
    let cases = if settings::is_thorough() { 20_000 } else { 400 };
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&wounds, |wounds| {
        let damaged = damage(image, &parts, &wounds);
        let (done, wait) = mpsc::channel();
        let worker = thread::spawn(move || {
            exercise(isa, damaged, disassembles);
            done.send(())
        });
        let waited = wait.recv_timeout(settings::timeout());
        prop_assert!(waited != Err(mpsc::RecvTimeoutError::Timeout), "it hangs");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).unwrap();
        Ok(())
    });
    result.unwrap_or_else(|error| panic!("{error}"));
}

/// Small sections and tables get as many wounds as big ones.
fn parts(image: &[u8]) -> Vec<Range<usize>> {
    let file = object::File::parse(image).unwrap();
    let sections = file.sections().filter_map(|section| section.file_range());
    let mut parts = Vec::from_iter(sections.map(|(at, size)| at as usize..(at + size) as usize));
    parts.retain(|part| !part.is_empty());
    let section_headers = parts.iter().map(|part| part.end).max().unwrap()..image.len();
    parts.extend([0..parts[0].start, section_headers]);
    parts
}

fn damage(image: &[u8], parts: &[Range<usize>], wounds: &[Wound]) -> Arc<[u8]> {
    let mut image = image.to_vec();
    for (part, at, bytes) in wounds {
        let part = part.get(parts);
        let rest = &mut image[part.start + at.index(part.len())..];
        rest.iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    image.into()
}

fn exercise(isa: &'static dyn Isa, image: Arc<[u8]>, disassembles: bool) {
    let Ok(shadow) = Shadow::new(isa, image).map(Rc::new) else { return };
    check_references(&shadow.elf()).expect("the shadow's DWARF can be read");
    let mut code = CodeMap::default();
    code.insert(Placed { shadow: shadow.clone(), bias: BIAS });
    let entry = shadow.kernels().first().map_or(0, |kernel| kernel.entry.wrapping_add(BIAS));
    let ranges = shadow.ranges().iter().take(20);
    for address in ranges.flat_map(|range| range.clone().rev().take(1 << 15).step_by(76)) {
        let mut buffer = [0; 32];
        shadow.read_data(address, &mut buffer);
        if shadow.read_code(address, &mut buffer) == 0 {
            continue;
        }
        shadow.place(address);
        if disassembles {
            let _ = shadow.disassemble(address, BIAS);
        }
        let (mut view, wave) =
            (LaneView::new(Lane(3)), &mut Noise(address.wrapping_add(BIAS), entry));
        let [_, slots, _, stack, _] = REGISTERS.map(|number| view.register(&code, wave, number));
        let slots = slots.into_iter().flat_map(|first| (first..).step_by(8).take(40));
        for address in slots.chain(stack) {
            view.read(&code, wave, address, &mut buffer);
        }
    }
}

/// gdb gives up on a whole library if one entry refers to where none starts.
fn check_references(elf: &[u8]) -> gimli::Result<()> {
    let file = object::File::parse(elf).unwrap();
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        gimli::Result::Ok(gimli::EndianSlice::new(data.unwrap_or_default(), gimli::LittleEndian))
    })?;
    let (mut starts, mut targets, mut headers) = (vec![], vec![], dwarf.units());
    while let Some(header) = headers.next()? {
        let (base, abbreviations) = (header.offset().0, dwarf.abbreviations(&header)?);
        let mut entries = header.entries(&abbreviations);
        while let Some(entry) = entries.next_dfs()? {
            starts.push(base + entry.offset().0);
            for attribute in entry.attrs() {
                match attribute.raw_value() {
                    AttributeValue::UnitRef(offset) => targets.push(base + offset.0),
                    AttributeValue::DebugInfoRef(offset) => targets.push(offset.0),
                    AttributeValue::DebugStrRef(offset) => _ = dwarf.string(offset)?,
                    _ => {}
                }
            }
        }
    }
    assert_eq!(targets.iter().find(|target| starts.binary_search(target).is_err()), None);
    Ok(())
}

/// A wave with this PC and kernel, whose registers and memory hold nonsense.
pub struct Noise(pub u64, pub u64);

impl WaveState for Noise {
    fn info(&self) -> WaveInfo {
        let (size, lanes) = (Dim3::new(64, 1, 1), LaneMask(u64::MAX));
        WaveInfo {
            id: WaveId(0),
            launch: 0,
            entry: self.1,
            grid_dim: size,
            block_dim: size,
            block: Dim3::default(),
            axes: Axes::USUAL,
            index: 0,
            width: 64,
            lanes,
        }
    }

    fn pc(&mut self) -> isa::Result<u64> {
        Ok(self.0)
    }

    fn exec(&mut self) -> isa::Result<LaneMask> {
        Ok(LaneMask(0xff))
    }

    fn lane_pc(&mut self, _: Lane) -> isa::Result<Option<u64>> {
        Ok(Some(self.0.wrapping_add(self.0 & 0x40)))
    }

    fn return_addresses(&mut self, _: Lane) -> isa::Result<Option<Vec<u64>>> {
        Ok(Some(vec![self.0, self.1.wrapping_add(0x100)]))
    }

    fn apertures(&mut self) -> isa::Result<Apertures> {
        Ok(Apertures { shared: 1 << 48..(1 << 48) + (1 << 32), private: 2 << 48..3 << 48 })
    }

    fn register(&mut self, _: Register, _: Lane) -> isa::Result<u32> {
        Ok((self.0 as u32).wrapping_mul(0x9e37_79b9) | 0xff)
    }

    fn set_register(&mut self, _: Register, _: Lane, _: u32) -> isa::Result<()> {
        unreachable!("nothing is written")
    }

    fn read(&mut self, _: Space, _: Lane, address: u64, buffer: &mut [u8]) -> isa::Result<()> {
        buffer.fill(address as u8);
        Ok(())
    }

    fn write(&mut self, _: Space, _: Lane, _: u64, _: &[u8]) -> isa::Result<()> {
        unreachable!("nothing is written")
    }
}
