//! The commands that are printed for the user to paste into a shell.

use std::ffi::OsStr;
use std::path::Path;

use crate::host::linux::quote;

/// A word, quoted only if a shell needs that. Bytes that cannot be printed are left to `printf`.
pub fn shell_word(word: &OsStr) -> String {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let octal = |byte: &u8| match char::from(*byte) {
        plain if is_safe(plain) && plain != '-' => plain.into(),
        _ => format!("\\{byte:03o}"),
    };
    match word.to_str().filter(|word| !word.contains(char::is_control)) {
        Some(plain) if !plain.is_empty() && plain.chars().all(is_safe) => plain.into(),
        Some(_) => quote(word).display().to_string(),
        None => {
            let format: String = word.as_encoded_bytes().iter().map(octal).collect();
            format!("\"$(printf '{format}')\"")
        }
    }
}

/// The command that starts gdb on this wavestub with these arguments.
pub fn gdb_command(arguments: &str) -> String {
    let ours = std::env::current_exe().unwrap_or("wavestub".into());
    let target = format!("target remote | {} {arguments}", shell_word(ours.as_os_str()));
    format!("gdb -ex {}", quote(target.as_ref()).display())
}

/// The command that starts gdb on a snapshot.
pub fn open_command(file: &Path) -> String {
    gdb_command(&format!("open {}", shell_word(file.as_os_str())))
}
