//! Looks through the dynamic loader, where that is run by name, as in `ld.so ./program`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// How the file names of glibc's and musl's loaders begin.
pub const NAMES: [&str; 3] = ["ld-linux", "ld-2.", "ld-musl-"];
const OPTIONS_WITH_VALUES: [&str; 7] = [
    "--argv0",
    "--audit",
    "--glibc-hwcaps-mask",
    "--glibc-hwcaps-prepend",
    "--inhibit-rpath",
    "--library-path",
    "--preload",
];

pub fn is_loader(file: &Path) -> bool {
    let file = file.canonicalize().unwrap_or_else(|_| file.into());
    let name = file.file_name().unwrap_or_default().as_encoded_bytes();
    NAMES.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// The program that a file will be, if it is run in a directory with these arguments.
pub fn program_behind(
    file: PathBuf,
    directory: &Path,
    arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> PathBuf {
    if !is_loader(&file) {
        return file;
    }
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let argument = argument.as_ref();
        if !argument.as_encoded_bytes().starts_with(b"--") {
            return directory.join(argument);
        } else if OPTIONS_WITH_VALUES.iter().any(|option| argument == *option) {
            arguments.next();
        }
    }
    file
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_options_are_passed_over() {
        let behind = |file: &str| {
            program_behind(
                file.into(),
                "/job".as_ref(),
                ["--inhibit-cache", "--library-path", "lib", "solver", "in"],
            )
        };
        assert_eq!(behind("/opt/ld-linux-x86-64.so.2"), Path::new("/job/solver"));
        assert_eq!(behind("/opt/other"), Path::new("/opt/other"));
    }
}
