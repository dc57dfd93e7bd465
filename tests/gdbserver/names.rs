//! Names that hold markup, escapes or bytes that are not UTF-8 work, and are shown as text.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::{CRASH, check_patterns, check_reply};
use crate::support::process::{Process, output_of};
use crate::support::program::Program;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::trial::{Outcome, Skip};
use crate::{Test, named};

pub const TESTS: &[Test] =
    named![through_gdb, in_kernels, under_wavestub_gdb, under_run, in_a_snapshot, in_errors];

/// As in `programs/odd.h`.
const ODD: &[u8] = b"<&\"$#*}' \x1b[J\n\xff";
/// Patterns for how it begins, and for all of it where wavestub prints it and in gdb's lists.
const START: &str = r#"<&"\$#\*\}' "#;
const PRINTED: &str = r#"<&"\$#\*\}' \\u\{1b\}\[J\n *(\\xff|�)"#;
const LISTED: &str = r#"<&"\$#\*\}' \?\[J\?(\\xff|�)"#;
const NO_ESCAPE: &str = r"!\x1b";

fn odd(start: &str) -> OsString {
    OsStr::from_bytes(&[start.as_bytes(), ODD].concat()).into()
}

fn line(start: &str, path: &Path) -> OsString {
    [start.as_ref(), path.as_os_str()].join(OsStr::new(" "))
}

/// An oddly named directory, with an oddly named program in it.
struct Place {
    _parent: tempfile::TempDir,
    directory: PathBuf,
    program: PathBuf,
}

impl Place {
    fn new(source: &str) -> Result<Self, Skip> {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join(odd("d"));
        let program = directory.join(odd("p"));
        fs::create_dir(&directory).unwrap();
        // Another test's child could inherit a file that this process had open for writing.
        let copy = |from: &Program, to: &Path| {
            assert!(
                Command::new("cp")
                    .arg(Debuggee::to_run(from)?.path)
                    .arg(to)
                    .status()
                    .unwrap()
                    .success()
            );
            Ok(())
        };
        copy(&Program::new(source), &program)?;
        let library = Program::new("host/plugin.c").flags(["-shared", "-fPIC"]);
        copy(&library, &directory.join(odd("l")))?;
        Ok(Self { _parent: parent, directory, program })
    }

    /// The command line of `host/odd.c`.
    fn command_line(&self, task: &str) -> [OsString; 5] {
        let library = self.directory.join(odd("l"));
        [self.program.clone().into(), library.into(), task.into(), odd(""), ">out".into()]
    }

    fn wavestub(&self, arguments: &[&str]) -> Command {
        let mut command = server::command();
        command.args(arguments).current_dir(&self.directory);
        command.env("WAVESTUB_RECORDS", &self.directory).env("TMPDIR", &self.directory);
        command
    }
}

/// Waits for all of a process's output, and judges it.
fn finish(mut process: Process, expected: &[&str]) -> String {
    let said = process.said_in_all();
    let verdict = check_patterns(&said, &[format!("!{CRASH}")]).and(check_reply(&said, expected));
    verdict.map_or_else(|problem| process.fail(&problem), |()| said)
}

fn judge(command: Command, expected: &[&str]) -> String {
    finish(Process::spawn(command), expected)
}

fn batch<T: AsRef<OsStr>>(mut gdb: Command, lines: impl IntoIterator<Item = T>) -> Command {
    gdb.args(["-batch", "-iex", "set debug-file-directory", "-ex", "set breakpoint pending on"]);
    lines.into_iter().for_each(|line| _ = gdb.arg("-ex").arg(line));
    gdb
}

/// Returns the server, and a gdb's command that connects to it.
fn serve(command: Command) -> (Process, String) {
    let mut server = Process::spawn(command);
    let port = server.capture(r"Listening on port (\d+)\n");
    (server, format!("target remote 127.0.0.1:{port}"))
}

