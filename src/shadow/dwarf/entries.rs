//! The second pass over the input: copies its entries, changing what gdb could not use.

use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, DebugInfoRef, Expression, UnitEntryId, UnitId};
use gimli::{AttributeValue as In, DwAt};

use super::input::{Entry, Input, Key, Reader};
use super::locations::Translator;
use super::shared::Shared;
use super::survey::Survey;
use super::types::Types;
use super::{ENCODING, Tables, builtins, lines, pointers};
use crate::isa::{Result, image};

/// Attributes that are replaced, or that would mislead gdb.
const DROPPED: [DwAt; 14] = [
    gimli::DW_AT_location,
    gimli::DW_AT_frame_base,
    gimli::DW_AT_low_pc,
    gimli::DW_AT_high_pc,
    gimli::DW_AT_ranges,
    gimli::DW_AT_entry_pc,
    gimli::DW_AT_stmt_list,
    gimli::DW_AT_sibling,
    gimli::DW_AT_producer,
    gimli::DW_AT_address_class,
    gimli::DW_AT_call_all_calls,
    gimli::DW_AT_GNU_all_call_sites,
    gimli::DW_AT_GNU_pubnames,
    gimli::DW_AT_dwo_name,
];

/// DWARF's number for the language, and AMD's earlier one. gdb would not take them for C++.
const HIP: [u16; 2] = [0x30, 0x8100];

/// `units` is one of [`Survey::batches`].
pub fn copy<'a>(
    units: Range<usize>,
    input: &Input<'a>,
    survey: &Survey<'a>,
    shared: &Shared,
    output: &mut write::Dwarf,
    tables: &mut Tables,
) {
    let reserve = |survey: &super::survey::UnitSurvey<'_>| {
        let mut unit = write::Unit::new(ENCODING, write::LineProgram::none());
        let root = unit.root();
        let ids =
            std::iter::once(root).chain(survey.entries.iter().skip(1).map(|_| unit.reserve()));
        let ids = ids.collect();
        (output.units.add(unit), ids)
    };
    let ids = survey.units[units.clone()].iter().map(reserve).collect();
    let types = Types::new(input);
    let mut copier = Copier {
        input,
        survey,
        shared,
        types,
        first: units.start,
        ids,
        output,
        tables,
        files: Vec::new(),
    };
    units.for_each(|unit| copier.unit(unit));
}

/// Makes a unit's root say what gdb needs to hear, whatever the compiler said.
pub fn finish_root(unit: &mut write::Unit, producer: &str, code: &[Range<u64>], shared: &Shared) {
    // Before version 13, gdb finds the end of a prologue by the line table only for clang.
    let producer = format!("clang version 15.0.0 (wavestub's shadow of: {producer})");
    let ranges = (!code.is_empty()).then(|| range_list(unit, code));
    let root = unit.get_mut(unit.root());
    root.set(gimli::DW_AT_producer, AttributeValue::String(producer.into()));
    // gdb 16 takes this for an entry point, so it must be in the code. Lists set their own base.
    let start = code.iter().map(|range| range.start).min().unwrap_or(0);
    root.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(start)));
    if let Some(ranges) = ranges {
        root.set(gimli::DW_AT_ranges, ranges);
    }
    builtins::add(unit, shared);
}

fn range_list(unit: &mut write::Unit, ranges: &[Range<u64>]) -> AttributeValue {
    let base = write::Range::BaseAddress { address: Address::Constant(0) };
    let pair = |range: &Range<u64>| write::Range::OffsetPair { begin: range.start, end: range.end };
    let list = std::iter::once(base).chain(ranges.iter().map(pair)).collect();
    AttributeValue::RangeListRef(unit.ranges.add(write::RangeList(list)))
}

struct Copier<'c, 'a> {
    input: &'c Input<'a>,
    survey: &'c Survey<'a>,
    shared: &'c Shared,
    types: Types<'c, 'a>,
    first: usize,
    /// For each unit from that one on, its copy and those of its surveyed entries.
    ids: Vec<(UnitId, Vec<UnitEntryId>)>,
    output: &'c mut write::Dwarf,
    tables: &'c mut Tables,
    /// The current unit's files, by their number in the input.
    files: Vec<Option<write::FileId>>,
}

