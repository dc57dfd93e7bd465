//! Finds what a name means at a place in a shadow's code.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, EndianRcSlice, LittleEndian, UnitOffset};
use object::{Object, ObjectSection};

use super::{Error, Result, refuse};

pub(super) type Reader = EndianRcSlice<LittleEndian>;

/// The most entries that lead from one to the next, as origins, bases or types.
pub(super) const MAX_CHAIN: usize = 64;

pub(in crate::shadow) struct Symbols {
    dwarf: gimli::Dwarf<Reader>,
    units: Vec<gimli::Unit<Reader>>,
    functions: Vec<(Range<u64>, Key)>,
    /// The variables and enumerators outside functions, by the last part of their names.
    globals: HashMap<String, Vec<Global>>,
}

/// A unit's index, and an entry's place in it.
type Key = (usize, UnitOffset);

struct Global {
    /// The namespaces and classes around it.
    path: Rc<[String]>,
    key: Key,
    parent: Key,
}

/// A function, wherever it has been inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionId(Key);

/// An entry of the debug information.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    symbols: &'a Symbols,
    unit: usize,
    entry: gimli::DebuggingInformationEntry<Reader>,
}

/// What a name means.
pub(super) enum Named<'a> {
    Variable { entry: Entry<'a>, is_local: bool },
    Enumerator { entry: Entry<'a>, enumeration: Entry<'a> },
}

/// The names that one frame has at an address, be that frame an inlined call's.
#[derive(Clone)]
pub struct Scope<'a> {
    /// The function, and then its blocks around the address.
    blocks: Vec<Entry<'a>>,
    pub(super) address: u64,
    /// The line of the inlined call that the address is in, if it is in one.
    pub call_line: Option<u32>,
}

impl Symbols {
    pub fn of(shadow_file: &[u8]) -> Result<Self> {
        let file = object::File::parse(shadow_file).map_err(|it| Error::Other(it.to_string()))?;
        let dwarf = gimli::Dwarf::load(|id| {
            let bytes = file.section_by_name(id.name()).and_then(|section| section.data().ok());
            Ok::<_, Error>(Reader::new(bytes.unwrap_or_default().into(), LittleEndian))
        })?;
        let units =
            dwarf.units().map(|header| dwarf.unit(header?)).collect::<gimli::Result<_>>()?;
        let mut symbols = Self { dwarf, units, functions: Vec::new(), globals: HashMap::new() };
        let (mut functions, mut globals) = Default::default();
        for (index, unit) in symbols.units.iter().enumerate() {
            let root = symbols.entry((index, unit.header.root_offset()))?;
            root.index(Some(&Rc::default()), &mut functions, &mut globals)?;
        }
        (symbols.functions, symbols.globals) = (functions, globals);
        Ok(symbols)
    }

    fn entry(&self, (unit, offset): Key) -> Result<Entry<'_>> {
        Ok(Entry { symbols: self, unit, entry: self.units[unit].entry(offset)? })
    }

    /// The scopes at an address, from the innermost inlined call outwards.
    pub fn scopes(&self, address: u64) -> Result<Vec<Scope<'_>>> {
        let function = self.functions.iter().find(|(range, _)| range.contains(&address));
        let mut next = function.map(|(_, key)| self.entry(*key)).transpose()?;
        let mut scopes = Vec::<Scope<'_>>::new();
        while let Some(block) = next.take() {
            for child in block.children()? {
                let is_block = matches!(
                    child.tag(),
                    gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine
                );
                if is_block && child.ranges()?.iter().any(|range| range.contains(&address)) {
                    next = Some(child);
                }
            }
            match scopes.last_mut() {
                Some(scope) if block.tag() == gimli::DW_TAG_lexical_block => {
                    scope.blocks.push(block)
                }
                outer => {
                    if let Some(outer) = outer {
                        outer.call_line = block.number(gimli::DW_AT_call_line).map(|it| it as u32);
                    }
                    scopes.push(Scope { blocks: vec![block], address, call_line: None });
                }
            }
        }
        scopes.reverse();
        Ok(scopes)
    }
}

