//! Tells the program that a user means from the scripts and tools that start it.

use std::ffi::OsString;
use std::path::Path;

use super::linkage;

#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish", "busybox",
    "env", "time", "timeout", "nice", "ionice", "chrt", "nohup", "setsid", "stdbuf", "flock", "xargs",
    "numactl", "taskset", "hwloc-bind", "setarch", "setpriv", "prlimit", "tini", "dumb-init", "chroot",
];
const CONTAINERS: [&str; 8] =
    ["unshare", "nsenter", "bwrap", "apptainer", "singularity", "starter", "ch-run", "enroot"];
const SYSTEM: [&str; 5] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec"];
const INTERPRETERS: [&str; 2] = ["python", "julia"];
const MPI: &str = "libmpi";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    /// What is there to start something else.
    Wrapper,
    /// A wrapper that may move to other namespaces first.
    Container,
    /// One of the system's programs that a wrapper runs. It may start the program too.
    Tool,
    /// What a program has started, or its children.
    Helper,
}

impl Role {
    /// The role of what the user or a wrapper has started. `file` is the executable's name as its
    /// process has it, and `path` leads to it from here. `was_named` if the user's command is this
    /// process, and not a child of it. Besides MPI's, the libraries that `are_telling` show that a file
    /// among the system's tools is a program.
    pub fn of(file: &Path, path: &Path, was_named: bool, are_telling: fn(&str) -> bool) -> Self {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if WRAPPERS.contains(&&*name) {
            return Self::Wrapper;
        } else if CONTAINERS.contains(&&*name) {
            return Self::Container;
        }
        let is_tool = SYSTEM.iter().any(|directory| file.starts_with(directory))
            && !INTERPRETERS.iter().any(|start| name.starts_with(start));
        let is_parallel = |library: &OsString| {
            library.to_str().is_some_and(|name| name.starts_with(MPI) || are_telling(name))
        };
        let is_program =
            was_named || !is_tool || linkage::needed(path, &[]).iter().any(is_parallel);
        if is_program { Self::Program } else { Self::Tool }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scripts_tools_are_not_the_program() {
        let of = |file: &str, was_named| {
            Role::of(file.as_ref(), "/nowhere".as_ref(), was_named, |_| false)
        };
        assert_eq!(of("/opt/conda/bin/bash", true), Role::Wrapper);
        assert_eq!(of("/usr/bin/dirname", false), Role::Tool);
        for (file, was_named) in
            [("/usr/bin/sleep", true), ("/usr/bin/python3.11", false), ("/app/solver", false)]
        {
            assert_eq!(of(file, was_named), Role::Program);
        }
    }
}
