//! Lists the entries that may need a revision, while the survey passes them.

use gimli::Abbreviation;

use super::input::{Key, has};

#[derive(Default)]
pub struct Inventory {
    /// Namespaces, classes, structures and unions, in order.
    pub scopes: Vec<Scope>,
    pub base_types: Vec<Key>,
    pub typedefs: Vec<Key>,
    pub inheritances: Vec<Key>,
    /// Each function with its first parameter, where that may be `this`.
    pub methods: Vec<(Key, Key)>,
    /// The enumerations, variables and functions at the top of units whose C++ is lowered.
    pub lowered: Vec<Key>,
    /// The other enumerations of such units.
    pub local_enumerations: Vec<Key>,
    /// The entries around the current one, outermost first.
    open: Vec<Open>,
}

pub struct Scope {
    pub key: Key,
    pub parent: Parent,
    pub kind: ScopeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScopeKind {
    Namespace,
    Declaration,
    Definition,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parent {
    Unit,
    /// An index into [`Inventory::scopes`].
    Scope(u32),
    /// A function or a block.
    Other,
}

struct Open {
    as_parent: Parent,
    /// The entry, if it is a function's definition and no parameter has come yet.
    function: Option<Key>,
}

impl Inventory {
    /// Entries must come in order, each after its parent.
    #[inline(always)]
    pub fn note(&mut self, key: Key, kind: &Abbreviation, depth: usize, is_lowered: bool) {
        self.open.truncate(depth);
        let mut own = Open { as_parent: Parent::Other, function: None };
        match kind.tag() {
            _ if depth == 0 => own.as_parent = Parent::Unit,
            gimli::DW_TAG_namespace => own.as_parent = self.add(key, ScopeKind::Namespace),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                own.as_parent = match has(kind, gimli::DW_AT_declaration) {
                    // gdb follows a signature to the definition.
                    _ if has(kind, gimli::DW_AT_signature) => self.add(key, ScopeKind::Namespace),
                    true => self.add(key, ScopeKind::Declaration),
                    false => self.add(key, ScopeKind::Definition),
                };
            }
            gimli::DW_TAG_base_type => self.base_types.push(key),
            gimli::DW_TAG_typedef => self.typedefs.push(key),
            gimli::DW_TAG_inheritance => self.inheritances.push(key),
            gimli::DW_TAG_formal_parameter => {
                if let Some(function) = self.open.last_mut().and_then(|open| open.function.take())
                    && (is_lowered || has(kind, gimli::DW_AT_artificial))
                    && has(kind, gimli::DW_AT_type)
                {
                    self.methods.push((function, key));
                }
            }
            gimli::DW_TAG_subprogram => {
                own.function = (!has(kind, gimli::DW_AT_declaration)).then_some(key);
                if is_lowered && depth == 1 {
                    self.lowered.push(key);
                }
            }
            gimli::DW_TAG_variable | gimli::DW_TAG_enumeration_type if is_lowered && depth == 1 => {
                self.lowered.push(key);
            }
            gimli::DW_TAG_enumeration_type if is_lowered => self.local_enumerations.push(key),
            _ => {}
        }
        if kind.has_children() {
            self.open.push(own);
        }
    }

    fn add(&mut self, key: Key, kind: ScopeKind) -> Parent {
        let parent = self.open.last().map_or(Parent::Other, |open| open.as_parent);
        self.scopes.push(Scope { key, parent, kind });
        Parent::Scope(self.scopes.len() as u32 - 1)
    }

    /// The definitions and declarations of classes, structures and unions.
    pub fn classes(&self) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(|scope| scope.kind != ScopeKind::Namespace)
    }

    /// A scope and those around it, innermost first.
    pub fn ancestry<'s>(&'s self, scope: &'s Scope) -> impl Iterator<Item = &'s Scope> {
        std::iter::successors(Some(scope), |scope| match scope.parent {
            Parent::Scope(index) => Some(&self.scopes[index as usize]),
            _ => None,
        })
    }
}
