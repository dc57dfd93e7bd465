//! Recovers where shared variables are, which upstream clang does not tell.
//!
//! LLVM puts each variable that a kernel can reach into one of two groups: the module's, for some
//! of those that other functions use, or the kernel's own. Debug information does not say which,
//! nor whether a variable is used at all. So every possibility is laid out and held against the
//! kernel's size and the offsets in the code. A variable gets a place only if all that pass agree,
//! or all that match the code exactly.
//!
//! AMD's compiler tells each variable's offset, but in its group, and not which group that is.

mod evidence;
mod packing;
mod program;

use std::collections::{BTreeMap, BTreeSet};

use crate::isa::{SharedLayout, SharedVariable, image};
use crate::parallel;
use program::Program;
pub use program::Source;

/// The search for one kernel gives up after this many steps.
const BUDGET: usize = 200_000;
/// The most variables that a kernel may have for a search to begin, since the search recurses on
/// them.
const MAX_CANDIDATES: usize = 4096;
const KERNELS_PER_JOB: usize = 64;
/// A size of shared memory that no GPU has.
const MAX_SIZE: u64 = 1 << 24;

/// `sizes` has each kernel's entry, and how many bytes of shared memory its variables take.
pub fn layouts(
    code: Source<'_>,
    sizes: &[(u64, u64)],
    variables: &[SharedVariable],
) -> Vec<SharedLayout> {
    let program = Program::new(code, variables);
    let layout = |&(kernel, size): &(u64, u64)| {
        let mut layout = SharedLayout { kernel, dynamic: Some(size), ..SharedLayout::default() };
        let index = image::function_at(code.functions, kernel);
        if let Some(index) = index.filter(|_| size > 0 && !variables.is_empty()) {
            Search::new(&program, index, size).solve(&mut layout);
            add_evident(variables, program.locals(index), size, &mut layout);
        }
        layout
    };
    parallel::map(sizes, KERNELS_PER_JOB, layout)
}

/// Places the variables whose place is evident. If one of a kernel's own variables ends where its
/// shared memory does, its group is the only one. That needs no look at the code. `locals` are the
/// variables in its scope.
fn add_evident(
    variables: &[SharedVariable],
    locals: &[usize],
    size: u64,
    layout: &mut SharedLayout,
) {
    let offset = |variable: &SharedVariable| match variable.hints[..] {
        _ if variable.holders != [layout.kernel] => None,
        [offset] => Some(offset),
        [] => (variable.is_certain && variable.size == size).then_some(0),
        _ => None,
    };
    let own: Vec<_> =
        locals.iter().filter_map(|&index| Some((index, offset(&variables[index])?))).collect();
    let mut last =
        own.iter().filter(|(one, at)| at.checked_add(variables[*one].size) == Some(size));
    if layout.offsets.is_empty() && last.next().is_some() && last.next().is_none() {
        layout.offsets = own;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Module,
    Kernel,
}

/// A variable that the kernel may have.
struct Candidate<'a> {
    index: usize,
    /// The functions whose code would bear out the variable's being in each group. A group with
    /// none is out of the question.
    in_module: &'a [usize],
    in_kernel: Vec<usize>,
    /// Whether this kernel's code can name it, as opposed to merely leaving room for it.
    is_reached: bool,
    /// Whether the variable's absence needs no explanation.
    is_optional: bool,
}

impl Candidate<'_> {
    /// Whether any of these functions would use it, were it in the module's group.
    fn is_in_module_for(&self, functions: &BTreeSet<usize>) -> bool {
        functions.iter().any(|function| self.in_module.binary_search(function).is_ok())
    }
}

struct Search<'a> {
    program: &'a Program<'a>,
    size: u64,
    /// The functions that the kernel is seen to run.
    reach: BTreeSet<usize>,
    /// Whether the kernel may have the module's group without being seen to use any of it.
    may_have_module: bool,
    /// The variables that the kernel may have, in the order that breaks ties between variables of
    /// one size.
    candidates: Vec<Candidate<'a>>,
    budget: usize,
    /// The groups chosen so far, one for each of the first candidates.
    chosen: Vec<Option<Group>>,
    passed: Vec<Passed>,
}

/// A layout that nothing rules out.
struct Passed {
    /// The offsets, by variable.
    offsets: BTreeMap<usize, u64>,
    /// Whether the code names the start of each variable, and nothing between variables.
    is_exact: bool,
}

