//! What lldb needs that gdb does not.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::context::Context;
use crate::diagnosis::describe;
use crate::host::ThreadId;
use crate::host::libraries::Library;
use crate::rsp::codec::reply::{Failure, Reply, refusal, say};
use crate::rsp::codec::text::hex;
use crate::rsp::stub::Target;
use crate::shadow;

/// Records that the client is lldb, which does without the answer to the packet that gives it away.
pub fn note_lldb(Context { target, connection, .. }: &mut Context) -> Reply {
    connection.features.is_lldb = true;
    target.client.note_lldb(&mut target.debugger);
    Err(Failure::Unknown)
}

/// `qShlibInfoAddr`. Without an answer, lldb takes the library list's `main-lm` for the debug
/// pointer, and finds no library.
pub fn debug_pointer(target: &mut Target) -> Reply {
    let pid = target.selected()?.pid;
    let address = target.client.list_libraries(&mut target.debugger, pid)?.debug_pointer;
    say(format!("{:x}", address.ok_or(Failure::Unknown)?))
}

/// Copies the shadows among some libraries to files of this machine, and renames them to match.
pub fn store_shadows(
    Context { target, connection, .. }: &mut Context,
    libraries: &mut [Library],
) -> Result<(), Failure> {
    for library in libraries {
        let name = library.name.to_str().and_then(|name| name.strip_prefix("target:"));
        if let Some(name) = name.map(Path::new)
            && let Some(file) = target.client.shadow_file(&mut target.debugger, name)
        {
            library.name = store(&mut connection.lldb_shadows, name, &file).map_err(|error| {
                let why = describe(&error);
                log::error!("cannot store GPU symbols for lldb: {why}; set TMPDIR elsewhere");
                refusal(why)
            })?;
        }
    }
    Ok(())
}

/// Writes a shadow into a private directory, which is made at the first need.
fn store(directory: &mut Option<TempDir>, name: &Path, file: &shadow::File) -> io::Result<PathBuf> {
    let directory = match directory {
        Some(directory) => directory,
        none => {
            let private = PermissionsExt::from_mode(0o700);
            let mut builder = tempfile::Builder::new();
            none.insert(builder.prefix("wavestub-").permissions(private).tempdir()?)
        }
    };
    let path = directory.path().join(name.strip_prefix("/").unwrap_or(name));
    if !path.exists() {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, file.to_vec()).inspect_err(|_| drop(fs::remove_file(&path)))?;
    }
    Ok(path)
}

/// The field of a stop reply that has a thread's name, which lldb learns in no other way.
pub fn name_field(target: &mut Target, thread: ThreadId) -> Option<String> {
    let threads = target.client.threads(&mut target.debugger);
    let entry = threads.into_iter().find(|entry| entry.id == thread)?;
    Some(format!("hexname:{};", hex(entry.name?.as_bytes())))
}
