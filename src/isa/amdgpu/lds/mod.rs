//! Recovers where shared variables are, which upstream clang does not tell.
//!
//! LLVM puts each variable that a kernel can reach into one of two groups: the module's, for some
//! of those that other functions use, or the kernel's own. Debug information does not say which,
//! nor whether a variable is used at all. So every possibility is laid out and held against the
//! kernel's size and the offsets in the code. A variable gets a place only if all that pass agree.

mod evidence;
mod packing;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::code::CodeObject;
use crate::isa::{Code, SharedLayout, SharedVariable, image};
use evidence::Evidence;

/// The search for one kernel gives up after this many steps.
const BUDGET: usize = 200_000;
/// No GPU has as much shared memory.
const MAX_SIZE: u64 = 1 << 24;

pub fn layouts(
    code: &CodeObject,
    clang: Option<u32>,
    variables: &[SharedVariable],
) -> Vec<SharedLayout> {
    let program = Program {
        code,
        variables,
        clang: clang.unwrap_or(u32::MAX),
        evidence: code.functions().iter().map(|_| OnceCell::new()).collect(),
    };
    let users: Vec<_> = variables.iter().map(|variable| program.users(variable)).collect();
    let layout = |&(kernel, size): &(u64, u64)| {
        let mut layout = SharedLayout { kernel, dynamic: Some(size), ..SharedLayout::default() };
        let index = image::function_at(code.functions(), kernel);
        if let Some(index) = index.filter(|_| size > 0 && !variables.is_empty()) {
            Search::new(&program, &users, index, size).solve(&mut layout);
        }
        layout
    };
    code.shared_sizes.iter().map(layout).collect()
}

struct Program<'a> {
    code: &'a CodeObject,
    variables: &'a [SharedVariable],
    clang: u32,
    /// For each function.
    evidence: Vec<OnceCell<Evidence>>,
}

/// The functions that can name a variable, by index.
struct Users {
    /// They have its declaration, so they use it if anything does.
    holders: Vec<usize>,
    /// Lambdas and local classes, or `None` if any function can name it.
    others: Option<Vec<usize>>,
}

impl Program<'_> {
    fn evidence(&self, function: usize) -> &Evidence {
        self.evidence[function]
            .get_or_init(|| evidence::gather(&self.code.list(&self.code.functions()[function])))
    }

    fn is_kernel(&self, function: usize) -> bool {
        self.code.functions()[function].is_kernel
    }

    fn users(&self, variable: &SharedVariable) -> Users {
        let functions = self.code.functions();
        let holders = variable.holders.iter().filter_map(|at| image::function_at(functions, *at));
        let nested = |owner: &String| {
            let owner = owner.strip_prefix("_Z").unwrap_or(owner);
            let is_nested = |symbol: &str| symbol.starts_with("_ZZ") && symbol.contains(owner);
            (0..functions.len()).filter(|index| is_nested(&functions[*index].symbol)).collect()
        };
        Users { holders: holders.collect(), others: variable.owner.as_ref().map(nested) }
    }

    /// The functions that a kernel may run, itself included.
    fn reach(&self, kernel: usize) -> BTreeSet<usize> {
        let (mut reached, mut pending) = (BTreeSet::from([kernel]), vec![kernel]);
        while let Some(function) = pending.pop() {
            let references = self.evidence(function).references.iter();
            let callees =
                references.filter_map(|at| image::function_at(self.code.functions(), *at));
            pending.extend(callees.filter(|callee| reached.insert(*callee)));
        }
        reached
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Module,
    Kernel,
}

/// A variable that the kernel may have.
struct Candidate {
    index: usize,
    /// The functions whose code would bear out its being in each group. A group with none is out
    /// of the question.
    in_module: Vec<usize>,
    in_kernel: Vec<usize>,
    /// Whether this kernel's code can name it, as opposed to merely leaving room for it.
    is_reached: bool,
    /// Whether its absence needs no explanation.
    is_optional: bool,
}

struct Search<'a> {
    program: &'a Program<'a>,
    size: u64,
    /// In the order that breaks ties between variables of one size.
    candidates: Vec<Candidate>,
    budget: usize,
    /// The groups chosen so far, one for each of the first candidates.
    chosen: Vec<Option<Group>>,
    /// The offsets by variable in each layout that has passed.
    passed: Vec<BTreeMap<usize, u64>>,
}

impl<'a> Search<'a> {
    fn new(program: &'a Program<'a>, users: &[Users], kernel: usize, size: u64) -> Self {
        let reach = program.reach(kernel);
        let mut candidates: Vec<_> = (users.iter().enumerate())
            .filter(|(index, _)| program.variables[*index].size <= size.min(MAX_SIZE))
            .filter(|(index, _)| program.variables[*index].alignment <= MAX_SIZE)
            .map(|(index, users)| Self::candidate(program, &reach, index, users))
            .filter(|one| !one.in_module.is_empty() || !one.in_kernel.is_empty())
            .collect();
        if program.clang >= 16 {
            candidates.sort_by_key(|candidate| &program.variables[candidate.index].symbol);
        }
        Self { program, size, candidates, budget: BUDGET, chosen: Vec::new(), passed: Vec::new() }
    }

