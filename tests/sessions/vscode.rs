//! `examples/launch.json`, played with the commands that VS Code's C/C++ extension sends for it.
//!
//! The sequence is that of `DebuggedProcess` and `MICommandFactory` in Microsoft's MIEngine.

use std::os::unix::fs::symlink;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::client::{Client, Feature};
use crate::support::gdb::Gdb;
use crate::support::mi::{Mi, field};
use crate::support::process::{Process, eventually, pattern};
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] =
    named![start_here, remote_server, rank_of_a_job, snapshot, expansions];

struct Editor {
    mi: Mi,
    /// The record of the stop at which it has connected.
    first_stop: String,
    _workspace: TempDir,
}

/// A configuration, with the user's answer to its question and the workspace filled in.
fn configuration(name: &str, workspace: &str, answer: &str) -> Value {
    let text = fs::read_to_string(settings::root().join("examples/launch.json")).unwrap();
    let text = pattern(r"^ *//.*").unwrap().replace_all(&text, "");
    let file: Value = serde_json::from_str(&text).unwrap();
    let mut all = file["configurations"].as_array().unwrap().iter();
    let mut text = all.find(|it| it["name"] == format!("wavestub: {name}")).unwrap().to_string();
    for input in file["inputs"].as_array().unwrap() {
        text = text.replace(&format!("${{input:{}}}", input["id"].as_str().unwrap()), answer);
    }
    let found: Value =
        serde_json::from_str(&text.replace("${workspaceFolder}", workspace)).unwrap();
    assert_eq!([&found["type"], &found["request"], &found["MIMode"]], ["cppdbg", "launch", "gdb"]);
    found
}

