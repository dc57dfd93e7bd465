//! Lists the variables in a code object or its shadow. This shares no code with the server.

#![expect(non_upper_case_globals, reason = "the names are DWARF's")]

use std::ops::Range;

use gimli::constants::*;
use gimli::{AttributeValue, DwAt, DwAte, EndianSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// How AMD's compiler ends an expression to say that there is no location.
const UNDEFINED: [u8; 2] = [0xe9, 8];
/// How it ends a piece of four bytes that is in memory.
const WORD_IN_MEMORY: [u8; 4] = [0xe9, 2, DW_OP_piece.0, 4];

pub struct Variable {
    /// The same in every build of a program: `FUNCTION: NAME on line N`.
    pub name: String,
    pub scope: Vec<Range<u64>>,
    pub locations: Vec<(Range<u64>, Vec<u8>)>,
    /// Whether it has one location for its whole scope, initialized or not.
    pub is_fixed: bool,
    /// Whether the program declares it, and not a system header.
    pub is_own: bool,
    pub size: u64,
    pub scalars: Vec<Scalar>,
}

impl Variable {
    pub fn location(&self, address: u64) -> Option<&[u8]> {
        self.scope.iter().find(|range| range.contains(&address))?;
        let found = self.locations.iter().find(|(range, _)| range.contains(&address));
        found.map(|(_, expression)| &expression[..])
    }

    /// Whether there is a location here that gdb could print: for a scalar, one without holes.
    pub fn is_whole_at(&self, address: u64) -> bool {
        let Some(location) = self.location(address) else { return false };
        if location.ends_with(&UNDEFINED) {
            return false;
        }
        // It cuts the pointer to a result in two, and offers each half as the address of a piece.
        if location.windows(4).filter(|four| *four == WORD_IN_MEMORY).count() == 2 {
            return false;
        }
        // The other bytes of AMD's expressions for pieces of a scalar never look like this.
        let pieces = location.windows(2).filter(|two| two == &[DW_OP_piece.0, 4]).count();
        let starts_with_hole = location.first() == Some(&DW_OP_piece.0);
        self.scalars.len() > 1 || pieces == 0 || pieces as u64 * 4 == self.size && !starts_with_hole
    }
}

#[derive(Clone)]
pub struct Scalar {
    pub bits: Range<u64>,
    pub encoding: DwAte,
}

/// The variables that have a location.
pub fn variables(elf: &[u8]) -> Vec<Variable> {
    let file = object::File::parse(elf).unwrap();
    let dwarf = gimli::Dwarf::load(|id| {
        let data = file.section_by_name(id.name()).map(|section| section.data().unwrap());
        Ok::<_, ()>(Reader::new(data.unwrap_or_default(), LittleEndian))
    });
    let (dwarf, mut found) = (dwarf.unwrap(), vec![]);
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().unwrap() {
        let unit = dwarf.unit(header).unwrap();
        let unit = Unit(unit.unit_ref(&dwarf));
        unit.walk(&unit.entry(unit.0.header.root_offset()), "", &[], &mut found);
    }
    found
}

struct Unit<'u, 'a>(gimli::UnitRef<'u, Reader<'a>>);

impl<'a> Unit<'_, 'a> {
    fn walk(&self, entry: &Entry<'a>, owner: &str, scope: &[Range<u64>], all: &mut Vec<Variable>) {
        let (mut own, mut ranges) = (vec![], self.0.die_ranges(entry).unwrap());
        while let Some(range) = ranges.next().unwrap() {
            own.push(range.begin..range.end);
        }
        let (owner, scope) = match entry.tag() {
            DW_TAG_variable | DW_TAG_formal_parameter => {
                return all.extend(self.variable(entry, owner, scope));
            }
            DW_TAG_subprogram | DW_TAG_inlined_subroutine => (self.text(entry), &own[..]),
            DW_TAG_lexical_block => (owner.into(), &own[..]),
            _ => (owner.into(), scope),
        };
        self.children(entry).iter().for_each(|child| self.walk(child, &owner, scope, all));
    }

    fn variable(&self, entry: &Entry<'a>, owner: &str, scope: &[Range<u64>]) -> Option<Variable> {
        let value = entry.attr_value(DW_AT_location)?;
        let fixed = value.exprloc_value().map(|expression| (0..u64::MAX, expression.0.to_vec()));
        let (is_fixed, mut locations) = (fixed.is_some(), Vec::from_iter(fixed));
        if let Some(mut list) = self.0.attr_locations(value).unwrap() {
            while let Some(item) = list.next().unwrap() {
                locations.push((item.range.begin..item.range.end, item.data.0.to_vec()));
            }
        }
        let line = self.number(entry, DW_AT_decl_line).unwrap_or(0);
        let name = format!("{owner}: {} on line {line}", self.text(entry));
        let mut scalars = vec![];
        let size = self.flatten(&self.type_of(entry)?, 0, &mut scalars)?;
        let is_own = self.directory(entry).is_some_and(|path| !path.starts_with("/usr"));
        Some(Variable { name, scope: scope.into(), locations, is_fixed, is_own, size, scalars })
    }

    /// That of the file which declares an entry.
    fn directory(&self, entry: &Entry<'a>) -> Option<String> {
        let header = self.0.line_program.as_ref()?.header();
        let directory = header.file(self.number(entry, DW_AT_decl_file)?)?.directory(header)?;
        Some(self.0.attr_string(directory).ok()?.to_string_lossy().into())
    }

    /// Adds the scalars of a type that starts at bit `at`, and returns its size in bytes.
    fn flatten(&self, entry: &Entry<'a>, at: u64, scalars: &mut Vec<Scalar>) -> Option<u64> {
        let size = self.number(entry, DW_AT_byte_size);
        let mut scalar = |size: u64, encoding| {
            scalars.push(Scalar { bits: at..at + 8 * size, encoding });
            Some(size)
        };
        match entry.tag() {
            DW_TAG_base_type => scalar(size?, DwAte(self.number(entry, DW_AT_encoding)? as u8)),
            DW_TAG_enumeration_type => scalar(size?, DW_ATE_unsigned),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                scalar(8, DW_ATE_address)
            }
            DW_TAG_array_type => {
                let (element, bounds) = (self.type_of(entry)?, self.children(entry));
                // The count of a dynamic shared array is an expression.
                let counts = bounds.iter().map(|bound| {
                    self.number(bound, DW_AT_count).or(bound.attr_value(DW_AT_count).map(|_| 0))
                });
                let mut total = 0;
                for _ in 0..counts.product::<Option<u64>>()? {
                    total += self.flatten(&element, at + 8 * total, scalars)?;
                }
                size.or(Some(total))
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                self.children(entry).iter().for_each(|member| self.member(member, at, scalars));
                size
            }
            _ => self.flatten(&self.type_of(entry)?, at, scalars),
        }
    }

    fn member(&self, member: &Entry<'a>, at: u64, scalars: &mut Vec<Scalar>) {
        let number = |name| self.number(member, name);
        if let Some((bits, offset)) = number(DW_AT_bit_size).zip(number(DW_AT_data_bit_offset)) {
            let bits = at + offset..at + offset + bits;
            scalars.push(Scalar { bits, encoding: DW_ATE_unsigned });
        } else if let Some(offset) = number(DW_AT_data_member_location) {
            self.flatten(&self.type_of(member).unwrap(), at + 8 * offset, scalars);
        }
    }

    fn entry(&self, offset: UnitOffset) -> Entry<'a> {
        self.0.entry(offset).unwrap()
    }

    fn children(&self, entry: &Entry<'a>) -> Vec<Entry<'a>> {
        let mut tree = self.0.entries_tree(Some(entry.offset())).unwrap();
        let (mut children, mut rest) = (vec![], tree.root().unwrap().children());
        while let Some(child) = rest.next().unwrap() {
            children.push(child.entry().clone());
        }
        children
    }

    fn follow(&self, value: AttributeValue<Reader<'a>>) -> Option<Entry<'a>> {
        let AttributeValue::UnitRef(offset) = value else { return None };
        Some(self.entry(offset))
    }

    fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Reader<'a>>> {
        entry.attr(name).map(|attribute| attribute.raw_value()).or_else(|| {
            let origins = [DW_AT_abstract_origin, DW_AT_specification];
            let origin = origins.into_iter().find_map(|origin| entry.attr_value(origin))?;
            self.attribute(&self.follow(origin)?, name)
        })
    }

    fn number(&self, entry: &Entry<'a>, name: DwAt) -> Option<u64> {
        self.attribute(entry, name)?.udata_value()
    }

    fn type_of(&self, entry: &Entry<'a>) -> Option<Entry<'a>> {
        self.follow(self.attribute(entry, DW_AT_type)?)
    }

    fn text(&self, entry: &Entry<'a>) -> String {
        let name = self.attribute(entry, DW_AT_name).map(|name| self.0.attr_string(name).unwrap());
        name.map_or("?".into(), |name| name.to_string_lossy().into())
    }
}
