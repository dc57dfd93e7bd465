//! Finds the shared variables, and has the ISA place them in each kernel.

use std::collections::{HashMap, HashSet, VecDeque};

use object::{Object, ObjectSymbol};

use super::builtins::is_builtin;
use super::input::{Input, Key};
use super::survey::{Survey, Unplaced};
use super::symbols::{encoding, local_symbol};
use super::tables::Tables;
use super::types::{Types, declared_alignment};
use crate::isa::image::{Elf, demangle, plain_symbol};
use crate::isa::{FastMap, SharedVariable};
use crate::shadow::bytecode::Expression;
use crate::shadow::window::{MAX_SHARED_SLOTS, Window};

/// The slot for the start of dynamic shared memory. Those of variables follow it.
pub const DYNAMIC_SLOT: usize = 0;
/// The slot for the end of dynamic shared memory.
pub const END_SLOT: usize = MAX_SHARED_SLOTS - 1;
const MAX_VARIABLES: usize = END_SLOT - 1;

pub struct Shared {
    stamp: u32,
    /// Each variable that some kernel is known to have, with its slot. In order.
    slots: Vec<(Key, usize)>,
    /// The function in which to show a variable that the compiler left somewhere else.
    adopted: FastMap<Key, Key>,
    /// The stray variables that each function has adopted, in order.
    adopters: FastMap<Key, Vec<Key>>,
}

/// What the search has for the tables.
#[derive(Default)]
pub struct Placements {
    /// See [`Tables::shared`].
    offsets: FastMap<(u64, usize), u64>,
    /// What is left out, and why.
    problems: Vec<(String, String)>,
}

impl Placements {
    pub fn record(self, tables: &mut Tables) {
        tables.shared = self.offsets;
        for (what, why) in &self.problems {
            tables.report(what, why);
        }
    }
}

impl Shared {
    pub fn new<'a>(
        input: &Input<'a>,
        survey: &Survey<'a>,
        file: &Elf<'_>,
        stamp: u32,
    ) -> (Self, Placements) {
        let (mut describer, mut placements) =
            (Describer::new(input, survey, file), Placements::default());
        let mut described = (survey.unplaced.iter())
            .filter_map(|unplaced| Some((unplaced.key, describer.describe(unplaced)?)));
        let (keys, variables): (Vec<_>, Vec<_>) = described.by_ref().take(MAX_VARIABLES).unzip();
        if described.next().is_some() {
            let why = format!("there are over {MAX_VARIABLES}; build fewer files with -g");
            placements.problems.push(("some __shared__ variables are left out".into(), why));
        }
        let producer = keys.first().map_or("", |key| survey.units[key.unit].producer);
        let mut is_placed = vec![false; keys.len()];
        for layout in input.code.shared_layouts(producer, &variables) {
            let kernel = layout.kernel;
            placements.offsets.extend(layout.dynamic.map(|start| ((kernel, DYNAMIC_SLOT), start)));
            for (index, offset) in layout.offsets {
                is_placed[index] = true;
                placements.offsets.insert((kernel, index + 1), offset);
            }
            if let Some(why) = layout.problem {
                let name = input.code.function_at(kernel).map(|kernel| demangle(&kernel.symbol));
                let what =
                    format!("__shared__ variables of {} are left out", name.unwrap_or_default());
                placements.problems.push((what, why));
            }
        }
        let slots = keys.into_iter().zip(1..).filter(|(_, slot)| is_placed[slot - 1]).collect();
        let (mut adopted, mut adopters) = (describer.adopted, FastMap::<_, Vec<_>>::default());
        adopted.retain(|_, function| survey.id(*function).is_some());
        for (variable, function) in &adopted {
            adopters.entry(*function).or_default().push(*variable);
        }
        adopters.values_mut().for_each(|variables| variables.sort());
        (Self { stamp, slots, adopted, adopters }, placements)
    }

    /// The expression has no registers, so that a watchpoint on it outlives the frame.
    pub fn location(&self, key: Key) -> Option<Expression> {
        let index = self.slots.binary_search_by_key(&key, |(key, _)| *key).ok()?;
        let mut expression = slot_location(self.stamp, self.slots[index].1);
        expression.op(gimli::DW_OP_deref);
        Some(expression)
    }

    /// The location of a pointer to the start of dynamic shared memory.
    pub fn dynamic_pointer(&self) -> Expression {
        slot_location(self.stamp, DYNAMIC_SLOT)
    }

    /// Whether a variable is to be moved to a function of its unit.
    pub fn is_adopted(&self, variable: Key) -> bool {
        self.adopted.contains_key(&variable)
    }

    pub fn adopted_by(&self, function: Key) -> &[Key] {
        self.adopters.get(&function).map_or(&[], Vec::as_slice)
    }
}

pub fn slot_location(stamp: u32, slot: usize) -> Expression {
    let mut expression = Expression::default();
    expression.constant(Window::shared_slot(stamp, slot).address());
    expression
}

/// Gathers what the layout depends on.
struct Describer<'i, 'a> {
    input: &'i Input<'a>,
    survey: &'i Survey<'a>,
    types: Types<'i, 'a>,
    /// How many variables have been given each symbol.
    taken: FastMap<String, usize>,
    /// By a variable's name, the inlined functions that declare one of that name, in order.
    inlined_owners: HashMap<&'a str, VecDeque<Key>>,
    adopted: FastMap<Key, Key>,
}

