//! Whether a file is a program that would start here, and could be debugged.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::unistd::{AccessFlags, access, getegid, geteuid};
use object::{Architecture, Object, ObjectKind, ObjectSection};

use super::elf::Elf;
use super::loader;
use crate::diagnosis::{Check, Finding, describe};

const FILE: Check<'_> = Check { name: "program.file", needed: "a program's file" };
const LIBRARIES: Check<'_> = Check { name: "program.libraries", needed: "the program's libraries" };
const GIVE_PROGRAM: &str = "give the path of the program to debug";
/// The kernel reads no more of a script's first line.
const HEAD_SIZE: u64 = 256;

/// What is wrong with a program's file, if anything. The libraries that `are_supplied` may be absent.
pub fn check(program: &Path, are_supplied: impl Fn(&str) -> bool) -> Option<Finding> {
    let problem = |what: &str, remedy: &str| {
        Some(FILE.problem(format!("{} {what}", program.display()), remedy))
    };
    let mut head = Vec::new();
    let file = File::open(program)
        .and_then(|file| (&file).take(HEAD_SIZE).read_to_end(&mut head).map(|_| file));
    let file = match file {
        Ok(file) => Elf::map(&file),
        Err(error) => {
            return problem(&format!("cannot be read: {}", describe(&error)), GIVE_PROGRAM);
        }
    };
    let parsed = file.as_ref().and_then(Elf::parse);
    let interpreter = match (&parsed, head.strip_prefix(b"#!")) {
        (_, Some(line)) => line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty()),
        (Some(file), _) if file.architecture() != Architecture::X86_64 => {
            return problem("is for another kind of processor", GIVE_PROGRAM);
        }
        (Some(file), _) if matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic) => {
            let name =
                file.section_by_name(".interp").and_then(|it| it.data().ok()?.strip_suffix(b"\0"));
            if name.is_none() && file.entry() == 0 {
                let found = format!("{} is a library", program.display());
                return Some(FILE.warning(found, "debug the program that loads it"));
            }
            name
        }
        (Some(_), _) => {
            return problem("is no program", "link it, or give the path of the program");
        }
        (None, _) if head.starts_with(b"\x7fELF") => {
            return problem(
                "is a 32-bit program, or is damaged",
                "build it for 64 bits, or use gdbserver",
            );
        }
        (None, _) => return problem("is no program", "build it, and give the path of the program"),
    };
    let interpreter = interpreter.map(|name| Path::new(OsStr::from_bytes(name)));
    if access(program, AccessFlags::X_OK).is_err() {
        return problem("may not be executed", "give it that right with `chmod +x`");
    } else if gives_privilege(program) {
        return problem(
            "is set-user-id or set-group-id, and would lose that if it were traced",
            "debug it as root",
        );
    } else if let Some(absent) = interpreter.filter(|name| !name.exists()) {
        return problem(
            &format!("needs {}, which is not here", absent.display()),
            "debug it where it runs",
        );
    }
    let mut missing = missing_libraries(interpreter.filter(|it| loader::is_loader(it))?, program);
    missing.retain(|name| !are_supplied(name));
    let found =
        format!("{} needs {}, which cannot be found", program.display(), missing.join(", "));
    (!missing.is_empty()).then(|| LIBRARIES.problem(found, "install them, or set LD_LIBRARY_PATH"))
}

/// Asks glibc's loader, as `ldd` does. It runs nothing of the program's.
fn missing_libraries(loader: &Path, program: &Path) -> Vec<String> {
    if loader.to_string_lossy().contains("musl") {
        return Vec::new();
    }
    let mut command = Command::new(loader);
    command.arg(Path::new(".").join(program)).env("LD_TRACE_LOADED_OBJECTS", "1");
    command.env_remove("LD_PRELOAD").env_remove("LD_AUDIT").stdin(Stdio::null());
    let list = command.output().map(|output| output.stdout).unwrap_or_default();
    let list = String::from_utf8_lossy(&list);
    list.lines()
        .filter_map(|line| Some(line.strip_suffix(" => not found")?.trim().into()))
        .collect()
}

/// Whether a file makes this user another, which the kernel does not do for a traced process.
pub fn gives_privilege(program: &Path) -> bool {
    let Ok(file) = program.metadata() else { return false };
    let (user, group) = (geteuid(), getegid());
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != user.as_raw();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != group.as_raw();
    !user.is_root() && (changes_user || changes_group)
}
