//! The first pass over the input: what must be known before any of it is copied.

use std::ops::Range;

use gimli::{Abbreviation, AttributeValue, DwTag, UnitOffset};

use super::draft::Id;
use super::input::{Entry, Input, Key, has};
use super::inventory::Inventory;
use super::numbering::Numbering;
use super::revisions::Revisions;
use super::tables::Tables;
use crate::isa::expression::{Op, Subject, Variable};
use crate::isa::{Detail, FastMap, FastSet, Result, Space};

/// gdb recurses on entries, so there has to be a limit.
const MAX_DEPTH: isize = 500;
pub const END_LEFT_OUT: &str = "the end of a compilation unit is left out";

#[derive(Default)]
pub struct Survey<'a> {
    /// What is known of each unit of the input.
    pub units: Vec<UnitSurvey<'a>>,
    /// How many entries there are to copy, and to add by revisions.
    pub count: u32,
    pub inventory: Inventory,
    pub revisions: Revisions<'a>,
    /// The variables that are, or may be, somewhere in shared memory. In order.
    pub unplaced: Vec<Unplaced>,
    /// The static variables of functions that the compiler has put at the top of their unit, in order.
    pub strays: Vec<Key>,
    /// For a function's abstract entry, the first address of each function that has a copy of it.
    pub copies: FastMap<Key, Vec<u64>>,
    /// The variables that have a copy in each copy of their function, and so are not static.
    automatic: Vec<Key>,
    /// Each variable of a function without code that is directly in a block, and that block. In
    /// order, as the look-ups mostly are: that suits the caches much better than a hash table.
    abstract_blocks: Vec<(Key, Key)>,
    /// Each copy of a block, with the original of each of its variables. In order too.
    block_samples: Vec<(Key, Key)>,
    has_variables: bool,
}

#[derive(Default)]
pub struct UnitSurvey<'a> {
    /// The numbers of the entries to copy.
    pub ids: Range<u32>,
    numbering: Numbering,
    pub producer: &'a str,
    pub is_optimized: bool,
    /// Whether the compiler has described its C++ as C.
    pub is_lowered: bool,
    hides_shared_variables: bool,
    /// The entries of functions that are inlined somewhere.
    pub abstract_functions: Vec<UnitOffset>,
}

pub struct Unplaced {
    pub key: Key,
    /// The function that declares the variable, if one does.
    pub function: Option<Key>,
    /// The variable's offset, if the compiler tells it.
    pub offset: Option<u64>,
    pub hints: Vec<u64>,
    /// False if this may as well be a variable that is optimized out.
    pub is_certain: bool,
}

/// What is known of the entries around the current one.
#[derive(Clone, Copy, Default)]
struct Scope {
    function: Option<Key>,
    /// The first address of the function with code that this is in.
    code: Option<u64>,
    /// The entry itself, if it is a lexical block.
    block: Option<Key>,
    /// Whether a static variable can still come: compilers list them before all others.
    may_have_statics: bool,
}

impl<'a> Survey<'a> {
    pub fn new(input: &Input<'a>, tables: &mut Tables) -> Self {
        let mut survey = Self::default();
        let is_optimized = input.code.is_optimized();
        let unsurveyed = || UnitSurvey { is_optimized, ..UnitSurvey::default() };
        survey.units.resize_with(input.units.len(), unsurveyed);
        for unit in 0..input.units.len() {
            let first = survey.count;
            if let Err(error) = survey.walk(input, unit) {
                tables.report(END_LEFT_OUT, error);
            }
            survey.units[unit].ids = first..survey.count;
        }
        let mut statics: FastSet<_> = survey.unplaced.iter().map(|one| one.key).collect();
        for key in &std::mem::take(&mut survey.automatic) {
            _ = statics.remove(key);
        }
        survey.unplaced.retain(|variable| statics.contains(&variable.key));
        survey.block_samples.sort_by_key(|(block, _)| *block);
        survey
    }

    pub fn detail(&self, has_lines: bool) -> Detail {
        match (has_lines, self.has_variables) {
            (false, _) => Detail::None,
            (true, false) => Detail::Lines,
            _ if self.units.iter().any(|unit| unit.is_optimized) => Detail::Optimized,
            _ => Detail::Full,
        }
    }

    /// What an entry is called in the shadow, unless it is left out.
    pub fn id(&self, key: Key) -> Option<Id> {
        self.units[key.unit].numbering.get(key.offset)
    }

    pub fn is_stray(&self, key: Key) -> bool {
        self.strays.binary_search(&key).is_ok()
    }

    /// What a block is a copy of. clang does not say, and gdb then lists its variables twice.
    pub fn block_origin(&self, block: Key) -> Option<Key> {
        let find = |pairs: &[(Key, Key)], key| {
            let (found, value) = *pairs[..pairs.partition_point(|pair| pair.0 <= key)].last()?;
            (found == key).then_some(value)
        };
        find(&self.abstract_blocks, find(&self.block_samples, block)?)
    }

