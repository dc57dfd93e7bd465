//! The machine that a test has to itself, and the commands that it gives there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::unistd::Pid;
use serde_json::Value;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
pub use crate::support::gdb::assert_says;
use crate::support::process::{Process, eventually};
use crate::support::program::Program;
use crate::support::settings;
use crate::support::trial::{Outcome, Skip, missing};

pub const DIRECTORY: &str = "WAVESTUB_TEST_SITE";
/// `unshare`'s options for a node: processes and a name of its own.
pub const NAMESPACES: [&str; 5] = ["--pid", "--uts", "--fork", "--kill-child", "--mount-proc"];

/// Slurm cannot resolve its address with 127.0.0.1 alone, and sshd wants a directory in `/run`.
pub fn prepare() {
    fs::set_permissions(path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(settings::server(), path("wavestub")).unwrap();
    succeed("ip link set lo up && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd");
}

pub fn path(name: &str) -> String {
    format!("{}/{name}", std::env::var(DIRECTORY).unwrap())
}

pub fn write(name: &str, text: &str) {
    fs::write(path(name), text).unwrap();
}

pub fn need(tools: &[&str]) -> Outcome {
    let is_there =
        |tool: &str| shell(&format!("command -v {tool}")).output().unwrap().status.success();
    tools.iter().find(|tool| !is_there(tool)).map_or(Ok(()), |tool| Err(missing(tool)))
}

pub fn need_file(path: &str) -> Outcome {
    fs::exists(path).unwrap().then_some(()).ok_or_else(|| missing(path))
}

pub fn need_root() -> Outcome {
    let has_all_users = fs::read_to_string("/proc/self/uid_map").unwrap().contains("4294967295");
    has_all_users.then_some(()).ok_or(Skip("only root can be several users".into()))
}

/// Builds a source of `tests/programs`, as the site's `program`.
pub fn install(source: &str) -> Outcome {
    fs::copy(Program::new(source).build_or_skip()?, path("program")).unwrap();
    Ok(())
}

/// The path of a source in `tests/programs/harm`.
pub fn source(name: &str) -> String {
    format!("{}/tests/programs/harm/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Runs a compiler on such a source, which is the first of the arguments.
pub fn build(compiler: &str, arguments: &str) -> Outcome {
    need(&[compiler.split(' ').next().unwrap()])?;
    succeed(&format!("{compiler} {}", source(arguments)));
    Ok(())
}

/// The server that looks after a job.
pub fn server_of(job: &Process) -> Pid {
    let link =
        succeed(&format!("find /proc/[0-9]*/fd -lname /proc/{} 2>/dev/null | head -1", job.pid()));
    Pid::from_raw(link.split('/').nth(2).unwrap().parse().unwrap())
}

fn search_path() -> String {
    format!("{}:{}:/usr/sbin:/sbin", path(""), std::env::var("PATH").unwrap())
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(path("")).env("PATH", search_path());
    command
}

/// The shell becomes the command.
pub fn start(line: &str) -> Process {
    Process::spawn(shell(&format!("exec {line}")))
}

/// The exit status, and the output with the errors after it.
pub fn call(line: &str) -> (i32, String) {
    let output = shell(line).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
    (output.status.code().unwrap_or(-1), text)
}

pub fn succeed(line: &str) -> String {
    let (status, text) = call(line);
    assert_eq!(status, 0, "{line}\n{text}");
    text
}

/// Runs a command until what it prints is as expected.
pub fn await_reply(line: &str, expected: &[&str]) -> String {
    let mut text = String::new();
    eventually(|| {
        text = call(line).1;
        crate::support::gdb::check_reply(&text, expected).is_ok()
    });
    assert_says(&text, expected);
    text
}

pub fn ranks() -> Vec<Value> {
    serde_json::from_str(&succeed("wavestub ps --json 2>/dev/null")).unwrap()
}

pub fn assert_ends_with(process: &mut Process, code: i32) {
    if process.wait().code() != Some(code) {
        process.fail(&format!("the exit status is not {code}"));
    }
}

/// A gdb that is told nothing of the program, and has run `target remote | COMMAND`.
pub fn connect(command: &str, expected: &[&str]) -> Result<Gdb, Skip> {
    Ok(connect_with(Client::all()[0].command()?, command, expected))
}

/// As [`connect`], with gdb in the site's directory.
pub fn connect_here(command: &str) -> Result<Gdb, Skip> {
    let mut gdb = Client::all()[0].command()?;
    gdb.current_dir(path(""));
    Ok(connect_with(gdb, command, &[]))
}

/// As [`connect`], with gdb on a node of its own.
pub fn connect_from_afar(command: &str) -> Result<Gdb, Skip> {
    let (gdb, mut unshare) = (Client::all()[0].command()?, Command::new("unshare"));
    unshare.args(NAMESPACES).arg(gdb.get_program()).args(gdb.get_args());
    unshare.envs(gdb.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(connect_with(unshare, command, &[]))
}

fn connect_with(mut gdb: Command, command: &str, expected: &[&str]) -> Gdb {
    gdb.args(["-ex", "set breakpoint pending on", "-ex", "set width 0", "-ex", "set height 0"]);
    gdb.env("PATH", search_path());
    let mut gdb = Gdb::spawn(gdb);
    gdb.check(&format!("target remote | {command}"), expected);
    gdb
}

/// Another node, on which `daemon` runs. Nodes share files and loopback, and no processes.
pub fn node(name: &str, daemon: &str) -> Process {
    start(&format!("unshare {} sh -c 'hostname {name}; {daemon}; exit'", NAMESPACES.join(" ")))
}
