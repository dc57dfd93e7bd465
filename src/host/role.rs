//! Tells the program that a user means from the scripts and tools that start it.

use std::path::Path;

use super::linkage;

/// What is there to start something else.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish", "busybox",
    "env", "time", "timeout", "nice", "ionice", "chrt", "nohup", "setsid", "stdbuf", "flock", "xargs",
    "numactl", "taskset", "hwloc-bind", "setarch", "setpriv", "prlimit", "tini", "dumb-init",
    "chroot", "unshare", "nsenter", "bwrap", "apptainer", "singularity", "starter", "ch-run", "enroot",
];
const SYSTEM: [&str; 5] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec"];
const INTERPRETERS: [&str; 2] = ["python", "julia"];
const MPI: &str = "libmpi";

/// `file` is the executable's name as its process has it, and `path` leads to it from here.
/// `was_named` if the user's command is this process, and not a child of it. Besides MPI's, the
/// libraries that `are_telling` show that a file among the system's tools is a program.
pub fn is_program(
    file: &Path,
    path: &Path,
    was_named: bool,
    are_telling: fn(&str) -> bool,
) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if WRAPPERS.contains(&&*name) {
        return false;
    }
    let is_tool = SYSTEM.iter().any(|directory| file.starts_with(directory))
        && !INTERPRETERS.iter().any(|start| name.starts_with(start));
    let is_parallel = |library: &std::ffi::OsString| {
        library.to_str().is_some_and(|name| name.starts_with(MPI) || are_telling(name))
    };
    was_named || !is_tool || linkage::needed(path, &[]).iter().any(is_parallel)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_tools_are_not_the_program() {
        let is = |file: &str, was_named| {
            is_program(file.as_ref(), "/nowhere".as_ref(), was_named, |_| false)
        };
        assert!(!is("/opt/conda/bin/bash", true) && !is("/usr/bin/dirname", false));
        assert!(
            is("/usr/bin/sleep", true)
                && is("/usr/bin/python3.11", false)
                && is("/app/solver", false)
        );
    }
}
