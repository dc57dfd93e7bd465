//! The faults that `faults` meets only by chance, each at its worst moment.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::attaching::Wire;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::{Process, eventually, status_field};
use crate::support::program::Program;
use crate::support::server::{self, Debuggee, TcpServer};
use crate::support::trial::{Outcome, Skip};
use crate::{Test, debuggee, named};

pub const TESTS: &[Test] = named![
    a_killed_program_keeps_its_registers,
    a_killed_program_is_not_mistaken_for_another,
    a_killed_program_outlasts_the_start_of_another,
    a_halted_programs_exit_waits_for_a_resume,
    a_traced_child_dies_with_the_server,
    wavestub_gdb_keeps_no_files,
    detach_after_a_call,
    gdb_dies_inside_nested_calls,
    gdb_dies_inside_a_call_on_an_executable_stack,
    an_assignment_outlasts_its_gdb,
    a_write_that_was_read_back_outlasts_its_client,
];

/// Returns once the server has seen it go.
fn kill_current(gdb: &mut Gdb) {
    let pid = Pid::from_raw(gdb.capture("inferior", r"process (\d+)").parse().unwrap());
    kill(pid, Signal::SIGKILL).unwrap();
    assert!(eventually(|| status_field(pid, "State").is_none()));
}

fn a_killed_program_keeps_its_registers(client: &Client) -> Outcome {
    let (mut gdb, _server) = Gdb::over_tcp(client, &debuggee("host/basics.c")?)?;
    gdb.run("break square");
    gdb.check("continue", &["Breakpoint 1"]);
    let before = gdb.run("info registers rip rsp rdi mxcsr");
    kill_current(&mut gdb);
    gdb.run("maint flush register-cache");
    let values = |reply: &str| -> Vec<String> {
        reply.lines().filter_map(|line| Some(line.split_whitespace().nth(1)?.into())).collect()
    };
    assert_eq!(values(&gdb.run("info registers rip rsp rdi mxcsr")), values(&before));
    gdb.check("continue", &["terminated with signal SIGKILL"]);
    Ok(())
}

fn a_killed_program_is_not_mistaken_for_another(client: &Client) -> Outcome {
    let program = debuggee("host/basics.c")?;
    let server = TcpServer::start(&["--multi", TcpServer::COMM]);
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&format!("target extended-remote {}", server.address));
    gdb.run("break square");
    gdb.run("clone-inferior");
    for inferior in [1, 2] {
        gdb.run(&format!("inferior {inferior}"));
        gdb.run(&format!("set remote exec-file {}", program.path));
        gdb.check("run", &["square"]);
    }
    // gdb 13 hangs if one of several programs ends during its step past a breakpoint.
    gdb.run("delete");
    gdb.run("break make_pair");
    kill_current(&mut gdb);
    gdb.check("print total", &["Cannot access memory"]);
    gdb.check("continue", &["terminated with signal SIGKILL"]);
    gdb.run("inferior 1");
    gdb.check("continue", &[r"make_pair \(first=13\)"]);
    Ok(())
}

fn a_killed_program_outlasts_the_start_of_another(_: &Client) -> Outcome {
    let ([mut first, second], mut wire) = ([waiting()?, waiting()?], Wire::open());
    let pid = first.pid().as_raw();
    wire.ask(&format!("vAttach;{pid:x}"), "T");
    let registers = wire.ask("g", "[0-9a-f].*");
    first.kill();
    first.wait();
    wire.ask(&format!("vAttach;{:x}", second.pid().as_raw()), "T");
    // gdb ignores this refusal.
    wire.ask(&format!("Hgp{pid:x}.{pid:x}"), "E");
    assert_eq!(wire.ask("g", ".*"), registers);
    wire.ask("vCont;c", &format!("X09;process:{pid:x}"));
    Ok(())
}

fn waiting() -> Result<Process, Skip> {
    let mut running = Process::spawn(Command::new(debuggee("host/rounds.c")?.path));
    running.expect("ready\n");
    Ok(running)
}

/// The race in GDB's `multi-kill.exp`: a thread reports the stop that gdb has asked for, and dies.
fn a_halted_programs_exit_waits_for_a_resume(_: &Client) -> Outcome {
    let mut running = waiting()?;
    let (pid, mut wire) = (running.pid().as_raw(), Wire::open());
    for packet in ["QNonStop:1", &format!("vAttach;{pid:x}"), "QThreadEvents:1", "vCont;t"] {
        wire.ask(packet, "OK");
    }
    wire.0.expect("%Stop:T00");
    let registers = wire.ask("g", "[0-9a-f].*");
    running.kill();
    running.wait();
    wire.ask("QThreadEvents:0", "OK");
    wire.ask("vStopped", "OK");
    assert_eq!(wire.ask("g", ".*"), registers);
    wire.ask("vCont;c", "OK");
    wire.0.expect("%Stop:X09");
    wire.ask(&format!("vKill;{pid:x}"), "OK");
    Ok(())
}

