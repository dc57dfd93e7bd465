//! The host's copies of `__shared__` variables that are declared outside functions.
//!
//! Nothing registers these, so only symbols tell: a source file's own zeroed variable is such a copy
//! if the bundle of the same source file has a shared variable of that name. Device code without
//! debug information keeps no such names; then a copy is known by the host's never referring to it.

use std::collections::HashSet;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::host::image::Image;
use crate::isa::Embedding;
use crate::isa::image::{self, demangle};

/// A zeroed variable that a source file with GPU code keeps to itself.
pub struct Candidate {
    pub range: Range<u64>,
    pub name: String,
    /// The address of that source file's bundle.
    pub bundle: u64,
}

/// The candidates of a host file, in address order. `symbols` is that file, or its debug file.
pub fn candidates(symbols: &[u8], loaded: &Image<'_>, embedding: &Embedding) -> Vec<Candidate> {
    let Ok(file) = image::parse(symbols) else { return Vec::new() };
    let (bundles, zeroed) = (loaded.section(embedding.section), loaded.section(".bss"));
    let symbols = Vec::from_iter(file.symbols().filter(|symbol| symbol.is_local()));
    let mut found = Vec::new();
    for own in symbols.split(|symbol| symbol.kind() == SymbolKind::File) {
        let data = || own.iter().filter(|symbol| symbol.kind() == SymbolKind::Data);
        let wrappers =
            data().filter(|it| loaded.word(it.address()) as u32 == embedding.wrapper_magic);
        let mut wrapped = wrappers.map(|wrapper| loaded.word(wrapper.address().wrapping_add(8)));
        let Some(bundle) = wrapped.find(|address| bundles.contains(address)) else { continue };
        for symbol in data().filter(|symbol| zeroed.contains(&symbol.address())) {
            let range = symbol.address()..symbol.address().saturating_add(symbol.size());
            found.extend(name(symbol).map(|name| Candidate { range, name, bundle }));
        }
    }
    found.sort_by_key(|candidate| candidate.range.end);
    found
}

/// The names of a code object's shared variables, or `None` if it was built without them. Their
/// symbols are undefined, or in a section for such memory.
pub fn names(code: &[u8]) -> Option<HashSet<String>> {
    let file = image::parse(code).ok().filter(|file| file.has_debug_symbols())?;
    let is_shared = |index| {
        file.section_by_index(index).is_ok_and(|section| {
            section.kind() == SectionKind::UninitializedData
                && section.name().is_ok_and(|name| name.contains("shared"))
        })
    };
    let shared = file.symbols().filter(|symbol| symbol.section_index().is_none_or(is_shared));
    Some(shared.filter_map(|symbol| name(&symbol)).collect())
}

/// `None` for a function's variable, of which the host has either none or a live one.
fn name<'a>(symbol: &impl ObjectSymbol<'a>) -> Option<String> {
    symbol.name().ok().filter(|name| !name.starts_with("_ZZ")).map(demangle)
}
