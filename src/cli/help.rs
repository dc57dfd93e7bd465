//! The texts that teach the command line, and advice on the usual mistakes in it.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use clap::Command;

use crate::host::find_program;
use crate::job::Endpoint;
use crate::server::shell::shell_word;

pub const USAGE: &str = "wavestub COMMAND [OPTIONS] ...
       wavestub [OPTIONS] COMM PROG [ARGS...]
       wavestub [OPTIONS] --attach COMM PID
       wavestub [OPTIONS] --multi COMM";

pub const EXAMPLES: &str = "Examples:
  wavestub gdb ./program                       # debug it here: `break`, `run`
  wavestub localhost:2345 ./program            # serve it, as gdbserver does
  wavestub doctor ./program                    # can it be debugged here?
  wavestub run --check memory,races ./program  # find bugs in its HIP kernels
  wavestub run --snapshot crashes ./program    # keep a crash for later
  srun wavestub run ./program                  # let gdb reach any rank later
  wavestub help run                            # more on one command";

/// A template of clap's, for help that is longer than a screen.
pub const EXAMPLES_FIRST: &str =
    "{about-with-newline}\n{usage-heading} {usage}{after-help}\n\n{all-args}";

/// The answer to no arguments.
pub fn introduction(definition: Command) -> String {
    let template = "{about-with-newline}\n{usage-heading} {usage}{after-help}\n\n\
        Commands:\n{subcommands}\n\n`wavestub --help` also lists the options.";
    definition.help_template(template).render_help().to_string()
}

/// For arguments that fit none of gdbserver's forms.
pub fn with_usage(problem: &str) -> String {
    format!("wavestub: {problem}\n\nUsage: {USAGE}\n\n`wavestub --help` has examples.")
}

/// Any word could name a serial device, so a misplaced or mistyped command, or a program with no
/// COMM before it, parses well. This tells them from a device, and gives the line that was meant.
pub fn mistake(
    comm: &OsStr,
    arguments: &[OsString],
    definition: fn() -> Command,
) -> Option<String> {
    let Ok(Endpoint::Serial(path)) = Endpoint::parse(comm) else { return None };
    let is_program = |file: &Path| {
        file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    if path.exists() && !is_program(&path) {
        return None;
    }
    let place = arguments.iter().skip(1).position(|argument| argument == comm)? + 1;
    let (before, after) = (&arguments[1..place], &arguments[place + 1..]);
    let line = |name: &str, parts: &[&[OsString]]| {
        let words = parts.concat().into_iter().map(|word| format!(" {}", shell_word(&word)));
        format!("wavestub {name}{}", words.collect::<String>())
    };
    let (word, names) = (comm.to_string_lossy(), command_names(definition()));
    let found = find_program(comm, Path::new(""), &Vec::from_iter(std::env::vars_os()));
    let advice = if names.iter().any(|name| *name == word) {
        format!("the command comes before its options:\n  {}", line(&word, &[before, after]))
    } else if is_program(&path) || found.is_some_and(|file| is_program(&file)) {
        let command = &arguments[place..];
        format!(
            "{word} is a program, so say how gdb is to reach it:\n  {}\n  {}",
            line("gdb", &[&arguments[1..]]),
            line("localhost:2345", &[command])
        )
    } else if let Some(name) = nearest(&word, &names) {
        format!(
            "there is no command `{word}`; did you mean this?\n  {}",
            line(name, &[before, after])
        )
    } else if arguments.len() == 2 {
        format!("there is no command `{word}`; there are {}", names.join(", "))
    } else {
        return None;
    };
    Some(format!("wavestub: {advice}"))
}

fn command_names(mut command: Command) -> Vec<String> {
    command.build();
    command.get_subcommands().map(|subcommand| subcommand.get_name().into()).collect()
}

/// The name that differs from `word` only in one stretch of up to two letters.
fn nearest<'a>(word: &str, names: &'a [String]) -> Option<&'a str> {
    let difference = |name: &str| {
        let start = word.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
        let ends = word.bytes().skip(start).rev().zip(name.bytes().skip(start).rev());
        let same = start + ends.take_while(|(a, b)| a == b).count();
        Some(word.len().max(name.len()) - same).filter(|count| *count <= 2 && same > 0)
    };
    names.iter().filter_map(|name| Some((difference(name)?, name.as_str()))).min().map(|it| it.1)
}
