//! The libraries of a process as gdb should see them: the loader's own, then the shadows.

use std::path::Path;
use std::sync::Arc;

use crate::debugger::{Debugger, Result, refuse};
use crate::host::Pid;
use crate::host::libraries::{Library, LinkMaps};
use crate::shadow::{self, address_map::LINK_MAPS};

/// The size of a made-up `link_map`: its fields, then its name.
pub const ENTRY_SIZE: usize = 0x1100;

pub fn entry_address(index: usize) -> u64 {
    LINK_MAPS.start + (index * ENTRY_SIZE) as u64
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
pub fn list(debugger: &mut Debugger, pid: Pid) -> Result<LibraryList> {
    let (maps, added) = with_shadows(debugger, pid)?;
    if let Some(gpu) = debugger.gpu_mut(pid) {
        gpu.code_was_listed();
    }
    // gdb then looks for the list in its own ways, as when the loader is run as a program.
    if maps.debug_pointer.is_none() && added.is_empty() {
        return refuse("the program does not point to a list of libraries");
    }

    let libraries = [maps.libraries, added].concat();
    Ok(LibraryList { main: maps.main, debug_pointer: maps.debug_pointer, libraries })
}

/// The loader's list, and what must be added to it.
pub fn with_shadows(debugger: &mut Debugger, pid: Pid) -> Result<(LinkMaps, Vec<Library>)> {
    let maps = debugger.libraries(pid)?;
    let Some(gpu) = debugger.gpu(pid) else { return Ok((maps, Vec::new())) };
    // Until the loader has a list, gdb puts the program in namespace 0, and looks for a
    // symbol only within one namespace.
    let namespace = if maps.main.is_some() { maps.namespace } else { 0 };
    let shadow = |(name, bias): (&str, u64)| {
        // The prefix makes gdb fetch the file from us, whatever its sysroot is.
        let name = format!("target:{name}").into();
        Library { name, link_map: 0, bias, dynamic: bias, namespace }
    };
    let mut added: Vec<_> =
        gpu.inspector.code.all().iter().map(|it| shadow((&it.name, it.placed.bias))).collect();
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
    debugger: &mut Debugger,
    name: &Path,
    knows_bfloat16: bool,
) -> Option<Arc<shadow::File>> {
    let name = name.to_str()?;
    let (pid, rest) = name.strip_prefix("/wavestub/")?.split_once('/')?;
    let pid = Pid::from_raw(pid.parse().ok()?);
    if rest == "symbols" {
        let program = debugger.host().executable(pid).ok()?;
        return Some(Arc::new(debugger.gpu(pid)?.inspector.code.program_symbols(&program)?.into()));
    }
    let object =
        debugger.gpu(pid)?.inspector.code.all().iter().find(|object| object.name == name)?;
    Some(object.placed.shadow.file(knows_bfloat16))
}
