//! The source files that AMD's run-time compiler deletes once it has compiled them.
//!
//! The compiler works in a directory of its own each time, and debug information names the files in it.
//! They are put back there when such code is loaded, for as long as the program runs.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use crate::gpu::sim::wire::kfd::COMPILER_DIRECTORY;

/// The most bytes that are kept in all.
const MAX_BYTES: u64 = 256 << 20;

type Text = Rc<[u8]>;

#[derive(Default)]
pub struct Sources {
    /// The files of each of the compiler's directories.
    kept: HashMap<PathBuf, Vec<(PathBuf, Text)>>,
    /// Every compilation has the same large header.
    texts: HashSet<Text>,
    size: u64,
    restored: Vec<PathBuf>,
}

impl Sources {
    /// Keeps a file that is about to be deleted, if it is source.
    pub fn keep(&mut self, path: &Path) {
        let is_compilers = |directory: &&Path| {
            directory.file_name().is_some_and(|it| it.as_bytes().starts_with(COMPILER_DIRECTORY))
        };
        let is_plain = path.is_absolute() && path.components().all(|it| it != Component::ParentDir);
        let Some(directory) = path.ancestors().skip(1).find(is_compilers).filter(|_| is_plain)
        else {
            return;
        };
        let Some(text) = self.read(path).ok().filter(|text| !text.contains(&0)) else { return };
        let text = self.texts.get(&text[..]).cloned().unwrap_or_else(|| {
            self.size += text.len() as u64;
            text.into()
        });
        self.texts.insert(Rc::clone(&text));
        self.kept.entry(directory.into()).or_default().push((path.into(), text));
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let (size, mut text) = (file.metadata()?.len(), Vec::new());
        if size > MAX_BYTES.saturating_sub(self.size) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.take(size).read_to_end(&mut text).map(|_| text)
    }

    /// Puts back the files of the directories that a code object names.
    pub fn restore_for(&mut self, image: &[u8]) {
        let is_named = |directory: &Path| {
            let name = directory.file_name().unwrap_or_default();
            memchr::memmem::find(image, name.as_bytes()).is_some()
        };
        for (directory, files) in self.kept.extract_if(|directory, _| is_named(directory)) {
            // A directory that is there again is somebody else's.
            let restored = DirBuilder::new().mode(0o700).create(&directory).and_then(|()| {
                self.restored.push(directory.clone());
                files.iter().try_for_each(|(path, text)| {
                    path.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::write(path, text)
                })
            });
            if let Err(error) = restored {
                log::warn!("cannot put the sources back in {}: {error}", directory.display());
            }
        }
    }
}

impl Drop for Sources {
    fn drop(&mut self) {
        for directory in &self.restored {
            let _ = fs::remove_dir_all(directory);
        }
    }
}
