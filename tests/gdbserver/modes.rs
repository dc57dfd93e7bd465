//! Waves in non-stop mode, after `run`, and in programs that other programs start.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::server::{Debuggee, TcpServer};
use crate::support::settings;
use crate::support::trial::{Outcome, Skip};
use crate::{Test, debuggee, named};

pub const TESTS: &[Test] = named![
    non_stop_displaced,
    non_stop_in_place,
    non_stop_condition_in_gdb,
    non_stop_all_waves,
    non_stop_interrupt,
    run_again,
    forked_child_followed,
    forked_child_left,
    forked_child_beside_its_parent,
    after_exec,
    through_a_script,
    through_a_scripts_child,
    through_a_wrapper,
];

/// Host threads and waves are numbered in the order that gdb meets them.
const HIT: &str = r"Thread (\d+) .*hit Breakpoint 1\b";

fn non_stop(client: &Client, source: &str, displaced: &str) -> Result<(Gdb, TcpServer), Skip> {
    let program = debuggee(source)?;
    let server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run("set non-stop on");
    gdb.run(&format!("set displaced-stepping {displaced}"));
    gdb.run(&format!("target remote {}", server.address));
    Ok((gdb, server))
}

/// Returns once gdb has printed `expected`, which comes after its prompt.
fn in_background(gdb: &mut Gdb, command: &str, expected: &str) -> String {
    gdb.process.send_line(command);
    let said = gdb.process.expect(expected);
    gdb.process.send_line(r"echo caught up\n");
    said + &gdb.process.expect(r"caught up\n(?s:.*?)\(gdb\) ")
}

fn non_stop_displaced(client: &Client) -> Outcome {
    step_one_wave(client, "on")
}

fn non_stop_in_place(client: &Client) -> Outcome {
    step_one_wave(client, "off")
}

fn step_one_wave(client: &Client, displaced: &str) -> Outcome {
    let (mut gdb, mut server) = non_stop(client, "loop.hip", displaced)?;
    gdb.run("break loop.hip:7 if id == 200 && turns == 5");
    let wave = gdb.capture("continue", HIT);
    gdb.run(&format!("thread {wave}"));
    gdb.check("info threads", &[r"^ +1 .*\(running\)"]);
    gdb.check("print {id, k, sum}", &[r"\{200, 1, 0\}"]);
    gdb.check("continue", &[HIT]);
    gdb.check("print {id, k, sum}", &[r"\{200, 2, 200\}"]);
    gdb.check("next", &[r"^[68]\s"]);
    gdb.check("print {id, sum}", &[r"\{200, 600\}"]);
    gdb.run("delete");
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^PASS\n");
    Ok(())
}

/// gdb cannot hand a condition on floats to the server, and is offered lane after lane.
fn non_stop_condition_in_gdb(client: &Client) -> Outcome {
    for displaced in ["on", "off"] {
        let (mut gdb, _server) = non_stop(client, "saxpy.hip", displaced)?;
        gdb.run("break saxpy.hip:7 if scaled == 140.0");
        let wave = gdb.capture("continue", HIT);
        gdb.run(&format!("thread {wave}"));
        gdb.check("print i", &["= 70$"]);
        gdb.check("continue", &["!hit Breakpoint", "exited normally"]);
    }
    Ok(())
}

/// Each of the six waves stops once in each of the two launches.
fn non_stop_all_waves(client: &Client) -> Outcome {
    for displaced in ["on", "off"] {
        let (mut gdb, mut server) = non_stop(client, "loop.hip", displaced)?;
        gdb.run("break loop.hip:9");
        for turns in [4, 5] {
            let hits = format!("(?s:.*?hit Breakpoint 1.*?turns={turns}){{6}}");
            in_background(&mut gdb, "continue -a &", &hits);
            let listed = gdb.run("info threads");
            assert_eq!(listed.matches("loop.hip:9").count(), 6, "{listed}");
        }
        let said = in_background(&mut gdb, "continue -a &", "exited normally");
        assert!(!said.contains("hit Breakpoint"), "{said}");
        server.process.expect("^PASS\n");
    }
    Ok(())
}

fn non_stop_interrupt(client: &Client) -> Outcome {
    let (mut gdb, mut server) = non_stop(client, "endless.hip", "on")?;
    gdb.run("continue &");
    server.process.expect("spinning\n");
    in_background(&mut gdb, "interrupt -a", "(?s:.*?stopped){2}");
    let wave = gdb.capture("info threads", r"^[ *] (\d+) .*endless.hip:7$");
    gdb.run(&format!("thread {wave}"));
    gdb.run("set var flags->released = 1");
    in_background(&mut gdb, "continue -a &", "exited normally");
    Ok(())
}

