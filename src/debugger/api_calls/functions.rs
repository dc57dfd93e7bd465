//! Finds the functions of GPUs' runtimes in a process's files.

use std::ops::Range;

use crate::debugger::gpu::Source;
use crate::gpu::{APIS, Api, GridArguments, QueueUse};
use crate::host::elf::Elf;
use crate::host::files::Root;
use crate::isa::image::demangle;

/// Which calls are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub launches: bool,
    pub failures: bool,
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub api: &'static Api,
    /// The addresses of its file.
    pub library: Range<u64>,
    /// For a function whose launches are to be logged.
    pub grid: Option<GridArguments>,
    pub queue_use: Option<QueueUse>,
    /// Whether its status is to be looked at.
    pub is_checked: bool,
}

/// The functions of interest in one file, by their addresses.
pub fn find(
    root: &Root,
    (path, bias): &Source,
    is_program: bool,
    interest: Interest,
) -> Vec<(u64, Function)> {
    let file = (interest != Interest::default()).then(|| Elf::open(root, path)).flatten();
    let Some(file) = file else { return Vec::new() };
    let soname = file.soname().unwrap_or_default().to_string_lossy();
    let own = APIS.iter().find(|api| api.libraries.iter().any(|start| soname.starts_with(start)));
    let symbols = match own {
        Some(_) => file.exports(),
        None if is_program && interest.failures => file.functions(),
        None => return Vec::new(),
    };
    let is_linked_in = |api: &&&Api| symbols.iter().any(|(name, _)| Some(*name) == api.marker);
    let Some(&api) = own.or_else(|| APIS.iter().find(is_linked_in)) else { return Vec::new() };
    let Range { start, end } = file.extent();
    let function = |&(symbol, address): &(&str, u64)| {
        // A library has some functions that are C++. In a program, those are the headers' wrappers.
        let name = if own.is_some() { demangle(symbol) } else { symbol.into() };
        let grid = api.grid_arguments(&name).filter(|_| interest.launches);
        let is_checked = interest.failures && api.returns_status(&name);
        let library = start.wrapping_add(*bias)..end.wrapping_add(*bias);
        let queue_use = api.queue_use(&name).filter(|_| interest.launches);
        let function = Function { name, api, library, grid, queue_use, is_checked };
        let is_wanted = grid.is_some() || queue_use.is_some() || is_checked;
        is_wanted.then(|| (address.wrapping_add(*bias), function))
    };
    symbols.iter().filter_map(function).collect()
}
