//! Types a page's `console` and `sh` blocks into one shell, and compares what they show.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::markdown::{Block, Page};
use super::unplayed::ELSEWHERE;
use crate::support::gdb::{CRASH, check_patterns, check_reply};
use crate::support::process::{Process, pattern};
use crate::support::program::Program;
use crate::support::server::TcpServer;
use crate::support::settings::{self, find_executable, root};
use crate::support::trial::{Outcome, Skip, missing};

/// What the shell prints after each command.
const STATUS: &str = r"<status (\d+)>\n";
/// The page whose one block builds a program as `toolchain::prepare` does for other tests.
const SLOW_PAGE: &str = "docs/gpus.md";
/// A server that is started here gets a free port in its place, and a gdb that lets it finish.
const USUAL_PORT: &str = "localhost:2345";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Prompt {
    Shell,
    Gdb,
    /// A line of an `sh` block, which gets no input.
    None,
}

pub struct Step {
    prompt: Prompt,
    pub command: String,
    pub shown: String,
}

pub fn steps(block: &Block) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in block.whole_lines() {
        let prompts: &[_] = match block.language.as_str() {
            "sh" => &[(Prompt::None, "")],
            _ => &[(Prompt::Shell, "$ "), (Prompt::Gdb, "(gdb) ")],
        };
        match prompts.iter().find_map(|(prompt, text)| Some((*prompt, line.strip_prefix(text)?))) {
            Some((prompt, command)) => {
                steps.push(Step { prompt, command: command.into(), shown: String::new() })
            }
            None => steps.last_mut().expect("a command comes first").shown += &(line + "\n"),
        }
    }
    steps
}

/// A pattern for the output that a page shows. Spacing is free, `...` stands for any text, and an
/// address or a number of five digits or more, such as a process id, for any other.
pub fn resembling(shown: &str) -> String {
    let varying = pattern(r"0x[0-9a-f]{5,}|\d{5,}").unwrap();
    let part = |text: &str| {
        let words = Vec::from_iter(text.split_whitespace().map(regex::escape)).join(r"\s+");
        // gdb may also break a line after a parenthesis.
        let words = words.replace(r"\(", r"\(\s*");
        varying.replace_all(&words, "(?:0x[0-9a-f]+|[0-9]+)").into_owned()
    };
    Vec::from_iter(shown.split("...").map(part)).join("(?s:.*?)")
}

pub fn play(page: &Page) -> Outcome {
    if page.path == SLOW_PAGE && !settings::is_thorough() {
        return Err(Skip("only thorough tests make its build".into()));
    }
    let home = tempfile::tempdir().unwrap();
    let mut shell = Process::spawn(shell_in(home.path())?);
    for block in page.blocks.iter().filter(|block| block.is_played()) {
        let steps = steps(block);
        for (index, step) in steps.iter().enumerate() {
            let shows_status = steps.get(index + 1).is_some_and(|next| next.command == "echo $?");
            if let Err(problem) = take(&mut shell, step, shows_status) {
                shell.fail(&format!("{}:{}: `{}` {problem}", page.path, block.start, step.command));
            }
        }
    }
    Ok(())
}

fn take(shell: &mut Process, step: &Step, may_fail: bool) -> Result<(), String> {
    let Step { prompt, command, shown } = step;
    let is_remote = |word: &str| ELSEWHERE.iter().any(|(tool, _)| *tool == word);
    let address = pattern(r"target \S*remote +[^|\s]*:").unwrap();
    if command.split([' ', '\'']).any(is_remote) || address.is_match(command) {
        return Err("could reach beyond this test, so its block must be marked as not run".into());
    }
    let reply = exchange(shell, *prompt, command);
    shell.descendants();
    check_patterns(&reply, &[format!("!{CRASH}")])?;
    let status = pattern(STATUS).unwrap().captures(&reply).map(|found| found[1].to_owned());
    if let Some(status) = status.filter(|status| status != "0" && !may_fail) {
        return Err(format!("exited with {status}; if it should, show that with `echo $?`"));
    }
    let whole = format!(r"\A\s*{}\s*(?:\(gdb\) |{STATUS})\z", resembling(shown));
    match shown.trim() {
        "" if *prompt == Prompt::Gdb => check_reply(&reply, &[] as &[&str]),
        "" => Ok(()),
        _ if pattern(&whole).unwrap().is_match(&reply) => Ok(()),
        _ => Err(format!("printed\n{reply}\nbut the page shows\n{shown}")),
    }
}

fn exchange(shell: &mut Process, prompt: Prompt, command: &str) -> String {
    // One compound command, so that a gdb which it starts does not read the rest.
    let with_status = |command: &str, input: &str| {
        format!("{{ {command}\n}} {input}; status=$?; echo \"<status $status>\"; (exit $status)")
    };
    shell.send_line(&match prompt {
        Prompt::Gdb => command.into(),
        Prompt::Shell => with_status(command, ""),
        Prompt::None => with_status(&command.replace(USUAL_PORT, TcpServer::COMM), "</dev/null"),
    });
    if prompt != Prompt::None {
        return shell.expect(&format!(r"\(gdb\) \z|{STATUS}"));
    }
    if command.contains(USUAL_PORT) {
        let port = shell.capture(r"^Listening on port (\d+)\n");
        let mut gdb = Command::new("gdb");
        gdb.args(["-nx", "-batch", "-iex", "set sysroot /", "-ex"]);
        gdb.args([&format!("target remote 127.0.0.1:{port}"), "-ex", "continue"]);
        Process::spawn(gdb).expect("exited normally");
    }
    shell.expect(STATUS)
}

/// A shell in a directory that holds the examples, and `program`.
fn shell_in(home: &Path) -> Result<Command, Skip> {
    let gdb = find_executable("gdb").ok_or_else(|| missing("gdb"))?;
    let version = Command::new(gdb).arg("--version").output().unwrap().stdout;
    if !pattern(r"\AGNU gdb \(Debian 13\.").unwrap().is_match(&String::from_utf8_lossy(&version)) {
        return Err(Skip("the pages show the output of Debian's gdb 13".into()));
    } else if settings::gpu() != "sim" || Path::new("/dev/kfd").exists() {
        return Err(Skip("the pages show a machine with no AMD GPU".into()));
    }
    let program = Program::new("saxpy.hip").arch("gfx90a").build_or_skip()?;
    symlink(program, home.join("program")).unwrap();
    let (bin, examples) = (home.join("bin"), home.join("examples"));
    [&bin, &examples].iter().for_each(|directory| fs::create_dir(directory).unwrap());
    for file in fs::read_dir(root().join("examples")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), examples.join(file.file_name())).unwrap();
    }
    symlink(settings::server(), bin.join("wavestub")).unwrap();
    // wavestub itself starts some of these, to look for ranks on other nodes.
    for tool in ELSEWHERE.iter().map(|(tool, _)| *tool).chain(["squeue", "scontrol"]) {
        symlink("/bin/false", bin.join(tool)).unwrap();
    }
    let mut shell = Command::new("bash");
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    shell.current_dir(home).env_clear().env("PATH", path).env("HOME", home);
    Ok(shell)
}
