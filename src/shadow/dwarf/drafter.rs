//! Makes the copy of one entry, changing what gdb could not use.

use std::ops::Range;

use gimli::{Abbreviation, AttributeValue as In, DwAt, DwTag};

use super::attributes::Attributes;
use super::draft::{Draft, Value};
use super::input::{Entry, Input, Key, Reader};
use super::locations::Translator;
use super::output::Output;
use super::shared::Shared;
use super::survey::Survey;
use super::types::Types;
use super::{Tables, builtins, pointers};
use crate::isa::{Result, image};

const LINKAGE: [DwAt; 2] = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
const PLACES: [DwAt; 3] = [gimli::DW_AT_low_pc, gimli::DW_AT_ranges, gimli::DW_AT_location];

/// Serves one unit.
pub struct Drafter<'c, 'i, 'a> {
    pub input: &'i Input<'a>,
    pub survey: &'c Survey<'a>,
    pub shared: &'c Shared,
    pub unit: usize,
    pub attributes: Attributes<'c, 'a>,
    pub types: &'c mut Types<'i, 'a>,
    pub output: &'c mut Output,
    pub tables: &'c mut Tables,
    /// The copy of the current entry.
    pub draft: Draft,
    /// Those of its attributes that are not to be copied.
    pub replaced: Vec<DwAt>,
}

/// What an entry is in.
#[derive(Clone, Default)]
pub struct Scope {
    /// Whether that is the unit itself.
    is_top_level: bool,
    /// The code of the function.
    function: Option<Range<u64>>,
    /// The type that the innermost function returns, be that inlined or not.
    result: Option<Key>,
    /// The entry of that function.
    owner: Option<Key>,
}

impl Scope {
    pub fn top_level() -> Self {
        Self { is_top_level: true, ..Self::default() }
    }

    /// That within an entry, as far as its tag tells.
    pub fn inside(&self, key: Key, tag: DwTag) -> Self {
        match tag {
            gimli::DW_TAG_subprogram => Self { owner: Some(key), ..Self::default() },
            _ => Self { is_top_level: false, ..self.clone() },
        }
    }
}

impl<'a> Drafter<'_, '_, 'a> {
    /// Whether [`Attributes::pass`] is all that such entries need. That goes for most: types, and
    /// their members.
    pub fn is_plain(&self, kind: &Abbreviation) -> bool {
        let mut names = kind.attributes().iter().map(|attribute| attribute.name());
        let is_plain = match kind.tag() {
            gimli::DW_TAG_subprogram => names.clone().any(|name| name == gimli::DW_AT_declaration),
            gimli::DW_TAG_variable
            | gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_namespace
            | gimli::DW_TAG_inlined_subroutine => false,
            tag => !pointers::is_pointer(tag),
        };
        let is_decorated = |name| LINKAGE.contains(&name) && self.input.code.decorates_symbols();
        is_plain && !names.any(|name| PLACES.contains(&name) || is_decorated(name))
    }

    /// Makes the draft. Returns the scope of the entry's children, unless it is not to keep them.
    pub fn describe(&mut self, entry: &Entry<'a>, outer: &Scope) -> Option<Scope> {
        self.draft.restart(entry.tag());
        if outer.is_top_level && self.is_builtin(entry) {
            // Other entries may refer to it, so it stays, with nothing that gdb would look at.
            return Some(Scope::default());
        }
        self.replaced.clear();
        let scope = self.amend(entry, outer);
        self.attributes.copy(entry, &self.replaced, &mut self.draft);
        scope
    }

    /// Gives the draft the attributes that differ from the entry's.
    fn amend(&mut self, entry: &Entry<'a>, outer: &Scope) -> Option<Scope> {
        let key = Key { unit: self.unit, offset: entry.offset() };
        self.undecorate(entry);
        if matches!(entry.tag(), gimli::DW_TAG_lexical_block | gimli::DW_TAG_namespace)
            && let Some(origin) = self.survey.block_origin(key)
            && let Some(origin) = self.attributes.reference(origin)
        {
            self.replace(gimli::DW_AT_abstract_origin, origin);
        }
        let code = self.code(entry).unwrap_or_else(|error| {
            self.tables.report("some scopes are left out", error);
            None
        });
        if code.is_none() && self.is_copy_of_owner(entry, outer) {
            return None;
        }
        let mut scope = outer.inside(key, entry.tag());
        if entry.tag() == gimli::DW_TAG_subprogram {
            scope.function = code;
            // clang keeps an inlined function's static variables in one that gdb complains of.
            if entry.attrs().is_empty() {
                self.replace(gimli::DW_AT_name, Value::Text(b"?"));
                self.replace(gimli::DW_AT_external, Value::True);
            }
            if scope.function.is_some() && !self.has_visible_result(entry) {
                self.replace(gimli::DW_AT_calling_convention, Value::Data1(gimli::DW_CC_nocall.0));
            }
        }
        if matches!(entry.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine) {
            (scope.owner, scope.result) = (Some(key), self.input.type_of(self.unit, entry));
        }
        if let Some(location) = self.location(entry, &scope) {
            self.draft.add(gimli::DW_AT_location, location);
        }
        Some(scope)
    }

