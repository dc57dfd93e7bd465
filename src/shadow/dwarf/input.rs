//! The DWARF that is being read, with ways to follow references in it.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, Section as _, UnitOffset, UnitType};

use super::Tables;
use crate::isa::expression::{self, Op, Subject};
use crate::isa::image::{self, Layout};
use crate::isa::{Code, Error, Result};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;
pub type Attribute<'a> = gimli::Attribute<Reader<'a>>;
pub type Entries<'u, 'a> = gimli::EntriesRaw<'u, Reader<'a>>;
pub type Value<'a> = AttributeValue<Reader<'a>>;

/// No sound chain of origins and specifications is longer.
const MAX_ORIGINS: usize = 8;

/// Names an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub unit: usize,
    pub offset: UnitOffset,
}

pub struct Input<'a> {
    pub dwarf: gimli::Dwarf<Reader<'a>>,
    /// In file order.
    pub units: Vec<gimli::Unit<Reader<'a>>>,
    pub code: &'a dyn Code,
    pub layout: &'a Layout,
    /// `.debug_str`, as far as its strings have an end. The shadow has the same.
    pub strings: &'a [u8],
    /// The types that have a unit of their own.
    signed: HashMap<gimli::DebugTypeSignature, Key>,
}

impl<'a> Input<'a> {
    pub fn new(
        dwarf: gimli::Dwarf<Reader<'a>>,
        layout: &'a Layout,
        code: &'a dyn Code,
        tables: &mut Tables,
    ) -> Self {
        let (mut units, mut headers) = (Vec::new(), dwarf.units());
        while let Some(header) = headers.next().transpose() {
            match header.and_then(|header| dwarf.unit(header)) {
                Ok(unit) if unit.dwo_id.is_some() => tables.report(
                    "variables are left out",
                    "they are in a separate file; compile without -gsplit-dwarf",
                ),
                Ok(unit) => units.push(unit),
                Err(error) => tables.report("a compilation unit is left out", error),
            }
        }
        let signed = units.iter().enumerate().filter_map(|(unit, one)| match one.header.type_() {
            UnitType::Type { type_signature, type_offset } => {
                Some((type_signature, Key { unit, offset: type_offset }))
            }
            _ => None,
        });
        let strings = dwarf.debug_str.reader().slice();
        let strings = &strings[..memchr::memrchr(0, strings).map_or(0, |last| last + 1)];
        Self { signed: signed.collect(), dwarf, units, code, layout, strings }
    }

    pub fn unit(&self, index: usize) -> gimli::UnitRef<'_, Reader<'a>> {
        self.units[index].unit_ref(&self.dwarf)
    }

