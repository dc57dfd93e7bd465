//! Restores the C++ of units whose compiler has lowered it to C.
//!
//! Such a unit has everything at its top level, and base classes for members. Only mangled names
//! still tell of namespaces and enclosing classes.

mod bases;
mod enumerations;
mod mangling;

use std::borrow::Cow;

use super::draft::Draft;
use super::input::{Input, Key};
use super::inventory::Inventory;
use super::revisions::{self, Enclosure, Plan, named, reference};
use crate::isa::{FastMap, Lowered, image};

/// What is known of the classes of lowered units.
#[derive(Default)]
pub struct Classes<'a> {
    /// The classes, in order.
    all: Vec<Key>,
    /// The classes by their unit and their name, both with and without template arguments.
    by_name: FastMap<(usize, &'a str), Vec<Key>>,
    /// The names of a class's scopes and then its own, if some mangled name tells them.
    paths: FastMap<Key, Vec<&'a str>>,
    bases: Vec<Base<'a>>,
}

/// A member that stands for a base class.
struct Base<'a> {
    class: Key,
    member: Key,
    /// The member's type.
    part: Key,
    /// The base class's name, mangled as a type.
    mangled: &'a str,
    is_virtual: bool,
}

impl<'a> Classes<'a> {
    pub fn new(
        input: &Input<'a>,
        inventory: &Inventory,
        is_lowered: impl Fn(usize) -> bool,
    ) -> Self {
        let mut classes = Self::default();
        for key in inventory.classes().map(|scope| scope.key).filter(|key| is_lowered(key.unit)) {
            classes.all.push(key);
            let name = input.text(key, gimli::DW_AT_name).unwrap_or_default();
            let stem = Some(mangling::stem(name)).filter(|stem| *stem != name);
            for name in stem.into_iter().chain([name]) {
                classes.by_name.entry((key.unit, name)).or_default().push(key);
            }
            classes.bases.extend(input.children(key).filter_map(|it| Base::new(input, key, it)));
        }
        for &(function, this) in inventory.methods.iter().filter(|it| is_lowered(it.0.unit)) {
            if input.text(this, gimli::DW_AT_name) == Some("this")
                && let Some(pointer) = input.stated_type(this)
                && let Some(class) = revisions::class_behind(input, pointer)
                && let Some(symbol) = input.symbol(function).and_then(|it| it.strip_prefix("_Z"))
            {
                classes.note_path(input, class, symbol);
            }
        }
        for index in 0..classes.bases.len() {
            let Base { part, mangled, .. } = classes.bases[index];
            classes.note_path(input, bases::whole(input, &classes, part, mangled), mangled);
        }
        classes
    }

    /// `mangled` names the class or one of its methods.
    fn note_path(&mut self, input: &Input<'a>, class: Key, mangled: &'a str) {
        if self.paths.contains_key(&class) {
            return;
        }
        let own = input.text(class, gimli::DW_AT_name).map(mangling::stem);
        let mut path = mangling::leading_names(mangled);
        let is_part = own.is_some_and(|own| input.code.lowered_name(own) == Some(Lowered::Part));
        if let Some(last) = path.iter().rposition(|name| is_part || Some(*name) == own) {
            path.truncate(last + 1);
            path.retain(|name| !is_private(input, name));
            self.paths.insert(class, path);
        }
    }

    /// The first name in a class's qualified name, if that is known.
    pub fn outermost(&self, class: Key) -> Option<&'a str> {
        self.paths.get(&class)?.first().copied()
    }

    /// A name in a mangled one does not say whether it is a class's or a namespace's.
    fn is_class(&self, unit: usize, name: &str) -> bool {
        name.contains('<') || self.by_name.contains_key(&(unit, name))
    }

    fn enclosure<'n>(&self, unit: usize, name: Cow<'n, str>) -> Enclosure<'n> {
        Enclosure { is_class: self.is_class(unit, &name), name: Some(name) }
    }
}

impl<'a> Base<'a> {
    fn new(input: &Input<'a>, class: Key, member: Key) -> Option<Self> {
        let name = input.text(member, gimli::DW_AT_name)?;
        let Lowered::Base { mangled, is_virtual } = input.code.lowered_name(name)? else {
            return None;
        };
        let part = input.stated_type(member)?;
        let is_class = input.tag(part)? == gimli::DW_TAG_structure_type && part != class;
        is_class.then_some(Self { class, member, part, mangled, is_virtual })
    }
}

