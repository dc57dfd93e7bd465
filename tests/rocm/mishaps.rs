//! The AMD back end when the driver or AMD's debug library is unusual, or fails.

use libtest_mimic::Trial;

use crate::kfd::{Kfd, Model, Quirk};
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::program::Program;
use crate::support::server::Debuggee;
use crate::support::suite::{SID, Suite};
use crate::support::trial::{Outcome, Skip, trial};

macro_rules! trials {
    ($client:ident: $($session:ident),* $(,)?) => {
        vec![$({
            let client = $client.clone();
            trial(concat!("mishaps::", stringify!($session)).into(), move || $session(&client))
        }),*]
    };
}

pub fn trials(client: &Client) -> Vec<Trial> {
    trials![client:
        picked_by_itself,
        newest_abi,
        an_unknown_gpu_costs_no_other,
        lost_notifications_are_told_once,
        interrupt_with_no_notifications,
        detach_from_a_fault,
        waves_without_a_dispatch,
        old_driver_reaches_a_remote_console,
        gpu_taken_by_another_debugger,
        fatal_error_costs_only_the_gpu,
        a_write_to_a_lost_gpu_is_refused,
        a_slow_reply_is_waited_for,
    ]
}

fn on_driver(source: &str, quirk: Quirk) -> Result<(Debuggee, Kfd), Skip> {
    let mut program = Debuggee::new(&Program::new(source).arch("gfx90a"))?;
    let kfd = Kfd::under(&mut program, SID, Model::Gfx90a, quirk)?;
    Ok((program, kfd))
}

/// With a mishap of `amd/dbgapi-proxy.c`.
fn rigged(source: &str, mishap: &str) -> Result<(Debuggee, Kfd), Skip> {
    let (mut program, kfd) = on_driver(source, Quirk::None)?;
    program.server_variables.extend(Suite::proxy(mishap)?);
    Ok((program, kfd))
}

fn debug_saxpy(gdb: &mut Gdb) -> String {
    gdb.run("break saxpy.hip:6 if i == 70");
    let output = gdb.check("continue", &["Breakpoint 1, saxpy"]) + &gdb.check("next", &[r"^7\t"]);
    gdb.check("print scaled", &["= 140$"]);
    gdb.check("monitor doctor", &[r"^GPU: AMD GPU \(gfx", "^ok .*KFD interface 1.13"]);
    output + &gdb.check("continue", &["exited normally"])
}

fn picked_by_itself(client: &Client) -> Outcome {
    let (mut program, _kfd) = on_driver("saxpy.hip", Quirk::None)?;
    program.server_options.retain(|it| !["--gpu", "sim", "--gpu=amd"].contains(&it.as_str()));
    debug_saxpy(&mut Gdb::over_stdio(client, &program)?);
    Ok(())
}

/// From 0.81 on, one function has another argument.
fn newest_abi(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("saxpy.hip", "0.82.1")?;
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.run("break saxpy.hip:6 if i == 70");
    gdb.check("continue", &["Breakpoint 1, saxpy"]);
    gdb.run("watch scaled");
    gdb.check("continue", &["New value = 140$"]);
    Ok(())
}

fn an_unknown_gpu_costs_no_other(client: &Client) -> Outcome {
    let (program, _kfd) = on_driver("saxpy.hip", Quirk::UnknownGpu)?;
    debug_saxpy(&mut Gdb::over_stdio(client, &program)?);
    Ok(())
}

fn lost_notifications_are_told_once(client: &Client) -> Outcome {
    let (program, _kfd) = on_driver("saxpy.hip", Quirk::Deaf)?;
    let output = debug_saxpy(&mut Gdb::over_tcp(client, &program)?.0);
    assert_eq!(output.matches("did not announce an event").count(), 1, "{output}");
    Ok(())
}

fn interrupt_with_no_notifications(client: &Client) -> Outcome {
    let (program, _kfd) = on_driver("endless.hip", Quirk::Deaf)?;
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.process.send_line("continue");
    gdb.process.expect("spinning\n");
    gdb.interrupt(&["wave 0\" received signal SIGINT"]);
    // No host thread runs now that could take a signal.
    gdb.run("set scheduler-locking on");
    gdb.begin("continue");
    gdb.interrupt(&["wave 0\" received signal SIGINT"]);
    gdb.run("set debug remote off");
    gdb.run("set scheduler-locking off");
    gdb.run("set var flags->released = 1");
    gdb.check("continue", &["exited normally"]);
    Ok(())
}

