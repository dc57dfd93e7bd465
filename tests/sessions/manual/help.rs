//! The help, the advice on mistakes, the man page and the completions.

use std::fs;
use std::process::Command;

use super::Test;
use super::unplayed::assert_parses;
use crate::named;
use crate::support::gdb::assert_says;
use crate::support::process::Process;
use crate::support::server;
use crate::support::settings::{self, find_executable};
use crate::support::trial::{Outcome, Skip, missing};

pub const TESTS: &[Test] = named![
    every_command_has_help_whose_examples_parse,
    mistakes_get_advice,
    gdb_gets_the_options_that_are_not_ours,
    the_man_page_renders_whole,
    bash_completes,
    zsh_completes,
    fish_completes,
];

/// Returns the exit status, and then standard output or, after a failure, standard error.
fn call(line: &str) -> (i32, String) {
    let output = server::command().args(line.split_whitespace()).output().unwrap();
    let text = if output.status.success() { output.stdout } else { output.stderr };
    (output.status.code().unwrap(), String::from_utf8(text).unwrap())
}

fn every_command_has_help_whose_examples_parse() -> Outcome {
    let (all, (_, overview)) = (wavestub::cli::definition(), call("--help"));
    for name in all.get_subcommands().map(clap::Command::get_name).chain([""]) {
        let (status, help) = call(&format!("help {name}"));
        assert_eq!((status, &help), (0, &call(&format!("{name} --help")).1));
        assert_says(&overview, &["^Commands:", &format!("^  {name}")]);
        let examples = help.lines().skip_while(|line| *line != "Examples:").skip(1);
        let examples = Vec::from_iter(examples.take_while(|line| !line.is_empty()));
        assert!(!examples.is_empty(), "{help}");
        examples.iter().for_each(|line| assert_eq!(assert_parses(line), 1, "{line}"));
    }
    Ok(())
}

fn mistakes_get_advice() -> Outcome {
    for (line, advice) in [
        ("", "^Usage: (?s:.*)^  wavestub gdb ./program (?s:.*)^  stacks "),
        ("docter ./program", "no command `docter`.*\n  wavestub doctor ./program$"),
        ("gbd ./program", "\n  wavestub gdb ./program$"),
        ("stack", "\n  wavestub stacks$"),
        ("frobnicate", "no command `frobnicate`; there are gdb, doctor, run"),
        ("--gpu sim gdb ./program", "before its options:\n  wavestub gdb --gpu sim ./program$"),
        ("/bin/sh -c true", "is a program.*\n  wavestub gdb /bin/sh -c true\n.*:2345 /bin/sh -c"),
        ("sh", "sh is a program"),
        ("localhost:0", "name a program after COMM"),
        ("--once", "COMM is missing"),
        ("--attach localhost:0", "one process id"),
        ("--gpus sim", "^Unknown argument: --gpus\nDid you mean --gpu\\?"),
        ("--gpu none absent-device /bin/true", "^Could not open remote.*\n.*a serial device"),
        ("gdb", "<PROG>"),
        ("gdb --gpu", "--gpu needs a value"),
        ("gdb --gpu cuda /bin/true", "possible values: auto, "),
        ("gdb ./absent", "there is no program ./absent"),
        ("gdb examples/collatz.hip", "name the built program"),
        ("gdbinit extra", "unexpected argument 'extra'"),
    ] {
        let (status, text) = call(line);
        assert_eq!(status, 1, "{line}: {text}");
        assert_says(&text, &[advice]);
    }
    assert_says(&call("run --gpu none --hold 2 /bin/true").1, &["write --hold=2"]);
    Ok(())
}

fn gdb_gets_the_options_that_are_not_ours() -> Outcome {
    for line in [
        "gdb -batch --gdb /bin/echo -ex --gpu -gpu none --x=1 --lane-threads /bin/true --gpu -h",
        "gdb -gdb=/bin/echo -batch -ex --gpu --gpu=none --x=1 --args /bin/true --gpu -h",
    ] {
        assert_says(&call(line).1, &["null -batch -ex --gpu --x=1 --args /bin/true --gpu -h$"]);
    }
    Ok(())
}