fn run_again(client: &Client) -> Outcome {
    let program = debuggee("saxpy.hip")?;
    let mut server = TcpServer::start(&program.launch(TcpServer::COMM));
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&format!("target extended-remote {}", server.address));
    gdb.run("set confirm off");
    gdb.run("break saxpy.hip:7 if i == 150");
    for command in ["continue", "run"] {
        gdb.check(command, &["Breakpoint 1, saxpy"]);
        gdb.check("print scaled", &["= 300$"]);
    }
    gdb.check("continue", &["exited normally"]);
    gdb.check("run", &["Breakpoint 1, saxpy"]);
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^PASS\n(?s:.*)^PASS\n");
    Ok(())
}

fn stop_in_cube(gdb: &mut Gdb) {
    gdb.run("break forked.hip:7 if id == 5");
    gdb.check("continue", &[r"Breakpoint 1\b.* cube"]);
    gdb.check("print id * id", &["= 25$"]);
    gdb.check("continue", &["Inferior 2 .*exited normally"]);
}

fn forked_child_followed(client: &Client) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("forked.hip")?)?;
    gdb.run("set follow-fork-mode child");
    stop_in_cube(&mut gdb);
    server.process.expect("^PASS\n");
    Ok(())
}

fn forked_child_left(client: &Client) -> Outcome {
    let (mut gdb, mut server) = Gdb::over_tcp(client, &debuggee("forked.hip")?)?;
    gdb.run("break cube");
    gdb.check("continue", &["!Breakpoint 1", "exited normally"]);
    server.process.expect("^PASS\n");
    Ok(())
}

fn forked_child_beside_its_parent(client: &Client) -> Outcome {
    let (mut gdb, _server) = Gdb::over_tcp(client, &debuggee("forked.hip")?)?;
    gdb.run("set detach-on-fork off");
    gdb.run("set schedule-multiple on");
    stop_in_cube(&mut gdb);
    gdb.run("inferior 1");
    gdb.check("continue", &["Inferior 1 .*exited normally"]);
    Ok(())
}

/// Debugs `saxpy.hip` with the default `--gpu auto`. `arguments` end with what starts it.
fn reach_saxpy(client: &Client, program: &Debuggee, arguments: &[&str], mode: &str) -> Outcome {
    if settings::gpu() != "sim" {
        return Err(Skip("it is about the choice of the software GPU".into()));
    }
    let mut server = TcpServer::start(&[arguments, &[&program.path]].concat());
    let mut gdb = Gdb::spawn(client.command()?);
    crate::support::gdb::SETTINGS.iter().for_each(|setting| drop(gdb.run(setting)));
    gdb.run(&format!("set follow-fork-mode {mode}"));
    gdb.run(&format!("target remote {}", server.address));
    gdb.check("break saxpy.hip:7 if i == 150", &["Breakpoint 1 "]);
    gdb.check("continue", &[r"Breakpoint 1\b.* saxpy"]);
    gdb.check("print {scaled, (float) $lane}", &[r"\{300, 22\}"]);
    gdb.check("continue", &["exited normally"]);
    server.process.expect("^PASS\n");
    Ok(())
}

fn after_exec(client: &Client) -> Outcome {
    let program = debuggee("saxpy.hip")?;
    reach_saxpy(client, &program, &["--gpu=sim", TcpServer::COMM, "/usr/bin/env"], "parent")?;
    reach_saxpy(client, &program, &[TcpServer::COMM, "/usr/bin/env", "-i"], "parent")
}

fn through_script(client: &Client, line: &str, mode: &str) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join("script");
    fs::write(&script, format!("#!/bin/sh\n{line}\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    reach_saxpy(client, &debuggee("saxpy.hip")?, &[TcpServer::COMM, script.to_str().unwrap()], mode)
}

fn through_a_script(client: &Client) -> Outcome {
    through_script(client, r#"exec "$1""#, "parent")
}

fn through_a_scripts_child(client: &Client) -> Outcome {
    through_script(client, r#""$1"; exit"#, "child")
}

/// The wrapper drops the variables that the server has set.
fn through_a_wrapper(client: &Client) -> Outcome {
    let arguments = ["--wrapper", "env", "-i", "--", TcpServer::COMM];
    reach_saxpy(client, &debuggee("saxpy.hip")?, &arguments, "parent")
}
