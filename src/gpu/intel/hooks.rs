//! Finds the functions that a program cannot call before it has opened its GPU.
//!
//! oneAPI's adapters link the loader statically, and never call the shared one by these names. So the
//! names are hooked in every file that defines them, if only as local symbols.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::gpu::Program;

const NAMES: [&str; 2] = ["zeContextCreate", "zeModuleCreate"];

/// The hooks of each loaded file, by its name and bias.
#[derive(Default)]
pub struct Hooks(BTreeMap<(PathBuf, u64), Vec<u64>>);

impl Hooks {
    /// Looks at the files that have come and gone. Returns all the hooks, if they have changed.
    pub fn update(&mut self, program: &mut dyn Program) -> Option<Vec<u64>> {
        let (before, files) = (self.all(), program.files());
        self.0.retain(|file, _| files.contains(file));
        for file in files {
            self.0.entry(file).or_insert_with_key(|(path, bias)| {
                let Some(file) = program.open(path) else { return Vec::new() };
                let addresses = NAMES.iter().filter_map(|name| file.symbol(name));
                addresses.map(|address| address.wrapping_add(*bias)).collect()
            });
        }
        Some(self.all()).filter(|all| *all != before)
    }

    fn all(&self) -> Vec<u64> {
        self.0.values().flatten().copied().collect()
    }
}
