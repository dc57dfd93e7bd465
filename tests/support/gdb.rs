//! An interactive gdb, and how its replies are judged.

use std::process::Command;

use super::client::Client;
use super::process::{Process, pattern};
use super::server::{Debuggee, TcpServer};
use super::trial::Skip;

/// What a command must not print, unless a test says what it does print.
const NO_ERROR: &str = "!No symbol|No stack|not being run|has no registers|Cannot |[Ee]rror|\
    Remote connection closed|Undefined .*command|Invalid |not available|Remote failure";

/// What no command may print.
pub const CRASH: &str =
    "internal-error|internal-warning|Fatal signal|panicked at|Python Exception|broke a rule";

pub const SETTINGS: [&str; 4] =
    ["set breakpoint pending on", "set sysroot /", "set width 0", "set height 0"];

/// Judges a command's reply as [`check_patterns`] does. Unless some pattern says what the reply
/// must hold, the reply must not be an error either, which would satisfy almost any `!` pattern.
pub fn check_reply(reply: &str, expected: &[impl AsRef<str>]) -> Result<(), String> {
    if expected.iter().all(|text| text.as_ref().starts_with('!')) {
        check_patterns(reply, &[NO_ERROR])?;
    }
    check_patterns(reply, expected)
}

/// Checks that `reply` matches `expected` in order, and nowhere matches those that begin with `!`.
pub fn check_patterns(reply: &str, expected: &[impl AsRef<str>]) -> Result<(), String> {
    let compile = |text| pattern(text).map_err(|error| format!("has a bad pattern: {error}"));
    let mut position = 0;
    for text in expected.iter().map(AsRef::as_ref) {
        if let Some(forbidden) = text.strip_prefix('!') {
            if compile(forbidden)?.is_match(reply) {
                return Err(format!("printed /{forbidden}/"));
            }
        } else {
            let found = compile(text)?.find_at(reply, position);
            position = found.ok_or_else(|| format!("did not print /{text}/"))?.end();
        }
    }
    Ok(())
}

#[track_caller]
pub fn assert_says(text: &str, expected: &[&str]) {
    check_reply(text, expected).unwrap_or_else(|problem| panic!("it {problem}:\n{text}"));
}

/// gdb's command line interface, waiting at its prompt between calls.
pub struct Gdb {
    pub process: Process,
}

impl Gdb {
    /// Takes over a command that ends in a gdb prompt.
    pub fn spawn(command: Command) -> Self {
        let mut gdb = Self { process: Process::spawn(command) };
        gdb.reply("start-up", &["!Traceback", r"\(gdb\) "]);
        gdb
    }

    /// A gdb that has read `debuggee`'s symbols and is connected to nothing.
    pub fn open(client: &Client, debuggee: &Debuggee) -> Result<Self, Skip> {
        let mut command = client.command()?;
        command.args(SETTINGS.map(|setting| format!("--eval-command={setting}")));
        command.arg(&debuggee.path);
        Ok(Self::spawn(command))
    }

    /// A gdb that has launched `debuggee` under a server on a pipe.
    pub fn over_stdio(client: &Client, debuggee: &Debuggee) -> Result<Self, Skip> {
        let mut gdb = Self::open(client, debuggee)?;
        gdb.run(&debuggee.target_remote());
        gdb.process.descendants();
        Ok(gdb)
    }

    /// A gdb, and a server that has launched `debuggee`, connected over loopback.
    pub fn over_tcp(client: &Client, debuggee: &Debuggee) -> Result<(Self, TcpServer), Skip> {
        let mut gdb = Self::open(client, debuggee)?;
        let before = [&debuggee.server_variables[..], &debuggee.server_wrapper].concat();
        let server = TcpServer::start_with(&before, &debuggee.launch(TcpServer::COMM));
        gdb.run(&format!("target remote {}", server.address));
        Ok((gdb, server))
    }

    /// Gives a command that resumes the program, and returns once gdb has told the server so.
    pub fn begin(&mut self, command: &str) {
        self.run("set debug remote on");
        self.process.send_line(command);
        self.process.expect(r"\$vCont;");
    }

    /// Runs a command that must not fail.
    pub fn run(&mut self, command: &str) -> String {
        self.check(command, &[])
    }

    /// Runs a command, and judges its reply as a transcript would.
    pub fn check(&mut self, command: &str, expected: &[&str]) -> String {
        self.process.send_line(command);
        self.reply(command, expected)
    }

    /// Runs a command, and returns what the first group of `expected` matched in its reply.
    pub fn capture(&mut self, command: &str, expected: &str) -> String {
        let reply = self.check(command, &[expected]);
        pattern(expected).unwrap().captures(&reply).unwrap()[1].into()
    }

    /// Runs a command as [`Self::check`] does, and returns the packets that gdb sent for it.
    pub fn packets(&mut self, command: &str, expected: &[&str]) -> Vec<String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        self.run(&format!("set logging file {}", log.path().display()));
        for setting in ["logging debugredirect", "logging enabled", "debug remote"] {
            self.run(&format!("set {setting} on"));
        }
        self.check(command, expected);
        self.run("set debug remote off");
        self.run("set logging enabled off");
        let log = String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned();
        let sent = pattern(r"Sending packet: \$([^#]*)").unwrap();
        let sent: Vec<_> = sent.captures_iter(&log).map(|packet| packet[1].into()).collect();
        assert!(!sent.is_empty(), "no packet was logged: {log}");
        sent
    }

    /// Presses Ctrl-C, and judges what gdb prints up to its next prompt.
    pub fn interrupt(&mut self, expected: &[&str]) -> String {
        self.process.interrupt();
        self.reply("Ctrl-C", expected)
    }

    pub fn quit(&mut self) {
        self.process.send_line("quit");
        self.process.close_input();
        let status = self.process.wait();
        if !status.success() {
            self.process.fail(&format!("gdb ended with {status}"));
        }
    }

    fn reply(&mut self, command: &str, expected: &[&str]) -> String {
        let reply = self.process.expect(r"\(gdb\) ");
        let verdict =
            check_patterns(&reply, &[format!("!{CRASH}")]).and(check_reply(&reply, expected));
        if let Err(problem) = verdict {
            self.process.fail(&format!("`{command}` {problem}"));
        }
        reply
    }
}