pub fn plan<'a>(plan: &mut Plan<'_, 'a>, inventory: &Inventory, classes: &Classes<'a>) {
    bases::plan(plan, classes);
    for class in &classes.all {
        _ = qualify_class(plan, classes, *class);
    }
    for key in &inventory.local_enumerations {
        enumerations::plan_local(plan, *key);
    }
    let input = plan.input;
    for entries in inventory.lowered.chunk_by(|a, b| a.unit == b.unit) {
        let of_tag = |tag| entries.iter().copied().filter(move |key| input.tag(*key) == Some(tag));
        let variables = Vec::from_iter(of_tag(gimli::DW_TAG_variable));
        enumerations::plan(plan, classes, of_tag(gimli::DW_TAG_enumeration_type), &variables);
        of_tag(gimli::DW_TAG_subprogram).for_each(|key| _ = put_in_namespaces(plan, classes, key));
        qualify_variables(plan, classes, &variables);
    }
}

fn qualify_class<'a>(plan: &mut Plan<'_, 'a>, classes: &Classes<'a>, class: Key) -> Option<()> {
    let (stem, scopes) = classes.paths.get(&class)?.split_last()?;
    let enclosures = scopes.iter().map(|name| classes.enclosure(class.unit, Cow::from(*name)));
    plan.enclose(class, enclosures.collect());
    // A using-directive leaves no trace, so the short name stays if it means only this class.
    let name = plan.input.text(class, gimli::DW_AT_name)?;
    let is_alone = classes.by_name.get(&(class.unit, *stem))?[..] == [class];
    if is_alone && name == *stem && plan.is_enclosed(class) {
        let alias = revisions::typedef(name, reference(class.unit, plan.place(class)?));
        plan.add(class.unit, alias, Vec::new());
    }
    Some(())
}

/// Encloses a function or a variable in the namespaces that its symbol begins with.
fn put_in_namespaces<'a>(plan: &mut Plan<'_, 'a>, classes: &Classes<'a>, key: Key) -> Option<()> {
    let (symbol, code) = (plan.input.symbol(key)?, plan.input.code);
    let mut scopes = mangling::leading_names(symbol.strip_prefix("_Z")?);
    scopes.pop();
    scopes.retain(|name| !is_private(plan.input, name));
    let count = scopes.iter().take_while(|name| !classes.is_class(key.unit, name)).count();
    // One that loses its symbol is named by its scopes, which would then lack the class.
    if count == scopes.len() || (count > 0 && code.source_name(symbol).is_none()) {
        let namespace =
            |name: &&'a str| Enclosure { name: Some(Cow::from(*name)), is_class: false };
        plan.enclose(key, scopes[..count].iter().map(namespace).collect());
    }
    Some(())
}

fn qualify_variables<'a>(plan: &mut Plan<'_, 'a>, classes: &Classes<'a>, variables: &[Key]) {
    let input = plan.input;
    let names = Vec::from_iter(variables.iter().map(|key| short_name(input, *key)));
    let mut counts = FastMap::<_, usize>::default();
    for name in names.iter() {
        *counts.entry(name).or_default() += 1;
    }
    for (&key, name) in variables.iter().zip(&names) {
        put_in_namespaces(plan, classes, key);
        let Some(place) = plan.place(key).filter(|_| plan.is_enclosed(key)) else { continue };
        if input.symbol(key).is_some_and(|symbol| input.code.source_name(symbol).is_none()) {
            plan.amend(key, gimli::DW_TAG_variable, [named(name)]);
        } else if counts[name] == 1 {
            // A using-directive may have made the short name visible.
            let import = [(gimli::DW_AT_import, reference(key.unit, place))];
            plan.add(key.unit, Draft::new(gimli::DW_TAG_imported_declaration, import), Vec::new());
        }
    }
}

/// The name of a variable, without its scopes.
fn short_name(input: &Input<'_>, variable: Key) -> String {
    image::unqualified(&image::demangle(input.symbol(variable).unwrap_or_default())).to_owned()
}

/// Whether a scope is one that the source does not name.
fn is_private(input: &Input<'_>, scope: &str) -> bool {
    input.code.lowered_name(scope) == Some(Lowered::PrivateScope)
}