impl<'i, 'a> Describer<'i, 'a> {
    fn new(input: &'i Input<'a>, survey: &'i Survey<'a>, file: &Elf<'_>) -> Self {
        Self {
            input,
            survey,
            types: Types::new(input),
            taken: FastMap::default(),
            inlined_owners: inlined_owners(input, survey, file),
            adopted: owners_of_strays(input, survey),
        }
    }

    fn describe(&mut self, unplaced: &Unplaced) -> Option<SharedVariable> {
        let (input, key) = (self.input, unplaced.key);
        let entry = input.entry(key)?;
        let name = input.symbol(key).filter(|name| !is_builtin(&demangle(name)))?;
        if unplaced.offset.is_some() {
            return Some(SharedVariable {
                symbol: name.to_owned(),
                offset: unplaced.offset,
                is_certain: true,
                ..SharedVariable::default()
            });
        }
        let layout = self.types.of(key).filter(|layout| layout.size > 0)?;
        let mut function = unplaced.function;
        if function.is_some_and(|function| input.symbol(function).is_none()) {
            function = self.inlined_owners.get_mut(name).and_then(VecDeque::pop_front);
            self.adopted.extend(function.filter(|f| f.unit == key.unit).map(|f| (key, f)));
        }
        let owner = function.and_then(|function| input.symbol(function));
        let holders = function.and_then(|function| self.survey.copies.get(&function));
        Some(SharedVariable {
            symbol: owner.map_or_else(|| name.to_owned(), |owner| self.local_symbol(owner, name)),
            offset: None,
            hints: unplaced.hints.clone(),
            size: layout.size,
            natural_alignment: layout.natural_alignment,
            alignment: layout.alignment.max(declared_alignment(&entry)),
            owner: owner.map(|owner| plain_symbol(owner).to_owned()),
            holders: holders.cloned().unwrap_or_default(),
            is_certain: unplaced.is_certain,
        })
    }

    /// Mangles a function's static variable, numbering those that have the same name.
    fn local_symbol(&mut self, owner: &str, name: &str) -> String {
        let first = local_symbol(owner, name);
        let count = self.taken.entry(first.clone()).or_default();
        *count += 1;
        count.checked_sub(2).map(|repeat| format!("{first}_{repeat}")).unwrap_or(first)
    }
}

/// A static variable's symbol starts with that of its function.
fn owners_of_strays(input: &Input<'_>, survey: &Survey<'_>) -> FastMap<Key, Key> {
    let functions = survey.copies.keys().filter(|_| !survey.strays.is_empty());
    let functions: HashMap<_, _> = functions
        .filter_map(|key| Some(((key.unit, encoding(input.symbol(*key)?)), *key)))
        .collect();
    let owner = |key: &Key| {
        let symbol = input.symbol(*key)?.strip_prefix("_ZZ")?;
        let mut ends = symbol.rmatch_indices('E');
        ends.find_map(|(end, _)| functions.get(&(key.unit, symbol[..end].to_owned())))
    };
    survey.strays.iter().filter_map(|key| Some((*key, *owner(key)?))).collect()
}

/// Finds the inlined functions that declare shared variables. When a function is inlined
/// everywhere, clang 15 and 19 put its static variables in a nameless function. The undefined
/// symbols that they leave for shared variables tell whose they are.
fn inlined_owners<'a>(
    input: &Input<'a>,
    survey: &Survey<'a>,
    file: &Elf<'_>,
) -> HashMap<&'a str, VecDeque<Key>> {
    let is_orphan = |unplaced: &&Unplaced| {
        unplaced.function.is_some_and(|function| input.symbol(function).is_none())
    };
    let name = |orphan: &Unplaced| input.symbol(orphan.key);
    let names: HashSet<_> = survey.unplaced.iter().filter(is_orphan).filter_map(name).collect();
    let mut owners = HashMap::<_, VecDeque<_>>::new();
    if names.is_empty() {
        return owners;
    }
    let declarers: HashSet<_> = survey.unplaced.iter().filter_map(|one| one.function).collect();
    let functions: HashMap<_, _> = (survey.units.iter().enumerate())
        .flat_map(|(unit, survey)| {
            survey.abstract_functions.iter().map(move |&offset| Key { unit, offset })
        })
        .filter(|key| !declarers.contains(key))
        .filter_map(|key| Some((encoding(input.symbol(key)?), key)))
        .collect();
    for symbol in file.symbols().filter(|symbol| symbol.is_undefined()) {
        let Some(symbol) = symbol.name().ok().and_then(|name| name.strip_prefix("_ZZ")) else {
            continue;
        };
        let found = symbol.rmatch_indices('E').find_map(|(end, _)| {
            let rest = &symbol[end + 1..];
            let (length, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
            Some((*names.get(rest.get(..length.parse().ok()?)?)?, *functions.get(&symbol[..end])?))
        });
        if let Some((name, function)) = found {
            owners.entry(name).or_default().push_back(function);
        }
    }
    owners
}