    fn walk(&mut self, input: &Input<'a>, unit: usize) -> Result<()> {
        let mut entries = input.units[unit].entries_raw(None)?;
        let (mut scopes, mut root) = (Vec::<Scope>::new(), Scope::default());
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            if depth <= 0 && offset != input.root(unit).offset {
                break;
            }
            let Some(kind) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(kind.attributes())?;
            // The children of an entry that is left out find no scope, and are left out too.
            scopes.truncate(depth as usize);
            if scopes.len() < depth as usize || depth > MAX_DEPTH || is_useless(kind.tag()) {
                continue;
            }
            self.units[unit].numbering.push(offset, Id(self.count));
            self.count += 1;
            let is_lowered = self.units[unit].is_lowered;
            self.inventory.note(Key { unit, offset }, kind, depth as usize, is_lowered);
            let outer = scopes.last_mut().unwrap_or(&mut root);
            let scope = self.visit(input, Key { unit, offset }, kind, depth, outer)?;
            if kind.has_children() {
                scopes.push(scope);
            }
        }
        Ok(())
    }

    /// Returns the scope of the entry's children. Most entries are known well enough by their kind.
    fn visit(
        &mut self,
        input: &Input<'a>,
        key: Key,
        kind: &Abbreviation,
        depth: isize,
        outer: &mut Scope,
    ) -> Result<Scope> {
        let unit = key.unit;
        let mut inner = Scope { may_have_statics: false, block: None, ..*outer };
        match kind.tag() {
            gimli::DW_TAG_compile_unit => {
                let (survey, producer) = (&mut self.units[unit], input.producer(unit));
                survey.producer = producer;
                survey.is_lowered = input.code.lowers_to_c(producer);
                survey.hides_shared_variables = input.code.hides_shared_variables(producer);
                inner.may_have_statics = true;
            }
            gimli::DW_TAG_namespace | gimli::DW_TAG_lexical_block => {
                inner.block = Some(key).filter(|_| outer.function.is_some());
                inner.may_have_statics = outer.function.is_none() || !self.units[unit].is_optimized;
            }
            gimli::DW_TAG_subprogram if !has(kind, gimli::DW_AT_declaration) => {
                let (entry, mut ranges) = (&input.units[unit].entry(key.offset)?, Vec::new());
                let is_read = input.ranges(unit, entry, &mut ranges).is_ok();
                let code = ranges.first().filter(|_| is_read).map(|range| range.start);
                inner = Scope { function: Some(key), code, block: None, may_have_statics: true };
                self.note_function(input, key, entry, code);
            }
            gimli::DW_TAG_inlined_subroutine => self.note_copy(input, key, outer.code),
            gimli::DW_TAG_formal_parameter => {
                self.has_variables = true;
                outer.may_have_statics = false;
            }
            gimli::DW_TAG_variable => {
                self.has_variables = true;
                if depth == 1 && input.symbol(key).is_some_and(|it| it.starts_with("_ZZ")) {
                    self.strays.push(key);
                }
                let origin =
                    has(kind, gimli::DW_AT_abstract_origin).then(|| input.origin(key)).flatten();
                self.automatic.extend(origin);
                self.block_samples.extend(outer.block.zip(origin));
                let abstract_block = outer.block.filter(|_| outer.code.is_none());
                self.abstract_blocks.extend(abstract_block.map(|block| (key, block)));
                self.note_variable(input, key, kind, *outer);
            }
            _ => {}
        }
        Ok(inner)
    }

    fn note_function(&mut self, input: &Input<'a>, key: Key, entry: &Entry<'a>, code: Option<u64>) {
        let unit = &mut self.units[key.unit];
        // clang describes a function's calls only when it optimizes.
        unit.is_optimized |= entry.has_attr(gimli::DW_AT_call_all_calls)
            || entry.has_attr(gimli::DW_AT_GNU_all_call_sites);
        if entry.has_attr(gimli::DW_AT_inline) {
            unit.abstract_functions.push(key.offset);
        }
        self.note_copy(input, key, code);
    }

    fn note_copy(&mut self, input: &Input<'a>, key: Key, code: Option<u64>) {
        let Some(code) = code else { return };
        let copies = self.copies.entry(input.origin(key).unwrap_or(key)).or_default();
        if copies.last() != Some(&code) {
            copies.push(code);
        }
    }

    fn note_variable(&mut self, input: &Input<'a>, key: Key, kind: &Abbreviation, scope: Scope) {
        let own = |name| has(kind, name).then(|| input.attribute(key, name)).flatten();
        let (mut offset, mut hints) = (None, Vec::new());
        let is_certain = match own(gimli::DW_AT_location).map(|it| it.value()) {
            Some(AttributeValue::Exprloc(bytes)) => {
                let address_class = own(gimli::DW_AT_address_class).and_then(|it| it.udata_value());
                let subject = Subject::Variable(Variable { address_class, ..Variable::default() });
                match input.meaning(key.unit, bytes.0, &subject).as_deref() {
                    Ok([stated @ .., Op::SomewhereShared]) => {
                        let hint =
                            |op: &Op| if let Op::Constant(at) = op { Some(*at) } else { None };
                        hints.extend(stated.iter().filter_map(hint));
                    }
                    Ok([Op::Constant(at), Op::InSpace(Space::Shared)]) => offset = Some(*at),
                    _ => return,
                }
                true
            }
            None if scope.may_have_statics
                && self.units[key.unit].hides_shared_variables
                && ![
                    gimli::DW_AT_const_value,
                    gimli::DW_AT_declaration,
                    gimli::DW_AT_abstract_origin,
                ]
                .into_iter()
                .any(|name| has(kind, name)) =>
            {
                false
            }
            _ => return,
        };
        self.unplaced.push(Unplaced { key, function: scope.function, offset, hints, is_certain });
    }
}

/// Call sites serve only to find values that GPU registers had on entry, which gdb could not do.
/// It complains of the packs that list a template's arguments. Procedures serve only the
/// expressions for the places of inactive lanes.
fn is_useless(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_call_site
            | gimli::DW_TAG_GNU_call_site
            | gimli::DW_TAG_dwarf_procedure
            | gimli::DW_TAG_GNU_template_parameter_pack
            | gimli::DW_TAG_GNU_template_template_param
    )
}