    fn replace(&mut self, name: DwAt, value: Value<'_>) {
        self.draft.add(name, value);
        self.replaced.push(name);
    }

    /// Intel's compiler of 2022 puts a kernel's `__local` variables in a call of itself, where gdb
    /// would not look.
    fn is_copy_of_owner(&self, entry: &Entry<'a>, outer: &Scope) -> bool {
        let origin = |unit, entry: &Entry<'a>| {
            self.input.follow(unit, entry.attr_value(gimli::DW_AT_abstract_origin)?)
        };
        let owners = || origin(outer.owner?.unit, &self.input.entry(outer.owner?)?);
        entry.tag() == gimli::DW_TAG_inlined_subroutine
            && outer.function.is_some()
            && origin(self.unit, entry).is_some_and(|own| Some(own) == owners())
    }

    /// gdb would name an entry after its symbol, even where that differs from the source.
    fn undecorate(&mut self, entry: &Entry<'a>) {
        let has_symbol = LINKAGE.iter().any(|name| entry.has_attr(*name));
        let symbol = has_symbol.then(|| self.input.symbol(self.unit, entry)).flatten();
        if let Some(name) = symbol.and_then(|symbol| self.input.code.source_name(symbol)) {
            self.replaced.extend(LINKAGE);
            self.replace(gimli::DW_AT_name, Value::Text(image::unqualified(&name).as_bytes()));
        }
    }

    fn is_builtin(&self, entry: &Entry<'a>) -> bool {
        let name = || self.input.text(self.unit, entry, gimli::DW_AT_name);
        entry.tag() == gimli::DW_TAG_variable
            && !entry.has_attr(gimli::DW_AT_specification)
            && name().is_some_and(builtins::is_builtin)
    }

    /// Copies an entry's addresses, and returns their hull.
    fn code(&mut self, entry: &Entry<'a>) -> Result<Option<Range<u64>>> {
        let ranges = self.input.ranges(self.unit, entry)?;
        match &ranges[..] {
            [] if entry.tag() == gimli::DW_TAG_label => {
                if let Some(value) = entry.attr_value(gimli::DW_AT_low_pc)
                    && let Some(address) = self.input.unit(self.unit).attr_address(value)?
                {
                    self.draft.add(gimli::DW_AT_low_pc, Value::Address(address));
                }
            }
            [] => {}
            [range] => {
                self.draft.add(gimli::DW_AT_low_pc, Value::Address(range.start));
                self.draft.add(gimli::DW_AT_high_pc, Value::Unsigned(range.end - range.start));
            }
            _ => self.draft.add(gimli::DW_AT_ranges, self.output.range_list(&ranges)),
        }
        Ok(ranges.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)))
    }

    /// Whether `finish` would show the right value, if any.
    fn has_visible_result(&mut self, function: &Entry<'a>) -> bool {
        if self.input.type_of(self.unit, function).is_none() {
            return true;
        }
        let shape = self.types.of(self.unit, function).and_then(|layout| layout.as_result());
        shape.is_some_and(|shape| self.input.code.returns_in_registers(&shape))
    }

    fn location(&mut self, entry: &Entry<'a>, scope: &Scope) -> Option<Value<'static>> {
        if entry.tag() == gimli::DW_TAG_variable
            && let Some(location) =
                self.shared.location(Key { unit: self.unit, offset: entry.offset() })
        {
            return Some(Value::Expression(location));
        }
        let (input, unit, tables) = (self.input, self.unit, &mut *self.tables);
        let (function, owner) = (scope.function.clone(), scope.owner);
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
        let stated_type = input.type_of(unit, entry);
        let layout = stated_type.and_then(|key| self.types.layout(key));
        let may_be_result = stated_type == scope.result;
        let location = translator.variable(value, layout.as_deref(), may_be_result, self.output)?;
        if let Some((pointer, _)) = layout.and_then(|layout| layout.narrow)
            && scope.function.is_some()
        {
            let narrow = input.entry(pointer)?;
            let target = input.type_of(pointer.unit, &narrow);
            let target = target.and_then(|target| self.attributes.reference(target));
            let generic = self.output.new_id();
            self.output.postpone(generic, pointers::generic_type(narrow.tag(), target));
            self.replace(gimli::DW_AT_type, Value::Near(generic));
        }
        Some(location)
    }
}
