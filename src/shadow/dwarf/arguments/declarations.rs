//! What the DWARF says about the types and functions that a kernel's source names.

use std::cell::{OnceCell, RefCell};

use gimli::DwTag;

use crate::isa::FastMap;
use crate::shadow::dwarf::input::{Input, Key, has};

/// The longest chain of typedefs or of base classes that is followed. No sound one is longer.
const MAX_DEPTH: usize = 32;
/// The search for one member looks at no more classes.
const MAX_CLASSES: usize = 256;
/// A name that is given to more types than this is not looked into.
const MAX_MEANINGS: usize = 16;
/// The words that the name of a number's type starts or ends with.
const NUMBERS: [&str; 8] = ["bool", "char", "short", "int", "long", "unsigned", "float", "double"];

/// The type of an expression that names an argument or a part of one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// Nothing that is done with a value of the type can change the argument: it is `const`, a
    /// reference or a lambda that is not `mutable`.
    Fixed,
    /// A number or a pointer.
    Scalar,
    /// An array, with the type of its elements, and how many subscripts lead to one.
    Array(Key, usize),
    Class(Key),
}

/// Serves one unit.
pub struct Declarations<'i, 'a> {
    input: &'i Input<'a>,
    unit: usize,
    /// The unit's functions and the names that it gives to types, without template arguments.
    named: OnceCell<FastMap<&'a str, Vec<(Key, DwTag)>>>,
    /// For each name that has been asked about, the parameters that are references which some
    /// function of that name can write through. `None` if there is no such function.
    outputs: RefCell<FastMap<String, Option<Vec<usize>>>>,
}

impl<'i, 'a> Declarations<'i, 'a> {
    pub fn new(input: &'i Input<'a>, unit: usize) -> Self {
        Self { input, unit, named: OnceCell::new(), outputs: RefCell::default() }
    }

    /// The type of a variable or a member.
    pub fn type_of(&self, key: Key) -> Option<Type> {
        let (key, tag, is_const) = self.plain_type(key)?;
        Some(match tag {
            _ if is_const || is_reference(tag) => Type::Fixed,
            gimli::DW_TAG_array_type => Type::Array(key, children(self.input, key).len()),
            gimli::DW_TAG_class_type if self.is_constant_lambda(key) => Type::Fixed,
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Type::Class(key)
            }
            _ => Type::Scalar,
        })
    }

    fn is_constant_lambda(&self, class: Key) -> bool {
        self.input.attribute(class, gimli::DW_AT_name).is_none()
            && self.has_only_const_methods(class, "operator()")
            && self
                .members(class, |tag, _| tag == gimli::DW_TAG_member)
                .iter()
                .all(|member| number(self.input, *member, gimli::DW_AT_accessibility).is_none())
    }

    pub fn member(&self, class: Key, name: &str) -> Option<Type> {
        let found = self.members(class, |tag, own| tag == gimli::DW_TAG_member && own == name);
        let [member] = found[..] else { return None };
        self.type_of(member)
    }

    /// Whether a class has methods of this name, and none of them can change its object.
    pub fn has_only_const_methods(&self, class: Key, name: &str) -> bool {
        let is_named = |tag, own: &str| tag == gimli::DW_TAG_subprogram && bare(own) == name;
        let is_const = |method: &Key| {
            let this = self.parameters(*method).into_iter().find(|it| self.is_artificial(*it));
            this.is_none_or(|this| self.leads_to_const(this))
        };
        let methods = self.members(class, is_named);
        !methods.is_empty() && methods.iter().all(is_const)
    }

    /// Whether a function of this name can write to the argument in this position, or with `None`
    /// to any. `None` if no such function is known.
    pub fn can_write(&self, function: &str, position: Option<usize>) -> Option<bool> {
        let mut known = self.outputs.borrow_mut();
        let outputs = known.entry(function.into()).or_insert_with(|| {
            let overloads =
                self.named(function).filter(|(_, tag)| *tag == gimli::DW_TAG_subprogram);
            let mut overloads = overloads.map(|(key, _)| key).peekable();
            overloads.peek()?;
            let mut outputs: Vec<_> = overloads.flat_map(|it| self.outputs(it)).collect();
            outputs.sort_unstable();
            outputs.dedup();
            Some(outputs)
        });
        Some(outputs.as_ref()?.iter().any(|output| position.is_none_or(|it| it == *output)))
    }

    /// Whether a word is sure to name the type of a number or a pointer.
    pub fn is_scalar(&self, name: &str) -> bool {
        let mut meanings = self.named(name).take(MAX_MEANINGS + 1).enumerate().peekable();
        let is_scalar = |(count, (key, tag))| {
            count < MAX_MEANINGS
                && tag != gimli::DW_TAG_subprogram
                && self.type_of(key) == Some(Type::Scalar)
        };
        NUMBERS.contains(&name) || (meanings.peek().is_some() && meanings.all(is_scalar))
    }

    fn named(&self, name: &str) -> impl Iterator<Item = (Key, DwTag)> {
        self.named.get_or_init(|| self.index()).get(name).into_iter().flatten().copied()
    }

    /// Whether a variable is a reference that can be written through.
    pub fn is_output(&self, variable: Key) -> bool {
        let tag = self.plain_type(variable).map(|(_, tag, _)| tag);
        tag.is_none_or(|tag| is_reference(tag) && !self.leads_to_const(variable))
    }

    fn outputs(&self, function: Key) -> Vec<usize> {
        let parameters = self.parameters(function).into_iter();
        let parameters = parameters.filter(|parameter| !self.is_artificial(*parameter));
        parameters.enumerate().filter(|(_, it)| self.is_output(*it)).map(|(at, _)| at).collect()
    }

    fn parameters(&self, function: Key) -> Vec<Key> {
        let children = children(self.input, function).into_iter();
        children.filter(|(_, tag)| *tag == gimli::DW_TAG_formal_parameter).map(|it| it.0).collect()
    }

    fn is_artificial(&self, key: Key) -> bool {
        self.input.attribute(key, gimli::DW_AT_artificial).is_some()
    }

    /// Whether a pointer or a reference is to something `const`.
    fn leads_to_const(&self, variable: Key) -> bool {
        let target = self.plain_type(variable).and_then(|(pointer, ..)| self.plain_type(pointer));
        target.is_some_and(|(.., is_const)| is_const)
    }

    /// An entry's type without typedefs and qualifiers, its tag, and whether one was `const`.
    fn plain_type(&self, mut key: Key) -> Option<(Key, DwTag, bool)> {
        let mut is_const = false;
        for _ in 0..MAX_DEPTH {
            key = self.input.type_of(key)?;
            match self.input.entry(key)?.tag() {
                gimli::DW_TAG_const_type => is_const = true,
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type => {}
                tag => return Some((key, tag, is_const)),
            }
        }
        None
    }

    /// The members with a tag and a name that are wanted, in a class, its bases and its anonymous
    /// parts.
    fn members(&self, class: Key, is_wanted: impl Fn(DwTag, &str) -> bool) -> Vec<Key> {
        let (mut found, mut pending) = (Vec::new(), vec![class]);
        for _ in 0..MAX_CLASSES {
            let Some(class) = pending.pop() else { return found };
            for (key, tag) in children(self.input, class) {
                match self.input.text(key, gimli::DW_AT_name) {
                    Some(name) if is_wanted(tag, name) => found.push(key),
                    None if matches!(tag, gimli::DW_TAG_inheritance | gimli::DW_TAG_member) => {
                        pending.extend(self.plain_type(key).map(|(part, ..)| part));
                    }
                    _ => {}
                }
            }
        }
        Vec::new()
    }

    fn index(&self) -> FastMap<&'a str, Vec<(Key, DwTag)>> {
        let (unit, mut named) = (self.unit, FastMap::<_, Vec<_>>::default());
        let Ok(mut reader) = self.input.units[unit].entries_raw(None) else { return named };
        while !reader.is_empty() {
            let key = Key { unit, offset: reader.next_offset() };
            let Ok(kind) = reader.read_abbreviation() else { break };
            let Some(kind) = kind else { continue };
            if reader.skip_attributes(kind.attributes()).is_err() {
                break;
            }
            if matches!(kind.tag(), gimli::DW_TAG_subprogram | gimli::DW_TAG_typedef)
                && has(kind, gimli::DW_AT_name)
                && let Some(name) = self.input.text(key, gimli::DW_AT_name)
            {
                named.entry(bare(name)).or_default().push((key, kind.tag()));
            }
        }
        named
    }
}

