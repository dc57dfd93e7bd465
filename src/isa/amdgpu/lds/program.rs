//! Which functions can name which shared variables. It is worked out once for all kernels, and
//! only as far as one asks.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use memchr::memmem::Finder;

use super::evidence::{self, Evidence};
use crate::isa::amdgpu::listing::Item;
use crate::isa::{Function, SharedVariable, image};

/// What the search needs of a code object.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub functions: &'a [Function],
    pub list: &'a (dyn Fn(&Function) -> Vec<Item> + Sync),
    /// Whether the code object's data holds addresses, as tables of virtual functions do.
    pub has_pointers: bool,
    /// The major version of the compiler, if it is known.
    pub clang: Option<u32>,
}

/// Functions and variables are known by their index.
pub struct Program<'a> {
    code: Source<'a>,
    pub variables: &'a [SharedVariable],
    pub clang: u32,
    /// What each function's code tells.
    evidence: Vec<OnceLock<Evidence>>,
    /// For each function, the variables whose `scopes` have it.
    locals: Vec<Vec<usize>>,
    /// The variables that any function can name.
    globals: Vec<usize>,
    /// For each variable, the functions that have its declaration, and their lambdas and local
    /// classes.
    scopes: Vec<Vec<usize>>,
    /// See [`Self::users`]: for each local variable, and for all global ones.
    local_users: Vec<OnceLock<Users>>,
    global_users: OnceLock<Users>,
    /// The variables with a user that is no kernel.
    of_module: OnceLock<Vec<usize>>,
}

/// The functions that can name a variable, and touch shared memory. In order.
pub struct Users {
    pub all: Vec<usize>,
    /// The functions that are no kernel.
    pub called: Vec<usize>,
}

impl<'a> Program<'a> {
    pub fn new(code: Source<'a>, variables: &'a [SharedVariable]) -> Self {
        let functions = code.functions;
        let is_nested = |index: &usize| functions[*index].symbol.starts_with("_ZZ");
        let nested: Vec<_> = (0..functions.len()).filter(is_nested).collect();
        let scope = |variable: &SharedVariable| {
            let holders =
                variable.holders.iter().filter_map(|at| image::function_at(functions, *at));
            let mut scope: BTreeSet<_> = holders.collect();
            if let Some(owner) = &variable.owner {
                let owner = Finder::new(owner.strip_prefix("_Z").unwrap_or(owner));
                let is_in_owner =
                    |index: &&usize| owner.find(functions[**index].symbol.as_bytes()).is_some();
                scope.extend(nested.iter().filter(is_in_owner));
            }
            Vec::from_iter(scope)
        };
        let scopes: Vec<_> = variables.iter().map(scope).collect();
        let mut locals = vec![Vec::new(); functions.len()];
        for (variable, scope) in scopes.iter().enumerate() {
            for function in scope.iter() {
                locals[*function].push(variable);
            }
        }
        Self {
            code,
            variables,
            clang: code.clang.unwrap_or(u32::MAX),
            evidence: functions.iter().map(|_| OnceLock::new()).collect(),
            locals,
            globals: (0..variables.len()).filter(|one| variables[*one].owner.is_none()).collect(),
            scopes,
            local_users: variables.iter().map(|_| OnceLock::new()).collect(),
            global_users: OnceLock::new(),
            of_module: OnceLock::new(),
        }
    }

    pub fn locals(&self, function: usize) -> &[usize] {
        &self.locals[function]
    }

    /// The variables that any of these functions can name.
    pub fn named_by(&self, functions: &BTreeSet<usize>) -> BTreeSet<usize> {
        let locals = functions.iter().flat_map(|function| self.locals(*function));
        locals.chain(&self.globals).copied().collect()
    }

    /// The variables that the module's group may have.
    pub fn of_module(&self) -> &[usize] {
        let is_called = |variable: &usize| !self.users(*variable).called.is_empty();
        self.of_module.get_or_init(|| (0..self.variables.len()).filter(is_called).collect())
    }

    pub fn users(&self, variable: usize) -> &Users {
        let among = |functions: &mut dyn Iterator<Item = usize>| {
            let all: Vec<_> =
                functions.filter(|one| self.evidence(*one).touches_shared_memory()).collect();
            Users { called: all.iter().copied().filter(|one| !self.is_kernel(*one)).collect(), all }
        };
        match self.variables[variable].owner {
            Some(_) => self.local_users[variable]
                .get_or_init(|| among(&mut self.scopes[variable].iter().copied())),
            None => self.global_users.get_or_init(|| among(&mut (0..self.evidence.len()))),
        }
    }

    pub fn evidence(&self, function: usize) -> &Evidence {
        self.evidence[function]
            .get_or_init(|| evidence::gather(&(self.code.list)(&self.code.functions[function])))
    }

    pub fn is_kernel(&self, function: usize) -> bool {
        self.code.functions[function].is_kernel
    }

    /// Whether a function may call one that it finds in the image's data.
    pub fn has_unknown_callee(&self, function: usize) -> bool {
        let evidence = self.evidence(function);
        let is_code = |at: &&u64| image::function_at(self.code.functions, **at).is_some();
        self.code.has_pointers
            && evidence.calls > evidence.references.iter().filter(is_code).count()
    }

    /// The functions that a kernel may run, itself included.
    pub fn reach(&self, kernel: usize) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::from([kernel]), vec![kernel]);
        while let Some(function) = pending.pop() {
            let references = self.evidence(function).references.iter();
            let callees = references.filter_map(|at| image::function_at(self.code.functions, *at));
            pending.extend(callees.filter(|callee| reached.insert(*callee)));
        }
        reached
    }
}
