//! A child process to talk to, which cannot outlive its test.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use regex::{Regex, RegexBuilder};

use super::settings::timeout;

/// Compiles a pattern in which `^` and `$` match at every line.
pub fn pattern(text: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(text).multi_line(true).build()
}

/// Polls for something that prints nothing when it happens.
pub fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + timeout();
    while !done() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

/// Runs a command to its end, and keeps its two streams apart.
pub fn output_of(command: &mut Command) -> Output {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.process_group(0).spawn().unwrap();
    let (group, (sender, receiver)) = (Pid::from_raw(child.id() as i32), mpsc::channel());
    thread::spawn(move || sender.send(child.wait_with_output().unwrap()));
    receiver.recv_timeout(timeout()).unwrap_or_else(|_| {
        let _ = killpg(group, Signal::SIGKILL);
        panic!("timed out waiting for {command:?}")
    })
}

/// One line of a thread's `status` file, without its name.
pub fn status_field(tid: Pid, name: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    Some(status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?.trim().into())
}

/// A running program whose stdout and stderr are read as one stream.
pub struct Process {
    child: Child,
    chunks: Receiver<Vec<u8>>,
    output: Vec<u8>,
    /// How much of `output` earlier expectations have used up.
    consumed: usize,
    /// Descendants seen so far; they may be orphans by the time they must be killed.
    family: BTreeSet<Identity>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        let (mut reader, writer) = io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.process_group(0).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let (sender, chunks) = mpsc::channel();
        thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                if sender.send(buffer[..length].to_vec()).is_err() {
                    break;
                }
            }
        });
        Self { child, chunks, output: vec![], consumed: 0, family: BTreeSet::new() }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn send_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().expect("stdin is open");
        if let Err(error) = stdin.write_all(format!("{line}\n").as_bytes()) {
            self.fail(&format!("cannot send `{line}`: {error}"));
        }
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for `expected`, and returns the output from the last match to the end of this one.
    pub fn expect(&mut self, expected: &str) -> String {
        let regex = regex::bytes::RegexBuilder::new(expected).multi_line(true).build().unwrap();
        self.read_until(expected, |fresh| Some(regex.find(fresh)?.end()))
    }

    /// Waits for so many bytes.
    pub fn take(&mut self, count: usize) -> String {
        self.read_until(&format!(".{{{count}}}"), |fresh| (fresh.len() >= count).then_some(count))
    }

    fn read_until(&mut self, expected: &str, find_end: impl Fn(&[u8]) -> Option<usize>) -> String {
        let deadline = Instant::now() + timeout();
        loop {
            let fresh = &self.output[self.consumed..];
            if let Some(end) = find_end(fresh) {
                self.consumed += end;
                return String::from_utf8_lossy(&fresh[..end]).into_owned();
            }
            match self.chunks.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(chunk) if Instant::now() < deadline => self.output.extend(chunk),
                Err(RecvTimeoutError::Disconnected) => {
                    self.fail(&format!("the output ended without /{expected}/"))
                }
                _ => self.fail(&format!("timed out waiting for /{expected}/")),
            }
        }
    }

    /// Waits for `expected`, and returns what its first group matched.
    pub fn capture(&mut self, expected: &str) -> String {
        let text = self.expect(expected);
        pattern(expected).unwrap().captures(&text).unwrap()[1].into()
    }

    /// Does what Ctrl-C does at a terminal: signals the whole process group.
    pub fn interrupt(&self) {
        killpg(self.pid(), Signal::SIGINT).unwrap();
    }

    /// The processes now alive below this one.
    pub fn descendants(&mut self) -> Vec<Identity> {
        let table: Vec<_> = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| Identity::read(entry.ok()?.file_name().to_str()?.parse().ok()?))
            .collect();
        let (mut found, mut parents) = (vec![], vec![self.pid().as_raw()]);
        while let Some(parent) = parents.pop() {
            for (child, _) in table.iter().filter(|(_, its_parent)| *its_parent == parent) {
                found.push(*child);
                parents.push(child.pid);
            }
        }
        self.family.extend(&found);
        found
    }

    /// Kills this process alone.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> ExitStatus {
        if !eventually(|| self.has_ended()) {
            self.fail("timed out waiting for the process to exit");
        }
        self.child.wait().unwrap()
    }

    /// All that it has printed so far.
    pub fn said(&mut self) -> String {
        self.output.extend(self.chunks.try_iter().flatten());
        String::from_utf8_lossy(&self.output).into()
    }

    /// The same, once it and its children have closed their output.
    pub fn said_in_all(&mut self) -> String {
        loop {
            match self.chunks.recv_timeout(timeout()) {
                Ok(chunk) => self.output.extend(chunk),
                Err(RecvTimeoutError::Disconnected) => return self.said(),
                Err(RecvTimeoutError::Timeout) => self.fail("timed out waiting for the end"),
            }
        }
    }

    /// Fails the test, showing all that the process printed.
    pub fn fail(&mut self, problem: &str) -> ! {
        panic!("{problem}\n--- output ---\n{}", self.said())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.descendants();
            let _ = self.child.kill();
        }
        for member in self.family.iter().filter(|member| member.is_alive()) {
            let _ = kill(Pid::from_raw(member.pid), Signal::SIGKILL);
        }
        let _ = self.child.wait();
    }
}

/// A process, told from a later one with the same pid by its start time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub pid: i32,
    started: u64,
}

impl Identity {
    pub fn is_alive(self) -> bool {
        Self::read(self.pid).is_some_and(|(now, _)| now == self)
    }

    /// The process with this pid and its parent's pid, unless it has ended.
    fn read(pid: i32) -> Option<(Self, i32)> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // Fields from the third on, as proc_pid_stat(5) numbers them.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, parent, started) = (fields[0], fields[1].parse().ok()?, fields[19]);
        (state != "Z").then_some((Self { pid, started: started.parse().ok()? }, parent))
    }
}
