//! Attaching does no harm, and a refusal tells gdb's user its own cause.

use std::fs;
use std::process::Command;

use crate::doctor::{powerless, spinning};
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::machine::Machine;
use crate::support::process::Process;
use crate::support::server::{TcpServer, pipe_command_with};
use crate::support::settings::is_thorough;
use crate::support::trial::{Outcome, need_root};
use crate::{Session, debuggee, named};

pub const SESSIONS: &[Session] = named![
    again_and_again_during_a_kernel,
    it_lands_in_a_running_kernel,
    refused_by_the_system,
    refused_for_the_owner_or_a_capability,
];

fn again_and_again_during_a_kernel(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let finish = directory.path().join("finish");
    let program = debuggee("toil.hip")?.args([finish.display().to_string()]);
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut gdb = Gdb::open(client, &program)?;
    // Reading the host's libraries each time would be most of the work.
    gdb.run("set sysroot /nowhere");
    gdb.check(&format!("target extended-remote {}", server.address), &["Remote debugging"]);
    let pid = gdb.capture("detach", r"process (\d+)\) detached");
    server.process.expect("toiling\n");
    for _ in 0..if is_thorough() { 100 } else { 10 } {
        gdb.check(&format!("attach {pid}"), &["!wavestub:"]);
        gdb.run("tbreak toil.hip:9 if threadIdx.x == 70");
        gdb.check("continue", &[r"Temporary breakpoint [\d.]+, .*toil"]);
        gdb.check("print id", &["= 70$"]);
        gdb.check("detach", &["detached"]);
    }
    fs::write(finish, "").unwrap();
    server.process.expect("^PASS\n");
    Ok(())
}

fn it_lands_in_a_running_kernel(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let finish = directory.path().join("finish");
    let program = debuggee("toil.hip")?.args([finish.display().to_string()]);
    let (mut gdb, mut server) =
        (Gdb::open(client, &program)?, TcpServer::start(&program.launch(TcpServer::COMM)));
    gdb.check(&format!("target extended-remote {}", server.address), &["Remote debugging"]);
    gdb.run("tbreak toil.hip:9");
    gdb.check("continue", &["Temporary breakpoint"]);
    let pid = gdb.capture("detach", r"process (\d+)\) detached");
    gdb.run(&format!("attach {pid}"));
    gdb.check("backtrace", &[r"toil \(.*toil.hip"]);
    gdb.check("print threadIdx.x < blockDim.x", &["= true$"]);
    fs::write(finish, "").unwrap();
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^PASS\n");
    Ok(())
}

/// `before` is a command that runs the server. Yama is set to restrict attaching, so that each
/// other cause must be told from it.
fn expect_refusal(
    client: &Client,
    before: &[String],
    running: &Process,
    words: &[&str],
) -> Outcome {
    let machine = Machine::empty().with("proc/sys/kernel/yama/ptrace_scope", "1\n");
    let status = || fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    let tracer = || status().lines().find(|line| line.starts_with("TracerPid")).map(String::from);
    let (was_stopped, earlier) = (status().contains("stop)"), tracer());
    let mut gdb = Gdb::spawn(client.command()?);
    let before = [&[machine.variable()], before].concat();
    let connect = pipe_command_with("extended-remote", &before, &["--multi".into(), "-".into()]);
    gdb.check(&connect, &["Remote debugging"]);
    gdb.check(&format!("attach {}", running.pid()), words);
    assert_eq!((status().contains("stop)"), tracer()), (was_stopped, earlier));
    Ok(())
}

fn refused_by_the_system(client: &Client) -> Outcome {
    let (running, filter) = (spinning(&[])?, debuggee("host/forbid-ptrace.c")?.path);
    let words = ["a seccomp filter forbids ptrace.*seccomp=unconfined", "!yama"];
    expect_refusal(client, &[filter.clone(), "error".into()], &running, &words)?;
    let mut other = Gdb::spawn(client.command()?);
    other.run("set auto-solib-add off");
    other.check(&format!("attach {}", running.pid()), &["Attaching"]);
    let words = format!("process {} is already tracing it; detach", other.process.pid());
    expect_refusal(client, &[], &running, &[&words, "!yama"])?;

    let running = spinning(&powerless().iter().map(String::as_str).collect::<Vec<_>>())?;
    let as_yama = [powerless(), vec![filter, "attach".into()]].concat();
    let words = ["ptrace_scope is 1.*--cap-add=SYS_PTRACE.*launch.*ptrace_scope=0"];
    expect_refusal(client, &as_yama, &running, &words)?;

    let hide = "import ctypes; ctypes.CDLL(None).prctl(4, 0); input('hidden')";
    let mut command = Command::new("env");
    command.args(powerless()).args(["/usr/bin/python3", "-c", hide]);
    let mut running = Process::spawn(command);
    running.expect("hidden");
    expect_refusal(client, &powerless(), &running, &["not dumpable.*--cap-add=SYS_PTRACE", "!yama"])
}

fn refused_for_the_owner_or_a_capability(client: &Client) -> Outcome {
    need_root()?;
    let words = ["belongs to user 65534; run as that user", "!yama"];
    expect_refusal(client, &powerless(), &spinning(&["setpriv", "--reuid=65534"])?, &words)?;
    let words = ["capabilities that we lack.*--cap-add=SYS_PTRACE", "!yama"];
    expect_refusal(client, &powerless(), &spinning(&[])?, &words)
}
