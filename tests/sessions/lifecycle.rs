//! How sessions begin and end, and what they leave behind.

use std::fs;
use std::process::Command;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::{Identity, Process, eventually};
use crate::support::server::TcpServer;
use crate::support::trial::Outcome;
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    host_program_over_tcp,
    kernel_over_tcp,
    host_multi_runs_twice,
    host_attach_and_detach,
    host_detach_from_breakpoint,
    detach_from_kernel_over_tcp,
    detach_from_kernel_over_stdio,
    host_kill,
    kill_from_kernel,
    host_killed_gdb_leaves_nothing,
    killed_gdb_leaves_no_kernel,
    host_reconnect,
    host_file_transfer,
];

fn host_program_over_tcp(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?.args(["two words", "", "$HOME"]);
    let (mut gdb, mut server) = Gdb::over_tcp(client, &program)?;
    server.process.expect(r"^Remote debugging from host 127\.0\.0\.1, port \d+\n");
    gdb.run("tbreak main");
    gdb.check("continue", &["argc=4"]);
    gdb.check("print *argv@4", &[r#""two words", 0x\w+ "", 0x\w+ "\$HOME"\}"#]);
    gdb.run("set var total = 1");
    gdb.check("continue", &["exited with code 03"]);
    server.process.expect("^total 386, done\n");
    server.process.expect("^Child exited with status 3\n");
    server.expect_clean_exit();
    Ok(())
}

/// With gdb's default sysroot, every library comes through the server.
fn kernel_over_tcp(client: &Client) -> Outcome {
    let program = debuggee("saxpy.hip")?;
    let mut gdb = Gdb::open(client, &program)?;
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    gdb.run("set sysroot target:");
    gdb.run(&format!("target remote {}", server.address));
    gdb.run("break saxpy.hip:7 if i == 150");
    gdb.check("continue", &["Breakpoint 1, saxpy"]);
    gdb.check("print scaled", &["= 300$"]);
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^PASS\n");
    server.expect_clean_exit();
    Ok(())
}

fn host_multi_runs_twice(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let mut gdb = Gdb::open(client, &program)?;
    let mut server = TcpServer::start(&["--multi", TcpServer::COMM]);
    gdb.run(&format!("target extended-remote {}", server.address));
    gdb.run(&format!("set remote exec-file {}", program.path));
    gdb.check("run first", &["exited normally"]);
    server.process.expect("^argument 1: <first>\n");
    gdb.run("break make_pair");
    gdb.check("run second", &[r"make_pair \(first=13\)"]);
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^argument 1: <second>\n");
    gdb.run("monitor exit");
    gdb.quit();
    server.expect_clean_exit();
    Ok(())
}

fn host_attach_and_detach(client: &Client) -> Outcome {
    let program = debuggee("host/spin.c")?;
    let mut gdb = Gdb::open(client, &program)?;
    let mut running = Process::spawn(Command::new(&program.path));
    running.expect("spinning\n");
    let mut server = TcpServer::start(&["--attach", TcpServer::COMM, &running.pid().to_string()]);
    gdb.run(&format!("target remote {}", server.address));
    gdb.check("backtrace", &["main .*spin.c:1[45]"]);
    gdb.run("set breakpoint always-inserted on");
    gdb.run("break finale");
    gdb.run("set var released = 1");
    gdb.check("detach", &["detached"]);
    running.expect("^released\n");
    assert!(running.wait().success());
    server.expect_clean_exit();
    Ok(())
}

fn host_detach_from_breakpoint(client: &Client) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("host/basics.c")?)?;
    gdb.run("break square");
    gdb.check("continue", &["Breakpoint 1, square"]);
    gdb.run("watch total");
    gdb.check("detach", &["detached"]);
    server.process.expect("^total 385, done\n");
    server.expect_clean_exit();
    Ok(())
}

