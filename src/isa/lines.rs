//! The source lines of addresses in any ELF file, through inlined calls.

use std::borrow::Cow;

use gimli::{DebugLine, DebugLineOffset, EndianSlice, LittleEndian, Reader};
use object::Object;

use super::image::demangle;
use super::packing::section_data;
use super::units::share_abbreviations;

/// One frame at an address, as far as the file describes it.
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

pub struct Lines<R: Reader>(addr2line::Context<R>);

impl<R: Reader<Offset = usize>> Lines<R> {
    /// `keep` decides how the bytes of each section are held.
    pub fn read<'a>(file: &impl Object<'a>, keep: impl Fn(Cow<'a, [u8]>) -> R) -> Option<Self> {
        let section = |id: gimli::SectionId| {
            let data = file.section_by_name(id.name()).and_then(|it| section_data(&it).ok());
            Ok::<_, gimli::Error>(keep(data.unwrap_or_default()))
        };
        let mut dwarf = gimli::Dwarf::load(section).ok()?;
        share_abbreviations(&mut dwarf);
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The places in the source of an address, innermost first; more than one where functions are
    /// inlined.
    pub fn at(&self, address: u64) -> impl Iterator<Item = Place> {
        let mut found = self.0.find_frames(address).skip_all_loads().ok();
        std::iter::from_fn(move || found.as_mut()?.next().ok()?).map(|frame| Place {
            function: frame.function.and_then(|it| Some(demangle(&it.raw_name().ok()?))),
            file: frame.location.as_ref().and_then(|it| Some(it.file?.into())),
            line: frame.location.as_ref().and_then(|it| it.line),
            column: frame.location.and_then(|it| it.column),
        })
    }
}

/// The tables in a section of lines, whether or not a unit has them, up to one that cannot be read.
pub fn programs(
    section: &[u8],
) -> impl Iterator<Item = gimli::Result<gimli::IncompleteLineProgram<EndianSlice<'_, LittleEndian>>>>
{
    let (tables, mut next) = (DebugLine::new(section, LittleEndian), Some(0));
    std::iter::from_fn(move || {
        let offset = next.filter(|offset| *offset < section.len())?;
        let program = tables.program(DebugLineOffset(offset), 8, None, None);
        next = program.as_ref().ok().map(|program| end(program.header()));
        Some(program)
    })
}

/// The offset at which a table ends.
pub fn end<R: Reader<Offset = usize>>(header: &gimli::LineProgramHeader<R>) -> usize {
    header.offset().0 + usize::from(header.format().initial_length_size()) + header.unit_length()
}
