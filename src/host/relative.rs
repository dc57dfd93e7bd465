//! Finds the files of libraries that were opened by a relative path.
//!
//! The loader keeps the name that it was given, which meant something only in the program's
//! directory of that moment. gdb would look for it in its own directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::Root;

/// The given name in the directory of the mapped file. If that is a symbolic link to the file, it is
/// what the user knows, and what `solib-search-path` looks for.
pub fn beside(given: &Path, mapped: &Path) -> PathBuf {
    mapped.with_file_name(given.file_name().unwrap_or_default())
}

/// The name to show for a library that was opened as `given`. It stays the same when the file is
/// deleted, or gdb would take it for another library.
pub fn true_name(root: &Root, given: &Path, mapped: &Path) -> PathBuf {
    let beside = beside(given, mapped);
    if let Root::Archive(_) = root {
        let metadata = |name| root.open_to_read(name).and_then(|file| file.metadata()).ok();
        let both = metadata(&beside).zip(metadata(mapped));
        return if both.is_some_and(|(a, b)| a.ino() == b.ino()) { beside } else { mapped.into() };
    }
    let mapped = super::maps::without_deletion_mark(mapped);
    if let Root::Foreign(process) = root {
        // The kernel names the files of a process in a chroot as we see them.
        let top = std::fs::read_link(process.join("root")).unwrap_or_default();
        return Path::new("/").join(mapped.strip_prefix(top).unwrap_or(mapped));
    }
    let leads_there = |name: &&Path| canonical(name).is_some_and(|name| name == mapped);
    [given, &beside].into_iter().find(leads_there).unwrap_or(mapped).into()
}

/// The path without links, even if the file itself is gone.
fn canonical(name: &Path) -> Option<PathBuf> {
    let name = Path::new(".").join(name);
    let in_directory = || Some(name.parent()?.canonicalize().ok()?.join(name.file_name()?));
    name.canonicalize().ok().or_else(in_directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_changes_only_if_it_misleads() {
        let name = |given: &str, mapped: &Path| true_name(&Root::Own, Path::new(given), mapped);
        let here = Path::new("Cargo.toml").canonicalize().unwrap();
        assert_eq!(name("./Cargo.toml", &here), Path::new("./Cargo.toml"));
        assert_eq!(
            name("gone.so", &here.with_file_name("gone.so (deleted)")),
            Path::new("gone.so")
        );

        let directory = tempfile::tempdir().unwrap();
        let there = directory.path().canonicalize().unwrap();
        std::fs::write(there.join("a.so.1"), "").unwrap();
        std::os::unix::fs::symlink("a.so.1", there.join("a.so")).unwrap();
        assert_eq!(name("./Cargo.toml", &there.join("Cargo.toml")), there.join("Cargo.toml"));
        assert_eq!(name("lib/a.so", &there.join("a.so.1")), there.join("a.so"));
        assert_eq!(name("lib/b.so", &there.join("a.so.1")), there.join("a.so.1"));
    }
}