impl Editor {
    fn start(client: &Client, name: &str, program: &Debuggee, answer: &str) -> Result<Self, Skip> {
        client.require(Feature::Xml)?;
        client.require(Feature::Python)?;
        let workspace = tempfile::Builder::new().prefix("my work").tempdir().unwrap();
        let home = workspace.path();
        symlink(&program.path, home.join("program")).unwrap();
        symlink(settings::server(), home.join("wavestub")).unwrap();
        fs::create_dir(home.join(".vscode")).unwrap();
        let launch = configuration(name, home.to_str().unwrap(), answer);
        let text = |key: &str| launch[key].as_str().unwrap();

        let mut gdb = client.command()?;
        // The C library's debug information takes long to fetch.
        gdb.args(["-iex", "set debug-file-directory /nonexistent"]);
        gdb.env("HOME", home).env("WAVESTUB_RECORDS", home);
        gdb.env("PATH", format!("{}:{}", home.display(), env::var("PATH").unwrap()));
        let mut mi = Mi::spawn(gdb);
        for command in launch["setupCommands"].as_array().unwrap() {
            match command["text"].as_str().unwrap() {
                text if text.starts_with('-') => mi.request(text, &[]),
                text => mi.request(&format!(r#"-interpreter-exec console "{text}""#), &[]),
            };
        }
        mi.request(r#"-interpreter-exec console "set pagination off""#, &[]);
        mi.request("-gdb-set auto-solib-add on", &[]);
        mi.request(&format!(r#"-environment-cd "{}""#, text("cwd")), &[]);
        mi.request(&format!(r#"-file-exec-and-symbols "{}""#, text("program")), &[]);
        mi.request("-break-insert -f main", &[]);
        let select = format!("-target-select remote {}", text("miDebuggerServerAddress"));
        let output = mi.attempt(&select);
        mi.judge(&select, &output, &[r"^\*stopped,", r"^\^connected"]);
        mi.gdb.descendants();
        let first_stop = output.lines().find(|line| line.starts_with("*stopped")).unwrap().into();
        let mut editor = Self { mi, first_stop, _workspace: workspace };
        if launch["stopAtConnect"] != true {
            editor.resume("-exec-continue", &[r#"func="main""#]);
        }
        editor.mi.request("-break-delete 1", &[]);
        Ok(editor)
    }

    /// Returns the thread that stops, having asked what the extension asks at every stop.
    fn resume(&mut self, command: &str, expected: &[&str]) -> String {
        let thread = field(&self.mi.resume(command, expected), "thread-id");
        self.mi.request("-thread-info", &[&format!(r#"id="{thread}""#)]);
        self.mi.request(r#"-interpreter-exec console "info sharedlibrary""#, &[]);
        self.mi.request(&format!("-stack-list-frames --thread {thread} 0 1000"), &[]);
        self.mi.request(&format!("-stack-list-arguments --thread {thread} 0 0 0"), &[]);
        thread
    }

    fn step(&mut self, kind: &str, thread: &str, expected: &str) {
        let command = format!("-exec-{kind} --thread {thread} --frame 0");
        assert_eq!(self.resume(&command, &[expected]), thread, "`{command}` changed threads");
    }

    fn thread_named(&mut self, name: &str) -> String {
        let list = self.mi.request("-thread-info", &[]);
        let entry = list.split("},{").find(|entry| field(entry, "name").contains(name));
        field(entry.unwrap_or_else(|| panic!("no thread is named {name}: {list}")), "id")
    }

    /// Checks a line of the Variables view, and returns its variable object.
    fn variable(&mut self, thread: &str, frame: u32, name: &str, value: &str) -> String {
        let place = format!("--thread {thread} --frame {frame}");
        self.mi.request(&format!("-stack-list-variables {place} 0"), &[&format!(r#""{name}""#)]);
        let create = format!(r#"-var-create {place} - * "{name}""#);
        field(&self.mi.request(&create, &[&format!(r#"value="{value}""#)]), "name")
    }

    /// In `faults.hip`, lane 7 stores through a null pointer.
    fn check_fault(&mut self, thread: &str) {
        assert_eq!(self.thread_named("faults block (0,0,0) wave 0 lane 7,"), thread);
        self.variable(thread, 0, "where", "0x0");
        let innocent = self.thread_named("lane 8, thread (8,0,0)");
        self.variable(&innocent, 0, "id", "8");
    }
}

fn start_here(client: &Client) -> Outcome {
    let mut editor = Editor::start(client, "start here", &debuggee("spaces.hip")?, "")?;
    editor.mi.request(r#"-break-insert -f -c "id == 70" spaces.hip:21"#, &[r#"line="21""#]);
    let first = editor.resume("-exec-continue", &["breakpoint-hit", r#"func="spaces""#]);
    assert_eq!(editor.thread_named("thread (70,0,0)"), first);
    let other = editor.thread_named("thread (73,0,0)");
    let of_first = editor.variable(&first, 0, "local", "1070");
    let of_other = editor.variable(&other, 0, "local", "1073");

    editor.step("step", &other, r#"func="add_to".*"amount",value="3""#);
    editor.variable(&first, 0, "amount", "5");
    editor.variable(&first, 1, "id", "70");
    editor.step("finish", &other, r#"return-value="1076""#);
    for (thread, object, value) in [(&first, &of_first, 1075), (&other, &of_other, 1076)] {
        let update = format!("-var-update --thread {thread} --all-values {object}");
        editor.mi.request(&update, &[&format!(r#"value="{value}""#)]);
    }
    let mi = &mut editor.mi;
    mi.request("-data-read-memory-bytes &local 4", &[r#"contents="34040000""#]);
    mi.request("-data-list-register-names", &[r#""lane""#]);
    mi.request(&format!("-data-list-register-values --thread {other} x"), &[]);
    let around = r#"-data-disassemble -s $pc -e "$pc + 64" -- 2"#;
    mi.request(around, &[r#"inst="(v|s|buffer|scratch)_"#, "!nop[lw]"]);
    mi.request(&format!(r#"-var-assign {of_other} "0""#), &[]);
    mi.request("-exec-continue", &[]);
    mi.gdb.expect(r"out\[73\] is 1370");
    mi.gdb.expect(r#"reason="exited",exit-code="01""#);
    Ok(())
}

/// The extension names no thread when it expands a variable, so gdb would read the selected lane's.
fn expansions(client: &Client) -> Outcome {
    let mut editor = Editor::start(client, "start here", &debuggee("calls.hip")?, "")?;
    editor.mi.request(r#"-break-insert -f -c "threadIdx.x == 5" calls.hip:8"#, &[]);
    let stopped = editor.resume("-exec-continue", &["breakpoint-hit"]);
    let mut objects = vec![];
    for lane in [7, 5, 9] {
        let thread = editor.thread_named(&format!("thread ({lane},0,0)"));
        let mut create = |frame, name| {
            let create = format!(r#"-var-create --thread {thread} --frame {frame} - * "{name}""#);
            field(&editor.mi.request(&create, &[]), "name")
        };
        let all = [(0, "threadIdx"), (0, "p"), (1, "&p"), (1, "&id"), (1, "*(Point (*)[1]) &p")];
        objects.push((lane, all.map(|(frame, name)| create(frame, name))));
    }
    for (lane, [index, reference, pointer, scalar, array]) in objects {
        let mut expand = |object: &str, expected: &str| {
            let list = |object| format!(r#"-var-list-children --all-values "{object}" 0 1000"#);
            // In C++, gdb may put the members under their access.
            let is_grouped = editor.mi.request(&list(object.to_owned()), &[]).contains(".public");
            let group = if is_grouped { ".public" } else { "" };
            editor.mi.request(&list(format!("{object}{group}")), &[expected])
        };
        let holds = |name| format!(r#"exp="{name}",numchild="0",value="{lane}""#);
        expand(&array, r#"exp="0""#);
        for object in [index, reference, pointer, format!("{array}.0")] {
            expand(&object, &holds("x"));
        }
        expand(&scalar, &holds(r"\*&id"));
    }
    let is_back =
        || field(&editor.mi.request("-data-evaluate-expression $_thread", &[]), "value") == stopped;
    assert!(eventually(is_back), "the thread that stopped is no longer selected");
    Ok(())
}

fn remote_server(client: &Client) -> Outcome {
    let mut program = debuggee("faults.hip")?.args(["null"]);
    program.server_options.push("--lane-threads".into());
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut editor = Editor::start(client, "remote server", &program, &server.address)?;
    let thread = editor.resume("-exec-continue", &[r#"signal-name="SIGSEGV""#, r#"line="9""#]);
    editor.check_fault(&thread);
    editor.mi.request("kill", &[]);
    editor.mi.gdb.send_line("-gdb-exit");
    server.expect_clean_exit();
    Ok(())
}

fn rank_of_a_job(client: &Client) -> Outcome {
    let (program, records) = (debuggee("endless.hip")?, tempfile::tempdir().unwrap());
    let mut run = server::command();
    run.env("WAVESTUB_RECORDS", records.path());
    run.arg("run").args(&program.server_options).arg(&program.path);
    let mut job = Process::spawn(run);
    job.expect("spinning\n");
    let mut editor =
        Editor::start(client, "rank of a job", &program, &format!("--pid {}", job.pid()))?;
    editor.mi.request("-exec-continue", &[]);
    let thread = editor.resume("-exec-interrupt", &[r#"signal-name="SIGINT""#, r#""endless""#]);
    assert_eq!(editor.thread_named("wave 0 lane 0,"), thread);
    editor.thread_named("wave 0 lane 31,");
    editor.mi.evaluate("flags->released = 1", "1");
    editor.mi.request("-target-detach", &[]);
    job.expect("^PASS\n");
    Ok(())
}

fn snapshot(client: &Client) -> Outcome {
    let (program, directory) =
        (debuggee("faults.hip")?.args(["null"]), tempfile::tempdir().unwrap());
    let file = directory.path().join("a fault").display().to_string();
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.check("continue", &["SIGSEGV"]);
    gdb.check(&format!("monitor snapshot {file}"), &["^Wrote "]);
    let mut editor = Editor::start(client, "snapshot", &program, &file)?;
    editor.check_fault(&field(&editor.first_stop.clone(), "thread-id"));
    Ok(())
}