fn detach_from_a_fault(client: &Client) -> Outcome {
    let (program, _kfd) = on_driver("faults.hip", Quirk::None)?;
    let (mut gdb, mut server) = Gdb::over_tcp(client, &program.args(["null"]))?;
    gdb.check("continue", &["SIGSEGV"]);
    gdb.check("detach", &["detached"]);
    server.process.expect("Memory access fault by GPU");
    server.expect_clean_exit();
    Ok(())
}

fn waves_without_a_dispatch(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("saxpy.hip", "unplaced")?;
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.run("break saxpy.hip:7 if i == 70");
    gdb.check("continue", &[r#""saxpy block unknown" hit Breakpoint 1"#]);
    gdb.check("print scaled", &["= 140$"]);
    gdb.check("print blockIdx", &["Cannot access memory"]);
    gdb.check("monitor waves", &["in unknown blocks"]);
    Ok(())
}

fn old_driver_reaches_a_remote_console(client: &Client) -> Outcome {
    let (program, kfd) = on_driver("saxpy.hip", Quirk::None)?;
    std::fs::write(kfd.machine.path().join("dev/kfd"), "1.11").unwrap();
    let (mut gdb, _server) = Gdb::over_tcp(client, &program)?;
    gdb.run("break main");
    let told = [
        "host debugging goes on",
        "KFD interface 1.11",
        "needed: KFD interface 1.13",
        "remedy: boot Linux 6.5",
    ];
    gdb.check("continue", &[&told[..], &["Breakpoint 1, main"]].concat());
    gdb.check("monitor doctor", &told[1..]);
    Ok(())
}

fn gpu_taken_by_another_debugger(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("saxpy.hip", "busy")?;
    let (mut gdb, _server) = Gdb::over_tcp(client, &program)?;
    gdb.run("break main");
    gdb.check("continue", &["another debugger has its GPU"]);
    Ok(())
}

fn fatal_error_costs_only_the_gpu(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("saxpy.hip", "fatal")?;
    let mut gdb = Gdb::open(client, &program)?;
    gdb.run(&program.target_remote().replacen("remote", "extended-remote", 1));
    gdb.run("break saxpy.hip:7");
    gdb.run("break exit");
    let told =
        ["host debugging goes on.*queue_snapshot failed.*driver .*does not match", "!Backtrace"];
    gdb.check("continue", &[&told[..], &["Breakpoint 2, .*exit"]].concat());
    gdb.check("continue", &["exited normally"]);
    gdb.check("run", &["Breakpoint 1, saxpy", "!gave up"]);
    Ok(())
}

/// The host has a variable of the same name, which no kernel reads.
fn a_write_to_a_lost_gpu_is_refused(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("owners.hip", "fatal")?;
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.run("break owners.hip:13");
    gdb.run("break owners.hip:28");
    gdb.check("continue", &["host debugging goes on", "Breakpoint 2, main"]);
    gdb.check("print total", &["Cannot access memory"]);
    gdb.check("set var total = 5", &["Cannot access memory|Remote failure|only in the debugger"]);
    Ok(())
}

/// The library takes four seconds, and gdb would give up after three.
fn a_slow_reply_is_waited_for(client: &Client) -> Outcome {
    let (program, _kfd) = rigged("saxpy.hip", "slow")?;
    let mut gdb = Gdb::over_stdio(client, &program)?;
    gdb.run("break saxpy.hip:7 if i == 70");
    gdb.check("continue", &["Breakpoint 1, saxpy"]);
    gdb.run("set remotetimeout 1");
    let start = std::time::Instant::now();
    gdb.check("set var $s[40] = 1234", &["!Ignoring packet|timeout"]);
    assert!(start.elapsed().as_secs() >= 4, "the library's delay came at another write");
    gdb.run("set remotetimeout 60");
    gdb.check("print $s[40]", &["= 1234$"]);
    gdb.check("print scaled", &["= 140$"]);
    Ok(())
}
