//! The DWARF that is being read, with ways to follow references in it.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{
    AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, Section as _, UnitOffset, UnitType,
};

use super::float_names::Numbers;
use super::tables::Tables;
use crate::isa::expression::{Op, Subject};
use crate::isa::image::{self, Layout, plain_symbol};
use crate::isa::{Code, Error, FastMap, Result, WorkBudget, expression_parser, units};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;
pub type Attribute<'a> = gimli::Attribute<Reader<'a>>;
pub type Entries<'u, 'a> = gimli::EntriesRaw<'u, Reader<'a>>;
pub type Value<'a> = AttributeValue<Reader<'a>>;
/// An expression as the compiler has it, with the addresses that it is for.
pub type Stated<'a> = (Range<u64>, Reader<'a>);

/// The longest chain of origins and specifications that is followed. No sound one is longer.
const MAX_ORIGINS: usize = 8;
/// The longest chain of typedefs and qualifiers that is followed.
const MAX_ALIASES: usize = 100;

/// Names an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub unit: usize,
    pub offset: UnitOffset,
}

pub struct Input<'a> {
    pub dwarf: gimli::Dwarf<Reader<'a>>,
    /// The units, in file order.
    pub units: Vec<gimli::Unit<Reader<'a>>>,
    pub code: &'a dyn Code,
    pub layout: &'a Layout,
    pub has_decorated_symbols: bool,
    /// `.debug_str`, as far as its strings have an end. The shadow has the same.
    pub strings: &'a [u8],
    /// The definition of each declared class that has one. Empty until the types are surveyed.
    pub definitions: FastMap<Key, Key>,
    /// The types that hold small floats. Empty until then too.
    pub numbers: FastMap<Key, Numbers>,
    /// The work allowed for the line tables and lists, to which any number of entries can refer.
    budget: WorkBudget,
    /// The types that have a unit of their own.
    signed: HashMap<gimli::DebugTypeSignature, Key>,
}

impl<'a> Input<'a> {
    pub fn new(
        mut dwarf: gimli::Dwarf<Reader<'a>>,
        layout: &'a Layout,
        code: &'a dyn Code,
        size: usize,
        tables: &mut Tables,
    ) -> Self {
        units::share_abbreviations(&mut dwarf);
        let (mut units, budget) = (Vec::new(), WorkBudget::new(size));
        for unit in units::read(&dwarf, &budget) {
            match unit {
                Ok(unit) if unit.dwo_id.is_some() => tables.report(
                    "variables are left out",
                    "they are in a separate file; compile without -gsplit-dwarf",
                ),
                Ok(unit) => units.push(unit),
                Err(error) if budget.is_spent() => {
                    tables.report("some compilation units are left out", error);
                }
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
        let (signed, (definitions, numbers)) = (signed.collect(), Default::default());
        let has_decorated_symbols = has_decorated_symbols(code, layout);
        Self {
            dwarf,
            units,
            code,
            layout,
            has_decorated_symbols,
            strings,
            definitions,
            numbers,
            budget,
            signed,
        }
    }

    pub fn unit(&self, index: usize) -> gimli::UnitRef<'_, Reader<'a>> {
        self.units[index].unit_ref(&self.dwarf)
    }

    pub fn entry(&self, key: Key) -> Option<Entry<'a>> {
        self.units[key.unit].entry(key.offset).ok()
    }

    pub fn tag(&self, key: Key) -> Option<DwTag> {
        let mut reader = self.units[key.unit].entries_raw(Some(key.offset)).ok()?;
        Some(reader.read_abbreviation().ok()??.tag())
    }

    /// An entry's children, as far as they can be read.
    pub fn children(&self, key: Key) -> impl Iterator<Item = Key> {
        let mut reader = self.units[key.unit].entries_raw(Some(key.offset)).ok();
        std::iter::from_fn(move || {
            let reader = reader.as_mut()?;
            loop {
                let (offset, depth) = (reader.next_offset(), reader.next_depth());
                if depth <= 0 && offset != key.offset {
                    return None;
                }
                let Some(kind) = reader.read_abbreviation().ok()? else { continue };
                reader.skip_attributes(kind.attributes()).ok()?;
                if depth == 1 {
                    return Some(Key { offset, ..key });
                }
            }
        })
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

    /// The first of these attributes that an entry has. That is much quicker than reading them all.
    fn any_attribute(&self, key: Key, names: &[DwAt]) -> Option<Attribute<'a>> {
        let mut reader = self.units[key.unit].entries_raw(Some(key.offset)).ok()?;
        let all = reader.read_abbreviation().ok()??.attributes();
        let index = names.iter().find_map(|name| all.iter().position(|it| it.name() == *name))?;
        reader.skip_attributes(&all[..index]).ok()?;
        reader.read_attribute(all[index]).ok()
    }

    pub fn attribute(&self, key: Key, name: DwAt) -> Option<Attribute<'a>> {
        self.any_attribute(key, &[name])
    }

    pub fn number(&self, key: Key, name: DwAt) -> Option<u64> {
        self.attribute(key, name)?.raw_value().udata_value()
    }

