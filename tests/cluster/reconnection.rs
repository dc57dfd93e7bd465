//! A gdb dies, and another comes or does not.

use crate::site::*;
use crate::support::client::Client;
use crate::support::gdb::Gdb;
use crate::support::process::Process;
use crate::support::server::TcpServer;
use crate::support::trial::{Outcome, Skip};
use crate::{Test, named};

pub const TESTS: &[Test] = named![
    a_new_gdb_finds_the_same_gpu_stop,
    the_program_goes_on_if_nobody_returns,
    a_running_program_loses_its_breakpoints,
    a_second_gdb_must_use_force,
    a_server_on_a_port_gives_up_if_told_to,
];

const CONNECT: &str = "wavestub connect --rank 0";

fn stopped_in_kernel(options: &str) -> Result<(Process, Gdb), Skip> {
    install("saxpy.hip")?;
    let mut job = start(&format!("wavestub run --gpu sim --hold {options} program"));
    job.expect("is held");
    let mut gdb = connect(CONNECT, &[])?;
    gdb.run("break saxpy.hip:7 if i == 70");
    gdb.check("continue", &["wave 1.* hit Breakpoint 1"]);
    Ok((job, gdb))
}

fn a_new_gdb_finds_the_same_gpu_stop() -> Outcome {
    let (mut job, mut gdb) = stopped_in_kernel("")?;
    let stop = |gdb: &mut Gdb| {
        let waves = gdb.run("info threads").matches(" wave ").count();
        (gdb.run("output $pc"), gdb.run("info locals"), waves)
    };
    gdb.run("set breakpoint always-inserted on");
    gdb.run("break saxpy.hip:8");
    gdb.run("break saxpy.hip:23");
    let before = stop(&mut gdb);
    gdb.process.kill();
    job.expect("has lost its gdb, and waits 10m");
    assert_eq!(ranks()[0]["state"], "stopped");
    let mut gdb = connect(CONNECT, &[])?;
    gdb.check("frame", &["saxpy.hip:7"]);
    gdb.check("print scaled", &["= 140"]);
    assert_eq!(stop(&mut gdb), before);
    gdb.check("continue", &["exited normally"]);
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn the_program_goes_on_if_nobody_returns() -> Outcome {
    install("host/job.c")?;
    let mut job = start("wavestub run --wait 50ms program wait");
    job.expect("waiting");
    let mut gdb = connect(CONNECT, &[])?;
    gdb.run("set breakpoint always-inserted on");
    gdb.run("break exit");
    gdb.process.kill();
    job.expect("no gdb has come");
    job.send_line("");
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn a_running_program_loses_its_breakpoints() -> Outcome {
    install("host/job.c")?;
    let mut job = start("wavestub run program wait");
    job.expect("waiting");
    let mut gdb = connect(CONNECT, &[])?;
    gdb.run("break exit");
    gdb.run("continue &");
    await_reply(&format!("grep State /proc/{}/status", job.pid()), &["sleeping"]);
    gdb.process.kill();
    await_reply("wavestub ps", &["running"]);
    job.send_line("");
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn a_second_gdb_must_use_force() -> Outcome {
    let (mut job, _first) = stopped_in_kernel("")?;
    assert_says(&call(&format!("{CONNECT} </dev/null")).1, &["another gdb is connected.*--force"]);
    let mut second = connect(&format!("{CONNECT} --force"), &[])?;
    second.check("print i", &["= 70"]);
    second.quit();
    assert_ends_with(&mut job, 0);
    Ok(())
}

fn a_server_on_a_port_gives_up_if_told_to() -> Outcome {
    install("host/job.c")?;
    let mut job = start("program wait");
    job.expect("waiting");
    let mut server =
        TcpServer::start(&["--wait=50ms", "--attach", TcpServer::COMM, &job.pid().to_string()]);
    let mut gdb = Gdb::spawn(Client::all()[0].command()?);
    gdb.check(&format!("target remote {}", server.address), &["Remote debugging"]);
    gdb.process.kill();
    server.process.expect("No gdb has come back");
    server.expect_clean_exit();
    job.send_line("");
    assert_ends_with(&mut job, 0);
    Ok(())
}