fn the_man_page_renders_whole() -> Outcome {
    let groff = find_executable("groff").ok_or_else(|| missing("groff"))?;
    let page = tempfile::NamedTempFile::new().unwrap();
    fs::write(&page, call("man").1).unwrap();
    let mut render = Command::new(groff);
    let output =
        render.args(["-man", "-ww", "-Tascii", "-P-cbou"]).arg(page.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let (text, all) = (String::from_utf8(output.stdout).unwrap(), wavestub::cli::definition());
    assert_says(&text, &["^NAME", "^SYNOPSIS", r"gdb -ex 'target remote \| ", "^SEE ALSO", "!`"]);
    for command in [&all].into_iter().chain(all.get_subcommands()) {
        let heading = format!("^(WAVESTUB )?{}", command.get_name().to_uppercase());
        let options = command.get_arguments().filter_map(|argument| argument.get_long());
        options.for_each(|name| assert_says(&text, &[&heading, &format!("^ +--{name}")]));
    }
    Ok(())
}

/// What is typed before a tab, and what the word then is.
const COMPLETIONS: [(&str, &str); 7] = [
    ("doc", "doctor"),
    ("--gpu nv", "nvidia"),
    ("gdb --gpu si", "sim"),
    ("run --snapshot-l", "--snapshot-limit"),
    ("gdb ./sol", "./solver"),
    ("run --check memory ./sol", "./solver"),
    ("localhost:2345 ./sol", "./solver"),
];

/// A directory with a program and, in `script`, the completions for this shell.
fn prepare(shell: &str) -> Result<tempfile::TempDir, Skip> {
    if shell != "bash" && !settings::is_thorough() {
        return Err(Skip(format!("only thorough tests install {shell}")));
    }
    find_executable(shell).ok_or_else(|| missing(shell))?;
    let home = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/true", home.path().join("solver")).unwrap();
    fs::write(home.path().join("script"), call(&format!("completions {shell}")).1).unwrap();
    Ok(home)
}

/// Types at a terminal, to a `wavestub` that prints its last argument.
fn complete_at_terminal(shell: &str, options: &str, setup: &str) -> Outcome {
    let home = prepare(shell)?;
    let mut terminal = Command::new("script");
    terminal.args(["-qc", &format!("PS1='ready> ' {shell} {options}"), "/dev/null"]);
    terminal
        .current_dir(&home)
        .env("HOME", home.path())
        .env("TERM", "vt100")
        .env("SHELL", "/bin/sh");
    let mut terminal = Process::spawn(terminal);
    terminal.expect("ready> ");
    terminal.send_line(&format!(
        "{setup} source ./script; wavestub() {{ echo \"last=${{@: -1}}.\"; }}"
    ));
    for (typed, expected) in COMPLETIONS {
        terminal.expect("\n.*ready> ");
        terminal.send_line(&format!("wavestub {typed}\t"));
        assert_eq!(terminal.capture(r"last=([\w./-]*)\.\r"), expected);
    }
    Ok(())
}

fn bash_completes() -> Outcome {
    complete_at_terminal("bash", "--norc", "")
}

fn zsh_completes() -> Outcome {
    complete_at_terminal("zsh", "-f", "autoload compinit; compinit -u;")
}

fn fish_completes() -> Outcome {
    let home = prepare("fish")?;
    for (typed, expected) in COMPLETIONS {
        let mut fish = Command::new("fish");
        fish.args(["--no-config", "-c", &format!("source script; complete -C 'wavestub {typed}'")]);
        let output = fish.current_dir(&home).env("HOME", home.path()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(text.split(['\t', '\n']).next(), Some(expected), "{typed}");
    }
    Ok(())
}