/// An entry whose children are being copied.
#[derive(Clone)]
struct Parent {
    id: UnitEntryId,
    /// The code of the function that it is or is in.
    function: Option<Range<u64>>,
    /// The type that the innermost function around it returns, be that inlined or not.
    result: Option<Key>,
    /// The entry of the function that it is or is in.
    owner: Option<Key>,
}

impl Parent {
    fn outside_code(id: UnitEntryId) -> Self {
        Self { id, function: None, result: None, owner: None }
    }
}

impl<'a> Copier<'_, 'a> {
    fn unit(&mut self, unit: usize) {
        let (survey, unit_id) = (&self.survey.units[unit], self.ids[unit - self.first].0);
        let mut code = Vec::new();
        self.files.clear();
        // A type's unit borrows the line table of the code.
        let input = &self.input.units[unit];
        let is_type = matches!(input.header.type_(), gimli::UnitType::Type { .. });
        if let Some(program) = input.line_program.clone().filter(|_| !is_type) {
            let directory = input.comp_dir;
            let copy =
                lines::copy(self.input, program, directory, survey.is_optimized, self.tables);
            self.output.units.get_mut(unit_id).line_program = copy.program;
            (self.files, code) = (copy.files, copy.code);
        }

        let mut parents = Vec::<Parent>::new();
        let mut adopted = Vec::new();
        let mut cursor = self.input.units[unit].entries();
        while let Ok(Some(entry)) = cursor.next_dfs() {
            let key = Key { unit, offset: entry.offset() };
            let Some((_, id)) = self.id(key) else { continue };
            parents.truncate(entry.depth() as usize);
            let Some(parent) = parents.last() else {
                self.attributes(unit, entry, id);
                parents.push(Parent::outside_code(id));
                continue;
            };
            if let Some((_, function)) = self.shared.adoptive_parent(key).and_then(|f| self.id(f)) {
                adopted.push((entry.clone(), id, Parent::outside_code(function)));
                parents.push(parent.clone());
            } else {
                parents.push(self.entry(unit, entry, id, parent));
            }
        }
        for (entry, id, parent) in adopted {
            self.entry(unit, &entry, id, &parent);
        }
        finish_root(self.output.units.get_mut(unit_id), survey.producer, &code, self.shared);
    }

    fn id(&self, key: Key) -> Option<(UnitId, UnitEntryId)> {
        let index = self.survey.units[key.unit].entries.binary_search(&key.offset).ok()?;
        let (unit, entries) = self.ids.get(key.unit.checked_sub(self.first)?)?;
        Some((*unit, entries[index]))
    }

    fn reference(&self, from_unit: usize, key: Key) -> Option<AttributeValue> {
        Some(match self.id(key)? {
            (_, id) if key.unit == from_unit => AttributeValue::UnitRef(id),
            (other, id) => AttributeValue::DebugInfoRef(DebugInfoRef::Entry(other, id)),
        })
    }

    fn copy_of(&mut self, unit: usize) -> &mut write::Unit {
        self.output.units.get_mut(self.ids[unit - self.first].0)
    }

    fn entry(
        &mut self,
        unit: usize,
        entry: &Entry<'a>,
        id: UnitEntryId,
        parent: &Parent,
    ) -> Parent {
        if let Some(space) = pointers::space(self.input, unit, entry) {
            pointers::add_offset_type(self.copy_of(unit), id, space);
            return Parent::outside_code(id);
        }
        self.copy_of(unit).add_reserved(id, parent.id, entry.tag());
        let mut function = parent.function.clone();
        let is_top_level = parent.id == self.copy_of(unit).root();
        if is_top_level && self.is_builtin(unit, entry) {
            // Other entries may refer to it, so it stays, with nothing that gdb would look at.
            return Parent::outside_code(id);
        }
        self.attributes(unit, entry, id);
        self.undecorate(unit, entry, id);
        let origin = self.survey.block_origin(Key { unit, offset: entry.offset() });
        if let Some(origin) = origin.and_then(|origin| self.reference(unit, origin)) {
            self.copy_of(unit).get_mut(id).set(gimli::DW_AT_abstract_origin, origin);
        }
        let code = self.code(unit, entry, id).unwrap_or_else(|error| {
            self.tables.report("some scopes are left out", error);
            None
        });
        let code_is_missing = code.is_none();
        if entry.tag() == gimli::DW_TAG_subprogram {
            function = code;
            // clang keeps an inlined function's static variables in one that gdb complains of.
            if entry.attrs().is_empty() {
                let copy = self.copy_of(unit).get_mut(id);
                copy.set(gimli::DW_AT_name, AttributeValue::String("?".into()));
                copy.set(gimli::DW_AT_external, AttributeValue::FlagPresent);
            }
            if function.is_some() && !self.has_visible_result(unit, entry) {
                let unknown = AttributeValue::CallingConvention(gimli::DW_CC_nocall);
                self.copy_of(unit).get_mut(id).set(gimli::DW_AT_calling_convention, unknown);
            }
        }
        if code_is_missing && self.is_copy_of_owner(unit, entry, parent) {
            return parent.clone();
        }
        let (result, owner) = match entry.tag() {
            gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => {
                (self.input.type_of(unit, entry), Some(Key { unit, offset: entry.offset() }))
            }
            _ => (parent.result, parent.owner),
        };
        let this = Parent { id, function, result, owner };
        if let Some(location) = self.location(unit, entry, &this) {
            self.copy_of(unit).get_mut(id).set(gimli::DW_AT_location, location);
        }
        this
    }

    /// Intel's compiler of 2022 puts a kernel's `__local` variables in a call of itself, where gdb
    /// would not look.
    fn is_copy_of_owner(&self, unit: usize, entry: &Entry<'a>, parent: &Parent) -> bool {
        let origin = |unit, entry: &Entry<'a>| {
            self.input.follow(unit, entry.attr_value(gimli::DW_AT_abstract_origin)?)
        };
        let owners = || origin(parent.owner?.unit, &self.input.entry(parent.owner?)?);
        entry.tag() == gimli::DW_TAG_inlined_subroutine
            && parent.function.is_some()
            && origin(unit, entry).is_some_and(|own| Some(own) == owners())
    }

    /// gdb would name an entry after its symbol, even where that differs from the source.
    fn undecorate(&mut self, unit: usize, entry: &Entry<'a>, id: UnitEntryId) {
        const LINKAGE: [DwAt; 2] = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
        let has_symbol = LINKAGE.iter().any(|name| entry.has_attr(*name));
        let symbol = has_symbol.then(|| self.input.symbol(unit, entry)).flatten();
        let Some(name) = symbol.and_then(|symbol| self.input.code.source_name(symbol)) else {
            return;
        };
        let copy = self.copy_of(unit).get_mut(id);
        LINKAGE.into_iter().for_each(|name| copy.delete(name));
        copy.set(gimli::DW_AT_name, AttributeValue::String(image::unqualified(&name).into()));
    }

    fn is_builtin(&self, unit: usize, entry: &Entry<'a>) -> bool {
        entry.tag() == gimli::DW_TAG_variable
            && !entry.has_attr(gimli::DW_AT_specification)
            && self.input.text(unit, entry, gimli::DW_AT_name).is_some_and(builtins::is_builtin)
    }

    /// Copies an entry's addresses, and returns their hull.
    fn code(
        &mut self,
        unit: usize,
        entry: &Entry<'a>,
        id: UnitEntryId,
    ) -> Result<Option<Range<u64>>> {
        let low =
            |address| (gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(address)));
        let ranges = self.input.ranges(unit, entry)?;
        let attributes = match (&ranges[..], entry.attr_value(gimli::DW_AT_low_pc)) {
            ([], Some(value)) if entry.tag() == gimli::DW_TAG_label => {
                self.input.unit(unit).attr_address(value)?.map(low).into_iter().collect()
            }
            ([], _) => return Ok(None),
            ([range], _) => {
                let length = AttributeValue::Udata(range.end - range.start);
                vec![low(range.start), (gimli::DW_AT_high_pc, length)]
            }
            _ => vec![(gimli::DW_AT_ranges, range_list(self.copy_of(unit), &ranges))],
        };
        for (name, value) in attributes {
            self.copy_of(unit).get_mut(id).set(name, value);
        }
        Ok(ranges.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)))
    }

    /// Whether `finish` would show the right value, if any.
    fn has_visible_result(&mut self, unit: usize, function: &Entry<'a>) -> bool {
        if self.input.type_of(unit, function).is_none() {
            return true;
        }
        let shape = self.types.of(unit, function).and_then(|layout| layout.as_result());
        shape.is_some_and(|shape| self.input.code.returns_in_registers(&shape))
    }

    fn location(
        &mut self,
        unit: usize,
        entry: &Entry<'a>,
        this: &Parent,
    ) -> Option<AttributeValue> {
        if entry.tag() == gimli::DW_TAG_variable
            && let Some(location) = self.shared.location(Key { unit, offset: entry.offset() })
        {
            return Some(AttributeValue::Exprloc(location));
        }
        let (input, tables) = (self.input, &mut *self.tables);
        let (function, owner) = (this.function.clone(), this.owner);
        let mut translator = Translator { input, unit, entry, function, owner, tables };
        if entry.tag() == gimli::DW_TAG_subprogram {
            translator.record_frame_base();
        }
        // Intel's compiler leaves a global variable's place to its symbol.
        let is_bare = entry.tag() == gimli::DW_TAG_variable
            && entry.depth() == 1
            && !entry.has_attr(gimli::DW_AT_const_value)
            && !entry.has_attr(gimli::DW_AT_declaration);
        let nothing = is_bare.then(|| In::Exprloc(gimli::Expression(Reader::default())));
        let value = entry.attr_value(gimli::DW_AT_location).or(nothing)?;
        let layout = self.types.of(unit, entry);
        let may_be_result = input.type_of(unit, entry) == this.result;
        let output = self.output.units.get_mut(self.ids[unit - self.first].0);
        let location = translator.variable(value, layout.as_deref(), may_be_result, output)?;
        if let Some((pointer, _)) = layout.and_then(|layout| layout.narrow)
            && this.function.is_some()
        {
            let narrow = input.entry(pointer)?;
            let target = input.type_of(pointer.unit, &narrow);
            let target = target.and_then(|target| self.reference(unit, target));
            let generic = pointers::add_generic_type(self.copy_of(unit), narrow.tag(), target);
            let copy = self.copy_of(unit).get_mut(this.id);
            copy.set(gimli::DW_AT_type, AttributeValue::UnitRef(generic));
        }
        Some(location)
    }

    fn attributes(&mut self, unit: usize, entry: &Entry<'a>, id: UnitEntryId) {
        for attribute in entry.attrs() {
            if !DROPPED.contains(&attribute.name())
                && let Some(value) = self.value(unit, attribute)
            {
                self.copy_of(unit).get_mut(id).set(attribute.name(), value);
            }
        }
    }

    fn value(
        &mut self,
        unit: usize,
        attribute: &gimli::Attribute<Reader<'a>>,
    ) -> Option<AttributeValue> {
        let is_about_member = matches!(
            attribute.name(),
            gimli::DW_AT_data_member_location | gimli::DW_AT_vtable_elem_location
        );
        match attribute.value() {
            In::FileIndex(index) => {
                return Some(AttributeValue::FileIndex(Some((*self.files.get(index as usize)?)?)));
            }
            In::Language(language) if HIP.contains(&language.0) => {
                return Some(AttributeValue::Language(gimli::DW_LANG_C_plus_plus_14));
            }
            // gdb's OpenCL gets `&&` wrong, and cannot hand a condition to the server.
            In::Language(gimli::DW_LANG_OpenCL) => {
                return Some(AttributeValue::Language(gimli::DW_LANG_C99));
            }
            In::Exprloc(bytes) => {
                let expression = || AttributeValue::Exprloc(Expression::raw(bytes.0.to_vec()));
                return is_about_member.then(expression);
            }
            _ => {}
        }
        Some(match attribute.raw_value() {
            In::Data1(value) => AttributeValue::Data1(value),
            In::Data2(value) => AttributeValue::Data2(value),
            In::Data4(value) => AttributeValue::Data4(value),
            In::Data8(value) => AttributeValue::Data8(value),
            In::Data16(value) => AttributeValue::Block(value.to_le_bytes().into()),
            In::Sdata(value) => AttributeValue::Sdata(value),
            In::Udata(value) => AttributeValue::Udata(value),
            In::Flag(true) => AttributeValue::FlagPresent,
            In::Block(bytes) => AttributeValue::Block(bytes.to_vec()),
            value @ (In::UnitRef(_) | In::DebugInfoRef(_) | In::DebugTypesRef(_)) => {
                self.reference(unit, self.input.follow(unit, value)?)?
            }
            value => {
                let text = self.input.unit(unit).attr_string(value).ok()?;
                AttributeValue::StringRef(self.output.strings.add(text.slice()))
            }
        })
    }
}
