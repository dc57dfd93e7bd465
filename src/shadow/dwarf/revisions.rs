//! Changes to the entries that name types and scopes. They are planned before any entry is copied,
//! since a reference may come before its target.

use gimli::{DwAt, DwTag};

use super::draft::{Draft, Id, Value};
use super::input::{Input, Key};
use super::output::Output;
use crate::isa::FastMap;

/// gdb recurses on entries, so there has to be a limit.
const MAX_ENCLOSURES: usize = 50;

#[derive(Default)]
pub struct Revisions<'a> {
    entries: FastMap<Key, Revision<'a>>,
    /// A bit for the number of each of those, which is quicker to look up.
    numbers: Vec<u64>,
    /// The entries that each unit gains at its end.
    additions: FastMap<usize, Vec<Addition>>,
}

#[derive(Default)]
pub struct Revision<'a> {
    /// What the entry is put in, outermost first.
    enclosures: Vec<Enclosure<'a>>,
    /// A typedef that takes over the entry's number, and so every reference to it. With it, the
    /// number that the entry gets instead.
    substitute: Option<(Draft, Id)>,
    /// The entry's tag, and attributes that replace its own.
    start: Option<Draft>,
    loses_name: bool,
    /// The children that the entry gains, each with its own.
    members: Vec<(Draft, Vec<Draft>)>,
}

/// A scope that the compiler has not described.
#[derive(Clone)]
pub struct Enclosure<'a> {
    /// An anonymous namespace has none.
    pub name: Option<std::borrow::Cow<'a, str>>,
    pub is_class: bool,
}

enum Addition {
    /// An entry with its children.
    Entry(Id, Draft, Vec<Draft>),
    /// A number that has to be given to some entry, if damage to the input has kept it from its own.
    Promised(Id),
}

impl<'a> Revisions<'a> {
    /// Whether the entry with this number has a revision.
    #[inline(always)]
    pub fn includes(&self, Id(id): Id) -> bool {
        self.numbers.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 != 0)
    }

    pub fn of(&self, key: Key) -> Option<&Revision<'a>> {
        self.entries.get(&key)
    }

    /// Writes the entries that a unit gains.
    pub fn end_unit(&self, unit: usize, output: &mut Output) {
        for addition in self.additions.get(&unit).into_iter().flatten() {
            match addition {
                Addition::Entry(id, draft, children) => {
                    output.write(*id, draft);
                    write_children(children, output);
                }
                Addition::Promised(id) => output.fill_in(*id),
            }
        }
    }
}

fn write_children(children: &[Draft], output: &mut Output) {
    if !children.is_empty() {
        children.iter().for_each(|child| _ = output.add(child));
        output.end_children();
    }
}

impl Revision<'_> {
    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn write_members(&self, output: &mut Output) {
        for (member, children) in &self.members {
            output.add(member);
            write_children(children, output);
        }
    }

    /// Writes what goes before the entry with this number. Returns the number to write it with.
    pub fn open(&self, id: Id, output: &mut Output) -> Id {
        let mut draft = Draft::default();
        for Enclosure { name, is_class } in &self.enclosures {
            if *is_class {
                // gdb makes no symbol for a declaration, so the class's own entry keeps the name.
                draft.restart(gimli::DW_TAG_structure_type);
                draft.add(gimli::DW_AT_declaration, Value::True);
            } else {
                draft.restart(gimli::DW_TAG_namespace);
            }
            if let Some(name) = name {
                draft.add(gimli::DW_AT_name, Value::Text(name.as_bytes()));
            }
            draft.set_has_children(true);
            output.add(&draft);
        }
        let Some((typedef, own)) = &self.substitute else { return id };
        output.write(id, typedef);
        *own
    }

    /// Begins the entry's draft, and lists the attributes that are then not to be copied.
    pub fn start(&self, draft: &mut Draft, replaced: &mut Vec<DwAt>) {
        if let Some(start) = &self.start {
            draft.clone_from(start);
            replaced.extend(start.names());
        }
        if self.loses_name {
            replaced.push(gimli::DW_AT_name);
        }
    }

    /// Writes what goes after the entry and its children.
    pub fn close(&self, output: &mut Output) {
        for _ in &self.enclosures {
            output.end_children();
        }
    }
}

/// Revisions that are being collected.
pub struct Plan<'p, 'a> {
    pub input: &'p Input<'a>,
    /// The number of an entry in the shadow, unless it is left out.
    id_of: &'p dyn Fn(Key) -> Option<Id>,
    /// How many numbers are taken.
    count: u32,
    revisions: Revisions<'a>,
    /// For each class that has a substitute, the entry that `this` points to, and its unit.
    objects: FastMap<Key, (usize, Id)>,
}

impl<'p, 'a> Plan<'p, 'a> {
    pub fn new(input: &'p Input<'a>, id_of: &'p dyn Fn(Key) -> Option<Id>, count: u32) -> Self {
        Self { input, id_of, count, revisions: Revisions::default(), objects: FastMap::default() }
    }

    /// Returns the revisions, and how many numbers are taken now.
    pub fn finish(self) -> (Revisions<'a>, u32) {
        (self.revisions, self.count)
    }

