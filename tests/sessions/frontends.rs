//! `wavestub gdb` and `wavestub gdbinit`.

use std::env;

use crate::lifecycle::expect_gone;
use crate::support::client::{Client, Feature};
use crate::support::gdb::Gdb;
use crate::support::server::{self, Debuggee};
use crate::support::trial::{Outcome, Skip};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    break_and_run_twice,
    program_arguments,
    ctrl_c_reaches_only_gdb,
    gdbinit_loads_in_silence,
];

/// `wavestub gdb`, with `client` first on `PATH` and an empty home.
fn wavestub_gdb(client: &Client, program: &Debuggee) -> Result<Gdb, Skip> {
    let executable = client.executable()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let directories =
        executable.parent().map(Into::into).into_iter().chain(env::split_paths(&path));
    let home = tempfile::tempdir().unwrap();
    let mut command = server::command();
    command.env("PATH", env::join_paths(directories).unwrap());
    command.env("HOME", home.path()).env_remove("XDG_CONFIG_HOME").env_remove("DEBUGINFOD_URLS");
    command.arg("gdb").args(&program.server_options).arg(&program.path).args(&program.args);
    let mut gdb = Gdb::spawn(command);
    gdb.run("set width 0");
    Ok(gdb)
}

fn break_and_run_twice(client: &Client) -> Outcome {
    let mut gdb = wavestub_gdb(client, &debuggee("saxpy.hip")?)?;
    gdb.run("break saxpy");
    gdb.run("break saxpy.hip:7 if i == 70");
    for _ in 0..2 {
        gdb.run("enable 1");
        let said = gdb.check("run", &[r"Breakpoint 1(\.2)?, saxpy \(n=200"]);
        assert!(!said.contains("from remote target") || client.lacks(Feature::Xml), "{said}");
        gdb.run("disable 1");
        gdb.check("continue", &["Breakpoint 2, saxpy"]);
        gdb.check("print scaled", &["= 140$"]);
    }
    if client.has(Feature::Xml)? && client.has(Feature::Python)? {
        gdb.check("lane", &[r"\[Lane 6\]"]);
    }
    gdb.check("continue", &["exited normally"]);
    gdb.check("run", &["Breakpoint 2, saxpy"]);
    let family = gdb.process.descendants();
    gdb.quit();
    expect_gone(&family);
    Ok(())
}

fn program_arguments(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?.args(["two words", "--gpu"]);
    let mut gdb = wavestub_gdb(client, &program)?;
    gdb.run("break main");
    gdb.check("run", &["argc=3"]);
    gdb.check("print *argv@3", &[r#""two words", 0x\w+ "--gpu"\}"#]);
    gdb.check("run other", &["argc=2"]);
    gdb.process.send_line("continue");
    gdb.process.expect("^argument 1: <other>\n");
    Ok(())
}

/// The terminal sends SIGINT to the whole process group; the server must survive it.
fn ctrl_c_reaches_only_gdb(client: &Client) -> Outcome {
    let mut gdb = wavestub_gdb(client, &debuggee("host/spin.c")?)?;
    gdb.process.send_line("run");
    gdb.process.expect("spinning\n");
    gdb.interrupt(&["received signal SIGINT"]);
    gdb.run("set var released = 1");
    gdb.check("continue", &["!SIGINT", "exited normally"]);
    Ok(())
}

/// The script may sit in `~/.gdbinit`, so it must not disturb a session without the server.
fn gdbinit_loads_in_silence(client: &Client) -> Outcome {
    let script = tempfile::NamedTempFile::new().unwrap();
    let mut gdb = Gdb::open(client, &debuggee("host/basics.c")?)?;
    server::save_gdbinit(script.path());
    for _ in 0..2 {
        gdb.check(&format!("source {}", script.path().display()), &[r"\A\(gdb\) \z"]);
    }
    gdb.check("x/i main", &["push +%rbp|endbr64"]);
    if client.has(Feature::Python)? {
        gdb.check("help lanes", &["Usage: lanes.* EXPRESSION"]);
        gdb.check("lane", &["not a GPU wave|no XML support"]);
    }
    Ok(())
}
