//! Starting the server.

use std::path::Path;
use std::process::Command;

use super::process::Process;
use super::program::Program;
use super::settings::{self, root};
use super::trial::Skip;

/// A built program with its arguments, and the server options that it needs.
#[derive(Clone, Debug, Default)]
pub struct Debuggee {
    pub path: String,
    pub args: Vec<String>,
    pub server_options: Vec<String>,
    /// Each is `NAME=VALUE`.
    pub server_variables: Vec<String>,
    /// A command that runs the server.
    pub server_wrapper: Vec<String>,
}

impl Debuggee {
    pub fn new(program: &Program) -> Result<Self, Skip> {
        let path = program.build_or_skip()?.display().to_string();
        // Host programs get no option, so that gdbserver can stand in as a reference.
        let server_options = match program.uses_gpu() {
            true => vec!["--gpu".into(), settings::gpu()],
            false => vec![],
        };
        Ok(Self { path, server_options, ..Self::default() })
    }

    /// The same, but the test ends here if programs are only to be built.
    pub fn to_run(program: &Program) -> Result<Self, Skip> {
        let debuggee = Self::new(program)?;
        (!settings::build_only()).then_some(debuggee).ok_or(Skip("built only".into()))
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// The server's arguments for launching this program and talking over `comm`.
    pub fn launch(&self, comm: &str) -> Vec<String> {
        [&self.server_options, &[comm.into(), self.path.clone()][..], &self.args].concat()
    }

    /// The gdb command that launches this program under a server on gdb's own pipe.
    pub fn target_remote(&self) -> String {
        let before = [&self.server_variables[..], &self.server_wrapper].concat();
        pipe_command_with("remote", &before, &self.launch("-"))
    }
}

/// The gdb command that starts a server with `arguments` and connects to its stdio.
pub fn pipe_command(target: &str, arguments: &[String]) -> String {
    pipe_command_with(target, &[], arguments)
}

/// `before` are variables, and then perhaps a command that runs the server.
pub fn pipe_command_with(target: &str, before: &[String], arguments: &[String]) -> String {
    let quote = |word: &String| format!("'{}'", word.replace('\'', r"'\''"));
    let words = [before, &[settings::server().display().to_string()], arguments].concat();
    format!("target {target} | exec env {}", words.iter().map(quote).collect::<Vec<_>>().join(" "))
}

pub fn command() -> Command {
    let mut command = Command::new(settings::server());
    command.current_dir(root());
    command
}

/// Writes what `wavestub gdbinit` prints to `path`.
pub fn save_gdbinit(path: &Path) {
    let output = command().arg("gdbinit").output().unwrap();
    assert!(output.status.success(), "`wavestub gdbinit` failed: {output:?}");
    std::fs::write(path, output.stdout).unwrap();
}

/// A server that listens on a free loopback port.
pub struct TcpServer {
    pub process: Process,
    pub address: String,
}

impl TcpServer {
    /// What to pass as COMM.
    pub const COMM: &str = "127.0.0.1:0";

    pub fn start(arguments: &[impl AsRef<str>]) -> Self {
        Self::start_with(&[], arguments)
    }

    /// `before` are variables, and then perhaps a command that runs the server.
    pub fn start_with(before: &[String], arguments: &[impl AsRef<str>]) -> Self {
        let mut command = Command::new("env");
        command.current_dir(root()).args(before).arg(settings::server());
        command.args(arguments.iter().map(AsRef::as_ref));
        let mut process = Process::spawn(command);
        let port = process.capture(r"Listening on port (\d+)\n");
        process.descendants();
        Self { process, address: format!("127.0.0.1:{port}") }
    }

    pub fn expect_clean_exit(&mut self) {
        let status = self.process.wait();
        if !status.success() {
            self.process.fail(&format!("the server ended with {status}"));
        }
    }
}
