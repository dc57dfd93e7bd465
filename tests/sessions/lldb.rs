//! lldb's `gdb-remote`, with the settings that `docs/clients.md` gives and without.

use std::path::Path;
use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::check_patterns;
use crate::support::process::{Process, pattern};
use crate::support::server::{Debuggee, TcpServer};
use crate::support::settings::find_executable;
use crate::support::trial::{Outcome, Skip, missing, read_from_checkout};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![whole_session, cache_forbids_a_change_of_lane];

const LLDB: &str = "lldb-19";

/// The lines of the manual that set lldb up.
fn documented_settings() -> Result<Vec<String>, Skip> {
    let manual = read_from_checkout("docs/clients.md")?;
    let lines = pattern(r"^\(lldb\) (settings set .*)").unwrap();
    Ok(lines.captures_iter(&manual).map(|found| found[1].into()).collect())
}

/// Each step is a command and a pattern for its reply. Returns all that lldb has printed.
fn play(program: &Debuggee, settings: &[String], steps: &[(&str, &str)]) -> Result<String, Skip> {
    let mut command = Command::new(find_executable(LLDB).ok_or_else(|| missing(LLDB))?);
    let mut server =
        TcpServer::start(&[&["--once".into()], &program.launch(TcpServer::COMM)[..]].concat());
    let connect = format!("gdb-remote {}", server.address);
    // The C library's debug information, if it is installed, takes longer than all the rest.
    command.args(["--no-lldbinit", "-O", "settings set symbols.enable-external-lookup false"]);
    let opening = settings.iter().map(String::as_str).chain([connect.as_str()]);
    let lines = opening.chain(steps.iter().map(|(line, _)| *line));
    command.arg("--batch").args(lines.flat_map(|line| ["-o", line])).arg(&program.path);
    let mut lldb = Process::spawn(command);
    let mut output = String::new();
    for (line, expected) in steps {
        output += &lldb.expect(&format!(r"^\(lldb\) {}\n", regex::escape(line)));
        let reply = lldb.expect(expected);
        if check_patterns(&reply, &[r"!^\(lldb\) "]).is_err() {
            lldb.fail(&format!("`{line}` did not print /{expected}/"));
        }
        output += &reply;
    }
    lldb.close_input();
    lldb.wait();
    server.expect_clean_exit();
    Ok(output)
}

fn whole_session(_: &Client) -> Outcome {
    let steps = [
        ("breakpoint set -f spaces.hip -l 20 -c 'id == 128'", "pending"),
        ("continue", r"name = 'spaces block \(0,0,0\) wave [24]', stop reason = breakpoint 1"),
        ("breakpoint delete 1", "deleted"),
        ("image list", r"/wavestub-\S+/spaces\.\w+ ?\n"),
        ("register write lane 5", ""),
        ("target variable threadIdx", "x = 133,"),
        ("next", "spaces.hip:21"),
        ("frame variable seen", "= 1970$"),
        ("step", r"add_to\(target=\w+, amount=3\)"),
        ("bt", r"frame #1: .*spaces.hip:21"),
        ("finish", r"Return value: \(int\) \S+ = 1136$"),
        ("next", "spaces.hip:22"),
        ("next", "spaces.hip:23"),
        // Reading a host thread's registers must not change whose memory is shown.
        ("thread list", "thread #1: .*\n.*spaces.hip:23"),
        ("frame variable *own *slot", "= 1136\n.*= 3106$"),
        ("continue", "exited with status = 0"),
    ];
    let output = play(&debuggee("spaces.hip")?, &documented_settings()?, &steps)?;
    let directory = pattern(r"/\S*wavestub-\w+").unwrap().find(&output).unwrap().as_str();
    assert!(!Path::new(directory).exists(), "{directory} is left behind");
    Ok(())
}

fn cache_forbids_a_change_of_lane(_: &Client) -> Outcome {
    let steps = [
        ("breakpoint set -f calls.hip -l 8", "pending"),
        ("continue", "stop reason = breakpoint 1"),
        ("frame variable total", "= 23$"),
        ("register write lane 5", "Failed to write register"),
    ];
    play(&debuggee("calls.hip")?, &[], &steps).map(drop)
}