fn is_reference(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type)
}

/// A function's name without its template arguments.
pub fn bare(name: &str) -> &str {
    let operators = ["operator<<", "operator<=", "operator<"];
    let operator = operators.into_iter().find(|operator| name.starts_with(operator));
    operator.unwrap_or_else(|| name.split('<').next().unwrap_or(name))
}

/// An attribute of an entry, or of what it is an instance or the definition of in the same unit.
pub fn number(input: &Input<'_>, mut key: Key, name: gimli::DwAt) -> Option<u64> {
    for _ in 0..MAX_DEPTH {
        if let Some(attribute) = input.attribute(key, name) {
            return attribute.udata_value();
        }
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        let link = links.into_iter().find_map(|link| input.attribute(key, link))?;
        key = input.follow(key.unit, link.raw_value()).filter(|next| next.unit == key.unit)?;
    }
    None
}

/// An entry's children, with their tags.
pub fn children(input: &Input<'_>, parent: Key) -> Vec<(Key, DwTag)> {
    let mut children = Vec::new();
    descend(input, parent, |key, tag| {
        children.push((key, tag));
        false
    });
    children
}

/// Shows `visit` an entry's children, and the children of those for which it returns true.
pub fn descend(
    input: &Input<'_>,
    parent: Key,
    mut visit: impl FnMut(Key, DwTag) -> bool,
) -> Option<()> {
    let mut reader = input.units[parent.unit].entries_raw(Some(parent.offset)).ok()?;
    let kind = reader.read_abbreviation().ok()??;
    reader.skip_attributes(kind.attributes()).ok()?;
    let mut deepest = 1;
    while reader.next_depth() > 0 {
        let (key, depth) = (Key { offset: reader.next_offset(), ..parent }, reader.next_depth());
        let Some(kind) = reader.read_abbreviation().ok()? else { continue };
        reader.skip_attributes(kind.attributes()).ok()?;
        if depth <= deepest {
            deepest = depth + isize::from(visit(key, kind.tag()));
        }
    }
    Some(())
}
