//! Finds the functions that give work to a device, in a process's files.

use std::collections::HashMap;
use std::rc::Rc;

use crate::debugger::gpu::Source;
use crate::gpu::{Completion, Queues, Submission};
use crate::host::elf::Elf;
use crate::host::files::Root;

#[derive(Clone)]
pub struct Function {
    pub submission: Submission,
    /// All the functions of its file, which may be an old one that lacks some.
    pub neighbours: Rc<HashMap<String, u64>>,
}

impl Function {
    /// The function that queues are made to call.
    pub fn callback(&self) -> Option<u64> {
        let Completion::Callback { idle, .. } = self.submission.completion else { return None };
        self.neighbours.get(idle).copied()
    }
}

/// By their addresses.
pub fn find(root: &Root, (path, bias): &Source, queues: &Queues) -> Vec<(u64, Function)> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let may_have = queues.libraries.iter().any(|start| name.starts_with(start));
    let Some(file) = may_have.then(|| Elf::open(root, path)).flatten() else { return Vec::new() };
    let symbols = file.functions().into_iter().chain(file.exports());
    let all: Rc<HashMap<_, _>> = Rc::new(
        symbols.map(|(name, address)| (name.to_owned(), address.wrapping_add(*bias))).collect(),
    );
    let function = |(name, address): (&String, &u64)| {
        let submission = (queues.submission)(name)?;
        Some((*address, Function { submission, neighbours: Rc::clone(&all) }))
    };
    all.iter().filter_map(function).collect()
}