impl<'a> Search<'a> {
    fn new(program: &'a Program<'a>, kernel: usize, size: u64) -> Self {
        let reach = program.reach(kernel);
        let fits = |index: &usize| {
            let variable = &program.variables[*index];
            variable.size <= size.min(MAX_SIZE) && variable.alignment <= MAX_SIZE
        };
        let candidate = |index| Self::candidate(program, &reach, index);
        let named = program.named_by(&reach);
        let mut candidates: Vec<_> = named.iter().copied().filter(fits).map(candidate).collect();
        let may_have_module =
            program.clang < 17 || reach.iter().any(|one| program.has_unknown_callee(*one));
        if may_have_module || candidates.iter().any(|one| one.is_in_module_for(&reach)) {
            let others = program.of_module().iter().copied().filter(|one| !named.contains(one));
            candidates.extend(others.filter(fits).map(candidate));
        } else {
            for candidate in candidates.iter_mut() {
                candidate.in_module = &[];
            }
        }
        candidates.retain(|one| !one.in_module.is_empty() || !one.in_kernel.is_empty());
        candidates.sort_by_key(|candidate| candidate.index);
        if program.clang >= 16 {
            candidates.sort_by_key(|candidate| &program.variables[candidate.index].symbol);
        }
        Self {
            program,
            size,
            reach,
            may_have_module,
            budget: if candidates.len() > MAX_CANDIDATES { 0 } else { BUDGET },
            candidates,
            chosen: Vec::new(),
            passed: Vec::new(),
        }
    }

    fn candidate(program: &'a Program<'_>, reach: &BTreeSet<usize>, index: usize) -> Candidate<'a> {
        let users = program.users(index);
        let is_user = |function: &usize| users.all.binary_search(function).is_ok();
        let reached: Vec<_> = reach.iter().copied().filter(is_user).collect();
        Candidate {
            index,
            in_module: &users.called,
            is_reached: !reached.is_empty(),
            is_optional: reached.is_empty() || program.variables[index].owner.is_none(),
            // Before LLVM 16, the module's group had all that other functions use.
            in_kernel: reached
                .into_iter()
                .filter(|f| program.clang >= 16 || program.is_kernel(*f))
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
        if self.passed.iter().any(|passed| passed.is_exact) {
            self.passed.retain(|passed| passed.is_exact);
        }
        let mut doubtful = self.passed.is_empty();
        for candidate in self.candidates.iter().filter(|candidate| candidate.is_reached) {
            let mut offsets = self.passed.iter().map(|passed| passed.offsets.get(&candidate.index));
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
    fn check(&self) -> Option<Passed> {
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
        let belies_hints = |(index, offset): &(usize, u64)| {
            !variables[*index].hints.is_empty() && !variables[*index].hints.contains(offset)
        };
        if module.members.iter().chain(&kernel.members).any(belies_hints) {
            return None;
        }
        let start = module.size.next_multiple_of(kernel.alignment);
        // Dynamic shared memory follows, and the size is rounded up to its alignment.
        let end = start + kernel.size;
        if end == 0 || !(0..=4).any(|power| end.next_multiple_of(1 << power) == self.size) {
            return None;
        }
        let own = kernel.members.into_iter().map(|(index, offset)| (index, start + offset));
        let offsets: BTreeMap<_, _> = module.members.iter().copied().chain(own).collect();
        // A kernel that uses any of the module's group has all of it.
        let is_used = |one: &Candidate<'_>| one.is_in_module_for(&self.reach);
        if module.size > 0 && !self.may_have_module && !members(Group::Module).any(is_used) {
            return None;
        }
        let mut is_exact = self.explains_code(&offsets);
        for group in [Group::Module, Group::Kernel] {
            for one in members(group) {
                is_exact &= self.support(one, group, offsets[&one.index])?;
            }
        }
        Some(Passed { offsets, is_exact })
    }

    /// Whether some function names the very start of a variable at this offset, or `None` if none
    /// names any of it.
    fn support(&self, candidate: &Candidate<'_>, group: Group, offset: u64) -> Option<bool> {
        let bytes = offset..offset + self.program.variables[candidate.index].size;
        let witnesses =
            if group == Group::Module { candidate.in_module } else { &candidate.in_kernel };
        let support = |&function: &usize| {
            let (evidence, is_kernel) =
                (self.program.evidence(function), self.program.is_kernel(function));
            let is_exact = evidence.offsets.contains(&offset)
                || (is_kernel && evidence.after_loads.contains(&offset))
                || (!is_kernel && group == Group::Kernel && evidence.looks_up());
            let mut sets = [&evidence.offsets, &evidence.after_loads].into_iter();
            (is_exact || sets.any(|set| set.range(bytes.clone()).next().is_some()))
                .then_some(is_exact)
        };
        witnesses.iter().filter_map(support).max()
    }

    /// Whether each offset in the kernel's code lies in a variable.
    fn explains_code(&self, offsets: &BTreeMap<usize, u64>) -> bool {
        let is_explained = |at: &u64| {
            let size = |index: &usize| self.program.variables[*index].size;
            offsets.iter().any(|(index, start)| (*start..start + size(index)).contains(at))
        };
        let named = |function: &usize| self.program.evidence(*function).offsets.range(..self.size);
        self.reach.iter().flat_map(named).all(is_explained)
    }
}
