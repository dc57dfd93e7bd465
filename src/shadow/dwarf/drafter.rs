//! Makes the copy of one entry, changing what gdb could not use.

use std::ops::Range;

use gimli::{Abbreviation, AttributeValue as In, DwAt, DwTag};

use super::attributes::Attributes;
use super::draft::{Draft, Value};
use super::input::{Entry, Input, Key, Reader, has, number};
use super::locations::{self, Locations};
use super::methods::Methods;
use super::output::Output;
use super::results::{self, Results};
use super::shared::Shared;
use super::survey::Survey;
use super::tables::Tables;
use super::translation::Site;
use super::types::Types;
use super::{builtins, declarations, numbers, pointers, signatures};
use crate::isa::expression::{Kind, Variable};
use crate::isa::{Result, image};
use crate::shadow::bytecode::Expression;

const LINKAGE: [DwAt; 2] = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
const PLACES: [DwAt; 3] = [gimli::DW_AT_low_pc, gimli::DW_AT_ranges, gimli::DW_AT_location];

/// Serves one unit.
pub struct Drafter<'c, 'i, 'p, 'a> {
    pub input: &'i Input<'a>,
    pub survey: &'c Survey<'a>,
    pub shared: &'c Shared,
    pub unit: usize,
    pub attributes: Attributes<'c, 'a>,
    pub types: &'c mut Types<'i, 'a>,
    pub locations: &'c mut Locations<'i, 'p, 'a>,
    pub methods: &'c mut Methods<'a>,
    pub results: &'c mut Results<'i, 'a>,
    pub output: &'c mut Output,
    pub tables: &'c mut Tables,
    /// The copy of the current entry.
    pub draft: Draft,
    /// The entry's attributes that are not to be copied.
    pub replaced: Vec<DwAt>,
    /// The entry's code.
    pub ranges: Vec<Range<u64>>,
    /// The parameters of the function that has the latest signature.
    pub parameters: Vec<Key>,
}

/// What an entry is in.
#[derive(Clone, Default)]
pub struct Scope {
    /// Whether that is the unit itself.
    is_top_level: bool,
    /// The code of the function.
    function: Option<Range<u64>>,
    /// The entry of the innermost function, be that inlined or not.
    owner: Option<Key>,
}

impl Scope {
    pub fn top_level() -> Self {
        Self { is_top_level: true, ..Self::default() }
    }

    /// The scope within an entry, as far as its tag tells.
    pub fn inside(&self, key: Key, tag: DwTag) -> Self {
        match tag {
            gimli::DW_TAG_subprogram => Self { owner: Some(key), ..Self::default() },
            gimli::DW_TAG_inlined_subroutine => {
                Self { is_top_level: false, owner: Some(key), ..self.clone() }
            }
            _ => Self { is_top_level: false, ..self.clone() },
        }
    }
}

