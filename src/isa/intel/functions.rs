//! A module's functions. Those that an optimizer calls without a stack have no symbols.

use std::collections::{HashMap, HashSet};

use object::{Object, SymbolKind};

use super::units::Unit;
use super::zebin::{ENTRY, NO_KERNEL, Zebin};
use crate::isa::image::{self, Elf};
use crate::isa::{Flow, Function};

pub struct Functions {
    pub all: Vec<Function>,
    pub has_subroutines: bool,
    /// False if the DWARF has the functions where they are not, as that of compilers up to 2022
    /// does.
    pub are_described: bool,
}

pub fn find(zebin: &Zebin, file: &Elf<'_>, units: &[Unit]) -> Functions {
    let symbols = image::symbols(file, SymbolKind::Text);
    let symbols: Vec<_> =
        symbols.filter(|(name, ..)| ![ENTRY, NO_KERNEL].contains(&&**name)).collect();
    let mut known: HashSet<_> = symbols.iter().map(|(_, address, _)| *address).collect();
    let instructions =
        zebin.kernels.iter().flat_map(|kernel| zebin.instructions(kernel.text.start));
    let targets = instructions.filter(|one| one.flow() == Flow::Call).filter_map(|it| it.target());
    let subroutines: Vec<_> = targets.filter(|target| known.insert(*target)).collect();
    let names: HashMap<_, _> = units.iter().flat_map(Unit::functions).collect();
    let is_in_payload = |address: &u64| {
        zebin.kernel_at(*address).is_some_and(|k| (k.text.start + 1..k.start).contains(address))
    };
    let are_described = !names.keys().any(is_in_payload);
    let name = |at: u64| names.get(&at).map_or(format!("subroutine_{at:x}"), |it| it.to_string());
    let subroutines: Vec<_> = subroutines.into_iter().map(|at| (name(at), at)).collect();

    // With no lines, gdb breaks at a function's very start, which the GPU may skip.
    let has_lines = are_described && file.section_by_name(".debug_line").is_some();
    let function = |(name, address, size): (_, u64, u64)| {
        let kernel =
            zebin.kernel_at(address).filter(|k| k.text.start == address && !k.is_library());
        let skipped = kernel.filter(|_| !has_lines).map_or(0, |kernel| kernel.start - address);
        (name, address + skipped, size.saturating_sub(skipped), kernel.is_some())
    };
    let nameless = subroutines.iter().map(|(name, address)| (name.into(), *address, 0, false));
    let all = symbols.into_iter().map(function).chain(nameless);
    Functions {
        all: image::without_overlaps(all, &zebin.layout.sections),
        has_subroutines: !subroutines.is_empty(),
        are_described,
    }
}