    /// Names an entry with its unit, unless it is left out.
    pub fn place(&self, key: Key) -> Option<(usize, Id)> {
        Some((key.unit, (self.id_of)(key)?))
    }

    /// Adds an entry at the top level of a unit.
    pub fn add(&mut self, unit: usize, mut draft: Draft, children: Vec<Draft>) -> Id {
        let id = self.new_id();
        draft.set_has_children(!children.is_empty());
        self.additions(unit).push(Addition::Entry(id, draft, children));
        id
    }

    /// Adds an entry to the children of a class or a function.
    pub fn add_member(&mut self, parent: Key, mut draft: Draft, children: Vec<Draft>) {
        draft.set_has_children(!children.is_empty());
        self.revision(parent).members.push((draft, children));
    }

    /// Gives an entry a tag, and these attributes in place of its own.
    pub fn amend<'v>(
        &mut self,
        key: Key,
        tag: DwTag,
        attributes: impl IntoIterator<Item = (DwAt, Value<'v>)>,
    ) {
        self.revision(key).start = Some(Draft::new(tag, attributes));
    }

    pub fn remove_name(&mut self, key: Key) {
        self.revision(key).loses_name = true;
    }

    pub fn enclose(&mut self, key: Key, enclosures: Vec<Enclosure<'a>>) {
        if (1..=MAX_ENCLOSURES).contains(&enclosures.len()) {
            self.revision(key).enclosures = enclosures;
        }
    }

    pub fn is_enclosed(&self, key: Key) -> bool {
        self.revisions.of(key).is_some_and(|revision| !revision.enclosures.is_empty())
    }

    /// Makes every reference to a type mean `target`, through a typedef of this name. The type's
    /// own entry stays, as the scope of its members. Returns the number that it gets.
    pub fn substitute(&mut self, key: Key, name: &str, target: (usize, Id)) -> Id {
        let own = self.new_id();
        self.revision(key).substitute = Some((typedef(name, reference(key.unit, target)), own));
        self.additions(key.unit).push(Addition::Promised(own));
        own
    }

    /// Says what `this` is to point to in the methods of a class that has a substitute.
    pub fn set_object(&mut self, class: Key, object: (usize, Id)) {
        self.objects.insert(class, object);
    }

    /// Applies [`Self::set_object`] to the first parameters of these functions. If `this` pointed
    /// to a typedef, gdb would fail to look up any name that is not local.
    pub fn repoint(&mut self, methods: &[(Key, Key)]) {
        if self.objects.is_empty() {
            return;
        }
        let (input, mut pointers) = (self.input, FastMap::default());
        for &(_, parameter) in methods {
            let Some(stated) = input.stated_type(parameter) else { continue };
            let pointer = *pointers.entry((parameter.unit, stated)).or_insert_with(|| {
                let object = *self.objects.get(&class_behind(input, stated)?)?;
                let target = [(gimli::DW_AT_type, reference(parameter.unit, object))];
                let pointer = Draft::new(gimli::DW_TAG_pointer_type, target);
                Some(self.add(parameter.unit, pointer, Vec::new()))
            });
            if let Some(pointer) = pointer
                && input.text(parameter, gimli::DW_AT_name) == Some("this")
            {
                let own_type = [(gimli::DW_AT_type, Value::Near(pointer))];
                self.amend(parameter, gimli::DW_TAG_formal_parameter, own_type);
            }
        }
    }

    fn new_id(&mut self) -> Id {
        self.count += 1;
        Id(self.count - 1)
    }

    fn revision(&mut self, key: Key) -> &mut Revision<'a> {
        if let Some(Id(id)) = (self.id_of)(key) {
            let (numbers, word) = (&mut self.revisions.numbers, id as usize / 64);
            numbers.resize(numbers.len().max(word + 1), 0);
            numbers[word] |= 1 << (id % 64);
        }
        self.revisions.entries.entry(key).or_default()
    }

    fn additions(&mut self, unit: usize) -> &mut Vec<Addition> {
        self.revisions.additions.entry(unit).or_default()
    }
}

/// What a pointer type points to, as the compiler has it, without qualifiers.
pub fn class_behind(input: &Input<'_>, pointer: Key) -> Option<Key> {
    let pointer = input.unqualified(pointer);
    let is_pointer = input.tag(pointer)? == gimli::DW_TAG_pointer_type;
    input.stated_type(pointer).filter(|_| is_pointer).map(|class| input.unqualified(class))
}

/// Refers from an entry in `unit` to one in any.
pub fn reference(unit: usize, (target_unit, id): (usize, Id)) -> Value<'static> {
    if unit == target_unit { Value::Near(id) } else { Value::Far(id) }
}

pub fn typedef(name: &str, target: Value<'_>) -> Draft {
    Draft::new(gimli::DW_TAG_typedef, [named(name), (gimli::DW_AT_type, target)])
}

pub fn named(name: &str) -> (DwAt, Value<'_>) {
    (gimli::DW_AT_name, Value::Text(name.as_bytes()))
}
