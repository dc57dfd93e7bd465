//! The compilation units of a module, each of which describes one kernel's section.
//!
//! In a module of several kernels the compiler loses the symbol by which some units name their
//! section, not the same ones in every build, and the driver then leaves those units at address 0.
//! Their kernels' names place them. The one with no kernel has the functions that kernels share.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, RelocationFlags};

use super::zebin::{NO_KERNEL, Zebin};
use crate::bytes::little_endian;
use crate::isa::image::Elf;
use crate::isa::{Result, WorkBudget, units};

const RELOCATION_ADDRESS: u32 = 1;
/// A length in 64-bit DWARF takes this many bytes, and begins with this word.
const LONG_LENGTH_SIZE: u64 = 12;
const LONG_LENGTH_MARK: u32 = !0;

pub struct Unit {
    /// The unit's bytes in `.debug_info`, and in `.debug_line`.
    entries: Range<u64>,
    lines: Range<u64>,
    /// The address that the unit gives its section, and the true one.
    stated: u64,
    start: u64,
    /// The size of the unit's kernel's own code, if it has a kernel.
    kernel_size: Option<u64>,
    /// The name of each function, by its offset in the section.
    functions: Vec<(u64, String)>,
}

impl Unit {
    pub fn functions(&self) -> impl Iterator<Item = (u64, &str)> {
        self.functions.iter().map(|(offset, name)| (self.start.wrapping_add(*offset), &**name))
    }
}

/// As many of a module's units as can be read.
pub fn read(zebin: &Zebin, file: &Elf<'_>) -> Vec<Unit> {
    let section = |id: gimli::SectionId| {
        let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, std::convert::Infallible>(EndianSlice::new(bytes.unwrap_or_default(), LittleEndian))
    };
    let Ok(mut dwarf) = gimli::Dwarf::load(section);
    units::share_abbreviations(&mut dwarf);
    let starts: HashMap<_, _> = zebin.kernels.iter().map(|it| (&*it.name, it.text.start)).collect();
    let budget = WorkBudget::new(file.data().len());
    let units = units::read(&dwarf, &budget).map_while(Result::ok);
    units.filter_map(|unit| describe(unit.unit_ref(&dwarf), &starts, &budget).ok()).collect()
}

fn describe(
    unit: gimli::UnitRef<'_, EndianSlice<'_, LittleEndian>>,
    starts: &HashMap<&str, u64>,
    budget: &WorkBudget,
) -> Result<Unit> {
    let span = |start: usize, size: usize| start as u64..start.saturating_add(size) as u64;
    let lines = unit.line_program.as_ref().map(|program| program.header());
    let mut it = Unit {
        entries: span(unit.header.offset().0, unit.header.length_including_self()),
        lines: lines.map_or(0..0, |lines| span(lines.offset().0, lines.unit_length())),
        stated: unit.low_pc,
        start: unit.low_pc,
        kernel_size: None,
        functions: Vec::new(),
    };
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        let [low, high] =
            [gimli::DW_AT_low_pc, gimli::DW_AT_high_pc].map(|it| entry.attr_value(it));
        let (gimli::DW_TAG_subprogram, Some(AttributeValue::Addr(low))) = (entry.tag(), low) else {
            continue;
        };
        let named = match entry.attr_value(gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(origin)) => &unit.entry(origin)?,
            _ => entry,
        };
        let name = |name| unit.attr_string(named.attr_value(name)?).ok()?.to_string().ok();
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_name].into_iter().filter_map(name);
        budget.spend(names.clone().map(str::len).sum())?;
        let offset = low.wrapping_sub(it.stated);
        it.functions.extend(names.clone().next().map(|name| (offset, name.into())));
        if let (0, Some(AttributeValue::Addr(high))) = (offset, high) {
            it.start =
                names.filter_map(|name| starts.get(name).copied()).next().unwrap_or(it.start);
            it.kernel_size = Some(high.wrapping_sub(low));
        }
    }
    if it.stated == 0 && it.kernel_size.is_none() && !it.functions.is_empty() {
        it.start = starts.get(NO_KERNEL).copied().unwrap_or_default();
    }
    Ok(it)
}

/// The debug sections that are wrong, as they should have been.
pub fn mend(units: &[Unit], file: &Elf<'_>) -> HashMap<String, Vec<u8>> {
    if units.iter().all(|unit| unit.start == unit.stated) {
        return HashMap::new();
    }
    let holding = |part: fn(&Unit) -> &Range<u64>| {
        move |at: u64, _: &[u8]| {
            let after = units.partition_point(|unit| part(unit).start <= at);
            units[..after].last().filter(|unit| part(unit).contains(&at))
        }
    };
    // Frames come in the order of the units, each beginning with its kernel's.
    let (mut rest, mut current) = (units.iter(), None);
    let of_frame = |at: u64, bytes: &[u8]| {
        let word = |at: u64| little_endian(bytes.get(at as usize..).unwrap_or_default());
        // A frame's pointer to its CIE follows its length, and is relocated like an address.
        if word(at.checked_sub(LONG_LENGTH_SIZE)?) as u32 == LONG_LENGTH_MARK {
            return None;
        }
        let is_it = |unit: &Unit| {
            word(at) == unit.stated && unit.kernel_size.is_none_or(|size| size == word(at + 8))
        };
        if let Some(index) = rest.clone().position(is_it) {
            current = rest.nth(index);
        } else if word(at) == 0 {
            current = None;
        }
        current
    };
    let all = [
        move_addresses(file, ".debug_info", holding(|unit| &unit.entries)),
        move_addresses(file, ".debug_line", holding(|unit| &unit.lines)),
        move_addresses(file, ".debug_frame", of_frame),
    ];
    all.into_iter().flatten().collect()
}

/// `owner` gives the unit of the address at an offset in the section.
fn move_addresses<'u>(
    file: &Elf<'_>,
    name: &str,
    mut owner: impl FnMut(u64, &[u8]) -> Option<&'u Unit>,
) -> Option<(String, Vec<u8>)> {
    let section = file.section_by_name(name)?;
    let (original, mut bytes) = (section.data().ok()?, section.data().ok()?.to_vec());
    for (at, relocation) in section.relocations().filter(|(at, _)| *at < original.len() as u64) {
        let addend = relocation.addend() as u64;
        if matches!(relocation.flags(), RelocationFlags::Elf { r_type } if r_type.0 == RELOCATION_ADDRESS)
            && let Some(unit) = owner(at, original)
            && let Some(word) = bytes[at as usize..].first_chunk_mut()
            && u64::from_le_bytes(*word) == unit.stated.wrapping_add(addend)
        {
            *word = unit.start.wrapping_add(addend).to_le_bytes();
        }
    }
    Some((name.into(), bytes))
}