fn a_traced_child_dies_with_the_server(client: &Client) -> Outcome {
    let mut program = debuggee("host/basics.c")?.args(["-c", "(sleep 1000; true) & wait"]);
    program.path = "/bin/sh".into();
    let (mut gdb, mut server) = Gdb::over_tcp(client, &program)?;
    gdb.run("catch fork");
    gdb.check("continue", &["forked process"]);
    let family = server.process.descendants();
    assert_eq!(family.len(), 2);
    server.process.kill();
    assert!(eventually(|| !family.iter().any(|member| member.is_alive())));
    Ok(())
}

/// So there are none to be left, however it ends.
fn wavestub_gdb_keeps_no_files(client: &Client) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let mut command = server::command();
    command.args(["gdb", "-nx", "--gdb"]).arg(client.executable()?);
    command.arg(debuggee("host/basics.c")?.path).env("TMPDIR", directory.path());
    let mut gdb = Gdb::spawn(command);
    gdb.check("start", &["main"]);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    let family = gdb.process.descendants();
    gdb.process.kill();
    assert!(family.len() == 2 && eventually(|| !family.iter().any(|member| member.is_alive())));
    Ok(())
}

/// `host/rounds.c`, attached to and stopped in `lead`.
fn at_work(client: &Client, flags: &[&str]) -> Result<(Gdb, TcpServer, Process), Skip> {
    let program = Debuggee::to_run(&Program::new("host/rounds.c").flags(flags.iter().copied()))?;
    let mut gdb = Gdb::open(client, &program)?;
    let mut running = Process::spawn(Command::new(&program.path));
    running.expect("ready\n");
    let pid = running.pid().to_string();
    let server = TcpServer::start(&["--once", "--attach", TcpServer::COMM, &pid]);
    gdb.run(&format!("target remote {}", server.address));
    running.send_line("");
    gdb.run("tbreak lead");
    gdb.check("continue", &["lead"]);
    Ok((gdb, server, running))
}

fn expect_pass(mut server: TcpServer, mut running: Process) -> Outcome {
    server.expect_clean_exit();
    running.send_line("");
    running.expect("^PASS\n");
    Ok(())
}

/// A called function returns with a fault, which the program must not get.
fn detach_after_a_call(client: &Client) -> Outcome {
    let (mut gdb, server, running) = at_work(client, &[])?;
    gdb.check("print triangle(3) + called(4, 2)", &["= 26$"]);
    gdb.check("detach", &["detached"]);
    expect_pass(server, running)
}

fn gdb_dies_inside_nested_calls(client: &Client) -> Outcome {
    let (mut gdb, server, running) = at_work(client, &[])?;
    gdb.run("break called");
    gdb.check("print called(1, 2)", &["stopped while in a function called"]);
    gdb.check("print called(3, 4)", &["stopped while in a function called"]);
    gdb.process.kill();
    expect_pass(server, running)
}

/// There a function's return does not fault.
fn gdb_dies_inside_a_call_on_an_executable_stack(client: &Client) -> Outcome {
    let (mut gdb, server, running) = at_work(client, &["-Wl,-z,execstack"])?;
    gdb.run("break called");
    gdb.check("print called(1, 2)", &["stopped while in a function called"]);
    // What the function returns to becomes `exit_group`.
    gdb.run("up");
    gdb.run("set var *(long *) $pc = 0x050f000000e7b8");
    gdb.process.kill();
    expect_pass(server, running)
}

/// The program goes into `check` with a false condition.
fn an_assignment_outlasts_its_gdb(client: &Client) -> Outcome {
    let (mut gdb, _server, mut running) = at_work(client, &[])?;
    gdb.run("tbreak *check thread 1");
    gdb.check("continue", &["check"]);
    gdb.run("set var $rdi = 0");
    gdb.process.kill();
    running.expect("^FAIL: a sum\n");
    Ok(())
}

/// lldb reads the one register again, where gdb reads them all.
fn a_write_that_was_read_back_outlasts_its_client(_: &Client) -> Outcome {
    const R10: &str = "a";
    const VALUE: &str = "efbeadde78563412";
    let running = waiting()?;
    // It sleeps in a system call, which leaves that register alone.
    assert!(eventually(|| status_field(running.pid(), "State").unwrap().starts_with('S')));
    let attach = || {
        let mut wire = Wire::open();
        wire.ask(&format!("vAttach;{:x}", running.pid().as_raw()), "T");
        wire
    };
    for is_read_back in [false, true] {
        let mut wire = attach();
        wire.ask(&format!("P{R10}={VALUE}"), "OK");
        if is_read_back {
            wire.ask(&format!("p{R10}"), VALUE);
        }
        wire.0.close_input();
        wire.0.wait();
        let mut wire = attach();
        assert_eq!(wire.ask(&format!("p{R10}"), ".*") == VALUE, is_read_back);
        wire.ask(&format!("D;{:x}", running.pid().as_raw()), "OK");
    }
    Ok(())
}