    /// An attribute of an entry or else of what it is an instance of, with the unit that has it.
    fn inherited(&self, mut key: Key, name: DwAt) -> Option<(usize, Value<'a>)> {
        for _ in 0..=MAX_ORIGINS {
            let names = [name, gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let found = self.any_attribute(key, &names)?;
            if found.name() == name {
                return Some((key.unit, found.value()));
            }
            key = self.follow(key.unit, found.raw_value())?;
        }
        None
    }

    /// What an entry is a concrete copy of.
    pub fn origin(&self, key: Key) -> Option<Key> {
        self.follow(key.unit, self.attribute(key, gimli::DW_AT_abstract_origin)?.raw_value())
    }

    /// An entry's type. For a class that is only declared here, that is its definition, if any.
    pub fn type_of(&self, key: Key) -> Option<Key> {
        let stated = self.stated_type(key)?;
        Some(self.definitions.get(&stated).copied().unwrap_or(stated))
    }

    pub fn stated_type(&self, key: Key) -> Option<Key> {
        let (unit, value) = self.inherited(key, gimli::DW_AT_type)?;
        let key = self.follow(unit, value)?;
        let signature = self.attribute(key, gimli::DW_AT_signature);
        signature.map_or(Some(key), |signature| self.follow(key.unit, signature.raw_value()))
    }

    /// A type, and then what each typedef or qualifier leads to.
    pub fn aliases(&self, key: Key) -> impl Iterator<Item = Key> {
        let next = |key: &Key| match self.tag(*key)? {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => self.stated_type(*key),
            _ => None,
        };
        std::iter::successors(Some(key), next).take(MAX_ALIASES)
    }

    /// A type without its typedefs and qualifiers.
    pub fn unqualified(&self, key: Key) -> Key {
        self.aliases(key).last().unwrap_or(key)
    }

    pub fn text(&self, key: Key, name: DwAt) -> Option<&'a str> {
        let (unit, value) = self.inherited(key, name)?;
        self.unit(unit).attr_string(value).ok()?.to_string().ok()
    }

    /// The name that the linker knows an entry by.
    pub fn symbol(&self, key: Key) -> Option<&'a str> {
        [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name]
            .into_iter()
            .find_map(|name| self.text(key, name))
    }

    pub fn root(&self, unit: usize) -> Key {
        Key { unit, offset: self.units[unit].header.root_offset() }
    }

    pub fn producer(&self, unit: usize) -> &'a str {
        self.text(self.root(unit), gimli::DW_AT_producer).unwrap_or_default()
    }

    /// The parts of a location that lie in `code`. One that is no list is for all of it.
    pub fn locations(
        &self,
        unit: usize,
        value: Value<'a>,
        code: Range<u64>,
    ) -> Result<Vec<Stated<'a>>> {
        if let Some(expression) = value.exprloc_value() {
            return Ok(vec![(code, expression.0)]);
        }
        let list = self.unit(unit).attr_locations(value)?;
        let mut list = list.ok_or_else(|| Error::Malformed("a location has a bad form".into()))?;
        let mut stated = Vec::new();
        while let Some(item) = list.next()? {
            self.budget.spend(size_of_val(&item.range) + item.data.0.len())?;
            let range = item.range.begin.max(code.start)..item.range.end.min(code.end);
            if !range.is_empty() && self.is_code(range.start) {
                stated.push((range, item.data.0));
            }
        }
        Ok(stated)
    }

    /// What an expression means.
    pub fn meaning(&self, unit: usize, bytes: Reader<'a>, subject: &Subject) -> Result<Vec<Op>> {
        let ops = expression_parser::parse(
            self.code,
            Some(&UnitOf { input: self, unit }),
            bytes.slice(),
        )?;
        self.code.interpret(ops, subject)
    }

    /// Finds an entry's code, without any that the linker has discarded.
    pub fn ranges(
        &self,
        unit: usize,
        entry: &Entry<'a>,
        ranges: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        ranges.clear();
        let mut listed = self.unit(unit).die_ranges(entry)?;
        while let Some(range) = listed.next()? {
            self.budget.spend(size_of_val(&range))?;
            if range.begin < range.end && self.is_code(range.begin) {
                ranges.push(range.begin..range.end);
            }
        }
        Ok(())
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

impl expression_parser::Unit for UnitOf<'_, '_> {
    fn address_size(&self) -> u8 {
        self.input.units[self.unit].encoding().address_size
    }

    fn address(&self, index: usize) -> Result<u64> {
        Ok(self.input.unit(self.unit).address(gimli::DebugAddrIndex(index))?)
    }

    fn conversion(&self, offset: usize) -> Result<Op> {
        let key = Key { unit: self.unit, offset: UnitOffset(offset) };
        let unsupported = || Error::Unsupported("a conversion to a type that is no integer".into());
        let entry = self.input.entry(key).ok_or_else(unsupported)?;
        let signed = match number(&entry, gimli::DW_AT_encoding).map(|e| gimli::DwAte(e as u8)) {
            Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char) => true,
            Some(gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char) => false,
            _ => return Err(unsupported()),
        };
        // LLVM rounds the size of a narrow integer up to bytes, and tells the bits in its name.
        let name = self.input.text(key, gimli::DW_AT_name);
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

pub fn has(kind: &gimli::Abbreviation, name: DwAt) -> bool {
    kind.attributes().iter().any(|attribute| attribute.name() == name)
}

/// Whether any of the code's symbols differs from what the source would give.
fn has_decorated_symbols(code: &dyn Code, layout: &Layout) -> bool {
    let functions = code.functions().iter().map(|function| &function.symbol);
    let mut symbols = functions.chain(layout.variables.iter().map(|datum| &datum.symbol));
    code.decorates_symbols() || symbols.any(|symbol| plain_symbol(symbol) != symbol)
}
