//! What lldb needs that gdb does not.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::text::hex;
use super::{Failure, Reply, Session, refusal, say};
use crate::diagnosis::describe;
use crate::host::ThreadId;
use crate::host::libraries::Library;
use crate::shadow;

#[derive(Debug, Default)]
pub struct Lldb {
    /// lldb fetches no file from a server, so these lie in a private directory until it leaves.
    shadows: Option<TempDir>,
}

impl Lldb {
    fn store(&mut self, name: &Path, file: &shadow::File) -> io::Result<PathBuf> {
        let directory = match &mut self.shadows {
            Some(directory) => directory,
            none => {
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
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
}

impl Session {
    /// lldb does without the answer to the packet that gives it away.
    pub(super) fn note_lldb(&mut self) -> Reply {
        self.connection.lldb.get_or_insert_default();
        self.target.client.note_lldb(&mut self.target.debugger);
        Err(Failure::Unknown)
    }

    /// Without this, lldb takes the list's `main-lm` for it, and finds no library.
    pub(super) fn debug_pointer(&mut self) -> Reply {
        let pid = self.selected()?.pid;
        let address =
            self.target.client.list_libraries(&mut self.target.debugger, pid)?.debug_pointer;
        say(format!("{:x}", address.ok_or(Failure::Unknown)?))
    }

    /// Under lldb, turns the shadows among these into files of this machine.
    pub(super) fn store_shadows(&mut self, libraries: &mut [Library]) -> Result<(), Failure> {
        let Some(lldb) = &mut self.connection.lldb else { return Ok(()) };
        for library in libraries {
            let name = library.name.to_str().and_then(|name| name.strip_prefix("target:"));
            if let Some(name) = name.map(Path::new)
                && let Some(file) = self.target.client.shadow_file(&mut self.target.debugger, name)
            {
                library.name = lldb.store(name, &file).map_err(|error| {
                    let why = describe(&error);
                    log::error!("cannot store GPU symbols for lldb: {why}; set TMPDIR elsewhere");
                    refusal(why)
                })?;
            }
        }
        Ok(())
    }

    /// lldb learns a thread's name only from its stops.
    pub(super) fn name_for_lldb(&mut self, thread: ThreadId) -> Option<String> {
        self.connection.lldb.as_ref()?;
        let entry = self
            .target
            .client
            .threads(&mut self.target.debugger)
            .into_iter()
            .find(|entry| entry.id == thread)?;
        Some(format!("hexname:{};", hex(entry.name?.as_bytes())))
    }
}
