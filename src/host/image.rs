//! A program or library as the loader would lay it out at address 0.

use std::ops::Range;

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::elf::{PF_X, PT_LOAD};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};

use super::elf::Elf;
use crate::bytes::little_endian;

/// Stands for the address of each symbol that another file defines. Nothing is there.
const IMPORTED: u64 = 1 << 59;

pub struct Image<'a> {
    file: ElfFile64<'a, LE>,
    segments: Vec<Segment<'a>>,
    /// The address and the value of each word that the loader fills in, in order.
    relocated: Vec<(u64, u64)>,
}

struct Segment<'a> {
    start: u64,
    bytes: &'a [u8],
    is_code: bool,
}

impl<'a> Image<'a> {
    pub fn new(file: &'a Elf) -> Option<Self> {
        let file = file.parse()?;
        let loaded = file.elf_program_headers().iter().filter(|it| it.p_type(LE) == PT_LOAD);
        let segments = loaded.filter_map(|header| {
            let (start, is_code) = (header.p_vaddr(LE), header.p_flags(LE).contains(PF_X));
            Some(Segment { start, bytes: header.data(LE, file.data()).ok()?, is_code })
        });
        let (segments, relocated) = (segments.collect(), relocated(&file));
        Some(Self { file, segments, relocated })
    }

    /// The size of the file.
    pub fn size(&self) -> usize {
        self.file.data().len()
    }

    /// The addresses of a section; none if there is no such section.
    pub fn section(&self, name: &str) -> Range<u64> {
        let section = self.file.section_by_name(name);
        section.map_or(0..0, |it| it.address()..it.address().saturating_add(it.size()))
    }

    /// The functions that the loader calls before anything else in the file, in order.
    pub fn constructors(&self) -> impl Iterator<Item = u64> {
        let table = self.section(".init_array");
        let table = table.step_by(8).take_while(|at| self.segment_from(*at).is_some());
        table.map(|address| self.word(address))
    }

    fn segment_from(&self, address: u64) -> Option<(&'a [u8], bool)> {
        self.segments.iter().find_map(|segment| {
            let rest = segment.bytes.get(address.checked_sub(segment.start)? as usize..)?;
            (!rest.is_empty()).then_some((rest, segment.is_code))
        })
    }

    /// The bytes from an address to the end of its segment, if that holds code.
    pub fn code_from(&self, address: u64) -> Option<&'a [u8]> {
        self.segment_from(address).and_then(|(bytes, is_code)| is_code.then_some(bytes))
    }

    /// The word at an address; zero where the file has nothing.
    pub fn word(&self, address: u64) -> u64 {
        if let Ok(index) = self.relocated.binary_search_by_key(&address, |(at, _)| *at) {
            return self.relocated[index].1;
        }
        let bytes = self.segment_from(address).map_or(&[][..], |(bytes, _)| bytes);
        little_endian(&bytes[..bytes.len().min(8)])
    }

    /// The C string at an address, if it is UTF-8 and no longer than `most`.
    pub fn text(&self, address: u64, most: usize) -> Option<&'a str> {
        let (bytes, _) = self.segment_from(address)?;
        str::from_utf8(&bytes[..memchr::memchr(0, &bytes[..bytes.len().min(most)])?]).ok()
    }

    /// The address and the bytes of the `.text` section.
    pub fn instructions(&self) -> (u64, &'a [u8]) {
        let text = self.section(".text");
        let code = self.code_from(text.start).unwrap_or_default();
        (text.start, &code[..code.len().min((text.end - text.start) as usize)])
    }

    /// The words of the file's data that may be addresses.
    pub fn pointers(&self) -> impl Iterator<Item = u64> {
        let data = [".data", ".data.rel.ro"].map(|name| self.section(name).step_by(8));
        let data = data.map(|words| words.take_while(|at| self.segment_from(*at).is_some()));
        let pointers = data.into_iter().flatten().map(|address| self.word(address));
        pointers.chain(self.relocated.iter().map(|(_, value)| *value))
    }

    /// Gives the code of the function around an address, which needs no symbols.
    pub fn function_finder(&self) -> impl Fn(u64) -> Option<Range<u64>> {
        let section = |name| {
            let section = self.file.section_by_name(name);
            section.and_then(|it| Some((it.address(), it.data().ok()?))).unwrap_or_default()
        };
        let (frames, index) = (section(".eh_frame"), section(".eh_frame_hdr"));
        let bases = BaseAddresses::default().set_eh_frame(frames.0).set_eh_frame_hdr(index.0);
        let frames = EhFrame::new(frames.1, LittleEndian);
        let index = EhFrameHdr::new(index.1, LittleEndian).parse(&bases, 8).ok();
        move |address| {
            let table = index.as_ref()?.table()?;
            let entry = table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
            entry.ok().map(|entry| entry.initial_address()..entry.end_address())
        }
    }
}

/// A symbol that the file defines is taken to be its own, since its debug information is of that.
fn relocated(file: &ElfFile64<'_, LE>) -> Vec<(u64, u64)> {
    let symbols = file.dynamic_symbol_table();
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let relocations = relocations.filter(|(_, relocation)| !relocation.has_implicit_addend());
    let mut words = Vec::from_iter(relocations.filter_map(|(address, relocation)| {
        let base = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = symbols.as_ref()?.symbol_by_index(index).ok()?;
                if symbol.is_undefined() { IMPORTED } else { symbol.address() }
            }
            _ => 0,
        };
        Some((address, base.wrapping_add_signed(relocation.addend())))
    }));
    words.sort_unstable();
    words
}
