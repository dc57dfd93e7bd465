//! Copies of the shadows in files of this machine, for a client that is here too.
//!
//! lldb fetches no file from a server, and gdb prints a line for each one that it does.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::host::Pid;
use crate::shadow;

/// A private directory, which is made at the first need.
#[derive(Debug, Default)]
pub struct LocalShadows(Option<TempDir>);

impl LocalShadows {
    /// Where the copy of the shadow with this name is, if there is one.
    pub fn find(&self, name: &Path) -> Option<PathBuf> {
        Some(path_in(self.0.as_ref()?, name)).filter(|path| path.exists())
    }

    pub fn store(&mut self, name: &Path, file: &shadow::File) -> io::Result<PathBuf> {
        let directory = match &mut self.0 {
            Some(directory) => directory,
            none => {
                let private = PermissionsExt::from_mode(0o700);
                let mut builder = tempfile::Builder::new();
                none.insert(builder.prefix("wavestub-").permissions(private).tempdir()?)
            }
        };
        let path = path_in(directory, name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, file.to_vec()).inspect_err(|_| drop(fs::remove_file(&path)))?;
        Ok(path)
    }

    /// Deletes the copies for the processes that have ended.
    pub fn retain(&self, exists: impl Fn(Pid) -> bool) {
        let Some(directory) = &self.0 else { return };
        for entry in fs::read_dir(directory.path().join("wavestub")).into_iter().flatten().flatten()
        {
            let pid = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if !pid.is_some_and(|pid| exists(Pid::from_raw(pid))) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}

fn path_in(directory: &TempDir, name: &Path) -> PathBuf {
    directory.path().join(name.strip_prefix("/").unwrap_or(name))
}
