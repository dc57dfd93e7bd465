//! A copy of the program in whose debug information managed variables have their own types.
//!
//! Some compilers give host code only a pointer under a managed variable's name. gdb finds that in
//! the frame's own file before it looks in any shadow, so only other symbols for the program can
//! help, which `wavestub gdbinit` loads. All changes are made in place, and hold for one process.

use std::collections::HashMap;

use gimli::{AttributeValue, EndianSlice, LittleEndian, UnitOffset};
use object::{CompressionFormat, Object, ObjectSection};

use crate::isa::{WorkBudget, units};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
/// An offset in `.debug_info`, and the bytes for it.
type Patch = (usize, Vec<u8>);

/// `pointers` has the address in the process of each pointer, by that in the file. `None` if the
/// file describes none of them.
pub fn retyped(file: &[u8], pointers: &HashMap<u64, u64>) -> Option<Vec<u8>> {
    let elf = object::File::parse(file).ok()?;
    let info = elf.section_by_name(".debug_info")?.compressed_file_range().ok()?;
    let start = (info.format == CompressionFormat::None).then_some(info.offset as usize)?;
    let section = |id: gimli::SectionId| {
        let data = elf.section_by_name(id.name()).and_then(|section| section.data().ok());
        Ok::<_, gimli::Error>(Reader::new(data.unwrap_or_default(), LittleEndian))
    };
    let mut dwarf = gimli::Dwarf::load(section).ok()?;
    units::share_abbreviations(&mut dwarf);
    let budget = WorkBudget::new(file.len());
    let units = units::read(&dwarf, &budget).flatten();
    let patches = Vec::from_iter(units.filter_map(|unit| patches(&unit, pointers).ok()).flatten());
    let mut copy = (!patches.is_empty()).then(|| file.to_vec())?;
    for (offset, bytes) in patches {
        copy.get_mut(start + offset..)?.get_mut(..bytes.len())?.copy_from_slice(&bytes);
    }
    Some(copy)
}

/// What matters of a variable's entry or a pointer type's. Offsets are the unit's.
#[derive(Default)]
struct Entry {
    /// Where its reference to a type is, and that type.
    reference: Option<(usize, UnitOffset)>,
    specification: Option<UnitOffset>,
    /// Where its location ends, and the address that this consists of.
    location: Option<(usize, u64)>,
}

fn patches(
    unit: &gimli::Unit<Reader<'_>>,
    pointers: &HashMap<u64, u64>,
) -> gimli::Result<Vec<Patch>> {
    let (mut variables, mut pointer_types) = (HashMap::new(), HashMap::new());
    let mut reader = unit.entries_raw(None)?;
    while !reader.is_empty() {
        let offset = reader.next_offset();
        let Some(kind) = reader.read_abbreviation()? else { continue };
        let entries = match kind.tag() {
            gimli::DW_TAG_variable => &mut variables,
            gimli::DW_TAG_pointer_type => &mut pointer_types,
            _ => {
                reader.skip_attributes(kind.attributes())?;
                continue;
            }
        };
        entries.insert(offset, read(&mut reader, kind)?);
    }
    let base = unit.header.offset().0;
    let retype = |variable: &Entry| {
        let (end, address) = variable.location?;
        let location = indirect_location(*pointers.get(&address)?)?;
        let declaration = variable.specification.and_then(|offset| variables.get(&offset));
        let (at, pointer) = variable.reference.or_else(|| declaration?.reference)?;
        let (_, target) = pointer_types.get(&pointer)?.reference?;
        let target = u32::try_from(target.0).ok()?.to_le_bytes().into();
        Some([(base + at, target), (base + end - location.len(), location)])
    };
    Ok(variables.values().filter_map(retype).flatten().collect())
}

fn read(
    reader: &mut gimli::EntriesRaw<'_, Reader<'_>>,
    kind: &gimli::Abbreviation,
) -> gimli::Result<Entry> {
    let mut entry = Entry::default();
    for specification in kind.attributes() {
        let start = reader.next_offset().0;
        let attribute = reader.read_attribute(*specification)?;
        match (attribute.name(), attribute.value()) {
            (gimli::DW_AT_type, AttributeValue::UnitRef(target))
                if specification.form() == gimli::DW_FORM_ref4 =>
            {
                entry.reference = Some((start, target));
            }
            (gimli::DW_AT_specification, AttributeValue::UnitRef(declaration)) => {
                entry.specification = Some(declaration);
            }
            (gimli::DW_AT_location, AttributeValue::Exprloc(expression)) => {
                let operand = expression.0.slice().strip_prefix(&[gimli::DW_OP_addr.0]);
                let address = operand.and_then(|bytes| bytes.try_into().ok());
                entry.location = address.map(|it| (reader.next_offset().0, u64::from_le_bytes(it)));
            }
            _ => {}
        }
    }
    Ok(entry)
}

/// A location that follows the pointer at this address, and is as long as a `DW_OP_addr`.
fn indirect_location(pointer: u64) -> Option<Vec<u8>> {
    const DIGITS: u64 = 7;
    let digit = |index| (pointer >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < DIGITS) << 7;
    let bytes = [gimli::DW_OP_constu.0].into_iter().chain((0..DIGITS).map(digit));
    (pointer >> (7 * DIGITS) == 0).then(|| bytes.chain([gimli::DW_OP_deref.0]).collect())
}
