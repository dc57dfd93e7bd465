//! Which kernels have which shared variables. nvcc gives each one offset for them all.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::isa::image::Elf;
use crate::isa::{Function, SharedLayout, SharedVariable};

/// Followed by a kernel's name. It spans all static shared memory, and holds the variables that no
/// other kernel has.
const SECTION: &str = ".nv.shared.";

pub fn layouts(
    file: &Elf<'_>,
    functions: &[Function],
    variables: &[SharedVariable],
) -> Vec<SharedLayout> {
    let mut kernels = HashMap::new();
    let mut sizes = HashMap::new();
    for section in file.sections() {
        if let Some(kernel) = section.name().ok().and_then(|name| name.strip_prefix(SECTION)) {
            kernels.insert(section.index(), kernel);
            sizes.insert(kernel, section.size());
        }
    }
    let owners: HashMap<_, _> = (file.symbols())
        .filter_map(|symbol| Some((*kernels.get(&symbol.section_index()?)?, symbol)))
        .filter_map(|(kernel, symbol)| Some((symbol.name().ok()?, kernel)))
        .collect();
    let mut by_owner = HashMap::<_, Vec<_>>::new();
    for (index, variable) in variables.iter().enumerate() {
        let owner = owners.get(&*variable.symbol).copied();
        by_owner.entry(owner).or_default().extend(variable.offset.map(|offset| (index, offset)));
    }
    let layout = |kernel: &Function| {
        let lists = [None, Some(&*kernel.symbol)].into_iter().filter_map(|key| by_owner.get(&key));
        Some(SharedLayout {
            kernel: kernel.range.start,
            dynamic: Some(*sizes.get(&*kernel.symbol)?),
            offsets: lists.flatten().copied().collect(),
            problem: None,
        })
    };
    functions.iter().filter(|function| function.is_kernel).filter_map(layout).collect()
}