    pub fn entry(&self, key: Key) -> Option<Entry<'a>> {
        self.units[key.unit].entry(key.offset).ok()
    }

    /// The entry that an attribute in this unit refers to.
    pub fn follow(&self, unit: usize, value: Value<'a>) -> Option<Key> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Key { unit, offset }),
            AttributeValue::DebugInfoRef(offset) => {
                let after = self.units.partition_point(|unit| unit.header.offset().0 <= offset.0);
                let unit = after.checked_sub(1)?;
                Some(Key { unit, offset: offset.to_unit_offset(&self.units[unit].header)? })
            }
            AttributeValue::DebugTypesRef(signature) => self.signed.get(&signature).copied(),
            _ => None,
        }
    }

    /// An attribute of an entry or else of what it is an instance of, with the unit that has it.
    pub fn inherited(
        &self,
        unit: usize,
        entry: &Entry<'a>,
        name: DwAt,
    ) -> Option<(usize, Value<'a>)> {
        if let Some(value) = entry.attr_value(name) {
            return Some((unit, value));
        }
        let mut key = self.origin(unit, entry)?;
        for _ in 0..MAX_ORIGINS {
            let entry = self.entry(key)?;
            match entry.attr_value(name) {
                Some(value) => return Some((key.unit, value)),
                None => key = self.origin(key.unit, &entry)?,
            }
        }
        None
    }

    fn origin(&self, unit: usize, entry: &Entry<'a>) -> Option<Key> {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        self.follow(unit, origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))?)
    }

    pub fn type_of(&self, unit: usize, entry: &Entry<'a>) -> Option<Key> {
        let (unit, value) = self.inherited(unit, entry, gimli::DW_AT_type)?;
        let key = self.follow(unit, value)?;
        let signature = self.entry(key)?.attr_value(gimli::DW_AT_signature);
        signature.map_or(Some(key), |signature| self.follow(key.unit, signature))
    }

    pub fn text(&self, unit: usize, entry: &Entry<'a>, name: DwAt) -> Option<&'a str> {
        let (unit, value) = self.inherited(unit, entry, name)?;
        self.unit(unit).attr_string(value).ok()?.to_string().ok()
    }

    /// The name that the linker knows an entry by.
    pub fn symbol(&self, unit: usize, entry: &Entry<'a>) -> Option<&'a str> {
        [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name]
            .into_iter()
            .find_map(|name| self.text(unit, entry, name))
    }

    pub fn producer(&self, unit: usize) -> &'a str {
        let root = self.entry(Key { unit, offset: self.units[unit].header.root_offset() });
        root.and_then(|root| self.text(unit, &root, gimli::DW_AT_producer)).unwrap_or_default()
    }

    /// What an expression means.
    pub fn meaning(&self, unit: usize, bytes: Reader<'a>, subject: &Subject) -> Result<Vec<Op>> {
        let ops = expression::parse(self.code, Some(&UnitOf { input: self, unit }), bytes.slice())?;
        self.code.interpret(ops, subject)
    }

    /// An entry's code, without any that the linker has discarded.
    pub fn ranges(&self, unit: usize, entry: &Entry<'a>) -> Result<Vec<Range<u64>>> {
        let (mut ranges, mut listed) = (Vec::new(), self.unit(unit).die_ranges(entry)?);
        while let Some(range) = listed.next()? {
            if range.begin < range.end && self.is_code(range.begin) {
                ranges.push(range.begin..range.end);
            }
        }
        Ok(ranges)
    }

    pub fn is_code(&self, address: u64) -> bool {
        image::section_at(&self.layout.sections, address).is_some_and(|section| section.is_code)
    }

    pub fn is_loaded(&self, address: u64) -> bool {
        image::section_at(&self.layout.sections, address).is_some()
    }
}

struct UnitOf<'i, 'a> {
    input: &'i Input<'a>,
    unit: usize,
}

impl expression::Unit for UnitOf<'_, '_> {
    fn address_size(&self) -> u8 {
        self.input.units[self.unit].encoding().address_size
    }

    fn address(&self, index: usize) -> Result<u64> {
        Ok(self.input.unit(self.unit).address(gimli::DebugAddrIndex(index))?)
    }

    fn conversion(&self, offset: usize) -> Result<Op> {
        let offset = UnitOffset(offset);
        let unsupported = || Error::Unsupported("a conversion to a type that is no integer".into());
        let entry = self.input.entry(Key { unit: self.unit, offset }).ok_or_else(unsupported)?;
        let signed = match number(&entry, gimli::DW_AT_encoding).map(|e| gimli::DwAte(e as u8)) {
            Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => true,
            Some(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char) => false,
            _ => return Err(unsupported()),
        };
        // LLVM rounds the size of a narrow integer up to bytes, and tells the bits in its name.
        let name = self.input.text(self.unit, &entry, gimli::DW_AT_name);
        let named =
            name.and_then(|name| name.strip_prefix("DW_ATE_")?.rsplit('_').next()?.parse().ok());
        let bits =
            named.or(number(&entry, gimli::DW_AT_byte_size).map(|size| size.saturating_mul(8)));
        let bits = bits.filter(|bits| (1..=64).contains(bits)).ok_or_else(unsupported)?;
        Ok(Op::Convert { bits: bits as u8, signed })
    }
}

pub fn number(entry: &Entry<'_>, name: DwAt) -> Option<u64> {
    entry.attr(name)?.raw_value().udata_value()
}