impl<'a> Scope<'a> {
    pub fn function(&self) -> FunctionId {
        let origin = self.blocks[0].linked(gimli::DW_AT_abstract_origin);
        FunctionId(origin.as_ref().unwrap_or(&self.blocks[0]).key())
    }

    pub(super) fn local(&self, name: &str) -> Result<Option<Named<'a>>> {
        for block in self.blocks.iter().rev() {
            // A variable that an inlined copy lacks still hides the outer ones.
            let origin = block.linked(gimli::DW_AT_abstract_origin).map(|it| it.children());
            for entry in
                block.children()?.into_iter().chain(origin.transpose()?.into_iter().flatten())
            {
                let is_it = |entry: &Entry<'_>| entry.name().is_some_and(|other| other == name);
                match entry.tag() {
                    gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter if is_it(&entry) => {
                        return Ok(Some(Named::Variable { entry, is_local: true }));
                    }
                    gimli::DW_TAG_enumeration_type if entry.children()?.iter().any(is_it) => {
                        return refuse(format!("{name} is of a local enumeration"));
                    }
                    _ => {}
                }
            }
        }
        Ok(None)
    }

    /// Only a name that can mean one thing is found, so C++'s rules for namespaces do not matter.
    pub(super) fn global(&self, parts: &[String]) -> Result<Named<'a>> {
        let Entry { symbols, unit, .. } = self.blocks[0];
        let unknown = || Error::UnknownName(parts.join("::"));
        let (name, path) = parts.split_last().ok_or_else(unknown)?;
        let all = symbols.globals.get(name).into_iter().flatten();
        let mut all = Vec::from_iter(all.filter(|global| global.path.ends_with(path)));
        if all.iter().any(|global| global.key.0 == unit) {
            all.retain(|global| global.key.0 == unit);
        }
        let global = *all.first().ok_or_else(unknown)?;
        if all.iter().any(|other| *other.path != *path || other.key.0 != global.key.0) {
            return refuse(format!(
                "the server cannot tell which {name} is meant; give its whole name"
            ));
        }
        // A declaration comes before its definition.
        let entries =
            all.iter().map(|global| symbols.entry(global.key)).collect::<Result<Vec<_>>>()?;
        let entry = entries.iter().find(|it| it.attribute(gimli::DW_AT_location).is_some());
        Ok(match entry.unwrap_or(&entries[0]).clone() {
            entry if entry.tag() == gimli::DW_TAG_enumerator => {
                Named::Enumerator { entry, enumeration: symbols.entry(global.parent)? }
            }
            entry => Named::Variable { entry, is_local: false },
        })
    }
}

impl<'a> Entry<'a> {
    fn key(&self) -> Key {
        (self.unit, self.entry.offset())
    }

