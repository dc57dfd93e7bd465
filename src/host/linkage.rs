//! The libraries that a program will load, found without running it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::elf::Elf;
use super::files::Root;

const SYSTEM: [&str; 5] =
    ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/opt/rocm/lib"];

/// The names of the libraries that a program needs, directly or through others, be they installed
/// or not.
pub fn needed(program: &Path, environment: &[(OsString, OsString)]) -> HashSet<OsString> {
    files(program, environment).into_keys().collect()
}

/// The same names, each with its file if that is installed.
pub fn files(
    program: &Path,
    environment: &[(OsString, OsString)],
) -> HashMap<OsString, Option<PathBuf>> {
    let variable = environment.iter().filter(|(name, _)| name == "LD_LIBRARY_PATH");
    let mut directories: Vec<_> = variable.flat_map(|(_, v)| std::env::split_paths(v)).collect();
    directories.extend(SYSTEM.map(PathBuf::from));
    let mut seen = HashMap::new();
    let mut files = vec![program.canonicalize().unwrap_or_else(|_| program.to_owned())];
    while let Some(path) = files.pop() {
        let Some(file) = Elf::open(&Root::default(), &path) else { continue };
        directories.splice(..0, file.search_path(path.parent().unwrap_or(&path)));
        for name in file.needed() {
            seen.entry(name.to_os_string()).or_insert_with(|| {
                let candidates = directories.iter().map(|directory| directory.join(name));
                let found = candidates.chain([name.into()]).find(|path| path.exists());
                files.extend(found.clone());
                found
            });
        }
    }
    seen
}
