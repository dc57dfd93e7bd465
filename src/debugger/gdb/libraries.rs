//! The libraries of a process as gdb should see them: the loader's own, then the shadows.

use std::path::Path;
use std::sync::Arc;

use crate::debugger::process::Process;
use crate::debugger::process_table::ProcessTable;
use crate::debugger::{Result, refuse};
use crate::host::libraries::{self, Library, LinkMaps};
use crate::host::{Host, Pid};
use crate::shadow;

/// Where made-up `link_map`s live: addresses that no program or window has.
pub const MADE_UP: u64 = 0x0fec_0000_0000_0000;
/// The size of a made-up `link_map`: its fields, then its name.
pub const ENTRY_SIZE: usize = 0x1100;

pub fn entry_address(index: usize) -> u64 {
    MADE_UP + (index * ENTRY_SIZE) as u64
}

#[derive(Clone, Debug, Default)]
pub struct LibraryList {
    /// The program's own `link_map`.
    pub main: Option<u64>,
    /// Where the program points to the loader's `r_debug`.
    pub debug_pointer: Option<u64>,
    pub libraries: Vec<Library>,
}

/// The list for the client, which counts as knowing the shadows from now on.
pub fn list_libraries(process: &mut Process, host: &dyn Host) -> Result<LibraryList> {
    let (maps, added) = survey(process, host)?;
    // gdb then looks for the list in its own ways, as when the loader is run as a program.
    if maps.debug_pointer.is_none() && added.is_empty() {
        return refuse("the program does not point to a list of libraries");
    }
    if let Some(gpu) = &mut process.gpu {
        gpu.code_was_listed();
    }
    let libraries = [maps.libraries, added].concat();
    Ok(LibraryList { main: maps.main, debug_pointer: maps.debug_pointer, libraries })
}

/// Makes sure that the GPU code in the program's files is known, without telling the client.
pub fn scan_libraries(process: &mut Process, host: &dyn Host) {
    let _ = survey(process, host);
}

/// The loader's list, and what must be added to it.
pub fn survey(process: &mut Process, host: &dyn Host) -> Result<(LinkMaps, Vec<Library>)> {
    let pid = process.pid();
    let maps = libraries::read(host, pid)?;
    let Some(gpu) = &mut process.gpu else { return Ok((maps, Vec::new())) };
    let program = (host.executable(pid)?, maps.bias);
    let files = maps.libraries.iter().map(|library| (library.name.clone(), library.bias));
    gpu.scan_files(&host.root(pid), &files.chain([program]).collect::<Vec<_>>());

    // Until the loader has a list, gdb puts the program in namespace 0, and looks for a
    // symbol only within one namespace.
    let namespace = if maps.main.is_some() { maps.namespace } else { 0 };
    let shadow = |(name, bias): (&str, u64)| {
        // The prefix makes gdb fetch the file from us, whatever its sysroot is.
        let name = format!("target:{name}").into();
        Library { name, link_map: 0, bias, dynamic: bias, namespace }
    };
    let mut added: Vec<_> = gpu.shadows().map(shadow).collect();
    // gdb assumes the loader only while the list is empty, which ours now never is.
    if maps.libraries.is_empty() && !added.is_empty() {
        added.splice(..0, maps.loader.clone().map(|loader| Library { namespace, ..loader }));
    }
    for (index, library) in added.iter_mut().enumerate() {
        library.link_map = entry_address(index + 1);
    }
    Ok((maps, added))
}

/// The contents of a shadow, by the name that the list of libraries gave it, or of
/// `/wavestub/PID/symbols`, which is the program with mended debug information.
pub fn shadow_file(
    processes: &ProcessTable,
    host: &dyn Host,
    name: &Path,
    knows_bfloat16: bool,
) -> Option<Arc<shadow::File>> {
    let name = name.to_str()?;
    let program_symbols = || {
        let pid = name.strip_prefix("/wavestub/")?.strip_suffix("/symbols")?;
        let pid = Pid::from_raw(pid.parse().ok()?);
        Some(Arc::new(processes.gpu(pid)?.program_symbols(&host.executable(pid).ok()?)?.into()))
    };
    program_symbols()
        .or_else(|| processes.gpus().find_map(|it| it.shadow_file(name, knows_bfloat16)))
}