/// The first launch is part done and the second still to come; the software GPU must run both.
fn detach_from_kernel_over_tcp(client: &Client) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("loop.hip")?)?;
    gdb.run("break loop.hip:7");
    gdb.check("continue", &["Breakpoint 1, triangle"]);
    gdb.check("detach", &["detached"]);
    gdb.quit();
    server.process.expect("^PASS\n");
    server.expect_clean_exit();
    Ok(())
}

/// gdb closes the server's pipes at `detach`, so the program reports through a file.
fn detach_from_kernel_over_stdio(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("log");
    let program = debuggee("loop.hip")?;
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&format!("{} 2>'{}'", program.target_remote(), log.display()));
    let family = gdb.process.descendants();
    gdb.run("break loop.hip:7");
    gdb.check("continue", &["Breakpoint 1, triangle"]);
    gdb.check("detach", &["detached"]);
    expect_gone(&family);
    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("PASS\n"), "{log}");
    Ok(())
}

fn host_kill(client: &Client) -> Outcome {
    kill_at(client, "host/threads.c", "count")
}

fn kill_from_kernel(client: &Client) -> Outcome {
    kill_at(client, "loop.hip", "triangle")
}

fn kill_at(client: &Client, source: &str, function: &str) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee(source)?)?;
    let family = server.process.descendants();
    gdb.run(&format!("break {function}"));
    gdb.check("continue", &["Breakpoint 1"]);
    gdb.check("kill", &["killed"]);
    server.expect_clean_exit();
    expect_gone(&family);
    Ok(())
}

fn host_killed_gdb_leaves_nothing(client: &Client) -> Outcome {
    kill_gdb_while_running(client, "host/spin.c")
}

fn killed_gdb_leaves_no_kernel(client: &Client) -> Outcome {
    kill_gdb_while_running(client, "endless.hip")
}

fn kill_gdb_while_running(client: &Client, source: &str) -> Outcome {
    let mut gdb = Gdb::over_stdio(client, &debuggee(source)?)?;
    gdb.process.send_line("continue");
    gdb.process.expect("spinning\n");
    let family = gdb.process.descendants();
    assert!(family.len() >= 2, "expected a server and a program: {family:?}");
    gdb.process.kill();
    expect_gone(&family);
    Ok(())
}

fn host_reconnect(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let (mut first, mut server) = Gdb::over_tcp(client, &program)?;
    first.run("break square if value == 4");
    first.check("continue", &["value=4"]);
    first.run("disconnect");
    server.process.expect(r"Listening on port \d+\n");
    let mut second = Gdb::open(client, &program)?;
    second.check(&format!("target remote {}", server.address), &[r"square \(value=4\)"]);
    second.check("continue", &["exited normally"]);
    server.expect_clean_exit();
    Ok(())
}

/// Every byte value, those that the protocol escapes included, over several packets.
fn host_file_transfer(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let path = |name| directory.path().join(name).display().to_string();
    let (original, remote, copy) = (path("original"), path("remote"), path("copy"));
    let bytes: Vec<u8> = (0..300_000_u32).map(|index| (index % 257) as u8).collect();
    fs::write(&original, &bytes).unwrap();

    let (mut gdb, _server) = Gdb::over_tcp(client, &debuggee("host/basics.c")?)?;
    gdb.run(&format!("remote put {original} {remote}"));
    assert!(fs::read(&remote).unwrap() == bytes, "`remote put` changed the file");
    gdb.run(&format!("remote get {remote} {copy}"));
    assert!(fs::read(&copy).unwrap() == bytes, "`remote get` changed the file");
    gdb.run(&format!("remote delete {remote}"));
    gdb.check(&format!("remote get {remote} {copy}"), &["No such file or directory"]);
    Ok(())
}

pub fn expect_gone(family: &[Identity]) {
    assert!(!family.is_empty(), "there was no process to watch");
    let gone = eventually(|| !family.iter().any(|member| member.is_alive()));
    assert!(gone, "some of these live on: {family:?}");
}