    fn unit(&self) -> gimli::UnitRef<'a, Reader> {
        self.symbols.units[self.unit].unit_ref(&self.symbols.dwarf)
    }

    pub fn encoding(&self) -> gimli::Encoding {
        self.unit().encoding()
    }

    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    /// The entry that one of this entry's own attributes refers to.
    fn linked(&self, name: DwAt) -> Option<Self> {
        let key = match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => (self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => {
                let mut units = self.symbols.units.iter().enumerate();
                units
                    .find_map(|(index, unit)| Some((index, offset.to_unit_offset(&unit.header)?)))?
            }
            _ => return None,
        };
        self.symbols.entry(key).ok()
    }

    /// This entry, or the nearest of its origins and declarations, that has an attribute.
    fn having(&self, name: DwAt) -> Option<Self> {
        let origin = |it: &Self| {
            it.linked(gimli::DW_AT_abstract_origin)
                .or_else(|| it.linked(gimli::DW_AT_specification))
        };
        std::iter::successors(Some(self.clone()), origin)
            .take(MAX_CHAIN)
            .find(|it| it.entry.has_attr(name))
    }

    pub fn attribute(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.having(name)?.entry.attr_value(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.having(name)?.entry.attr(name)?.raw_value().udata_value()
    }

    pub fn name(&self) -> Option<String> {
        let holder = self.having(gimli::DW_AT_name)?;
        let name = holder.unit().attr_string(holder.entry.attr_value(gimli::DW_AT_name)?).ok()?;
        Some(crate::bytes::text(name.bytes()).into())
    }

    /// `None` for `void`.
    pub fn type_entry(&self) -> Option<Self> {
        self.having(gimli::DW_AT_type)?.linked(gimli::DW_AT_type)
    }

    pub fn children(&self) -> Result<Vec<Self>> {
        let mut tree = self.unit().unit.entries_tree(Some(self.entry.offset()))?;
        let (mut nodes, mut children) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            children.push(Self {
                symbols: self.symbols,
                unit: self.unit,
                entry: node.entry().clone(),
            });
        }
        Ok(children)
    }

    fn ranges(&self) -> Result<Vec<Range<u64>>> {
        let ranges = self.unit().die_ranges(&self.entry)?;
        Ok(ranges.map(|range| range.map(|it| it.begin..it.end)).collect::<gimli::Result<_>>()?)
    }

    /// A variable's location at an address, and whether it has the same at all others.
    pub fn location(&self, address: u64) -> Result<Option<(gimli::Expression<Reader>, bool)>> {
        let Some(holder) = self.having(gimli::DW_AT_location) else { return Ok(None) };
        let Some(value) = holder.entry.attr_value(gimli::DW_AT_location) else { return Ok(None) };
        if let Some(expression) = value.exprloc_value() {
            return Ok(Some((expression, true)));
        }
        for entry in holder.unit().attr_locations(value)?.into_iter().flatten() {
            let entry = entry?;
            if (entry.range.begin..entry.range.end).contains(&address) {
                return Ok(Some((entry.data, false)));
            }
        }
        Ok(None)
    }

    /// Lists what is below this entry, which has this path unless it is within a function.
    fn index(
        &self,
        path: Option<&Rc<[String]>>,
        functions: &mut Vec<(Range<u64>, Key)>,
        globals: &mut HashMap<String, Vec<Global>>,
    ) -> Result<()> {
        for child in self.children()? {
            let is_static =
                child.tag() == gimli::DW_TAG_member && child.entry.has_attr(gimli::DW_AT_external);
            // The definition of something that a class or a namespace declares has the declaration's path.
            let has_path = !child.entry.has_attr(gimli::DW_AT_specification);
            match (child.tag(), path) {
                (gimli::DW_TAG_subprogram, _) => {
                    functions.extend(child.ranges()?.into_iter().map(|range| (range, child.key())));
                    child.index(None, functions, globals)?;
                }
                (tag, Some(path))
                    if is_static
                        || matches!(tag, gimli::DW_TAG_variable | gimli::DW_TAG_enumerator) =>
                {
                    let same = globals.entry(child.name().unwrap_or_default()).or_default();
                    let declaration = child.linked(gimli::DW_AT_specification).map(|it| it.key());
                    match same.iter_mut().find(|other| Some(other.key) == declaration) {
                        Some(declared) => declared.key = child.key(),
                        None if has_path => same.push(Global {
                            path: Rc::clone(path),
                            key: child.key(),
                            parent: self.key(),
                        }),
                        None => {}
                    }
                }
                _ if !child.entry.has_children() => {}
                (tag, path) => {
                    let is_open = tag == gimli::DW_TAG_enumeration_type
                        && !child.entry.has_attr(gimli::DW_AT_enum_class);
                    let name = || child.name().filter(|_| !is_open);
                    let path = path.map(|path| path.iter().cloned().chain(name()).collect());
                    child.index(path.as_ref(), functions, globals)?;
                }
            }
        }
        Ok(())
    }
}
