//! gdb's machine interface.

use std::process::Command;

use super::gdb::{CRASH, check_reply};
use super::process::{Process, pattern};

pub struct Mi {
    pub gdb: Process,
}

/// The first value with this name in a record.
pub fn field(record: &str, name: &str) -> String {
    let found = pattern(&format!(r#"(?:^|[,{{]){name}="([^"]*)""#)).unwrap().captures(record);
    found.unwrap_or_else(|| panic!("there is no {name} in {record}"))[1].into()
}

impl Mi {
    pub fn spawn(mut gdb: Command) -> Self {
        gdb.arg("--interpreter=mi");
        let mut mi = Self { gdb: Process::spawn(gdb) };
        mi.request("-gdb-set mi-async on", &[]);
        mi
    }

    /// Sends a command, and returns all that comes up to the end of its result record.
    pub fn attempt(&mut self, command: &str) -> String {
        self.gdb.send_line(command);
        let output = self.gdb.expect(r"^\^.*\n");
        self.judge(command, &output, &[&format!("!{CRASH}")]);
        output
    }

    /// Sends a command that must succeed, and checks its result record.
    pub fn request(&mut self, command: &str, expected: &[&str]) -> String {
        let output = self.attempt(command);
        let result = output.lines().last().unwrap_or_default();
        self.judge(command, result, &[&[r"^\^(done|running|connected)"], expected].concat());
        result.into()
    }

    /// Sends a command that resumes the program, and checks the stop that follows.
    pub fn resume(&mut self, command: &str, expected: &[&str]) -> String {
        self.request(command, &[]);
        let stop = self.gdb.capture(r"^\*stopped,(.*)\n");
        self.judge(command, &stop, expected);
        stop
    }

    pub fn evaluate(&mut self, expression: &str, value: &str) {
        let command = format!(r#"-data-evaluate-expression "{expression}""#);
        self.request(&command, &[&format!(r#"value="{value}""#)]);
    }

    pub fn judge(&mut self, command: &str, record: &str, expected: &[&str]) {
        if let Err(problem) = check_reply(record, expected) {
            self.gdb.fail(&format!("`{command}` {problem}"));
        }
    }
}