impl<'a> Drafter<'_, '_, '_, 'a> {
    /// Whether [`Attributes::pass`] is all that such entries need. That goes for most: types, and
    /// their members.
    pub fn is_plain(&self, kind: &Abbreviation) -> bool {
        let mut names = kind.attributes().iter().map(|attribute| attribute.name());
        let is_plain = match kind.tag() {
            gimli::DW_TAG_subprogram => has(kind, gimli::DW_AT_declaration),
            gimli::DW_TAG_variable
            | gimli::DW_TAG_lexical_block
            | gimli::DW_TAG_namespace
            | gimli::DW_TAG_inlined_subroutine => false,
            tag => !pointers::is_pointer(tag),
        };
        let is_decorated = |name| LINKAGE.contains(&name) && self.input.has_decorated_symbols;
        is_plain && !names.any(|name| PLACES.contains(&name) || is_decorated(name))
    }

    /// Makes the draft. Returns the scope of the entry's children, unless it is not to keep them.
    pub fn describe(&mut self, entry: &Entry<'a>, outer: &Scope) -> Option<Scope> {
        let key = Key { unit: self.unit, offset: entry.offset() };
        self.draft.restart(entry.tag());
        if outer.is_top_level && self.is_builtin(key, entry) {
            // Other entries may refer to it, so it stays, with nothing that gdb would look at.
            return Some(Scope::default());
        }
        self.replaced.clear();
        if let Some(revision) = self.survey.revisions.of(key) {
            revision.start(&mut self.draft, &mut self.replaced);
        }
        let scope = self.amend(key, entry, outer);
        self.attributes.copy(entry, &self.replaced, &mut self.draft);
        scope
    }

    /// Gives the draft the attributes that differ from the entry's.
    fn amend(&mut self, key: Key, entry: &Entry<'a>, outer: &Scope) -> Option<Scope> {
        if self.input.has_decorated_symbols {
            self.undecorate(key, entry);
        }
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
        if code.is_none() && self.is_copy_of_owner(key, entry.tag(), outer) {
            return None;
        }
        let mut scope = outer.inside(key, entry.tag());
        if scope.owner == Some(key) && entry.has_children() {
            self.methods.enter(self.input, key, code.is_some(), self.shared.adopted_by(key));
        }
        if entry.tag() == gimli::DW_TAG_subprogram {
            scope.function = code;
            if numbers::is_bfloat16_in_symbol(self.input, key) {
                self.replaced.extend(LINKAGE);
            }
            // gdb calls no function whose result has nvcc's kind of `void`.
            if results::stated_type(self.input, key).is_none() {
                self.replaced.push(gimli::DW_AT_type);
            }
            // clang keeps an inlined function's static variables in one that gdb complains of.
            if entry.attrs().is_empty() {
                self.replace(gimli::DW_AT_name, Value::Text(b"?"));
                self.replace(gimli::DW_AT_external, Value::True);
            }
            if let Some(code) = scope.function.clone() {
                let (attributes, output) = (&self.attributes, &mut *self.output);
                for (name, value) in self.results.amend(key, &code, attributes, output, self.tables)
                {
                    self.replace(name, value);
                }
                self.note_signature(key, code.start);
                self.locations.arguments.enter(key, &code, self.tables);
                locations::record_frame_base(self.input, self.unit, entry, code, self.tables);
            }
        }
        if let Some(location) = self.location(key, entry, &scope) {
            if entry.tag() == gimli::DW_TAG_formal_parameter {
                self.methods.note_parameter(self.input, key, &location);
            }
            let location = self.past_reference(key, &location).unwrap_or(location);
            self.draft.add(gimli::DW_AT_location, location);
            if self.replaced.contains(&gimli::DW_AT_type) {
                self.note_substitute(key);
            }
        }
        Some(scope)
    }

    fn note_signature(&mut self, function: Key, entry: u64) {
        let (is_optimized, shapes) =
            (self.survey.units[self.unit].is_optimized, &mut self.results.shapes);
        let found = signatures::of(self.input, (function, entry), is_optimized, shapes, self.types);
        if let Some((signature, parameters)) = found {
            self.tables.signatures.push(signature);
            self.parameters = parameters;
        }
    }

    /// Takes in that a variable has got another type, in case it is a parameter.
    fn note_substitute(&mut self, key: Key) {
        let index = self.parameters.iter().position(|parameter| *parameter == key);
        if let Some((index, signature)) = index.zip(self.tables.signatures.last_mut()) {
            signature.parameters[index].substitute = Some(signatures::substitute(self.input, key));
        }
    }

    /// Gives a variable the type of what it refers to, if that is better, and returns its place.
    fn past_reference(&mut self, key: Key, location: &Value<'_>) -> Option<Value<'static>> {
        let referent = self.types.of(key)?.referent?;
        let shown_type = self.attributes.reference(referent)?;
        let location = self.output.follow(location, &Expression::default())?;
        self.replace(gimli::DW_AT_type, shown_type);
        Some(location)
    }

    fn replace(&mut self, name: DwAt, value: Value<'_>) {
        self.draft.add(name, value);
        self.replaced.push(name);
    }

    /// Intel's compiler of 2022 puts a kernel's `__local` variables in a call of itself, where gdb
    /// would not look.
    fn is_copy_of_owner(&self, key: Key, tag: DwTag, outer: &Scope) -> bool {
        let owners = || self.input.origin(outer.owner?);
        tag == gimli::DW_TAG_inlined_subroutine
            && outer.function.is_some()
            && self.input.origin(key).is_some_and(|own| Some(own) == owners())
    }

    /// gdb would name an entry after its symbol, even where that differs from the source.
    fn undecorate(&mut self, key: Key, entry: &Entry<'a>) {
        let has_symbol = LINKAGE.iter().any(|name| entry.has_attr(*name));
        let symbol = has_symbol.then(|| self.input.symbol(key)).flatten();
        if let Some(name) = symbol.and_then(|symbol| self.input.code.source_name(symbol)) {
            self.replaced.extend(LINKAGE);
            self.replace(gimli::DW_AT_name, Value::Text(image::unqualified(&name).as_bytes()));
        } else if let Some(plain) = symbol.map(image::plain_symbol).filter(|it| Some(*it) != symbol)
        {
            self.replaced.extend(LINKAGE.into_iter().chain([gimli::DW_AT_external]));
            self.draft.add(gimli::DW_AT_linkage_name, Value::Text(plain.as_bytes()));
        }
    }

    fn is_builtin(&self, key: Key, entry: &Entry<'a>) -> bool {
        let name = || self.input.text(key, gimli::DW_AT_name);
        entry.tag() == gimli::DW_TAG_variable
            && !entry.has_attr(gimli::DW_AT_specification)
            && name().is_some_and(builtins::is_builtin)
    }

    /// Copies an entry's addresses, and returns their hull.
    fn code(&mut self, entry: &Entry<'a>) -> Result<Option<Range<u64>>> {
        if !entry.has_attr(gimli::DW_AT_low_pc) && !entry.has_attr(gimli::DW_AT_ranges) {
            return Ok(None);
        }
        self.input.ranges(self.unit, entry, &mut self.ranges)?;
        match &self.ranges[..] {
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
            ranges => self.draft.add(gimli::DW_AT_ranges, self.output.range_list(ranges)),
        }
        if entry.tag() == gimli::DW_TAG_inlined_subroutine {
            self.tables.inlined.add(self.input.code, &self.ranges);
        }
        Ok(self.ranges.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)))
    }

    fn location(&mut self, key: Key, entry: &Entry<'a>, scope: &Scope) -> Option<Value<'static>> {
        let is_variable = entry.tag() == gimli::DW_TAG_variable;
        if is_variable && let Some(location) = self.shared.location(key) {
            return Some(Value::Expression(location));
        }
        // An ISA may take the empty expression to mean that a global is where its symbol is.
        let is_bare = is_variable
            && entry.depth() == 1
            && !entry.has_attr(gimli::DW_AT_const_value)
            && !entry.has_attr(gimli::DW_AT_declaration);
        let is_bare = is_bare || self.locations.arguments.has(key);
        let nothing = is_bare.then(|| In::Exprloc(gimli::Expression(Reader::default())));
        let value = entry.attr_value(gimli::DW_AT_location).or(nothing)?;
        let (site, pointer) = self.site(key, entry, scope);
        let is_widened = site.widened.is_some();
        let location = self.locations.variable(site, value, self.output, self.tables)?;
        if is_widened {
            let float = self.output.new_id();
            self.output.postpone(float, numbers::widened_type(self.input, key));
            self.replace(gimli::DW_AT_type, Value::Near(float));
        }
        if let Some(pointer) = pointer.filter(|_| scope.function.is_some()) {
            let tag = self.input.entry(pointer)?.tag();
            let target = self.input.type_of(pointer).and_then(|it| self.attributes.reference(it));
            let generic = self.output.new_id();
            self.output.postpone(generic, pointers::generic_type(tag, target));
            self.replace(gimli::DW_AT_type, Value::Near(generic));
        }
        Some(location)
    }

    /// What a variable's location depends on, and its type if that is a pointer of 32 bits.
    fn site(&mut self, key: Key, entry: &Entry<'a>, scope: &Scope) -> (Site, Option<Key>) {
        let stated_type = self.input.type_of(key);
        let layout = stated_type.and_then(|key| self.types.layout(key));
        let (pointer, narrow) = layout.as_ref().and_then(|layout| layout.narrow).unzip();
        let function = scope.function.as_ref();
        let may_be_small_float =
            layout.as_ref().is_none_or(|it| it.size <= 4 && it.kind != Kind::Integer);
        let widened = function.and(stated_type).filter(|_| may_be_small_float);
        let widened = widened.and_then(|key| numbers::widened(self.input, key));
        if layout.is_none() && widened.is_none() {
            self.tables.lacks_classes |=
                stated_type.is_some_and(|key| declarations::is_undefined(self.input, key));
        }
        let pointers = layout.as_ref().and_then(|layout| layout.pointers.clone());
        let variable = Variable {
            size: layout.as_ref().map(|layout| layout.size),
            kind: layout.map(|layout| layout.kind).unwrap_or_default(),
            is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
            may_be_result: stated_type == scope.owner.and_then(|owner| self.input.type_of(owner)),
            address_class: number(entry, gimli::DW_AT_address_class),
            frame_register: function.and_then(|code| locations::frame_register(code, self.tables)),
            body: function.map(|code| self.tables.body(code.start)),
            is_narrow: narrow.is_some(),
        };
        let function = function.cloned();
        (Site { key, variable, owner: scope.owner, function, narrow, widened, pointers }, pointer)
    }
}
