//! The libraries that a program will load, found without running it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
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
    let program = program.canonicalize().unwrap_or_else(|_| program.to_owned());
    search(vec![program], None, directories(environment, &[]), |_| false)
}

/// The same for a process that has `mapped` these files, and may be opening one more by name. What the
/// libraries need for which `is_leaf` holds is left out.
pub fn of_process(
    mapped: &[PathBuf],
    opened: Option<&Path>,
    environment: &[(OsString, OsString)],
    is_leaf: fn(&OsStr) -> bool,
) -> HashMap<OsString, Option<PathBuf>> {
    let files = mapped.iter().rev().cloned().collect();
    search(files, opened.map(Path::as_os_str), directories(environment, mapped), is_leaf)
}

/// Where the loader looks. The directories of `mapped` files stand for the ways that are not known here,
/// such as its cache.
fn directories(environment: &[(OsString, OsString)], mapped: &[PathBuf]) -> Vec<PathBuf> {
    let variable = environment.iter().filter(|(name, _)| name == "LD_LIBRARY_PATH");
    let named = variable.flat_map(|(_, value)| std::env::split_paths(value));
    let in_use = mapped.iter().skip(1).filter_map(|path| path.parent()).map(Path::to_owned);
    named.chain(in_use).chain(SYSTEM.map(PathBuf::from)).collect()
}

fn search(
    mut files: Vec<PathBuf>,
    opened: Option<&OsStr>,
    mut directories: Vec<PathBuf>,
    is_leaf: fn(&OsStr) -> bool,
) -> HashMap<OsString, Option<PathBuf>> {
    let find = |directories: &[PathBuf], name: &OsStr| {
        let candidates = directories.iter().map(|directory| directory.join(name));
        candidates.chain([name.into()]).find(|path| path.exists())
    };
    let mut seen = HashMap::new();
    while let Some(path) = files.pop() {
        let Some(file) = Elf::open(&Root::default(), &path) else { continue };
        directories.splice(..0, file.search_path(path.parent().unwrap_or(&path)));
        for name in file.needed() {
            seen.entry(name.to_os_string()).or_insert_with(|| {
                let found = find(&directories, name);
                files.extend(found.clone().filter(|_| !is_leaf(name)));
                found
            });
        }
    }
    seen.extend(opened.map(|name| (name.into(), find(&directories, name))));
    seen
}
