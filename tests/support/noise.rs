//! Asks of a code object all that gdb would, about a wave that holds nonsense.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use gimli::AttributeValue;
use object::{Object, ObjectSection};
use wavestub::isa::{self, Apertures, Axes, Dim3, Isa, Lane, LaneMask, Register, Space};
use wavestub::isa::{WaveId, WaveInfo, WaveState};
use wavestub::shadow::{CodeMap, LaneView, Naming, Placed, Shadow};

const BIAS: u64 = 1 << 40;
/// What gdb would ask for: rax, rbx, rbp, rsp and rip.
const REGISTERS: [u16; 5] = [0, 3, 6, 7, 16];

/// An ELF file's headers and sections, so that small ones can get as many wounds as big ones.
pub fn parts(image: &[u8]) -> Vec<Range<usize>> {
    let Ok(file) = object::File::parse(image) else { return Vec::new() };
    let sections = file.sections().filter_map(|section| section.file_range());
    let range = |(at, size): (u64, u64)| at as usize..at.saturating_add(size) as usize;
    let mut parts = Vec::from_iter(sections.map(range));
    parts.retain(|part| !part.is_empty() && part.end <= image.len());
    let section_headers = parts.iter().map(|part| part.end).max().unwrap_or(0)..image.len();
    parts.extend([0..parts.first().map_or(0, |part| part.start), section_headers]);
    parts.retain(|part| !part.is_empty());
    parts
}

/// The wave is put at addresses that are `stride` apart.
pub fn exercise(isa: &'static dyn Isa, image: Arc<[u8]>, disassembles: bool, stride: usize) {
    let Ok(shadow) = Shadow::new(isa, image).map(Rc::new) else { return };
    check_references(&shadow.elf()).expect("the shadow's DWARF can be read");
    let mut code = CodeMap::default();
    code.insert(Placed { shadow: shadow.clone(), bias: BIAS });
    let entry = shadow.kernels().first().map_or(0, |kernel| kernel.entry.wrapping_add(BIAS));
    let ranges = shadow.ranges().iter().take(20);
    for address in ranges.flat_map(|range| range.clone().rev().take(1 << 15).step_by(stride)) {
        let mut buffer = [0; 32];
        shadow.read_data(address, &mut buffer);
        if shadow.read_code(address, &mut buffer) == 0 {
            continue;
        }
        shadow.place(address);
        if disassembles {
            let _ = shadow.disassemble(address, BIAS);
        }
        let (mut view, wave) = (
            LaneView::new(Lane(3), Naming::Relative),
            &mut Noise(address.wrapping_add(BIAS), entry),
        );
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
            cluster: None,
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

    fn register(&mut self, register: Register, _: Lane) -> isa::Result<u32> {
        let number = match register {
            Register::Vector(number) => number,
            Register::Scalar(number)
            | Register::Special(number)
            | Register::Accumulator(number) => !number,
        };
        Ok((self.0 as u32 ^ u32::from(number)).wrapping_mul(0x9e37_79b9) | 0xff)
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