/// gdb is told no name, and fetches every file from the server.
fn through_gdb(client: &Client) -> Outcome {
    let place = Place::new("host/odd.c")?;
    let [log, snapshot] = ["log", "snapshot"].map(|name| place.directory.join(odd(name)));
    let mut command = place.wavestub(&["--debug=all", TcpServer::COMM]);
    command.args(place.command_line("exec"));
    let (server, connect) = serve(command);
    let first = [&connect, "break plugin_triple", "continue", "info threads", "info os threads"];
    let files = [line("monitor snapshot", &snapshot), line("monitor set debug-file", &log)];
    let lines = first.map(OsString::from).into_iter().chain(files);
    let last = ["catch exec", "continue", "continue"].map(OsString::from);
    let (thread, task) = (format!(r#"Thread \S+ "t{LISTED}""#), format!(r"^\d+ +t{LISTED} "));
    let wrote = format!("Wrote .*d{PRINTED}/snapshot{PRINTED}");
    let expected = [r"plugin_triple \(value=5\)", &thread, &task, &wrote, "exec'd", "exited norm"];
    judge(batch(client.command()?, lines.chain(last)), &expected);
    finish(server, &[&format!("p{PRINTED} created"), "the arguments are whole", NO_ESCAPE]);
    assert!(snapshot.is_file());
    check_reply(&fs::read_to_string(log).unwrap(), &["Exec", NO_ESCAPE]).unwrap();
    Ok(())
}

fn in_kernels(client: &Client) -> Outcome {
    let place = Place::new("odd.hip")?;
    let mut command = place.wavestub(&["--gpu=sim", TcpServer::COMM]);
    command.arg(&place.program);
    let (server, connect) = serve(command);
    let questions = ["waves", "kernels", "code-objects", "lanes", "disassemble", "doctor"];
    let questions = questions.map(|question| format!("monitor {question}"));
    let opening =
        ["set sysroot /", &connect, "monitor break-on-launch", "continue", "info threads"];
    let questions = [r"echo <<"].into_iter().chain(questions.iter().map(String::as_str));
    let lines = opening.into_iter().chain(questions).chain([r"echo >>", "continue"]);
    let wave = format!(r#""k{LISTED} block \(0,0,0\) wave 0""#);
    let said = judge(batch(client.command()?, lines), &["extra=", &wave, "exited normally"]);
    let answers = said.split_once("<<").unwrap().1.split_once(">>").unwrap().0;
    let [kernel, source, file] = ["k", "s", "p"].map(|start| format!("{start}{PRINTED}"));
    check_reply(answers, &[&*kernel, &source, &kernel, &file, NO_ESCAPE]).unwrap();
    finish(server, &["^PASS", NO_ESCAPE]);

    let mut checked = place.wavestub(&["run", "--gpu=sim", "--check=memory"]);
    checked.arg(&place.program).arg("beyond");
    judge(checked, &[&format!(r"thread \(63,0,0\).*(?s:.*){source}\.hip:7"), NO_ESCAPE]);
    Ok(())
}

fn under_wavestub_gdb(client: &Client) -> Outcome {
    let place = Place::new("host/odd.c")?;
    let (gdb, commands) = (place.directory.join(odd("g")), place.directory.join(odd("x")));
    std::os::unix::fs::symlink(client.executable()?, &gdb).unwrap();
    fs::write(&commands, "run\n").unwrap();
    let joined = |name: &str, path: &Path| [name.as_ref(), path.as_os_str()].join(OsStr::new("="));
    let mut command = place.wavestub(&["gdb", "-nx", "-batch", "-iex", "set debug-file-directory"]);
    command.args([joined("--gdb", &gdb), joined("--command", &commands)]);
    command.args(place.command_line("exec"));
    judge(command, &["the arguments are whole", "exited normally"]);
    Ok(())
}

fn under_run(_: &Client) -> Outcome {
    let place = Place::new("host/odd.c")?;
    let job = format!("--job=names-{}", std::process::id());
    let mut command = place.wavestub(&["run", &job]);
    command.args(place.command_line("wait"));
    let mut running = Process::spawn(command);
    running.expect("the arguments are whole");
    let ask = |words: &[&str]| place.wavestub(&[words, &[&job, "--this-node"]].concat());
    judge(ask(&["ps"]), &[&format!("running .*/d{START}.*/p{START}"), NO_ESCAPE]);
    judge(ask(&["stacks"]), &[&format!(r"main .*s{PRINTED}\.c:17"), NO_ESCAPE]);
    let doctor = |words: &[&str]| {
        let mut command = place.wavestub(&[&["doctor", "--gpu=sim"], words].concat());
        command.arg(&place.program);
        command
    };
    judge(doctor(&[]), &[&format!("p{PRINTED}"), NO_ESCAPE]);
    let name = serde_json::to_string(&odd("p").to_string_lossy()).unwrap();
    for mut command in [ask(&["ps", "--json"]), ask(&["stacks", "--json"]), doctor(&["--json"])] {
        let output = output_of(&mut command).stdout;
        let value: serde_json::Value = serde_json::from_slice(&output).unwrap();
        assert!(value.to_string().contains(name.trim_matches('"')), "{value}");
    }
    running.send_line("");
    assert!(running.wait().success());
    Ok(())
}

/// The command that is printed for it works as it is.
fn in_a_snapshot(client: &Client) -> Outcome {
    let place = Place::new("host/odd.c")?;
    let mut command = place.wavestub(&["run", "--snapshot"]);
    command.arg(odd("snapshots")).args(place.command_line("crash"));
    let said = judge(command, &["left a snapshot", NO_ESCAPE]);
    fs::remove_file(&place.program).unwrap();
    fs::remove_file(place.directory.join(odd("l"))).unwrap();
    let arguments = said.lines().find_map(|line| line.strip_prefix("  gdb ")).unwrap();
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r#"exec "$0" -nx {arguments} "$@""#)).arg(client.executable()?);
    let lines = ["info threads", "print plugin_calls"];
    judge(batch(shell, lines), &[&format!(r#""t{LISTED}".* main "#), "= 1$"]);
    Ok(())
}

fn in_errors(_: &Client) -> Outcome {
    let place = Place::new("host/odd.c")?;
    let before_name: [&[&str]; 9] = [
        &["--no-startup-with-shell", "-"],
        &["--attach", "-"],
        &["--gpu"],
        &["run"],
        &["open"],
        &["gdb"],
        &["doctor"],
        &["ps", "--job"],
        &["connect", "--pid"],
    ];
    for words in before_name {
        let mut command = place.wavestub(words);
        command.arg(odd("absent"));
        judge(command, &["absent|UTF-8", NO_ESCAPE]);
    }
    Ok(())
}