    fn candidate(
        program: &Program<'_>,
        reach: &BTreeSet<usize>,
        index: usize,
        users: &Users,
    ) -> Candidate {
        let touches = |function: &usize| program.evidence(*function).touches_shared_memory();
        let possible: Vec<_> = match &users.others {
            Some(others) => users.holders.iter().chain(others).copied().filter(touches).collect(),
            None => (0..program.evidence.len()).filter(touches).collect(),
        };
        let reached: Vec<_> = possible.iter().copied().filter(|f| reach.contains(f)).collect();
        let is_called = |function: &usize| !program.is_kernel(*function);
        // A kernel that has the module's group has all of it, whatever it uses.
        let makes_calls = reach.iter().any(|function| program.evidence(*function).makes_calls);
        let in_module =
            possible.into_iter().filter(is_called).filter(|_| makes_calls || program.clang < 17);
        let variable = &program.variables[index];
        Candidate {
            index,
            in_module: in_module.collect(),
            is_reached: !reached.is_empty(),
            is_optional: reached.is_empty() || users.others.is_none() && variable.owner.is_none(),
            // Before LLVM 16, the module's group had all that other functions use.
            in_kernel: reached
                .into_iter()
                .filter(|f| program.clang >= 16 || !is_called(f))
                .collect(),
        }
    }

    /// Prefers the layouts that leave out the fewest of the variables that functions declare.
    fn solve(mut self, layout: &mut SharedLayout) {
        for absences in 0..=self.candidates.len() {
            self.choose(absences, 0);
            if !self.passed.is_empty() || self.budget == 0 {
                break;
            }
        }
        if self.budget == 0 {
            self.passed.clear();
        }
        let mut doubtful = false;
        for candidate in self.candidates.iter().filter(|candidate| candidate.is_reached) {
            let mut offsets = self.passed.iter().map(|passed| passed.get(&candidate.index));
            match offsets.next().filter(|first| offsets.all(|other| other == *first)) {
                Some(offset) => layout.offsets.extend(offset.map(|at| (candidate.index, *at))),
                None => {
                    doubtful |=
                        self.program.variables[candidate.index].is_certain || !candidate.is_optional
                }
            }
        }
        layout.problem = doubtful.then(|| {
            "the compiler does not say where they are, and the code does not settle it".into()
        });
    }

    fn choose(&mut self, absences: usize, used: u64) {
        if self.budget == 0 || used > self.size {
            return;
        }
        self.budget -= 1;
        let Some(candidate) = self.candidates.get(self.chosen.len()) else {
            self.passed.extend(if absences == 0 { self.check() } else { None });
            return;
        };
        let with = used + self.program.variables[candidate.index].size;
        let left = absences.checked_sub(usize::from(!candidate.is_optional));
        let choices = [
            (!candidate.in_module.is_empty()).then_some((Some(Group::Module), absences, with)),
            (!candidate.in_kernel.is_empty()).then_some((Some(Group::Kernel), absences, with)),
            left.map(|left| (None, left, used)),
        ];
        for (group, absences, used) in choices.into_iter().flatten() {
            self.chosen.push(group);
            self.choose(absences, used);
            self.chosen.pop();
        }
    }

    /// The offsets for the groups chosen, if the size and the code bear them out.
    fn check(&self) -> Option<BTreeMap<usize, u64>> {
        let variables = self.program.variables;
        let members = |group| {
            let chosen = self.candidates.iter().zip(&self.chosen);
            chosen
                .filter(move |(_, chosen)| **chosen == Some(group))
                .map(|(candidate, _)| candidate)
        };
        let pack =
            |group| packing::pack(variables, &members(group).map(|c| c.index).collect::<Vec<_>>());
        let (module, kernel) = (pack(Group::Module), pack(Group::Kernel));
        let start = module.size.next_multiple_of(kernel.alignment);
        // Dynamic shared memory follows, and the size is rounded up to its alignment.
        let end = start + kernel.size;
        if end == 0 || !(0..=4).any(|power| end.next_multiple_of(1 << power) == self.size) {
            return None;
        }
        let own = kernel.members.into_iter().map(|(index, offset)| (index, start + offset));
        let offsets: BTreeMap<_, _> = module.members.into_iter().chain(own).collect();
        let is_borne_out = |candidate: &Candidate, witnesses: &[usize], may_look_up: bool| {
            let offset = offsets[&candidate.index];
            witnesses.iter().any(|&function| {
                let evidence = self.program.evidence(function);
                let mut within =
                    evidence.offsets.range(offset..offset + variables[candidate.index].size);
                within.next().is_some()
                    || may_look_up && evidence.looks_up && !self.program.is_kernel(function)
            })
        };
        let passes = members(Group::Module).all(|one| is_borne_out(one, &one.in_module, false))
            && members(Group::Kernel).all(|one| is_borne_out(one, &one.in_kernel, true));
        passes.then_some(offsets)
    }
}
