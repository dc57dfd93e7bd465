//! gdb's machine interface, for a client to which stops and output may come at any time.

use std::collections::{HashMap, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

use crate::support::gdb::CRASH;
use crate::support::mi::Mi;
use crate::support::process::Process;

static CRASHED: LazyLock<Regex> = LazyLock::new(|| Regex::new(CRASH).unwrap());

/// The first value with this name in a record, if there is one.
pub fn find<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    let key = format!("{name}=\"");
    let mut places = record.match_indices(&key).map(|(place, _)| place);
    let place = places.find(|place| *place == 0 || record[..*place].ends_with([',', '{']))?;
    record[place + key.len()..].split('"').next()
}

pub fn number(record: &str, name: &str) -> usize {
    let found = find(record, name).and_then(|text| text.parse().ok());
    found.unwrap_or_else(|| panic!("there is no number {name} in {record}"))
}

/// The whole numbers in a text.
pub fn numbers(text: &str) -> Vec<usize> {
    text.split(|it: char| !it.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}

pub struct Stop {
    pub record: String,
    /// The breakpoints and watchpoints whose hit counts have risen since the stop before. gdb
    /// names only the first of them in the record.
    pub counted: Vec<usize>,
    /// The hit counts when gdb showed the stop.
    pub hit_counts: HashMap<usize, usize>,
}

pub struct Connection<'a> {
    gdb: Process,
    /// The commands and stops so far, for the report of a failure.
    history: &'a mut Vec<String>,
    pub stops: VecDeque<Stop>,
    /// All that gdb and the server have written to gdb's console.
    pub console: String,
    pub exited_threads: Vec<usize>,
    hit_counts: HashMap<usize, usize>,
    counted: Vec<usize>,
    newest_breakpoint: usize,
}

impl<'a> Connection<'a> {
    pub fn new(mi: Mi, history: &'a mut Vec<String>) -> Self {
        Self {
            gdb: mi.gdb,
            history,
            stops: VecDeque::new(),
            console: String::new(),
            exited_threads: vec![],
            hit_counts: HashMap::new(),
            counted: vec![],
            newest_breakpoint: 0,
        }
    }

    /// Waits for one line of gdb's, and takes note of what it says.
    pub fn read_line(&mut self) -> String {
        let line = self.gdb.expect("\n").trim_end().to_owned();
        assert!(!CRASHED.is_match(&line), "gdb said {line}");
        let (kind, rest) = line.split_once([',', '"']).unwrap_or_default();
        match kind {
            "~" | "@" | "&" => self.console += &rest[..rest.len() - 1].replace(r"\n", "\n"),
            "=breakpoint-created" => self.newest_breakpoint = number(rest, "number"),
            "=breakpoint-modified" => {
                let (breakpoint, count) = (number(rest, "number"), number(rest, "times"));
                if count > self.hit_counts.insert(breakpoint, count).unwrap_or(0) {
                    self.counted.push(breakpoint);
                }
            }
            "=thread-exited" => self.exited_threads.push(number(rest, "id")),
            "*stopped" => {
                let shown = ["reason", "bkptno", "signal-name", "thread-id", "func", "line"]
                    .map(|name| find(rest, name).map(|value| format!(" {name}={value}")));
                self.history
                    .push(format!("  stopped{}", String::from_iter(shown.into_iter().flatten())));
                let counted = std::mem::take(&mut self.counted);
                let hit_counts = self.hit_counts.clone();
                self.stops.push_back(Stop { record: rest.into(), counted, hit_counts });
            }
            _ => {}
        }
        line
    }

    /// Sends a command, and returns its result record, which may be an error.
    pub fn attempt(&mut self, command: &str) -> String {
        self.history.push(command.into());
        self.gdb.send_line(command);
        loop {
            let line = self.read_line();
            if line.starts_with('^') {
                return line;
            }
        }
    }

    pub fn request(&mut self, command: &str) -> String {
        let result = self.attempt(command);
        assert!(!result.starts_with("^error"), "`{command}` gave {result}");
        result
    }

    /// Runs a command of the console, and returns what it printed. `place` is MI's options for a
    /// thread and a frame, if any.
    pub fn execute(&mut self, place: &str, command: &str) -> String {
        let start = self.console.len();
        self.request(&format!("-interpreter-exec {place} console {command:?}"));
        self.console[start..].into()
    }

    /// Runs a command that sets a breakpoint or a watchpoint, and returns the number of that.
    pub fn insert(&mut self, place: &str, command: &str) -> usize {
        let before = self.newest_breakpoint;
        self.execute(place, command);
        assert!(self.newest_breakpoint != before, "`{command}` set nothing");
        self.newest_breakpoint
    }

    /// The numbers in an expression's value, or `None` if any part of it is refused.
    pub fn evaluate(&mut self, place: &str, expression: &str) -> Option<Vec<usize>> {
        let result = self.attempt(&format!("-data-evaluate-expression {place} {expression:?}"));
        let value = find(&result, "value");
        self.history.push(format!("  {}", value.unwrap_or(&result)));
        value.filter(|value| !value.contains('<')).map(numbers)
    }

    pub fn hit_count(&self, breakpoint: usize) -> usize {
        self.hit_counts.get(&breakpoint).copied().unwrap_or(0)
    }
}
